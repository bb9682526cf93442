//! Where buffers are, and what XRT does with their bytes.

use std::time::Duration;

use fpgart::{Confirmation, Device, Error};

use super::{banked, load};
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, error_of, sample, write};

on_stacks!([Xrt] fn an_early_write_is_held_until_a_kernel_fixes_the_bank(_) {
    let early = Device::open("xilinx")?.upload(&[1, 2, 3])?;
    let design = load(&banked())?;
    assert_eq!(early.bank(), None);
    design.kernel("only_1")?.run((&early,))?;
    assert_eq!((early.bank().as_deref(), early.to_vec()?), (Some("DDR[1]"), vec![11, 2, 3]));
    assert_eq!(design.confirmation(), &Confirmation::Confirmed);
});

on_stacks!([Xrt] fn the_unit_that_reaches_the_buffers_is_chosen(_) {
    let design = load(&banked())?;
    let (device, both) = (design.device(), design.kernel("both")?);
    let [in_0, in_1] = ["DDR[0]", "DDR[1]"].map(|bank| device.buffer_in_bank::<i32>(4, bank).unwrap().labelled(bank.replace("DDR", "x")));
    // One handle for all units would refuse the second bank for good.
    for placed in [&in_0, &in_1, &in_0, &in_1] {
        let follower = device.buffer::<i32>(4)?;
        both.run((&follower, placed))?;
        assert_eq!(follower.bank(), placed.bank());
    }
    assert_says!(error_of(both.run((&in_0, &in_1))), "\"x[1]\" is in DDR[1]", "`global int* b`", "both_1", "reaches only DDR[0]");
    assert_says!(error_of(design.kernel("only_0")?.run((&in_1,))), "is in DDR[1]", "kernel only_0 reaches only DDR[0]");
    assert_says!(error_of(both.on_unit("both_2")?.run((&in_0, &in_0))), "both_2", "reaches only DDR[1]");
    assert_says!(error_of(both.on_unit("both_3")), "both_1, both_2");
    assert_says!(error_of(device.buffer_in_bank::<i32>(4, "HBM[0]")), "no bank \"HBM[0]\"", "DDR[2]");
    both.run((&in_0, &in_0))?;
});

on_stacks!([Xrt] fn a_buffer_goes_where_most_kernels_reach_it_unless_it_is_too_large(_) {
    let design = load(&banked())?;
    let (small, large) = (design.device().buffer::<u8>(1000)?, design.device().buffer::<u8>(2 << 20)?);
    design.kernel("wide")?.run((&small,))?;
    design.kernel("wide")?.run((&large,))?;
    assert_eq!([small.bank(), large.bank()], [Some("DDR[0]".into()), Some("DDR[2]".into())]);
    let full = design.kernel("only_0")?.run((&vec![0_u8; 1 << 20],));
    assert_says!(error_of(full), "1048576 bytes", "DDR[0], which has 1 MiB, with 1000 B in use");
});

on_stacks!([Xrt] fn a_kernel_does_not_keep_a_dropped_buffer(_) {
    let mapped_bytes = || -> anyhow::Result<u64> {
        Ok(4096 * std::fs::read_to_string("/proc/self/statm")?.split(' ').next().unwrap().parse::<u64>()?)
    };
    let design = load(&Xclbin::of("kernel void only(global int* x) {}"))?;
    let (only, x) = (design.kernel("only")?, design.device().buffer::<u8>(256 << 20)?);
    only.run((&x,))?;
    std::thread::sleep(Duration::from_millis(100));
    let before = mapped_bytes()?;
    drop(x);
    assert!(before - mapped_bytes()? >= 256 << 20);
    only.run((&[0],))?;
});

on_stacks!([Xrt] fn a_buffer_moves_to_the_bank_that_the_next_kernel_needs(_) {
    let design = load(&banked())?;
    let (device, [only_0, only_1]) = (design.device(), ["only_0", "only_1"].map(|name| design.kernel(name).unwrap()));
    let x = device.upload(&[5, 6])?.labelled("x");
    for _ in 0..3 {
        only_0.launch((&x,))?.detach();
        only_1.launch((&x,))?.detach();
    }
    assert_eq!((x.to_vec()?, x.bank().unwrap(), device.bytes_in_use()), (vec![38, 6], "DDR[1]".into(), 8));

    // The unit that needs no move is taken, and of two buffers the smaller one moves.
    let large = device.buffer::<i32>(1000)?;
    only_0.run((&large,))?;
    design.kernel("both")?.run((&x, &x))?;
    assert_eq!(x.bank().unwrap(), "DDR[1]");
    design.kernel("both")?.run((&large, &x))?;
    assert_eq!((large.to_vec()?[0], x.bank().unwrap()), (77, "DDR[0]".into()));

    let mut group = device.group();
    group.add(&only_0, (&x,))?;
    assert_says!(error_of(group.add(&only_1, (&x,))), "is in DDR[0], where an earlier launch of the group needs it");
    assert!(matches!(only_1.launch((&x,)), Err(Error::Held { .. })));
    group.run()?;
    assert_eq!(x.to_vec()?, [77, 6]);
});

on_stacks!([Xrt] fn threads_may_pull_one_buffer_between_banks(_) {
    let design = load(&banked())?;
    let x = design.device().buffer::<i32>(1)?;
    std::thread::scope(|scope| {
        for name in ["only_0", "only_1", "only_0", "only_1"] {
            let (kernel, x) = (design.kernel(name).unwrap(), &x);
            scope.spawn(move || (0..100).for_each(|_| kernel.launch((x,)).unwrap().detach()));
        }
    });
    assert_eq!(x.to_vec()?, [2200]);
});

on_stacks!([Xrt] fn a_chosen_bank_holds_through_a_swap(_) {
    let x = load(&banked())?.device().buffer_in_bank::<i32>(1, "DDR[1]")?;
    let other = load(&Xclbin { uuid: [7; 16], ..banked() })?;
    assert_says!(error_of(other.kernel("only_0")?.run((&x,))), "is in DDR[1], where the host has put it");
});

fn copies_before_any_launch() -> anyhow::Result<()> {
    let design = load(&banked())?;
    let [from, to] =
        ["DDR[0]", "DDR[1]"].map(|bank| design.device().buffer_in_bank::<i32>(4, bank).unwrap());
    from.write(&[1, 2, 3, 4])?;
    to.write(&[5, 6, 7, 8])?;
    from.copy_range_to(0..2, &to, 1)?;
    assert_eq!((from.to_vec()?, to.to_vec()?), (vec![1, 2, 3, 4], vec![5, 1, 2, 8]));
    Ok(())
}

on_stacks!([Xrt] fn a_copy_between_banks_keeps_both_buffers(_) {
    copies_before_any_launch()?;
});

fn without_engine(machine: Machine) -> Machine {
    machine.cards(r#"[{"no_copy_engine": true}]"#)
}

on_stacks!([Xrt] where without_engine; fn so_does_one_on_a_shell_with_no_copy_engine(_) {
    copies_before_any_launch()?;
});

on_stacks!([Xrt] fn four_units_that_share_a_new_output_lose_nothing(_) {
    let Some(file) = sample("labs-multicu.xclbin") else { return Ok(()) };
    write("./convolve_fpga.cl", "
        kernel void convolve_fpga(global const int* in, global int* out, global const float* weights,
                                  int size, int width, int height, int first, int lines) {
            for (int i = first * width; i < (first + lines) * width; i++) out[i] = in[i] + 1;
        }");
    let design = fpgart::load(write("./multicu.xclbin", std::fs::read(file)?))?;
    let (convolve, input) = (design.kernel("convolve_fpga")?, design.device().upload(&vec![1; 1 << 20])?);
    for _ in 0..20 {
        let (output, mut group) = (design.device().buffer::<i32>(1 << 20)?, design.device().group());
        for unit in 0..4 {
            group.add(&convolve, (&input, &output, &[0.0_f32], 1, 1024, 1024, 256 * unit, 256))?;
        }
        group.run()?;
        assert_eq!(output.to_vec()?.iter().filter(|&&pixel| pixel != 2).count(), 0);
    }
});

on_stacks!([Xrt] fn a_buffer_may_be_as_large_as_its_bank(_) {
    let design = load(&Xclbin { bank_kib: vec![16 << 20], ..Xclbin::of("kernel void k(void) {}") })?;
    let large = design.device().buffer::<[u8; 1024]>(5 << 20)?;
    large.write_at((5 << 20) - 1, &[[7; 1024]])?;
    assert_says!(error_of(design.device().buffer::<[u8; 1024]>(17 << 20)), "largest bank, DDR[0], has 16 GiB");
});
