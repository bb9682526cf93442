use std::cell::Cell;
use std::time::Duration;

use fpgart::{Error, Pipeline};
use futures_lite::future::{block_on, poll_once, zip};

use super::load;
use super::ordering::{A_MOMENT, flag, raise_flag};

on_stacks!([Pocl, Emulator, Xrt, Board] fn a_stream_is_bounded_ordered_and_stops_at_an_error(stack) {
    let design = load(stack)?;
    let (pipeline, offsets) = (Pipeline::new([&design], "vadd")?, design.device().upload(&[0.5_f32; 64])?);
    let (taken, mut sums) = (Cell::new(0), Vec::new());
    let batches = (0..100).map(|batch| vec![batch as f32; 1 + batch % 64]).inspect(|_| taken.set(taken.get() + 1));
    let mut delivered = 0;
    let outcome = pipeline.run(
        batches,
        |batch| match batch.index {
            90 => batch.kernel.launch(()),
            _ => batch.kernel.launch((batch.input, &offsets, batch.output, batch.len as u32)),
        },
        |results: &[f32]| {
            delivered += 1;
            assert!(taken.get() - delivered <= 4);
            sums.push((results.len(), results[results.len() - 1]));
            Ok(())
        },
    );
    assert!(matches!(outcome, Err(Error::Argument { .. })) && delivered == 90);
    assert_eq!(sums, Vec::from_iter((0..90).map(|batch| (1 + batch % 64, batch as f32 + 0.5))));
    assert_eq!(design.device().bytes_in_use(), 256);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn launches_and_transfers_can_be_awaited(stack) {
    let design = load(stack)?;
    let (step, mut x, mut y) = (design.kernel("step_up")?, design.device().buffer::<i32>(2)?, [4]);
    block_on(async {
        x.write_async(0, [3, 9]).await?;
        let (first, second) = zip(step.launch((&x, 2, 0))?.into_future(), step.launch((&mut y, 3, 0))?.into_future()).await;
        first.and(second)?;
        assert_eq!([x.read_async(0..1).await?[0], y[0]], [6, 12]);
        assert!(matches!(x.read_async(1..3).await, Err(Error::OutOfRange { .. })));
        drop(poll_once(x.write_async(1, [9])).await);
        assert_eq!(x.map()?[1], 9);
        anyhow::Ok(())
    })?;
});

on_stacks!([Pocl, Xrt] fn awaited_launches_share_a_thread_and_keep_their_deadlines(stack) {
    let design = load(stack)?;
    let (waiter, x) = (design.kernel("await_flag")?, design.device().buffer::<i32>(2)?);
    let start = || anyhow::Ok(waiter.launch((flag(), &x, &x))?.into_future());
    let mut futures = (0..50).map(|_| start()).collect::<Result<Vec<_>, _>>()?;
    for future in &mut futures {
        assert!(block_on(poll_once(future)).is_none());
    }
    design.device().set_timeout(A_MOMENT);
    assert!(matches!(block_on(start()?), Err(Error::Timeout { .. })));
    design.device().set_timeout(None);
    let names = std::fs::read_dir("/proc/self/task")?.flatten().flat_map(|task| std::fs::read(task.path().join("comm")));
    assert!((1..10).contains(&names.filter(|name| name.starts_with(b"blocking")).count()));
    drop(futures.swap_remove(7));
    raise_flag();
    futures.into_iter().try_for_each(|future| block_on(future).map(drop))?;
    assert_eq!(x.to_vec()?, [51, 0]);
});

on_stacks!([Pocl, Xrt] fn a_result_arrives_while_the_source_waits_for_it(stack) {
    let (design, (ask, questions)) = (load(stack)?, std::sync::mpsc::channel());
    let mut answers = Vec::new();
    ask.send([1.0_f32])?;
    // Each batch is the result of the one before, so a result that was held back would never come.
    let count = Pipeline::new([&design], "vadd")?.run_live(
        std::iter::from_fn(|| questions.recv_timeout(Duration::from_secs(60)).ok()).take(10),
        |batch| batch.kernel.launch((batch.input, batch.input, batch.output, 1)),
        |results: &[f32]| {
            answers.push(results[0]);
            anyhow::Ok(ask.send([results[0]])?)
        },
    )?;
    assert_eq!((count, answers.last()), (10, Some(&1024.0)));
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn a_stream_takes_several_kernels_inputs_and_outputs(stack) {
    let design = load(stack)?;
    let pipeline = Pipeline::of_kernels([&design], &["step_up", "copy_one"])?;
    let (carry, mut seen) = (design.device().buffer::<i32>(1)?, Vec::new());
    let outcome = pipeline.run_with(
        (0..).map(|index| (index, 2 * index)),
        |device| Ok((device.buffer::<i32>(1)?, device.buffer::<i32>(1)?, [0; 2])),
        |stage, (x, y, results), (first, second)| {
            x.write_at(usize::from(stage.index == 30), &[first])?;
            stage.in_turn(|kernels| {
                kernels[0].launch((&*x, 3, 0))?.detach();
                kernels[0].launch((&carry, -1, second))?.detach();
                kernels[1].launch((&carry, &*y)).map(fpgart::Launch::detach)
            })?;
            *results = [x.to_vec()?[0], y.to_vec()?[0]];
            Ok(())
        },
        |(_, _, results)| {
            seen.push(*results);
            Ok(())
        },
    );
    assert!(matches!(outcome, Err(Error::OutOfRange { .. })));
    // The carry comes out so only if the batches are launched in order.
    assert_eq!(seen, Vec::from_iter((0..30).map(|index| [3 * index, index + index % 2])));
    assert!(Pipeline::of_kernels([&design], &[]).is_err());
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn started_transfers_keep_their_place_among_launches(stack) {
    let design = load(stack)?;
    let (step, x) = (design.kernel("step_up")?, design.device().buffer::<i32>(2)?);
    x.start_write(0, &[1, 9])?.wait()?;
    assert_eq!(x.start_read(1..2)?.wait()?, [9]);
    design.kernel("await_flag")?.launch((flag(), &x, &x))?.detach();
    let before = x.start_read(0..2)?;
    let written = x.start_write(0, &[5])?;
    step.launch((&x, 10, 0))?.detach();
    let after = x.start_read(0..1)?;
    design.device().set_timeout(A_MOMENT);
    assert!(matches!(before.wait(), Err(Error::Timeout { .. })) && !written.is_done());
    design.device().set_timeout(None);
    raise_flag();
    assert_eq!((after.wait()?, before.wait()?), (vec![50], vec![2, 9]));
    assert!(written.is_done() && after.is_done());
    assert!(matches!(x.start_read(1..3), Err(Error::OutOfRange { .. })));
});
