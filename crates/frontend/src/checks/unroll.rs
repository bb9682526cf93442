//! Which loops pocl is told to unroll.
//!
//! It unrolls none by itself, and designs for FPGAs are full of short loops over small arrays.
//! Unrolled, those arrays stay in registers. The source's own pragmas are no guide, since a chip
//! has room for far more copies than a compiler has time for.

use std::cell::Cell;

use super::Body;
use super::ranges::assigned;
use super::shifts::passes;
use crate::ast::{Kind, Node};

/// The most nodes of the tree that one loop may become...
const MOST_NODES: u64 = 1200;
/// ...and that all of a design's may add.
pub(super) const MOST_NODES_IN_ALL: u64 = 16_000;

/// The passes of a loop, if they are always the same number.
fn count(node: &Node, body: &Body<'_, '_>) -> Option<u64> {
    let ((counter, values, _), inner) = (passes(node, body)?, node.inner.last()?);
    let may_leave = [Kind::BreakStmt, Kind::ReturnStmt, Kind::GotoStmt, Kind::LabelStmt]
        .into_iter()
        .any(|kind| inner.has(kind));
    let is_steady = !assigned(inner).contains(&counter) && !body.ranges.is_pinned(counter);
    u64::try_from(values.1 - values.0 + 1).ok().filter(|&it| it > 1 && is_steady && !may_leave)
}

/// Its nodes, with all its loops unrolled and all its calls inlined. It is `None` if it has a loop
/// that cannot be, or if they are too many.
fn size(node: &Node, body: &Body<'_, '_>) -> Option<u64> {
    let callee = body.survey.definition(node).map(|index| body.survey.functions[index].body);
    let copies = if body.survey.repeats(node) { count(node, body)? } else { 1 };
    let own = u64::from(!matches!(node.kind, Kind::ImplicitCastExpr | Kind::ParenExpr));
    let once = node.children().chain(callee).try_fold(own, |sum, part| {
        Some(sum + size(part, body)?).filter(|&sum| sum <= MOST_NODES)
    })?;
    once.checked_mul(copies).filter(|&all| all <= MOST_NODES)
}

/// The pragma for a loop that has no check in it. `room` is what the design may still add.
pub(super) fn pragma(node: &Node, body: &Body<'_, '_>, room: &Cell<u64>) -> Option<String> {
    let (count, size) = (count(node, body)?, size(node, body)?);
    let facts = body.survey.facts(node);
    if facts.uses_channels || facts.has_barrier || facts.is_volatile || facts.prints {
        return None;
    }
    room.set(room.get().checked_sub(size - size / count)?);
    Some(format!("_Pragma(\"unroll {count}\") "))
}
