//! From counters to stall, occupancy and bandwidth.

use std::collections::BTreeMap;

use super::channels;
use super::counter_map::{Connection, CounterMap, Instance};
use crate::model::sum;
use crate::{Access, KernelProfile};

/// Counters are read a few cycles apart, and the two clocks are not exact.
const TOLERANCE: f64 = 1.05;
/// A shorter run's time says little about the clock.
const LONG_ENOUGH_NS: u64 = 1_000_000;

type Counted<'a> = (&'a Connection, u64);

/// The kernel with its figures; for the row of the autorun kernels, each of those.
/// `None` if the map does not explain the row.
pub(super) fn mapped(
    row: &KernelProfile,
    map: &CounterMap,
    notes: &mut Vec<String>,
) -> Option<Vec<KernelProfile>> {
    let connections = map.connections(&row.name);
    if connections.len() != row.counters.len() {
        notes.push(format!(
            "the autorun kernels have {} counters in the dump and {} in {}, so they are not mapped to lines",
            row.counters.len(),
            connections.len(),
            map.origin
        ));
        return None;
    }
    let mut by_kernel: BTreeMap<&str, Vec<Counted<'_>>> = BTreeMap::new();
    for (connection, &value) in connections.zip(&row.counters) {
        by_kernel.entry(&connection.kernel).or_default().push((connection, value));
    }
    let kernel = |(name, counted): (&str, Vec<Counted<'_>>)| {
        let kernel = KernelProfile {
            name: name.into(),
            file: row.file.clone(),
            counters: counted.iter().map(|&(_, value)| value).collect(),
            accesses: Vec::new(),
            ..*row
        };
        with_figures(kernel, &counted, map, notes)
    };
    Some(by_kernel.into_iter().map(kernel).collect()).filter(|all: &Vec<_>| !all.is_empty())
}

fn ratio(part: Option<f64>, whole: Option<f64>) -> Option<f64> {
    Some(part? / whole.filter(|&whole| whole > 0.0)?)
}

fn with_figures(
    mut kernel: KernelProfile,
    counted: &[Counted<'_>],
    map: &CounterMap,
    notes: &mut Vec<String>,
) -> KernelProfile {
    let mut clocks = BTreeMap::new();
    let mut instances: BTreeMap<(u32, &str), Vec<Counted<'_>>> = BTreeMap::new();
    for &(counter, value) in counted {
        if counter.tag.starts_with("clock_") {
            clocks.insert(counter.compute_unit, value as f64);
        }
        instances
            .entry((counter.compute_unit, &counter.instance))
            .or_default()
            .push((counter, value));
    }
    let cycles = clocks.values().copied().reduce(f64::max);
    let measured = kernel.times.total_ns.map(|nanos| nanos as f64);
    kernel.clock_mhz = ratio(cycles, measured).map(|gigahertz| gigahertz * 1e3);
    // A snapshot has no end, but it has its cycles.
    let nanos = measured.or_else(|| Some(ratio(cycles, map.clock_mhz)? * 1e3));
    for ((unit, _), counters) in instances {
        let cycles = clocks.get(&unit).copied().or(cycles);
        let instance = map.instance(counters[0].0);
        kernel.accesses.extend(instance.and_then(|one| access(one, &counters, cycles, nanos)));
    }
    kernel.accesses.sort_by_cached_key(|one| (one.file.clone(), one.line, one.column));

    // The accesses of one pipeline stall in the same cycles, so their stalls do not add up. A kernel
    // seldom waits to read and to write at once, though.
    let worst = |wanted: fn(&Access) -> bool| {
        kernel.accesses.iter().filter(|one| wanted(one)).filter_map(|one| one.stalled_ns).max()
    };
    let reading = worst(|one| one.is_channel() && !one.writes());
    let waiting = sum([reading, worst(|one| one.is_channel() && one.writes())]);
    kernel.stalls.memory_ns = worst(|one| !one.is_channel());
    kernel.stalls.channel_ns = waiting.zip(nanos).map(|(waiting, all)| waiting.min(all as u64));

    let (name, origin) = (&kernel.name, &map.origin);
    let is_over = |share: Option<f64>| share.is_some_and(|share| share > 100.0 * TOLERANCE);
    if let Some((found, built)) = kernel.clock_mhz.zip(map.clock_mhz)
        && found > built * TOLERANCE
        && kernel.times.total_ns >= Some(LONG_ENOUGH_NS)
    {
        notes.push(format!("{name} counted {found:.1} MHz, but {origin} runs at {built:.1} MHz: the dump may be from another build"));
    } else if kernel
        .accesses
        .iter()
        .any(|one| is_over(one.occupancy_percent) || is_over(one.stall_percent))
    {
        notes.push(format!("{name} counted more events than cycles: the dump may be from another build than {origin}"));
    }
    kernel
}

/// `None` for the clock and the memory ports.
fn access(
    instance: &Instance,
    counters: &[Counted<'_>],
    cycles: Option<f64>,
    nanos: Option<f64>,
) -> Option<Access> {
    let [space, direction, style, rest @ ..] =
        &instance.attribute.split(';').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let count = |tags: &[&str]| {
        let found = counters.iter().find(|(counter, _)| tags.contains(&counter.tag.as_str()));
        found.map(|&(_, value)| value as f64)
    };
    let percent = |part, whole| ratio(part, whole).map(|share| 100.0 * share);
    let entered = count(&["ivalid", "chread_ivalid", "chwrite_ivalid"]);
    let stalls = count(&["memorystalls", "chread_fifo_stall", "chwrite_fifo_stall"]);
    let moved = count(&["bandwidth"]);
    let bits = |at: usize| rest.get(at).and_then(|bits| bits.parse::<u32>().ok());
    let (width, is_channel) = (bits(1).map(|bits| f64::from(bits) / 8.0), *space == "__channel");
    let channel = channels::in_instance(&counters[0].0.instance).filter(|_| is_channel);
    let used =
        count(&["totalreq"]).or(entered).zip(width).map(|(requests, width)| requests * width);
    Some(Access {
        file: instance.file.clone(),
        line: instance.line,
        column: instance.column,
        compute_unit: counters[0].0.compute_unit,
        kind: format!("{} {direction}", space.trim_start_matches('_')),
        channel: channel.map(String::from),
        style: style.to_lowercase(),
        width_bits: bits(1),
        memory_width_bits: bits(2).filter(|_| !is_channel),
        stall_percent: percent(stalls, cycles),
        stalled_ns: ratio(stalls, cycles).zip(nanos).map(|(share, nanos)| (share * nanos) as u64),
        occupancy_percent: percent(entered, cycles),
        bandwidth_mb_per_s: ratio(moved, nanos).map(|bytes_per_ns| bytes_per_ns * 1e3),
        efficiency_percent: percent(used, moved),
        mean_burst: ratio(count(&["burstcount"]), count(&["readwritecount"])),
    })
}
