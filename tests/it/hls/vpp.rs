//! The stand-in for `v++`, and hosts on the files that it writes.

use std::fs;

use serde_json::json;

use super::kernels::{LINKED, LINKS};
use super::{STAGES, bytes, shell, with_types};
use crate::support::kernels::VADD;
use crate::support::machine::{link_flags, xrt};
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, repository};

#[test]
fn the_example_passes_by_its_own_makefile_and_from_its_source() {
    let (Some(mut machine), Some(xrt)) = (with_types(), xrt()) else { return };
    for name in ["Makefile", "host.cpp", "peaks.cfg", "peaks.cpp"] {
        machine =
            machine.file(name, fs::read(repository().join("examples/peaks").join(name)).unwrap());
    }
    let machine = machine.set("XILINX_XRT", xrt).set("LDFLAGS", link_flags().join(" "));
    let ran = machine.fpgart("sdk xilinx --channels -- make -s run").exits(0);
    assert_eq!(ran.stdout, "398 peaks, which are the CPU's\n");
    assert_says!(ran.stderr, "find.is_peak");
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    let from_source =
        machine.fpgart("exec --as xilinx --source peaks.cpp -- build.sw_emu/host none.xclbin");
    assert_eq!(from_source.output(), ran.stdout);
}

#[test]
fn an_xclbin_has_the_units_banks_and_streams_of_its_options() {
    let machine = Machine::pocl()
        .file("a b.cpp", format!("{STAGES}{LINKED}"))
        .file(
            "links.cfg",
            format!(
                "platform=xilinx_u280_xdma_1\nsave-temps=1\n{}[vivado]\nprop=run.x=1\n",
                &LINKS[3..]
            ),
        )
        .file("vadd.cl", VADD)
        .file("in.bin", bytes(0..4));
    let ran = shell(
        &machine,
        "for k in feed middle collect count; do v++ -c -g -t hw_emu -k$k -I'.' -O3 -o\"x/$k.xo\" 'a b.cpp'; done
         xocc -c --xdevice u280 vadd.cl -o x/vadd.xo --report_dir r/vadd; test -d r/vadd
         v++ -l --config links.cfg x/*.xo --connectivity.sp feed_1.in:HBM[2:3] --sp left.m_axi_gmem:DDR[1] \
            --profile.data all:all:all -o linked.xclbin
         v++ -p linked.xclbin --package.out_dir p -o k.xclbin",
    );
    assert_eq!(
        ran.exits(0).stderr,
        "warning: v++ builds for the fallback, and cannot honour --profile.data, --vivado.prop\n"
    );
    let file = machine.fpgart("inspect k.xclbin --json").json();
    assert_eq!([&file["target"], &file["board"]], ["emulation", "xilinx_u280_xdma_1"]);
    let kernel = |name: &str| {
        file["kernels"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
    };
    assert_eq!(kernel("count")["units"][0]["banks"], json!({"0": [33]}));
    assert_eq!(kernel("feed")["units"][0]["banks"], json!({"0": [2, 3, 43]}));
    assert_eq!(
        (&kernel("middle")["autorun"], file["streams"].as_array().unwrap().len()),
        (&json!(true), 2)
    );

    machine.fpgart("run k feed in=in.bin n=4 collect out=out.bin:4 n=4 vadd a=in.bin b=in.bin sum=sum.bin:4 n=4").output();
    assert_eq!(
        [machine.read("out.bin"), machine.read("sum.bin")],
        [bytes([3, 0, 9, 6]), bytes([0, 2, 4, 6])]
    );
    let refusal = machine.fpgart("resolve k.xclbin --for xilinx").error();
    assert_says!(refusal, "k.xclbin", "a build of `fpgart sdk`, which runs only on the fallback");

    for (options, message) in [
        ("x/feed.xo", "the stream feed_1.out is connected to nothing"),
        (
            "x/count.xo -f xilinx_u250_xdma --sp count_1.out:HBM[0]",
            "has no memory HBM[0], only DDR[0:3]",
        ),
        ("x/count.xo --sp count_1.in:DDR[0]", "count_1 has no argument in, only: out"),
        ("x/count.xo --nk feed:2", "nk names the kernel feed, but there are only: count"),
        ("in.bin", "in.bin is not an .xo file"),
    ] {
        assert_says!(shell(&machine, &format!("v++ -l {options}")).error(), message);
    }
    let script = "echo 'update_plram_specification [x] PLRAM_MEM00 { SIZE 2M }' > pre.tcl
        v++ -l x/count.xo --sp count_1.out:PLRAM[0] --advanced.param compiler.userPreSysLinkOverlayTcl=pre.tcl";
    shell(&machine, script).exits(0);
    assert_eq!(machine.fpgart("inspect a.xclbin --json").json()["banks"][4]["size"], 2 << 20);
    let stale = r#"sed 's/"interface":"/&old /' x/count.xo >old.xo && v++ -l old.xo"#;
    assert_says!(shell(&machine, stale).error(), "kernel count was compiled by another release");
    shell(&machine, "v++ -l --no-such-option x/count.xo").exits(2);
}

#[test]
fn opencl_hosts_run_it_with_and_without_xrt() {
    let source = "extern \"C\" void vadd(const float* a, const float* b, float* sum, int n) { while (n--) sum[n] = a[n] + b[n]; }";
    let add = |machine: Machine, name: &str| {
        machine.file(name, fs::read(repository().join("tests/hosts").join(name)).unwrap())
    };
    let machine =
        ["banks.c", "check.h"].into_iter().fold(Machine::pocl().file("k.cpp", source), add);
    let build = "v++ -c -k vadd k.cpp && v++ -l a.xo --nk vadd:2 && cc -I$XILINX_XRT/include banks.c -o host -lOpenCL";
    shell(&machine, build).output();
    assert_says!(machine.fpgart("exec --as xilinx -- ./host a.xclbin").output(), "sum[9] = 18");
    let Some(xrt) = xrt() else { return };
    assert_says!(shell(&machine.set("XILINX_XRT", xrt), "./host a.xclbin").output(), "sum[9] = 18");
}

#[test]
fn it_refuses_what_vitis_would_and_keeps_a_hardware_build() {
    let hardware = Xclbin::of(VADD).bytes();
    let machine = Machine::pocl()
        .file(
            "k.cpp",
            "int twice(int);\nvoid k(int* p) { *p = twice(2); }\nint other() { return 1; }",
        )
        .file("twice.cpp", "int twice(int x) { return 2 * x; }")
        .file("hardware.xclbin", &hardware);
    assert_says!(
        shell(&machine, "v++ -c -k other k.cpp").error(),
        "k.cpp:3: error: kernel other must return void"
    );
    assert_says!(
        shell(&machine, "v++ -c -k kk k.cpp").error(),
        "does not define kk; the kernels that it has are: k"
    );
    shell(&machine, "v++ -c k.cpp").exits(2);
    let error =
        shell(&machine, "v++ -c -k k k.cpp twice.cpp; v++ -l a.xo -o hardware.xclbin").error();
    assert_says!(error, "hardware.xclbin was not built for the fallback");
    assert_eq!(machine.read("hardware.xclbin"), hardware);
}

#[test]
fn an_rtl_kernel_is_named_and_takes_a_model() {
    let machine = Machine::pocl()
        .file("vendor.xo", b"PK\x03\x04\0\0fast_sum/kernel.xml")
        .file("pack.tcl", "package_xo -xo_path $path \\\n  -kernel_name fast_sum -ip_directory ip")
        .file("model.cpp", "extern \"C\" void fast_sum(int* out) { *out = 42; }");
    shell(&machine, "vivado -mode batch -source pack.tcl -tclargs packed.xo sum hw").output();
    for file in ["vendor.xo", "packed.xo"] {
        assert_says!(
            shell(&machine, &format!("v++ -l {file}")).error(),
            "kernel fast_sum in",
            "is RTL",
            "--model"
        );
    }
    machine.fpgart("sdk xilinx --model model.cpp -- v++ -l packed.xo").output();
    machine.fpgart("run a.xclbin fast_sum out=out.bin:1").output();
    assert_eq!(machine.read("out.bin"), bytes([42]));
}
