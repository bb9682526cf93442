//! `fpgart exec`.

mod host;
pub mod library;

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf, absolute};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use fpgart::Selector;
use fpgart::bitstream::{Bitstream, Format, Vendor};
use fpgart::shim::{self, CARDS_VARIABLE, CardSettings, Disguise, Settings};

pub use self::host::Needs;
use crate::run::channels::ChannelFlags;
use crate::run::checks::CheckFlags;
use crate::run::{SourceFlags, seconds};

const XRT_ADVICE: &str = "which is not installed, or not where XILINX_XRT says. No card and no kernel driver \
are needed: on Debian and Ubuntu, `apt install libxrt-dev`; elsewhere, AMD's xrt package, and then \
`source /opt/xilinx/xrt/setup.sh`";

/// Run an unmodified OpenCL or XRT program on the fallback, or on the device that FPGART_DEVICE names
///
/// It exits with the program's own status.
#[derive(clap::Args)]
pub struct Exec {
    /// Have the fallback pass for a vendor's platform; with xilinx, XRT also finds a virtual card
    #[arg(long = "as", value_name = "VENDOR")]
    disguise: Option<Disguise>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "HOST")]
    host: Vec<OsString>,
    #[command(flatten)]
    flags: HostFlags,
}

/// How hosts run, under `exec` and under `sdk`. Both have an argument called `disguise`.
#[derive(clap::Args)]
pub struct HostFlags {
    /// Build this source whenever the program loads a bitstream
    #[arg(long, value_name = "FILE.cl")]
    source: Option<PathBuf>,
    /// The name that the device then goes by
    #[arg(long, value_name = "NAME", requires = "disguise")]
    device_name: Option<String>,
    /// Send OpenCL calls through the real XRT too [default: if the program uses XRT's extensions]
    #[arg(long, requires = "disguise")]
    xrt: bool,
    #[command(flatten)]
    build: SourceFlags,
    /// More options for each build
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    options: Option<String>,
    /// End the program once it has waited this long for the device, and say which kernels are stuck
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    dataflow: ChannelFlags,
    #[command(flatten)]
    checks: CheckFlags,
    /// The folder in which each I/O channel is a file of raw elements [default: .]
    #[arg(long, value_name = "DIR")]
    ports: Option<PathBuf>,
}

/// A list with colons, with a variable's own items between the others.
pub fn around(first: &[&OsStr], variable: &str, last: Option<&Path>) -> OsString {
    let own = env::var_os(variable).filter(|own| !own.is_empty());
    let mut own = Vec::from_iter(own.iter().flat_map(env::split_paths));
    // The settings may have been applied before.
    own.retain(|item| !first.contains(&item.as_os_str()));
    let rest = own.iter().map(PathBuf::as_path).chain(last).map(Path::as_os_str);
    let items = first.iter().copied().chain(rest);
    items.collect::<Vec<_>>().join(OsStr::new(":"))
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

/// It returns only if the program cannot be started.
pub fn replace_with(mut command: Command) -> Result<()> {
    Err(command.exec()).with_context(|| format!("cannot run {}", command.get_program().display()))
}

impl Exec {
    pub fn run(self, verbose: u8) -> Result<()> {
        replace_with(self.flags.command(
            self.disguise,
            &self.host,
            &Needs::of(&self.host),
            verbose,
        )?)
    }
}

impl HostFlags {
    /// A command line with the environment for its hosts. For the latter alone, it may be empty.
    pub fn command(
        &self,
        disguise: Option<Disguise>,
        line: &[OsString],
        needs: &Needs,
        verbose: u8,
    ) -> Result<Command> {
        let mut host = Command::new(line.first().cloned().unwrap_or_default());
        host.args(line.iter().skip(1))
            .env(Settings::VARIABLE, serde_json::to_string(&self.settings(disguise, needs)?)?);
        self.lead_to_libraries(disguise, needs, &mut host)?;

        host.envs(self.checks.variables());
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
        Ok(host)
    }

    /// Sets the variables through which the host's loaders find the front, the card and XRT.
    fn lead_to_libraries(
        &self,
        disguise: Option<Disguise>,
        needs: &Needs,
        host: &mut Command,
    ) -> Result<()> {
        let device = env::var("FPGART_DEVICE").ok().filter(|device| !device.trim().is_empty());
        let device = device.unwrap_or("fallback".into());
        let is_fallback = Selector::from(&*device) == Selector::Vendor(Vendor::Fallback);
        let has_card = is_fallback && disguise == Some(Disguise::Xilinx);
        ensure!(
            has_card || !self.xrt,
            crate::Usage("--xrt needs --as xilinx, and FPGART_DEVICE unset".into())
        );
        let folder = library::install()?;
        let skips_front = has_card && (self.xrt || needs.extensions);
        let xrt = if has_card { self.find_xrt(needs, skips_front)? } else { None };
        if is_fallback && !has_card && (needs.native || needs.pyxrt) {
            log::warn!(
                "the program uses XRT's native API, which finds a virtual card only with --as xilinx"
            );
        }
        let root = xrt.as_deref().map(library::xrt_root).transpose()?;
        if let Some(root) =
            root.as_ref().filter(|_| xrt.as_deref().is_some_and(shim::xrt_needs_root))
        {
            host.env("XILINX_XRT", root);
        }
        host.env("FPGART_DEVICE", if skips_front { "xilinx" } else { &device });
        if skips_front && env::var_os(CARDS_VARIABLE).is_none() {
            host.env(CARDS_VARIABLE, "[{}]");
        }

        // The front and the card find the drivers that the host would have found.
        let registry = root.as_ref().filter(|_| skips_front).unwrap_or(&folder);
        for name in ["OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"] {
            let saved = format!("FPGART_{name}");
            host.env(&saved, env::var_os(&saved).or(env::var_os(name)).unwrap_or_default());
        }
        host.env("OCL_ICD_VENDORS", registry).env_remove("OCL_ICD_FILENAMES");

        let own =
            if is_fallback && !skips_front { folder.join(library::STAND_INS) } else { folder };
        // That saves the user XRT's setup.sh. The system's folders must keep their place.
        let unlisted = xrt.filter(|xrt| needs.own_xrt.is_none() && !xrt.starts_with("/usr"));
        host.env(
            "LD_LIBRARY_PATH",
            around(&[own.as_ref()], "LD_LIBRARY_PATH", unlisted.as_deref()),
        );
        // LD_PRELOAD splits at spaces, so such a path has to be found through the variable above.
        let preload = |name: &str| match own.as_os_str().as_encoded_bytes().contains(&b' ') {
            true => name.into(),
            false => own.join(name),
        };
        let is_traced = env::var_os("FPGART_TRACE").is_some_and(|path| !path.is_empty());
        let watches = is_traced && !has_card && (!is_fallback || needs.native || needs.pyxrt);
        host.envs(watches.then_some((Settings::WATCH_VARIABLE, "1")));
        let front =
            (watches || (needs.vendor_library && !skips_front)).then(|| preload(library::FRONT));
        let preloaded = [front, has_card.then(|| preload(library::CARD))];
        let preloaded = Vec::from_iter(preloaded.iter().flatten().map(|path| path.as_os_str()));
        host.envs(
            (!preloaded.is_empty()).then(|| ("LD_PRELOAD", around(&preloaded, "LD_PRELOAD", None))),
        );
        Ok(())
    }

    /// The folder of XRT's libraries. It is an error if there is none and the host is known to need it.
    fn find_xrt(&self, needs: &Needs, skips_front: bool) -> Result<Option<PathBuf>> {
        CardSettings::from_environment().map_err(|why| anyhow!(why))?;
        let folder = needs.own_xrt.clone().or_else(shim::xrt_library_folder);
        let missing = format!("the program needs XRT, {XRT_ADVICE}");
        ensure!(folder.is_some() || !(needs.native || skips_front), missing);
        // Python may have an XRT of its own.
        if folder.is_none() && needs.pyxrt {
            log::warn!("{missing}");
        }
        Ok(folder.map(absolute).transpose()?)
    }

    fn settings(&self, disguise: Option<Disguise>, needs: &Needs) -> Result<Settings> {
        if let Some(path) = &self.source {
            let format = Bitstream::open(path)?.description().format;
            ensure!(
                format == Format::Source,
                "{} is neither OpenCL C in a .cl file nor HLS C++ in a .cpp file",
                path.display()
            );
        }
        let mut words: Vec<String> =
            self.build.defines().map(|(name, value)| format!("-D{name}={value}")).collect();
        for folder in &self.build.include {
            words.push(format!("-I{}", absolute(folder)?.display()));
        }
        Ok(Settings {
            disguise,
            offers_aliases: needs.aliases,
            device_name: self.device_name.clone(),
            source: self.source.as_deref().map(existing).transpose()?,
            options: Vec::from_iter(
                words.iter().map(|word| quoted(word)).chain(self.options.clone()),
            )
            .join(" "),
            timeout: self.timeout,
            reports_channels: self.dataflow.channels,
        })
    }
}
