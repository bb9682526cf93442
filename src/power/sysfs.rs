//! Finds the boards that have a sensor in sysfs. No board is opened, so any process may do this.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fpgart_base::order;
use fpgart_base::sysfs::{attribute, entries, sysfs};
use fpgart_bitstream::Vendor;

use super::hwmon::{CARD_RESOLUTION, Gauge, Hwmon, Monitor, Reach, celsius};
use super::{Rail, Reading, Sensor};

/// One sensor for each board that has one in `/sys`, or in the folder that `FPGART_SYSFS` names.
///
/// A board that only its own library can read is not among them: see
/// [`Device::power_sensor`](crate::Device::power_sensor).
pub fn sensors() -> Vec<Sensor> {
    sensors_in(sysfs())
}

/// The same as [`sensors`], with `root` in the place of `/sys`.
pub fn sensors_in(root: impl AsRef<Path>) -> Vec<Sensor> {
    let root = root.as_ref();
    let all = hwmons(root);
    let mut found: Vec<(Reach, Sensor)> = opae_cards(root).collect();
    for hwmon in &all {
        let Some(monitor) = hwmon.card_monitor() else { continue };
        let beside = all
            .iter()
            .filter(|other| other.is("dfl_fme_thermal") && other.pci_address == hwmon.pci_address);
        let thermometers = [hwmon].into_iter().chain(beside).flat_map(Hwmon::thermometers);
        let address = hwmon.pci_address.clone();
        found.push((
            monitor.reach,
            sensor(monitor, address, thermometers.collect(), CARD_RESOLUTION),
        ));
    }
    order::sort_by_key(&mut found, |(reach, _)| *reach);
    let mut kept: Vec<(Reach, Sensor)> = Vec::new();
    for (reach, sensor) in found {
        // With no address to go by, only a lesser kind of sensor is taken for a twin.
        let is_twin = |(better, known): &(Reach, Sensor)| {
            known.vendor == sensor.vendor
                && match known.pci_address.as_ref().and(sensor.pci_address.as_deref()) {
                    Some(address) => known.is_on_card(Some(address)),
                    None => *better < reach,
                }
        };
        if !kept.iter().any(is_twin) {
            kept.push((reach, sensor));
        }
    }
    let mut sensors: Vec<Sensor> = kept.into_iter().map(|(_, sensor)| sensor).collect();
    order::sort_by_key(&mut sensors, |sensor| sensor.pci_address.clone());
    sensors.extend(system_on_chip(&all));
    sensors
}

/// The PCI function that a folder of sysfs belongs to: the last one on its real path.
pub(crate) fn pci_address(folder: &Path) -> Option<String> {
    let is_address = |name: &&str| {
        let widths: Vec<usize> = name.split([':', '.']).map(str::len).collect();
        matches!(widths[..], [4..=8, 2, 2, 1])
            && name.chars().all(|c| c.is_ascii_hexdigit() || ":.".contains(c))
    };
    [folder.join("device"), folder.into()].iter().find_map(|path| {
        let path = path.canonicalize().ok()?;
        path.iter().rev().filter_map(|part| part.to_str()).find(is_address).map(str::to_owned)
    })
}

fn hwmons(root: &Path) -> Vec<Hwmon> {
    let open = |folder: PathBuf| {
        Some(Hwmon {
            name: attribute(folder.join("name"))?,
            pci_address: pci_address(&folder),
            folder,
        })
    };
    let cards = entries(root.join("bus/pci/devices"), "");
    let on_cards = cards.iter().flat_map(|card| entries(card.join("hwmon"), "hwmon"));
    let mut all: Vec<Hwmon> = on_cards.filter_map(open).collect();
    for hwmon in entries(root.join("class/hwmon"), "hwmon").into_iter().filter_map(open) {
        let is_same = |known: &Hwmon| {
            (known.folder.file_name(), &known.name) == (hwmon.folder.file_name(), &hwmon.name)
        };
        if !all.iter().any(is_same) {
            all.push(hwmon);
        }
    }
    all
}

/// The cards under Intel's older driver, which has no hwmon.
fn opae_cards(root: &Path) -> impl Iterator<Item = (Reach, Sensor)> {
    let cards = entries(root.join("class/fpga"), "intel-fpga-dev.");
    cards.into_iter().filter_map(|card| {
        let engine = entries(&card, "intel-fpga-fme.").pop()?;
        let file = Some(engine.join("power_mgmt/consumed")).filter(|file| file.exists())?;
        let monitor = Monitor {
            board: card.file_name()?.to_string_lossy().into(),
            vendor: Vendor::Intel,
            reach: Reach::FpgaOnly,
            rails: vec![(String::new(), Gauge::Watts(file))],
        };
        let thermometers = vec![engine.join("thermal_mgmt/temperature")];
        Some((monitor.reach, sensor(monitor, pci_address(&card), thermometers, CARD_RESOLUTION)))
    })
}

/// A Kria module has one monitor on its supply, and an evaluation board has one on each rail.
fn system_on_chip(all: &[Hwmon]) -> Option<Sensor> {
    // Servers have the same chips, behind a PCI controller.
    let all = || all.iter().filter(|hwmon| hwmon.pci_address.is_none());
    let kinds = [("ina260", "Kria module"), ("ina226", "Zynq board")];
    let (chip, board) = kinds.into_iter().find(|(chip, _)| all().any(|one| one.is(chip)))?;
    let chips = || all().filter(|hwmon| hwmon.is(chip));
    let rail = |hwmon: &Hwmon| {
        let name = attribute(hwmon.folder.join("label")).unwrap_or_else(|| hwmon.name.clone());
        (name, Gauge::Microwatts(hwmon.first_power()))
    };
    let rails = chips().map(rail).collect();
    let monitor =
        Monitor { board: board.into(), vendor: Vendor::Xilinx, reach: Reach::Board, rails };
    let on_chip = all().filter(|hwmon| hwmon.name == "ams" || hwmon.is("iio_hwmon"));
    let resolution = chips().filter_map(Hwmon::update_interval).max().unwrap_or_default();
    Some(sensor(monitor, None, on_chip.flat_map(Hwmon::thermometers).collect(), resolution))
}

fn sensor(
    Monitor { board, vendor, reach, rails }: Monitor,
    pci_address: Option<String>,
    thermometers: Vec<PathBuf>,
    resolution: Duration,
) -> Sensor {
    let mut source = rails[0].1.file().display().to_string();
    match rails.len() {
        1 => {}
        count => source = format!("the sum of {count} rails, from {source} on"),
    }
    let read = move || {
        // A sum that lacked a rail would look like a good reading.
        let read = |(name, gauge): &(String, Gauge)| match gauge.watts() {
            Ok(watts) => Ok(Rail { name: name.clone(), watts }),
            Err(why) if name.is_empty() => Err(why),
            Err(why) => Err(format!("{name}: {why}")),
        };
        let rails: Vec<Rail> = rails.iter().map(read).collect::<Result<_, _>>()?;
        let watts = rails.iter().map(|rail| rail.watts).sum();
        let reading = Reading::new(watts, thermometers.iter().find_map(|file| celsius(file)));
        Ok(if rails.len() > 1 { Reading { rails, ..reading } } else { reading })
    };
    let sensor = Sensor::new(board, vendor, source, resolution, Arc::new(read));
    Sensor { pci_address, fpga_only: reach == Reach::FpgaOnly, ..sensor }
}
