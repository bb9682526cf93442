//! Timelines, counter dumps and reports.
//!
//! - `FPGART_TRACE=PATH`, or [`trace_to`], records every launch, transfer and power sample.
//! - `FPGART_PROFILE`, or [`request_counters`], turns on the vendor's own profiler.
//! - With the feature `reports`, `Profile` reads what either wrote, judges it and makes a page
//!   of it. `Comparison` sets two runs side by side.

pub use fpgart_base::{ArgumentTraffic, ChannelReport};
pub use fpgart_report::ProfileError;
#[cfg(feature = "reports")]
pub use fpgart_report::{
    Access, BadRows, Bottleneck, BufferProfile, Change, ChangeKind, ChannelSet, Comparison, Figure,
    KernelProfile, Measure, PortProfile, Profile, Stalls, StreamProfile, Table, Times,
    TransferProfile, UnitProfile, Verdict,
};

pub use crate::driver::instruments::counters::{Dumps, request_counters};
pub use crate::trace::trace_to;

/// Completes the timeline and the dumps, and stops all sampling.
///
/// A normal exit does this by itself. Call it before `_exit` or `exec`.
pub fn finish() {
    fpgart_base::background::stop_all();
    crate::driver::instruments::collect();
}
