//! C test benches, on the engine and as an ordinary compiler builds them.

use super::STAGES;
use crate::support::Machine;

const DESIGN: &str = r#"#include <hls_task.h>
static void negate(Ints& from, Ints& to) { to << -from.read(); }
void top(Ints& in, Ints& out, int n) {
#pragma HLS DATAFLOW
    hls_thread_local Ints tripled;
    hls_thread_local hls::task negator(negate, tripled, out);
    triple(in, tripled, n);
}"#;
const BENCH: &str = r#"
void top(Ints& in, Ints& out, int n);
int main(int argc, char** argv) {
    Ints in("in"), out("out");
    for (int i = 0; i < 1000; i++) in << i;
    top(in, out, 1000);
    int sum = 0;
    for (int i = 0; i < atoi(argv[1]); i++) sum += out.read();
    printf("%d\n", sum);
    return 3;
}"#;

fn machine() -> Machine {
    Machine::pocl()
        .file("top.cpp", format!("{STAGES}{DESIGN}"))
        .file("bench.cpp", format!("{STAGES}{BENCH}"))
}

#[test]
fn a_bench_has_streams_with_no_bound_and_gives_its_own_status() {
    let machine = machine();
    let ran = machine.fpgart("csim top.cpp bench.cpp --channels -- 1000").exits(3);
    assert!(
        ran.stdout.starts_with("-1498500\n") && !ran.stdout.contains("needed"),
        "{}",
        ran.stdout
    );
    let tripled = ran.stdout.lines().find(|line| line.contains("main.tripled")).unwrap();
    assert_eq!(
        Vec::from_iter(tripled.split_whitespace().take(5)),
        ["main.tripled", "main.triple", "main.negator", "2", "1000"]
    );
    let error = machine.fpgart("csim top.cpp bench.cpp -- 1001").error();
    assert_says!(error, "kernel main waits to read main.out at bench.cpp:13");
}

#[test]
fn a_bench_with_a_static_stream_reports_its_deadlock() {
    let bench = "int main() { static Ints kept; kept << 1; return kept.read() + kept.read(); }";
    let machine = Machine::pocl().file("bench.cpp", format!("{STAGES}{bench}"));
    assert_says!(machine.fpgart("csim bench.cpp").error(), "deadlock", "waits to read");
}

#[test]
fn a_bench_also_builds_with_the_hosts_own_compiler() {
    let build = "c++ -std=c++11 -I$XILINX_HLS/include top.cpp bench.cpp -pthread";
    let ran = machine().fpgart(&format!("sdk xilinx -- sh -c '{build} && ./a.out 1000'"));
    assert_eq!(ran.exits(3).stdout, "-1498500\n");
}

#[test]
fn a_thread_that_uses_streams_runs_on_the_engine() {
    let bench = r#"#include <functional>
        #include <thread>
        static void ping(Ints& to, Ints& from, int& last) { for (int i = 0; i < 4; i++) to << last, last = from.read(); }
        int main() {
            hls::stream<int> there, back;
            int last = 1;
            std::thread first(ping, std::ref(there), std::ref(back), std::ref(last));
            std::thread second([&] { triple(there, back, 4 - LOST); });
            first.join(), second.join();
            return last;
        }"#;
    let machine = Machine::pocl().file("bench.cpp", format!("{STAGES}{bench}"));
    machine.fpgart("csim bench.cpp -DLOST=0").exits(81);
    assert_says!(machine.fpgart("csim bench.cpp -DLOST=1").error(), "waits to read main.back");
}

#[test]
fn a_tasks_array_in_a_template_has_each_element_made_once() {
    let bench = "static int made;
        template <class T> struct Counted { Counted() { made++; } };
        template <class T> int make() { thread_local Counted<T> all[3]; thread_local T given[2] = {10, 20}; return made + given[1]; }
        int main() { return make<int>(); }";
    Machine::pocl().file("bench.cpp", bench).fpgart("csim bench.cpp").exits(23);
}

#[test]
fn files_in_c_keep_the_meaning_of_c() {
    let design = "#include <math.h>
        #include <stdlib.h>
        int table[2];
        int sizes(float* restrict x, int at) { return table[at] + sizeof(exp(*x)) + 10 * (abs(*x) == 1); }";
    let in_cpp = r#"extern "C" int sizes(float*, int);
        int main(int count, char**) { float x = -1.5; return sizes(&x, count); }"#;
    let in_c = "#include <stdlib.h>
        main() { float* new = malloc(sizeof *new); *new = -1.5; return sizes(new, 0); }";
    let machine =
        Machine::pocl().file("top.c", design).file("bench.cpp", in_cpp).file("bench.c", in_c);
    assert_eq!(machine.fpgart("csim top.c bench.cpp").exits(18).stderr, "");
    assert_says!(machine.fpgart("csim top.c bench.cpp --check -- 2").error(), "table");
    assert_says!(machine.fpgart("csim top.c bench.c").exits(18).stderr, "bench.c is not valid C++");
}

#[test]
fn a_bench_steps_state_machines_that_fall_behind_each_other() {
    let bench =
        "static void pass_on(Ints& from, Ints& to) { if (!from.empty()) to << from.read(); }
        static void add_pairs(Ints& from, Ints& to) {
            static int state, sum;
            if (state == 2) to << sum, state = sum = 0;
            else if (!from.empty()) sum += from.read(), state++;
        }
        static void both(Ints& in, Ints& out) {
        #pragma HLS INLINE
            static Ints between;
            pass_on(in, between);
            add_pairs(between, out);
        }
        void top(Ints& in, Ints& out) {
        #pragma HLS INTERFACE ap_ctrl_none port=return
        #pragma HLS DATAFLOW
            both(in, out);
        }
        int main() {
            Ints in, out;
            int total = 0;
            for (int i = 0; i < 20; i++) in << i;
            for (int cycle = 0; cycle < 30; cycle++) top(in, out);
            while (!out.empty()) total += out.read();
            return total;
        }";
    let machine = Machine::pocl().file("bench.cpp", format!("{STAGES}{bench}"));
    assert_says!(
        machine.fpgart("csim bench.cpp").exits(190).stderr,
        "between is full at the end of a pass"
    );
}
