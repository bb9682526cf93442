//! Allocations and copies.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::slice;
use std::sync::Arc;

use fpgart::Buffer;
use parking_lot::RwLock;

use crate::devices::device;
use crate::host::anydsl_aligned_malloc;
use crate::{fail, or_fail, unsigned};

/// By the pointer that the program has for each.
static BUFFERS: RwLock<BTreeMap<usize, Arc<Buffer<u8>>>> = RwLock::new(BTreeMap::new());

/// The buffer that a pointer leads into, and its offset there. Only unified memory has addresses.
pub fn buffer(pointer: *const c_void) -> (Arc<Buffer<u8>>, usize) {
    let (all, address) = (BUFFERS.read(), pointer.addr());
    let inside = || {
        let (start, buffer) = all.range(..address).next_back()?;
        let offset = address - start;
        (offset < buffer.len() && buffer.shared_address().is_some())
            .then(|| (buffer.clone(), offset))
    };
    let found = all.get(&address).map(|buffer| (buffer.clone(), 0)).or_else(inside);
    drop(all);
    found.unwrap_or_else(|| {
        fail(format!(
            "{pointer:?} is not a device's memory from anydsl_alloc, or has been released"
        ))
    })
}

fn register(buffer: Buffer<u8>) -> *mut c_void {
    let buffer = Arc::new(buffer);
    let address = buffer.shared_address().unwrap_or(Arc::as_ptr(&buffer).addr());
    BUFFERS.write().insert(address, buffer);
    std::ptr::with_exposed_provenance_mut(address)
}

fn on_host(size: i64, alignment: usize) -> *mut c_void {
    let memory = anydsl_aligned_malloc(unsigned(size), alignment);
    if memory.is_null() && size > 0 {
        fail(format!("the host has no room for {size} bytes"))
    } else {
        memory
    }
}

fn host_only(mask: i32, call: &str) {
    if device(mask).is_some() {
        fail(format!("{call} is for the host; OpenCL has no such memory"));
    }
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_alloc(mask: i32, size: i64) -> *mut c_void {
    match device(mask) {
        None => on_host(size, 32),
        Some(_) if size == 0 => null_mut(),
        Some(device) => register(or_fail(device.buffer(unsigned(size)))),
    }
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_alloc_host(mask: i32, size: i64) -> *mut c_void {
    host_only(mask, "anydsl_alloc_host");
    on_host(size, 4096)
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_alloc_unified(mask: i32, size: i64) -> *mut c_void {
    match device(mask) {
        None => on_host(size, 4096),
        Some(_) if size == 0 => null_mut(),
        Some(device) => register(or_fail(device.shared_buffer(unsigned(size)))),
    }
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_get_device_ptr(mask: i32, pointer: *mut c_void) -> *mut c_void {
    host_only(mask, "anydsl_get_device_ptr");
    pointer
}

#[unsafe(no_mangle)]
unsafe extern "C" fn anydsl_release(mask: i32, pointer: *mut c_void) {
    match device(mask) {
        None => unsafe { libc::free(pointer) },
        Some(_) if pointer.is_null() => {}
        Some(_) => {
            let _last = buffer(pointer);
            BUFFERS.write().remove(&pointer.addr());
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn anydsl_release_host(mask: i32, pointer: *mut c_void) {
    host_only(mask, "anydsl_release_host");
    unsafe { libc::free(pointer) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn anydsl_copy(
    from_mask: i32,
    from: *const c_void,
    from_offset: i64,
    to_mask: i32,
    to: *mut c_void,
    to_offset: i64,
    size: i64,
) {
    let (from_offset, to_offset, size) =
        (unsigned(from_offset), unsigned(to_offset), unsigned(size));
    let sides = (device(from_mask), device(to_mask));
    let (source, target) =
        (from.cast::<u8>().wrapping_add(from_offset), to.cast::<u8>().wrapping_add(to_offset));
    match sides {
        _ if size == 0 => {}
        (None, None) => unsafe { target.copy_from(source, size) },
        (None, Some(_)) => {
            let (to, start) = buffer(to);
            or_fail(to.write_at(start + to_offset, unsafe { slice::from_raw_parts(source, size) }));
        }
        (Some(_), None) => {
            let ((from, start), target) =
                (buffer(from), unsafe { slice::from_raw_parts_mut(target, size) });
            or_fail(from.read_at(start + from_offset, target));
        }
        (Some(_), Some(_)) => {
            let ((from, start), (to, to_start)) = (buffer(from), buffer(to));
            let start = start + from_offset;
            _ = or_fail(from.copy_range_to(
                start..start.saturating_add(size),
                &to,
                to_start + to_offset,
            ))
        }
    }
}
