//! Makes one run of its files, with each kernel, unit and kind of transfer once.
//!
//! XRT's files overlap: a launch may be in the summary, in three host traces and in the device
//! trace. Each figure is taken from the most trusted kind of file that has it. Only files of one
//! kind are added up, as they are for different devices or for different parts of the run.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;

use fpgart_bitstream::{Description, Format};

use super::choice::Choice;
use super::part::{Part, Source};
use crate::model::sum;
use crate::run::Run;
use crate::{KernelProfile, Stalls, TransferProfile, UnitProfile};

/// `items` come in the order of trust. `add` is for an item from the same kind of file as the
/// first of its name, and `fill` for one from a less trusted kind.
fn by_name<T>(
    items: impl Iterator<Item = (Source, T)>,
    name: impl Fn(&T) -> &str,
    add: impl Fn(&mut T, T),
    fill: impl Fn(&mut T, T),
) -> Vec<T> {
    let (mut merged, mut places) = (Vec::new(), HashMap::new());
    for (source, item) in items {
        match *places.entry(name(&item).to_owned()).or_insert((source, merged.len())) {
            (_, place) if place == merged.len() => merged.push(item),
            (first, place) if first == source => add(&mut merged[place], item),
            (_, place) => fill(&mut merged[place], item),
        }
    }
    merged
}

fn drain<'a, T: 'a>(
    parts: &'a mut [&mut Part],
    list: fn(&mut Part) -> &mut Vec<T>,
) -> Vec<(Source, T)> {
    let items = parts.iter_mut().map(|part| (part.source, take(list(part))));
    items.flat_map(|(source, items)| items.into_iter().map(move |item| (source, item))).collect()
}

fn kernels(parts: &mut [&mut Part]) -> Vec<KernelProfile> {
    let add = |kept: &mut KernelProfile, other: KernelProfile| {
        kept.add_launches(other.launches, other.times);
        kept.unfinished += other.unfinished;
    };
    let fill = |kept: &mut KernelProfile, other: KernelProfile| {
        kept.unfinished = kept.unfinished.max(other.unfinished);
        if kept.times.total_ns.is_none() && other.launches >= kept.launches {
            (kept.launches, kept.times, kept.file) = (other.launches, other.times, other.file);
        }
    };
    by_name(drain(parts, |part| &mut part.kernels.items).into_iter(), |it| &it.name, add, fill)
}

fn units(parts: &mut [&mut Part]) -> Vec<UnitProfile> {
    let add = |kept: &mut UnitProfile, other: UnitProfile| {
        kept.add_executions(other.executions, other.times);
        kept.stalls.add(other.stalls);
    };
    let fill = |kept: &mut UnitProfile, other: UnitProfile| {
        if kept.times.total_ns.is_none() {
            (kept.executions, kept.times) = (other.executions, other.times);
        }
        let (own, others) = (kept.stalls, other.stalls);
        kept.stalls = Stalls {
            memory_ns: own.memory_ns.or(others.memory_ns),
            channel_ns: own.channel_ns.or(others.channel_ns),
            dataflow_ns: own.dataflow_ns.or(others.dataflow_ns),
        };
        kept.kernel = kept.kernel.take().or(other.kernel);
        kept.busiest_function = kept.busiest_function.take().or(other.busiest_function);
    };
    by_name(drain(parts, |part| &mut part.units.items).into_iter(), |it| &it.name, add, fill)
}

/// A trace has exact sizes, where the summary has a rounded mean. The summary counts only if it
/// knows of more transfers, as it does when the trace is cut off.
fn transfers(parts: &mut [&mut Part], notes: &mut Vec<String>) -> Vec<TransferProfile> {
    let doubled = parts.iter().find(|part| part.counts_transfers_twice).map(|it| it.file.clone());
    let mut all = drain(parts, |part| &mut part.transfers.items);
    all.sort_by_key(|(source, _)| *source == Source::Summary);
    let summary = all.iter().find(|(source, _)| *source == Source::Summary);
    let summary = summary.map(|(_, transfer)| transfer.file.clone());
    let add = |kept: &mut TransferProfile, other: TransferProfile| {
        kept.add(other.count, other.times, other.bytes)
    };
    let fill = |kept: &mut TransferProfile, other: TransferProfile| {
        let is_summary = Some(&other.file) == summary.as_ref();
        if other.count == kept.count {
            kept.bytes = kept.bytes.or(other.bytes);
        } else if is_summary && other.count > kept.count && doubled.is_none() {
            *kept = other;
        }
    };
    let merged = by_name(all.into_iter(), |it| &it.name, add, fill);
    if let Some(file) = doubled.filter(|file| merged.iter().any(|it| it.file == *file)) {
        notes.push(format!("{file} was made with both OpenCL and HAL tracing on, for which XRT counts each transfer twice; add opencl_trace.csv"));
    }
    merged
}

/// `parts` are in the order of trust.
pub(super) fn merge(parts: &mut [&mut Part], choice: &Choice, notes: &mut Vec<String>) -> Run {
    let on_host_clock = || parts.iter().filter(|part| !Choice::has_own_clock(part, parts));
    let extent = on_host_clock().filter_map(|part| part.extent);
    let extent = extent.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let totals = parts.iter().find(|part| part.source == Source::Summary).map(|part| part.totals);
    let has_units =
        |part: &&&mut Part| part.units.items.iter().any(|it| it.times.total_ns.is_some());
    let unit_file = parts.iter().find(has_units).map(|part| part.file.clone());
    let mut run = Run {
        title: parts[0].file.clone(),
        process: parts.iter().find_map(|part| part.process),
        target: parts.iter().find_map(|part| part.target),
        has_running_times: parts[0].has_running_times,
        totals: totals.unwrap_or_default(),
        traced_ns: extent.map(|(start, end)| end - start),
        shows_transfers: parts.iter().any(|part| part.source.shows_all_commands()),
        unit_file: unit_file.unwrap_or_default(),
        evidence: choice.evidence,
        has_wrong_clock: choice.has_wrong_clock,
        kernels: kernels(parts),
        units: units(parts),
        transfers: transfers(parts, notes),
        ..Run::default()
    };
    let streams = drain(parts, |part| &mut part.streams.items).into_iter();
    run.streams = by_name(streams, |stream| &stream.name, |_, _| {}, |_, _| {});
    for part in parts {
        run.unit_counts.append(&mut part.unit_counts);
        run.channels.append(&mut part.channels);
        if run.ports.is_empty() {
            run.ports = take(&mut part.ports);
        }
    }
    run
}

/// Takes what the bitstream knows and the profile does not. False if it is another design.
pub(super) fn add_design(run: &mut Run, design: &Description) -> bool {
    let units = design.kernels.iter().flat_map(|it| it.units.iter().map(move |unit| (unit, it)));
    let kernel_of: HashMap<&str, &str> = units.map(|(unit, it)| (&*unit.name, &*it.name)).collect();
    let fits = design.format == Format::Xclbin
        && run.kernels.iter().all(|kernel| design.kernel(&kernel.name).is_some())
        && run.units.iter().all(|unit| kernel_of.contains_key(&*unit.name));
    if fits {
        for unit in &mut run.units {
            unit.kernel = kernel_of.get(&*unit.name).map(|&kernel| kernel.into());
        }
        let count = |it: &fpgart_bitstream::KernelInfo| (it.name.clone(), it.units.len() as u64);
        run.unit_counts.extend(design.kernels.iter().map(count));
        let has_pipes = design.kernels.iter().any(|kernel| kernel.has_pipes);
        run.has_no_channels = design.streams.is_empty() && run.streams.is_empty() && !has_pipes;
    }
    fits
}

/// Gives each kernel its units' stalls, and their times if no host has timed it.
pub(super) fn add_units_to_kernels(run: &mut Run) {
    let mut places: HashMap<String, usize> =
        run.kernels.iter().enumerate().map(|(place, it)| (it.name.clone(), place)).collect();
    let timed_by_host: Vec<bool> = run.kernels.iter().map(|it| it.launches > 0).collect();
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    for unit in &mut run.units {
        // The linker names the units of `blur` `blur_1` and so on, unless it is told otherwise.
        let stem = unit.name.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('_');
        let known = stem.filter(|stem| places.contains_key(*stem)).map(String::from);
        unit.kernel = unit.kernel.take().or(known);
        let name = unit.kernel_name();
        *counts.entry(name.into()).or_default() += 1;
        if unit.times.total_ns.is_none() || unit.executions == Some(0) {
            continue;
        }
        let place = *places.entry(name.into()).or_insert_with(|| {
            let (name, file) = (name.into(), run.unit_file.clone());
            run.kernels.push(KernelProfile { name, file, ..KernelProfile::default() });
            run.kernels.len() - 1
        });
        let kernel = &mut run.kernels[place];
        kernel.stalls.add(unit.stalls);
        if timed_by_host.get(place) != Some(&true) {
            kernel.add_launches(unit.executions.unwrap_or(0), unit.times);
        }
    }
    for (kernel, count) in counts {
        let known = run.unit_counts.entry(kernel).or_default();
        *known = count.max(*known);
    }
    for kernel in &mut run.kernels {
        let has_only_time =
            kernel.launches == 0 && kernel.times.total_ns.is_some() && !kernel.autorun;
        kernel.counted_launches =
            (!has_only_time || kernel.unfinished > 0).then_some(kernel.launches);
    }
}

/// How far apart the times are that a trace of fpgart's and a vendor's files give for the same
/// kernels. `None` if they are of different runs.
pub(super) fn distance(trace: &Run, vendor: &Run) -> Option<u64> {
    if let Some((ours, theirs)) = trace.process.zip(vendor.process) {
        return (ours == theirs).then_some(0);
    }
    let traced: HashMap<&str, &KernelProfile> =
        trace.kernels.iter().map(|it| (&*it.name, it)).collect();
    let launched = vendor.kernels.iter().filter(|kernel| !kernel.autorun && kernel.launches > 0);
    let distances = launched.map(|theirs| {
        let ours = traced.get(&*theirs.name).filter(|ours| ours.launches == theirs.launches)?;
        Some(ours.times.total_ns.unwrap_or(0).abs_diff(theirs.times.total_ns.unwrap_or(0)))
    });
    sum(distances.collect::<Option<Vec<_>>>()?.into_iter().map(Some))
}

/// Adds the vendor's counters to the trace of the same run, which keeps its times.
pub(super) fn absorb(trace: &mut Run, vendor: Run) {
    let places: HashMap<String, usize> =
        trace.kernels.iter().enumerate().map(|(place, it)| (it.name.clone(), place)).collect();
    for theirs in vendor.kernels {
        match places.get(&theirs.name).map(|&place| &mut trace.kernels[place]) {
            Some(ours) => {
                (ours.stalls, ours.clock_mhz) = (theirs.stalls, theirs.clock_mhz);
                (ours.counters, ours.accesses) = (theirs.counters, theirs.accesses);
            }
            None => trace.kernels.push(theirs),
        }
    }
    (trace.units, trace.ports, trace.streams) = (vendor.units, vendor.ports, vendor.streams);
    trace.unit_counts.extend(vendor.unit_counts);
    trace.has_no_channels |= vendor.has_no_channels;
    trace.target = trace.target.or(vendor.target);
}
