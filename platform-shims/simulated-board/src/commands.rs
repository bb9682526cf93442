//! Commands. The runtime has no thread, so one that waits for another starts only in a later call.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::slice;

use parking_lot::Mutex;

use crate::pocl::pocl;
use crate::{Handle, board, profiler, programs};

const KERNEL_FUNCTION_NAME: u32 = 0x1190;
const KERNEL_CONTEXT: u32 = 0x1193;
const KERNEL_PROGRAM: u32 = 0x1194;
const EVENT_STATUS: u32 = 0x11d3;
const BANK_FLAGS: u64 = 7 << 16;
const DMA_ALIGNMENT: usize = 64;
/// Shorter transfers do without DMA in any case.
const DMA_THRESHOLD: usize = 1024;

/// A user event that stands in for a launch's wait list, and the events of that list.
static GATES: Mutex<Vec<(usize, Vec<usize>)>> = Mutex::new(Vec::new());

pub fn entries() -> [(usize, *const ()); 7] {
    [
        (14, create_buffer as _),
        (42, event_info as _),
        (46, flush as _),
        (48, read as _),
        (49, write as _),
        (59, ndrange as _),
        (60, task as _),
    ]
}

unsafe extern "C" fn create_buffer(
    context: Handle,
    flags: u64,
    size: usize,
    host: Handle,
    status: *mut i32,
) -> Handle {
    if flags & BANK_FLAGS != 0 {
        board::log(&format!("channel {}", flags >> 16));
    }
    unsafe { pocl!(14(context, flags & !BANK_FLAGS, size, host, status) -> Handle) }
}

pub fn status_of(event: usize) -> i32 {
    let mut status = 1_i32;
    unsafe { pocl!(42(event, EVENT_STATUS, 4_usize, &raw mut status, null_mut::<usize>()) -> i32) };
    status
}

/// Opens the gates whose events have ended, however they ended. Returns whether any is left.
fn advance() -> bool {
    let has_ended = |event: &usize| status_of(*event) <= 0;
    let mut gates = GATES.lock();
    for (gate, events) in gates.extract_if(.., |(_, events)| events.iter().all(has_ended)) {
        unsafe { pocl!(85(gate, 0_i32) -> i32) };
        for event in events.into_iter().chain([gate]) {
            unsafe { pocl!(44(event) -> i32) };
        }
    }
    !gates.is_empty()
}

unsafe extern "C" fn event_info(
    event: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size: *mut usize,
) -> i32 {
    advance();
    let status = unsafe { pocl!(42(event, what, room, value, size) -> i32) };
    // A kernel's row is written before the host learns that it has ended.
    profiler::retire();
    status
}

/// Blocks until every waiting command has started.
extern "C" fn flush(_: Handle) -> i32 {
    while advance() {
        std::thread::yield_now();
    }
    0
}

unsafe fn kernel_info<T: Copy>(kernel: Handle, what: u32, mut value: T) -> T {
    unsafe { pocl!(39(kernel, what, size_of::<T>(), &raw mut value, null_mut::<usize>()) -> i32) };
    value
}

unsafe extern "C" fn task(
    queue: Handle,
    kernel: Handle,
    count: u32,
    waits: *const usize,
    event: *mut Handle,
) -> i32 {
    board::log("task");
    unsafe { launch(queue, kernel, (1, &1, &1), slice_of(waits, count), event) }
}

unsafe extern "C" fn ndrange(
    queue: Handle,
    kernel: Handle,
    dimensions: u32,
    _: *const usize,
    global: *const usize,
    local: *const usize,
    count: u32,
    waits: *const usize,
    event: *mut Handle,
) -> i32 {
    board::log("ndrange");
    unsafe { launch(queue, kernel, (dimensions, global, local), slice_of(waits, count), event) }
}

unsafe fn slice_of<'a>(events: *const usize, count: u32) -> &'a [usize] {
    if count == 0 { &[] } else { unsafe { slice::from_raw_parts(events, count as usize) } }
}

unsafe fn launch(
    queue: Handle,
    kernel: Handle,
    size: (u32, *const usize, *const usize),
    waits: &[usize],
    event: *mut Handle,
) -> i32 {
    advance();
    unsafe {
        let user_event =
            || pocl!(84(kernel_info(kernel, KERNEL_CONTEXT, 0_usize), null_mut::<i32>()) -> usize);
        let name = kernel_info(kernel, KERNEL_FUNCTION_NAME, [0_u8; 256]);
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
        let program = kernel_info(kernel, KERNEL_PROGRAM, null_mut());
        if !programs::prepare_launch(program) || board::has_quirk(&format!("{name}-fails")) {
            *event = user_event() as Handle;
            return pocl!(85(*event, -1_i32) -> i32);
        }
        let gate = (!waits.is_empty()).then(user_event);
        let list = gate.as_ref().map_or(null(), std::ptr::from_ref);
        let status = pocl!(59(queue, kernel, size.0, null::<usize>(), size.1, size.2, u32::from(gate.is_some()), list, event) -> i32);
        if status == 0 {
            profiler::add_launch(program, &name, *event);
        }
        for &wait in waits {
            pocl!(43(wait) -> i32);
        }
        GATES.lock().extend(gate.map(|gate| (gate, waits.to_vec())));
        status
    }
}

macro_rules! transfer {
    ($name:ident, $slot:literal) => {
        unsafe extern "C" fn $name(
            queue: Handle,
            memory: Handle,
            blocking: u32,
            offset: usize,
            size: usize,
            host: *mut c_void,
            count: u32,
            waits: Handle,
            event: Handle,
        ) -> i32 {
            advance();
            if size >= DMA_THRESHOLD && !(offset | host as usize).is_multiple_of(DMA_ALIGNMENT) {
                board::log("no DMA");
            }
            unsafe { pocl!($slot(queue, memory, blocking, offset, size, host, count, waits, event) -> i32) }
        }
    };
}

transfer!(read, 48);
transfer!(write, 49);
