//! `fpgart doctor`.

use crate::support::kernels::VADD;
use crate::support::xclbin::{SW_EMU, Xclbin};
use crate::support::{Machine, Stack};

/// Asserts that a finding of this level says `what`, with a fix that says `fix`.
#[track_caller]
fn assert_finds(machine: &Machine, level: &str, what: &str, fix: &str) {
    let ran = machine.fpgart("doctor --json");
    let findings: Vec<serde_json::Value> = serde_json::from_str(&ran.stdout).unwrap();
    let says =
        |value: &serde_json::Value, text| value.as_str().is_some_and(|value| value.contains(text));
    assert!(findings.iter().all(|finding| finding["level"] == "ok" || finding["fix"].is_string()));
    assert!(
        findings
            .iter()
            .any(|one| one["level"] == level && says(&one["what"], what) && says(&one["fix"], fix)),
        "{}",
        ran.stdout
    );
    ran.exits(findings.iter().any(|finding| finding["level"] == "problem").into());
}

#[test]
fn a_sound_machine_has_no_problem() {
    for stack in [Stack::Pocl, Stack::Emulator, Stack::Xrt, Stack::Board] {
        let Some(machine) = Machine::with(stack) else { continue };
        let report = machine.fpgart("doctor").output();
        assert!(report.lines().all(|line| line.starts_with("ok")), "{report}");
        assert_says!(report, "the fallback");
    }
}

#[test]
fn cards_need_a_kernel_driver_a_shell_a_device_file_and_a_stack() {
    assert_finds(
        &Machine::pocl().card("0000:3b:00.1", "0x10ee", None),
        "problem",
        "0000:3b:00.1 has no kernel driver",
        "modprobe xocl",
    );
    let machine = Machine::pocl().card("0000:3b:00.0", "0x10ee", Some("xclmgmt")).card(
        "0000:3b:00.1",
        "0x10ee",
        Some("xocl"),
    );
    let machine = machine
        .file("sys/bus/pci/devices/0000:3b:00.1/ready", "0x0\n")
        .file("sys/bus/pci/devices/0000:3b:00.1/drm/renderD129/dev", "");
    assert_finds(&machine, "problem", "is not ready", "xbmgmt");
    assert_finds(&machine, "problem", "dev/dri/renderD129", "group");
    assert_finds(
        &machine,
        "problem",
        "no OpenCL driver offers the Xilinx card at 0000:3b:00.1",
        "install XRT",
    );
    assert!(
        !machine.fpgart("doctor").stdout.contains("3b:00.0"),
        "a card's two functions count once"
    );
}

#[test]
fn icd_and_fcd_files_must_name_libraries_that_load() {
    assert_finds(&Machine::bare(), "problem", "no fallback", "pocl-opencl-icd");
    let machine = Machine::pocl().driver("gone", "/absent/libgone.so").file("icd/empty.icd", "\n");
    let machine = machine
        .file("boards/de5.fcd", "/absent/libmmd.so\n")
        .set("ACL_BOARD_VENDOR_PATH", "boards");
    assert_finds(&machine, "problem", "libgone.so does not load", "gone.icd");
    assert_finds(&machine, "problem", "empty.icd names no library", "delete");
    assert_finds(
        &machine,
        "problem",
        "de5.fcd names /absent/libmmd.so, which does not load",
        "package",
    );
}

#[test]
fn it_survives_a_driver_that_crashes_or_hangs() {
    for (quirk, symptom) in
        [("abort", "SIGABRT"), ("exit", "exits"), ("crash-on-open", "SIGABRT"), ("hang", "hangs")]
    {
        let machine = Machine::board().set("SIM_BOARD_QUIRKS", quirk);
        let machine =
            if quirk == "hang" { machine.set("FPGART_DRIVER_TIMEOUT", "2") } else { machine };
        assert_finds(&machine, "problem", symptom, "board.icd");
    }
}

#[test]
fn variables_that_contradict_each_other_are_found() {
    let machine = || Machine::pocl().set("CL_CONTEXT_MPSIM_DEVICE_INTELFPGA", "1");
    assert_finds(
        &machine().set("CL_CONTEXT_EMULATOR_DEVICE_INTELFPGA", "1"),
        "problem",
        "ask for different devices",
        "unset",
    );
    assert_finds(
        &machine().card("0000:01:00.0", "0x1172", Some("aclpci")),
        "warning",
        "hides the Intel board",
        "unset",
    );
    assert_finds(
        &machine().set("FPGART_DEVICE", "u250"),
        "problem",
        "matches no device",
        "fpgart devices",
    );
    assert_finds(
        &machine().set("EMCONFIG_PATH", "."),
        "warning",
        "XCL_EMULATION_MODE is not",
        "unset",
    );
    assert_finds(
        &machine().set("XCL_EMULATION_MODE", "hw"),
        "problem",
        "XRT cannot start",
        "sw_emu or hw_emu",
    );
    let emulated = Xclbin { mode: SW_EMU, ..Xclbin::of(VADD) }.bytes();
    assert_finds(
        &machine().file("e.xclbin", emulated).set("ANYDSL_XRT_BITSTREAM", "e.xclbin"),
        "problem",
        "software emulation",
        "XCL_EMULATION_MODE",
    );
    let Some(xrt) = Machine::with(Stack::Noop) else { return };
    let xrt = xrt.set("XCL_EMULATION_MODE", "sw_emu");
    assert_finds(&xrt, "problem", "cannot load a design", "XILINX_VITIS");
    assert_finds(&xrt, "warning", "no emconfig.json", "emconfigutil");
}
