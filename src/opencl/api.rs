//! Calls through a driver's ICD dispatch table.

use std::ffi::{c_char, c_void};
use std::ptr;

use bytemuck::Pod;
use cl_sys::*;

use super::CallError;

pub(super) type Handle = *mut c_void;
pub(super) type Notify = extern "C" fn(*const c_char, *const c_void, usize, *mut c_void);

/// A driver's dispatch table.
///
/// Entries are read when they are called, since an old driver's table ends before the new ones.
#[derive(Clone, Copy, Debug)]
pub(super) struct Api(*const *const c_void);

// SAFETY: the table is constant, its library is never unloaded, and OpenCL calls are thread-safe,
// except on one kernel handle, which needs `&mut`.
unsafe impl Send for Api {}
// SAFETY: as above.
unsafe impl Sync for Api {}

/// An object that a driver handed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Raw(pub Handle);

// SAFETY: OpenCL objects belong to no thread.
unsafe impl Send for Raw {}
// SAFETY: as above.
unsafe impl Sync for Raw {}

/// What a call gives when the driver has no such function.
trait Absent {
    const ABSENT: Self;
}

impl Absent for cl_int {
    const ABSENT: Self = CL_INVALID_OPERATION;
}

impl Absent for Handle {
    const ABSENT: Self = ptr::null_mut();
}

impl Absent for () {
    const ABSENT: Self = ();
}

macro_rules! entries {
    ($($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Api {$(
            /// # Safety
            /// The arguments are as OpenCL specifies, and the driver's version has this call.
            pub unsafe fn $name(self, $($arg: $type),*) -> $result {
                type Entry = Option<unsafe extern "system" fn($($type),*) -> $result>;
                // SAFETY: cl_icd.h fixes the slot and the signature; the caller vouches for the rest.
                unsafe {
                    match *self.0.add($slot).cast::<Entry>() {
                        Some(function) => function($($arg),*),
                        None => Absent::ABSENT,
                    }
                }
            }
        )*}
    };
}

entries! {
    1 clGetPlatformInfo(platform: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> cl_int;
    2 clGetDeviceIDs(platform: Handle, kind: u64, room: u32, devices: *mut Handle, count: *mut u32) -> cl_int;
    3 clGetDeviceInfo(device: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> cl_int;
    4 clCreateContext(properties: *const isize, count: u32, devices: *const Handle, notify: Notify, data: Handle, status: *mut cl_int) -> Handle;
    7 clReleaseContext(context: Handle) -> cl_int;
    9 clCreateCommandQueue(context: Handle, device: Handle, properties: u64, status: *mut cl_int) -> Handle;
    11 clReleaseCommandQueue(queue: Handle) -> cl_int;
    14 clCreateBuffer(context: Handle, flags: u64, size: usize, host: Handle, status: *mut cl_int) -> Handle;
    18 clReleaseMemObject(memory: Handle) -> cl_int;
    26 clCreateProgramWithSource(context: Handle, count: u32, texts: *const *const u8, sizes: *const usize, status: *mut cl_int) -> Handle;
    27 clCreateProgramWithBinary(context: Handle, count: u32, devices: *const Handle, sizes: *const usize, binaries: *const *const u8, statuses: *mut cl_int, status: *mut cl_int) -> Handle;
    28 clRetainProgram(program: Handle) -> cl_int;
    29 clReleaseProgram(program: Handle) -> cl_int;
    30 clBuildProgram(program: Handle, count: u32, devices: *const Handle, options: *const c_char, notify: Handle, data: Handle) -> cl_int;
    32 clGetProgramInfo(program: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> cl_int;
    33 clGetProgramBuildInfo(program: Handle, device: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> cl_int;
    34 clCreateKernel(program: Handle, name: *const c_char, status: *mut cl_int) -> Handle;
    37 clReleaseKernel(kernel: Handle) -> cl_int;
    38 clSetKernelArg(kernel: Handle, index: u32, size: usize, value: *const c_void) -> cl_int;
    39 clGetKernelInfo(kernel: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> cl_int;
    40 clGetKernelWorkGroupInfo(kernel: Handle, device: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> cl_int;
    42 clGetEventInfo(event: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> cl_int;
    44 clReleaseEvent(event: Handle) -> cl_int;
    45 clGetEventProfilingInfo(event: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> cl_int;
    46 clFlush(queue: Handle) -> cl_int;
    48 clEnqueueReadBuffer(queue: Handle, memory: Handle, blocking: u32, offset: usize, size: usize, host: *mut u8, count: u32, waits: *const Handle, event: *mut Handle) -> cl_int;
    49 clEnqueueWriteBuffer(queue: Handle, memory: Handle, blocking: u32, offset: usize, size: usize, host: *const u8, count: u32, waits: *const Handle, event: *mut Handle) -> cl_int;
    50 clEnqueueCopyBuffer(queue: Handle, from: Handle, to: Handle, from_offset: usize, to_offset: usize, size: usize, count: u32, waits: *const Handle, event: *mut Handle) -> cl_int;
    56 clEnqueueMapBuffer(queue: Handle, memory: Handle, blocking: u32, flags: u64, offset: usize, size: usize, count: u32, waits: *const Handle, event: *mut Handle, status: *mut cl_int) -> Handle;
    58 clEnqueueUnmapMemObject(queue: Handle, memory: Handle, host: Handle, count: u32, waits: *const Handle, event: *mut Handle) -> cl_int;
    59 clEnqueueNDRangeKernel(queue: Handle, kernel: Handle, dimensions: u32, offset: *const usize, global: *const usize, local: *const usize, count: u32, waits: *const Handle, event: *mut Handle) -> cl_int;
    60 clEnqueueTask(queue: Handle, kernel: Handle, count: u32, waits: *const Handle, event: *mut Handle) -> cl_int;
    101 clGetKernelArgInfo(kernel: Handle, index: u32, what: u32, size: usize, value: Handle, size_out: *mut usize) -> cl_int;
    126 clSVMAlloc(context: Handle, flags: u64, size: usize, alignment: u32) -> Handle;
    127 clSVMFree(context: Handle, memory: Handle) -> ();
    129 clEnqueueSVMMemcpy(queue: Handle, blocking: u32, to: *mut u8, from: *const u8, size: usize, count: u32, waits: *const Handle, event: *mut Handle) -> cl_int;
    131 clEnqueueSVMMap(queue: Handle, blocking: u32, flags: u64, memory: Handle, size: usize, count: u32, waits: *const Handle, event: *mut Handle) -> cl_int;
    132 clEnqueueSVMUnmap(queue: Handle, memory: Handle, count: u32, waits: *const Handle, event: *mut Handle) -> cl_int;
    134 clSetKernelArgSVMPointer(kernel: Handle, index: u32, memory: Handle) -> cl_int;
    138 clCreateProgramWithIL(context: Handle, code: *const u8, size: usize, status: *mut cl_int) -> Handle;
}

impl Api {
    /// # Safety
    /// `platform` came from `clIcdGetPlatformIDsKHR`, so it starts with its table's address.
    pub unsafe fn of(platform: Handle) -> Self {
        // SAFETY: by the caller.
        Self(unsafe { *platform.cast() })
    }
}

/// The tail of every `clGet…Info` call: the room, the value, and where the size goes.
pub(super) trait Query: Fn(usize, Handle, *mut usize) -> cl_int {}

impl<F: Fn(usize, Handle, *mut usize) -> cl_int> Query for F {}

pub(super) fn query_value<T: Pod>(call: &'static str, query: impl Query) -> Result<T, CallError> {
    let mut value = T::zeroed();
    CallError::check(call, query(size_of::<T>(), (&raw mut value).cast(), ptr::null_mut()))?;
    Ok(value)
}

pub(super) fn query_text(call: &'static str, query: impl Query) -> Result<String, CallError> {
    let mut size = 0;
    CallError::check(call, query(0, ptr::null_mut(), &mut size))?;
    let mut bytes = vec![0_u8; size.min(crate::bitstream::MAX_TEXT_BYTES) + 1];
    CallError::check(call, query(bytes.len(), bytes.as_mut_ptr().cast(), ptr::null_mut()))?;
    let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    Ok(String::from_utf8_lossy(text).trim().to_owned())
}
