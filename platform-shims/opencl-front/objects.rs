//! Making objects, and having the loader send their calls to the front.

use std::ffi::{CString, c_char};
use std::sync::atomic::{AtomicPtr, Ordering};

use cl_sys::*;
use fpgart_opencl::Context;
use fpgart_opencl::layer::{Table, list, refuse, text};

use super::{
    Callback, Handle, Notify, aliases, below, disguise, front, kernels, programs, table, trace,
};

/// Samplers and most buffers need none of this: nothing here answers for them.
pub(super) unsafe fn adopt(object: Handle) -> Handle {
    if !object.is_null() {
        unsafe { AtomicPtr::from_ptr(object.cast()) }
            .store(table().0.cast_mut(), Ordering::Release);
    }
    object
}

/// For an object that may be a kernel, at the address of one that is gone.
unsafe fn adopt_any(object: Handle) -> Handle {
    trace::kernel_made(object);
    kernels::forget(object);
    unsafe { adopt(object) }
}

unsafe fn adopt_all(status: i32, objects: *mut Handle, room: u32, count: u32) -> i32 {
    for &object in unsafe { list(objects, room.min(count)) }.iter().filter(|_| status == CL_SUCCESS)
    {
        unsafe { adopt_any(object) };
    }
    status
}

macro_rules! adopting {
    ($table:ident: $($name:ident($($arg:ident: $type:ty),*);)*) => {$(
        #[allow(non_snake_case, clippy::too_many_arguments)]
        unsafe extern "system" fn $name($($arg: $type,)* status: *mut i32) -> Handle {
            unsafe { adopt_any(below().$name($($arg,)* status)) }
        }
        $table = $table.$name($name);
    )*};
}

pub(super) fn answer(mut table: Table) -> Table {
    adopting! { table:
        clCreateUserEvent(context: Handle);
        clCreatePipe(context: Handle, flags: u64, packet_size: u32, packets: u32, properties: Handle);
        clCreateProgramWithIL(context: Handle, code: *const u8, size: usize);
        clLinkProgram(context: Handle, count: u32, devices: *const Handle, options: *const c_char, input_count: u32, inputs: Handle, notify: Option<Callback>, data: Handle);
        clCloneKernel(kernel: Handle);
    }
    table
        .clCreateContext(context)
        .clCreateContextFromType(context_from_type)
        .clCreateCommandQueue(queue)
        .clCreateCommandQueueWithProperties(queue_with_properties)
        .clCreateSubDevices(sub_devices)
        .clCreateKernel(kernel)
        .clCreateKernelsInProgram(all_kernels)
        .clEnqueueMarker(marker)
}

unsafe extern "system" fn context(
    properties: *const isize,
    count: u32,
    devices: *const Handle,
    notify: Option<Notify>,
    data: Handle,
    status: *mut i32,
) -> Handle {
    // An Intel board gives its reasons only to a callback. The fallback logs them.
    let own =
        Some(Context::CALLBACK_FOR_HOSTS).filter(|_| data.is_null() && !front().is_fallback());
    let notify = notify.or(own);
    let respelt = unsafe { aliases::for_driver(properties) };
    let properties = respelt.as_ref().map_or(properties, Vec::as_ptr);
    let context =
        unsafe { below().clCreateContext(properties, count, devices, notify, data, status) };
    programs::forget(context);
    unsafe { adopt(context) }
}

unsafe extern "system" fn context_from_type(
    properties: *const isize,
    kind: u64,
    notify: Option<Notify>,
    data: Handle,
    status: *mut i32,
) -> Handle {
    let devices = disguise::devices_of(kind);
    let own = [CL_CONTEXT_PLATFORM as isize, front().platform.raw.0 as isize, 0];
    let properties = if properties.is_null() { own.as_ptr() } else { properties };
    unsafe {
        match devices.len() as u32 {
            0 => refuse(status, CL_DEVICE_NOT_FOUND),
            count => context(properties, count, devices.as_ptr(), notify, data, status),
        }
    }
}

unsafe extern "system" fn queue(
    context: Handle,
    device: Handle,
    properties: u64,
    status: *mut i32,
) -> Handle {
    unsafe {
        let queue = below().clCreateCommandQueue(
            context,
            device,
            properties | trace::queue_properties(),
            status,
        );
        trace::queue_made(queue, context, device, properties);
        adopt(queue)
    }
}

unsafe extern "system" fn queue_with_properties(
    context: Handle,
    device: Handle,
    list: *const u64,
    status: *mut i32,
) -> Handle {
    unsafe {
        let pairs = (0..)
            .map(|pair| list.wrapping_add(2 * pair))
            .take_while(|name| !list.is_null() && **name != 0);
        let (bits, others): (Vec<_>, Vec<_>) = pairs
            .map(|name| [*name, *name.add(1)])
            .partition(|[name, _]| *name == u64::from(CL_QUEUE_PROPERTIES));
        let bits = bits.first().map_or(0, |[_, bits]| *bits);
        // The FPGA runtimes' older releases lack this call.
        if others.is_empty() {
            return queue(context, device, bits, status);
        }
        let list = [
            others.as_flattened(),
            &[CL_QUEUE_PROPERTIES.into(), bits | trace::queue_properties(), 0],
        ]
        .concat();
        let queue =
            below().clCreateCommandQueueWithProperties(context, device, list.as_ptr(), status);
        trace::queue_made(queue, context, device, bits);
        adopt(queue)
    }
}

unsafe extern "system" fn sub_devices(
    device: Handle,
    properties: Handle,
    room: u32,
    devices: *mut Handle,
    count: *mut u32,
) -> i32 {
    let count = unsafe { count.as_mut() };
    let mut made = 0;
    let status =
        unsafe { below().clCreateSubDevices(device, properties, room, devices, &mut made) };
    count.into_iter().for_each(|count| *count = made);
    unsafe { adopt_all(status, devices, room, made) }
}

unsafe extern "system" fn all_kernels(
    program: Handle,
    room: u32,
    kernels: *mut Handle,
    count: *mut u32,
) -> i32 {
    let count = unsafe { count.as_mut() };
    let mut made = 0;
    let status = unsafe { below().clCreateKernelsInProgram(program, room, kernels, &mut made) };
    count.into_iter().for_each(|count| *count = made);
    unsafe { adopt_all(status, kernels, room, made) }
}

/// On the fallback, `vadd:{vadd_2}` is `vadd`, whichever compute units it names.
unsafe extern "system" fn kernel(program: Handle, name: *const c_char, status: *mut i32) -> Handle {
    let spelt = unsafe { text(name) };
    let plain = spelt
        .split_once(':')
        .filter(|_| front().is_fallback())
        .and_then(|(name, _)| CString::new(name).ok());
    unsafe {
        adopt_any(below().clCreateKernel(
            program,
            plain.as_ref().map_or(name, |name| name.as_ptr()),
            status,
        ))
    }
}

unsafe extern "system" fn marker(queue: Handle, event: *mut Handle) -> i32 {
    unsafe {
        adopt_all(below().clEnqueueMarker(queue, event), event, u32::from(!event.is_null()), 1)
    }
}
