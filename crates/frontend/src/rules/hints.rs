//! Attributes and pragmas: what each stands on, and the values of its arguments.

use std::collections::HashMap;

use fpgart_bitstream::KEPT_SOURCE_MAGIC;
use fpgart_bitstream::source::{Lexer, TokenKind, TranslationUnit};

use super::probes::{Answers, Probes};
use super::{intel_hints, spelling};
use crate::Parsed;
use crate::ast::{Kind, Node};
use crate::dialect::{self, is_in};
use crate::text::Text;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Number(i64),
    /// A string, without its quotes.
    Text(String),
    NotConstant,
    /// No rule needs it, or it comes from a macro that the preprocessor has left in a pragma.
    Unknown,
    /// Until clang has answered.
    Probe(usize),
}

impl Value {
    pub fn number(&self) -> Option<i64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }
}

pub(super) struct Hint<'a> {
    pub written: &'a dialect::Hint,
    /// The declaration that an attribute belongs to.
    pub subject: Option<&'a Node>,
    /// An attribute's arguments, or the number that a pragma takes.
    pub values: Vec<Value>,
    /// For an attribute of neither vendor's, whether clang has it.
    pub is_clangs: Value,
    /// Whether it is a pragma in which the vendor's compiler may expand something.
    pub may_name_macro: bool,
}

impl Hint<'_> {
    pub fn settle(&mut self, answers: &Answers) {
        for value in self.values.iter_mut().chain([&mut self.is_clangs]) {
            if let Value::Probe(number) = value {
                *value = answers.get(number).copied().map_or(Value::NotConstant, Value::Number);
            }
        }
    }

    /// As a message names it.
    pub fn title(&self) -> String {
        let dialect::Hint { name, is_pragma, .. } = self.written;
        format!("`{}{name}`", if *is_pragma { "#pragma " } else { "" })
    }
}

pub(super) fn locate<'a>(
    parsed: &'a Parsed,
    unit: &TranslationUnit,
    probes: &mut Probes<'_>,
) -> Vec<Hint<'a>> {
    let (text, mut names) = (&parsed.text, HashMap::new());
    for declaration in &parsed.declarations {
        declaration.walk(&mut |node| {
            use Kind::{FieldDecl, FunctionDecl, ParmVarDecl, TypedefDecl, VarDecl};
            if matches!(node.kind, FieldDecl | FunctionDecl | ParmVarDecl | TypedefDecl | VarDecl) {
                names.insert(text.index(node.name_span.start), node);
            }
        });
    }
    let (marks, macros) = (dialect::hint_marks(text), macros(unit));
    // A kept source has lost its macros, but its pragmas still name them.
    let has_other_macros = unit.has_computed_includes || unit.contents.contains(KEPT_SOURCE_MAGIC);
    let locate = |(number, written): (usize, &'a dialect::Hint)| {
        let mark = marks.get(&number).copied();
        let mut value = |expression: &str| match (literal(expression), mark) {
            (Some(value), _) => value,
            (None, Some(mark)) => Value::Probe(probes.near(mark, expression)),
            (None, None) => Value::Unknown,
        };
        let mut words = written.arguments.iter().flat_map(|rest| Lexer::new(rest));
        let may_name_macro = written.is_pragma
            && (has_other_macros || words.any(|word| macros.contains_key(word.text)));
        let values = if written.is_pragma {
            let expression = intel_hints::pragma_number(written);
            Vec::from_iter(expression.map(|expression| match macros.get(&*expression) {
                Some(Some(value)) => value.clone(),
                _ if may_name_macro => literal(&expression).unwrap_or(Value::Unknown),
                _ => value(&expression),
            }))
        } else if intel_hints::has_rule(&written.name) || written.name == "xcl_reqd_pipe_depth" {
            written.arguments.iter().map(|argument| value(argument)).collect()
        } else {
            vec![Value::Unknown; written.arguments.len()]
        };
        let is_clangs = match spelling::is_strange_attribute(written) {
            true => value(&format!("__has_attribute({})", written.name)),
            false => Value::Unknown,
        };
        let mark = mark.filter(|_| !written.is_pragma);
        let subject = mark.and_then(|mark| subject(text, text.index(mark), &names));
        Hint { written, subject, values, is_clangs, may_name_macro }
    };
    parsed.hints.iter().enumerate().map(locate).collect()
}

fn literal(expression: &str) -> Option<Value> {
    let words = Vec::from_iter(Lexer::new(expression).map(|token| token.text));
    let bare = Vec::from_iter(words.iter().copied().filter(|word| !is_in("( )", word)));
    match bare[..] {
        [] => None,
        _ if bare.iter().all(|word| word.starts_with('"')) => {
            Some(Value::Text(bare.iter().map(|word| word.trim_matches('"')).collect()))
        }
        [digits] if digits == "0" || !digits.starts_with('0') => {
            digits.parse().ok().map(Value::Number)
        }
        _ => None,
    }
}

/// Clang expands no macro in a pragma that it does not know. These are all the names that may be
/// macros, each with its value if it has one definition and that is a plain number.
fn macros(unit: &TranslationUnit) -> HashMap<&str, Option<Value>> {
    let mut macros = HashMap::new();
    for directive in Lexer::new(&unit.contents).filter(|token| token.kind == TokenKind::Directive) {
        let words = Vec::from_iter(directive.words().map(|word| word.text));
        if let ["define", name, body @ ..] = &words[..] {
            macros
                .entry(*name)
                .and_modify(|it| *it = None)
                .or_insert_with(|| literal(&body.join(" ")));
        }
    }
    macros
}

/// The declaration of the attribute that stood before token `from`. `names` are by their tokens.
fn subject<'a>(text: &Text, from: usize, names: &HashMap<usize, &'a Node>) -> Option<&'a Node> {
    let mut index = text.after_attributes(from);
    if !is_in("; , ) = {", text.word(index)) {
        // It stands before the name, and perhaps before the body of a struct.
        while index < text.tokens.len() && !is_in("; ( ) }", text.word(index)) {
            if let Some(node) = names.get(&index) {
                return Some(node);
            }
            let last = if text.word(index) == "{" { text.find(index + 1, &[]) } else { index };
            index = text.after_attributes(last + 1);
        }
        return None;
    }
    let mut depth = 0_usize;
    for index in (0..from).rev() {
        match text.word(index) {
            ")" | "]" => depth += 1,
            "(" | "[" => depth = depth.checked_sub(1)?,
            ";" | "{" | "}" => return None,
            _ if depth == 0 && names.contains_key(&index) => return Some(names[&index]),
            _ => {}
        }
    }
    None
}
