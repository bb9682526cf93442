//! Mistakes in C++ kernels, each of which ends in a message and not in a wrong result.

use super::{STAGES, bytes};
use crate::support::Machine;

const FAULTY: &str = "#include <cassert>
#include <cstring>
#include <utility>
static void put(int* to, int at) { to[at] = 1; }
void write(const int* in, int* out, int n) { put(out + 2, n); }
void read(const int* in, int* out, int n) { *out = *(in + n); }
void copy(const int* in, int* out, int n) { memcpy(out, in, n * sizeof(int)); }
void local(const int* in, int* out, int n) { int table[2][2] = {}; table[1][n] = 1; *out = table[0][0]; }
void peek(const int* in, int* out, int n) { int table[4] = {}; *out = table[n]; }
void divide(const int* in, int* out, int n) { *out = in[0] / n; }
void claim(const int* in, int* out, int n) { assert(n < 4); }
void raise(const int* in, int* out, int n) { throw n; }
void crash(const int* in, int* out, int n) { *(volatile int*)(long)n = 1; }
struct Row { int cells[2][2], sum; void put(int at) { cells[1][at] = 1; } };
void member(const int* in, int* out, int n) { Row rows[2] = {}; rows[in[1]].cells[0][n] = 1; *out = rows[1].sum; }
void method(const int* in, int* out, int n) { Row row = {}; row.put(n); *out = row.sum; }
static int table[4];
void global(const int* in, int* out, int n) { table[n]++; *out = &table[4] - table; }
struct Pair { int a, b; };
static void mark(Pair* pair, int n) { (pair + n)->a = 1; pair += 2 * n; pair->b = 2; }
void arrow(const int* in, int* out, int n) { mark((Pair*)out, n); }
void cast(const int* in, int* out, int n) { reinterpret_cast<short*>(out)[n] = *(const short*)&in[n - 7]; }
void punned(const int* in, int* out, int n) { int a[2] = {}; *((char*)a + n) = 1; *out = 2 * (&a[1] - a) * a[1]; }
void walk(const int* in, int* out, int n) { int a[4], *p; p = a; while (n--) *p++ = n; *out = p[-1]; }
__attribute__((noinline)) static void clear(int row[4], int n) { while (n--) row[n] = 0; }
void passed(const int* in, int* out, int n) { int a[4], b[4]; clear(b, 4); clear(a, n); *out = a[0] + b[0]; }
void inlined(const int* in, int* out, int n) { int one = 0; put(&one, n); *out = one; }
void kept(const int* in, int* out, int n) { Row row; clear(row.cells[1], n); clear(table, n + 2); }
void burst(const int* in, int* out, int n) { int a[4]; memcpy(a, in, n * sizeof(int)); memset(out, a[0], n * n); }
void staged(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    int a[4];
    clear(a, n); put(out, a[0]);
}
__attribute__((noinline)) static void span(int* first, int* end, int* from_one) { end[-1] = from_one[1] = *first = 1; }
void ends(const int* in, int* out, int n) { int a[4], b[4], c[n]; span(a, b + 4, c - 1); span(b, a + 4, a - 1); span(c, c + n, b - 1); }
void swapped(const int* in, int* out, int n) { int a[4], b[4], *p = a, *q = b; std::swap(p, q); p[n] = q[n] = 1; }
void strides(const int* in, int* out, int n) { int a[4]; for (int* p = &a[1]; n--; p += 2) *p = 0; }
void rises(const int* in, int* out, int n) { for (int i = 0; i <= n; i++) out[i] = in[2 * i]; }
void falls(const int* in, int* out, int n) { for (unsigned i = 0; i < n; i += 2) out[3 - i] = in[i]; }
void guarded(const int* in, int* out, int n) { for (int i = 0; i < 9; ++i) if (i && i < n) out[i - 1] = in[i]; }
void skips(const int* in, int* out, int n) { int k = 0; for (int i = 0; i < 2; i++) out[k + i] = 1, k += n; }
void bends(const int* in, int* out, int n) { for (int i = 0; i <= n; i++) out[i * (n - i)] = 1; }
void halved(const int* in, int* out, int n) { for (int i = 0; i < n * 0.5; i++) out[i] = 1; }
typedef int Block[4];
__attribute__((noinline)) static int pick(Block block, int n) { return block[n]; }
void named(const int* in, int* out, int n) { Block block = {}; *out = pick(block, n); }
struct View { int* data; void set(int at) { data[at] = 1; } };
void viewed(const int* in, int* out, int n) { View{out}.set(n); }
";

#[test]
fn a_fault_fails_the_launch_and_names_its_line() {
    let machine = Machine::pocl().file("k.cpp", FAULTY).file("in.bin", bytes(0..8));
    let run = |call: &str| machine.fpgart(&format!("run k {call} in=in.bin out=out.bin:4"));
    for call in [
        "write n=1",
        "read n=7",
        "copy n=4",
        "local n=1",
        "peek n=4",
        "member n=3",
        "global n=3",
        "arrow n=0",
        "cast n=7",
        "punned n=7",
        "walk n=4",
        "passed n=4",
        "inlined n=0",
        "kept n=2",
        "burst n=4",
        "staged n=4",
        "ends n=4",
        "swapped n=3",
        "strides n=2",
        "rises n=3",
        "falls n=4",
        "guarded n=5",
        "skips n=2",
        "bends n=3",
        "halved n=8",
        "named n=3 --check",
        "viewed n=3 --check",
        "ends n=4 --check",
        "read n=999 --allow-overread",
    ] {
        assert_eq!(run(call).exits(0).stderr, "", "{call}");
    }
    assert_says!(run("read n=8").exits(0).stderr, "reads just outside buffer `in` at ./k.cpp:6");
    for (call, message) in [
        (
            "write n=2",
            "kernel write: writes outside buffer `to`: index 4, and it has 4 elements of 4 bytes, at ./k.cpp:4",
        ),
        ("read n=999", "reads outside buffer `in`: index 999"),
        ("read n=8 --check", "reads outside buffer `in`: index 8"),
        ("copy n=5", "writes outside buffer `out`"),
        (
            "local n=2",
            "writes outside array `table`: index 4, and it has 4 elements of 4 bytes, at ./k.cpp:8",
        ),
        ("peek n=4 --check", "reads outside array `table`: index 4"),
        (
            "member n=4",
            "writes outside array `cells`: index 4, and it has 4 elements of 4 bytes, at ./k.cpp:15",
        ),
        ("method n=2", "writes outside array `cells`: index 4"),
        ("global n=4", "writes outside array `table`: index 4"),
        ("arrow n=1", "writes outside buffer `pair`: index 2"),
        ("arrow n=3", "writes outside buffer `pair`: index 3"),
        ("cast n=8", "writes outside buffer `out`: index 8, and it has 8 elements of 2 bytes"),
        ("punned n=8", "writes outside array `a`: index 8"),
        ("walk n=5", "writes outside array `p`: index 4, and it has 4 elements"),
        (
            "passed n=5",
            "writes outside array `row`: index 4, and it has 4 elements of 4 bytes, at ./k.cpp:25",
        ),
        ("inlined n=1", "writes outside array `to`: index 1"),
        ("kept n=3", "writes outside array `row`: index 4"),
        ("burst n=5", "writes outside array `a`"),
        ("staged n=5", "kernel staged.clear: writes outside array `row`"),
        ("strides n=3", "writes outside array `p`: index 5"),
        ("rises n=4", "writes outside buffer `out`: index 4"),
        ("falls n=5", "writes outside buffer `out`: index 4294967295"),
        ("guarded n=6", "writes outside buffer `out`: index 4"),
        ("skips n=3", "writes outside buffer `out`: index 4"),
        ("bends n=4", "writes outside buffer `out`: index 4"),
        ("named n=4 --check", "reads outside array `block`: index 4"),
        ("viewed n=4 --check", "writes outside buffer `data`: index 4"),
        ("halved n=9", "writes outside buffer `out`: index 4"),
        ("divide n=0", "divides by zero at ./k.cpp:10"),
        ("claim n=4", "assert(n < 4) fails at ./k.cpp:11"),
        ("raise n=0", "kernel raise: it has thrown an exception"),
        ("crash n=8", "kernel crash: crashed with SIGSEGV"),
    ] {
        assert_says!(run(call).error(), message);
    }
}

#[test]
fn what_cannot_be_built_or_linked_is_named() {
    let streams = "#include <fpgart/stream.h>\nvoid a(hls::stream<int>& s) { s << 1; }
        void b(hls::stream<int>& s, int* p) { s >> *p; }\nvoid c(hls::stream<char>& s) { s.read(); }";
    for (source, links, message) in [
        ("void k() {\n int x = ; }", "", "k.cpp:2:10: error: expected expression"),
        ("void k() { (; }", "", "k.cpp:1:13: error: expected expression"),
        ("int main() {}", "", "the source has no kernel"),
        ("int rtl(int);\nvoid k(int* p) { *p = rtl(1); }", "", "`rtl(int)' has no definition"),
        (
            "#include <fpgart/stream.h>\nvoid k(hls::stream<int> s[2]) {}",
            "",
            "is an array of streams",
        ),
        (
            streams,
            "sc=b_1.s:a_1.s",
            "b_1.s is the first end of a stream_connect, but its kernel reads it",
        ),
        (streams, "sc=a_1.s:c_1.s", "have elements of different sizes"),
        (streams, "sc=a_1.s:b_1.p", "is not an hls::stream"),
        (streams, "sc=a_1.s:b_2.s", "there is no compute unit b_2, only: a_1, b_1, c_1"),
        (streams, "nk=a:2:x", "it has 1 names for 2 units"),
        (
            streams,
            "[connectivity]\nstream_conect=a_1.s:b_1.s",
            "k.cfg: [connectivity] has no key stream_conect",
        ),
        (streams, "nk a:2", "k.cfg: the line \"nk a:2\" is neither"),
    ] {
        let machine = Machine::pocl().file("k.cpp", source).file("k.cfg", links);
        assert_says!(machine.fpgart("run k k").error(), message);
    }
}

#[test]
fn a_poll_that_counts_in_a_static_is_not_taken_for_a_deadlock() {
    let source = "static int polls;
        void k(int* out) { Ints never; while (never.empty() && ++polls < 100000) {} *out = polls; }
        void stuck() { Ints never; while (never.empty()) {} }";
    let machine = Machine::pocl().file("k.cpp", format!("{STAGES}{source}"));
    machine.fpgart("run k k out=out.bin:1").output();
    assert_eq!(machine.read("out.bin"), bytes([100_000]));
    assert_says!(machine.fpgart("run k stuck").error(), "kernel stuck polls to read");
}
