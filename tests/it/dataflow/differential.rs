//! The same designs on the fallback and on Intel's emulator.

use std::fmt::Write;

use fpgart::{Design, DesignSpec, Device};
use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::{RngAlgorithm, TestRng};

fn on_both(
    source: &str,
    run: impl Fn(&Design) -> anyhow::Result<Vec<u32>>,
) -> anyhow::Result<Vec<u32>> {
    let source = format!("#pragma OPENCL EXTENSION cl_intel_channels : enable\n{source}");
    let [ours, intels] = ["fallback", "intel"]
        .map(|device| run(&Device::open(device)?.load(DesignSpec::source(&source))?));
    let ours = ours?;
    assert_eq!(ours, intels?, "{source}");
    Ok(ours)
}

on_stacks!([Emulator] fn work_items_use_a_channel_in_the_same_order(_) {
    for (body, each) in [
        ("for (int i = 0; i < n; i++) PUT(i);", 2),
        ("PUT(0); PUT(1);", 2),
        ("PUT(0); barrier(CLK_LOCAL_MEM_FENCE); PUT(1);", 2),
        ("int i = 0; do PUT(i); while (++i < n);", 2),
        ("for (int i = 0; i < n; i++) { PUT(2 * i); PUT(2 * i + 1); }", 4),
        ("for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) PUT(2 * i + j);", 4),
        ("for (int i = 0; i < n; i++) helper(i);", 2),
        ("PUT(7); for (int i = 0; i < n; i++) PUT(i); PUT(9);", 4),
        ("for (int i = 0; i < n; i++) { PUT(8); for (int j = 0; j < n; j++) PUT(j); PUT(9); }", 8),
        ("int i = 0; while (1) { PUT(i); if (++i == n) break; } PUT(9);", 3),
        ("_Pragma(\"unroll\") for (int i = 0; i < 2; i++) PUT(i);", 2),
        ("for (int i = 0; i < 2; i++) PUT(i);", 2),
        ("\n#define TWO 2\n#pragma unroll TWO // passes\nfor (int i = 0; i < 4; i++) PUT(i);", 4),
        ("\n#pragma unroll\nfor (int i = 0; i < n; i++) PUT(i);", 2),
    ] {
        let source = format!("
            #define PUT(pass) write_channel_intel(c, 1000 * get_global_id(1) + 100 * get_global_id(0) + (pass))
            channel uint c __attribute__((depth(256)));
            void helper(int pass) {{ PUT(pass); }}
            kernel void send(int n) {{ {body} }}
            kernel void collect(global uint* out, int n) {{ for (int i = 0; i < n; i++) out[i] = read_channel_intel(c); }}");
        let order = on_both(&source, |design| {
            let mut out = vec![0; 8 * each];
            design.kernel("send")?.global_size([2, 4]).local_size([2, 2]).run((2,))?;
            design.kernel("collect")?.run((&mut out, 8 * each as i32))?;
            Ok(out)
        });
        assert!(order?.contains(&3100));
    }
});

/// Stages in a row, each of which reads some earlier ones. Every channel carries one item a round.
fn random_graph(random: &mut impl Rng, stages: usize) -> String {
    let mut edges: Vec<(usize, usize)> =
        (1..stages).map(|to| (random.random_range(0..to), to)).collect();
    edges.extend((0..stages - 1).map(|from| (from, random.random_range(from + 1..stages))));
    let (mut source, mut lanes) = (String::new(), Vec::new());
    for edge in 0..edges.len() {
        lanes.push(["", "2", "4"][random.random_range(0..3)]);
        let depth = [0, 1, 3, 16, 100][random.random_range(0..5)];
        writeln!(source, "channel uint{} c{edge} __attribute__((depth({depth})));", lanes[edge])
            .unwrap();
    }
    for stage in 0..stages {
        let mut step = if stage == 0 { "x = i;".to_owned() } else { String::new() };
        // Taking a stage's channels in the order of their other ends rules out a deadlock.
        let mut own: Vec<_> = edges
            .iter()
            .enumerate()
            .filter(|(_, (from, to))| stage == *from || stage == *to)
            .collect();
        own.sort_by_key(|(edge, (from, to))| (*to, *from, *edge));
        for (edge, &(from, _)) in own {
            let (lane, factor) =
                (if lanes[edge].is_empty() { "" } else { ".y" }, random.random_range(2..99));
            step += &match (from == stage, random.random_bool(0.25)) {
                (true, false) => {
                    format!("write_channel_intel(c{edge}, (uint{})(x + {factor}));", lanes[edge])
                }
                (true, true) => format!(
                    "while (!write_channel_nb_intel(c{edge}, (uint{})(x ^ {factor})));",
                    lanes[edge]
                ),
                (false, false) => format!("x = x * {factor} + read_channel_intel(c{edge}){lane};"),
                (false, true) => format!(
                    "{{ bool ok; uint y; do y = read_channel_nb_intel(c{edge}, &ok){lane}; while (!ok); x += y; }}"
                ),
            };
        }
        let (head, end) = if stage == stages - 1 {
            ("global uint* out, int n", "out[i] = x;")
        } else {
            ("int n", "")
        };
        writeln!(source, "kernel void stage{stage}({head}) {{ uint x = 1; for (int i = 0; i < n; i++) {{ {step} {end} }} }}").unwrap();
    }
    source
}

on_stacks!([Emulator] where |machine| machine.set("CL_CONFIG_CPU_TBB_NUM_WORKERS", "16"); fn random_graphs_give_the_same_results(_) {
    const ROUNDS: i32 = 12;
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[4; 32]);
    for graph in 0..8 {
        let stages = 2 + graph % 4;
        let out = on_both(&random_graph(&mut random, stages), |design| {
            design.dataflow().filter(|_| graph >= 4).map_or(Ok(()), |dataflow| dataflow.set_seed(graph as u64))?;
            let mut out = vec![0; ROUNDS as usize];
            let mut group = design.device().group();
            for stage in 0..stages - 1 {
                group.add(&design.kernel(&format!("stage{stage}"))?, (ROUNDS,))?;
            }
            group.add(&design.kernel(&format!("stage{}", stages - 1))?, (&mut out, ROUNDS))?;
            group.run()?;
            Ok(out)
        })?;
        assert!(out.windows(2).any(|pair| pair[0] != pair[1]));
    }
});
