//! OpenCL drivers: finding them, loading them, and owning what they hand out.
//!
//! Drivers are loaded one by one and not through the ICD loader, where one that aborts takes
//! every other platform down with it.

#![allow(missing_docs, reason = "only fpgart's own crates use it")]

#[macro_use]
mod calls;

pub mod api;
pub mod board_thread;
mod context;
mod icd;
pub mod instruments;
mod isolate;
pub mod layer;
mod platform;
mod program;
mod queue;
mod status;
pub mod xrt;

pub use context::{Context, Memory};
pub use icd::{icd_folder, registered_libraries};
pub use isolate::{Trial, hangs, probe};
pub use platform::{DOES_NOT_LOAD, DeviceId, Platform, load_failure, load_library, load_platforms};
pub use program::{KernelHandle, Program};
pub use queue::{Event, Progress, Queue, WorkSize};
pub use status::{CallError, Status};

/// For a thread that starts a driver: as much as a main thread has, which drivers count on.
pub const DRIVER_STACK_BYTES: usize = 8 << 20;
