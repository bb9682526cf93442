//! What each kernel driver's hwmon folder says about power and temperature.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fpgart_base::order;
use fpgart_base::sysfs::{attribute, entries};
use fpgart_bitstream::Vendor;

/// Xilinx's card drivers cache their readings for this long. Intel's state no rate.
pub(super) const CARD_RESOLUTION: Duration = Duration::from_secs(1);
/// The two inputs of the cards that have no power file, under both ways of naming them.
const PAC_INPUTS: [[&str; 2]; 2] = [["12v backplane", "backplane 12v"], ["12v aux", "aux 12v"]];

/// How a rail's watts are read.
#[derive(Clone)]
pub(super) enum Gauge {
    Microwatts(PathBuf),
    /// Older kernels give milliwatts by mistake, which a whole board under 1 W gives away.
    MicroOrMilliwatts(PathBuf),
    /// The value and its power of ten.
    WithExponent(PathBuf, PathBuf),
    /// Millivolts and milliamps.
    VoltsAndAmps(PathBuf, PathBuf),
    Watts(PathBuf),
}

fn number(path: &Path) -> Result<f64, String> {
    let name = path.file_name().unwrap_or_default().display();
    let text = fs::read_to_string(path).map_err(|cause| format!("{name}: {cause}"))?;
    let text = text.trim();
    let value = match text.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    value.map(|value| value as f64).map_err(|_| format!("{name} holds {text:.32?}, not a number"))
}

impl Gauge {
    pub fn watts(&self) -> Result<f64, String> {
        Ok(match self {
            Self::Microwatts(file) => number(file)? / 1e6,
            Self::MicroOrMilliwatts(file) => match number(file)? {
                value @ ..1e6 => value / 1e3,
                value => value / 1e6,
            },
            Self::WithExponent(file, exponent) => match number(exponent)? as i32 {
                exponent @ 0.. => number(file)? * 10_f64.powi(exponent),
                exponent => number(file)? / 10_f64.powi(exponent.saturating_neg()),
            },
            Self::VoltsAndAmps(volts, amps) => number(volts)? * number(amps)? / 1e6,
            Self::Watts(file) => number(file)?,
        })
    }

    pub fn file(&self) -> &Path {
        let (Self::Microwatts(file)
        | Self::MicroOrMilliwatts(file)
        | Self::WithExponent(file, _)
        | Self::VoltsAndAmps(file, _)
        | Self::Watts(file)) = self;
        file
    }
}

/// `None` for 0, which is what a sensor that is not fitted reads.
pub(super) fn celsius(file: &Path) -> Option<f64> {
    let value = number(file).ok().filter(|&value| value != 0.0)?;
    // hwmon's unit is the millidegree, but Versal's driver and OPAE's give degrees.
    Some(if value.abs() < 200.0 { value } else { value / 1e3 })
}

/// Among the monitors of one card, the least is used.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(super) enum Reach {
    Board,
    /// The twin on a Xilinx card's management function.
    Management,
    FpgaOnly,
}

/// A source of a board's power.
pub(super) struct Monitor {
    pub board: String,
    pub vendor: Vendor,
    pub reach: Reach,
    pub rails: Vec<(String, Gauge)>,
}

pub(super) struct Hwmon {
    pub folder: PathBuf,
    /// As the driver gives it.
    pub name: String,
    pub pci_address: Option<String>,
}

impl Hwmon {
    pub fn is(&self, start: &str) -> bool {
        self.name.replace('-', "_").starts_with(start)
    }

    /// The channels of a kind, such as `temp`: each one's `_input` file and its label in lower case.
    fn channels(&self, kind: &str) -> Vec<(PathBuf, String)> {
        let channel = |file: PathBuf| {
            let stem = file.file_name()?.to_str()?.strip_suffix("_input")?;
            let number: u32 = stem.strip_prefix(kind)?.parse().ok()?;
            let label = attribute(self.folder.join(format!("{stem}_label"))).unwrap_or_default();
            Some((number, (file, label.to_lowercase())))
        };
        let mut channels: Vec<_> =
            entries(&self.folder, kind).into_iter().filter_map(channel).collect();
        order::sort(&mut channels);
        channels.into_iter().map(|(_, channel)| channel).collect()
    }

    fn labelled(&self, kind: &str, wanted: impl Fn(&str) -> bool) -> Option<PathBuf> {
        self.channels(kind).into_iter().find(|(_, label)| wanted(label)).map(|(file, _)| file)
    }

    /// The temperature files, the FPGA's own first.
    pub fn thermometers(&self) -> Vec<PathBuf> {
        let mut channels = self.channels("temp");
        let has_any = |label: &str, words: &[&str]| words.iter().any(|word| label.contains(word));
        order::sort_by_key(&mut channels, |(_, label)| {
            (!has_any(label, &["fpga", "device"]), !has_any(label, &["core", "die"]))
        });
        channels.into_iter().map(|(file, _)| file).collect()
    }

    pub fn first_power(&self) -> PathBuf {
        self.folder.join("power1_input")
    }

    pub fn update_interval(&self) -> Option<Duration> {
        attribute(self.folder.join("update_interval"))?.parse().ok().map(Duration::from_millis)
    }

    /// `None` unless this is an FPGA card's driver.
    pub fn card_monitor(&self) -> Option<Monitor> {
        let name = self.name.replace('-', "_");
        let intel = |board: &str, reach, rails| {
            Some(Monitor { board: board.into(), vendor: Vendor::Intel, reach, rails })
        };
        let whole = |gauge| vec![(String::new(), gauge)];
        if name == "dfl_fme_power" {
            return intel(
                "Intel FPGA",
                Reach::FpgaOnly,
                whole(Gauge::Microwatts(self.first_power())),
            );
        }
        if let Some(model) = name.strip_suffix("bmc_hwmon") {
            let power = self.labelled("power", |label| label == "board power");
            let rails = match power.or_else(|| self.labelled("power", str::is_empty)) {
                Some(file) if model == "n6000" => whole(Gauge::MicroOrMilliwatts(file)),
                Some(file) => whole(Gauge::Microwatts(file)),
                None => PAC_INPUTS.iter().map(|names| self.input(names)).collect::<Option<_>>()?,
            };
            return intel(&format!("Intel PAC {}", model.to_uppercase()), Reach::Board, rails);
        }
        let reach = if name.ends_with("_mgmt") { Reach::Management } else { Reach::Board };
        let shell = name.strip_suffix("_user").or(name.strip_suffix("_mgmt"))?;
        let (shell, gauge) = match shell.strip_suffix("_hwmon_sdm") {
            Some(shell) => {
                let file =
                    self.labelled("power", |label| label.replace('_', " ") == "total power")?;
                let exponent = file.file_name()?.to_str()?.replace("_input", "_unitm");
                (shell, Gauge::WithExponent(file, self.folder.join(exponent)))
            }
            None => {
                let is_xilinx = shell.starts_with("xilinx");
                let file = self.labelled("power", |label| label == "power");
                (shell, Gauge::Microwatts(file.or_else(|| is_xilinx.then(|| self.first_power()))?))
            }
        };
        let board = self.name[..shell.len()].into();
        Some(Monitor { board, vendor: Vendor::Xilinx, reach, rails: whole(gauge) })
    }

    fn input(&self, names: &[&str; 2]) -> Option<(String, Gauge)> {
        let find = |kind, quantity| {
            self.labelled(kind, |label| {
                names.iter().any(|name| label == format!("{name} {quantity}"))
            })
        };
        Some((
            names[0].into(),
            Gauge::VoltsAndAmps(find("in", "voltage")?, find("curr", "current")?),
        ))
    }
}
