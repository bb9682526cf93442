//! Finding drivers, surviving them, and picking a device.

use std::ffi::{c_int, c_void};
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use fpgart::Device;
use nix::libc;

use crate::support::aocx::Aocx;
use crate::support::kernels::VADD;
use crate::support::machine::stacks;
use crate::support::{Machine, Stack, error_of};

#[test]
fn with_no_opencl_a_program_starts_and_says_what_to_install() {
    let machine = Machine::bare().file("vadd.cl", VADD);
    assert_says!(
        machine.example().error(),
        "there is no OpenCL device",
        "pocl-opencl-icd",
        machine.path("icd").display()
    );
    assert_eq!(machine.fpgart("devices --json").json(), serde_json::json!([]));
}

#[test]
fn a_deployed_host_needs_no_home_and_no_folder_to_write_in() {
    // Not even root can write below a file.
    let machine =
        Machine::board().file("vadd.aocx", Aocx::of(VADD).bytes()).set("TMPDIR", "/dev/null/tmp");
    let homeless = machine.unset("HOME").unset("XDG_CACHE_HOME").unset("FPGART_CACHE_DIR");
    let homeless =
        homeless.set("POCL_CACHE_DIR", crate::support::machine::build_folder().join("pocl-cache"));
    assert_says!(homeless.example().exits(0).stdout, "vadd.aocx");

    let uncached = Machine::pocl().file("vadd.cl", VADD).set("FPGART_CACHE_DIR", "/dev/null/cache");
    assert_says!(uncached.example().exits(0).stdout, "on the fallback");
}

#[test]
fn a_driver_that_dies_or_hangs_leaves_the_others_working() {
    for (quirk, symptom) in [
        ("abort", "ends the process with SIGABRT, saying: simulated board: giving up"),
        ("exit", "exits the process"),
        ("hang", "hangs (stopped after 1s)"),
        ("cannot-list", "lists no device: clGetDeviceIDs failed with CL_OUT_OF_HOST_MEMORY"),
    ] {
        let machine = Machine::board().set("SIM_BOARD_QUIRKS", quirk).file("vadd.cl", VADD);
        let machine =
            if quirk == "hang" { machine.set("FPGART_DRIVER_TIMEOUT", "1") } else { machine };
        let ran = machine.example().exits(0);
        assert_says!(ran.stdout, "on the fallback");
        assert_says!(ran.stderr, "libsimulated_board.so", "board.icd", symptom);
    }
}

#[test]
fn the_last_words_of_a_driver_are_those_of_its_exception() {
    let Some(machine) = Machine::with(Stack::Noop) else { return };
    fs::create_dir(machine.path("xrt")).unwrap();
    std::os::unix::fs::symlink(stacks().join("xrt/lib"), machine.path("xrt/lib64")).unwrap();
    let root = machine.path("xrt");
    let findings = machine.set("XILINX_XRT", root).fpgart("doctor").exits(1).stdout;
    assert_says!(findings, "SIGABRT, saying: No such library", "xrt/lib/libxrt_noop.so.2");
}

/// Returns whether opening the simulated board forks.
fn forks() -> bool {
    static FORKED: AtomicBool = AtomicBool::new(false);
    unsafe extern "C" fn note() {
        FORKED.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler only sets a flag.
    unsafe { libc::pthread_atfork(Some(note), None, None) };
    Device::open("intel").unwrap();
    FORKED.load(Ordering::Relaxed)
}

on_stacks!([Board] fn a_driver_is_tried_in_a_child(_) {
    assert!(forks());
});

on_stacks!([Board] where |machine| machine.set("FPGART_DRIVER_TRIAL", "0"); fn a_variable_skips_the_trial(_) {
    assert!(!forks());
});

on_stacks!([Board] fn a_call_skips_the_trial(_) {
    fpgart::skip_driver_trial();
    assert!(!forks());
});

on_stacks!([Board] where |machine| machine.set("FPGART_DRIVER_TIMEOUT", "20");
    fn a_lock_that_another_thread_holds_only_delays_a_driver(_) {
    static HELD: Barrier = Barrier::new(2);
    // The loader's list of libraries is locked during this, as it is while C++ throws.
    unsafe extern "C" fn hold(_: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        HELD.wait();
        thread::sleep(Duration::from_secs(3));
        1
    }
    // SAFETY: the callback uses none of its arguments.
    thread::spawn(|| unsafe { libc::dl_iterate_phdr(Some(hold), std::ptr::null_mut()) });
    HELD.wait();
    assert_says!(Device::open("intel")?.info(), "aclsim0");
});

on_stacks!([Board] where |machine| machine.set("SIM_BOARD_QUIRKS", "hang").set("FPGART_DRIVER_TIMEOUT", "2");
    fn a_host_with_threads_survives_a_driver_that_hangs(_) {
    thread::spawn(|| thread::sleep(Duration::MAX));
    assert_says!(error_of(Device::open("intel")), "hangs (stopped after 2s)");
    Device::open("fallback")?;
});

on_stacks!([Board] where |machine| machine.set("SIM_BOARD_QUIRKS", "abort");
    fn a_host_with_threads_survives_a_driver_that_aborts(_) {
    thread::spawn(|| thread::sleep(Duration::MAX));
    assert_says!(error_of(Device::open("intel")), "SIGABRT, saying: simulated board: giving up");
});

#[test]
fn drivers_are_registered_in_each_of_the_loaders_ways() {
    let count =
        |machine: Machine| machine.fpgart("devices --json").json().as_array().unwrap().len();
    let saved_on_windows = "\u{feff}libpocl.so.2\r\n";
    assert_eq!(
        count(
            Machine::bare().file("icd/a.icd", saved_on_windows).file("icd/b.icd", "libpocl.so.2")
        ),
        1
    );
    assert_eq!(count(Machine::bare().set("OCL_ICD_VENDORS", "libpocl.so.2")), 1);
    assert_eq!(
        count(Machine::bare().file("one.icd", "libpocl.so.2").set("OCL_ICD_VENDORS", "./one.icd")),
        1
    );
    assert_eq!(count(Machine::bare().set("OCL_ICD_FILENAMES", "libabsent.so:libpocl.so.2")), 1);
    assert_eq!(count(Machine::pocl().unset("OCL_ICD_VENDORS").set("OPENCL_VENDOR_PATH", "icd")), 1);
    assert_eq!(
        count(Machine::pocl().driver("not-a-driver", "libm.so.6").file("icd/empty.icd", "")),
        1
    );
}

#[test]
fn a_card_with_no_working_driver_is_an_error() {
    let machine = Machine::pocl().file("vadd.cl", VADD).card("0000:3b:00.0", "0x1172", None);
    assert_says!(
        machine.example().error(),
        "the Intel card at 0000:3b:00.0 is present",
        "No kernel driver",
        "FPGART_DEVICE=fallback"
    );
    assert_says!(machine.set("FPGART_DEVICE", "fallback").example().output(), "sums are right");
}

#[test]
fn a_network_card_with_an_fpga_on_it_is_not_a_card() {
    let machine = Machine::pocl().file("vadd.cl", VADD).card("0000:3b:00.0", "0x10ee", Some("sfc"));
    assert_says!(
        machine.file("sys/bus/pci/devices/0000:3b:00.0/class", "0x020000\n").example().output(),
        "on the fallback"
    );
}

#[test]
fn fpgart_device_takes_every_kind_of_selector() {
    let machine = Machine::board().card("0000:af:00.0", "0x1172", Some("aclpci_a10"));
    let mut machine = machine.file("vadd.cl", VADD).file("vadd.aocx", Aocx::of(VADD).bytes());
    for (selectors, expected) in [
        (
            &["", "intel", "FPGA", "accelerator", "0", "0000:af:00.0", "AF:00", "Simulated"][..],
            "card 0000:af:00.0",
        ),
        (&["fallback", "cpu", "1", "portable"], "the fallback"),
    ] {
        for selector in selectors {
            machine = machine.set("FPGART_DEVICE", selector);
            assert_says!(machine.example().output(), expected);
        }
    }
    for selector in ["xilinx", "gpu", "2", "u250"] {
        machine = machine.set("FPGART_DEVICE", selector);
        assert_says!(
            machine.example().error(),
            format!("no device matches \"{selector}\""),
            "0: sim_a10",
            "(fallback, cpu)"
        );
    }
}

#[test]
fn listings_are_short_long_or_pure_json() {
    let machine = Machine::board();
    assert_eq!(machine.fpgart("devices").output().lines().count(), 2);
    assert_says!(machine.fpgart("devices --long").output(), "Version 2024.2", "largest buffer");
    let ran = machine.fpgart("devices --json");
    assert_says!(ran.stderr, "drivers print on standard output");
    let devices = ran.json();
    assert_eq!([&devices[0]["vendor"], &devices[1]["vendor"]], ["intel", "fallback"]);
}
