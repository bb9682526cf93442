//! The exact checks, which follow each value that was never set or was read out of bounds.
//!
//! Such a value is *undefined*. It may be copied and computed with, since designs do that with
//! values that they discard. It is a finding only once it decides a branch or an address, or is
//! left in a buffer. Where it is not clear that a result depends on it, the result counts as
//! defined, so that no finding is false.
//!
//! An undefined value has an *origin*, which is a number other than 0. The origin of a plain scalar
//! variable is in a twin of it, and the fallback keeps those of all memory. Each read adds its origin
//! to the one that `fpgart_origin` points to, and whatever takes a value points that at its own.
//! `tracking.cl` has the macros.

mod calls;
mod memory;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use super::access::{Action, Place, Root, accessed, divisor};
use super::guards::divisor_opening;
use super::promises::Promise;
use super::ranges::range_of;
use super::shifts::{LEAST_BYTES, Shift, shifts_in};
use super::{Body, Instrumented, Site, Space, after_declarator};
use crate::ast::{Kind, Node};
use crate::dialect::is_in;
use crate::survey::BARRIERS;
use crate::variables::Variable;

struct Tracking<'a, 'b> {
    body: Body<'a, 'b>,
    promises: &'b [Promise],
    /// The variables whose addresses are taken, other than for a subscript.
    escaping: HashSet<&'a str>,
    /// The variables whose origins are in twins, and those that are not followed at all.
    scalars: HashSet<&'a str>,
    ignored: HashSet<&'a str>,
    /// For each variable, where it is declared. An id would differ from one build to the next.
    offsets: HashMap<&'a str, usize>,
    /// The text of what the innermost assignment sets.
    target: &'a str,
    has_locks: bool,
}

fn is_scalar(node: &Node) -> bool {
    let name = node.type_name.desugared();
    let is_float = name.split(' ').any(|word| is_in("float double half _Float16", word));
    node.type_name.is_pointer()
        || range_of(node).is_some()
        || (is_float && !name.contains('[') && node.type_name.lanes().is_none())
}

/// Whether its value can have an origin. Others stay as they are, since a 0 may be a null pointer.
fn reads(node: &Node) -> bool {
    node.any(&|part| {
        accessed(part).is_some() || matches!(part.kind, Kind::CallExpr | Kind::ChooseExpr)
    })
}

/// The struct or vector that an expression just reads, whose bytes each keep their own origin.
fn copied(value: &Node) -> Option<&Node> {
    let (source, action) = accessed(value.unwrapped())?;
    (action == Action::Read
        && !is_scalar(source)
        && source.unwrapped().kind != Kind::ExtVectorElementExpr)
        .then_some(source)
}

pub(super) fn instrument<'a, 'b>(body: Body<'a, 'b>, promises: &'b [Promise]) -> Instrumented {
    let (function, survey) = (body.function, body.survey);
    let (mut escaping, mut subscripted) = (HashSet::new(), HashSet::new());
    function.body.walk(&mut |node| {
        subscripted.extend(
            node.inner.first().filter(|_| node.kind == Kind::ArraySubscriptExpr).map(|it| &it.id),
        );
        let operand =
            node.inner.first().filter(|_| node.takes_address() && !subscripted.contains(&node.id));
        if let Some(Root::Variable(variable)) = operand.map(|it| Place::of(it, survey).root) {
            escaping.extend(variable.named().map(|it| &*it.id));
        }
    });
    let has_locks = ["mem_fence", "xchg"].iter().any(|word| survey.text.all.contains(word));
    let ((scalars, ignored), variables) =
        (Default::default(), survey.variables.within(&function.node.span));
    let offsets = variables.iter().map(|it| (&*it.node.id, it.scope.start)).collect();
    let mut tracking =
        Tracking { body, promises, escaping, scalars, ignored, offsets, target: "", has_locks };
    tracking.body.result.prologue += "FPGART_ORIGINS ";
    variables.iter().for_each(|variable| tracking.declare(variable));
    tracking.visit(function.body);
    for variable in variables {
        tracking.start_life(variable);
    }
    tracking.body.result
}

impl<'a> Tracking<'a, '_> {
    fn insert(&mut self, offset: usize, text: impl Into<String>) {
        self.body.result.edits.insert(offset, text);
    }

    /// Puts a macro around a node, and has `inside` deal with the node itself.
    fn wrap(
        &mut self,
        node: &'a Node,
        opening: impl Into<String>,
        inside: impl FnOnce(&mut Self, &'a Node),
    ) {
        self.insert(node.span.start, opening);
        inside(self, node);
        self.insert(node.span.end, ")");
    }

    fn wrap_if_it_reads(&mut self, node: &'a Node, opening: impl Into<String>) {
        if reads(node) {
            self.wrap(node, opening, Self::visit);
        }
    }

    fn twin(&self, variable: &Node) -> String {
        format!("fpgart_origin_{}", self.offsets.get(&*variable.id).unwrap_or(&0))
    }

    fn children(&mut self, node: &'a Node) {
        node.children().for_each(|child| self.visit(child));
    }

    fn declare(&mut self, variable: &Variable<'a>) {
        let (node, name) = (variable.node, variable.node.type_name.desugared());
        let is_opaque = node.type_name.is_image_or_sampler()
            || name.contains("event_t")
            || node.name.is_empty();
        if variable.space == Space::Local {
            return;
        } else if variable.space != Space::Private
            || is_opaque
            || self.body.is_static(node)
            || self.body.channels.contains(&*node.id)
        {
            self.ignored.insert(&node.id);
            return;
        } else if is_scalar(node) && !self.escaping.contains(&*node.id) {
            self.scalars.insert(&node.id);
        }
        let position =
            self.body.function.node.all(Kind::ParmVarDecl).position(|it| it.id == node.id);
        let given =
            position.map_or("0".into(), |position| format!("FPGART_GIVEN({})", position + 1));
        let twin = self.twin(node);
        let _ = write!(self.body.result.prologue, "ulong {twin} = {given}; ");
    }

    /// A variable starts anew each time that its declaration is reached.
    fn start_life(&mut self, variable: &Variable<'a>) {
        let (node, is_parameter) = (variable.node, variable.node.kind == Kind::ParmVarDecl);
        if variable.space != Space::Private || self.ignored.contains(&*node.id) {
            return;
        }
        let value = node.inner.first().filter(|_| !node.init.is_empty());
        let origin = match value {
            _ if is_parameter => self.twin(node),
            Some(value) if reads(value) && value.kind != Kind::InitListExpr => self.twin(node),
            Some(_) => "0".into(),
            None => "FPGART_NEVER_SET".into(),
        };
        let code = if self.scalars.contains(&*node.id) {
            if origin == self.twin(node) {
                return;
            }
            format!("{} = {origin}", self.twin(node))
        } else {
            let site = Site {
                name: node.name.clone(),
                escapes: self.escaping.contains(&*node.id),
                ..Site::default()
            };
            let (site, copies) =
                (self.body.site(&node.name_span, site), value.and_then(copied).is_some());
            format!("FPGART_DECLARE({site}, {}, {origin}, {copies})", node.name)
        };
        match is_parameter {
            true => self.body.result.prologue += &format!("{code}; "),
            false => after_declarator(
                variable,
                ("declared", &code),
                self.body.survey.text,
                &mut self.body.result.edits,
            ),
        }
    }

    fn visit(&mut self, node: &'a Node) {
        let parts = &node.inner[..];
        if self.body.is_static(node) {
            return;
        } else if let Some((place, action)) = accessed(node) {
            return self.access(node, place, action, false);
        }
        match (node.kind, &*node.opcode, parts) {
            (Kind::VarDecl, _, [value, ..]) if !node.init.is_empty() => match value.kind {
                Kind::InitListExpr => self.visit(value),
                _ if !reads(value) || self.ignored.contains(&*node.id) => self.visit(value),
                _ => self.wrap(value, format!("FPGART_SET({}, 0, ", self.twin(node)), Self::value),
            },
            (Kind::IfStmt, _, [condition, branches @ ..]) => {
                self.branch(node, condition);
                branches.iter().for_each(|branch| self.visit(branch));
            }
            (Kind::SwitchStmt | Kind::WhileStmt, _, [condition, body])
            | (Kind::DoStmt, _, [body, condition]) => {
                self.promise(node, body);
                self.use_as("a condition", condition);
                self.visit(body);
            }
            (Kind::ForStmt, _, [start, _, condition, step, body]) => {
                if let Some(moves) = self.as_moves(node) {
                    let end = self.body.survey.text.statement_end(&node.span);
                    return self.body.result.edits.replace(node.span.start..end, moves);
                }
                self.promise(node, body);
                self.use_as("a condition", condition);
                [start, step, body].into_iter().for_each(|part| self.visit(part));
            }
            (Kind::ReturnStmt, _, [value]) => {
                self.wrap_if_it_reads(value, "FPGART_INTO(fpgart_result, ")
            }
            (Kind::CallExpr | Kind::ChooseExpr, ..) => self.call(node),
            (Kind::BinaryOperator, ",", [left, right]) => {
                self.wrap_if_it_reads(left, "FPGART_APART(");
                self.visit(right);
            }
            (Kind::BinaryOperator, "*" | "&" | "&&" | "||", [left, right])
                if is_scalar(node) && reads(left) && reads(right) =>
            {
                let name = match &*node.opcode {
                    "&&" => "AND",
                    "||" => "OR",
                    _ => "PRODUCT",
                };
                self.wrap(node, format!("FPGART_{name}("), |this, _| this.operands([left, right]));
            }
            // Bits are shifted into a variable until none is left of what it first held.
            (Kind::BinaryOperator, "<<" | ">>" | "&", [left, right])
                if self.body.survey.text.at(&left.bare().span) == self.target =>
            {
                self.wrap_if_it_reads(left, "FPGART_APART(");
                self.visit(right);
            }
            (Kind::ConditionalOperator, _, [condition, first, second])
                if condition.type_name.lanes().is_some() =>
            {
                self.wrap(node, "FPGART_EITHER(", |this, _| {
                    this.visit(condition);
                    this.operands([first, second]);
                });
            }
            (Kind::BinaryOperator, _, [left, right]) => {
                self.visit(left);
                self.operand(node, right);
            }
            _ => self.children(node),
        }
    }

    /// A loop that shifts long arrays, as one move of each. To follow every element through it would
    /// take hundreds of times as long.
    fn as_moves(&mut self, node: &'a Node) -> Option<String> {
        // An `ivdep` pragma is checked element by element.
        let span = &self.body.function.body.span;
        let tokens = [span.start, span.end - 1].map(|at| self.body.survey.text.index(at));
        if self.promises.iter().any(|it| (tokens[0]..=tokens[1]).contains(&it.token)) {
            return None;
        }
        let (variables, mut moves) = (self.body.survey.variables.within(span), String::new());
        for Shift { array, changed, distance } in shifts_in(node, &self.body)? {
            let variable = variables.iter().find(|it| it.node.id == array)?;
            let is_followed = variable.space == Space::Private && !self.ignored.contains(array);
            if !is_followed || variable.bytes < LEAST_BYTES {
                return None;
            }
            let (site, name) = (self.body.site(&node.span, Site::default()), &variable.node.name);
            let (first, count) = (changed.0, changed.1 - changed.0 + 1);
            let _ = write!(moves, "FPGART_MOVE({site}, {name}, {first}, {count}, {distance}) ");
        }
        Some(format!("{{ {moves}}}"))
    }

    /// The right side of an operator, which may be a divisor.
    fn operand(&mut self, operator: &'a Node, operand: &'a Node) {
        match divisor(operator).filter(|it| !self.body.ranges.is_constant(it)) {
            Some(_) => {
                let site = self.body.site(&operand.span, Site::default());
                self.wrap(operand, divisor_opening(site, operand), Self::visit);
            }
            None => self.visit(operand),
        }
    }

    /// Gives each its own origin, in `fpgart_passed`.
    fn operands(&mut self, operands: impl IntoIterator<Item = &'a Node>) {
        for (position, operand) in (1..).zip(operands) {
            match self.body.is_channel(operand) {
                true => self.visit(operand),
                false => self
                    .wrap_if_it_reads(operand, format!("FPGART_INTO(&fpgart_passed[{position}], ")),
            }
        }
    }

    fn use_as(&mut self, what: &str, node: &'a Node) {
        if reads(node) {
            let site = self.body.site(&node.span, Site { name: what.into(), ..Site::default() });
            self.wrap(node, format!("FPGART_USE({site}, "), Self::visit);
        }
    }

    /// An `if` that only sets scalars is a choice between values, which are then undefined if its
    /// condition is.
    fn branch(&mut self, node: &'a Node, condition: &'a Node) {
        let (mut twins, mut has_other_effect) = (BTreeSet::new(), false);
        for branch in &node.inner[1..] {
            branch.walk(&mut |part| match part.target().map(Node::named) {
                Some(Some(variable)) if self.scalars.contains(&*variable.id) => {
                    _ = twins.insert(self.twin(variable))
                }
                Some(_) => has_other_effect = true,
                None => {
                    let is_pure = self.body.survey.built_in(part).is_some_and(|name| {
                        name != "printf"
                            && !is_in(BARRIERS, name)
                            && !part.inner[1..].iter().any(|it| it.type_name.is_pointer())
                    });
                    let jumps = matches!(
                        part.kind,
                        Kind::ReturnStmt
                            | Kind::BreakStmt
                            | Kind::ContinueStmt
                            | Kind::GotoStmt
                            | Kind::LabelStmt
                            | Kind::CaseStmt
                            | Kind::DefaultStmt
                    );
                    has_other_effect |= jumps
                        || part.is_loop()
                        || part.kind == Kind::ChooseExpr
                        || (part.kind == Kind::CallExpr && !is_pure);
                }
            });
        }
        if has_other_effect || !reads(condition) {
            return self.use_as("a condition", condition);
        }
        let merges = String::from_iter(
            twins.iter().map(|twin| format!(", FPGART_MERGE({twin}, fpgart_choice)")),
        );
        self.insert(node.span.start, format!("for (ulong fpgart_choice = 0, fpgart_once = 1; fpgart_once; fpgart_once = 0{merges}) "));
        self.wrap(condition, "FPGART_INTO(&fpgart_choice, ", Self::visit);
    }

    fn promise(&mut self, node: &'a Node, body: &'a Node) {
        // A jump out of the loop would leave it open.
        if body.has(Kind::ReturnStmt) || body.has(Kind::GotoStmt) {
            return;
        }
        let token = self.body.survey.text.index(node.span.start);
        for Promise { array, distance, .. } in self.promises.iter().filter(|it| it.token == token) {
            let site = self.body.site(
                &node.span,
                Site { name: array.clone(), bound: *distance, ..Site::default() },
            );
            self.insert(node.span.start, format!("FPGART_LOOP({site}) "));
            self.insert(body.span.start, format!("FPGART_NEXT_PASS({site}) "));
        }
    }
}
