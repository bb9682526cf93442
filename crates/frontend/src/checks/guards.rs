//! The checks that are always on: no access leaves its buffer or its variable, and no integer is
//! divided by zero. `guards.cl` has their macros.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt::Write;

use super::access::{
    Action, Passed, Place, Root, accessed, divisor, first_name, is_group_copy, pointee,
};
use super::proof::{Claim, Condition};
use super::terms::{Interval, Operator, Term};
use super::{Body, Instrumented, Level, PROVED, Site, Space, shifts, unroll, unset_variables};
use crate::ast::{Kind, Node};
use crate::operation::Call;
use crate::text::Edits;

/// A longer kernel is not compiled twice. It also spends little of its time on such checks.
const MOST_BYTES_FOR_TWO_COPIES: usize = 8000;

struct Guards<'a, 'b> {
    body: Body<'a, 'b>,
    /// Whether this is the copy for launches at which the conditions hold.
    assumes_conditions: bool,
    /// What must hold at a launch for some of the checks so far to be needless.
    conditions: Vec<Claim>,
    /// Whether there are checks beside those.
    has_others: bool,
    /// The parameters whose regions the checks use.
    regions: BTreeSet<usize>,
    /// The ids of the loops that `shifts` has replaced.
    shifts: Vec<&'a str>,
    /// The loops of this copy that have no check in them, the inner ones first.
    plain_loops: Vec<&'a Node>,
}

pub(super) fn instrument(mut body: Body<'_, '_>, level: Level, room: &Cell<u64>) -> Instrumented {
    let (function, survey) = (body.function, body.survey);
    // Only the engine can tell which kernel has crashed.
    let may_crash = unset_variables(function, survey).any(|it| it.node.type_name.is_pointer())
        || function.body.any(&|node| {
            ["IntegralToPointer", "NullToPointer"].contains(&&*node.cast_kind)
                || node.kind == Kind::GCCAsmStmt
                || survey.built_in(node).is_some_and(|name| name.starts_with("__builtin_"))
        });
    let shifts = shifts::replace(&mut body);
    let (needs_engine, shift_edits) = (may_crash || !shifts.is_empty(), body.result.edits.clone());
    let (conditions, regions, plain_loops, assumes_conditions, has_others) = Default::default();
    let mut guards =
        Guards { body, assumes_conditions, conditions, has_others, regions, shifts, plain_loops };
    let mut result = guards.run(level);
    result.has_checks |= needs_engine;
    result.needs_engine = needs_engine || guards.has_others;
    if !guards.conditions.is_empty() {
        result.proof = Some(guards.body.ranges.proof(&guards.conditions));
        if function.body.span.len() <= MOST_BYTES_FOR_TWO_COPIES {
            (guards.assumes_conditions, guards.body.result.edits) = (true, shift_edits);
            result.proved = Some(Box::new(Instrumented { suffix: PROVED, ..guards.run(level) }));
        }
    }
    // Most launches take the last copy, so only that one is worth the compiler's time.
    let mut pragmas = Edits::default();
    for node in &guards.plain_loops {
        pragmas
            .insert(node.span.start, unroll::pragma(node, &guards.body, room).unwrap_or_default());
    }
    match &mut result.proved {
        Some(proved) => proved.edits.add(&pragmas),
        None => result.edits.add(&pragmas),
    }
    Instrumented { pragmas, ..result }
}

impl<'a> Guards<'a, '_> {
    fn run(&mut self, level: Level) -> Instrumented {
        let Body { function, survey, is_entry, .. } = self.body;
        self.plain_loops.clear();
        match level {
            Level::None => function.body.walk(&mut |node| self.note_loop(node)),
            _ => self.visit(function.body),
        }
        let (mut result, regions) =
            (std::mem::take(&mut self.body.result), std::mem::take(&mut self.regions));
        for (index, parameter) in
            function.node.all(Kind::ParmVarDecl).enumerate().filter(|it| regions.contains(&it.0))
        {
            let region = match (is_entry, survey.variables.space_of(pointee(parameter))) {
                (true, _) => format!("FPGART_REGIONS[{index}]"),
                (false, space) => {
                    format!("FPGART_REGION_OF({}, {})", parameter.name, space == Space::Constant)
                }
            };
            let _ =
                write!(result.prologue, "const fpgart_region fpgart_region_{index} = {region}; ");
        }
        result
    }

    fn insert(&mut self, offset: usize, text: impl Into<String>) {
        self.body.result.edits.insert(offset, text);
    }

    fn note_loop(&mut self, node: &'a Node) {
        let has_shift = || node.any(&|part| self.shifts.contains(&&*part.id));
        if node.kind == Kind::ForStmt && !has_shift() {
            self.plain_loops.push(node);
        }
    }

    fn children(&mut self, node: &'a Node) {
        node.children().for_each(|child| self.visit(child));
    }

    /// Whether something is known to hold already. If not, a launch may yet show that it does.
    fn is_proved(&mut self, term: Option<usize>, at: &Node, condition: Condition) -> bool {
        if term.is_some_and(|term| condition.holds(self.body.ranges.interval(term), None)) {
            return true;
        }
        match term
            .filter(|_| self.body.is_entry)
            .and_then(|it| self.body.ranges.claim(it, at, condition))
        {
            Some(_) if self.assumes_conditions => return true,
            Some(claim) => self.conditions.push(claim),
            None => self.has_others = true,
        }
        false
    }

    fn term(&self, node: &Node) -> Option<usize> {
        self.body.ranges.value(node).filter(|it| it.buffer.is_none()).map(|it| it.term)
    }

    fn visit(&mut self, node: &'a Node) {
        let survey = self.body.survey;
        if self.body.is_static(node) || self.shifts.contains(&&*node.id) {
            return;
        }
        let (target, passed) = (accessed(node), Passed::by(node, survey));
        if is_group_copy(node, survey) {
            return self.group_copy(node);
        }
        let sites = self.body.sites.len();
        let operands =
            Call::of(node, survey.text).map(|it| [it.channel].into_iter().chain(it.value));
        for child in operands.map_or_else(|| Vec::from_iter(node.children()), Vec::from_iter) {
            let is_it = |other: &Node| std::ptr::eq(other, child);
            match (target, &passed) {
                (Some((place, action)), _) if is_it(place) => self.place(place, action),
                (_, Some(passed)) if is_it(passed.pointer) => self.passed(passed),
                (_, Some(Passed { offset: Some((offset, _)), .. })) if is_it(offset) => {}
                _ if divisor(node).is_some_and(is_it) => self.divisor(child),
                _ => self.visit(child),
            }
        }
        if self.body.sites.len() == sites {
            self.note_loop(node);
        }
    }

    fn divisor(&mut self, divisor: &'a Node) {
        let term = self.term(divisor);
        let is_zero = term.is_some_and(|it| self.body.ranges.interval(it) == Interval(0, 0));
        if (self.body.ranges.is_constant(divisor) && !is_zero)
            || self.is_proved(term, divisor, Condition::SafeDivisor)
        {
            return self.visit(divisor);
        }
        let site = self.body.site(&divisor.span, Site::default());
        self.insert(divisor.span.start, divisor_opening(site, divisor));
        self.visit(divisor);
        self.insert(divisor.span.end, ")");
    }

    fn place(&mut self, whole: &'a Node, action: Action) {
        if self.body.is_channel(whole) {
            return self.children(whole);
        }
        let place = Place::of(whole, self.body.survey);
        let site =
            Site { name: place.name().into(), action, space: place.space, ..Site::default() };
        let mut unproved = Vec::new();
        if !matches!(place.root, Root::Temporary(_)) {
            for &(index, bound, _) in &place.subscripts {
                if !self.is_proved(
                    self.term(index),
                    index,
                    Condition::Within(Interval(0, i128::from(bound) - 1)),
                ) {
                    unproved.push(index);
                }
            }
        }
        let span = &place.object.span;
        let opening = match place.root {
            Root::Variable(_) if !unproved.is_empty() => {
                let site = self.body.site(span, Site { is_variable: true, ..site });
                Some(format!("FPGART_IN_VARIABLE({site}, {}, ", action != Action::Read))
            }
            // A pointer to one private variable is the usual way to return a result.
            Root::Pointer { pointer, index: None }
                if place.space == Space::Private
                    && pointer.named().is_some()
                    && unproved.is_empty() =>
            {
                None
            }
            Root::Pointer { pointer, index } => {
                let zero = self.body.ranges.number(0);
                // A member's subscript can lead out of the element that the pointer is proved for.
                let is_whole = unproved.is_empty() || !self.assumes_conditions;
                self.pointer(
                    pointer,
                    index.map_or(Some(zero), |it| self.term(it)).filter(|_| is_whole),
                    1,
                    site,
                )
            }
            _ => None,
        };
        if let Some(opening) = &opening {
            self.insert(span.start, place.before(opening, self.body.packs));
        }
        match place.root {
            Root::Variable(variable) if opening.is_some() => {
                self.insert(variable.span.start, "FPGART_VARIABLE(");
                self.insert(variable.span.end, ")");
            }
            Root::Variable(_) => {}
            Root::Pointer { pointer, index } => {
                [pointer].into_iter().chain(index).for_each(|it| self.visit(it))
            }
            Root::Temporary(node) => self.visit(node),
        }
        for &(index, bound, _) in &place.subscripts {
            let is_checked = matches!(place.root, Root::Variable(_))
                && unproved.iter().any(|it| it.id == index.id);
            self.insert(
                index.span.start,
                if is_checked { format!("FPGART_SUBSCRIPT({bound}, ") } else { String::new() },
            );
            self.visit(index);
            self.insert(index.span.end, if is_checked { ")" } else { "" });
        }
        self.insert(span.end, if opening.is_some() { "))))" } else { "" });
        place.lane_indices.iter().for_each(|index| self.visit(index));
    }

    /// The start of the macro that checks `count` elements, the first of which is `pointer[index]`.
    /// It is `None` if they need no check.
    fn pointer(
        &mut self,
        pointer: &'a Node,
        index: Option<usize>,
        count: u32,
        site: Site,
    ) -> Option<String> {
        let Body { survey, ranges, origins, is_entry, .. } = &mut self.body;
        let (origin, space, writes) =
            (origins.of_pointer(pointer, survey), site.space, site.action != Action::Read);
        let start = ranges.value(pointer).and_then(|it| Some((it.buffer?, it.term))).zip(index);
        // An array's size does not show in the name that is left of a pointer to it.
        let start = start
            .filter(|_| space != Space::Local && !pointer.type_name.desugared().contains("(*"));
        let (mut term, mut argument) = (None, 0);
        if let Some(((buffer, start), index)) = start {
            let (first, rest) = (
                ranges.push(Term::Binary(Operator::Add, start, index)),
                Interval(0, i128::from(count) - 1),
            );
            let rest = ranges.push(Term::Between(rest));
            (term, argument) =
                (Some(ranges.push(Term::Binary(Operator::Add, first, rest))), buffer);
        }
        let element_bytes = survey.variables.bytes_of(pointee(pointer));
        let site = Site { argument: origin.filter(|_| *is_entry), ..site };
        if self.is_proved(term, pointer, Condition::InBuffer { argument, element_bytes }) {
            return None;
        }
        let site = self.body.site(&pointer.span, site);
        Some(match origin {
            _ if space == Space::Private => {
                self.body.result.wants_inlining = true;
                format!("FPGART_IN_OBJECT({site}, {writes}, {count}, ")
            }
            Some(parameter) => {
                self.regions.insert(parameter);
                format!("FPGART_IN_REGION({site}, fpgart_region_{parameter}, {count}, ")
            }
            None => format!("FPGART_IN_ANY_REGION({site}, {}, {count}, ", space == Space::Constant),
        })
    }

    fn passed(&mut self, &Passed { pointer, action, count, offset }: &Passed<'a>) {
        let space = self.body.survey.variables.space_of(pointee(pointer));
        let is_variable = pointer.bare().opcode == "&" && pointer.bare().inner[0].named().is_some();
        if offset.is_none()
            && (is_variable || (space == Space::Private && pointer.named().is_some()))
        {
            return;
        }
        let index = match offset {
            Some((offset, stride)) => self.term(offset).map(|offset| {
                let stride = self.body.ranges.number(stride.into());
                self.body.ranges.push(Term::Binary(Operator::Multiply, offset, stride))
            }),
            None => Some(self.body.ranges.number(0)),
        };
        let site = Site { name: first_name(pointer).into(), action, space, ..Site::default() };
        let Some(opening) = self.pointer(pointer, index, count, site) else {
            return offset
                .map(|it| it.0)
                .into_iter()
                .chain([pointer])
                .for_each(|it| self.visit(it));
        };
        match offset {
            Some((offset, stride)) => {
                self.insert(offset.span.start, format!("0, {opening}FPGART_OFFSET({stride}, ("));
                self.visit(offset);
                self.insert(offset.span.end, ")");
            }
            None => self.insert(pointer.span.start, opening + "("),
        }
        self.visit(pointer);
        self.insert(pointer.span.end, "))");
    }

    fn group_copy(&mut self, call: &'a Node) {
        self.has_others = true;
        let opening = group_copy_opening(&mut self.body, call);
        self.insert(call.span.start, opening);
        self.children(call);
        self.insert(call.span.end, "; })");
    }
}

pub(super) fn divisor_opening(site: usize, divisor: &Node) -> String {
    let is_vector = divisor.type_name.lanes().is_some() && divisor.cast_kind != "VectorSplat";
    format!("FPGART_DIVISOR({site}, {}, ", if is_vector { "any" } else { "" })
}

/// The copy's macro finds its two sites in `fpgart_site`: the write's, and next the read's.
pub(super) fn group_copy_opening(body: &mut Body<'_, '_>, call: &Node) -> String {
    let first = body.sites.len();
    for (pointer, action) in call.inner.iter().skip(1).zip([Action::Write, Action::Read]) {
        let space = body.survey.variables.space_of(pointee(pointer));
        let argument = body.origins.of_pointer(pointer, body.survey).filter(|_| body.is_entry);
        body.site(
            &pointer.span,
            Site { name: first_name(pointer).into(), action, space, argument, ..Site::default() },
        );
    }
    format!("({{ enum {{ fpgart_site = {first} }}; ")
}
