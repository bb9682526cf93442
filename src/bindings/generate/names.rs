//! The source's names as Rust's identifiers.

use std::collections::BTreeSet;

/// Those of all editions. They are written as `r#type`.
const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref \
    return static struct trait true try type typeof unsafe unsized use virtual where while yield";
/// These cannot be raw identifiers, or would be taken for a pattern.
const RESERVED: &str = "_ crate self Self super None Some Ok Err";

/// The names in one scope. A name that is taken gets underscores at its end.
pub(super) struct Scope(BTreeSet<String>);

impl Scope {
    /// `taken` has names with spaces between them.
    pub fn new(taken: &str) -> Self {
        Self(RESERVED.split(' ').chain(taken.split(' ')).map(String::from).collect())
    }

    pub fn add(&mut self, name: &str) -> String {
        let mut name = identifier(name);
        while !self.0.insert(name.clone()) {
            name.push('_');
        }
        if KEYWORDS.split(' ').any(|word| word == name) { format!("r#{name}") } else { name }
    }
}

/// `Pair<float, 3>` becomes `Pair_float_3`.
fn identifier(name: &str) -> String {
    let words = name.split(|c: char| !(c.is_alphabetic() || c.is_ascii_digit() || c == '_'));
    let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

/// Text for a comment of one line, as code so that rustdoc takes nothing in it for markup.
pub(super) fn quoted(text: impl ToString) -> String {
    let safe = |c: char| match c {
        '`' => "'".into(),
        '"' | '\'' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    format!("`{}`", String::from_iter(text.to_string().chars().map(safe)))
}
