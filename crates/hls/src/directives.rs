//! Directives, which say from a script what pragmas say in the source.

use crate::tokens::Tokens;

/// The option of a pragma that has the function or the loop that it is meant for.
const LOCATION: &str = "fpgart_location";
/// The others change only the hardware.
const KINDS: [&str; 6] = ["dataflow", "stream", "inline", "unroll", "pipeline", "interface"];

/// The line to append to a source, for a directive with words such as `top/loop fifo depth=4`.
pub fn directive(kind: &str, words: &str) -> Option<String> {
    let words = words.split_whitespace().map(|word| word.trim_matches('"'));
    let (options, names): (Vec<_>, Vec<_>) = words.partition(|it| it.contains('=') || *it == "off");
    let key = if kind == "interface" { "port" } else { "variable" };
    let target = names.get(1).map_or(String::new(), |name| format!("{key}={name}"));
    let (location, options) = (names.first()?, options.join(" "));
    KINDS
        .contains(&kind)
        .then(|| format!("\n#pragma HLS {kind} {options} {target} {LOCATION}={location}\n"))
}

/// Moves each of those lines into its block, or drops it if this file has none of that name.
pub(crate) fn place(tokens: &mut Tokens) {
    let mut pragmas = std::mem::take(&mut tokens.pragmas);
    pragmas.retain_mut(|pragma| {
        let Some(location) = pragma.options.get(LOCATION) else { return true };
        let block = block_at(tokens, location);
        block.inspect(|&it| (pragma.next, pragma.place) = (it + 1, tokens.place(it))).is_some()
    });
    pragmas.sort_by_key(|pragma| pragma.next);
    tokens.pragmas = pragmas;
}

fn block_at(tokens: &Tokens, location: &str) -> Option<usize> {
    let mut parts = location.split('/');
    let function = parts.next()?.split('<').next()?.rsplit(':').next()?;
    let is_block = |at: &usize| tokens.word(*at) == "{";
    let heads = (0..tokens.len()).filter(|&at| tokens.word(at) == function);
    let body = heads
        .filter(|at| tokens.word(at + 1) == "(")
        .map(|at| tokens.skip(at + 1))
        .find(is_block)?;
    let Some(label) = parts.next_back() else { return Some(body) };
    let at =
        tokens.inside(body).find(|&at| tokens.word(at) == label && tokens.word(at + 1) == ":")?;
    [at + 2, tokens.skip(tokens.header(at + 2))].into_iter().find(is_block)
}
