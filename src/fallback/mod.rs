//! The fallback: FPGA designs on the CPU, through pocl.
//!
//! It builds the vendors' dialects, and runs kernels that channels join as fibers on one thread.
//! [`Design::dataflow`](crate::Design::dataflow) leads to what only it can do.

mod dataflow;
mod engine;
mod layer;
mod port;
mod table;

#[cfg(fuzzing)]
#[doc(hidden)]
pub use crate::frontend::respell_anything;
pub use dataflow::{Dataflow, DataflowError, Leftover};
#[cfg(feature = "shims")]
pub(crate) use engine::{keep_reports, kept_reports};
pub use port::Port;
pub use table::channel_table;

use crate::frontend::{self, KernelFacts, layout};
use crate::opencl::{Platform, Program};

/// The `log` target of deadlock reports and kernel faults, which also reach the host as errors.
pub(crate) const FAULT_TARGET: &str = "fpgart::fault";

/// pocl's platform, with the fallback's dispatch table in place of its own.
pub(crate) fn over(mut pocl: Platform) -> Platform {
    pocl.api = layer::over(pocl.api).unwrap_or(pocl.api);
    pocl
}

/// It is empty for a program that was not built from source.
pub(crate) fn kernel_facts(program: &Program) -> Vec<KernelFacts> {
    layer::build_of(program.raw.0).map(|build| build.kernels.clone()).unwrap_or_default()
}

/// For each channel of a source, the kernels at its ends. `None` if the source is not understood.
pub(crate) fn joined_kernels(unit: &crate::source::Unit) -> Option<Vec<Vec<String>>> {
    // Most sources can be spared the compiler, which a host with a board may not have.
    if !unit.has_computed_includes
        && !["channel", "pipe"].iter().any(|word| unit.contents.contains(word))
    {
        return Some(Vec::new());
    }
    let target = frontend::Target { extensions: "cl_khr_fp64", ..Default::default() };
    Some(joined_in(&frontend::lower(unit, &target).ok()?.layout.unwrap_or_default()))
}

/// The same for a program, if the fallback has built it and so knows already.
pub(crate) fn joined_in_build(program: &Program) -> Option<Vec<Vec<String>>> {
    let build = layer::build_of(program.raw.0)?;
    Some(build.design.as_ref().map(|design| joined_in(&design.layout)).unwrap_or_default())
}

fn joined_in(layout: &layout::Layout) -> Vec<Vec<String>> {
    let ends = |channel: &layout::Channel| {
        channel.ends.iter().map(|end| layout.kernels[end.kernel].name.clone()).collect()
    };
    layout.channels.iter().map(ends).collect()
}
