//! Projects' own builds under `fpgart sdk`.

mod intel;

use std::path::Path;

use crate::support::kernels::VADD;
use crate::support::machine::xrt;
use crate::support::{Machine, repository};

/// It has `tests/hosts/NAME` in its folder, for each of `hosts`.
fn project(hosts: &[&str]) -> Machine {
    let add = |machine: Machine, name: &&str| {
        machine.file(name, std::fs::read(repository().join("tests/hosts").join(name)).unwrap())
    };
    hosts.iter().fold(Machine::pocl(), add)
}

#[test]
fn a_makefile_finds_xilinxs_tools_and_its_host_gets_the_platforms_name() {
    let Some(xrt) = xrt() else { return };
    let makefile = "
FAMILY := $(shell platforminfo -p $(PLATFORM) | grep 'FPGA Family' | sed 's/.*: *//')
CPU := $(shell platforminfo -p $(PLATFORM) | grep 'CPU Type')
run:
\t@echo $(FAMILY)$(CPU)
\t@$(XILINX_VITIS)/bin/emconfigutil --platform $(PLATFORM) --od config
\t@cp config/emconfig.json .
\t@$(XILINX_SDX)/bin/xcpp -x c -I$(XILINX_XRT)/include banks.c -o host -L$(XILINX_XRT)/lib -lOpenCL
\t@XCL_EMULATION_MODE=sw_emu ./host vadd.xclbin
";
    let machine = project(&["banks.c", "check.h"]).file("Makefile", makefile).file("vadd.cl", VADD);
    machine.fpgart("pack vadd.cl -o vadd.xclbin").output();
    let line = "sdk xilinx -- make PLATFORM=/opt/xilinx_u280_xdma_1/xilinx_u280_xdma_1.xpfm";
    let ran = machine.set("XILINX_XRT", xrt).fpgart(line);
    assert_eq!(ran.output(), "virtexuplusHBM\nxilinx_u280_xdma_1: sum[9] = 18\n");
}

#[test]
fn platforminfo_answers_in_each_form_and_names_what_it_does_not_know() {
    let machine = Machine::pocl();
    let ask = |line: &str| machine.fpgart(&format!("sdk xilinx -- platforminfo {line}"));
    let part = ask("--platform xilinx_u250_gen3x16_xdma_4_1 -jhardwarePlatform.board.part");
    assert_eq!(part.output(), "xcu250-figd2104-2L-e\n");
    let all = ask("-j -d xilinx_u50_gen3x16_xdma_5").json();
    assert_eq!(all["uniqueName"], "xilinx_u50_gen3x16_xdma_5");
    assert_eq!(all["hardwarePlatform"]["extensions"]["raptor2"]["feature_support"]["HBM"], 32);
    assert_says!(ask("-p u50 --json=clocks.default").error(), "does not know clocks.default");
    ask("").exits(2);
    let Some(xrt) = xrt() else { return };
    let program = crate::support::machine::build_folder().join("../fpgart");
    let machine = machine.set("XILINX_XRT", xrt).set("EMCONFIG_PATH", ".").set("FPGART", program);
    let script = "emconfigutil -f u50 --nd 2 && $FPGART devices --json";
    let devices = machine.fpgart(&format!("sdk xilinx -- sh -c '{script}'")).json();
    assert_eq!(devices.as_array().unwrap().iter().filter(|it| it["name"] == "u50").count(), 2);
}

#[test]
fn the_status_is_the_commands_own() {
    let machine = Machine::pocl();
    machine.fpgart("sdk intel -- sh -c 'exit 7'").exits(7);
    assert_says!(machine.fpgart("sdk xilinx -- ./absent").error(), "cannot run ./absent");
    machine.fpgart("sdk lattice -- true").exits(2);
}

#[test]
fn printed_settings_keep_the_users_text_and_can_be_applied_twice() {
    let odd = "a b'$(touch ran)\"`touch ran`é";
    let machine = Machine::pocl().set("ODD", odd);
    let machine = machine.file(
        "apply.sh",
        r#"for _ in 1 2; do eval "$("$1" sdk intel --device-name "$ODD")"; echo "$PATH"; done
           printf '%s\n' "$FPGART_EXEC""#,
    );
    let program = crate::support::machine::build_folder().join("../fpgart");
    let output = machine.run("sh", &format!("apply.sh {program:?}")).output();
    let [first, second, settings] = Vec::from_iter(output.lines())[..] else { panic!("{output}") };
    assert_eq!(first, second);
    assert_eq!(serde_json::from_str::<serde_json::Value>(settings).unwrap()["device_name"], odd);
    assert!(!machine.path("ran").exists());

    let root = machine.fpgart("sdk intel --json").json()["INTELFPGAOCLSDKROOT"].take();
    let root = root.as_str().unwrap();
    assert!(first.starts_with(&format!("{root}/bin:")), "{first}");
    let plain = machine.fpgart("sdk intel --env-file").output();
    assert_says!(plain, format!("\nINTELFPGAOCLSDKROOT={root}\n"));
}

#[test]
fn the_tools_lie_where_a_makefile_needs_no_quotes_and_pass_for_no_driver() {
    let machine = Machine::pocl();
    let cache = machine.path("cache");
    let machine = machine.set("FPGART_CACHE_DIR", cache);
    let root = machine.fpgart("sdk intel --json").json()["INTELFPGAOCLSDKROOT"].take();
    let root = root.as_str().unwrap();
    assert!(!root.contains(' '), "{root}");
    assert!(Path::new(root).join("host/linux64/lib/libalteracl.so").exists());
    let listed = machine.set("INTELFPGAOCLSDKROOT", root).fpgart("devices --json").exits(0);
    assert_eq!(listed.stderr, "");
    assert_eq!(listed.json().as_array().unwrap().len(), 1);
}
