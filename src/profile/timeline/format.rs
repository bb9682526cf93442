//! Chrome's trace events, one on each line. Times are microseconds on the host's monotonic clock.

use std::collections::BTreeMap;
use std::process;
use std::time::{Instant, SystemTime};

use serde::Serialize;
use serde_json::json;

use super::{Command, DeviceTimes, Kind, Outcome, Record, Track};
use crate::profile::ChannelReport;
use crate::profile::files::rank;

pub(in crate::profile) const VERSION: u64 = 1;
/// Every trace starts with these bytes.
pub(super) const MAGIC: &str = "[\n{\"name\":\"fpgart_trace\"";
/// Two clocks are taken to drift apart by at most one part in this many.
const DRIFT: i64 = 10_000;

#[derive(Serialize)]
struct Event<'a, A> {
    name: &'a str,
    ph: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cat: Option<Kind>,
    pid: u32,
    tid: u32,
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    args: A,
}

impl<'a, A> Event<'a, A> {
    fn metadata(name: &'a str, Track { device, number }: Track, args: A) -> Self {
        Self { name, ph: "M", cat: None, pid: device, tid: number, ts: 0.0, dur: None, args }
    }
}

#[derive(Serialize)]
struct CommandArgs {
    queued: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<&'static str>,
}

/// What to add to a device's clock to get the host's.
struct Offset {
    nanos: i64,
    learnt_at: i64,
}

pub(super) struct Encoder {
    origin: Instant,
    offsets: BTreeMap<u32, Offset>,
    /// By track: where its last command ended.
    ends: Vec<i64>,
    text: Vec<u8>,
}

fn micros(nanos: i64) -> f64 {
    nanos as f64 / 1e3
}

fn whole(device: u32) -> Track {
    Track { device, number: 0 }
}

impl Encoder {
    pub fn new() -> Self {
        Self { origin: Instant::now(), offsets: BTreeMap::new(), ends: vec![], text: vec![] }
    }

    pub fn header(&self) -> String {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let start = since_1970.saturating_sub(self.origin.elapsed()).as_micros() as u64;
        let args = json!({"version": VERSION, "unix_micros": start, "process": process::id(), "rank": rank()});
        format!("{MAGIC},\"ph\":\"M\",\"pid\":0,\"tid\":0,\"ts\":0,\"args\":{args}}}")
    }

    /// The events, each after a comma.
    pub fn encode(
        &mut self,
        records: &[Record],
        channels: &[(String, Vec<ChannelReport>)],
    ) -> &mut Vec<u8> {
        self.text.clear();
        for record in records {
            match record {
                Record::Command(command) => self.command(command),
                Record::Device { device, name } => {
                    self.add(Event::metadata("process_name", whole(*device), json!({"name": name})))
                }
                Record::Track { track, name } => {
                    self.add(Event::metadata("thread_name", *track, json!({"name": name})))
                }
                Record::Sensor { device, source, resolution } => {
                    let args = json!({"source": source, "resolution": resolution.as_secs_f64()});
                    self.add(Event::metadata("fpgart_sensor", whole(*device), args))
                }
                &Record::Power { device, at, watts, celsius } => {
                    self.counter(device, at, "power", json!({"watts": watts}));
                    if let Some(celsius) = celsius {
                        self.counter(device, at, "temperature", json!({"celsius": celsius}));
                    }
                }
            }
        }
        for (design, channels) in channels {
            let args = json!({"design": design, "channels": channels});
            self.add(Event::metadata("fpgart_channels", whole(0), args));
        }
        &mut self.text
    }

    fn add(&mut self, event: Event<'_, impl Serialize>) {
        self.text.extend(b",\n");
        // Writing to memory cannot fail, and every key is a string.
        let _ = serde_json::to_writer(&mut self.text, &event);
    }

    fn counter(&mut self, device: u32, at: Instant, name: &str, args: serde_json::Value) {
        let ts = micros(self.on_host(at));
        self.add(Event { ph: "C", ts, ..Event::metadata(name, whole(device), args) });
    }

    fn on_host(&self, at: Instant) -> i64 {
        at.saturating_duration_since(self.origin).as_nanos() as i64
    }

    /// The host reads its clock a little before the driver stamps a command as queued, so each
    /// command gives a lower bound of the offset. The highest is the best, until it has aged.
    fn offset(&mut self, device: u32, enqueued: i64, queued: u64) -> i64 {
        let bound = enqueued.wrapping_sub_unsigned(queued);
        let best =
            self.offsets.entry(device).or_insert(Offset { nanos: bound, learnt_at: enqueued });
        let drift = (enqueued - best.learnt_at).abs() / DRIFT;
        if bound >= best.nanos.saturating_sub(drift) {
            *best = Offset { nanos: bound, learnt_at: enqueued };
        }
        best.nanos
    }

    fn command(&mut self, &Command { track, ref name, kind, bytes, enqueued, outcome }: &Command) {
        let enqueued = self.on_host(enqueued);
        let (start, length, state) = match outcome {
            Outcome::Ran(DeviceTimes { queued, start, end }) => {
                let offset = self.offset(track.device, enqueued, queued.unwrap_or(start));
                (offset.wrapping_add_unsigned(start), Some(end.saturating_sub(start)), None)
            }
            Outcome::Untimed(_) => (enqueued, None, Some("untimed")),
            Outcome::Failed(_) => (enqueued, None, Some("failed")),
            Outcome::Unfinished => (enqueued, None, Some("unfinished")),
        };
        let row = track.number as usize;
        self.ends.resize(self.ends.len().max(row + 1), 0);
        // Viewers drop a slice that overlaps another, as a change of the offset could make it.
        let start = start.max(enqueued).max(self.ends[row]);
        let length = match outcome {
            Outcome::Untimed(by) | Outcome::Failed(by) => Some((self.on_host(by) - start).max(0)),
            _ => length.map(|length| length.try_into().unwrap_or(0)),
        };
        self.ends[row] = start.saturating_add(length.unwrap_or(0));
        let args = CommandArgs { queued: micros(enqueued), bytes, state };
        self.add(Event {
            ph: if length.is_some() { "X" } else { "i" },
            cat: Some(kind),
            ts: micros(start),
            dur: length.map(micros),
            ..Event::metadata(name, track, args)
        });
    }
}
