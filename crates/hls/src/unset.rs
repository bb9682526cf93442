//! For `--check`: marks the variables that start with no value, and the conditions that might use one.

use crate::program::Function;
use crate::streams::is_statement;
use crate::tokens::{Edits, Span, Tokens};

pub(crate) fn rewrite(function: &Function<'_>, edits: &mut Edits) {
    let (tokens, Some(body)) = (function.tokens, function.body) else { return };
    for variable in function.locals().iter().filter(|it| is_statement(it) && !it.is_static()) {
        let (name, declarator) = (variable.name, &variable.declarator);
        if declarator.initialiser.is_empty() && declarator.pointers == 0 {
            // An array of a length that varies could not be a template's argument.
            let first = "[0]".repeat(declarator.bounds);
            let call = format!(
                " ::fpgart::unset(__builtin_addressof({name}{first}), sizeof {name}, \"{name}\");"
            );
            edits.after(variable.statement.end - 1, &call);
        }
    }
    for condition in tokens.inside(body).filter_map(|at| condition_after(tokens, at)) {
        edits.wrap(&condition, " ::fpgart::decided(static_cast<bool>(", "))");
    }
}

/// The condition of an `if` or of a loop, unless it is a literal or declares a variable.
fn condition_after(tokens: &Tokens, keyword: usize) -> Option<Span> {
    let inside = (tokens.word(keyword + 1) == "(").then(|| tokens.inside(keyword + 1))?;
    let is_separator =
        |at: &usize| tokens.word(*at) == ";" && tokens.parent(*at) == Some(keyword + 1);
    let span =
        match (tokens.word(keyword), &Vec::from_iter(inside.clone().filter(is_separator))[..]) {
            ("if" | "while", []) => inside,
            ("for", &[first, second]) => first + 1..second,
            _ => return None,
        };
    let declarators = tokens.declaration(span.clone(), false).map(|it| it.declarators);
    let declares = declarators
        .iter()
        .flatten()
        .any(|it| matches!(tokens.word(it.initialiser.start), "=" | "{"));
    (!declares && span.clone().any(|at| tokens.is_name(at) && tokens.word(at) != "true"))
        .then_some(span)
}
