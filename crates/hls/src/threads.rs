//! Designs start a `std::thread` for each process where C simulation would hang. Streams belong to
//! the engine's one thread, so each of those becomes a fiber.

use crate::tokens::{Edits, Tokens};

/// A fiber that waited on one of these would stop all the others.
const WAITS: [&str; 4] = ["condition_variable", "condition_variable_any", "future", "promise"];

fn paths<'a>(tokens: &'a Tokens, space: &'a str, names: &'a [&str]) -> impl Iterator<Item = usize> {
    (0..tokens.len()).filter(move |&at| {
        tokens.word(at) == space
            && tokens.word(at + 1) == "::"
            && names.contains(&tokens.word(at + 2))
    })
}

/// `tokens` is one of `files`. The error is a build log.
pub(crate) fn rewrite(files: &[Tokens], tokens: &Tokens, edits: &mut Edits) -> Result<(), String> {
    let any_has = |space, names| files.iter().any(|it| paths(it, space, names).next().is_some());
    let threads =
        Vec::from_iter(paths(tokens, "std", &["thread"]).filter(|at| tokens.word(at + 3) != "::"));
    if threads.is_empty() || !any_has("hls", &["stream"]) {
        return Ok(());
    }
    if any_has("std", &WAITS) {
        let why = "error: the fallback cannot run a std::thread in a design that has both hls::stream and a condition variable or a future";
        return Err(tokens.message(tokens.place(threads[0]), why));
    }
    for at in threads {
        edits.remove([at, at + 2]);
        edits.after(at, "fpgart");
        edits.after(at + 2, "Thread");
    }
    Ok(())
}
