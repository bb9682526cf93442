//! Boards with several memories.

use std::fs;

use fpgart::Design;
use fpgart::bitstream::Bitstream;

use crate::support::aocx::{Aocx, MEMORY_BYTES, Memories};
use crate::support::{Machine, error_of};

const SOURCE: &str = "
kernel void add(global const int* a, global const int* b, global int* sum) { *sum = *a + *b; }
kernel void twice(global int* x) { *x *= 2; }";

/// The default memory is not the first that the board lists.
const MEMORIES: Memories = Memories {
    listed: &[("HBM0", 1), ("DDR", 2), ("HBM1", 1), ("HBM2", 1), ("QDR", 8)],
    default: "DDR",
    locations: &[("add", 0, "HBM0"), ("add", 1, "HBM1"), ("twice", 0, "HBM1")],
};

/// More than half of a memory, and so more than one of two channels.
const LARGE: usize = MEMORY_BYTES * 5 / 8;

fn load() -> fpgart::Result<Design> {
    let is_old = std::env::var("SIM_BOARD_QUIRKS").is_ok_and(|quirks| quirks == "18.1");
    let file = Aocx::of(SOURCE).with_memories(if is_old { 14 } else { 23 }, &MEMORIES);
    fpgart::load(Bitstream::from_bytes(file.bytes())?)
}

/// What the runtime did with each buffer, in any order.
fn placements() -> Vec<String> {
    let log = fs::read_to_string("log").unwrap();
    let mut lines: Vec<_> =
        log.lines().filter(|line| line.contains(" bytes to ")).map(String::from).collect();
    lines.sort();
    lines
}

fn each_argument_gets_its_own_memory() -> anyhow::Result<()> {
    let design = load()?;
    let (device, count) = (design.device(), LARGE / 4);
    let (a, b) = (device.upload(&vec![20; count])?, device.upload(&vec![1; count])?);
    let sum = device.buffer::<i32>(count)?;
    design.kernel("add")?.run((&a, &b, &sum))?;
    assert_eq!([&a, &b, &sum].map(|buffer| buffer.bank().unwrap()), ["HBM0[0]", "HBM1[0]", "DDR"]);
    assert_eq!(
        placements(),
        ["DDR", "HBM0", "HBM1"].map(|name| format!("bind {LARGE} bytes to {name}"))
    );

    drop(b);
    design.kernel("twice")?.run((&sum,))?;
    assert_eq!((sum.to_vec()?[0], sum.bank().unwrap()), (42, "HBM1[0]".into()));
    assert!(placements().iter().all(|line| line.starts_with("bind")));
    Ok(())
}

fn refusing_the_property(machine: Machine) -> Machine {
    machine.set("SIM_BOARD_QUIRKS", "no-location-property")
}

on_stacks!([Board] fn arguments_are_placed_by_a_property(_) {
    each_argument_gets_its_own_memory()?;
});

on_stacks!([Board] where refusing_the_property; fn arguments_are_placed_where_the_property_is_refused(_) {
    each_argument_gets_its_own_memory()?;
});

on_stacks!([Board] where |machine| machine.set("SIM_BOARD_QUIRKS", "18.1"); fn release_18_1_copies_each_buffer_at_its_first_launch(_) {
    let mut sum = [0];
    load()?.kernel("add")?.run((&[40], &[2], &mut sum))?;
    assert_eq!(sum, [42]);
    assert_eq!(placements()[3..], ["migrate 4 bytes to HBM0", "migrate 4 bytes to HBM1"]);
});

on_stacks!([Board] fn a_bank_is_a_memory_and_a_channel(_) {
    let design = load()?;
    let in_bank = |bytes, bank| design.device().buffer_in_bank::<u8>(bytes, bank);
    for (bytes, bank) in [(1, "HBM2[0]"), (2, "DDR[1]"), (3, "DDR"), (4, "QDR[6]")] {
        assert_eq!(in_bank(bytes, bank)?.bank().unwrap(), bank);
    }
    assert_eq!(
        placements(),
        ["bind 1 bytes to HBM2", "bind 2 bytes to DDR[1]", "bind 3 bytes to DDR", "bind 4 bytes to QDR[6]"]
    );
    assert_says!(error_of(in_bank(1, "QDR[7]")), "QDR[7]", "first 7 channels");
    assert_says!(error_of(in_bank(MEMORY_BYTES, "DDR")), "the largest buffer in DDR");
});

on_stacks!([Board] where refusing_the_property; fn without_it_only_the_memories_that_arguments_name_are_reached(_) {
    let design = load()?;
    design.device().buffer_in_bank::<u8>(1, "HBM1[0]")?;
    assert_eq!(placements(), ["bind 1 bytes to HBM1"]);
    assert_says!(error_of(design.device().buffer_in_bank::<u8>(1, "HBM2[0]")), "buffer_location");
});

on_stacks!([Board] fn a_buffer_that_was_not_placed_is_never_put_in_one_channel(_) {
    let design = load()?;
    let large = design.device().buffer::<i32>(LARGE / 4)?;
    let small = design.device().buffer::<i32>(1)?;
    for sum in [&large, &small] {
        design.kernel("add")?.run((&[1], &[2], sum))?;
        assert_eq!(sum.bank().unwrap(), "DDR");
    }
});
