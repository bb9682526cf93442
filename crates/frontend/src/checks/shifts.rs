//! Shift registers that cost the same at any length.
//!
//! On a chip, a loop that moves every element of an array one place on takes no time. Here the array
//! becomes a window onto twice the room, and the loop moves that window. Only when the window comes
//! to the end of its room are the elements copied, back to the other end.

use std::collections::BTreeMap;

use super::terms::Interval;
use super::{Body, Space};
use crate::ast::{Kind, Node};
use crate::variables::bounds;

/// A shorter one stays in registers.
pub(super) const LEAST_BYTES: u64 = 128;

/// One statement of a loop, which does `array[i] = array[i + distance]` for each `i` in `changed`.
pub(super) struct Shift<'a> {
    pub array: &'a str,
    pub changed: Interval,
    pub distance: i128,
}

fn constant(node: &Node, body: &Body<'_, '_>) -> Option<i128> {
    let Interval(least, greatest) = body.ranges.interval(body.ranges.value(node)?.term);
    (least == greatest && body.ranges.is_constant(node)).then_some(least)
}

/// The counter of a loop with constant bounds and steps of one, its values, and whether they rise.
pub(super) fn passes<'a>(node: &'a Node, body: &Body<'_, '_>) -> Option<(&'a str, Interval, bool)> {
    let (Kind::ForStmt, [start, _, condition, step, _]) = (node.kind, &node.inner[..]) else {
        return None;
    };
    let ([counter], [compared, limit]) = (&start.inner[..], &condition.bare().inner[..]) else {
        return None;
    };
    let is_counter = |it: &Node| it.named().is_some_and(|named| named.id == counter.id);
    let (first, limit) = (constant(counter.inner.first()?, body)?, constant(limit, body)?);
    let (values, rises) = match (&*condition.bare().opcode, &*step.opcode) {
        ("<", "++") => (Interval(first, limit - 1), true),
        ("<=", "++") => (Interval(first, limit), true),
        (">", "--") => (Interval(limit + 1, first), false),
        (">=", "--") => (Interval(limit, first), false),
        _ => return None,
    };
    // The counter must not wrap around, neither in its own type nor in that of the comparison.
    let with_last =
        if rises { Interval(values.0, values.1 + 1) } else { Interval(values.0 - 1, values.1) };
    let fits = [counter, compared]
        .into_iter()
        .all(|it| super::ranges::range_of(it).is_some_and(|range| with_last.is_within(range)));
    (fits && is_counter(compared) && step.target().is_some_and(is_counter)).then_some((
        &counter.id,
        values,
        rises,
    ))
}

/// For `array[counter + offset]`, the array's declaration and the offset.
fn element<'a>(node: &'a Node, counter: &str, body: &Body<'_, '_>) -> Option<(&'a Node, i128)> {
    let (Kind::ArraySubscriptExpr, [array, index]) = (node.bare().kind, &node.bare().inner[..])
    else {
        return None;
    };
    let is_counter = |it: &Node| it.named().is_some_and(|named| named.id == counter);
    let offset = match (&*index.bare().opcode, &index.bare().inner[..]) {
        ("+", [left, right]) if is_counter(left) => constant(right, body)?,
        ("-", [left, right]) if is_counter(left) => -constant(right, body)?,
        _ => is_counter(index).then_some(0)?,
    };
    Some((array.named()?, offset))
}

/// All the statements of a loop, if each shifts most of another long array.
pub(super) fn shifts_in<'a>(node: &'a Node, body: &Body<'_, '_>) -> Option<Vec<Shift<'a>>> {
    let ((counter, values, rises), inner) = (passes(node, body)?, node.inner.last()?);
    let mut shifts = Vec::<Shift<'_>>::new();
    for statement in if inner.kind == Kind::CompoundStmt {
        &inner.inner[..]
    } else {
        std::slice::from_ref(inner)
    } {
        let ("=", [to, from]) = (&*statement.opcode, &statement.inner[..]) else { return None };
        let ((array, to), (source, from)) =
            (element(to, counter, body)?, element(from, counter, body)?);
        let length = i128::from((*bounds(array.type_name.desugared()).first()?)?);
        let stays_inside = [to, from]
            .iter()
            .all(|it| Interval(values.0 + it, values.1 + it).is_within(Interval(0, length - 1)));
        // The other way round, the loop would copy one element to all places.
        let is_shift = array.id == source.id && from != to && (from > to) == rises;
        if !is_shift
            || !stays_inside
            || 4 * (values.1 - values.0 + 1) < 3 * length
            || shifts.iter().any(|it| it.array == array.id)
        {
            return None;
        }
        shifts.push(Shift {
            array: &array.id,
            changed: Interval(values.0 + to, values.1 + to),
            distance: from - to,
        });
    }
    Some(shifts)
}

/// Whether a pointer into an array could be kept while its window moves.
fn escapes(array: &str, body: &Body<'_, '_>) -> bool {
    let names = |node: &Node| {
        node.any(&|part| part.referenced_decl.as_ref().is_some_and(|it| it.id == array))
    };
    let leaks = |parent: &Node| {
        let is_harmless = parent.kind == Kind::ArraySubscriptExpr
            || (parent.kind == Kind::CallExpr && body.survey.built_in(parent).is_some());
        !is_harmless && parent.children().any(|child| child.takes_address() && names(child))
    };
    body.function.body.any(&leaks)
}

/// Returns the ids of the loops that it has replaced.
pub(super) fn replace<'a>(body: &mut Body<'a, '_>) -> Vec<&'a str> {
    let (function, survey, text) = (body.function, body.survey, body.survey.text);
    // A barrier saves variables by name. A poller is known to be idle only if its state repeats.
    if function.facts.has_barrier || function.facts.polls || function.body.has(Kind::GotoStmt) {
        return Vec::new();
    }
    let suits = |shift: &Shift<'_>| {
        let variable = survey
            .variables
            .within(&function.body.span)
            .iter()
            .find(|it| it.node.id == shift.array)?;
        let is_plain = variable.space == Space::Private && variable.node.storage_class.is_empty();
        let is_in_block = function.body.any(&|it| {
            it.kind == Kind::CompoundStmt
                && it.all(Kind::CaseStmt).count() == 0
                && it.inner.iter().any(|it| variable.statement.is_some_and(|own| own.id == it.id))
        });
        (is_plain && is_in_block && variable.bytes >= LEAST_BYTES && !escapes(shift.array, body))
            .then_some(variable)
    };
    let (mut loops, mut windows) = (Vec::new(), BTreeMap::new());
    function.body.walk(&mut |node| {
        let Some(shifts) = shifts_in(node, body) else { return };
        let Some(variables) = shifts.iter().map(suits).collect::<Option<Vec<_>>>() else { return };
        let moves =
            shifts.iter().zip(&variables).map(|(Shift { changed, distance, .. }, variable)| {
                format!(
                    "FPGART_SHIFT({}, {}, {}, {distance}) ",
                    variable.scope.start,
                    changed.0,
                    changed.1 + 1
                )
            });
        loops.push((node, format!("{{ {}}}", String::from_iter(moves))));
        windows.extend(variables.into_iter().map(|it| (it.scope.start, it)));
    });
    let edits = &mut body.result.edits;
    for (number, variable) in windows {
        let declared = variable.statement.map_or(0, |it| it.span.end);
        // It goes before the semicolon, since other edits may stand at the next statement's start.
        edits.insert(declared - 1, format!("; FPGART_WINDOW({number}, {})", variable.node.name));
        for mention in
            survey.variables.mentions(variable, text).into_iter().filter(|it| it.start >= declared)
        {
            edits.replace(mention, format!("(*fpgart_window_{number})"));
        }
    }
    for (node, moves) in &loops {
        edits.replace(node.span.start..text.statement_end(&node.span), moves);
    }
    loops.into_iter().map(|(node, _)| &*node.id).collect()
}
