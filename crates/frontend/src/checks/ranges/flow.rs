//! What branches and loops tell about the variables in them.

use super::{Ranges, Value, assigned, is_own_variable, range_of};
use crate::ast::{Kind, Node};
use crate::checks::terms::{Interval, Loop, Operator, Term};

fn leaves(statement: &Node) -> bool {
    match statement.kind {
        Kind::CompoundStmt => statement.inner.last().is_some_and(leaves),
        kind => matches!(kind, Kind::ReturnStmt | Kind::BreakStmt | Kind::ContinueStmt),
    }
}

/// The operands of a row of commas.
fn sequence(node: &Node) -> Vec<&Node> {
    if node.opcode == "," { node.inner.iter().flat_map(sequence).collect() } else { vec![node] }
}

/// For an expression that adds to a variable or takes from it, which of the two it does.
pub(super) fn sign_of(node: &Node) -> Option<Operator> {
    match &*node.opcode {
        "++" | "+=" => Some(Operator::Add),
        "--" | "-=" => Some(Operator::Subtract),
        _ => None,
    }
}

impl<'a> Ranges<'a> {
    fn apply(&mut self, operator: Operator, a: usize, b: usize) -> usize {
        self.push(Term::Binary(operator, a, b))
    }

    /// What an expression that has been walked adds to its variable.
    pub(super) fn increment(&mut self, node: &Node) -> Option<usize> {
        let amount = match node.inner.get(1) {
            Some(amount) => self.value(amount).filter(|it| it.buffer.is_none())?.term,
            None => self.number(1),
        };
        let zero = self.number(0);
        Some(self.apply(sign_of(node)?, zero, amount))
    }

    /// The value of a variable, with something added to it.
    pub(super) fn advanced(&mut self, value: Value, by: usize, variable: &Node) -> Option<Value> {
        let term = self.apply(Operator::Add, value.term, by);
        if value.buffer.is_some() {
            Some(Value { term, ..value })
        } else {
            self.typed(Some(term), variable)
        }
    }

    /// After an `if`, a variable has the value from one of its branches.
    pub(super) fn choice(&mut self, condition: &'a Node, branches: &'a [Node]) {
        self.expression(condition);
        let (before, mut ends) = ((self.known.clone(), self.path), Vec::new());
        for (branch, holds) in [(branches.first(), true), (branches.get(1), false)] {
            self.assume(condition, holds);
            branch.into_iter().for_each(|branch| self.statement(branch));
            let end = (std::mem::replace(&mut self.known, before.0.clone()), self.path);
            ends.extend((!branch.is_some_and(leaves)).then_some(end));
            self.path = before.1;
        }
        match &ends[..] {
            _ if self.has_jumps => {}
            [only] => (self.known, self.path) = only.clone(),
            [first, second] => {
                for variable in branches.iter().flat_map(assigned) {
                    let [a, b] = [first, second].map(|(known, path)| {
                        let value = *known.get(variable)?;
                        Some(Value { term: self.apply(Operator::When, *path, value.term), ..value })
                    });
                    let both = a.zip(b).filter(|(a, b)| a.buffer == b.buffer);
                    let either = both.map(|(a, b)| Value {
                        term: self.apply(Operator::Either, a.term, b.term),
                        ..a
                    });
                    self.bind(variable, either);
                }
            }
            _ => branches.iter().for_each(|branch| self.forget(branch)),
        }
    }

    /// The statements of a loop that add the same amount to a variable in each pass, with its value before the loop.
    fn running_sums(
        &self,
        whole: &'a Node,
        step: &'a Node,
        body: &'a Node,
    ) -> Vec<(&'a Node, Value)> {
        let (changed, mut statements) = (assigned(whole), sequence(step));
        if !body.has(Kind::ContinueStmt) {
            statements.extend(if body.kind == Kind::CompoundStmt {
                &body.inner[..]
            } else {
                std::slice::from_ref(body)
            });
        }
        let is_steady = |amount: &Node| {
            !amount.any(&|part| {
                let is_own = part.referenced_decl.as_ref().is_none_or(|it| {
                    self.known.contains_key(&*it.id) && !changed.contains(&&*it.id)
                });
                !is_own || part.target().is_some()
            })
        };
        let sum = |statement: &'a Node| {
            let variable = &*statement.target().filter(|it| is_own_variable(it))?.named()?.id;
            let is_alone = changed.iter().filter(|&&it| it == variable).count() == 1;
            let is_regular =
                sign_of(statement).is_some() && statement.inner.get(1).is_none_or(is_steady);
            Some((statement, *self.known.get(variable)?)).filter(|_| is_alone && is_regular)
        };
        statements.into_iter().filter_map(sum).collect()
    }

    /// Gives running sums the values that they have after some passes.
    fn sum_up(&mut self, sums: &[(&'a Node, Value)], passes: usize) {
        for &(statement, first) in sums {
            let Some(variable) = statement.target() else { continue };
            statement.inner.get(1).map(|amount| self.expression(amount));
            let total =
                self.increment(statement).map(|each| self.apply(Operator::Multiply, each, passes));
            let value = total.and_then(|total| self.advanced(first, total, variable));
            variable.named().into_iter().for_each(|it| self.bind(&it.id, value));
        }
    }

    /// A `for` loop, after its first statement.
    pub(super) fn repeat(
        &mut self,
        whole: &'a Node,
        condition: &'a Node,
        step: &'a Node,
        body: &'a Node,
    ) {
        let own_step = sequence(step)[0];
        let counter = own_step.target().and_then(Node::named).map(|it| &*it.id);
        let changes = |it: &&str| {
            [condition, step, body]
                .into_iter()
                .flat_map(assigned)
                .filter(|other| other == it)
                .count()
        };
        let counter =
            counter.filter(|it| changes(it) == 1).and_then(|it| Some((it, *self.known.get(it)?)));
        let mut sums = self.running_sums(whole, step, body);
        sums.retain(|(statement, _)| statement.id != own_step.id);
        [condition, step, body].into_iter().for_each(|part| self.forget(part));
        let mut most_passes = None;
        self.aside(whole, |this| {
            this.expression(condition);
            this.aside(step, |this| _ = this.expression(step));
            this.assume(condition, true);
            if let Some((value, of)) =
                counter.and_then(|(counter, first)| this.count(counter, first, own_step))
            {
                // A case is about one pass, so the loop's end needs a counter of its own.
                let last = this.push(Term::Counter(of));
                let [passes, before_last] =
                    [value, last].map(|value| this.push(Term::Passes(value, of)));
                most_passes = Some(before_last);
                this.sum_up(&sums, passes);
            }
            this.statement(body);
        });
        if let Some(before_last) = most_passes {
            let (none, one) = (self.number(0), self.number(1));
            let all = self.apply(Operator::Add, before_last, one);
            let passes = self.apply(Operator::Either, none, all);
            self.sum_up(&sums, passes);
        }
    }

    /// Narrows a counter that only its loop's step changes by where it starts. Returns its term.
    fn count(&mut self, counter: &'a str, first: Value, step: &'a Node) -> Option<(usize, Loop)> {
        let (stride, bounded) = (self.increment(step)?, self.known.get(counter)?.term);
        let of = Loop { start: first.term, step: stride, bounded, of_type: range_of(step)? };
        let term = self.push(Term::Counter(of));
        self.bind(counter, Some(Value { term, buffer: None }));
        Some((term, of))
    }

    /// A term that is 1 where a condition that has been walked holds, and 0 where it does not.
    fn truth(&mut self, condition: &Node) -> usize {
        let (node, zero, one) = (condition.unwrapped(), self.number(0), self.number(1));
        let integer = |this: &Self, it: &Node| {
            this.value(it).filter(|it| it.buffer.is_none()).map(|it| it.term)
        };
        let operands = Vec::from_iter(node.inner.iter().map(|it| integer(self, it)));
        let (term, is_negated) = match (&*node.opcode, &node.inner[..], &operands[..]) {
            ("!", [operand], _) => (self.truth(operand), true),
            ("&&" | "||", [left, right], _) => {
                let (a, b) = (self.truth(left), self.truth(right));
                // The second is not evaluated, and so may be empty, where the first decides.
                let decides = if node.opcode == "&&" { zero } else { one };
                let (is_decided, is_open) = self.is_and_is_not(a, decides);
                let decided = self.apply(Operator::When, is_decided, decides);
                let open = self.apply(Operator::When, is_open, b);
                (self.apply(Operator::Either, decided, open), false)
            }
            ("<" | ">=", _, &[Some(a), Some(b)]) => {
                (self.apply(Operator::Less, a, b), node.opcode == ">=")
            }
            (">" | "<=", _, &[Some(a), Some(b)]) => {
                (self.apply(Operator::Less, b, a), node.opcode == "<=")
            }
            ("==" | "!=", _, &[Some(a), Some(b)]) => {
                (self.apply(Operator::Equal, a, b), node.opcode == "!=")
            }
            _ => match integer(self, node) {
                Some(value) => (self.apply(Operator::Equal, value, zero), true),
                None => (self.push(Term::Between(Interval(0, 1))), false),
            },
        };
        if is_negated { self.apply(Operator::Subtract, one, term) } else { term }
    }

    fn is_and_is_not(&mut self, term: usize, value: usize) -> (usize, usize) {
        let (is, one) = (self.apply(Operator::Equal, term, value), self.number(1));
        (is, self.apply(Operator::Subtract, one, is))
    }

    /// Goes into the code that runs after one outcome of a condition that has been walked.
    pub(super) fn assume(&mut self, condition: &'a Node, holds: bool) {
        if !self.has_jumps && !condition.id.is_empty() {
            let (truth, outcome) = (self.truth(condition), self.number(holds.into()));
            let is_so = self.apply(Operator::Equal, truth, outcome);
            self.path = self.apply(Operator::Min, self.path, is_so);
            self.narrow(condition, holds);
        }
    }

    /// Narrows variables by the outcome of a condition that has been walked.
    fn narrow(&mut self, condition: &'a Node, holds: bool) {
        let node = condition.bare();
        match (&*node.opcode, &node.inner[..], holds) {
            _ if !assigned(node).is_empty() => {}
            ("!", [operand], _) => self.narrow(operand, !holds),
            ("&&", [left, right], true) | ("||", [left, right], false) => {
                self.narrow(left, holds);
                self.narrow(right, holds);
            }
            ("<" | "<=" | ">" | ">=", [left, right], _) => {
                let is_less = node.opcode.starts_with('<') == holds;
                let gap = i128::from((node.opcode.len() == 1) == holds);
                self.bound(left, right, is_less, gap);
                self.bound(right, left, !is_less, gap);
            }
            _ => {}
        }
    }

    fn bound(&mut self, operand: &'a Node, limit: &'a Node, is_upper: bool, gap: i128) {
        let mut load = operand;
        while let ([inner], Kind::ParenExpr | Kind::ImplicitCastExpr, false) =
            (&load.inner[..], load.kind, load.cast_kind == "LValueToRValue")
        {
            load = inner;
        }
        let values =
            [load, operand, limit].map(|node| self.value(node).filter(|it| it.buffer.is_none()));
        let (Some(variable), [Some(loaded), Some(compared), Some(limit)]) =
            (load.named().filter(|_| is_own_variable(load)), values)
        else {
            return;
        };
        let gap = self.number(if is_upper { -gap } else { gap });
        let limit = self.push(Term::Binary(Operator::Add, limit.term, gap));
        let term = self.push(Term::Bounded {
            value: loaded.term,
            compared: compared.term,
            limit,
            is_upper,
        });
        self.bind(&variable.id, Some(Value { term, buffer: None }));
    }
}
