//! Commands. The runtime has no thread, so one that waits for another starts only in a later call.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use cl_sys::*;
use parking_lot::Mutex;

use crate::pocl::pocl;
use crate::table::Table;
use crate::{Handle, board, devices, interrupts, list, memories, profiler, programs, store};

const DMA_ALIGNMENT: usize = 64;
/// Shorter transfers do without DMA in any case.
const DMA_THRESHOLD: usize = 1024;

/// A user event that stands in for a launch's wait list, and the events of that list.
static GATES: Mutex<Vec<(usize, Vec<usize>)>> = Mutex::new(Vec::new());

pub fn answer_in(table: Table) -> Table {
    table
        .clGetEventInfo(event_info)
        .clWaitForEvents(wait)
        .clFlush(flush)
        .clFinish(finish)
        .clEnqueueReadBuffer(read)
        .clEnqueueWriteBuffer(write)
        .clEnqueueCopyBuffer(copy)
        .clEnqueueNDRangeKernel(ndrange)
        .clEnqueueTask(task)
}

pub fn status_of(event: usize) -> i32 {
    let (mut status, what) = (CL_RUNNING, CL_EVENT_COMMAND_EXECUTION_STATUS);
    unsafe {
        pocl().clGetEventInfo(event as Handle, what, 4, (&raw mut status).cast(), null_mut())
    };
    status
}

/// Opens the gates whose events have ended, however they ended. Returns whether any is left.
fn advance() -> bool {
    programs::run_queued();
    let has_ended = |event: &usize| status_of(*event) <= 0;
    let mut gates = GATES.lock();
    for (gate, events) in gates.extract_if(.., |(_, events)| events.iter().all(has_ended)) {
        unsafe { pocl().clSetUserEventStatus(gate as Handle, CL_COMPLETE) };
        for event in events.into_iter().chain([gate]) {
            unsafe { pocl().clReleaseEvent(event as Handle) };
        }
    }
    !gates.is_empty()
}

unsafe extern "system" fn event_info(
    event: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size: *mut usize,
) -> i32 {
    advance();
    let status = unsafe { pocl().clGetEventInfo(event, what, room, value, size) };
    if what == CL_EVENT_COMMAND_EXECUTION_STATUS
        && let Some(state @ &mut CL_COMPLETE) = unsafe { value.cast::<i32>().as_mut() }
        && !interrupts::are_all_handled()
    {
        *state = CL_RUNNING;
    }
    // A kernel's row is written before the host learns that it has ended.
    profiler::retire();
    status
}

unsafe extern "system" fn wait(count: u32, events: *const Handle) -> i32 {
    let is_unfinished = |&event: &Handle| status_of(event as usize) > 0;
    advance();
    while unsafe { list(events, count) }.iter().any(is_unfinished) || !interrupts::are_all_handled()
    {
        std::thread::yield_now();
        advance();
    }
    profiler::retire();
    unsafe { pocl().clWaitForEvents(count, events) }
}

/// Blocks until every waiting command has started.
extern "system" fn flush(_: Handle) -> i32 {
    while advance() {
        std::thread::yield_now();
    }
    CL_SUCCESS
}

unsafe extern "system" fn finish(queue: Handle) -> i32 {
    let mut marker = null_mut();
    unsafe {
        pocl().clEnqueueMarkerWithWaitList(queue, 0, null(), &mut marker);
        wait(1, &marker);
        pocl().clReleaseEvent(marker)
    }
}

fn kernel_info<T: Copy>(kernel: Handle, what: u32, mut value: T) -> T {
    let place = (&raw mut value).cast();
    unsafe { pocl().clGetKernelInfo(kernel, what, size_of::<T>(), place, null_mut()) };
    value
}

pub fn name_of(kernel: Handle) -> String {
    let name = kernel_info(kernel, CL_KERNEL_FUNCTION_NAME, [0_u8; 256]);
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

unsafe extern "system" fn task(
    queue: Handle,
    kernel: Handle,
    count: u32,
    waits: *const Handle,
    event: *mut Handle,
) -> i32 {
    board::log("task");
    unsafe { launch(queue, kernel, (1, &1, &1), list(waits, count), event) }
}

unsafe extern "system" fn ndrange(
    queue: Handle,
    kernel: Handle,
    dimensions: u32,
    _: *const usize,
    global: *const usize,
    local: *const usize,
    count: u32,
    waits: *const Handle,
    event: *mut Handle,
) -> i32 {
    board::log("ndrange");
    unsafe { launch(queue, kernel, (dimensions, global, local), list(waits, count), event) }
}

/// Gives the host a new event, if it wants one.
unsafe fn hand_out(made: Handle, event: *mut Handle) {
    unsafe {
        store(event, made);
        if event.is_null() {
            pocl().clReleaseEvent(made);
        }
    }
}

unsafe fn launch(
    queue: Handle,
    kernel: Handle,
    (dimensions, global, local): (u32, *const usize, *const usize),
    waits: &[Handle],
    event: *mut Handle,
) -> i32 {
    advance();
    let (name, board) = (name_of(kernel), devices::board_of(queue));
    let [context, program] =
        [CL_KERNEL_CONTEXT, CL_KERNEL_PROGRAM].map(|what| kernel_info(kernel, what, null_mut()));
    let placed = memories::prepare_launch(kernel);
    if placed != CL_SUCCESS {
        return placed;
    }
    unsafe {
        let user_event = || pocl().clCreateUserEvent(context, null_mut());
        if !programs::prepare_launch(program, board) || board::has_quirk(&format!("{name}-fails")) {
            let failed = user_event();
            pocl().clSetUserEventStatus(failed, -1);
            hand_out(failed, event);
            return CL_SUCCESS;
        }
        let (gate, mut made) = ((!waits.is_empty()).then(user_event), null_mut());
        let (count, gates) =
            (gate.is_some().into(), gate.as_ref().map_or(null(), std::ptr::from_ref));
        let status = pocl().clEnqueueNDRangeKernel(
            queue,
            kernel,
            dimensions,
            null(),
            global,
            local,
            count,
            gates,
            &mut made,
        );
        if status == CL_SUCCESS {
            interrupts::raise(board);
            profiler::add_launch(program, &name, made);
            hand_out(made, event);
        }
        for &wait in waits {
            pocl().clRetainEvent(wait);
        }
        let waits = waits.iter().map(|&wait| wait as usize).collect();
        GATES.lock().extend(gate.map(|gate| (gate as usize, waits)));
        status
    }
}

macro_rules! transfer {
    ($name:ident, $call:ident, $host:ty) => {
        unsafe extern "system" fn $name(
            queue: Handle,
            memory: Handle,
            blocking: u32,
            offset: usize,
            size: usize,
            host: $host,
            count: u32,
            waits: *const Handle,
            event: *mut Handle,
        ) -> i32 {
            advance();
            if size >= DMA_THRESHOLD && !(offset | host as usize).is_multiple_of(DMA_ALIGNMENT) {
                board::log("no DMA");
            }
            let (mut status, mut made) = (memories::prepare_transfer(memory), null_mut());
            unsafe {
                if status == CL_SUCCESS {
                    // pocl's own wait would open no gate.
                    status =
                        pocl().$call(queue, memory, 0, offset, size, host, count, waits, &mut made);
                }
                if status == CL_SUCCESS {
                    status = if blocking == 0 { status } else { wait(1, &made) };
                    hand_out(made, event);
                }
            }
            status
        }
    };
}

transfer!(read, clEnqueueReadBuffer, *mut u8);
transfer!(write, clEnqueueWriteBuffer, *const u8);

unsafe extern "system" fn copy(
    queue: Handle,
    from: Handle,
    to: Handle,
    from_offset: usize,
    to_offset: usize,
    size: usize,
    count: u32,
    waits: *const Handle,
    event: *mut Handle,
) -> i32 {
    match memories::prepare_transfer(from).min(memories::prepare_transfer(to)) {
        CL_SUCCESS => unsafe {
            pocl().clEnqueueCopyBuffer(
                queue,
                from,
                to,
                from_offset,
                to_offset,
                size,
                count,
                waits,
                event,
            )
        },
        failure => failure,
    }
}
