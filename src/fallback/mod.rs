//! The fallback: FPGA designs on the CPU, through pocl.
//!
//! It builds the vendors' dialects, and runs kernels that channels join as fibers on one thread.
//! [`Design::dataflow`](crate::Design::dataflow) leads to what only it can do.

mod dataflow;
mod engine;
mod layer;
mod layout;
mod lower;
mod port;
mod table;

pub use dataflow::{Dataflow, DataflowError, Leftover};
#[cfg(feature = "shims")]
pub(crate) use engine::{keep_reports, kept_reports};
#[cfg(fuzzing)]
#[doc(hidden)]
pub use lower::lower_anything;
pub use port::Port;
pub use table::channel_table;

use crate::opencl::Platform;

/// The `log` target of deadlock reports and kernel faults, which also reach the host as errors.
pub(crate) const FAULT_TARGET: &str = "fpgart::fault";

/// pocl's platform, with the fallback's dispatch table in place of its own.
pub(crate) fn over(mut pocl: Platform) -> Platform {
    pocl.api = layer::over(pocl.api).unwrap_or(pocl.api);
    pocl
}

/// For each channel of a source, the kernels at its ends. `None` if the source is not understood.
pub(crate) fn joined_kernels(unit: &crate::source::Unit) -> Option<Vec<Vec<String>>> {
    let layout = lower::lower(unit, &[], lower::Target::default()).ok()?.layout.unwrap_or_default();
    let ends = |channel: &layout::Channel| {
        channel.ends.iter().map(|end| layout.kernels[end.kernel].name.clone()).collect()
    };
    Some(layout.channels.iter().map(ends).collect())
}
