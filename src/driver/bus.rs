//! The FPGA cards that Linux sees, whatever the state of their OpenCL drivers.

use std::path::Path;
use std::{fmt, fs};

use fpgart_base::sysfs::{attribute, entries, sysfs};
use fpgart_bitstream::Vendor;

const XILINX: u32 = 0x10ee;
const AMAZON: u32 = 0x1d0f;
const ALTERA: u32 = 0x1172;
const INTEL: u32 = 0x8086;
const ACCELERATOR_CLASS: u32 = 0x1200;
/// AWS's cards: with no image loaded, and with each of Vitis' shells.
const AMAZON_DEVICES: [u32; 5] = [0x1042, 0xf010, 0xf011, 0x9048, 0x9248];
/// The Arria 10 and the Stratix 10 acceleration cards.
const INTEL_PAC_DEVICES: [u32; 2] = [0x09c4, 0x0b2b];

/// A card on the PCI bus, or the fabric of a system on a chip.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BusCard {
    /// Whose software should drive it.
    pub vendor: Vendor,
    /// Its PCI address; `None` on a system on a chip.
    pub pci_address: Option<String>,
    /// The kernel driver that is bound to it.
    pub kernel_driver: Option<String>,
}

impl fmt::Display for BusCard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let vendor = if self.vendor == Vendor::Xilinx { "Xilinx" } else { "Intel" };
        match &self.pci_address {
            Some(address) => write!(f, "the {vendor} card at {address}"),
            None => write!(f, "this chip's {vendor} fabric"),
        }
    }
}

/// Lists the cards, reading `/sys` or the folder that `FPGART_SYSFS` names.
pub fn cards_on_bus() -> Vec<BusCard> {
    let mut cards: Vec<BusCard> =
        entries(sysfs().join("bus/pci/devices"), "").iter().filter_map(|f| pci_card(f)).collect();
    // An Alveo's management function comes first, and its user function stands for the card.
    cards.reverse();
    cards.dedup_by_key(|card| {
        card.pci_address.as_deref().and_then(|at| Some(at.rsplit_once('.')?.0.to_owned()))
    });
    cards.reverse();
    for (vendor, driver) in [(Vendor::Xilinx, "zocl-drm"), (Vendor::Intel, "aclsoc")] {
        let bound = entries(sysfs().join("bus/platform/drivers").join(driver), "");
        if bound.iter().any(|device| device.join("driver").exists()) {
            cards.push(BusCard { vendor, pci_address: None, kernel_driver: Some(driver.into()) });
        }
    }
    cards
}

/// Both vendors' chips are also in network and capture cards, which are none of fpgart's business.
fn pci_card(folder: &Path) -> Option<BusCard> {
    let number =
        |name| u32::from_str_radix(attribute(folder.join(name))?.trim_start_matches("0x"), 16).ok();
    let name = |path: &Path| Some(path.file_name()?.to_string_lossy().into_owned());
    let maker = number("vendor")?;
    let kernel_driver = fs::read_link(folder.join("driver")).ok().as_deref().and_then(name);
    let is_accelerator = || number("class").is_some_and(|class| class >> 8 == ACCELERATOR_CLASS);
    let vendor = match (maker, kernel_driver.as_deref()) {
        (_, Some("xocl" | "xclmgmt")) => Vendor::Xilinx,
        (_, Some(driver)) if driver.starts_with("aclpci") => Vendor::Intel,
        (XILINX, _) if is_accelerator() => Vendor::Xilinx,
        (AMAZON, _) if AMAZON_DEVICES.contains(&number("device")?) => Vendor::Xilinx,
        (ALTERA, None) if number("class").is_some_and(|class| class >> 16 == 0xff) => Vendor::Intel,
        (ALTERA, _) if is_accelerator() => Vendor::Intel,
        (INTEL, _) if INTEL_PAC_DEVICES.contains(&number("device")?) => Vendor::Intel,
        _ => return None,
    };
    Some(BusCard { vendor, pci_address: name(folder), kernel_driver })
}
