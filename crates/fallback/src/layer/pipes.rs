//! Pipe objects, and Intel's calls for the host's end of one. A pipe's handle is a tiny buffer's.

use std::collections::VecDeque;
use std::ffi::c_char;
use std::io::Read;
use std::ptr::null_mut;
use std::slice;
use std::sync::{Arc, Weak};

use cl_sys::*;
use fpgart_dataflow::Backlog;
use fpgart_opencl::api::Handle;
use fpgart_opencl::layer::{Reply, Table, refuse, store, text};
use parking_lot::Mutex;

use super::{Registry, pocl};

const PIPE_FULL: i32 = -1111;
const PIPE_EMPTY: i32 = -1112;

static PIPES: Registry<Pipe> = Registry::new();

struct Pipe {
    flags: u64,
    packet_size: u32,
    packets: u32,
    backlog: Arc<Backlog>,
    /// The mappings that are open, oldest first, each with the bytes that are unmapped already.
    mappings: Mutex<VecDeque<(Vec<u8>, usize)>>,
}

impl Pipe {
    fn is_input(&self) -> bool {
        self.flags & CL_MEM_HOST_WRITE_ONLY != 0
    }
}

/// `None` unless the host has an end of the pipe.
pub(super) fn backlog_of(pipe: Handle) -> Option<Arc<Backlog>> {
    let pipe = PIPES
        .get(pipe)
        .filter(|pipe| pipe.flags & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY) != 0)?;
    Some(pipe.backlog.clone())
}

pub(super) fn answer(table: Table) -> Table {
    table
        .clCreatePipe(create)
        .clGetPipeInfo(info)
        .clGetExtensionFunctionAddressForPlatform(extension)
}

unsafe extern "system" fn extension(platform: Handle, name: *const c_char) -> Handle {
    match &*unsafe { text(name) } {
        "clReadPipeIntelFPGA" => read as Handle,
        "clWritePipeIntelFPGA" => write as Handle,
        "clMapHostPipeIntelFPGA" => map as Handle,
        "clUnmapHostPipeIntelFPGA" => unmap as Handle,
        _ => unsafe { pocl().clGetExtensionFunctionAddressForPlatform(platform, name) },
    }
}

unsafe extern "system" fn create(
    context: Handle,
    flags: u64,
    packet_size: u32,
    packets: u32,
    _: Handle,
    status: *mut i32,
) -> Handle {
    extern "system" fn forget(pipe: Handle, _: Handle) {
        PIPES.release(pipe);
    }
    unsafe {
        let Some(capacity @ 1..) = (packet_size as usize).checked_mul(packets as usize) else {
            return refuse(status, CL_INVALID_PIPE_SIZE);
        };
        let handle = pocl().clCreateBuffer(context, CL_MEM_READ_WRITE, 1, null_mut(), status);
        if !handle.is_null() {
            let backlog = Arc::new(Backlog::new(capacity, Weak::new()));
            PIPES.add(
                handle,
                Arc::new(Pipe { flags, packet_size, packets, backlog, mappings: Mutex::default() }),
            );
            pocl().clSetMemObjectDestructorCallback(handle, Some(forget), null_mut());
        }
        handle
    }
}

unsafe extern "system" fn info(
    pipe: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size_out: *mut usize,
) -> i32 {
    let reply = unsafe { Reply::new(room, value, size_out) };
    match (PIPES.get(pipe), what) {
        (None, _) => CL_INVALID_MEM_OBJECT,
        (Some(pipe), CL_PIPE_PACKET_SIZE) => reply.value(pipe.packet_size),
        (Some(pipe), CL_PIPE_MAX_PACKETS) => reply.value(pipe.packets),
        _ => CL_INVALID_VALUE,
    }
}

fn host_end(pipe: Handle, is_input: bool) -> Option<Arc<Pipe>> {
    backlog_of(pipe).and(PIPES.get(pipe)).filter(|pipe| pipe.is_input() == is_input)
}

unsafe extern "system" fn read(pipe: Handle, packet: *mut u8) -> i32 {
    let Some(pipe) = host_end(pipe, false).filter(|_| !packet.is_null()) else {
        return CL_INVALID_MEM_OBJECT;
    };
    let packet = unsafe { slice::from_raw_parts_mut(packet, pipe.packet_size as usize) };
    let mut state = pipe.backlog.state.lock();
    if state.bytes.len() < packet.len() || state.bytes.read_exact(packet).is_err() {
        return PIPE_EMPTY;
    }
    drop(state);
    pipe.backlog.touch();
    CL_SUCCESS
}

unsafe extern "system" fn write(pipe: Handle, packet: *const u8) -> i32 {
    let Some(pipe) = host_end(pipe, true).filter(|_| !packet.is_null()) else {
        return CL_INVALID_MEM_OBJECT;
    };
    let mut state = pipe.backlog.state.lock();
    if state.bytes.len() >= pipe.backlog.capacity {
        return PIPE_FULL;
    }
    state.bytes.extend(unsafe { slice::from_raw_parts(packet, pipe.packet_size as usize) });
    drop(state);
    pipe.backlog.touch();
    CL_SUCCESS
}

unsafe extern "system" fn map(
    handle: Handle,
    _: u64,
    wanted: usize,
    mapped: *mut usize,
    status: *mut i32,
) -> Handle {
    unsafe {
        let Some(pipe) = backlog_of(handle).and(PIPES.get(handle)) else {
            return refuse(status, CL_INVALID_MEM_OBJECT);
        };
        let (mut mappings, mut state) = (pipe.mappings.lock(), pipe.backlog.state.lock());
        let promised: usize = mappings.iter().map(|(bytes, done)| bytes.len() - done).sum();
        let available = if pipe.is_input() {
            pipe.backlog.capacity.saturating_sub(state.bytes.len() + promised)
        } else {
            state.bytes.len()
        };
        let size = wanted.min(available) / pipe.packet_size as usize * pipe.packet_size as usize;
        store(mapped, size);
        if size == 0 {
            return refuse(status, CL_OUT_OF_RESOURCES);
        }
        let mut bytes: Vec<u8> =
            if pipe.is_input() { vec![0; size] } else { state.bytes.drain(..size).collect() };
        let start = bytes.as_mut_ptr().cast();
        mappings.push_back((bytes, 0));
        drop(state);
        pipe.backlog.touch();
        store(status, CL_SUCCESS);
        start
    }
}

unsafe extern "system" fn unmap(
    handle: Handle,
    start: *const u8,
    size: usize,
    unmapped: *mut usize,
) -> i32 {
    let Some(pipe) = PIPES.get(handle) else { return CL_INVALID_MEM_OBJECT };
    let mut mappings = pipe.mappings.lock();
    let Some(position) = mappings.iter().position(|(bytes, _)| bytes.as_ptr() == start) else {
        return CL_INVALID_VALUE;
    };
    let (bytes, done) = &mut mappings[position];
    // Packets reach the kernel in the order in which they were mapped.
    let Some(part) = bytes[*done..].get(..size).filter(|_| position == 0 || !pipe.is_input())
    else {
        return CL_INVALID_VALUE;
    };
    if pipe.is_input() {
        pipe.backlog.state.lock().bytes.extend(part);
        pipe.backlog.touch();
    }
    *done += size;
    mappings.retain(|(bytes, done)| *done < bytes.len());
    unsafe { store(unmapped, size) };
    CL_SUCCESS
}
