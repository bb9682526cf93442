use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::board::Board;
use super::intervals::{Interval, Intervals};
use super::part::Activity;
use super::sweep::Sweep;

#[test]
fn intervals_come_back_sorted_from_the_temporary_file() {
    const COUNT: u64 = 200_003;
    let mut intervals = Intervals::default();
    // The factor shares no divisor with the count, so each start comes once.
    for start in (0..COUNT).map(|number| number * 7919 % COUNT) {
        intervals.push(Interval::new(start, start + 5).with(None, Some(2 * start)));
    }
    let mut next = 0;
    let check = |interval: Interval| {
        assert_eq!(
            (interval.start, interval.end, interval.bytes()),
            (next, next + 5, Some(2 * next))
        );
        next += 1;
    };
    intervals.for_each_in_order(check).unwrap();
    assert_eq!(next, COUNT);
}

#[test]
fn a_long_power_curve_keeps_its_energy_and_its_spikes_in_bounded_room() {
    const SECOND: u64 = 1_000_000_000;
    let mut board = Board::default();
    for sample in 0..=500_000 {
        board.add(sample * SECOND / 50, if sample == 123_457 { 70.0 } else { 20.0 });
    }
    let points = board.curve().unwrap().points;
    assert!(points.len() <= 1 << 16 && points.iter().any(|&(_, watts)| watts == 70.0));
    assert!((board.energy("").unwrap().joules.unwrap() - 200_001.0).abs() < 1e-3);
    assert!((board.joules(1000 * SECOND, 3000 * SECOND).unwrap() - 40_001.0).abs() < 1e-3);
    assert_eq!(board.joules(SECOND, SECOND + SECOND / 10), None);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Lanes 0 to 2 are kernels, 3 is transfers and 4 is loads.
    #[test]
    fn the_sweep_agrees_with_a_look_at_each_moment(mut spans in prop::collection::vec((0..80_u64, 0..20_u64, 0..5_usize), 1..25)) {
        spans.sort_by_key(|span| span.0);
        let mut sweep = Sweep::default();
        let kernels = ["0", "1", "2"].map(|name| sweep.kernel(name));
        for &(start, length, lane) in &spans {
            let activity = [Activity::Launch, Activity::Transfer, Activity::Load][lane.saturating_sub(2)];
            sweep.add(activity, kernels.get(lane).copied(), start, start + length);
        }
        let coverage = sweep.finish();
        let is_on = |lane, at| spans.iter().any(|it| it.2 == lane && (it.0..it.0 + it.1).contains(&at));
        let count = |test: &dyn Fn(u64) -> bool| (0..100).filter(|&at| test(at)).count() as u64;
        let computes = |at| (0..3).any(|lane| is_on(lane, at));
        prop_assert_eq!(coverage.computing.unwrap_or(0), count(&computes));
        prop_assert_eq!(coverage.transfers.unwrap_or(0), count(&|at| is_on(3, at) && !computes(at)));
        prop_assert_eq!(coverage.loading.unwrap_or(0), count(&|at| is_on(4, at) && !is_on(3, at) && !computes(at)));
        for (lane, kernel) in coverage.kernels.values().enumerate() {
            prop_assert_eq!(kernel.busy, count(&|at| is_on(lane, at)));
            prop_assert_eq!(kernel.alone, count(&|at| (0..3).all(|other| is_on(other, at) == (other == lane))));
        }
    }
}
