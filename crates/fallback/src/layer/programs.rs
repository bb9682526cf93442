//! Programs. The host's handle keeps its source, and a second program of pocl's is what is built.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};
use std::slice;
use std::sync::{Arc, OnceLock};

use cl_sys::*;
use fpgart_bitstream::KEPT_SOURCE_MAGIC;
use fpgart_dataflow::layout::Layout;
use fpgart_dataflow::{Engine, Item};
use fpgart_frontend::{KernelFacts, MOST_BUFFERS};
use fpgart_opencl::CallError;
use fpgart_opencl::api::{Callback, Handle, Raw, info, raw_list};
use fpgart_opencl::layer::{Reply, Table, list, store, text};
use parking_lot::Mutex;

use super::compile::compile;
use super::kernels::as_written;
use super::linking::Part;
use super::{Registry, counted, pocl};
use crate::checks::Checks;
use crate::simulation::Simulation;

const MAIN: &CStr = c"fpgart_main";
const ARRIVE: &CStr = c"fpgart_arrive";
/// The kernels that the front end adds, and that hosts do not see.
pub(super) const HIDDEN: [&CStr; 2] = [MAIN, ARRIVE];

pub(super) static PROGRAMS: Registry<Program> = Registry::new();

pub(super) struct Program {
    pub handle: Raw,
    pub source: Vec<u8>,
    /// What `clCompileProgram` has made of it.
    pub part: Mutex<Option<Arc<Part>>>,
    pub build: Mutex<Option<Arc<Build>>>,
}

#[derive(Default)]
pub(crate) struct Build {
    /// `None` if the source never reached pocl.
    pub(super) program: Option<Arc<Owned>>,
    pub design: Option<Arc<DataflowProgram>>,
    /// The kernels in HLS C++, which have an engine of their own.
    pub hls: Option<Arc<DataflowProgram>>,
    pub kernels: Vec<KernelFacts>,
    /// What stands for its binary, where pocl's would lose what was learnt from the source.
    pub kept_source: Option<String>,
    pub options: String,
    pub log: String,
}

pub(super) struct Owned(pub Raw);

impl Drop for Owned {
    fn drop(&mut self) {
        unsafe { pocl().clReleaseProgram(self.0.0) };
    }
}

/// A program with channels, or with kernels that the engine runs.
pub(crate) struct DataflowProgram {
    pub layout: Arc<Layout>,
    pub hls: Option<super::hls::Hls>,
    checks: Arc<Checks>,
    simulation: OnceLock<Result<Simulation, String>>,
    /// Launches share one handle, as the time that pocl takes to free one grows with their number.
    /// With it is the number of buffers that it was last given.
    spare_arrive: Mutex<Option<(Hidden, usize)>>,
    program: Arc<Owned>,
    device: Raw,
}

/// One command that runs `fpgart_arrive`.
pub(super) struct ArriveRun<'a> {
    pub subject: u64,
    /// Gets an item with the subject, and with the addresses of the buffers as its `args`.
    pub callback: unsafe extern "C" fn(&Item),
    pub buffers: &'a [Raw],
    /// How many of pocl's threads may run it at once.
    pub copies: usize,
}

/// A handle of a hidden kernel.
struct Hidden(Raw);

impl Hidden {
    fn new(program: &Owned, name: &CStr) -> Self {
        Self(Raw(unsafe { pocl().clCreateKernel(program.0.0, name.as_ptr(), null_mut()) }))
    }

    /// Runs it in `groups` groups of one. `words` are its first arguments.
    unsafe fn enqueue(
        &self,
        queue: Handle,
        words: &[u64],
        groups: usize,
        waits: &[Handle],
        event: *mut Handle,
    ) -> i32 {
        let (api, kernel, (count, list)) = (pocl(), self.0.0, raw_list(waits));
        unsafe {
            for (index, word) in (0..).zip(words) {
                api.clSetKernelArg(kernel, index, size_of_val(word), (&raw const *word).cast());
            }
            api.clEnqueueNDRangeKernel(queue, kernel, 1, null(), &groups, &1, count, list, event)
        }
    }
}

impl Drop for Hidden {
    fn drop(&mut self) {
        unsafe { pocl().clReleaseKernel(self.0.0) };
    }
}

pub(crate) fn build_of(program: Handle) -> Option<Arc<Build>> {
    PROGRAMS.get(program)?.build.lock().clone()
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

pub(super) unsafe extern "system" fn from_source(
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
                Arc::new(Program {
                    handle: Raw(handle),
                    source,
                    part: Mutex::default(),
                    build: Mutex::default(),
                }),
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

pub(super) unsafe extern "system" fn build(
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
        let context = first_of(handle, CL_PROGRAM_CONTEXT);
        let (build, status) =
            compile(&program.source, text(options), context, (device, list(devices, count)));
        let _previous = program.build.lock().replace(Arc::new(build));
        notify.inspect(|notify| notify(handle, data));
        status
    }
}

impl DataflowProgram {
    pub(super) fn new(
        layout: Arc<Layout>,
        checks: Checks,
        program: Arc<Owned>,
        device: Handle,
    ) -> Self {
        Self {
            layout,
            hls: None,
            checks: Arc::new(checks),
            simulation: OnceLock::new(),
            spare_arrive: Mutex::default(),
            program,
            device: Raw(device),
        }
    }

    pub(super) fn context(&self) -> Handle {
        let context =
            unsafe { info!(pocl(), clGetProgramInfo(self.program.0.0, CL_PROGRAM_CONTEXT)) };
        context.value::<usize>().unwrap_or(0) as Handle
    }

    pub(super) fn threads(&self) -> usize {
        let count =
            unsafe { info!(pocl(), clGetDeviceInfo(self.device.0, CL_DEVICE_MAX_COMPUTE_UNITS)) };
        count.value::<u32>().map_or(1, |count| count as usize)
    }

    pub(super) unsafe fn enqueue_arrive(
        &self,
        queue: Handle,
        run: ArriveRun<'_>,
        waits: &[Handle],
        event: *mut Handle,
    ) -> i32 {
        let words = [run.subject, run.callback as usize as u64];
        let spare = self.spare_arrive.lock().take();
        let (kernel, given) =
            spare.unwrap_or_else(|| (Hidden::new(&self.program, ARRIVE), MOST_BUFFERS));
        unsafe {
            for index in 0..given.max(run.buffers.len()) {
                let buffer = run.buffers.get(index).map_or(null_mut(), |it| it.0);
                let (position, value) = ((words.len() + index) as u32, (&raw const buffer).cast());
                pocl().clSetKernelArg(kernel.0.0, position, size_of::<Handle>(), value);
            }
            let status = kernel.enqueue(queue, &words, run.copies, waits, event);
            *self.spare_arrive.lock() = Some((kernel, run.buffers.len()));
            status
        }
    }

    pub fn engine(&self) -> Result<&Engine, String> {
        self.simulation().map(|simulation| &simulation.engine)
    }

    /// Has pocl make machine code, and starts the scheduler, when it is first needed.
    pub fn simulation(&self) -> Result<&Simulation, String> {
        let run_main = |argument: u64| unsafe {
            let (api, mut status) = (pocl(), CL_SUCCESS);
            let queue = api.clCreateCommandQueue(self.context(), self.device.0, 0, &mut status);
            CallError::check("clCreateCommandQueue", status)?;
            let main = Hidden::new(&self.program, MAIN);
            status = main.enqueue(queue, &[argument], 1, &[], null_mut());
            api.clFinish(queue);
            api.clReleaseCommandQueue(queue);
            CallError::check("clEnqueueNDRangeKernel", status)
        };
        let start = || {
            if let Some(hls) = &self.hls {
                return Simulation::of_hls(&hls.design, self.layout.clone(), &hls.flags);
            }
            Simulation::start(self.layout.clone(), self.checks.clone(), |argument| {
                run_main(argument).map_err(|error| error.to_string())
            })
        };
        self.simulation.get_or_init(start).as_ref().map_err(String::clone)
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
        let reply = Reply::new(room, value, size_out);
        // pocl would also list the hidden kernels.
        let with_main = build.as_ref().filter(|build| build.design.is_some());
        let devices = || {
            let count =
                info!(pocl(), clGetProgramInfo(handle, CL_PROGRAM_NUM_DEVICES)).value::<u32>();
            count.unwrap_or(1) as usize
        };
        let kept = build.as_ref().and_then(|build| build.kept_source.as_ref());
        let inner = build.as_ref().and_then(|build| build.program.as_ref());
        let inner = inner.map_or(handle, |inner| inner.0.0);
        match (what, with_main, kept) {
            (CL_PROGRAM_NUM_KERNELS, Some(build), _) => reply.value(build.kernels.len()),
            (CL_PROGRAM_KERNEL_NAMES, Some(build), _) => reply
                .text(&Vec::from_iter(build.kernels.iter().map(|kernel| &*kernel.name)).join(";")),
            (CL_PROGRAM_BINARY_SIZES, _, Some(kept)) => {
                reply.bytes(&kept.len().to_ne_bytes().repeat(devices()))
            }
            (CL_PROGRAM_BINARIES, _, Some(kept)) => {
                let size = devices() * size_of::<Handle>();
                if !value.is_null() && room < size {
                    return CL_INVALID_VALUE;
                }
                for target in list(value.cast::<*mut u8>(), devices() as u32)
                    .iter()
                    .filter(|target| !target.is_null())
                {
                    target.copy_from(kept.as_ptr(), kept.len());
                }
                store(size_out, size);
                CL_SUCCESS
            }
            (CL_PROGRAM_KERNEL_NAMES, ..) => {
                let names = info!(pocl(), clGetProgramInfo(inner, what)).text();
                match names {
                    Ok(names) => {
                        reply.text(&Vec::from_iter(names.split(';').map(as_written)).join(";"))
                    }
                    Err(error) => error.status.0,
                }
            }
            (CL_PROGRAM_NUM_KERNELS | CL_PROGRAM_BINARY_SIZES | CL_PROGRAM_BINARIES, ..) => {
                pocl().clGetProgramInfo(inner, what, room, value, size_out)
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
