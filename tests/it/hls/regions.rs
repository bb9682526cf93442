//! DATAFLOW regions: their processes run together, and in an order that gives the source's result.

use super::{STAGES, bytes, load, outputs};
use crate::support::Machine;

/// Each kernel computes `3 * in + 1`, and would get it wrong or hang if one rule were lost.
const ORDERED: &str = r#"
#define DEEP(n) ((n) * 2)
#define DEPTH DEEP(4)
static void fill(Ints& from, int block[], int n) { for (int i = 0; i < n; i++) from >> block[i]; }
static void drain(int* block, int offset, int* out, int n) { for (int i = 0; i < n; i++) out[i] = block[i] + offset; }
static void add(Ints& from, Ints& to, int term, int n) { for (int i = 0; i < n; i++) to << from.read() + term; }

extern "C" void buffer(const int* in, int* out, int n) {
#pragma HLS dataflow
    Ints s[2];
    int block[100];
    #pragma hls Stream variable = s[1] type=fifo depth = DEPTH + 1
    load(in, s[0], n);
    triple(s[0], s[1], n);
    fill(s[1], block, n);
    drain(block, 1, out, n);
}

static void ask(const int* in, int* out, Ints& request, Ints& reply, int n) {
    for (int i = 0; i < n; i++) { request << in[i]; reply >> out[i]; }
}
static void serve(Ints& request, Ints& reply, int n) {
    for (int item; n;) if (request.read_nb(item)) { reply << 3 * item + 1; n--; }
}
extern "C" void feedback(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    static Ints request, reply;
    ask(in, out, request, reply, n);
    serve(request, reply, n);
}

template <int STAGES> void chain(Ints (&s)[STAGES + 1], int n) {
#pragma HLS INLINE
stages:
    for (int stage = 0; stage < STAGES; stage++) {
#pragma HLS UNROLL
        const int next = stage + 1;
        if (stage == 1) triple(s[stage], s[next], n);
        else add(s[stage], s[next], stage / 2, n);
    }
}
extern "C" void unrolled(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    Ints s[4];
    load(in, s[0], n);
    chain<3>(s, n);
    store(s[3], out, n);
}

static void blocks(Ints& from, int* out, int n) {
    int block[10];
    for (int i = 0; i < n; i += 10) {
#pragma HLS DATAFLOW
        fill(from, block, 10);
        drain(block, 1, out + i, 10);
    }
}
extern "C" void in_loop(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    Ints a, b;
    load(in, a, n);
    triple(a, b, n);
    blocks(b, out, n);
}

static int table[100];
static void keep(Ints& from, int n) { fill(from, table, n); }
static void give(int* out, int n) { drain(table, 1, out, n); }
extern "C" void global(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    Ints a, b;
    load(in, a, n);
    triple(a, b, n);
    keep(b, n);
    give(out, n);
}

extern "C" void alias(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    Ints a, b;
    int block[101];
    int* rest = block + 1;
    auto finish = [&] { drain(&block[1], 1, out, n); };
    load(in, a, n);
    triple(a, b, n);
    fill(b, rest, n);
    finish();
}

struct Engine {
    Ints a, b;
    int block[100];
    void keep(int n) { fill(b, block, n); }
    void give(int* out, int n) { drain(block, 1, out, n); }
    void run(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
        load(in, a, n);
        triple(a, b, n);
        keep(n);
        give(out, n);
    }
};
extern "C" void members(const int* in, int* out, int n) { Engine().run(in, out, n); }

static int relay(Ints& from, Ints& to, int n) { return triple(from, to, n), 1; }
extern "C" void result(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    Ints a, b;
    int block[100];
    load(in, a, n);
    int offset = relay(a, b, n);
    fill(b, block, n);
    drain(block, offset, out, n);
}

extern "C" void in_place(const int* in, int* out, int n) {
    for (int i = 0; i < n; i++) out[i] = in[i];
    {
#pragma HLS DATAFLOW
        Ints a, b, c;
        load(out, a, n);
        triple(a, b, n);
        add(b, c, 1, n);
        store(c, out, n);
    }
}

static void scale(Ints& from, Ints& to, int* factors, int at, int n) { for (int i = 0; i < n; i++) to << from.read() * factors[at] + at; }
static void set(int factors[2]) { factors[0] = 3, factors[1] = 1; }
extern "C" void two_readers(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    Ints a, b, c;
    int factors[2];
    set(factors);
    load(in, a, n);
    scale(a, b, factors, 0, n);
    scale(b, c, factors, 1, n);
    store(c, out, n);
}

extern "C" void two_writers(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    Ints a, b;
    load(in, a, n / 2);
    load(in + n / 2, a, n - n / 2);
    triple(a, b, n);
    for (int i = 0; i < n; i++) out[i] = b.read() + 1;
}

static void half_way(Ints& from, Ints& to, int n) {
#pragma HLS DATAFLOW
    static hls::stream<int> inner;
    add(from, inner, 0, n);
    add(inner, to, 0, n);
}
extern "C" void twice(const int* in, int* out, int n) {
#pragma HLS DATAFLOW
    Ints s[5];
    load(in, s[0], n);
    half_way(s[0], s[1], n);
    triple(s[1], s[2], n);
    half_way(s[2], s[3], n);
    add(s[3], s[4], 1, n);
    store(s[4], out, n);
    if (n) return;
}

static void pass(Ints& from, Ints& to, int n) { triple(from, to, n); }
static void pass(int term, Ints& from, Ints& to, int n) { add(from, to, term, n); }
static void pass(const int* from, Ints& to, int n) { load(from, to, n); }
static void pass(Ints& from, int* to, int n) { store(from, to, n); }
namespace up { template <int N> void hand(Ints& from, Ints& to, int n) { add(from, to, N, n); } }
namespace down { template <int N> void hand(Ints& to, Ints& from, int n) { add(from, to, N, n); } }
extern "C" void overloaded(const int* in, int* out, int n) {
#pragma HLS if (sizeof(int) > 1) DATAFLOW
    Ints a, b, c, d, e;
    pass(in, a, n);
    pass(a, b, n);
    pass(1, b, c, n);
    up::hand<2>(c, d, n);
    down::hand<-2>(e, d, n);
    pass(e, out, n);
}
"#;

on_stacks!([Pocl] fn processes_give_the_sources_result_on_any_schedule(_) {
    let design = load(&format!("{STAGES}{ORDERED}"))?;
    let (dataflow, expected) = (design.dataflow().unwrap(), Vec::from_iter((0..100).map(|it| 3 * it + 1)));
    assert_eq!(design.description().kernels.len(), 13);
    for seed in 0..4 {
        for kernel in &design.description().kernels {
            assert_eq!(outputs(&design, &kernel.name, 100)?, expected, "{} with seed {seed}", kernel.name);
        }
        dataflow.set_seed(seed)?;
    }
    let channels = dataflow.channels()?;
    let deeper = channels.iter().filter(|it| it.depth != 2).map(|it| (&*it.name, it.depth));
    assert_eq!(Vec::from_iter(deeper), [("buffer.s[1]", 9)]);
});

const RUN: &str = "in=in.bin out=out.bin:50 n=50";

fn machine(source: &str) -> Machine {
    Machine::pocl().file("k.cpp", format!("{STAGES}{source}")).file("in.bin", bytes(0..50))
}

#[test]
fn a_deadlock_names_its_streams_and_lines_and_deepening_finds_the_depth() {
    let machine = machine(
        "static void split(Ints& from, Ints& items, Ints& sum, int n) {
            int total = 0;
            for (int i = 0; i < n; i++) { const int item = from.read(); items << item; total += item; }
            sum << total;
        }
        static void join(Ints& items, Ints& sum, int* out, int n) {
            const int total = sum.read();
            for (int i = 0; i < n; i++) out[i] = total - items.read();
        }
        void bypass(const int* in, int* out, int n) {
        #pragma HLS DATAFLOW
            hls::stream<int, 4> items;
            Ints first, sum;
            load(in, first, n);
            split(first, items, sum, n);
            join(items, sum, out, n);
        }
        static void both(const int* in, Ints& to, int* block, int n) { for (int i = 0; i < n; i++) to << (block[i] = in[i]); }
        static void add(Ints& from, int* block, int* out, int n) { for (int i = 0; i < n; i++) out[i] = from.read() + block[i]; }
        void ping_pong(const int* in, int* out, int n) {
        #pragma HLS DATAFLOW
            Ints items;
            int block[50];
            both(in, items, block, n);
            add(items, block, out, n);
        }
        static int shared[50];
        static void first(const int* in, Ints& to, int n) { both(in, to, shared, n); }
        static void second(Ints& from, int* out, int n) { for (int i = 0; i < n; i++) out[i] = from.read() + shared[n - 1 - i]; }
        void unsure(const int* in, int* out, int n) {
        #pragma HLS DATAFLOW
            Ints items;
        #pragma HLS STREAM variable=item depth=64
            first(in, items, n);
            second(items, out, n);
        }",
    );
    assert_says!(
        machine.fpgart(&format!("run k bypass {RUN}")).error(),
        "kernel bypass.split waits to write bypass.items at ./k.cpp:8, which is full (4 of 4)",
        "kernel bypass.join waits to read bypass.sum at ./k.cpp:12, which is empty (0 of 2)",
        "k.cpp:38: the STREAM pragma for `item` has no effect",
        "--deepen"
    );
    let report = machine.fpgart(&format!("run k bypass {RUN} --deepen")).output();
    let needs = Vec::from_iter(report.lines().filter(|line| line.contains("needed")));
    assert_eq!(needs, ["channel bypass.items needed a depth of 50, and declares 4"]);
    assert_eq!(machine.read("out.bin"), bytes((0..50).map(|it| 1225 - it)));

    // The reader of a ping-pong buffer does not start until its writer ends, on the board too.
    let error = machine.fpgart(&format!("run k ping_pong {RUN}")).error();
    assert_says!(error, "kernel ping_pong.add waits for ping_pong.both to end, as both use block");

    let ran = machine.fpgart(&format!("run k unsure {RUN}")).exits(0);
    assert_says!(
        ran.stderr,
        "unsure.first and unsure.second both use shared, and cannot be ordered"
    );
    assert_eq!(machine.read("out.bin"), bytes([49; 50]));
}

on_stacks!([Pocl] fn tasks_blocks_and_channels_with_several_ports_work(_) {
    let source = r#"
        #include <hls_np_channel.h>
        #include <hls_task.h>
        static void count(Ints& from, Ints& to) {
            hls_thread_local int seen = 0;
            to << from.read() + 1000 * seen++;
        }
        void round_robin(const int* in, int* out, int n) {
        #pragma HLS DATAFLOW
            hls_thread_local hls::split::round_robin<int, 4> split;
            hls_thread_local hls::merge::round_robin<int, 4> merge;
            hls_thread_local hls::task workers[4];
            load(in, split.in, n);
            for (int i = 0; i < 4; i++) {
        #pragma HLS UNROLL
                workers[i](count, split.out[i], merge.in[i]);
            }
            store(merge.out, out, n);
        }
        static void twice(Ints& from, Ints& to) { to << 2 * from.read(); }
        void balanced(const int* in, int* out, int n) {
        #pragma HLS DATAFLOW
            hls_thread_local hls::split::load_balance<int, 2> split;
            hls_thread_local hls::merge::load_balance<int, 2> merge;
            hls_thread_local hls::task one(twice, split.out[0], merge.in[0]), other(twice, split.out[1], merge.in[1]);
            load(in, split.in, n);
            store(merge.out, out, n);
        }
        typedef int Block[10];
        static void gather(const int* in, hls::stream_of_blocks<Block>& to, int n) {
            for (int i = 0; i < n; i += 10) {
                hls::write_lock<Block> block(to);
                for (int j = 0; j < 10; j++) block[j] = in[i + j];
            }
        }
        static void reverse(hls::stream_of_blocks<Block>& from, int* out, int n) {
            for (int i = 0; i < n; i += 10) {
                hls::read_lock<Block> block(from);
                for (int j = 0; j < 10; j++) out[i + j] = block[9 - j];
            }
        }
        void blocks(const int* in, int* out, int n) {
        #pragma HLS DATAFLOW
            hls::stream_of_blocks<Block, 3> tiles;
            gather(in, tiles, n);
            reverse(tiles, out, n);
        }"#;
    let design = load(&format!("{STAGES}{source}"))?;
    // Each task has its own count, which outlives a launch.
    for earlier in [0, 10] {
        assert_eq!(outputs(&design, "round_robin", 40)?, Vec::from_iter((0..40).map(|it| it + 1000 * (earlier + it / 4))));
    }
    let mut balanced = outputs(&design, "balanced", 40)?;
    balanced.sort();
    assert_eq!(balanced, Vec::from_iter((0..40).map(|it| 2 * it)));
    assert_eq!(outputs(&design, "blocks", 100)?, Vec::from_iter((0..100).map(|it| it / 10 * 10 + 9 - it % 10)));
    let tiles = design.dataflow().unwrap().channels()?.into_iter().filter(|it| it.name.starts_with("blocks.tiles"));
    assert_eq!(tiles.map(|it| it.peak_fill).max(), Some(3));
});

#[test]
fn code_for_simulation_at_the_end_of_a_region_sees_what_the_processes_have_left() {
    let bench = "static void deal(Ints* to) { for (int i = 0; i < 9; i++) to[i % 2] << i; }
        static void take(Ints* from, int& sum) { for (int i = 0; i < 8; i++) sum += from[i % 2].read(); }
        void top(int& sum, int& left) {
        #pragma HLS DATAFLOW
            Ints lanes[2];
            deal(lanes);
        #ifndef __SYNTHESIS__
            for (int once = 0; once < 1; once++) take(lanes, sum);
        #else
            take(lanes, sum);
        #endif
        #if !defined(__SYNTHESIS__) // Only 8 should be left.
            for (int lane = 0; lane < 2; lane++) while (!lanes[lane].empty()) left += lanes[lane].read();
        #endif
        }
        int main() { int sum = 0, left = 0; top(sum, left); printf(\"%d %d\", sum, left); }";
    let machine = Machine::pocl().file("bench.cpp", format!("{STAGES}{bench}"));
    let ran = machine.fpgart("csim bench.cpp").exits(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("28 8", ""));
}

#[test]
fn a_depth_is_read_from_each_form_and_place_of_its_pragma() {
    let source = "#define WIDE 0
        void k(const int* in, int* out, int n) {
        #pragma HLS DATAFLOW
        Ints quoted, chosen, late;
        #pragma HLS STREAM variable=\"quoted\" depth=\"5\"
        #pragma HLS if (WIDE) STREAM variable=chosen depth=99
        #pragma HLS if (!WIDE) STREAM variable=chosen depth=6
        load(in, quoted, n); triple(quoted, chosen, n); triple(chosen, late, n); store(late, out, n);
        #pragma HLS STREAM variable=late depth=7
        }";
    let machine =
        Machine::pocl().file("k.cpp", format!("{STAGES}{source}")).file("in.bin", bytes(0..1));
    let ran = machine.fpgart("run k k in=in.bin out=out.bin:1 n=1 --channels").exits(0);
    let depth = |name: &str| {
        let row = ran.stdout.lines().find(|line| line.trim_start().starts_with(name))?;
        row.split_whitespace().nth(3)
    };
    assert_eq!(["k.quoted", "k.chosen", "k.late"].map(depth), ["5", "6", "7"].map(Some));
    assert_eq!(ran.stderr, "");
}
