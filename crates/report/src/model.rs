//! A run as plain data. A figure that the files do not hold is `None`.

use std::collections::BTreeMap;

use fpgart_base::energy::Energy;
use fpgart_base::{ArgumentTraffic, ChannelReport};
use serde::Serialize;

use crate::Verdict;
use crate::timeline::Timeline;

/// What a set of dumps and traces says.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// Where the time went, and what to change.
    pub verdict: Verdict,
    /// The dumps and traces that were read.
    pub files: Vec<String>,
    /// One for each kernel of each run.
    pub kernels: Vec<KernelProfile>,
    /// XRT's compute units.
    pub units: Vec<UnitProfile>,
    /// One for each kind of transfer of each run.
    pub transfers: Vec<TransferProfile>,
    /// What was transferred to and from each buffer that has a name.
    pub buffers: Vec<BufferProfile>,
    /// What kernels loaded and stored, where they ran on the fallback with the exact checks.
    pub arguments: Vec<ArgumentTraffic>,
    /// The traffic between XRT's compute units and the board's memory.
    pub ports: Vec<PortProfile>,
    /// The streams between XRT's compute units.
    pub streams: Vec<StreamProfile>,
    /// Where kernels wait: causes before their effects, and of those the worst first.
    pub bottlenecks: Vec<Bottleneck>,
    /// One for each board whose power was sampled.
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

/// The sum of those that are known.
pub(crate) fn sum(figures: impl IntoIterator<Item = Option<u64>>) -> Option<u64> {
    figures.into_iter().flatten().reduce(u64::saturating_add)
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
    pub(crate) fn of_one(nanos: u64) -> Self {
        let nanos = Some(nanos);
        Self { total_ns: nanos, min_ns: nanos, mean_ns: nanos, max_ns: nanos }
    }

    /// `count` is the number of commands in both together.
    pub(crate) fn add(&mut self, other: Self, count: u64) {
        if self.total_ns.is_none() {
            *self = other;
            return;
        }
        let total_ns = sum([self.total_ns, other.total_ns]);
        *self = Self {
            total_ns,
            min_ns: self.min_ns.into_iter().chain(other.min_ns).min(),
            mean_ns: total_ns.and_then(|total| total.checked_div(count)),
            max_ns: self.max_ns.max(other.max_ns),
        };
    }
}

/// The time in which a kernel or a compute unit was held up, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stalls {
    /// By memory.
    pub memory_ns: Option<u64>,
    /// By a channel or a stream that was empty or full.
    pub channel_ns: Option<u64>,
    /// By its own dataflow stages, which wait for each other.
    pub dataflow_ns: Option<u64>,
}

impl Stalls {
    pub(crate) fn add(&mut self, other: Self) {
        self.memory_ns = sum([self.memory_ns, other.memory_ns]);
        self.channel_ns = sum([self.channel_ns, other.channel_ns]);
        self.dataflow_ns = sum([self.dataflow_ns, other.dataflow_ns]);
    }
}

/// All launches of one kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct KernelProfile {
    /// Its name. Where no file names the kernel of a compute unit, that unit's name.
    pub name: String,
    /// The dump or trace that its times are from.
    pub file: String,
    /// Whether it starts by itself. On a board, its time is then the time until the last dump.
    pub autorun: bool,
    /// The launches that ended. See [`Self::counted_launches`] for files that do not count them.
    #[serde(skip)]
    pub launches: u64,
    /// [`Self::launches`], or `None` if the files give only the kernel's time.
    #[serde(rename = "launches")]
    pub counted_launches: Option<u64>,
    /// The launches that had not ended, or that failed.
    pub unfinished: u64,
    /// The times of those that ended. Where the fallback schedules the kernels, these are the
    /// times in which it ran.
    #[serde(flatten)]
    pub times: Times,
    /// Where the fallback schedules the kernels: the rest of the time from its starts to its ends.
    pub waited_ns: Option<u64>,
    /// What its counters say of its stalls.
    pub stalls: Stalls,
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
    pub(crate) fn add_launches(&mut self, count: u64, times: Times) {
        self.launches = self.launches.saturating_add(count);
        self.times.add(times, self.launches);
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
    /// The channel that it reads or writes, without any subscript.
    pub channel: Option<String>,
    /// How it was built, such as `burst-coalesced`.
    pub style: String,
    /// The bits that the kernel takes or gives at a time.
    pub width_bits: Option<u32>,
    /// The bits of a word of the memory.
    pub memory_width_bits: Option<u32>,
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

/// Builds on Windows record their paths with backslashes.
pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

impl Access {
    /// Such as `filter.cl:31`.
    pub fn place(&self) -> String {
        let file = self.file.as_deref().map_or("?", base_name);
        self.line.map_or(file.into(), |line| format!("{file}:{line}"))
    }

    pub(crate) fn is_channel(&self) -> bool {
        self.kind.starts_with("channel")
    }

    pub(crate) fn writes(&self) -> bool {
        self.kind.ends_with("write")
    }
}

/// One copy of a kernel in an xclbin.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct UnitProfile {
    /// Its name.
    pub name: String,
    /// Its kernel, if a file names it.
    pub kernel: Option<String>,
    /// How often it ran. A launch runs it once for each work-group.
    pub executions: Option<u64>,
    /// The times of those runs.
    #[serde(flatten)]
    pub times: Times,
    /// Its stalls.
    pub stalls: Stalls,
    /// Its clock.
    pub clock_mhz: Option<f64>,
    /// In hardware emulation: the innermost function or loop that ran longest without a stall.
    pub busiest_function: Option<String>,
}

impl UnitProfile {
    pub(crate) fn add_executions(&mut self, count: Option<u64>, times: Times) {
        self.executions = sum([self.executions, count]);
        self.times.add(times, self.executions.unwrap_or(0));
    }

    /// The name of its [`KernelProfile`].
    pub(crate) fn kernel_name(&self) -> &str {
        self.kernel.as_deref().unwrap_or(&self.name)
    }
}

/// One direction of a compute unit's port to the board's memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PortProfile {
    /// The compute unit.
    pub unit: String,
    /// Such as `m_axi_gmem0`.
    pub name: String,
    /// The kernel's arguments that use it.
    pub arguments: Option<String>,
    /// `read` or `write`.
    pub direction: String,
    /// The bits of a word.
    pub width_bits: Option<u32>,
    /// The number of bursts.
    pub bursts: Option<u64>,
    /// Their bytes together.
    pub bytes: Option<u64>,
    /// The time in which a burst was under way.
    pub busy_ns: Option<u64>,
}

/// A stream from one compute unit to another.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StreamProfile {
    /// Its two ends, such as `feed_1/out-drain_1/in`.
    pub name: String,
    /// The compute unit that writes it.
    pub writer: Option<String>,
    /// The compute unit that reads it.
    pub reader: Option<String>,
    /// The share of its time in which the writer waited for the reader: XRT's "link stall".
    pub full_percent: Option<f64>,
    /// The share in which the reader waited for the writer: XRT's "link starve".
    pub empty_percent: Option<f64>,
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
    /// The time in which it stalled.
    pub stalled_ns: u64,
    /// Whether it only waits for another kernel, so that changing it gains nothing.
    pub is_effect: bool,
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
    pub(crate) fn add(&mut self, count: u64, times: Times, bytes: Option<u64>) {
        self.count = self.count.saturating_add(count);
        self.times.add(times, self.count);
        self.bytes = sum([self.bytes, bytes]);
    }

    /// The bytes over the time.
    pub fn mb_per_s(&self) -> Option<f64> {
        let nanos = self.times.total_ns.filter(|&nanos| nanos > 0)?;
        Some(self.bytes? as f64 * 1e3 / nanos as f64)
    }
}

/// The transfers of the buffers that have one name.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct BufferProfile {
    /// The buffer's label, or the argument that it was given to.
    pub name: String,
    /// The bytes that the host wrote to it.
    pub written_bytes: u64,
    /// The bytes that the host read from it.
    pub read_bytes: u64,
    /// The bytes that were copied into it, mapped or migrated.
    pub other_bytes: u64,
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
