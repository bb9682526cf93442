//! Races on buffers, under `--check`.

use std::fs;

use super::{STAGES, bytes, load, shell};
use crate::support::{Machine, error_of};

const REGIONS: &str = "#include <cstring>
#include <hls_task.h>
static void fill(int* to, int n) { for (int i = 0; i < n; i++) to[i] = i + 1; }
static void add_up(const int* from, int* sum, int n) { for (int i = 0; i < n; i++) *sum += from[i]; }
void unordered(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    int sum[1] = {}; fill(out, n);
    add_up(out, sum, n);
}
static void announce(int* to, Ints& done, int n, int early) {
    for (int i = 0; i < n; i++) { if (early) done << i; to[i] = i + 1; if (!early) done << i; }
}
static void follow(const int* from, Ints& done, int* sum, int n) { while (n--) *sum += from[done.read()]; }
static void stepped(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    Ints done;
    announce(out, done, n, in[0]); follow(out, done, out + n, n);
}
void in_step(const int* in, int* out, int n) { stepped(in, out, n); } void early(const int* in, int* out, int n) { stepped(in + 1, out, n); }
void in_place(const int* in, int* out, int n) {
    fill(out, n);
    {
#pragma HLS DATAFLOW
        Ints a, b;
        load(out, a, n); triple(a, b, n); store(b, out, n);
    }
    add_up(out, out + n, n);
}
void shifted(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    Ints a, b;
    load(out, a, n); triple(a, b, n); store(b, out + 1, n);
}
void overtakes(const int* in, int* out, int n) { fill(out, n); shifted(in, out, n); }
static void stage(int* to, const int* from, int n) { memcpy(to, from, n * sizeof(int)); }
void buffered(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    int first[4], second[4];
    stage(first, out, n); fill(second, first[0] + n); stage(out, second, n);
}
static void put(int& to, int value) { to = value; }
static void mark(int* all, int at, int value) { ((short*)all)[at] = value; }
void halves(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    mark(out, 0, 1); mark(out, 1, 2); mark(out, 2, 3); mark(out, 2, 3);
}
void referred(const int* in, int& out, int n) {
#pragma HLS DATAFLOW
    put(out, 1);
    put(out, 2);
}
static void peek(const int* from, Ints& done, int* sum) { while (done.empty()) {} *sum = from[0]; done.read(); }
void polled(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    Ints done;
    announce(out, done, 1, 0); peek(out, done, out + n);
}
static void forward(Ints& from, Ints& to) { to << from.read(); }
void tasks(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    hls_thread_local Ints a, b;
    hls_thread_local hls::task between(forward, a, b);
    announce(out, a, n, 0); follow(out, b, out + n, n);
}
void copied(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    fill(out, n); stage(out + 2, in, 2);
}";

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "clang has the sanitizer only there")]
fn a_buffer_orders_no_processes_but_streams_and_arrays_do() {
    let machine =
        Machine::pocl().file("k.cpp", format!("{STAGES}{REGIONS}")).file("in.bin", bytes(0..8));
    let run = |kernel: &str, more: &str| {
        machine.fpgart(&format!("run k {kernel} in=in.bin out=out.bin:5 n=4 --check {more}"))
    };
    let unchecked = |kernel: &str| {
        machine.fpgart(&format!("run k {kernel} in=in.bin out=out.bin:5 n=4")).exits(0).stderr
    };
    assert_says!(
        unchecked("unordered"),
        "add_up reads buffer `out`, which fill writes, and no stream tells it when"
    );
    for kernel in ["in_step", "in_place", "buffered", "halves"] {
        assert!(!unchecked(kernel).contains("no stream tells"), "{kernel}");
    }
    for (kernel, results) in [
        ("in_step", [1, 2, 3, 4, 10]),
        ("in_place", [3, 6, 9, 12, 30]),
        ("buffered", [1, 2, 3, 4, 0]),
        ("halves", [0x2_0001, 3, 0, 0, 0]),
        ("polled", [1, 0, 0, 0, 1]),
        ("tasks", [1, 2, 3, 4, 10]),
    ] {
        for seed in ["", "--seed 1", "--seed 2"] {
            run(kernel, seed).exits(0);
            assert_eq!(machine.read("out.bin"), bytes(results), "{kernel}");
        }
    }
    assert_says!(
        run("unordered", "").error(),
        "./k.cpp:9: kernel unordered.add_up reads `from` at index 0, in a race with kernel unordered.fill, which writes it at ./k.cpp:8",
        "*sum += from[i]"
    );
    assert_says!(
        run("early", "").error(),
        "./k.cpp:18: kernel early.follow reads `from` at index 0"
    );
    assert_says!(
        run("overtakes", "").error(),
        "`out` at index 1",
        "overtakes.store",
        "overtakes.load"
    );
    assert_says!(run("copied", "").error(), "kernel copied.stage writes `to` at byte 8");
    assert_says!(
        run("referred", "").error(),
        "./k.cpp:55: kernel referred.put#2 writes byte 0 of a buffer after this line",
        "which writes it after ./k.cpp:54"
    );
}

const UNITS: &str = "#include <hls_stream.h>
extern \"C\" void part(int* out, int first, int end) { for (int i = first; i < end; i++) out[i] = end; }
extern \"C\" void make(int* data, hls::stream<int>& done) { data[0] = 7; done << 1; data[1] = 8; }
extern \"C\" void take(int* data, hls::stream<int>& done, int at) { done.read(); data[2] = data[at]; }
extern \"C\" void await(volatile int* flag, int* data) { while (!*flag) {} data[1] = data[0]; }
extern \"C\" void raise(volatile int* flag, int* data) { data[0] = 5; *flag = 1; }";

on_stacks!([Pocl] where |machine| machine.set("FPGART_CHECK", "1");
fn units_race_unless_a_stream_a_flag_or_the_host_orders_them(_) {
    fs::write("design.cfg", "nk=part:2:left.right\nsc=make_1.done:take_1.done")?;
    let design = load(UNITS)?;
    let (device, kernel) = (design.device(), |name: &str| design.kernel(name));
    let (left, right) = (kernel("part")?.on_unit("left")?, kernel("part")?.on_unit("right")?);
    let (data, flag) = (device.upload(&[0; 8])?, device.upload(&[0])?);
    let parts = |first: i32| {
        let mut group = device.group();
        group.add(&left, (&data, 0, 4))?;
        group.add(&right, (&data, first, 8))?;
        group.launch()?.wait()
    };
    parts(4)?;
    assert_says!(
        error_of(parts(3)),
        "design.cpp:2: kernel part:right writes `out` at index 3, in a race with kernel part:left, which writes it at"
    );
    data.write(&[0; 8])?;
    left.run((&data, 0, 5))?;
    right.run((&data, 0, 8))?;

    let handed_on = |at: i32| {
        let mut group = device.group();
        group.add(&kernel("make")?, (&data,))?;
        group.add(&kernel("take")?, (&data, at))?;
        group.launch()?.wait()
    };
    assert_says!(error_of(handed_on(1)), "kernel take reads `data` at index 1, in a race with kernel make");
    data.write(&[0; 8])?;
    handed_on(0)?;
    assert_eq!(data.to_vec()?[..3], [7, 8, 7]);

    let mut group = device.group();
    group.add(&kernel("await")?, (&flag, &data))?;
    group.add(&kernel("raise")?, (&flag, &data))?;
    group.launch()?.wait()?;
    assert_eq!(data.to_vec()?[..2], [5, 5]);
});

#[test]
fn the_checks_say_what_they_miss_in_a_kernel_that_was_built_without_them() {
    let machine = Machine::pocl().file("k.cpp", "void k(int* out) { *out = 1; }");
    shell(&machine, "v++ -c -k k k.cpp -o k.xo; v++ -l k.xo -o k.xclbin").exits(0);
    let ran = machine.fpgart("run k.xclbin k out=out.bin:1 --check").exits(0);
    assert_says!(ran.stderr, "the exact checks find no races and no unset values in k");
}
