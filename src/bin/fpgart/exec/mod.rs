//! `fpgart exec`.

mod library;

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf, absolute};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use fpgart::Selector;
use fpgart::bitstream::{Bitstream, Format, Vendor};
use fpgart::front::{Disguise, Settings};

use crate::run::SourceFlags;
use crate::run::channels::ChannelFlags;

/// Run an unmodified OpenCL program on the fallback, or on the device that FPGART_DEVICE names
///
/// It exits with the program's own status.
#[derive(clap::Args)]
pub struct Exec {
    /// Have the fallback pass for a vendor's platform
    #[arg(long = "as", value_name = "VENDOR")]
    disguise: Option<Disguise>,
    /// Build this source whenever the program loads a bitstream
    #[arg(long, value_name = "FILE.cl")]
    source: Option<PathBuf>,
    /// The name that the device then goes by
    #[arg(long, value_name = "NAME", requires = "disguise")]
    device_name: Option<String>,
    #[command(flatten)]
    build: SourceFlags,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "HOST")]
    host: Vec<OsString>,
    #[command(flatten)]
    dataflow: ChannelFlags,
    /// The folder in which each I/O channel is a file of raw elements [default: .]
    #[arg(long, value_name = "DIR")]
    ports: Option<PathBuf>,
}

fn prepended(first: impl AsRef<OsStr>, variable: &str) -> OsString {
    let rest = env::var_os(variable).filter(|rest| !rest.is_empty());
    [first.as_ref()].into_iter().chain(rest.as_deref()).collect::<Vec<_>>().join(OsStr::new(":"))
}

/// The host may change its folder before it uses the file.
fn existing(file: &Path) -> Result<PathBuf> {
    fs::metadata(file)
        .and_then(|_| absolute(file))
        .with_context(|| format!("cannot read {}", file.display()))
}

/// Drivers know only double quotes, and only around an option's value.
fn quoted(word: &str) -> String {
    if !word.contains([' ', '"', '\'', '\\', '#']) {
        return word.into();
    }
    format!("{} \"{}\"", &word[..2], word[2..].replace('\\', "\\\\").replace('"', "\\\""))
}

impl Exec {
    pub fn run(self, verbose: u8) -> Result<()> {
        let mut host = Command::new(&self.host[0]);
        host.args(&self.host[1..])
            .env(Settings::VARIABLE, serde_json::to_string(&self.settings()?)?);
        let device = env::var("FPGART_DEVICE").ok().filter(|device| !device.trim().is_empty());
        let device = device.unwrap_or("fallback".into());
        let is_fallback = Selector::from(&*device) == Selector::Vendor(Vendor::Fallback);
        host.env("FPGART_DEVICE", device);

        // The front finds the drivers that the host would have found.
        let folder = library::install()?;
        for (name, value) in
            [("OCL_ICD_VENDORS", folder.as_os_str()), ("OCL_ICD_FILENAMES", "".as_ref())]
        {
            let saved = format!("FPGART_{name}");
            host.env(&saved, env::var_os(&saved).or(env::var_os(name)).unwrap_or_default());
            if value.is_empty() {
                host.env_remove(name)
            } else {
                host.env(name, value)
            };
        }
        let libraries = if is_fallback { folder.join(library::STAND_INS) } else { folder };
        host.env("LD_LIBRARY_PATH", prepended(libraries, "LD_LIBRARY_PATH"));
        // The first word may be a wrapper, such as `timeout` or `mpirun`.
        if self.host.iter().any(|word| library::is_linked_to_vendor(word)) {
            host.env("LD_PRELOAD", prepended(library::NAME, "LD_PRELOAD"));
        }

        let ChannelFlags { model, seed, deepen, .. } = &self.dataflow;
        let models = model.iter().map(|file| existing(file)).collect::<Result<Vec<_>>>()?;
        let ports = self.ports.clone().or(env::var_os("FPGART_PORTS").map(PathBuf::from));
        host.env("FPGART_PORTS", ports.map_or(Ok(".".into()), |folder| existing(&folder))?);
        host.envs((!models.is_empty()).then_some(("FPGART_MODELS", env::join_paths(&models)?)));
        host.envs(seed.map(|seed| ("FPGART_SEED", seed.to_string())));
        host.envs(deepen.then_some(("FPGART_DEEPEN", "1")));
        host.envs(
            (verbose > 0).then_some(("FPGART_LOG", if verbose > 1 { "debug" } else { "info" })),
        );
        Err(host.exec()).with_context(|| format!("cannot run {}", self.host[0].display()))
    }

    fn settings(&self) -> Result<Settings> {
        if let Some(path) = &self.source {
            let format = Bitstream::open(path)?.description().format;
            ensure!(
                format == Format::Source,
                "{} is not OpenCL C in a .cl file (the fallback cannot run HLS C++)",
                path.display()
            );
        }
        let mut words: Vec<String> =
            self.build.defines().map(|(name, value)| format!("-D{name}={value}")).collect();
        for folder in &self.build.include {
            words.push(format!("-I{}", absolute(folder)?.display()));
        }
        Ok(Settings {
            disguise: self.disguise,
            device_name: self.device_name.clone(),
            source: self.source.as_deref().map(existing).transpose()?,
            options: Vec::from_iter(words.iter().map(|word| quoted(word))).join(" "),
            reports_channels: self.dataflow.channels,
        })
    }
}
