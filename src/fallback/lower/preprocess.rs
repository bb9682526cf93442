//! From text to a tree of tokens, with macros expanded and conditions decided.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rucc_base::Interner;
use rucc_diag::{Severity, SourceBytes, SourceMap, Span};
use rucc_lex::{PpTokenKind, TokenFlags};
use rucc_pp::{Context, Preprocessor};
use rucc_session::{FileSystem, SearchPath};

use super::tree::{Kind, Node, Place};
use crate::bitstream::MAX_NESTING;
use crate::source::{self, Lexer, Token, TokenKind, Unit};

/// Only includes that a macro names come this far. The others are inlined already.
const MOST_INCLUDES: usize = 10_000;

/// The disk, and the one header that comes with Intel's compiler.
#[derive(Debug, Default)]
struct Headers {
    reads: AtomicUsize,
}

impl FileSystem for Headers {
    fn read(&self, path: &Path) -> io::Result<SourceBytes> {
        let text = match source::read_text(path) {
            Err(_) if path.ends_with("ihc_apint.h") => arbitrary_precision_header(),
            text => text?,
        };
        if self.reads.fetch_add(1, Ordering::Relaxed) >= MOST_INCLUDES {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(SourceBytes::new(prepare(&text)))
    }
}

fn prepare(text: &str) -> String {
    let (mut prepared, mut copied) = (String::new(), 0);
    for directive in Lexer::new(text).filter(|token| token.kind == TokenKind::Directive) {
        if let Some(respelled) = respell(&directive) {
            prepared += &text[copied..directive.offset];
            prepared += &respelled;
            copied = directive.end();
        }
    }
    // The preprocessor panics on a file that ends in a continued line.
    prepared + &text[copied..] + "\n\n"
}

fn respell(directive: &Token<'_>) -> Option<String> {
    let words: Vec<_> = directive.words().collect();
    let [first, second, .., last] = &words[..] else { return None };
    let (head, rest) = directive.text.split_at(last.end());
    match (first.text, second.text) {
        // The attribute means the same, and macros expand in it.
        ("pragma", "unroll") => {
            Some(format!("__attribute__((opencl_unroll_hint({}))){rest}", &head[second.end()..]))
        }
        // The preprocessor reports such a macro, but panics where it is used.
        ("define", _) if head.ends_with("##") => {
            Some(format!("#error a macro cannot end in a paste: {}", directive.text))
        }
        _ => None,
    }
}

fn arbitrary_precision_header() -> String {
    let types = (2..=64)
        .map(|n| format!("typedef ap_int<{n}> int{n}_t; typedef ap_uint<{n}> uint{n}_t;\n"));
    let one_bit = "typedef ap_uint<1> uint1_t;
        typedef char int1_t __attribute__((unavailable(\"the fallback has no signed 1-bit type\")));";
    format!("#pragma once\n{}{one_bit}\n", types.collect::<String>())
}

/// Nested calls of a macro take memory by the square of their depth, before [`nest`] can refuse them.
fn nests_too_deep(text: &str) -> bool {
    let mut depth = 0_usize;
    Lexer::new(text).any(|token| {
        depth = match (token.kind, token.text) {
            // Both branches of an `#if` may open the same bracket.
            (TokenKind::Directive, _) => 0,
            (_, "(") => depth + 1,
            (_, ")") => depth.saturating_sub(1),
            _ => depth,
        };
        depth > 4 * MAX_NESTING
    })
}

/// Returns the tree and the warnings. The error is a build log.
pub(super) fn preprocess(macros: &str, unit: &Unit) -> Result<(Vec<Node>, String), String> {
    if nests_too_deep(&unit.text) {
        return Err(format!("error: brackets nest over {MAX_NESTING} deep\n"));
    }
    let (mut interner, mut sources) = (Interner::new(), SourceMap::new());
    let text = format!("{macros}{}", prepare(&unit.text)).into_bytes();
    let main = sources.add("<options>", text).map_err(|error| error.to_string())?;
    let mut search = SearchPath::new();
    unit.include_dirs.iter().for_each(|folder| search.push_bracket(folder));
    let (mut preprocessor, headers) = (Preprocessor::new(), Headers::default());
    let mut context = Context::new(&mut interner, &mut sources, &headers, &search);
    let tokens = preprocessor.run(main, &mut context);
    if headers.reads.into_inner() > MOST_INCLUDES {
        return Err(format!(
            "error: over {MOST_INCLUDES} includes: does a header lack its guard?\n"
        ));
    }

    let mut texts: HashMap<&str, Rc<str>> = HashMap::new();
    let mut share = |text| texts.entry(text).or_insert_with(|| text.into()).clone();
    let locate = |span: Span| {
        let at = sources.presumed(span.lo);
        at.map_or(("<source>", 1, 1), |at| (at.name, at.line, at.column))
    };
    let mut log = String::new();
    for diagnostic in preprocessor.diagnostics() {
        let (file, line, column) = locate(diagnostic.span);
        log +=
            &format!("{}: {file}:{line}:{column}: {}\n", diagnostic.severity, diagnostic.message);
    }
    if preprocessor.diagnostics().iter().any(|one| one.severity == Severity::Error) {
        return Err(log);
    }

    let mut nodes: Vec<Node> = Vec::new();
    let mut is_in_pragma = false;
    for token in tokens {
        let (kind, text) = match (token.kind, token.value) {
            (PpTokenKind::Punct(punctuator), _) => (Kind::Other, punctuator.as_str()),
            (PpTokenKind::Ident, Some(name)) => (Kind::Word, interner.resolve(name)),
            (_, Some(spelling)) => (Kind::Other, interner.resolve(spelling)),
            (_, None) => continue,
        };
        let (file, line, column) = locate(token.report_span());
        let place = Place { file: share(file), line, column };
        let node = Node { kind, text: share(text), place, inner: Vec::new() };
        let starts_line = token.flags.has(TokenFlags::START_OF_LINE);
        is_in_pragma &= !starts_line;
        match nodes.last_mut() {
            Some(pragma) if is_in_pragma && pragma.inner.is_empty() && node.is("pragma") => {}
            Some(pragma) if is_in_pragma => pragma.inner.push(node),
            _ if starts_line && node.is("#") => {
                is_in_pragma = true;
                nodes.push(Node { kind: Kind::Pragma, ..node });
            }
            _ => nodes.push(node),
        }
    }
    Ok((nest(nodes)?, log))
}

fn nest(flat: Vec<Node>) -> Result<Vec<Node>, String> {
    let (mut open, mut top): (Vec<Node>, _) = (Vec::new(), Vec::new());
    for mut node in flat {
        if node.is_any(&["(", "[", "{"]) {
            if open.len() == MAX_NESTING {
                return Err(node.place.error(format!("brackets nest over {MAX_NESTING} deep")));
            }
            open.push(Node { kind: Kind::Group, ..node });
            continue;
        }
        if node.is_any(&[")", "]", "}"]) {
            node = match open.pop() {
                Some(group) if node.is(group.closing_bracket()) => group,
                Some(group) => {
                    let (opened, at) = (&group.text, &group.place);
                    let what = format!("`{}` cannot close the `{opened}` at {at}", node.text);
                    return Err(node.place.error(what));
                }
                None => return Err(node.place.error(format!("`{}` closes nothing", node.text))),
            };
        }
        open.last_mut().map_or(&mut top, |group| &mut group.inner).push(node);
    }
    match open.pop() {
        Some(group) => Err(group.place.error(format!("`{}` is never closed", group.text))),
        None => Ok(top),
    }
}
