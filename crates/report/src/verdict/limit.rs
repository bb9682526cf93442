//! Finds the limiting kernel, and then its limiting line.
//!
//! The kernels of a pipeline all take about as long, so their times do not tell them apart, and the
//! one that stalls most is the one that has least to do. So this starts at the kernel that ran
//! longest, and goes to those that it waits for, and to those that they wait for. Of all these, the
//! limit is the one with the most time left when its waits are taken off.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::Verdict;
use super::stages::{End, Stage, Stages};
use crate::run::Run;
use crate::words::{list, percent, time};
use crate::{Access, PortProfile};

/// A shorter wait is the filling and the draining of the pipeline.
const NOTICEABLE: f64 = 0.01;
/// A stall of this share is worth a change.
pub(super) const SIGNIFICANT: f64 = 0.05;
/// A wait of this share for a kernel with no counters puts the blame on that kernel.
const BLAMING: f64 = 0.2;

pub(super) struct Limit<'a> {
    pub stage: usize,
    /// The time of the pipeline that it is in, and the stages of that.
    pub pipeline_ns: u64,
    pub pipeline: BTreeSet<usize>,
    pub access: Option<&'a Access>,
}

/// The stages that can be reached from `start` through the ends that `follows` accepts.
fn reach(stages: &Stages<'_>, start: usize, follows: fn(&End<'_>) -> bool) -> BTreeSet<usize> {
    let (mut reached, mut pending) = (BTreeSet::from([start]), vec![start]);
    // Many ends can share one long list of partners, which needs to be gone through only once.
    let mut lists = HashSet::new();
    while let Some(stage) = pending.pop() {
        for partners in
            stages.all[stage].ends.iter().filter(|it| follows(it)).map(|it| stages.partners(it))
        {
            if lists.insert(partners.as_ptr()) {
                pending.extend(partners.iter().filter(|&&partner| reached.insert(partner)));
            }
        }
    }
    reached
}

pub(super) fn channel_in_words(end: &End<'_>) -> String {
    match (end.channel, end.writes) {
        (Some(name), Some(true)) => format!("room in {name}"),
        (Some(name), _) => format!("data from {name}"),
        (None, Some(true)) => "room in a channel".into(),
        (None, Some(false)) => "data from a channel".into(),
        (None, None) => "its streams".into(),
    }
}

/// Says why the times alone cannot tell, if that is so.
fn doubt(run: &Run, stages: &Stages<'_>, start: &Stage<'_>) -> Option<String> {
    let is_overlapped = start.alone.is_some_and(|alone| alone < start.busy / 10);
    if !is_overlapped || start.waiting.is_some() || run.has_no_channels || run.has_running_times {
        return None;
    }
    let together = stages.all.iter().filter(|stage| stage.is_overlapped());
    let cure = match start.kernel.is_some_and(|kernel| !kernel.counters.is_empty()) {
        true => "The design's .aocx would map the counters that tell.",
        false => "Only counters of stalls can tell.",
    };
    let names = list(together.map(|stage| stage.name));
    Some(format!("{names} run at the same time, so any of them may be waiting for another. {cure}"))
}

/// The limit may be a kernel without counters, which only the waits of its neighbours show.
fn blame_uncounted(
    stages: &Stages<'_>,
    best: usize,
    pipeline: &BTreeSet<usize>,
    verdict: &mut Verdict,
) -> bool {
    let is_blaming = |stage: usize, end: &End<'_>| {
        let has_no_partner = stages.partner_name(end).is_none()
            && stages.partners(end).iter().all(|&partner| partner == stage);
        end.share >= BLAMING && (has_no_partner || stages.uncounted_partner(end).is_some())
    };
    let Some(wait) = stages.all[best].longest_wait().filter(|end| is_blaming(best, end)) else {
        return false;
    };
    let ends = pipeline
        .iter()
        .flat_map(|&stage| stages.all[stage].ends.iter().map(move |end| (stage, end)));
    let blaming = ends.filter(|(stage, end)| is_blaming(*stage, end));
    let suspects: BTreeSet<Option<&str>> =
        blaming.map(|(_, end)| stages.uncounted_partner(end)).collect();
    let waits = format!(
        "{} waits {} of its time for {}",
        stages.all[best].name,
        percent(wait.share),
        channel_in_words(wait)
    );
    match Vec::from_iter(suspects.iter().flatten())[..] {
        [only] if suspects.len() == 1 => {
            verdict.limiting_kernel = Some((*only).into());
            verdict.reasons.push(format!("Even {waits}, and {only} is at the other end."));
            verdict.caveats.push(format!("{only} has no counters in these files, so its limiting line is unknown."));
        }
        [] => verdict.caveats.push(format!("Even {waits}, and the other end has no counters in these files.")),
        ref several => verdict.caveats.push(format!(
            "Even {waits}. The limit is among the kernels that have no counters in these files, such as {}.",
            list(several)
        )),
    }
    true
}

fn explain_kernel(run: &Run, stages: &Stages<'_>, limit: &Limit<'_>, verdict: &mut Verdict) {
    let stage = &stages.all[limit.stage];
    let waiters =
        limit.pipeline.iter().filter(|&&other| other != limit.stage).filter_map(|&other| {
            let end = stages.all[other].longest_wait().filter(|end| end.share >= SIGNIFICANT)?;
            Some((stages.all[other].name, end))
        });
    let mut waiters: Vec<_> = waiters.collect();
    waiters.sort_by(|a, b| b.1.share.total_cmp(&a.1.share));
    let wait = |(name, end): &(&str, &End<'_>)| {
        format!("{name} waits {} of its time for {}", percent(end.share), channel_in_words(end))
    };
    let (name, busy) = (stage.name, time(stage.busy));
    let copies = run.unit_counts.get(name).filter(|&&copies| copies > 1);
    let in_copies = copies.map_or(String::new(), |copies| format!(" in its {copies} copies"));
    verdict.reasons.push(match stage.waiting.filter(|_| limit.pipeline.len() > 1) {
        _ if run.has_running_times => format!("{name} ran longest, for {busy}{in_copies}, not counting the time in which it waited for a channel or for its turn."),
        Some(share) if waiters.is_empty() => format!("{name} has the most work in its pipeline: it runs for {busy}, and waits for channels {} of that.", percent(share)),
        Some(share) => format!("{}; but {name} waits for channels only {} of its time.", Vec::from_iter(waiters.iter().take(3).map(wait)).join("; "), percent(share)),
        None if stages.all.len() == 1 => format!("{name} is the only kernel that was timed, at {busy}."),
        None => format!("{name} runs longest, for {busy}."),
    });
    if stage.own() < limit.pipeline_ns / 2 && !run.has_running_times {
        verdict.caveats.push(format!("No kernel is busy for even half of the pipeline's time: they take turns. {name} is only the busiest."));
    }
}

/// The access to memory that stalls most, if that is much.
pub(super) fn worst_access<'a>(stage: &Stage<'a>) -> Option<&'a Access> {
    let stalled = stage
        .accesses()
        .iter()
        .filter(|it| !it.is_channel() && it.stall_percent >= Some(100.0 * SIGNIFICANT));
    stalled.min_by_key(|access| Reverse(access.stall_percent.map(f64::to_bits)))
}

/// The line that most work passes through. Of lines in the same loop, the one with the most accesses.
fn busiest_access<'a>(stage: &Stage<'a>) -> Option<&'a Access> {
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    stage.accesses().iter().for_each(|it| *counts.entry((&it.file, it.line)).or_default() += 1);
    let rank = |it: &&Access| {
        let occupancy = it.occupancy_percent.unwrap_or(0.0).round() as u64;
        Reverse((occupancy, !it.is_channel(), counts[&(&it.file, it.line)]))
    };
    stage.accesses().iter().filter(|it| it.occupancy_percent > Some(0.0)).min_by_key(rank)
}

/// The port on which bursts are under way for longest, with that time as a share of its unit's.
pub(super) fn busiest_port<'a>(run: &'a Run, stage: &Stage<'_>) -> Option<(&'a PortProfile, f64)> {
    let times: BTreeMap<&str, u64> =
        stage.units.iter().filter_map(|it| Some((&*it.name, it.times.total_ns?))).collect();
    let with_share = |port: &'a PortProfile| {
        Some((port, port.busy_ns? as f64 / (*times.get(&*port.unit)?).max(1) as f64))
    };
    let busiest = run.ports.iter().filter_map(with_share).max_by_key(|(port, _)| port.busy_ns);
    busiest.map(|(port, share)| (port, share.min(1.0)))
}

pub(super) fn port_in_words(port: &PortProfile) -> String {
    let arguments = port.arguments.as_ref().map(|names| format!(" ({})", names.replace('|', ", ")));
    format!("port {}{}", port.name, arguments.unwrap_or_default())
}

fn explain_line<'a>(run: &Run, stage: &Stage<'a>, verdict: &mut Verdict) -> Option<&'a Access> {
    if let Some(access) = worst_access(stage) {
        let stall = percent(access.stall_percent.unwrap_or(0.0) / 100.0);
        verdict.reasons.push(format!(
            "Its {} at {} stalls it for {stall} of its time.",
            access.kind,
            access.place()
        ));
        return Some(access);
    }
    if let Some(access) = busiest_access(stage) {
        let occupancy = percent(access.occupancy_percent.unwrap_or(0.0) / 100.0);
        verdict.reasons.push(format!("Memory does not hold it up. Its busiest line, {}, has work in {occupancy} of the cycles.", access.place()));
        return Some(access);
    }
    let stalls = stage.kernel.map(|kernel| kernel.stalls).unwrap_or_default();
    for (stalled, cause) in [
        (stalls.memory_ns, "It waits for memory"),
        (stalls.dataflow_ns, "Some dataflow stage in it waits for another"),
    ] {
        let share = stage.share_of(stalled).filter(|&share| share >= SIGNIFICANT);
        verdict
            .reasons
            .extend(share.map(|share| format!("{cause} for {} of its time.", percent(share))));
    }
    let port = busiest_port(run, stage).filter(|(_, share)| *share >= 0.5);
    verdict.reasons.extend(port.map(|(port, share)| {
        format!("Its {} is busy for {} of its time.", port_in_words(port), percent(share))
    }));
    let function = stage.units.iter().find_map(|unit| unit.busiest_function.as_ref());
    verdict
        .reasons
        .extend(function.map(|name| format!("The function in it that runs longest is {name}.")));
    verdict.caveats.push(match stage.kernel.is_some_and(|it| !it.counters.is_empty() && it.accesses.is_empty()) {
        true => "The limiting line is unknown without the design's .aocx, which maps the counters to lines.".into(),
        false => "The limiting line is unknown: these files have no counters for lines.".into(),
    });
    None
}

pub(super) fn find<'a>(run: &Run, stages: &Stages<'a>, verdict: &mut Verdict) -> Option<Limit<'a>> {
    let weight = |&place: &usize| {
        let stage = &stages.all[place];
        Reverse((stage.is_launched() || run.has_running_times, stage.busy))
    };
    let Some(start) = (0..stages.all.len()).min_by_key(weight) else {
        let has_run = verdict.computing_ns > Some(0);
        match Vec::from_iter(run.unit_counts.keys())[..] {
            [only] if has_run => {
                verdict.limiting_kernel = Some(only.clone());
                verdict.reasons.push(format!("{only} is the design's only kernel."));
            }
            _ if has_run => {
                verdict.caveats.push("The files do not name the kernels that ran.".into())
            }
            _ => verdict.caveats.push("The files have no time for any kernel.".into()),
        }
        return None;
    };
    if let Some(doubt) = doubt(run, stages, &stages.all[start]) {
        verdict.caveats.push(doubt);
        return None;
    }
    let awaited = reach(stages, start, |end| end.share >= NOTICEABLE);
    let stage = awaited.iter().copied().min_by_key(|&place| Reverse(stages.all[place].own()))?;
    let pipeline = reach(stages, start, |_| true);
    if blame_uncounted(stages, stage, &pipeline, verdict) {
        return None;
    }
    let mut limit = Limit { stage, pipeline_ns: stages.all[start].busy, pipeline, access: None };
    verdict.limiting_kernel = Some(stages.all[stage].name.into());
    explain_kernel(run, stages, &limit, verdict);
    limit.access = explain_line(run, &stages.all[stage], verdict);
    Some(limit)
}
