//! Puts checks around the elements of buffers and of arrays.
//!
//! A check knows which variable an access goes through, so it tells an overrun from an access to
//! the next buffer. Only the pointers that a kernel's arguments are passed on to are checked.

use std::collections::BTreeSet;

use crate::effects::Effects;
use crate::program::{Function, Variable};
use crate::tokens::{Edits, Span, Tokens};

/// `reached` has been asked about the kernels' parameters and nothing else.
pub(crate) fn rewrite<'a>(
    effects: &Effects<'a>,
    reached: &Effects<'a>,
    function: &Function<'a>,
    edits: &mut Edits,
) {
    let (tokens, Some(body)) = (function.tokens, function.body) else { return };
    // These are evaluated at compile time, or are moved by `statics.rs`.
    let fixed = function.locals().iter().filter(|it| it.is_static() || it.is(&["constexpr"]));
    let fixed = Vec::from_iter(fixed.map(|it| &it.statement));
    let is_assigned = |variable: &Variable<'_>| {
        tokens.inside(body).any(|at| {
            tokens.word(at) == variable.name
                && tokens.word(at + 1) == "="
                && tokens.before(at) != "*"
        })
    };
    let mut hoisted = BTreeSet::new();
    let checked = tokens.inside(body).filter(|at| !fixed.iter().any(|it| it.contains(at)));
    // In `a[i].b[j]` the check of `b` goes around that of `a`.
    checked.clone().rev().for_each(|at| _ = check_typed_array(effects, function, at, edits));
    for at in checked {
        if tokens.word(at) == "memcpy" && effects.program.called("memcpy").is_empty() {
            check_copy(function, reached, at, edits);
        }
        let Some(variable) = function.variable_at(at).filter(|it| it.declarator.name != Some(at))
        else {
            continue;
        };
        let arrow = pointer_before_arrow(variable, at);
        let Some(span) = arrow.clone().or_else(|| element_at(variable, at)) else { continue };
        let name = variable.name;
        let bounds = if !variable.is_pointer() {
            format!("::fpgart::bounds_of_array({name}, sizeof {name})")
        } else if !reached.has_seen(variable) {
            continue;
        } else if variable.is_parameter && !tokens.is_in_lambda(at, body) && !is_assigned(variable)
        {
            hoisted.insert(name);
            format!("fpgart_bounds_of_{name}")
        } else {
            format!("::fpgart::bounds_of({name})")
        };
        let writes = effects.at(function, at, variable).writes;
        let (open, close) =
            (format!(" ::fpgart::element<{writes}>("), format!(", {bounds}, \"{name}\")"));
        match arrow {
            Some(_) => edits.wrap(&span, &format!(" __builtin_addressof({open}*"), &(close + ")")),
            None => edits.wrap(&span, &open, &close),
        }
    }
    for name in hoisted {
        edits.after(
            body,
            &format!(
                " const ::fpgart::Bounds fpgart_bounds_of_{name} = ::fpgart::bounds_of({name}); "
            ),
        );
    }
}

/// The tokens of the element that a use of a pointer or of an array leads to, if it leads to one.
fn element_at(variable: &Variable<'_>, at: usize) -> Option<Span> {
    let (tokens, declarator) = (variable.tokens, &variable.declarator);
    let is_array = declarator.bounds > 0
        && !variable.is_parameter
        && !variable.is_const()
        && !variable.is(&["extern"]);
    if !(is_array || variable.is_pointer())
        || declarator.is_reference
        || tokens.word(declarator.span.start) == "("
    {
        return None;
    }
    let mut end = at + 1;
    let span = if tokens.word(end) == "[" {
        for _ in 0..declarator.bounds.max(1) {
            end = (tokens.word(end) == "[").then(|| tokens.skip(end))?;
        }
        at..end
    } else if declarator.bounds > 1 {
        return None;
    } else if tokens.before(at) == "*" && !matches!(tokens.word(end), "." | "->" | "(") {
        at - 1..end + usize::from(matches!(tokens.word(end), "++" | "--"))
    } else {
        let is_sum =
            tokens.before(at) == "(" && tokens.before(at - 1) == "*" && tokens.word(end) == "+";
        let is_factor = tokens.ends_operand(at.wrapping_sub(3)) && tokens.before(at - 2) != ")";
        let is_whole = || !matches!(tokens.word(tokens.skip(at - 1)), "[" | "->");
        (is_sum && !is_factor && is_whole()).then(|| at - 2..tokens.skip(at - 1))?
    };
    is_accessed(tokens, span.start).then_some(span)
}

/// An operand whose address is taken may be the element behind the last.
fn is_accessed(tokens: &Tokens, start: usize) -> bool {
    let first = (0..start).rfind(|&it| tokens.word(it) != "(").unwrap_or(0);
    let is_binary = tokens.ends_operand(first.wrapping_sub(1)) && tokens.before(first) != ")";
    tokens.word(first) != "&" || is_binary
}

/// The tokens before the arrow, in `p->x` and `(p + i)->x`.
fn pointer_before_arrow(variable: &Variable<'_>, at: usize) -> Option<Span> {
    let tokens = variable.tokens;
    let is_sum =
        tokens.before(at) == "(" && tokens.word(at + 1) == "+" && tokens.callee(at - 1).is_none();
    let span = if is_sum { at - 1..tokens.skip(at - 1) } else { at..at + 1 };
    let is_followed =
        variable.is_pointer() && variable.rank() == 1 && tokens.word(span.end) == "->";
    (is_followed && is_accessed(tokens, span.start)).then_some(span)
}

/// Checks a member, a global or a reference that may be an array. Its type tells how long it is.
fn check_typed_array<'a>(
    effects: &Effects<'a>,
    function: &Function<'a>,
    at: usize,
    edits: &mut Edits,
) -> Option<()> {
    let (tokens, name) = (function.tokens, function.tokens.word(at));
    let is_subscript = |at: &usize| tokens.word(*at) == "[";
    let first = Some(at + 1).filter(|it| is_subscript(it) && tokens.is_name(at))?;
    let variable = match function.variable_at(at) {
        _ if matches!(tokens.before(at), "." | "->") => effects.program.member_array(name)?,
        Some(own) => Some(own)
            .filter(|it| it.is_parameter && it.declarator.is_reference && !it.is_const())?,
        None => &effects.global_at(function, at)?.variable,
    };
    let start = start_of_path(tokens, at)?;
    // After a type, the name is being declared.
    let is_declared = tokens.is_name(start - 1) && tokens.ends_operand(start - 1);
    if variable.declarator.bounds == 0 || is_declared || !is_accessed(tokens, start) {
        return None;
    }
    let next = |it: &usize| Some(tokens.skip(*it)).filter(is_subscript);
    let count = std::iter::successors(Some(first), next).count();
    let writes = effects.after(function, start..first, variable).writes;
    let open = format!(" ::fpgart::subscripted<{writes}, {count}>(");
    // With fewer subscripts it is only an address.
    (count >= variable.declarator.bounds)
        .then(|| edits.wrap(&(start..first), &open, &format!(", \"{name}\")")))
}

/// The first token of a path such as `a[i].b->c` that ends in a name, unless the path has a call.
fn start_of_path(tokens: &Tokens, mut at: usize) -> Option<usize> {
    while matches!(tokens.before(at), "." | "->" | "::") {
        at = at.checked_sub(2)?;
        while tokens.word(at) == "]" {
            at = tokens.partner(at).checked_sub(1)?;
        }
        at = Some(at).filter(|&it| tokens.is_name(it) && tokens.ends_operand(it))?;
    }
    Some(at).filter(|&it| it > 0)
}

/// HLS makes a burst of a `memcpy`, so designs move whole buffers with it.
fn check_copy<'a>(function: &Function<'a>, reached: &Effects<'a>, at: usize, edits: &mut Edits) {
    let tokens = function.tokens;
    let arguments =
        if tokens.word(at + 1) == "(" { tokens.split(tokens.inside(at + 1)) } else { Vec::new() };
    let buffer = |span: &Span| {
        let mut named = span.clone().filter_map(|it| function.variable_at(it));
        named.find(|it| it.is_pointer() && reached.has_seen(it)).map(|it| it.name)
    };
    if let [to, from, _] = &arguments[..]
        && let [to, from] = [to, from].map(buffer)
        && to.or(from).is_some()
    {
        let start = at
            - usize::from(tokens.before(at) == "::")
            - usize::from(tokens.before(at - 1) == "std");
        edits.remove(start..=at);
        edits.after(at, " ::fpgart::copy");
        let [to, from] = [to, from].map(|name| name.unwrap_or("?"));
        edits.after(at + 1, &format!("\"{to}\", \"{from}\", "));
    }
}
