//! Programs in HLS C++. pocl has an empty kernel for each of their kernels, which holds the
//! arguments and the place in a queue, and the engine has a kernel for each compute unit.

use std::fmt::Write;
use std::sync::{Arc, Weak};

use cl_sys::*;
use fpgart_bitstream::source::{BuildOptions, Source};
use fpgart_bitstream::{ArgInfo, ArgKind, KernelInfo};
use fpgart_dataflow::Launch;
use fpgart_hls::Design;
use fpgart_opencl::api::Handle;
use parking_lot::Mutex;

use super::compile::{self, Devices, Refusal};
use super::kernels::as_written;
use super::programs::{Build, DataflowProgram};
use crate::checks::{Checks, Mode};

/// Starts the name of an empty kernel, since the author's may be a word of OpenCL C.
pub(super) const PREFIX: &str = "fpgart_hls_";

pub(crate) struct Hls {
    pub design: Design,
    pub kernels: Vec<KernelInfo>,
    /// Those of the build.
    pub flags: Vec<String>,
    /// For each unit, its latest launch and the number of that among all.
    latest: Mutex<Vec<(u64, Weak<Launch>)>>,
}

/// `None` if the source is not an HLS design.
pub(super) unsafe fn build(
    text: &str,
    given: &BuildOptions,
    context: Handle,
    devices: Devices<'_>,
) -> Option<Result<(Build, i32), Refusal>> {
    let failure = |log: String| (CL_BUILD_PROGRAM_FAILURE, log);
    Some(Design::build(text)?.map_err(failure).and_then(|(design, warnings)| {
        let kernels = design.kernels();
        let options = BuildOptions { flags: given.flags.clone(), ..BuildOptions::default() };
        let empty = String::from_iter(kernels.iter().map(empty_kernel));
        // What a host has put before the design is meant for its OpenCL C.
        let prelude = text.split(fpgart_bitstream::KEPT_SOURCE_MAGIC).next().unwrap_or_default();
        let prelude = if design.opencl.is_empty() { "" } else { prelude };
        let text = format!("{prelude}{}\n#line 1 \"<fpgart>\"\n{empty}", design.opencl);
        let unit = Source::on_disk("<source>".into(), text.as_bytes()).flatten(&options);
        let unit = unit.map_err(|why| failure(format!("error: {why}")))?;
        let (mut build, status) = unsafe { compile::build(&unit, &options, context, devices) }?;
        build.kernels.iter_mut().for_each(|kernel| kernel.name = as_written(&kernel.name).into());
        build.log.insert_str(0, &warnings);
        if let Some(program) = build.program.clone().filter(|_| status == CL_SUCCESS) {
            let layout = Arc::new(design.layout());
            let latest = Mutex::new(vec![Default::default(); layout.kernels.len()]);
            let checks = Checks::new(Vec::new(), layout.clone(), &[], Mode::default());
            let mut dataflow = DataflowProgram::new(layout, checks, program, devices.0);
            build.kept_source = Some(design.to_text());
            dataflow.hls = Some(Hls { design, kernels, flags: options.flags, latest });
            build.hls = Some(Arc::new(dataflow));
        }
        Ok((build, status))
    }))
}

/// A value is a struct to pocl, which then takes any size, and leaves the check to this layer.
/// The barrier has the front end add `fpgart_arrive`, through which a launch finds its buffers.
fn empty_kernel(kernel: &KernelInfo) -> String {
    let (mut text, name) = (String::new(), &kernel.name);
    let parameter = |arg: &ArgInfo| {
        let own = format!("{PREFIX}{}", arg.name.as_deref().unwrap_or_default());
        if arg.kind != ArgKind::Value {
            return format!("global {}void* {own}", if arg.read_only { "const " } else { "" });
        }
        let (size, index) = (arg.size.unwrap_or(1).next_multiple_of(4), arg.index);
        let _ = writeln!(
            text,
            "typedef struct {{ char bytes[{size}]; }} {PREFIX}type_{index}_of_{name};"
        );
        format!("{PREFIX}type_{index}_of_{name} {own}")
    };
    let parameters = Vec::from_iter(kernel.args.iter().map(parameter)).join(", ");
    format!("{text}kernel void {PREFIX}{name}({parameters}) {{ barrier(CLK_LOCAL_MEM_FENCE); }}\n")
}

/// The kernel's name in `vadd:{vadd_1,vadd_2}`, as XRT has a host choose units, and those units.
pub(crate) fn split_name(name: &str) -> (&str, Vec<&str>) {
    match name.split_once(':') {
        Some((kernel, units)) => {
            (kernel, units.trim_matches(['{', '}']).split(',').map(str::trim).collect())
        }
        None => (name, Vec::new()),
    }
}

impl DataflowProgram {
    /// The numbers in the layout of some units of a kernel in HLS C++, or of all if none is named.
    /// It is empty for another kernel, and `None` if the design has no such unit.
    pub(super) fn units(&self, kernel: &str, names: &[&str]) -> Option<Vec<usize>> {
        let all =
            self.hls.as_ref()?.design.wiring.units.iter().filter(|unit| unit.kernel == kernel);
        let numbers =
            (0..).zip(&self.layout.kernels).filter(|(_, it)| split_name(&it.name).0 == kernel);
        let chosen = all
            .clone()
            .zip(numbers)
            .filter(|(unit, _)| names.is_empty() || names.contains(&&*unit.name));
        let are_known = names.iter().all(|name| all.clone().any(|unit| unit.name == *name));
        are_known.then(|| chosen.map(|(_, (number, _))| number).collect())
    }
}

impl Hls {
    pub fn arg(&self, kernel: &str, index: u32) -> Option<&ArgInfo> {
        self.kernels.iter().find(|it| it.name == split_name(kernel).0)?.args.get(index as usize)
    }

    /// As XRT does, it takes the first unit that is free by then, or else the one that was given
    /// work the longest ago. `after` has the launches that this one waits for.
    pub(super) fn launch_on(
        &self,
        units: &[usize],
        after: &[Arc<Launch>],
        make: impl FnOnce(usize) -> Arc<Launch>,
    ) -> Arc<Launch> {
        let mut latest = self.latest.lock();
        let is_free = |unit: &usize| {
            let last = latest[*unit].1.upgrade();
            last.is_none_or(|last| {
                last.outcome.get().is_some() || after.iter().any(|it| Arc::ptr_eq(it, &last))
            })
        };
        let oldest = units.iter().copied().min_by_key(|&unit| latest[unit].0);
        let unit = units.iter().copied().find(is_free).or(oldest).unwrap_or_default();
        let (launch, count) = (make(unit), latest.iter().map(|it| it.0).max().unwrap_or(0));
        latest[unit] = (count + 1, Arc::downgrade(&launch));
        launch
    }
}
