//! The calls with which a host or an ICD loader starts: the list of platforms, and the extensions.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;
use std::sync::Once;

use cl_sys::{CL_INVALID_VALUE, CL_SUCCESS};
use fpgart_opencl::layer::{Table, store, text};

use super::{Handle, aliases, below, disguise, front, start, table};

const PLATFORM_NOT_FOUND: i32 = -1001;

pub(super) fn answer(table: Table) -> Table {
    unsafe extern "system" fn for_platform(_: Handle, name: *const c_char) -> Handle {
        unsafe { extension(name) }
    }
    table
        .clGetPlatformIDs(list_platforms)
        .clGetExtensionFunctionAddress(extension)
        .clGetExtensionFunctionAddressForPlatform(for_platform)
}

/// Answers a call that lists handles.
///
/// # Safety
/// `list` is null or has `room` places, and `count` is null or can be written.
pub(super) unsafe fn store_list(found: &[Handle], room: u32, list: *mut Handle, count: *mut u32) {
    unsafe {
        store(count, found.len() as u32);
        if !list.is_null() {
            list.copy_from(found.as_ptr(), found.len().min(room as usize));
        }
    }
}

/// `clIcdGetPlatformIDsKHR`.
///
/// # Safety
/// As OpenCL specifies.
pub unsafe extern "system" fn list_platforms(
    room: u32,
    platforms: *mut Handle,
    count: *mut u32,
) -> i32 {
    if room == 0 && !platforms.is_null() {
        return CL_INVALID_VALUE;
    }
    if !start() {
        unsafe { store(count, 0) };
        return PLATFORM_NOT_FOUND;
    }
    let all = Vec::from_iter([front().platform.raw.0].into_iter().chain(aliases::handles()));
    unsafe { store_list(&all, room, platforms, count) };
    CL_SUCCESS
}

/// `clGetExtensionFunctionAddress`.
///
/// # Safety
/// `name` is a C string.
pub unsafe extern "system" fn extension(name: *const c_char) -> Handle {
    unsafe extern "system" fn platform_info(
        platform: Handle,
        what: u32,
        room: usize,
        value: Handle,
        size_out: *mut usize,
    ) -> i32 {
        unsafe { table().clGetPlatformInfo(platform, what, room, value, size_out) }
    }
    let spelt = unsafe { text(name) };
    match &*spelt {
        "clIcdGetPlatformIDsKHR" => list_platforms as Handle,
        "clGetPlatformInfo" => platform_info as Handle,
        // These would have a newer loader go round the dispatch table.
        _ if spelt.is_empty() || spelt.starts_with("clIcd") || !start() => null_mut(),
        _ if !front().is_fallback() => front().platform.extension(unsafe { CStr::from_ptr(name) }),
        _ if spelt.starts_with("clGetProfile") => no_counters as Handle,
        _ if spelt.starts_with("xcl") => {
            log::warn!(
                "{spelt} is one of XRT's own calls, which need `fpgart exec --as xilinx --xrt`"
            );
            null_mut()
        }
        "clCreateBufferWithPropertiesINTEL" => disguise::buffer_with_properties as Handle,
        _ => unsafe {
            below().clGetExtensionFunctionAddressForPlatform(front().platform.raw.0, name)
        },
    }
}

/// Stands for each of Intel's calls that dump counters. Hosts stop at a failure, so it succeeds.
extern "system" fn no_counters() -> i32 {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| log::warn!("the fallback has no hardware counters to dump; `fpgart exec --channels` reports its stalls"));
    CL_SUCCESS
}
