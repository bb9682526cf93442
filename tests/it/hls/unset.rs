//! Values that were never set, under `--check`.

use super::{STAGES, bytes, with_types};

const KERNELS: &str = "#include <ap_fixed.h>
#include <cmath>
static void total(Ints& from, Ints& to, int n) {
    ap_int<40> sum;
    for (int i = 0; i < n; i++) to << int(sum += from.read());
}
void streamed(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    Ints a, b, c;
    load(in, a, n); total(a, b, n); triple(b, c, n); store(c, out, n);
}
void branch(const int* in, int* out, int n) {
    int seen[8];
    for (int i = 0; i < n; i++) seen[i] = in[i];
    if (seen[n] > 0) *out = 1;
}
static void delay(Ints& from, Ints& to, int n) {
    ap_fixed<12, 6, AP_RND, AP_SAT> line[2];
    for (int i = 0; i < n; i++) { line[1] = line[0]; line[0] = from.read(); to << int(line[0] + line[1]); }
}
static void drop_first(Ints& from, int* out, int n) {
    for (int i = 0; i < n; i++) { int x = from.read(); out[i] = i ? x : 0; }
}
void discarded(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    Ints a, b;
    load(in, a, n); delay(a, b, n); drop_first(b, out, n);
}
void pieces(const int* in, int* out, int n) {
    ap_uint<128> wide;
    ap_uint<12> narrow;
    int exponent;
    for (int i = 0; i < n; i++) wide.range(32 * i + 31, 32 * i) = in[i];
    for (int i = 0; i < 3 * n; i++) narrow[i] = i == 1;
    std::frexp(in[n], &exponent);
    if (wide != 0) out[0] = wide >> 96, out[1] = narrow, out[2] = exponent, out[3] = 0;
}";

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "clang has the sanitizer only there")]
fn a_value_that_was_never_set_is_named_where_it_is_used_and_only_then() {
    let Some(machine) = with_types() else { return };
    let machine = machine.file("k.cpp", format!("{STAGES}{KERNELS}")).file("in.bin", bytes(0..8));
    let run = |kernel: &str| {
        machine.fpgart(&format!("run k {kernel} in=in.bin out=out.bin:4 n=4 --check"))
    };
    assert_says!(
        run("streamed").error(),
        "depends on a read of `sum`, declared at ./k.cpp:9, which was never set",
        "left at byte 0 of a buffer of 16 bytes"
    );
    assert_says!(run("branch").error(), "`seen`", "decides a branch at ./k.cpp:20");
    for (kernel, results) in [("discarded", [0, 1, 3, 5]), ("pieces", [3, 2, 3, 0])] {
        run(kernel).exits(0);
        assert_eq!(machine.read("out.bin"), bytes(results), "{kernel}");
    }
}
