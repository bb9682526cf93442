//! What one use of a pointer or of an array leads to, through sums, casts and subscripts.

use crate::program::{Function, Variable};
use crate::tokens::{Span, Tokens};

pub(crate) enum Target {
    /// The tokens of an element that is accessed.
    Element(Span),
    /// Those before the arrow, in `p->x` and `(p + i)->x`.
    Arrow(Span),
    /// Those of an address.
    Address(Span),
}

/// How many subscripts stay inside the memory that a variable is or points to.
pub(crate) fn subscripts(variable: &Variable<'_>) -> usize {
    let declarator = &variable.declarator;
    match variable.tokens.word(declarator.span.start) {
        _ if declarator.is_reference => 0,
        "(" if variable.is_parameter && declarator.pointers == 1 && declarator.bounds > 0 => {
            variable.rank()
        }
        "(" => 0,
        _ => declarator.bounds.max(variable.is_pointer().into()),
    }
}

/// `rank` subscripts lead from the tokens to an element.
pub(crate) fn follow(tokens: &Tokens, mut span: Span, mut rank: usize) -> Option<Target> {
    // `a * (p - q)` is a product, and `(int) *(p - 1)` looks the same.
    let mut may_be_number = false;
    loop {
        let (before, next) = (tokens.before(span.start), tokens.word(span.end));
        let previous = span.start.checked_sub(1)?;
        let is_unary = !tokens.ends_operand(previous.wrapping_sub(1))
            || (tokens.before(previous) == ")" && !may_be_number);
        match (before, next) {
            ("&", _) if rank == 0 && is_unary && !matches!(next, "." | "->" | "[" | "(") => {
                (span.start, rank) = (previous, 1);
            }
            _ if rank == 0 => {
                return is_accessed(tokens, span.start).then_some(Target::Element(span));
            }
            (_, "[") => (span.end, rank) = (tokens.skip(span.end), rank - 1),
            (_, "->") => return is_accessed(tokens, span.start).then_some(Target::Arrow(span)),
            (_, "." | "(") => return None,
            (_, "++" | "--") => span.end += 1,
            ("++" | "--", _) => span.start = previous,
            ("*", _) if is_unary => (span.start, rank) = (previous, rank - 1),
            (")", _) if tokens.before(previous) == "*" => {
                (span.start, rank) = (tokens.partner(previous), 1);
            }
            ("(", ")" | "+" | "-") if !tokens.has(&tokens.inside(previous), &["?"]) => {
                may_be_number |= tokens.has(&tokens.inside(previous), &["-"]);
                match tokens.callee(previous) {
                    Some(name) if is_pointer_cast(tokens, name, previous) => {
                        (span, rank) = (name..tokens.skip(previous), 1);
                    }
                    None if is_grouping(tokens, previous) => span = previous..tokens.skip(previous),
                    _ => return Some(Target::Address(span)),
                }
            }
            _ => return Some(Target::Address(span)),
        }
    }
}

fn is_pointer_cast(tokens: &Tokens, name: usize, open: usize) -> bool {
    let casts = ["reinterpret_cast", "static_cast", "const_cast"];
    casts.contains(&tokens.word(name)) && tokens.before(open - 1) == "*"
}

/// A bracket after another is that of a call, unless the first is a cast.
fn is_grouping(tokens: &Tokens, open: usize) -> bool {
    let is_after_cast = tokens.before(open) == ")" && tokens.before(open - 1) == "*";
    let has_owner = tokens.ends_operand(open.wrapping_sub(1))
        || matches!(tokens.before(open), "if" | "while" | "switch" | "sizeof" | ">" | "}");
    (is_after_cast || !has_owner) && tokens.split(tokens.inside(open)).len() == 1
}

/// An operand whose address is taken may be the element behind the last.
pub(crate) fn is_accessed(tokens: &Tokens, start: usize) -> bool {
    let first = (0..start).rfind(|&it| tokens.word(it) != "(").unwrap_or(0);
    let is_binary = tokens.ends_operand(first.wrapping_sub(1)) && tokens.before(first) != ")";
    tokens.word(first) != "&" || is_binary
}

/// The first token of a path such as `a[i].b->c` that ends in a name, unless the path has a call.
pub(crate) fn start_of_path(tokens: &Tokens, mut at: usize) -> Option<usize> {
    while matches!(tokens.before(at), "." | "->" | "::") {
        at = at.checked_sub(2)?;
        while tokens.word(at) == "]" {
            at = tokens.partner(at).checked_sub(1)?;
        }
        at = Some(at).filter(|&it| tokens.is_name(it) && tokens.ends_operand(it))?;
    }
    Some(at).filter(|&it| it > 0)
}

/// The statements that give a pointer a value, from their `=` on.
pub(crate) fn assignments<'f>(
    function: &'f Function<'_>,
    pointer: &'f Variable<'_>,
) -> impl Iterator<Item = Span> + 'f {
    let tokens = function.tokens;
    let assigned = pointer.scope.clone().filter(move |&at| {
        tokens.word(at) == pointer.name && tokens.word(at + 1) == "=" && tokens.before(at) != "*"
    });
    let end = move |at: usize| {
        let ends = |it: &usize| matches!(tokens.word(*it), ";" | "," | ")" | "]" | "}");
        tokens.outermost(at..pointer.scope.end).find(ends).unwrap_or(at)
    };
    let initialiser = Some(pointer.declarator.initialiser.clone()).filter(|it| !it.is_empty());
    assigned.map(move |at| at + 1..end(at)).chain(initialiser.filter(|_| !pointer.is_parameter))
}

/// The other pointers and the arrays that a pointer is set from, each once.
pub(crate) fn sources<'f, 'a>(
    function: &'f Function<'a>,
    pointer: &Variable<'a>,
) -> Vec<&'f Variable<'a>> {
    let mut all = Vec::<&Variable<'a>>::new();
    for at in assignments(function, pointer).flatten() {
        let Some(other) = function.variable_at(at).filter(|it| subscripts(it) > 0) else {
            continue;
        };
        let is_address = matches!(
            follow(function.tokens, at..at + 1, subscripts(other)),
            Some(Target::Address(_))
        );
        if is_address && !all.iter().chain([&pointer]).any(|it| std::ptr::eq(*it, other)) {
            all.push(other);
        }
    }
    all
}

/// Whether each value of a local pointer is plainly an address in one of its `sources`.
pub(crate) fn has_only_sources<'a>(function: &Function<'a>, pointer: &Variable<'a>) -> bool {
    let tokens = function.tokens;
    let is_plain = |value: Span| {
        let is_address = |at: usize| {
            let rank = function.variable_at(at).map_or(0, subscripts);
            let target = follow(tokens, at..at + 1, rank).filter(|_| rank > 0);
            let is_term = |it: &Span| tokens.parent(it.start) == tokens.parent(value.start);
            matches!(target, Some(Target::Address(it)) if is_term(&it))
        };
        !tokens.has(&value, &["?"]) && value.clone().any(is_address)
    };
    // `swap(p, q)` and `f(&p)` may set it too.
    let is_lent = |at: usize| {
        tokens.word(at) == pointer.name
            && matches!(tokens.before(at), "(" | "," | "&")
            && matches!(tokens.word(at + 1), ")" | "," | ";")
            && (tokens.before(at) == "&"
                || tokens.parent(at).and_then(|it| tokens.callee(it)).is_some())
    };
    !pointer.is_parameter
        && assignments(function, pointer).all(is_plain)
        && !pointer.scope.clone().any(is_lent)
}
