use std::collections::BTreeSet;
use std::time::Duration;

use super::{PIPELINE, collected, load};

on_stacks!([Pocl] fn autorun_copies_restart_and_keep_their_state(_) {
    let design = load("
        channel int link[2][3], total;
        int column(void) { return get_compute_id(1); }
        __attribute__((max_global_work_dim(0), autorun, num_compute_units(2, 2)))
        kernel void restarts(void) {
            int fresh = 0;
            fresh += read_channel_intel(link[get_compute_id(0)][column()]);
            write_channel_intel(link[get_compute_id(0)][column() + 1], fresh + 10 * get_compute_id(0) + 1);
        }
        __attribute__((reqd_work_group_size(2, 1, 1), autorun))
        kernel void sums(void) {
            local int sum;
            if (get_local_id(0) == 0) sum = 0;
            while (1) {
                int item = read_channel_intel(link[get_local_id(0)][2]);
                sum += item;
                barrier(CLK_LOCAL_MEM_FENCE);
                if (get_local_id(0) == 1) write_channel_intel(total, sum);
            }
        }
        kernel void collect(global int* out) {
            write_channel_intel(link[0][0], 100);
            write_channel_intel(link[1][0], 1000);
            *out = read_channel_intel(total);
        }")?;
    assert_eq!([collected(&design, &[], 1)?, collected(&design, &[], 1)?], [[1124], [2248]]);
});

on_stacks!([Pocl] fn a_function_that_never_returns_still_runs(_) {
    let design = load("
        channel int ticks;
        __attribute__((noinline)) void count(void) { for (int now = 0;; now++) write_channel_intel(ticks, now); }
        __attribute__((autorun)) kernel void clock(void) { count(); }
        kernel void collect(global int* out) { for (int i = 0; i < 3; i++) out[i] = read_channel_intel(ticks); }")?;
    assert_eq!(collected(&design, &[], 3)?, [0, 1, 2]);
});

fn processor_ticks() -> u64 {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    stat.rsplit(')')
        .next()
        .unwrap()
        .split(' ')
        .skip(12)
        .take(2)
        .map(|ticks| ticks.parse::<u64>().unwrap())
        .sum()
}

on_stacks!([Pocl] fn idle_autorun_kernels_burn_no_processor_time(_) {
    let design = load("
        channel int in[2], out, clock;
        __attribute__((autorun)) kernel void arbiter(void) {
            for (int turn = 0;; turn = (turn + 1) % 2) {
                bool valid;
                int item = read_channel_nb_intel(in[turn], &valid);
                if (valid) write_channel_intel(out, item);
            }
        }
        __attribute__((autorun)) kernel void counter(void) { for (int now = 0;; now++) write_channel_nb_intel(clock, now); }
        __attribute__((autorun)) kernel void spinner(void) { while (1) {} }
        kernel void collect(global int* result) { write_channel_intel(in[1], 5); *result = read_channel_intel(out); }")?;
    assert_eq!(collected(&design, &[], 1)?, [5]);
    let before = processor_ticks();
    std::thread::sleep(Duration::from_secs(1));
    assert!(processor_ticks() - before <= 5);
    assert_eq!(collected(&design, &[], 1)?, [5]);
});

const RACE: &str = "
    channel int a __attribute__((depth(4))), b __attribute__((depth(4)));
    kernel void left(void) { for (int i = 0; i < 20; i++) write_channel_intel(a, i); }
    kernel void right(void) { for (int i = 0; i < 20; i++) write_channel_intel(b, 100 + i); }
    kernel void collect(global int* out) {
        for (int n = 0; n < 40;) {
            bool valid;
            out[n] = read_channel_nb_intel(a, &valid);
            if (!valid) out[n] = read_channel_nb_intel(b, &valid);
            n += valid;
        }
    }";

on_stacks!([Pocl] fn a_run_repeats_and_a_seed_varies_it(_) {
    let run = |seed: Option<u64>, pause: u64| -> anyhow::Result<_> {
        let design = load(RACE)?;
        let dataflow = design.dataflow().unwrap();
        seed.map_or(Ok(()), |seed| dataflow.set_seed(seed))?;
        let out = design.device().buffer::<i32>(40)?;
        let mut group = design.device().group();
        if seed.is_some() {
            group.add(&design.kernel("left")?, ())?.add(&design.kernel("right")?, ())?;
        } else {
            design.kernel("left")?.launch(())?.detach();
            std::thread::sleep(Duration::from_millis(pause));
            design.kernel("right")?.launch(())?.detach();
        }
        group.add(&design.kernel("collect")?, (&out,))?;
        group.run()?;
        design.device().finish()?;
        Ok((out.to_vec()?, format!("{:?}", dataflow.channels()?)))
    };
    assert_eq!(run(None, 0)?, run(None, 30)?);
    assert_eq!(run(Some(7), 0)?, run(Some(7), 0)?);
    let orders: BTreeSet<Vec<i32>> = (0..4).map(|seed| Ok(run(Some(seed), 0)?.0)).collect::<anyhow::Result<_>>()?;
    assert!(orders.len() > 1);
    for mut order in orders {
        order.sort();
        assert_eq!(order, Vec::from_iter((0..20).chain(100..120)));
    }
});

on_stacks!([Pocl] fn channels_report_their_items_fill_and_stalls(_) {
    let design = load(PIPELINE)?;
    design.kernel("produce")?.run((&[1; 100], 100))?;
    design.kernel("consume")?.run((&mut [0; 90], 90))?;
    let channels = design.dataflow().unwrap().channels()?;
    let ends: Vec<_> = channels.iter().map(|one| (&*one.name, one.writer.as_deref(), one.reader.as_deref())).collect();
    assert_eq!(ends[..2], [("raw", Some("produce"), Some("triple")), ("tripled", Some("triple"), Some("consume"))]);
    let counts: Vec<_> = channels.iter().map(|one| [one.moved, one.fill, one.peak_fill, one.write_stalls]).collect();
    assert_eq!(counts, [[100, 0, 64, 1], [100, 10, 64, 1], [0; 4]]);
});

on_stacks!([Pocl] fn a_token_publishes_the_stores_before_it(_) {
    let design = load("
        channel int ready, taken;
        kernel void fill(global int* restrict shared) {
            for (int i = 1; i <= 50; i++) { *shared = i; write_channel_intel(ready, 0); read_channel_intel(taken); }
        }
        kernel void add(global const int* restrict shared, global int* restrict sum) {
            for (int i = 0; i < 50; i++) { read_channel_intel(ready); *sum += *shared; write_channel_intel(taken, 0); }
        }")?;
    let (shared, mut sum) = (design.device().buffer::<i32>(1)?, [0]);
    let mut group = design.device().group();
    group.add(&design.kernel("fill")?, (&shared,))?.add(&design.kernel("add")?, (&shared, &mut sum))?;
    group.run()?;
    assert_eq!(sum, [1275]);
});

on_stacks!([Pocl] fn dropped_designs_leave_no_threads(_) {
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let _keeps_pocl = load("kernel void k(void) {}")?;
    let before = threads();
    for _ in 0..5 {
        load(PIPELINE)?.kernel("tick")?.run(())?;
    }
    let has_settled = (0..500).any(|_| threads() <= before || { std::thread::sleep(Duration::from_millis(10)); false });
    assert!(has_settled, "{} threads, after {before}", threads());
});

// Intel's emulator breaks its own promise here, and finishes one work-item first.
on_stacks!([Pocl] fn a_loop_around_an_unrolled_one_keeps_the_promised_order(_) {
    let design = load("
        channel int c __attribute__((depth(8)));
        kernel void send(void) {
            for (int pass = 0; pass < 2; pass++)
                #pragma unroll
                for (int i = 0; i < 2; i++) write_channel_intel(c, 100 * get_global_id(0) + 10 * pass + i);
        }
        kernel void collect(global int* out) { for (int i = 0; i < 8; i++) out[i] = read_channel_intel(c); }")?;
    design.kernel("send")?.global_size(2).run(())?;
    assert_eq!(collected(&design, &[], 8)?, [0, 1, 100, 101, 10, 11, 110, 111]);
});

on_stacks!([Pocl] fn a_group_gives_one_result_though_a_kernel_counts_its_polls(_) {
    let source = "channel int left __attribute__((depth(2))), right __attribute__((depth(7)));
        kernel void up(global int* n) { for (int i = 0; i < *n; i++) write_channel_intel(left, i); }
        kernel void down(global int* n) { for (int i = *n; i > 0; i--) write_channel_intel(right, i); }
        kernel void collect(global uint* out, int items) {
            uint hash = 0, polls = 0;
            for (bool has; items > 0; polls++) {
                int item = polls % 2 ? read_channel_nb_intel(left, &has) : read_channel_nb_intel(right, &has);
                if (has) hash = 33 * hash + item, items--;
            }
            out[0] = hash, out[1] = polls;
        }";
    let run = |_| -> anyhow::Result<[u32; 2]> {
        let (design, mut out, n) = (load(source)?, [0; 2], [30_000]);
        let mut group = design.device().group();
        group.add(&design.kernel("collect")?, (&mut out, 2 * n[0]))?;
        group.add(&design.kernel("up")?, (&n,))?.add(&design.kernel("down")?, (&n,))?;
        group.run()?;
        Ok(out)
    };
    let results: BTreeSet<_> = (0..30).map(run).collect::<anyhow::Result<_>>()?;
    assert_eq!(results.len(), 1, "{results:?}");
});
