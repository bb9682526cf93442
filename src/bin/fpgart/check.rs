//! `fpgart check`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use fpgart::bitstream::{Bitstream, Outcome, Resolver, Vendor, Verdict};
use fpgart::fallback::{Finding, Review};
use fpgart::{DesignSpec, DeviceInfo, Selector};
use serde::Serialize;

use crate::files::{content_of_pipe, input_path};
use crate::inspect::warn_of_changed_sources;
use crate::output::{Output, to_stderr};
use crate::run::SourceFlags;

/// Say whether a design fits a device, or whether a vendor's compiler would take its source
///
/// Exits with 0 if it fits at least one of the devices checked. Those are the selected ones, or
/// else the cards, or with no card every device. With --for it needs no device, and exits with 1 if
/// that compiler would refuse the source.
#[derive(clap::Args)]
#[command(mut_group("SourceFlags", |group| group.requires("vendor")))]
pub struct Check {
    /// A bitstream, a bundle, a source, or a name to resolve
    design: PathBuf,
    /// Hold the source against this vendor's rules
    #[arg(long = "for", value_name = "VENDOR", ignore_case = true, conflicts_with_all = ["device", "saved", "verify"])]
    vendor: Option<Compiler>,
    #[command(flatten)]
    source: SourceFlags,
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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Compiler {
    Intel,
    Xilinx,
}

#[derive(Serialize)]
struct SourceReport<'a> {
    vendor: Vendor,
    accepted: bool,
    findings: &'a [Finding],
    undefined: &'a [String],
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
        match self.vendor {
            Some(Compiler::Intel) => self.check_source(Vendor::Intel),
            Some(Compiler::Xilinx) => self.check_source(Vendor::Xilinx),
            None => self.check_fit(),
        }
    }

    fn check_source(&self, vendor: Vendor) -> Result<()> {
        let spec = match content_of_pipe(&self.design)? {
            Some(bytes) => Bitstream::from_bytes(bytes)?.into(),
            None if self.design.is_file() => Bitstream::open(&self.design)?.into(),
            None => DesignSpec::new(&self.design),
        };
        let review = self.source.add_to(spec).review(vendor)?;
        let (mut output, name) = (Output::shared()?, self.design.display());
        let Review { findings, undefined, .. } = &review;
        if self.json {
            output.json(&SourceReport {
                vendor,
                accepted: !review.has_errors(),
                findings,
                undefined,
            })?;
        }
        for function in undefined {
            log::warn!("function `{function}` has no body, so a library must have it");
        }
        print_findings(&review, vendor, &name.to_string())?;
        let warnings = match findings.len() {
            0 => String::new(),
            1 => ", but has 1 warning".into(),
            count => format!(", but has {count} warnings"),
        };
        match self.json {
            true => Ok(()),
            false => {
                output.line(format!("{name} has no error by {} rules{warnings}", whose(vendor)))
            }
        }
    }

    fn check_fit(&self) -> Result<()> {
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

fn whose(vendor: Vendor) -> &'static str {
    if vendor == Vendor::Xilinx { "Xilinx's" } else { "Intel's" }
}

/// It fails if one of them is an error.
pub fn print_findings(review: &Review, vendor: Vendor, source: &str) -> Result<()> {
    review.findings.iter().for_each(|finding| to_stderr(&finding.to_string()));
    ensure!(!review.has_errors(), "{} compiler would refuse {source}", whose(vendor));
    Ok(())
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
