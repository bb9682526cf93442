//! Turns the statements of a DATAFLOW region into processes.
//!
//! Declarations stay where they are. Each call and each plain loop becomes a lambda that runs on a
//! fiber of its own. Branches and unrolled loops stay too, and the calls in them join the region.

use std::collections::BTreeSet;

use crate::effects::{ASSIGNMENTS, Effects, POPS, PUSHES};
use crate::program::{Function, Variable};
use crate::simulated::is_simulated;
use crate::tokens::{Edits, Span, Tokens};
use crate::uses::{Uses, is_among};

const POLLS: [&str; 2] = ["empty", "read_nb"];

enum Step {
    Declaration(Span),
    /// `T x = f(…);`, which becomes a declaration and a process. The span is the initialiser's.
    Result(Span),
    Process(Span),
    /// The region runs it itself, once the processes that it depends on have ended.
    Inline(Span),
    /// The bracket of a branch or of an unrolled loop, and the whole statement.
    Header(Span, Span),
    /// It may leave the region, so all processes must end first.
    Exit(Span),
    /// The rest of the block, which only a simulation has. It looks at what the processes have left.
    Simulated(Span),
}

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

fn is_plain(tokens: &Tokens, statement: &Span) -> bool {
    !matches!(tokens.word(statement.start), "{" | "if" | "for" | "while" | "do" | "switch" | "try")
}

fn uses_stream(tokens: &Tokens, span: &Span) -> bool {
    let is_method =
        |at: usize| matches!(tokens.before(at), "." | "->") && tokens.word(at + 1) == "(";
    let outermost =
        |words: &[&str]| tokens.outermost(span.clone()).any(|at| words.contains(&tokens.word(at)));
    span.clone().any(|at| is_method(at) && [POPS, PUSHES].as_flattened().contains(&tokens.word(at)))
        || (outermost(&["<<", ">>"]) && !outermost(&ASSIGNMENTS[..11]))
}

/// Whether a statement has a jump that leads out of it.
fn escapes(tokens: &Tokens, span: &Span) -> bool {
    let is_loop = |at: usize| matches!(tokens.word(at), "for" | "while" | "do" | "switch");
    let is_caught = |jump: usize| {
        let takes = |at: usize| tokens.word(at) != "switch" || tokens.word(jump) == "break";
        (span.start..jump).any(|at| is_loop(at) && takes(at) && tokens.statement_end(at) > jump)
    };
    let has_label =
        |name: &str| span.clone().any(|at| tokens.word(at) == name && tokens.word(at + 1) == ":");
    span.clone().any(|at| match tokens.word(at) {
        "return" => !tokens.is_in_lambda(at, span.start),
        "goto" => !has_label(tokens.word(at + 1)),
        "break" | "continue" => !is_caught(at),
        _ => false,
    })
}

struct Planner<'r, 'a> {
    effects: &'r Effects<'a>,
    function: &'r Function<'a>,
    steps: Vec<Step>,
}

impl<'r, 'a> Planner<'r, 'a> {
    fn plan(effects: &'r Effects<'a>, function: &'r Function<'a>, block: usize) -> Vec<Step> {
        let mut planner = Self { effects, function, steps: Vec::new() };
        let (tokens, mut all) = (function.tokens, function.tokens.statements(block));
        let in_hardware = all.iter().rposition(|it| {
            !matches!(tokens.word(it.start), ";" | "return")
                && !is_simulated(tokens, it.start, block)
        });
        // A call there may stand for one that the hardware has under a condition of its own.
        let is_process = |it: &Span| is_plain(tokens, it) && planner.calls_own_function(it);
        let first = (in_hardware.map_or(0, |it| it + 1)..all.len())
            .find(|&it| is_simulated(tokens, all[it].start, block) && !is_process(&all[it]))
            .filter(|_| !crate::kernels::is_free_running(function));
        let rest = first.map(|first| all.split_off(first)[0].start..tokens.partner(block));
        all.into_iter().for_each(|it| planner.add(it, 0));
        planner.steps.extend(rest.map(Step::Simulated));
        planner.steps
    }

    fn declared(&self, statement: &Span) -> impl Iterator<Item = &'r Variable<'a>> {
        self.function.locals().iter().filter(move |it| it.statement.start == statement.start)
    }

    fn may_wait(&self, span: &Span) -> bool {
        uses_stream(self.function.tokens, span) || self.calls_own_function(span)
    }

    fn calls_own_function(&self, span: &Span) -> bool {
        let tokens = self.function.tokens;
        let is_users = |name: usize| !self.effects.program.called(tokens.word(name)).is_empty();
        span.clone().filter_map(|at| tokens.callee(at)).any(is_users)
    }

    fn add_at(&mut self, at: usize, depth: usize) -> usize {
        let tokens = self.function.tokens;
        let end = tokens.statement_end(at);
        self.add(tokens.after_labels(at)..end, depth + 1);
        end
    }

    fn add(&mut self, span: Span, depth: usize) {
        let (tokens, start) = (self.function.tokens, span.start);
        let (header, may_enter) = (tokens.header(start), depth < fpgart_bitstream::MAX_NESTING);
        let body = tokens.skip(header);
        let is_unrolled = || {
            let is_whole = |it: &crate::tokens::Pragma| !it.options.contains_key("factor");
            tokens.says(body, "unroll") && tokens.pragmas_in(body, "unroll").all(is_whole)
        };
        let step = match tokens.word(start) {
            ";" => return,
            word @ ("if" | "for")
                if may_enter && (word == "if" || (is_unrolled() && self.may_wait(&span))) =>
            {
                self.steps.push(Step::Header(header..body, span));
                let end = self.add_at(body, depth);
                if word == "if" && tokens.word(end) == "else" {
                    self.add_at(end + 1, depth);
                }
                return;
            }
            "{" if may_enter && !tokens.says(start, "dataflow") && self.has_only_values(start) => {
                return tokens.statements(start).into_iter().for_each(|it| self.add(it, depth + 1));
            }
            _ if tokens.declaration(span.clone(), false).is_some() => {
                match &Vec::from_iter(self.declared(&span))[..] {
                    [only] if depth == 0 && self.is_result(only) => {
                        Step::Result(only.declarator.initialiser.clone())
                    }
                    _ => Step::Declaration(span),
                }
            }
            _ if escapes(tokens, &span) => Step::Exit(span),
            _ if !is_plain(tokens, &span) || self.may_wait(&span) || is_call(tokens, &span) => {
                Step::Process(span)
            }
            _ => Step::Inline(span),
        };
        self.steps.push(step);
    }

    fn is_result(&self, variable: &Variable<'a>) -> bool {
        let (tokens, value) = (self.function.tokens, &variable.declarator.initialiser);
        tokens.word(value.start) == "="
            && !matches!(tokens.word(value.start + 1), "[" | "{")
            && variable.rank() == 0
            && !(variable.declarator.is_reference
                || variable.is_const()
                || variable.is_static()
                || variable.is(&["auto"]))
            && self.may_wait(value)
    }

    /// Whether the processes of a block can outlive it, since they can have copies of its variables.
    fn has_only_values(&self, block: usize) -> bool {
        let tokens = self.function.tokens;
        let mut own = self
            .function
            .locals()
            .iter()
            .filter(|it| tokens.parent(it.statement.start) == Some(block));
        own.all(|it| {
            tokens.word(it.declarator.initialiser.start) == "="
                && it.declarator.bounds == 0
                && !(it.declarator.is_reference
                    || it.is_static()
                    || self.may_wait(&it.declarator.initialiser))
                && (it.is_pointer() || !self.effects.on(self.function, it).writes)
        })
    }
}

/// It may be of a function that only a template's argument names.
fn is_call(tokens: &Tokens, span: &Span) -> bool {
    let assigns = tokens.outermost(span.clone()).any(|at| ASSIGNMENTS.contains(&tokens.word(at)));
    !assigns && tokens.callee(tokens.partner(span.end.saturating_sub(2))).is_some()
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
    let (copied, changed) = sort_variables(effects, function, block, &steps);
    let aliases = aliases(function);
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
                // Making a pointer, a reference or a lambda reads nothing.
                let reads = own.map(|it| (it, &it.declarator.initialiser)).any(|(it, value)| {
                    !value.is_empty()
                        && !it.is_pointer()
                        && !it.declarator.is_reference
                        && tokens.word(value.start + 1) != "["
                });
                if reads {
                    edits.before(span.start, &awaiting(span));
                }
            }
            Step::Inline(span) => edits.wrap(span, &format!("{{ {}", awaiting(span)), " }"),
            Step::Header(header, span) => {
                edits.wrap(span, &format!("{{ {}", awaiting(header)), " }")
            }
            Step::Simulated(span) => edits.before(span.start, &format!("{region}.join(); ")),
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

/// The variables that processes get copies of, and those that some process may change.
///
/// A copy is needed of a variable that ends or changes while the region goes on, as the counter of
/// an unrolled loop does.
fn sort_variables<'r, 'a>(
    effects: &Effects<'a>,
    function: &'r Function<'a>,
    block: usize,
    steps: &[Step],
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
            let is_assigned = is_assigned && tokens.before(at) != "*";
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
