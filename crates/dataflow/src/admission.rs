//! The launches that have not started, and which of them is next.
//!
//! An out-of-order queue gives each launch a lane of its own, so there may be tens of thousands of
//! lanes. A launch that waits for another is therefore not looked at until that one has ended.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::launch::Launch;

/// How long a launch waits for an earlier one that is about to be ready.
pub(crate) const GRACE: Duration = Duration::from_millis(20);

struct Pending {
    launch: Arc<Launch>,
    /// Its position in the order of arrival.
    number: u64,
    awaited_since: Option<Instant>,
}

pub(crate) enum Next {
    Start(Arc<Launch>),
    /// The earliest launch may be ready within this time, and later ones must not overtake it.
    Wait(Duration),
    Nothing,
}

#[derive(Default)]
pub(crate) struct Admission {
    lanes: BTreeMap<usize, VecDeque<Pending>>,
    /// By kernel and then by number, the lanes whose first launch waits for no other launch.
    candidates: BTreeMap<usize, BTreeMap<u64, usize>>,
    pub arrivals: u64,
}

impl Admission {
    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    pub fn launches(&self) -> impl Iterator<Item = &Arc<Launch>> {
        self.lanes.values().flatten().map(|pending| &pending.launch)
    }

    pub fn add(&mut self, launch: Arc<Launch>) {
        self.arrivals += 1;
        let (lane, all) = (launch.lane, self.lanes.entry(launch.lane).or_default());
        all.push_back(Pending { launch, number: self.arrivals, awaited_since: None });
        if all.len() == 1 {
            self.consider(lane);
        }
    }

    /// For a lane that has a new first launch, or whose first launch has one less to wait for.
    pub fn consider(&mut self, lane: usize) {
        let Some(first) = self.lanes.get(&lane).and_then(VecDeque::front) else { return };
        if !first.launch.follow_an_earlier_one() {
            self.candidates.entry(first.launch.kernel).or_default().insert(first.number, lane);
        }
    }

    /// `is_idle` says whether a kernel, by its number, can take a launch.
    pub fn next(&mut self, is_idle: impl Fn(usize) -> bool) -> Next {
        let mut from = 0;
        loop {
            let idle = self.candidates.iter().filter(|&(&kernel, _)| is_idle(kernel));
            let earliest = idle.filter_map(|(_, lanes)| lanes.range(from..).next()).min();
            let Some((&number, &lane)) = earliest else { return Next::Nothing };
            from = number + 1;
            let Some(first) = self.lanes.get_mut(&lane).and_then(VecDeque::front_mut) else {
                continue;
            };
            let launch = first.launch.clone();
            if launch.is_ready() || launch.is_cancelled() {
                self.remove_first(lane, launch.kernel, number);
                return Next::Start(launch);
            }
            let waited = first.awaited_since.get_or_insert_with(Instant::now).elapsed();
            if waited < GRACE {
                return Next::Wait(GRACE - waited);
            }
        }
    }

    fn remove_first(&mut self, lane: usize, kernel: usize, number: u64) {
        self.candidates.entry(kernel).or_default().remove(&number);
        let all = self.lanes.entry(lane).or_default();
        all.pop_front();
        match all.is_empty() {
            true => drop(self.lanes.remove(&lane)),
            false => self.consider(lane),
        }
    }
}
