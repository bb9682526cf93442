//! The host's programs: a binary is checked for fit, or has its source take its place.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::{env, fs, slice};

use cl_sys::*;
use parking_lot::Mutex;

use super::objects::adopt;
use super::{Callback, Disguise, Handle, below, front};
use crate::bitstream::{Bitstream, Board, Format};
use crate::opencl::api::{Raw, query_text};
use crate::opencl::layer::{Table, list, refuse, store, text};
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

fn added_options() -> String {
    let settings = &front().settings;
    let vendor = match settings.disguise {
        Some(Disguise::Xilinx) => "-D__xilinx__",
        Some(_) => "-DINTELFPGA_CL",
        None => "",
    };
    format!("{vendor} {}", settings.options)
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
    let line = format!("{} {}", unsafe { text(options) }, added_options());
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

/// The file that the host has read these bytes from, among its arguments and the usual folders.
fn file_with(bytes: &[u8]) -> Option<Bitstream> {
    let homes =
        [Some(".".into()), env::current_exe().ok().and_then(|exe| Some(exe.parent()?.to_owned()))];
    let folders = homes.into_iter().flatten().flat_map(|home: PathBuf| {
        ["", "bin", "xclbin", "bitstreams"].map(|inner| home.join(inner))
    });
    let listed = folders
        .flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten())
        .map(|entry| entry.path());
    let has_size =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() == bytes.len() as u64);
    let candidates = env::args_os().map(PathBuf::from).chain(listed).filter(has_size);
    candidates.filter_map(|path| Bitstream::open(path).ok()).find(|file| file.bytes() == bytes)
}

/// What the device gets for the host's binary. The result must not outlive `bytes`.
fn choose(bytes: &'static [u8], board: &Board) -> Result<Bitstream> {
    let file = file_with(bytes).map_or_else(|| Bitstream::from_bytes(bytes), Ok);
    let is_fallbacks = |file: &Bitstream| {
        file.description().format == Format::Pocl
            || bytes.starts_with(crate::bitstream::KEPT_SOURCE_MAGIC.as_bytes())
    };
    if let Some(source) = front()
        .settings
        .source
        .as_deref()
        .filter(|_| board.has_compiler && !file.as_ref().is_ok_and(is_fallbacks))
    {
        log::info!("{} takes the place of the host's binary", Path::display(source));
        return Ok(Bitstream::open(source)?);
    }
    let file = file?;
    for source in file.changed_sources() {
        log::warn!("{} has changed since {} was built from it", source.display(), file.origin());
    }
    let chosen = file.for_board(board)?;
    chosen.verify()?;
    Ok(chosen)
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
            let file = choose(bytes, &info.board)?;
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
            let is_for_fallback =
                front().is_fallback() && matches!(error, Error::Misfit { .. } | Error::Read(_));
            log::error!(
                "{error}{}",
                if is_for_fallback {
                    "\n  `fpgart exec --source FILE.cl` names the design"
                } else {
                    ""
                }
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
    options.parse(&added_options())?;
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
        FROM_BINARY.lock().insert(Raw(program), true);
        Ok(program)
    }
}
