use std::fs::File;
use std::time::{Duration, SystemTime};

use fpgart::DesignSpec;

use super::{integers, machine};
use crate::support::aocx::Aocx;
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, Stack, write};

const PUT: &str = "kernel void put(global int* o) { *o = VALUE; }";

fn putting(value: i32) -> String {
    format!("#ifndef VALUE\n#define VALUE {value}\n#endif\n{PUT}")
}

#[track_caller]
fn value_of(machine: &Machine, design: &str) -> i32 {
    machine.fpgart(&format!("run {design} put o=out.bin:1")).output();
    integers(machine, "out.bin")[0]
}

fn make_old(path: impl AsRef<std::path::Path>) {
    File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
}

#[test]
fn the_cache_follows_the_models() {
    let mut machine = machine()
        .file("k.cl", format!("int f(void);\n#define VALUE f()\n{PUT}"))
        .file("model.cl", "#include \"value.h\"\nint f(void) { return MODEL; }")
        .set("FPGART_CACHE_DIR", "cache")
        .set("FPGART_MODELS", "model.cl");
    for value in [10, 20] {
        machine = machine.file("value.h", format!("#define MODEL {value}"));
        assert_eq!(value_of(&machine, "k"), value);
    }
    let machine = machine.set("FPGART_MODELS", "gone.cl");
    assert_says!(machine.fpgart("run k put o=out.bin:1").error(), "cannot read gone.cl");
    assert_says!(machine.unset("FPGART_MODELS").fpgart("run k put o=out.bin:1").error(), "no body");
}

#[test]
fn the_cache_follows_every_header_and_flag() {
    let wrapper = "#ifndef WRAPPER\n#define WRAPPER\n#include_next <value.h>\n#endif";
    for (start, options, flags) in [
        ("#include <value.h>", "-I first -I second", ""),
        ("#include <value.h>", "", "-I second"),
        ("#include <value.h>\nchannel int unused;", "", "-Isecond"),
    ] {
        let mut machine = machine()
            .file("k.cl", format!("{start}\n{PUT}"))
            .file("first/value.h", wrapper)
            .set("FPGART_CACHE_DIR", "cache")
            .set("POCL_EXTRA_BUILD_FLAGS", flags);
        for value in [1, 2] {
            machine = machine.file("second/value.h", format!("#define VALUE {value}"));
            assert_eq!(value_of(&machine, &format!("k {options}")), value, "{options}{flags}");
        }
    }
    let machine = machine().file("k.cl", format!("channel int unused;\n{}", putting(1)));
    assert_eq!(value_of(&machine.set("POCL_EXTRA_BUILD_FLAGS", "-DVALUE=3"), "k"), 3);
}

#[test]
fn a_name_with_a_folder_means_that_folder() {
    let machine = machine().file("w.cl", putting(1)).file("lib/w.cl", putting(2));
    let machine = machine.file("lib/sub/w.cl", putting(3)).set("FPGART_PATH", "lib");
    assert_eq!(["w", "./w", "./w.cl"].map(|name| value_of(&machine, name)), [2, 1, 1]);
    assert_says!(machine.fpgart("run sub/w.cl put o=out.bin:1").error(), "./sub/w.cl", "not found");
}

#[test]
fn endings_may_be_in_any_case() {
    let machine = machine().file("K.CL", putting(4)).file("m.Cl", putting(5));
    let machine = machine.file("K.XCLBIN", Xclbin::of(PUT).bytes());
    assert_eq!(["K.CL", "K", "K.XCLBIN", "m.Cl"].map(|it| value_of(&machine, it)), [4, 4, 4, 5]);
    assert_says!(machine.fpgart("resolve K --for xilinx").output(), "K.XCLBIN");
}

on_stacks!([Emulator] fn an_emulator_runs_a_build_only_if_that_is_what_is_meant(_) {
    let value = |spec: DesignSpec| {
        let (design, mut value) = (fpgart::load(spec)?, [0]);
        design.kernel("put")?.run((&mut value,))?;
        anyhow::Ok(value[0])
    };
    write("./e.aocx", fpgart::load(DesignSpec::source(putting(1)))?.binary()?);
    make_old(write("./e.cl", "#include \"e.h\""));
    make_old(write("./e.h", putting(2)));
    assert_eq!((value("e".into())?, value("e.aocx".into())?, value("e.cl".into())?), (1, 1, 2));
    for name in ["e", "e.cl", "e.aocx"] {
        assert_eq!(value(DesignSpec::new(name).define("VALUE", 3))?, 3);
    }
    write("./e.h", putting(4));
    assert_eq!(value("e".into())?, 4);
});

#[test]
fn a_board_says_when_the_source_is_newer_or_a_macro_has_no_effect() {
    let Some(xrt) = Machine::with(Stack::Xrt) else { return };
    let machine = xrt
        .file("bitstreams/w.xclbin", Xclbin::of(PUT).computing(&putting(1)).bytes())
        .file("w.cl", PUT);
    let warnings =
        |options| machine.fpgart(&format!("run w put o=o.bin:1 {options}")).exits(0).stderr;
    make_old(machine.path("w.cl"));
    assert!(!warnings("").contains("w.cl"));
    assert_says!(warnings("-DVALUE=2"), "-DVALUE=2 has no effect", "w.xclbin");
    make_old(machine.path("bitstreams/w.xclbin"));
    write(machine.path("w.cl"), PUT);
    assert_says!(warnings(""), "w.cl is newer than", "w.xclbin");
}

#[test]
fn the_fallback_refuses_a_source_with_other_kernels() {
    let built = Xclbin::of("kernel void put(global int* o, int a, int b)").bytes();
    let machine = machine().file("w.xclbin", built).host("vendor", &["-lOpenCL".as_ref()]);
    let line = "run w.xclbin put o=out.bin:1 a=1 b=2";
    for other in [
        "put(global int* o, int a)",
        "put(global float* o, int a, int b)",
        "put(global int* o, int b, int a)",
        "other(global int* o, int a, int b)",
    ] {
        write(machine.path("w.cl"), format!("kernel void {other} {{}}"));
        assert_says!(
            machine.fpgart(line).error(),
            "w.cl is not the source of w.xclbin",
            "int a, int b"
        );
    }
    let host = machine.fpgart("exec --as xilinx -- ./vendor Xilinx w.xclbin").exits(4).stderr;
    assert_says!(host, "w.cl is not the source of w.xclbin");

    let more = "typedef int T; kernel void put(global T* o, T a, T b) { *o = a - b; } kernel void more() {}";
    write(machine.path("w.cl"), more);
    machine.fpgart(line).output();
    assert_eq!(integers(&machine, "out.bin"), [-1]);
    assert_says!(machine.fpgart("run w.xclbin more").error(), "no kernel \"more\"");
}

#[test]
fn a_home_that_cannot_be_written_costs_only_the_cache() {
    // Not even root can write below a file.
    let machine = machine().file("w.cl", putting(6)).set("HOME", "/dev/null/home");
    let machine = machine.unset("POCL_CACHE_DIR").unset("FPGART_CACHE_DIR");
    let scratch = machine.path("");
    assert_eq!(value_of(&machine.set("TMPDIR", scratch), "w"), 6);
}

#[test]
fn a_crash_outside_the_kernels_is_not_blamed_on_the_buffers() {
    // The simulated board runs kernels inside its driver.
    let wild = "kernel void wild(global int* x, long far) { x[far] = 1; }";
    let board = Machine::board().file("w.aocx", Aocx::of(wild).bytes());
    let on_board = board.fpgart("run w wild x=x.bin:1 far=0x100000000000000").error();

    // pocl makes the first call while it builds, and the command the second after the run.
    let [in_load, in_run] = ["mkdir", "fchown"].map(|call| {
        let machine =
            machine().file("f.c", format!("int {call}() {{ return *(volatile int*)8; }}"));
        machine.run("cc", "-w -shared -fPIC -o libfaulty.so f.c").output();
        let machine = machine.set("LD_PRELOAD", "./libfaulty.so").set("FPGART_CACHE_DIR", "");
        machine.fpgart("run k bump x=x.bin:1").error()
    });
    assert_says!(in_run, "libfaulty.so");
    for error in [on_board, in_load, in_run] {
        assert_says!(error, "crashed with SIGSEGV", "not in a kernel's code");
        assert!(!error.contains("buffer"), "{error}");
    }
}
