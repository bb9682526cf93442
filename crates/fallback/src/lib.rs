//! The fallback: FPGA designs on the CPU, through pocl.
//!
//! It builds the vendors' dialects, and runs kernels that channels join as fibers on one thread.
//! To the rest of fpgart it is one more OpenCL dispatch table.

mod checks;
mod dataflow;
mod layer;
mod link;
mod port;
mod printf;
mod simulation;
mod table;

use std::sync::OnceLock;

pub use checks::{FINDING_TARGET, has_findings};
pub use dataflow::Dataflow;
pub use fpgart_dataflow::{
    DataflowError, FAULT_TARGET, Leftover, Observer, keep_reports, kept_reports,
};
use fpgart_dataflow::{Engine, FaultKind, layout};
use fpgart_frontend::{self as frontend, KernelFacts};
pub use fpgart_frontend::{
    ChannelInfo, DEBUG_INFO_FLAGS, DebugInfo, Finding, INSTALL_CLANG, Review, Severity, debug_info,
    find_clang, link as link_sources, preprocessed, review,
};
use fpgart_opencl::{Platform, Program};
pub use layer::{forget_allocation, note_allocation};
pub use port::Port;
pub use table::channel_table;

/// What the fallback is handed by the library above it.
#[derive(Clone, Copy)]
pub struct Host {
    /// Tells this build of fpgart from others, whose lowering of a source may differ.
    pub code_hash: &'static str,
    /// Is shown a design's channels and times whenever it comes to rest.
    pub observer: Observer,
    /// Is called at the end of each launch that has the exact checks.
    pub traffic: TrafficObserver,
    /// Gives the bytes that the disk cache has under a key, or else has them made and keeps them.
    pub cached: Cached,
}

/// All that an entry of the disk cache depends on, apart from fpgart's code and the environment.
pub struct CacheKey<'a> {
    /// Names the compiler and its target.
    pub maker: &'a str,
    /// The source with all its headers.
    pub contents: &'a str,
    /// The compiler's options.
    pub flags: &'a str,
}

type Cached = fn(CacheKey<'_>, &mut dyn FnMut() -> Option<Vec<u8>>) -> Option<Vec<u8>>;

/// Is given a number for a program that has the exact checks, and its traffic so far.
type TrafficObserver = fn(u64, &dyn Fn() -> Vec<fpgart_base::ArgumentTraffic>);

static HOST: OnceLock<Host> = OnceLock::new();

/// No call reaches the fallback before [`over`] has set it.
fn host() -> Host {
    *HOST.wait()
}

/// pocl's platform, with the fallback's dispatch table in place of its own.
pub fn over(mut pocl: Platform, host: Host) -> Platform {
    HOST.get_or_init(|| host);
    pocl.api = layer::over(pocl.api).unwrap_or(pocl.api);
    pocl
}

/// It is empty for a program that was not built from source.
pub fn kernel_facts(program: &Program) -> Vec<KernelFacts> {
    layer::build_of(program.raw.0).map(|build| build.kernels.clone()).unwrap_or_default()
}

/// The kernels of a program that are in HLS C++, with their units.
pub fn hls_kernels(program: &Program) -> Vec<fpgart_bitstream::KernelInfo> {
    let design = layer::build_of(program.raw.0).and_then(|build| build.hls.clone());
    design.and_then(|design| Some(design.hls.as_ref()?.kernels.clone())).unwrap_or_default()
}

fn engines(program: &Program, visit: impl FnMut(&Engine)) {
    let build = layer::build_of(program.raw.0);
    let designs = build.iter().flat_map(|build| build.design.iter().chain(&build.hls));
    designs.filter_map(|design| design.engine().ok()).for_each(visit);
}

/// Stops the kernels of a program that the engine runs.
pub fn cancel(program: &Program) {
    engines(program, |engine| engine.mailbox.cancel());
}

/// Whether a program has stopped in a deadlock in which a kernel waits to write to a full channel.
pub fn has_full_channel(program: &Program) -> bool {
    let (full, mut found) = (FaultKind::Deadlock { has_full_channel: true }, false);
    engines(program, |engine| found |= engine.fault().is_some_and(|fault| fault.kind == full));
    found
}

/// For each channel of a source, the kernels at its ends. `None` if the source is not understood.
pub fn joined_kernels(
    unit: &fpgart_bitstream::source::TranslationUnit,
) -> Option<Vec<Vec<String>>> {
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
pub fn joined_in_build(program: &Program) -> Option<Vec<Vec<String>>> {
    let build = layer::build_of(program.raw.0)?;
    Some(
        build
            .design
            .iter()
            .chain(&build.hls)
            .flat_map(|design| joined_in(&design.layout))
            .collect(),
    )
}

fn joined_in(layout: &layout::Layout) -> Vec<Vec<String>> {
    let ends = |channel: &layout::Channel| {
        channel
            .ends
            .iter()
            .map(|end| layer::split_name(&layout.kernels[end.kernel].name).0.into())
            .collect()
    };
    layout.channels.iter().map(ends).collect()
}
