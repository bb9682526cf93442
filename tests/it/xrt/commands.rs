//! Launches: which unit takes them, streams between them, and how they end.

use std::sync::atomic::AtomicI32;
use std::time::Duration;

use fpgart::{Arg, Error, Status};

use super::{banked, load, streaming};
use crate::support::kernels::SUITE;
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, error_of};

on_stacks!([Xrt] fn launches_spread_over_units_that_run_at_the_same_time(_) {
    static FLAG: AtomicI32 = AtomicI32::new(0);
    let design = load(&Xclbin::of(SUITE).with_units("await_flag", &[&[0], &[0]]))?;
    let (device, waiter) = (design.device(), design.kernel("await_flag")?);
    let outputs = [device.buffer::<i32>(2)?, device.buffer::<i32>(2)?];
    for (input, output) in [10, 20].into_iter().zip(&outputs) {
        waiter.launch((FLAG.as_ptr() as u64, &[input], output))?.detach();
    }
    device.set_timeout(Duration::from_millis(50));
    assert_says!(error_of(device.finish()), "(unit await_flag_1) is running", "(unit await_flag_2) is running");
    device.set_timeout(None);
    design.kernel("raise_flag")?.run((FLAG.as_ptr() as u64, &[0, 0]))?;
    assert_eq!([outputs[0].to_vec()?, outputs[1].to_vec()?], [[11, 0], [21, 0]]);
});

on_stacks!([Xrt] fn kernels_that_a_stream_joins_run_together_and_free_running_ones_by_themselves(_) {
    let design = load(&streaming())?;
    let (feed, x) = (design.kernel("feed")?, design.device().buffer::<i32>(1)?);
    assert_eq!(design.kernel("relay")?.run(())?.device_time(), None);
    feed.launch((Arg::named("n", 1000), &x))?.detach();
    design.kernel("drain")?.run((&x, 1000))?;
    assert_eq!(x.to_vec()?, [499_500]);
    assert_says!(error_of(feed.run((&[0], 0_u64, 1))), "takes 2 arguments");
});

on_stacks!([Xrt] fn each_work_group_knows_its_place(_) {
    let source = "kernel void ids(global int* x) {
        x[get_global_id(1) * get_global_size(0) + get_global_id(0)] =
            1000 * get_num_groups(0) + 100 * get_group_id(1) + 10 * get_group_id(0) + get_local_id(0);
    }";
    let mut x = [0; 8];
    load(&Xclbin::of(source))?.kernel("ids")?.global_size([4, 2]).local_size([2, 1]).run((&mut x,))?;
    assert_eq!(x, [2000, 2001, 2010, 2011, 2100, 2101, 2110, 2111]);
});

on_stacks!([Xrt] fn a_task_may_be_given_a_global_size(_) {
    // XRT's default local size would be refused here.
    let mut x = [0];
    load(&banked())?.kernel("only_0")?.global_size(4).run((&mut x,))?;
    assert_eq!(x, [4]);
});

fn failing(machine: Machine) -> Machine {
    machine.cards(
        r#"[{"faults": [
        {"kernel": "only_0", "command": 2, "ends": "abort"},
        {"kernel": "only_0", "command": 3, "ends": "error"}]}]"#,
    )
}

on_stacks!([Xrt] where failing; fn a_command_that_the_card_aborts_is_no_success(_) {
    let design = load(&banked())?;
    let (kernel, x) = (design.kernel("only_0")?, design.device().buffer::<i32>(1)?.labelled("x"));
    kernel.run((&x,))?;
    for _ in 0..2 {
        let error = kernel.run((&x,)).unwrap_err();
        assert!(matches!(&error, Error::Failed(failure) if failure.cause().status == Status::ABORTED), "{error}");
        assert_says!(error_of(x.to_vec()), "buffer \"x\" holds no valid data");
        x.write(&[5])?;
    }
    kernel.run((&x,))?;
    assert_eq!(x.to_vec()?, [6]);
});
