//! Launches.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::slice;
use std::sync::Arc;

use fpgart::bitstream::{ArgInfo, ArgKind, Resolver, Vendor};
use fpgart::{Arg, Args, Design, DesignSpec, Device, Error, Kernel};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::devices::opencl_device;
use crate::memory::buffer;
use crate::{fail, or_fail};

const VALUE: u8 = 0;
const POINTER: u8 = 1;
const STRUCT: u8 = 2;

type Sizes = [[u32; 3]; 2];

struct Module {
    mask: i32,
    file: CString,
    design: Design,
    /// Each with the sizes of its last launch.
    kernels: Vec<(CString, Sizes, Arc<Kernel>)>,
}

static MODULES: Mutex<Vec<Module>> = Mutex::new(Vec::new());

fn load(device: &Device, file: &CStr, kernel: &CStr) -> fpgart::Result<Design> {
    let vendor = device.info().board.vendor;
    let module = Path::new(OsStr::from_bytes(file.to_bytes()));
    // The HLS flow asks for `MODULE.cl` too, but has its code in `MODULE.hls`.
    let is_hls = vendor == Vendor::Fallback && kernel == c"hls_top";
    let hls = is_hls.then(|| module.with_extension("hls"));
    let hls = hls.filter(|it| Resolver::new().resolve(it, &device.info().board).is_ok());
    let spec = DesignSpec::new(hls.as_deref().unwrap_or(module)).infer_groups();
    // On XRT one file serves every module.
    let spec = if vendor == Vendor::Xilinx { spec.prefer_executable() } else { spec };
    // Generated code tests for this, and only Intel's offline compiler defines it.
    device.load(if vendor == Vendor::Intel { spec.define("INTELFPGA_CL", 224) } else { spec })
}

/// One spelling for each module, whose file may be there only as a bitstream.
fn real(file: &CStr) -> PathBuf {
    let path = Path::new(OsStr::from_bytes(file.to_bytes()));
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}

fn kernel(mask: i32, file: &CStr, name: &CStr, sizes: Sizes) -> Arc<Kernel> {
    let mut modules = MODULES.lock();
    let position = modules
        .iter()
        .position(|module| module.mask == mask && *module.file == *file)
        .unwrap_or_else(|| {
            let device = opencl_device(mask, "anydsl_launch_kernel");
            let is_same =
                |module: &&Module| module.mask == mask && real(&module.file) == real(file);
            let known = modules.iter().find(is_same).map(|module| module.design.clone());
            let design =
                or_fail(known.map_or_else(|| load(device, file, name), Ok).or_else(|error| {
                    match error {
                        // A board holds one design at a time.
                        Error::Occupied { .. } => {
                            modules.retain(|module| module.mask != mask);
                            load(device, file, name)
                        }
                        error => Err(error),
                    }
                }));
            modules.push(Module { mask, file: file.into(), design, kernels: Vec::new() });
            modules.len() - 1
        });
    let Module { design, kernels, .. } = &mut modules[position];
    if let Some((.., kernel)) =
        kernels.iter().find(|(known, last, _)| **known == *name && *last == sizes)
    {
        return kernel.clone();
    }
    let plain = or_fail(design.kernel(&name.to_string_lossy()));
    let kernel = Arc::new(match sizes.map(|size| size.map(|extent| extent as usize)) {
        [[1, 1, 1], [1, 1, 1]] => plain.global_size(1),
        [grid, block] => plain.global_size(grid).local_size(block),
    });
    kernels.retain(|(known, ..)| **known != *name);
    kernels.push((name.into(), sizes, kernel.clone()));
    kernel
}

/// The program's bytes, with zeros up to `wanted`. It leaves out a struct's tail padding, which the
/// kernel counts.
fn padded(bytes: &[u8], wanted: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes.resize(wanted.max(bytes.len()), 0);
    bytes
}

#[unsafe(no_mangle)]
unsafe extern "C" fn anydsl_launch_kernel(
    mask: i32,
    file: *const c_char,
    name: *const c_char,
    grid: *const [u32; 3],
    block: *const [u32; 3],
    addresses: *const *const c_void,
    sizes: *const u32,
    _alignments: *const u32,
    padded_sizes: *const u32,
    kinds: *const u8,
    count: u32,
) {
    let kernel =
        unsafe { kernel(mask, CStr::from_ptr(file), CStr::from_ptr(name), [*grid, *block]) };
    let declared = kernel.info().args.iter().filter(|arg| arg.kind != ArgKind::Stream);
    let given = || {
        let declared = declared.clone().map(Some).chain(std::iter::repeat(None));
        (0..count as usize)
            .zip(declared)
            .map(|(at, declared)| (at, unsafe { *kinds.add(at) }, declared))
    };
    let bytes = |at| unsafe {
        slice::from_raw_parts(addresses.add(at).read().cast::<u8>(), *sizes.add(at) as usize)
    };
    let padded_size = |at| unsafe { *padded_sizes.add(at) as usize };
    // The arguments borrow these, so they are gathered first.
    let (mut buffers, mut structs) = (Few::new(), Vec::new());
    for (at, kind, declared) in given() {
        match kind {
            POINTER => {
                let pointer = unsafe { *addresses.add(at).read().cast::<*const c_void>() };
                buffers.push((!pointer.is_null()).then(|| buffer(pointer)));
            }
            STRUCT if declared.is_some_and(ArgInfo::is_buffer) => {
                structs.push(padded(bytes(at), padded_size(at)))
            }
            VALUE | STRUCT => {}
            _ => fail(format!("{kind} is not a kind of kernel argument")),
        }
    }
    let (mut args, mut buffers, mut structs) = (Few::new(), buffers.iter(), structs.iter());
    for (at, kind, declared) in given() {
        match kind {
            POINTER => match buffers.next() {
                Some(Some((buffer, offset))) => args.push(Arg::from_element(buffer, *offset)),
                _ => args.push(Arg::null()),
            },
            STRUCT if declared.is_some_and(ArgInfo::is_buffer) => {
                args.extend(structs.next().map(Arg::from))
            }
            _ => match declared.and_then(|arg| arg.size) {
                Some(own) if own > bytes(at).len() && own <= padded_size(at) => {
                    args.push(Arg::bytes(&padded(bytes(at), own)))
                }
                _ => args.push(Arg::bytes(bytes(at))),
            },
        }
    }
    or_fail(kernel.launch(InPlace(&mut args))).detach();
}

/// A list that is seldom on the heap, where a launch would contend with the driver's threads.
type Few<T> = SmallVec<[T; 16]>;

struct InPlace<'list, 'a>(&'list mut [Arg<'a>]);

impl<'a> Args<'a> for InPlace<'_, 'a> {
    fn into_args(self) -> impl AsMut<[Arg<'a>]> {
        self.0
    }
}
