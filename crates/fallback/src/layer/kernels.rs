//! Kernels. The arguments of one that the engine can run are kept here.

use std::ffi::{CString, c_char, c_void};
use std::ptr::null_mut;
use std::slice;
use std::sync::Arc;

use cl_sys::*;
use fpgart_bitstream::{ArgInfo, ArgKind};
use fpgart_frontend::KernelFacts;
use fpgart_opencl::api::{Handle, Raw, info};
use fpgart_opencl::layer::{Reply, Table, refuse, store, text};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::programs::{Build, DataflowProgram, HIDDEN, PROGRAMS, Program};
use super::{Registry, counted, pocl};

static KERNELS: Registry<KernelRecord> = Registry::new();

#[derive(Clone)]
pub(super) enum Setting {
    Value(SmallVec<[u8; 16]>),
    Local(usize),
    /// A buffer or a pipe, and its size.
    Memory(Raw, usize),
    Shared(usize),
}

/// The offset, the global size, and the local size if the host gives one.
pub(super) type Axis = (u64, u64, Option<u64>);

#[derive(Clone)]
pub(super) struct Settings {
    pub all: Vec<Option<Setting>>,
    /// Whether the kernel's proof holds for these and for the sizes of its last launch.
    pub verdict: Option<([Axis; 3], bool)>,
}

pub(super) struct KernelRecord {
    program: Arc<Program>,
    build: Arc<Build>,
    /// Its number in the design, if the engine can run it.
    number: Option<usize>,
    /// Those of the units that may run it, if it is in HLS C++.
    pub units: Vec<usize>,
    /// Its position among the build's kernels.
    position: Option<usize>,
    /// For each argument, its address space and whether the kernel's proof reads its value.
    parameters: Vec<(u32, bool)>,
    pub settings: Mutex<Settings>,
}

impl KernelRecord {
    pub fn dataflow(&self) -> Option<(&Arc<DataflowProgram>, usize)> {
        let hls = self.build.hls.as_ref().zip(self.units.first().copied());
        hls.or(self.build.design.as_ref().zip(self.number))
    }

    /// Of a kernel in OpenCL C.
    pub fn facts(&self) -> Option<&KernelFacts> {
        self.build.kernels.get(self.position?).filter(|_| self.units.is_empty())
    }

    /// pocl has only a stand-in for an argument in HLS C++.
    fn hls_arg(&self, index: u32) -> Option<&ArgInfo> {
        let (design, number) = self.dataflow()?;
        design.hls.as_ref()?.arg(&design.layout.kernels[number].name, index)
    }

    /// A register has four bytes, and hosts fill all of one for a narrower value.
    fn takes(&self, index: u32, size: usize) -> bool {
        let own =
            self.hls_arg(index).filter(|arg| arg.kind == ArgKind::Value).and_then(|arg| arg.size);
        own.is_none_or(|own| (own..=own.next_multiple_of(4)).contains(&size))
    }

    fn set(&self, index: usize, new: Setting) {
        let mut settings = self.settings.lock();
        let keeps_verdict = match (&settings.all[index], &new) {
            (Some(Setting::Value(old)), Setting::Value(new)) => {
                !self.parameters[index].1 || old == new
            }
            (Some(Setting::Memory(_, old)), Setting::Memory(_, new)) => old == new,
            (Some(Setting::Local(old)), Setting::Local(new)) => old == new,
            _ => false,
        };
        settings.verdict.take_if(|_| !keeps_verdict);
        settings.all[index] = Some(new);
    }

    pub fn is_pipe(&self, index: u32) -> bool {
        self.dataflow().is_some_and(|(design, number)| {
            design.layout.kernels[number].pipes.iter().any(|pipe| pipe.0 == index)
        })
    }
}

/// A kernel keeps its program's handle alive, as OpenCL has it.
impl Drop for KernelRecord {
    fn drop(&mut self) {
        let _record = PROGRAMS.release(self.program.handle.0);
        unsafe { pocl().clReleaseProgram(self.program.handle.0) };
    }
}

pub(super) fn dataflow_kernel(handle: Handle) -> Option<Arc<KernelRecord>> {
    KERNELS.get(handle).filter(|kernel| kernel.dataflow().is_some())
}

/// pocl renames its built-ins with macros, which also catch the user's kernels and arguments.
pub(super) fn as_written(name: &str) -> &str {
    name.strip_prefix("_cl_").or(name.strip_prefix(super::hls::PREFIX)).unwrap_or(name)
}

unsafe fn create_in_pocl(program: Handle, name: *const c_char, status: *mut i32) -> Handle {
    unsafe {
        let handle = pocl().clCreateKernel(program, name, status);
        match CString::new(format!("_cl_{}", text(name))) {
            Ok(renamed) if handle.is_null() && !name.is_null() => {
                pocl().clCreateKernel(program, renamed.as_ptr(), status)
            }
            _ => handle,
        }
    }
}

pub(super) fn answer(table: Table) -> Table {
    table
        .clCreateKernel(create)
        .clCreateKernelsInProgram(create_all)
        .clCloneKernel(clone)
        .clRetainKernel(retain)
        .clReleaseKernel(release)
        .clSetKernelArg(set_argument)
        .clSetKernelArgSVMPointer(set_pointer)
        .clGetKernelInfo(info)
        .clGetKernelArgInfo(argument_info)
}

counted!(KERNELS, clRetainKernel, clReleaseKernel);

fn built(program: Handle) -> Option<(Arc<Program>, Arc<Build>)> {
    let program = PROGRAMS.get(program)?;
    let build = program.build.lock().clone()?;
    Some((program, build))
}

unsafe fn register(handle: Handle, kernel: KernelRecord) -> Handle {
    PROGRAMS.retain(kernel.program.handle.0);
    unsafe { pocl().clRetainProgram(kernel.program.handle.0) };
    KERNELS.add(handle, Arc::new(kernel));
    handle
}

unsafe extern "system" fn create(program: Handle, name: *const c_char, status: *mut i32) -> Handle {
    unsafe {
        // OpenCL C has one unit for each kernel, which stands for any that the host names.
        let asked = text(name);
        let (wanted, named_units) = super::hls::split_name(&asked);
        let create_in =
            |program: Handle, prefix: &str| match CString::new([prefix, wanted].concat()) {
                Ok(plain) if !name.is_null() => create_in_pocl(program, plain.as_ptr(), status),
                _ => create_in_pocl(program, name, status),
            };
        let Some((program, build)) = built(program) else { return create_in(program, "") };
        let Some(inner) = &build.program else {
            return refuse(status, CL_INVALID_PROGRAM_EXECUTABLE);
        };
        if build.design.is_some() && HIDDEN.iter().any(|it| it.to_bytes() == wanted.as_bytes()) {
            return refuse(status, CL_INVALID_KERNEL_NAME);
        }
        let units =
            build.hls.as_ref().map_or(Some(Vec::new()), |it| it.units(wanted, &named_units));
        let Some(units) = units else { return refuse(status, CL_INVALID_KERNEL_NAME) };
        let handle = create_in(inner.0.0, if units.is_empty() { "" } else { super::hls::PREFIX });
        if handle.is_null() {
            return handle;
        }
        let number = build.design.as_ref().and_then(|design| {
            design.layout.kernels.iter().position(|kernel| kernel.name == wanted)
        });
        let count = info!(pocl(), clGetKernelInfo(handle, CL_KERNEL_NUM_ARGS)).value::<u32>();
        let space = |index| {
            info!(pocl(), clGetKernelArgInfo(handle, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER))
                .value()
        };
        let position = build.kernels.iter().position(|kernel| kernel.name == wanted);
        let proof = position.and_then(|position| build.kernels[position].proof.as_ref());
        let parameters = Vec::from_iter((0..count.unwrap_or(0)).map(|index| {
            (space(index).unwrap_or(0), proof.is_some_and(|it| it.reads_value(index as usize)))
        }));
        let settings = Mutex::new(Settings { all: vec![None; parameters.len()], verdict: None });
        register(
            handle,
            KernelRecord { program, build, number, units, position, parameters, settings },
        )
    }
}

unsafe extern "system" fn create_all(
    program: Handle,
    room: u32,
    kernels: *mut Handle,
    count: *mut u32,
) -> i32 {
    unsafe {
        let Some(inner) = built(program).and_then(|(_, build)| build.program.clone()) else {
            return pocl().clCreateKernelsInProgram(program, room, kernels, count);
        };
        let names = info!(pocl(), clGetProgramInfo(inner.0.0, CL_PROGRAM_KERNEL_NAMES)).text();
        let Ok(names) = names else { return CL_INVALID_PROGRAM_EXECUTABLE };
        let names: Vec<CString> = names
            .split_terminator(';')
            .map(as_written)
            .flat_map(CString::new)
            .filter(|name| HIDDEN.iter().all(|hidden| **name != **hidden))
            .collect();
        if !kernels.is_null() && (room as usize) < names.len() {
            return CL_INVALID_VALUE;
        }
        store(count, names.len() as u32);
        let mut status = CL_SUCCESS;
        for (position, name) in names.iter().enumerate().filter(|_| !kernels.is_null()) {
            store(kernels.add(position), create(program, name.as_ptr(), &mut status));
            if status != CL_SUCCESS {
                break;
            }
        }
        status
    }
}

unsafe extern "system" fn clone(original: Handle, status: *mut i32) -> Handle {
    let handle = unsafe { pocl().clCloneKernel(original, status) };
    let Some(kernel) = KERNELS.get(original).filter(|_| !handle.is_null()) else { return handle };
    let settings = Mutex::new(kernel.settings.lock().clone());
    unsafe {
        register(
            handle,
            KernelRecord {
                program: kernel.program.clone(),
                build: kernel.build.clone(),
                number: kernel.number,
                units: kernel.units.clone(),
                position: kernel.position,
                parameters: kernel.parameters.clone(),
                settings,
            },
        )
    }
}

unsafe extern "system" fn set_argument(
    handle: Handle,
    index: u32,
    size: usize,
    value: *const c_void,
) -> i32 {
    unsafe {
        let kernel = dataflow_kernel(handle);
        if kernel.as_ref().is_some_and(|kernel| !kernel.takes(index, size)) {
            return CL_INVALID_ARG_SIZE;
        }
        let status = pocl().clSetKernelArg(handle, index, size, value);
        if let Some(kernel) = kernel.filter(|_| status == CL_SUCCESS) {
            let setting = match kernel.parameters[index as usize].0 {
                CL_KERNEL_ARG_ADDRESS_LOCAL => Setting::Local(size),
                _ if value.is_null() => Setting::Memory(Raw(null_mut()), 0),
                CL_KERNEL_ARG_ADDRESS_GLOBAL | CL_KERNEL_ARG_ADDRESS_CONSTANT => {
                    let memory = value.cast::<Handle>().read_unaligned();
                    let size = info!(pocl(), clGetMemObjectInfo(memory, CL_MEM_SIZE)).value();
                    Setting::Memory(Raw(memory), size.unwrap_or(0))
                }
                _ => {
                    Setting::Value(SmallVec::from_slice(slice::from_raw_parts(value.cast(), size)))
                }
            };
            kernel.set(index as usize, setting);
        }
        status
    }
}

unsafe extern "system" fn set_pointer(handle: Handle, index: u32, address: Handle) -> i32 {
    let status = unsafe { pocl().clSetKernelArgSVMPointer(handle, index, address) };
    if let Some(kernel) = dataflow_kernel(handle).filter(|_| status == CL_SUCCESS) {
        kernel.set(index as usize, Setting::Shared(address.expose_provenance()));
    }
    status
}

unsafe extern "system" fn info(
    handle: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size_out: *mut usize,
) -> i32 {
    unsafe {
        let (kernel, reply) = (KERNELS.get(handle), Reply::new(room, value, size_out));
        match (what, kernel.as_ref()) {
            (CL_KERNEL_PROGRAM, Some(kernel)) => reply.value(kernel.program.handle.0 as usize),
            (CL_KERNEL_ATTRIBUTES, Some(kernel))
                if kernel
                    .dataflow()
                    .is_some_and(|(design, number)| design.layout.kernels[number].autorun) =>
            {
                reply.text("autorun")
            }
            (CL_KERNEL_FUNCTION_NAME, _) => {
                let name = info!(pocl(), clGetKernelInfo(handle, what)).text();
                name.map_or_else(|error| error.status.0, |name| reply.text(as_written(&name)))
            }
            _ => pocl().clGetKernelInfo(handle, what, room, value, size_out),
        }
    }
}

unsafe extern "system" fn argument_info(
    handle: Handle,
    index: u32,
    what: u32,
    room: usize,
    value: Handle,
    size_out: *mut usize,
) -> i32 {
    unsafe {
        if what == CL_KERNEL_ARG_TYPE_QUALIFIER
            && dataflow_kernel(handle).is_some_and(|kernel| kernel.is_pipe(index))
        {
            return Reply::new(room, value, size_out).value(CL_KERNEL_ARG_TYPE_PIPE);
        }
        if matches!(what, CL_KERNEL_ARG_TYPE_NAME | CL_KERNEL_ARG_NAME)
            && let Some(arg) =
                dataflow_kernel(handle).as_ref().and_then(|kernel| kernel.hls_arg(index))
        {
            let text = if what == CL_KERNEL_ARG_NAME { &arg.name } else { &arg.type_name };
            return Reply::new(room, value, size_out).text(text.as_deref().unwrap_or_default());
        }
        if matches!(what, CL_KERNEL_ARG_TYPE_NAME | CL_KERNEL_ARG_NAME)
            && let Ok(name) = info!(pocl(), clGetKernelArgInfo(handle, index, what)).text()
        {
            let half = name.strip_prefix("_Float16").or(name.strip_prefix("fpgart_half"));
            let name = half.map_or(as_written(&name).into(), |rest| format!("half{rest}"));
            return Reply::new(room, value, size_out).text(&name);
        }
        pocl().clGetKernelArgInfo(handle, index, what, room, value, size_out)
    }
}
