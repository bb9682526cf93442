//! fpgart's own traces, read an event at a time.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use fpgart_base::{ArgumentTraffic, ChannelReport, RunningTime};
use fpgart_bitstream::MAX_ROWS;
use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};

use super::intervals::{Interval, Intervals};
use super::part::{Activity, Lane, Part};
use super::text;
use crate::run::Target;
use crate::timeline::Shade;
use crate::{BufferProfile, ChannelSet, ProfileError, TRACE_VERSION, Times};

pub(super) const HEADER: &str = "fpgart_trace";
/// Parts of the names of devices whose times are a processor's.
const PROCESSORS: [&str; 3] = ["the fallback", "virtual card", "Emulat"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    name: String,
    ph: String,
    cat: String,
    pid: u32,
    tid: u32,
    ts: f64,
    dur: f64,
    args: Args,
}

/// Those of all kinds of event.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Args {
    version: u64,
    unix_micros: u64,
    process: Option<u64>,
    rank: Option<u32>,
    name: String,
    queued: Option<f64>,
    bytes: Option<u64>,
    state: Option<String>,
    source: String,
    resolution: f64,
    watts: Option<f64>,
    celsius: Option<f64>,
    design: String,
    channels: Vec<ChannelReport>,
    load: u64,
    kernels: Vec<RunningTime>,
    program: u64,
    arguments: Vec<ArgumentTraffic>,
}

struct Reader<'a> {
    part: &'a mut Part,
    intervals: &'a mut Intervals,
    /// The start in nanoseconds since 1970, which puts all traces on one clock. `None` until the
    /// header has been read.
    origin: Option<u64>,
    rank: Option<u32>,
    last_time: u64,
    tracks: HashMap<(u32, u32), String>,
    /// By track: the command that was marked as unfinished, and has not ended since.
    unfinished: BTreeMap<(u32, u32), Event>,
    /// By device: when the load that is under way began.
    loads: BTreeMap<u32, u64>,
    channels: BTreeMap<String, Vec<ChannelReport>>,
    /// For each load of a design on the fallback, its last report.
    running: BTreeMap<u64, Vec<RunningTime>>,
    /// The same for each program that had the exact checks.
    traffic: BTreeMap<u64, Vec<ArgumentTraffic>>,
}

impl Reader<'_> {
    fn time(&self, micros: f64) -> u64 {
        self.origin.unwrap_or(0).saturating_add((micros * 1e3).round() as u64)
    }

    fn take(&mut self, event: Event) -> Result<(), String> {
        let (device, at) = (u64::from(event.pid), self.time(event.ts));
        let (track, args) = ((event.pid, event.tid), &event.args);
        self.last_time = self.last_time.max(at);
        match (event.ph.as_str(), event.name.as_str()) {
            ("M", HEADER) if args.version > TRACE_VERSION => {
                return Err(format!(
                    "it is a trace of version {}, and this fpgart reads up to {TRACE_VERSION}",
                    args.version
                ));
            }
            ("M", HEADER) => {
                self.origin = Some(args.unix_micros.saturating_mul(1000));
                (self.rank, self.part.process) = (args.rank, args.process);
            }
            _ if self.origin.is_none() => return Err("it is not a trace that fpgart wrote".into()),
            ("M", "process_name") => {
                let rank = self.rank.map_or(String::new(), |rank| format!("rank {rank}: "));
                self.part.devices.insert(device, rank + &args.name);
                if PROCESSORS.iter().any(|name| args.name.contains(name)) {
                    self.part.target = Some(Target::Processor);
                }
            }
            ("M", "thread_name") => drop(self.tracks.insert(track, event.args.name)),
            ("M", "fpgart_channels") => {
                drop(self.channels.insert(event.args.design, event.args.channels))
            }
            ("M", "fpgart_kernels") => drop(self.running.insert(args.load, event.args.kernels)),
            ("M", "fpgart_arguments") => {
                drop(self.traffic.insert(args.program, event.args.arguments))
            }
            ("M", "fpgart_sensor") => {
                let board = self.part.boards.entry(device).or_default();
                (board.source, board.resolution) = (args.source.clone(), args.resolution);
            }
            ("C", _) => {
                let board = self.part.boards.entry(device).or_default();
                board.integral.add_temperature(args.celsius);
                args.watts.inspect(|&watts| board.add(at, watts));
            }
            ("B", "load") => drop(self.loads.insert(event.pid, at)),
            ("E", "load") => {
                let load = Interval::new(self.loads.remove(&event.pid).unwrap_or(at), at);
                self.part.add(Lane { device, ..Lane::load() }, load, self.intervals)?;
            }
            ("i", _) => drop(self.unfinished.insert(track, event)),
            ("X", _) => {
                self.unfinished.remove(&track);
                let end = at.saturating_add((event.dur * 1e3).round() as u64);
                self.last_time = self.last_time.max(end);
                self.command(&event, end)?;
            }
            (phase, _) => self.part.pass_over(&format!("of phase {phase:.8}"), 1),
        }
        Ok(())
    }

    fn command(&mut self, event: &Event, end: u64) -> Result<(), String> {
        let Event { name, cat, args: Args { queued, bytes, state, .. }, .. } = event;
        let span = Interval::new(self.time(event.ts), end);
        let span = span.with(queued.map(|queued| self.time(queued)), *bytes);
        let (part, times) = (&mut *self.part, Times::of_one(span.length()));
        // pocl ends its build of a kernel only when that is first launched.
        let is_first = cat == "kernel" && part.kernels.get(name).is_none();
        let is_built_late =
            is_first && part.target == Some(Target::Processor) && part.has(Activity::Load);
        let waiting_since = span.queued().max(part.extent.map(|(_, end)| end));
        if let Some(since) = waiting_since.filter(|&since| is_built_late && since < span.start) {
            let load = Lane { device: event.pid.into(), ..Lane::load() };
            part.add(load, Interval::new(since, span.start), self.intervals)?;
        }
        let mut lane = match cat.as_str() {
            "kernel" => Lane::new(Activity::Launch, Shade::Kernel, name),
            _ => Lane { name: &**name, ..Lane::transfer(cat) },
        };
        match (lane.activity, state.as_deref()) {
            (Activity::Launch, None) => part.kernel(name)?.add_launches(1, times),
            (Activity::Launch, Some("untimed")) => part.kernel(name)?.launches += 1,
            (Activity::Launch, Some(_)) => part.kernel(name)?.unfinished += 1,
            (_, None) => {
                part.transfer(cat)?.add(1, times, *bytes);
                add_to_buffer(part, cat, name, *bytes);
            }
            (_, Some(_)) => {}
        }
        // A host may give each of its buffers a label of its own, without end.
        if lane.activity == Activity::Transfer && part.lanes.items.len() > MAX_ROWS / 2 {
            lane.name = cat;
        }
        lane.shade = if state.is_some() { Shade::Unfinished } else { lane.shade };
        lane.row = self.tracks.get(&(event.pid, event.tid)).unwrap_or(name);
        part.add(Lane { device: event.pid.into(), ..lane }, span, self.intervals)
    }

    /// From its start to its end, a kernel on the fallback mostly waits for its turn. The scheduler's
    /// own count of the time in which it ran takes the place of that.
    fn take_running_times(&mut self) -> Result<(), String> {
        let mut totals: BTreeMap<&str, (u64, Times)> = BTreeMap::new();
        for one in self.running.values().flatten() {
            let (launches, times) = totals.entry(&one.name).or_default();
            *launches = launches.saturating_add(one.launches);
            let (total_ns, mean_ns) = (Some(one.total_ns), one.total_ns.checked_div(one.launches));
            times.add(
                Times { total_ns, min_ns: one.min_ns, mean_ns, max_ns: one.max_ns },
                *launches,
            );
            self.part.kernel(&one.name)?.autorun = one.autorun;
            self.part.unit_counts.insert(one.name.clone(), one.copies);
        }
        for (name, (launches, times)) in totals {
            let kernel = self.part.kernel(name)?;
            let waited =
                kernel.times.total_ns.unwrap_or(0).saturating_sub(times.total_ns.unwrap_or(0));
            (kernel.times, kernel.waited_ns) = (times, (!kernel.autorun).then_some(waited));
            if !kernel.autorun && launches < kernel.launches {
                let (all, file) = (kernel.launches, &self.part.file);
                let note = format!(
                    "{file} has the running time of only {launches} of the {all} launches of {name}"
                );
                self.part.notes.push(note);
            }
            self.part.has_running_times = true;
        }
        Ok(())
    }

    fn finish(mut self) {
        for event in std::mem::take(&mut self.unfinished).into_values() {
            let note = format!("{} had not ended when {} stops", event.name, self.part.file);
            let fault = self.command(&event, self.last_time).err();
            self.part.notes.extend([note].into_iter().chain(fault));
        }
        let fault = self.take_running_times().err();
        self.part.notes.extend(fault);
        if !self.traffic.is_empty() {
            let file = &self.part.file;
            self.part.notes.push(format!(
                "the kernels of {file} ran with the exact checks, which take most of their time"
            ));
        }
        self.part.arguments.extend(self.traffic.into_values().flatten());
        let set = |(design, channels)| ChannelSet { design, channels };
        self.part.channels.extend(self.channels.into_iter().map(set));
    }
}

/// A transfer is named after its kind and its buffer, as in `write weights`.
fn add_to_buffer(part: &mut Part, kind: &str, name: &str, bytes: Option<u64>) {
    let Some(((_, label), bytes)) = name.split_once(' ').zip(bytes) else { return };
    let new = || BufferProfile { name: label.into(), ..BufferProfile::default() };
    let Ok(buffer) = part.buffers.entry(label, new) else {
        return part.pass_over("for buffers past the limit of names", 1);
    };
    let total = match kind {
        "write" => &mut buffer.written_bytes,
        "read" => &mut buffer.read_bytes,
        _ => &mut buffer.other_bytes,
    };
    *total = total.saturating_add(bytes);
}

impl<'de> Visitor<'de> for &mut Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the list of events that fpgart writes")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut events: A) -> Result<(), A::Error> {
        while let Some(event) = events.next_element()? {
            self.take(event).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

pub(super) fn read(part: &mut Part, intervals: &mut Intervals) -> Result<(), ProfileError> {
    let path = part.path.clone();
    let mut json = serde_json::Deserializer::from_reader(text::open(&path)?);
    let (tracks, unfinished, loads, channels, running, traffic) = Default::default();
    let mut reader = Reader {
        part,
        intervals,
        origin: None,
        rank: None,
        last_time: 0,
        tracks,
        unfinished,
        loads,
        channels,
        running,
        traffic,
    };
    match json.deserialize_seq(&mut reader) {
        Ok(()) if reader.origin.is_some() => {}
        Ok(()) => return Err(ProfileError::Unusable { path, why: "it has no events".into() }),
        Err(cut) if cut.is_eof() && reader.origin.is_some() => {
            reader.part.notes.push(format!("{} is cut off at line {}", path.display(), cut.line()));
        }
        Err(cause) => {
            let (line, why) = (cause.line() as u64, cause.to_string());
            let why = why.rsplit_once(" at line ").map_or(&*why, |(why, _)| why).into();
            return Err(ProfileError::Malformed { path, line, why });
        }
    }
    reader.finish();
    Ok(())
}
