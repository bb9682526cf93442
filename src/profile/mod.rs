//! Timelines, counter dumps and reports.

mod channels;

pub use channels::ChannelReport;

/// Why profiling data cannot be made or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProfileError {}
