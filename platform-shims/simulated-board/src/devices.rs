//! The platform, its devices and their contexts. A device's handle is its number plus one.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_void};
use std::ptr::{null, null_mut};

use parking_lot::Mutex;

use crate::pocl::{self, pocl};
use crate::{Handle, answer, board, profiler, store};

type Notify = Option<unsafe extern "C" fn(*const c_char, *const c_void, usize, Handle)>;

const PLATFORM_VERSION: u32 = 0x901;
const PLATFORM_NAME: u32 = 0x902;
const DEVICE_NAME: u32 = 0x102b;
const DEVICE_VERSION: u32 = 0x102f;
const DEVICE_BUILT_IN_KERNELS: u32 = 0x103f;
const DEVICE_TEMPERATURE: u32 = 0x40f3;

#[derive(Clone, Copy)]
struct Context {
    board: usize,
    notify: Notify,
    data: usize,
}

static CONTEXTS: Mutex<BTreeMap<usize, Context>> = Mutex::new(BTreeMap::new());

pub fn entries() -> [(usize, *const ()); 6] {
    [
        (1, platform_info as _),
        (2, list_devices as _),
        (3, device_info as _),
        (4, create_context as _),
        (7, release_context as _),
        (9, create_queue as _),
    ]
}

pub fn board_of(context: Handle) -> usize {
    CONTEXTS.lock()[&(context as usize)].board
}

/// Asking a board with no context opens it, which resets its kernels.
pub fn open_unless_open(board: usize) {
    if CONTEXTS.lock().values().all(|context| context.board != board) {
        board::log(&format!("open {board}"));
    }
}

/// The reason for an error goes only to the context's callback.
pub fn tell(context: Handle, message: &str) {
    let Context { notify, data, .. } = CONTEXTS.lock()[&(context as usize)];
    let message = CString::new(message).unwrap_or_default();
    notify.inspect(|notify| unsafe { notify(message.as_ptr(), null(), 0, data as Handle) });
}

unsafe extern "C" fn platform_info(
    _: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size: *mut usize,
) -> i32 {
    let (name, release) = if board::has_quirk("altera") {
        ("Altera SDK for OpenCL", "14.1")
    } else {
        ("Intel(R) FPGA SDK for OpenCL(TM)", "2024.2")
    };
    let text = match what {
        PLATFORM_NAME => name.into(),
        PLATFORM_VERSION => format!("OpenCL 1.0 {name}, Version {release}"),
        _ => String::new(),
    };
    unsafe { answer(&text, room, value, size) }
}

unsafe extern "C" fn list_devices(
    _: Handle,
    _: u64,
    room: u32,
    devices: *mut usize,
    count: *mut u32,
) -> i32 {
    if board::has_quirk("cannot-list") {
        return -6;
    }
    let boards = board::variants().len();
    unsafe {
        (0..boards.min(room as usize)).for_each(|board| devices.add(board).write(board + 1));
        store(count, boards as u32);
    }
    0
}

unsafe extern "C" fn device_info(
    device: usize,
    what: u32,
    room: usize,
    value: Handle,
    size: *mut usize,
) -> i32 {
    let board = device - 1;
    if [DEVICE_NAME, DEVICE_TEMPERATURE].contains(&what) {
        open_unless_open(board);
    }
    let text = match what {
        DEVICE_NAME if board::has_quirk("pac") => {
            format!("{} : Simulated board (pac_ee0000{board})", board::variants()[board])
        }
        DEVICE_NAME => format!("{} : Simulated board (aclsim{board})", board::variants()[board]),
        DEVICE_VERSION => "OpenCL 1.0".into(),
        DEVICE_BUILT_IN_KERNELS => board::held(board).kernels,
        _ => return unsafe { pocl!(3(pocl::device(), what, room, value, size) -> i32) },
    };
    unsafe { answer(&text, room, value, size) }
}

unsafe extern "C" fn create_context(
    _: Handle,
    _: u32,
    devices: *const usize,
    notify: Notify,
    data: usize,
    status: *mut i32,
) -> Handle {
    let (board, none) = (unsafe { *devices } - 1, null_mut::<c_void>());
    board::log(&format!("open {board}"));
    if board::has_quirk("crash-on-open") {
        std::process::abort();
    }
    profiler::open_dump();
    let context = unsafe { pocl!(4(none, 1_u32, &pocl::device(), none, none, status) -> Handle) };
    CONTEXTS.lock().insert(context as usize, Context { board, notify, data });
    context
}

unsafe extern "C" fn release_context(context: Handle) -> i32 {
    board::log(&format!("close {}", board_of(context)));
    CONTEXTS.lock().remove(&(context as usize));
    unsafe { pocl!(7(context) -> i32) }
}

unsafe extern "C" fn create_queue(
    context: Handle,
    _: usize,
    properties: u64,
    status: *mut i32,
) -> Handle {
    unsafe { pocl!(9(context, pocl::device(), properties, status) -> Handle) }
}
