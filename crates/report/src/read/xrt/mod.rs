//! The files that XRT writes, and that SDAccel wrote before it.

mod events;
mod old_timeline;
mod power;
mod streams;
mod summary;
mod tables;
mod trace;

use std::path::{Path, PathBuf};

use super::intervals::Intervals;
use super::part::{Part, Source};
use super::rows::Row;
use super::{BadRows, text};
use crate::ProfileError;
use crate::model::base_name;
use crate::run::Target;

/// The calls in which the board is programmed. They are made inside one another.
const LOAD_CALLS: [&str; 5] = [
    "clCreateProgramWithBinary",
    "xrt::device::load_xclbin",
    "xrt::device::register_xclbin",
    "xrtDeviceLoadXclbin",
    "xclLoadXclBin",
];

fn is_load(call: &str) -> bool {
    LOAD_CALLS.iter().any(|known| text::starts_with(call, known))
}

/// The kind of file in whose head this row stands. All traces with a `HEADER` share one reader,
/// which tells them apart.
pub(super) fn recognise(row: &Row<'_>) -> Option<Source> {
    let first = row.cell(0).to_lowercase();
    let is_title = row.len() == 1;
    match first.trim_start_matches("title:") {
        "vtf file version" => Some(Source::OpenClTrace),
        "header" if is_title => Some(Source::OpenClTrace),
        "time_msec" => Some(Source::OldTimeline),
        "kernel trace events" => Some(Source::EmulationTrace),
        "compute units: running time and stalls" => Some(Source::EmulationTables),
        "timestamp" if row.cells().any(power::is_rail) => Some(Source::Power),
        title if is_title && title.ends_with("timeline trace") => Some(Source::OldTimeline),
        title if is_title && title.ends_with("profile summary") => Some(Source::Summary),
        title if is_title && tables::is_known(title) => Some(Source::Summary),
        _ => None,
    }
}

pub(super) fn read(
    part: &mut Part,
    bad_rows: BadRows,
    intervals: &mut Intervals,
) -> Result<(), ProfileError> {
    let notes = match part.source {
        Source::Summary | Source::EmulationTables | Source::EmulationTrace => {
            summary::read(part, bad_rows, intervals)
        }
        Source::OldTimeline => old_timeline::read(part, bad_rows, intervals),
        Source::Power => power::read(part, bad_rows),
        _ => trace::read(part, bad_rows, intervals),
    }?;
    part.notes.splice(..0, notes);
    Ok(())
}

/// The files beside a `run_summary` that it names.
pub(super) fn listed_files(index: &Path) -> Result<Vec<PathBuf>, ProfileError> {
    let json: serde_json::Value = serde_json::from_reader(text::open(index)?)
        .map_err(|cause| ProfileError::Unusable { path: index.into(), why: cause.to_string() })?;
    let names =
        json["files"].as_array().into_iter().flatten().filter_map(|file| file["name"].as_str());
    Ok(names.map(|name| index.with_file_name(base_name(name))).collect())
}

/// Takes in a line of a file's head, such as `Flow mode: System Run`. False if it is none.
fn take_heading(part: &mut Part, key: &str, value: &str) -> bool {
    const IGNORED: [&str; 6] =
        ["msec since", "profiled app", "target platform", "xrt build", "build v", "xrt v"];
    let value = value.trim();
    match key.trim().to_lowercase().as_str() {
        "pid" => part.process = value.parse().ok(),
        "tool version" => part.release = Some(value.into()),
        "generated on" => part.written = seconds_of(value),
        "flow mode" | "target" => {
            part.target = match value.to_lowercase().as_str() {
                "system run" => Some(Target::Board),
                "hardware emulation" => Some(Target::HardwareEmulation),
                "software emulation" | "cpu emulation" => Some(Target::Processor),
                _ => None,
            }
        }
        "target devices" | "target device" | "platform" => {
            part.devices.extend((!value.is_empty()).then(|| (0, value.into())))
        }
        key => return IGNORED.iter().any(|known| key.starts_with(known)),
    }
    true
}

/// `2024-09-23 13:27:28` as seconds from a fixed day. `None` if a spreadsheet has rewritten it.
fn seconds_of(stamp: &str) -> Option<i64> {
    let numbers: Option<Vec<i64>> = stamp
        .split(['-', ' ', ':'])
        .map(|number| number.parse::<u16>().ok().map(i64::from))
        .collect();
    let [year @ 1970..=9999, month @ 1..=12, day, hour, minute, second] = numbers?[..] else {
        return None;
    };
    // A year that starts in March has its leap day last.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    Some(((days * 24 + hour) * 60 + minute) * 60 + second)
}
