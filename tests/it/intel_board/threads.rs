//! A board's interrupts go to the thread that opened it, or that last programmed it.

use std::thread;
use std::time::Duration;

use fpgart::Device;
use nix::sys::signal::{SigSet, Signal};

use super::{add, load, with_vadd};
use crate::support::Machine;
use crate::support::aocx::Aocx;
use crate::support::kernels::VADD;

fn impatient(machine: Machine) -> Machine {
    machine.set("FPGART_TIMEOUT", "20")
}

fn on_a_thread<T: Send>(job: impl FnOnce() -> T + Send) -> T {
    let value = thread::scope(|scope| scope.spawn(job).join().unwrap());
    // Linux takes signals for a thread until a moment after it has been joined.
    thread::sleep(Duration::from_millis(50));
    value
}

on_stacks!([Board] where |machine| impatient(machine).set("CL_CONTEXT_COMPILER_MODE_INTELFPGA", "3").file("board-0", "any vadd");
    fn the_thread_that_opened_a_board_may_end(_) {
    let _device = on_a_thread(|| Device::open("intel"))?;
    add(&load(VADD)?)?;
});

on_stacks!([Board] where impatient; fn the_thread_that_loaded_a_design_may_end(_) {
    let _device = Device::open("intel")?;
    add(&on_a_thread(|| load(VADD))?)?;
});

on_stacks!([Board] where |machine| impatient(machine).set("AOCL_EAGERLY_LOAD_FIRST_BINARY", "0");
    fn the_thread_whose_launch_programmed_the_board_may_end(_) {
    let design = load(VADD)?;
    on_a_thread(|| add(&design))?;
    add(&design)?;
});

on_stacks!([Board] where |machine| impatient(machine).set("SIM_BOARD_QUIRKS", "reprogram-fails-once").file("board-0", "older vadd");
    fn so_may_one_whose_launch_made_up_for_a_failed_programming(_) {
    let design = load(VADD)?;
    on_a_thread(|| add(&design))?;
    add(&design)?;
});

on_stacks!([Board] where impatient; fn a_host_may_block_every_signal(_) {
    SigSet::all().thread_block()?;
    add(&load(VADD)?)?;
});

on_stacks!([Board] fn the_board_thread_takes_none_of_the_hosts_signals(_) {
    let _design = load(VADD)?;
    let mut threads = std::fs::read_dir("/proc/self/task")?
        .map(|task| std::fs::read_to_string(task.unwrap().path().join("status")).unwrap());
    let status = threads.find(|status| status.starts_with("Name:\tfpgart-board")).unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:\t")).unwrap();
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGCHLD, Signal::SIGUSR1] {
        assert_eq!(u64::from_str_radix(mask, 16)? >> (signal as u32 - 1) & 1, 1, "{signal}");
    }
});

#[test]
fn under_exec_a_hosts_threads_may_end() {
    let other = Aocx::of(&VADD.replace("a[i] + b[i]", "a[i] * b[i]"));
    let machine = with_vadd().file("other.aocx", other.bytes()).set("FPGART_DEVICE", "intel");
    let machine = machine.host("threads", &["-lOpenCL".as_ref(), "-pthread".as_ref()]);
    let run = |files| machine.fpgart(&format!("exec -- timeout 30 ./threads {files}")).output();
    // The first programs the board, the second finds it programmed, and the third swaps at a launch.
    assert_says!(run("vadd.aocx"), "\n12\n");
    assert_says!(run("vadd.aocx"), "\n12\n");
    assert_says!(run("vadd.aocx other.aocx"), "\n20736\n");
}
