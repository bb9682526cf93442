//! `fpgart power`.

mod command;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fpgart::power::{Reading, Sensor};
use serde::Serialize;

use crate::output::Output;

const NO_SENSOR: &str = "power is unavailable: no board has a sensor in sysfs";

/// Read the boards' power: once, over time, or while a command runs
#[derive(clap::Args)]
pub struct Power {
    /// Print again and again, every SECONDS; with --json, one list on each line
    #[arg(short, long, value_name = "SECONDS", num_args = 0..=1, default_missing_value = "1", value_parser = period, conflicts_with = "command")]
    watch: Option<Duration>,
    /// Stop watching after this many rounds
    #[arg(short = 'n', long, requires = "watch", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Only the card with this PCI address, or with this in its name
    #[arg(short, long, value_name = "CARD")]
    device: Option<String>,
    /// Also save the samples as a trace, which `fpgart profile` reads
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Read this folder in the place of /sys
    #[arg(long, value_name = "DIR")]
    sysfs: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Run this, print the energy used meanwhile, and exit with its status
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn period(text: &str) -> Result<Duration> {
    let period = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(!period.is_zero(), "expected more than 0 seconds");
    Ok(period)
}

#[derive(Serialize)]
struct Row<'a> {
    board: &'a str,
    vendor: String,
    pci_address: Option<&'a str>,
    #[serde(flatten)]
    reading: Reading,
    fpga_only: bool,
    source: &'a str,
    resolution_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds: Option<f64>,
}

impl Power {
    pub fn run(self) -> Result<()> {
        let sensors = self.sensors()?;
        let mut samplers = Vec::new();
        if let Some(path) = &self.trace {
            fpgart::profile::trace_to(path)?;
        }
        if self.trace.is_some() || !self.command.is_empty() {
            samplers = sensors.iter().map(Sensor::sample_into_trace).collect::<Result<_, _>>()?;
        }
        if !self.command.is_empty() {
            return command::measure(&self.command, &samplers, self.json);
        }
        let mut output = Output::exclusive()?;
        let Some(period) = self.watch else { return self.print(&mut output, &sensors, None) };
        ensure!(!sensors.is_empty(), NO_SENSOR);
        let start = Instant::now();
        for round in 0..self.count.unwrap_or(u64::MAX) {
            let due = Duration::try_from_secs_f64(period.as_secs_f64() * round as f64)?;
            std::thread::sleep(due.saturating_sub(start.elapsed()));
            self.print(&mut output, &sensors, Some(start.elapsed().as_secs_f64()))?;
            if output.is_closed() {
                break;
            }
        }
        Ok(())
    }

    fn sensors(&self) -> Result<Vec<Sensor>> {
        let all = match &self.sysfs {
            Some(root) => {
                root.read_dir().with_context(|| format!("cannot read {}", root.display()))?;
                fpgart::power::sensors_in(root)
            }
            None => fpgart::power::sensors(),
        };
        let Some(wanted) = &self.device else { return Ok(all) };
        if wanted.len() <= 2 && wanted.parse::<u8>().is_ok() {
            bail!(crate::Usage("sensors have no index; give a PCI address or a name".into()));
        }
        let is_wanted = |sensor: &Sensor| {
            sensor.is_on_card(Some(wanted))
                || format!("{} {sensor}", sensor.vendor)
                    .to_lowercase()
                    .contains(&wanted.to_lowercase())
        };
        let (chosen, others): (Vec<_>, Vec<_>) = all.into_iter().partition(is_wanted);
        if chosen.is_empty() {
            let others: String = others.iter().map(|sensor| format!("\n  {sensor}")).collect();
            bail!("power is unavailable: no board with a sensor matches \"{wanted}\"{others}");
        }
        Ok(chosen)
    }

    /// A board whose sensor fails is left out of the JSON, so that every `watts` is a reading.
    fn print(&self, output: &mut Output, sensors: &[Sensor], seconds: Option<f64>) -> Result<()> {
        let readings = sensors.iter().map(|sensor| (sensor, sensor.read()));
        if !self.json {
            if sensors.is_empty() {
                return output.line(NO_SENSOR);
            }
            let time = seconds.map_or(String::new(), |seconds| format!("{seconds:8.1} s  "));
            return output.table(&time, readings.map(|(sensor, reading)| line(sensor, reading)));
        }
        if sensors.is_empty() {
            log::warn!("{NO_SENSOR}");
        }
        let rows = readings.filter_map(|(sensor, reading)| {
            Some(Row {
                board: &sensor.board,
                vendor: sensor.vendor.to_string(),
                pci_address: sensor.pci_address.as_deref(),
                reading: reading.inspect_err(|error| log::warn!("{error}")).ok()?,
                fpga_only: sensor.fpga_only,
                source: &sensor.source,
                resolution_seconds: sensor.resolution.as_secs_f64(),
                seconds,
            })
        });
        let rows: Vec<Row<'_>> = rows.collect();
        if seconds.is_some() {
            output.bytes(&serde_json::to_vec(&rows)?)
        } else {
            output.json(&rows)
        }
    }
}

fn line(sensor: &Sensor, reading: Result<Reading, fpgart::power::PowerError>) -> [String; 4] {
    match reading {
        Ok(Reading { watts, celsius, .. }) => [
            sensor.to_string(),
            format!("{watts:.2} W{}", if sensor.fpga_only { ", the FPGA alone" } else { "" }),
            celsius.map_or(String::new(), |celsius| format!("{celsius:.1} °C")),
            sensor.source.clone(),
        ],
        Err(error) => [sensor.to_string(), "unavailable".into(), String::new(), error.to_string()],
    }
}
