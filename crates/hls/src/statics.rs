//! Static variables, of which the hardware has one for each instance of their function.
//!
//! Fibers share one thread, so `thread_local` would not part them.

use crate::effects::Effects;
use crate::program::{Function, Variable};
use crate::streams::is_statement;
use crate::tokens::Edits;

/// `has_region` says whether the function has a region.
pub(crate) fn rewrite<'a>(
    effects: &Effects<'a>,
    function: &Function<'a>,
    has_region: bool,
    edits: &mut Edits,
) {
    let statics =
        function.locals().iter().filter(|it| is_statement(it) && it.is_static() && !it.is_const());
    let mut changed = None;
    for variable in statics.filter(|it| !it.is(&["extern"])) {
        let is_open = |it: &crate::syntax::Declarator| {
            it.span.clone().any(|at| function.tokens.spell(at..at + 2) == "[]")
        };
        let has_known_type = !variable.is(&["auto"])
            && variable.declaration.declarators.iter().all(|it| !is_open(it) && !it.is_reference);
        if has_known_type && variable.is(&["thread_local"]) {
            give_copies(variable, "saved", edits);
        } else if has_known_type && has_region && variable.looks_like_stream() {
            // Two processes that call the function would otherwise mix their elements.
            give_copies(variable, "actor", edits);
        } else if variable.looks_like_stream() || effects.on(function, variable).writes {
            changed = changed.or(Some(variable.name));
        }
    }
    if let (Some(variable), Some(body)) = (changed, function.body) {
        let warning = format!(
            "it runs {} while another process does, and they share its static variable {variable}; the board may have one for each",
            function.name
        );
        edits.after(body, &format!(" static unsigned fpgart_visitors; ::fpgart::Visit fpgart_visit(fpgart_visitors, \"{warning}\"); "));
    }
}

/// Turns `static T x[4] = …;` into a typedef, and a reference to the copy for one field of the item.
fn give_copies(variable: &Variable<'_>, key: &str, edits: &mut Edits) {
    let (tokens, name, value) =
        (variable.tokens, variable.name, variable.declarator.initialiser.clone());
    let specifiers = variable.declaration.specifiers.clone();
    if variable.declarator.span.start == specifiers.end {
        edits.remove(
            specifiers.clone().filter(|&at| matches!(tokens.word(at), "static" | "thread_local")),
        );
        edits.after(specifiers.end - 1, " typedef ");
    }
    edits.before(variable.declarator.name.unwrap_or(value.start), "fpgart_type_of_");
    edits.remove(value.clone());
    let initialiser = match (tokens.word(value.start), tokens.word(value.start + 1)) {
        _ if value.is_empty() => "()".into(),
        ("=", "{") => tokens.spell(value.start + 1..value.end),
        ("=", _) => format!("({})", tokens.spell(value.start + 1..value.end)),
        _ => tokens.spell(value.clone()),
    };
    // A task is made first and started next, so that each later call can compare its arguments.
    let is_task = variable.type_name() == "task" && variable.rank() == 0;
    let (initialiser, start) = match is_task && tokens.word(value.start) == "(" {
        true => ("()".into(), format!(" {name}.set_name(\"{name}\"); {name}{initialiser};")),
        false => (initialiser, String::new()),
    };
    // In a template, clang's `new` makes too many elements for a typedef of an array.
    let made = match (variable.declarator.bounds, value.is_empty()) {
        (_, true) => format!("::fpgart::Whole<fpgart_type_of_{name}>()"),
        (0, _) => format!("fpgart_type_of_{name}{initialiser}"),
        _ => format!("::fpgart::Whole<fpgart_type_of_{name}>{{{initialiser}}}"),
    };
    let make = format!("[&](void* fpgart_place) {{ new (fpgart_place) {made}; }}");
    let copy =
        format!("::fpgart::copy_for<fpgart_type_of_{name}>(::fpgart::current->{key}, {make})");
    edits.after(variable.statement.end - 1, &format!(" auto& {name} = {copy};{start}"));
}
