//! The stand-ins for `aoc` and `aocl`.

use super::project;
use crate::support::aocx::Aocx;
use crate::support::kernels::VADD;
use crate::support::machine::Ran;
use crate::support::{Machine, Stack};

const RESULT: &str = "fallback : fpgart on the CPU (acl0): sum[9] = 18\n";
const STORE: &str = "kernel void store(global int* x) { *x = VALUE; }";

fn shell(machine: &Machine, script: &str) -> Ran {
    machine.fpgart(&format!("sdk intel -- sh -ec {}", shlex::try_quote(script).unwrap()))
}

/// What a design's `store` kernel gives, when the others are launched with it.
fn stored(machine: &Machine, design: &str, others: &str) -> i32 {
    let ran = machine.fpgart(&format!("run {design} {others} store x=x.bin:1")).exits(0);
    assert_eq!(ran.stderr, "");
    i32::from_ne_bytes(machine.read("x.bin").try_into().unwrap())
}

#[test]
fn a_makefile_builds_and_runs_with_no_other_step() {
    let makefile = "
ifeq ($(wildcard $(INTELFPGAOCLSDKROOT)/host/include/CL/opencl.h),)
$(error no SDK)
endif
BOARD := $(shell aoc -list-boards | sed -n 2p | tr -d ' ')
run:
\t@test $(shell aoc --version | grep Build | cut -c 9-10) -ge 17
\t@aoc -march=emulator -fp-relaxed --seed 3 -board=$(BOARD) device/vadd.cl -o bin/vadd
\t@cc -Wall -Werror banks.c $(shell aocl compile-config) $(shell aocl link-config) -o bin/host
\t@aocl program acl0 bin/vadd.aocx > /dev/null
\t@rm device/vadd.cl && cd bin && CL_CONTEXT_EMULATOR_DEVICE_INTELFPGA=1 ./host vadd.aocx
";
    let machine = project(&["banks.c", "check.h"]).file("Makefile", makefile);
    let ran = machine.file("device/vadd.cl", VADD).fpgart("sdk intel -- make").exits(0);
    assert_eq!(
        (&*ran.stdout, &*ran.stderr),
        (RESULT, "warning: aoc cannot honour -fp-relaxed --seed 3\n")
    );
}

/// `first` still has some work to do when `last` ends.
const PIPELINE: &str = r#"#pragma OPENCL EXTENSION cl_intel_channels : enable
    channel int forth, back;
    kernel void first(global volatile int* busy) {
        write_channel_intel(forth, INTELFPGA_CL);
        for (int left = read_channel_intel(back); left > 0; left--) *busy = left;
    }
    kernel void last(global int* unused) {
        printf("release %d\n", read_channel_intel(forth));
        write_channel_intel(back, 3000000);
    }"#;

#[test]
fn a_host_for_an_soc_board_is_built_for_this_machine_and_keeps_its_habits() {
    let script = ". $INTELFPGAOCLSDKROOT/init_opencl.sh
        aoc -march=emulator pipeline.cl
        arm-linux-gnueabihf-gcc -mfpu=neon -march=armv7-a pipeline.c -o host \\
            $(aocl compile-config --arm) $(aocl link-config --arm)
        ./host";
    let machine = project(&["pipeline.c", "check.h"]).file("pipeline.cl", PIPELINE);
    let ran = shell(&machine, script).exits(0);
    assert_eq!(ran.stdout, "a char of all ones is 255\nrelease 224\nboth have ended\n");
    assert_says!(ran.stderr, "does not run on an Arm board");
}

#[test]
fn a_host_gets_the_helpers_of_intels_examples_unless_it_has_its_own() {
    let machine = project(&["example_helpers.cpp"])
        .file("vadd.cl", VADD)
        .file("own/AOCLUtils/aocl_utils.h", "#error the project's own");
    let build = "c++ -Wall -Werror example_helpers.cpp $(aocl compile-config) $(aocl link-config) \\
        $INTELFPGAOCLSDKROOT/examples_aoc/common/src/AOCLUtils/opencl.cpp -o bin/host";
    let script =
        format!("aoc -march=emulator vadd.cl -o bin/vadd; {build}; bin/host -n=10 --timed vadd");
    assert_eq!(shell(&machine, &script).output(), format!("it took time\n{RESULT}"));
    assert_says!(
        shell(&machine, "bin/host -n=1 other").exits(1).stdout,
        "other.aocx",
        "cleaned up"
    );
    assert_says!(shell(&machine, "bin/host -n=1x vadd").exits(1).stderr, "-n has a value");
    assert_says!(shell(&machine, &format!("{build} -Iown")).exits(1).stderr, "the project's own");
}

#[test]
fn a_product_is_rounded_before_it_is_added_to() {
    // Its square has a last bit that a float cannot hold.
    let source = "kernel void store(global int* x) {
        volatile float a = 4097;
        *x = a * a - 16785400.0f;
    }";
    let machine = Machine::pocl().file("k.cl", source);
    shell(&machine, "aoc -march=emulator k.cl").exits(0);
    assert_eq!(stored(&machine, "k.aocx", ""), 8);
}

#[test]
fn a_build_for_a_board_has_the_files_that_projects_copy_and_keeps_real_ones() {
    let machine =
        Machine::pocl().file("k.cl", VADD).file("out/k/acl_quartus_report.txt", "ALUTs: 1");
    let copies = shell(
        &machine,
        "aoc k.cl -o out/k.aocx; cd out/k; cat reports/report.html k.log acl_quartus_report.txt",
    );
    assert_says!(copies.exits(0).stdout, "has no figures.\nALUTs: 1");
}

#[test]
fn the_folders_that_aocl_names_end_at_a_space_and_hold_each_library() {
    let flags = shell(&Machine::pocl(), "aocl compile-config; aocl link-config").output();
    let values =
        |flag| flags.split(' ').filter_map(move |word: &str| word.trim_start().strip_prefix(flag));
    let [headers, libraries] =
        ["-I", "-L"].map(|flag| std::path::Path::new(values(flag).next().unwrap()));
    assert!(headers.join("CL/cl_ext_intelfpga.h").exists(), "{flags}");
    let found = values("-l").filter(|name| libraries.join(format!("lib{name}.so")).exists());
    assert_eq!(Vec::from_iter(found), ["OpenCL", "alteracl"]);
}

#[test]
fn a_host_on_the_first_cpp_bindings_finds_each_platform_that_it_names_and_no_other() {
    let machine = project(&["platforms.cpp"]);
    let build =
        "c++ -Wall -Werror platforms.cpp $(aocl compile-config) $(aocl link-config) -o host";
    let script = format!("{build}; ./host Intel; ./host 'FPGA Emulation'; ./host 'Altera SDK'");
    assert_eq!(
        shell(&machine, &script).output(),
        "Intel(R) FPGA SDK for OpenCL(TM), of 1: 7
Intel(R) FPGA Emulation Platform for OpenCL(TM), of 2: 7
Altera SDK for OpenCL, of 2: 7\n"
    );
    let older = machine.fpgart("sdk altera -- ./host 'Intel(R) FPGA SDK'").output();
    assert_eq!(older, "Intel(R) FPGA SDK for OpenCL(TM), of 2: 7\n");
}

#[test]
fn macros_flags_and_the_board_stay_with_the_file() {
    let source = "#include <value.h>
        kernel void store(global int* x) { *x = 1000 * AOCL_BOARD_a10_ref + VALUE + sizeof 1.0; }";
    let machine =
        Machine::pocl().file("my désign.cl", source).file("inc/value.h", "#define VALUE (N * 10)");
    let build = "aoc 'my désign.cl' -I inc -DN=2 -board=a10-ref -cl-single-precision-constant";
    assert_says!(
        shell(&machine, build).exits(0).stderr,
        "my_d_sign.aocx runs only on fpgart's fallback"
    );
    let machine = machine.file("inc/value.h", "#error");
    assert_eq!(stored(&machine, "my_d_sign.aocx", ""), 1024);
    let facts = machine.fpgart("inspect my_d_sign.aocx --json").json();
    assert_eq!(
        [&facts["target"], &facts["stands_for"], &facts["kernels"][0]["args"][0]["name"]],
        ["emulation", "a10-ref", "x"]
    );
}

#[test]
fn several_sources_keep_their_own_macros_and_private_names() {
    let shared = "#pragma OPENCL EXTENSION cl_intel_channels : enable
        typedef struct { int low, high; } Pair;
        enum { BASE = 10 };
        inline int joined(Pair pair) { return pair.high * BASE + pair.low; }
        static int scaled(int x) { return x * SCALE; }
        static int through(int x) { return scaled(x); }\n";
    let first = "#define SCALE 1\n#include \"shared.h\"
        typedef int Word; struct Own { Word x; };
        channel Pair pairs[2] __attribute__((depth(4)));
        kernel void first() { struct Own own = {through(3)}; write_channel_intel(pairs[1], ((Pair){own.x, 4})); }";
    let last = "#ifndef SCALE\n#define SCALE 100\n#endif\n#include \"shared.h\"
        typedef long Word; struct Own { Word x, y; };
        extern channel Pair pairs[];
        kernel void store(global int* x) {
            #pragma unroll SCALE
            for (int i = 0; i < 1; i++) *x = through(joined(read_channel_intel(pairs[1]))) + sizeof(struct Own);
        }";
    let machine =
        Machine::pocl().file("shared.h", shared).file("first.cl", first).file("last.cl", last);
    assert_eq!(shell(&machine, "aoc -march=emulator first.cl last.cl").exits(0).stderr, "");
    assert_eq!(stored(&machine, "last.aocx", "first"), 4316);

    let in_steps = "aoc -c first.cl last.cl; aoc -rtl first.aoco last.aoco -o both; aoc -march=emulator both.aocr";
    assert_eq!(shell(&machine, in_steps).exits(0).stderr, "");
    assert_eq!(stored(&machine, "both.aocx", "first"), 4316);

    let machine = machine.file("second.cl", first.replace("void first", "void second"));
    let refusal = shell(&machine, "aoc first.cl second.cl last.cl").error();
    assert_says!(refusal, "second.cl:5: error: channel pairs[1] is written by first and second");
    assert_says!(shell(&machine, "aoc last.cl last.cl").error(), "redefinition of 'store'");
}

#[test]
fn a_library_gives_its_c_models() {
    let specification = "\u{feff}<RTL_SPEC>\r\n<FUNCTION name='twice'><C_MODEL><FILE name='model.cl'/></C_MODEL></FUNCTION></RTL_SPEC>";
    let machine = Machine::pocl()
        .file("rtl/spec.xml", specification)
        .file("rtl/model.cl", "int twice(int x) { return 2 * x; }")
        .file("plain.cl", "int next(int x) { return x + 1; }")
        .file(
            "k.cl",
            format!("int twice(int), next(int);\n{}", STORE.replace("VALUE", "next(twice(4))")),
        );
    assert_says!(shell(&machine, "aoc k.cl").error(), "a body for next, twice");
    assert_says!(
        shell(&machine, "aoc k.cl -l absent.aoclib").error(),
        "cannot find the library absent.aoclib"
    );
    let script = "aocl library hdl-comp-pkg rtl/spec.xml -o rtl.aoco; aoc -c -shared plain.cl
        mkdir lib; cd lib; aocl library create -name mine ../rtl.aoco ../plain.aoco; cd ..
        aoc -march=emulator k.cl -L lib -l mine.aoclib";
    shell(&machine, script).exits(0);
    assert_eq!(stored(&machine, "k.aocx", ""), 9);
    let newer = "aoc -c rtl/spec.xml; fpga_crossgen plain.cl --source ocl --target aoc -o next.aoco
        fpga_libtool spec.aoco next.aoco --target aoc --create new.aoclib; aoc k.cl -lnew -o new.aocx";
    shell(&machine, newer).exits(0);
    assert_eq!(stored(&machine, "new.aocx", ""), 9);
    assert_says!(shell(&machine, "fpga_crossgen x.cpp --target aoc").error(), "x.cpp", "OpenCL C");
    machine.fpgart("sdk intel --model rtl/model.cl -- aoc k.cl plain.cl -o given.aocx").exits(0);
    assert_eq!(stored(&machine, "given.aocx", ""), 9);
}

#[test]
fn aoc_refuses_what_intels_compiler_would_and_leaves_no_file() {
    let machine = Machine::pocl()
        .file("bad.cl", format!("channel int c;\n{STORE}"))
        .file("typo.cl", format!("#pragma unrol\n{STORE}"))
        .file("none.cl", "void f() {}");
    assert_says!(
        shell(&machine, "aoc bad.cl -DVALUE=1").error(),
        "bad.cl:1: error: a channel needs",
        "would refuse bad.cl"
    );
    assert_says!(
        shell(&machine, "aoc typo.cl").error(),
        "typo.cl:2: error: use of undeclared identifier 'VALUE'"
    );
    assert_says!(
        shell(&machine, "aoc typo.cl -DVALUE=1 -Werror").error(),
        "unknown pragma",
        "-Werror"
    );
    assert_says!(shell(&machine, "aoc none.cl").error(), "no kernel");
    assert_says!(shell(&machine, "aoc absent.cl").error(), "cannot read absent.cl");
    for usage in
        ["aoc", "aoc bad.cl -o", "aoc bad.txt", "aoc -c bad.cl -o bad.aocx", "aocl flash acl0 x"]
    {
        shell(&machine, usage).exits(2);
    }
    assert!(
        ["bad", "typo", "none"].iter().all(|name| !machine.path(format!("{name}.aocx")).exists())
    );

    let older = machine.fpgart("sdk altera -DVALUE=5 -- aoc bad.cl").exits(0);
    assert_says!(older.stderr, "bad.cl:1: warning: a channel needs");
    assert_eq!(stored(&machine, "bad.aocx", ""), 5);
}

#[test]
fn a_hardware_build_is_never_overwritten() {
    let pointer = b"version https://git-lfs.github.com/spec/v1\nsize 99\n".to_vec();
    let hardware = Aocx::of(VADD).bytes();
    let cut = hardware[..hardware.len() / 2].to_vec();
    let mut machine = Machine::pocl().file("vadd.cl", VADD);
    for earlier in [hardware, pointer, cut] {
        machine = machine.file("vadd.aocx", &earlier);
        assert_says!(
            shell(&machine, "aoc -march=emulator vadd.cl").error(),
            "vadd.aocx may be a hardware build"
        );
        assert!(machine.read("vadd.aocx") == earlier);
    }
    let emulators = Aocx::of(VADD).without("fpga.bin").with("emulator_object.linux", "code");
    let machine = machine.file("vadd.aocx", emulators.bytes());
    shell(&machine, "aoc -march=emulator vadd.cl; aoc -march=emulator vadd.cl -board=again")
        .exits(0);
    assert_eq!(machine.fpgart("inspect vadd.aocx --json").json()["stands_for"], "again");
}

#[test]
fn a_board_and_intels_emulator_refuse_the_file_by_name() {
    let builder = Machine::pocl().file("k.cl", STORE);
    shell(&builder, "aoc k.cl -DVALUE=1 -board=sim_a10").exits(0);
    for machine in [Stack::Board, Stack::Emulator].into_iter().filter_map(Machine::with) {
        let machine = machine.file("k.aocx", builder.read("k.aocx"));
        assert_says!(
            machine.fpgart("run k.aocx -d intel store x=x.bin:1").error(),
            "k.aocx",
            "a build of `fpgart sdk`, which runs only on the fallback"
        );
    }
}
