//! Puts checks around the elements of buffers and of arrays.
//!
//! A check knows which variable an access goes through, so it tells an overrun from an access to
//! the next buffer. A pointer is checked only if a buffer or an array is passed on to it.

use std::collections::{BTreeMap, BTreeSet};

use crate::effects::{ASSIGNMENTS, Effects};
use crate::loops::Loop;
use crate::pointers::{
    Target, assignments, follow, has_only_sources, is_accessed, sources, start_of_path, subscripts,
};
use crate::program::{Function, Program, Variable};
use crate::tokens::{Edits, Span};

/// HLS makes a burst of these, so designs move whole buffers with them. `bounds.h` has their checks.
const CHECKED_CALLS: [&str; 2] = ["memcpy", "memset"];

pub(crate) struct Bounds<'e, 'a> {
    effects: &'e Effects<'a>,
    /// It has been asked about the kernels' pointers, and nothing else.
    from_buffers: Effects<'a>,
    /// The same, for arrays.
    from_arrays: Effects<'a>,
    /// Otherwise a read outside an array is no fault, and is not worth a search for that array.
    is_exact: bool,
}

/// What the checks of one function need before them.
#[derive(Default)]
struct Preparations<'a> {
    /// The parameters whose bounds are looked up once, when it starts.
    parameters: BTreeSet<&'a str>,
    /// For the place of a loop's flag, the tests that it stands for.
    flags: BTreeMap<usize, BTreeSet<String>>,
}

fn is_local_array(variable: &Variable<'_>) -> bool {
    subscripts(variable) > 0 && !variable.is_pointer() && !variable.is(&["extern"])
}

/// The tokens that may need a check. The rest are evaluated at compile time, or are moved by `statics.rs`.
fn checked_tokens(function: &Function<'_>) -> Vec<usize> {
    let fixed = function.locals().iter().filter(|it| it.is_static() || it.is(&["constexpr"]));
    let fixed = Vec::from_iter(fixed.map(|it| &it.statement));
    let all = function.body.into_iter().flat_map(|body| function.tokens.inside(body));
    all.filter(|&at| function.tokens.is_name(at) && !fixed.iter().any(|it| it.contains(&at)))
        .collect()
}

/// A member, a global or a reference that may be an array, with the path to it. Only its type tells.
/// The exact checks take the time for all that a typedef or a class may hide too.
fn typed_array<'f, 'a>(
    program: &'f Program<'a>,
    function: &'f Function<'a>,
    at: usize,
    is_exact: bool,
) -> Option<(&'f Variable<'a>, Span)> {
    let (tokens, name) = (function.tokens, function.tokens.word(at));
    let variable = match function.variable_at(at) {
        _ if matches!(tokens.before(at), "." | "->") => program.member_array(name)?,
        Some(own) => Some(own)
            .filter(|it| it.rank() == 0 || (it.is_parameter && it.declarator.is_reference))?,
        None => &program.global(name, function)?.variable,
    };
    let start = start_of_path(tokens, at)?;
    // After a type, the name is being declared.
    let is_declared = tokens.is_name(start - 1) && tokens.ends_operand(start - 1);
    let may_hide_one = (variable.is_pointer() || variable.declaration.type_name.is_some())
        && variable.declarator.name != Some(at)
        && !variable.is_const()
        && !variable.is_pack();
    ((variable.declarator.bounds > 0 || (is_exact && may_hide_one)) && !is_declared)
        .then_some((variable, start..at + 1))
}

impl<'e, 'a> Bounds<'e, 'a> {
    pub fn new(effects: &'e Effects<'a>, kernels: &[&Function<'a>], is_exact: bool) -> Self {
        let program = effects.program;
        let (from_buffers, from_arrays) = (Effects::new(program), Effects::new(program));
        for kernel in kernels {
            let pointers = kernel.parameters.iter().flatten().filter(|it| it.is_pointer());
            pointers.for_each(|it| _ = from_buffers.on(kernel, it));
        }
        for function in &program.functions {
            let arrays = function.locals().iter().filter(|it| is_local_array(it));
            arrays.for_each(|it| _ = from_arrays.on(function, it));
            for at in checked_tokens(function) {
                if let Some((array, _)) = typed_array(program, function, at, is_exact) {
                    from_arrays.at(function, at, array);
                }
            }
        }
        // `Effects` follows an initialiser, but no assignment.
        for function in &program.functions {
            for pointer in function.locals().iter().filter(|it| it.is_pointer()) {
                for reached in [&from_buffers, &from_arrays] {
                    if sources(function, pointer).iter().any(|it| reached.has_seen(it)) {
                        reached.on(function, pointer);
                    }
                }
            }
        }
        Self { effects, from_buffers, from_arrays, is_exact }
    }

    pub fn rewrite(&self, function: &Function<'a>, edits: &mut Edits) {
        let Some(body) = function.body else { return };
        let (checked, mut prepared) = (checked_tokens(function), Preparations::default());
        // In `a[i].b[j]` the check of `b` goes around that of `a`.
        checked.iter().rev().for_each(|&at| _ = self.check_typed_array(function, at, edits));
        for at in checked {
            self.check_call(function, at, edits);
            self.check_variable(function, at, &mut prepared, edits);
        }
        for name in prepared.parameters {
            let bounds = format!("::fpgart::bounds_of({name})");
            edits.after(
                body,
                &format!(" const ::fpgart::Bounds fpgart_bounds_of_{name} = {bounds}; "),
            );
        }
        for (at, tests) in prepared.flags {
            edits.after(at, &format!(", fpgart_is_inside = {}", Vec::from_iter(tests).join(" & ")));
        }
    }

    fn is_checked(&self, variable: &Variable<'a>) -> bool {
        subscripts(variable) > 0
            && (self.from_buffers.has_seen(variable) || self.from_arrays.has_seen(variable))
    }

    /// Whether an address is an argument of a call that may check it.
    fn is_passed(&self, function: &Function<'a>, address: &Span, writes: bool) -> bool {
        if !writes && !self.is_exact {
            return false;
        }
        let (tokens, program) = (function.tokens, self.effects.program);
        let brackets = std::iter::successors(tokens.parent(address.start), |&it| tokens.parent(it));
        let mut callees =
            brackets.take_while(|&it| tokens.word(it) == "(").filter_map(|it| tokens.callee(it));
        callees.find(|&it| !tokens.word(it).ends_with("_cast")).is_some_and(|name| {
            let is_constant = |it: &Function<'_>| it.tokens.has(&it.head, &["constexpr"]);
            let own = Vec::from_iter(program.declared(tokens.word(name)));
            let is_checked = !own.is_empty() || CHECKED_CALLS.contains(&tokens.word(name));
            is_checked && !own.into_iter().any(is_constant)
        })
    }

    fn check_variable(
        &self,
        function: &Function<'a>,
        at: usize,
        prepared: &mut Preparations<'a>,
        edits: &mut Edits,
    ) -> Option<()> {
        let variable = function.variable_at(at).filter(|it| self.is_checked(it))?;
        let (tokens, name) = (function.tokens, variable.name);
        let is_array = !variable.is_pointer();
        if variable.declarator.name == Some(at) || (is_array && !is_local_array(variable)) {
            return None;
        }
        let origins = if is_array { vec![variable] } else { sources(function, variable) };
        // A lambda may not have captured the others.
        let is_in_lambda = tokens.is_in_lambda(at, function.body?);
        let is_usable = |it: &&Variable<'a>| {
            let is_visible =
                function.variable(it.name, at).is_some_and(|own| std::ptr::eq(own, *it));
            is_local_array(it) && is_visible && (is_array || !is_in_lambda)
        };
        let arrays = origins.iter().copied().filter(is_usable);
        let arrays = Vec::from_iter(arrays.map(|it| format!("{0}, sizeof {0}", it.name)));
        let writes = self.effects.at(function, at, variable).writes;
        let (span, is_arrow) = match follow(tokens, at..at + 1, subscripts(variable))? {
            Target::Address(address) => {
                let arrays = arrays.iter().filter(|_| self.is_passed(function, &address, writes));
                arrays.for_each(|array| pass(array, &(at..at + 1), edits));
                return None;
            }
            // A constant's elements may be needed at compile time.
            _ if is_array && variable.is_const() => return None,
            Target::Element(span) => (span, false),
            Target::Arrow(span) => (span, true),
        };
        if !(writes || is_array || self.is_exact || self.from_buffers.has_seen(variable)) {
            return None;
        }
        let is_fixed = || assignments(function, variable).next().is_none();
        let bounds = match &arrays[..] {
            [array] if is_array || (origins.len() == 1 && has_only_sources(function, variable)) => {
                format!("::fpgart::bounds_of_array({array})")
            }
            _ if variable.is_parameter && !is_in_lambda && is_fixed() => {
                prepared.parameters.insert(name);
                format!("fpgart_bounds_of_{name}")
            }
            _ => format!("::fpgart::bounds_of({name})"),
        };
        let mut is_inside = "false";
        if let Some(own) = Loop::around(self.effects.program, function, at).filter(|_| !is_arrow)
            && let Some(last) = own.last_element(&span)
        {
            let test = format!("::fpgart::holds({bounds}, {}, {last})", tokens.spell(span.clone()));
            prepared.flags.entry(own.end_of_declaration()).or_default().insert(test);
            is_inside = "fpgart_is_inside";
        }
        let open = format!(" ::fpgart::element<{writes}>({is_inside}, {bounds}, \"{name}\", ");
        match is_arrow {
            true => edits.wrap(&span, &format!(" __builtin_addressof({open}*"), "))"),
            false => edits.wrap(&span, &open, ")"),
        }
        Some(())
    }

    fn check_typed_array(
        &self,
        function: &Function<'a>,
        at: usize,
        edits: &mut Edits,
    ) -> Option<()> {
        let (tokens, name) = (function.tokens, function.tokens.word(at));
        let (variable, path) = typed_array(self.effects.program, function, at, self.is_exact)?;
        let is_subscript = |at: &usize| tokens.word(*at) == "[";
        let next = |it: &usize| Some(tokens.skip(*it)).filter(is_subscript);
        let count = std::iter::successors(Some(at + 1).filter(is_subscript), next).count();
        let rank = variable.declarator.bounds.max(1);
        if count >= rank && is_accessed(tokens, path.start) {
            let writes = self.effects.after(function, path.clone(), variable).writes;
            let open = format!(" ::fpgart::subscripted<{writes}, {count}>(");
            return (!variable.is_const())
                .then(|| edits.wrap(&path, &open, &format!(", \"{name}\")")));
        }
        let Target::Address(address) = follow(tokens, path.clone(), rank)? else {
            return None;
        };
        // The path is evaluated twice.
        let is_pure = !tokens.has(&path, &ASSIGNMENTS) && !tokens.has(&path, &["("]);
        // A namesake may be a function, and `&T::x` is no address.
        let is_variable = self.effects.program.declared(name).next().is_none()
            && tokens.before(path.start) != "&";
        let writes = self.effects.at(function, at, variable).writes;
        (is_pure && is_variable && self.is_passed(function, &address, writes))
            .then(|| pass(&tokens.spell(path.clone()), &path, edits))
    }

    fn check_call(&self, function: &Function<'a>, at: usize, edits: &mut Edits) {
        let (tokens, program) = (function.tokens, self.effects.program);
        let callee = tokens.word(at);
        if !CHECKED_CALLS.contains(&callee)
            || tokens.word(at + 1) != "("
            || !program.called(callee).is_empty()
        {
            return;
        }
        let memory = |span: &Span| {
            let is_memory = |&it: &usize| {
                function.variable_at(it).is_some_and(|it| self.is_checked(it))
                    || typed_array(program, function, it, self.is_exact).is_some()
            };
            span.clone().filter(|&it| tokens.is_name(it)).find(is_memory).map(|it| tokens.word(it))
        };
        if let [to, from, _] = &tokens.split(tokens.inside(at + 1))[..]
            && let [to, from] = [to, from].map(memory)
            && to.or(from).is_some()
        {
            let start = at
                - usize::from(tokens.before(at) == "::")
                - usize::from(tokens.before(at - 1) == "std");
            edits.remove(start..=at);
            edits.after(at, &format!(" ::fpgart::checked_{callee}"));
            let [to, from] = [to, from].map(|name| name.unwrap_or("?"));
            edits.after(at + 1, &format!("\"{to}\", \"{from}\", "));
        }
    }
}

/// Makes an array known until the end of the statement. The comma leaves the tokens their type.
fn pass(array: &str, span: &Span, edits: &mut Edits) {
    edits.wrap(span, &format!(" (static_cast<void>(::fpgart::Passed{{{array}}}), "), ")");
}
