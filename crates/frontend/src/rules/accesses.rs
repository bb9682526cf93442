//! Which kernel uses which channel, down to the element of an array.
//!
//! Hardware wires each call to one FIFO, after it has made the copies of a kernel, inlined its
//! functions and unrolled its loops. So this goes through each copy as a run would, with only
//! those values that are known beforehand. It takes both ways at a condition that it cannot decide.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Design;
use super::constants::{Bindings, Constants, apply, changed, initializer};
use crate::ast::{Kind, Node};
use crate::dialect::is_in;
use crate::operation::{Call, Operation};

/// After this many nodes of a kernel, counters and compute ids count as not known.
const MOST_STEPS: usize = 200_000;
const MOST_PASSES: usize = 4096;
const MOST_COPIES: i64 = 4096;

/// Whether the hardware has a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Never,
    Perhaps,
    Surely,
}

pub(super) struct Access<'a> {
    /// An index into the survey's functions.
    pub kernel: usize,
    /// Which copy of a replicated kernel.
    pub copy: i64,
    pub call: &'a Node,
    pub operation: Operation,
    pub element: Element,
    pub reach: Reach,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Element {
    pub channel: usize,
    pub subscripts: Vec<Option<i64>>,
    /// Whether those are constant expressions, which a compiler sees before it optimises.
    pub is_fixed: bool,
}

impl Access<'_> {
    /// Whether a compiler is certain to take it for a use of this one FIFO.
    pub fn is_certain(&self) -> bool {
        self.element.is_fixed || self.is_wired()
    }

    /// Whether the hardware is certain to have it.
    pub fn is_wired(&self) -> bool {
        self.reach == Reach::Surely && !self.element.subscripts.contains(&None)
    }
}

struct Walker<'a, 'd> {
    design: &'d Design<'a>,
    constants: Constants<'a>,
    /// The ids of the nodes that have a use of a channel or a jump in them.
    matter: HashSet<&'a str>,
    /// The variables on which a subscript may depend. Only loops that count those are unrolled.
    selectors: HashSet<&'a str>,
    bindings: Bindings<'a>,
    /// What the parameters that are channels stand for.
    parameters: HashMap<&'a str, Element>,
    at: (usize, i64),
    /// After a jump, the rest of a function may be passed over.
    has_jumped: bool,
    steps: usize,
    found: BTreeMap<((usize, i64), usize, Element, Reach), Access<'a>>,
}

pub(super) fn of<'a>(design: &Design<'a>) -> Vec<Access<'a>> {
    if design.channels.all.is_empty() {
        return Vec::new();
    }
    let constants = Constants::of(&design.parsed.text, &design.parsed.declarations);
    let (matter, selectors, bindings, parameters, at, has_jumped, steps, found) =
        Default::default();
    let mut walker = Walker {
        design,
        constants,
        matter,
        selectors,
        bindings,
        parameters,
        at,
        has_jumped,
        steps,
        found,
    };
    design.survey.functions.iter().for_each(|function| _ = walker.prepare(function.body));
    for (index, kernel) in design.kernels() {
        walker.steps = 0;
        let counts = design.numbers(kernel.node, "num_compute_units");
        let counts = counts.filter(|_| design.attribute(kernel.node, "autorun").is_some());
        let [x, y, z] = [0, 1, 2].map(|axis| {
            counts
                .as_ref()
                .and_then(|it| it.get(axis))
                .map_or(1, |&it| it.clamp(1, MOST_COPIES + 1))
        });
        for copy in 0..x * y * z {
            let is_last = copy == MOST_COPIES || walker.steps > MOST_STEPS;
            let compute_id = (!is_last).then_some([copy % x, copy / x % y, copy / x / y]);
            walker.bindings = Bindings { compute_id, ..Bindings::default() };
            (walker.at, walker.has_jumped) = ((index, copy), false);
            walker.walk(kernel.body, Reach::Surely);
            if is_last {
                break;
            }
        }
    }
    walker.found.into_values().collect()
}

impl<'a> Walker<'a, '_> {
    fn is_jump(&self, node: &Node) -> bool {
        matches!(node.kind, Kind::GotoStmt | Kind::ReturnStmt)
            || (node.inner.is_empty()
                && is_in("break continue", self.design.parsed.text.at(&node.span)))
    }

    /// The source's own function that a node calls, if that uses channels.
    fn callee(&self, node: &Node) -> Option<usize> {
        let survey = self.design.survey;
        survey.definition(node).filter(|&index| survey.functions[index].facts.uses_channels)
    }

    /// Fills `matter` and `selectors`, and returns whether the node matters. It goes backwards, so
    /// that a variable is known to be a selector by the time that its initializer comes.
    fn prepare(&mut self, node: &'a Node) -> bool {
        let call = Call::of(node, &self.design.parsed.text).map(|call| call.channel);
        let used = call.or(self.callee(node).map(|_| node));
        if let Some(selecting) =
            used.or(initializer(node).filter(|_| self.selectors.contains(&*node.id)))
        {
            selecting.walk(&mut |part| self.selectors.extend(part.named().map(|it| &*it.id)));
        }
        let mut matters = used.is_some() || self.is_jump(node);
        for child in node.inner.iter().rev().filter(|it| it.kind != Kind::OpaqueValueExpr) {
            matters |= self.prepare(child);
        }
        self.matter.extend(matters.then_some(&*node.id));
        matters
    }

    fn value(&self, node: &Node) -> Option<i64> {
        self.constants.value(node, &self.bindings)
    }

    fn bind(&mut self, variable: &'a Node, value: Option<i64>) {
        match value {
            Some(value) => self.bindings.variables.insert(&variable.id, value),
            None => self.bindings.variables.remove(&*variable.id),
        };
    }

    /// Binds a variable that keeps its first value.
    fn define(&mut self, variable: &'a Node, value: Option<&Node>) {
        let value = value.filter(|_| self.constants.changes(&variable.id) == 0);
        self.bind(variable, value.and_then(|value| self.value(value)));
    }

    fn walk(&mut self, node: &'a Node, reach: Reach) {
        self.steps += 1;
        if node.kind == Kind::DeclStmt {
            node.all(Kind::VarDecl).for_each(|it| self.define(it, initializer(it)));
        }
        if !self.matter.contains(&*node.id) {
            return;
        }
        let reach = if self.has_jumped { reach.min(Reach::Perhaps) } else { reach };
        match (node.kind, &*node.opcode, &node.inner[..]) {
            (Kind::IfStmt | Kind::ConditionalOperator, _, [condition, ways @ ..]) => {
                self.walk(condition, reach);
                for (way, is_taken_if) in ways.iter().zip([true, false]) {
                    self.walk(way, self.under(condition, is_taken_if, reach));
                }
            }
            (_, opcode @ ("&&" | "||"), [left, right]) => {
                self.walk(left, reach);
                self.walk(right, self.under(left, opcode == "&&", reach));
            }
            (Kind::SwitchStmt | Kind::BinaryConditionalOperator, ..) => {
                node.children().for_each(|child| self.walk(child, reach.min(Reach::Perhaps)));
            }
            (Kind::ForStmt, _, [start, _, condition, step, body]) => {
                self.walk(start, reach);
                self.for_loop([start, condition, step, body], reach);
            }
            _ => {
                node.children().for_each(|child| self.walk(child, reach));
                self.call(node, reach);
                self.has_jumped |= reach != Reach::Never && self.is_jump(node);
            }
        }
    }

    /// The reach of what runs only if a condition comes out as `wanted`.
    fn under(&self, condition: &Node, wanted: bool, reach: Reach) -> Reach {
        match self.value(condition).map(|value| value != 0) {
            Some(outcome) if outcome == wanted => reach,
            Some(_) => Reach::Never,
            None => reach.min(Reach::Perhaps),
        }
    }

    fn for_loop(&mut self, parts @ [start, condition, step, body]: [&'a Node; 4], reach: Reach) {
        let counter = start.all(Kind::VarDecl).find(|it| changed(step) == Some(&it.id));
        let counter = counter.filter(|it| self.constants.changes(&it.id) == 1);
        let passes = counter.and_then(|counter| self.passes(counter, parts, reach));
        let passes = passes.unwrap_or(vec![None]);
        let (passes, reach) =
            if passes.is_empty() { (vec![None], Reach::Never) } else { (passes, reach) };
        for value in passes {
            let is_last = value.is_none() || self.steps > MOST_STEPS;
            counter.inspect(|counter| self.bind(counter, value.filter(|_| !is_last)));
            [condition, body, step].into_iter().for_each(|part| self.walk(part, reach));
            if is_last {
                break;
            }
        }
    }

    /// The counter's value in each pass. `None` if they are not known, or of no interest.
    fn passes(
        &mut self,
        counter: &'a Node,
        [_, condition, step, _]: [&'a Node; 4],
        reach: Reach,
    ) -> Option<Vec<Option<i64>>> {
        let (mut value, mut passes) = (self.value(initializer(counter)?)?, Vec::new());
        let is_wanted = reach != Reach::Never && self.selectors.contains(&*counter.id);
        loop {
            self.bind(counter, Some(value));
            if self.value(condition)? == 0 {
                return Some(passes);
            }
            self.steps += 1;
            if !is_wanted || passes.len() == MOST_PASSES || self.steps > MOST_STEPS {
                return None;
            }
            passes.push(Some(value));
            value = match (&*step.opcode, &step.inner[..]) {
                (opcode @ ("++" | "--"), _) => apply(&opcode[1..], value, 1)?,
                ("=", [_, new]) => self.value(new)?,
                (opcode, [_, operand]) => {
                    apply(opcode.strip_suffix('=')?, value, self.value(operand)?)?
                }
                _ => return None,
            };
        }
    }

    fn call(&mut self, call: &'a Node, reach: Reach) {
        if let Some(Call { operation, channel, .. }) = Call::of(call, &self.design.parsed.text) {
            // As with a channel that `?:` picks.
            let Some(element) = self.element(channel) else {
                return self.design.is_incomplete.set(true);
            };
            if element.is_fixed || reach != Reach::Never {
                let (kernel, copy) = self.at;
                let key = (self.at, call.span.start, element.clone(), reach);
                self.found.insert(key, Access { kernel, copy, call, operation, element, reach });
            }
        } else if let Some(index) = self.callee(call) {
            // Calls can multiply with each level. Past the limit, the kernel's uses are not all known.
            if self.steps > 4 * MOST_STEPS {
                return self.design.is_incomplete.set(true);
            }
            let function = &self.design.survey.functions[index];
            for (parameter, argument) in function.node.all(Kind::ParmVarDecl).zip(&call.inner[1..])
            {
                self.define(parameter, Some(argument));
                match self.element(argument) {
                    Some(element) => self.parameters.insert(&parameter.id, element),
                    None => self.parameters.remove(&*parameter.id),
                };
            }
            let had_jumped = self.has_jumped;
            self.walk(function.body, reach);
            self.has_jumped = had_jumped;
        }
    }

    fn element(&self, expression: &Node) -> Option<Element> {
        let node = expression.bare();
        if let (Kind::ArraySubscriptExpr, [array, subscript]) = (node.kind, &node.inner[..]) {
            let mut element = self.element(array)?;
            element.subscripts.push(self.value(subscript));
            element.is_fixed &= self.constants.value(subscript, &Bindings::default()).is_some();
            return Some(element);
        }
        let id = &*node.named()?.id;
        let whole = |&channel| Element { channel, subscripts: Vec::new(), is_fixed: true };
        self.parameters.get(id).cloned().or(self.design.channels.numbers.get(id).map(whole))
    }
}
