//! Designs that compute run on several threads, with the results and the reports of one.

use crate::support::Machine;

const IN_PARTS: &str = "parts on";
/// Two branches of unequal work, with a shallow channel in one and feedback round both.
const BRANCHES: &str = "
    channel uint left[3] __attribute__((depth(DEPTH))), right[2] __attribute__((depth(DEPTH)));
    channel uint shallow, credits __attribute__((depth(64)));
    uint churn(uint x, int passes) { for (int i = 0; i < passes; i++) x = (x ^ x >> 13) * 1664525 + i; return x; }
    kernel void feed(global const uint* in, int n) {
        for (int i = 0; i < n; i++) {
            const uint credit = i >= 64 ? read_channel_intel(credits) : 0;
            write_channel_intel(left[0], churn(in[0] + i + credit, 5000));
            if (i != SKIPPED) write_channel_intel(right[0], i);
        }
    }
    __attribute__((autorun, num_compute_units(2))) kernel void stage(void) {
        for (uint sum = 0;;) {
            sum += churn(read_channel_intel(left[get_compute_id(0)]), 5000);
            write_channel_intel(left[get_compute_id(0) + 1], sum);
        }
    }
    __attribute__((autorun)) kernel void before(void) { write_channel_intel(shallow, churn(read_channel_intel(right[0]), 900)); }
    __attribute__((autorun)) kernel void after(void) { write_channel_intel(right[1], read_channel_intel(shallow) + 1); }
    kernel void drain(global const uint* in, global uint* out, int n) {
        for (int i = 0; i < n; i++) {
            out[i] = churn(read_channel_intel(left[2]), 5000) ^ read_channel_intel(right[1]) / (i == FAULTY ? in[1] : 1);
            write_channel_intel(credits, out[i]);
        }
    }";

fn churn(x: u32, passes: u32) -> u32 {
    (0..passes).fold(x, |x, i| (x ^ x >> 13).wrapping_mul(1_664_525).wrapping_add(i))
}

fn machine(source: &str, threads: u32) -> Machine {
    let machine = Machine::pocl().file("k.cl", source).file("in.bin", [7, 0, 0, 0, 0, 0, 0, 0]);
    machine.set("FPGART_THREADS", threads.to_string())
}

fn line(depth: u32, skipped: i32, faulty: i32) -> String {
    format!(
        "-vv run k.cl -DDEPTH={depth} -DSKIPPED={skipped} -DFAULTY={faulty} \
         feed in=in.bin n=2000 drain in=in.bin out=out.bin:2000 n=2000"
    )
}

#[test]
fn the_results_are_those_of_one_thread() {
    let (mut expected, mut sums) = (Vec::<u32>::new(), [0_u32; 2]);
    for i in 0..2000_u32 {
        let credit = i.checked_sub(64).map_or(0, |earlier| expected[earlier as usize]);
        let left = sums.iter_mut().fold(churn(credit.wrapping_add(7 + i), 5000), |item, sum| {
            *sum = sum.wrapping_add(churn(item, 5000));
            *sum
        });
        expected.push(churn(left, 5000) ^ churn(i, 900).wrapping_add(1));
    }
    for (depth, threads) in [(1, 1), (1, 2), (1, 5), (300, 2), (300, 5)] {
        let machine = machine(BRANCHES, threads);
        let ran = machine.fpgart(&line(depth, -1, -1)).exits(0);
        assert_eq!(ran.stderr.contains(IN_PARTS), threads > 1, "{}", ran.stderr);
        assert!(
            machine.read("out.bin") == bytemuck::cast_slice::<_, u8>(&expected),
            "{depth} {threads}"
        );
    }
}

#[test]
fn deadlocks_and_faults_are_those_of_one_thread() {
    for (line, start) in [(line(8, 1500, -1), "deadlock:"), (line(8, -1, 1500), "divides by zero")]
    {
        let [one, three] = [1, 3].map(|threads| {
            let stderr = machine(BRANCHES, threads).fpgart(&line).exits(1).stderr;
            assert_eq!(stderr.contains(IN_PARTS), threads > 1);
            stderr[stderr.rfind(start).expect(&stderr)..].to_owned()
        });
        assert_eq!(one, three);
    }
}

#[test]
fn a_design_whose_results_may_depend_on_the_schedule_keeps_to_one_thread() {
    let polled = "({ bool has = false; uint it; while (!has) it = read_channel_nb_intel(shallow, &has); it; })";
    let polls = BRANCHES.replace("read_channel_intel(shallow)", polled);
    let prints = BRANCHES.replace("out[i] = ", "if (!i) printf(\"first\"); out[i] = ");
    for source in [polls, prints] {
        let ran = machine(&source, 2).fpgart(&line(8, -1, -1)).exits(0);
        assert!(!ran.stderr.contains(IN_PARTS));
    }
    let ran = machine(BRANCHES, 2).fpgart(&(line(8, -1, -1) + " --channels")).exits(0);
    assert!(!ran.stderr.contains(IN_PARTS));
}

/// Every third group writes nothing.
const GROUPS: &str = "
    channel uint sums;
    __attribute__((reqd_work_group_size(4, 1, 1))) kernel void feed(global const uint* in, int n) {
        local uint shared[4];
        const uint group = get_group_id(0), own = get_local_id(0);
        uint x = in[0] + get_global_id(0);
        for (int i = 0; i < 5000; i++) x = (x ^ x >> 13) * 1664525 + i;
        shared[own] = x / (group == FAULTY ? in[1] : 1);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (group % 3) write_channel_intel(sums, shared[3 - own]);
    }
    kernel void drain(global uint* out, int n) { for (int i = 0; i < n; i++) out[i] = read_channel_intel(sums); }";

#[test]
fn groups_that_run_ahead_write_in_their_order() {
    let line = |faulty: i32| {
        format!(
            "-vv run k.cl -DFAULTY={faulty} feed in=in.bin n=0 --global 3600 drain out=out.bin:2400 n=2400"
        )
    };
    let items = (0..3600).filter(|item| item / 4 % 3 != 0);
    let expected = Vec::from_iter(items.map(|item| churn(7 + (item ^ 3), 5000)));
    let machine = machine(GROUPS, 3);
    assert_says!(machine.fpgart(&line(-9)).exits(0).stderr, IN_PARTS);
    assert!(machine.read("out.bin") == bytemuck::cast_slice::<_, u8>(&expected));
    assert_says!(machine.fpgart(&line(700)).exits(1).stderr, "divides by zero");
}
