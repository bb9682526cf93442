//! Launching a dataflow kernel.
//!
//! It takes its place in pocl's queue as several commands: one for each buffer, which learns its
//! address; a gate, which tells the scheduler that it may start; and one that waits for its end.

use std::collections::BTreeMap;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use cl_sys::*;
use fpgart_dataflow::{Argument, FAULT_TARGET, LARGEST_GROUP, Launch, Range};
use fpgart_opencl::Status;
use fpgart_opencl::api::{Handle, NativeKernel, Raw, info, raw_list};
use fpgart_opencl::layer::{Command, Table, list};

use super::events::{self, Started, Waits};
use super::kernels::{KernelRecord, Setting, dataflow_kernel, needs_small_groups};
use super::{pipes, pocl};

pub(super) fn answer(table: Table) -> Table {
    table.clEnqueueNDRangeKernel(ndrange).clEnqueueTask(task)
}

unsafe extern "system" fn task(
    queue: Handle,
    kernel: Handle,
    count: u32,
    waits: *const Handle,
    event: *mut Handle,
) -> i32 {
    unsafe {
        let command = Command::new("clEnqueueTask", queue, (count, waits), event);
        events::follow(command, |earlier, event| match dataflow_kernel(kernel) {
            None => Ok((pocl().clEnqueueTask(queue, kernel, count, waits, event), None)),
            Some(_) if (count == 0) != waits.is_null() => Err(CL_INVALID_EVENT_WAIT_LIST),
            Some(record) => launch(
                Command { event, ..command },
                earlier,
                &record,
                range(kernel, &[], &[1], &[])?,
            ),
        })
    }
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
        let command = Command::new("clEnqueueNDRangeKernel", queue, (count, waits), event);
        events::follow(command, |earlier, event| match dataflow_kernel(kernel) {
            None => {
                let default =
                    local.is_null().then(|| default_group(kernel, list(global, dimensions)));
                let local =
                    default.as_ref().and_then(Option::as_ref).map_or(local, |size| size.as_ptr());
                let status = pocl().clEnqueueNDRangeKernel(
                    queue, kernel, dimensions, offset, global, local, count, waits, event,
                );
                Ok((status, None))
            }
            Some(_) if (count == 0) != waits.is_null() => Err(CL_INVALID_EVENT_WAIT_LIST),
            Some(_) if !(1..=3).contains(&dimensions) => Err(CL_INVALID_WORK_DIMENSION),
            Some(record) => {
                let range = range(
                    kernel,
                    list(offset, dimensions),
                    list(global, dimensions),
                    list(local, dimensions),
                )?;
                launch(Command { event, ..command }, earlier, &record, range)
            }
        })
    }
}

unsafe fn required_size(kernel: Handle) -> Option<[usize; 3]> {
    let what = CL_KERNEL_COMPILE_WORK_GROUP_SIZE;
    let required = unsafe { info!(pocl(), clGetKernelWorkGroupInfo(kernel, null_mut(), what)) }
        .value::<[usize; 3]>();
    required.ok().filter(|sizes| !sizes.contains(&0))
}

/// The local size for a host that gives none. The boards' runtimes take the one that the kernel
/// requires, where pocl refuses. Otherwise pocl would pick up to 4,096 items, and keep the private
/// memory of all on one stack.
unsafe fn default_group(kernel: Handle, global: &[usize]) -> Option<[usize; 3]> {
    let width = (1..=16).rev().find(|&width| global.first().is_some_and(|all| all % width == 0))?;
    unsafe { required_size(kernel) }.or_else(|| needs_small_groups(kernel).then_some([width, 1, 1]))
}

unsafe fn range(
    kernel: Handle,
    offset: &[usize],
    global: &[usize],
    local: &[usize],
) -> Result<Range, i32> {
    let padded = |sizes: &[usize], rest: u64| {
        std::array::from_fn::<_, 3, _>(|axis| sizes.get(axis).map_or(rest, |&size| size as u64))
    };
    if global.is_empty() || global.contains(&0) {
        return Err(CL_INVALID_GLOBAL_WORK_SIZE);
    }
    let required = unsafe { required_size(kernel) }.map(|sizes| padded(&sizes, 1));
    let (dimensions, global) = (global.len() as u64, padded(global, 1));
    // Intel's runtime also takes the largest groups that it can.
    let largest = || {
        let mut room = 256;
        global.map(|size| {
            let fitting =
                (1..=size.min(room)).rev().find(|local| size.is_multiple_of(*local)).unwrap_or(1);
            room = if fitting == size { room / fitting } else { 1 };
            fitting
        })
    };
    let local = if local.is_empty() { required.unwrap_or_else(largest) } else { padded(local, 1) };
    let divides = global.iter().zip(local).all(|(global, local)| global.is_multiple_of(local));
    let items = local.iter().fold(1_u64, |items, &size| items.saturating_mul(size));
    if !divides || items > LARGEST_GROUP || required.is_some_and(|required| required != local) {
        return Err(CL_INVALID_WORK_GROUP_SIZE);
    }
    Ok(Range {
        dimensions,
        local,
        groups: std::array::from_fn(|axis| global[axis] / local[axis]),
        offset: padded(offset, 0),
    })
}

/// `launch` leads to pocl's copy of a pointer from `Arc::into_raw`.
unsafe extern "system" fn open_gate(launch: Handle) {
    unsafe { Arc::from_raw(launch.cast::<*const Launch>().read_unaligned()) }.open_gate();
}

extern "system" fn nothing(_: Handle) {}

/// Has pocl call a function in its turn. It is given no buffer: pocl 7 crashes on one with parts.
unsafe fn enqueue_call(
    queue: Handle,
    (function, mut argument): (NativeKernel, *const Launch),
    waits: &[Handle],
    event: *mut Handle,
) -> Result<(), i32> {
    let (data, size) = ((&raw mut argument).cast(), size_of::<Handle>());
    let (count, waits) = raw_list(waits);
    checked(unsafe {
        pocl().clEnqueueNativeKernel(
            queue,
            Some(function),
            data,
            size,
            0,
            null(),
            null(),
            count,
            waits,
            event,
        )
    })
}

unsafe fn memory_info(memory: Raw, what: u32) -> Result<usize, i32> {
    let answer = unsafe { info!(pocl(), clGetMemObjectInfo(memory.0, what)) }.value();
    answer.map_err(|_| CL_INVALID_KERNEL_ARGS)
}

type Buffers = BTreeMap<Raw, Arc<AtomicUsize>>;

/// Also returns the buffers among them.
unsafe fn arguments(kernel: &KernelRecord) -> Result<(Vec<Argument>, Buffers), i32> {
    let (mut arguments, mut buffers) = (Vec::new(), Buffers::new());
    for (index, setting) in (0..).zip(kernel.settings.lock().iter()) {
        arguments.push(match setting {
            Some(Setting::Memory(pipe)) if kernel.is_pipe(index) => {
                Argument::Pipe(pipes::backlog_of(pipe.0))
            }
            _ if kernel.is_pipe(index) => Argument::Pipe(None),
            None => return Err(CL_INVALID_KERNEL_ARGS),
            Some(Setting::Value(bytes)) => Argument::Value(bytes.clone()),
            Some(Setting::Local(size)) => Argument::Local(*size),
            Some(Setting::Memory(memory)) if memory.0.is_null() => {
                Argument::Value(vec![0; size_of::<usize>()])
            }
            Some(Setting::Memory(memory)) => unsafe {
                let start = buffers.entry(*memory).or_default().clone();
                Argument::Buffer { start, size: memory_info(*memory, CL_MEM_SIZE)? }
            },
        });
    }
    Ok((arguments, buffers))
}

fn checked(status: i32) -> Result<(), i32> {
    if status == CL_SUCCESS { Ok(()) } else { Err(status) }
}

unsafe fn launch(
    command: Command<'_>,
    earlier: &Waits,
    kernel: &KernelRecord,
    range: Range,
) -> Result<(i32, Option<Started>), i32> {
    let (api, queue) = (pocl(), command.queue);
    let (design, number) = kernel.dataflow().ok_or(CL_INVALID_KERNEL)?;
    unsafe {
        // It is running already, and a second copy would take its items.
        if design.layout.kernels[number].autorun {
            enqueue_call(queue, (nothing, null()), command.waits, command.event)?;
            return Ok((CL_SUCCESS, None));
        }
        let context = info!(api, clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT)).value::<usize>();
        let context = context.map_err(|error| error.status.0)? as Handle;
        if context != design.context() {
            return Err(CL_INVALID_CONTEXT);
        }
        let engine = design.engine().map_err(|why| {
            log::info!(target: FAULT_TARGET, "{why}");
            events::tell(context, &why);
            Status::KERNEL_FAULT.0
        })?;
        let (arguments, buffers) = arguments(kernel)?;
        let launch =
            Launch::new(engine, (number, range, arguments), earlier.lane, earlier.launches.clone());

        // The gate's reference keeps the places for the addresses, also if it never opens.
        let (kept, mut located) = (Arc::into_raw(launch.clone()), Vec::new());
        for (memory, start) in &buffers {
            let (place, mut event) = (start.as_ptr().expose_provenance() as u64, null_mut());
            checked(design.enqueue_main(queue, (place, memory.0), command.waits, &mut event))?;
            located.push(events::Held(Raw(event)));
        }
        let located: Vec<Handle> = located.iter().map(|event| event.0.0).collect();
        let (mut gate, mut status) = (null_mut(), CL_SUCCESS);
        enqueue_call(
            queue,
            (open_gate, kept),
            if located.is_empty() { command.waits } else { &located },
            &mut gate,
        )?;
        let gate = Arc::new(events::Held(Raw(gate)));
        let done = events::Held(Raw(api.clCreateUserEvent(context, &mut status)));
        checked(status)?;
        enqueue_call(queue, (nothing, null()), &[gate.0.0, done.0.0], command.event)?;

        let held: Vec<Raw> = buffers.into_keys().collect();
        for memory in &held {
            api.clRetainMemObject(memory.0);
        }
        let design = design.clone();
        // A failed event would fail pocl's later commands in ways of its own, so this always succeeds.
        *launch.on_end.lock() = Some(Box::new(move || {
            let (done, _design) = (done, design);
            for memory in held {
                pocl().clReleaseMemObject(memory.0);
            }
            pocl().clSetUserEventStatus(done.0.0, CL_COMPLETE);
        }));
        let watched = gate.clone();
        let status =
            move || events::event_info::<i32>(watched.0.0, CL_EVENT_COMMAND_EXECUTION_STATUS);
        *launch.has_lost_gate.lock() = Some(Box::new(move || status() < 0));
        engine.submit(launch.clone());
        Ok((CL_SUCCESS, Some(Started { launch, gate })))
    }
}
