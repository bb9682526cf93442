//! Tcl scripts and components for Vitis HLS, and what build systems look for in its installation.

use super::{STAGES, bytes, shell, with_types};
use crate::support::Machine;

/// It needs a depth of `LEAD` for `early`, and has no pragma.
const DESIGN: &str = "
static void split(const int* in, Ints& early, Ints& late, int n) {
    for (int i = 0; i < n; i++) early << in[i];
    late << LEAD;
}
static void join(Ints& early, Ints& late, int* out, int n) { int lead = late.read(); store(early, out, n); *out += lead; }
void top(const int* in, int* out, int n) {
    Ints early, late;
    split(in, early, late, n);
    join(early, late, out, n);
}";
const BENCH: &str = r#"#include <fstream>
void top(const int* in, int* out, int n);
int main(int argc, char** argv) {
    int in[8] = {}, out[8];
    std::ifstream("data/first.txt") >> in[0];
    top(in, out, 8);
    std::ofstream(argv[1]) << out[0];
    return out[0] != EXPECTED;
}"#;
const SCRIPT: &str = r#"
open_project -reset demo
add_files top.cpp -cflags "-std=c++0x -DLEAD=8"
add_files -tb "bench.cpp data" -csimflags -DEXPECTED=[lindex $argv 2]
set_top top
open_solution one -flow_target vitis
set_part {xcu250-figd2104-2L-e}
set_directive_dataflow top
set_directive_stream -depth [lindex $argv 3] "top" early
csim_design -clean -argv {"the result"}
puts [read [open "demo/one/csim/build/the result"]]
csynth_design
export_design -format xo -output top.xo
exit
"#;

fn machine() -> Machine {
    Machine::pocl()
        .file("top.cpp", format!("{STAGES}{DESIGN}"))
        .file("bench.cpp", BENCH)
        .file("data/first.txt", "34")
}

#[test]
fn a_script_runs_its_bench_with_its_directives_and_exports_its_kernel() {
    let machine = machine().file("run.tcl", SCRIPT).file("in.bin", bytes(0..8));
    let ran = shell(&machine, "vitis_hls -f run.tcl 42 8 && v++ -l top.xo").exits(0);
    let warning = "warning: the fallback makes no RTL, and cannot honour csynth_design\n";
    assert_eq!((&*ran.stdout, &*ran.stderr), ("42\n", warning));
    machine.fpgart("run a.xclbin top in=in.bin out=out.bin:2 n=2").output();
    assert_eq!(machine.read("out.bin"), bytes([8, 1]));
    assert_says!(shell(&machine, "vivado_hls -f run.tcl 41 8").error(), "csim_design has failed");
    assert_says!(shell(&machine, "vitis_hls -f run.tcl 42 7").error(), "deadlock", "early");
}

#[test]
fn a_project_keeps_its_files_between_scripts_with_the_flags_that_they_got_last() {
    let make = r#"file mkdir build; cd build
        open_project -reset demo; set_top top; open_solution -flow_target vivado one
        add_files -tb ../bench.cpp -cflags "-DFIRST -isystem ../headers"
        add_files -tb ../bench.cpp -cflags "-DSECOND -isystem ../headers"
        add_files -blackbox ../rtl/box.json
        csim_design -setup
        quit"#;
    let run = r#"cd build; open_project demo; open_solution one
        puts "[get_project] [get_solution]"
        csim_design -argv [lindex $argv 2] -ldflags {-L /nowhere -Wl,--stack=9999 -l m}"#;
    let bench = r#"#include <cstdio>
        #include <box.h>
        int main(int, char** words) {
        #if defined(SECOND) && !defined(FIRST)
            printf("%s %d\n", words[1], box());
        #endif
        }"#;
    let machine = Machine::pocl()
        .file("make.tcl", make)
        .file("run.tcl", run)
        .file("bench.cpp", bench)
        .file("headers/box.h", "int box();")
        .file("rtl/box.json", r#"{"c_files": [{"c_file": "box.cpp", "cflag": "-DVALUE=7"}]}"#)
        .file("rtl/box.cpp", "int box() { return VALUE; }");
    let made = shell(&machine, "vitis_hls -f make.tcl").exits(0);
    assert_says!(made.stderr, "make.tcl has run no test bench");
    assert_eq!(shell(&machine, "build/demo/one/csim/build/csim.exe own").output(), "own 7\n");
    let list = String::from_utf8(machine.read("build/demo/hls.app")).unwrap();
    assert_says!(list, r#"<solutions><solution name="one"/></solutions>"#);
    assert_eq!(
        shell(&machine, "vitis_hls -f run.tcl -tclargs word").output(),
        "demo one\nword 7\n"
    );
}

#[test]
fn a_component_is_simulated_from_its_configuration() {
    let config = "part=x\n[hls]\nsyn.file=../top.cpp\nsyn.cflags=-I../lead\nsyn.top=top\n\
        syn.directive.dataflow=top\nsyn.directive.stream=top early depth=8\n\
        tb.file=../bench.cpp\ntb.file=../data\ntb.cflags=-DEXPECTED=35\ncsim.argv=result";
    let machine = machine()
        .file("hls/top.cfg", config)
        .file("lead/lead.h", "#define LEAD 1")
        .file("top.cpp", format!("#include <lead.h>\n{STAGES}{DESIGN}"));
    shell(&machine, "vitis-run --mode hls --csim --config hls/top.cfg --work_dir w").exits(0);
    assert_eq!(machine.read("w/hls/csim/build/result"), b"35");
}

#[test]
fn a_makefile_finds_one_platform_and_the_libraries_that_hosts_are_linked_to() {
    let makefile = "all:
\t@echo $(notdir $(foreach it,$(wildcard $(XILINX_VITIS)/platforms/*/*.xpfm),$(if $(findstring $(DEVICE),$(it)),$(it))))
\t@. $(XILINX_VITIS)/settings64.sh && . $(XILINX_XRT)/setup.sh
\t@test ! -e $(XILINX_XRT)/lib/libc.so.6
\t@sdx_analyze profile -i summary.csv -f html
\t@cc main.c -L$(XILINX_HLS)/lnx64/tools/fpo_v7_0 -lIp_floating_point_v7_0_bitacc_cmodel -lgmp -lmpfr";
    let machine = Machine::pocl().file("Makefile", makefile).file("main.c", "int main() {}");
    for (given, found) in [("u250", "xilinx_u250_gen3x16_xdma_4_1_202210_1"), ("mine_1", "mine_1")]
    {
        let ran = machine.fpgart(&format!("sdk xilinx -- make DEVICE={given}"));
        assert_eq!(ran.output().trim(), format!("{found}.xpfm"));
    }
}

#[test]
fn half_rounds_as_the_standard_says_where_amds_headers_lack_it() {
    let Some(machine) = with_types() else { return };
    let source = "#include <ap_fixed.h>
        void k(const float* in, half* out, float* back, int n) {
            for (int i = 0; i < n; i++) back[i] = out[i] = in[i];
            half one = ap_fixed<8, 4>(1), small = 0.0004f;
            back[n] = (one + small) + small, back[n + 1] = ap_fixed<8, 4>(one / half(4));
        }";
    let edges = [0.0, -0.0, 65519.9, 65520.0, 2049.0, 2051.0, 2.98e-8, 3e-8, 6.1e-5, f32::INFINITY];
    let numbers = Vec::from_iter(edges.into_iter().chain((-90..60).map(|it| 1.23_f32.powi(it))));
    let (n, halves) = (numbers.len(), numbers.iter().map(|&it| half::f16::from_f32(it)));
    let machine = machine.file("k.cpp", source).file("in.bin", bytemuck::cast_slice(&numbers));
    machine
        .fpgart(&format!("run k k in=in.bin out=out.bin:{n} back=back.bin:{} n={n}", n + 2))
        .output();
    assert_eq!(
        machine.read("out.bin"),
        Vec::from_iter(halves.clone().flat_map(|it| it.to_le_bytes()))
    );
    let back = halves.map(f32::from).chain([1.0, 0.25]).flat_map(f32::to_le_bytes);
    assert_eq!(machine.read("back.bin"), Vec::from_iter(back));
}
