//! One pass over all commands in the order of their starts. It measures what they cover, gives
//! launches their energy, and draws them.

use std::collections::BTreeMap;
use std::io;

use super::board::Board;
use super::intervals::Intervals;
use super::part::{Activity, Part, Source};
use super::sweep::Sweep;
use crate::run::Run;
use crate::timeline::{Shade, Span, Timeline};

/// Where the commands of one lane go.
#[derive(Clone, Copy, Default)]
pub(super) struct Route {
    pub timeline: Option<usize>,
    pub run: Option<usize>,
}

/// A lane with all that a command needs looked up.
struct Path<'a> {
    route: Route,
    kernel: Option<usize>,
    board: Option<&'a Board>,
    /// Its device's number on the timeline.
    device: u64,
    /// The energy of its launches, until one has none.
    joules: Option<f64>,
    launches: u64,
}

/// The number of a part's device on its timeline. Each of fpgart's traces and each of XRT's power
/// files has devices of its own, and XRT's other files describe one together.
pub(super) fn device_number(part: &Part, device: u64) -> u64 {
    match part.source {
        Source::Trace | Source::Power => (u64::from(part.number) + 1) << 32 | device,
        _ => device,
    }
}

/// The board whose power XRT has sampled while this run's kernels ran on it.
fn xrt_board<'a>(run: &[usize], parts: &'a [Part]) -> Option<&'a Board> {
    let (sampled, others): (Vec<&Part>, Vec<&Part>) =
        run.iter().map(|&part| &parts[part]).partition(|part| part.source == Source::Power);
    // A device's name ends in a number, which differs between the files.
    let shell = |part: &'a Part| {
        let name = part.devices.get(&0)?;
        Some(name.rsplit_once('-').map_or(&**name, |(shell, _)| shell))
    };
    let used = others.iter().find_map(|part| shell(part));
    let mut fitting = sampled.iter().filter(|part| sampled.len() == 1 || shell(part) == used);
    fitting.next().filter(|_| fitting.next().is_none())?.boards.get(&0)
}

/// `routes` has a list for each part, with an entry for each lane. `groups` has the parts of each run.
pub(super) fn replay(
    intervals: Intervals,
    (parts, routes): (&[Part], &[Vec<Route>]),
    (runs, groups): (&mut [Run], &[Vec<usize>]),
    timelines: &mut [Timeline],
) -> io::Result<()> {
    let mut sweeps: Vec<Sweep> = runs.iter().map(|_| Sweep::default()).collect();
    let xrt_boards: Vec<_> = groups.iter().map(|run| xrt_board(run, parts)).collect();
    let mut paths: Vec<Vec<Path<'_>>> = Vec::new();
    for (part, routes) in parts.iter().zip(routes) {
        let path = |(lane, &route): (&super::part::Lane<String>, &Route)| {
            let computes = [Activity::Launch, Activity::Execution].contains(&lane.activity);
            let run = route.run.filter(|_| computes && !lane.name.is_empty());
            let board = |run: usize| part.boards.get(&lane.device).or(xrt_boards[run]);
            Path {
                route,
                kernel: run.map(|run| sweeps[run].kernel(&lane.name)),
                board: run.and_then(board),
                device: device_number(part, lane.device),
                joules: Some(0.0),
                launches: 0,
            }
        };
        paths.push(part.lanes.items.iter().zip(routes).map(path).collect());
    }
    intervals.for_each_in_order(|interval| {
        let (part, number) = (interval.part as usize, interval.lane as usize);
        // A file that turned out to be of no use has left its first commands here.
        let Some(path) = paths[part].get_mut(number) else { return };
        let (lane, start, end) = (&parts[part].lanes.items[number], interval.start, interval.end);
        if let Some(run) = path.route.run {
            sweeps[run].add(lane.activity, path.kernel, start, end);
            path.joules =
                path.joules.and_then(|so_far| Some(so_far + path.board?.joules(start, end)?));
            path.launches += 1;
        }
        if let Some(timeline) = path.route.timeline {
            let mut span = Span::new(start, end, lane.shade);
            (span.queued, span.bytes) = (interval.queued(), interval.bytes());
            timelines[timeline].add(path.device, &lane.row, &lane.name, span);
        }
    })?;

    let mut energy: BTreeMap<(usize, &str), Option<f64>> = BTreeMap::new();
    for (part, paths) in parts.iter().zip(&paths) {
        for (lane, path) in part.lanes.items.iter().zip(paths) {
            let has_ended =
                path.kernel.is_some() && path.launches > 0 && lane.shade == Shade::Kernel;
            if let Some(run) = path.route.run.filter(|_| has_ended) {
                let joules = energy.entry((run, &lane.name)).or_insert(Some(0.0));
                *joules = joules.zip(path.joules).map(|(a, b)| a + b);
            }
        }
    }
    for (number, (run, sweep)) in runs.iter_mut().zip(sweeps).enumerate() {
        run.coverage = sweep.finish();
        for kernel in &mut run.kernels {
            kernel.joules = energy.get(&(number, &*kernel.name)).copied().flatten();
        }
    }
    Ok(())
}
