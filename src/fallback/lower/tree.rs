//! Preprocessed tokens, with brackets nested, and the way back to text.

use std::fmt::{self, Write};
use std::rc::Rc;

/// A place in the user's files.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Place {
    pub file: Rc<str>,
    pub line: u32,
    pub column: u32,
}

impl Place {
    /// An error as the compiler would word it.
    pub fn error(&self, what: impl fmt::Display) -> String {
        format!("error: {self}:{}: {what}", self.column)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// An identifier or a keyword.
    Word,
    /// A number, a literal or an operator.
    Other,
    /// Its text is the opening bracket.
    Group,
    /// One attribute of an `__attribute__` list. Its text is its name, and `inner` its arguments.
    Attribute,
    /// `inner` has what follows `#pragma`.
    Pragma,
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub kind: Kind,
    pub text: Rc<str>,
    pub place: Place,
    pub inner: Vec<Node>,
}

impl Node {
    pub fn is(&self, text: &str) -> bool {
        &*self.text == text && self.kind != Kind::Attribute
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn word(&self) -> Option<&str> {
        (self.kind == Kind::Word).then_some(&self.text)
    }

    pub fn is_attribute(&self, name: &str) -> bool {
        self.kind == Kind::Attribute && &*self.text == name
    }

    /// Whether it is neither an attribute nor a pragma.
    pub fn is_code(&self) -> bool {
        !matches!(self.kind, Kind::Attribute | Kind::Pragma)
    }

    /// The count of an unroll pragma, which is empty for "all".
    pub fn unrolling(&self) -> Option<&[Node]> {
        let (first, count) = self.inner.split_first().filter(|_| self.kind == Kind::Pragma)?;
        first.is("unroll").then_some(count)
    }

    /// Another word in the same place.
    pub fn respelt(&self, text: &str) -> Self {
        Self { kind: Kind::Word, text: text.into(), place: self.place.clone(), inner: Vec::new() }
    }

    /// The parts of a group between its commas.
    pub fn parts(&self) -> Vec<&[Node]> {
        if self.inner.is_empty() { Vec::new() } else { split(&self.inner, ",") }
    }

    pub fn closing_bracket(&self) -> &'static str {
        match &*self.text {
            "[" => "]",
            "{" => "}",
            _ => ")",
        }
    }
}

pub(super) fn split<'a>(nodes: &'a [Node], separator: &str) -> Vec<&'a [Node]> {
    nodes.split(|node| node.is(separator)).collect()
}

/// Visits every node, with the nodes that follow it in its group.
pub(super) fn walk<'a>(nodes: &'a [Node], visit: &mut impl FnMut(&'a Node, &'a [Node])) {
    for (position, node) in nodes.iter().enumerate() {
        visit(node, &nodes[position + 1..]);
        walk(&node.inner, visit);
    }
}

pub(super) fn any(nodes: &[Node], test: &impl Fn(&Node) -> bool) -> bool {
    nodes.iter().any(|node| test(node) || any(&node.inner, test))
}

/// Text in which each of the user's tokens is on its own line of its own file again.
#[derive(Default)]
pub(super) struct Output {
    pub text: String,
    line: Option<(Rc<str>, u32)>,
    line_start: usize,
}

impl Output {
    /// A gap of more lines than this takes a `#line`.
    const MOST_BLANK_LINES: u32 = 64;

    pub fn code(&mut self, code: impl fmt::Display) {
        let _ = write!(self.text, " {code}");
    }

    pub fn append(&mut self, other: Self) {
        if !other.text.is_empty() {
            self.text += &other.text;
            self.line = None;
        }
    }

    pub fn move_to(&mut self, place: &Place) {
        let gap = self.line.as_ref().filter(|(file, _)| *file == place.file);
        match gap.and_then(|(_, line)| place.line.checked_sub(*line)) {
            Some(0) => {}
            Some(gap @ ..=Self::MOST_BLANK_LINES) => {
                self.text.extend((0..gap).map(|_| '\n'));
                self.line_start = self.text.len();
            }
            _ => {
                let name = place.file.replace('\\', "\\\\").replace('"', "\\\"");
                let _ = write!(self.text, "\n#line {} \"{name}\"\n", place.line);
                self.line_start = self.text.len();
            }
        }
        self.line = Some((place.file.clone(), place.line));
    }

    pub fn token(&mut self, place: &Place, text: &str) {
        self.move_to(place);
        let column = self.text.len() - self.line_start + 1;
        // Tokens that a macro brought together must not run into one.
        let fuses = |a: char, b: char| !"()[]{},;\n".contains(a) && !"()[]{},;".contains(b);
        let is_adjacent = column == place.column as usize;
        let neighbours = self.text.chars().next_back().zip(text.chars().next());
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let needs_space = neighbours
            .is_some_and(|(a, b)| fuses(a, b) && (!is_adjacent || is_word(a) == is_word(b)));
        let padding = (place.column as usize).saturating_sub(column).min(256);
        self.text.extend((0..padding.max(needs_space.into())).map(|_| ' '));
        self.text += text;
    }

    pub fn nodes<'a>(&mut self, nodes: impl IntoIterator<Item = &'a Node>) {
        nodes.into_iter().for_each(|node| self.node(node));
    }

    pub fn node(&mut self, node: &Node) {
        match node.kind {
            Kind::Word | Kind::Other => self.token(&node.place, &node.text),
            Kind::Group => {
                self.token(&node.place, &node.text);
                self.nodes(&node.inner);
                self.text += node.closing_bracket();
            }
            Kind::Attribute => {
                self.token(&node.place, &format!("__attribute__(({}", node.text));
                if !node.inner.is_empty() {
                    self.text += "(";
                    self.nodes(&node.inner);
                    self.text += ")";
                }
                self.text += "))";
            }
            Kind::Pragma => {
                self.text += "\n#pragma";
                node.inner.iter().for_each(|word| self.code(&word.text));
                self.line = None;
                self.move_to(&node.place);
            }
        }
    }
}
