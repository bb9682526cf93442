//! pocl, under the fallback's layer.

use std::env;
use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::{Driver, PLAIN, Quirks};
use crate::Result;
use crate::bitstream::{ArgKind, KernelInfo};
use crate::environment::set_default;
use crate::fallback::Dataflow;
use crate::opencl::Program;
use crate::source::{BuildOptions, Source, Unit};

pub(super) struct Fallback;

impl Driver for Fallback {
    fn hold_launches(&self, program: &Program) -> Option<Box<dyn Send>> {
        Some(Box::new(crate::fallback::Dataflow::of(program)?.hold()?))
    }

    fn quirks(&self) -> Quirks {
        Quirks { needs_flush: false, ..PLAIN }
    }

    /// pocl offers no device unless it can write its cache.
    fn prepare(&self) {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let caches = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        if variable("POCL_CACHE_DIR").is_none()
            && !caches.is_some_and(|caches| is_writable(&caches.join("pocl/kcache")))
            && let Some(folder) = spare_cache()
        {
            set_default("POCL_CACHE_DIR", folder);
        }
    }

    fn extend_source(&self, source: &Source, options: &BuildOptions) -> Result<Option<Unit>> {
        let mut extended = options.clone();
        extended.add_environment();
        Ok((extended != *options).then(|| source.flatten(&extended)).transpose()?)
    }

    fn complete(&self, program: &Program, kernels: &mut [KernelInfo]) {
        for facts in crate::fallback::kernel_facts(program) {
            for kernel in kernels.iter_mut().filter(|kernel| kernel.name == facts.name) {
                let has_groups = kernel.required_local_size.is_some_and(|size| size != [1; 3]);
                kernel.ndrange = facts.uses_ids || has_groups;
            }
        }
        // A pipe argument joins kernels by its name, or is a port, so the host passes nothing for it.
        for (name, index) in Dataflow::of(program).iter().flat_map(Dataflow::pipes) {
            let args = kernels
                .iter_mut()
                .filter(|kernel| kernel.name == name)
                .flat_map(|kernel| &mut kernel.args);
            args.filter(|arg| arg.index == index).for_each(|arg| {
                (arg.kind, arg.type_name) = (ArgKind::Stream, Some("pipe".into()));
            });
        }
    }
}

fn is_writable(folder: &Path) -> bool {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.and_then(|()| tempfile::tempfile_in(folder)).is_ok()
}

/// The cache holds code that will run, so a folder that another user could write is of no use.
fn spare_cache() -> Option<PathBuf> {
    let user = nix::unistd::geteuid().as_raw();
    let is_private = |folder: &PathBuf| {
        is_writable(folder)
            && folder.symlink_metadata().is_ok_and(|it| it.uid() == user && it.mode() & 0o022 == 0)
    };
    let parents = [env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
    parents.into_iter().map(|parent| parent.join(format!("fpgart-pocl-{user}"))).find(is_private)
}
