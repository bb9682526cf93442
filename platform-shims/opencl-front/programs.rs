//! The host's programs. A binary is loaded as the Rust API loads it, or has its source take its place.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, c_char};
use std::ptr::{null, null_mut};
use std::slice;
use std::sync::Arc;

use cl_sys::*;
use fpgart::shim::{Claim, Loader};
use fpgart::{CallError, Error, Result};
use fpgart_bitstream::source::BuildOptions;
use fpgart_bitstream::{Bitstream, Format};
use fpgart_opencl::Context;
use fpgart_opencl::api::{Raw, info};
use fpgart_opencl::layer::{Table, list, refuse, store, text};
use parking_lot::Mutex;

use super::objects::adopt;
use super::{Callback, Handle, Offered, below, explain, front};

/// The programs that the host has made from a binary, all of which are built.
static LOADED: Mutex<BTreeSet<Raw>> = Mutex::new(BTreeSet::new());

/// By device, the host's last program, and the claim that keeps other processes from replacing it.
static HELD: Mutex<BTreeMap<Raw, (Raw, Claim)>> = Mutex::new(BTreeMap::new());

/// By the host's context and a device in it. A stack knows a context by this object.
static CONTEXTS: Mutex<BTreeMap<(Raw, Raw), Arc<Context>>> = Mutex::new(BTreeMap::new());

pub(super) fn answer(table: Table) -> Table {
    table
        .clCreateProgramWithSource(from_source)
        .clCreateProgramWithBinary(from_binary)
        .clBuildProgram(build)
        .clCompileProgram(compile)
        .clReleaseProgram(release)
}

/// For a program or a context that is gone, or that is new and may have the address of such a one.
pub(super) fn forget(object: Handle) {
    LOADED.lock().remove(&Raw(object));
    CONTEXTS.lock().retain(|(context, _), _| context.0 != object);
}

unsafe extern "system" fn release(program: Handle) -> i32 {
    let references =
        unsafe { info!(below(), clGetProgramInfo(program, CL_PROGRAM_REFERENCE_COUNT)) };
    if references.value::<u32>().is_ok_and(|count| count == 1) {
        forget(program);
    }
    unsafe { below().clReleaseProgram(program) }
}

unsafe extern "system" fn from_source(
    context: Handle,
    count: u32,
    texts: *const *const u8,
    sizes: *const usize,
    status: *mut i32,
) -> Handle {
    let program =
        unsafe { adopt(below().clCreateProgramWithSource(context, count, texts, sizes, status)) };
    forget(program);
    let device = &front().devices[0].info;
    if program.is_null() && !device.board.has_compiler {
        log::error!("{device} has no compiler, so it takes only a bitstream");
    }
    program
}

unsafe extern "system" fn build(
    program: Handle,
    count: u32,
    devices: *const Handle,
    options: *const c_char,
    notify: Option<Callback>,
    data: Handle,
) -> i32 {
    unsafe {
        if LOADED.lock().contains(&Raw(program)) {
            notify.inspect(|notify| notify(program, data));
            return CL_SUCCESS;
        }
        below().clBuildProgram(program, count, devices, with_added(options).as_ptr(), notify, data)
    }
}

unsafe fn with_added(options: *const c_char) -> CString {
    let line = format!("{} {}", unsafe { text(options) }, front().settings.build_options());
    CString::new(line.trim()).unwrap_or_default()
}

unsafe extern "system" fn compile(
    program: Handle,
    count: u32,
    devices: *const Handle,
    options: *const c_char,
    header_count: u32,
    headers: Handle,
    names: Handle,
    notify: Option<Callback>,
    data: Handle,
) -> i32 {
    unsafe {
        let options = with_added(options);
        below().clCompileProgram(
            program,
            count,
            devices,
            options.as_ptr(),
            header_count,
            headers,
            names,
            notify,
            data,
        )
    }
}

unsafe extern "system" fn from_binary(
    context: Handle,
    count: u32,
    devices: *const Handle,
    sizes: *const usize,
    binaries: *const *const u8,
    statuses: *mut i32,
    status: *mut i32,
) -> Handle {
    unsafe {
        super::trace::collect();
        super::timeout::forget_launches();
        let given = list(devices, count).iter().zip(list(sizes, count)).zip(list(binaries, count));
        let choices = given.map(|((&device, &size), &start)| {
            let bytes = if start.is_null() { &[] } else { slice::from_raw_parts(start, size) };
            let device = front().device(device);
            Ok((device, front().settings.design_for(bytes, &device.info.board)?))
        });
        let outcome = choices.collect::<Result<Vec<_>>>().and_then(|files| match &files[..] {
            [] => Ok(refuse(status, CL_INVALID_VALUE)),
            _ if context.is_null() => Ok(refuse(status, CL_INVALID_CONTEXT)),
            _ => load(context, &files).inspect(|_| store(status, CL_SUCCESS)),
        });
        let program = outcome.unwrap_or_else(|error| {
            log::error!(
                "{}",
                if front().is_fallback() { explain(&error) } else { error.to_string() }
            );
            refuse(status, CL_INVALID_BINARY)
        });
        for position in (0..count as usize).filter(|_| !statuses.is_null()) {
            store(
                statuses.add(position),
                if program.is_null() { CL_INVALID_BINARY } else { CL_SUCCESS },
            );
        }
        program
    }
}

/// Makes one built program of each device's file. Xilinx's hosts never call `clBuildProgram`.
unsafe fn load(context: Handle, files: &[(&Offered, Bitstream)]) -> Result<Handle> {
    let mut options = BuildOptions::default();
    options.parse(&front().settings.build_options())?;
    let (mut program, mut binaries) = (None, Vec::new());
    for (device, file) in files {
        let is_built_here = matches!(file.description().format, Format::Source | Format::Spirv);
        let context = match files.len() > 1 && is_built_here {
            // Only in a context of its own does a build have just this device's binary.
            true => Context::new(device.id).map_err(Error::loading(file))?,
            false => unsafe { borrowed(context, device) },
        };
        let loader = Loader { context: &context, info: &device.info, driver: device.driver };
        loader.check(file)?;
        let is_deferred = claim(device, file)? && device.driver.quirks().defers_later_loads;
        let built = if is_deferred { None } else { Some(loader.load(file, &options)?.0.program) };
        binaries.push(match built {
            Some(built) if files.len() == 1 => {
                program = Some(built.retained());
                break;
            }
            Some(built) if is_built_here => Some(built.binary().map_err(Error::loading(file))?),
            _ => None,
        });
    }
    let program = match program {
        Some(program) => program,
        None => {
            unsafe { joined(context, files, &binaries) }.map_err(Error::loading(&files[0].1))?
        }
    };
    LOADED.lock().insert(Raw(program));
    for (device, _) in files {
        HELD.lock().entry(device.id.raw).and_modify(|(held, _)| *held = Raw(program));
    }
    Ok(unsafe { adopt(program) })
}

unsafe fn borrowed(context: Handle, device: &Offered) -> Arc<Context> {
    let make = || unsafe { Context::borrowed(device.id, Raw(context)) };
    CONTEXTS.lock().entry((Raw(context), device.id.raw)).or_insert_with(make).clone()
}

/// Tells other processes of the device's new design. Returns whether its last program still lives.
fn claim(device: &Offered, file: &Bitstream) -> Result<bool> {
    let mut held = HELD.lock();
    let last = held.remove(&device.id.raw).map_or(Raw(null_mut()), |(program, _)| program);
    held.insert(device.id.raw, (last, Claim::share(&device.info, &file.identity())?));
    Ok(LOADED.lock().contains(&last))
}

/// One program for all the devices, each with its build or else its file.
unsafe fn joined(
    context: Handle,
    files: &[(&Offered, Bitstream)],
    builds: &[Option<Vec<u8>>],
) -> Result<Handle, CallError> {
    let devices = Vec::from_iter(files.iter().map(|(device, _)| device.id.raw.0));
    let binaries =
        files.iter().zip(builds).map(|((_, file), build)| build.as_deref().unwrap_or(file.bytes()));
    let (sizes, starts): (Vec<_>, Vec<_>) =
        binaries.map(|bytes| (bytes.len(), bytes.as_ptr())).unzip();
    let (count, mut status) = (devices.len() as u32, CL_SUCCESS);
    unsafe {
        let program = below().clCreateProgramWithBinary(
            context,
            count,
            devices.as_ptr(),
            sizes.as_ptr(),
            starts.as_ptr(),
            null_mut(),
            &mut status,
        );
        CallError::check("clCreateProgramWithBinary", status)?;
        let status =
            below().clBuildProgram(program, count, devices.as_ptr(), null(), None, null_mut());
        CallError::check("clBuildProgram", status)
            .inspect_err(|_| _ = below().clReleaseProgram(program))?;
        Ok(program)
    }
}
