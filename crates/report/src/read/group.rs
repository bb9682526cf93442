//! Which files come from the same run.

use std::path::Path;

use super::part::{Part, Source};

/// The files of a run are written at its start or at its end, and the clock may have been set.
const SLACK_SECONDS: f64 = 3600.0;

fn folder(part: &Part) -> Option<std::path::PathBuf> {
    part.path.canonicalize().ok()?.parent().map(Path::to_owned)
}

fn differ<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a != b)
}

/// What shows that two of XRT's files are from different runs, if anything does.
fn conflict(a: &Part, b: &Part) -> Option<&'static str> {
    let length = |part: &Part| part.totals.wall.max(part.extent.map(|(_, end)| end));
    let is_long_after = |(first, second): (i64, i64)| {
        // Without the run's length, only another day is evidence.
        let length = length(a).max(length(b)).map_or(86_400.0, |nanos| nanos as f64 / 1e9);
        first.abs_diff(second) as f64 > length + SLACK_SECONDS
    };
    // A continuous trace goes on in another file, and each device has files of its own.
    let follow = |(a, b): ((u64, u64), (u64, u64))| a.1 <= b.0 || b.1 <= a.0;
    let continues = a.process.is_some() && a.extent.zip(b.extent).is_none_or(follow);
    let is_per_device = [Source::DeviceTrace, Source::Power].contains(&a.source);
    match () {
        _ if differ(a.process, b.process) => Some("another process wrote it"),
        _ if differ(a.target, b.target) => Some("one of them is from an emulator"),
        _ if a.written.zip(b.written).is_some_and(is_long_after) => {
            Some("it was written at another time")
        }
        _ if a.source == b.source && !continues && !is_per_device => {
            Some("a run has one such file")
        }
        _ => None,
    }
}

/// The positions of the parts of each run, the most trusted first. A `profile.mon` and a trace of
/// fpgart's have clocks of their own, and stay by themselves here.
pub(super) fn runs(parts: &[Part], notes: &mut Vec<String>) -> Vec<Vec<usize>> {
    let is_xrt = |part: &Part| part.source > Source::IntelDump;
    let folders: Vec<_> = parts.iter().map(folder).collect();
    let mut order: Vec<usize> = (0..parts.len()).collect();
    order.sort_by_key(|&position| parts[position].source);
    let mut runs: Vec<Vec<usize>> = Vec::new();
    for position in order {
        let part = &parts[position];
        let is_near = |&other: &usize| {
            let is_same_process = part.process.is_some() && part.process == parts[other].process;
            is_xrt(&parts[other]) && (folders[other] == folders[position] || is_same_process)
        };
        let mut objection = None;
        let mut near = runs.iter_mut().filter(|run| is_xrt(part) && run.iter().any(is_near));
        let fitting = near.find(|run| {
            let against = |&other: &usize| Some((other, conflict(&parts[other], part)?));
            objection = run.iter().find_map(against);
            objection.is_none()
        });
        match fitting {
            Some(run) => run.push(position),
            None => runs.push(vec![position]),
        }
        notes.extend(objection.map(|(other, why)| {
            format!("{} is from another run than {}: {why}", part.file, parts[other].file)
        }));
    }
    runs.sort_by_key(|run| run.iter().copied().min());
    runs
}
