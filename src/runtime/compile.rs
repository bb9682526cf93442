//! Building a design from source or SPIR-V.

use std::path::PathBuf;
use std::sync::Arc;

use fpgart_bitstream::source::{self, BuildOptions, TranslationUnit};
use fpgart_bitstream::{Bitstream, KernelInfo};
use fpgart_opencl::{CallError, Program};

#[cfg(feature = "cache")]
use super::cache::{CacheEntry, Record};
use super::load::Loader;
use super::signature;
use crate::{Error, Result};

pub struct Built {
    pub program: Arc<Program>,
    pub kernels: Vec<KernelInfo>,
    pub log: String,
    pub from_cache: bool,
    /// The headers and the models that were read.
    pub files: Vec<PathBuf>,
}

pub(super) fn source(
    device: &Loader<'_>,
    file: &Bitstream,
    options: &BuildOptions,
) -> Result<Built> {
    // What is translated has the macros and the headers in it, and needs only fpgart's own flags.
    let switches = options.flags.iter().filter(|flag| flag.starts_with("-fpgart-")).cloned();
    let switches = BuildOptions { flags: switches.collect(), ..BuildOptions::default() };
    let ((source, mut files), options) = match device.driver.translate(file, options)? {
        Some(translated) => (translated, &switches),
        None => ((file.source(), Vec::new()), options),
    };
    let unit = source.flatten(options)?;
    let flags = unit.flags(options);
    let extended = device.driver.extend_source(&source, options)?;
    files.extend([&unit].into_iter().chain(&extended).flat_map(TranslationUnit::files_on_disk));
    #[cfg(feature = "cache")]
    let cache = CacheEntry::new(device.info, extended.as_ref().unwrap_or(&unit), &flags);
    #[cfg(feature = "cache")]
    if let Some((Record { kernels, log }, binary)) = cache.as_ref().and_then(CacheEntry::read) {
        match Program::from_binary(device.context, &binary)
            .and_then(|program| program.build(&flags).map(|()| program))
        {
            Ok(program) => {
                show_warnings(&log);
                return Ok(Built {
                    program: Arc::new(program),
                    kernels,
                    log,
                    from_cache: true,
                    files,
                });
            }
            Err(error) => log::debug!("the cached build of {} is refused: {error}", file.origin()),
        }
    }

    let build = |text: &str, flags| finish(Program::from_source(device.context, text), file, flags);
    let plain_flags = flags.replace("-cl-kernel-arg-info", "");
    let (mut built, flags) = match build(&unit.text, &flags) {
        // With that flag, NVIDIA's compiler fails on a kernel that has no arguments.
        Err(Error::Build { log, .. }) if log.contains("ptxas") => {
            let mut built = build(&unit.text, &plain_flags)?;
            signature::ask_twin(&mut built.kernels, |prefix| {
                build(&format!("{prefix}{}", unit.text), &flags).ok().map(|twin| twin.kernels)
            });
            (built, &plain_flags)
        }
        built => (built?, &flags),
    };
    let ndranges = source::functions_that_use_ids(&unit.contents);
    for kernel in &mut built.kernels {
        kernel.ndrange |= ndranges.contains(&kernel.name.as_str());
    }
    device.driver.complete(&built.program, &mut built.kernels);
    signature::measure_named_types(&mut built.kernels, |probes| {
        let program = Program::from_source(device.context, &format!("{}{probes}", unit.text))?;
        program.build(&format!("{flags} -w")).map(|()| program)
    });
    #[cfg(feature = "cache")]
    if let Some(cache) = cache
        && let Ok(binary) = built.program.binary()
    {
        cache.write(&Record { kernels: built.kernels.clone(), log: built.log.clone() }, &binary);
    }
    #[cfg(feature = "cache")]
    show_warnings(&built.log);
    Ok(Built { files, ..built })
}

/// A host with no features has only [`Design::build_log`](crate::Design::build_log).
#[cfg(feature = "cache")]
fn show_warnings(log: &str) {
    for (place, what) in log.lines().filter_map(|line| line.split_once("warning: ")) {
        log::warn!("{place}{what}");
    }
}

pub(super) fn spirv(
    device: &Loader<'_>,
    file: &Bitstream,
    options: &BuildOptions,
) -> Result<Built> {
    finish(Program::from_spirv(device.context, file.bytes()), file, &options.flags.join(" "))
}

fn finish(program: Result<Program, CallError>, file: &Bitstream, flags: &str) -> Result<Built> {
    let program = Arc::new(program.map_err(Error::loading(file))?);
    let outcome = program.build(flags);
    let log = program.build_log();
    if let Err(cause) = outcome {
        return Err(Error::Build { design: file.origin().into(), cause, log });
    }
    let kernels = signature::ask_driver(&program).map_err(Error::loading(file))?;
    Ok(Built { program, kernels, log, from_cache: false, files: Vec::new() })
}
