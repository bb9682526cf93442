//! A test fixture: an OpenCL driver over pocl that behaves like Intel's runtime with a board.
//!
//! Its behaviours are taken from the source of that runtime. It runs the source embedded in an
//! `.aocx`, and works only for a host that calls through the platform's dispatch table.
//!
//! | variable | meaning |
//! |---|---|
//! | `SIM_BOARD_DIR` | a folder for what the boards hold, for the file `log`, and for the sensors `watts-N` and `celsius-N` |
//! | `SIM_BOARD_VARIANTS` | one variant for each board, with commas; the default is `sim_a10` |
//! | `SIM_BOARD_QUIRKS` | any of the words that [`board::has_quirk`] is asked for, with commas |
//! | `SIM_BOARD_FAIL`, `SIM_BOARD_LOSE` | see [`faults`] |

#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each call passes on what the host vouched for"
)]

mod board;
mod commands;
mod devices;
mod faults;
mod mmd;
mod pocl;
mod profiler;
mod programs;

use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::LazyLock;

type Handle = *mut c_void;

/// An ICD's objects start with the address of its dispatch table.
static PLATFORM: LazyLock<usize> = LazyLock::new(|| {
    let mut table = pocl::POCL.table.clone();
    let own = devices::entries().into_iter().chain(programs::entries()).chain(commands::entries());
    own.for_each(|(slot, function)| table[slot] = function as usize);
    Box::into_raw(Box::new(faults::over(table).leak().as_ptr())) as usize
});

unsafe extern "C" fn list_platforms(_room: u32, platforms: *mut Handle, count: *mut u32) -> i32 {
    println!("simulated board: drivers print on standard output");
    LazyLock::force(&profiler::IS_ACTIVE);
    if board::has_quirk("abort") {
        eprintln!("simulated board: giving up");
        std::process::abort();
    }
    if board::has_quirk("exit") {
        std::process::exit(0);
    }
    while board::has_quirk("hang") {
        std::thread::park();
    }
    unsafe {
        store(platforms, *PLATFORM as Handle);
        store(count, 1);
    }
    0
}

/// The entry point of an ICD.
///
/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *const () {
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let is_old = board::has_quirk("altera");
    match name.strip_suffix(if is_old { "Altera" } else { "IntelFPGA" }) {
        None if name == "clIcdGetPlatformIDsKHR" => list_platforms as *const (),
        Some("clCreateProgramWithBinaryAndProgramDevice") if !is_old => {
            programs::create_and_program as *const ()
        }
        Some("clGetProfileDataDevice") if !is_old => profiler::dump_device as *const (),
        Some("clGetProfileInfo") => profiler::dump_event as *const (),
        Some("clGetBoardExtensionFunctionAddress") => mmd::look_up as *const (),
        _ => ptr::null(),
    }
}

unsafe fn store<T>(target: *mut T, value: T) {
    if !target.is_null() {
        unsafe { target.write(value) };
    }
}

/// Answers a `clGet…Info` call with text.
unsafe fn answer(text: &str, room: usize, value: Handle, size: *mut usize) -> i32 {
    let bytes = [text.as_bytes(), &[0]].concat();
    unsafe {
        store(size, bytes.len());
        if !value.is_null() {
            value.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len().min(room));
        }
    }
    0
}
