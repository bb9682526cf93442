//! Kernels, their units and the streams between them, wherever a design can be loaded.

use std::fs;

use super::{STAGES, bytes, load, with_types};
use crate::support::machine::build_folder;
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, error_of};

/// `scale` takes one item a pass and `pairs` two, so they must not be kept in step.
pub const LINKED: &str = r#"
template <class T> T& launches() { static T count; return count; }
extern "C" void feed(const int* in, Ints& out, int n) { load(in, out, n); }
static void scale(Ints& from, Ints& to) { to << 3 * from.read(); }
static void pairs(Ints& from, Ints& to) { const int first = from.read(); to << from.read(); to << first; }
extern "C" void middle(Ints& in, Ints& out) {
#pragma HLS INTERFACE mode=ap_ctrl_none port=return
#pragma HLS DATAFLOW
    Ints scaled;
    scale(in, scaled);
    pairs(scaled, out);
}
extern "C" void collect(Ints& in, int* out, int n) { store(in, out, n); }
extern "C" void count(int* out) { *out = ++launches<int>(); }
"#;
pub const LINKS: &str = "\u{feff}# Saved on Windows.\r\n[Connectivity]\r\nnk = count:2:left.right\r\n\
    sc=feed_1.out:middle_1.in:8  # deeper\r\n  stream_connect=middle_1.out_r:collect_1.in\r\n";

fn swapped() -> Vec<i32> {
    (0..50).map(|it| 3 * (it ^ 1)).collect()
}

on_stacks!([Pocl] fn units_have_their_own_statics_and_streams_join_them(_) {
    fs::write("design.cfg", LINKS)?;
    let design = load(&format!("{STAGES}{LINKED}"))?;
    let count = |unit| {
        let mut seen = [0];
        design.kernel("count")?.on_unit(unit)?.run((&mut seen,)).map(|_| seen[0])
    };
    assert_eq!([count("left")?, count("left")?, count("right")?], [1, 2, 1]);
    assert_says!(error_of(count("middle")), "it has left, right");

    let (input, mut output) = (Vec::from_iter(0..50), vec![0; 50]);
    let mut group = design.device().group();
    group.add(&design.kernel("feed")?, (&input[..], 50))?;
    group.add(&design.kernel("collect")?, (&mut output[..], 50))?;
    group.launch()?.wait()?;
    assert_eq!(output, swapped());
    let channels = design.dataflow().unwrap().channels()?;
    assert_eq!((&*channels[0].name, channels[0].depth, channels[0].moved), ("feed_1.out", 8, 50));
    assert_says!(error_of(design.kernel("feed")?.run((&input[..], 50_i64))), "`int n` needs a value of int");
    assert_eq!(design.files().len(), 2);
});

#[test]
fn a_bundle_holds_the_source_its_headers_and_its_links() {
    let machine = Machine::pocl()
        .file("my design/k.CPP", format!("#include \"stages.h\"\n{LINKED}").replace('\n', "\r\n"))
        .file("my design/stages.h", STAGES)
        .file("my design/k.cfg", LINKS)
        .file("in.bin", bytes(0..50));
    assert_eq!(machine.fpgart("pack 'my design/k.CPP' -o k.fpgart").exits(0).stderr, "");
    fs::remove_dir_all(machine.path("my design")).unwrap();
    machine.fpgart("run k feed in=in.bin n=50 collect out=out.bin:50 n=50").output();
    assert_eq!(machine.read("out.bin"), bytes(swapped()));
    // Short turns end between two passes of a process too.
    for seed in 0..3 {
        machine
            .fpgart(&format!("run k feed in=in.bin n=50 collect out=out.bin:50 n=50 --seed {seed}"))
            .output();
        assert_eq!(machine.read("out.bin"), bytes(swapped()));
    }
    assert_says!(machine.fpgart("resolve k --for xilinx").error(), "no entry fits");
}

#[test]
fn a_stream_that_is_connected_to_nothing_is_a_port() {
    let source = format!("{STAGES}void k(Ints& in, Ints& out, int n) {{ triple(in, out, n); }}");
    let machine = Machine::pocl().file("k.cpp", source).file("in.bin", bytes(0..9));
    machine.fpgart("run k.cpp k n=9 --port in=in.bin --port out=out.bin").output();
    assert_eq!(machine.read("out.bin"), bytes((0..9).map(|it| 3 * it)));
}

on_stacks!([Pocl] where |machine| { let cache = machine.path("cache"); machine.set("FPGART_CACHE_DIR", cache) };
fn a_build_is_cached_until_a_header_or_the_links_change(_) {
    let source = "#include \"value.h\"\nvoid k(int* out) { *out = VALUE; }";
    for (value, links, is_cached) in [(1, "", false), (1, "", true), (2, "", false), (2, "nk=k:2", false)] {
        fs::write("value.h", format!("#define VALUE {value}"))?;
        fs::write("design.cfg", links)?;
        let (design, mut out) = (load(source)?, [0]);
        design.kernel("k")?.run((&mut out,))?;
        assert_eq!((out, design.is_from_cache()), ([value], is_cached));
    }
});

#[test]
fn a_vendors_xclbin_runs_from_the_source_beside_it() {
    let xclbin = Xclbin::of("kernel void k(global int* out) {}").with_units("k", &[&[0], &[0]]);
    let machine = Machine::pocl()
        .file("design.xclbin", xclbin.without_source().bytes())
        .file("design.cpp", "int main() {}")
        .file("k.cpp", "extern \"C\" void k(int* out) { *out = 7; }");
    assert_says!(
        machine.fpgart("run design.xclbin k:k_2 out=out.bin:1").exits(0).stderr,
        "runs k.cpp"
    );
    assert_eq!(machine.read("out.bin"), bytes([7]));
}

#[test]
fn amds_types_work_and_a_layout_unlike_the_boards_is_reported() {
    let Some(machine) = with_types() else { return };
    let source = "#include <ap_int.h>
        #include <hls_burst_maxi.h>
        #include <hls_math.h>
        #include <hls_vector.h>
        struct Record { int key; ap_uint<128> value; };
        void k(hls::burst_maxi<int> in, hls::vector<int, 4>* out, ap_int<12> term) {
            in.read_request(1, 2);
            const int first = in.read(), second = in.read();
            const ap_fixed<16, 8> root = hls::sqrt(ap_fixed<16, 8>(6.25));
            out[0] = hls::vector<int, 4>{first, second, (root * 2).to_int(), (int)hls::floor(2.5f)} + (int)term;
        }
        void odd(ap_uint<160>* words, Record* records) { words[0] = records[0].value; }";
    let machine = machine.file("k.cpp", source).file("in.bin", bytes([10, 20, 30]));
    let ran = machine.fpgart("run k k in=in.bin out=out.bin:1 term=-3").exits(0);
    assert_eq!(machine.read("out.bin"), bytes([17, 27, 2, -1]));
    assert_says!(
        ran.stderr,
        "words` in kernel odd take 24 bytes here and 32 on the board",
        "member value of `global Record* records`"
    );

    let bare = machine.unset("FPGART_HLS_INCLUDE");
    let home = bare.path("home");
    let error = bare.set("HOME", home).fpgart("run k k").error();
    assert_says!(error, "ap_int.h and ap_fixed.h are not installed", "pip install");
    assert_eq!(error.matches("error: ").count(), 2, "{error}");
}

/// In the manner of AnyDSL's compiler: slots that are passed by pointer, and a block for each call.
const ANYDSL: &str = r#"#include <hls_stream.h>
#include <hls_math.h>
extern "C" {
typedef int channel_i32_7;
void hls_top(int x_1[2000]);
static void produce_2(hls::stream<channel_i32_7>* c_3, int* x_4) { for (int i = 0; i < 100; i++) *c_3 << 2 * x_4[i]; }
static void consume_5(hls::stream<channel_i32_7>* c_6, int* x_7) {
    int item;
    for (int i = 0; i < 100; i++) { *c_6 >> item; x_7[1000 + i] = item + 5; }
}
void hls_top(int x_1[2000]) {
#pragma HLS INTERFACE ap_ctrl_none port = return
#pragma HLS top name = hls_top
#pragma HLS DATAFLOW
    hls::stream<channel_i32_7> slot_8_slot;
    hls::stream<channel_i32_7>* slot_8 = &slot_8_slot;
#pragma HLS STREAM variable = slot_8 depth = 5
    int* _9;
    { _9 = &x_1[0]; produce_2(slot_8, _9); }
    next_10: { consume_5(slot_8, x_1); }
    next_11: { return void(); }
}
}"#;

#[test]
fn anydsls_hls_top_runs_through_its_runtime() {
    let search = format!("-L{}", build_folder().display());
    let machine = Machine::pocl().host("anydsl", &[search.as_ref(), "-lruntime".as_ref()]);
    let machine = machine.set("LD_LIBRARY_PATH", build_folder()).file("module.hls", ANYDSL);
    let ran = machine.run("./anydsl", "hls").exits(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("203\n", ""));
}

#[test]
fn a_free_running_kernel_may_have_state_machines_in_an_inlined_function() {
    let source = r#"static void pass_on(Ints& from, Ints& to) { if (!from.empty()) to << from.read(); }
        static void slowly(Ints& from, Ints& to) {
            static int wait;
            if (wait) wait--;
            else if (!from.empty()) to << 2 * from.read(), wait = 3;
        }
        static void both(Ints& in, Ints& out) {
        #pragma HLS INLINE
            static Ints between;
            pass_on(in, between);
            slowly(between, out);
        }
        extern "C" void middle(Ints& in, Ints& out) {
        #pragma HLS INTERFACE ap_ctrl_none port=return
        #pragma HLS DATAFLOW
            both(in, out);
        }
        extern "C" void ends(const int* in, int* out, int n, Ints& to, Ints& from) {
        #pragma HLS DATAFLOW
            load(in, to, n);
            store(from, out, n);
        }"#;
    let links = "[connectivity]\nsc=ends_1.to:middle_1.in\nsc=middle_1.out:ends_1.from";
    let machine = Machine::pocl()
        .file("k.cpp", format!("{STAGES}{source}"))
        .file("k.cfg", links)
        .file("in.bin", bytes(0..50));
    machine.fpgart("run k ends in=in.bin out=out.bin:50 n=50 --timeout 60").exits(0);
    assert_eq!(machine.read("out.bin"), bytes((0..50).map(|it| 2 * it)));
}
