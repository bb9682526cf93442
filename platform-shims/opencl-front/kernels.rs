//! What the driver says about the host's kernels and, on the fallback, what has been set on them.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::null_mut;

use cl_sys::*;
use fpgart_opencl::api::{Raw, info};
use fpgart_opencl::layer::Table;
use parking_lot::Mutex;

use super::{Handle, below, front};

/// By kernel, each argument that is set. A value that could be a buffer's handle is kept.
static ARGUMENTS: Mutex<BTreeMap<Raw, Vec<Option<Raw>>>> = Mutex::new(BTreeMap::new());

pub(super) fn answer(table: Table) -> Table {
    table.clSetKernelArg(set_argument).clSetKernelArgSVMPointer(set_pointer)
}

/// For a new object, which may have the address of a kernel that is gone.
pub(super) fn forget(object: Handle) {
    ARGUMENTS.lock().remove(&Raw(object));
}

fn note(status: i32, kernel: Handle, index: u32, value: Handle) -> i32 {
    if status == CL_SUCCESS && front().is_fallback() {
        let (mut all, index) = (ARGUMENTS.lock(), index as usize);
        let values = all.entry(Raw(kernel)).or_default();
        values.resize(values.len().max(index + 1), None);
        values[index] = Some(Raw(value));
    }
    status
}

unsafe extern "system" fn set_argument(
    kernel: Handle,
    index: u32,
    size: usize,
    value: *const c_void,
) -> i32 {
    unsafe {
        let status = below().clSetKernelArg(kernel, index, size, value);
        let is_handle = status == CL_SUCCESS && size == size_of::<Handle>() && !value.is_null();
        let handle = if is_handle { value.cast::<Handle>().read_unaligned() } else { null_mut() };
        note(status, kernel, index, handle)
    }
}

unsafe extern "system" fn set_pointer(kernel: Handle, index: u32, memory: Handle) -> i32 {
    let status = unsafe { below().clSetKernelArgSVMPointer(kernel, index, memory) };
    note(status, kernel, index, null_mut())
}

/// What is set on the kernel, by index. It is empty except on the fallback.
pub(super) fn arguments(kernel: Handle) -> Vec<Option<Raw>> {
    ARGUMENTS.lock().get(&Raw(kernel)).cloned().unwrap_or_default()
}

pub(super) unsafe fn name(kernel: Handle) -> String {
    let name = unsafe { info!(below(), clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME)) };
    name.text().unwrap_or("kernel".into())
}

pub(super) unsafe fn argument_count(kernel: Handle) -> Option<u32> {
    unsafe { info!(below(), clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS)) }.value().ok()
}

pub(super) unsafe fn argument_text(kernel: Handle, index: u32, what: u32) -> Option<String> {
    let text = unsafe { info!(below(), clGetKernelArgInfo(kernel, index, what)) }.text();
    text.ok().filter(|text| !text.is_empty())
}

pub(super) unsafe fn group_info<T: bytemuck::Pod>(kernel: Handle, what: u32) -> Option<T> {
    let device = front().devices[0].id.raw.0;
    unsafe { info!(below(), clGetKernelWorkGroupInfo(kernel, device, what)) }.value().ok()
}

pub(super) unsafe fn required_local_size(kernel: Handle) -> Option<[usize; 3]> {
    unsafe { below().required_local_size(kernel, front().devices[0].id.raw.0) }.ok()?
}
