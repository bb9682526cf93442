//! What one file says about a run. Each reader fills one of these.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::board::Board;
use super::intervals::{Interval, Intervals};
use super::named::Named;
use crate::run::{Target, Totals};
use crate::timeline::Shade;
use crate::{
    BufferProfile, ChannelSet, KernelProfile, PortProfile, StreamProfile, Table, Times,
    TransferProfile, UnitProfile, words,
};

/// The kind of a file. Where two files of a run give the same figure, the earlier kind counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    #[default]
    Trace,
    IntelDump,
    Summary,
    OpenClTrace,
    OldTimeline,
    HalTrace,
    LowOverheadTrace,
    NativeTrace,
    DeviceTrace,
    UserEvents,
    EmulationTrace,
    EmulationTables,
    Power,
}

impl Source {
    /// Whether such a file has every launch and every transfer of its host.
    pub fn shows_all_commands(self) -> bool {
        use Source::{LowOverheadTrace, NativeTrace, OldTimeline, OpenClTrace, Trace};
        matches!(self, Trace | OpenClTrace | OldTimeline | LowOverheadTrace | NativeTrace)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    /// A kernel, as the host sees it.
    Launch,
    /// A compute unit, as a monitor on the device sees it.
    Execution,
    Transfer,
    Load,
    /// Something that is only drawn.
    Detail,
}

/// Where a command goes on the timeline, and what it counts as.
#[derive(Clone, Copy)]
pub(super) struct Lane<Text> {
    pub activity: Activity,
    pub shade: Shade,
    pub device: u64,
    pub row: Text,
    /// For a launch or an execution, the kernel; empty if the file does not say.
    pub name: Text,
}

impl<'a> Lane<&'a str> {
    /// On the first device, in a row of its own name.
    pub fn new(activity: Activity, shade: Shade, name: &'a str) -> Self {
        Self { activity, shade, device: 0, row: name, name }
    }

    pub fn transfer(kind: &'a str) -> Self {
        Self::new(Activity::Transfer, Shade::of_transfer(kind), kind)
    }

    pub fn load() -> Self {
        Self::new(Activity::Load, Shade::Load, "load")
    }
}

#[derive(Default)]
pub(super) struct Part {
    /// Its position among the parts.
    pub number: u32,
    pub path: PathBuf,
    pub file: String,
    pub source: Source,
    pub process: Option<u64>,
    /// When it was written, in seconds on the local clock.
    pub written: Option<i64>,
    pub target: Option<Target>,
    /// That of the vendor's tools, such as `2019.1`.
    pub release: Option<String>,
    pub devices: BTreeMap<u64, String>,
    pub kernels: Named<KernelProfile>,
    pub units: Named<UnitProfile>,
    /// By kernel: its compute units or copies, with those that never ran.
    pub unit_counts: BTreeMap<String, u64>,
    pub transfers: Named<TransferProfile>,
    pub buffers: Named<BufferProfile>,
    pub arguments: Vec<fpgart_base::ArgumentTraffic>,
    pub ports: Vec<PortProfile>,
    pub streams: Named<StreamProfile>,
    pub channels: Vec<ChannelSet>,
    /// Whether the kernels' times are those in which the fallback ran them.
    pub has_running_times: bool,
    /// By device.
    pub boards: BTreeMap<u64, Board>,
    pub tables: Vec<Table>,
    pub totals: Totals,
    /// Its first and its last event, calls of the host included.
    pub extent: Option<(u64, u64)>,
    /// When the last launch began, and when the last execution ended.
    pub last_launch: Option<u64>,
    pub last_execution: Option<u64>,
    /// Whether kernels ran of which it does not show the ends.
    pub misses_kernels: bool,
    /// Whether the device ran out of room for its trace.
    pub has_full_buffer: bool,
    /// With both its OpenCL and its HAL tracing on, XRT puts each transfer in the summary twice.
    pub counts_transfers_twice: bool,
    pub lanes: Named<Lane<String>>,
    pub notes: Vec<String>,
    /// By what they are: the rows that say nothing to this reader.
    unused: Named<(String, u64)>,
    /// Saves an allocation for each command.
    key: String,
}

impl Part {
    pub fn new(number: usize, path: &Path, source: Source) -> Self {
        let file = path.display().to_string();
        Self { number: number as u32, path: path.into(), file, source, ..Self::default() }
    }

    pub fn kernel(&mut self, name: &str) -> Result<&mut KernelProfile, String> {
        let file = &self.file;
        let new = || KernelProfile { name: name.into(), file: file.clone(), ..Default::default() };
        self.kernels.entry(name, new)
    }

    pub fn unit(&mut self, name: &str, kernel: Option<&str>) -> Result<&mut UnitProfile, String> {
        let unit =
            self.units.entry(name, || UnitProfile { name: name.into(), ..Default::default() })?;
        if unit.kernel.is_none() {
            unit.kernel = kernel.filter(|kernel| !kernel.is_empty()).map(String::from);
        }
        Ok(unit)
    }

    pub fn transfer(&mut self, kind: &str) -> Result<&mut TransferProfile, String> {
        let file = &self.file;
        let new =
            || TransferProfile { name: kind.into(), file: file.clone(), ..Default::default() };
        self.transfers.entry(kind, new)
    }

    /// The run was under way at this time.
    pub fn extend_to(&mut self, at: u64) {
        self.extent = Some(self.extent.map_or((at, at), |(from, to)| (from.min(at), to.max(at))));
    }

    fn lane(&mut self, lane: Lane<&str>) -> Result<u32, String> {
        let Lane { activity, shade, device, row, name } = lane;
        self.key.clear();
        self.key.extend([activity as u8, shade as u8].map(char::from));
        let _ = write!(self.key, "{device}\0");
        self.key.extend([row, "\0", name]);
        let new = || Lane { activity, shade, device, row: row.into(), name: name.into() };
        Ok(self.lanes.position(&self.key, new)? as u32)
    }

    pub fn add(
        &mut self,
        lane: Lane<&str>,
        mut interval: Interval,
        all: &mut Intervals,
    ) -> Result<(), String> {
        let activity = lane.activity;
        if activity == Activity::Execution {
            self.last_execution = self.last_execution.max(Some(interval.end));
        } else if activity == Activity::Launch {
            self.last_launch = self.last_launch.max(Some(interval.start));
        }
        if activity != Activity::Detail {
            self.extend_to(interval.start);
            self.extend_to(interval.end);
        }
        (interval.part, interval.lane) = (self.number, self.lane(lane)?);
        all.push(interval);
        Ok(())
    }

    /// Also counts the command for the kernel, the unit or the kind of transfer that `lane` names.
    pub fn count(
        &mut self,
        lane: Lane<&str>,
        interval: Interval,
        all: &mut Intervals,
    ) -> Result<(), String> {
        let times = Times::of_one(interval.length());
        match lane.activity {
            Activity::Launch if !lane.name.is_empty() => {
                self.kernel(lane.name)?.add_launches(1, times)
            }
            Activity::Execution => {
                self.unit(lane.row, Some(lane.name))?.add_executions(Some(1), times)
            }
            Activity::Transfer => self.transfer(lane.name)?.add(1, times, interval.bytes()),
            _ => {}
        }
        self.add(lane, interval, all)
    }

    /// Counts launches of which the file has only the start.
    pub fn leave_unfinished(&mut self, name: &str, count: u64) {
        let Ok(kernel) = self.kernel(name) else { return };
        kernel.unfinished += count;
        if kernel.unfinished == count {
            self.notes.push(format!("{name} had not ended when {} stops", self.file));
        }
    }

    pub fn has(&self, activity: Activity) -> bool {
        self.lanes.items.iter().any(|lane| lane.activity == activity)
    }

    /// Counts a row that is not used. `what` completes "rows …".
    pub fn pass_over(&mut self, what: &str, count: u64) {
        if let Ok(unused) = self.unused.entry(what, || (what.into(), 0)) {
            unused.1 += count;
        }
    }

    /// Adds the note on the rows that were passed over.
    pub fn name_unused_rows(&mut self) {
        let unused = self.unused.items.iter().filter(|(_, count)| *count > 0);
        let list = words::list(unused.map(|(what, count)| format!("{count} {what}")));
        if !list.is_empty() {
            self.notes.push(format!("{} has rows that are not used: {list}", self.file));
        }
    }
}
