//! Which devices a selector stands for, best first.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;
use std::sync::Once;

use fpgart_bitstream::Vendor;

use super::discovery::{self, DRIVERS, Found};
use super::{DeviceInfo, DeviceKind, Family, cards_on_bus, rank, variable};
use crate::{Error, Result};

/// Says which device is wanted. It converts from the words that `FPGART_DEVICE` takes.
///
/// ```
/// use fpgart::{DeviceKind, Selector, bitstream::Vendor};
///
/// assert_eq!(Selector::from("intel"), Selector::Vendor(Vendor::Intel));
/// assert_eq!(Selector::from("gpu"), Selector::Kind(DeviceKind::Gpu));
/// assert_eq!(Selector::from("1"), Selector::Index(1));
/// assert_eq!(Selector::from("3b:00.1"), Selector::Text("3b:00.1".into()));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selector {
    /// What `FPGART_DEVICE` names. If it is not set: a card, or with no card the fallback.
    #[default]
    Auto,
    /// A vendor's cards or, with no card, its emulator.
    Vendor(Vendor),
    /// A kind of device. [`DeviceKind::Accelerator`] is anything but a CPU or a GPU.
    Kind(DeviceKind),
    /// A position in [`devices`](crate::devices).
    Index(usize),
    /// A PCI address, a serial number, or part of the device's or its platform's name, in any case.
    Text(String),
}

impl From<&str> for Selector {
    fn from(text: &str) -> Self {
        let text = text.trim().to_lowercase();
        let word = || serde_json::Value::from(text.as_str());
        match text.as_str() {
            "" | "auto" => Self::Auto,
            "altera" => Self::Vendor(Vendor::Intel),
            "pocl" => Self::Vendor(Vendor::Fallback),
            _ => serde_json::from_value(word())
                .map(Self::Vendor)
                .or_else(|_| serde_json::from_value(word()).map(Self::Kind))
                .or_else(|_| text.parse().map(Self::Index))
                .unwrap_or(Self::Text(text)),
        }
    }
}

impl FromStr for Selector {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.into())
    }
}

impl From<Vendor> for Selector {
    fn from(vendor: Vendor) -> Self {
        Self::Vendor(vendor)
    }
}

impl From<usize> for Selector {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Vendor(vendor) => vendor.fmt(f),
            Self::Kind(kind) => kind.fmt(f),
            Self::Index(index) => index.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Selector {
    /// Whether the device at `index` of a listing is meant. `Auto` means any.
    pub fn matches(&self, index: usize, device: &DeviceInfo) -> bool {
        match self {
            Self::Auto => true,
            Self::Vendor(vendor) => device.board.vendor == *vendor,
            Self::Kind(DeviceKind::Accelerator) => {
                !matches!(device.kind, DeviceKind::Cpu | DeviceKind::Gpu)
            }
            Self::Kind(kind) => device.kind == *kind,
            Self::Index(wanted) => index == *wanted,
            Self::Text(text) => {
                let address = device.board.pci_address.as_ref().filter(|_| text.contains(':'));
                let names = [&device.board.name, &device.platform]
                    .into_iter()
                    .chain(address)
                    .chain(&device.serial);
                names.into_iter().any(|name| name.to_lowercase().contains(&text.to_lowercase()))
            }
        }
    }
}

/// The devices that [`load`](crate::load) would try for a selector, in its order.
pub fn selected_devices(selector: impl Into<Selector>) -> Result<Vec<DeviceInfo>> {
    Ok(candidates(selector.into())?.map(Found::info).collect())
}

type Candidates = Box<dyn Iterator<Item = &'static Found>>;

/// The devices to try, in order. There is at least one; later drivers load only if they are reached.
pub fn candidates(selector: Selector) -> Result<Candidates> {
    candidates_for(selector, &|_| true)
}

/// Whether this process is a rank of a job, and so is to keep to one card.
pub fn is_one_of_several() -> bool {
    rank::local_rank().is_some()
}

/// The same, where a job's ranks share out only the devices that `suits` picks.
pub(crate) fn candidates_for(
    selector: Selector,
    suits: &dyn Fn(&Found) -> bool,
) -> Result<Candidates> {
    let selector = match selector {
        Selector::Auto => {
            variable("FPGART_DEVICE").as_deref().map(Selector::from).unwrap_or_default()
        }
        named => named,
    };
    let found: Candidates = match selector.clone() {
        Selector::Auto => cards_or(
            &[Family::Xrt, Family::IntelBoard],
            &[Family::Pocl, Family::IntelEmulator, Family::Other],
        )?,
        Selector::Vendor(Vendor::Xilinx) => cards_or(&[Family::Xrt], &[])?,
        Selector::Vendor(Vendor::Intel) => {
            cards_or(&[Family::IntelBoard], &[Family::IntelEmulator])?
        }
        Selector::Vendor(Vendor::Fallback) => Box::new(of_families(&[Family::Pocl])),
        Selector::Index(index) => Box::new(discovery::all_found().nth(index).into_iter()),
        other => Box::new(discovery::all_found().filter(move |found| {
            // A card's name needs no board opened, and `acl1` does not mean `acl10`.
            let by_card =
                if let Selector::Text(text) = &other { found.is_card(text) } else { None };
            by_card.unwrap_or_else(|| other.matches(0, &found.info()))
        })),
    };
    let mut found = found.peekable();
    if found.peek().is_none() {
        return Err(Error::NoDevice { selector, listing: discovery::devices() });
    }
    if selector == Selector::Auto {
        static WARNED: Once = Once::new();
        WARNED
            .call_once(|| discovery::problems().iter().for_each(|problem| log::warn!("{problem}")));
    }
    Ok(match rank::local_rank() {
        Some(rank @ 1..) => Box::new(rank::own_first(found.collect(), rank, suits).into_iter()),
        _ => Box::new(found),
    })
}

fn of_families(families: &'static [Family]) -> impl Iterator<Item = &'static Found> {
    families.iter().flat_map(|&family| {
        // A library that is known to be of this family is tried before the ones that might be.
        let by_name = move |guess| DRIVERS.iter().filter(move |driver| driver.family == guess);
        let drivers = by_name(Some(family)).chain(by_name(None));
        let is_cpu =
            move |found: &Found| family != Family::Pocl || found.info().kind == DeviceKind::Cpu;
        drivers
            .flat_map(|driver| driver.devices())
            .filter(move |found| found.family == family && is_cpu(found))
    })
}

/// Where there is a card, working or not, nothing that runs on the CPU takes its place.
fn cards_or(card_families: &'static [Family], stand_ins: &'static [Family]) -> Result<Candidates> {
    let cards: Vec<&Found> = of_families(card_families).collect();
    let is_served = |vendor| cards.iter().any(|card| card.family.vendor() == vendor);
    for card in cards_on_bus().into_iter().filter(|card| !is_served(card.vendor)) {
        if card_families.iter().any(|family| family.vendor() == card.vendor) {
            let error = Error::BrokenStack { card, problems: discovery::problems() };
            if cards.is_empty() {
                return Err(error);
            }
            log::warn!("{error}");
        }
    }
    if let Some(mode) = variable("XCL_EMULATION_MODE").filter(|mode| !mode.is_empty())
        && cards.is_empty()
        && stand_ins.contains(&Family::Pocl)
    {
        log::warn!("XCL_EMULATION_MODE is {mode}, but there is no XRT with such a device");
    }
    Ok(if cards.is_empty() {
        Box::new(of_families(stand_ins))
    } else {
        Box::new(cards.into_iter())
    })
}
