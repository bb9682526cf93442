//! Following one device's commands, for the runtime, for `fpgart exec` and for the virtual card.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fpgart_base::background::{Ticker, Turn};
use fpgart_opencl::Event;

use super::{Command, DeviceTimes, Kind, Outcome, Record, Recorder, Track, recorder};
use crate::power::{PowerError, Sampler, Sensor};

/// How often work that the host is not waiting for is brought onto the timeline.
const WATCH_PERIOD: Duration = Duration::from_millis(50);
/// A command this old is marked as unfinished, so that a trace of a hang shows what hung.
const LONG_RUNNING: Duration = Duration::from_millis(250);
/// Tying the clocks together takes one more call of the driver, so it is done only this often.
const TIE_NANOS: u64 = 100_000;

/// Runs a job that retires the commands that have ended, and offers the others to [`DeviceTrace::mark`].
pub fn watch(job: impl FnMut(Turn) + Send + 'static) -> Option<Ticker> {
    let ticker = Ticker::start("fpgart-watch", WATCH_PERIOD, job);
    ticker.inspect_err(|cause| log::warn!("cannot start the timeline's thread: {cause}")).ok()
}

/// Taken just before the driver is given a command.
pub struct Stamp {
    enqueued: Instant,
    is_marked: bool,
}

impl Stamp {
    pub fn now() -> Self {
        Self { enqueued: Instant::now(), is_marked: false }
    }

    /// When it was taken.
    #[cfg(feature = "fallback")]
    pub fn enqueued(&self) -> Instant {
        self.enqueued
    }
}

/// How a command appears on the timeline.
#[derive(Clone)]
pub struct Label {
    pub track: Track,
    pub name: Arc<str>,
    pub kind: Kind,
    pub bytes: Option<u64>,
}

/// A device on the timeline. Its power is sampled for as long as this lives.
///
/// The commands of one track must be recorded in the order in which they ran.
pub struct DeviceTrace {
    recorder: &'static Recorder,
    device: u32,
    /// When, on the device's clock, that clock was last tied to the host's.
    tied_at: Option<u64>,
    _sampler: Option<Sampler>,
}

impl DeviceTrace {
    /// `None` if the timeline is off. `key` tells the device from others of the same name.
    pub fn named(
        key: usize,
        name: String,
        sensor: impl FnOnce() -> Result<Sensor, PowerError>,
    ) -> Option<Self> {
        let recorder = recorder()?;
        let device = recorder.device(key, name);
        let sampler = sensor().and_then(|sensor| recorder.sample(device, sensor));
        let sampler = sampler.inspect_err(|error| log::info!("{error}")).ok();
        Some(Self { recorder, device, tied_at: None, _sampler: sampler })
    }

    /// The row for one of the device's queues. Keep it: looking it up takes a lock.
    pub fn track(&self, queue: usize, name: &str) -> Track {
        let tracks = &mut self.recorder.numbers.lock().tracks;
        let (device, number) = (self.device, tracks.len() as u32 + 1);
        let number = *tracks.entry((device, queue, name.into())).or_insert_with(|| {
            self.recorder
                .push(Record::Track { track: Track { device, number }, name: name.into() });
            number
        });
        Track { device, number }
    }

    /// `span` is that of the event, which is complete.
    pub fn completed(
        &mut self,
        label: Label,
        stamp: &Stamp,
        event: &Event,
        span: Option<(u64, u64)>,
    ) {
        let Some((start, end)) = span else {
            return self.record(label, stamp, Outcome::Untimed(Instant::now()));
        };
        let is_due = self.tied_at.is_none_or(|at| start.abs_diff(at) >= TIE_NANOS);
        self.tied_at = if is_due { Some(start) } else { self.tied_at };
        let queued = is_due.then(|| event.queued().filter(|&at| at <= start)).flatten();
        self.record(label, stamp, Outcome::Ran(DeviceTimes { queued, start, end }));
    }

    /// For a command that has run from its stamp until now, on a device with no clock of its own.
    #[cfg(feature = "fallback")]
    pub fn completed_now(&self, label: Label, stamp: &Stamp) {
        self.completed_between(label, stamp, stamp.enqueued, Instant::now());
    }

    /// For a command whose start and end are known on the host's clock.
    #[cfg(feature = "fallback")]
    pub fn completed_between(&self, label: Label, stamp: &Stamp, start: Instant, end: Instant) {
        let [queued, start, end] = [stamp.enqueued, start, end]
            .map(|at| at.saturating_duration_since(self.recorder.started).as_nanos() as u64);
        self.record(label, stamp, Outcome::Ran(DeviceTimes { queued: Some(queued), start, end }));
    }

    pub fn failed(&self, label: Label, stamp: &Stamp) {
        self.record(label, stamp, Outcome::Failed(Instant::now()));
    }

    /// Notes once that a command is taking long, or that the process is ending before it does.
    pub fn mark(&self, label: impl FnOnce() -> Label, stamp: &mut Stamp, turn: Turn) {
        if !stamp.is_marked && (turn == Turn::Last || stamp.enqueued.elapsed() >= LONG_RUNNING) {
            stamp.is_marked = true;
            self.record(label(), stamp, Outcome::Unfinished);
        }
    }

    fn record(&self, Label { track, name, kind, bytes }: Label, stamp: &Stamp, outcome: Outcome) {
        let enqueued = stamp.enqueued;
        self.recorder.push(Record::Command(Command {
            track,
            name,
            kind,
            bytes,
            enqueued,
            outcome,
        }));
    }
}
