//! As much of C++'s grammar as can be told from tokens alone: lists, statements and declarations.

use crate::tokens::{Span, Tokens};

const TYPE_WORDS: [&str; 14] = [
    "void", "bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned",
    "auto", "wchar_t", "__int128", "_Float16",
];
const QUALIFIERS: [&str; 15] = [
    "const",
    "volatile",
    "constexpr",
    "static",
    "thread_local",
    "extern",
    "register",
    "mutable",
    "inline",
    "typename",
    "__restrict",
    "__restrict__",
    "restrict",
    "__extension__",
    "virtual",
];
/// Each is followed by brackets that are no part of a declarator.
pub(crate) const ATTRIBUTES: [&str; 4] = ["__attribute__", "__attribute", "alignas", "__declspec"];
pub(crate) const TYPE_OPERATORS: [&str; 4] = ["decltype", "typeof", "__typeof", "__typeof__"];
pub(crate) const CLASS_KEYS: [&str; 4] = ["struct", "class", "union", "enum"];
/// Words that an expression or another statement follows.
const KEYWORDS: [&str; 17] = [
    "return", "goto", "break", "continue", "delete", "new", "throw", "else", "do", "case", "if",
    "for", "while", "switch", "sizeof", "try", "operator",
];

#[derive(Clone)]
pub(crate) struct Declaration {
    pub specifiers: Span,
    /// The index of the last part of its type's name, unless that is built in.
    pub type_name: Option<usize>,
    /// A typedef has none.
    pub declarators: Vec<Declarator>,
}

#[derive(Clone)]
pub(crate) struct Declarator {
    /// A parameter need not have one.
    pub name: Option<usize>,
    /// Without the initialiser.
    pub span: Span,
    pub pointers: usize,
    pub bounds: usize,
    pub is_reference: bool,
    /// With its `=` or its brackets. It may be empty.
    pub initialiser: Span,
}

impl Tokens {
    /// The index after the template arguments that start at `at`, if that is what they can be.
    pub fn after_template_arguments(&self, at: usize) -> Option<usize> {
        if self.word(at) != "<" || !self.is_name(at.wrapping_sub(1)) {
            return None;
        }
        let (mut depth, mut next) = (0, at);
        loop {
            depth += match self.word(next) {
                "<" if self.is_name(next - 1) => 1,
                ">" => -1,
                ">>" => -depth.min(2),
                "" | ";" | ")" | "]" | "}" | "{" => return None,
                _ => 0,
            };
            next = self.skip(next);
            if depth == 0 {
                return Some(next);
            }
        }
    }

    /// The index after a name and its template arguments.
    pub fn after_name(&self, at: usize) -> usize {
        self.after_template_arguments(at + 1).unwrap_or(at + 1)
    }

    /// The tokens outside brackets and template arguments, with each opening bracket.
    pub fn outermost(&self, span: Span) -> impl Iterator<Item = usize> {
        let next =
            |&at: &usize| Some(if self.is_name(at) { self.after_name(at) } else { self.skip(at) });
        std::iter::successors(Some(span.start), next).take_while(move |&at| at < span.end)
    }

    /// The parts between the outermost commas.
    pub fn split(&self, span: Span) -> Vec<Span> {
        let commas = self.outermost(span.clone()).filter(|&at| self.word(at) == ",");
        let mut start = span.start;
        let part = |end: usize| std::mem::replace(&mut start, end + 1)..end;
        commas.chain([span.end]).map(part).filter(|part| !part.is_empty()).collect()
    }

    pub fn has(&self, span: &Span, words: &[&str]) -> bool {
        span.clone().any(|at| words.contains(&self.word(at)))
    }

    /// Whether the token ends an operand, so that an operator after it is binary.
    pub fn ends_operand(&self, at: usize) -> bool {
        let word = self.word(at);
        matches!(word, ")" | "]" | "++" | "--")
            || (word.starts_with(|it: char| it.is_alphanumeric() || "_\"'".contains(it))
                && !KEYWORDS.contains(&word))
    }

    /// For the bracket of a call, the index of the name that is called.
    pub fn callee(&self, open: usize) -> Option<usize> {
        let mut last = open.checked_sub(1).filter(|_| self.word(open) == "(")?;
        while self.word(last) == "]" {
            last = self.partner(last).checked_sub(1)?;
        }
        if matches!(self.word(last), ">" | ">>") {
            let start = self.parent(open).unwrap_or(0).max(open.saturating_sub(512));
            return (start..last).rev().find(|&at| self.is_name(at) && self.after_name(at) == open);
        }
        (self.is_name(last) && self.ends_operand(last)).then_some(last)
    }

    /// Whether a token is in the body of a lambda that starts after `from`.
    pub fn is_in_lambda(&self, at: usize, from: usize) -> bool {
        let blocks = std::iter::successors(self.parent(at), |&it| self.parent(it));
        blocks.take_while(|&it| it > from).filter(|&it| self.word(it) == "{").any(|block| {
            // Its parameters, `mutable` and a result type may come between.
            let earlier = std::iter::successors(Some(block - 1), |&it| {
                self.partner(it).min(it).checked_sub(1)
            });
            let mut head = earlier
                .take_while(|&it| !matches!(self.word(it), ";" | "{" | "}" | "(" | "=" | ","));
            head.any(|it| {
                self.word(it) == "]" && !self.ends_operand(self.partner(it).wrapping_sub(1))
            })
        })
    }

    pub fn after_labels(&self, mut at: usize) -> usize {
        while self.is_name(at) && self.word(at + 1) == ":" {
            at += 2;
        }
        at
    }

    /// The bracket after `if`, `for`, `while` or `switch`.
    pub fn header(&self, keyword: usize) -> usize {
        keyword + 1 + usize::from(self.word(keyword + 1) == "constexpr")
    }

    /// The index after the statement that starts at `at`. It is always further on.
    pub fn statement_end(&self, mut at: usize) -> usize {
        // The statements that are still open around the one at `at`.
        let mut open = Vec::new();
        'inner: loop {
            at = self.after_labels(at);
            match self.word(at) {
                word @ ("if" | "for" | "while" | "switch" | "do" | "try") => {
                    open.push(word);
                    at = if matches!(word, "do" | "try") {
                        at + 1
                    } else {
                        self.skip(self.header(at))
                    };
                    continue;
                }
                "{" => at = self.skip(at),
                _ => at = self.after_semicolon(at),
            }
            while let Some(word) = open.pop() {
                match (word, self.word(at)) {
                    ("if", "else") => {
                        at += 1;
                        continue 'inner;
                    }
                    ("try", "catch") => {
                        open.push(word);
                        at = self.skip(at + 1);
                        continue 'inner;
                    }
                    ("do", _) => at = self.after_semicolon(at),
                    _ => {}
                }
            }
            return at;
        }
    }

    fn after_semicolon(&self, mut at: usize) -> usize {
        let start = at;
        while !matches!(self.word(at), ";" | "" | "}" | ")") {
            at = self.skip(at);
        }
        (at + usize::from(self.word(at) == ";")).max(start + 1)
    }

    /// The statements of a block, without their labels.
    pub fn statements(&self, block: usize) -> Vec<Span> {
        let (mut at, mut all) = (self.after_labels(block + 1), Vec::new());
        while at < self.partner(block) {
            all.push(at..self.statement_end(at).min(self.partner(block)));
            at = self.after_labels(self.statement_end(at));
        }
        all
    }

    fn after_attributes(&self, mut at: usize) -> usize {
        loop {
            at = match (self.word(at), self.word(at + 1)) {
                ("[", "[") => self.skip(at),
                (word, "(") if ATTRIBUTES.contains(&word) => self.skip(at + 1),
                _ => return at,
            };
        }
    }

    /// The declaration that some tokens are, if they are one. The span may end in a semicolon.
    pub fn declaration(&self, span: Span, is_parameter: bool) -> Option<Declaration> {
        let end = span.end - usize::from(!span.is_empty() && self.before(span.end) == ";");
        let (mut at, mut has_type, mut type_name) = (span.start, false, None);
        if ["typedef", "using", "static_assert", "friend"].contains(&self.word(at)) {
            return Some(Declaration { specifiers: at..end, type_name, declarators: Vec::new() });
        }
        while let word = self.word(self.after_attributes(at))
            && self.after_attributes(at) < end
        {
            at = self.after_attributes(at);
            if QUALIFIERS.contains(&word) || TYPE_WORDS.contains(&word) {
                has_type |= TYPE_WORDS.contains(&word);
                at += 1;
            } else if CLASS_KEYS.contains(&word) {
                let is_end = |&it: &usize| matches!(self.word(it), "{" | "=" | "[");
                let body = self.outermost(at..end).find(is_end).filter(|&it| self.word(it) == "{");
                has_type |= body.is_some();
                at = body.map_or(at + 1, |body| self.skip(body));
            } else if TYPE_OPERATORS.contains(&word) {
                (at, has_type) = (self.skip(at + 1), true);
            } else if word == "::" {
                at += 1 + usize::from(self.word(at + 1) == "template");
                (type_name, at, has_type) = (Some(at), self.after_name(at), true);
            } else if self.is_name(at) && !has_type && !KEYWORDS.contains(&word) {
                (type_name, at, has_type) = (Some(at), self.after_name(at), true);
            } else {
                break;
            }
        }
        let parts = if is_parameter { vec![at..end; 1] } else { self.split(at..end) };
        let declarators = parts.into_iter().map(|part| self.declarator(part, is_parameter));
        let declarators: Vec<_> = declarators.collect::<Option<_>>().filter(|_| has_type)?;
        let is_whole = !declarators.is_empty() || CLASS_KEYS.contains(&self.word(span.start));
        is_whole.then_some(Declaration { specifiers: span.start..at, type_name, declarators })
    }

    fn declarator(&self, span: Span, is_parameter: bool) -> Option<Declarator> {
        let mut at = span.start;
        // `f(*p);` is a call, and `T (*p)[4]` a pointer.
        let is_nested = self.word(at) == "("
            && matches!(self.word(at + 1), "*" | "&")
            && matches!(self.word(self.skip(at)), "[" | "(");
        at += usize::from(is_nested);
        let (mut pointers, mut bounds, mut is_reference) = (0, 0, false);
        while at < span.end {
            match self.word(at) {
                "*" => pointers += 1,
                "&" | "&&" => is_reference = true,
                word if QUALIFIERS.contains(&word) || word == "..." => {}
                _ => break,
            }
            at += 1;
        }
        let name = (at < span.end && self.is_name(at)).then_some(at);
        at = if is_nested { self.skip(span.start) } else { at + usize::from(name.is_some()) };
        while at < span.end && self.word(self.after_attributes(at)) == "[" {
            (at, bounds) = (self.skip(self.after_attributes(at)), bounds + 1);
        }
        at = self.after_attributes(at).min(span.end);
        let is_whole = at == span.end || matches!(self.word(at), "=" | "(" | "{" | ":");
        let (span, initialiser) = (span.start..at, at..span.end);
        (is_whole && (name.is_some() || is_parameter)).then_some(Declarator {
            name,
            span,
            pointers,
            bounds,
            is_reference,
            initialiser,
        })
    }
}
