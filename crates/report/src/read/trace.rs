//! fpgart's own traces, read an event at a time.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::io::BufReader;
use std::path::Path;

use fpgart_base::ChannelReport;
use fpgart_base::energy::Integral;
use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};

use super::spans::{Curve, Shade, Span, Timeline};
use super::text::{self, Named};
use super::{ChannelSet, KernelProfile, Profile, TransferProfile};
use crate::{ProfileError, TRACE_VERSION as VERSION};

const HEADER: &str = "fpgart_trace";

pub(super) fn starts_like_trace(path: &Path) -> bool {
    text::start_of(path).is_ok_and(|start| start.contains(HEADER))
}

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
}

#[derive(Default)]
struct Board {
    curve: Curve,
    resolution: f64,
    integral: Integral,
}

impl Board {
    /// `None` unless the samples cover the time, and can resolve it.
    fn joules(&self, start: u64, end: u64) -> Option<f64> {
        let points = &self.curve.points;
        let first = points.partition_point(|&(at, _)| at <= start).checked_sub(1)?;
        let last = points.partition_point(|&(at, _)| at < end).min(points.len() - 1);
        let slack = (self.resolution * 1e9) as u64;
        if end - start < slack || points[last].0.saturating_add(slack) < end {
            return None;
        }
        let mut integral = Integral::default();
        for &(at, watts) in points.get(first..=last)? {
            integral.add(at.clamp(start, end) as f64 / 1e9, watts);
        }
        integral.energy(String::new(), String::new(), (end - start) as f64 / 1e9, 0.0)?.joules
    }
}

#[derive(Default)]
struct Kernel {
    profile: KernelProfile,
    /// The device, start and end of each launch, for as long as each may have an energy.
    launches: Vec<(u64, u64, u64)>,
}

/// The traces of several processes share one timeline, placed by their wall clocks.
#[derive(Default)]
pub(super) struct Traces {
    timeline: Timeline,
    count: u64,
}

#[derive(Default)]
struct Reader {
    file: String,
    /// Added to a device's number to keep the devices of the files apart.
    first_device: u64,
    /// The start in nanoseconds since 1970. `None` until the header has been read.
    origin: Option<u64>,
    rank: Option<u32>,
    last_time: u64,
    tracks: HashMap<(u32, u32), String>,
    /// By track: the command that was marked as unfinished, and has not ended since.
    unfinished: BTreeMap<(u32, u32), Event>,
    kernels: Named<Kernel>,
    transfers: Named<TransferProfile>,
    boards: BTreeMap<u64, Board>,
    channels: BTreeMap<String, Vec<ChannelReport>>,
    timeline: Timeline,
}

impl Reader {
    fn time(&self, micros: f64) -> u64 {
        self.origin.unwrap_or(0).saturating_add((micros * 1e3).round() as u64)
    }

    fn take(&mut self, event: Event) -> Result<(), String> {
        let (device, at) = (self.first_device + u64::from(event.pid), self.time(event.ts));
        self.last_time = self.last_time.max(at);
        let args = &event.args;
        match (event.ph.as_str(), event.name.as_str()) {
            ("M", HEADER) if args.version > VERSION => {
                return Err(format!(
                    "it is a trace of version {}, and this fpgart reads up to {VERSION}",
                    args.version
                ));
            }
            ("M", HEADER) => {
                (self.origin, self.rank) = (Some(args.unix_micros.saturating_mul(1000)), args.rank)
            }
            _ if self.origin.is_none() => return Err("it is not a trace that fpgart wrote".into()),
            ("M", "process_name") => {
                let rank = self.rank.map_or(String::new(), |rank| format!("rank {rank}: "));
                self.timeline.device(device).name = rank + &args.name;
            }
            ("M", "thread_name") => {
                drop(self.tracks.insert((event.pid, event.tid), event.args.name))
            }
            ("M", "fpgart_channels") => {
                drop(self.channels.insert(event.args.design, event.args.channels))
            }
            ("M", "fpgart_sensor") => {
                let board = self.boards.entry(device).or_default();
                (board.curve.source, board.resolution) = (args.source.clone(), args.resolution);
            }
            ("C", _) => {
                let board = self.boards.entry(device).or_default();
                board.integral.add_temperature(args.celsius);
                if let Some(watts) = args.watts {
                    board.curve.points.push((at, watts));
                    board.integral.add(event.ts / 1e6, watts);
                }
            }
            ("i", _) => drop(self.unfinished.insert((event.pid, event.tid), event)),
            ("X", _) => {
                self.unfinished.remove(&(event.pid, event.tid));
                let end = at.saturating_add((event.dur * 1e3).round() as u64);
                self.last_time = self.last_time.max(end);
                self.command(event, end)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn command(&mut self, event: Event, end: u64) -> Result<(), String> {
        let Event { name, cat, pid, tid, ts, args: Args { queued, bytes, state, .. }, .. } = event;
        let (device, file) = (self.first_device + u64::from(pid), &self.file);
        let mut span = Span::new(self.time(ts), end, Shade::Unfinished);
        (span.queued, span.bytes) = (queued.map(|queued| self.time(queued)), bytes);
        if cat == "kernel" {
            let new =
                || KernelProfile { name: name.clone(), file: file.clone(), ..Default::default() };
            let kernel =
                self.kernels.entry(&name, || Kernel { profile: new(), launches: vec![] })?;
            match state.as_deref() {
                None => kernel.profile.add_launch(span.busy),
                Some("untimed") => kernel.profile.launches += 1,
                Some(_) => kernel.profile.unfinished += 1,
            }
            let resolution = self.boards.get(&device).map(|board| board.resolution * 1e9);
            if state.is_none() && resolution.is_some_and(|nanos| span.busy as f64 >= nanos) {
                kernel.launches.push((device, span.start, span.end));
            }
        } else if state.is_none() {
            let new =
                || TransferProfile { name: cat.clone(), file: file.clone(), ..Default::default() };
            self.transfers.entry(&cat, new)?.add(span.busy, bytes);
        }
        if state.is_none() {
            span.shade = if cat == "kernel" { Shade::Kernel } else { Shade::of_transfer(&cat) };
        }
        let row = self.tracks.get(&(pid, tid)).unwrap_or(&name);
        span.name = match state {
            Some(state) => Some(format!("{name}, {state}").into()),
            None => (*row != name).then(|| name.as_str().into()),
        };
        self.timeline.add(device, row, span);
        Ok(())
    }

    fn finish(mut self, profile: &mut Profile) -> Timeline {
        for event in std::mem::take(&mut self.unfinished).into_values() {
            profile.notes.push(format!("{} had not ended when {} stops", event.name, self.file));
            profile.notes.extend(self.command(event, self.last_time).err());
        }
        for Kernel { profile: mut kernel, launches } in self.kernels.items {
            if kernel.launches > 0 && launches.len() as u64 == kernel.launches {
                let joules = |&(device, start, end)| self.boards.get(&device)?.joules(start, end);
                kernel.joules = launches.iter().map(joules).sum();
            }
            profile.kernels.push(kernel);
        }
        for (device, Board { curve, resolution, integral }) in self.boards {
            let device = self.timeline.device(device);
            let (name, source) = (device.name.clone(), curve.source.clone());
            match integral.energy(name, source, integral.covered(), resolution) {
                Some(energy) => profile.power.push(energy),
                None => profile
                    .notes
                    .push(format!("{} gave no reading for {}", curve.source, device.name)),
            }
            device.power = Some(curve).filter(|curve| !curve.points.is_empty());
        }
        profile.transfers.extend(self.transfers.items);
        let set = |(design, channels)| ChannelSet { design, channels };
        profile.channels.extend(self.channels.into_iter().map(set));
        self.timeline
    }
}

impl<'de> Visitor<'de> for &mut Reader {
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

impl Traces {
    pub fn read(&mut self, path: &Path, profile: &mut Profile) -> Result<(), ProfileError> {
        let (file, timeline) = (path.display().to_string(), std::mem::take(&mut self.timeline));
        let mut reader =
            Reader { file, first_device: self.count << 32, timeline, ..Reader::default() };
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(text::open(path)?));
        match json.deserialize_seq(&mut reader) {
            Ok(()) if reader.origin.is_some() => {}
            Ok(()) => {
                return Err(ProfileError::Unusable {
                    path: path.into(),
                    why: "it has no events".into(),
                });
            }
            Err(cut) if cut.is_eof() && reader.origin.is_some() => {
                profile.notes.push(format!("{} is cut off at line {}", reader.file, cut.line()));
            }
            Err(cause) => {
                let (line, why) = (cause.line() as u64, cause.to_string());
                let why = why.rsplit_once(" at line ").map_or(&*why, |(why, _)| why).into();
                return Err(ProfileError::Malformed { path: path.into(), line, why });
            }
        }
        self.count += 1;
        reader.timeline.title =
            if self.count == 1 { reader.file.clone() } else { format!("{} traces", self.count) };
        self.timeline = reader.finish(profile);
        Ok(())
    }

    pub fn finish(self, profile: &mut Profile) {
        profile.timelines.insert(0, self.timeline);
        profile.timelines.retain(|timeline| timeline.extent().is_some());
    }
}
