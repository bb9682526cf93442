//! The dispatch table for a host that opens a board itself, from whichever thread.
//!
//! One case escapes the board's thread. A launch that swaps programs, and first waits for other
//! commands, programs the board on whichever of the host's threads next calls the runtime.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on what the host vouched for")]

use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use cl_sys::CL_KERNEL_PROGRAM;
use fpgart_opencl::api::{Api, Handle, Notify};
use fpgart_opencl::board_thread;
use fpgart_opencl::layer::{Command, Layer, Table};

static BELOW: OnceLock<Api> = OnceLock::new();
/// The program of the latest launch.
static LAUNCHED: AtomicPtr<std::ffi::c_void> = AtomicPtr::new(null_mut());

struct Board;

/// A call's arguments or its result.
struct Sent<T>(T);

// SAFETY: OpenCL objects belong to no thread, and the host's own waits for the call.
unsafe impl<T> Send for Sent<T> {}

fn on_board_thread<T>(call: impl FnOnce() -> T) -> T {
    let call = Sent(call);
    let job = move || {
        // Naming it whole keeps the closure from capturing only its field.
        let call = call;
        Sent(call.0())
    };
    board_thread::run(job).0
}

impl Layer for Board {
    fn below() -> Api {
        *BELOW.wait()
    }

    /// A launch from another program than the last one programs the board.
    unsafe fn command(command: Command<'_>, enqueue: impl FnOnce(*mut Handle) -> i32) -> i32 {
        let is_swap = command.kernel.is_some_and(|kernel| {
            let mut program: Handle = null_mut();
            let (room, value) = (size_of::<Handle>(), (&raw mut program).cast());
            unsafe {
                Self::below().clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, room, value, null_mut())
            };
            LAUNCHED.swap(program, Ordering::Relaxed) != program
        });
        if is_swap { on_board_thread(|| enqueue(command.event)) } else { enqueue(command.event) }
    }
}

/// Passes every call on, and those that may open or program a board to the board thread.
pub(in crate::driver) fn over(below: Api) -> Api {
    static TABLE: OnceLock<Api> = OnceLock::new();
    // A host gets one platform, that of the first device.
    if BELOW.get_or_init(|| below).0 != below.0 {
        return below;
    }
    *TABLE.get_or_init(|| {
        let table = Table::over::<Board>().clCreateContext(create_context);
        table.clCreateProgramWithBinary(create_program).finish()
    })
}

unsafe extern "system" fn create_context(
    properties: *const isize,
    count: u32,
    devices: *const Handle,
    notify: Option<Notify>,
    data: Handle,
    status: *mut i32,
) -> Handle {
    on_board_thread(|| unsafe {
        Board::below().clCreateContext(properties, count, devices, notify, data, status)
    })
}

unsafe extern "system" fn create_program(
    context: Handle,
    count: u32,
    devices: *const Handle,
    sizes: *const usize,
    binaries: *const *const u8,
    statuses: *mut i32,
    status: *mut i32,
) -> Handle {
    // The new program may get the address of that one.
    LAUNCHED.store(null_mut(), Ordering::Relaxed);
    on_board_thread(|| unsafe {
        Board::below()
            .clCreateProgramWithBinary(context, count, devices, sizes, binaries, statuses, status)
    })
}
