//! pocl, under the fallback's layer.

use std::env;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use fpgart_bitstream::source::{BuildOptions, Source, TranslationUnit};
use fpgart_bitstream::{ArgKind, Bitstream, KernelInfo};
use fpgart_fallback::{CacheKey, Host};
use fpgart_opencl::{CallError, Platform, Program, Status};

use super::{Driver, PLAIN, Quirks};
use crate::environment::set_default;
use crate::fallback::Dataflow;
use crate::runtime::CacheEntry;
use crate::{Error, Result};

pub(super) struct Fallback;

pub(super) fn with_fallback(pocl: Platform) -> Platform {
    let (observer, traffic) = (crate::trace::OBSERVER, crate::trace::record_traffic);
    let code_hash = env!("FPGART_CODE_HASH");
    fpgart_fallback::over(pocl, Host { code_hash, observer, traffic, cached })
}

fn cached(key: CacheKey<'_>, make: &mut dyn FnMut() -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let Some(entry) = CacheEntry::made_by(key.maker, key.contents, key.flags) else {
        return make();
    };
    entry.read().map(|((), bytes)| bytes).or_else(|| make().inspect(|made| entry.write(&(), made)))
}

impl Driver for Fallback {
    fn hold_launches(&self, program: &Program) -> Option<Box<dyn Send>> {
        Some(Box::new(Dataflow::of(program)?.hold()?))
    }

    fn quirks(&self) -> Quirks {
        Quirks {
            needs_flush: false,
            refuses_other_source: true,
            has_checks: true,
            cancel: Some(fpgart_fallback::cancel),
            has_full_channel: fpgart_fallback::has_full_channel,
            ..PLAIN
        }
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

    fn translate(
        &self,
        file: &Bitstream,
        options: &BuildOptions,
    ) -> Result<Option<(Source, Vec<PathBuf>)>> {
        if !file.description().is_cpp {
            return Ok(None);
        }
        let mut options = options.clone();
        options.add_environment();
        let xclbin = file.original().map(Bitstream::description);
        let (text, files) =
            fpgart_hls::translate(&file.source(), &options, xclbin).map_err(|log| {
                let cause = CallError::new(
                    "clBuildProgram",
                    Status(cl_sys::CL_BUILD_PROGRAM_FAILURE),
                    Vec::new(),
                );
                Error::Build { design: file.origin().into(), cause, log }
            })?;
        Ok(Some((Source::on_disk("<source>".into(), text.as_bytes()), files)))
    }

    fn extend_source(
        &self,
        source: &Source,
        options: &BuildOptions,
    ) -> Result<Option<TranslationUnit>> {
        let mut extended = options.clone();
        extended.add_environment();
        Ok((extended != *options).then(|| source.flatten(&extended)).transpose()?)
    }

    fn complete(&self, program: &Program, kernels: &mut [KernelInfo]) {
        for facts in fpgart_fallback::kernel_facts(program) {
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
        for mut own in fpgart_fallback::hls_kernels(program) {
            // No host steers registers here, so one that takes anything is launched.
            own.autorun &= !own.is_steered_by_registers();
            kernels.iter_mut().filter(|it| it.name == own.name).for_each(|it| it.clone_from(&own));
        }
    }
}

fn is_writable(folder: &Path) -> bool {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.and_then(|()| tempfile::tempfile_in(folder)).is_ok()
}

fn spare_cache() -> Option<PathBuf> {
    let user = nix::unistd::geteuid().as_raw();
    let parents = [env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
    parents
        .into_iter()
        .map(|parent| parent.join(format!("fpgart-pocl-{user}")))
        .find(|it| fpgart_base::paths::private_folder(it).is_ok())
}
