//! Has clang work out constant expressions, which its tree does not show the values of.
//!
//! Each becomes the value of an enumerator, in a copy of the text that only this second run sees.
//! So an expression that is not a constant fails nothing but its own probe.

use std::collections::HashMap;
use std::ffi::OsString;

use crate::ast::{Kind, Node};
use crate::text::{Edits, Span};
use crate::{Parsed, Target, clang, preprocess};

const PREFIX: &str = "fpgart_probe_";
const MOST_DUMP_BYTES: usize = 1 << 30;

pub(super) struct Probes<'a> {
    parsed: &'a Parsed,
    edits: Edits,
    count: usize,
}

/// By the probe's number. One whose expression is not a constant integer is absent.
pub(super) type Answers = HashMap<usize, i64>;

impl<'a> Probes<'a> {
    pub fn new(parsed: &'a Parsed) -> Self {
        Self { parsed, edits: Edits::default(), count: 0 }
    }

    fn enumerator(&mut self, expression: &str) -> (usize, String) {
        self.count += 1;
        (self.count, format!(" enum {{ {PREFIX}{} = ({expression}) }}; ", self.count))
    }

    /// For an expression that has the names which are in scope at an offset.
    pub fn near(&mut self, offset: usize, expression: &str) -> usize {
        let (number, declaration) = self.enumerator(expression);
        let outermost = self.parsed.declarations.iter().find(|it| it.span.contains(&offset));
        match outermost.and_then(|node| self.between_statements(node, offset)) {
            Some(at) => self.edits.insert(at, declaration),
            None => self.edits.insert(self.parsed.text.all.len(), format!("\n{declaration}")),
        }
        number
    }

    /// For an expression that has the names which another has, down to a `for`'s own counter.
    pub fn around(&mut self, other: &Span, expression: &str) -> usize {
        let (number, declaration) = self.enumerator(expression);
        self.edits.insert(other.start, format!("({{{declaration}"));
        self.edits.insert(other.end, "; })");
        number
    }

    /// The place for a declaration in the innermost block around an offset.
    fn between_statements(&self, node: &Node, offset: usize) -> Option<usize> {
        let around = node.children().find(|child| child.span.contains(&offset));
        let inner = around.and_then(|child| self.between_statements(child, offset));
        if inner.is_some() || node.kind != Kind::CompoundStmt {
            return inner;
        }
        // An attribute may name what its own statement declares.
        let declaration = around.filter(|child| child.kind == Kind::DeclStmt);
        let earlier = declaration.or(node.children().filter(|it| it.span.end <= offset).last());
        Some(earlier.map_or(node.span.start + 1, |it| self.parsed.text.statement_end(&it.span)))
    }

    /// Most sources have only plain numbers, and are spared the run. The error is a build log.
    pub fn run(self, target: &Target<'_>) -> Result<Answers, String> {
        if self.count == 0 {
            return Ok(Answers::new());
        }
        let mut flags = preprocess::language_flags(target);
        flags.extend(["-fsyntax-only", "-w", "-ferror-limit=0"].map(OsString::from));
        for flag in ["-ast-dump=json".into(), format!("-ast-dump-filter={PREFIX}")] {
            flags.extend(["-Xclang".into(), flag.into()]);
        }
        let output = clang::run(&flags, &self.parsed.text.with(&self.edits), MOST_DUMP_BYTES)?;
        let mut json = serde_json::Deserializer::from_slice(&output.bytes);
        json.disable_recursion_limit();
        let mut answers = Answers::new();
        for node in json.into_iter::<Node>() {
            let node =
                node.map_err(|cause| format!("error: cannot read clang's tree: {cause}\n"))?;
            let number = node.name.strip_prefix(PREFIX).and_then(|it| it.parse::<usize>().ok());
            answers.extend(number.zip(enumerator_value(&node)));
        }
        Ok(answers)
    }
}

/// `None` if it has no value of its own, or one that clang has refused.
pub(super) fn enumerator_value(enumerator: &Node) -> Option<i64> {
    let mut node = enumerator.inner.first()?;
    while node.kind == Kind::ImplicitCastExpr {
        node = node.inner.first()?;
    }
    let value: i128 = node.value.as_str()?.parse().ok()?;
    Some(value.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}
