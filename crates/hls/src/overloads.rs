//! Which of the functions with one name a call may mean.

use std::collections::BTreeSet;

use crate::program::{Function, Program, Variable};
use crate::tokens::Span;

/// Those of `callees` that a call in `caller` with these arguments is not known to pass over.
pub(crate) fn candidates<'a>(
    program: &'a Program<'a>,
    callees: &[usize],
    caller: &Function<'a>,
    arguments: &[Span],
) -> Vec<&'a Function<'a>> {
    let all = by_count(program, callees, arguments.len());
    let variable = |span: &Span| caller.variable_at(span.start).filter(|_| span.len() == 1);
    let given = Vec::from_iter(arguments.iter().map(variable));
    let is_open = |it: &&Function<'a>| !all.iter().any(|other| outranks(other, it, &given));
    all.iter().copied().filter(is_open).collect()
}

/// Those of `callees` in the namespace that the name at a token leads to, or all if none is.
pub(crate) fn in_namespace(
    program: &Program<'_>,
    callees: Vec<usize>,
    caller: &Function<'_>,
    name: usize,
) -> Vec<usize> {
    let (tokens, mut start) = (caller.tokens, name);
    while tokens.before(start) == "::" && tokens.is_name(start.wrapping_sub(2)) {
        start -= 2;
    }
    let qualifier = String::from_iter((start..name).map(|at| tokens.word(at)));
    let is_meant = |it: &usize| {
        let callee = &program.functions[*it];
        !callee.is_method()
            && match &*qualifier {
                "" => callee.scope.path == caller.scope.path && !caller.is_method(),
                _ => format!("::{}", callee.scope.path).ends_with(&format!("::{qualifier}")),
            }
    };
    // In the global namespace, `using namespace` adds others to its own.
    let is_open = qualifier.is_empty() && caller.scope.path.is_empty();
    if is_open || matches!(tokens.before(start), "." | "->" | "::") || !callees.iter().any(is_meant)
    {
        return callees;
    }
    // The types of the arguments may lead to the global namespace too.
    let is_global =
        |it: &usize| qualifier.is_empty() && program.functions[*it].scope.path.is_empty();
    callees.into_iter().filter(|it| is_meant(it) || is_global(it)).collect()
}

/// Those that can take so many arguments, or all if none seems to.
fn by_count<'a>(
    program: &'a Program<'a>,
    callees: &[usize],
    count: usize,
) -> Vec<&'a Function<'a>> {
    let all = Vec::from_iter(callees.iter().map(|&it| &program.functions[it]));
    let takes = |it: &&Function<'a>| {
        let has_default = |it: &Variable<'a>| !it.declarator.initialiser.is_empty();
        it.parameters.iter().flatten().any(Variable::is_pack)
            || it.parameters.len() == count
            || it.parameters.get(count).is_some_and(|it| it.as_ref().is_none_or(has_default))
    };
    // A default may be on a prototype alone, whose definition has as many parameters.
    let declared = program.declared(all.first().map_or("", |it| it.name));
    let lengths = BTreeSet::from_iter(declared.filter(takes).map(|it| it.parameters.len()));
    let fits = |it: &&Function<'a>| lengths.is_empty() || lengths.contains(&it.parameters.len());
    all.into_iter().filter(fits).collect()
}

/// How a type is spelt, without its qualifiers, and how many subscripts it takes.
fn shape(variable: &Variable<'_>) -> (Vec<String>, usize) {
    let words = variable.declaration.specifiers.clone().map(|at| variable.tokens.word(at));
    let words = words.filter(|it| !["const", "volatile", "static", "thread_local"].contains(it));
    (words.map(String::from).collect(), variable.rank())
}

/// Whether `best` has the very type of each argument, wherever its parameters differ from those of
/// `other`. `given` has the arguments that are just a variable.
fn outranks(best: &Function<'_>, other: &Function<'_>, given: &[Option<&Variable<'_>>]) -> bool {
    let is_plain = |it: &Function<'_>| {
        !it.is_method()
            && !it.tokens.has(&it.head, &["template"])
            && it.parameters.len() == given.len()
    };
    if !is_plain(best) || !is_plain(other) || best.scope.path != other.scope.path {
        return false;
    }
    let mut differs = false;
    for ((ours, theirs), argument) in best.parameters.iter().zip(&other.parameters).zip(given) {
        let (Some(ours), Some(theirs)) = (ours, theirs) else { return false };
        let is_exact =
            |it: &Variable<'_>| shape(it) == shape(ours) && (ours.is_const() || !it.is_const());
        if shape(ours) == shape(theirs) {
            // Then `const` may decide.
            if ours.is_const() != theirs.is_const() {
                return false;
            }
        } else if argument.is_some_and(is_exact) {
            differs = true;
        } else {
            return false;
        }
    }
    differs
}
