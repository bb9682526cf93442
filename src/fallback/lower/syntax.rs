//! Just enough of C's grammar to find functions, declarations and the names that they declare.

use std::collections::HashSet;

use super::tree::{Kind, Node, split};
use crate::bitstream::ElementType;

const QUALIFIERS: &[&str] = &[
    "typedef",
    "extern",
    "static",
    "register",
    "auto",
    "inline",
    "__inline",
    "__inline__",
    "const",
    "volatile",
    "restrict",
    "__restrict",
    "__restrict__",
    "kernel",
    "__kernel",
    "global",
    "__global",
    "local",
    "__local",
    "constant",
    "__constant",
    "private",
    "__private",
    "read_only",
    "__read_only",
    "write_only",
    "__write_only",
    "read_write",
    "__read_write",
];
const TYPE_WORDS: &[&str] = &[
    "void",
    "bool",
    "_Bool",
    "signed",
    "unsigned",
    "short",
    "long",
    "int",
    "char",
    "double",
    "size_t",
    "ptrdiff_t",
    "intptr_t",
    "uintptr_t",
    "event_t",
    "sampler_t",
    "_Float16",
];
/// Each is followed by its operand in parentheses.
const TYPE_OPERATORS: &[&str] = &["_BitInt", "_ExtInt", "typeof", "__typeof", "__typeof__"];
const STATEMENT_WORDS: &[&str] = &["return", "goto", "else", "case", "do", "sizeof"];

pub(super) const LOCAL: &[&str] = &["local", "__local"];
pub(super) const CONSTANT: &[&str] = &["constant", "__constant"];
pub(super) const KERNEL: &[&str] = &["kernel", "__kernel"];
pub(super) const RESTRICT: &[&str] = &["restrict", "__restrict", "__restrict__"];
pub(super) const CHANNEL: &[&str] = &["channel", "pipe"];

/// What stands at file scope.
pub(super) enum Item<'a> {
    Function(Function<'a>),
    /// A declaration with its semicolon, or a pragma.
    Other(&'a [Node]),
}

pub(super) struct Function<'a> {
    /// All before the name.
    pub head: &'a [Node],
    pub name: &'a Node,
    pub parameters: Vec<&'a [Node]>,
    /// The attributes after the parameters.
    pub tail: &'a [Node],
    /// `None` for a prototype.
    pub body: Option<&'a Node>,
}

impl<'a> Function<'a> {
    fn of(signature: &'a [Node], body: Option<&'a Node>) -> Option<Self> {
        let end = signature.iter().rposition(Node::is_code)?;
        let [head @ .., name, list] = &signature[..=end] else { return None };
        let is_function = list.is("(")
            && name.word().is_some_and(|name| !TYPE_OPERATORS.contains(&name))
            && !head.is_empty()
            && !head.iter().any(|node| node.is_any(&["=", "typedef"]));
        let mut parameters = list.parts();
        parameters.retain(|parameter| !matches!(parameter, [only] if only.is("void")));
        is_function.then_some(Self { head, name, parameters, tail: &signature[end + 1..], body })
    }

    pub fn is_kernel(&self) -> bool {
        self.head.iter().any(|node| node.is_any(KERNEL))
    }

    pub fn attribute(&self, name: &str) -> Option<&'a Node> {
        self.head.iter().chain(self.tail).find(|node| node.is_attribute(name))
    }
}

pub(super) fn items(nodes: &[Node]) -> Vec<Item<'_>> {
    let (mut items, mut start) = (Vec::new(), 0);
    for (position, node) in nodes.iter().enumerate() {
        let function = |body| Function::of(&nodes[start..position], body).map(Item::Function);
        let other = Item::Other(&nodes[start..=position]);
        let item = match node.kind {
            Kind::Group if node.is("{") => function(Some(node)),
            Kind::Pragma if start == position => Some(other),
            _ if node.is(";") => function(None).or(Some(other)),
            _ => None,
        };
        if let Some(item) = item {
            items.push(item);
            start = position + 1;
        }
    }
    items.push(Item::Other(&nodes[start..]));
    items
}

/// One name of a declaration, with its pointers, bounds and initializer.
#[derive(Clone, Copy)]
pub(super) struct Declarator<'a>(pub &'a [Node]);

impl<'a> Declarator<'a> {
    /// All but the initializer.
    pub fn shape(self) -> &'a [Node] {
        split(self.0, "=")[0]
    }

    pub fn name(self) -> Option<&'a Node> {
        self.shape().iter().find_map(|node| match node.word() {
            Some(word) => (!QUALIFIERS.contains(&word)).then_some(node),
            None => node.is("(").then(|| Declarator(&node.inner).name())?,
        })
    }

    pub fn is_pointer(self) -> bool {
        self.shape().iter().any(|node| node.is_any(&["*", "("]))
    }

    pub fn bounds(self) -> impl Iterator<Item = &'a Node> {
        self.shape().iter().filter(|node| node.is("["))
    }
}

pub(super) struct Declaration<'a> {
    pub specifiers: &'a [Node],
    pub declarators: Vec<Declarator<'a>>,
}

impl Declaration<'_> {
    pub fn says(&self, words: &[&str]) -> bool {
        self.specifiers.iter().any(|node| node.is_any(words))
    }
}

/// The names that typedefs have declared, in any scope.
#[derive(Default)]
pub(super) struct Types(HashSet<String>);

impl Types {
    pub fn of(nodes: &[Node]) -> Self {
        let mut types = Self::default();
        types.learn(nodes);
        types
    }

    fn learn(&mut self, nodes: &[Node]) {
        for (position, node) in nodes.iter().enumerate() {
            if node.is("typedef") {
                let rest = &nodes[position..];
                let end = rest.iter().position(|node| node.is(";")).unwrap_or(rest.len());
                let declarators = self.declaration(&rest[..end]).map(|found| found.declarators);
                let names = declarators.into_iter().flatten().filter_map(Declarator::name);
                self.0.extend(names.map(|name| name.text.to_string()));
            }
            self.learn(&node.inner);
        }
    }

    /// Whether the word starts a channel's or a pipe's type here, and is not the user's own name.
    pub fn is_channel_keyword(&self, node: &Node, rest: &[Node]) -> bool {
        let mut code = rest.iter().filter(|node| node.is_code());
        node.is_any(CHANNEL)
            && !self.0.contains(&*node.text)
            && code.next().is_some_and(|next| next.kind == Kind::Word)
    }

    fn is_type(&self, word: &str, next: Option<&Node>) -> bool {
        let is_known = || self.0.contains(word) || ElementType::parse(word).is_some();
        match next {
            _ if STATEMENT_WORDS.contains(&word) => false,
            // Two words in a row can only be a type and a name.
            Some(next) if next.kind == Kind::Word => true,
            Some(next) if next.is_code() && !next.is_any(&["*", "("]) => false,
            _ => is_known(),
        }
    }

    /// `nodes` has no semicolon. `None` if it is an expression or another statement.
    pub fn declaration<'a>(&self, nodes: &'a [Node]) -> Option<Declaration<'a>> {
        let (mut end, mut has_type) = (0, false);
        let is_at =
            |position: usize, test: fn(&Node) -> bool| nodes.get(position).is_some_and(test);
        while let Some(node) = nodes.get(end) {
            let Some(word) = node.word() else {
                if node.is_code() {
                    break;
                }
                end += 1;
                continue;
            };
            if QUALIFIERS.contains(&word) || self.is_channel_keyword(node, &nodes[end + 1..]) {
                end += 1;
                continue;
            }
            if matches!(word, "struct" | "union" | "enum") {
                end += 1 + nodes[end + 1..].iter().take_while(|node| !node.is_code()).count();
                end += usize::from(is_at(end, |node| node.kind == Kind::Word));
                end += usize::from(is_at(end, |node| node.is("{")));
            } else if TYPE_OPERATORS.contains(&word) {
                end = nodes.len().min(end + 2);
            } else if TYPE_WORDS.contains(&word)
                || (!has_type && self.is_type(word, nodes.get(end + 1)))
            {
                end += 1;
            } else {
                break;
            }
            has_type = true;
        }
        let (specifiers, rest) = nodes.split_at(end);
        let declarators = split(rest, ",").into_iter().map(Declarator).collect();
        has_type.then_some(Declaration { specifiers, declarators })
    }
}
