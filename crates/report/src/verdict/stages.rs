//! A run's kernels as the stages of a pipeline: how long each was busy, and whom it waited for.
//!
//! Intel counts the stalls of each channel call. XRT counts each compute unit's stalls on all of
//! its streams together, and each stream's own. Both come to the same shape here.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::sum;
use crate::run::Run;
use crate::{Access, KernelProfile, UnitProfile};

/// One end of a channel.
pub(super) struct End<'a> {
    /// `None` if the files do not name it.
    pub channel: Option<&'a str>,
    /// `None` if the files count the waits to read and to write together.
    pub writes: Option<bool>,
    /// The share of the stage's time in which it waited here.
    pub share: f64,
}

#[derive(Default)]
pub(super) struct Stage<'a> {
    pub name: &'a str,
    /// `None` for a free-running compute unit, which only its streams show.
    pub kernel: Option<&'a KernelProfile>,
    pub units: Vec<&'a UnitProfile>,
    /// The time in which it was running. Copies that run together count once.
    pub busy: u64,
    /// The most of that in which no other kernel can have been running, if that is known.
    pub alone: Option<u64>,
    /// The share of its time in which it waited for channels. `None` if nothing counted that.
    pub waiting: Option<f64>,
    pub ends: Vec<End<'a>>,
}

impl<'a> Stage<'a> {
    /// The time that it would take if its channels never held it up.
    pub fn own(&self) -> u64 {
        (self.busy as f64 * (1.0 - self.waiting.unwrap_or(0.0))) as u64
    }

    pub fn is_launched(&self) -> bool {
        self.kernel.is_some_and(|kernel| !kernel.autorun)
    }

    pub fn accesses(&self) -> &'a [Access] {
        self.kernel.map_or(&[], |kernel| &kernel.accesses)
    }

    /// A stall that is summed over its units, as a share of their time.
    pub fn share_of(&self, stalled: Option<u64>) -> Option<f64> {
        let counted = sum(self.units.iter().map(|unit| unit.times.total_ns));
        let whole = counted.or(self.kernel?.times.total_ns).unwrap_or(self.busy);
        Some((stalled? as f64 / whole.max(1) as f64).min(1.0))
    }

    pub fn longest_wait(&self) -> Option<&End<'a>> {
        self.ends.iter().max_by(|a, b| a.share.total_cmp(&b.share))
    }

    /// Whether other kernels are known to have been running for most of its time.
    pub fn is_overlapped(&self) -> bool {
        self.alone.is_some_and(|alone| alone < self.busy / 2)
    }

    pub fn runs_alone(&self) -> bool {
        self.alone.is_some_and(|alone| alone > self.busy / 10 * 9)
    }
}

pub(super) struct Stages<'a> {
    pub all: Vec<Stage<'a>>,
    /// By a channel's name and whether that end writes.
    at_ends: HashMap<(&'a str, bool), Vec<usize>>,
    /// The stages with an end whose other end is unknown, by whether that end writes.
    loose: [Vec<usize>; 2],
    /// By a kernel that has no counters: its cluster of such kernels. And for each cluster, the
    /// stages around it, between which a wait passes through it.
    clusters: HashMap<&'a str, usize>,
    around: Vec<Vec<usize>>,
    /// The stages that did not run by themselves.
    overlapped: Vec<usize>,
    run: &'a Run,
}

/// Of a kernel that never ended there is only a snapshot, whose stalls imply its time.
fn time_of_snapshot(kernel: &KernelProfile) -> Option<u64> {
    let implied = |it: &Access| Some((it.stalled_ns? as f64 * 100.0 / it.stall_percent?) as u64);
    kernel.accesses.iter().filter_map(implied).max()
}

fn stage<'a>(run: &Run, kernel: &'a KernelProfile, units: Vec<&'a UnitProfile>) -> Stage<'a> {
    let traced = run.coverage.kernels.get(&kernel.name).filter(|_| !run.has_running_times);
    let work = run.work_ns(kernel, &units).or_else(|| time_of_snapshot(kernel));
    let busiest_unit = units.iter().filter_map(|unit| unit.times.total_ns).max();
    let busy = match (traced, work) {
        (Some(traced), Some(work)) if kernel.unfinished == 0 => traced.busy.min(work),
        (Some(traced), _) => traced.busy,
        (None, work) => busiest_unit.or(work).unwrap_or(0),
    };
    let alone = traced.map(|traced| traced.alone);
    let mut stage =
        Stage { name: &kernel.name, kernel: Some(kernel), units, busy, alone, ..Stage::default() };
    let has_counters = !kernel.accesses.is_empty();
    stage.waiting = stage.share_of(kernel.stalls.channel_ns).or(has_counters.then_some(0.0));
    let end = |access: &'a Access| End {
        channel: access.channel.as_deref(),
        writes: Some(access.writes()),
        share: access.stall_percent.unwrap_or(0.0) / 100.0,
    };
    stage.ends = kernel.accesses.iter().filter(|access| access.is_channel()).map(end).collect();
    stage
}

fn add_streams<'a>(run: &'a Run, all: &mut Vec<Stage<'a>>) {
    let kernels: HashMap<&str, &str> =
        run.units.iter().map(|it| (&*it.name, it.kernel_name())).collect();
    let mut places: HashMap<&str, usize> =
        all.iter().enumerate().map(|(at, it)| (it.name, at)).collect();
    let longest = all.iter().map(|stage| stage.busy).max().unwrap_or(0);
    for stream in &run.streams {
        let ends = [
            (&stream.writer, true, stream.full_percent),
            (&stream.reader, false, stream.empty_percent),
        ];
        for (unit, writes, percent) in ends {
            let Some(unit) = unit.as_deref() else { continue };
            let name = kernels.get(unit).copied().unwrap_or(unit);
            let place = *places.entry(name).or_insert_with(|| {
                all.push(Stage { name, busy: longest, ..Stage::default() });
                all.len() - 1
            });
            let (channel, share) = (Some(&*stream.name), percent.unwrap_or(0.0) / 100.0);
            all[place].ends.push(End { channel, writes: Some(writes), share });
        }
    }
    for stage in all {
        let worst = |writes| {
            let alike = stage.ends.iter().filter(|end| end.writes == Some(writes));
            alike.map(|end| end.share).fold(0.0, f64::max)
        };
        match stage.waiting {
            None if !stage.ends.is_empty() => {
                stage.waiting = Some((worst(true) + worst(false)).min(1.0))
            }
            Some(share) if share > 0.0 && stage.ends.is_empty() => {
                stage.ends.push(End { channel: None, writes: None, share })
            }
            _ => {}
        }
    }
}

impl<'a> Stages<'a> {
    pub fn of(run: &'a Run) -> Self {
        let mut units: BTreeMap<_, _> = run.units_by_kernel();
        let with_units = |kernel: &'a KernelProfile| {
            stage(run, kernel, units.remove(&*kernel.name).unwrap_or_default())
        };
        let mut all: Vec<Stage<'a>> = run.kernels.iter().map(with_units).collect();
        all.retain(|stage| stage.busy > 0);
        // With only totals, a kernel overlaps others if their times do not fit side by side.
        let times: Vec<u64> = all.iter().filter_map(|it| it.kernel?.times.total_ns).collect();
        let (longest, span) = (times.iter().max().copied(), run.totals.kernel_span);
        let second = times.iter().copied().filter(|&time| Some(time) != longest).max();
        let is_tied = times.iter().filter(|&&time| Some(time) == longest).count() > 1;
        for stage in all.iter_mut().filter(|stage| stage.alone.is_none()) {
            let is_longest = stage.kernel.and_then(|it| it.times.total_ns) == longest && !is_tied;
            let other = if is_longest { second } else { longest };
            let rest = span.zip(other).map(|(span, other)| span.saturating_sub(other));
            stage.alone = rest.filter(|&rest| rest < stage.busy / 2);
        }
        add_streams(run, &mut all);

        let mut at_ends: HashMap<_, Vec<usize>> = HashMap::new();
        for (place, end) in ends(&all) {
            at_ends
                .entry((end.channel.unwrap_or(""), end.writes == Some(true)))
                .or_default()
                .push(place);
        }
        at_ends.values_mut().for_each(Vec::dedup);
        let overlapped = (0..all.len()).filter(|&place| !all[place].runs_alone()).collect();
        let (clusters, (loose, around)) = (clusters(run, &all), Default::default());
        let mut stages = Self { all, at_ends, loose, clusters, around, overlapped, run };
        let mut loose: [BTreeSet<usize>; 2] = Default::default();
        let mut around = vec![Vec::new(); stages.clusters.len()];
        for (place, end) in ends(&stages.all) {
            if let Some(kernel) = stages.uncounted_partner(end) {
                around[stages.clusters[kernel]].push(place);
            } else if stages.named_partners(end).is_none() {
                loose[usize::from(end.writes == Some(true))].insert(place);
            }
        }
        (stages.loose, stages.around) = (loose.map(Vec::from_iter), around);
        stages
    }

    fn named_partners(&self, end: &End<'a>) -> Option<&[usize]> {
        self.at_ends.get(&(end.channel?, !end.writes?)).map(Vec::as_slice)
    }

    /// The kernel that the source shows at the other end, if no counter does.
    pub fn uncounted_partner(&self, end: &End<'a>) -> Option<&'a str> {
        let kernel = self.run.channel_ends.get(&(end.channel?.into(), !end.writes?))?;
        self.named_partners(end).is_none().then_some(kernel)
    }

    /// The stages that may be at the other end, its own among them for a ring. Where the channel
    /// has no name, as in a helper function, those are all that could be.
    pub fn partners(&self, end: &End<'a>) -> &[usize] {
        if let Some(&cluster) = self.uncounted_partner(end).and_then(|it| self.clusters.get(it)) {
            return &self.around[cluster];
        }
        match (self.named_partners(end), end.writes) {
            (Some(named), _) => named,
            (None, Some(_)) if !self.run.streams.is_empty() => &[],
            (None, Some(writes)) => &self.loose[usize::from(!writes)],
            (None, None) => &self.overlapped,
        }
    }

    /// The name of the one kernel at the other end, if the files show it.
    pub fn partner_name(&self, end: &End<'a>) -> Option<&'a str> {
        match self.named_partners(end) {
            Some(&[only]) => Some(self.all[only].name),
            _ => self.uncounted_partner(end),
        }
    }
}

/// Numbers the kernels that the source shows at channels, so that those without counters which are
/// joined directly have one number.
fn clusters<'a>(run: &'a Run, all: &[Stage<'a>]) -> HashMap<&'a str, usize> {
    let counted: BTreeSet<&str> =
        all.iter().filter(|it| !it.ends.is_empty()).map(|it| it.name).collect();
    let mut neighbours: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for ((channel, writes), kernel) in &run.channel_ends {
        let other = run.channel_ends.get(&(channel.clone(), !writes)).map(String::as_str);
        let is_joined = |other: &&str| !counted.contains(&**kernel) && !counted.contains(other);
        neighbours.entry(kernel).or_default().extend(other.filter(is_joined));
    }
    let mut clusters = HashMap::new();
    for (number, &first) in neighbours.keys().enumerate() {
        let mut pending = vec![first];
        while let Some(kernel) = pending.pop() {
            if let Entry::Vacant(place) = clusters.entry(kernel) {
                place.insert(number);
                pending.extend(&neighbours[kernel]);
            }
        }
    }
    clusters
}

fn ends<'a, 'b>(all: &'b [Stage<'a>]) -> impl Iterator<Item = (usize, &'b End<'a>)> {
    all.iter().enumerate().flat_map(|(place, stage)| stage.ends.iter().map(move |end| (place, end)))
}
