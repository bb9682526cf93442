//! Divides the wall time into computing, transfers, loading and idling.
//!
//! A moment in which several things happen counts for the first of those. A trace shows that
//! exactly. A summary has only totals, which are then taken not to overlap.

use super::Verdict;
use crate::model::sum;
use crate::run::{Evidence, Run, Target};
use crate::words;

/// The time that the kernels would take one after another, and whether the device timed them all.
fn total_work(run: &Run) -> (Option<u64>, bool) {
    let units = run.units_by_kernel();
    let launched = || run.kernels.iter().filter(|kernel| !kernel.autorun);
    let own = |name: &str| units.get(name).map_or(&[][..], Vec::as_slice);
    let total = sum(launched().map(|kernel| run.work_ns(kernel, own(&kernel.name))));
    let is_timed = |name: &str| own(name).iter().any(|unit| unit.times.total_ns.is_some());
    (total, launched().all(|kernel| is_timed(&kernel.name)))
}

fn computing(run: &Run, from_totals: &mut Vec<&str>, caveats: &mut Vec<String>) -> Option<u64> {
    let (work, is_from_units) = total_work(run);
    let traced = run.coverage.computing.unwrap_or(0);
    // A launch also has the driver's time in it, in which the device is idle.
    let is_comparable = is_from_units && run.target != Some(Target::HardwareEmulation);
    let on_device = work.filter(|_| is_comparable && !run.has_wrong_clock);
    if run.has_wrong_clock {
        caveats.push("By the device's trace, the last kernel ended before it was launched. XRT may have taken the design's clock to be faster than it is, which would make the times of the units and their ports too short. This verdict goes by the host's.".into());
    }
    match run.evidence {
        Evidence::Executions => Some(traced),
        Evidence::Waits if on_device.is_none() => {
            caveats.push("The device did not time its kernels, so computing is taken to last from the host's start of a run to the end of its wait for it.".into());
            Some(traced)
        }
        Evidence::Launches | Evidence::Waits => Some(on_device.map_or(traced, |it| it.min(traced))),
        Evidence::None if work.is_none() => {
            caveats.push("The files do not show when kernels ran. On XRT that takes an OpenCL trace, or a design with monitors.".into());
            None
        }
        Evidence::None => {
            from_totals.push("computing");
            work.min(run.totals.kernel_span.filter(|&span| span > 0).or(work))
        }
    }
}

pub(super) fn divide(run: &Run, verdict: &mut Verdict) {
    let (caveats, mut from_totals) = (&mut verdict.caveats, Vec::new());
    let computing = computing(run, &mut from_totals, caveats);
    // A total can be placed only in a wall time that is the whole run's.
    let wall = run.wall_ns().filter(|_| run.totals.wall.is_some() || from_totals.is_empty());
    let takes_totals = run.totals.wall.is_some() || wall.is_none();
    let mut total = |name, nanos: Option<u64>| {
        nanos.filter(|_| takes_totals).inspect(|_| from_totals.push(name))
    };
    let transferring = sum(run.transfers.iter().map(|transfer| transfer.times.total_ns));
    let transfers = (run.coverage.transfers.or(run.shows_transfers.then_some(0)))
        .or_else(|| total("transfers", transferring));
    let loading = run.coverage.loading.or_else(|| total("loading", run.totals.loading));

    // Nothing else can go on during a load, so of the totals that is the one to keep whole.
    let mut left = wall.unwrap_or(u64::MAX);
    let [loading, computing, transfers] = [loading, computing, transfers].map(|nanos| {
        let nanos = nanos?.min(left);
        left -= nanos;
        Some(nanos)
    });
    let idle = wall.and(computing).map(|_| left);
    if wall.is_none() {
        caveats.push("The files do not say how long the run took. A trace does.".into());
    } else if from_totals.iter().any(|&name| name != "loading") {
        let names = words::list(from_totals);
        caveats.push(format!("For {names} there are only totals, which are taken not to overlap. The device was idle for at least this long."));
    }
    if idle.is_some() && transfers.is_none() {
        caveats.push("The files do not time the transfers, so those count as idling.".into());
    }
    let share = |nanos: Option<u64>| Some(nanos? as f64 / wall.filter(|&wall| wall > 0)? as f64);
    *verdict = Verdict {
        wall_ns: wall,
        computing_ns: computing,
        transfer_ns: transfers,
        loading_ns: loading,
        idle_ns: idle,
        computing_share: share(computing),
        transfer_share: share(transfers),
        loading_share: share(loading),
        idle_share: share(idle),
        ..std::mem::take(verdict)
    };
}
