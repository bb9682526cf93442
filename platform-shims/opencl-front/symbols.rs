//! The library's symbols: those of an ICD, and those of a vendor's own library.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{c_char, c_void};

use fpgart_opencl::api::{Absent, Callback, EventCallback, Handle, NativeKernel, Notify};

use crate::platform::{extension, list_platforms};
use crate::{start, table};

macro_rules! export {
    ($($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "system" fn $name($($arg: $type),*) -> $result {
            // A host that is linked to this library may start with any call.
            if $slot == 65 || start() || $slot == 0 {
                unsafe { table().$name($($arg),*) }
            } else {
                Absent::ABSENT
            }
        }
    )*};
}
fpgart_opencl::all_calls!(export);

#[unsafe(no_mangle)]
unsafe extern "system" fn clIcdGetPlatformIDsKHR(
    room: u32,
    platforms: *mut Handle,
    count: *mut u32,
) -> i32 {
    unsafe { list_platforms(room, platforms, count) }
}

/// An argument is as wide as a pointer, unless it has a type.
macro_rules! or_word {
    () => {
        usize
    };
    ($type:ty) => {
        $type
    };
}

macro_rules! export_extensions {
    ($($name:ident($($arg:ident $(: $type:ty)?),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "system" fn $name($($arg: or_word!($($type)?)),*) -> $result {
            unsafe {
                let found = extension(concat!(stringify!($name), "\0").as_ptr().cast());
                let found: Option<unsafe extern "system" fn($($arg: or_word!($($type)?)),*) -> $result> = std::mem::transmute(found);
                found.map_or(Absent::ABSENT, |function| function($($arg),*))
            }
        }
    )*};
}
export_extensions! {
    clGetProfileInfoIntelFPGA(event) -> i32;
    clGetProfileInfoAltera(event) -> i32;
    clGetProfileDataDeviceIntelFPGA(device, program, kernels, autoruns, clears, room, value, size_out, status) -> i32;
    clGetBoardExtensionFunctionAddressIntelFPGA(name, device) -> Handle;
    xclGetComputeUnitInfo(kernel, unit, what, room, value, size_out) -> i32;
    xclGetMemObjDeviceAddress(memory, device, room, address) -> i32;
    xclGetMemObjectFd(memory, descriptor) -> i32;
    xclGetMemObjectFromFd(context, device, flags, descriptor, memory) -> i32;
    xclGetXrtDevice(device, status) -> Handle;
    clReadPipeIntelFPGA(pipe, packet) -> i32;
    clWritePipeIntelFPGA(pipe, packet) -> i32;
    clMapHostPipeIntelFPGA(pipe, flags: u64, wanted, mapped, status) -> Handle;
    clUnmapHostPipeIntelFPGA(pipe, mapping, wanted, unmapped) -> i32;
    clCreateBufferWithPropertiesINTEL(context, properties, flags: u64, size, host, status) -> Handle;
}
