use std::time::Duration;

use fpgart::{Design, DesignSpec, Device, Error, FailureKind};

use super::load;
use crate::support::{error_of, write};

/// `fine` is the only kernel that ends.
const HANGS: &str = "
    int until(volatile global int* x) { do {} while (!*x); return 1; }
    kernel void fine(global int* x) { *x = 7; }
    kernel void polls(volatile global int* x) { x[1] = until(x); }
    kernel void endless(global int* x) { for (;;) x[1]++; }
    kernel void jumps(global int* x) { again: x[1]++; if (!*x) goto again; }
    kernel void groups(volatile global int* x) {
        while (!x[get_local_id(0) & 1]) barrier(CLK_LOCAL_MEM_FENCE);
    }";
const WRAPS: &str =
    "kernel void wraps(global int* x) { for (uchar i = 0; i < 300 + *x; i++) x[1] += i; }";
const CHANNELS: &str = "
    channel int never, busy;
    __attribute__((autorun)) kernel void source(void) { for (;;) write_channel_intel(busy, 1); }
    kernel void absent(void) { write_channel_intel(never, 1); }
    kernel void waits(global int* x) { *x = read_channel_intel(never); }
    kernel void drains(global int* x) { while (read_channel_intel(busy)) x[1]++; }";
const STREAMS: &str = "#include <hls_stream.h>
    extern \"C\" void listens(int* x, hls::stream<int>& rx) { *x = rx.read(); }";

fn is_cancelled<T>(outcome: fpgart::Result<T>) -> bool {
    matches!(outcome, Err(Error::Failed(failure)) if failure.kind() == FailureKind::Cancelled)
}

fn hangs_and_is_cancelled(design: &Design, name: &str) -> anyhow::Result<()> {
    let (kernel, x) = (design.kernel(name)?, design.device().buffer::<i32>(2)?);
    let kernel = if kernel.info().ndrange { kernel.global_size(64).local_size(4) } else { kernel };
    let (mut running, queued) = (kernel.launch((&x,))?, kernel.launch((&x,))?);
    let outcome = running.wait_timeout(Duration::from_millis(300));
    assert!(matches!(outcome, Err(Error::Timeout { .. })), "{name}: {outcome:?}");
    design.cancel()?;
    assert!(
        running.is_done() && is_cancelled(running.wait()) && is_cancelled(queued.wait()),
        "{name}"
    );
    assert!(matches!(x.to_vec(), Err(Error::Spoiled { .. })), "{name}");
    assert!(matches!(kernel.launch((&[0; 2],)), Err(Error::Voided { .. })), "{name}");
    Ok(design.device().finish()?)
}

on_stacks!([Pocl] fn the_fallback_stops_each_kind_of_hung_kernel_and_goes_on(_) {
    let device = Device::open("fallback")?;
    let bystander = device.load(DesignSpec::source(HANGS))?;
    let designs = [
        (DesignSpec::source(HANGS), &["polls", "endless", "jumps", "groups"][..]),
        (DesignSpec::source(WRAPS).cancellable(), &["wraps"]),
        (DesignSpec::source(CHANNELS), &["waits", "drains"]),
        (write("listens.cpp", STREAMS).into(), &["listens"]),
    ];
    for (spec, kernels) in designs {
        for name in kernels {
            hangs_and_is_cancelled(&device.load(spec.clone())?, name)?;
        }
    }
    let x = device.buffer::<i32>(1)?;
    let ended = bystander.kernel("fine")?.launch((&x,))?;
    device.finish()?;
    bystander.cancel()?;
    ended.wait()?;
    assert_eq!(x.to_vec()?, [7]);
});

on_stacks!([Xrt, Board] fn a_card_says_how_to_recover_and_keeps_its_design(stack) {
    let (design, mut x) = (load(stack)?, [1]);
    assert!(matches!(design.cancel(), Err(Error::CannotCancel { recovery: Some(_), .. })));
    assert_says!(error_of(design.cancel()), "cannot cancel a kernel; end this process");
    design.kernel("step_up")?.run((&mut x, 2, 1))?;
    assert_eq!(x, [3]);
});

on_stacks!([Pocl] fn a_deadlock_says_whether_a_channel_is_full(_) {
    let source = "channel int c, d;
        kernel void fills(int n) { while (n--) write_channel_intel(c, 1); write_channel_intel(d, 1); }
        kernel void late(int n) { read_channel_intel(d); while (n--) read_channel_intel(c); }";
    for (written, read, is_full) in [(9, 9, true), (0, 1, false)] {
        let design = fpgart::load(DesignSpec::source(source))?;
        design.kernel("fills")?.launch((written,))?.detach();
        let launch = design.kernel("late")?.launch((read,))?;
        design.dataflow().unwrap().seal()?;
        let Err(Error::Failed(failure)) = launch.wait() else { panic!("it should fail") };
        assert!(matches!(failure.kind(), FailureKind::Deadlock { has_full_channel, .. } if has_full_channel == is_full));
    }
});
