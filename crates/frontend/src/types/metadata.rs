//! The debug metadata in LLVM's text, where each line such as `!7 = !DIBasicType(size: 32)` is a node.

use std::collections::HashMap;

pub(super) struct Metadata<'a>(HashMap<&'a str, Node<'a>>);

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    /// Such as `DIBasicType`. It is empty for a tuple.
    pub kind: &'a str,
    /// What stands between its brackets.
    body: &'a str,
}

impl<'a> Metadata<'a> {
    pub fn new(text: &'a str) -> Self {
        let node = |line: &'a str| {
            let (id, rest) = line.starts_with('!').then(|| line.split_once(" = "))??;
            let rest = rest.trim_start_matches("distinct ").strip_prefix('!')?;
            let (kind, body) = rest.strip_suffix([')', '}'])?.split_once(['(', '{'])?;
            Some((id, Node { kind, body }))
        };
        Self(text.lines().filter_map(node).collect())
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = Node<'a>> {
        self.0.values().copied().filter(move |node| node.kind == kind)
    }

    /// The node that a field refers to.
    pub fn follow(&self, node: Node<'a>, field: &str) -> Option<Node<'a>> {
        self.0.get(node.get(field)?).copied()
    }

    /// The entries of the tuple that a field refers to. `None` stands for `null`, which is `void`.
    pub fn list(&self, node: Node<'a>, field: &str) -> impl Iterator<Item = Option<Node<'a>>> {
        let entries = self.follow(node, field).into_iter().flat_map(Node::parts);
        entries.map(|id| self.0.get(id).copied())
    }
}

impl<'a> Node<'a> {
    /// A string has no quote inside it, since LLVM writes that as `\22`.
    fn parts(self) -> impl Iterator<Item = &'a str> {
        let mut is_quoted = false;
        let parts = self.body.split(move |c| {
            is_quoted ^= c == '"';
            c == ',' && !is_quoted
        });
        parts.map(str::trim).filter(|part| !part.is_empty())
    }

    pub fn get(self, field: &str) -> Option<&'a str> {
        self.parts().find_map(|part| part.strip_prefix(field)?.strip_prefix(": "))
    }

    /// Without `DW_TAG_`.
    pub fn tag(self) -> &'a str {
        self.get("tag").unwrap_or_default().trim_start_matches("DW_TAG_")
    }

    pub fn has_flag(self, flag: &str) -> bool {
        self.get("flags").is_some_and(|flags| flags.split(" | ").any(|it| it == flag))
    }

    /// LLVM leaves out a number that is 0.
    pub fn number(self, field: &str) -> usize {
        self.get(field).and_then(|value| value.parse().ok()).unwrap_or(0)
    }

    pub fn name(self) -> String {
        let mut pieces = self.get("name").unwrap_or_default().trim_matches('"').split('\\');
        let mut bytes = Vec::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let (code, rest) = piece.split_at_checked(2).unwrap_or(("", piece));
            bytes.extend(u8::from_str_radix(code, 16).ok().into_iter().chain(rest.bytes()));
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
