//! Examines the machine: cards, drivers and the environment.

mod environment;

use std::path::PathBuf;

use fpgart_base::sysfs::{attribute, entries, sysfs};
use fpgart_bitstream::Vendor;
#[cfg(feature = "fallback")]
use fpgart_fallback::{INSTALL_CLANG, find_clang};
use fpgart_opencl::{self as opencl, Trial};
use nix::unistd::{AccessFlags, access};
use serde::Serialize;

use super::discovery::{DRIVERS, Found, NOT_STARTED, start_patience};
use super::intel::{self, mmd};
use super::{BusCard, DeviceInfo, DriverProblem, Family, cards_on_bus};
use crate::Error;

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Something works.
    Ok,
    /// Something is probably not what was meant.
    Warning,
    /// Something cannot work.
    Problem,
}

/// One thing that was found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// How much it matters.
    pub level: Level,
    /// What was found.
    pub what: String,
    /// What to do about it. Every warning and problem has one.
    pub fix: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn ok(&mut self, what: String) {
        self.0.push(Finding { level: Level::Ok, what, fix: None });
    }

    fn warning(&mut self, what: impl Into<String>, fix: impl Into<String>) {
        self.0.push(Finding { level: Level::Warning, what: what.into(), fix: Some(fix.into()) });
    }

    fn problem(&mut self, what: impl Into<String>, fix: impl Into<String>) {
        self.0.push(Finding { level: Level::Problem, what: what.into(), fix: Some(fix.into()) });
    }
}

/// Examines the machine. Each driver is first tried in a child process, where it may crash or hang.
///
/// Call it before any device is opened, as a child inherits no driver's threads.
pub fn examine() -> Vec<Finding> {
    let mut findings = Findings::default();
    let cards = cards_on_bus();
    if cards.is_empty() {
        findings.ok("no FPGA card is on the bus".into());
    }
    cards.iter().for_each(|card| examine_card(card, &mut findings));
    examine_board_packages(&cards, &mut findings);
    let devices = examine_drivers(&mut findings);
    let is_in_use =
        |card: &&BusCard| card.vendor == Vendor::Intel && intel::fabric_user().is_some();
    for card in cards.iter().filter(|card| !is_in_use(card)) {
        if !devices
            .iter()
            .any(|device| device.counts_as_card() && device.board.vendor == card.vendor)
        {
            findings.problem(format!("no OpenCL driver offers {card}"), install_stack(card.vendor));
        }
    }
    if !devices.iter().any(|device| device.board.vendor == Vendor::Fallback) {
        let what = format!(
            "there is no fallback: no working pocl is registered in {}",
            opencl::icd_folder().display()
        );
        let fix = "install pocl (on Debian and Ubuntu: apt install pocl-opencl-icd)";
        if devices.is_empty() { findings.problem(what, fix) } else { findings.warning(what, fix) }
    }
    #[cfg(feature = "fallback")]
    if devices.iter().any(|device| device.board.vendor == Vendor::Fallback) {
        let (what, fix) = ("the fallback cannot build a source: there is no clang", INSTALL_CLANG);
        match find_clang() {
            Some(clang) => {
                findings.ok(format!("the fallback reads sources with {}", clang.display()))
            }
            None if devices.len() == 1 => findings.problem(what, fix),
            None => findings.warning(what, fix),
        }
    }
    environment::examine(&cards, &devices, &mut findings);
    findings.0
}

fn install_stack(vendor: Vendor) -> &'static str {
    match vendor {
        Vendor::Xilinx => "install XRT and the card's platform package, then source XRT's setup.sh",
        _ => "install Intel's FPGA runtime and the board's package, then run `aocl install`",
    }
}

fn examine_card(card: &BusCard, findings: &mut Findings) {
    let Some(driver) = &card.kernel_driver else {
        let load = if card.vendor == Vendor::Xilinx { "`modprobe xocl`" } else { "`aocl install`" };
        let fix = format!("run {load}; after a kernel update, rebuild the module first");
        return findings.problem(format!("{card} has no kernel driver"), fix);
    };
    findings.ok(format!("{card} is bound to {driver}"));
    let folder =
        card.pci_address.as_ref().map(|address| sysfs().join("bus/pci/devices").join(address));
    if folder
        .as_ref()
        .and_then(|folder| attribute(folder.join("ready")))
        .is_some_and(|ready| ready != "0x1")
    {
        let fix = "flash its shell with `xbmgmt program --base`, and power the machine off and on";
        findings.problem(format!("{card} is not ready"), fix);
    }
    // A tree that stands in for /sys has its /dev beside it.
    let dev = sysfs().with_file_name("dev");
    let device_files: Vec<PathBuf> = match (card.vendor, folder) {
        (Vendor::Xilinx, Some(folder)) => {
            let nodes = entries(folder.join("drm"), "renderD");
            nodes.iter().filter_map(|node| Some(dev.join("dri").join(node.file_name()?))).collect()
        }
        (Vendor::Xilinx, None) => entries(dev.join("dri"), "renderD"),
        _ => intel::device_files(),
    };
    for file in device_files {
        if let Err(cause) = access(&file, AccessFlags::R_OK | AccessFlags::W_OK) {
            let fix = "add this user to the group that owns the file; in a container, pass it in with --device";
            findings.problem(format!("cannot open {}: {}", file.display(), cause.desc()), fix);
        }
    }
}

/// Intel's runtime reaches a board through the libraries that an `.fcd` file or the package names.
fn examine_board_packages(cards: &[BusCard], findings: &mut Findings) {
    let files = mmd::fcd_files();
    let has_card = cards.iter().any(|card| card.vendor == Vendor::Intel);
    if files.is_empty() && mmd::board_env().is_none() && has_card {
        findings.warning(
            format!("there is no .fcd file in {}", mmd::FCD_FOLDER),
            "run `aocl install` for the board's package, or point AOCL_BOARD_PACKAGE_ROOT at it",
        );
    }
    let fix = "install the board's package again, or delete this file";
    for file in files {
        let (libraries, file) = (mmd::libraries_in(&file), file.display());
        let Some(last) = libraries.last().map(|library| library.display()) else {
            findings.problem(format!("{file} names no library"), fix);
            continue;
        };
        let load_all = || libraries.iter().try_for_each(|one| opencl::load_library(one).map(drop));
        match opencl::probe(start_patience(), &load_all) {
            Trial::Passed => findings.ok(format!("{file} names {last}, which loads")),
            Trial::Failed(why) => {
                findings.problem(format!("{file} names {last}, which {why}"), fix)
            }
            Trial::Inconclusive => findings.ok(format!("{file} names {last}")),
        }
    }
}

fn examine_drivers(findings: &mut Findings) -> Vec<DeviceInfo> {
    for (library, file) in opencl::registered_libraries() {
        if let Err(why) = library {
            findings.problem(
                format!("{file} {why}"),
                "write the path of the driver's library into it, or delete it",
            );
        }
    }
    let open = |found: &Found| match found.info() {
        DeviceInfo { in_use_by: None, missing: None, .. }
            if !found.driver().quirks().opening_resets =>
        {
            found
                .open()
                .map(drop)
                .map_err(|error: Error| format!("lists a device, but fpgart {error}"))
        }
        _ => Ok(()),
    };
    // Every trial comes before any driver is loaded here.
    let outcomes: Vec<_> = DRIVERS.iter().map(|driver| driver.probe(&open)).collect();
    let mut devices = Vec::new();
    for (driver, outcome) in DRIVERS.iter().zip(outcomes) {
        let problem = match outcome {
            Trial::Failed(symptom) => Some(driver.problem(symptom)),
            _ => driver.devices().is_empty().then(|| driver.known_problem()).flatten(),
        };
        if let Some(DriverProblem { library, registered_by, symptom, cause }) = problem {
            if symptom.starts_with(NOT_STARTED) {
                findings.warning(
                    format!("{} {symptom}", library.display()),
                    "run this again when that program has ended",
                );
                continue;
            }
            let general = match symptom.starts_with(opencl::DOES_NOT_LOAD) {
                true => format!(
                    "install what is missing or add its folder to LD_LIBRARY_PATH, or remove {registered_by}"
                ),
                false => format!("install the driver again, or remove {registered_by}"),
            };
            findings.problem(format!("{} {symptom}", library.display()), cause.unwrap_or(general));
            continue;
        }
        if driver.devices().is_empty() {
            let why = if driver.family == Some(Family::Xrt) { "no card" } else { "no device" };
            findings.ok(format!("{} loads, and finds {why}", driver.library.display()));
        }
        for info in driver.devices().iter().map(Found::info) {
            match (&info.missing, &info.in_use_by) {
                (Some(missing), _) => {
                    findings.problem(format!("{info} cannot load a design"), missing)
                }
                (_, Some(user)) => findings.ok(format!("{info} is in use by {user}")),
                _ => findings.ok(format!("{info} opens, through {}", driver.library.display())),
            }
            devices.push(info);
        }
    }
    devices
}
