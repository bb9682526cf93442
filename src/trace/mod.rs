//! The recorder of the timeline. Callers only queue their records; a thread writes them.

mod device;
#[cfg(feature = "fallback")]
mod fallback;
mod file;
mod format;

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, OnceLock};
use std::time::{Duration, Instant};
use std::{env, mem};

use fpgart_base::background::{self, Ticker, Turn};
use fpgart_report::ProfileError;
use parking_lot::Mutex;
use serde_json::Value;

pub use self::device::{DeviceTrace, Label, Stamp, watch};
#[cfg(feature = "fallback")]
pub use self::fallback::{OBSERVER, record_traffic};
use self::file::TraceFile;
use self::format::Encoder;
use crate::power::{PowerError, Sampler, Sensor};

/// The most that a killed process loses.
const WRITE_PERIOD: Duration = Duration::from_millis(25);
/// A report of a large design is long, and each replaces the one before.
const REPORT_PERIOD: Duration = Duration::from_secs(1);
/// A caller that gets this far ahead of the disk does the writing itself.
const LONGEST_BACKLOG: usize = 1 << 15;

static RECORDER: OnceLock<Recorder> = OnceLock::new();
static ENVIRONMENT: Once = Once::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Kernel,
    Write,
    Read,
    Copy,
    Map,
    Unmap,
}

impl Kind {
    pub fn word(self) -> &'static str {
        ["kernel", "write", "read", "copy", "map", "unmap"][self as usize]
    }
}

/// Nanoseconds on the device's clock, as its driver gives them.
#[derive(Clone, Copy)]
pub struct DeviceTimes {
    /// It ties the two clocks together, for which one command in many is enough.
    pub queued: Option<u64>,
    pub start: u64,
    pub end: u64,
}

/// A row of the timeline. Its commands run one after another.
#[derive(Clone, Copy, Debug)]
pub struct Track {
    device: u32,
    number: u32,
}

#[derive(Clone, Copy)]
pub enum Outcome {
    Ran(DeviceTimes),
    /// It had ended by this time, but the driver does not say when.
    Untimed(Instant),
    /// It had failed by this time.
    Failed(Instant),
    /// It is taking long, and the process may not live to record its end.
    Unfinished,
}

pub struct Command {
    pub track: Track,
    pub name: Arc<str>,
    pub kind: Kind,
    pub bytes: Option<u64>,
    /// Taken just before the driver was given the command.
    pub enqueued: Instant,
    pub outcome: Outcome,
}

enum Record {
    Command(Command),
    Load { device: u32, start: Instant, end: Instant },
    Device { device: u32, name: String },
    Track { track: Track, name: String },
    Sensor { device: u32, source: String, resolution: Duration },
    Power { device: u32, at: Instant, watts: f64, celsius: Option<f64> },
}

/// What the fallback has seen of a design so far.
struct Report {
    event: &'static str,
    #[cfg(feature = "fallback")]
    subject: String,
    /// Most reports are replaced before they are written, so none is turned into JSON until then.
    args: Box<dyn Fn() -> Value + Send>,
}

#[derive(Default)]
struct Backlog {
    records: Vec<Record>,
    /// Only the latest of each subject counts, so only that waits here.
    reports: Vec<Report>,
    /// The thread has stopped, as the process is ending.
    is_unattended: bool,
}

#[derive(Default)]
struct Numbers {
    devices: HashMap<(usize, String), u32>,
    tracks: HashMap<(u32, usize, String), u32>,
}

struct Writer {
    /// `None` once a write has failed.
    file: Option<TraceFile>,
    encoder: Encoder,
    spare: Vec<Record>,
    reports_due: Instant,
}

struct Recorder {
    path: PathBuf,
    #[cfg(feature = "fallback")]
    started: Instant,
    backlog: Mutex<Backlog>,
    numbers: Mutex<Numbers>,
    writer: Mutex<Writer>,
    _ticker: Ticker,
}

/// Starts the timeline, as `FPGART_TRACE` does, for the devices that are opened from now on.
///
/// Returns the file's path, which differs from `path` where another process has that.
pub fn trace_to(path: impl AsRef<Path>) -> Result<PathBuf, ProfileError> {
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = STARTING.lock();
    if let Some(recorder) = RECORDER.get() {
        return Err(ProfileError::AlreadyTracing { path: recorder.path.clone() });
    }
    let refused = |cause| ProfileError::Write { path: path.as_ref().into(), cause };
    let encoder = Encoder::new();
    let file = TraceFile::create(path.as_ref(), &encoder.header()).map_err(refused)?;
    let write = |turn| {
        if let Some(recorder) = RECORDER.get() {
            recorder.backlog.lock().is_unattended = turn == Turn::Last;
            recorder.write();
        }
    };
    let recorder = Recorder {
        path: file.path.clone(),
        #[cfg(feature = "fallback")]
        started: Instant::now(),
        backlog: Mutex::default(),
        numbers: Mutex::default(),
        writer: Mutex::new(Writer {
            file: Some(file),
            encoder,
            spare: Vec::new(),
            reports_due: Instant::now(),
        }),
        _ticker: Ticker::start("fpgart-trace", WRITE_PERIOD, write).map_err(refused)?,
    };
    log::info!("the timeline goes to {}", recorder.path.display());
    Ok(RECORDER.get_or_init(|| recorder).path.clone())
}

/// Leaves `FPGART_TRACE` to another copy of fpgart in this process.
#[cfg(feature = "fallback")]
pub fn ignore_environment() {
    ENVIRONMENT.call_once(|| {});
}

fn recorder() -> Option<&'static Recorder> {
    ENVIRONMENT.call_once(|| {
        let path = env::var_os("FPGART_TRACE").filter(|path| !path.is_empty());
        if let Some(Err(error)) = path.filter(|_| RECORDER.get().is_none()).map(trace_to) {
            log::warn!("there will be no timeline: {error}");
        }
    });
    RECORDER.get()
}

/// The first call creates the file that `FPGART_TRACE` names. Later ones cost two loads.
#[cfg(feature = "fallback")]
pub fn is_on() -> bool {
    recorder().is_some()
}

/// Records that a design has been loaded, from `start` until now. The device is given as to
/// [`DeviceTrace::named`].
pub fn record_load(key: usize, name: &dyn Display, start: Instant) {
    if let Some(recorder) = recorder() {
        let device = recorder.device(key, name.to_string());
        recorder.push(Record::Load { device, start, end: Instant::now() });
    }
}

impl Recorder {
    fn queue(&self, add: impl FnOnce(&mut Backlog)) {
        let mut backlog = self.backlog.lock();
        add(&mut backlog);
        let is_due = backlog.is_unattended || backlog.records.len() >= LONGEST_BACKLOG;
        drop(backlog);
        if is_due {
            self.write();
        }
    }

    fn push(&self, record: Record) {
        self.queue(|backlog| backlog.records.push(record));
    }

    fn write(&self) {
        if background::is_forked_copy() {
            return self.backlog.lock().records.clear();
        }
        let Writer { file, encoder, spare, reports_due } = &mut *self.writer.lock();
        let mut backlog = self.backlog.lock();
        mem::swap(&mut backlog.records, spare);
        let is_due = backlog.is_unattended || Instant::now() >= *reports_due;
        let reports = if is_due { mem::take(&mut backlog.reports) } else { Vec::new() };
        if !reports.is_empty() {
            *reports_due = Instant::now() + REPORT_PERIOD;
        }
        drop(backlog);
        let outcome = file.as_mut().map(|file| file.append(encoder.encode(spare, &reports)));
        spare.clear();
        if let Some(Err(cause)) = outcome {
            *file = None;
            log::warn!("the timeline ends here: cannot write {}: {cause}", self.path.display());
        }
    }
}

impl Sensor {
    /// Like [`Self::sample`], and adds the samples to the timeline if [`trace_to`] has started
    /// one. A device that this process opens is on the timeline in any case.
    pub fn sample_into_trace(&self) -> Result<Sampler, PowerError> {
        match RECORDER.get() {
            Some(recorder) => recorder.sample(recorder.device(0, self.to_string()), self.clone()),
            None => self.sample(),
        }
    }
}

impl Recorder {
    /// Draws a device's power curve, for as long as the result lives.
    fn sample(&'static self, device: u32, sensor: Sensor) -> Result<Sampler, PowerError> {
        let (source, resolution) = (sensor.source.clone(), sensor.resolution);
        self.push(Record::Sensor { device, source, resolution });
        Sampler::start(
            sensor,
            Some(Box::new(move |at, reading| {
                self.push(Record::Power {
                    device,
                    at,
                    watts: reading.watts,
                    celsius: reading.celsius,
                });
            })),
        )
    }

    /// A device that is opened again keeps its rows.
    fn device(&self, key: usize, name: String) -> u32 {
        let devices = &mut self.numbers.lock().devices;
        let device = devices.len() as u32 + 1;
        *devices.entry((key, name.clone())).or_insert_with(|| {
            self.push(Record::Device { device, name });
            device
        })
    }
}

#[cfg(test)]
mod tests;
