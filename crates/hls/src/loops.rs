//! Innermost loops whose accesses can be checked before the first pass.
//!
//! A check in each pass keeps the compiler from using vectors, which makes plain arithmetic ten times
//! as slow. But an address that only rises or only falls is in bounds if its first and last values
//! are. The loop works that out in a flag, and the compiler makes a copy of it for each value of that.

use crate::effects::{ASSIGNMENTS, POPS, PUSHES};
use crate::program::{Function, Program, Variable};
use crate::tokens::Span;

/// A loop `for (T counter = …; counter < limit; counter++)`.
pub(crate) struct Loop<'f, 'a> {
    function: &'f Function<'a>,
    counter: &'f Variable<'a>,
    body: Span,
    /// An expression for the counter's value in the last pass, or a higher one.
    last: String,
}

impl<'f, 'a> Loop<'f, 'a> {
    /// The one that a token is in.
    pub fn around(program: &Program<'a>, function: &'f Function<'a>, at: usize) -> Option<Self> {
        let tokens = function.tokens;
        let is_counter = |it: &&Variable<'a>| {
            it.scope.contains(&at) && tokens.before(it.statement.start.wrapping_sub(1)) == "for"
        };
        let counter = function.locals().iter().rfind(is_counter)?;
        let (name, header) = (counter.name, counter.statement.start - 1);
        let body = tokens.skip(header)..counter.scope.end;
        let condition = counter.declarator.initialiser.end + 1;
        let limit = condition + 2..(condition..body.start).find(|&it| tokens.word(it) == ";")?;
        let step = Vec::from_iter((limit.end + 1..body.start - 1).map(|it| tokens.word(it)));
        let rises = match step[..] {
            [own, "++"] | ["++", own] => own == name,
            [own, "+=", amount] => own == name && amount.parse::<u16>().is_ok(),
            _ => false,
        };
        let highest = match (tokens.word(condition) == name, tokens.word(condition + 1)) {
            (true, "<") => "::fpgart::below",
            (true, "<=") => "static_cast",
            _ => return None,
        };
        // The flag is declared beside the counter, and so has its type.
        let is_number = counter.rank() == 0
            && (counter.declaration.type_name.is_none()
                || counter.type_name().ends_with("int32_t")
                || counter.type_name() == "size_t")
            && !counter.is(&["auto", "float", "double", "char"])
            && counter.declaration.declarators.len() == 1
            && tokens.word(counter.declarator.initialiser.start) == "=";
        // A call may change anything, and in a region it outlives the flag.
        let is_call = |name: &str| {
            !program.called(name).is_empty() || POPS.contains(&name) || PUSHES.contains(&name)
        };
        let is_plain = !tokens.has(&body, &["for", "while", "goto"])
            && !body.clone().filter_map(|it| tokens.callee(it)).any(|it| is_call(tokens.word(it)))
            && !tokens.is_in_lambda(at, header);
        let last = format!("{highest}<decltype({name})>({})", tokens.spell(limit.clone()));
        let own = Self { function, counter, body, last };
        let is_counted = rises && own.keeps(name) && own.counter_uses(limit) == Some(0);
        (is_number && is_plain && is_counted && own.body.contains(&at)).then_some(own)
    }

    /// The token after which the flag can be declared.
    pub fn end_of_declaration(&self) -> usize {
        self.counter.declarator.initialiser.end - 1
    }

    /// An element such as `a[i][j + 1]` as it is in the last pass, if the others lie between that and the first.
    pub fn last_element(&self, element: &Span) -> Option<String> {
        let tokens = self.function.tokens;
        let subscripts = Vec::from_iter(tokens.outermost(element.start + 1..element.end));
        let uses = subscripts
            .iter()
            .map(|&it| (tokens.word(it) == "[").then(|| self.counter_uses(tokens.inside(it)))?);
        let word = |at: usize| match tokens.word(at) {
            word if word == self.counter.name => &self.last,
            word => word,
        };
        let is_simple = tokens.is_name(element.start) && self.is_invariant(element.start);
        (is_simple && uses.sum::<Option<usize>>()? <= 1)
            .then(|| Vec::from_iter(element.clone().map(word)).join(" "))
    }

    /// How often an expression has the counter. It is `None` unless the rest is arithmetic that
    /// cannot fail, on numbers that the loop leaves alone.
    fn counter_uses(&self, span: Span) -> Option<usize> {
        let (function, tokens) = (self.function, self.function.tokens);
        let is_literal = |at: usize| tokens.word(at).starts_with(|it: char| it.is_ascii_digit());
        let uses = |at: usize| match tokens.word(at) {
            // A cast or a call.
            _ if tokens.ends_operand(at)
                && (tokens.ends_operand(at + 1)
                    && tokens.word(at + 1) != ")"
                    && tokens.word(at + 1) != "]"
                    || tokens.word(at + 1) == "(") =>
            {
                None
            }
            "+" | "-" | "(" | ")" | "::" => Some(0),
            "*" => tokens.ends_operand(at - 1).then_some(0),
            "/" => tokens.word(at + 1).parse::<std::num::NonZeroU32>().ok().map(|_| 0),
            word if word == self.counter.name => (tokens.before(at) != "::").then_some(1),
            _ if is_literal(at) => Some(0),
            _ => {
                let is_number = function.variable_at(at).is_none_or(|it| !it.is(&["volatile"]));
                (tokens.is_name(at) && is_number && self.is_invariant(at)).then_some(0)
            }
        };
        span.map(uses).sum()
    }

    fn is_invariant(&self, at: usize) -> bool {
        let is_outer = |it: &Variable<'a>| {
            it.scope.start < self.counter.scope.start && !it.declarator.is_reference
        };
        self.function.variable_at(at).is_none_or(is_outer)
            && self.keeps(self.function.tokens.word(at))
    }

    /// Whether the body plainly does not change a variable.
    fn keeps(&self, name: &str) -> bool {
        let tokens = self.function.tokens;
        let may_change = |at: usize| {
            let (before, next) = (tokens.before(at), tokens.word(at + 1));
            let is_argument = matches!((before, next), ("(" | ",", ")" | ","));
            let is_bound = before == "=" && next == ";" && tokens.before(at - 2) == "&";
            is_argument
                || is_bound
                || ASSIGNMENTS.contains(&next)
                || matches!(next, "." | "(")
                || (next != "[" && matches!(before, "++" | "--" | "&" | ">>"))
        };
        !self.body.clone().any(|at| tokens.word(at) == name && may_change(at))
    }
}
