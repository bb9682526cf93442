//! Programs, and when the runtime programs a board with one.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::ptr::{null, null_mut};
use std::{env, mem, slice};

use cl_sys::*;
use fpgart_opencl::api::Callback;
use object::{Object, ObjectSection};
use parking_lot::Mutex;

use crate::board::{self, Image};
use crate::devices::{self, tell};
use crate::pocl::{self, pocl};
use crate::table::{self, Table};
use crate::{Handle, answer, list, memories, profiler, store, text};

#[derive(Clone)]
struct Program {
    boards: Vec<usize>,
    image: Image,
    references: u32,
}

struct Programs {
    /// By handle.
    live: BTreeMap<usize, Program>,
    /// By board: the program that the runtime last tried, and takes the board to hold.
    last_tried: BTreeMap<usize, usize>,
    /// Commands that program a board with one of these, and then release it.
    queued: Vec<usize>,
}

static PROGRAMS: Mutex<Programs> =
    Mutex::new(Programs { live: BTreeMap::new(), last_tried: BTreeMap::new(), queued: Vec::new() });

pub fn answer_in(table: Table) -> Table {
    table
        .clCreateProgramWithSource(create_from_source)
        .clCreateProgramWithBinary(create_from_binary)
        .clRetainProgram(retain)
        .clReleaseProgram(release)
        .clBuildProgram(build)
        .clGetProgramInfo(program_info)
        .clGetProgramBuildInfo(build_info)
        .clCreateKernel(create_kernel)
        .clGetKernelWorkGroupInfo(work_group_info)
}

fn runs_what_it_holds() -> bool {
    env::var("CL_CONTEXT_COMPILER_MODE_INTELFPGA").as_deref() == Ok("3")
}

/// 18.1 cannot read a board's hash.
fn is_known_to_hold(board: usize, image: &Image) -> bool {
    board::held(board) == *image && !board::has_quirk("18.1")
}

fn live(program: Handle) -> Option<Program> {
    PROGRAMS.lock().live.get(&(program as usize)).cloned()
}

unsafe extern "system" fn create_from_source(
    _: Handle,
    _: u32,
    _: *const *const u8,
    _: *const usize,
    status: *mut i32,
) -> Handle {
    unsafe { store(status, CL_COMPILER_NOT_AVAILABLE) };
    null_mut()
}

/// Every board gets the first binary. The result is null on a failure.
unsafe fn create(context: Handle, devices: &[Handle], binary: &[u8], status: *mut i32) -> Handle {
    let package = object::read::elf::ElfFile32::<object::LittleEndian>::parse(binary).ok();
    let section = |name| {
        let data = package.as_ref()?.section_by_name(name)?.data().ok()?;
        Some(String::from_utf8_lossy(data).into_owned())
    };
    let boards: Vec<usize> = devices.iter().copied().map(devices::number_of).collect();
    let fault = match section(".acl.board") {
        _ if board::has_quirk("other-memories") => {
            Some("The memory layout differs from the board's.")
        }
        Some(variant) if boards.iter().all(|&board| variant == board::variants()[board]) => None,
        _ => Some("The file is for another variant."),
    };
    // The second is for a file that is to keep its source from the host.
    let source = section(".acl.source.0").or(section(".acl.simulated"));
    let (None, Some(source)) = (fault, source) else {
        tell(context, fault.unwrap_or("The file has no source to run."));
        unsafe { store(status, CL_INVALID_BINARY) };
        return null_mut();
    };
    let mut names = [0_u8; 4096];
    let program = unsafe {
        let program =
            pocl().clCreateProgramWithSource(context, 1, &source.as_ptr(), &source.len(), status);
        pocl().clBuildProgram(program, 1, &pocl::device(), null(), None, null_mut());
        let (room, place) = (names.len(), names.as_mut_ptr().cast());
        pocl().clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, room, place, null_mut());
        table::adopt(program);
        program
    };
    let kernels = String::from_utf8_lossy(&names).trim_end_matches('\0').to_owned();
    let image = Image { hash: section(".acl.rand_hash").unwrap_or_default(), kernels };
    profiler::add_program(program, boards[0], &section(".acl.profiler.xml").unwrap_or_default());
    memories::describe(&section(".acl.sim_memories").unwrap_or_default());
    PROGRAMS.lock().live.insert(program as usize, Program { boards, image, references: 1 });
    program
}

/// Programs each board on which nothing has been tried, and throws the result away.
fn program_eagerly(program: Handle, compares: bool) {
    let is_lazy = env::var("AOCL_EAGERLY_LOAD_FIRST_BINARY").as_deref() == Ok("0");
    let Some(Program { boards, image, .. }) = live(program).filter(|_| !is_lazy) else { return };
    let last_tried = &mut PROGRAMS.lock().last_tried;
    for board in boards {
        last_tried.entry(board).or_insert_with(|| {
            if !(runs_what_it_holds() || compares && is_known_to_hold(board, &image)) {
                board::program(board, &image);
            }
            program as usize
        });
    }
}

unsafe extern "system" fn create_from_binary(
    context: Handle,
    count: u32,
    devices: *const Handle,
    size: *const usize,
    binary: *const *const u8,
    _: *mut i32,
    status: *mut i32,
) -> Handle {
    let program = unsafe {
        create(context, list(devices, count), slice::from_raw_parts(*binary, *size), status)
    };
    program_eagerly(program, true);
    program
}

/// Programs the board at once, and leaves a command queued that does so again. That command
/// releases the program, which nothing has retained for it.
pub unsafe extern "system" fn create_and_program(
    context: Handle,
    count: u32,
    devices: *const Handle,
    size: *const usize,
    binary: *const *const u8,
    _: *mut i32,
    status: *mut i32,
) -> Handle {
    let program = unsafe {
        create(context, list(devices, count), slice::from_raw_parts(*binary, *size), status)
    };
    let Some(Program { boards, image, .. }) = live(program) else { return null_mut() };
    PROGRAMS.lock().queued.push(program as usize);
    if board::program(boards[0], &image) {
        return program;
    }
    tell(context, "Programming the board failed.");
    unsafe { store(status, CL_DEVICE_NOT_AVAILABLE) };
    null_mut()
}

pub fn run_queued() {
    let queued = mem::take(&mut PROGRAMS.lock().queued);
    for program in queued {
        let Some(Program { boards, image, .. }) = live(program as Handle) else { continue };
        PROGRAMS.lock().last_tried.insert(boards[0], program);
        board::program(boards[0], &image);
        unsafe { release(program as Handle) };
    }
}

/// Programs the board if the runtime takes it to hold another build. Returns whether the launch goes on.
pub fn prepare_launch(program: Handle, board: usize) -> bool {
    let Some(Program { image, .. }) = live(program) else { return false };
    let mut programs = PROGRAMS.lock();
    let is_believed = match programs.last_tried.insert(board, program as usize) {
        Some(tried) => programs.live[&tried].image == image,
        None => is_known_to_hold(board, &image),
    };
    if !is_believed && !runs_what_it_holds() {
        return board::program(board, &image);
    }
    if board::held(board) != image {
        board::log("ran the previous design");
    }
    true
}

unsafe extern "system" fn retain(program: Handle) -> i32 {
    PROGRAMS.lock().live.entry(program as usize).and_modify(|program| program.references += 1);
    unsafe { pocl().clRetainProgram(program) }
}

unsafe extern "system" fn release(program: Handle) -> i32 {
    let Programs { live, last_tried, .. } = &mut *PROGRAMS.lock();
    let Some(known) = live.get_mut(&(program as usize)) else { return CL_INVALID_PROGRAM };
    known.references -= 1;
    live.retain(|_, program| program.references > 0);
    last_tried.retain(|_, tried| live.contains_key(tried));
    unsafe { pocl().clReleaseProgram(program) }
}

unsafe extern "system" fn build(
    program: Handle,
    _: u32,
    _: *const Handle,
    _: *const c_char,
    notify: Option<Callback>,
    data: Handle,
) -> i32 {
    if live(program).is_none() {
        return CL_INVALID_PROGRAM;
    }
    program_eagerly(program, false);
    notify.inspect(|notify| unsafe { notify(program, data) });
    CL_SUCCESS
}

unsafe extern "system" fn program_info(
    program: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size: *mut usize,
) -> i32 {
    let Some(Program { boards, .. }) = live(program) else { return CL_INVALID_PROGRAM };
    let reply = match what {
        CL_PROGRAM_KERNEL_NAMES if runs_what_it_holds() => text(&board::held(boards[0]).kernels),
        CL_PROGRAM_DEVICES => devices::handles(&boards),
        _ => return unsafe { pocl().clGetProgramInfo(program, what, room, value, size) },
    };
    unsafe { answer(&reply, room, value, size) }
}

unsafe extern "system" fn build_info(
    program: Handle,
    _: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size: *mut usize,
) -> i32 {
    unsafe { pocl().clGetProgramBuildInfo(program, pocl::device(), what, room, value, size) }
}

unsafe extern "system" fn create_kernel(
    program: Handle,
    name: *const c_char,
    status: *mut i32,
) -> Handle {
    let kernel = unsafe { pocl().clCreateKernel(program, name, status) };
    memories::add_kernel(kernel);
    kernel
}

unsafe extern "system" fn work_group_info(
    kernel: Handle,
    _: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size: *mut usize,
) -> i32 {
    unsafe { pocl().clGetKernelWorkGroupInfo(kernel, pocl::device(), what, room, value, size) }
}
