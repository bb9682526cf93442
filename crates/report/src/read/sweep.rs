//! The time that commands cover, from one pass over them in the order of their starts.

use std::collections::BTreeMap;

use super::part::Activity;
use crate::run::{Coverage, KernelCoverage};

/// The length of a union of intervals that come in the order of their starts.
#[derive(Clone, Copy, Default)]
struct Union {
    length: u64,
    reach: u64,
}

impl Union {
    fn add(&mut self, start: u64, end: u64) {
        self.length += end.saturating_sub(start.max(self.reach));
        self.reach = self.reach.max(end);
    }
}

#[derive(Default)]
pub(super) struct Sweep {
    /// Kernels; kernels and transfers; all of those and loads.
    unions: [Union; 3],
    has_kind: [bool; 3],
    gaps: u64,
    names: BTreeMap<String, usize>,
    /// For each kernel: its union, and its time alone.
    kernels: Vec<(Union, u64)>,
    /// The kernel that reaches furthest, and how far any other does. From there on it is alone,
    /// until another starts.
    leader: Option<usize>,
    others_reach: u64,
    /// The time up to which that has been counted.
    counted_to: u64,
}

impl Sweep {
    /// The number by which [`Self::add`] knows a kernel.
    pub fn kernel(&mut self, name: &str) -> usize {
        let number = *self.names.entry(name.into()).or_insert(self.kernels.len());
        self.kernels.resize(self.names.len(), Default::default());
        number
    }

    pub fn add(&mut self, activity: Activity, kernel: Option<usize>, start: u64, end: u64) {
        let kind = match activity {
            Activity::Launch | Activity::Execution => 0,
            Activity::Transfer => 1,
            Activity::Load => 2,
            Activity::Detail => return,
        };
        if kind < 2 && self.has_kind[..2].contains(&true) {
            self.gaps += start.saturating_sub(self.unions[2].reach);
        }
        self.has_kind[kind] = true;
        self.unions[kind..].iter_mut().for_each(|union| union.add(start, end));
        let Some(kernel) = kernel else { return };
        self.count_alone_until(start);
        match self.leader.map(|leader| (leader, self.kernels[leader].0.reach)) {
            Some((leader, _)) if leader == kernel => {}
            Some((_, reach)) if end <= reach => self.others_reach = self.others_reach.max(end),
            led => (self.leader, self.others_reach) = (Some(kernel), led.map_or(0, |led| led.1)),
        }
        self.kernels[kernel].0.add(start, end);
    }

    fn count_alone_until(&mut self, until: u64) {
        if let Some((union, alone)) = self.leader.map(|leader| &mut self.kernels[leader]) {
            *alone += until.min(union.reach).saturating_sub(self.counted_to.max(self.others_reach));
        }
        self.counted_to = until;
    }

    pub fn finish(mut self) -> Coverage {
        self.count_alone_until(u64::MAX);
        let [kernels, transfers, loads] = self.unions.map(|union| union.length);
        let coverage = |(name, number): (String, usize)| {
            let (Union { length: busy, .. }, alone) = self.kernels[number];
            (name, KernelCoverage { busy, alone })
        };
        Coverage {
            computing: self.has_kind[0].then_some(kernels),
            transfers: self.has_kind[1].then_some(transfers - kernels),
            loading: self.has_kind[2].then_some(loads - transfers),
            gaps: self.gaps,
            kernels: self.names.into_iter().map(coverage).collect(),
        }
    }
}
