//! OpenCL drivers: finding them, loading them, and owning what they hand out.
//!
//! Drivers are loaded one by one and not through the ICD loader, where one that aborts takes
//! every other platform down with it.

#[macro_use]
mod calls;

pub(crate) mod api;
pub(crate) mod board_thread;
mod context;
mod icd;
pub(crate) mod instruments;
mod isolate;
#[cfg(feature = "fallback")]
pub(crate) mod layer;
mod platform;
mod program;
mod queue;
mod status;
pub(crate) mod xrt;

pub(crate) use context::{Context, Memory};
pub(crate) use icd::{icd_folder, registered_libraries};
pub(crate) use isolate::{Trial, hangs, probe};
#[cfg(feature = "fallback")]
pub(crate) use platform::Platform;
pub(crate) use platform::{DOES_NOT_LOAD, DeviceId, load_failure, load_library, load_platforms};
pub(crate) use program::{KernelHandle, Program};
pub(crate) use queue::{Event, Progress, Queue, WorkSize};
pub use status::{CallError, Status};

/// For a thread that starts a driver: as much as a main thread has, which drivers count on.
pub(crate) const DRIVER_STACK_BYTES: usize = 8 << 20;
