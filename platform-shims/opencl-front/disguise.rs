//! What the fallback says that it is, and the vendors' flags that it takes.

use std::ptr::null_mut;

use cl_sys::*;
use fpgart::DeviceKind;
use fpgart_opencl::layer::{Reply, Table, refuse};

use super::{Disguise, Handle, aliases, below, front, platform, trace, unaligned};

const CL_PLATFORM_ICD_SUFFIX_KHR: u32 = 0x920;
const CL_KERNEL_COMPUTE_UNIT_COUNT: u32 = 0x1300;
const CL_MEM_EXT_PTR_XILINX: u64 = 1 << 31;
/// The vendors' bank flags lie above these.
const STANDARD_MEMORY_FLAGS: u64 = (1 << 13) - 1;
/// pocl uses host memory in place, and kernels take their widest types to be aligned.
const VECTOR_ALIGNMENT: usize = 64;

/// The platform's name, its vendor, the suffix of its extensions, and the device's name.
fn names(disguise: Disguise) -> [&'static str; 4] {
    const INTEL_DEVICE: &str = "fallback : fpgart on the CPU (acl0)";
    match disguise {
        Disguise::Intel => {
            ["Intel(R) FPGA SDK for OpenCL(TM)", "Intel(R) Corporation", "IntelFPGA", INTEL_DEVICE]
        }
        Disguise::Altera => ["Altera SDK for OpenCL", "Altera Corporation", "Altera", INTEL_DEVICE],
        Disguise::IntelEmulator => [
            "Intel(R) FPGA Emulation Platform for OpenCL(TM)",
            "Intel(R) Corporation",
            "IntelFPGA",
            "Intel(R) FPGA Emulation Device",
        ],
        Disguise::Xilinx => ["Xilinx", "Xilinx", "XILINX", "xilinx_fpgart_fallback_1_0"],
    }
}

pub(super) fn answer(table: Table) -> Table {
    table
        .clGetPlatformInfo(platform_info)
        .clGetDeviceIDs(list_devices)
        .clGetDeviceInfo(device_info)
        .clGetKernelInfo(kernel_info)
        .clCreateBuffer(buffer)
        .clCreateBufferWithProperties(buffer_with_properties)
}

/// Undisguised, the fallback stands in for any kind of device that a host asks for.
pub(super) fn devices_of(kind: u64) -> Vec<Handle> {
    let own_kind = |device: DeviceKind| match (front().settings.disguise, device) {
        (None, _) if front().is_fallback() => {
            CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR
        }
        (None, DeviceKind::Cpu) => CL_DEVICE_TYPE_CPU,
        (None, DeviceKind::Gpu) => CL_DEVICE_TYPE_GPU,
        _ => CL_DEVICE_TYPE_ACCELERATOR,
    };
    let devices = front().devices.iter().enumerate();
    let suits = |position, device| {
        kind & own_kind(device) != 0 || (position == 0 && kind & CL_DEVICE_TYPE_DEFAULT != 0)
    };
    devices
        .filter(|(position, device)| suits(*position, device.info.kind))
        .map(|(_, device)| device.id.raw.0)
        .collect()
}

unsafe extern "system" fn list_devices(
    _: Handle,
    kind: u64,
    room: u32,
    devices: *mut Handle,
    count: *mut u32,
) -> i32 {
    if (room == 0 && !devices.is_null()) || (devices.is_null() && count.is_null()) {
        return CL_INVALID_VALUE;
    }
    let found = devices_of(kind);
    unsafe { platform::store_list(&found, room, devices, count) };
    if found.is_empty() { CL_DEVICE_NOT_FOUND } else { CL_SUCCESS }
}

unsafe extern "system" fn platform_info(
    platform: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size_out: *mut usize,
) -> i32 {
    let reply = unsafe { Reply::new(room, value, size_out) };
    let own = front().is_fallback().then_some(["fpgart", "fpgart", "IntelFPGA", ""]);
    let disguise = aliases::disguise_of(platform).or(front().settings.disguise);
    match (what, disguise.map(names).or(own)) {
        (CL_PLATFORM_NAME, Some([name, ..])) => reply.text(name),
        (CL_PLATFORM_VENDOR, Some([_, vendor, ..])) => reply.text(vendor),
        (CL_PLATFORM_ICD_SUFFIX_KHR, Some([_, _, suffix, _])) => reply.text(suffix),
        _ => unsafe {
            below().clGetPlatformInfo(front().platform.raw.0, what, room, value, size_out)
        },
    }
}

unsafe extern "system" fn device_info(
    device: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size_out: *mut usize,
) -> i32 {
    let (reply, settings) = (unsafe { Reply::new(room, value, size_out) }, &front().settings);
    match (what, settings.disguise.map(names)) {
        (CL_DEVICE_NAME, Some([.., name])) => {
            reply.text(settings.device_name.as_deref().unwrap_or(name))
        }
        (CL_DEVICE_VENDOR, Some([_, vendor, ..])) => reply.text(vendor),
        (CL_DEVICE_TYPE, Some(_)) => reply.value(CL_DEVICE_TYPE_ACCELERATOR),
        // Hosts keep binaries by this, and would not know that the added options have changed.
        (CL_DRIVER_VERSION, _) if !settings.options.is_empty() => {
            let version = front().device(device).info.driver_version.as_deref().unwrap_or_default();
            reply.text(&format!("{version} {:08x}", crc32fast::hash(settings.options.as_bytes())))
        }
        _ => unsafe { below().clGetDeviceInfo(device, what, room, value, size_out) },
    }
}

unsafe extern "system" fn kernel_info(
    kernel: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size_out: *mut usize,
) -> i32 {
    match what {
        CL_KERNEL_COMPUTE_UNIT_COUNT if front().is_fallback() => {
            unsafe { Reply::new(room, value, size_out) }.value(1_u32)
        }
        _ => unsafe { below().clGetKernelInfo(kernel, what, room, value, size_out) },
    }
}

unsafe extern "system" fn buffer(
    context: Handle,
    mut flags: u64,
    size: usize,
    mut host: Handle,
    status: *mut i32,
) -> Handle {
    unsafe {
        if front().is_fallback() {
            if flags & CL_MEM_EXT_PTR_XILINX != 0 {
                // In each form of `cl_mem_ext_ptr_t`, the host's memory is the second word.
                let Some([_, memory]) = host.cast::<[Handle; 2]>().as_ref() else {
                    return refuse(status, CL_INVALID_HOST_PTR);
                };
                host = if flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) == 0 {
                    null_mut()
                } else {
                    *memory
                };
            }
            // A host that is written for pocl may count on memory from `malloc` being used in place.
            let wanted = if front().settings.disguise.is_some() { VECTOR_ALIGNMENT } else { 16 };
            flags &= STANDARD_MEMORY_FLAGS;
            if flags & CL_MEM_USE_HOST_PTR != 0 && !host.addr().is_multiple_of(wanted) {
                return trace::buffer_made(unaligned::create(context, flags, size, host, status));
            }
        }
        trace::buffer_made(below().clCreateBuffer(context, flags, size, host, status))
    }
}

/// The only properties that there are name a bank.
pub(super) unsafe extern "system" fn buffer_with_properties(
    context: Handle,
    properties: Handle,
    flags: u64,
    size: usize,
    host: Handle,
    status: *mut i32,
) -> Handle {
    unsafe {
        match front().is_fallback() {
            true => buffer(context, flags, size, host, status),
            false => trace::buffer_made(
                below()
                    .clCreateBufferWithProperties(context, properties, flags, size, host, status),
            ),
        }
    }
}
