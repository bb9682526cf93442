//! A term for each integer and each pointer into a buffer, in one function.
//!
//! The walk follows the code, and keeps a term for each variable whose value it knows. It forgets
//! a variable before any loop, and after any branch, that assigns to it.

mod flow;

use std::collections::{HashMap, HashSet};

use fpgart_bitstream::{ElementType, NumberKind};

use super::proof::{Claim, Condition, Proof, Trial};
use super::terms::{Interval, Operator, Query, Term};
use crate::ast::{Kind, Node};
use crate::survey::{Function, Survey};

/// An integer, or with `buffer` the index of an element in that argument's buffer.
#[derive(Clone, Copy)]
pub(super) struct Value {
    pub term: usize,
    pub buffer: Option<usize>,
}

/// The term of the number 1, which is the path of code that always runs.
const ALWAYS: usize = 0;

/// By the id of a variable's declaration.
type Known<'a> = HashMap<&'a str, Value>;

#[derive(Clone)]
pub(super) struct Ranges<'a> {
    survey: &'a Survey<'a>,
    terms: Vec<Term>,
    /// For each term, as far as it is known before a launch.
    intervals: Vec<Interval>,
    /// By the id of an expression.
    values: HashMap<&'a str, Value>,
    known: Known<'a>,
    /// A term that is not 0 wherever the walk is, and by id that of each expression.
    path: usize,
    paths: HashMap<&'a str, usize>,
    at_switch: (Known<'a>, usize),
    /// Whether a `goto` or a `case` can lead into a branch.
    has_jumps: bool,
    /// Each call that asks the same has the same term, so that a case is about them all.
    queries: Vec<(Query, usize, usize)>,
    /// The variables that can change with no assignment in sight.
    pinned: HashSet<&'a str>,
    /// The variables and enumerators that the compiler can work out.
    constants: HashSet<&'a str>,
    local_size: Option<[i128; 3]>,
}

/// The range of an integer type.
pub(super) fn range_of(node: &Node) -> Option<Interval> {
    let is_qualifier = |word: &&str| word.starts_with("__") || ["const", "volatile"].contains(word);
    let name = node.type_name.desugared();
    let words = Vec::from_iter(name.split(' ').filter(|word| !is_qualifier(word))).join(" ");
    let (is_signed, bits) = match words.split_once("_BitInt(") {
        _ if name.contains(['*', '[']) || node.type_name.lanes().is_some() => return None,
        _ if words == "bool" => (false, 1),
        Some((sign, bits)) => {
            (!sign.contains("unsigned"), bits.trim_end_matches(')').parse().ok()?)
        }
        None => {
            let element = ElementType::parse(&words).filter(|it| it.kind != NumberKind::Float)?;
            (element.kind == NumberKind::Signed, 8 * element.size() as u32)
        }
    };
    let count = 1_i128 << Some(bits).filter(|bits| (1..=64).contains(bits))?;
    Some(if is_signed { Interval(-count / 2, count / 2 - 1) } else { Interval(0, count - 1) })
}

pub(super) fn assigned(node: &Node) -> Vec<&str> {
    let mut variables = Vec::new();
    node.walk(&mut |part| variables.extend(part.target().and_then(Node::named).map(|it| &*it.id)));
    variables
}

impl<'a> Ranges<'a> {
    /// With the constants at file scope.
    pub fn of_file(survey: &'a Survey<'a>, declarations: &'a [Node]) -> Self {
        let (terms, intervals, values, known, at_switch, pinned, constants, paths, queries) =
            Default::default();
        let mut ranges = Self {
            survey,
            terms,
            intervals,
            values,
            known,
            at_switch,
            pinned,
            constants,
            local_size: None,
            path: ALWAYS,
            paths,
            has_jumps: false,
            queries,
        };
        ranges.number(1);
        declarations
            .iter()
            .filter(|node| node.kind != Kind::FunctionDecl)
            .for_each(|node| ranges.statement(node));
        ranges
    }

    /// `is_entry` is for a kernel that only the host calls, whose arguments a launch shows.
    pub fn of_function(&self, function: &Function<'a>, is_entry: bool) -> Self {
        let (mut ranges, body) = (self.clone(), function.body);
        body.walk(&mut |node| {
            let operand = node.inner.first().filter(|_| node.takes_address()).and_then(Node::named);
            ranges.pinned.extend(operand.map(|it| &*it.id));
        });
        let hides_case = |node: &Node| {
            let has_case = node.has(Kind::CaseStmt) || node.has(Kind::DefaultStmt);
            (node.is_loop() || node.kind == Kind::IfStmt) && has_case && !node.has(Kind::SwitchStmt)
        };
        ranges.has_jumps = body.has(Kind::GotoStmt) || body.any(&hides_case);
        if ranges.has_jumps {
            ranges.pinned.extend(assigned(body));
        }
        if is_entry {
            let required = function.node.annotation("reqd_work_group_size", self.survey.text);
            let sizes = required.into_iter().flatten().filter_map(|size| ranges.exactly(size));
            ranges.local_size = Vec::from_iter(sizes).try_into().ok();
            for (index, parameter) in function.node.all(Kind::ParmVarDecl).enumerate() {
                let value = match range_of(parameter) {
                    Some(range) => {
                        let term = ranges.push(Term::Argument { index, is_signed: range.0 < 0 });
                        ranges.typed(Some(term), parameter)
                    }
                    None => Some(Value { term: ranges.number(0), buffer: Some(index) })
                        .filter(|_| parameter.type_name.is_pointer()),
                };
                ranges.bind(&parameter.id, value);
            }
        }
        ranges.statement(body);
        ranges
    }

    pub fn value(&self, node: &Node) -> Option<Value> {
        self.values.get(&*node.id).copied()
    }

    /// Whether a variable can change with no assignment in sight.
    pub fn is_pinned(&self, variable: &str) -> bool {
        self.pinned.contains(variable)
    }

    pub fn interval(&self, term: usize) -> Interval {
        self.intervals[term]
    }

    /// A claim about a term of an expression, if it holds at some launches or for their inner groups.
    /// One that never does would spoil a proof.
    pub fn claim(&self, term: usize, at: &Node, condition: Condition) -> Option<Claim> {
        let inner = matches!(condition, Condition::InBuffer { .. }).then_some((1 << 13, 192));
        let trials = [(1_u64, 0), (16, 0), (1024, 0)].into_iter().chain(inner);
        let trials = trials.map(|(size, margin)| Trial { size: size.to_le_bytes(), margin });
        let holds = |claim: Claim| {
            let proof = self.proof(&[claim]);
            trials.clone().any(|trial| proof.is_reached_by(&trial) && proof.holds_for(&trial))
        };
        let claim =
            Claim { term, path: self.paths.get(&*at.id).copied().unwrap_or(ALWAYS), condition };
        (holds(Claim { path: ALWAYS, ..claim }) || (claim.path != ALWAYS && holds(claim)))
            .then_some(claim)
    }

    pub fn proof(&self, claims: &[Claim]) -> Proof {
        Proof::new(&self.terms, claims)
    }

    /// Whether it can stand where the compiler needs a constant, and so must stay as it is.
    pub fn is_constant(&self, node: &Node) -> bool {
        match node.kind {
            Kind::UnaryExprOrTypeTraitExpr => true,
            Kind::VarDecl => self.constants.contains(&*node.id),
            Kind::DeclRefExpr => node.named().is_some_and(|it| self.constants.contains(&*it.id)),
            Kind::StmtExpr | Kind::ArraySubscriptExpr => false,
            _ => node.children().all(|child| self.is_constant(child)),
        }
    }

    pub fn push(&mut self, term: Term) -> usize {
        self.intervals.push(term.interval(&self.intervals, None));
        self.terms.push(term);
        self.terms.len() - 1
    }

    pub fn number(&mut self, value: i128) -> usize {
        self.push(Term::Between(Interval(value, value)))
    }

    fn exactly(&mut self, node: &'a Node) -> Option<i128> {
        let Interval(least, greatest) = self.expression(node).map(|it| self.intervals[it.term])?;
        (least == greatest).then_some(least)
    }

    /// An integer of a node's type, which can be any if there is no term.
    fn typed(&mut self, term: Option<usize>, node: &Node) -> Option<Value> {
        let range = range_of(node)?;
        let term = self.push(term.map_or(Term::Between(range), |term| Term::Typed(term, range)));
        Some(Value { term, buffer: None })
    }

    fn bind(&mut self, variable: &'a str, value: Option<Value>) {
        match value.filter(|_| !self.pinned.contains(variable)) {
            Some(value) => self.known.insert(variable, value),
            None => self.known.remove(variable),
        };
    }

    /// Walks code that may not run, or may run again, and then forgets what it has learnt there.
    fn aside(&mut self, node: &'a Node, walk: impl FnOnce(&mut Self)) {
        let before = (self.known.clone(), self.path);
        walk(self);
        (self.known, self.path) = before;
        self.forget(node);
    }

    fn forget(&mut self, node: &'a Node) {
        assigned(node).into_iter().for_each(|variable| self.bind(variable, None));
    }

    fn statement(&mut self, node: &'a Node) {
        match (node.kind, &node.inner[..]) {
            (
                Kind::CompoundStmt
                | Kind::DeclStmt
                | Kind::LabelStmt
                | Kind::AttributedStmt
                | Kind::TypedefDecl,
                parts,
            ) => {
                parts.iter().for_each(|part| self.statement(part));
            }
            (Kind::EnumDecl, enumerators) => {
                let mut next = Some(0);
                for enumerator in enumerators {
                    let value = enumerator.inner.first().map_or(next, |given| self.exactly(given));
                    let term = value.map(|value| Value { term: self.number(value), buffer: None });
                    self.constants.insert(&enumerator.id);
                    self.bind(&enumerator.id, term);
                    next = value.map(|value| value + 1);
                }
            }
            (Kind::VarDecl, parts) => {
                let initializer = parts.first().filter(|_| !node.init.is_empty());
                let (value, name) =
                    (initializer.and_then(|it| self.expression(it)), node.type_name.desugared());
                let is_const = name.contains("const") && !name.contains(['*', '[']);
                if is_const && initializer.is_some_and(|it| self.is_constant(it)) {
                    self.constants.insert(&node.id);
                }
                let is_steady = is_own_type(name) && (is_const || node.storage_class.is_empty());
                self.bind(&node.id, value.filter(|_| is_steady));
            }
            (Kind::BinaryOperator, [left, right])
                if node.opcode == "=" && is_own_variable(left) =>
            {
                let value = self.expression(right);
                left.named().into_iter().for_each(|variable| self.bind(&variable.id, value));
            }
            (Kind::IfStmt, [condition, branches @ ..]) => self.choice(condition, branches),
            (Kind::ForStmt, [start, _, condition, step, body]) => {
                self.statement(start);
                self.repeat(node, condition, step, body);
            }
            (Kind::CompoundAssignOperator | Kind::UnaryOperator, [left, ..])
                if flow::sign_of(node).is_some() && is_own_variable(left) =>
            {
                let before = left.named().and_then(|it| self.known.get(&*it.id).copied());
                self.expression(node);
                let after = before
                    .zip(self.increment(node))
                    .and_then(|(before, by)| self.advanced(before, by, left));
                left.named().into_iter().for_each(|variable| self.bind(&variable.id, after));
            }
            (Kind::WhileStmt | Kind::DoStmt | Kind::SwitchStmt, parts) => {
                self.forget(node);
                let outer = (node.kind == Kind::SwitchStmt).then(|| {
                    std::mem::replace(&mut self.at_switch, (self.known.clone(), self.path))
                });
                parts.iter().for_each(|part| self.aside(part, |this| this.statement(part)));
                outer.into_iter().for_each(|outer| self.at_switch = outer);
            }
            (Kind::CaseStmt | Kind::DefaultStmt, [.., labelled]) => {
                (self.known, self.path) = self.at_switch.clone();
                self.statement(labelled);
            }
            _ => _ = self.expression(node),
        }
    }

    fn expression(&mut self, node: &'a Node) -> Option<Value> {
        let value = self.evaluate(node).or_else(|| self.typed(None, node));
        if let Some(variable) = node.target().and_then(Node::named) {
            self.bind(&variable.id, None);
        }
        self.values.extend(value.map(|value| (&*node.id, value)));
        self.paths.insert(&node.id, self.path);
        value
    }

    fn evaluate(&mut self, node: &'a Node) -> Option<Value> {
        let parts = Vec::from_iter(node.children());
        match (node.kind, &*node.opcode, &parts[..]) {
            (Kind::IntegerLiteral | Kind::ConstantExpr, ..) if node.value.is_string() => {
                let term = self.number(node.value.as_str()?.parse().ok()?);
                self.typed(Some(term), node)
            }
            (Kind::UnaryExprOrTypeTraitExpr, ..) => None,
            (Kind::DeclRefExpr, ..) => self.known.get(&*node.named()?.id).copied(),
            (Kind::StmtExpr, _, &[block]) => {
                self.aside(block, |this| this.statement(block));
                None
            }
            (Kind::ParenExpr | Kind::ImplicitCastExpr | Kind::CStyleCastExpr, _, &[operand]) => {
                let value = self.expression(operand)?;
                match (&*node.cast_kind, value.buffer) {
                    ("" | "NoOp" | "LValueToRValue", _) => Some(value),
                    ("IntegralCast", None) => self.typed(Some(value.term), node),
                    _ => None,
                }
            }
            (Kind::ConditionalOperator, _, &[condition, first, second]) => {
                self.expression(condition);
                let [a, b] = [(first, true), (second, false)].map(|(branch, holds)| {
                    let value = self.branch(condition, holds, branch)?;
                    let path = *self.paths.get(&*branch.id)?;
                    Some(Value {
                        term: self.push(Term::Binary(Operator::When, path, value.term)),
                        ..value
                    })
                });
                let (a, b) = a.zip(b).filter(|(a, b)| a.buffer == b.buffer)?;
                Some(Value { term: self.push(Term::Binary(Operator::Either, a.term, b.term)), ..a })
            }
            (Kind::BinaryOperator, "&&" | "||", &[left, right]) => {
                self.expression(left);
                self.branch(left, node.opcode == "&&", right);
                None
            }
            (Kind::UnaryOperator, "-", &[operand]) => {
                let (zero, value) = (self.number(0), self.expression(operand)?);
                let term = self.push(Term::Binary(Operator::Subtract, zero, value.term));
                self.typed(Some(term), node)
            }
            _ => {
                let values = Vec::from_iter(parts.iter().map(|part| self.expression(part)));
                match node.kind {
                    Kind::BinaryOperator => self.binary(node, values[0]?, values[1]?),
                    Kind::CallExpr => {
                        self.call(node, &values.into_iter().skip(1).collect::<Option<Vec<_>>>()?)
                    }
                    _ => None,
                }
            }
        }
    }

    /// An operand that is evaluated only after a condition. A vector's lanes have no such order.
    fn branch(&mut self, condition: &'a Node, holds: bool, node: &'a Node) -> Option<Value> {
        let mut value = None;
        self.aside(node, |this| {
            if condition.type_name.lanes().is_none() && node.type_name.lanes().is_none() {
                this.assume(condition, holds);
            }
            value = this.expression(node);
        });
        value
    }

    fn binary(&mut self, node: &Node, a: Value, b: Value) -> Option<Value> {
        use Operator::*;
        let operators = [
            ("+", Add),
            ("-", Subtract),
            ("*", Multiply),
            ("/", Divide),
            ("%", Remainder),
            ("<<", ShiftLeft),
            (">>", ShiftRight),
            ("&", And),
            ("|", Or),
            ("^", Or),
        ];
        let (_, operator) = operators.into_iter().find(|known| known.0 == node.opcode)?;
        let term = self.push(Term::Binary(operator, a.term, b.term));
        match (a.buffer, b.buffer) {
            (None, None) => self.typed(Some(term), node),
            (buffer, None) | (None, buffer) => Some(Value { term, buffer }),
            _ => None,
        }
    }

    fn call(&mut self, node: &Node, arguments: &[Value]) -> Option<Value> {
        let name = self.survey.built_in(node)?;
        let term = match (name, arguments) {
            ("min", [a, b]) => Term::Binary(Operator::Min, a.term, b.term),
            ("max", [a, b]) => Term::Binary(Operator::Max, a.term, b.term),
            ("clamp", [value, least, greatest]) => {
                let raised = self.push(Term::Binary(Operator::Max, value.term, least.term));
                Term::Binary(Operator::Min, raised, greatest.term)
            }
            (_, [axis]) => {
                let Interval(axis, _) = Some(self.intervals[axis.term])
                    .filter(|it| it.0 == it.1 && it.is_within(Interval(0, 2)))?;
                let (axis, required) =
                    (axis as usize, self.local_size.map(|sizes| sizes[axis as usize]));
                match (name, required) {
                    ("get_local_id", Some(size)) => Term::Between(Interval(0, size - 1)),
                    ("get_local_size", Some(size)) => Term::Between(Interval(size, size)),
                    ("get_local_id", _) => Term::Query(Query::LocalId, axis),
                    ("get_local_size", _) => Term::Query(Query::LocalSize, axis),
                    ("get_global_id", _) => Term::Query(Query::GlobalId, axis),
                    ("get_global_size", _) => Term::Query(Query::GlobalSize, axis),
                    ("get_group_id", _) => Term::Query(Query::GroupId, axis),
                    ("get_num_groups", _) => Term::Query(Query::Groups, axis),
                    _ => return None,
                }
            }
            _ => return None,
        };
        let term = match term {
            Term::Query(query, axis) => self.query(query, axis),
            _ => self.push(term),
        };
        self.typed(Some(term), node)
    }

    fn query(&mut self, query: Query, axis: usize) -> usize {
        if let Some(asked) = self.queries.iter().find(|it| (it.0, it.1) == (query, axis)) {
            return asked.2;
        }
        let term = self.push(Term::Query(query, axis));
        self.queries.push((query, axis, term));
        term
    }
}

/// Whether it names a variable that no other work-item can change.
fn is_own_variable(node: &Node) -> bool {
    node.named().is_some_and(|it| is_own_type(it.type_name.desugared()))
}

fn is_own_type(name: &str) -> bool {
    let own = name.rsplit('*').next().unwrap_or_default();
    !["__local", "__global", "volatile"].iter().any(|word| own.contains(word))
}
