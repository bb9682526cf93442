//! How XRT is found and started. Its emulation modes need no card, so these run with none.

use super::banked;
use crate::support::xclbin::{SW_EMU, Xclbin};
use crate::support::{Machine, Stack};

const TWO_CARDS: &str = r#"{"Version": {"FileVersion": "2.0"}, "Platform": {"Boards": [
    {"NumBoards": "2", "Devices": [{"Name": "card_a", "DdrBanks": [{"Size": "1GB"}]}]}]}}"#;

#[test]
fn emulation_modes_are_devices_whose_tools_are_checked_first() {
    for (mode, kind) in [("sw_emu", "emulator"), ("hw_emu", "simulator")] {
        let Some(machine) = Machine::with(Stack::Noop) else { return };
        let folder = machine.path("");
        let machine = machine
            .set("XCL_EMULATION_MODE", mode)
            .set("EMCONFIG_PATH", folder)
            .file("emconfig.json", TWO_CARDS);
        let devices = machine.fpgart("devices --json").json();
        for device in &devices.as_array().unwrap()[..2] {
            assert_eq!(
                [&device["name"], &device["vendor"], &device["kind"]],
                ["card_a", "xilinx", kind]
            );
            assert_eq!(device["emulated"], true);
        }
        let built = Xclbin {
            mode: if mode == "sw_emu" { SW_EMU } else { crate::support::xclbin::HW_EMU },
            ..banked()
        };
        let machine = machine
            .file("emulated.xclbin", built.bytes())
            .file("hardware.xclbin", banked().bytes());
        assert_says!(
            machine.fpgart("run emulated.xclbin only_0").error(),
            mode,
            "needs Vitis",
            "XILINX_VITIS"
        );
        assert_says!(machine.fpgart("run hardware.xclbin only_0").error(), "the file has hardware");
    }
}

#[test]
fn an_environment_that_aborts_xrt_costs_one_diagnosis() {
    type Spoil = fn(Machine) -> Machine;
    let cases: [(Spoil, &str); 5] = [
        (|machine| machine.set("XCL_EMULATION_MODE", "hw"), "XCL_EMULATION_MODE is \"hw\""),
        (|machine| machine.set("XCL_EMULATION_MODE", ""), "XCL_EMULATION_MODE is \"\""),
        (|machine| machine.unset("XILINX_XRT"), "XILINX_XRT is not set"),
        (|machine| machine.set("XILINX_XRT", "/usr"), "there is no /usr/lib/libxrt_noop.so.2"),
        (
            |machine| {
                machine
                    .set("XCL_EMULATION_MODE", "sw_emu")
                    .set("EMCONFIG_PATH", ".")
                    .file("emconfig.json", "{")
            },
            "emconfig.json is not JSON",
        ),
    ];
    for (spoil, diagnosis) in cases {
        let Some(machine) = Machine::with(Stack::Noop) else { return };
        let machine = spoil(
            machine
                .driver("xilinx", "libxilinxopencl.so.2")
                .file("vadd.cl", crate::support::kernels::VADD),
        );
        let ran = machine.example().exits(0);
        assert_says!(ran.stdout, "on the fallback");
        assert_eq!(ran.stderr.matches(diagnosis).count(), 1, "{}", ran.stderr);

        let machine = machine.set("FPGART_DEVICE", "fallback");
        assert_eq!(machine.example().exits(0).stderr, "", "XRT is not loaded unless it is wanted");
        let machine = machine.unset("FPGART_DEVICE").card("0000:3b:00.1", "0x10ee", Some("xocl"));
        assert_says!(
            machine.example().error(),
            "the Xilinx card at 0000:3b:00.1 is present",
            diagnosis
        );
    }
}

#[test]
fn an_aws_card_with_no_driver_keeps_the_run_off_the_cpu() {
    for device in ["0x1042", "0xf010", "0xf011", "0x9048", "0x9248"] {
        let machine = Machine::pocl()
            .card("0000:00:1d.0", "0x1d0f", None)
            .file("sys/bus/pci/devices/0000:00:1d.0/device", device)
            .file("vadd.cl", crate::support::kernels::VADD);
        assert_says!(machine.example().error(), "the Xilinx card at 0000:00:1d.0 is present");
    }
}

fn zynq(machine: Machine) -> Machine {
    machine.file("sys/bus/platform/drivers/zocl-drm/axi:zyxclmm_drm/driver", "")
}

on_stacks!([Noop] where zynq; fn on_a_zynq_xrt_is_told_to_program_the_fabric(_) {
    fpgart::Device::open("xilinx")?;
    assert_eq!(std::env::var("Runtime.enable_flat")?, "true");
});

on_stacks!([Noop] where |machine| zynq(machine).file("xrt.ini", "[Runtime]\r\nenable_flat = false\r\n"); fn unless_the_user_has_said_otherwise(_) {
    fpgart::Device::open("xilinx")?;
    assert_eq!(std::env::var_os("Runtime.enable_flat"), None);
});
