//! `fpgart profile`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use fpgart::profile::{self, Access, BadRows, KernelProfile, ProfileError, Times};

use crate::files::seekable;
use crate::output::{Output, size};

/// The rest are in the JSON.
const SHOWN_ROWS: usize = 10;

/// Read counter dumps and traces, and say where the time goes
#[derive(clap::Args)]
pub struct Profile {
    /// profile.mon with its .aocx, XRT's summary.csv, a trace from FPGART_TRACE, or a folder
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Also write a self-contained report
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// List every load, store and channel call, and not only the bottlenecks
    #[arg(short, long)]
    lines: bool,
    /// Leave out damaged rows, with a warning, instead of stopping at the first
    #[arg(long)]
    skip_bad_rows: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Profile {
    pub fn run(self) -> Result<()> {
        let mut output = Output::exclusive()?;
        let bad_rows = if self.skip_bad_rows { BadRows::Skip } else { BadRows::Refuse };
        let files = self.files.iter().map(|file| seekable(file)).collect::<Result<Vec<_>>>()?;
        let profile = profile::Profile::read(files, bad_rows).map_err(with_hint)?;
        profile.notes.iter().for_each(|note| log::warn!("{note}"));
        if let Some(path) = &self.html {
            profile.save_html(path)?;
        }
        if self.json {
            return output.json(&profile);
        }
        for file in &profile.files {
            print_file(&mut output, &profile, file)?;
        }
        for energy in &profile.power {
            output.line(format!("power of {}: {energy}", energy.board))?;
        }
        print_channels(&mut output, &profile)?;
        if self.lines {
            profile.kernels.iter().try_for_each(|kernel| print_accesses(&mut output, kernel))?;
        }
        print_bottlenecks(&mut output, &profile)
    }
}

fn with_hint(error: ProfileError) -> anyhow::Error {
    match &error {
        ProfileError::Malformed { path, .. }
            if path.extension().is_none_or(|extension| extension != "json") =>
        {
            anyhow::anyhow!("{error}\nhint: --skip-bad-rows reads the rest")
        }
        _ => error.into(),
    }
}

fn time(nanos: Option<u64>) -> String {
    nanos.map_or("-".into(), |nanos| format!("{:.2?}", Duration::from_nanos(nanos)))
}

fn figure(value: Option<f64>, unit: &str) -> String {
    value.map_or("-".into(), |value| format!("{value:.1}{unit}"))
}

/// Prints nothing if there are no rows.
fn titled<const N: usize>(
    output: &mut Output,
    columns: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result<()> {
    let mut rows = rows.peekable();
    let head = rows.peek().map(|_| columns.map(String::from));
    output.table("  ", head.into_iter().chain(rows))
}

fn print_file(output: &mut Output, profile: &profile::Profile, file: &str) -> Result<()> {
    let times = |all: Times| [all.total_ns, all.mean_ns, all.min_ns, all.max_ns].map(time);
    output.line(file)?;
    let kernels = profile.kernels.iter().filter(|kernel| kernel.file == file).map(|kernel| {
        let [total, mean, min, max] = times(kernel.times);
        let launches = match kernel.unfinished {
            _ if kernel.autorun => "autorun".into(),
            0 => kernel.launches.to_string(),
            unfinished => format!("{} + {unfinished} unfinished", kernel.launches),
        };
        let remarks = [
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
        let bytes = one.bytes.map_or("-".into(), size);
        [
            one.name.clone(),
            one.count.to_string(),
            total,
            mean,
            bytes,
            figure(one.mb_per_s(), " MB/s"),
        ]
    });
    titled(output, ["transfer", "count", "total", "mean", "bytes", "rate"], transfers)
}

fn print_channels(output: &mut Output, profile: &profile::Profile) -> Result<()> {
    for set in &profile.channels {
        let mut channels: Vec<_> = set.channels.iter().collect();
        channels
            .sort_by_key(|one| std::cmp::Reverse(one.write_stalls.saturating_add(one.read_stalls)));
        output.line(format!("{} channels of {}, by their stalls", channels.len(), set.design))?;
        let rows = channels.iter().take(SHOWN_ROWS).map(|one| {
            let [moved, full, empty] =
                [one.moved, one.write_stalls, one.read_stalls].map(|n| n.to_string());
            [one.name.clone(), moved, format!("{}/{}", one.peak_fill, one.depth), full, empty]
        });
        titled(output, ["channel", "items", "peak fill", "found full", "found empty"], rows)?;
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

fn print_bottlenecks(output: &mut Output, profile: &profile::Profile) -> Result<()> {
    let is_mapped = profile.kernels.iter().any(|kernel| !kernel.accesses.is_empty());
    if !is_mapped && profile.kernels.iter().any(|kernel| !kernel.counters.is_empty()) {
        output.line("Add the design's .aocx to map the counters to source lines.")?;
    }
    if is_mapped || !profile.bottlenecks.is_empty() {
        let none = if profile.bottlenecks.is_empty() { ": no access stalls" } else { "" };
        output.line(format!("bottlenecks{none}"))?;
    }
    let rows = profile.bottlenecks.iter().take(SHOWN_ROWS).map(|one| {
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
    titled(
        output,
        ["kernel", "where", "what", "stall", "occupancy", "bandwidth", "time lost", "why"],
        rows,
    )
}
