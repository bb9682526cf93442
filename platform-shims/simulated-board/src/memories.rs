//! A board's memories, and when the runtime binds a buffer to one.
//!
//! A file for a board with several has the section `.acl.sim_memories`. It has a line
//! `memory NAME BYTES CHANNELS` for each, in the runtime's order, and a line
//! `location KERNEL INDEX NAME` for each `buffer_location`. The data itself is always pocl's.

use std::collections::BTreeMap;
use std::ffi::c_void;

use cl_sys::*;
use parking_lot::Mutex;

use crate::pocl::pocl;
use crate::table::{self, Table};
use crate::{Handle, board, commands, store};

const CHANNEL_SHIFT: u32 = 16;
const CHANNEL_FLAGS: u64 = 7 << CHANNEL_SHIFT;
const CL_MEM_HETEROGENEOUS_INTELFPGA: u64 = 1 << 19;
const CL_MEM_ALLOC_BUFFER_LOCATION_INTEL: u64 = 0x419e;
/// The first memory starts at address 0, which is never handed out.
const NULL_BYTES: usize = 1024;

struct Memory {
    name: String,
    room: usize,
    channels: u64,
}

struct Buffer {
    size: usize,
    flags: u64,
    /// Where it is, or until it is bound, where it is to go.
    memory: Option<usize>,
    is_bound: bool,
    references: u32,
}

struct State {
    memories: Vec<Memory>,
    /// By kernel name and argument.
    locations: BTreeMap<(String, u32), usize>,
    buffers: BTreeMap<usize, Buffer>,
    /// By kernel handle and argument: the buffer, and the memory that it must be in.
    arguments: BTreeMap<(usize, u32), (usize, usize)>,
}

static STATE: Mutex<State> = Mutex::new(State {
    memories: Vec::new(),
    locations: BTreeMap::new(),
    buffers: BTreeMap::new(),
    arguments: BTreeMap::new(),
});

pub fn answer_in(table: Table) -> Table {
    table
        .clCreateBuffer(create)
        .clRetainMemObject(retain)
        .clReleaseMemObject(release)
        .clSetKernelArg(set_arg)
}

pub fn describe(section: &str) {
    let State { memories, locations, arguments, .. } = &mut *STATE.lock();
    (*memories, *locations, *arguments) = Default::default();
    for line in section.lines() {
        let number = |word: &str| word.parse::<usize>().expect("a number");
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["memory", name, size, channels] => {
                let room = number(size) - if memories.is_empty() { NULL_BYTES } else { 0 };
                memories.push(Memory {
                    name: name.into(),
                    room,
                    channels: number(channels) as u64,
                });
            }
            ["location", kernel, index, name] => {
                let memory = memories.iter().position(|memory| memory.name == name);
                locations.insert((kernel.into(), number(index) as u32), memory.expect("a memory"));
            }
            _ => panic!("bad line {line}"),
        }
    }
}

impl State {
    /// Returns the status of the command that needs the buffer in that memory.
    fn place(&mut self, handle: usize, index: usize) -> i32 {
        let is_there = |buffer: &&Buffer| buffer.is_bound && buffer.memory == Some(index);
        let used: usize = self.buffers.values().filter(is_there).map(|buffer| buffer.size).sum();
        let (Some(buffer), Some(memory)) =
            (self.buffers.get_mut(&handle), self.memories.get(index))
        else {
            return CL_SUCCESS;
        };
        if is_there(&&*buffer) {
            return CL_SUCCESS;
        }
        if used + buffer.size > memory.room {
            return CL_MEM_OBJECT_ALLOCATION_FAILURE;
        }
        let channel = match (buffer.flags & CHANNEL_FLAGS) >> CHANNEL_SHIFT {
            0 => String::new(),
            channel => format!("[{}]", (channel - 1) % memory.channels),
        };
        let verb = if buffer.is_bound { "migrate" } else { "bind" };
        board::log(&format!("{verb} {} bytes to {}{channel}", buffer.size, memory.name));
        (buffer.memory, buffer.is_bound) = (Some(index), true);
        CL_SUCCESS
    }
}

/// A first transfer binds a buffer to the first memory that is large enough, full or not.
pub fn prepare_transfer(handle: Handle) -> i32 {
    let mut state = STATE.lock();
    let Some(&Buffer { size, memory, .. }) = state.buffers.get(&(handle as usize)) else {
        return CL_SUCCESS;
    };
    let first = state.memories.iter().position(|memory| memory.room >= size);
    state.place(handle as usize, memory.or(first).unwrap_or(0))
}

/// A launch copies each buffer to its argument's memory.
pub fn prepare_launch(kernel: Handle) -> i32 {
    let (mut state, kernel) = (STATE.lock(), kernel as usize);
    let own = state.arguments.range((kernel, 0)..=(kernel, u32::MAX));
    let needs: Vec<(usize, usize)> = own.map(|(_, need)| *need).collect();
    needs.into_iter().map(|(buffer, memory)| state.place(buffer, memory)).min().unwrap_or(0)
}

unsafe extern "system" fn create(
    context: Handle,
    flags: u64,
    size: usize,
    host: Handle,
    status: *mut i32,
) -> Handle {
    if flags & CHANNEL_FLAGS != 0 {
        board::log(&format!("channel {}", (flags & CHANNEL_FLAGS) >> CHANNEL_SHIFT));
    }
    let standard = flags & !(CHANNEL_FLAGS | CL_MEM_HETEROGENEOUS_INTELFPGA);
    let handle = unsafe { pocl().clCreateBuffer(context, standard, size, host, status) };
    let buffer = Buffer { size, flags, memory: None, is_bound: false, references: 1 };
    STATE.lock().buffers.insert(handle as usize, buffer);
    handle
}

/// `clCreateBufferWithPropertiesINTEL`, for one property.
pub unsafe extern "system" fn create_with_properties(
    context: Handle,
    properties: *const [u64; 2],
    flags: u64,
    size: usize,
    host: Handle,
    status: *mut i32,
) -> Handle {
    let [name, location] = unsafe { *properties };
    if name != CL_MEM_ALLOC_BUFFER_LOCATION_INTEL || board::has_quirk("no-location-property") {
        unsafe { store(status, CL_INVALID_DEVICE) };
        return std::ptr::null_mut();
    }
    assert!(size <= STATE.lock().memories[location as usize].room, "as the runtime asserts");
    let handle = unsafe { create(context, flags, size, host, status) };
    if !handle.is_null() {
        let memory = Some(location as usize);
        STATE.lock().buffers.entry(handle as usize).and_modify(|buffer| buffer.memory = memory);
        unsafe { table::adopt(handle) };
    }
    handle
}

unsafe extern "system" fn retain(handle: Handle) -> i32 {
    STATE.lock().buffers.entry(handle as usize).and_modify(|buffer| buffer.references += 1);
    unsafe { pocl().clRetainMemObject(handle) }
}

unsafe extern "system" fn release(handle: Handle) -> i32 {
    let State { buffers, arguments, .. } = &mut *STATE.lock();
    buffers.entry(handle as usize).and_modify(|buffer| buffer.references -= 1);
    buffers.retain(|_, buffer| buffer.references > 0);
    arguments.retain(|_, (buffer, _)| buffers.contains_key(buffer));
    unsafe { pocl().clReleaseMemObject(handle) }
}

/// An argument's `buffer_location` places a buffer only before its first transfer, and on 18.1
/// not even then.
unsafe extern "system" fn set_arg(
    kernel: Handle,
    index: u32,
    size: usize,
    value: *const c_void,
) -> i32 {
    let State { memories, locations, buffers, arguments } = &mut *STATE.lock();
    if !memories.is_empty() && size == size_of::<Handle>() && !value.is_null() {
        let handle = unsafe { value.cast::<usize>().read_unaligned() };
        let location = locations.get(&(commands::name_of(kernel), index)).copied();
        if let Some(buffer) = buffers.get_mut(&handle) {
            if !buffer.is_bound && !board::is_old() {
                buffer.memory = location.or(buffer.memory);
            }
            arguments.insert((kernel as usize, index), (handle, location.unwrap_or(0)));
        }
    }
    unsafe { pocl().clSetKernelArg(kernel, index, size, value) }
}

/// Its handle may be that of a kernel that is gone.
pub fn add_kernel(kernel: Handle) {
    STATE.lock().arguments.retain(|(owner, _), _| *owner != kernel as usize);
}
