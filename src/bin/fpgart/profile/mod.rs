//! `fpgart profile`.

mod compare;
mod text;

use std::path::PathBuf;

use anyhow::Result;
use fpgart::profile::{self, BadRows, ProfileError};

use crate::files::seekable;
use crate::output::Output;

/// Read counter dumps and traces, and say where the time goes and what to change
#[derive(clap::Args)]
pub struct Profile {
    /// profile.mon with its .aocx, the files of XRT's profiler, a trace from FPGART_TRACE, or a folder
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Also write a self-contained report
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// List every load, store and channel call, and not only the bottlenecks
    #[arg(short, long)]
    lines: bool,
    /// Compare with an earlier run; repeat it for each file of that run, or name their folder
    #[arg(long, value_name = "FILE")]
    baseline: Vec<PathBuf>,
    /// Exit with 1 if a time or the energy is this much above the baseline's
    #[arg(long, value_name = "PERCENT", requires = "baseline", value_parser = compare::percent)]
    threshold: Option<f64>,
    /// Leave out damaged rows, with a warning, instead of stopping at the first
    #[arg(long)]
    skip_bad_rows: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Profile {
    pub fn run(self) -> Result<()> {
        let mut output = Output::exclusive()?;
        let profile = self.read(&self.files)?;
        let baseline =
            (!self.baseline.is_empty()).then(|| self.read(&self.baseline)).transpose()?;
        if let Some(path) = &self.html {
            profile.save_html(path)?;
        }
        match baseline {
            Some(baseline) => compare::report(&mut output, [&baseline, &profile], &self),
            None if self.json => output.json(&profile),
            None => text::print(&mut output, &profile, self.lines),
        }
    }

    fn read(&self, files: &[PathBuf]) -> Result<profile::Profile> {
        let bad_rows = if self.skip_bad_rows { BadRows::Skip } else { BadRows::Refuse };
        let files = files.iter().map(|file| seekable(file)).collect::<Result<Vec<_>>>()?;
        let profile = profile::Profile::read(files, bad_rows).map_err(with_hint)?;
        profile.notes.iter().for_each(|note| log::warn!("{note}"));
        Ok(profile)
    }
}

fn with_hint(error: ProfileError) -> anyhow::Error {
    match &error {
        ProfileError::Malformed { path, .. }
            if path.extension().is_none_or(|extension| extension != "json") =>
        {
            anyhow::anyhow!("{error}\nhint: --skip-bad-rows reads the rest")
        }
        _ => error.into(),
    }
}
