//! Buffers over host memory that is not aligned.
//!
//! pocl uses a host's memory in place, where a kernel's vector loads crash if it is not aligned. A
//! board has its own memory, and its runtime copies. So such a buffer gets aligned memory here,
//! and is copied when XRT would: at its first use, at a migration, and at a map or an unmap.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once};

use cl_sys::*;
use fpgart_opencl::api::{Raw, raw_list};
use fpgart_opencl::layer::{Command, Reply, Table, list, refuse, store};
use memmap2::{MmapMut, MmapRaw};
use parking_lot::Mutex;

use super::objects::adopt;
use super::{Handle, below, kernels, plain};

static BUFFERS: Mutex<BTreeMap<Raw, Arc<Buffer>>> = Mutex::new(BTreeMap::new());
/// Their number, which spares most hosts the lock.
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// What a buffer shares with its sub-buffers.
struct Memory {
    host: Raw,
    aligned: MmapRaw,
    /// Hosts may fill their memory after they have made the buffer.
    first_use: Once,
}

struct Buffer {
    memory: Arc<Memory>,
    start: usize,
    size: usize,
    /// The offset and size of each mapping, and whether the host may have written to it.
    mappings: Mutex<Vec<(usize, usize, bool)>>,
}

impl Buffer {
    fn host(&self, offset: usize) -> *mut u8 {
        self.memory.host.0.cast::<u8>().wrapping_add(self.start).wrapping_add(offset)
    }

    unsafe fn prepare(&self) {
        let Memory { host, aligned, first_use } = &*self.memory;
        first_use
            .call_once(|| unsafe { aligned.as_mut_ptr().copy_from(host.0.cast(), aligned.len()) });
    }
}

pub(super) fn answer(table: Table) -> Table {
    table
        .clCreateSubBuffer(part)
        .clGetMemObjectInfo(memory_info)
        .clEnqueueMigrateMemObjects(migrate)
        .clEnqueueWriteBuffer(write)
        .clEnqueueFillBuffer(fill)
        .clEnqueueMapBuffer(map)
        .clEnqueueUnmapMemObject(unmap)
}

fn known(handle: Handle) -> Option<Arc<Buffer>> {
    (COUNT.load(Ordering::Relaxed) > 0).then(|| BUFFERS.lock().get(&Raw(handle)).cloned())?
}

unsafe fn register(handle: Handle, memory: Arc<Memory>, start: usize, size: usize) -> Handle {
    unsafe extern "system" fn destroyed(handle: Handle, _: Handle) {
        let _buffer = BUFFERS.lock().remove(&Raw(handle));
        COUNT.fetch_sub(1, Ordering::Relaxed);
    }
    if !handle.is_null() {
        let buffer = Buffer { memory, start, size, mappings: Mutex::default() };
        BUFFERS.lock().insert(Raw(handle), Arc::new(buffer));
        COUNT.fetch_add(1, Ordering::Relaxed);
        unsafe { below().clSetMemObjectDestructorCallback(handle, Some(destroyed), null_mut()) };
    }
    unsafe { adopt(handle) }
}

/// `clCreateBuffer`, for flags that include `CL_MEM_USE_HOST_PTR`.
pub(super) unsafe fn create(
    context: Handle,
    flags: u64,
    size: usize,
    host: Handle,
    status: *mut i32,
) -> Handle {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        log::warn!("host memory at {host:?} is not aligned, so it is copied, as on a board")
    });
    let Ok(aligned) = MmapMut::map_anon(size).map(MmapRaw::from) else {
        return unsafe { refuse(status, CL_INVALID_BUFFER_SIZE) };
    };
    // The copies are reads and writes by the host.
    let flags = flags & !(CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY);
    unsafe {
        let handle =
            below().clCreateBuffer(context, flags, size, aligned.as_mut_ptr().cast(), status);
        register(
            handle,
            Arc::new(Memory { host: Raw(host), aligned, first_use: Once::new() }),
            0,
            size,
        )
    }
}

unsafe extern "system" fn part(
    whole: Handle,
    flags: u64,
    kind: u32,
    region: Handle,
    status: *mut i32,
) -> Handle {
    unsafe {
        let handle = below().clCreateSubBuffer(whole, flags, kind, region, status);
        let Some(whole) = known(whole).filter(|_| !handle.is_null()) else { return handle };
        let [start, size] = *region.cast::<[usize; 2]>();
        register(handle, whole.memory.clone(), start, size)
    }
}

unsafe extern "system" fn memory_info(
    handle: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size_out: *mut usize,
) -> i32 {
    match known(handle).filter(|_| what == CL_MEM_HOST_PTR) {
        Some(buffer) => unsafe { Reply::new(room, value, size_out) }.value(buffer.host(0).addr()),
        None => unsafe { below().clGetMemObjectInfo(handle, what, room, value, size_out) },
    }
}

/// Runs before each command is passed on.
pub(super) unsafe fn prepare(command: &Command<'_>) {
    if COUNT.load(Ordering::Relaxed) == 0 {
        return;
    }
    let arguments = command.kernel.into_iter().flat_map(kernels::arguments).flatten();
    let parts = command.buffers.iter().map(|&(handle, _)| handle);
    for buffer in arguments.map(|raw| raw.0).chain(parts).filter_map(known) {
        unsafe { buffer.prepare() };
    }
}

unsafe fn release(events: &[Handle]) {
    events.iter().for_each(|&event| _ = unsafe { below().clReleaseEvent(event) });
}

unsafe extern "system" fn migrate(
    queue: Handle,
    memory_count: u32,
    memories: *const Handle,
    flags: u64,
    count: u32,
    waits: *const Handle,
    event: *mut Handle,
) -> i32 {
    unsafe {
        let (mut copies, mut status) = (Vec::new(), CL_SUCCESS);
        for &handle in list(memories, memory_count) {
            let Some(buffer) = known(handle).filter(|_| status == CL_SUCCESS) else { continue };
            buffer.prepare();
            let (host, size, mut copy) = (buffer.host(0), buffer.size, null_mut());
            status = match flags {
                CL_MIGRATE_MEM_OBJECT_HOST => below().clEnqueueReadBuffer(
                    queue, handle, CL_FALSE, 0, size, host, count, waits, &mut copy,
                ),
                0 => below().clEnqueueWriteBuffer(
                    queue, handle, CL_FALSE, 0, size, host, count, waits, &mut copy,
                ),
                _ => continue,
            };
            copies.extend((status == CL_SUCCESS).then_some(copy));
        }
        if status == CL_SUCCESS {
            let (count, waits) = if copies.is_empty() { (count, waits) } else { raw_list(&copies) };
            status = plain().clEnqueueMigrateMemObjects(
                queue,
                memory_count,
                memories,
                flags,
                count,
                waits,
                event,
            );
        }
        release(&copies);
        status
    }
}

/// Runs `write`, which takes whether to block and the place for its event. The host's memory gets
/// the data too, or else a later migration would undo the write.
unsafe fn write_through(
    (queue, handle): (Handle, Handle),
    (offset, size): (usize, usize),
    (blocking, event): (u32, *mut Handle),
    write: impl FnOnce(u32, *mut Handle) -> i32,
) -> i32 {
    let Some(buffer) = known(handle) else { return write(blocking, event) };
    let (host, mut written) = (buffer.host(offset), null_mut());
    match write(CL_FALSE, &raw mut written) {
        CL_SUCCESS => unsafe {
            let status = plain().clEnqueueReadBuffer(
                queue, handle, blocking, offset, size, host, 1, &written, event,
            );
            release(&[written]);
            status
        },
        status => status,
    }
}

unsafe extern "system" fn write(
    queue: Handle,
    handle: Handle,
    blocking: u32,
    offset: usize,
    size: usize,
    data: *const u8,
    count: u32,
    waits: *const Handle,
    event: *mut Handle,
) -> i32 {
    unsafe {
        write_through((queue, handle), (offset, size), (blocking, event), |blocking, event| {
            plain().clEnqueueWriteBuffer(
                queue, handle, blocking, offset, size, data, count, waits, event,
            )
        })
    }
}

unsafe extern "system" fn fill(
    queue: Handle,
    handle: Handle,
    pattern: Handle,
    pattern_size: usize,
    offset: usize,
    size: usize,
    count: u32,
    waits: *const Handle,
    event: *mut Handle,
) -> i32 {
    unsafe {
        write_through((queue, handle), (offset, size), (CL_FALSE, event), |_, event| {
            plain().clEnqueueFillBuffer(
                queue,
                handle,
                pattern,
                pattern_size,
                offset,
                size,
                count,
                waits,
                event,
            )
        })
    }
}

unsafe extern "system" fn map(
    queue: Handle,
    handle: Handle,
    blocking: u32,
    flags: u64,
    offset: usize,
    size: usize,
    count: u32,
    waits: *const Handle,
    event: *mut Handle,
    status: *mut i32,
) -> Handle {
    unsafe {
        let Some(buffer) = known(handle) else {
            return plain().clEnqueueMapBuffer(
                queue, handle, blocking, flags, offset, size, count, waits, event, status,
            );
        };
        let host = buffer.host(offset);
        match plain()
            .clEnqueueReadBuffer(queue, handle, blocking, offset, size, host, count, waits, event)
        {
            CL_SUCCESS => store(status, CL_SUCCESS),
            code => return refuse(status, code),
        }
        buffer.mappings.lock().push((offset, size, flags != CL_MAP_READ));
        host.cast()
    }
}

unsafe extern "system" fn unmap(
    queue: Handle,
    handle: Handle,
    host: Handle,
    count: u32,
    waits: *const Handle,
    event: *mut Handle,
) -> i32 {
    unsafe {
        let Some(buffer) = known(handle) else {
            return plain().clEnqueueUnmapMemObject(queue, handle, host, count, waits, event);
        };
        let is_meant =
            |&mut (offset, ..): &mut (usize, usize, bool)| buffer.host(offset) == host.cast();
        let mapping = buffer.mappings.lock().extract_if(.., is_meant).next();
        match mapping {
            None => CL_INVALID_VALUE,
            Some((offset, size, true)) => plain().clEnqueueWriteBuffer(
                queue,
                handle,
                CL_FALSE,
                offset,
                size,
                host.cast(),
                count,
                waits,
                event,
            ),
            // It moves nothing, and takes the unmap's place in the order of commands.
            Some(_) => {
                plain().clEnqueueMigrateMemObjects(queue, 1, &handle, 0, count, waits, event)
            }
        }
    }
}
