//! Places a directed graph from top to bottom, in layers.
//!
//! An edge has a place of its own in each layer that it passes, and its label takes the first of
//! those. So no label covers another, and no edge runs through a node.

use std::collections::VecDeque;

const GAP: f64 = 14.0;
/// The room for an edge that only passes through a layer.
const PASSAGE: f64 = 4.0;
const ORDERING_ROUNDS: usize = 8;

pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    pub label_width: f64,
}

/// The middle of something, and its layer. Nodes are in the even layers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Point {
    pub x: f64,
    pub layer: usize,
}

pub(super) struct Layout {
    pub nodes: Vec<Point>,
    /// For each edge, from top to bottom, its points between its two nodes. The first is its label's.
    pub edges: Vec<Vec<Point>>,
    pub width: f64,
    pub layers: usize,
}

struct Slot {
    layer: usize,
    width: f64,
    x: f64,
    /// Those above it and those below it.
    neighbours: [Vec<usize>; 2],
}

/// Puts each node before those that it feeds, except where that would close a ring.
fn visit(node: usize, edges: &[Edge], seen: &mut [bool], order: &mut VecDeque<usize>) {
    if !std::mem::replace(&mut seen[node], true) {
        let fed = edges.iter().rev().filter(|edge| edge.from == node);
        fed.for_each(|edge| visit(edge.to, edges, seen, order));
        order.push_front(node);
    }
}

/// Each node goes below all that feed it.
fn layers(count: usize, edges: &[Edge]) -> Vec<usize> {
    let mut nodes: Vec<usize> = (0..count).collect();
    nodes.sort_by_key(|&node| edges.iter().any(|edge| edge.to == node && edge.from != node));
    let (mut seen, mut order) = (vec![false; count], VecDeque::new());
    nodes.into_iter().for_each(|node| visit(node, edges, &mut seen, &mut order));
    let mut layers = vec![None; count];
    for node in order {
        let ends = edges.iter().filter(|edge| edge.from == node || edge.to == node);
        let above = ends.filter_map(|edge| layers[edge.from + edge.to - node]);
        layers[node] = Some(above.max().map_or(0, |layer: usize| layer + 2));
    }
    layers.into_iter().map(Option::unwrap_or_default).collect()
}

/// Moves each slot of a layer towards its neighbours on one side, as far as the others let it.
fn settle(row: &mut [usize], slots: &mut [Slot], side: usize) {
    let wanted = |slot: &Slot, slots: &[Slot]| match &slot.neighbours[side][..] {
        [] => slot.x,
        all => all.iter().map(|&other| slots[other].x).sum::<f64>() / all.len() as f64,
    };
    let mut wishes: Vec<(f64, usize)> =
        row.iter().map(|&it| (wanted(&slots[it], slots), it)).collect();
    wishes.sort_by(|a, b| a.0.total_cmp(&b.0));
    // Slots that would overlap move as one block, to the mean of their wishes. A block has the
    // sum of the left edges that they wish for it, their number, and its width.
    let mut blocks: Vec<(f64, usize, f64)> = Vec::new();
    for &(x, slot) in &wishes {
        let mut block = (x - slots[slot].width / 2.0, 1, slots[slot].width + GAP);
        let overlaps = |last: &mut (f64, usize, f64), next: (f64, usize, f64)| {
            last.0 / last.1 as f64 + last.2 > next.0 / next.1 as f64
        };
        while let Some(last) = blocks.pop_if(|last| overlaps(last, block)) {
            block =
                (last.0 + block.0 - last.2 * block.1 as f64, last.1 + block.1, last.2 + block.2);
        }
        blocks.push(block);
    }
    let mut members = row.iter_mut().zip(wishes);
    for (sum, count, _) in blocks {
        let mut left = sum / count as f64;
        for (place, (_, slot)) in members.by_ref().take(count) {
            (*place, slots[slot].x) = (slot, left + slots[slot].width / 2.0);
            left += slots[slot].width + GAP;
        }
    }
}

pub(super) fn place(node_widths: &[f64], edges: &[Edge]) -> Layout {
    let slot = |layer, width| Slot { layer, width, x: 0.0, neighbours: Default::default() };
    let node_layers = layers(node_widths.len(), edges);
    let mut slots: Vec<Slot> =
        node_layers.iter().zip(node_widths).map(|(&it, &width)| slot(it, width)).collect();
    let mut paths = Vec::new();
    for edge in edges {
        let mut ends = [edge.from, edge.to];
        ends.sort_by_key(|&node| node_layers[node]);
        let ([top, bottom], first) = (ends.map(|node| node_layers[node]), slots.len());
        slots.push(slot(top + 1, edge.label_width));
        slots.extend((top + 2..bottom).map(|layer| slot(layer, PASSAGE)));
        let last = (bottom > top).then_some(ends[1]);
        let chain: Vec<usize> =
            [ends[0]].into_iter().chain(first..slots.len()).chain(last).collect();
        for pair in chain.windows(2) {
            slots[pair[0]].neighbours[1].push(pair[1]);
            slots[pair[1]].neighbours[0].push(pair[0]);
        }
        paths.push(first..slots.len());
    }
    let layers = slots.iter().map(|slot| slot.layer + 1).max().unwrap_or(0);
    let mut rows = vec![Vec::new(); layers];
    slots.iter().enumerate().for_each(|(number, slot)| rows[slot.layer].push(number));
    for _ in 0..ORDERING_ROUNDS {
        rows.iter_mut().rev().for_each(|row| settle(row, &mut slots, 1));
        rows.iter_mut().for_each(|row| settle(row, &mut slots, 0));
    }
    let left = slots.iter().map(|slot| slot.x - slot.width / 2.0).fold(f64::MAX, f64::min) - GAP;
    let right = slots.iter().map(|slot| slot.x + slot.width / 2.0).fold(f64::MIN, f64::max) + GAP;
    let point = |slot: &Slot| Point { x: slot.x - left, layer: slot.layer };
    Layout {
        nodes: slots[..node_widths.len()].iter().map(point).collect(),
        edges: paths.into_iter().map(|path| slots[path].iter().map(point).collect()).collect(),
        width: right - left,
        layers,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn nothing_covers_anything_else(links in prop::collection::vec((0..9_usize, 0..9_usize, 20.0..200.0), 1..30)) {
            let edges = Vec::from_iter(links.iter().map(|&(from, to, label_width)| Edge { from, to, label_width }));
            let layout = place(&[90.0; 9], &edges);
            let labels = layout.edges.iter().zip(&edges).map(|(points, edge)| (points[0], edge.label_width));
            let passages = layout.edges.iter().flat_map(|points| &points[1..]).map(|&point| (point, PASSAGE));
            let all = Vec::from_iter(layout.nodes.iter().map(|&point| (point, 90.0)).chain(labels).chain(passages));
            for (number, (at, width)) in all.iter().enumerate() {
                prop_assert!(at.x >= width / 2.0 && at.x + width / 2.0 <= layout.width);
                for (other, other_width) in all[..number].iter().filter(|(other, _)| other.layer == at.layer) {
                    prop_assert!((at.x - other.x).abs() >= (width + other_width) / 2.0);
                }
            }
        }
    }
}
