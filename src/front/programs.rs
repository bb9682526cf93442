//! The host's programs: a binary is checked for fit, or has its source take its place.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::ptr::{null, null_mut};
use std::slice;
use std::sync::Arc;

use cl_sys::*;
use parking_lot::Mutex;

use super::objects::adopt;
use super::{Callback, Handle, below, explain, front};
use crate::bitstream::{Bitstream, Format};
use crate::opencl::api::{Raw, query_text};
use crate::opencl::layer::{Table, list, refuse, store, text};
use crate::opencl::{Context, Program};
use crate::runtime::ask_driver;
use crate::source::BuildOptions;
use crate::vendor::Claim;
use crate::{Error, Result};

/// The programs that the host made from a binary, and whether each was built from source for it.
static FROM_BINARY: Mutex<BTreeMap<Raw, bool>> = Mutex::new(BTreeMap::new());

/// By device.
static CLAIMS: Mutex<BTreeMap<Raw, Claim>> = Mutex::new(BTreeMap::new());

pub(super) fn answer(table: Table) -> Table {
    table
        .clCreateProgramWithSource(from_source)
        .clCreateProgramWithBinary(from_binary)
        .clBuildProgram(build)
        .clCompileProgram(compile)
}

/// It may have the address of one that is gone.
unsafe fn fresh(program: Handle) -> Handle {
    FROM_BINARY.lock().remove(&Raw(program));
    unsafe { adopt(program) }
}

unsafe extern "system" fn from_source(
    context: Handle,
    count: u32,
    texts: *const *const u8,
    sizes: *const usize,
    status: *mut i32,
) -> Handle {
    let program =
        unsafe { fresh(below().clCreateProgramWithSource(context, count, texts, sizes, status)) };
    let device = &front().devices[0].1;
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
        let is_built = FROM_BINARY.lock().get(&Raw(program)).copied();
        let longer = with_added(options);
        let options = match is_built {
            Some(true) => {
                notify.inspect(|notify| notify(program, data));
                return CL_SUCCESS;
            }
            Some(false) => options,
            None => longer.as_ptr(),
        };
        below().clBuildProgram(program, count, devices, options, notify, data)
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
        let given = list(devices, count).iter().zip(list(sizes, count)).zip(list(binaries, count));
        let choices = given.map(|((&device, &size), &start)| {
            let bytes = if start.is_null() { &[] } else { slice::from_raw_parts(start, size) };
            let (id, info) = front().device(device);
            let file = front().settings.design_for(bytes, &info.board)?;
            let mut claims = CLAIMS.lock();
            claims.remove(&id.raw);
            claims.insert(id.raw, Claim::share(info, &file.identity())?);
            Ok(file)
        });
        let outcome = choices.collect::<Result<Vec<_>>>().and_then(|files| match &files[..] {
            [] => Ok(refuse(status, CL_INVALID_VALUE)),
            [first, ..] if first.description().format == Format::Source => {
                build_in_place(context, list(devices, count), first)
                    .inspect(|_| store(status, CL_SUCCESS))
            }
            _ => {
                let (sizes, starts): (Vec<_>, Vec<_>) =
                    files.iter().map(|file| (file.bytes().len(), file.bytes().as_ptr())).unzip();
                let program = fresh(below().clCreateProgramWithBinary(
                    context,
                    count,
                    devices,
                    sizes.as_ptr(),
                    starts.as_ptr(),
                    null_mut(),
                    status,
                ));
                FROM_BINARY.lock().insert(Raw(program), false);
                Ok(program)
            }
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

/// Xilinx's hosts never call `clBuildProgram`.
unsafe fn build_in_place(context: Handle, devices: &[Handle], file: &Bitstream) -> Result<Handle> {
    let mut options = BuildOptions::default();
    options.parse(&front().settings.build_options())?;
    let unit = file.source().flatten(&options)?;
    let flags = CString::new(unit.flags(&options)).unwrap_or_default();
    unsafe {
        let mut status = CL_SUCCESS;
        let program = from_source(context, 1, &unit.text.as_ptr(), &unit.text.len(), &mut status);
        crate::CallError::check("clCreateProgramWithSource", status)
            .map_err(Error::loading(file))?;
        if let Err(cause) = crate::CallError::check(
            "clBuildProgram",
            below().clBuildProgram(program, 0, null(), flags.as_ptr(), None, null_mut()),
        ) {
            let log = query_text("clGetProgramBuildInfo", |size, value, size_out| {
                below().clGetProgramBuildInfo(
                    program,
                    devices[0],
                    CL_PROGRAM_BUILD_LOG,
                    size,
                    value,
                    size_out,
                )
            });
            below().clReleaseProgram(program);
            return Err(Error::Build {
                design: file.origin().into(),
                cause,
                log: log.unwrap_or_default(),
            });
        }
        if file.original().is_some() {
            match_original(file, program, devices[0])
                .inspect_err(|_| _ = below().clReleaseProgram(program))?;
        }
        FROM_BINARY.lock().insert(Raw(program), true);
        Ok(program)
    }
}

/// Refuses a built source whose kernels are not those of the bitstream that it stands in for.
unsafe fn match_original(file: &Bitstream, program: Handle, device: Handle) -> Result<()> {
    let context = Context::new(front().device(device).0).map_err(Error::loading(file))?;
    // SAFETY: the program is live, and the handle below gives this reference back.
    unsafe { below().clRetainProgram(program) };
    let kernels = ask_driver(&Arc::new(Program::new(&context, Raw(program))));
    file.match_original(&mut kernels.map_err(Error::loading(file))?)
}
