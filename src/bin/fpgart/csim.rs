//! `fpgart csim`.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use fpgart_bitstream::source::{BuildOptions, SWITCHES, Source, TranslationUnit};
use fpgart_hls::Bench;

use crate::output::{self, Output};
use crate::run::channels::ChannelFlags;
use crate::run::checks::CheckFlags;
use crate::run::{SourceFlags, seconds};

/// Run a C test bench with its HLS design, whose processes run together at their declared depths
///
/// It exits with what the test bench's `main` returns.
#[derive(clap::Args)]
pub struct Csim {
    /// The files of the test bench and of the design
    #[arg(required = true, value_name = "FILE.cpp")]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    build: SourceFlags,
    /// More options for the build, such as -std=c++17
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    options: Option<String>,
    /// Give up after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// The arguments of `main`
    #[arg(last = true, value_name = "ARG")]
    arguments: Vec<OsString>,
    #[command(flatten)]
    dataflow: ChannelFlags,
    #[command(flatten)]
    checks: CheckFlags,
}

/// Each file with its headers.
pub fn gather<'a>(
    paths: impl IntoIterator<Item = &'a PathBuf>,
    options: &BuildOptions,
) -> Result<Vec<TranslationUnit>> {
    let gather = |path: &PathBuf| {
        let text = fpgart_base::text::read_text(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(fpgart_hls::flatten(&Source::on_disk(path.clone(), text.as_bytes()), options)?)
    };
    paths.into_iter().map(gather).collect()
}

/// Shows a build's warnings, or makes an error of its log.
pub fn built<T>(name: &str, outcome: Result<(T, String), String>) -> Result<T> {
    let (result, warnings) = outcome.map_err(|log| {
        let advice = fpgart_hls::advice_on_headers(&log).unwrap_or_default();
        anyhow!("cannot build {name}:\n{}", (log + &advice).trim_end())
    })?;
    warnings.lines().for_each(|line| log::warn!("{}", line.replacen("warning: ", "", 1)));
    Ok(result)
}

impl Csim {
    pub fn run(self) -> Result<()> {
        let mut options =
            BuildOptions { include_dirs: self.build.include.clone(), ..Default::default() };
        options
            .defines
            .extend(self.build.defines().map(|(name, value)| (name.into(), value.into())));
        options.parse(self.options.as_deref().unwrap_or_default())?;
        let is_on = |name: &str| self.checks.variables().any(|(own, _)| own == name);
        options.flags.extend(SWITCHES.iter().filter(|it| is_on(it.0)).map(|it| it.1.into()));
        options.add_switches();
        let units = gather(self.sources.iter().chain(&self.dataflow.model), &options)?;
        let bench = built("the test bench", Bench::build(units, &options.flags))?;
        simulate(&bench, self.arguments, self.timeout, &self.dataflow)
    }
}

/// Ends the process with the status of the bench's `main`, if that returns.
pub fn simulate(
    bench: &Bench,
    arguments: impl IntoIterator<Item = OsString>,
    timeout: Option<Duration>,
    dataflow: &ChannelFlags,
) -> Result<()> {
    bench.change_settings(|settings| {
        settings.seed = dataflow.seed.or(settings.seed);
        settings.deepens |= dataflow.deepen;
    });
    let words = ["csim".into()].into_iter().chain(arguments);
    let words = words.map(|word| CString::new(word.into_vec())).collect::<Result<_, _>>()?;
    let outcome = bench.run(words, timeout);
    if outcome.is_some() {
        output::flush_c_streams();
    }
    dataflow.print(&mut Output::shared()?, &bench.channels())?;
    match outcome {
        Some(Ok(status)) => output::exit_now(status),
        Some(Err(fault)) => bail!("{}", fault.report),
        None => bail!("the test bench is still running after {:?}", timeout.unwrap_or_default()),
    }
}
