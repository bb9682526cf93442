//! The verdict on pipelines with a planted bottleneck.
//!
//! A model works out, item by item, the counters that such a pipeline would give. It also works out
//! what a proposed change really saves, which must be within the verdict's bound.

use fpgart::profile::{BadRows, Change, ChangeKind, Profile};
use proptest::prelude::*;

use crate::support::aocx::Aocx;
use crate::support::{Machine, property_config};

const ITEMS: usize = 2000;
/// The fixture's clock runs at 250 MHz.
const NANOS_PER_CYCLE: u64 = 4;
const LINES_PER_STAGE: usize = 5;

/// Cycles for each item, and for every hundredth in addition.
#[derive(Clone, Copy, Debug, Default)]
struct Stage {
    work: u64,
    memory_stall: u64,
    /// The position of that item among each hundred, and the cycles.
    pause: (usize, u64),
    has_no_counters: bool,
}

fn working(work: u64) -> Stage {
    Stage { work, ..Stage::default() }
}

#[derive(Clone, Copy, Default)]
struct Counters {
    cycles: u64,
    empty: u64,
    full: u64,
}

/// A stage takes an item once that is there and the one before has gone. It passes it on once the
/// next stage has taken the item that is `depth` before it.
fn simulate(stages: &[Stage], depth: usize) -> Vec<Counters> {
    let mut taken = vec![vec![0; ITEMS]; stages.len() + 1];
    let mut counters = vec![Counters::default(); stages.len()];
    for item in 0..ITEMS {
        let mut arrival = 0;
        for (number, (stage, own)) in stages.iter().zip(&mut counters).enumerate() {
            let start = own.cycles.max(arrival);
            let pause = if item % 100 == stage.pause.0 { stage.pause.1 } else { 0 };
            let ready = start + stage.work + stage.memory_stall + pause;
            let room = item.checked_sub(depth).map_or(0, |earlier| taken[number + 1][earlier]);
            (taken[number][item], arrival) = (start, ready.max(room));
            *own = Counters {
                cycles: arrival,
                empty: own.empty + start - own.cycles,
                full: own.full + arrival - ready,
            };
        }
    }
    counters
}

fn nanos(stages: &[Stage], depth: usize) -> u64 {
    simulate(stages, depth).last().unwrap().cycles * NANOS_PER_CYCLE
}

fn source(count: usize) -> String {
    let stage = |number: usize| {
        let read = (number > 0).then(|| {
            format!("x = read_channel_intel(link{}); // channel read, stalls 0%", number - 1)
        });
        let write = (number + 1 < count)
            .then(|| format!("write_channel_intel(link{number}, x); // channel write, stalls 0%"));
        let [read, write] = [read, write].map(Option::unwrap_or_default);
        format!(
            "kernel void stage{number}(global int* a, int x) {{\n{read}\nx += a[x]; // global read, stalls 0%\n{write}\n}}\n"
        )
    };
    (0..count).map(stage).collect()
}

fn profile(stages: &[Stage], depth: usize) -> Profile {
    let mut dump = String::new();
    for (number, (stage, counted)) in stages.iter().zip(simulate(stages, depth)).enumerate() {
        let items = ITEMS as u64;
        let mut counters = vec![counted.cycles];
        counters.extend((number > 0).then_some([items, counted.empty]).into_iter().flatten());
        counters.extend([32 * items, items, items, items, stage.memory_stall * items]);
        counters.extend(
            (number + 1 < stages.len()).then_some([items, counted.full]).into_iter().flatten(),
        );
        let (end, cells) =
            (counted.cycles * NANOS_PER_CYCLE, Vec::from_iter(counters.iter().map(u64::to_string)));
        if !stage.has_no_counters {
            dump +=
                &format!("0,{number},stage{number},0,{end},{},{}\n", cells.len(), cells.join(","));
        }
    }
    let design = Aocx::of(&source(stages.len())).profiled().bytes();
    let machine = Machine::bare().file("profile.mon", dump).file("design.aocx", design);
    Profile::read([machine.path("profile.mon"), machine.path("design.aocx")], BadRows::Refuse)
        .unwrap()
}

/// The pipeline fills and drains in a few items' time, which the counters cannot tell from a stall.
#[track_caller]
fn assert_bounds(change: &Change, saved: u64, whole: u64) {
    let bound = change.max_gain_ns.unwrap();
    assert!(saved <= bound + whole / 100, "{saved} ns are saved, but {change:?}");
    assert!(2 * saved >= bound, "only {saved} ns are saved, but {change:?}");
}

proptest! {
    #![proptest_config(property_config(60))]

    #[test]
    fn the_slow_stage_and_its_line_are_found(
        works in prop::collection::vec(1..=5_u64, 2..7),
        place: prop::sample::Index,
        extra in 7..40_u64,
        is_memory: bool,
        depth in 1..16_usize,
    ) {
        let mut stages = Vec::from_iter(works.iter().copied().map(working));
        let slow = place.index(stages.len());
        *(if is_memory { &mut stages[slow].memory_stall } else { &mut stages[slow].work }) += extra;
        let (profile, before) = (profile(&stages, depth), nanos(&stages, depth));
        let verdict = &profile.verdict;
        prop_assert_eq!(verdict.limiting_kernel.clone(), Some(format!("stage{slow}")));
        prop_assert_eq!(verdict.limiting_line.clone(), Some(format!("design.cl:{}", slow * LINES_PER_STAGE + 3)));
        prop_assert_eq!(verdict.limiting_code.as_deref(), Some("x += a[x]; // global read, stalls 0%"));
        prop_assert_eq!(verdict.idle_share, Some(0.0));
        let first_effect = profile.bottlenecks.iter().position(|it| it.is_effect).unwrap();
        prop_assert!(profile.bottlenecks[..first_effect].iter().all(|it| Some(&it.kernel) == verdict.limiting_kernel.as_ref()));
        prop_assert!(!is_memory || profile.bottlenecks[0].kind == "global read");

        let change = &verdict.changes[0];
        prop_assert_eq!(change.kind, if is_memory { ChangeKind::WidenAccess } else { ChangeKind::SpeedUpKernel });
        match is_memory {
            true => stages[slow].memory_stall = 0,
            false => stages[slow].work = stages[slow].work.div_ceil(2),
        }
        assert_bounds(change, before - nanos(&stages, depth), before);
    }
}

#[test]
fn a_shallow_channel_between_bursty_stages_is_found() {
    let stages =
        [Stage { pause: (0, 300), ..working(1) }, Stage { pause: (50, 300), ..working(1) }];
    let change = &profile(&stages, 2).verdict.changes[0];
    assert_eq!((change.kind, change.place.as_deref()), (ChangeKind::DeepenChannel, Some("link0")));
    assert_bounds(change, nanos(&stages, 2) - nanos(&stages, 500), nanos(&stages, 2));
    let deep = profile(&stages, 500).verdict;
    assert!(deep.changes.iter().all(|change| change.kind != ChangeKind::DeepenChannel), "{deep}");
}

#[test]
fn a_kernel_with_no_counters_is_found_from_its_neighbours() {
    let hidden = |work| Stage { has_no_counters: true, ..working(work) };
    let verdict = profile(&[working(2), hidden(9), working(3)], 4).verdict;
    assert_eq!(
        (verdict.limiting_kernel.as_deref(), &verdict.limiting_line),
        (Some("stage1"), &None)
    );
    assert_says!(verdict, "stage1 has no counters");

    let verdict = profile(&[working(2), hidden(1), hidden(9), working(3)], 4).verdict;
    assert_eq!(verdict.limiting_kernel, None);
    assert_says!(verdict, "among the kernels that have no counters", "stage1 and stage2");

    // Where the stage beyond it is the slow one, the wait passes through it.
    for (stages, slow) in [
        ([working(2), hidden(1), working(9)], "stage2"),
        ([working(9), hidden(1), working(2)], "stage0"),
    ] {
        assert_eq!(profile(&stages, 4).verdict.limiting_kernel.as_deref(), Some(slow));
    }
}
