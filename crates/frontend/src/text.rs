//! Preprocessed text: its tokens, its places in the user's files, and edits that keep those places.

use std::cmp::Reverse;
use std::fmt::Display;
use std::ops::Range;

use fpgart_bitstream::source::{Lexer, TokenKind};

pub(super) type Span = Range<usize>;

pub(super) struct Text {
    pub all: String,
    /// All but the directives.
    pub tokens: Vec<Span>,
    pub pragmas: Vec<Span>,
    /// For each `#line`: where its next line starts, that line's number, and the quoted file.
    marks: Vec<(usize, usize, Span)>,
    line_starts: Vec<usize>,
}

impl Text {
    pub fn new(all: String) -> Self {
        let (mut tokens, mut pragmas, mut marks) = (Vec::new(), Vec::new(), Vec::new());
        for token in Lexer::new(&all) {
            if token.kind != TokenKind::Directive {
                tokens.push(token.offset..token.end());
                continue;
            }
            match token.words().collect::<Vec<_>>()[..] {
                [word, line, file] if word.text == "line" => {
                    let file = token.offset + file.offset..token.offset + file.end();
                    marks.push((token.end() + 1, line.text.parse().unwrap_or(1), file));
                }
                _ => pragmas.push(token.offset..token.end()),
            }
        }
        let line_starts = [0].into_iter().chain(all.match_indices('\n').map(|(at, _)| at + 1));
        Self { line_starts: line_starts.collect(), all, tokens, pragmas, marks }
    }

    pub fn at(&self, span: &Span) -> &str {
        self.all.get(span.clone()).unwrap_or_default()
    }

    /// The text of a token, which is empty past the end.
    pub fn word(&self, index: usize) -> &str {
        self.tokens.get(index).map_or("", |span| self.at(span))
    }

    pub fn span(&self, index: usize) -> Span {
        self.tokens.get(index).cloned().unwrap_or(self.all.len()..self.all.len())
    }

    /// The index of the first token at or after an offset.
    pub fn index(&self, offset: usize) -> usize {
        self.tokens.partition_point(|token| token.start < offset)
    }

    pub fn indices(&self, span: &Span) -> Range<usize> {
        self.index(span.start)..self.index(span.end)
    }

    /// The first of `words` from a token on, outside any bracket that opens on the way.
    /// Otherwise it is the bracket that closes around that token, or the end.
    pub fn find(&self, from: usize, words: &[&str]) -> usize {
        let mut depth = 0_usize;
        let is_it = |&index: &usize| {
            match self.word(index) {
                word if depth == 0 && words.contains(&word) => return true,
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" if depth == 0 => return true,
                ")" | "]" | "}" => depth -= 1,
                _ => {}
            }
            false
        };
        (from..self.tokens.len()).find(is_it).unwrap_or(self.tokens.len())
    }

    /// The tokens of each part of the list that opens at a token, and the closing bracket.
    pub fn list(&self, open: usize) -> (Vec<Range<usize>>, usize) {
        let (mut parts, mut end) = (Vec::new(), open);
        while end == open || self.word(end) == "," {
            let start = end + 1;
            end = self.find(start, &[","]);
            parts.extend((start < end).then_some(start..end));
        }
        (parts, end)
    }

    /// Clang leaves the semicolon out of most statements.
    pub fn statement_end(&self, statement: &Span) -> usize {
        let next = self.index(statement.end);
        let is_left_out = self.word(next) == ";" && !self.at(statement).ends_with(';');
        if is_left_out { self.span(next).end } else { statement.end }
    }

    /// The quoted file and the line. The preprocessor does not keep columns.
    fn locate(&self, offset: usize) -> (&str, usize) {
        let line_of = |offset| self.line_starts.partition_point(|&start| start <= offset) - 1;
        let earlier = self.marks.partition_point(|mark| mark.0 <= offset);
        let (start, first, file) = match self.marks[..earlier].last() {
            Some((start, line, file)) => (*start, *line, self.at(file)),
            None => (0, 1, "\"<source>\""),
        };
        (file, first.saturating_add(line_of(offset) - line_of(start)))
    }

    /// `FILE:LINE`.
    pub fn place(&self, offset: usize) -> String {
        let (file, line) = self.locate(offset);
        format!("{}:{line}", unquote(file))
    }

    /// The line that holds an offset, as it is after preprocessing.
    pub fn line(&self, offset: usize) -> &str {
        let start = self.all[..offset].rfind('\n').map_or(0, |at| at + 1);
        self.all[start..].lines().next().unwrap_or_default().trim()
    }

    /// An error as clang would word it.
    pub fn error(&self, offset: usize, what: impl Display) -> String {
        format!("{}: error: {what}\n", self.place(offset))
    }

    /// A directive, after which the text counts as standing at `offset`.
    pub fn mark(&self, offset: usize) -> String {
        let (file, line) = self.locate(offset);
        format!("\n#line {line} {file}\n")
    }

    /// A part of the text, with the edits that lie in it.
    pub fn edited(&self, part: &Span, edits: &Edits) -> String {
        let is_inside =
            |(span, _): &&(Span, String)| part.start <= span.start && span.end <= part.end;
        let mut edits: Vec<_> = edits.0.iter().filter(is_inside).collect();
        // Insertions at one offset keep their order, and come before a replacement there.
        edits.sort_by_key(|(span, _)| (span.start, !span.is_empty(), Reverse(span.end)));
        let (mut result, mut copied) = (String::new(), part.start);
        for (span, new) in edits {
            if span.start < copied {
                continue;
            }
            result += self.at(&(copied..span.start));
            result += new;
            if new.contains('\n') || self.at(span).contains('\n') {
                result += &self.mark(span.end);
            }
            copied = span.end;
        }
        result + self.at(&(copied..part.end))
    }

    pub fn with(&self, edits: &Edits) -> String {
        self.edited(&(0..self.all.len()), edits)
    }

    /// The text without the marks that another follows at once. Those name the temporary copies
    /// of headers, and pocl finds an earlier build only if the text is the same.
    pub fn without_idle_marks(&self) -> String {
        let (mut result, mut copied) = (String::new(), 0);
        for pair in self.marks.windows(2) {
            let line_of = |end: usize| self.all[..end - 1].rfind('\n').map_or(0, |at| at + 1);
            let (start, next) = (line_of(pair[0].0), line_of(pair[1].0));
            if self.at(&(pair[0].0..next)).trim().is_empty() {
                result += self.at(&(copied..start));
                copied = next;
            }
        }
        result + self.at(&(copied..self.all.len()))
    }
}

/// An edit inside a span that another replaces is left out.
#[derive(Clone, Default)]
pub(super) struct Edits(Vec<(Span, String)>);

impl Edits {
    pub fn replace(&mut self, span: Span, new: impl Into<String>) {
        self.0.push((span, new.into()));
    }

    pub fn insert(&mut self, offset: usize, new: impl Into<String>) {
        self.replace(offset..offset, new);
    }

    /// Holds the turn of an insertion whose text is not known yet.
    pub fn reserve(&mut self, offset: usize) -> usize {
        self.insert(offset, "");
        self.0.len() - 1
    }

    pub fn fill(&mut self, reserved: usize, new: impl Into<String>) {
        self.0[reserved].1 = new.into();
    }

    /// At one offset, the other's insertions come after these.
    pub fn add(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    /// Those that touch neither end of a span.
    pub fn strictly_inside(&self, outer: &Span) -> Self {
        let is_inside =
            |(span, _): &&(Span, String)| outer.start < span.start && span.end < outer.end;
        Self(self.0.iter().filter(is_inside).cloned().collect())
    }

    /// Without the insertions.
    pub fn replacements(&self) -> Self {
        Self(self.0.iter().filter(|(span, _)| !span.is_empty()).cloned().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Clang writes each byte outside ASCII as three octal digits.
fn unquote(quoted: &str) -> String {
    let inner = quoted.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let (mut rest, mut bytes) = (inner.unwrap_or(quoted).as_bytes(), Vec::new());
    loop {
        let (byte, length) = match *rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), 4)
            }
            [b'\\', escaped, ..] => (escaped, 2),
            [byte, ..] => (byte, 1),
            [] => return String::from_utf8_lossy(&bytes).into(),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
