use std::cell::Cell;

use fpgart::{Error, Pipeline};
use futures_lite::future::{block_on, poll_once, zip};

use super::load;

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
