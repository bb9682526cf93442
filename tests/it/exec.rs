//! Unmodified hosts under `fpgart exec`.

use std::ffi::OsStr;

use crate::dataflow::PIPELINE;
use crate::support::aocx::Aocx;
use crate::support::kernels::VADD;
use crate::support::machine::{Ran, stacks};
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, Stack, repository, required};

fn loader() -> [&'static OsStr; 1] {
    ["-lOpenCL".as_ref()]
}

#[test]
fn queues_events_callbacks_and_profiling_follow_the_specification() {
    let machine = Machine::pocl().file("pipeline.cl", PIPELINE).host("plain", &loader());
    let machine = machine.set("FPGART_TRACE", "trace.json");
    let ran = machine.fpgart("exec --channels -- ./plain events").exits(0);
    assert_eq!(ran.stdout, "passed\n");
    assert_says!(ran.stderr, "tripled  triple   consume     64   1000");
    assert_says!(
        machine.fpgart("profile trace.json --json").output(),
        "\"consume\"",
        "\"tripled\""
    );
}

#[test]
fn a_deadlock_is_printed_and_fails_the_waiting_call() {
    let machine = Machine::pocl().file("pipeline.cl", PIPELINE).host("plain", &loader());
    let ran = machine.fpgart("exec -- ./plain one-queue").exits(7);
    assert_says!(ran.stdout, "the read failed with -14");
    assert_says!(
        ran.stderr,
        "fpgart: deadlock:",
        "kernel consume cannot start until produce ends",
        "a queue each"
    );
    assert_says!(
        machine.fpgart("exec --deepen -- ./plain one-queue").exits(0).stderr,
        "needed a depth of"
    );
    assert_says!(machine.fpgart("exec -- ./absent").error(), "cannot run ./absent");
}

#[test]
fn threads_share_a_queue_and_a_failed_event_cancels_only_its_launch() {
    let machine = Machine::pocl().file("pipeline.cl", PIPELINE).host("plain", &loader());
    assert_eq!(machine.fpgart("exec -- timeout 60 ./plain mishaps").output(), "passed\n");
}

#[test]
fn options_reach_every_kind_of_build() {
    let store = "kernel void store(global int* x) { *x = 1000 * N + 100 * sizeof 1.0 + C; }";
    let line = |extra: &str, character: &str| {
        format!(
            "exec -DN=7 -- ./options '{extra}{store}' \"-cl-single-precision-constant -DC={character}\""
        )
    };
    let machine = Machine::pocl().host("options", &loader());
    assert_eq!(machine.fpgart(&line("", "'1'")).output(), "7449 7449 7449 ");
    assert_eq!(machine.fpgart(&line("channel int c;", "'1'")).output(), "7449 7449 ");
    let Some(emulator) = Machine::with(Stack::Emulator) else { return };
    let emulator = emulator.set("FPGART_DEVICE", "intel").host("options", &loader());
    assert_eq!(emulator.fpgart(&line("", "1")).output(), "7401 7401 7401 ");
}

#[test]
fn pyopencl_runs_a_channel_design() {
    let Some(python) = required(stacks().join("python/bin/python")) else { return };
    let machine = Machine::pocl().file("pipeline.cl", PIPELINE);
    let (script, cache) = (repository().join("tests/hosts/pipeline.py"), machine.path("cache"));
    let machine = machine.set("XDG_CACHE_HOME", cache);
    // The second run has PyOpenCL's cache of binaries.
    for _ in 0..2 {
        assert_eq!(machine.fpgart(&format!("exec -- {python:?} {script:?}")).output(), "passed\n");
    }
}

#[test]
fn host_pipes_work_through_intels_calls() {
    let source = "
        #define HOST __attribute__((blocking, intel_host_accessible))
        kernel void echo(read_only pipe int HOST in, write_only pipe int HOST out) {
            for (int i = 0, x; i < 3; i++) { read_pipe(in, &x); x++; write_pipe(out, &x); }
        }";
    let machine = Machine::pocl().file("echo.cl", source).host("host_pipes", &loader());
    assert_eq!(machine.fpgart("exec -- ./host_pipes").output(), "passed\n");
}

#[test]
fn a_vendors_host_gets_its_design_from_any_of_the_places() {
    let machine = Machine::pocl()
        .host("vendor", &loader())
        .file("src/vadd.cl", VADD)
        .file("empty.bit", "")
        .file("embedded.aocx", Aocx::of(VADD).bytes())
        .file("src/vadd.hw.xclbin", Xclbin::of(VADD).bytes())
        .file("alone.xclbin", Xclbin::of("kernel void other(int n)").bytes());
    machine.fpgart("pack src/vadd.cl -o packed.xclbin").output();
    for line in [
        "--as xilinx --source src/vadd.cl -- ./vendor Xilinx empty.bit",
        "--as xilinx -- ./vendor Xilinx packed.xclbin",
        "--as xilinx -- ./vendor Xilinx src/vadd.hw.xclbin",
        "--as intel -- ./vendor 'Intel(R) FPGA SDK' embedded.aocx",
        "--as altera --source src/vadd.cl -- ./vendor Altera alone.xclbin",
    ] {
        assert_eq!(machine.fpgart(&format!("exec {line}")).output(), "sum[9] = 18\n", "{line}");
    }
    assert_says!(
        machine.fpgart("exec --as xilinx -- ./vendor Xilinx alone.xclbin").exits(4).stderr,
        "alone.xclbin",
        "--source"
    );
    let broken = machine
        .file("broken.cl", "\nnonsense")
        .fpgart("exec --as intel --source broken.cl -- ./vendor Intel empty.bit");
    assert_says!(broken.exits(4).stderr, "broken.cl:2");
}

#[test]
fn a_host_that_is_linked_to_xrt_runs_on_the_fallback_and_on_xrt() {
    let Some(machine) = Machine::with(Stack::Xrt) else { return };
    let folder = stacks().join("xrt/lib");
    let pinned = format!("-Wl,--disable-new-dtags,-rpath,{}", folder.display());
    let machine = machine
        .host("vendor", &[folder.join("libxilinxopencl.so.2").as_ref(), pinned.as_ref()])
        .file("vadd.cl", VADD)
        .file("vadd.xclbin", Xclbin::of(VADD).bytes());
    let line = "exec --as xilinx -- ./vendor Xilinx vadd.xclbin";
    assert_eq!(machine.fpgart(line).output(), "sum[9] = 18\n");
    let machine = machine.set("FPGART_DEVICE", "xilinx").file("wrong.aocx", Aocx::of(VADD).bytes());
    assert_says!(machine.fpgart(line).output(), "sum[9] = 18");
    assert_says!(
        machine.fpgart("exec -- ./vendor Xilinx wrong.aocx").exits(4).stderr,
        "the file has an Intel aocx"
    );
}

#[test]
fn calls_pass_through_to_a_real_driver_with_the_fit_check() {
    for (stack, device, arguments, sum) in [
        (Stack::Xrt, "xilinx", "Xilinx all.fpgart", "sum[9] = 18"),
        (Stack::Emulator, "intel", "Emulation all.fpgart no-banks", "sum[9] = 18"),
    ] {
        let Some(machine) = Machine::with(stack) else { continue };
        let machine = machine
            .set("FPGART_DEVICE", device)
            .set("FPGART_TRACE", "trace.json")
            .host("vendor", &loader())
            .file("vadd.cl", VADD)
            .file("vadd.xclbin", Xclbin::of(VADD).bytes())
            .file("board.aocx", Aocx::of(VADD).bytes());
        machine.fpgart("pack vadd.cl vadd.xclbin -o all.fpgart").output();
        assert_says!(machine.fpgart(&format!("exec -- ./vendor {arguments}")).output(), sum);
        assert_eq!(
            machine.fpgart("profile trace.json --json").json()["kernels"][0]["name"],
            "vadd"
        );
        assert_says!(String::from_utf8_lossy(&machine.read("trace.json")), "migrate", "4096");
        let refused = machine
            .fpgart(&format!("exec -- ./vendor {}", arguments.replace("all.fpgart", "board.aocx")));
        assert_says!(refused.exits(4).stderr, "cannot use board.aocx", "the device needs");
    }
}

fn host_for_boards(flags: &str, case: &str) -> Ran {
    let machine = Machine::pocl().host("for_boards", &loader());
    machine.fpgart(&format!(
        "exec --as xilinx --options '-D EXTRA=100' {flags} -- ./for_boards {case}"
    ))
}

#[test]
fn unaligned_host_memory_is_copied_when_a_board_would_copy_it() {
    assert_says!(host_for_boards("", "unaligned").exits(0).stderr, "not aligned");
}

#[test]
fn a_launch_with_no_local_size_gets_the_required_one() {
    assert_eq!(host_for_boards("", "no-local-size").output(), "116\n");
}

#[test]
fn each_error_is_explained_once() {
    let messages = host_for_boards("", "mistakes").exits(0).stderr;
    assert_says!(
        messages,
        "no kernel \"thrice\"; it has twice, width, spin",
        "kernel width has no value for argument 1 (`uint rows`)",
        "argument 1 (`uint rows`) of kernel width takes 4 bytes, but is given a value of size 1",
        "has 2 arguments",
        "requires the local size [16, 1, 1], and is given [8]",
        "local size [16], which does not divide its global size [63]",
        "4 bytes at offset 256, of a buffer of 256 bytes",
        "clCreateBuffer failed with CL_INVALID_BUFFER_SIZE (-61)\n  the size is 0",
        "'nonsense'"
    );
    assert_eq!(messages.matches("takes 4 bytes").count(), 1);
}

#[test]
fn a_timeout_ends_the_host_and_names_the_stuck_kernel() {
    let ran = host_for_boards("--timeout 3", "hang").exits(1);
    assert_eq!(ran.stdout, "116\n");
    assert_says!(ran.stderr, "waited for 3s, and these have not ended: spin\n");
}

#[test]
fn a_second_start_needs_no_compiler_unless_a_header_has_changed() {
    let source =
        "#include <value.h>\nchannel int c; kernel void store(global int* x) { *x = VALUE; }";
    let machine = Machine::pocl().host("options", &loader()).set("FPGART_CACHE_DIR", "cache");
    let start = |machine: &Machine| machine.fpgart(&format!("exec -- ./options '{source}' -I."));
    let machine = machine.file("value.h", "#define VALUE 1");
    assert_eq!(start(&machine).output(), "1 1 ");
    let machine = machine.set("FPGART_CLANG", "absent");
    assert_eq!(start(&machine).output(), "1 1 ");
    let machine = machine.unset("FPGART_CLANG").file("value.h", "#define VALUE 2");
    assert_eq!(start(&machine).output(), "2 2 ");
}
