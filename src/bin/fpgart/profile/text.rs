//! A profile as text.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::Result;
use fpgart::profile::{Access, KernelProfile, Profile, Times};

use crate::output::{Output, size};

/// The rest are in the JSON.
const SHOWN_ROWS: usize = 10;

pub fn time(nanos: Option<u64>) -> String {
    nanos.map_or("-".into(), |nanos| format!("{:.2?}", Duration::from_nanos(nanos)))
}

/// A small figure gets more decimals, so that it does not read as 0.
fn figure(value: Option<f64>, unit: &str) -> String {
    let decimals = if value > Some(0.0) && value < Some(1.0) { 3 } else { 1 };
    value.map_or("-".into(), |value| format!("{value:.decimals$}{unit}"))
}

fn known(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// Prints nothing if there are no rows.
pub fn titled<const N: usize>(
    output: &mut Output,
    columns: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result<()> {
    let mut rows = rows.peekable();
    let head = rows.peek().map(|_| columns.map(String::from));
    output.table("  ", head.into_iter().chain(rows))
}

/// Prints the first rows under a heading, and says how many more there are.
fn section<const N: usize>(
    output: &mut Output,
    heading: &str,
    columns: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> Result<()> {
    let count = rows.len();
    if count > 0 {
        output.line(heading)?;
        titled(output, columns, rows.take(SHOWN_ROWS))?;
    }
    match count.checked_sub(SHOWN_ROWS) {
        Some(more @ 1..) => output.line(format!("  {more} more are in the JSON output")),
        _ => Ok(()),
    }
}

pub fn print(output: &mut Output, profile: &Profile, lists_lines: bool) -> Result<()> {
    output.line(profile.verdict.to_string())?;
    for file in &profile.files {
        print_file(output, profile, file)?;
    }
    for energy in &profile.power {
        let hottest = energy.peak_celsius.map(|celsius| format!(", {celsius:.0} °C at most"));
        output.line(format!(
            "power of {}: {energy}{}",
            energy.board,
            hottest.unwrap_or_default()
        ))?;
    }
    print_hardware(output, profile)?;
    print_traffic(output, profile)?;
    if lists_lines {
        profile.kernels.iter().try_for_each(|kernel| print_accesses(output, kernel))?;
    }
    print_bottlenecks(output, profile)
}

fn times(all: Times) -> [String; 4] {
    [all.total_ns, all.mean_ns, all.min_ns, all.max_ns].map(time)
}

fn print_file(output: &mut Output, profile: &Profile, file: &str) -> Result<()> {
    output.line(file)?;
    let kernels = profile.kernels.iter().filter(|kernel| kernel.file == file).map(|kernel| {
        let [total, mean, min, max] = times(kernel.times);
        let launches = match kernel.unfinished {
            _ if kernel.autorun => "autorun".into(),
            0 => known(kernel.counted_launches),
            unfinished => format!("{} + {unfinished} unfinished", kernel.launches),
        };
        let remarks = [
            kernel.waited_ns.map(|nanos| format!("waited {}", time(Some(nanos)))),
            Some(kernel.counters.len())
                .filter(|&count| count > 0)
                .map(|count| format!("{count} counters")),
            kernel.clock_mhz.map(|mhz| format!("{mhz:.1} MHz")),
            kernel.joules.map(|joules| format!("{joules:.2} J")),
        ];
        let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join(", ");
        [kernel.name.clone(), launches, total, mean, min, max, remarks]
    });
    titled(output, ["kernel", "launches", "total", "mean", "shortest", "longest", ""], kernels)?;
    let transfers = profile.transfers.iter().filter(|one| one.file == file).map(|one| {
        let [total, mean, ..] = times(one.times);
        let (bytes, rate) = (known(one.bytes.map(size)), figure(one.mb_per_s(), " MB/s"));
        [one.name.clone(), one.count.to_string(), total, mean, bytes, rate]
    });
    titled(output, ["transfer", "count", "total", "mean", "bytes", "rate"], transfers)
}

fn print_hardware(output: &mut Output, profile: &Profile) -> Result<()> {
    let units = profile.units.iter().map(|unit| {
        let [total, mean, ..] = times(unit.times);
        [unit.name.clone(), known(unit.kernel.as_ref()), known(unit.executions), total, mean]
    });
    section(output, "compute units", ["unit", "kernel", "runs", "total", "mean"], units)?;
    let mut ports = Vec::from_iter(&profile.ports);
    ports.sort_by_key(|port| Reverse(port.busy_ns));
    let ports = ports.into_iter().map(|port| {
        [
            format!("{}/{}", port.unit, port.name),
            known(port.arguments.as_ref()),
            port.direction.clone(),
            known(port.width_bits),
            known(port.bursts),
            known(port.bytes.map(size)),
            time(port.busy_ns),
        ]
    });
    let columns = ["port", "arguments", "direction", "bits", "bursts", "bytes", "busy"];
    section(output, "ports to memory", columns, ports)?;
    let streams = profile.streams.iter().map(|stream| {
        [stream.name.clone(), figure(stream.full_percent, "%"), figure(stream.empty_percent, "%")]
    });
    section(output, "streams", ["stream", "full", "empty"], streams)
}

/// What is the same on any device.
fn print_traffic(output: &mut Output, profile: &Profile) -> Result<()> {
    let buffers = profile.buffers.iter().map(|one| {
        let [written, read, other] = [one.written_bytes, one.read_bytes, one.other_bytes].map(size);
        [one.name.clone(), written, read, other]
    });
    let columns = ["buffer", "written", "read", "copied, mapped or migrated"];
    section(output, "buffers, by what the host transferred", columns, buffers)?;
    let arguments = profile.arguments.iter().map(|one| {
        [one.kernel.clone(), one.argument.clone(), size(one.loaded_bytes), size(one.stored_bytes)]
    });
    section(output, "loads and stores", ["kernel", "argument", "loaded", "stored"], arguments)?;
    for set in &profile.channels {
        let mut channels = Vec::from_iter(&set.channels);
        channels.sort_by_key(|one| (one.depth <= one.declared_depth, Reverse(one.moved)));
        let rows = channels.into_iter().map(|one| {
            let needed = (one.depth > one.declared_depth).then(|| format!(", needs {}", one.depth));
            let depth = format!("{}{}", one.declared_depth, needed.unwrap_or_default());
            let [writer, reader] = [&one.writer, &one.reader].map(|end| known(end.as_ref()));
            [one.name.clone(), writer, reader, one.moved.to_string(), depth]
        });
        let heading = format!("channels of {}", set.design);
        section(output, &heading, ["channel", "from", "to", "items", "depth"], rows)?;
    }
    Ok(())
}

fn print_accesses(output: &mut Output, kernel: &KernelProfile) -> Result<()> {
    if !kernel.accesses.is_empty() {
        output.line(format!("accesses of {}", kernel.name))?;
    }
    let row = |access: &Access| {
        [
            access.place(),
            access.kind.clone(),
            figure(access.stall_percent, "%"),
            figure(access.occupancy_percent, "%"),
            figure(access.bandwidth_mb_per_s, " MB/s"),
            figure(access.efficiency_percent, "%"),
            figure(access.mean_burst, ""),
        ]
    };
    let columns = ["line", "access", "stall", "occupancy", "bandwidth", "efficiency", "burst"];
    titled(output, columns, kernel.accesses.iter().map(row))
}

fn print_bottlenecks(output: &mut Output, profile: &Profile) -> Result<()> {
    let is_mapped = profile.kernels.iter().any(|kernel| !kernel.accesses.is_empty());
    if is_mapped && profile.bottlenecks.is_empty() {
        output.line("bottlenecks: no access stalls")?;
    }
    let rows = profile.bottlenecks.iter().map(|one| {
        [
            one.kernel.clone(),
            one.place.clone(),
            one.kind.clone(),
            figure(Some(one.stall_percent), "%"),
            figure(one.occupancy_percent, "%"),
            figure(one.bandwidth_mb_per_s, " MB/s"),
            time(Some(one.stalled_ns)),
            one.advice.clone(),
        ]
    });
    let columns = ["kernel", "where", "what", "stall", "occupancy", "bandwidth", "stalled", "why"];
    section(output, "bottlenecks, causes before their effects", columns, rows)
}
