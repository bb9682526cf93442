//! Board power and temperature.
//!
//! ```no_run
//! let design = fpgart::load("vadd")?;
//! let sampler = design.device().power_sensor()?.sample()?;
//! let region = sampler.region();
//! design.kernel("vadd")?.run((&[1.0_f32], &[2.0_f32], &mut [0.0_f32], 1))?;
//! println!("{}", region.end()?);
//! # Ok::<(), fpgart::Error>(())
//! ```

pub(crate) mod hwmon;
mod sampler;
mod sysfs;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

pub use fpgart_base::energy::Energy;
use fpgart_bitstream::Vendor;
pub use sampler::{Region, Sampler};
use serde::Serialize;
pub(crate) use sysfs::pci_address;
pub use sysfs::{sensors, sensors_in};

/// Why there is no reading.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
pub enum PowerError {
    /// The device has no sensor, or none that is known to be its own.
    #[error("the power of {device} is unavailable: {why}")]
    NoSensor { device: String, why: String },
    /// The sensor gave no believable answer this time.
    #[error("the power of {board} is unavailable from {sensor}: {why}")]
    Unreadable { board: String, sensor: String, why: String },
    /// The sampler's thread cannot be started.
    #[error("cannot start sampling: {0}")]
    Thread(io::Error),
}

/// What a sensor says at one moment.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Reading {
    /// The power, which is above 0.
    pub watts: f64,
    /// The FPGA's temperature or, failing that, the board's.
    pub celsius: Option<f64>,
    /// The rails that add up to `watts`, where there are several.
    pub rails: Vec<Rail>,
}

/// One supply of a board.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Rail {
    /// Its label, or the name of its monitor chip.
    pub name: String,
    /// Its power.
    pub watts: f64,
}

impl Reading {
    pub(crate) fn new(watts: f64, celsius: Option<f64>) -> Self {
        Self { watts, celsius: celsius.filter(|celsius| celsius.is_normal()), rails: Vec::new() }
    }
}

type Probe = Arc<dyn Fn() -> Result<Reading, String> + Send + Sync>;

/// The power sensor of one board.
#[derive(Clone)]
pub struct Sensor {
    /// The board's name.
    pub board: String,
    /// Who made its FPGA.
    pub vendor: Vendor,
    /// The card's PCI address.
    pub pci_address: Option<String>,
    /// The files or the call that readings come from.
    pub source: String,
    /// Whether it leaves out the rest of the board.
    pub fpga_only: bool,
    /// The shortest time over which it can tell a change.
    pub resolution: Duration,
    probe: Probe,
}

impl Sensor {
    pub(crate) fn new(
        board: String,
        vendor: Vendor,
        source: String,
        resolution: Duration,
        probe: Probe,
    ) -> Self {
        let resolution = resolution.max(sampler::SHORTEST_PERIOD);
        Self { board, vendor, pci_address: None, source, fpga_only: false, resolution, probe }
    }

    /// Keeps `owner` alive for as long as the sensor can be read.
    pub(crate) fn holding(self, owner: impl Send + Sync + 'static) -> Self {
        let probe = self.probe;
        let probe: Probe = Arc::new(move || {
            let _held = &owner;
            probe()
        });
        Self { probe, ..self }
    }

    /// Reads it now. A running board draws power, so 0 W is an error.
    pub fn read(&self) -> Result<Reading, PowerError> {
        let reading = (self.probe)().map_err(|why| self.unreadable(why))?;
        match reading.watts {
            watts if watts.is_normal() && watts > 0.0 => Ok(reading),
            _ => Err(self.unreadable("its reading is not a power above zero".into())),
        }
    }

    /// Starts reading it in the background.
    pub fn sample(&self) -> Result<Sampler, PowerError> {
        Sampler::start(self.clone(), None)
    }

    /// Whether it is on the card with this PCI address, whichever function of it that names.
    pub fn is_on_card(&self, address: Option<&str>) -> bool {
        self.pci_address.as_deref().map(card_of) == address.map(card_of)
    }

    fn unreadable(&self, why: String) -> PowerError {
        PowerError::Unreadable { board: self.to_string(), sensor: self.source.clone(), why }
    }
}

/// The bus address without its function, and without the domain that most machines have.
fn card_of(address: &str) -> String {
    let card = address.rsplit_once('.').map_or(address, |(card, _)| card);
    card.strip_prefix("0000:").unwrap_or(card).to_lowercase()
}

impl fmt::Display for Sensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pci_address {
            Some(address) => write!(f, "card {address} ({})", self.board),
            None => f.write_str(&self.board),
        }
    }
}

impl fmt::Debug for Sensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sensor({self}, {})", self.source)
    }
}
