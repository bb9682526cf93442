use std::time::Duration;

use fpgart::{Error, Status};

use super::{PIPELINE, collected, load};
use crate::support::{Machine, error_of};

/// `first` must hold ten items before the reader takes one.
const SHALLOW: &str = "
    channel int start, first __attribute__((depth(4))), second;
    kernel void feed(void) { for (int i = 0; i < 10; i++) write_channel_intel(start, i); }
    __attribute__((autorun)) kernel void split(void) {
        for (int i = 0; i < 10; i++) write_channel_intel(first, read_channel_intel(start));
        write_channel_intel(second, 0);
    }
    kernel void collect(global int* out) {
        TAKE_SECOND;
        for (int i = 0; i < 10; i++) out[i] = read_channel_intel(first);
    }";

fn shallow(polls: bool) -> String {
    let polling = "for (bool valid = false; !valid;) read_channel_nb_intel(second, &valid)";
    SHALLOW.replace("TAKE_SECOND", if polls { polling } else { "read_channel_intel(second)" })
}

on_stacks!([Pocl] fn a_deadlock_names_each_kernel_and_channel_and_the_process_goes_on(_) {
    for (polls, verb) in [(false, "waits"), (true, "polls")] {
        let design = load(&shallow(polls))?;
        let error = collected(&design, &["feed"], 10).unwrap_err().downcast::<Error>()?;
        assert!(matches!(&error, Error::Failed(failure) if failure.cause().status == Status::DEADLOCK));
        assert!(matches!(&error, Error::Failed(failure) if matches!(failure.kind(), fpgart::FailureKind::Deadlock { .. })));
        assert_says!(
            error,
            "kernel feed waits to write start at <source>:3, which is full (1 of 1)",
            "kernel split waits to write first at <source>:5, which is full (4 of 4)",
            format!("kernel collect {verb} to read second at <source>:9, which is empty (0 of 1)"),
        );
        assert_says!(error_of(design.kernel("feed")?.run(())), "must be loaded again");
    }
    let (design, mut out) = (load(PIPELINE)?, [0]);
    design.kernel("tick")?.run(())?;
    design.kernel("count")?.run((&mut out,))?;
    assert_eq!(out, [42]);
});

on_stacks!([Pocl] fn deepening_finds_the_least_depth_of_the_channel_at_fault(_) {
    for polls in [false, true] {
        let design = load(&shallow(polls))?;
        design.dataflow().unwrap().deepen()?;
        assert_eq!(collected(&design, &["feed"], 10)?, Vec::from_iter(0..10));
        let channels = design.dataflow().unwrap().channels()?;
        assert_eq!(Vec::from_iter(channels.iter().map(|one| (one.declared_depth, one.depth))), [(1, 1), (4, 10), (1, 1)]);
    }
});

#[test]
fn a_host_that_never_asks_is_told_what_the_environment_has_deepened() {
    let source = "channel int a __attribute__((depth(2))), b;
        kernel void source(global const short* samples, int count) { for (int i = 0; i < 5; i++) write_channel_intel(a, i); write_channel_intel(b, 0); }
        kernel void sink(global int* filtered, int count) { read_channel_intel(b); for (int i = 0; i < 5; i++) read_channel_intel(a); }";
    let machine = Machine::pocl().file("filter.cl", source).set("FPGART_DEEPEN", "1");
    let ran = machine.run(crate::support::machine::build_folder().join("../examples/filter"), "");
    assert_says!(ran.stderr, "channel a deadlocks at its depth of 2, and was deepened to 5");
}

on_stacks!([Pocl] fn kernels_that_a_buffer_keeps_apart_are_a_deadlock(_) {
    let design = load("
        channel int c;
        kernel void send(global int* x) { for (int i = 0; i < 3; i++) write_channel_intel(c, x[0]++); }
        kernel void take(global int* x) { for (int i = 0; i < 3; i++) x[1] += read_channel_intel(c); }")?;
    let x = design.device().buffer::<i32>(2)?;
    design.kernel("send")?.launch((&x,))?.detach();
    design.kernel("take")?.launch((&x,))?.detach();
    assert_says!(error_of(x.to_vec()), "kernel take cannot start until send ends", "one group");
});

on_stacks!([Pocl] fn a_slow_kernel_is_no_deadlock(_) {
    let design = load("
        channel int never, result;
        kernel void in_private(void) {
            bool valid;
            for (int tries = 0; tries < 3000000; tries++) read_channel_nb_intel(never, &valid);
            write_channel_intel(result, 1);
        }
        kernel void in_memory(global int* tries) {
            bool valid;
            while (++*tries < 1000000) read_channel_nb_intel(never, &valid);
            write_channel_intel(result, 2);
        }
        kernel void on_flag(ulong flag) {
            bool valid;
            while (!*(volatile global int*)flag) read_channel_nb_intel(never, &valid);
            write_channel_intel(result, 4);
        }
        kernel void collect(global int* out) { for (int i = 0; i < 3; i++) *out += read_channel_intel(result); }")?;
    static FLAG: std::sync::atomic::AtomicI32 = std::sync::atomic::AtomicI32::new(0);
    let mut sum = [0];
    let mut group = design.device().group();
    group.add(&design.kernel("in_private")?, ())?.add(&design.kernel("in_memory")?, (&[0],))?;
    group.add(&design.kernel("on_flag")?, (FLAG.as_ptr() as u64,))?.add(&design.kernel("collect")?, (&mut sum,))?;
    let mut launch = group.launch()?;
    design.dataflow().unwrap().seal()?;
    assert!(matches!(launch.wait_timeout(Duration::from_secs(3)), Err(Error::Timeout { .. })));
    FLAG.store(1, std::sync::atomic::Ordering::SeqCst);
    launch.wait()?;
    assert_eq!(sum, [7]);
});

on_stacks!([Pocl] where |machine| machine.set("RUST_LOG", "warn"); fn a_partner_that_the_host_could_launch_is_logged_and_awaited(_) {
    env_logger::Builder::from_default_env().target(env_logger::Target::Pipe(Box::new(std::fs::File::create("log")?))).init();
    let (design, mut out) = (load(PIPELINE)?, [0]);
    let mut consumer = design.kernel("consume")?.launch((&mut out, 1))?;
    while !std::fs::read_to_string("log")?.contains("waiting for the host to launch produce") {
        assert!(matches!(consumer.wait_timeout(Duration::from_millis(1200)), Err(Error::Timeout { .. })));
    }
    design.kernel("produce")?.run((&[2], 1))?;
    consumer.wait()?;
    assert_eq!(out, [6]);
});

#[test]
fn the_command_reports_deepens_and_launches_no_more() {
    let machine = Machine::pocl().file("shallow.cl", shallow(false));
    let line = "run shallow feed collect out=out.bin:10";
    assert_says!(machine.fpgart(line).error(), "deadlock", "shallow.cl:5", "--deepen");
    assert_says!(
        machine.fpgart(&format!("{line} --deepen --channels")).output(),
        "channel first needed a depth of 10, and declares 4",
        "read stalls"
    );
    assert_eq!(
        machine.fpgart(&format!("{line} --deepen --json")).json()["channels"][1]["depth"],
        10
    );
    assert_says!(
        machine.fpgart("run shallow collect out=out.bin:10").error(),
        "kernel feed is not running"
    );
}
