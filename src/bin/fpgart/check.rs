//! `fpgart check`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use fpgart::bitstream::{Bitstream, Outcome, Resolver, Verdict};
use fpgart::{DeviceInfo, Selector};
use serde::Serialize;

use crate::files::{content_of_pipe, input_path};
use crate::inspect::warn_of_changed_sources;
use crate::output::Output;

/// Say whether a design fits a device, without loading it
///
/// Exits with 0 if it fits at least one of the devices checked. Those are the selected ones, or
/// else the cards, or with no card every device.
#[derive(clap::Args)]
pub struct Check {
    /// A bitstream, a bundle, or a name to resolve
    design: PathBuf,
    /// Check only these devices [default: FPGART_DEVICE, unless --saved is given]
    #[arg(short, long, value_name = "SELECTOR")]
    device: Option<Selector>,
    /// Check the devices in the saved output of `fpgart devices --json`, not this machine's
    #[arg(long, value_name = "FILE")]
    saved: Option<PathBuf>,
    /// Also check the CRC-32 of a bundle's entry, which reads all of it
    #[arg(long)]
    verify: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    device: String,
    fits: bool,
    /// The file or entry that the device would get.
    chosen: Option<String>,
    /// Why there is none.
    reason: Option<String>,
    files: Vec<FileReport>,
}

#[derive(Serialize)]
struct FileReport {
    file: String,
    #[serde(flatten)]
    verdict: Verdict,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let mut output = Output::exclusive()?;
        let is_name =
            self.design.extension().is_none_or(|ending| ending.eq_ignore_ascii_case("cl"))
                || !self.design.is_file();
        let file = match content_of_pipe(&self.design)? {
            Some(bytes) => Some(Bitstream::from_bytes(bytes)?),
            None => (!is_name).then(|| Bitstream::open(&self.design)).transpose()?,
        };
        file.iter().for_each(warn_of_changed_sources);
        let reports: Vec<Report> =
            self.devices()?.iter().map(|device| self.report(file.as_ref(), device)).collect();
        if self.json {
            output.json(&reports)?;
        } else {
            reports.iter().try_for_each(|report| print(&mut output, report))?;
        }
        if !reports.iter().any(|report| report.fits) {
            let reasons = reports.iter().filter_map(|report| {
                Some(format!("\n  {}: {}", report.device, report.reason.as_ref()?))
            });
            bail!("{} fits no device{}", self.design.display(), reasons.collect::<String>());
        }
        Ok(())
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        let from_variable =
            || std::env::var("FPGART_DEVICE").ok().filter(|_| self.saved.is_none())?.parse().ok();
        let selector = self.device.clone().or_else(from_variable).unwrap_or_default();
        let all = match &self.saved {
            Some(path) => read_saved(path)
                .with_context(|| format!("cannot read devices from {}", path.display()))?,
            None => fpgart::selected_devices(selector.clone())?,
        };
        let is_selected = |(index, device): &(usize, DeviceInfo)| {
            self.saved.is_none() || selector.matches(*index, device)
        };
        let mut devices: Vec<_> =
            all.into_iter().enumerate().filter(is_selected).map(|(_, device)| device).collect();
        if devices.iter().any(DeviceInfo::counts_as_card) {
            devices.retain(DeviceInfo::counts_as_card);
        }
        if devices.is_empty() {
            bail!("no saved device matches \"{selector}\"");
        }
        Ok(devices)
    }

    fn report(&self, file: Option<&Bitstream>, device: &DeviceInfo) -> Report {
        let report = |(file, verdict): (&Bitstream, Verdict)| FileReport {
            file: file.origin().into(),
            verdict,
        };
        let intact = |chosen: &Bitstream| match self.verify.then(|| chosen.verify()) {
            Some(Err(error)) => Err(error.to_string()),
            _ => Ok(chosen.origin().to_owned()),
        };
        let (outcome, files) = match file {
            Some(file) => {
                let chosen = file.choose(&device.board).map_err(|misfit| misfit.to_string());
                (
                    chosen.and_then(|(chosen, _)| intact(chosen)),
                    file.verdicts(&device.board).into_iter().map(report).collect(),
                )
            }
            None => match Resolver::new().resolve(&self.design, &device.board) {
                Ok(found) => {
                    warn_of_changed_sources(&found.bitstream);
                    (intact(&found.bitstream), vec![report((&found.bitstream, found.verdict))])
                }
                Err(error) => (Err(error.to_string()), Vec::new()),
            },
        };
        Report {
            device: device.to_string(),
            fits: outcome.is_ok(),
            chosen: outcome.clone().ok(),
            reason: outcome.err(),
            files,
        }
    }
}

fn read_saved(path: &Path) -> Result<Vec<DeviceInfo>> {
    let json: serde_json::Value =
        serde_json::from_str(&encoding_rs::UTF_8.decode(&std::fs::read(input_path(path))?).0)?;
    Ok(if json.is_object() {
        vec![serde_json::from_value(json)?]
    } else {
        serde_json::from_value(json)?
    })
}

fn print(output: &mut Output, report: &Report) -> Result<()> {
    output.line(match &report.chosen {
        Some(file) => format!("{file} fits {}", report.device),
        None => format!("nothing fits {}", report.device),
    })?;
    for FileReport { file, verdict } in &report.files {
        if report.files.len() > 1 {
            output.line(format!("  {file}"))?;
        }
        let rows = verdict.checks.iter().map(|check| {
            let outcome = match check.outcome {
                Outcome::Passed => "ok",
                Outcome::Failed => "FAILED",
                Outcome::Unknown => "unknown",
            };
            [
                outcome.into(),
                check.rule.into(),
                format!("file: {}", check.file),
                format!("device: {}", check.device),
            ]
        });
        output.table("    ", rows)?;
    }
    Ok(())
}
