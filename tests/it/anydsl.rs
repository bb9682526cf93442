//! `libruntime.so`, driven from C.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::aocx::Aocx;
use crate::support::machine::build_folder;
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, Stack};

const MODULE: &str = "typedef struct { long term; char factor; } Step;
kernel void scale(global int* x, global Step* step) {
    x[get_global_id(0)] = x[get_global_id(0)] * step->factor + step->term;
}
kernel void four_if_null(global int* x, global int* maybe) {
    *x = maybe ? 0 : 4;
}
kernel void negate(global int* x, int n) {
    while (n--) x[n] = -x[n];
}";

/// In the manner of AnyDSL's generated code, which defines nothing unless it knows the vendor.
const STAGES: &str = "
    #if defined(__xilinx__)
    #define FIFO pipe
    #define PUT(c, x) write_pipe_block(c, &x)
    #define GET(x, c) read_pipe_block(c, &x)
    #elif defined(INTELFPGA_CL)
    #pragma OPENCL EXTENSION cl_intel_channels : enable
    #define FIFO channel
    #define PUT(c, x) write_channel_intel(c, x)
    #define GET(x, c) x = read_channel_intel(c)
    #endif
    FIFO int first __attribute__((xcl_reqd_pipe_depth(32)));
    FIFO int second __attribute__((xcl_reqd_pipe_depth(32)));
    FIFO int bias __attribute__((xcl_reqd_pipe_depth(32)));
    kernel void produce(global int* x) { for (int i = 0; i < 100; i++) { int item = x[i]; PUT(first, item); } }
    __attribute__((max_global_work_dim(0), autorun))
    kernel void relay(void) { while (1) { int item; GET(item, first); item *= 2; PUT(second, item); } }
    kernel void kick(void) { int item = 5; PUT(bias, item); }
    kernel void consume(global int* x) {
        int added, item;
        GET(added, bias);
        for (int i = 0; i < 100; i++) { GET(item, second); x[1000 + i] = item + added; }
    }";

fn machine(stack: Stack) -> Option<Machine> {
    let (folder, machine) = (build_folder(), Machine::with(stack)?);
    let search = format!("-L{}", folder.display());
    let machine = machine
        .host("anydsl", &[search.as_ref(), "-lruntime".as_ref()])
        .set("LD_LIBRARY_PATH", folder);
    Some(machine.file("module.cl", MODULE).file("stages.cl", STAGES))
}

#[test]
fn the_host_platform_needs_no_driver() {
    let machine = machine(Stack::Pocl).unwrap().set("OCL_ICD_VENDORS", "nowhere");
    assert_eq!(
        machine.run("./anydsl", "host").output(),
        "-1-2-3|65535518446744073709551615 0.1 1.23457e+06"
    );
    assert_says!(machine.run("./anydsl", "chain").stderr, "Runtime error", "install pocl");
}

#[test]
fn a_copy_sees_the_kernels_before_it_and_structs_outlive_the_call() {
    for (stack, device, outcome) in [
        (Stack::Pocl, "fallback", "79897, timed: 1"),
        (Stack::Emulator, "intel", "79897, timed: 1, on Intel"),
        (Stack::Board, "intel", "79897, timed: 1, on sim_a10"),
        (Stack::Xrt, "xilinx", "79897, timed: 1, on xilinx"),
    ] {
        let Some(machine) = machine(stack) else { continue };
        let machine = machine
            .set("FPGART_DEVICE", device)
            .file("module.aocx", Aocx::of(MODULE).bytes())
            .file("module.xclbin", "the executable's file comes first")
            .file("anydsl.xclbin", Xclbin::of(MODULE).bytes());
        assert_says!(machine.run("./anydsl", "chain").output(), "timed: 0");
        let ran =
            machine.set("ANYDSL_PROFILE", "fpga_dynamic Full").run("./anydsl", "chain").exits(0);
        assert_says!(ran.stdout, outcome);
        assert!(stack == Stack::Xrt || ran.stderr.contains("counters"), "{}", ran.stderr);
    }
}

#[test]
fn stages_run_together_and_only_autorun_kernels_are_skipped() {
    for machine in [Stack::Pocl, Stack::Emulator].into_iter().filter_map(machine) {
        assert_eq!(machine.run("./anydsl", "stages").output(), "203\n");
    }
}

#[test]
fn on_a_board_with_no_source_kernels_that_share_a_buffer_never_race_in_silence() {
    let slow = MODULE.replace(
        "    x[get_global_id(0)] =",
        "    for (volatile int i = 0; i < 20000; i++);\n    x[get_global_id(0)] =",
    );
    let bare =
        |source: &str| Aocx::of(source).without("source.0").with("simulated", source).bytes();
    let machine = machine(Stack::Board).unwrap().set("FPGART_DEVICE", "intel");
    let machine = machine.file("module.aocx", bare(&slow));
    std::fs::remove_file(machine.path("module.cl")).unwrap();
    let ran = machine.run("./anydsl", "chain").exits(0);
    assert_says!(ran.stdout, "79897,");
    assert_eq!(ran.stderr, "");

    let endless = slow.replace("i < 20000; i++", "i < 1;");
    let machine = machine.file("module.aocx", bare(&endless));
    let mut host = machine.command("./anydsl").arg("chain").stderr(Stdio::piped()).spawn().unwrap();
    let warning = BufReader::new(host.stderr.take().unwrap()).lines().next();
    // `timeout` passes this signal on to the host, which would never end.
    kill(Pid::from_raw(host.id() as i32), Signal::SIGTERM).unwrap();
    host.wait().unwrap();
    assert_says!(warning.unwrap().unwrap(), "scale and negate share", ".cl file");
}

#[test]
fn devices_are_numbered_as_the_loader_does_unless_one_is_chosen() {
    let Some(machine) = machine(Stack::Emulator) else { return };
    assert_says!(machine.run("./anydsl", "info").output(), "OpenCL: 2 device(s)", "(0) Intel");
    assert_says!(
        machine.unset("FPGART_DEVICE").run("./anydsl", "info").output(),
        "(1) Intel",
        "\nIntel"
    );
}

#[test]
fn mistakes_end_in_one_clear_message() {
    let machine = machine(Stack::Pocl).unwrap();
    assert_eq!(machine.run("./anydsl", "unified").output(), "-4\n");
    for (mode, message) in [
        ("cuda", "serves the host and OpenCL, not CUDA"),
        ("stray", "is not a device's memory"),
        ("info", "no OpenCL device 1"),
    ] {
        let ran = machine.run("./anydsl", mode);
        assert_says!(ran.stderr, message);
        assert!(ran.status != Some(0) && !ran.stderr.contains("panicked"));
    }
}
