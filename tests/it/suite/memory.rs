use std::time::Duration;

use fpgart::Device;

use super::load;
use crate::support::{Stack, error_of};

on_stacks!([Pocl, Emulator, Xrt, Board] fn parts_are_written_and_read_before_and_after_a_launch(stack) {
    let design = load(stack)?;
    let x = design.device().buffer::<i32>(1000)?.labelled("x");
    assert_eq!(x.to_vec()?, [0; 1000]);
    for round in 1..=2 {
        x.write_at(997, &[round, 8, 9])?;
        let mut part = [0; 3];
        x.read_at(996, &mut part)?;
        assert_eq!(part, [0, round, 8]);
        design.kernel("step_up")?.run((&x, 1, 0))?;
    }
    assert_says!(error_of(x.write_at(998, &[0; 3])), "998..1001", "\"x\"", "1000");
    assert_says!(error_of(x.read_at(usize::MAX, &mut [0; 2])), "outside");
    assert_eq!(design.device().buffer::<u8>(0)?.to_vec()?, [0_u8; 0]);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn large_unaligned_transfers_keep_every_byte(stack) {
    let design = load(stack)?;
    let data: Vec<u8> = (0..20_000_003_u32).map(|i| (i % 251) as u8).collect();
    let x = design.device().buffer::<u8>(data.len() + 5)?;
    design.kernel("step_up")?.run((&x, 1, 0))?;
    // With a deadline, every transfer is staged.
    for timeout in [None, Some(Duration::from_secs(60))] {
        design.device().set_timeout(timeout);
        let start = if timeout.is_some() { 5 } else { 3 };
        x.write_at(start, &data[1..])?;
        let mut back = vec![0; data.len()];
        x.read_at(start, &mut back[1..])?;
        assert!(back == data);
    }
    assert!(!std::fs::read_to_string("log").unwrap_or_default().contains("no DMA"));
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn copies_stay_on_a_device_or_cross_to_another(stack) {
    let design = load(stack)?;
    let (from, to) = (design.device().upload(&[1, 2, 3, 4, 5])?, design.device().buffer::<i32>(5)?);
    design.kernel("copy_one")?.run((&from, &to))?;
    from.copy_range_to(0..3, &to, 0)?;
    from.copy_range_to(3..5, &to, 3)?;
    assert_eq!(to.to_vec()?, [1, 2, 3, 4, 5]);

    from.copy_range_to(0..4, &from, 1)?;
    assert_eq!(from.to_vec()?, [1, 1, 2, 3, 4]);
    let elsewhere = Device::open("fallback")?.buffer::<i32>(6)?;
    from.copy_to(&elsewhere)?;
    assert_eq!(elsewhere.to_vec()?, [1, 1, 2, 3, 4, 0]);
    assert_says!(error_of(elsewhere.copy_to(&from)), "0..6", "which has 5");
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn a_mapping_shows_results_and_takes_writes(stack) {
    let design = load(stack)?;
    let (step, mut x) = (design.kernel("step_up")?, design.device().buffer::<i32>(2048)?);
    x.map()?[0] = 20;
    step.launch((&x, 2, 1))?.detach();
    let mut mapping = x.map()?;
    assert_eq!(mapping[..1], [41]);
    mapping[2047] = 9;
    // The next use ends the mapping, so the write is not lost.
    std::mem::forget(mapping);
    step.run((&x, 1, 1))?;
    assert_eq!(x.to_vec()?[2047], 9);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn shared_memory_works_or_is_refused(stack) {
    let design = load(stack)?;
    let shared = design.device().shared_buffer::<i32>(4);
    if stack != Stack::Pocl {
        assert_says!(error_of(shared), "has no shared virtual memory");
        return Ok(());
    }
    let mut shared = shared?;
    shared.write(&[20, 1])?;
    design.kernel("step_up")?.launch((&shared, 2, 2))?.detach();
    let address = shared.shared_address();
    assert_eq!(Some(shared.map()?.as_ptr().addr()), address);
    let plain = design.device().buffer::<i32>(4)?;
    shared.copy_to(&plain)?;
    assert_eq!(plain.to_vec()?, [42, 1, 0, 0]);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn bytes_in_use_follow_the_buffers(stack) {
    let design = load(stack)?;
    let (device, step) = (design.device(), design.kernel("step_up")?);
    let x = device.buffer::<i32>(1000)?;
    assert_eq!(device.bytes_in_use(), 4000);
    step.run((&x, 1, 1))?;
    step.run((&mut [0; 500], 1, 1))?;
    assert_eq!(device.bytes_in_use(), 4000);
    drop(x);
    assert_eq!(device.bytes_in_use(), 0);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn an_allocation_too_large_names_the_limit(stack) {
    let design = load(stack)?;
    let limit = if stack == Stack::Xrt { "largest bank" } else { "largest buffer" };
    assert_says!(error_of(design.device().buffer::<f32>(1 << 44)), "64 TiB", limit);
    assert_says!(error_of(design.device().buffer::<[u8; 4096]>(usize::MAX)), limit);
    assert_eq!(design.device().upload(&[7])?.to_vec()?, [7]);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn a_launch_may_be_dropped_or_forgotten(stack) {
    let design = load(stack)?;
    let vadd = design.kernel("vadd")?;
    let kept = design.device().buffer::<f32>(1 << 18)?;
    for round in 0..8 {
        let (ones, mut sum) = (vec![1.0_f32; 1 << 18], vec![0.0_f32; 1 << 18]);
        let launch = vadd.launch((&ones, &ones, &mut sum, 1 << 18))?;
        if round % 2 == 0 { drop(launch) } else { std::mem::forget(launch) }
        let short_lived = design.device().upload(&ones)?;
        vadd.launch((&short_lived, &kept, &kept, 1 << 18))?.detach();
        drop(short_lived);
        design.device().finish()?;
        assert!(sum.iter().all(|&x| x == 0.0), "only a wait writes to a slice");
    }
    drop((vadd, design));
    assert_eq!(kept.to_vec()?[..1], [8.0]);
});
