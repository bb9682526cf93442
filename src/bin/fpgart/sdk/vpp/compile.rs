//! `v++ --compile`, and the `.xo` file that it writes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fpgart::bitstream::{Bitstream, KernelInfo, Vendor};
use fpgart::{DesignSpec, Device};
use fpgart_base::paths;
use fpgart_bitstream::source::{self, BuildOptions};
use fpgart_hls::{Object, Rewritten};
use serde::{Deserialize, Serialize};

use super::options::Options;
use crate::Usage;
use crate::csim::{built, gather};

pub const MAGIC: &[u8] = b"A kernel for fpgart's fallback.\n";
/// A vendor's `.xo` is a ZIP, which has this file in a folder with the kernel's name.
const KERNEL_XML: &[u8] = b"/kernel.xml";

#[derive(Serialize, Deserialize)]
pub enum Compiled {
    Cpp(Object),
    /// The text has no macros and no headers left.
    OpenCl {
        kernels: Vec<KernelInfo>,
        text: String,
    },
    /// A kernel of which there is only a name.
    Rtl(String),
}

pub fn is_source(path: &Path) -> bool {
    source::is_source(path) || ["c", "c++"].contains(&&*paths::ending(path))
}

fn build_options(options: &Options) -> Result<BuildOptions> {
    let mut build = BuildOptions { include_dirs: options.include.clone(), ..Default::default() };
    let split = |define: &String| {
        define
            .split_once('=')
            .map_or((define.clone(), "1".into()), |(name, value)| (name.into(), value.into()))
    };
    build.defines.extend(options.define.iter().map(split));
    let depths = options.values("hls.syn.dataflow.fifo_depth");
    build.defines.extend(depths.map(|depth| ("FPGART_FIFO_DEPTH".into(), depth.into())));
    let of_files =
        options.values("hls.syn.file_cflags").filter_map(|it| Some(it.split_once(',')?.1));
    // hlslib passes the compiler's flags this way.
    let properties = options.values("advanced.prop").chain(options.values("xp"));
    let properties = properties.filter_map(|it| Some(it.split_once(".kernel_flags=")?.1));
    for line in options.values("hls.syn.cflags").chain(of_files).chain(properties) {
        build.parse(line.trim_matches(['"', '{', '}']))?;
    }
    // Those are the stand-in's own headers, which the compiler has anyway.
    build.include_dirs.retain(|folder| !folder.join("fpgart/engine.h").exists());
    build.add_switches();
    Ok(build)
}

fn models() -> Vec<PathBuf> {
    let mut options = BuildOptions::default();
    options.add_environment();
    options.models
}

impl Compiled {
    pub fn of(inputs: &[PathBuf], options: &Options) -> Result<Self> {
        let all = inputs.iter().cloned().chain(options.values("hls.syn.file").map(PathBuf::from));
        // Makefiles pass a rule's headers too.
        let (sources, others): (Vec<_>, Vec<_>) = all.partition(|path| is_source(path));
        if let Some(path) = others
            .iter()
            .find(|path| !["h", "hpp", "hh", "hxx", "inc", "tpp"].contains(&&*paths::ending(path)))
        {
            bail!("{} is neither C++ nor OpenCL C", path.display());
        }
        let (build, kernel) = (
            build_options(options)?,
            options.kernel.as_deref().or(options.values("hls.syn.top").last()),
        );
        match &sources[..] {
            [] => bail!(Usage("v++ --compile needs a source".into())),
            [first, ..] if paths::ending(first) == "cl" => Self::of_opencl(&sources, build, kernel),
            _ => {
                let kernel =
                    kernel.ok_or(Usage("v++ needs --kernel for a kernel in C++".into()))?;
                // A model is added only where a function lacks its body, as another may define the same.
                Self::of_cpp(&sources, &build, kernel).or_else(|error| {
                    let models =
                        Vec::from_iter(models().into_iter().filter(|it| source::is_cpp(it)));
                    ensure!(!models.is_empty() && error.to_string().contains("C model"), error);
                    Self::of_cpp(&[sources, models].concat(), &build, kernel)
                })
            }
        }
    }

    fn of_cpp(sources: &[PathBuf], build: &BuildOptions, kernel: &str) -> Result<Self> {
        let rewritten = Rewritten::new(&gather(sources, build)?, &build.flags, &[kernel.into()]);
        built(&format!("kernel {kernel}"), rewritten.and_then(|it| it.compile())).map(Self::Cpp)
    }

    fn of_opencl(
        sources: &[PathBuf],
        mut build: BuildOptions,
        kernel: Option<&str>,
    ) -> Result<Self> {
        let name = sources[0].display();
        build.defines.push(("__xilinx__".into(), "1".into()));
        build.models = sources[1..]
            .iter()
            .cloned()
            .chain(models().into_iter().filter(|it| !source::is_cpp(it)))
            .collect();
        let unit = Bitstream::open(&sources[0])?.source().flatten(&build)?;
        let failure = |log: String| anyhow!("cannot build {name}:\n{}", log.trim_end());
        let review =
            fpgart_fallback::review(&unit, &build.flags, Some(Vendor::Xilinx)).map_err(failure)?;
        review.findings.iter().for_each(|finding| crate::output::to_stderr(&finding.to_string()));
        ensure!(!review.has_errors(), "Xilinx's compiler would refuse {name}");
        let text = fpgart_fallback::preprocessed(&unit, &build.flags).map_err(failure)?;
        let design = Device::open(Vendor::Fallback)?.load(DesignSpec::source(&text))?;
        let kernels = match kernel {
            Some(kernel) => vec![design.kernel(kernel)?.info().clone()],
            None => design.description().kernels.clone(),
        };
        Ok(Self::OpenCl { kernels, text })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok([MAGIC, &serde_json::to_vec(self)?].concat())
    }

    /// A kernel that the vendor's tools have built is replaced by its model.
    pub fn read(path: &Path, options: &Options) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let compiled = match bytes.strip_prefix(MAGIC) {
            Some(json) => serde_json::from_slice(json).with_context(|| {
                format!("{} is damaged, or from another release of fpgart", path.display())
            })?,
            None => {
                let end = memchr::memmem::find(&bytes, KERNEL_XML)
                    .with_context(|| format!("{} is not an .xo file", path.display()))?;
                let name = bytes[..end]
                    .rsplit(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
                    .next();
                Self::Rtl(String::from_utf8_lossy(name.unwrap_or_default()).into())
            }
        };
        let Self::Rtl(kernel) = &compiled else { return Ok(compiled) };
        let names_it = |model: &PathBuf| {
            let text = fpgart_base::text::read_text(model).unwrap_or_default();
            source::Lexer::new(&text).any(|word| word.text == kernel)
        };
        let models = Vec::from_iter(models().into_iter().filter(names_it));
        ensure!(
            !models.is_empty(),
            "kernel {kernel} in {} is RTL, which the fallback cannot run. Write a C++ function {kernel} with the same arguments, and give its file as `fpgart sdk xilinx --model FILE.cpp`",
            path.display()
        );
        Self::of_cpp(&models, &build_options(options)?, kernel)
    }
}
