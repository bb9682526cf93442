//! What code may do to a variable: change it, or use one end of it as a stream.
//!
//! Only a use that is plainly a read counts as one. A write that is seen where there is none costs
//! a wait, and one that is missed could cost the right order.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::BitOr;

use crate::overloads;
use crate::program::{Function, Global, Program, Variable};
use crate::tokens::{Span, Tokens};

pub(crate) const ASSIGNMENTS: [&str; 13] =
    ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"];
pub(crate) const POPS: [&str; 6] = ["read", "read_nb", "read_dep", "empty", "valid", "read_lock"];
pub(crate) const PUSHES: [&str; 6] =
    ["write", "write_nb", "write_dep", "full", "ready", "write_lock"];
/// The methods of AMD's types and of the library's that change nothing, besides those named `to_*` and `get*`.
const PURE_METHODS: [&str; 20] = [
    "range",
    "bit",
    "test",
    "length",
    "size",
    "capacity",
    "real",
    "imag",
    "at",
    "concat",
    "sign",
    "iszero",
    "is_zero",
    "is_neg",
    "and_reduce",
    "or_reduce",
    "xor_reduce",
    "countLeadingZeros",
    "reduce_add",
    "data",
];
/// The libraries' functions that write through an argument, though their result may be used.
const WRITERS: [&str; 15] = [
    "read", "read_nb", "read_dep", "memcpy", "memmove", "memset", "frexp", "frexpf", "modf",
    "modff", "remquo", "copy", "copy_n", "fill_n", "exchange",
];
const READERS: [&str; 9] = [
    "write",
    "write_nb",
    "printf",
    "fprintf",
    "print",
    "read_request",
    "write_request",
    "void",
    "fence",
];

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Effect {
    pub writes: bool,
    pub pops: bool,
    pub pushes: bool,
    /// Whether the streams that it uses may be any among several.
    pub is_indexed: bool,
}

const WRITES: Effect = Effect { writes: true, pops: false, pushes: false, is_indexed: false };

impl BitOr for Effect {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            writes: self.writes | other.writes,
            pops: self.pops | other.pops,
            pushes: self.pushes | other.pushes,
            is_indexed: self.is_indexed | other.is_indexed,
        }
    }
}

fn any(effects: impl Iterator<Item = Effect>) -> Effect {
    effects.fold(Effect::default(), BitOr::bitor)
}

fn on_stream(name: &str) -> Effect {
    Effect { pops: POPS.contains(&name), pushes: PUSHES.contains(&name), ..Effect::default() }
}

/// Whether an operand is one of those in `(high, low) = …`, `(c ? a : b) = …` or `std::tie(a, b) = …`.
fn is_in_assigned_list(tokens: &Tokens, operand: &Span) -> bool {
    let is_whole = matches!(tokens.before(operand.start), "(" | "," | "?" | ":")
        && matches!(tokens.word(operand.end), ")" | "," | ":");
    let Some(open) = tokens.parent(operand.start).filter(|&it| is_whole && tokens.word(it) == "(")
    else {
        return false;
    };
    let is_list = match tokens.callee(open) {
        Some(name) if tokens.before(name) == "." => tokens.word(name) == "concat",
        Some(name) => ["tie", "get", "forward"].contains(&tokens.word(name)),
        // The bracket of `x(7, 0)` or of `*(p + i)` has no targets.
        None => !tokens.ends_operand(open.wrapping_sub(1)) && tokens.before(open) != "*",
    };
    let end = tokens.skip(open);
    is_list && (tokens.word(end) == "=" || is_in_assigned_list(tokens, &(open..end)))
}

/// A variable with the subscripts, members and operators that still lead to a part of it.
struct Operand {
    span: Span,
    /// How many more subscripts would lead to an element.
    rank: isize,
    /// Whether a subscript or a pointer has been followed.
    is_indirect: bool,
    effect: Effect,
}

pub(crate) struct Effects<'a> {
    pub program: &'a Program<'a>,
    /// By the address of a variable. One that is being worked out has no effect yet, which ends recursion.
    known: RefCell<HashMap<*const Variable<'a>, Effect>>,
    /// For each function that has been asked about, the globals that it names itself.
    globals: RefCell<HashMap<usize, Vec<(&'a Global<'a>, Effect)>>>,
    /// By the name of a method, what it does to its object.
    methods: RefCell<HashMap<String, Effect>>,
    /// For each function that has been asked about, the result of `callees` on all its code.
    calls: RefCell<HashMap<usize, Vec<(usize, bool)>>>,
}

impl<'a> Effects<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let (known, globals, methods, calls) = Default::default();
        Self { program, known, globals, methods, calls }
    }

    /// All that a function does to one of its variables, or to what that refers to. For a parameter,
    /// it is what the caller sees.
    pub fn on(&self, function: &Function<'a>, variable: &Variable<'a>) -> Effect {
        if let Some(known) = self.known.borrow().get(&std::ptr::from_ref(variable)) {
            return *known;
        }
        self.known.borrow_mut().insert(variable, Effect::default());
        let is_use = |at: &usize| {
            function.tokens.word(*at) == variable.name
                && Some(*at) != variable.declarator.name
                && function.variable_at(*at).is_some_and(|it| std::ptr::eq(it, variable))
        };
        let of_use = |at: usize| self.of_use(function, at..at + 1, variable, true);
        let mut effect = any(function.code.clone().filter(is_use).map(of_use));
        effect.writes |=
            function.body.is_none() && (variable.rank() > 0 || variable.declarator.is_reference);
        effect.writes &= !variable.is_const();
        self.known.borrow_mut().insert(variable, effect);
        effect
    }

    /// Whether a variable has been asked about, or something that was has been passed on to it.
    pub fn has_seen(&self, variable: &Variable<'a>) -> bool {
        self.known.borrow().contains_key(&std::ptr::from_ref(variable))
    }

    /// The effect of one use of a variable.
    pub fn at(&self, function: &Function<'a>, at: usize, variable: &Variable<'a>) -> Effect {
        self.after(function, at..at + 1, variable)
    }

    /// The same, where the subscripts that end `start` are known to lead to one element.
    pub fn after(&self, function: &Function<'a>, start: Span, variable: &Variable<'a>) -> Effect {
        self.of_use(function, start, variable, false)
    }

    fn of_use(
        &self,
        function: &Function<'a>,
        start: Span,
        variable: &Variable<'a>,
        is_for_caller: bool,
    ) -> Effect {
        let tokens = function.tokens;
        let operand = self.operand(function, start, variable);
        let Operand { span, rank, is_indirect, effect } = &operand;
        let (before, next) = (tokens.before(span.start), tokens.word(span.end));
        let is_assigned = ASSIGNMENTS.contains(&next)
            || matches!(before, "++" | "--")
            || (*rank <= 0 && is_in_assigned_list(tokens, span));
        // A typedef or a template's parameter can hide a pointer, so `p[0] = 1` always counts.
        let is_copy = is_for_caller
            && variable.is_parameter
            && !variable.declarator.is_reference
            && !is_indirect;
        let opens_statement = matches!(before, ";" | "{" | "}" | ")" | ":" | "else");
        let own = match next {
            _ if is_assigned => {
                Effect { writes: !is_copy && (*is_indirect || !variable.is_pointer()), ..*effect }
            }
            ">>" if opens_statement => on_stream("read"),
            "<<" if opens_statement => on_stream("write"),
            ";" | ">>" if before == ">>" && self.is_bare_statement(function, span.start) => {
                Effect { writes: !is_copy, ..*effect }
            }
            _ => {
                let passed = self.passed(function, &operand);
                let is_plain_copy = is_copy
                    && *rank <= 0
                    && variable.declaration.type_name.is_none()
                    && !variable.is(&["auto"]);
                Effect { writes: passed.writes && !is_plain_copy, ..passed }
            }
        };
        let effect = *effect | own;
        Effect { writes: effect.writes && !variable.is_const(), ..effect }
    }

    /// Whether the statement around a token assigns nothing, as `in >> x;` does not.
    fn is_bare_statement(&self, function: &Function<'a>, at: usize) -> bool {
        let tokens = function.tokens;
        let mut earlier = (0..at)
            .rev()
            .map(|it| tokens.word(it))
            .take_while(|it| !matches!(*it, ";" | "{" | "}"));
        let is_in_block = tokens.parent(at).is_some_and(|open| tokens.word(open) == "{");
        is_in_block && !earlier.any(|word| word == "return" || ASSIGNMENTS[..11].contains(&word))
    }

    fn operand(&self, function: &Function<'a>, start: Span, variable: &Variable<'a>) -> Operand {
        let tokens = function.tokens;
        let subscripts =
            tokens.outermost(start.clone()).filter(|&at| tokens.word(at) == "[").count();
        let rank = variable.rank() as isize - subscripts as isize;
        let mut it =
            Operand { span: start, rank, is_indirect: subscripts > 0, effect: Effect::default() };
        it.span.start -= if tokens.before(it.span.start) == "->" { 2 } else { 0 };
        loop {
            let Span { start, end } = it.span;
            let (before, previous) = (tokens.before(start), start.wrapping_sub(1));
            // What is in brackets before an operator is a cast or a condition more often than not.
            let is_unary =
                !tokens.ends_operand(start.wrapping_sub(2)) || tokens.before(previous) == ")";
            let is_grouping = || {
                tokens.callee(previous).is_none_or(|name| tokens.word(name).ends_with("_cast"))
                    && !matches!(tokens.before(previous), "if" | "while" | "switch" | "sizeof")
            };
            match (before, tokens.word(end)) {
                (_, "[") => {
                    (it.span.end, it.rank, it.is_indirect) = (tokens.skip(end), it.rank - 1, true);
                    it.effect.is_indexed = true;
                }
                (_, arrow @ ("." | "->")) => {
                    let member = end + 1 + usize::from(tokens.word(end + 1) == "template");
                    (it.span.end, it.rank) = (member + 1, 0);
                    it.is_indirect |= arrow == "->";
                    if tokens.word(tokens.after_name(member)) == "(" {
                        it.span.end = tokens.skip(tokens.after_name(member));
                        it.effect = it.effect | self.method(tokens.word(member));
                        // These set a part of a complex number if they are given one.
                        it.effect.writes |= matches!(tokens.word(member), "real" | "imag")
                            && tokens.word(member + 2) != ")";
                        it.rank = (tokens.word(member) == "data").into();
                    } else {
                        it.effect.is_indexed = true;
                    }
                }
                // The bits of a number, or a call of an object.
                (_, "(") => {
                    it.span.end = tokens.skip(end);
                    let is_statement =
                        matches!(before, ";" | "{" | "}") && tokens.word(it.span.end) == ";";
                    it.effect.writes |= is_statement;
                }
                (_, "++" | "--") if it.rank > 0 => {
                    (it.span.end, it.effect.is_indexed) = (end + 1, true)
                }
                ("*", _) if is_unary => {
                    (it.span.start, it.rank, it.is_indirect) = (previous, it.rank - 1, true)
                }
                ("&", _) if is_unary => (it.span.start, it.rank) = (previous, it.rank.max(0) + 1),
                (")", _) if matches!(tokens.before(previous), "*" | "&") => {
                    it.span.start = tokens.partner(previous);
                    it.rank = (tokens.before(previous) == "*").into();
                }
                ("(", next) if (next == ")" || it.rank > 0) && is_grouping() => {
                    it.span = tokens.callee(previous).unwrap_or(previous)..tokens.skip(previous);
                    it.effect.is_indexed |= next != ")";
                }
                _ => return it,
            }
        }
    }

    fn method(&self, name: &str) -> Effect {
        let own = self.program.called(name);
        let effect = on_stream(name);
        if own.is_empty() {
            let is_pure =
                PURE_METHODS.contains(&name) || name.starts_with("to_") || name.starts_with("get");
            return Effect { writes: !is_pure && effect == Effect::default(), ..effect };
        }
        if let Some(known) = self.methods.borrow().get(name) {
            return *known;
        }
        self.methods.borrow_mut().insert(name.into(), effect);
        let members = self.reached(&own, true).into_values().filter(|(global, _)| global.is_member);
        let is_opaque = own.iter().map(|&it| &self.program.functions[it]).any(|it| {
            let assigns_all = |at: usize| {
                it.tokens.word(at) == "this" && ASSIGNMENTS.contains(&it.tokens.word(at + 1))
            };
            it.body.is_none() || it.code.clone().any(assigns_all)
        });
        let effect =
            Effect { writes: is_opaque, ..effect } | any(members.map(|(_, effect)| effect));
        self.methods.borrow_mut().insert(name.into(), effect);
        effect
    }

    /// What becomes of an operand that is not assigned to: it may be an argument, or get another name.
    fn passed(&self, function: &Function<'a>, Operand { span, rank, .. }: &Operand) -> Effect {
        let tokens = function.tokens;
        let (before, next) = (tokens.before(span.start), tokens.word(span.end));
        let is_address = *rank > 0;
        let is_whole = matches!(before, "(" | "," | "=" | "?" | ":" | "{" | "return")
            && matches!(next, ")" | "," | ";" | ":" | "}" | "...");
        if !is_whole && (!is_address || matches!(next, "==" | "!=" | "?" | "&&") || before == "!") {
            return Effect::default();
        }
        let moved = Effect { is_indexed: !is_whole, ..Effect::default() };
        let open = tokens.parent(span.start).unwrap_or(0);
        if let Some(callee) = tokens.callee(open) {
            let position =
                tokens.split(tokens.inside(open)).iter().position(|it| it.contains(&span.start));
            return moved
                | self.argument(function, (callee, open), position.unwrap_or(0), is_address);
        }
        let is_initialised = |it: &&Variable<'a>| it.declarator.initialiser.contains(&span.start);
        match function.locals().iter().rfind(is_initialised) {
            Some(alias)
                if alias.declarator.is_reference
                    || alias.is_pointer()
                    || (is_address && alias.is(&["auto"])) =>
            {
                moved | self.on(function, alias)
            }
            _ if before == "return" => {
                Effect { writes: tokens.has(&function.head, &["&", "*"]), ..moved }
            }
            _ => Effect {
                writes: is_address
                    && tokens.word(open) != "["
                    && tokens.before(open) != "sizeof"
                    && tokens.before(open) != "if",
                ..moved
            },
        }
    }

    fn argument(
        &self,
        function: &Function<'a>,
        (callee, open): (usize, usize),
        mut position: usize,
        is_address: bool,
    ) -> Effect {
        let tokens = function.tokens;
        let object = function.variable_at(callee);
        let name = match object {
            Some(object) if object.declarator.name == Some(callee) => object.type_name(),
            _ => tokens.word(callee),
        };
        let mut callees =
            overloads::in_namespace(self.program, self.program.called(name), function, callee);
        // A variable hides the functions that have its name.
        callees.retain(|_| object.is_none_or(|it| it.declarator.name == Some(callee)));
        let mut arguments = tokens.split(tokens.inside(open));
        // A task is given its function first.
        if callees.is_empty() && position > 0 {
            let first = arguments[0].clone();
            callees = tokens
                .outermost(first)
                .last()
                .map_or(callees, |it| self.program.called(tokens.word(it)));
            position -= usize::from(!callees.is_empty());
            arguments.drain(..usize::from(!callees.is_empty()));
        }
        let candidates = overloads::candidates(self.program, &callees, function, &arguments);
        let effects = candidates.into_iter().filter_map(|callee| {
            let pack =
                callee.parameters.last().filter(|it| it.as_ref().is_some_and(Variable::is_pack));
            let parameter = callee.parameters.get(position).or(pack)?;
            Some(parameter.as_ref().map_or(WRITES, |parameter| self.on(callee, parameter)))
        });
        let is_method = matches!(tokens.before(callee), "." | "->");
        let is_statement =
            tokens.word(tokens.skip(open)) == ";" && self.is_bare_statement(function, open);
        let writes = match name {
            "memcpy" | "memmove" => position == 0,
            _ if WRITERS.contains(&name) => is_method || callees.is_empty(),
            _ if READERS.contains(&name) || !callees.is_empty() => false,
            // A call whose result is not used must be made for what it changes.
            _ => {
                is_address
                    || (is_statement && object.is_none_or(|it| it.declarator.name != Some(callee)))
            }
        };
        let lock = if name.ends_with("_lock") { on_stream(name) } else { Effect::default() };
        any(effects) | lock | Effect { writes, ..Effect::default() }
    }

    /// The global variable or the member that a token names, unless that is a constant.
    pub fn global_at(&self, function: &Function<'a>, at: usize) -> Option<&'a Global<'a>> {
        let global = self.program.global(function.tokens.word(at), function)?;
        (function.variable_at(at).is_none() && !global.variable.is_const()).then_some(global)
    }

    /// The functions that some tokens name, each with whether that is on the same object.
    pub fn callees(&self, function: &Function<'a>, span: Span) -> Vec<(usize, bool)> {
        let tokens = function.tokens;
        let named = span.filter(|&at| tokens.is_name(at) && function.variable_at(at).is_none());
        let callees = named.flat_map(|at| {
            let is_own = function.names(at..at + 1).next().is_some() && function.is_method();
            // The name of a class stands for its constructors, which work on another object.
            let is_own = is_own && tokens.word(tokens.after_name(at)) == "(";
            self.program.called(tokens.word(at)).into_iter().map(move |callee| (callee, is_own))
        });
        BTreeSet::from_iter(callees).into_iter().collect()
    }

    /// By number, the globals that some functions use, and with `has_members` the members of their own object.
    pub fn reached(
        &self,
        starts: &[usize],
        has_members: bool,
    ) -> BTreeMap<usize, (&'a Global<'a>, Effect)> {
        let mut pending = Vec::from_iter(starts.iter().map(|&it| (it, has_members)));
        let (mut seen, mut found) = (BTreeSet::new(), BTreeMap::new());
        while let Some((position, has_members)) = pending.pop() {
            if !seen.insert((position, has_members)) {
                continue;
            }
            for (global, effect) in self.named_globals(position) {
                if has_members || !global.is_member {
                    let (_, known) = found.entry(global.number).or_insert((global, effect));
                    *known = *known | effect;
                }
            }
            let function = &self.program.functions[position];
            let mut calls = self.calls.borrow_mut();
            let callees = calls
                .entry(position)
                .or_insert_with(|| self.callees(function, function.code.clone()));
            pending.extend(callees.iter().map(|&(callee, is_own)| (callee, is_own && has_members)));
        }
        found
    }

    pub fn named_globals(&self, position: usize) -> Vec<(&'a Global<'a>, Effect)> {
        if let Some(known) = self.globals.borrow().get(&position) {
            return known.clone();
        }
        self.globals.borrow_mut().insert(position, Vec::new());
        let function = &self.program.functions[position];
        let named = function.names(function.code.clone()).filter_map(|at| {
            let global = self.global_at(function, at)?;
            Some((global, self.at(function, at, &global.variable)))
        });
        let named = Vec::from_iter(named);
        self.globals.borrow_mut().insert(position, named.clone());
        named
    }
}
