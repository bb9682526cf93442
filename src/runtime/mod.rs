//! The public handles. They check arguments once, order work by its buffers, and keep deadlines.
//!
//! Locks are taken in this order: a device's resident design, a buffer's place, the poller, a
//! compute unit, the schedule, a buffer's history.

mod activity;
mod allocation;
mod arg;
#[cfg(feature = "async")]
mod asynchronous;
mod binding;
mod bound;
mod buffer;
#[cfg(feature = "cache")]
mod cache;
mod cancel;
mod command;
mod compile;
#[cfg(feature = "fallback")]
mod declared;
mod design;
mod device;
mod extent;
mod failure;
mod instruments;
mod kernel;
mod launch;
mod load;
mod mapping;
mod networks;
mod pipeline;
mod placement;
mod poll;
mod registers;
mod repeat;
#[cfg(feature = "fallback")]
mod review;
mod schedule;
mod signature;
mod spec;
mod staging;
mod started;
mod storage;
mod transfer;
mod unit;
mod wait;
mod workers;

pub use activity::{Activity, Unfinished};
pub use allocation::Limit;
pub use arg::{Arg, Args};
pub use binding::ArgProblem;
pub use bound::Bound;
pub use buffer::Buffer;
#[cfg(feature = "fallback")]
pub(crate) use cache::CacheEntry;
#[cfg(feature = "fallback")]
pub use cache::cache_folder;
#[cfg(feature = "bindings")]
pub(crate) use declared::{Declaration, Declared};
pub use design::{Design, Obstacle, load};
pub use device::Device;
pub use extent::{Extent, SizeProblem};
pub use failure::{Failure, FailureKind};
pub use kernel::Kernel;
pub use launch::{Group, Launch, Timing};
#[cfg(feature = "fallback")]
pub use load::Loader;
pub use mapping::Mapping;
pub use pipeline::{Batch, Pipeline, Stage};
pub use registers::{RegisterError, RegisterId, Registers};
#[cfg(feature = "fallback")]
pub use review::vendor_macro;
pub use spec::DesignSpec;
#[cfg(feature = "fallback")]
pub use spec::for_board;
pub use started::{PendingRead, PendingWrite};
#[cfg(feature = "fallback")]
pub use wait::pause_after;
