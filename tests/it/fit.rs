//! The vendors' rules for which file suits which device, and `fpgart check`.

use fpgart::bitstream::{Bitstream, Board, Outcome};
use serde_json::{Value, json};

use crate::support::Machine;
use crate::support::aocx::Aocx;
use crate::support::kernels::{VADD, signatures};
use crate::support::xclbin::{HW_EMU, SW_EMU, Xclbin};

const INTERFACE: &str = "12c8fafb0632499db1c0c6676271b8a6";
const OTHER_INTERFACE: &str = "2dfdd0b7b0a04c1e8a2f3a5c6d7e8f90";

fn alveo() -> Value {
    json!({"name": "xilinx_u250_gen3x16_xdma_shell_4_1", "vendor": "xilinx", "runs": "hardware", "pci_address": "0000:3b:00.1",
        "shell": {"interface_uuids": ["ffff", INTERFACE], "driver_major": 2}})
}

fn intel(name: &str, release: &str) -> Value {
    json!({"name": name, "vendor": "intel", "runs": "hardware", "platform_version": format!("OpenCL 1.0 SDK, Version {release}")})
}

fn with(mut device: Value, key: &str, value: Value) -> Value {
    device[key] = value;
    device
}

/// The rule that fails, or `"fits"`, with a `?` if some rule could not be evaluated.
fn verdict(file: Vec<u8>, device: Value) -> &'static str {
    let board: Board = serde_json::from_value(device).unwrap();
    let (_, verdict) = Bitstream::from_bytes(file)
        .unwrap()
        .verdicts(&board)
        .into_iter()
        .map(|(_, verdict)| ((), verdict))
        .next()
        .unwrap();
    let is_open = verdict.checks.iter().any(|check| check.outcome == Outcome::Unknown);
    verdict.failure().map_or(if is_open { "fits?" } else { "fits" }, |check| check.rule)
}

#[test]
fn a_pcie_card_checks_what_its_driver_checks_and_not_the_name() {
    let base = || Xclbin::of(VADD).needing(INTERFACE);
    let old_shell =
        || with(alveo(), "shell", json!({"timestamp": 1_561_465_320, "driver_major": 2}));
    let mut metadata_only = base().needing(OTHER_INTERFACE);
    metadata_only.sections.insert(0, Vec::new());
    for (file, device, expected) in [
        (base(), alveo(), "fits"),
        (Xclbin { platform: "something_else".into(), ..base() }, alveo(), "fits"),
        (base().needing(OTHER_INTERFACE), alveo(), "interface"),
        (metadata_only, alveo(), "fits"),
        (Xclbin::of(VADD), alveo(), "fits"),
        (Xclbin { uuid: [0; 16], ..base() }, alveo(), "identity"),
        (Xclbin { major: 3, ..base() }, alveo(), "major version"),
        (Xclbin { major: 0, timestamp: 7, ..base() }, alveo(), "fits"),
        (Xclbin { timestamp: 7, ..base() }, old_shell(), "timestamp"),
        (Xclbin { timestamp: 1_561_465_320, ..base() }, old_shell(), "fits?"),
        (Xclbin { mode: SW_EMU, ..base() }, alveo(), "target"),
        (Xclbin { mode: HW_EMU, ..base() }, with(alveo(), "runs", json!("simulation")), "fits"),
    ] {
        assert_eq!(verdict(file.bytes(), device), expected, "{file:?}");
    }
}

#[test]
fn an_edge_device_checks_only_the_kind() {
    let edge = json!({"name": "edge", "vendor": "xilinx", "runs": "hardware"});
    assert_eq!(
        verdict(
            Xclbin { uuid: [0; 16], timestamp: 5, ..Xclbin::of(VADD).needing(INTERFACE) }.bytes(),
            edge
        ),
        "fits"
    );
}

#[test]
fn an_intel_board_checks_the_variant_the_version_and_the_kind() {
    let file =
        |version| Aocx::of_kernels(&signatures(VADD), version).with("board", "de1soc_sharedonly");
    let board = |release| intel("de1soc_sharedonly : Cyclone V", release);
    let legacy = || file(19).with("board", "EmulatorDevice").with("emulator_object.linux", "x");
    let emulator = |has_compiler| json!({"name": "EmulatorDevice : Emulated Device", "vendor": "intel", "runs": "emulation", "has_compiler": has_compiler});
    for (file, device, expected) in [
        (file(23), board("2024.2"), "fits"),
        (file(23), intel("de1soc_sharedonly_vga : Cyclone V", "20.1"), "board"),
        (file(23), with(intel("other : x", "20.1"), "ignores_board_name", json!(true)), "fits"),
        (file(23), with(intel("Intel FPGA board 0", "20.1"), "unopened", json!(true)), "fits?"),
        (file(14), intel("de1soc_sharedonlyCyclone V SoC Development Kit", "16.0"), "fits?"),
        (file(14), intel("de1soc_sharedonly_vgaCyclone V SoC Development Kit", "16.0"), "board"),
        (file(14), board("2022.1"), "metadata"),
        (file(23), board("18.1"), "metadata"),
        (file(24), board("2026.1"), "fits?"),
        (file(23).with("simulator_object", ""), board("2024.2"), "target"),
        (file(23).without("fpga.bin"), board("2024.2"), "content"),
        (legacy(), board("19.2"), "target"),
        (legacy(), emulator(false), "fits?"),
        (legacy(), emulator(true), "emulator"),
    ] {
        assert_eq!(verdict(file.bytes(), device.clone()), expected, "{device}");
    }
}

#[test]
fn a_release_is_checked_against_a_saved_device() {
    let fallback = json!({"name": "cpu", "vendor": "fallback", "has_compiler": true});
    let machine = Machine::bare()
        .file("rack.json", format!("\u{feff}{}", json!([fallback, alveo()])))
        .file("vadd.cl", VADD)
        .file("vadd.u280.xclbin", Xclbin::of(VADD).needing(OTHER_INTERFACE).bytes())
        .file("vadd.emu.xclbin", Xclbin { mode: SW_EMU, ..Xclbin::of(VADD) }.bytes());
    let refused = machine.fpgart("check vadd.u280.xclbin --saved rack.json").exits(1);
    assert_says!(
        refused.stdout,
        "nothing fits card 0000:3b:00.1",
        "FAILED",
        OTHER_INTERFACE,
        INTERFACE
    );
    assert_says!(refused.stderr, OTHER_INTERFACE, INTERFACE);
    assert_says!(
        machine.fpgart("check vadd --saved rack.json").error(),
        "vadd.emu.xclbin",
        "software emulation"
    );
    machine.fpgart("check vadd --saved rack.json --device fallback").output();

    // A file that is proven to fit beats one that only is not refused.
    let machine = machine
        .file("vadd.u250.xclbin", Xclbin::of(VADD).needing(INTERFACE).bytes())
        .file("vadd.any.xclbin", Xclbin::of(VADD).bytes());
    assert_eq!(
        machine.fpgart("check vadd --saved rack.json --json").json()[0]["chosen"],
        "./vadd.u250.xclbin"
    );
    assert_says!(
        machine.fpgart("check vadd --saved vadd.cl").error(),
        "cannot read devices from vadd.cl"
    );
}

#[test]
fn the_platforms_name_breaks_a_tie() {
    let build = |platform: &str| {
        Xclbin { mode: SW_EMU, platform: platform.into(), ..Xclbin::of(VADD) }.bytes()
    };
    let machine = Machine::bare()
        .file(
            "emu.json",
            json!({"name": "xilinx_u50_gen3x16", "vendor": "xilinx", "runs": "emulation"})
                .to_string(),
        )
        .file("vadd.a.xclbin", build("xilinx_u250_gen3x16"))
        .file("vadd.b.xclbin", build("xilinx_u50_gen3x16"));
    assert_says!(machine.fpgart("check vadd --saved emu.json").output(), "./vadd.b.xclbin fits");
}

#[test]
fn a_live_device_and_its_saved_listing_give_one_verdict() {
    let machine = Machine::board()
        .file("good.aocx", Aocx::of(VADD).bytes())
        .file("bad.aocx", Aocx::of(VADD).with("board", "de5").bytes());
    let listing = machine.fpgart("devices --json").output();
    let machine = machine.file("saved.json", listing);
    for (file, status) in [("good.aocx", 0), ("bad.aocx", 1)] {
        let [live, saved] = ["", "--saved saved.json"]
            .map(|flag| machine.fpgart(&format!("check {file} {flag}")).exits(status).stdout);
        assert_eq!(live, saved);
        assert_says!(live, "device: sim_a10");
    }
    assert!(!machine.board_log().contains("program"));
}
