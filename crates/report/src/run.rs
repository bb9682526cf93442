//! One run, put together from all of its files. The verdict is made from this.

use std::collections::BTreeMap;

use crate::model::sum;
use crate::{ChannelSet, KernelProfile, PortProfile, StreamProfile, TransferProfile, UnitProfile};

/// What the kernels ran on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Target {
    Board,
    HardwareEmulation,
    /// The fallback, or a vendor's software emulation.
    Processor,
}

/// What a summary says of the whole run, in nanoseconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub wall: Option<u64>,
    pub loading: Option<u64>,
    /// From the first kernel's start to the last one's end.
    pub kernel_span: Option<u64>,
}

/// When one kernel was running, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct KernelCoverage {
    /// The time in which at least one of its launches was.
    pub busy: u64,
    /// The part of that in which no other kernel was.
    pub alone: u64,
}

/// The nanoseconds that the commands cover, where overlapping ones count once. A figure is `None`
/// if no trace holds the commands that it is named after.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Coverage {
    pub computing: Option<u64>,
    /// Transfers during which no kernel ran.
    pub transfers: Option<u64>,
    /// Loads during which nothing else happened.
    pub loading: Option<u64>,
    /// The time between the first kernel or transfer and the last in which nothing happened.
    pub gaps: u64,
    pub kernels: BTreeMap<String, KernelCoverage>,
}

/// How well the files show when kernels ran.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Evidence {
    /// They show none, and would not.
    #[default]
    None,
    /// The host started runs and then waited for them.
    Waits,
    /// The driver has timed each launch, or shows that there was none.
    Launches,
    /// Monitors on the device have timed each compute unit.
    Executions,
}

#[derive(Default)]
pub(crate) struct Run {
    /// Its first file.
    pub title: String,
    pub process: Option<u64>,
    /// The position of its timeline among the profile's.
    pub timeline: usize,
    pub target: Option<Target>,
    pub kernels: Vec<KernelProfile>,
    pub units: Vec<UnitProfile>,
    /// By kernel: its compute units or copies, with those that never ran.
    pub unit_counts: BTreeMap<String, u64>,
    pub transfers: Vec<TransferProfile>,
    pub ports: Vec<PortProfile>,
    pub streams: Vec<StreamProfile>,
    pub channels: Vec<ChannelSet>,
    /// By a channel's name and whether that end writes: the kernel that the source shows there.
    pub channel_ends: BTreeMap<(String, bool), String>,
    /// Whether the kernels' times are those in which the fallback ran them.
    pub has_running_times: bool,
    /// Whether the bitstream shows that no kernel can wait for another.
    pub has_no_channels: bool,
    pub totals: Totals,
    /// From the first event of its traces to the last.
    pub traced_ns: Option<u64>,
    pub coverage: Coverage,
    pub evidence: Evidence,
    /// Whether the times of its compute units contradict the host's.
    pub has_wrong_clock: bool,
    /// Whether it has a trace that would show any transfer.
    pub shows_transfers: bool,
    /// The file that the times of the units are from.
    pub unit_file: String,
}

impl Run {
    /// Whether nothing ran, moved or was counted.
    pub fn is_empty(&self) -> bool {
        let has_traffic = !self.transfers.is_empty() || !self.streams.is_empty();
        let has_kernels = !self.kernels.is_empty() || self.coverage.computing.is_some();
        !has_traffic && !has_kernels && self.channels.is_empty()
    }

    pub fn wall_ns(&self) -> Option<u64> {
        self.totals.wall.max(self.traced_ns)
    }

    /// By kernel.
    pub fn units_by_kernel(&self) -> BTreeMap<&str, Vec<&UnitProfile>> {
        let mut units: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.units.iter().for_each(|unit| units.entry(unit.kernel_name()).or_default().push(unit));
        units
    }

    /// The time for which a kernel's hardware was in use, summed over its units. The host's figure
    /// also has the time in which a launch waited for a unit, so the units' own comes first.
    pub fn work_ns(&self, kernel: &KernelProfile, units: &[&UnitProfile]) -> Option<u64> {
        let executions = sum(units.iter().map(|unit| unit.executions));
        let is_whole = executions.is_none_or(|executions| executions >= kernel.launches);
        let on_device = sum(units.iter().map(|unit| unit.times.total_ns));
        on_device.filter(|_| is_whole && !self.has_wrong_clock).or(kernel.times.total_ns)
    }
}
