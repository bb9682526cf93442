//! What watches a device's work: the timeline, the counter dumps and the power sensor.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::schedule::{Command, Failure, Schedule, Span, Work};
use super::unit::{Fabric, Unit};
use super::{Design, Device};
use crate::opencl::instruments::Profiler;
use crate::opencl::{CallError, DeviceId, Event};
use crate::power::Sensor;
use crate::profile::background::{Ticker, Turn};
use crate::profile::timeline::{self, DeviceTimes, DeviceTrace, Kind, Outcome, Track};
use crate::profile::{Dumps, ProfileError, counters};
use crate::vendor::instruments as vendor;
use crate::{DeviceInfo, Result};

/// How often work that the host is not waiting for is brought onto the timeline.
const WATCH_PERIOD: Duration = Duration::from_millis(50);
/// A command this old is marked as unfinished, so that a trace of a hang shows what hung.
const LONG_RUNNING: Duration = Duration::from_millis(250);
/// Tying the clocks together takes one more call of the driver, so it is done only this often.
const TIE_NANOS: u64 = 100_000;
const LAST_TURN_PATIENCE: Duration = Duration::from_millis(500);

/// What the timeline needs to know about a command in flight.
pub(super) struct Stamp {
    enqueued: Instant,
    is_marked: bool,
}

pub(super) struct Instruments {
    trace: Option<DeviceTrace>,
    /// When, on the device's clock, that clock was last tied to the host's.
    tied_at: Option<u64>,
    /// By lane.
    transfer_tracks: Vec<Option<Track>>,
    /// `None` if no dumps were asked for, or the device gives none.
    dumps: Option<(Dumps, Profiler)>,
    /// The loaded designs whose autorun kernels may have counters.
    autorun: Vec<Weak<Fabric>>,
}

impl Instruments {
    pub fn new(id: DeviceId, info: &DeviceInfo) -> Self {
        vendor::let_others_start();
        let wanted = counters::requested().filter(|_| !vendor::profiles_by_itself(info));
        let dumps = wanted.and_then(|dumps| match vendor::profiler_of(id, info) {
            Ok(profiler) => Some((dumps, profiler)),
            // Why it stayed off has been said.
            Err(ProfileError::NotRequested) => None,
            Err(error) => {
                log::warn!("{error}");
                None
            }
        });
        let trace = DeviceTrace::open(id, info);
        Self { trace, tied_at: None, transfer_tracks: Vec::new(), dumps, autorun: Vec::new() }
    }

    /// Is given one unit of each design that is loaded.
    pub fn design_loaded(&mut self, unit: &Unit) {
        self.autorun.retain(|known| {
            known.strong_count() > 0 && known.as_ptr() != Arc::as_ptr(&unit.fabric)
        });
        match self.dumps {
            None => {}
            Some(_) if unit.has_counters => self.autorun.push(Arc::downgrade(&unit.fabric)),
            Some(_) => {
                let design = format!("the design with kernel {}", unit.kernel);
                log::warn!("{}", ProfileError::NoCounters { design });
            }
        }
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.trace.is_some().then(|| Stamp { enqueued: Instant::now(), is_marked: false })
    }

    pub fn command_ended(
        &mut self,
        lane: usize,
        (command, event, stamp): (&Command, &Event, Option<Stamp>),
        outcome: &Result<Span, Failure>,
    ) {
        if let Some(stamp) = stamp {
            let outcome = match *outcome {
                Ok(Some((start, end))) => {
                    let is_due = self.tied_at.is_none_or(|at| start.abs_diff(at) >= TIE_NANOS);
                    self.tied_at = if is_due { Some(start) } else { self.tied_at };
                    let queued = is_due.then(|| event.queued().filter(|&at| at <= start)).flatten();
                    Outcome::Ran(DeviceTimes { queued, start, end })
                }
                Ok(None) => Outcome::Untimed(Instant::now()),
                Err(_) => Outcome::Failed(Instant::now()),
            };
            self.record(lane, command, &stamp, outcome);
        }
        if let (Some((Dumps::AfterEachLaunch, profiler)), Work::Launch(_)) =
            (self.dumps, &command.work)
        {
            self.dump_autorun(profiler);
        }
    }

    fn record(&mut self, lane: usize, command: &Command, stamp: &Stamp, outcome: Outcome) {
        let Some(trace) = &self.trace else { return };
        let (track, name, kind, bytes) = match command.work {
            Work::Launch(ref unit) => {
                let track = *unit.track.get_or_init(|| trace.track(lane, &unit.label));
                (track, unit.kernel.clone(), Kind::Kernel, None)
            }
            Work::Transfer { kind, bytes, .. } => {
                self.transfer_tracks.resize(self.transfer_tracks.len().max(lane + 1), None);
                let track = self.transfer_tracks[lane]
                    .get_or_insert_with(|| trace.track(lane, "transfers"));
                let buffer = command.accesses.last().map(|access| &access.allocation.tag);
                let name = match buffer.and_then(|buffer| buffer.label.lock().clone()) {
                    Some(label) => format!("{} {label}", kind.word()).into(),
                    None => kind.word().into(),
                };
                (*track, name, kind, Some(bytes as u64))
            }
        };
        let enqueued = stamp.enqueued;
        trace.record(timeline::Command { track, name, kind, bytes, enqueued, outcome });
    }

    /// Only the driver knows whether a design's autorun kernels have counters, so each is tried
    /// until it fails.
    fn dump_autorun(&mut self, profiler: Profiler) {
        self.autorun.retain(|fabric| {
            fabric.upgrade().is_some_and(|fabric| {
                let outcome = profiler.dump_autorun(&fabric.program);
                outcome.inspect_err(|error| log::info!("no autorun counters: {error}")).is_ok()
            })
        });
    }
}

impl Schedule {
    fn mark_unfinished(&mut self, older_than: Duration) {
        for (lane, queue) in self.lanes.iter_mut().enumerate() {
            if let Some(head) = queue.in_flight.front_mut()
                && let Some(stamp) = &mut head.stamp
                && !stamp.is_marked
                && stamp.enqueued.elapsed() >= older_than
            {
                stamp.is_marked = true;
                self.instruments.record(lane, &head.command, stamp, Outcome::Unfinished);
            }
        }
    }

    fn dump_running(&self, profiler: Profiler) -> Result<(), CallError> {
        let mut heads = self.lanes.iter().filter_map(|lane| lane.in_flight.front());
        heads.try_for_each(|head| match &head.command.work {
            Work::Launch(unit) if unit.has_counters => {
                profiler.dump_running(&self.context, &head.event)
            }
            _ => Ok(()),
        })
    }

    fn dump_at_interval(&mut self) {
        let Some((_, profiler)) = self.instruments.dumps else { return };
        self.instruments.dump_autorun(profiler);
        if let Err(error) = self.dump_running(profiler) {
            log::warn!("no more dumps at intervals: {}", ProfileError::Refused(error));
            self.instruments.dumps = None;
        }
    }
}

/// Starts what the instruments need done while the host is elsewhere.
pub(super) fn watch(schedule: &Arc<Mutex<Schedule>>) -> Vec<Ticker> {
    let start = |name, period, job: fn(&mut Schedule, Turn)| {
        let schedule = schedule.clone();
        let turn = move |turn| {
            if let Some(mut schedule) = schedule.try_lock_for(LAST_TURN_PATIENCE) {
                schedule.advance_all();
                job(&mut schedule, turn);
            }
        };
        let ticker = Ticker::start(name, period, turn);
        ticker.inspect_err(|cause| log::warn!("cannot start the thread {name}: {cause}")).ok()
    };
    let (is_traced, interval) = {
        let Instruments { trace, dumps, .. } = &schedule.lock().instruments;
        (trace.is_some(), dumps.and_then(|(dumps, _)| dumps.interval()))
    };
    let timeline = is_traced.then(|| {
        start("fpgart-watch", WATCH_PERIOD, |schedule, turn| {
            schedule.mark_unfinished(if turn == Turn::Last { Duration::ZERO } else { LONG_RUNNING })
        })
    });
    let dumps = interval
        .map(|interval| start("fpgart-dump", interval, |schedule, _| schedule.dump_at_interval()));
    [timeline, dumps].into_iter().flatten().flatten().collect()
}

impl Design {
    /// Adds the counters of the running kernels and of the autorun kernels to Intel's
    /// `profile.mon`, and returns that file's path. Kernels that have ended are in it already.
    ///
    /// The profiler must have been [requested](crate::profile::request_counters). After an error
    /// the design runs on as before.
    pub fn dump_counters(&self) -> Result<PathBuf, ProfileError> {
        let state = &self.device().0;
        let profiler = vendor::profiler_of(state.context.device, &state.info)?;
        if self.description().profiling_counters == Some(false) {
            return Err(ProfileError::NoCounters { design: self.origin().into() });
        }
        let mut schedule = state.schedule.lock();
        schedule.advance_all();
        schedule.dump_running(profiler).map_err(ProfileError::Refused)?;
        match profiler.dump_autorun(&self.0.program.fabric.program) {
            Err(error) if error.status.0 == cl_sys::CL_OUT_OF_RESOURCES => {
                return Err(ProfileError::Refused(error));
            }
            Err(error) if self.description().kernels.iter().any(|kernel| kernel.autorun) => {
                log::warn!("the autorun kernels of {} have no counters: {error}", self.origin());
            }
            _ => {}
        }
        Ok(vendor::dump_path())
    }
}

impl Device {
    /// The sensor of this device's own board. It keeps the device open.
    pub fn power_sensor(&self) -> Result<Sensor> {
        Ok(vendor::sensor_of(self.0.context.device, self.info())?.holding(self.clone()))
    }
}
