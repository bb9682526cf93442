//! Which of a run's traces stand for its launches, its transfers and its loads.

use std::collections::BTreeMap;

use super::part::{Activity, Part, Source};
use crate::model::sum;
use crate::run::{Evidence, Target};

/// How far XRT may be out when it moves the device's times onto the host's clock.
const CLOCK_SLACK_NS: u64 = 5_000_000;

pub(super) struct Choice {
    sources: BTreeMap<Activity, Source>,
    pub evidence: Evidence,
    /// Whether the device's times contradict the host's.
    pub has_wrong_clock: bool,
}

fn executions(parts: &[&mut Part], source: Source) -> u64 {
    let alike = parts.iter().filter(|part| part.source == source);
    sum(alike.flat_map(|part| &part.units.items).map(|unit| unit.executions)).unwrap_or(0)
}

/// The fewest executions that there must have been.
fn expected_executions(parts: &[&mut Part]) -> u64 {
    let launches = |part: &&mut Part| sum(part.kernels.items.iter().map(|it| Some(it.launches)));
    executions(parts, Source::Summary).max(parts.iter().filter_map(launches).max().unwrap_or(0))
}

/// A device has little room for its trace, so that often holds only the first executions.
fn is_whole(parts: &[&mut Part], source: Source, notes: &mut Vec<String>) -> bool {
    let (traced, expected) = (executions(parts, source), expected_executions(parts));
    let is_full = parts.iter().any(|part| part.has_full_buffer);
    let is_whole = traced >= expected && (expected > 0 || !is_full);
    let why = if is_full { ", as its buffer filled up" } else { "" };
    if !is_whole {
        notes.push(format!("the device's trace covers only a part of the run{why}: it has {traced} of the compute units' executions"));
    } else if is_full {
        notes.push(
            "the device's trace buffer filled up, so later bursts and stalls are not drawn".into(),
        );
    }
    is_whole
}

/// XRT turns cycles into time with the clock that it takes the design to have. Some traces from
/// embedded boards run at twice the host's pace, so that the last execution ends before it is launched.
fn has_wrong_clock(parts: &[&mut Part]) -> bool {
    let launches = parts.iter().filter(|part| part.source != Source::NativeTrace);
    let launch = launches.filter_map(|part| part.last_launch).max();
    let execution = parts.iter().filter_map(|part| part.last_execution).max();
    launch.zip(execution).is_some_and(|(launch, end)| end.saturating_add(CLOCK_SLACK_NS) < launch)
}

impl Choice {
    /// The emulator's own trace is in simulated time, which only its own timeline can show.
    pub fn has_own_clock(part: &Part, all: &[&mut Part]) -> bool {
        let has_host_time = |other: &&mut Part| {
            other.source != part.source && (other.extent.is_some() || other.totals.wall.is_some())
        };
        part.source == Source::EmulationTrace && all.iter().any(has_host_time)
    }

    /// `parts` are in the order of trust, and have not been merged yet.
    pub fn of(parts: &[&mut Part], notes: &mut Vec<String>) -> Self {
        let mut sources = BTreeMap::new();
        for part in parts.iter().filter(|part| !Self::has_own_clock(part, parts)) {
            for lane in &part.lanes.items {
                sources.entry(lane.activity).or_insert(part.source);
            }
        }
        let [launches, executions] =
            [Activity::Launch, Activity::Execution].map(|it| sources.get(&it));
        let is_simulated = parts.iter().any(|part| part.target == Some(Target::HardwareEmulation));
        let is_whole = executions.is_some_and(|&source| is_whole(parts, source, notes));
        let has_wrong_clock = is_whole && !is_simulated && has_wrong_clock(parts);
        let is_off_host_clock = has_wrong_clock || (is_simulated && launches.is_some());
        let misses_kernels = executions.is_some()
            || expected_executions(parts) > 0
            || parts.iter().any(|part| part.misses_kernels)
            || !parts.iter().any(|part| part.source.shows_all_commands());
        let evidence = match launches {
            _ if is_whole && !is_off_host_clock => Evidence::Executions,
            Some(Source::NativeTrace) => Evidence::Waits,
            None if misses_kernels => Evidence::None,
            _ => Evidence::Launches,
        };
        Self { sources, evidence, has_wrong_clock }
    }

    pub fn draws(&self, source: Source, activity: Activity) -> bool {
        activity == Activity::Detail || self.sources.get(&activity) == Some(&source)
    }

    /// Whether such commands count towards the division of the wall time.
    pub fn counts(&self, source: Source, activity: Activity) -> bool {
        let by_executions = self.evidence == Evidence::Executions;
        match activity {
            Activity::Launch if by_executions => false,
            Activity::Execution if !by_executions => false,
            _ => self.draws(source, activity),
        }
    }
}
