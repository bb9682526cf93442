//! The objects that one statement of a region uses, as the list that `region.h` takes.

use std::collections::BTreeMap;

use crate::effects::{Effect, Effects};
use crate::program::{Function, Global, Variable};
use crate::tokens::Span;

/// What is known about the region.
pub(crate) struct Uses<'r, 'a> {
    pub effects: &'r Effects<'a>,
    /// Its position in the program.
    pub function: usize,
    /// The bracket of the region.
    pub block: usize,
    /// Pairs of a variable and some tokens whose variables it may refer to.
    pub aliases: &'r [(&'r Variable<'a>, Span)],
    /// Those that each process has its own copy of, and those that some process may change.
    pub copied: &'r [&'r Variable<'a>],
    pub changed: &'r [&'r Variable<'a>],
}

pub(crate) fn is_among(variable: &Variable<'_>, all: &[&Variable<'_>]) -> bool {
    all.iter().any(|other| other.declarator.span == variable.declarator.span)
}

/// By the arguments that follow the flags: the name, what is done to it, and how it is declared.
type List<'a> = BTreeMap<String, (&'a str, Effect, &'static str)>;

impl<'r, 'a> Uses<'r, 'a> {
    fn function(&self) -> &'r Function<'a> {
        &self.effects.program.functions[self.function]
    }

    /// The text between the braces of the list. With `is_plain`, the tokens are just one call.
    pub fn of(&self, span: &Span, is_plain: bool) -> String {
        let (function, mut list) = (self.function(), List::new());
        for at in function.names(span.clone()) {
            match (function.variable_at(at), self.effects.global_at(function, at)) {
                (Some(variable), _) if span.contains(&variable.declarator.span.start) => {}
                (Some(variable), _) => self.add_variable(&mut list, (at, span), variable, is_plain),
                (_, Some(global)) if self.is_named_only_here(global, at) => {
                    self.add_variable(&mut list, (at, span), &global.variable, false);
                }
                (_, Some(global)) => {
                    add_global(&mut list, global, self.effects.at(function, at, &global.variable))
                }
                _ => {}
            }
        }
        self.add_callees(&mut list, span);
        let spell = |(arguments, (name, effect, kind)): (&String, &(&str, Effect, &str))| {
            let has_one_stream = !effect.is_indexed;
            let flags = [
                ("WRITES", effect.writes),
                ("POPS", effect.pops && has_one_stream),
                ("PUSHES", effect.pushes && has_one_stream),
            ];
            let flags = flags
                .iter()
                .filter(|(_, is_set)| *is_set)
                .map(|(flag, _)| format!(" | ::fpgart::{flag}"));
            format!(
                "::fpgart::use(\"{name}\", ::fpgart::{kind}{}, {arguments})",
                String::from_iter(flags)
            )
        };
        Vec::from_iter(list.iter().map(spell)).join(", ")
    }

    fn add_callees(&self, list: &mut List<'a>, span: &Span) {
        for (callee, is_own) in self.effects.callees(self.function(), span.clone()) {
            let reached = self.effects.reached(&[callee], is_own).into_values();
            reached.for_each(|(global, effect)| add_global(list, global, effect));
        }
    }

    /// Such a global can be told by its address, as a local is, so that its parts count apart.
    fn is_named_only_here(&self, global: &Global<'a>, at: usize) -> bool {
        let (program, tokens) = (self.effects.program, self.function().tokens);
        let others = (0..program.functions.len()).filter(|&it| it != self.function);
        !matches!(tokens.before(at), "::" | "->")
            && program.called(tokens.word(at)).is_empty()
            && others
                .flat_map(|it| self.effects.named_globals(it))
                .all(|(it, _)| it.number != global.number)
    }

    fn add_variable(
        &self,
        list: &mut List<'a>,
        (at, span): (usize, &Span),
        variable: &Variable<'a>,
        is_plain: bool,
    ) {
        let (function, name) = (self.function(), variable.name);
        let is_indirect = variable.is_pointer() || variable.declarator.is_reference;
        let is_fixed = variable.is_const() || is_among(variable, self.copied);
        let (end, part) = self.part(at, span);
        let effect = self.effects.after(function, at..end, variable);
        if !variable.is_pack() && (is_indirect || !is_fixed) {
            let is_buffer = is_plain && self.is_buffer(variable);
            let kind = match is_indirect {
                true => "OUTSIDE",
                false if is_buffer => "BUFFER",
                false => "READS",
            };
            add(list, format!("{name}, {part}"), (name, effect, kind));
        }
        // The pointer itself is shared too, as by two loops that each go on with `*in++`.
        if variable.is_pointer() && is_among(variable, self.changed) {
            let own = format!("reinterpret_cast<const volatile char&>({name})");
            add(
                list,
                format!("{own}, {own}"),
                (name, Effect { writes: true, ..Effect::default() }, "READS"),
            );
        }
        self.add_aliased(list, variable, effect.writes, &mut Vec::new());
    }

    /// A pointer, a view or a lambda stands for all that it was made from.
    fn add_aliased<'v>(
        &'v self,
        list: &mut List<'a>,
        variable: &Variable<'a>,
        writes: bool,
        seen: &mut Vec<&'v Span>,
    ) {
        let function = self.function();
        for (_, source) in self.aliases.iter().filter(|(alias, _)| is_among(alias, &[variable])) {
            if seen.contains(&source) {
                continue;
            }
            seen.push(source);
            let is_lambda = function.tokens.word(source.start + 1) == "[";
            if is_lambda {
                self.add_callees(list, source);
            }
            for at in function.names(source.clone()) {
                if let Some(global) = self.effects.global_at(function, at) {
                    add_global(list, global, Effect { writes, ..Effect::default() });
                }
                let Some(other) = function.variable_at(at) else { continue };
                let is_address = other.rank() > 0 || function.tokens.before(at) == "&";
                let is_visible = function
                    .variable(other.name, variable.declarator.span.end)
                    .is_some_and(|it| is_among(it, &[other]));
                if !is_visible
                    || other.is_pack()
                    || !(is_address || is_lambda || variable.declarator.is_reference)
                {
                    continue;
                }
                let effect = if is_lambda {
                    self.effects.at(function, at, other)
                } else {
                    Effect { writes, ..Effect::default() }
                };
                let kind = if other.is_parameter { "OUTSIDE" } else { "READS" };
                add(
                    list,
                    format!("{0}, {0}", other.name),
                    (
                        other.name,
                        Effect { writes: effect.writes && !other.is_const(), ..effect },
                        kind,
                    ),
                );
                self.add_aliased(list, other, effect.writes, seen);
            }
        }
    }

    /// Whether the hardware makes a ping-pong buffer of it, whose reader starts when its writer ends.
    fn is_buffer(&self, variable: &Variable<'a>) -> bool {
        let tokens = self.function().tokens;
        let mut streamed =
            tokens.pragmas_in(self.block, "stream").filter_map(|it| it.options.get("variable"));
        variable.declarator.bounds > 0
            && std::ptr::eq(variable.tokens, tokens)
            && tokens.parent(variable.statement.start) == Some(self.block)
            && variable.declarator.initialiser.is_empty()
            && !variable.is_static()
            && !streamed.any(|name| name.split('[').next() == Some(variable.name))
    }

    /// The end of the members and subscripts after a name that can be worked out before the process
    /// runs, and an expression for that part.
    fn part(&self, at: usize, statement: &Span) -> (usize, String) {
        let (function, tokens) = (self.function(), self.function().tokens);
        let (mut end, mut part) = (at + 1, tokens.word(at).to_owned());
        // `&a[1]` reaches the elements after it too.
        if tokens.before(at) == "&" {
            return (end, part);
        }
        while tokens.word(end) == "."
            && tokens.is_name(end + 1)
            && !matches!(tokens.word(end + 2), "(" | "<")
            && tokens.word(end + 1) != "template"
        {
            (part, end) = (format!("{part}.{}", tokens.word(end + 1)), end + 2);
        }
        let is_known = |it: usize| {
            let is_settled = |variable: &Variable<'a>| {
                !statement.contains(&variable.declarator.span.start)
                    && !is_among(variable, self.changed)
            };
            !crate::effects::ASSIGNMENTS.contains(&tokens.word(it))
                && tokens.callee(it).is_none()
                && function.variable_at(it).is_none_or(is_settled)
                && self.effects.global_at(function, it).is_none()
        };
        while tokens.word(end) == "[" && tokens.inside(end).all(is_known) {
            part = format!("::fpgart::at({part}, {})", tokens.spell(tokens.inside(end)));
            end = tokens.skip(end);
        }
        (end, part)
    }
}

fn add<'a>(list: &mut List<'a>, arguments: String, entry: (&'a str, Effect, &'static str)) {
    list.entry(arguments).and_modify(|known| known.1 = known.1 | entry.1).or_insert(entry);
}

fn add_global<'a>(list: &mut List<'a>, global: &Global<'a>, effect: Effect) {
    let is_stream = effect.pops || effect.pushes || global.variable.looks_like_stream();
    // Namesakes share a number, so the ends of a stream would be guesses.
    if !is_stream {
        add(list, global.number.to_string(), (global.variable.name, effect, "READS"));
    }
}
