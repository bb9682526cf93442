//! The traps of Intel's board runtime, on the simulated board.

mod memories;
mod packages;
mod threads;

use std::time::Duration;
use std::{fs, thread};

use fpgart::bitstream::Bitstream;
use fpgart::{Confirmation, Design, Error};

use crate::support::aocx::{Aocx, autodiscovery};
use crate::support::kernels::{SUITE, VADD, signatures};
use crate::support::machine::simulated_board;
use crate::support::{Machine, Stack, error_of};

const FOREVER: &str = "kernel void forever(global int* x) { while (!*(volatile global int*)x) {} }";

fn with_vadd() -> Machine {
    Machine::board().file("vadd.aocx", Aocx::of(VADD).bytes())
}

fn load(source: &str) -> fpgart::Result<Design> {
    fpgart::load(Bitstream::from_bytes(Aocx::of(source).bytes())?)
}

/// Runs `vadd`, and checks its result.
fn add(design: &Design) -> fpgart::Result<()> {
    let mut sum = [0.0_f32];
    design.kernel("vadd")?.run((&[1.0_f32], &[2.0_f32], &mut sum, 1))?;
    assert_eq!(sum, [3.0]);
    Ok(())
}

#[test]
fn release_18_1_is_programmed_once() {
    let old = Aocx::of(VADD).with("autodiscovery", autodiscovery(14, &signatures(VADD), ""));
    let machine = Machine::board().set("SIM_BOARD_QUIRKS", "18.1").file("vadd.aocx", old.bytes());
    let machine = machine.set("RUST_LOG", "info");
    assert_says!(machine.example().exits(0).stderr, "unconfirmed: this runtime does not say");
    assert_eq!(machine.board_log().matches("program").count(), 1);
}

on_stacks!([Board] where |machine| machine.set("SIM_BOARD_QUIRKS", "reprogram-fails-once");
    fn the_programming_call_is_over_when_the_load_is(_) {
    let design = load(VADD)?;
    assert_eq!(design.confirmation(), &Confirmation::Confirmed);
    // The attempt that failed, the call's own, and that of the command which it queues.
    let programmed = "open 0\nprogram 0\nprogram 0\nprogram 0\n";
    assert_eq!(fs::read_to_string("log")?, programmed);
    add(&design)?;
    assert_eq!(fs::read_to_string("log")?, format!("{programmed}task\n"));
});

#[test]
fn a_c_host_runs_on_the_board_with_exec_and_without() {
    let machine = with_vadd().host("vendor", &["-lOpenCL".as_ref()]).set("FPGART_DEVICE", "intel");
    let line = "'FPGA SDK' vadd.aocx plain";
    assert_says!(machine.fpgart(&format!("exec -- ./vendor {line}")).output(), "sum[9] = 18");
    assert!(machine.board_log().ends_with("program 0\ntask\nclose 0\n"));

    let machine = machine.set("OCL_ICD_VENDORS", simulated_board()).file("log", "");
    assert_says!(machine.run("./vendor", line).output(), "sum[9] = 18");
    assert_eq!(machine.board_log(), "open 0\ntask\nclose 0\n");
}

#[test]
fn a_run_opens_the_board_once_and_launches_a_task() {
    let machine = with_vadd();
    machine.example().output();
    assert_eq!(machine.board_log(), "open 0\nprogram 0\ntask\nclose 0\n");
}

#[test]
fn under_exec_a_failed_reprogram_is_an_error_too() {
    let machine = with_vadd().host("vendor", &["-lOpenCL".as_ref()]).set("FPGART_DEVICE", "intel");
    let machine = machine.set("SIM_BOARD_QUIRKS", "reprogram-fails");
    let ran = machine.fpgart("exec -- ./vendor 'FPGA SDK' vadd.aocx plain").exits(4);
    assert_says!(ran.stderr, "vadd.aocx", "CL_DEVICE_NOT_AVAILABLE");
    assert!(!machine.board_log().contains("task"));
}

#[test]
fn a_failed_reprogram_is_an_error() {
    let machine = with_vadd().set("SIM_BOARD_QUIRKS", "reprogram-fails");
    assert_says!(
        machine.example().error(),
        "CL_DEVICE_NOT_AVAILABLE (-2)",
        "the driver says: Programming the board failed."
    );
    // Altera's runtime has no call that reports it.
    let old = Aocx::of(VADD).with("autodiscovery", autodiscovery(13, &signatures(VADD), ""));
    let machine =
        machine.set("SIM_BOARD_QUIRKS", "reprogram-fails,altera").file("vadd.aocx", old.bytes());
    assert_says!(
        machine.example().error(),
        "does not hold ./vadd.aocx",
        "the kernels vadd",
        "the kernels boardtest"
    );
    assert!(!machine.board_log().contains("task"));
}

on_stacks!([Board]
    where |machine| machine.set("SIM_BOARD_QUIRKS", "reprogram-fails").file("board-0", "older vadd");
    fn an_older_build_with_the_same_kernels_never_runs_in_its_place(_) {
    let design = load(VADD)?;
    assert!(matches!(design.confirmation(), Confirmation::Unconfirmed(_)));
    let run = || design.kernel("vadd")?.run((&[1.0_f32], &[1.0_f32], &mut [0.0_f32], 1));
    assert_says!(error_of(run()), "kernel vadd failed on the device");
    assert_says!(error_of(run()), "loaded again");
    assert!(!fs::read_to_string("log")?.contains("ran the previous design"));
});

on_stacks!([Board] fn designs_swap_with_confirmation_and_buffers_last(_) {
    let first = load(VADD)?;
    assert_eq!(first.confirmation(), &Confirmation::Confirmed);
    let x = first.device().buffer_in_bank::<i32>(1, "DDR[1]")?;
    assert_says!(fs::read_to_string("log")?, "channel 2");
    x.write(&[20])?;
    assert!(matches!(load(SUITE), Err(Error::Occupied { obstacle: fpgart::Obstacle::InUse, .. })));
    drop(first);
    let second = load(SUITE)?;
    assert_eq!(second.confirmation(), &Confirmation::Confirmed);
    second.kernel("step_up")?.run((&x, 2, 2))?;
    assert_eq!(x.to_vec()?, [42]);
});

on_stacks!([Board] where |machine| machine.set("SIM_BOARD_QUIRKS", "step_up-fails"); fn what_a_failed_kernel_wrote_is_never_taken_for_good(_) {
    let design = crate::suite::load(Stack::Board)?;
    let device = design.device().clone();
    let (x, y) = (device.upload(&[1])?.labelled("x"), device.upload(&[2])?);
    let mut group = device.group();
    group.add(&design.kernel("step_up")?, (&x, 1, 1))?;
    group.launch()?.detach();
    assert_says!(error_of(x.to_vec()), "buffer \"x\" holds no valid data: kernel step_up failed");
    assert_says!(error_of(x.copy_to(&y)), "no valid data");
    assert_says!(error_of(y.to_vec()), "no valid data");
    assert_says!(error_of(device.finish()), "kernel step_up failed on the device");

    drop(design);
    x.write(&[5])?;
    y.write(&[0])?;
    crate::suite::load(Stack::Board)?.kernel("copy_one")?.run((&x, &y))?;
    assert_eq!(y.to_vec()?, [5]);
});

#[test]
fn a_refusal_has_the_callbacks_text_and_the_mode_variables() {
    let machine = with_vadd()
        .set("SIM_BOARD_QUIRKS", "other-memories")
        .set("CL_CONTEXT_EMULATOR_DEVICE_INTELFPGA", "1");
    assert_says!(
        machine.example().error(),
        "CL_INVALID_BINARY (-42)",
        "sim_a10, SDK 2024.2.1",
        "The memory layout differs",
        "CL_CONTEXT_EMULATOR_DEVICE_INTELFPGA=1 is set",
    );
}

#[test]
fn compiler_mode_3_runs_only_a_board_that_has_the_kernels() {
    let machine = with_vadd().set("CL_CONTEXT_COMPILER_MODE_INTELFPGA", "3");
    assert_says!(
        machine.example().error(),
        "the kernels boardtest, and compiler mode 3 loads nothing"
    );
    let machine = machine.file("board-0", "preloaded vadd").set("RUST_LOG", "info");
    assert_says!(machine.example().exits(0).stderr, "unconfirmed: compiler mode 3");
}

#[test]
fn the_board_that_fits_is_chosen_and_the_cpu_never_is() {
    let machine =
        with_vadd().set("SIM_BOARD_VARIANTS", "sim_a10_vga,sim_a10").file("vadd.cl", VADD);
    assert_says!(machine.example().output(), "aclsim1");
    let machine = machine.set("SIM_BOARD_VARIANTS", "sim_s10,sim_c5");
    assert_says!(
        machine.example().error(),
        "the file has sim_a10; the device needs sim_s10",
        "needs sim_c5",
        "aoc -board=sim_c5 ./vadd.cl"
    );
}

#[test]
fn a_listing_leaves_a_board_in_use_alone() {
    let machine = with_vadd()
        .set("SIM_BOARD_VARIANTS", "sim_a10,sim_s10")
        .file("forever.aocx", Aocx::of(FOREVER).bytes());
    let mut owner = machine.spawn_fpgart("run forever forever x=x.bin:1 --timeout 60");
    while !machine.board_log().contains("task") {
        assert!(owner.try_wait().unwrap().is_none());
        thread::sleep(Duration::from_millis(20));
    }
    let devices = machine.fpgart("devices --json").json();
    assert_says!(devices[0]["in_use_by"], "(fpgart)");
    assert_says!(devices[1]["name"], "sim_s10");
    machine.fpgart("doctor").output();
    assert_says!(machine.example().error(), "Intel FPGA board 0 is in use by process");
    assert_eq!(machine.board_log().matches("open 0").count(), 1);

    nix::sys::signal::kill(
        nix::unistd::Pid::from_raw(owner.id() as i32),
        nix::sys::signal::SIGTERM,
    )
    .unwrap();
    owner.wait().unwrap();
    assert_says!(machine.example().output(), "aclsim0");
}

#[test]
fn a_listing_leaves_a_board_alone_that_another_kind_of_program_has_open() {
    let machine = Machine::board().file("sys/module/aclpci_a10_ref_drv/refcnt", "1\n");
    assert_says!(
        machine.fpgart("devices").output(),
        "in use by a program that has the aclpci_a10_ref_drv driver open"
    );
    assert_eq!(machine.board_log(), "");
}

#[test]
fn the_simulator_is_an_emulated_device_that_needs_its_tools() {
    let simulated = Aocx::of(VADD).with("simulator_object", "");
    let machine = with_vadd()
        .set("CL_CONTEXT_MPSIM_DEVICE_INTELFPGA", "1")
        .file("vadd.sim.aocx", simulated.bytes());
    let devices = machine.fpgart("devices --json").json();
    assert_eq!((&devices[0]["kind"], &devices[0]["emulated"]), (&"simulator".into(), &true.into()));
    assert_says!(machine.example().error(), "no vsim on the PATH");
}
