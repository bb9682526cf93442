//! Puts checks around the elements of buffers and of local arrays.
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
    for at in tokens.inside(body).filter(|at| !fixed.iter().any(|it| it.contains(at))) {
        if tokens.word(at) == "memcpy" && effects.program.called("memcpy").is_empty() {
            check_copy(function, reached, at, edits);
        }
        let Some(variable) = function.variable_at(at).filter(|it| it.declarator.name != Some(at))
        else {
            continue;
        };
        let Some(span) = element_at(variable, at) else { continue };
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
        edits.wrap(
            &span,
            &format!(" ::fpgart::element<{writes}>("),
            &format!(", {bounds}, \"{name}\")"),
        );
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
    // Its address may be the one behind the last element.
    let first = (0..span.start).rfind(|&it| tokens.word(it) != "(")?;
    (tokens.word(first) != "&" || is_binary(tokens, first)).then_some(span)
}

fn is_binary(tokens: &Tokens, at: usize) -> bool {
    tokens.ends_operand(at.wrapping_sub(1)) && tokens.before(at) != ")"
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
