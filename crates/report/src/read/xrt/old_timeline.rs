//! `timeline_trace.csv`, which SDAccel and XRT wrote until 2020.2.
//!
//! A row is `ms,name,event,address,size,…`. The host's commands have a row for each of QUEUE,
//! SUBMIT, START and END. What a monitor saw has one row, with its start and its end.

use std::collections::{HashMap, VecDeque};

use fpgart_bitstream::MAX_ROWS;

use super::events::{Event, Recorder, Stall, transfer_kind};
use super::streams::State;
use super::take_heading;
use crate::read::BadRows;
use crate::read::intervals::{Interval, Intervals};
use crate::read::named::Named;
use crate::read::part::Part;
use crate::read::rows::{Row, each_row};
use crate::{ProfileError, Times};

const SIZE: usize = 4;
const START_MSEC: usize = 9;
const END_MSEC: usize = 10;
/// Since 2017, the number of a command's OpenCL event.
const EVENT_ID: usize = 11;

#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Head,
    Events,
    Footer,
}

#[derive(Default)]
struct Reader {
    section: Section,
    /// The starts that wait for their ends, by all that the two rows have in common.
    open: HashMap<String, VecDeque<u64>>,
    open_count: usize,
    enqueues: usize,
    /// For each kernel object: its kernel, and the time that its work-groups cover.
    objects: Named<(String, u64, u64)>,
    recorder: Recorder,
}

/// `names` is `KERNEL|device|xclbin|kernel|local size|unit`, where the unit `all` is the launch.
fn command(names: &[&str], part: &Part) -> Event {
    match names {
        [_, _, _, kernel, .., unit] if unit.eq_ignore_ascii_case("all") => {
            Event::Launch { kernel: (*kernel).into() }
        }
        [_, _, _, kernel, .., unit] => {
            Event::Execution { unit: (*unit).into(), kernel: (*kernel).into() }
        }
        _ => match transfer_kind(&names[0].to_ascii_uppercase()) {
            Some(kind) => Event::Transfer { kind },
            None => Event::of_call(names[0], part.source),
        },
    }
}

/// `names` is `what|device|xclbin`, and since 2017 also `|kernel|unit|port|memory`.
fn monitored(names: &[&str], event: &str) -> Option<Event> {
    let unit = names.get(4).map(|&unit| unit.to_owned());
    let monitor = Vec::from_iter(names.iter().skip(4).take(2).copied()).join("/");
    let stall = |cause| Some(Event::Stall { unit: unit.clone()?, cause });
    let stream = |state| Some(Event::Stream { monitor: monitor.clone(), state });
    match event {
        "external memory stall" => stall(Stall::Memory),
        "intra-kernel dataflow stall" => stall(Stall::Dataflow),
        "inter-kernel pipe stall" => stall(Stall::Pipe),
        "stream_read" | "stream_write" => stream(State::Flowing),
        "stream_stall" => stream(State::Full),
        "stream_starve" => stream(State::Empty),
        "read" | "write" if names.len() >= 3 => {
            let port = if monitor.is_empty() { "memory" } else { &monitor };
            Some(Event::Detail { row: format!("{event} {port}") })
        }
        _ => None,
    }
}

impl Reader {
    fn event(&mut self, row: &Row<'_>, part: &mut Part, all: &mut Intervals) -> Result<(), String> {
        let (at, stage) = (row.moment(0)?, row.cell(2).to_lowercase());
        // Software emulation ends a unit's name with a bar.
        let name = row.cell(1).trim_end_matches('|');
        let names: Vec<&str> = name.split('|').collect();
        let address = row.cell(3).split('|').next().unwrap_or_default();
        let key = || format!("{name}|{address}|{}", row.cell(EVENT_ID));
        // A monitor's rows have no address, and its clock may be far off the host's.
        if names.len() <= 2 && stage != "read" && stage != "write" {
            part.extend_to(at);
        }
        match stage.as_str() {
            "queue" | "submit" | "complete" => {}
            _ if names[0].eq_ignore_ascii_case("DEPENDENCY_EVENT") => {}
            "" => return Err("the row ends before its event".into()),
            "start" if self.open_count == MAX_ROWS => {
                part.pass_over("that start a span with no end", 1)
            }
            "start" => {
                self.open.entry(key()).or_default().push_back(at);
                self.open_count += 1;
            }
            "end" => {
                let event = command(&names, part);
                let Some(start) = self.close(&key()) else {
                    // The first call is under way before XRT has opened the file.
                    let is_call = matches!(event, Event::Call);
                    part.pass_over("that end a span with no start", u64::from(!is_call));
                    return Ok(());
                };
                self.enqueues +=
                    usize::from(matches!(names[0], "clEnqueueTask" | "clEnqueueNDRangeKernel"));
                if let Event::Execution { kernel, .. } = &event
                    && !address.is_empty()
                {
                    self.objects.entry(address, || (kernel.clone(), start, at))?.2 = at;
                }
                let is_transfer = matches!(event, Event::Transfer { .. });
                let bytes = is_transfer.then(|| row.integer(SIZE, "its size")).transpose()?;
                self.recorder.add(&event, Interval::new(start, at).with(None, bytes), part, all)?;
            }
            _ => match monitored(&names, &stage) {
                Some(event) => {
                    let span = Interval::new(row.moment(START_MSEC)?, row.moment(END_MSEC)?);
                    self.recorder.add(&event, span, part, all)?;
                }
                None => part.pass_over(&format!("of type {:.32}", names[0]), 1),
            },
        }
        Ok(())
    }

    fn close(&mut self, key: &str) -> Option<u64> {
        let starts = self.open.get_mut(key)?;
        let start = starts.pop_front();
        if starts.is_empty() {
            self.open.remove(key);
        }
        self.open_count -= 1;
        start
    }

    fn finish(self, part: &mut Part) {
        // SDAccel 2016 has no row for a launch, only one for each work-group. If there are as many
        // kernel objects as enqueues, each was launched once.
        if part.kernels.items.is_empty() && self.objects.items.len() == self.enqueues {
            for (name, start, end) in &self.objects.items {
                let times = Times::of_one(end.saturating_sub(*start));
                part.kernel(name).into_iter().for_each(|kernel| kernel.add_launches(1, times));
            }
        }
        let mut open: Vec<_> = self.open.iter().collect();
        open.sort();
        for (key, starts) in open {
            let names: Vec<&str> = key.split('|').collect();
            match command(&names[..names.len().saturating_sub(2).max(1)], part) {
                Event::Launch { kernel } => part.leave_unfinished(&kernel, starts.len() as u64),
                _ => part.pass_over("that start a span with no end", starts.len() as u64),
            }
        }
        self.recorder.finish(part);
    }
}

pub(super) fn read(
    part: &mut Part,
    bad_rows: BadRows,
    intervals: &mut Intervals,
) -> Result<Vec<String>, ProfileError> {
    let mut reader = Reader::default();
    let notes = each_row(&part.path.clone(), bad_rows, |row| {
        let first = row.cell(0);
        match reader.section {
            _ if first.eq_ignore_ascii_case("Time_msec") => reader.section = Section::Events,
            _ if first.eq_ignore_ascii_case("Footer") => reader.section = Section::Footer,
            Section::Head => {
                if let Some((key, value)) = first.split_once(':') {
                    take_heading(part, key, value);
                }
            }
            Section::Events => reader.event(row, part, intervals)?,
            Section::Footer => _ = take_heading(part, first, row.cell(1)),
        }
        Ok(true)
    })?;
    reader.finish(part);
    Ok(notes)
}
