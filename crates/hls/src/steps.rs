//! Sorts the statements of a DATAFLOW region by who runs them.
//!
//! Declarations stay where they are. Each call and each plain loop is a process. Branches and
//! unrolled loops stay too, and the calls in them join the region.

use crate::effects::{ASSIGNMENTS, Effects, POPS, PUSHES};
use crate::program::{Function, Variable};
use crate::simulated::is_simulated;
use crate::tokens::{Span, Tokens};

pub(crate) enum Step {
    Declaration(Span),
    /// `T x = f(…);`, which becomes a declaration and a process. The span is the initialiser's.
    Result(Span),
    Process(Span),
    /// The region runs it itself, once the processes that it depends on have ended.
    Inline(Span),
    /// The bracket of a branch or of an unrolled loop, and the whole statement.
    Header(Span, Span),
    /// It may leave the region, so all processes must end first.
    Exit(Span),
    /// The value of a `return`, which may need the processes to go on. They end before the function does.
    Return(Span),
    /// The rest of the block, which only a simulation has. It looks at what the processes have left.
    Simulated(Span),
}

pub(crate) fn is_plain(tokens: &Tokens, statement: &Span) -> bool {
    !matches!(tokens.word(statement.start), "{" | "if" | "for" | "while" | "do" | "switch" | "try")
}

pub(crate) fn uses_stream(tokens: &Tokens, span: &Span) -> bool {
    let is_method =
        |at: usize| matches!(tokens.before(at), "." | "->") && tokens.word(at + 1) == "(";
    let outermost =
        |words: &[&str]| tokens.outermost(span.clone()).any(|at| words.contains(&tokens.word(at)));
    span.clone().any(|at| is_method(at) && [POPS, PUSHES].as_flattened().contains(&tokens.word(at)))
        || (outermost(&["<<", ">>"]) && !outermost(&ASSIGNMENTS[..11]))
}

/// Whether a statement has a jump that leads out of it.
fn escapes(tokens: &Tokens, span: &Span) -> bool {
    let is_loop = |at: usize| matches!(tokens.word(at), "for" | "while" | "do" | "switch");
    let is_caught = |jump: usize| {
        let takes = |at: usize| tokens.word(at) != "switch" || tokens.word(jump) == "break";
        (span.start..jump).any(|at| is_loop(at) && takes(at) && tokens.statement_end(at) > jump)
    };
    let has_label =
        |name: &str| span.clone().any(|at| tokens.word(at) == name && tokens.word(at + 1) == ":");
    span.clone().any(|at| match tokens.word(at) {
        "return" => !tokens.is_in_lambda(at, span.start),
        "goto" => !has_label(tokens.word(at + 1)),
        "break" | "continue" => !is_caught(at),
        _ => false,
    })
}

pub(crate) struct Planner<'r, 'a> {
    effects: &'r Effects<'a>,
    function: &'r Function<'a>,
    steps: Vec<Step>,
}

impl<'r, 'a> Planner<'r, 'a> {
    pub fn plan(effects: &'r Effects<'a>, function: &'r Function<'a>, block: usize) -> Vec<Step> {
        let mut planner = Self { effects, function, steps: Vec::new() };
        let (tokens, mut all) = (function.tokens, function.tokens.statements(block));
        let in_hardware = all.iter().rposition(|it| {
            !matches!(tokens.word(it.start), ";" | "return")
                && !is_simulated(tokens, it.start, block)
        });
        // A call there may stand for one that the hardware has under a condition of its own.
        let is_process = |it: &Span| is_plain(tokens, it) && planner.calls_own_function(it);
        let first = (in_hardware.map_or(0, |it| it + 1)..all.len())
            .find(|&it| is_simulated(tokens, all[it].start, block) && !is_process(&all[it]))
            .filter(|_| !crate::kernels::is_free_running(function));
        let rest = first.map(|first| all.split_off(first)[0].start..tokens.partner(block));
        all.into_iter().for_each(|it| planner.add(it, 0));
        planner.steps.extend(rest.map(Step::Simulated));
        planner.steps
    }

    fn declared(&self, statement: &Span) -> impl Iterator<Item = &'r Variable<'a>> {
        self.function.locals().iter().filter(move |it| it.statement.start == statement.start)
    }

    fn may_wait(&self, span: &Span) -> bool {
        uses_stream(self.function.tokens, span) || self.calls_own_function(span)
    }

    fn calls_own_function(&self, span: &Span) -> bool {
        let tokens = self.function.tokens;
        let is_users = |name: usize| !self.effects.program.called(tokens.word(name)).is_empty();
        span.clone().filter_map(|at| tokens.callee(at)).any(is_users)
    }

    fn add_at(&mut self, at: usize, depth: usize) -> usize {
        let tokens = self.function.tokens;
        let end = tokens.statement_end(at);
        self.add(tokens.after_labels(at)..end, depth + 1);
        end
    }

    fn add(&mut self, span: Span, depth: usize) {
        let (tokens, start) = (self.function.tokens, span.start);
        let (header, may_enter) = (tokens.header(start), depth < fpgart_bitstream::MAX_NESTING);
        let body = tokens.skip(header);
        let is_unrolled = || {
            let is_whole = |it: &crate::tokens::Pragma| !it.options.contains_key("factor");
            tokens.says(body, "unroll") && tokens.pragmas_in(body, "unroll").all(is_whole)
        };
        let step = match tokens.word(start) {
            ";" => return,
            word @ ("if" | "for")
                if may_enter && (word == "if" || (is_unrolled() && self.may_wait(&span))) =>
            {
                self.steps.push(Step::Header(header..body, span));
                let end = self.add_at(body, depth);
                if word == "if" && tokens.word(end) == "else" {
                    self.add_at(end + 1, depth);
                }
                return;
            }
            "{" if may_enter && !tokens.says(start, "dataflow") && self.has_only_values(start) => {
                return tokens.statements(start).into_iter().for_each(|it| self.add(it, depth + 1));
            }
            _ if tokens.declaration(span.clone(), false).is_some() => {
                match &Vec::from_iter(self.declared(&span))[..] {
                    [only] if depth == 0 && self.is_result(only) => {
                        Step::Result(only.declarator.initialiser.clone())
                    }
                    _ => Step::Declaration(span),
                }
            }
            "return" if tokens.word(start + 1) != "{" && self.may_wait(&span) => {
                Step::Return(start + 1..span.end - 1)
            }
            _ if escapes(tokens, &span) => Step::Exit(span),
            _ if !is_plain(tokens, &span) || self.may_wait(&span) || is_call(tokens, &span) => {
                Step::Process(span)
            }
            _ => Step::Inline(span),
        };
        self.steps.push(step);
    }

    fn is_result(&self, variable: &Variable<'a>) -> bool {
        let (tokens, value) = (self.function.tokens, &variable.declarator.initialiser);
        tokens.word(value.start) == "="
            && !matches!(tokens.word(value.start + 1), "[" | "{")
            && variable.rank() == 0
            && !(variable.declarator.is_reference
                || variable.is_const()
                || variable.is_static()
                || variable.is(&["auto"]))
            && self.may_wait(value)
    }

    /// Whether the processes of a block can outlive it, since they can have copies of its variables.
    fn has_only_values(&self, block: usize) -> bool {
        let tokens = self.function.tokens;
        let mut own = self
            .function
            .locals()
            .iter()
            .filter(|it| tokens.parent(it.statement.start) == Some(block));
        own.all(|it| {
            tokens.word(it.declarator.initialiser.start) == "="
                && it.declarator.bounds == 0
                && !(it.declarator.is_reference
                    || it.is_static()
                    || self.may_wait(&it.declarator.initialiser))
                && (it.is_pointer() || !self.effects.on(self.function, it).writes)
        })
    }
}

/// It may be of a function that only a template's argument names.
fn is_call(tokens: &Tokens, span: &Span) -> bool {
    let assigns = tokens.outermost(span.clone()).any(|at| ASSIGNMENTS.contains(&tokens.word(at)));
    !assigns && tokens.callee(tokens.partner(span.end.saturating_sub(2))).is_some()
}
