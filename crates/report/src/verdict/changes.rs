//! The changes that could gain most. Each bound is the time that would go if the change worked
//! perfectly and nothing else changed, so the bounds do not add up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::limit::{Limit, SIGNIFICANT, busiest_port, port_in_words, worst_access};
use super::stages::{Stage, Stages};
use super::{Change, ChangeKind, Verdict};
use crate::Access;
use crate::model::sum;
use crate::run::{Evidence, Run, Target};
use crate::words::{list, percent};

const MOST_CHANGES: usize = 5;
/// A change that saves less than this share of the run after loading is not worth its line.
const WORTHWHILE: f64 = 0.01;
/// The widest port that XRT's platforms have, and a burst that hides the memory's latency.
const WIDEST_PORT_BITS: u32 = 512;
const LONG_BURST_BYTES: u64 = 1024;

fn change(kind: ChangeKind, gain: u64, advice: String) -> Change {
    Change {
        kind,
        kernel: None,
        place: None,
        advice,
        max_gain_ns: Some(gain),
        max_gain_share: None,
    }
}

fn inside(stage: &Stage<'_>, place: Option<String>, change: Change) -> Change {
    Change { kernel: Some(stage.name.into()), place, ..change }
}

fn part(nanos: u64, share: f64) -> u64 {
    (nanos as f64 * share) as u64
}

fn for_host(run: &Run, verdict: &Verdict) -> Vec<Change> {
    let [computing, transfers, loading, idle] =
        verdict.parts().map(|(_, nanos, _)| nanos.unwrap_or(0));
    let mut changes = vec![change(
        ChangeKind::OverlapTransfers,
        transfers.min(computing),
        "Overlap the transfers with the kernels: work in batches, and move one while another is computed.".into(),
    )];
    if transfers > computing {
        let advice = "Transfer fewer bytes, or in larger pieces: the transfers take longer than the kernels.";
        changes.push(change(ChangeKind::TransferLess, transfers, advice.into()));
    }
    let advice = match verdict.transfer_ns {
        Some(_) => {
            "Keep the device busy: have the host prepare and queue the next launch while one runs."
        }
        None => "Keep the device busy: queue the next launch, and its transfers, while one runs.",
    };
    // Without a trace of the kernels, nothing shows where in the run the device was idle.
    let traced = (run.evidence != Evidence::None).then(|| run.coverage.computing.unwrap_or(0));
    let within_launches = traced.map(|traced| traced.saturating_sub(computing));
    let between = within_launches.map_or(idle, |it| idle.min(it.saturating_add(run.coverage.gaps)));
    changes.push(change(ChangeKind::KeepBusy, between, advice.into()));
    let advice = "Shorten what the host does before its first command and after its last.";
    changes.push(change(ChangeKind::ShortenSetup, idle - between, advice.into()));
    // A processor's load is a compilation, which a board does not have.
    if run.target != Some(Target::Processor) {
        let advice = "Load the design once for more work, or leave it loaded between runs.";
        changes.push(change(ChangeKind::LoadLess, loading, advice.into()));
    }
    changes
}

/// With its work spread evenly, a kernel takes that work divided by its units.
fn idle_units(run: &Run, stage: &Stage<'_>) -> Option<Change> {
    let count = *run.unit_counts.get(stage.name).filter(|&&count| count > 1)?;
    let work = run.work_ns(stage.kernel?, &stage.units).filter(|_| !run.has_running_times)?;
    let even = work / count;
    // Totals show only an uneven spread. Units with even totals may or may not have run together.
    let is_traced = run.coverage.kernels.contains_key(stage.name);
    let longest =
        if is_traced { stage.busy } else { work.min(run.totals.kernel_span.unwrap_or(work)) };
    if stage.busy <= even + even / 10 {
        return None;
    }
    let used = stage.units.iter().filter(|unit| unit.times.total_ns > Some(0)).count() as u64;
    let state = match used {
        1.. if used < count => format!("only {used} of its {count} compute units ever ran"),
        _ => format!(
            "on average {:.1} of its {count} compute units were at work",
            work as f64 / stage.busy as f64
        ),
    };
    let advice =
        format!("Use the idle units of {}: {state}. Launch it on all of them at once.", stage.name);
    Some(inside(
        stage,
        None,
        change(ChangeKind::UseIdleUnits, longest.saturating_sub(even), advice),
    ))
}

/// Kernels that run one after another leave each other's hardware idle.
fn overlap_kernels(run: &Run, stages: &Stages<'_>, computing: u64) -> Option<Change> {
    let lone: Vec<_> = stages.all.iter().filter(|it| it.runs_alone()).collect();
    let longest = stages.all.iter().filter(|it| it.is_launched()).map(|it| it.busy).max()?;
    let names = list(lone.iter().map(|stage| stage.name));
    let advice = format!(
        "Use the idle units: {names} run one after another. Run them together, on different batches if one needs another's result."
    );
    let applies = lone.len() > 1 && !run.has_running_times;
    applies.then(|| change(ChangeKind::OverlapKernels, computing.saturating_sub(longest), advice))
}

fn access_advice(access: &Access) -> String {
    let what = format!("the {} at {}", access.kind, access.place());
    if access.kind.starts_with("local") {
        return format!(
            "Give {what} a port of its own: bank the memory, or use it from fewer places."
        );
    }
    let widths =
        access.width_bits.zip(access.memory_width_bits).filter(|(own, memory)| own < memory);
    let faults = [
        widths.map(|(own, memory)| format!("takes {own} bits of a word of {memory}")),
        access
            .efficiency_percent
            .filter(|&used| used < 50.0)
            .map(|used| format!("uses {} of the bytes that it moves", percent(used / 100.0))),
        access
            .mean_burst
            .filter(|&words| words < 2.0)
            .map(|words| format!("has bursts of {words:.1} words")),
    ];
    match list(faults.into_iter().flatten()).as_str() {
        "" => format!("Widen {what}, or give its buffer a bank of its own: it waits for memory."),
        faults => format!("Widen {what}, and have it use consecutive addresses: it {faults}."),
    }
}

fn widen_access(run: &Run, stage: &Stage<'_>) -> Option<Change> {
    let widen = |place, share, advice| {
        Some(inside(stage, place, change(ChangeKind::WidenAccess, part(stage.busy, share), advice)))
    };
    if let Some(access) = worst_access(stage) {
        return widen(Some(access.place()), access.stall_percent? / 100.0, access_advice(access));
    }
    let stalled =
        stage.share_of(stage.kernel?.stalls.memory_ns).filter(|&share| share >= SIGNIFICANT);
    let Some((port, share)) = busiest_port(run, stage) else {
        return widen(
            None,
            stalled?,
            format!("Widen the accesses of {} to memory, and make them long bursts.", stage.name),
        );
    };
    let burst = port.bytes.zip(port.bursts).and_then(|(bytes, bursts)| bytes.checked_div(bursts));
    let faults = [
        port.width_bits
            .filter(|&bits| bits < WIDEST_PORT_BITS)
            .map(|bits| format!("has {bits} of {WIDEST_PORT_BITS} possible bits")),
        burst
            .filter(|&bytes| bytes < LONG_BURST_BYTES)
            .map(|bytes| format!("{}s {bytes} bytes in a burst", port.direction)),
    ];
    let what = format!("{} of {}", port_in_words(port), stage.name);
    match list(faults.into_iter().flatten()).as_str() {
        "" => widen(
            Some(port.name.clone()),
            stalled?,
            format!(
                "Widen {what}, or give its buffers a bank of their own: the kernel waits for memory."
            ),
        ),
        // A narrow port takes more cycles even where it never stalls.
        faults if share >= SIGNIFICANT || stalled.is_some() => widen(
            Some(port.name.clone()),
            share.max(stalled.unwrap_or(0.0)),
            format!("Widen the accesses on {what}: it {faults}."),
        ),
        _ => None,
    }
}

/// A channel that is always full or always empty has a slow end, and more room would not help. One
/// that is each at times has ends that work in bursts, which more room evens out.
fn deepen_channels(stages: &Stages<'_>, limit: &Limit<'_>) -> Vec<Change> {
    let mut waits: BTreeMap<&str, [u64; 2]> = BTreeMap::new();
    for stage in limit.pipeline.iter().map(|&place| &stages.all[place]) {
        for end in &stage.ends {
            let Some((channel, writes)) = end.channel.zip(end.writes) else { continue };
            let nanos = &mut waits.entry(channel).or_default()[usize::from(writes)];
            *nanos = part(stage.busy.min(limit.pipeline_ns), end.share).max(*nanos);
        }
    }
    let share = |nanos: u64| percent(nanos as f64 / limit.pipeline_ns as f64);
    let deepen = |(channel, [empty, full]): (&str, [u64; 2])| {
        let advice = format!(
            "Deepen {channel}: it is full for {} of the time, and empty for {}.",
            share(full),
            share(empty)
        );
        let gain =
            full.min(empty).min(limit.pipeline_ns.saturating_sub(stages.all[limit.stage].own()));
        Change { place: Some(channel.into()), ..change(ChangeKind::DeepenChannel, gain, advice) }
    };
    waits.into_iter().map(deepen).collect()
}

fn needed_depths(run: &Run) -> impl Iterator<Item = Change> {
    let channels = run.channels.iter().flat_map(|set| &set.channels);
    channels.filter(|it| it.depth > it.declared_depth).map(|it| {
        let advice = format!(
            "Deepen {} from {} to {}: the design deadlocks without that.",
            it.name, it.declared_depth, it.depth
        );
        Change {
            place: Some(it.name.clone()),
            max_gain_ns: None,
            ..change(ChangeKind::DeepenChannel, 0, advice)
        }
    })
}

fn for_limit(run: &Run, stages: &Stages<'_>, limit: &Limit<'_>) -> Vec<Change> {
    let stage = &stages.all[limit.stage];
    // However fast it gets, the pipeline takes as long as its next stage. That one's stalls on
    // memory do not count, as they may go too.
    let pure = |it: &Stage<'_>| {
        let memory = it.share_of(it.kernel.and_then(|kernel| kernel.stalls.memory_ns));
        it.own().saturating_sub(part(it.busy, memory.unwrap_or(0.0)))
    };
    let others =
        limit.pipeline.iter().filter(|&&other| other != limit.stage).map(|&it| &stages.all[it]);
    let next = others.filter(|it| it.is_launched()).max_by_key(|it| pure(it));
    let room = limit.pipeline_ns.saturating_sub(next.map_or(0, pure));

    let mut changes =
        Vec::from_iter(widen_access(run, stage).into_iter().chain(idle_units(run, stage)));
    let dataflow = stage.share_of(stage.kernel.and_then(|kernel| kernel.stalls.dataflow_ns));
    changes.extend(dataflow.filter(|&share| share >= SIGNIFICANT).map(|share| {
        let advice = format!(
            "Even out the dataflow stages of {}, or deepen the streams between them.",
            stage.name
        );
        inside(stage, None, change(ChangeKind::BalanceStages, part(stage.busy, share), advice))
    }));
    let gain = stage.own() / 2;
    if changes.iter().all(|it| it.max_gain_ns < Some(gain / 2)) {
        let place = limit.access.filter(|it| it.line.is_some()).map(Access::place);
        let at =
            place.as_ref().map_or("its main loop".into(), |place| format!("the loop at {place}"));
        let then =
            next.filter(|_| room < gain).map(|next| format!(" Then {} is the limit.", next.name));
        let advice = format!(
            "Double the rate of {}: unroll {at}, or shorten what each pass waits for.{}",
            stage.name,
            then.unwrap_or_default()
        );
        changes.push(inside(stage, place, change(ChangeKind::SpeedUpKernel, gain, advice)));
    }
    for change in changes.iter_mut().filter(|_| next.is_some()) {
        change.max_gain_ns = change.max_gain_ns.min(Some(room));
    }
    changes.extend(deepen_channels(stages, limit));
    changes
}

pub(super) fn propose(
    run: &Run,
    stages: &Stages<'_>,
    limit: Option<&Limit<'_>>,
    verdict: &Verdict,
) -> Vec<Change> {
    let mut changes = for_host(run, verdict);
    changes.extend(limit.into_iter().flat_map(|limit| for_limit(run, stages, limit)));
    // A kernel outside the limit's pipeline costs time too, unless another hides it.
    for (place, stage) in stages.all.iter().enumerate() {
        if !limit.is_some_and(|limit| limit.pipeline.contains(&place))
            && !stage.is_overlapped()
            && stage.waiting < Some(0.5)
        {
            changes.extend(widen_access(run, stage).into_iter().chain(idle_units(run, stage)));
        }
    }
    changes
        .extend(verdict.computing_ns.and_then(|computing| overlap_kernels(run, stages, computing)));

    let after_loading = verdict.wall_ns.map(|wall| wall - verdict.loading_ns.unwrap_or(0));
    let whole = after_loading.or(sum([verdict.computing_ns, verdict.transfer_ns])).unwrap_or(0);
    for change in &mut changes {
        let most = if change.kernel.is_some() { verdict.computing_ns } else { None };
        change.max_gain_ns = change.max_gain_ns.min(most.or(change.max_gain_ns));
        let wall = verdict.wall_ns.filter(|&wall| wall > 0);
        change.max_gain_share =
            change.max_gain_ns.zip(wall).map(|(gain, wall)| gain as f64 / wall as f64);
    }
    // The host's start-up can dwarf the kernels, whose changes are still what the user came for.
    let least = |it: &Change| {
        if it.kernel.is_some() { verdict.computing_ns.unwrap_or(whole) } else { whole }
    };
    changes.retain(|it| it.max_gain_ns > Some(part(least(it), WORTHWHILE)));
    changes.sort_by_key(|it| Reverse(it.max_gain_ns));
    needed_depths(run).take(MOST_CHANGES).chain(changes.into_iter().take(MOST_CHANGES)).collect()
}
