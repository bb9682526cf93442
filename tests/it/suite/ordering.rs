use std::sync::atomic::{AtomicI32, Ordering};
use std::thread;
use std::time::Duration;

use fpgart::{Arg, Error};

use super::load;
use crate::support::error_of;

pub const A_MOMENT: Duration = Duration::from_millis(100);

/// Holds the kernel `await_flag` until it is raised.
static FLAG: AtomicI32 = AtomicI32::new(0);

pub fn flag() -> u64 {
    FLAG.as_ptr() as u64
}

pub fn raise_flag() {
    FLAG.store(1, Ordering::SeqCst);
}

on_stacks!([Pocl, Emulator, Xrt, Board] fn kernels_that_pass_data_run_in_launch_order(stack) {
    let design = load(stack)?;
    let (step, copy) = (design.kernel("step_up")?, design.kernel("copy_one")?);
    let (x, y) = (design.device().upload(&[1])?, design.device().buffer::<i32>(1)?);
    let mut expected = 1_i32;
    for term in 0..600 {
        step.launch((&x, -1, term))?.detach();
        copy.launch((&x, &y))?.detach();
        step.launch((&y, 1, 3))?.detach();
        copy.launch((&y, &x))?.detach();
        expected = term - expected + 3;
    }
    assert_eq!(x.to_vec()?, [expected]);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn work_waits_for_its_own_buffers_and_no_others(stack) {
    let design = load(stack)?;
    let device = design.device();
    let (input, output, other) = (device.upload(&[5])?, device.buffer::<i32>(2)?, device.buffer::<i32>(1)?);
    let blocked = design.kernel("await_flag")?.launch((flag(), &input, &output))?;

    other.write(&[1])?;
    assert_eq!(input.to_vec()?, [5], "a read does not wait for another reader");
    design.kernel("copy_one")?.run((&input, &other))?;
    design.kernel("step_up")?.run((Arg::read_only(&input), 1, 0))?;
    assert_eq!(other.to_vec()?, [5]);
    assert!(!blocked.is_done());

    thread::scope(|scope| {
        let reader = scope.spawn(|| output.to_vec());
        let writer = scope.spawn(|| input.write(&[100]));
        thread::sleep(A_MOMENT);
        assert_eq!(other.to_vec()?, [5], "waiting transfers hold up no others");
        assert!(!reader.is_finished() && !writer.is_finished());
        raise_flag();
        assert_eq!(reader.join().unwrap()?, [6, 0]);
        writer.join().unwrap().map(drop)
    })?;
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn a_deadline_names_what_runs_and_what_is_held_back(stack) {
    let design = load(stack)?;
    let shared = design.device().buffer::<i32>(2)?.labelled("frames");
    design.kernel("await_flag")?.launch((flag(), &[1], &shared))?.detach();
    let mut held = design.kernel("raise_flag")?.launch((flag(), &shared))?;

    let error = held.wait_timeout(A_MOMENT).unwrap_err();
    assert!(matches!(&error, Error::Timeout { activity, .. } if activity.unfinished.len() == 2));
    assert_says!(
        error,
        "kernel await_flag is running",
        "kernel raise_flag is held back by buffer \"frames\", which kernel await_flag uses",
        "never launched: ",
        "step_up",
        "as a group",
    );
    design.device().set_timeout(A_MOMENT);
    assert_says!(error_of(shared.write(&[9, 9])), "a write to buffer \"frames\"", "await_flag is running");
    assert_says!(error_of(design.device().finish()), "await_flag is running");

    design.device().set_timeout(None);
    raise_flag();
    held.wait()?;
    assert_eq!(shared.to_vec()?, [2, 7], "the write that timed out never happened");
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn a_group_runs_together_and_keeps_its_place_in_the_order(stack) {
    let design = load(stack)?;
    let (shared, result) = (design.device().buffer::<i32>(2)?, design.device().buffer::<i32>(1)?);
    let seed = design.device().upload(&[1])?;
    design.kernel("step_up")?.launch((&seed, 10, 0))?.detach();
    let mut group = design.device().group();
    group.add(&design.kernel("await_flag")?, (flag(), &seed, &shared))?;
    group.add(&design.kernel("raise_flag")?, (flag(), &shared))?;
    group.launch()?.detach();
    design.kernel("copy_one")?.run((&shared, &result))?;
    assert_eq!((shared.to_vec()?, result.to_vec()?), (vec![11, 7], vec![11]));
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn launches_pile_up_behind_a_kernel_that_needs_the_host(stack) {
    let design = load(stack)?;
    let (x, waiter) = (design.device().buffer::<i32>(2)?, design.kernel("await_flag")?);
    for _ in 0..200 {
        waiter.launch((flag(), &x, &x))?.detach();
    }
    raise_flag();
    assert_eq!(x.to_vec()?, [200, 0]);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn dropping_a_busy_device_does_not_hang(stack) {
    load(stack)?.kernel("await_flag")?.launch((flag(), &[1], &[0]))?.detach();
    let design = load(stack)?;
    design.device().set_timeout(A_MOMENT);
    assert_says!(error_of(design.device().finish()), "await_flag is running");
    raise_flag();
    design.device().set_timeout(None);
    design.device().finish()?;
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn threads_share_a_kernel_and_a_buffer(stack) {
    let design = load(stack)?;
    let (step, total) = (design.kernel("step_up")?, design.device().buffer::<i32>(1)?);
    thread::scope(|scope| {
        for own in 1..=4 {
            let (step, total) = (&step, &total);
            scope.spawn(move || {
                for _ in 0..100 {
                    let mut x = [own];
                    step.launch((total, 1, own)).unwrap().detach();
                    step.run((&mut x, own, 0)).unwrap();
                    assert_eq!(x, [own * own]);
                    total.to_vec().unwrap();
                }
            });
        }
    });
    assert_eq!(total.to_vec()?, [1000]);
});

on_stacks!([Pocl, Xrt] fn memory_stays_flat_over_many_launches(stack) {
    let resident_kib = || -> anyhow::Result<u64> {
        Ok(4 * std::fs::read_to_string("/proc/self/statm")?.split(' ').nth(1).unwrap().parse::<u64>()?)
    };
    let design = load(stack)?;
    let (step, x) = (design.kernel("step_up")?, design.device().buffer::<i32>(1)?);
    let launch = |count| (0..count).try_for_each(|_| step.launch((&x, 1, 1)).map(fpgart::Launch::detach));
    launch(3000)?;
    let before = resident_kib()?;
    launch(25_000)?;
    let growth = resident_kib()?.saturating_sub(before);
    assert!(growth < 2048, "grew by {growth} KiB");
    assert_eq!(x.to_vec()?, [28_000]);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn launches_wait_only_for_ranges_that_overlap_theirs(stack) {
    let design = load(stack)?;
    let (x, step) = (design.device().buffer::<i32>(3000)?.labelled("x"), design.kernel("step_up")?);
    let blocked = design.kernel("await_flag")?.launch((flag(), &[4], Arg::range(&x, 1024..2048)))?;
    step.run((Arg::range(&x, 0..1024), 1, 3))?;
    step.run((Arg::range(&x, 2048..3000), 1, 7))?;
    let mut held = step.launch((Arg::range(&x, 1024..3000), 10, 0))?;
    assert_says!(error_of(held.wait_timeout(A_MOMENT)), "step_up is held back by buffer \"x\"");
    assert!(!blocked.is_done());
    raise_flag();
    let all = x.to_vec()?;
    assert_eq!([all[0], all[1024], all[2048], all.iter().sum()], [3, 50, 7, 60]);
});

on_stacks!([Pocl, Xrt] fn a_range_that_a_card_would_refuse_is_refused_everywhere(stack) {
    let design = load(stack)?;
    let (x, step) = (design.device().buffer::<i32>(3000)?.labelled("x"), design.kernel("step_up")?);
    let refusal = |range| error_of(step.run((Arg::range(&x, range), 1, 1)));
    assert_says!(refusal(1000..2000), "a multiple of 1024 elements", "elements 1000..2000 of buffer \"x\"");
    assert_says!(refusal(2048..3001), "12000 bytes");
    assert_says!(refusal(1024..1024), "at least one");
    assert_eq!(x.split(2), [0..2048, 2048..3000]);
    assert_eq!(x.split(9), [0..1024, 1024..2048, 2048..3000]);
    assert_eq!(design.device().buffer::<[u8; 12]>(2000)?.split(2), [0..1024, 1024..2000]);
});
