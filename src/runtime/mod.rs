//! The public handles. They check arguments once, order work by its buffers, and keep deadlines.
//!
//! Locks are taken in this order: a device's resident design, a buffer's place, the schedule, a
//! compute unit, a buffer's history.

mod activity;
mod allocation;
mod arg;
#[cfg(feature = "async")]
mod asynchronous;
mod binding;
mod buffer;
#[cfg(feature = "cache")]
mod cache;
mod compile;
mod design;
mod device;
mod extent;
mod instruments;
mod kernel;
mod launch;
mod load;
mod mapping;
mod networks;
mod pipeline;
mod placement;
mod registers;
#[cfg(feature = "fallback")]
mod review;
mod schedule;
mod signature;
mod spec;
mod storage;
mod transfer;
mod unit;
mod wait;

pub use activity::{Activity, Unfinished};
pub use arg::{Arg, Args};
pub use binding::ArgProblem;
pub use buffer::Buffer;
#[cfg(feature = "fallback")]
pub use cache::cache_folder;
pub use design::{Design, load};
pub use device::Device;
pub use extent::Extent;
pub use kernel::Kernel;
pub use launch::{Group, Launch, Timing};
#[cfg(feature = "fallback")]
pub use load::Loader;
pub use mapping::Mapping;
pub use pipeline::{Batch, Pipeline};
pub use registers::{RegisterError, RegisterId, Registers};
#[cfg(feature = "fallback")]
pub use review::vendor_macro;
pub use schedule::Failure;
pub use spec::DesignSpec;
#[cfg(feature = "fallback")]
pub use spec::for_board;
#[cfg(feature = "fallback")]
pub use wait::pause_after;
