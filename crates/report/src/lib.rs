//! Reads counter dumps and traces, judges them, and draws them.

mod error;
#[cfg(feature = "read")]
mod html;
#[cfg(feature = "read")]
mod read;

pub use error::ProfileError;
#[cfg(feature = "read")]
pub use read::{
    Access, BadRows, Bottleneck, ChannelSet, KernelProfile, Profile, Table, Times, TransferProfile,
};

/// The version of the trace's format that is written, which is also the newest that is read.
pub const TRACE_VERSION: u64 = 1;
