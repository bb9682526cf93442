//! Variables that processes share, in the ways that C++ has of writing to one.

use super::with_types;
use crate::support::Machine;
use crate::support::machine::Ran;

/// For each way: a process that stalls and then sets `x` to 1, and a later one that reads it.
/// The bench prints the ways in which the reader has not waited.
fn bench(ways: &[(&str, &str, &str)]) -> Option<Ran> {
    let mut source = String::from(
        "#include <ap_int.h>\n#include <hls_stream.h>\n#include <complex>\n#include <tuple>
        struct Whole { int value; void reset() { *this = Whole{1}; } };
        struct Alias { int& target; };
        static void drain(hls::stream<int>& s) { for (int i = 0; i < 5; i++) s.read(); }\n",
    );
    let mut calls = String::new();
    for (n, (kind, write, read)) in ways.iter().enumerate() {
        source += &format!(
            "void set{n}({kind}& x, hls::stream<int>& s) {{ for (int i = 0; i < 5; i++) s << i; {kind} y; {write}; }}
            void get{n}({kind}& x) {{ if ({read} != 1) puts(\"{write}\"); }}
            void top{n}() {{\n#pragma HLS DATAFLOW\n{kind} x = {{0}}; hls::stream<int> s; set{n}(x, s); get{n}(x); drain(s); }}\n"
        );
        calls += &format!("top{n}(); ");
    }
    let machine = with_types()?.file("bench.cpp", format!("{source}int main() {{ {calls} }}"));
    Some(machine.fpgart("csim bench.cpp").exits(0))
}

#[test]
fn a_reader_waits_for_a_writer_in_any_usual_form() {
    let Some(ran) = bench(&[
        ("int", "(true ? x : y) = 1", "x"),
        ("int", "std::tie(y, x) = std::make_pair(2, 1)", "x"),
        ("int", "y = 1; std::swap(x, y)", "x"),
        ("ap_uint<8>", "(y, x) = 1", "x"),
        ("ap_uint<8>", "((x(3, 0), y), y) = 1 << 16", "x"),
        ("std::complex<int>", "x.real(1)", "x.real()"),
        ("Whole", "x.reset()", "x.value"),
    ]) else {
        return;
    };
    assert_eq!((&*ran.stdout, &*ran.stderr), ("", ""));
}

#[test]
fn a_write_that_the_tokens_hide_is_reported_and_a_read_is_not() {
    let ways = [("int", "Alias alias{x}; alias.target = 1", "x"), ("int", "y = x", "x + 1")];
    let Some(ran) = bench(&ways) else { return };
    assert_says!(ran.stderr, "set0 and get0 have run together", "`x`, but it has changed");
    assert!(!ran.stderr.contains("get1"), "{}", ran.stderr);
}

const STAGES: &str = "#include <hls_stream.h>
typedef hls::stream<int> Ints;
static void count(Ints& to, const int& first) { for (int i = 0; i < 8; i++) to << first + i; }
static void keep(Ints& from, int* all) { for (int i = 0; i < 8; i++) from >> all[i]; }
static void add(Ints& from, int& sum) { for (int i = 0; i < 8; i++) sum += from.read(); }
static void put(int* to, int value) { *to = value; }
";

#[test]
fn a_regions_own_statements_see_what_they_would_in_sequence() {
    let regions = [
        ("add(s, n); put(out, n);", 37),
        ("for (int i = 0; i < 8; i++) n += s.read(); put(out, n);", 37),
        ("int all[8]; keep(s, all); const int& last = all[7] + 1; put(out, last);", 9),
        ("int all[8]; keep(s, all); auto last = [all] { return all[7]; }; put(out, last());", 8),
        ("int all[8]; keep(s, all); int* at = out + 8 - all[7]; put(at, 5);", 5),
        ("Ints t; int x = 1, &same = x; count(t, same); x = 4; add(t, *out); add(s, *out);", 72),
        (
            "const char* at = \"012345678\"; for (int i = 0; i < 8; i++) s.read(), *at++; put(out, *at - '0');",
            8,
        ),
        ("int x = 0; auto put = add; put(s, x); ::put(out, x);", 36),
        ("return add(s, *out);", 36),
    ];
    let (mut source, mut calls) = (STAGES.to_owned(), String::new());
    for (n, (region, _)) in regions.iter().enumerate() {
        source += &format!(
            "void top{n}(int* out, int n) {{\n#pragma HLS DATAFLOW\nInts s; count(s, 1); {region} }}\n"
        );
        calls += &format!("{{ int out = 0; top{n}(&out, 1); printf(\"%d \", out); }} ");
    }
    let machine = Machine::pocl().file("bench.cpp", format!("{source}int main() {{ {calls} }}"));
    let expected = String::from_iter(regions.map(|it| format!("{} ", it.1)));
    for seed in 0..4 {
        let printed = machine.fpgart(&format!("csim bench.cpp --seed {seed}")).exits(0).stdout;
        assert!(printed.starts_with(&expected), "{printed}");
    }
}
