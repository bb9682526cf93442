//! Saying why a call of the host's has failed. It is the front's top layer.

use std::collections::BTreeSet;
use std::ffi::{c_char, c_void};

use cl_sys::*;
use fpgart::{CallError, Status};
use fpgart_base::text::list as listed;
use fpgart_bitstream::ElementType;
use fpgart_opencl::Context;
use fpgart_opencl::api::info;
use fpgart_opencl::layer::{Command, Layer, Table, list, store, text};
use parking_lot::Mutex;

use super::{Api, Callback, EventCallback, Handle, Notify, answers, below, front, kernels};

/// A host that fails in a loop is told once, and one that fails in ever new ways this often.
const MOST_MESSAGES: usize = 100;

struct Explaining;

impl Layer for Explaining {
    fn below() -> Api {
        answers()
    }

    unsafe fn command(command: Command<'_>, enqueue: impl FnOnce(*mut Handle) -> i32) -> i32 {
        let status = enqueue(command.event);
        report(command.call, status, || unsafe {
            match (command.kernel, status) {
                (Some(kernel), _) => launch(kernel, status, &[1], &[1]),
                (None, CL_INVALID_VALUE) => range_outside(&command),
                _ => None,
            }
        })
    }
}

/// What a call's result says about its status, if it is the status.
trait Outcome {
    fn status(&self) -> Option<i32> {
        None
    }
}

impl Outcome for () {}
impl Outcome for Handle {}
impl Outcome for i32 {
    fn status(&self) -> Option<i32> {
        Some(*self)
    }
}

pub(super) fn table() -> Api {
    let mut table = Table::over::<Explaining>();
    // A host that passes no place for the status gets one.
    macro_rules! watch {
        (status $arg:ident $place:ident) => {
            $place = if $arg.is_null() { $place } else { $arg };
            let $arg = $place;
        };
        ($other:ident $arg:ident $place:ident) => {};
    }
    macro_rules! reporting {
        ($($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {$(
            #[allow(non_snake_case, unused_mut, clippy::too_many_arguments)]
            unsafe extern "system" fn $name($($arg: $type),*) -> $result {
                let mut own = CL_SUCCESS;
                let mut place = &raw mut own;
                $(watch!($arg $arg place);)*
                let result = unsafe { answers().$name($($arg),*) };
                report(stringify!($name), result.status().unwrap_or(unsafe { *place }), || None);
                result
            }
            table = table.$name($name);
        )*};
    }
    fpgart_opencl::plain_calls!(reporting);
    table
        .clBuildProgram(build)
        .clCreateKernel(kernel)
        .clSetKernelArg(set_argument)
        .clEnqueueNDRangeKernel(ndrange)
        .finish()
}

/// Logs a failure, with the reason that `why` finds or else what the status means. Returns the status.
fn report(call: &'static str, status: i32, why: impl FnOnce() -> Option<String>) -> i32 {
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if status == CL_SUCCESS {
        return status;
    }
    let notes = Vec::from_iter(why().or_else(|| Some(meaning(status)?.into())));
    let message = Context::explain_to_host(CallError::new(call, Status(status), notes)).to_string();
    // Hosts find out what a platform has by asking and failing. A load and a kernel's fault have
    // been explained where they happened.
    let is_routine = (call.starts_with("clGet") && status != CL_PROFILING_INFO_NOT_AVAILABLE)
        || [CL_DEVICE_NOT_FOUND, CL_INVALID_BINARY].contains(&status)
        || (status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST && front().is_fallback());
    let mut told = TOLD.lock();
    match !is_routine && told.len() < MOST_MESSAGES && told.insert(message.clone()) {
        true => log::warn!("{message}"),
        false => log::debug!("{message}"),
    }
    status
}

fn meaning(status: i32) -> Option<&'static str> {
    Some(match status {
        CL_PROFILING_INFO_NOT_AVAILABLE => {
            "the command has not ended, or its queue was made without CL_QUEUE_PROFILING_ENABLE"
        }
        CL_MEM_COPY_OVERLAP => "the source and the target overlap",
        CL_MISALIGNED_SUB_BUFFER_OFFSET => {
            "a sub-buffer must start at a multiple of the device's CL_DEVICE_MEM_BASE_ADDR_ALIGN bits"
        }
        CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => "a command that it waits for has failed",
        CL_INVALID_CONTEXT => "the context is null, or the objects belong to different contexts",
        CL_INVALID_COMMAND_QUEUE => "the queue is null or has been released",
        CL_INVALID_HOST_PTR => {
            "a host pointer goes with CL_MEM_USE_HOST_PTR or CL_MEM_COPY_HOST_PTR, and each needs the other"
        }
        CL_INVALID_MEM_OBJECT => "a buffer is null or has been released",
        CL_INVALID_PROGRAM => "the program is null or has been released",
        CL_INVALID_PROGRAM_EXECUTABLE => "the program has not been built, or its build has failed",
        CL_INVALID_KERNEL => "the kernel is null or has been released",
        CL_INVALID_WORK_DIMENSION => "a launch has one, two or three dimensions",
        CL_INVALID_EVENT_WAIT_LIST => {
            "the wait list's count and pointer disagree, or one of its events is null"
        }
        CL_INVALID_EVENT => "an event is null or has been released",
        CL_INVALID_BUFFER_SIZE => "the size is 0, or more than the device's largest buffer",
        CL_INVALID_GLOBAL_WORK_SIZE => "the global size is missing, or has a 0",
        _ => return None,
    })
}

unsafe fn range_outside(command: &Command<'_>) -> Option<String> {
    let bytes = command.bytes?;
    command.buffers.iter().find_map(|&(buffer, offset)| {
        let size = unsafe { info!(below(), clGetMemObjectInfo(buffer, CL_MEM_SIZE)) };
        let size: usize = size.value().ok()?;
        (bytes == 0 || offset.saturating_add(bytes) > size).then(|| {
            format!("it is for {bytes} bytes at offset {offset}, of a buffer of {size} bytes")
        })
    })
}

unsafe extern "system" fn build(
    program: Handle,
    count: u32,
    devices: *const Handle,
    options: *const c_char,
    notify: Option<Callback>,
    data: Handle,
) -> i32 {
    let status =
        unsafe { answers().clBuildProgram(program, count, devices, options, notify, data) };
    report("clBuildProgram", status, || unsafe {
        let device = list(devices, count).first().map_or(front().devices[0].id.raw.0, |it| *it);
        let log = info!(below(), clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG));
        Some(log.text().ok().filter(|log| !log.is_empty())?.replace('\n', "\n  "))
    })
}

unsafe extern "system" fn kernel(program: Handle, name: *const c_char, status: *mut i32) -> Handle {
    let mut code = CL_SUCCESS;
    unsafe {
        let kernel = answers().clCreateKernel(program, name, &mut code);
        report("clCreateKernel", code, || {
            let known = info!(below(), clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES)).text();
            let known = known.ok().filter(|_| code == CL_INVALID_KERNEL_NAME)?;
            let known = Vec::from_iter(known.split_terminator(';').map(String::from));
            Some(format!("the program has no kernel \"{}\"; it has {}", text(name), listed(&known)))
        });
        store(status, code);
        kernel
    }
}

unsafe fn argument(kernel: Handle, index: u32) -> String {
    let text = |what| unsafe { kernels::argument_text(kernel, index, what) };
    match text(CL_KERNEL_ARG_TYPE_NAME).zip(text(CL_KERNEL_ARG_NAME)) {
        Some((type_name, name)) => format!("argument {index} (`{type_name} {name}`)"),
        None => format!("argument {index}"),
    }
}

unsafe extern "system" fn set_argument(
    kernel: Handle,
    index: u32,
    size: usize,
    value: *const c_void,
) -> i32 {
    let status = unsafe { answers().clSetKernelArg(kernel, index, size, value) };
    report("clSetKernelArg", status, || unsafe {
        let count = (status != CL_INVALID_KERNEL).then(|| kernels::argument_count(kernel))??;
        let name = kernels::name(kernel);
        if index >= count {
            return Some(format!(
                "kernel {name} has {count} arguments, counted from 0, so there is no argument {index}"
            ));
        }
        let space =
            info!(below(), clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER));
        let takes = match space.value::<u32>() {
            Ok(CL_KERNEL_ARG_ADDRESS_LOCAL) => Some("a size and no value".into()),
            Ok(CL_KERNEL_ARG_ADDRESS_GLOBAL | CL_KERNEL_ARG_ADDRESS_CONSTANT) => {
                Some(format!("the address of a cl_mem, of {} bytes", size_of::<Handle>()))
            }
            _ => kernels::argument_text(kernel, index, CL_KERNEL_ARG_TYPE_NAME)
                .and_then(|name| Some(format!("{} bytes", ElementType::parse(&name)?.size()))),
        };
        let takes = takes.map_or(String::new(), |what| format!(" takes {what}, but"));
        let given = if value.is_null() { "no value and a size of" } else { "a value of size" };
        Some(format!("{} of kernel {name}{takes} is given {given} {size}", argument(kernel, index)))
    })
}

unsafe extern "system" fn ndrange(
    queue: Handle,
    kernel: Handle,
    dimensions: u32,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    count: u32,
    waits: *const Handle,
    event: *mut Handle,
) -> i32 {
    unsafe {
        let status = answers().clEnqueueNDRangeKernel(
            queue, kernel, dimensions, offset, global, local, count, waits, event,
        );
        report("clEnqueueNDRangeKernel", status, || {
            let dimensions = Some(dimensions).filter(|count| (1..=3).contains(count))?;
            launch(kernel, status, list(global, dimensions), list(local, dimensions))
        })
    }
}

/// `local` is empty if the host gave none.
unsafe fn launch(kernel: Handle, status: i32, global: &[usize], local: &[usize]) -> Option<String> {
    let problem = match status {
        CL_INVALID_KERNEL_ARGS if front().is_fallback() => unsafe {
            let set = kernels::arguments(kernel);
            let is_unset = |&index: &u32| set.get(index as usize).is_none_or(Option::is_none);
            let unset = (0..kernels::argument_count(kernel)?).filter(is_unset);
            let unset = Vec::from_iter(unset.map(|index| argument(kernel, index)));
            format!("has no value for {}", unset.join(", "))
        },
        CL_INVALID_KERNEL_ARGS => "has an argument that is not set".into(),
        CL_INVALID_WORK_GROUP_SIZE | CL_INVALID_WORK_ITEM_SIZE => unsafe {
            local_size(kernel, global, local)?
        },
        _ => return None,
    };
    Some(format!("kernel {} {problem}", unsafe { kernels::name(kernel) }))
}

unsafe fn local_size(kernel: Handle, global: &[usize], given: &[usize]) -> Option<String> {
    let required = unsafe { kernels::required_local_size(kernel) };
    let local = if given.is_empty() { &required.as_ref()?[..global.len()] } else { given };
    let padded = std::array::from_fn(|axis| local.get(axis).map_or(1, |size| *size));
    if let Some(required) = required.filter(|required| *required != padded) {
        return Some(format!("requires the local size {required:?}, and is given {local:?}"));
    }
    if global.iter().zip(local).any(|(global, local)| !global.is_multiple_of(*local)) {
        return Some(format!(
            "has the local size {local:?}, which does not divide its global size {global:?}"
        ));
    }
    let most: usize = unsafe { kernels::group_info(kernel, CL_KERNEL_WORK_GROUP_SIZE) }?;
    if local.iter().fold(1_usize, |items, &size| items.saturating_mul(size)) > most {
        return Some(format!(
            "takes groups of up to {most} work-items, and has the local size {local:?}"
        ));
    }
    given.is_empty().then(|| format!("requires the local size {local:?}, and is given none"))
}
