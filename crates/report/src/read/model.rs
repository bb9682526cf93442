//! A run as plain data. A figure that the files do not hold is `None`.

use std::collections::BTreeMap;

use fpgart_base::ChannelReport;
use fpgart_base::energy::Energy;
use serde::Serialize;

use super::spans::Timeline;

/// What a set of dumps and traces says.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// The dumps and traces that were read.
    pub files: Vec<String>,
    /// One for each kernel of each file.
    pub kernels: Vec<KernelProfile>,
    /// One for each kind of transfer of each file.
    pub transfers: Vec<TransferProfile>,
    /// Where kernels wait, the worst first.
    pub bottlenecks: Vec<Bottleneck>,
    /// One for each board whose power a trace holds.
    pub power: Vec<Energy>,
    /// The channels of the designs that ran on the fallback.
    pub channels: Vec<ChannelSet>,
    /// The tables of XRT's summary, as it wrote them.
    pub tables: Vec<Table>,
    /// What was left out, and what to read with care.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub(crate) timelines: Vec<Timeline>,
    /// The text of the source files, by the paths that [`Access::file`] has.
    #[serde(skip)]
    pub(crate) sources: BTreeMap<String, String>,
}

/// How long some commands took on the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Times {
    /// All of them together.
    pub total_ns: Option<u64>,
    /// The shortest.
    pub min_ns: Option<u64>,
    /// Their mean.
    pub mean_ns: Option<u64>,
    /// The longest.
    pub max_ns: Option<u64>,
}

impl Times {
    /// `count` includes this one.
    pub(super) fn add(&mut self, nanos: u64, count: u64) {
        let total = self.total_ns.unwrap_or(0).saturating_add(nanos);
        *self = Self {
            total_ns: Some(total),
            min_ns: Some(self.min_ns.unwrap_or(u64::MAX).min(nanos)),
            mean_ns: total.checked_div(count),
            max_ns: self.max_ns.max(Some(nanos)),
        };
    }
}

/// All launches of one kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct KernelProfile {
    /// Its name.
    pub name: String,
    /// The dump or trace that it is in.
    pub file: String,
    /// Whether it starts by itself. Its time is then the time until the last dump.
    pub autorun: bool,
    /// The launches that ended.
    pub launches: u64,
    /// The launches that had not ended, or that failed.
    pub unfinished: u64,
    /// The times of those that ended.
    #[serde(flatten)]
    pub times: Times,
    /// The board's energy while they ran, if each lasted as long as its sensor needs.
    pub joules: Option<f64>,
    /// Its clock cycles over its time.
    pub clock_mhz: Option<f64>,
    /// Intel's counters, each summed over the launches.
    pub counters: Vec<u64>,
    /// Its loads, stores and channel calls.
    pub accesses: Vec<Access>,
}

impl KernelProfile {
    pub(super) fn add_launch(&mut self, nanos: u64) {
        self.launches += 1;
        self.times.add(nanos, self.launches);
    }
}

/// One load, store or channel call in the fabric. An unrolled line has several.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Access {
    /// The source file, as the compiler knew it.
    pub file: Option<String>,
    /// The line, counted from 1.
    pub line: Option<u32>,
    /// The column.
    pub column: Option<u32>,
    /// The copy of the kernel that it is in.
    pub compute_unit: u32,
    /// Such as `global read` or `channel write`.
    pub kind: String,
    /// How it was built, such as `burst-coalesced`.
    pub style: String,
    /// The share of cycles in which it held up the pipeline.
    pub stall_percent: Option<f64>,
    /// The time in which it did.
    pub stalled_ns: Option<u64>,
    /// The share of cycles in which work passed through it.
    pub occupancy_percent: Option<f64>,
    /// The bytes on the memory's side, in MB/s.
    pub bandwidth_mb_per_s: Option<f64>,
    /// The share of those bytes that the kernel used.
    pub efficiency_percent: Option<f64>,
    /// The words in a burst.
    pub mean_burst: Option<f64>,
}

impl Access {
    /// Such as `filter.cl:31`.
    pub fn place(&self) -> String {
        let file = self.file.as_deref().map_or("?", super::sources::base_name);
        self.line.map_or(file.into(), |line| format!("{file}:{line}"))
    }
}

/// A place where a kernel waits.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Bottleneck {
    /// The kernel; on XRT, the compute unit.
    pub kernel: String,
    /// The source line, or what XRT counts the wait under.
    pub place: String,
    /// The text of that line.
    pub code: Option<String>,
    /// Such as `global read`.
    pub kind: String,
    /// The share of the kernel's time.
    pub stall_percent: f64,
    /// The share of cycles in which work passed through it.
    pub occupancy_percent: Option<f64>,
    /// The bytes on the memory's side, in MB/s.
    pub bandwidth_mb_per_s: Option<f64>,
    /// The time, by which the list is ordered.
    pub stalled_ns: u64,
    /// What the figures suggest.
    pub advice: String,
}

/// All transfers of one kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TransferProfile {
    /// Such as `read` or `write`.
    pub name: String,
    /// The dump or trace that they are in.
    pub file: String,
    /// Their number.
    pub count: u64,
    /// Their bytes together.
    pub bytes: Option<u64>,
    /// Their times.
    #[serde(flatten)]
    pub times: Times,
}

impl TransferProfile {
    pub(super) fn add(&mut self, nanos: u64, bytes: Option<u64>) {
        self.count += 1;
        self.times.add(nanos, self.count);
        self.bytes = self.bytes.into_iter().chain(bytes).reduce(u64::saturating_add);
    }

    /// The bytes over the time.
    pub fn mb_per_s(&self) -> Option<f64> {
        let nanos = self.times.total_ns.filter(|&nanos| nanos > 0)?;
        Some(self.bytes? as f64 * 1e3 / nanos as f64)
    }
}

/// The channels of one design.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ChannelSet {
    /// The design.
    pub design: String,
    /// Its channels, as they were last seen.
    pub channels: Vec<ChannelReport>,
}

/// A table of XRT's summary.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Table {
    /// Its title.
    pub title: String,
    /// The names of its columns.
    pub columns: Vec<String>,
    /// Its cells.
    pub rows: Vec<Vec<String>>,
}
