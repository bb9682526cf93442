//! Clang's preprocessed text, as the tokens and pragmas of the user's own files.
//!
//! Clang's typed tree would be better, but it drops the pragmas and has a gigabyte of AMD's types.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use fpgart_bitstream::source::{Lexer, Token as Word, TokenKind};

/// The lexer gives one character at a time.
const OPERATORS: [&str; 23] = [
    "<<=", ">>=", "...", "::", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||",
    "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=",
];

/// The option of a pragma that has its `if (…)`. No word of the source can be this.
pub(crate) const CONDITION: &str = "if ()";

pub(crate) type Span = Range<usize>;

struct Token {
    bytes: Span,
    place: Place,
    /// For a bracket, the other one.
    partner: Option<usize>,
    /// The opening bracket that it is inside.
    parent: Option<usize>,
}

/// A position in `Tokens::files`, and a line.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place(usize, usize);

/// A line that starts with `#pragma HLS`.
pub(crate) struct Pragma {
    /// In lower case, as are the names of its options.
    pub name: String,
    /// A bare word has an empty value.
    pub options: BTreeMap<String, String>,
    /// The index of the token after it.
    pub next: usize,
    pub place: Place,
    /// By name, the `#define` lines that its options lead to. Vitis expands them, and clang does not.
    pub macros: BTreeMap<String, String>,
}

#[derive(Default)]
pub(crate) struct Tokens {
    /// Without the `#define` lines.
    text: String,
    list: Vec<Token>,
    files: Vec<String>,
    pub pragmas: Vec<Pragma>,
}

impl Tokens {
    /// `output` is that of `-E -dD`. `rename` takes the name of a file, with its quotes.
    pub fn new(output: &str, rename: impl Fn(&str) -> String) -> Result<Self, String> {
        let (mut all, mut macros) = (Self::default(), HashMap::new());
        let (mut place, mut is_users) = (Place::default(), false);
        for line in output.lines() {
            let start = all.text.len();
            if let Some((number, file, is_system)) = line_marker(line) {
                let file = rename(file);
                all.text += &format!("# {number} {file}{}\n", if is_system { " 3" } else { "" });
                is_users = !is_system;
                place = Place(all.files.len(), number);
                all.files.push(file);
                continue;
            } else if let Some(rest) = line.strip_prefix("#define ") {
                macros.insert(rest.split([' ', '(']).next().unwrap_or(rest), line);
            } else if let Some(name) = line.strip_prefix("#undef ") {
                macros.remove(name.trim());
            } else {
                all.text += line;
                if is_users {
                    all.add_line(start, place, &macros);
                }
            }
            all.text.push('\n');
            place.1 += 1;
        }
        all.match_brackets()?;
        crate::directives::place(&mut all);
        Ok(all)
    }

    fn add_line(&mut self, start: usize, place: Place, macros: &HashMap<&str, &str>) {
        let (line, mut taken) = (&self.text[start..], 0);
        for token in Lexer::new(line) {
            if token.kind == TokenKind::Directive {
                self.pragmas.extend(Pragma::new(token.text, self.list.len(), place, macros));
            } else if token.offset >= taken {
                let operator = OPERATORS.iter().find(|it| line[token.offset..].starts_with(**it));
                taken = operator.map_or(token.end(), |operator| token.offset + operator.len());
                let bytes = start + token.offset..start + taken;
                self.list.push(Token { bytes, place, partner: None, parent: None });
            }
        }
    }

    fn match_brackets(&mut self) -> Result<(), String> {
        let mut open: Vec<usize> = Vec::new();
        for at in 0..self.len() {
            if matches!(self.word(at), ")" | "]" | "}") {
                let fits = |other: &usize| {
                    matches!(
                        (self.word(*other), self.word(at)),
                        ("(", ")") | ("[", "]") | ("{", "}")
                    )
                };
                let other = open.pop().filter(fits);
                let other = other.ok_or_else(|| self.error(at, "this bracket closes none"))?;
                (self.list[at].partner, self.list[other].partner) = (Some(other), Some(at));
            }
            self.list[at].parent = open.last().copied();
            open.extend(matches!(self.word(at), "(" | "[" | "{").then_some(at));
            if open.len() > 4 * fpgart_bitstream::MAX_NESTING {
                return Err(self.error(at, "brackets nest too deep"));
            }
        }
        open.pop().map_or(Ok(()), |at| Err(self.error(at, "this bracket is never closed")))
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// It is empty beyond either end.
    pub fn word(&self, at: usize) -> &str {
        self.list.get(at).map_or("", |token| &self.text[token.bytes.clone()])
    }

    pub fn before(&self, at: usize) -> &str {
        self.word(at.wrapping_sub(1))
    }

    pub fn is_name(&self, at: usize) -> bool {
        self.word(at).starts_with(|first: char| first.is_alphabetic() || first == '_')
    }

    /// The other bracket, or `at` itself if that is none.
    pub fn partner(&self, at: usize) -> usize {
        self.list.get(at).and_then(|token| token.partner).unwrap_or(at)
    }

    /// The index after a token, or after all that a bracket opens.
    pub fn skip(&self, at: usize) -> usize {
        self.partner(at).max(at) + 1
    }

    pub fn inside(&self, open: usize) -> Span {
        open + 1..self.partner(open)
    }

    pub fn parent(&self, at: usize) -> Option<usize> {
        self.list.get(at)?.parent
    }

    /// The tokens on one line, with a space wherever the source has any.
    pub fn spell(&self, indices: impl IntoIterator<Item = usize>) -> String {
        let (mut text, mut end) = (String::new(), None);
        for (at, token) in indices.into_iter().filter_map(|at| Some((at, self.list.get(at)?))) {
            text.extend(end.filter(|&end| end != token.bytes.start).map(|_| ' '));
            text += self.word(at);
            end = Some(token.bytes.end);
        }
        text
    }

    pub fn place(&self, at: usize) -> Place {
        self.list.get(at).or(self.list.last()).map(|token| token.place).unwrap_or_default()
    }

    pub fn line(&self, at: usize) -> usize {
        self.place(at).1
    }

    /// Its name has its quotes.
    pub fn file(&self, Place(file, _): Place) -> &str {
        self.files.get(file).map_or("\"\"", |name| name)
    }

    /// A line of a build log.
    pub fn message(&self, place: Place, what: &str) -> String {
        format!("{}:{}: {what}\n", unquoted(self.file(place)), place.1)
    }

    pub fn error(&self, at: usize, what: &str) -> String {
        self.message(self.place(at), &format!("error: {what}"))
    }

    /// Has the compiler count the next line as the one at `place`.
    pub fn marker(&self, place: Place) -> String {
        format!("\n# {} {}\n", place.1, self.file(place))
    }

    /// The bracket that a pragma is directly inside.
    pub fn block_of(&self, pragma: &Pragma) -> Option<usize> {
        match self.word(pragma.next) {
            "}" => Some(self.partner(pragma.next)),
            _ => self.parent(pragma.next),
        }
    }

    pub fn pragmas_in(&self, block: usize, name: &str) -> impl Iterator<Item = &Pragma> {
        let from = self.pragmas.partition_point(|pragma| pragma.next <= block);
        let inside =
            self.pragmas[from..].iter().take_while(move |it| it.next <= self.partner(block));
        inside.filter(move |pragma| pragma.name == name && self.block_of(pragma) == Some(block))
    }

    /// Whether a block has the pragma, and does not switch it off.
    pub fn says(&self, block: usize, name: &str) -> bool {
        let is_off = |it: &Pragma| it.options.get("off").is_some_and(|value| value != "false");
        self.pragmas_in(block, name).any(|pragma| !is_off(pragma))
    }

    pub fn edited(&self, edits: &Edits) -> String {
        let (mut text, mut copied) = (String::new(), 0);
        for (&at, edit) in edits.0.range(..self.len()) {
            let bytes = &self.list[at].bytes;
            let own = if edit.is_removed { "" } else { self.word(at) };
            text.extend([&self.text[copied..bytes.start], &edit.before, own, &edit.after]);
            copied = bytes.end;
        }
        text + &self.text[copied..]
    }
}

/// The line, the file's name in its quotes, and whether that is a system header.
fn line_marker(line: &str) -> Option<(usize, &str, bool)> {
    let (number, rest) = line.strip_prefix("# ")?.split_once(' ')?;
    let (file, flags) = rest.split_at(rest.rfind('"')? + 1);
    Some((number.parse().ok()?, file, flags.contains('3')))
}

/// Clang writes the bytes of a name that are not ASCII as octal escapes.
fn unquoted(name: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), name.trim_matches('"').as_bytes());
    while let Some((&first, _)) = rest.split_first() {
        let octal =
            rest.get(1..4).and_then(|it| u8::from_str_radix(str::from_utf8(it).ok()?, 8).ok());
        let (byte, length) = match (first, octal, rest.get(1)) {
            (b'\\', Some(byte), _) => (byte, 4),
            (b'\\', None, Some(&byte)) => (byte, 2),
            _ => (first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8_lossy(&bytes).into()
}

/// The words after the bracket in `#pragma HLS if (N > 1) DATAFLOW`.
fn after_condition<'w, 't>(words: &'w [Word<'t>]) -> &'w [Word<'t>] {
    if !words.first().is_some_and(|it| it.text.eq_ignore_ascii_case("if")) {
        return words;
    }
    let mut depth = 0;
    let end = words.iter().skip(1).position(|it| {
        depth += i32::from(it.text == "(") - i32::from(it.text == ")");
        depth == 0
    });
    &words[end.map_or(words.len(), |it| it + 2)..]
}

impl Pragma {
    fn new(line: &str, next: usize, place: Place, defined: &HashMap<&str, &str>) -> Option<Self> {
        let words = Vec::from_iter(Lexer::new(line.strip_prefix('#')?));
        let [pragma, family, all @ ..] = &words[..] else { return None };
        let [name, rest @ ..] = after_condition(all) else { return None };
        let is_hls = ["hls", "ap"].iter().any(|known| family.text.eq_ignore_ascii_case(known));
        if pragma.text != "pragma" || !is_hls {
            return None;
        }
        // A value may be an expression with spaces. It ends where a word follows a whole operand.
        let text = |at: usize| rest.get(at).map_or("", |word| word.text);
        let is_word = |at: usize| rest.get(at).is_some_and(|word| word.kind == TokenKind::Word);
        let (mut options, mut at) = (BTreeMap::new(), 0);
        // Only a depth heeds it. A region gives the same results either way.
        if all.len() > rest.len() + 1 {
            options.insert(CONDITION.into(), line[1..][all[0].end()..name.offset].to_owned());
        }
        while at < rest.len() {
            let (key, first) = (text(at).to_lowercase(), at + 2);
            at += 1;
            let mut value = "";
            if text(at) == "=" && first < rest.len() {
                let mut depth = 0;
                at = first;
                loop {
                    depth += i32::from(text(at) == "(") - i32::from(text(at) == ")");
                    let is_whole =
                        depth <= 0 && (is_word(at) || text(at).ends_with([')', ']', '"']));
                    at += 1;
                    if at == rest.len()
                        || (is_whole && (is_word(at) || matches!(text(at), "," | ";")))
                    {
                        break;
                    }
                }
                value = &line[1..][rest[first].offset..rest[at - 1].end()];
            }
            options.insert(key, value.to_owned());
        }
        let (mut macros, mut unread) =
            (BTreeMap::new(), Vec::from_iter(options.values().map(|it| &**it)));
        while let Some(text) = unread.pop() {
            for (name, line) in Lexer::new(text).filter_map(|word| defined.get_key_value(word.text))
            {
                if macros.insert(name.to_string(), line.to_string()).is_none() {
                    unread.push(&line[1..]);
                }
            }
        }
        Some(Self { name: name.text.to_lowercase(), options, next, place, macros })
    }
}

#[derive(Default)]
struct Edit {
    before: String,
    after: String,
    is_removed: bool,
}

/// Text to put around tokens. None of it moves a line, so messages name the user's own.
#[derive(Default)]
pub(crate) struct Edits(BTreeMap<usize, Edit>);

impl Edits {
    pub fn before(&mut self, at: usize, text: &str) {
        self.0.entry(at).or_default().before += text;
    }

    pub fn after(&mut self, at: usize, text: &str) {
        self.0.entry(at).or_default().after += text;
    }

    /// A later call on the same tokens goes inside an earlier one.
    pub fn wrap(&mut self, span: &Span, opening: &str, closing: &str) {
        self.before(span.start, opening);
        self.0.entry(span.end.saturating_sub(1)).or_default().after.insert_str(0, closing);
    }

    pub fn remove(&mut self, indices: impl IntoIterator<Item = usize>) {
        indices.into_iter().for_each(|at| self.0.entry(at).or_default().is_removed = true);
    }
}
