//! Programs. The host's handle keeps its source, and a second program of pocl's is what is built.

use std::ffi::{CStr, CString, c_char};
use std::ptr::{null, null_mut};
use std::sync::{Arc, OnceLock};
use std::{env, slice};

use cl_sys::*;
use parking_lot::Mutex;

use super::{Registry, counted, pocl};
use crate::bitstream::KEPT_SOURCE_MAGIC;
use crate::fallback::engine::Engine;
use crate::fallback::layout::Layout;
use crate::fallback::lower::{Lowered, lower};
use crate::opencl::CallError;
use crate::opencl::api::{Callback, Handle, Raw, query_text, query_value};
use crate::opencl::layer::{Reply, Table, list, store, text};
use crate::source::{BuildOptions, Source, Unit};

pub(super) const MAIN: &CStr = c"fpgart_main";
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

pub(super) static PROGRAMS: Registry<Program> = Registry::new();

pub(super) struct Program {
    pub handle: Raw,
    source: Vec<u8>,
    pub build: Mutex<Option<Arc<Build>>>,
}

pub(super) struct Build {
    /// `None` if the source never reached pocl.
    pub program: Option<Arc<Owned>>,
    pub design: Option<Arc<Design>>,
    options: String,
    log: String,
}

pub(super) struct Owned(pub Raw);

impl Drop for Owned {
    fn drop(&mut self) {
        unsafe { pocl().clReleaseProgram(self.0.0) };
    }
}

/// A program with channels or autorun kernels.
pub(in crate::fallback) struct Design {
    pub layout: Arc<Layout>,
    /// What stands for its binary.
    kept_source: String,
    engine: OnceLock<Result<Engine, String>>,
    program: Arc<Owned>,
    device: Raw,
}

pub(in crate::fallback) fn design_of(program: Handle) -> Option<Arc<Design>> {
    PROGRAMS.get(program)?.build.lock().as_ref()?.design.clone()
}

pub(super) fn answer(table: Table) -> Table {
    table
        .clCreateProgramWithSource(from_source)
        .clCreateProgramWithBinary(from_binary)
        .clRetainProgram(retain)
        .clReleaseProgram(release)
        .clBuildProgram(build)
        .clGetProgramInfo(info)
        .clGetProgramBuildInfo(build_info)
}

counted!(PROGRAMS, clRetainProgram, clReleaseProgram);

unsafe extern "system" fn from_source(
    context: Handle,
    count: u32,
    texts: *const *const u8,
    sizes: *const usize,
    status: *mut i32,
) -> Handle {
    unsafe {
        let handle = pocl().clCreateProgramWithSource(context, count, texts, sizes, status);
        if !handle.is_null() {
            let part =
                |(position, &start): (usize, &*const u8)| match list(sizes, count).get(position) {
                    Some(&size @ 1..) => slice::from_raw_parts(start, size)
                        .split(|&byte| byte == 0)
                        .next()
                        .unwrap_or_default(),
                    _ => CStr::from_ptr(start.cast()).to_bytes(),
                };
            let mut source =
                list(texts, count).iter().enumerate().map(part).collect::<Vec<_>>().concat();
            // In UTF-16 a zero byte ends nothing.
            if let ([start], &[size @ (2..)]) = (list(texts, count), list(sizes, count))
                && encoding_rs::Encoding::for_bom(&source)
                    .is_some_and(|(found, _)| found != encoding_rs::UTF_8)
            {
                source = slice::from_raw_parts(*start, size).into();
            }
            PROGRAMS.add(
                handle,
                Arc::new(Program { handle: Raw(handle), source, build: Mutex::default() }),
            );
        }
        handle
    }
}

unsafe extern "system" fn from_binary(
    context: Handle,
    count: u32,
    devices: *const Handle,
    sizes: *const usize,
    binaries: *const *const u8,
    statuses: *mut i32,
    status: *mut i32,
) -> Handle {
    unsafe {
        let first = list(binaries, count)
            .first()
            .filter(|start| !start.is_null())
            .zip(list(sizes, count).first());
        if !first.is_some_and(|(&start, &size)| {
            slice::from_raw_parts(start, size).starts_with(KEPT_SOURCE_MAGIC.as_bytes())
        }) {
            return pocl().clCreateProgramWithBinary(
                context, count, devices, sizes, binaries, statuses, status,
            );
        }
        (0..count as usize)
            .filter(|_| !statuses.is_null())
            .for_each(|device| store(statuses.add(device), CL_SUCCESS));
        from_source(context, 1, binaries, sizes, status)
    }
}

unsafe fn first_of(program: Handle, what: u32) -> Handle {
    let mut handles: [Handle; 256] = [null_mut(); 256];
    unsafe {
        pocl().clGetProgramInfo(
            program,
            what,
            size_of_val(&handles),
            handles.as_mut_ptr().cast(),
            null_mut(),
        )
    };
    handles[0]
}

/// The error is a status and a log.
fn prepare(
    source: &[u8],
    line: &str,
    extensions: &str,
) -> Result<(Unit, Lowered, CString), (i32, String)> {
    let mut options = BuildOptions::default();
    options.parse(line).map_err(|error| (CL_INVALID_BUILD_OPTIONS, format!("error: {error}")))?;
    options.models.extend(
        env::var_os("FPGART_MODELS")
            .iter()
            .flat_map(env::split_paths)
            .filter(|path| path.is_file()),
    );
    let failure = |log| (CL_BUILD_PROGRAM_FAILURE, log);
    let unit = Source::on_disk("<source>".into(), source).flatten(&options);
    let unit = unit.map_err(|error| failure(format!("error: {error}")))?;
    let lowered = lower(&unit, &options.flags, extensions).map_err(failure)?;
    options.flags.retain(|flag| !VENDOR_FLAGS.iter().any(|stem| flag.starts_with(stem)));
    if lowered.is_rewritten && !options.flags.iter().any(|flag| flag.starts_with("-cl-std=")) {
        options.flags.push("-cl-std=CL1.2".into());
    }
    let flags = CString::new(unit.flags(&options)).unwrap_or_default();
    Ok((unit, lowered, flags))
}

unsafe extern "system" fn build(
    handle: Handle,
    count: u32,
    devices: *const Handle,
    options: *const c_char,
    notify: Option<Callback>,
    data: Handle,
) -> i32 {
    unsafe {
        let Some(program) = PROGRAMS.get(handle) else {
            return pocl().clBuildProgram(handle, count, devices, options, notify, data);
        };
        if (count == 0) != devices.is_null() || (notify.is_none() && !data.is_null()) {
            return CL_INVALID_VALUE;
        }
        // Each kernel holds the build that it came from.
        if program.build.lock().as_ref().is_some_and(|build| Arc::strong_count(build) > 1) {
            return CL_INVALID_OPERATION;
        }
        let device = list(devices, count)
            .first()
            .copied()
            .unwrap_or_else(|| first_of(handle, CL_PROGRAM_DEVICES));
        let extensions = query_text("clGetDeviceInfo", |size, value, size_out| {
            pocl().clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, size, value, size_out)
        });
        let mut build =
            Build { program: None, design: None, options: text(options), log: String::new() };
        let status = match prepare(&program.source, &build.options, &extensions.unwrap_or_default())
        {
            Err((status, log)) => {
                build.log = log;
                status
            }
            Ok((unit, lowered, flags)) => {
                let (context, text, mut status) =
                    (first_of(handle, CL_PROGRAM_CONTEXT), &lowered.text, CL_SUCCESS);
                let inner = pocl().clCreateProgramWithSource(
                    context,
                    1,
                    &text.as_ptr(),
                    &text.len(),
                    &mut status,
                );
                if inner.is_null() {
                    return status;
                }
                let owned = Arc::new(Owned(Raw(inner)));
                status =
                    pocl().clBuildProgram(inner, count, devices, flags.as_ptr(), None, null_mut());
                let log = query_text("clGetProgramBuildInfo", |size, value, size_out| {
                    pocl().clGetProgramBuildInfo(
                        inner,
                        device,
                        CL_PROGRAM_BUILD_LOG,
                        size,
                        value,
                        size_out,
                    )
                });
                let causes = if status == CL_SUCCESS { "" } else { &lowered.likely_causes };
                build.log =
                    format!("{causes}{}{}", lowered.warnings, tidy(&log.unwrap_or_default()));
                build.design = lowered.layout.filter(|_| status == CL_SUCCESS).map(|layout| {
                    Arc::new(Design {
                        layout: Arc::new(layout),
                        kept_source: format!("{KEPT_SOURCE_MAGIC}{}", unit.text),
                        engine: OnceLock::new(),
                        program: owned.clone(),
                        device: Raw(device),
                    })
                });
                build.program = Some(owned);
                status
            }
        };
        let _previous = program.build.lock().replace(Arc::new(build));
        notify.inspect(|notify| notify(handle, data));
        status
    }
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

impl Design {
    /// Has pocl make machine code, and starts the scheduler, when it is first needed.
    pub fn engine(&self) -> Result<&Engine, String> {
        let run_main = |argument: u64| unsafe {
            let (api, program, mut status) = (pocl(), self.program.0.0, CL_SUCCESS);
            let queue = api.clCreateCommandQueue(
                first_of(program, CL_PROGRAM_CONTEXT),
                self.device.0,
                0,
                &mut status,
            );
            CallError::check("clCreateCommandQueue", status)?;
            let kernel = api.clCreateKernel(program, MAIN.as_ptr(), null_mut());
            api.clSetKernelArg(kernel, 0, size_of_val(&argument), (&raw const argument).cast());
            status =
                api.clEnqueueNDRangeKernel(queue, kernel, 1, null(), &1, &1, 0, null(), null_mut());
            api.clFinish(queue);
            api.clReleaseKernel(kernel);
            api.clReleaseCommandQueue(queue);
            CallError::check("clEnqueueNDRangeKernel", status)
        };
        let start = || {
            Engine::start(self.layout.clone(), |argument| {
                run_main(argument).map_err(|error| error.to_string())
            })
        };
        self.engine.get_or_init(start).as_ref().map_err(String::clone)
    }
}

unsafe extern "system" fn info(
    handle: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size_out: *mut usize,
) -> i32 {
    unsafe {
        let build = PROGRAMS.get(handle).and_then(|program| program.build.lock().clone());
        let (reply, design) = (
            Reply::new(room, value, size_out),
            build.as_ref().and_then(|build| build.design.as_ref()),
        );
        let devices = || {
            let count = query_value::<u32>("clGetProgramInfo", |size, value, size_out| {
                pocl().clGetProgramInfo(handle, CL_PROGRAM_NUM_DEVICES, size, value, size_out)
            });
            count.unwrap_or(1) as usize
        };
        match (what, design) {
            (CL_PROGRAM_NUM_KERNELS, Some(design)) => reply.value(design.layout.kernels.len()),
            (CL_PROGRAM_KERNEL_NAMES, Some(design)) => reply.text(
                &Vec::from_iter(design.layout.kernels.iter().map(|kernel| &*kernel.name)).join(";"),
            ),
            (CL_PROGRAM_BINARY_SIZES, Some(design)) => {
                reply.bytes(&design.kept_source.len().to_ne_bytes().repeat(devices()))
            }
            (CL_PROGRAM_BINARIES, Some(design)) => {
                let size = devices() * size_of::<Handle>();
                if !value.is_null() && room < size {
                    return CL_INVALID_VALUE;
                }
                for target in list(value.cast::<*mut u8>(), devices() as u32)
                    .iter()
                    .filter(|target| !target.is_null())
                {
                    target.copy_from(design.kept_source.as_ptr(), design.kept_source.len());
                }
                store(size_out, size);
                CL_SUCCESS
            }
            (
                CL_PROGRAM_NUM_KERNELS
                | CL_PROGRAM_KERNEL_NAMES
                | CL_PROGRAM_BINARY_SIZES
                | CL_PROGRAM_BINARIES,
                None,
            ) => {
                let inner = build.as_ref().and_then(|build| build.program.as_ref());
                pocl().clGetProgramInfo(
                    inner.map_or(handle, |inner| inner.0.0),
                    what,
                    room,
                    value,
                    size_out,
                )
            }
            _ => pocl().clGetProgramInfo(handle, what, room, value, size_out),
        }
    }
}

unsafe extern "system" fn build_info(
    handle: Handle,
    device: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size_out: *mut usize,
) -> i32 {
    unsafe {
        let build = PROGRAMS.get(handle).and_then(|program| program.build.lock().clone());
        let reply = Reply::new(room, value, size_out);
        match (what, build.as_deref()) {
            (CL_PROGRAM_BUILD_LOG, Some(build)) => reply.text(&build.log),
            (CL_PROGRAM_BUILD_OPTIONS, Some(build)) => reply.text(&build.options),
            (_, Some(Build { program: Some(inner), .. })) => {
                pocl().clGetProgramBuildInfo(inner.0.0, device, what, room, value, size_out)
            }
            (CL_PROGRAM_BUILD_STATUS, Some(_)) => reply.value(CL_BUILD_ERROR),
            _ => pocl().clGetProgramBuildInfo(handle, device, what, room, value, size_out),
        }
    }
}
