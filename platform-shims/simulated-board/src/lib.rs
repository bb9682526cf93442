//! A test fixture: an OpenCL driver over pocl that behaves like Intel's runtime with a board.
//!
//! Its behaviours are taken from the source of that runtime, and from the 17.1 and 18.1 releases
//! for Arm. It runs the source embedded in an `.aocx`, and is an ICD that any loader can use.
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
mod interrupts;
mod memories;
mod mmd;
mod pocl;
mod profiler;
mod programs;
mod table;

use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::LazyLock;

use fpgart_opencl::api::Handle;

static PLATFORM: LazyLock<usize> = LazyLock::new(|| table::object(0) as usize);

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
    if board::has_quirk("18.1") {
        devices::open_for_good();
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
    let is_altera = board::has_quirk("altera");
    match name.strip_suffix(if is_altera { "Altera" } else { "IntelFPGA" }) {
        None if name == "clIcdGetPlatformIDsKHR" => list_platforms as *const (),
        None if name == "clGetPlatformInfo" => devices::platform_info as *const (),
        None if name == "clCreateBufferWithPropertiesINTEL" && !board::is_old() => {
            memories::create_with_properties as *const ()
        }
        Some("clCreateProgramWithBinaryAndProgramDevice") if !board::is_old() => {
            programs::create_and_program as *const ()
        }
        Some("clGetProfileDataDevice") if !is_altera => profiler::dump_device as *const (),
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

/// Answers a `clGet…Info` call.
unsafe fn answer(bytes: &[u8], room: usize, value: Handle, size: *mut usize) -> i32 {
    unsafe {
        store(size, bytes.len());
        if !value.is_null() {
            value.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len().min(room));
        }
    }
    0
}

fn text(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0]].concat()
}

/// # Safety
/// `start` has `count` items.
unsafe fn list<'a, T>(start: *const T, count: u32) -> &'a [T] {
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count as usize) } }
}
