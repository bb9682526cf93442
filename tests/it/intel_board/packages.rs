//! Finding the board maker's library, and what it tells without opening a board.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::Machine;
use crate::support::aocx::{Aocx, autodiscovery};
use crate::support::kernels::{VADD, signatures};
use crate::support::machine::simulated_board;

const BOARD_ENV: &str = "\u{feff}<?xml version=\"1.0\"?>\r
<board_env version=\"18.1\" name=\"sim\">\r
  <platform name=\"windows64\"><linklibs>-lother</linklibs></platform>\r
  <platform name=\"linux64\">\r
    <linkflags>-L%a/host/lib -L%b/lib</linkflags>\r
    <linklibs>-lsim_mmd\r\n -labsent_and_not_needed</linklibs>\r
  </platform>\r
</board_env>";

/// An SoC image: a runtime and a board package, with no `.icd` and no `.fcd` file.
fn image() -> Machine {
    let machine = Machine::bare().host("mmd", &["-shared".as_ref(), "-fPIC".as_ref()]);
    let mmd = machine.read("mmd");
    let machine = machine
        .file("sdk/board/sim/lib/libsim_mmd.so", mmd)
        .file("sdk/board/sim/board_env.xml", BOARD_ENV)
        .file("vadd.aocx", Aocx::of(VADD).bytes());
    let sdk = machine.path("sdk");
    fs::create_dir(sdk.join("lib")).unwrap();
    symlink(simulated_board(), sdk.join("lib/libalteracl.so")).unwrap();
    machine
        .set("AOCL_BOARD_PACKAGE_ROOT", sdk.join("board/sim"))
        .set("INTELFPGAOCLSDKROOT", sdk)
        .set("SIM_BOARD_DIR", ".")
        .set("SIM_BOARD_VARIANTS", "sim_a10,sim_a10")
        .set("SIM_BOARD_QUIRKS", "needs-mmd")
}

/// The same once `aocl install` has registered the library, after one that it needs.
fn installed() -> Machine {
    let machine = image().set("ACL_BOARD_VENDOR_PATH", "boards");
    let fcd = format!("libm.so.6\n{}\n", machine.path("mmd").display());
    machine.file("boards/sim.fcd", fcd)
}

#[test]
fn with_no_fcd_file_the_board_package_gives_the_mmd() {
    assert_says!(image().example().output(), "aclsim0");
    assert_says!(
        image().set("AOCL_BOARD_PACKAGE_ROOT", "%a/board/sim").example().output(),
        "aclsim0"
    );
    let without = image().unset("AOCL_BOARD_PACKAGE_ROOT");
    assert_says!(without.example().error(), "there is no OpenCL device");
}

#[test]
fn a_package_that_gives_no_mmd_is_named() {
    let machine = image().file("sdk/board/sim/lib/libsim_mmd.so", "cut off");
    assert_says!(machine.example().error(), "board_env.xml", "libsim_mmd.so, which does not load");
    assert_says!(machine.fpgart("doctor").exits(1).stdout, "libsim_mmd.so, which does not load");
    let machine = machine.file("sdk/board/sim/board_env.xml", "<board_env></platform>");
    assert_says!(
        machine.example().error(),
        "board_env.xml (from AOCL_BOARD_PACKAGE_ROOT) is not XML"
    );
    let machine = machine.set("AOCL_BOARD_PACKAGE_ROOT", "absent");
    assert_says!(machine.example().error(), "absent/board_env.xml", "cannot be read");
}

#[test]
fn the_package_is_left_alone_where_it_would_hide_registered_boards() {
    let loader_says = installed().set("LD_DEBUG", "files").example().exits(0).stderr;
    assert!(loader_says.contains("/mmd ") && !loader_says.contains("libsim_mmd.so"));
}

#[test]
fn a_board_is_picked_by_name_while_another_is_busy() {
    for machine in [image(), installed()] {
        let machine = machine.set("FPGART_DEVICE", "aclsim1");
        assert_says!(machine.example().output(), "aclsim1");
        assert!(!machine.board_log().contains("open 0"), "an idle board is not reset either");

        let machine = machine.file("sys/module/aclpci_a10_ref_drv/refcnt", "1\n");
        assert_says!(machine.fpgart("devices").output(), "Intel FPGA board 1 (aclsim1)");
        assert_says!(machine.example().output(), "aclsim1");
        assert!(!machine.board_log().contains("open 0"));
    }
}

#[test]
fn an_soc_runtime_holds_the_board_from_its_start() {
    let old = Aocx::of(VADD).with("autodiscovery", autodiscovery(14, &signatures(VADD), ""));
    let machine = image()
        .set("SIM_BOARD_VARIANTS", "sim_a10")
        .set("SIM_BOARD_QUIRKS", "needs-mmd,18.1")
        // The simulated module's count does not fall when a process ends, not even a trial's.
        .set("FPGART_DRIVER_TRIAL", "0")
        .file("vadd.aocx", old.bytes())
        .file("dev/acl0", "")
        .file("sys/module/aclsoc_drv/refcnt", "0\n");
    assert_says!(machine.example().output(), "sums are right");

    let machine = machine.unset("FPGART_DRIVER_TRIAL").file("log", "");
    let in_use =
        "is not started, as the board is in use by a program that has the aclsoc_drv driver";
    assert_says!(machine.example().error(), in_use);
    assert_says!(machine.fpgart("doctor").stdout, in_use);
    assert_eq!(machine.board_log(), "");
}

#[test]
fn an_ofs_card_has_its_pci_address() {
    let port = "devices/pci0000:b0/0000:b1:00.0/fpga_region/region0/dfl-port.0";
    let machine =
        Machine::board().set("SIM_BOARD_QUIRKS", "ofs").file(format!("sys/{port}/dev"), "");
    fs::create_dir_all(machine.path("sys/dev/char")).unwrap();
    symlink(format!("../../{port}"), machine.path("sys/dev/char/238:0")).unwrap();
    assert_eq!(machine.fpgart("devices --json").json()[0]["pci_address"], "0000:b1:00.0");
}
