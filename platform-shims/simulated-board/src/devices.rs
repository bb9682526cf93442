//! The platform, its devices and their contexts.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use cl_sys::*;
use fpgart_opencl::api::Notify;
use parking_lot::Mutex;

use crate::pocl::{self, pocl};
use crate::table::{self, Table};
use crate::{Handle, PLATFORM, answer, board, interrupts, list, mmd, profiler, store, text};

const CL_PLATFORM_ICD_SUFFIX_KHR: u32 = 0x920;
const CL_DEVICE_CORE_TEMPERATURE_INTELFPGA: u32 = 0x40f3;

#[derive(Clone)]
struct Context {
    boards: Vec<usize>,
    notify: Option<Notify>,
    data: usize,
    /// The host's.
    references: u32,
}

static DEVICES: LazyLock<Vec<usize>> = LazyLock::new(|| {
    (0..board::variants().len()).map(|number| table::object(number) as usize).collect()
});
static CONTEXTS: Mutex<BTreeMap<usize, Context>> = Mutex::new(BTreeMap::new());
static IS_OPEN_FOR_GOOD: AtomicBool = AtomicBool::new(false);
/// The board of each queue.
static QUEUES: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

pub fn answer_in(table: Table) -> Table {
    extern "system" fn root_device(_: Handle) -> i32 {
        CL_SUCCESS
    }
    table
        .clGetPlatformInfo(platform_info)
        .clGetDeviceIDs(list_devices)
        .clGetDeviceInfo(device_info)
        .clRetainDevice(root_device)
        .clReleaseDevice(root_device)
        .clCreateContext(create_context)
        .clCreateContextFromType(context_from_type)
        .clRetainContext(retain_context)
        .clReleaseContext(release_context)
        .clGetContextInfo(context_info)
        .clCreateCommandQueue(create_queue)
        .clGetCommandQueueInfo(queue_info)
}

pub fn number_of(device: Handle) -> usize {
    unsafe { device.cast::<usize>().add(1).read() }
}

pub fn board_of(queue: Handle) -> usize {
    QUEUES.lock()[&(queue as usize)]
}

/// As the answer to a query.
pub fn handles(boards: &[usize]) -> Vec<u8> {
    boards.iter().flat_map(|&board| DEVICES[board].to_ne_bytes()).collect()
}

fn is_open(board: usize) -> bool {
    IS_OPEN_FOR_GOOD.load(Ordering::Relaxed)
        || CONTEXTS.lock().values().any(|context| context.boards.contains(&board))
}

/// 18.1 opens every board as it starts, and never closes one. The kernel module counts each file.
pub fn open_for_good() {
    for board in 0..DEVICES.len() {
        open_unless_open(board);
        if let Ok(file) = File::open(board::file(&format!("dev/acl{board}"))) {
            std::mem::forget(file);
            let references = board::file("sys/module/aclsoc_drv/refcnt");
            fs::write(references, (board + 1).to_string()).expect("the module is there");
        }
    }
    IS_OPEN_FOR_GOOD.store(true, Ordering::Relaxed);
}

/// Asking a board with no context opens it, which resets its kernels.
pub fn open_unless_open(board: usize) {
    if !is_open(board) {
        board::log(&format!("open {board}"));
        interrupts::claim(board);
    }
}

/// The reason for an error goes only to the context's callback.
pub fn tell(context: Handle, message: &str) {
    let Context { notify, data, .. } = CONTEXTS.lock()[&(context as usize)];
    let message = CString::new(message).unwrap_or_default();
    notify.inspect(|notify| notify(message.as_ptr(), null(), 0, data as Handle));
}

pub unsafe extern "system" fn platform_info(
    _: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size: *mut usize,
) -> i32 {
    const INTEL: &str = "Intel(R) FPGA SDK for OpenCL(TM)";
    let (name, release) = match () {
        () if board::has_quirk("altera") => ("Altera SDK for OpenCL", "14.1"),
        () if board::has_quirk("18.1") => (INTEL, "18.1"),
        () => (INTEL, "2024.2"),
    };
    let reply = match what {
        CL_PLATFORM_NAME => name,
        CL_PLATFORM_VERSION => &format!("OpenCL 1.0 {name}, Version {release}"),
        CL_PLATFORM_EXTENSIONS => "cl_khr_icd",
        CL_PLATFORM_ICD_SUFFIX_KHR => "IntelFPGA",
        _ => "",
    };
    unsafe { answer(&text(reply), room, value, size) }
}

unsafe extern "system" fn list_devices(
    _: Handle,
    kind: u64,
    room: u32,
    devices: *mut Handle,
    count: *mut u32,
) -> i32 {
    if board::has_quirk("cannot-list") {
        return CL_OUT_OF_HOST_MEMORY;
    }
    let has_boards = *mmd::IS_FOUND || !board::has_quirk("needs-mmd");
    if !has_boards || kind & (CL_DEVICE_TYPE_ACCELERATOR | CL_DEVICE_TYPE_DEFAULT) == 0 {
        return CL_DEVICE_NOT_FOUND;
    }
    for (board, &device) in DEVICES.iter().enumerate().take(room as usize) {
        unsafe { devices.add(board).write(device as Handle) };
    }
    unsafe { store(count, DEVICES.len() as u32) };
    CL_SUCCESS
}

unsafe extern "system" fn device_info(
    device: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size: *mut usize,
) -> i32 {
    let board = number_of(device);
    if [CL_DEVICE_NAME, CL_DEVICE_CORE_TEMPERATURE_INTELFPGA].contains(&what) {
        open_unless_open(board);
    }
    let reply = match what {
        CL_DEVICE_NAME => {
            let maker = ["pac", "ofs"].into_iter().find(|maker| board::has_quirk(maker));
            let stem = maker.map_or("aclsim".into(), |maker| format!("{maker}_ee0000"));
            text(&format!("{} : Simulated board ({stem}{board})", board::variants()[board]))
        }
        CL_DEVICE_VERSION => text("OpenCL 1.0"),
        CL_DEVICE_TYPE => CL_DEVICE_TYPE_ACCELERATOR.to_ne_bytes().into(),
        CL_DEVICE_PLATFORM => PLATFORM.to_ne_bytes().into(),
        CL_DEVICE_BUILT_IN_KERNELS if board::has_quirk("18.1") => text(""),
        CL_DEVICE_BUILT_IN_KERNELS => text(&board::held(board).kernels),
        _ => return unsafe { pocl().clGetDeviceInfo(pocl::device(), what, room, value, size) },
    };
    unsafe { answer(&reply, room, value, size) }
}

unsafe extern "system" fn create_context(
    _: *const isize,
    count: u32,
    devices: *const Handle,
    notify: Option<Notify>,
    data: Handle,
    status: *mut i32,
) -> Handle {
    let boards: Vec<_> = unsafe { list(devices, count) }.iter().copied().map(number_of).collect();
    boards.iter().copied().for_each(open_unless_open);
    if board::has_quirk("crash-on-open") {
        std::process::abort();
    }
    profiler::open_dump();
    let context =
        unsafe { pocl().clCreateContext(null(), 1, &pocl::device(), None, null_mut(), status) };
    let data = data as usize;
    CONTEXTS.lock().insert(context as usize, Context { boards, notify, data, references: 1 });
    context
}

unsafe extern "system" fn context_from_type(
    properties: *const isize,
    _: u64,
    notify: Option<Notify>,
    data: Handle,
    status: *mut i32,
) -> Handle {
    let (count, devices) = (DEVICES.len() as u32, DEVICES.as_ptr().cast());
    unsafe { create_context(properties, count, devices, notify, data, status) }
}

unsafe extern "system" fn retain_context(context: Handle) -> i32 {
    CONTEXTS.lock().entry(context as usize).and_modify(|context| context.references += 1);
    unsafe { pocl().clRetainContext(context) }
}

unsafe extern "system" fn release_context(context: Handle) -> i32 {
    let mut contexts = CONTEXTS.lock();
    contexts.entry(context as usize).and_modify(|context| context.references -= 1);
    let boards = contexts[&(context as usize)].boards.clone();
    contexts.retain(|_, context| context.references > 0);
    drop(contexts);
    for board in boards.into_iter().filter(|&board| !is_open(board)) {
        board::log(&format!("close {board}"));
    }
    unsafe { pocl().clReleaseContext(context) }
}

unsafe extern "system" fn context_info(
    context: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size: *mut usize,
) -> i32 {
    let boards = CONTEXTS.lock()[&(context as usize)].boards.clone();
    let reply = match what {
        CL_CONTEXT_DEVICES => handles(&boards),
        CL_CONTEXT_NUM_DEVICES => (boards.len() as u32).to_ne_bytes().into(),
        _ => return unsafe { pocl().clGetContextInfo(context, what, room, value, size) },
    };
    unsafe { answer(&reply, room, value, size) }
}

unsafe extern "system" fn create_queue(
    context: Handle,
    device: Handle,
    properties: u64,
    status: *mut i32,
) -> Handle {
    let queue = unsafe { pocl().clCreateCommandQueue(context, pocl::device(), properties, status) };
    QUEUES.lock().insert(queue as usize, number_of(device));
    queue
}

unsafe extern "system" fn queue_info(
    queue: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size: *mut usize,
) -> i32 {
    match what {
        CL_QUEUE_DEVICE => unsafe { answer(&handles(&[board_of(queue)]), room, value, size) },
        _ => unsafe { pocl().clGetCommandQueueInfo(queue, what, room, value, size) },
    }
}
