//! Chrome's trace events, one on each line. Times are microseconds on the host's monotonic clock.

use std::collections::BTreeMap;
use std::process;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use fpgart_base::names::rank;
use fpgart_report::TRACE_VERSION as VERSION;
use serde_json::{Value, json};

use super::{Command, DeviceTimes, Kind, Outcome, Record, Report, Track};

/// Every trace starts with these bytes.
pub(super) const MAGIC: &str = "[\n{\"name\":\"fpgart_trace\"";
/// Two clocks are taken to drift apart by at most one part in this many.
const DRIFT: i64 = 10_000;

/// The start of a command's event, which a track's next command can usually use again.
#[derive(Default)]
struct Row {
    opening: String,
    opened_for: Option<(Arc<str>, Kind)>,
    /// Where its last command ended.
    end: i64,
}

/// What to add to a device's clock to get the host's.
struct Offset {
    nanos: i64,
    learnt_at: i64,
}

pub(super) struct Encoder {
    origin: Instant,
    offsets: BTreeMap<u32, Offset>,
    /// By track.
    rows: Vec<Row>,
    text: Vec<u8>,
}

/// Writes `label`, then `value` with a point before its last digits. It is several times as fast
/// as a serializer, whose time would show beside a launch of a few microseconds.
fn put(text: &mut Vec<u8>, label: &str, mut value: u64, decimals: usize) {
    let (mut digits, mut start) = ([b'.'; 24], 24);
    for place in 0.. {
        start -= if place == decimals && place > 0 { 2 } else { 1 };
        digits[start] = b'0' + (value % 10) as u8;
        value /= 10;
        if value == 0 && place >= decimals {
            break;
        }
    }
    text.extend_from_slice(label.as_bytes());
    text.extend_from_slice(&digits[start..]);
}

fn whole(device: u32) -> Track {
    Track { device, number: 0 }
}

impl Encoder {
    pub fn new() -> Self {
        Self { origin: Instant::now(), offsets: BTreeMap::new(), rows: vec![], text: vec![] }
    }

    pub fn header(&self) -> String {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let start = since_1970.saturating_sub(self.origin.elapsed()).as_micros() as u64;
        let args = json!({"version": VERSION, "unix_micros": start, "process": process::id(), "rank": rank()});
        format!("{MAGIC},\"ph\":\"M\",\"pid\":0,\"tid\":0,\"ts\":0,\"args\":{args}}}")
    }

    /// The events, each after a comma.
    pub fn encode(&mut self, records: &[Record], reports: &[Report]) -> &mut Vec<u8> {
        self.text.clear();
        for record in records {
            match record {
                Record::Command(command) => self.command(command),
                // As a pair, so that an `X` stays a launch or a transfer for those who count them.
                &Record::Load { device, start, end } => {
                    for (phase, at) in [("B", start), ("E", end)] {
                        self.add("load", phase, whole(device), self.on_host(at), json!({}));
                    }
                }
                Record::Device { device, name } => {
                    self.metadata("process_name", whole(*device), json!({"name": name}))
                }
                Record::Track { track, name } => {
                    self.metadata("thread_name", *track, json!({"name": name}))
                }
                Record::Sensor { device, source, resolution } => {
                    let args = json!({"source": source, "resolution": resolution.as_secs_f64()});
                    self.metadata("fpgart_sensor", whole(*device), args)
                }
                &Record::Power { device, at, watts, celsius } => {
                    self.counter(device, at, "power", json!({"watts": watts}));
                    if let Some(celsius) = celsius {
                        self.counter(device, at, "temperature", json!({"celsius": celsius}));
                    }
                }
            }
        }
        for Report { event, args, .. } in reports {
            self.metadata(event, whole(0), args());
        }
        &mut self.text
    }

    fn add(&mut self, name: &str, phase: &str, track: Track, nanos: i64, args: Value) {
        let (pid, tid, ts) = (track.device, track.number, nanos as f64 / 1e3);
        let event =
            json!({"name": name, "ph": phase, "pid": pid, "tid": tid, "ts": ts, "args": args});
        self.text.extend(format!(",\n{event}").bytes());
    }

    fn metadata(&mut self, name: &str, track: Track, args: Value) {
        self.add(name, "M", track, 0, args);
    }

    fn counter(&mut self, device: u32, at: Instant, name: &str, args: Value) {
        self.add(name, "C", whole(device), self.on_host(at), args);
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
        let ended_by = match outcome {
            Outcome::Untimed(by) | Outcome::Failed(by) => Some(self.on_host(by)),
            _ => None,
        };
        let Track { device, number } = track;
        self.rows.resize_with(self.rows.len().max(number as usize + 1), Row::default);
        let (row, text) = (&mut self.rows[number as usize], &mut self.text);
        // Viewers drop a slice that overlaps another, as a change of the offset could make it.
        let start = start.max(enqueued).max(row.end);
        let length = length.or(ended_by.map(|end| (end - start).max(0) as u64));
        row.end = start.saturating_add_unsigned(length.unwrap_or(0));

        if !row.opened_for.as_ref().is_some_and(|known| (&known.0, known.1) == (name, kind)) {
            let (quoted, word) = (json!(**name), kind.word());
            row.opening = format!(
                ",\n{{\"name\":{quoted},\"cat\":\"{word}\",\"pid\":{device},\"tid\":{number},\"ts\":"
            );
            row.opened_for = Some((name.clone(), kind));
        }
        put(text, &row.opening, start as u64, 3);
        match length {
            Some(length) => put(text, r#","ph":"X","dur":"#, length, 3),
            None => text.extend(br#","ph":"i""#),
        }
        put(text, r#","args":{"queued":"#, enqueued as u64, 3);
        bytes.inspect(|&bytes| put(text, r#","bytes":"#, bytes, 0));
        state.inspect(|state| text.extend(format!(r#","state":"{state}""#).bytes()));
        text.extend(b"}}");
    }
}
