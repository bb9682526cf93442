//! Just enough of C's lexical rules to tell code from comments, strings and directives.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// An identifier or a number.
    Word,
    /// A string or character literal, with its quotes.
    Quoted,
    Punctuation,
    /// From a `#` that starts a line to the end of that logical line.
    Directive,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub offset: usize,
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.offset + self.text.len()
    }

    /// The tokens of a directive, after its `#`.
    pub fn words(&self) -> Lexer<'a> {
        Lexer { text: self.text, position: 1, at_line_start: false }
    }
}

/// Lines end in LF alone.
pub struct Lexer<'a> {
    text: &'a str,
    position: usize,
    at_line_start: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, position: 0, at_line_start: true }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    /// Skips blanks and comments, up to a token or a line's end.
    fn skip_blanks(&mut self) {
        loop {
            let rest = self.rest();
            self.position += match rest.as_bytes() {
                [b'\\', b'\n', ..] => 2,
                [b' ' | b'\t' | 0x0b | 0x0c, ..] => 1,
                [b'/', b'*', ..] => rest[2..].find("*/").map_or(rest.len(), |end| end + 4),
                [b'/', b'/', ..] => {
                    let mut breaks = rest.match_indices('\n').map(|(at, _)| at);
                    breaks.find(|&at| !rest[..at].ends_with('\\')).unwrap_or(rest.len())
                }
                _ => return,
            };
        }
    }

    /// Steps over one token on this line.
    fn step(&mut self) -> Option<Kind> {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let rest = self.rest();
        let (kind, length) = match rest.chars().next().filter(|&c| c != '\n')? {
            quote @ ('"' | '\'') => {
                let mut escaped = false;
                let mut ends = |c: char| {
                    let ends = !escaped && (c == quote || c == '\n');
                    escaped = !escaped && c == '\\';
                    ends
                };
                let end = rest[1..].char_indices().find(|&(_, c)| ends(c));
                (Kind::Quoted, end.map_or(rest.len(), |(at, c)| at + 1 + usize::from(c == quote)))
            }
            // A number goes on over points, separators and the signs of exponents, as in 1'000.5e-3f.
            _ if matches!(rest.as_bytes(), [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) => {
                let goes_on = |pair: &[u8]| {
                    matches!(pair, [_, b'.' | b'\''] | [b'e' | b'E' | b'p' | b'P', b'+' | b'-'])
                        || pair[1].is_ascii_alphanumeric()
                };
                (Kind::Word, 1 + rest.as_bytes().windows(2).take_while(|it| goes_on(it)).count())
            }
            c if is_word(c) => (Kind::Word, rest.find(|c| !is_word(c)).unwrap_or(rest.len())),
            c => (Kind::Punctuation, c.len_utf8()),
        };
        self.position += length;
        Some(kind)
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_blanks();
        while self.rest().starts_with('\n') {
            self.position += 1;
            self.at_line_start = true;
            self.skip_blanks();
        }
        let offset = self.position;
        let is_directive = std::mem::take(&mut self.at_line_start) && self.rest().starts_with('#');
        let mut kind = self.step()?;
        if is_directive {
            kind = Kind::Directive;
            self.skip_blanks();
            while self.step().is_some() {
                self.skip_blanks();
            }
        }
        Some(Token { kind, text: &self.text[offset..self.position], offset })
    }
}
