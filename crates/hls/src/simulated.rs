//! Code under `#ifndef __SYNTHESIS__`, which is no part of the hardware.
//!
//! The preprocessor leaves no trace of a condition, so pragmas at the end of a unit list those lines.

use fpgart_bitstream::source::{Lexer, TokenKind, TranslationUnit};

use crate::tokens::Tokens;

const PRAGMA: &str = "fpgart_simulated";
const CONDITIONS: [&str; 3] =
    ["ifndef__SYNTHESIS__", "if!defined__SYNTHESIS__", "if!defined(__SYNTHESIS__)"];

pub(crate) fn mark(unit: &mut TranslationUnit) {
    let (mut file, mut line, mut counted) = ("", 0, 0);
    // For each open condition, its line if it is one of those.
    let mut open = Vec::new();
    for directive in Lexer::new(&unit.contents).filter(|it| it.kind == TokenKind::Directive) {
        line += unit.contents[counted..directive.offset].matches('\n').count();
        counted = directive.offset;
        let words = Vec::from_iter(directive.words().map(|it| it.text));
        match words[..] {
            ["line", "1", name] => (file, line) = (name, 0),
            ["if" | "ifdef" | "ifndef", ..] => {
                let text = words.concat();
                let needs_it = |it: &&str| text.split("&&").next() == Some(it);
                open.push(
                    (CONDITIONS.iter().any(needs_it) && !text.contains("||")).then_some(line),
                );
            }
            // The hardware has something else in its place.
            ["else" | "elif", ..] => open.last_mut().into_iter().for_each(|it| *it = None),
            ["endif", ..] => unit.text.extend(open.pop().flatten().map(|first| {
                format!("\n#pragma HLS {PRAGMA} first={first} last={line} file={file}\n")
            })),
            _ => {}
        }
    }
}

/// Whether a token is in such code, and the bracket of its block is not.
pub(crate) fn is_simulated(tokens: &Tokens, at: usize, block: usize) -> bool {
    tokens.pragmas.iter().filter(|it| it.name == PRAGMA).any(|pragma| {
        let line = |key: &str| pragma.options.get(key).and_then(|it| it.parse().ok()).unwrap_or(0);
        let has = |at: usize| {
            pragma.options.get("file").is_some_and(|file| file == tokens.file(tokens.place(at)))
                && (line("first")..line("last")).contains(&tokens.line(at))
        };
        has(at) && !has(block)
    })
}
