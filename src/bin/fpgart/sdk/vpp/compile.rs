//! `v++ --compile`, and the `.xo` file that it writes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fpgart::bitstream::{Bitstream, KernelInfo, Vendor};
use fpgart::{DesignSpec, Device};
use fpgart_base::paths;
use fpgart_bitstream::source::{self, BuildOptions};
use fpgart_hls::Object;
use serde::{Deserialize, Serialize};

use super::options::Options;
use super::sources::{Sources, build_options};
use crate::Usage;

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

pub fn models() -> Vec<PathBuf> {
    let mut options = BuildOptions::default();
    options.add_environment();
    options.models
}

impl Compiled {
    pub fn of(inputs: &[PathBuf], options: &Options) -> Result<Self> {
        let listed = options.values("hls.syn.file").map(PathBuf::from).filter(|it| is_source(it));
        let all = inputs.iter().cloned().chain(listed);
        // Makefiles pass a rule's headers too.
        let (sources, others): (Vec<_>, Vec<_>) = all.partition(|path| is_source(path));
        if let Some(path) = others
            .iter()
            .find(|path| !["h", "hpp", "hh", "hxx", "inc", "tpp"].contains(&&*paths::ending(path)))
        {
            bail!("{} is neither C++ nor OpenCL C", path.display());
        }
        let kernel = options.kernel.as_deref().or(options.values("hls.syn.top").last());
        match &sources[..] {
            [] => bail!(Usage("v++ --compile needs a source".into())),
            [first, ..] if paths::ending(first) == "cl" => {
                Self::of_opencl(&sources, build_options(options, first, false)?, kernel)
            }
            _ => {
                let kernel =
                    kernel.ok_or(Usage("v++ needs --kernel for a kernel in C++".into()))?;
                // A model is added only where a function lacks its body, as another may define the same.
                Self::of_cpp(&sources, options, kernel).or_else(|error| {
                    let models =
                        Vec::from_iter(models().into_iter().filter(|it| source::is_cpp(it)));
                    ensure!(!models.is_empty() && error.to_string().contains("C model"), error);
                    Self::of_cpp(&[sources, models].concat(), options, kernel)
                })
            }
        }
    }

    fn of_cpp(sources: &[PathBuf], options: &Options, kernel: &str) -> Result<Self> {
        let mut object = Sources::read(sources.iter().cloned(), options, false)?.kernel(kernel)?;
        let is_on = |name: &str| {
            let value = options.values(&format!("hls.syn.interface.s_axilite_{name}")).last();
            value.is_some_and(|it| !["none", "0", "false"].contains(&it))
        };
        for kernel in &mut object.kernels {
            kernel.info.has_mailbox = is_on("mailbox");
            kernel.info.counts_restarts = is_on("auto_restart_counter");
        }
        Ok(Self::Cpp(object))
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
        Self::of_cpp(&models, options, kernel)
    }
}
