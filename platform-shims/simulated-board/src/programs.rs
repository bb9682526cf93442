//! Programs, and when the runtime programs a board with one.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::{env, slice};

use object::{Object, ObjectSection};
use parking_lot::Mutex;

use crate::board::{self, Image};
use crate::devices::{board_of, tell};
use crate::pocl::{self, pocl};
use crate::{Handle, answer, profiler, store};

const PROGRAM_KERNEL_NAMES: u32 = 0x1168;

#[derive(Default)]
struct Programs {
    /// By handle: the board, the build, and the host's references.
    live: BTreeMap<usize, (usize, Image, u32)>,
    /// By board: the program that the runtime last tried, and takes the board to hold.
    last_tried: BTreeMap<usize, usize>,
}

static PROGRAMS: Mutex<Programs> =
    Mutex::new(Programs { live: BTreeMap::new(), last_tried: BTreeMap::new() });

pub fn entries() -> [(usize, *const ()); 6] {
    [
        (26, create_from_source as _),
        (27, create_from_binary as _),
        (28, retain as _),
        (29, release as _),
        (30, build as _),
        (32, program_info as _),
    ]
}

fn runs_what_it_holds() -> bool {
    env::var("CL_CONTEXT_COMPILER_MODE_INTELFPGA").as_deref() == Ok("3")
}

unsafe extern "C" fn create_from_source(
    _: Handle,
    _: u32,
    _: Handle,
    _: Handle,
    status: *mut i32,
) -> Handle {
    unsafe { store(status, -3) };
    null_mut()
}

unsafe fn create(
    context: Handle,
    binary: &[u8],
    status: *mut i32,
) -> Option<(Handle, usize, Image)> {
    let package = object::read::elf::ElfFile32::<object::LittleEndian>::parse(binary).ok();
    let section = |name| {
        Some(
            String::from_utf8_lossy(package.as_ref()?.section_by_name(name)?.data().ok()?)
                .into_owned(),
        )
    };
    let board = board_of(context);
    let fault = match section(".acl.board") {
        _ if board::has_quirk("other-memories") => {
            Some("The memory layout differs from the board's.")
        }
        Some(variant) if variant == board::variants()[board] => None,
        _ => Some("The file is for another variant."),
    };
    let (None, Some(source)) = (fault, section(".acl.source.0")) else {
        tell(context, fault.unwrap_or("The file has no source to run."));
        unsafe { store(status, -42) };
        return None;
    };
    let none = null_mut::<c_void>();
    let mut names = [0_u8; 4096];
    let program = unsafe {
        let program = pocl!(26(context, 1_u32, &source.as_ptr(), &source.len(), status) -> Handle);
        pocl!(30(program, 1_u32, &pocl::device(), none, none, none) -> i32);
        pocl!(32(program, PROGRAM_KERNEL_NAMES, names.len(), names.as_mut_ptr(), none) -> i32);
        program
    };
    let kernels = String::from_utf8_lossy(&names).trim_end_matches('\0').to_owned();
    let image = Image { hash: section(".acl.rand_hash").unwrap_or_default(), kernels };
    profiler::add_program(program, board, &section(".acl.profiler.xml").unwrap_or_default());
    PROGRAMS.lock().live.insert(program as usize, (board, image.clone(), 1));
    Some((program, board, image))
}

/// Programs the board if nothing has been tried on it, and throws the result away.
unsafe extern "C" fn create_from_binary(
    context: Handle,
    _: u32,
    _: Handle,
    size: *const usize,
    binary: *const *const u8,
    _: Handle,
    status: *mut i32,
) -> Handle {
    let created = unsafe { create(context, slice::from_raw_parts(*binary, *size), status) };
    let Some((program, board, image)) = created else { return null_mut() };
    let is_first =
        *PROGRAMS.lock().last_tried.entry(board).or_insert(program as usize) == program as usize;
    if is_first && board::held(board) != image && !runs_what_it_holds() {
        board::program(board, &image);
    }
    program
}

pub unsafe extern "C" fn create_and_program(
    context: Handle,
    _: u32,
    _: Handle,
    size: *const usize,
    binary: *const *const u8,
    _: Handle,
    status: *mut i32,
) -> Handle {
    match unsafe { create(context, slice::from_raw_parts(*binary, *size), status) } {
        Some((program, board, image)) if board::program(board, &image) => return program,
        Some(_) => {
            tell(context, "Programming the board failed.");
            unsafe { store(status, -2) };
        }
        None => {}
    }
    null_mut()
}

/// Programs the board if the runtime takes it to hold another build. Returns whether the launch goes on.
pub fn prepare_launch(program: Handle) -> bool {
    let mut programs = PROGRAMS.lock();
    let (board, image, _) = programs.live[&(program as usize)].clone();
    let tried = programs.last_tried.insert(board, program as usize);
    let believed =
        tried.map_or_else(|| board::held(board), |tried| programs.live[&tried].1.clone());
    if believed != image && !runs_what_it_holds() {
        return board::program(board, &image);
    }
    if board::held(board) != image {
        board::log("ran the previous design");
    }
    true
}

unsafe extern "C" fn retain(program: Handle) -> i32 {
    PROGRAMS.lock().live.entry(program as usize).and_modify(|(.., references)| *references += 1);
    unsafe { pocl!(28(program) -> i32) }
}

unsafe extern "C" fn release(program: Handle) -> i32 {
    let Programs { live, last_tried } = &mut *PROGRAMS.lock();
    live.entry(program as usize).and_modify(|(.., references)| *references -= 1);
    live.retain(|_, (.., references)| *references > 0);
    last_tried.retain(|_, tried| live.contains_key(tried));
    unsafe { pocl!(29(program) -> i32) }
}

extern "C" fn build(_: Handle, _: u32, _: Handle, _: Handle, _: Handle, _: Handle) -> i32 {
    0
}

unsafe extern "C" fn program_info(
    program: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size: *mut usize,
) -> i32 {
    if what == PROGRAM_KERNEL_NAMES && runs_what_it_holds() {
        let board = PROGRAMS.lock().live[&(program as usize)].0;
        return unsafe { answer(&board::held(board).kernels, room, value, size) };
    }
    unsafe { pocl!(32(program, what, room, value, size) -> i32) }
}
