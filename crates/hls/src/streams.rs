//! Gives streams the names of their variables, and the depths of their pragmas.

use std::collections::BTreeSet;

use fpgart_bitstream::source::Lexer;

use crate::program::{Function, Program, Variable};
use crate::tokens::{CONDITION, Edits, Pragma};

/// `regions` has the brackets of the function's regions. It returns the warnings.
pub(crate) fn rewrite(
    program: &Program<'_>,
    function: &Function<'_>,
    regions: &BTreeSet<usize>,
    edits: &mut Edits,
) -> String {
    let tokens = function.tokens;
    for variable in function.locals().iter().filter(|it| is_statement(it) && !it.is_const()) {
        let is_in_region =
            tokens.parent(variable.statement.start).is_some_and(|it| regions.contains(&it));
        let is_object = variable.declarator.pointers == 0 && !variable.declarator.is_reference;
        // It may be a struct of streams, or a typedef. One with `()` is a function.
        let may_be_stream =
            variable.declaration.type_name.is_some() && variable.declarator.initialiser.len() != 2;
        if is_object
            && may_be_stream
            && (is_in_region || variable.looks_like_stream() || variable.is(&["thread_local"]))
        {
            edits.after(
                variable.statement.end - 1,
                &format!(" ::fpgart::declare(\"{0}\", {0});", variable.name),
            );
        }
    }
    let own =
        tokens.pragmas.iter().filter(|it| it.name == "stream" && function.code.contains(&it.next));
    own.filter_map(|pragma| set_depth(program, function, pragma, edits).err()).collect()
}

/// Whether code can follow its declaration, which that of a loop's counter or of a member does not allow.
pub(crate) fn is_statement(variable: &Variable<'_>) -> bool {
    let tokens = variable.tokens;
    let block = tokens.parent(variable.statement.start).unwrap_or(0);
    let is_class = (block.saturating_sub(2)..block)
        .any(|at| crate::syntax::CLASS_KEYS.contains(&tokens.word(at)));
    !variable.is_parameter
        && tokens.word(block) == "{"
        && !is_class
        && tokens.before(variable.statement.end) == ";"
}

/// The error is a warning, since Vitis too builds a design whose pragma names nothing.
fn set_depth(
    program: &Program<'_>,
    function: &Function<'_>,
    pragma: &Pragma,
    edits: &mut Edits,
) -> Result<(), String> {
    let tokens = function.tokens;
    let (Some(target), Some(depth)) = (pragma.options.get("variable"), pragma.options.get("depth"))
    else {
        return Ok(());
    };
    let warning = |why: &str| {
        tokens.message(
            pragma.place,
            &format!("warning: the STREAM pragma for `{target}` has no effect, since {why}"),
        )
    };
    // Vivado HLS called the member in which a stream has its data `V`.
    let target = target.trim_matches('"').trim_start_matches('&').trim_end_matches(".V");
    let root = Lexer::new(target)
        .find(|word| word.text.starts_with(|it: char| it.is_alphabetic() || it == '_'));
    let root = root.map_or("", |word| word.text);
    let block = tokens.block_of(pragma);
    let is_beside = |it: &&Variable<'_>| {
        it.name == root && is_statement(it) && tokens.parent(it.statement.start) == block
    };
    let is_visible = |name: &str, at: usize| function.variable(name, at).is_some();
    // The bracket that ends a block is outside the scope of its variables.
    let here = pragma.next - usize::from(tokens.word(pragma.next) == "}");
    let condition = pragma.options.get(CONDITION).map_or("true", String::as_str);
    let is_known = is_visible(root, here)
        || pragma.macros.contains_key(root)
        || program.global(root, function).is_some()
        || root == "this";

    // It goes right after the declaration where it can, before any process uses the stream.
    let declaration_end =
        function.locals().iter().find(is_beside).map(|it| it.statement.end).filter(|&end| {
            let texts = [target, depth, condition]
                .into_iter()
                .chain(pragma.macros.values().map(|line| &line[1..]));
            end > pragma.next
                || texts
                    .flat_map(Lexer::new)
                    .all(|word| is_visible(word.text, end) == is_visible(word.text, here))
        });
    let is_between_statements =
        matches!(tokens.before(pragma.next), ";" | "{" | "}") && tokens.word(pragma.next) != "else";
    let end = match declaration_end {
        Some(end)
            if !tokens.has(
                &(end.min(pragma.next)..pragma.next),
                &["constexpr", "typedef", "using", "enum"],
            ) =>
        {
            end
        }
        _ if !is_known => return Err(warning("there is no such variable")),
        _ if !is_between_statements => return Err(warning("it is in the middle of a statement")),
        _ => pragma.next,
    };
    let defines = String::from_iter(pragma.macros.values().map(|line| format!("\n{line}")));
    let undefines = String::from_iter(pragma.macros.keys().map(|name| format!("\n#undef {name}")));
    let (there, back) = (tokens.marker(pragma.place), tokens.marker(tokens.place(end - 1)));
    let depth = depth.trim_matches('"');
    edits.after(
        end - 1,
        &format!(
            "{defines}{there}::fpgart::set_depth(\"{root}\", {target}, ({depth}), {condition});{undefines}{back}"
        ),
    );
    Ok(())
}
