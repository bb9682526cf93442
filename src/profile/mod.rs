//! Timelines, counter dumps and reports.
//!
//! - `FPGART_TRACE=PATH`, or [`trace_to`], records every launch, transfer and power sample.
//! - `FPGART_PROFILE`, or [`request_counters`], turns on the vendor's own profiler.
//! - With the feature `reports`, `Profile` reads what either wrote, and makes a page of it.

pub(crate) mod background;
mod channels;
pub(crate) mod counters;
mod error;
pub(crate) mod files;
#[cfg(feature = "reports")]
mod html;
#[cfg(feature = "reports")]
mod read;
pub(crate) mod timeline;

pub use background::finish;
pub use channels::ChannelReport;
pub use counters::{Dumps, request_counters};
pub use error::ProfileError;
#[cfg(feature = "reports")]
pub use read::{
    Access, BadRows, Bottleneck, ChannelSet, KernelProfile, Profile, Table, Times, TransferProfile,
};
pub use timeline::trace_to;
