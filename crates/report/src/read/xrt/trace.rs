//! XRT's traces since 2020.2: OpenCL, low-overhead, native, HAL, device and user events.
//!
//! Each has a HEADER, a STRUCTURE that names the rows, a MAPPING of numbers to strings, and EVENTS.
//! An event is `id,start id,ms,row,TYPE,…`. A start id of 0 opens a span, and any other closes one.

use std::collections::{BTreeMap, HashMap};

use fpgart_bitstream::MAX_ROWS;

use super::events::{Event, Recorder, Stall, transfer_kind};
use super::streams::State;
use super::take_heading;
use crate::ProfileError;
use crate::read::intervals::{Interval, Intervals};
use crate::read::part::{Part, Source};
use crate::read::rows::{Fault, Row, each_row};
use crate::read::{BadRows, text};

/// By the title of the outermost group.
const HOST_TRACES: [(&str, Source); 4] = [
    ("Low Overhead", Source::LowOverheadTrace),
    ("HAL Host", Source::HalTrace),
    ("Native API", Source::NativeTrace),
    ("User ", Source::UserEvents),
];

#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Header,
    Structure,
    Mapping,
    Events,
    /// The arrows that XRT's viewer draws.
    Dependencies,
}

const SECTIONS: [(&str, Section); 5] = [
    ("HEADER", Section::Header),
    ("STRUCTURE", Section::Structure),
    ("MAPPING", Section::Mapping),
    ("EVENTS", Section::Events),
    ("DEPENDENCIES", Section::Dependencies),
];

/// A row of XRT's viewer, and what it stands under.
#[derive(Clone, Default)]
struct Track {
    name: String,
    kernel: String,
    unit: String,
    /// The port or the stream.
    monitor: String,
}

/// A span's number. Until 2022.1 a native trace gave one number to both a `sync` call and its
/// transfer, so there the row is part of it.
type Id = (u64, u64);

struct Open {
    event: Event,
    start: u64,
    bytes: Option<u64>,
    /// Whether it is a transfer that the OpenCL layer has logged.
    is_outer: bool,
}

#[derive(Default)]
struct Reader {
    section: Section,
    /// The innermost groups so far.
    group: Track,
    tracks: HashMap<u64, Track>,
    strings: HashMap<u64, String>,
    open: BTreeMap<Id, Open>,
    outer_transfers: usize,
    recorder: Recorder,
}

impl Reader {
    fn header(&mut self, row: &Row<'_>, part: &mut Part) -> Result<(), Fault> {
        if row.cell(0).eq_ignore_ascii_case("VTF File Type") {
            match row.integer(1, "the file's type")? {
                0 => {}
                1 => part.source = Source::DeviceTrace,
                other => {
                    let why = format!(
                        "it is a trace of type {other}, of neither the host nor the FPGA's fabric"
                    );
                    return Err(Fault::File(ProfileError::Unusable {
                        path: part.path.clone(),
                        why,
                    }));
                }
            }
        }
        take_heading(part, row.cell(0), row.cell(1));
        Ok(())
    }

    fn structure(&mut self, row: &Row<'_>, part: &mut Part) -> Result<(), String> {
        let (keyword, title, remark) = (row.cell(0).to_lowercase(), row.cell(1), row.cell(2));
        if keyword == "group_start" {
            let host = HOST_TRACES.iter().find(|(start, _)| text::starts_with(title, start));
            if let Some(&(_, source)) = host.filter(|_| part.source == Source::OpenClTrace) {
                part.source = source;
            }
            let names = text::strip_prefix(remark, "Activity in accelerator ");
            if let Some((kernel, unit)) = names.and_then(|names| names.split_once(':')) {
                part.unit(unit, Some(kernel))?;
                self.group = Track { kernel: kernel.into(), unit: unit.into(), ..Track::default() };
            } else if let Some((_, monitor)) = remark.rsplit_once(' ') {
                // The remark ends in the monitor's name, whatever the version has in the title.
                self.group.monitor = monitor.into();
            }
        } else if keyword.contains("_row") && self.tracks.len() < MAX_ROWS {
            let track = Track { name: remark.into(), ..self.group.clone() };
            self.tracks.insert(row.integer(1, "its row")?, track);
        }
        Ok(())
    }

    fn string(&self, row: &Row<'_>, at: usize) -> &str {
        row.integer(at, "").ok().and_then(|id| self.strings.get(&id)).map_or("", String::as_str)
    }

    /// What an opening event stands for. `None` if that is not known.
    fn meaning(&self, kind: &str, row: &Row<'_>, source: Source) -> Option<Event> {
        let none = Track::default();
        let track = row.integer(3, "").ok().and_then(|id| self.tracks.get(&id)).unwrap_or(&none);
        let either = |own: &str, at| if own.is_empty() { self.string(row, at) } else { own }.into();
        let stall = |cause| {
            (!track.unit.is_empty()).then(|| Event::Stall { unit: track.unit.clone(), cause })
        };
        let stream = |state| Some(Event::Stream { monitor: track.monitor.clone(), state });
        match kind {
            // A kernel's row is named `device:xclbin:kernel`. A HAL trace has no such rows.
            "KERNEL_ENQUEUE" => {
                let named = track.name.rsplit_once(':').map_or("", |(_, kernel)| kernel);
                Some(Event::Launch { kernel: either(named, 5) })
            }
            "LOP_KERNEL_ENQUEUE" => Some(Event::Launch { kernel: String::new() }),
            "KERNEL" => {
                let (kernel, unit): (String, String) =
                    (either(&track.kernel, 5), either(&track.unit, 6));
                (!unit.is_empty()).then_some(Event::Execution { kernel, unit })
            }
            "KERNEL_STALL_EXT_MEM" => stall(Stall::Memory),
            "KERNEL_STALL_DATAFLOW" => stall(Stall::Dataflow),
            "KERNEL_STALL_PIPE" => stall(Stall::Pipe),
            "KERNEL_READ" => Some(Event::Detail { row: format!("read {}", track.monitor) }),
            "KERNEL_WRITE" => Some(Event::Detail { row: format!("write {}", track.monitor) }),
            "KERNEL_STREAM_READ" | "KERNEL_STREAM_WRITE" => stream(State::Flowing),
            "KERNEL_STREAM_READ_STALL" | "KERNEL_STREAM_WRITE_STALL" => stream(State::Full),
            "KERNEL_STREAM_READ_STARVE" | "KERNEL_STREAM_WRITE_STARVE" => stream(State::Empty),
            "USER_RANGE" => Some(Event::Detail { row: self.string(row, 5).into() }),
            "API_CALL" | "OPENCL_API_CALL" => Some(match self.string(row, 5) {
                "" => return None,
                name if source != Source::NativeTrace => Event::of_call(name, source),
                name if name.eq_ignore_ascii_case("READ") => Event::Transfer { kind: "read" },
                name if name.eq_ignore_ascii_case("WRITE") => Event::Transfer { kind: "write" },
                name => Event::of_call(name, source),
            }),
            _ => transfer_kind(kind).map(|kind| Event::Transfer { kind }),
        }
    }

    fn open(&mut self, id: Id, start: u64, row: &Row<'_>, part: &mut Part) {
        let kind = row.cell(4).to_ascii_uppercase();
        if kind == "USER_MARKER" && self.string(row, 5).ends_with("Trace Buffer Full") {
            part.has_full_buffer = true;
            return;
        }
        let Some(mut event) = self.meaning(&kind, row, part.source) else {
            return part.pass_over(&format!("of type {kind:.32}"), 1);
        };
        // With HAL tracing on, each of OpenCL's transfers has the driver's own inside it. Only
        // OpenCL's have an address after their size.
        let has_size = transfer_kind(&kind).is_some() && !kind.starts_with("LOP_");
        let is_outer = has_size && row.len() > 6;
        if has_size && !is_outer && self.outer_transfers > 0 {
            event = Event::Call;
        }
        self.outer_transfers += usize::from(is_outer);
        let size_at = if kind.starts_with("COPY") { 6 } else { 5 };
        let bytes = row.integer(size_at, "").ok().filter(|_| has_size);
        let replaced = self.open.insert(id, Open { event, start, bytes, is_outer });
        let oldest = (self.open.len() > MAX_ROWS).then(|| self.open.pop_first()).flatten();
        for lost in replaced.into_iter().chain(oldest.map(|(_, open)| open)) {
            self.abandon(lost, part);
        }
    }

    fn abandon(&mut self, open: Open, part: &mut Part) {
        self.outer_transfers -= usize::from(open.is_outer);
        match open.event {
            Event::Launch { kernel } if !kernel.is_empty() => part.leave_unfinished(&kernel, 1),
            _ => part.pass_over("that start a span with no end", 1),
        }
    }

    fn event(&mut self, row: &Row<'_>, part: &mut Part, all: &mut Intervals) -> Result<(), String> {
        if row.len() < 5 {
            return Err("an event needs five fields".into());
        }
        let (id, opener) = (row.integer(0, "its id")?, row.integer(1, "its start's id")?);
        let (at, track) = (row.moment(2)?, row.integer(3, "its row")?);
        let track = if part.source == Source::NativeTrace { track } else { 0 };
        if part.source != Source::DeviceTrace {
            part.extend_to(at);
        }
        if opener == 0 {
            self.open((id, track), at, row, part);
            return Ok(());
        }
        let Some(Open { event, start, bytes, is_outer }) = self.open.remove(&(opener, track))
        else {
            part.pass_over("that end a span with no start", 1);
            return Ok(());
        };
        self.outer_transfers -= usize::from(is_outer);
        self.recorder.add(&event, Interval::new(start, at).with(None, bytes), part, all)
    }
}

pub(super) fn read(
    part: &mut Part,
    bad_rows: BadRows,
    intervals: &mut Intervals,
) -> Result<Vec<String>, ProfileError> {
    let mut reader = Reader::default();
    let mut notes = each_row(&part.path.clone(), bad_rows, |row| {
        let is_named =
            |(name, _): &&(&str, _)| row.len() == 1 && row.cell(0).eq_ignore_ascii_case(name);
        match (SECTIONS.iter().find(is_named), reader.section) {
            (Some(&(_, section)), _) => reader.section = section,
            (None, Section::Header) => reader.header(row, part)?,
            (None, Section::Structure) => reader.structure(row, part)?,
            (None, Section::Mapping) if reader.strings.len() < MAX_ROWS => {
                // A label of the user's may have commas, or even line ends.
                let string = Vec::from_iter(row.cells().skip(1)).join(",");
                reader.strings.extend(row.integer(0, "").map(|id| (id, string)));
            }
            (None, Section::Events) => reader.event(row, part, intervals)?,
            (None, Section::Mapping | Section::Dependencies) => {}
        }
        Ok(true)
    })?;
    if reader.section != Section::Dependencies {
        notes.push(format!("{} is cut off: it has no DEPENDENCIES line", part.file));
    }
    for open in std::mem::take(&mut reader.open).into_values() {
        reader.abandon(open, part);
    }
    reader.recorder.finish(part);
    Ok(notes)
}
