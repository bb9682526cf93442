//! From the host's source and options to a program that pocl has built.

use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Arc;

use cl_sys::*;

use super::pocl;
use super::programs::{Build, Design, Owned};
use crate::bitstream::KEPT_SOURCE_MAGIC;
use crate::fallback::lower::{Target, lower};
use crate::opencl::api::{Handle, Raw, query_text, query_value, raw_list};
use crate::source::{BuildOptions, Source, Unit};

/// Options of the vendors' compilers that mean nothing here.
const VENDOR_FLAGS: [&str; 8] = [
    "-U",
    "-fp-relaxed",
    "-fpc",
    "-ffp-",
    "-march=",
    "-board=",
    "-no-interleaving",
    "-cl-uniform-work-group-size",
];

/// Starts the line of a kept source that has the flags of its first build.
const KEPT_FLAGS: &str = "// fpgart built it with ";

/// A status and a log.
type Refusal = (i32, String);
/// The device to ask, and those that the host named.
type Devices<'a> = (Handle, &'a [Handle]);

pub(super) unsafe fn compile(
    source: &[u8],
    options: String,
    context: Handle,
    devices: Devices<'_>,
) -> (Build, i32) {
    let attempt = || unsafe {
        let (unit, flags) = gather(source, &options)?;
        match build(&unit, &flags, false, context, devices)? {
            (Build { program: Some(program), design: None, .. }, CL_SUCCESS)
                if lacks_local_memory(program.0.0, devices.0) =>
            {
                build(&unit, &flags, true, context, devices)
            }
            built => Ok(built),
        }
    };
    let (build, status) =
        attempt().unwrap_or_else(|(status, log)| (Build { log, ..Build::default() }, status));
    (Build { options, ..build }, status)
}

fn gather(source: &[u8], line: &str) -> Result<(Unit, BuildOptions), Refusal> {
    let text = String::from_utf8_lossy(source);
    let kept = text.lines().find_map(|line| line.strip_prefix(KEPT_FLAGS)).unwrap_or_default();
    // No shell stands between a host and its compiler, so `-DSEPARATOR='x'` is a character.
    let is_character = |word: &str| matches!(word.as_bytes(), [.., b'=', b'\'', _, b'\'']);
    let escaped =
        |word: &str| if is_character(word) { word.replace('\'', "\\'") } else { word.into() };
    let line = Vec::from_iter(line.split(' ').chain([kept]).map(escaped)).join(" ");
    let mut options = BuildOptions::default();
    options.parse(&line).map_err(|error| (CL_INVALID_BUILD_OPTIONS, format!("error: {error}")))?;
    // A kept source has all that in it.
    if !text.contains(KEPT_SOURCE_MAGIC) {
        let BuildOptions { defines, include_dirs, models, .. } = BuildOptions::of_environment();
        options.defines.extend(defines);
        options.include_dirs.extend(include_dirs);
        options.models = models;
    }
    let unit = Source::on_disk("<source>".into(), source).flatten(&options);
    Ok((unit.map_err(|error| (CL_BUILD_PROGRAM_FAILURE, format!("error: {error}")))?, options))
}

unsafe fn build(
    unit: &Unit,
    given: &BuildOptions,
    needs_fibers: bool,
    context: Handle,
    (device, devices): Devices<'_>,
) -> Result<(Build, i32), Refusal> {
    let extensions = query_text("clGetDeviceInfo", |size, value, size_out| unsafe {
        pocl().clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, size, value, size_out)
    });
    let target = Target { extensions: &extensions.unwrap_or_default(), needs_fibers };
    let lowered =
        lower(unit, &given.flags, target).map_err(|log| (CL_BUILD_PROGRAM_FAILURE, log))?;
    let mut options = given.clone();
    options.flags.retain(|flag| !VENDOR_FLAGS.iter().any(|stem| flag.starts_with(stem)));
    if lowered.is_rewritten && !options.flags.iter().any(|flag| flag.starts_with("-cl-std=")) {
        options.flags.push("-cl-std=CL1.2".into());
    }
    let flags = CString::new(unit.flags(&options)).unwrap_or_default();

    let (text, mut status) = (&lowered.text, CL_SUCCESS);
    let inner = unsafe {
        pocl().clCreateProgramWithSource(context, 1, &text.as_ptr(), &text.len(), &mut status)
    };
    if inner.is_null() {
        return Err((status, String::new()));
    }
    let program = Arc::new(Owned(Raw(inner)));
    let (count, devices) = raw_list(devices);
    status =
        unsafe { pocl().clBuildProgram(inner, count, devices, flags.as_ptr(), None, null_mut()) };
    let log = query_text("clGetProgramBuildInfo", |size, value, size_out| unsafe {
        pocl().clGetProgramBuildInfo(inner, device, CL_PROGRAM_BUILD_LOG, size, value, size_out)
    });
    let causes = if status == CL_SUCCESS { "" } else { &lowered.likely_causes };
    let log = format!("{causes}{}{}", lowered.warnings, tidy(&log.unwrap_or_default()));
    let layout = lowered.layout.filter(|_| status == CL_SUCCESS);
    let design = layout.map(|layout| Arc::new(Design::new(layout, program.clone(), device)));
    let has_large_arrays = lowered.has_large_arrays && status == CL_SUCCESS;
    let kept_source = (design.is_some() || has_large_arrays).then(|| {
        let flags = given.flags.join(" ").replace(['\n', '\r'], " ");
        format!("{KEPT_SOURCE_MAGIC}{KEPT_FLAGS}{flags}\n{}", unit.text)
    });
    let program = Some(program);
    Ok((Build { program, design, has_large_arrays, kept_source, log, ..Build::default() }, status))
}

/// pocl aborts on a kernel with more local memory than its device has, which is far less than an FPGA's.
unsafe fn lacks_local_memory(program: Handle, device: Handle) -> bool {
    let room = query_value::<u64>("clGetDeviceInfo", |size, value, size_out| unsafe {
        pocl().clGetDeviceInfo(device, CL_DEVICE_LOCAL_MEM_SIZE, size, value, size_out)
    });
    let mut count = 0;
    unsafe { pocl().clCreateKernelsInProgram(program, 0, null_mut(), &mut count) };
    let mut kernels = vec![null_mut(); count as usize];
    unsafe { pocl().clCreateKernelsInProgram(program, count, kernels.as_mut_ptr(), null_mut()) };
    let needs = kernels.into_iter().filter(|kernel| !kernel.is_null()).map(|kernel| unsafe {
        let need = query_value::<u64>("clGetKernelWorkGroupInfo", |size, value, size_out| {
            pocl().clGetKernelWorkGroupInfo(
                kernel,
                device,
                CL_KERNEL_LOCAL_MEM_SIZE,
                size,
                value,
                size_out,
            )
        });
        pocl().clReleaseKernel(kernel);
        need.unwrap_or(0)
    });
    needs.max() > Some(room.unwrap_or(u64::MAX))
}

/// A kernel's signature is compiled more than once, and the user has no use for places in the prelude.
fn tidy(log: &str) -> String {
    let mut seen = std::collections::HashSet::new();
    let without_prelude = |line: &str| match line.split_once(" <Spelling=<fpgart>") {
        Some((before, rest)) => {
            format!("{before}{}\n", rest.split_once('>').map_or("", |(_, after)| after))
        }
        None => format!("{line}\n"),
    };
    log.lines().map(without_prelude).filter(|line| seen.insert(line.clone())).collect()
}
