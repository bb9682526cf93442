//! Designs that count on an FPGA's memory, or watch the host's.

use super::{collected, load};
use crate::support::error_of;

on_stacks!([Pocl] fn a_large_local_array_needs_no_channel(_) {
    let design = load("kernel void collect(global int* out) {
        local int image[4096][4096];
        for (int i = 0; i < 4096; i++) image[i][i ^ *out] = i;
        *out = image[4095][4095];
    }")?;
    assert_eq!(collected(&design, &[], 1)?, [4095]);
});

on_stacks!([Pocl] fn every_item_of_an_ndrange_can_have_a_large_private_array(_) {
    let source = "kernel void fill(global int* x, int step) {
        int id = get_global_id(0), table[1 << 18];
        for (int i = 0; i < 1 << 18; i += step) table[i] = i + id;
        x[id] = table[x[id]];
    }";
    // The second comes from the cache.
    for _ in 0..2 {
        let mut x = vec![1 << 16; 8192];
        load(source)?.kernel("fill")?.global_size(8192).run((&mut x, 1 << 16))?;
        assert_eq!(x[8191], (1 << 16) + 8191);
    }
});

on_stacks!([Pocl] fn a_kernel_that_waits_for_a_flag_sees_it_and_ends(_) {
    for wait in [
        "for (int n = 0; !*stop; n++);",
        "while (!*stop) { bool valid; read_channel_nb_intel(never, &valid); }",
    ] {
        let design = load(&format!("
            typedef volatile int flag;
            channel int never;
            kernel void watch(global flag* stop) {{ {wait} }}
            kernel void raise(global int* stop) {{ uint x = 1; while ((x *= 5) << 6 != 1 << 6); *stop = 1; }}"))?;
        let (stop, mut group) = (design.device().buffer::<i32>(1)?, design.device().group());
        group.add(&design.kernel("watch")?, (&stop,))?.add(&design.kernel("raise")?, (&stop,))?;
        group.run()?;
        assert_eq!(stop.to_vec()?, [1]);
    }
});

on_stacks!([Pocl] fn polling_is_no_deadlock_while_anything_changes(_) {
    let design = load("
        channel int never;
        pipe int p __attribute__((xcl_reqd_pipe_depth(2)));
        kernel void counts(global int* out) {
            local int is_over;
            for (int time = 0;; time++) {
                bool valid;
                if (get_local_id(0) == 0) { read_channel_nb_intel(never, &valid); time = 0; }
                else is_over = time == 100000;
                barrier(CLK_LOCAL_MEM_FENCE);
                if (is_over) break;
            }
            *out = 1;
        }
        kernel void send(void) {
            for (int i = 0; i < 4; i++) {
                while (get_pipe_num_packets(p) == get_pipe_max_packets(p));
                write_pipe(p, &i);
            }
        }
        kernel void collect(global int* out) {
            uint x = 1;
            while ((x *= 5) << 4 != 1 << 4);
            for (int i = 0; i < 4; i++) read_pipe_block(p, out + i);
        }")?;
    let (mut over, mut items, mut group) = ([0], [0; 4], design.device().group());
    group.add(&design.kernel("counts")?.global_size(2), (&mut over,))?;
    group.add(&design.kernel("send")?, ())?.add(&design.kernel("collect")?, (&mut items,))?;
    let launch = group.launch()?;
    design.dataflow().unwrap().seal()?;
    launch.wait()?;
    assert_eq!((over, items), ([1], [0, 1, 2, 3]));
});

on_stacks!([Pocl] fn a_name_that_starts_like_an_atomic_hides_no_deadlock(_) {
    let design = load("channel int never; kernel void collect(global int* atoms) {
        for (bool valid = false; !valid;) *atoms = read_channel_nb_intel(never, &valid);
    }")?;
    assert_says!(error_of(collected(&design, &[], 1).map_err(|error| format!("{error:#}"))), "deadlock");
});

on_stacks!([Pocl] fn autorun_kernels_empty_their_channels_after_the_last_launch(_) {
    let design = load(r#"
        channel uint in __attribute__((depth(64))), out __attribute__((io("out")));
        __attribute__((autorun)) kernel void slow(void) {
            uint x = read_channel_intel(in), rounds = 0;
            while (rounds++ < 100000) x = x * x + rounds;
            write_channel_intel(out, x);
        }
        kernel void send(void) { for (int i = 0; i < 40; i++) write_channel_intel(in, i); }"#)?;
    design.kernel("send")?.run(())?;
    assert_eq!(design.dataflow().unwrap().port("out")?.drain::<u32>()?.len(), 40);
});

on_stacks!([Pocl] fn each_launch_has_its_own_buffers_whether_they_are_new_or_known(_) {
    let design = load("
        channel int c __attribute__((depth(1)));
        kernel void copy(global const int* from, global int* to) {
            write_channel_intel(c, *from + 1);
            *to = read_channel_intel(c);
        }")?;
    let (device, copy) = (design.device(), design.kernel("copy")?);
    let kept = device.upload(&[0; 2048])?;
    // A new buffer often has the handle of one that is gone, and with these sizes not its memory.
    for round in 0..20 {
        let new = device.buffer::<i32>(1 << round)?;
        for _ in 0..2 {
            copy.run((&kept, &new))?;
            copy.run((&new, fpgart::Arg::range(&kept, 1024..1025)))?;
            copy.run((fpgart::Arg::range(&kept, 1024..1025), &kept))?;
        }
        assert_eq!(kept.to_vec()?[0], 6 * (round + 1));
    }
});
