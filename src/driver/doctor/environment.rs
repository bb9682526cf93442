//! Variables that are wrong, or that contradict each other or the machine.

use std::path::Path;

use fpgart_bitstream::{Board, Resolver, Target, Vendor};

use super::Findings;
use crate::driver::intel::{
    COMPILER_MODES, LEGACY_EMULATOR_SWITCHES, OFFLINE_SWITCH, SIMULATION_SWITCHES, mmd,
};
use crate::driver::{BusCard, DeviceInfo, Driver, Selector, variable, xilinx};

pub(super) fn examine(cards: &[BusCard], devices: &[DeviceInfo], findings: &mut Findings) {
    let has_card = |vendor| cards.iter().any(|card| card.vendor == vendor);
    xilinx_variables(has_card(Vendor::Xilinx), findings);
    intel_variables(has_card(Vendor::Intel), findings);
    if let Some(wanted) = variable("FPGART_DEVICE")
        && let selector = Selector::from(wanted.as_str())
        && !devices.iter().enumerate().any(|(index, device)| selector.matches(index, device))
        && !mmd::card_names().iter().any(|card| card.eq_ignore_ascii_case(wanted.trim()))
    {
        findings.problem(
            format!("FPGART_DEVICE={wanted} matches no device"),
            "unset it, or pick one from `fpgart devices`",
        );
    }
    let is_library = |place: &str| place.contains(".so") || place.ends_with(".icd");
    if let Some(place) =
        variable("OCL_ICD_VENDORS").filter(|place| !place.is_empty() && !is_library(place))
        && !Path::new(&place).is_dir()
    {
        findings.problem(
            format!("OCL_ICD_VENDORS={place} is not a folder"),
            "unset it, or point it at a folder of .icd files",
        );
    }
}

fn xilinx_variables(has_card: bool, findings: &mut Findings) {
    let mode = xilinx::emulation_mode();
    if (mode.is_some() || variable("XILINX_XRT").is_some())
        && let Some(fault) = xilinx::Xrt.environment_fault()
        && !findings.0.iter().any(|finding| finding.fix.as_ref() == Some(&fault))
    {
        findings.problem("XRT cannot start in this environment", fault);
    }
    let runs = match mode.as_deref() {
        None => Some(Target::Hardware),
        Some("sw_emu") => Some(Target::Emulation),
        Some("hw_emu") => Some(Target::Simulation),
        Some(_) => None,
    };
    match &mode {
        Some(mode) if has_card => {
            findings.warning(
                format!("XCL_EMULATION_MODE={mode} hides the Xilinx card"),
                "unset it to run on the card",
            );
        }
        None if variable("EMCONFIG_PATH").is_some() => {
            findings.warning(
                "EMCONFIG_PATH is set, but XCL_EMULATION_MODE is not",
                "set the mode to emulate, or unset both",
            );
        }
        _ => {}
    }
    if mode.is_some() && runs.is_some() && xilinx::emulation_config().is_none() {
        let fix = "run `emconfigutil --platform NAME`, and point EMCONFIG_PATH at its folder";
        findings.warning("there is no emconfig.json for the emulation mode", fix);
    }
    let mut board = Board::any(Vendor::Xilinx);
    board.runs = runs;
    if variable("ANYDSL_XRT_BITSTREAM").is_some()
        && let Err(error) = Resolver::new().resolve("any", &board)
    {
        findings.problem(
            error.to_string(),
            "unset it, or name an xclbin that suits XCL_EMULATION_MODE",
        );
    }
}

fn intel_variables(has_card: bool, findings: &mut Findings) {
    let first_set =
        |names: &[&'static str]| names.iter().copied().find(|name| variable(name).is_some());
    let modes = [
        first_set(&SIMULATION_SWITCHES),
        first_set(&LEGACY_EMULATOR_SWITCHES),
        first_set(&[OFFLINE_SWITCH]),
    ];
    let modes: Vec<&str> = modes.into_iter().flatten().collect();
    match modes[..] {
        [first, second, ..] => {
            findings.problem(
                format!("{first} and {second} ask for different devices"),
                "unset one of them",
            );
        }
        [mode] if has_card => findings
            .warning(format!("{mode} hides the Intel board"), "unset it to run on the board"),
        _ => {}
    }
    if let Some(name) = COMPILER_MODES.iter().find(|name| variable(name).as_deref() == Some("3")) {
        let what = format!("{name}=3 runs whatever the board holds, and never loads a design");
        findings.warning(what, "unset it, unless the board is programmed by other means");
    }
}
