//! What `fpgart exec` tells the front, through the host's environment.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use fpgart_bitstream::Vendor;
use serde::{Deserialize, Serialize};

/// Whose platform the fallback passes for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Disguise {
    /// Intel's FPGA SDK for OpenCL
    Intel,
    /// XRT
    Xilinx,
    /// Intel's SDK under its name before 16.1
    Altera,
    /// Intel's fast emulator
    IntelEmulator,
}

impl Disguise {
    /// Whose it is.
    pub fn vendor(self) -> Vendor {
        if self == Self::Xilinx { Vendor::Xilinx } else { Vendor::Intel }
    }
}

/// The flags of `fpgart exec`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// `--as`.
    pub disguise: Option<Disguise>,
    /// Whether a host also finds the platform under the vendor's other names, as under `sdk`.
    pub offers_aliases: bool,
    /// `--device-name`.
    pub device_name: Option<String>,
    /// `--source`.
    pub source: Option<PathBuf>,
    /// `-D`, `-I` and `--options`, as a command line.
    pub options: String,
    /// `--channels`.
    pub reports_channels: bool,
    /// `--timeout`.
    pub timeout: Option<Duration>,
}

impl Settings {
    /// Holds them as JSON.
    pub const VARIABLE: &str = "FPGART_EXEC";
    /// Is set where the front is to put XRT's calls to a real card on the timeline.
    pub const WATCH_VARIABLE: &str = "FPGART_EXEC_WATCH";

    /// `None` in a process that `fpgart exec` has not started.
    pub fn from_environment() -> Option<Self> {
        let mut settings: Self = serde_json::from_str(&env::var(Self::VARIABLE).ok()?).ok()?;
        if settings.disguise == Some(Disguise::Xilinx) && settings.device_name.is_none() {
            settings.device_name = crate::driver::xrt_emulated_devices().map(|(name, _)| name);
        }
        Some(settings)
    }
}
