//! Sorting for the short lists of a deployed host.

use std::cmp::Ordering;

/// A stable sort. The standard one is compiled anew for each type, at 4 KB each on aarch64, so this
/// sorts positions and has only one copy of it.
pub fn sort_by_key<T, K: Ord>(items: &mut Vec<T>, key: impl FnMut(&T) -> K) {
    let keys = Vec::from_iter(items.iter().map(key));
    let order = sorted_positions(keys.len(), &|a, b| keys[a].cmp(&keys[b]));
    let mut unsorted = Vec::from_iter(items.drain(..).map(Some));
    items.extend(order.into_iter().filter_map(|position| unsorted[position].take()));
}

pub fn sort<T: Ord + Clone>(items: &mut Vec<T>) {
    sort_by_key(items, T::clone);
}

fn sorted_positions(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut positions = Vec::from_iter(0..count);
    positions.sort_by(|&a, &b| compare(a, b));
    positions
}
