//! Reads counter dumps and traces, judges them, and draws them.

#[cfg(feature = "read")]
mod compare;
mod error;
#[cfg(feature = "read")]
mod html;
#[cfg(feature = "read")]
mod model;
#[cfg(feature = "read")]
mod read;
#[cfg(feature = "read")]
mod run;
#[cfg(feature = "read")]
mod timeline;
#[cfg(feature = "read")]
mod verdict;
#[cfg(feature = "read")]
mod words;

pub use error::ProfileError;
#[cfg(feature = "read")]
pub use {
    compare::{Comparison, Figure, Measure},
    model::{
        Access, Bottleneck, BufferProfile, ChannelSet, KernelProfile, PortProfile, Profile, Stalls,
        StreamProfile, Table, Times, TransferProfile, UnitProfile,
    },
    read::BadRows,
    verdict::{Change, ChangeKind, Verdict},
};

/// The version of the trace's format that is written, which is also the newest that is read.
pub const TRACE_VERSION: u64 = 1;
