//! The signatures of a program whose file does not state them.

use std::collections::BTreeSet;
use std::sync::Arc;

use cl_sys::*;
use fpgart_bitstream::{ArgInfo, ArgKind, ElementType, KernelInfo};
use fpgart_opencl::{CallError, KernelHandle, Program};

pub(crate) fn ask_driver(program: &Arc<Program>) -> Result<Vec<KernelInfo>, CallError> {
    let describe = |name: String| {
        let mut kernel = program.kernel(&name)?;
        let attributes = kernel.attributes();
        let mut info = KernelInfo::default();
        info.name = name;
        info.autorun = attributes
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|word| word == "autorun");
        info.args = (0..kernel.arg_count()?).map(|index| arg(&mut kernel, index)).collect();
        info.required_local_size = kernel.required_local_size();
        info.ndrange = info.required_local_size.is_some_and(|size| size != [1; 3]);
        Ok(info)
    };
    program.kernel_names()?.into_iter().map(describe).collect()
}

/// Takes the arguments from a twin of the source, in which every kernel has at least one.
///
/// `build_after` builds the source again with more text at its start.
pub(super) fn ask_twin(
    kernels: &mut [KernelInfo],
    build_after: impl FnOnce(&str) -> Option<Vec<KernelInfo>>,
) {
    let (bare, others): (Vec<_>, Vec<_>) = kernels.iter_mut().partition(|it| it.args.is_empty());
    let define = |name: &str| format!("#define {name}(...) {name}(int fpgart_unused)\n");
    let prefix: String = bare.iter().map(|kernel| define(&kernel.name)).collect();
    let twins = build_after(&prefix).unwrap_or_default();
    for kernel in others {
        if let Some(twin) = twins.iter().find(|twin| twin.name == kernel.name) {
            kernel.args.clone_from(&twin.args);
        }
    }
}

fn arg(kernel: &mut KernelHandle, index: u32) -> ArgInfo {
    let type_name = kernel.arg_text(index, CL_KERNEL_ARG_TYPE_NAME);
    let qualifiers: u64 = kernel.arg_value(index, CL_KERNEL_ARG_TYPE_QUALIFIER).unwrap_or(0);
    let kind = match kernel.arg_value(index, CL_KERNEL_ARG_ADDRESS_QUALIFIER) {
        _ if ArgKind::is_object_type(&type_name) || qualifiers & CL_KERNEL_ARG_TYPE_PIPE != 0 => {
            ArgKind::Object
        }
        Some(CL_KERNEL_ARG_ADDRESS_GLOBAL) => ArgKind::Global,
        Some(CL_KERNEL_ARG_ADDRESS_CONSTANT) => ArgKind::Constant,
        Some(CL_KERNEL_ARG_ADDRESS_LOCAL) => ArgKind::Local,
        Some(_) => ArgKind::Value,
        // With no value, local memory takes any size, and a buffer only a handle's.
        // A larger size than that would overrun NVIDIA's driver.
        None if kernel.set_local(index, 1).is_ok() => ArgKind::Local,
        None if kernel.set_local(index, size_of::<cl_mem>()).is_ok() => ArgKind::Global,
        None => ArgKind::Value,
    };
    let mut arg =
        ArgInfo::new(index, kind).declared(&kernel.arg_text(index, CL_KERNEL_ARG_NAME), &type_name);
    arg.read_only |= arg.is_buffer() && qualifiers & CL_KERNEL_ARG_TYPE_CONST != 0;
    arg
}

/// Finds the sizes of structs, and the types behind typedefs, which no query gives.
///
/// `build_with` builds the source again with more text at its end. That text has a kernel for
/// each type, which states the answers as its required work-group size.
pub(super) fn measure_named_types(
    kernels: &mut [KernelInfo],
    build_with: impl FnOnce(&str) -> Result<Program, CallError>,
) {
    let args = kernels.iter().flat_map(|kernel| &kernel.args);
    let mut names = BTreeSet::new();
    names.extend(args.filter_map(unmeasured_type).map(str::to_owned));
    if names.is_empty() {
        return;
    }
    let mut probes = String::new();
    for (number, name) in names.iter().enumerate() {
        let which = ElementType::probe(name);
        probes += &format!("__attribute__((reqd_work_group_size(sizeof({name}), 1 + {which}, 1)))");
        probes += &format!(" __kernel void fpgart_type_{number}(int unused) {{}}\n");
    }
    let program = match build_with(&probes) {
        Ok(program) => Arc::new(program),
        Err(error) => return log::debug!("cannot measure the types {names:?}: {error}"),
    };
    for (number, name) in names.iter().enumerate() {
        let probe = program.kernel(&format!("fpgart_type_{number}"));
        let Some([size, which, _]) =
            probe.ok().as_ref().and_then(KernelHandle::required_local_size)
        else {
            continue;
        };
        for arg in kernels.iter_mut().flat_map(|kernel| &mut kernel.args) {
            if unmeasured_type(arg) == Some(name) {
                arg.size = Some(size);
                arg.element = ElementType::from_probe(which as u64 - 1);
            }
        }
    }
}

fn unmeasured_type(arg: &ArgInfo) -> Option<&str> {
    let name = arg.type_name.as_deref()?.trim_end_matches(['*', ' ']);
    let is_spelt_out = name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == ' ');
    (arg.size.is_none()
        && !matches!(arg.kind, ArgKind::Object | ArgKind::Stream)
        && name != "void"
        && is_spelt_out)
        .then_some(name)
}
