use fpgart::{Arg, Pod, Zeroable};

use super::load;
use crate::support::{Stack, error_of};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Params {
    offset: i32,
    gain: f32,
    shift: i32,
}

const PARAMS: Params = Params { offset: 1, gain: 0.5, shift: 8 };

on_stacks!([Pocl, Emulator, Xrt, Board] fn slices_go_in_and_come_back(stack) {
    let design = load(stack)?;
    let a: Vec<f32> = (0..5000).map(|i| i as f32).collect();
    let mut sum = vec![-1.0_f32; 5001];
    design.kernel("vadd")?.run((&a[..], &a, &mut sum, 5000_u32))?;
    assert_eq!(sum[4998..], [9996.0, 9998.0, -1.0]);
    assert_eq!(sum[5000], -1.0, "what the kernel leaves alone is kept");

    let mut only_out = [0.0_f32; 2];
    design.kernel("vadd")?.run((&a, &a, Arg::output(&mut only_out), 2))?;
    assert_eq!(only_out, [0.0, 2.0]);
    design.kernel("vadd")?.run((&a[..0], &a[..0], &mut sum[..0], 0))?;
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn names_and_positions_mix(stack) {
    let mut x = [5];
    load(stack)?.kernel("step_up")?.run((Arg::named("term", 1), &mut x, 10))?;
    assert_eq!(x, [51]);
    let backwards = (Arg::named("term", 2), Arg::named("x", &mut x[..]), Arg::named("factor", 3));
    load(stack)?.kernel("step_up")?.run(backwards)?;
    assert_eq!(x, [155]);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn structs_and_vectors_arrive(stack) {
    let mut out = [0.0_f32; 5];
    let behind_pointer = Arg::value(Params { offset: 100, ..PARAMS });
    let args = (&mut out, Arg::value(PARAMS), behind_pointer, [1.0_f32, 2.0, 3.0, 4.0], [10, 20, 30], 3_u8, 2_u64 << 40);
    load(stack)?.kernel("mixed")?.run(args)?;
    assert_eq!(out, [5.0, 104.0, 5.0, 40.0, 5.0]);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn an_ndrange_takes_the_local_size_it_was_built_for(stack) {
    let reverse = load(stack)?.kernel("reverse_groups")?;
    let mut x: Vec<i32> = (0..8).collect();
    reverse.global_size(8).run((&mut x, Arg::local::<i32>(4)))?;
    assert_eq!(x, [3, 2, 1, 0, 7, 6, 5, 4]);

    let mut refusal = |kernel: fpgart::Kernel| error_of(kernel.run((&mut x, Arg::local::<i32>(4))));
    assert_says!(refusal(reverse.clone()), "reverse_groups is an NDRange kernel, so it needs a global size");
    assert_says!(refusal(reverse.global_size(6)), "local size of 4x1x1", "global size 6");
    assert_says!(refusal(reverse.global_size(8).local_size(2)), "built for a local size of 4x1x1, not 2");
    assert_says!(refusal(reverse.global_size(0)), "above 0");
    assert_says!(refusal(reverse.global_size([4, 1, 1, 1])), "one to three");
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn a_kernel_that_asks_for_its_id_needs_a_global_size(stack) {
    let coordinates = load(stack)?.kernel("coordinates")?;
    let mut out = [0; 6];
    assert_says!(error_of(coordinates.run((&mut out,))), "needs a global size");
    coordinates.global_size([3, 2]).run((&mut out,))?;
    assert_eq!(out, [0, 1, 2, 10, 11, 12]);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn a_kernel_with_no_arguments_runs(stack) {
    assert!(load(stack)?.kernel("nothing")?.run(())?.device_time().is_some());
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn wrong_arguments_are_named_and_harm_nothing(stack) {
    let design = load(stack)?;
    assert_says!(error_of(design.kernel("vad")), "no kernel \"vad\"", "vadd");
    let (step, mut x) = (design.kernel("step_up")?, [1]);
    let floats = design.device().buffer::<f32>(1)?.labelled("weights");

    assert_says!(error_of(step.run((&mut x, 2))), "takes 3 arguments", "2 were given", "`int term` is missing");
    assert_says!(error_of(step.run((&mut x, 2, 3, 4))), "step_up(global int* x, int factor, int term)", "4 were given");
    assert_says!(error_of(step.run((&mut x, 2_i64, 3))), "`int factor` needs a value of int (4 bytes)", "i64 (8 bytes)");
    assert_says!(error_of(step.run((&mut x, 2.0_f32, 3))), "`int factor`", "f32");
    assert_says!(error_of(step.run((0_u64, 2, 3))), "`global int* x` needs a buffer or a slice");
    assert_says!(error_of(step.run((&floats, 2, 3))), "elements of int", "\"weights\"", "f32");
    assert_says!(error_of(step.run((&mut x, &floats, 3))), "`int factor` needs a value");
    assert_says!(error_of(step.run((&mut x, Arg::local::<i32>(1), 3))), "local memory");
    assert_says!(error_of(step.run((&mut x, 2, Arg::named("trem", 3)))), "no argument \"trem\"");
    assert_says!(error_of(step.run((&mut x, Arg::named("term", 2), Arg::named("term", 3)))), "twice");

    let short_struct = (&floats, Arg::value([0_u8; 7]), Arg::value(PARAMS), [0.0_f32; 4], [0; 3], 0_u8, 0_u64);
    assert_says!(error_of(design.kernel("mixed")?.run(short_struct)), "by_value` needs a value of 12 bytes", "7 bytes");
    let reverse = design.kernel("reverse_groups")?.global_size(4);
    assert_says!(error_of(reverse.run((&mut [0; 4], &[0; 4]))), "`local int* tile` needs a size of local memory");

    step.run((&mut x, 2, 3_u32))?;
    assert_eq!(x, [5]);
});

on_stacks!([Pocl, Emulator] fn a_source_build_sees_through_typedefs_and_knows_its_limits(stack) {
    let design = load(stack)?;
    let args = |out, params| (out, Arg::value(PARAMS), params, [0.0_f32; 4], [0; 3], 0_u8, 0_u64);
    let mixed = design.kernel("mixed")?;
    assert_says!(error_of(mixed.run(args(Arg::from(&[0; 5]), Arg::value(PARAMS)))), "elements of float", "i32");
    assert_says!(error_of(mixed.run(args(Arg::from(&[0.0_f32; 5]), Arg::value([0_u8; 7])))), "a struct of 12 bytes");
    let few_bytes = design.device().buffer::<u8>(11)?;
    for short in [Arg::from(&[0_i32; 2]), Arg::from(&few_bytes)] {
        assert_says!(error_of(mixed.run(args(Arg::from(&[0.0_f32; 5]), short))), "needs at least one element of 12 bytes");
    }
    let reverse = design.kernel("reverse_groups")?.global_size(4);
    assert_says!(error_of(reverse.run((&mut [0; 4], Arg::local::<i32>(1 << 30)))), "bytes of local memory that are left");
});

on_stacks!([Emulator, Xrt, Board] fn a_buffer_of_another_device_is_refused(stack) {
    assert_ne!(stack, Stack::Pocl);
    let foreign = fpgart::Device::open("fallback")?.buffer::<i32>(1)?;
    assert_says!(error_of(load(stack)?.kernel("step_up")?.run((&foreign, 1, 1))), "needs a buffer on ", "on the fallback");
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn a_mutable_slice_is_read_back_even_for_a_const_pointer(stack) {
    let source = "kernel void sly(global const int* x) {\n*(global int*)x = 7;\n}";
    let mut x = [0];
    fpgart::load(crate::suite::design_for(stack, source)?)?.kernel("sly")?.run((&mut x,))?;
    assert_eq!(x, [7]);
});
