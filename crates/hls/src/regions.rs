//! Finds the DATAFLOW regions, and turns each of their processes into a lambda that runs on a fiber.

use std::collections::BTreeSet;

use crate::effects::{ASSIGNMENTS, Effects};
use crate::program::{Function, Variable};
use crate::steps::{Planner, Step, is_plain, uses_stream};
use crate::tokens::{Edits, Span, Tokens};
use crate::uses::{Uses, is_among};

const POLLS: [&str; 2] = ["empty", "read_nb"];

/// The regions of a program, each as the position of its function and the bracket of its block.
pub(crate) fn find<'a>(effects: &Effects<'a>) -> BTreeSet<(usize, usize)> {
    let (functions, mut found) = (&effects.program.functions, BTreeSet::new());
    let mut pending = Vec::new();
    for (position, Function { tokens, code, .. }) in functions.iter().enumerate() {
        let blocks =
            code.clone().filter(|&at| tokens.word(at) == "{" && tokens.says(at, "dataflow"));
        pending.extend(blocks.map(|block| (position, block)));
    }
    while let Some((position, block)) = pending.pop() {
        if !found.insert((position, block)) {
            continue;
        }
        let (function, tokens) = (&functions[position], functions[position].tokens);
        for step in Planner::plan(effects, function, block) {
            let Step::Process(span) = step else { continue };
            // A block with variables of its own keeps them alive as a region inside a process.
            if tokens.word(span.start) == "{" {
                pending.push((position, span.start));
            } else if is_plain(tokens, &span) {
                let callees = effects.callees(function, span).into_iter();
                pending.extend(
                    callees
                        .filter_map(|(it, _)| Some((it, inlined_body(effects, &functions[it])?))),
                );
            }
        }
    }
    found
}

/// The calls in an INLINE function become processes of its caller's region. One that uses streams
/// itself stays one process.
fn inlined_body<'a>(effects: &Effects<'a>, function: &Function<'a>) -> Option<usize> {
    let (tokens, body) = (function.tokens, function.body?);
    let calls = function.code.clone().filter_map(|at| tokens.callee(at));
    let mut calls = calls.filter(|&name| !effects.program.called(tokens.word(name)).is_empty());
    let is_inlined = tokens.says(body, "inline") && !tokens.says(body, "pipeline");
    let is_procedure =
        tokens.has(&function.head, &["void"]) && !tokens.has(&function.head, &["constexpr"]);
    let has_own_streams =
        tokens.statements(body).iter().any(|it| is_plain(tokens, it) && uses_stream(tokens, it));
    (is_inlined && is_procedure && !has_own_streams && calls.next().is_some()).then_some(body)
}

/// What reports call a process: its function, or else its label or its line.
fn name_of(tokens: &Tokens, span: &Span) -> String {
    let callee = tokens.outermost(span.clone()).filter_map(|at| tokens.callee(at)).last();
    match callee.filter(|_| is_plain(tokens, span)) {
        Some(name) => tokens.word(name).into(),
        None if tokens.before(span.start) == ":" => tokens.before(span.start - 1).into(),
        None => format!("(line {})", tokens.line(span.start)),
    }
}

pub(crate) fn rewrite<'a>(
    effects: &Effects<'a>,
    (position, block): (usize, usize),
    edits: &mut Edits,
) {
    let function = &effects.program.functions[position];
    let (tokens, steps) = (function.tokens, Planner::plan(effects, function, block));
    let aliases = aliases(function);
    let (copied, changed) = sort_variables(effects, function, block, &steps, &aliases);
    let uses = Uses {
        effects,
        function: position,
        block,
        aliases: &aliases,
        copied: &copied,
        changed: &changed,
    };
    let region = format!("fpgart_region_{block}");
    let awaiting = |span: &Span| match uses.of(span, false) {
        list if list.is_empty() => list,
        list => format!("{region}.await({{{list}}}); "),
    };
    let spawning = |span: &Span, more: &str| {
        let named = function.names(span.clone()).filter_map(|at| function.variable_at(at));
        let own =
            named.filter(|it| is_among(it, &copied) && !span.contains(&it.declarator.span.start));
        let captures =
            String::from_iter(BTreeSet::from_iter(own.map(|it| format!(", {}", it.name))));
        let (name, list) = (name_of(tokens, span), uses.of(span, is_plain(tokens, span)));
        format!("{{ {region}.spawn(\"{name}\", {{{more}{list}}}, [&{captures}]() mutable {{ ")
    };

    let ending = if is_stepped(effects, position) { "(FPGART_OVERLAPPED)" } else { "" };
    edits.after(block, &format!(" ::fpgart::Region {region}{ending}; "));
    for step in &steps {
        match step {
            Step::Process(span) => edits.wrap(span, &spawning(span, ""), " }); }"),
            Step::Result(value) => {
                let name = tokens.before(value.start);
                let result =
                    format!("::fpgart::use(\"{name}\", ::fpgart::WRITES, {name}, {name}), ");
                edits.wrap(
                    &(value.start..value.end + 1),
                    &format!("; {}{name} ", spawning(value, &result)),
                    " }); }",
                );
            }
            Step::Declaration(span) => {
                let own = function.locals().iter().filter(|it| it.statement.start == span.start);
                for part in own.map(|it| read_part(function, it)) {
                    edits.before(span.start, &awaiting(&part));
                }
            }
            Step::Inline(span) => edits.wrap(span, &format!("{{ {}", awaiting(span)), " }"),
            Step::Header(header, span) => {
                edits.wrap(span, &format!("{{ {}", awaiting(header)), " }")
            }
            Step::Simulated(span) => edits.before(span.start, &format!("{region}.join(); ")),
            Step::Return(value) => {
                edits.wrap(
                    &(value.start - 1..value.end + 1),
                    &format!("{{ {}", awaiting(value)),
                    " }",
                );
                edits.wrap(
                    value,
                    &format!(" (static_cast<void>(::fpgart::Joining{{{region}}}), "),
                    ")",
                );
            }
            Step::Exit(span) => edits.wrap(span, &format!("{{ {region}.join(); "), " }"),
        }
    }
    let is_free_running = function.body == Some(block) && crate::kernels::is_free_running(function);
    edits.before(
        tokens.partner(block),
        &format!(" {region}.{}(); ", if is_free_running { "repeat" } else { "join" }),
    );
}

/// Whether a function may be made of state machines, which look at their streams, take one step and
/// return. The board runs each of those again at once, so none waits for the end of the others' pass.
fn is_stepped(effects: &Effects<'_>, position: usize) -> bool {
    let functions = &effects.program.functions;
    let (mut pending, mut seen) = (Vec::new(), BTreeSet::from([position]));
    pending.extend(functions.iter().any(crate::kernels::is_free_running).then_some(position));
    while let Some(function @ Function { tokens, code, .. }) =
        pending.pop().map(|it| &functions[it])
    {
        if code
            .clone()
            .filter_map(|at| tokens.callee(at))
            .any(|at| POLLS.contains(&tokens.word(at)))
        {
            return true;
        }
        let callees = effects.callees(function, code.clone()).into_iter().map(|it| it.0);
        pending.extend(callees.filter(|&it| seen.insert(it)));
    }
    false
}

/// The tokens of an initialiser whose variables it reads. Making a pointer or a reference does not
/// read what that leads to, and making a lambda reads only what it copies.
fn read_part(function: &Function<'_>, variable: &Variable<'_>) -> Span {
    let (tokens, value) = (function.tokens, variable.declarator.initialiser.clone());
    if tokens.word(value.start + 1) == "[" && !value.is_empty() {
        let captures = tokens.split(tokens.inside(value.start + 1));
        let copies = captures.iter().any(|it| tokens.word(it.start) != "&");
        return if copies { value } else { 0..0 };
    }
    let is_path = |at: usize| {
        tokens.is_name(at) || ["=", ".", "->", "::", "[", "("].contains(&tokens.word(at))
    };
    let is_alias = variable.is_pointer()
        || (variable.declarator.is_reference
            && (!variable.is_const() || tokens.outermost(value.clone()).all(is_path)));
    let target = function.names(value.clone()).find(|&at| function.variable_at(at).is_some());
    match is_alias {
        true => target.map_or(0..0, |at| at + 1..value.end),
        false => value,
    }
}

/// The variables that processes get copies of, and those that some process may change.
///
/// A copy is needed of a variable that ends or changes while the region goes on, as the counter of
/// an unrolled loop does.
fn sort_variables<'r, 'a>(
    effects: &Effects<'a>,
    function: &'r Function<'a>,
    block: usize,
    steps: &[Step],
    aliases: &[(&Variable<'a>, Span)],
) -> (Vec<&'r Variable<'a>>, Vec<&'r Variable<'a>>) {
    let (tokens, mut copied, mut changed) = (function.tokens, Vec::new(), Vec::new());
    for step in steps {
        let (Step::Declaration(span)
        | Step::Result(span)
        | Step::Process(span)
        | Step::Inline(span)
        | Step::Header(span, _)
        | Step::Exit(span)) = step
        else {
            continue;
        };
        if let Step::Result(value) = step {
            changed.extend(function.variable_at(value.start - 1));
        }
        for (at, variable) in span.clone().filter_map(|at| Some((at, function.variable_at(at)?))) {
            let is_declared = variable.declarator.name == Some(at);
            let is_assigned = !is_declared
                && (ASSIGNMENTS.contains(&tokens.word(at + 1))
                    || matches!(tokens.before(at), "++" | "--"));
            let is_assigned = is_assigned
                && (tokens.before(at) != "*" || matches!(tokens.word(at + 1), "++" | "--"));
            if matches!(step, Step::Process(_) | Step::Result(_)) {
                let writes = !variable.is_pointer() && effects.at(function, at, variable).writes;
                changed.extend((is_assigned || writes).then_some(variable));
            } else if is_assigned
                || (is_declared && tokens.parent(variable.statement.start) != Some(block))
            {
                copied.extend(
                    (!variable.is_static() && !variable.declarator.is_reference)
                        .then_some(variable),
                );
            }
        }
    }
    // A process that uses another name for a variable would see it change.
    let is_aliased = |variable: &Variable<'a>| {
        aliases.iter().any(|(alias, source)| {
            let is_whole = alias.declarator.is_reference && source.len() == 2;
            let mut named = source.clone().filter(|&at| tokens.word(at) == variable.name);
            named.any(|at| is_whole || (tokens.before(at) == "&" && variable.rank() == 0))
        })
    };
    changed.extend(
        copied
            .iter()
            .filter(|it| {
                it.declarator.span.start < block || tokens.parent(it.statement.start) == Some(block)
            })
            .filter(|it| is_aliased(it)),
    );
    copied.retain(|variable| !is_among(variable, &changed));
    (copied, changed)
}

/// Each variable that may refer to others, with the tokens that it is set from.
fn aliases<'r, 'a>(function: &'r Function<'a>) -> Vec<(&'r Variable<'a>, Span)> {
    let tokens = function.tokens;
    let may_refer = |it: &&Variable<'a>| {
        let has_constructor = it.declaration.type_name.is_some()
            && tokens.word(it.declarator.initialiser.start) != "=";
        it.declarator.pointers > 0
            || it.declarator.is_reference
            || it.is(&["auto"])
            || has_constructor
            || tokens.word(it.declarator.initialiser.start + 1) == "{"
    };
    let initialised = function
        .locals()
        .iter()
        .filter(may_refer)
        .map(|it| (it, it.declarator.initialiser.clone()));
    let assigned = function
        .code
        .clone()
        .filter(|&at| tokens.word(at + 1) == "=" && tokens.before(at) != "*")
        .filter_map(|at| {
            let pointer = function.variable_at(at).filter(|it| it.is_pointer())?;
            Some((pointer, at + 1..tokens.statement_end(at)))
        });
    initialised.chain(assigned).filter(|(_, source)| !source.is_empty()).collect()
}
