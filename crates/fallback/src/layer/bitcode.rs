//! Having pocl build a text by way of LLVM bitcode, which the disk cache keeps.
//!
//! pocl finds a source in its own cache only after it has preprocessed it with all of OpenCL's
//! headers, which takes as long as the rest of a start. Bitcode it finds at once. The binary of a
//! built program would do too, but for that pocl makes machine code of every kernel a second time.

use std::ffi::CStr;
use std::ptr::null_mut;

use cl_sys::*;
use fpgart_opencl::api::{Handle, Raw, info, raw_list};

use super::compile::{Devices, Refusal};
use super::pocl;
use super::programs::Owned;
use crate::CacheKey;

/// In a binary of pocl's, this name is followed by a length and by that many bytes of bitcode.
const FILE_NAME: &[u8] = b"/program.bc";

/// Returns the program, the status of its build and pocl's log.
pub(super) unsafe fn build(
    text: &str,
    flags: &CStr,
    context: Handle,
    (device, devices): Devices<'_>,
) -> Result<(Owned, i32, String), Refusal> {
    unsafe {
        let count = info!(pocl(), clGetContextInfo(context, CL_CONTEXT_NUM_DEVICES)).value::<u32>();
        if count.is_ok_and(|count| count == 1)
            && devices.len() <= 1
            && let Some((program, log)) = by_bitcode(text, flags, context, device)
        {
            return Ok((program, CL_SUCCESS, log));
        }
        // This also gives the messages of a source that has failed above.
        let program = with_source(text, context).map_err(|status| (status, String::new()))?;
        let status = build_for(&program, devices, flags);
        let log = log_of(&program, device);
        Ok((program, status, log))
    }
}

unsafe fn by_bitcode(
    text: &str,
    flags: &CStr,
    context: Handle,
    device: Handle,
) -> Option<(Owned, String)> {
    unsafe {
        let platform = info!(pocl(), clGetDeviceInfo(device, CL_DEVICE_PLATFORM)).value::<usize>();
        let platform = platform.ok()? as Handle;
        // It names the release of LLVM too.
        let version =
            info!(pocl(), clGetPlatformInfo(platform, CL_PLATFORM_VERSION)).text().ok()?;
        let ask = |what| info!(pocl(), clGetDeviceInfo(device, what)).text().ok();
        let maker = [version, ask(CL_DEVICE_NAME)?, ask(CL_DEVICE_VERSION)?].join("\n");
        let key = CacheKey { maker: &maker, contents: text, flags: flags.to_str().ok()? };
        let entry = (crate::host().cached)(key, &mut || compile(text, flags, context, device))?;
        let log = CStr::from_bytes_until_nul(&entry).ok()?;
        let bitcode = &entry[log.count_bytes() + 1..];
        let (size, start, none) = (bitcode.len(), bitcode.as_ptr(), null_mut());
        let raw = pocl().clCreateProgramWithBinary(context, 1, &device, &size, &start, none, none);
        let program = (!raw.is_null()).then(|| Owned(Raw(raw)))?;
        (build_for(&program, &[device], flags) == CL_SUCCESS)
            .then(|| (program, log.to_string_lossy().into()))
    }
}

/// Returns the log, a zero byte and the bitcode.
unsafe fn compile(text: &str, flags: &CStr, context: Handle, device: Handle) -> Option<Vec<u8>> {
    unsafe {
        let (api, object, none) = (pocl(), with_source(text, context).ok()?, null_mut());
        let raw = object.0.0;
        let status =
            api.clCompileProgram(raw, 1, &device, flags.as_ptr(), 0, none, none, None, none);
        let size = (status == CL_SUCCESS)
            .then(|| info!(api, clGetProgramInfo(raw, CL_PROGRAM_BINARY_SIZES)).value().ok())??;
        let mut binary = vec![0_u8; size];
        let mut start = binary.as_mut_ptr();
        let (room, place) = (size_of_val(&start), (&raw mut start).cast());
        api.clGetProgramInfo(raw, CL_PROGRAM_BINARIES, room, place, null_mut());
        Some([log_of(&object, device).as_bytes(), &[0], bitcode_in(&binary)?].concat())
    }
}

fn bitcode_in(binary: &[u8]) -> Option<&[u8]> {
    let name = binary.windows(FILE_NAME.len()).position(|bytes| bytes == FILE_NAME)?;
    let (length, rest) = binary[name + FILE_NAME.len()..].split_first_chunk()?;
    rest.get(..u32::from_le_bytes(*length) as usize).filter(|it| it.starts_with(b"BC\xc0\xde"))
}

unsafe fn with_source(text: &str, context: Handle) -> Result<Owned, i32> {
    let mut status = CL_SUCCESS;
    let raw = unsafe {
        pocl().clCreateProgramWithSource(context, 1, &text.as_ptr(), &text.len(), &mut status)
    };
    if raw.is_null() { Err(status) } else { Ok(Owned(Raw(raw))) }
}

unsafe fn build_for(program: &Owned, devices: &[Handle], flags: &CStr) -> i32 {
    let (count, devices) = raw_list(devices);
    unsafe { pocl().clBuildProgram(program.0.0, count, devices, flags.as_ptr(), None, null_mut()) }
}

unsafe fn log_of(program: &Owned, device: Handle) -> String {
    let what = CL_PROGRAM_BUILD_LOG;
    unsafe { info!(pocl(), clGetProgramBuildInfo(program.0.0, device, what)) }
        .text()
        .unwrap_or_default()
}
