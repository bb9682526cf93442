//! Launches that are repeated, which skip the checks and the search for what they wait for.

use std::thread;

use fpgart::{Arg, Buffer, Error, Launch};

use super::load;
use super::ordering::{A_MOMENT, flag, raise_flag};
use crate::support::error_of;

on_stacks!([Pocl, Emulator, Xrt, Board] fn a_bound_launch_takes_new_values_and_keeps_its_place(stack) {
    let design = load(stack)?;
    let (step, copy) = (design.kernel("step_up")?, design.kernel("copy_one")?);
    let (x, y) = (design.device().upload(&[1])?, design.device().buffer::<i32>(1)?);
    let (mut on_x, mut expected) = (step.bind((&x, -1, 0))?, 1);
    for term in 0..200 {
        on_x.set_at(2, term)?.launch()?.detach();
        expected = term - expected;
        if term % 7 == 0 {
            // These give the same kernel other arguments, and use the same buffer from other queues.
            copy.launch((&x, &y))?.detach();
            step.launch((&y, 1, 3))?.detach();
            copy.launch((&y, &x))?.detach();
            expected += 3;
        }
    }
    assert_eq!(x.to_vec()?, [expected]);
    assert!(on_x.set_at(1, 0)?.set_at(2, 5)?.run()?.device_time().is_some());
    assert_eq!(x.to_vec()?, [5]);
});

on_stacks!([Pocl] fn a_bound_launch_refuses_what_an_ordinary_one_would(stack) {
    let design = load(stack)?;
    let (step, x) = (design.kernel("step_up")?, design.device().upload(&[1])?);
    assert_says!(error_of(step.bind((&x, 1))), "is missing");
    assert_says!(error_of(step.bind((&mut [1], 1, 1))), "a buffer for each output");
    let mut bound = step.bind((&x, 2, 1))?;
    assert_says!(error_of(bound.set_at(1, 0.5_f32)), "a value of int", "f32");
    assert_says!(error_of(bound.set_at(0, Arg::null())), "only values can change");
    assert_says!(error_of(bound.set_at(3, 1)), "takes 3 arguments");
    assert_says!(error_of(bound.set("none", 1)), "no argument \"none\"");
    bound.run()?;
    assert_eq!(x.to_vec()?, [3]);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn a_launch_that_is_almost_a_repeat_is_checked_anew(stack) {
    let design = load(stack)?;
    let (step, x) = (design.kernel("step_up")?, design.device().buffer::<i32>(2048)?);
    let y = design.device().buffer::<i32>(1)?;
    // It keeps all that follow in flight.
    design.kernel("await_flag")?.launch((flag(), &[0], &x))?.detach();
    step.launch((&x, 1, 1))?.detach();
    assert!(matches!(step.launch((&x, 1, 1.0_f32)), Err(Error::Argument { .. })));
    assert!(matches!(step.launch((&x, 1, 1_i64)), Err(Error::Argument { .. })));
    assert!(matches!(step.local_size(1).launch((&x, 1, 1)), Err(Error::WorkSize { problem: fpgart::SizeProblem::OnlyLocal, .. })));
    for _ in 0..3 {
        step.launch((&x, 2, 0))?.detach();
        step.launch((&y, 1, 5))?.detach();
        step.launch((Arg::range(&x, 1024..2048), 1, 7))?.detach();
    }
    raise_flag();
    let all = x.to_vec()?;
    assert_eq!([all[0], all[1024], y.to_vec()?[0]], [16, 21, 15]);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn a_repeat_of_a_groups_launch_waits_for_the_rest_of_the_group(stack) {
    let design = load(stack)?;
    let (step, x) = (design.kernel("step_up")?, design.device().buffer::<i32>(2)?.labelled("x"));
    let mut group = design.device().group();
    group.add(&design.kernel("await_flag")?, (flag(), &[1], &x))?.add(&step, (&x, 1, 0))?;
    group.launch()?.detach();
    let mut repeat = step.launch((&x, 10, 0))?;
    assert!(matches!(repeat.wait_timeout(A_MOMENT), Err(Error::Timeout { .. })));
    raise_flag();
    repeat.wait()?;
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn threads_that_share_a_buffer_lose_no_launch(stack) {
    let design = load(stack)?;
    let (step, copy) = (design.kernel("step_up")?, design.kernel("copy_one")?);
    let (total, seen) = (design.device().buffer::<i32>(1)?, design.device().buffer::<i32>(1)?);
    let (count, look) = (step.bind((&total, 1, 1))?, copy.bind((&total, &seen))?);
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..300).for_each(|_| count.launch().unwrap().detach()));
        }
        scope.spawn(|| {
            for own in 1..=50 {
                count.launch().unwrap().detach();
                look.launch().unwrap().detach();
                assert!(seen.to_vec().unwrap()[0] >= own);
            }
        });
    });
    assert_eq!(total.to_vec()?, [650]);
});

on_stacks!([Pocl, Xrt] fn a_launch_outlasts_a_timeout_and_its_borrows(stack) {
    let design = load(stack)?;
    let (waiter, mut out) = (design.kernel("await_flag")?, [0, 0]);
    let start = || -> anyhow::Result<(Launch<'static>, Buffer<i32>)> {
        let x = design.device().buffer(2)?;
        let launch = waiter.launch((flag(), &[4], &x))?.into_owned().unwrap();
        Ok((launch, x))
    };
    let (owned, x) = start()?;
    let mut borrowing = waiter.launch((flag(), &[6], &mut out))?.into_owned().unwrap_err();
    assert!(matches!(borrowing.wait_timeout(A_MOMENT), Err(Error::Timeout { .. })));
    raise_flag();
    borrowing.wait_timeout(None)?;
    drop(borrowing);
    owned.wait()?;
    assert_eq!((x.to_vec()?, out), (vec![5, 0], [7, 0]));
});
