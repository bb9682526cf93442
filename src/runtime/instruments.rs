//! What watches a device's work: the timeline, the counter dumps and the power sensor.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use fpgart_base::background::{Ticker, Turn};
use fpgart_opencl::instruments::Profiler;
use fpgart_opencl::{Context, DeviceId, Event};

use super::command::{Command, Work};
use super::repeat::Call;
use super::schedule::{Locked, Scheduler, Span};
use super::unit::{Fabric, Unit};
use super::{Design, Device, Failure};
use crate::driver::instruments as driver;
use crate::driver::instruments::counters;
use crate::power::Sensor;
use crate::profile::{Dumps, ProfileError};
use crate::trace::{self, DeviceTrace, Kind, Label, Stamp, Track};
use crate::{DeviceInfo, Result};

const LAST_TURN_PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Instruments {
    trace: Option<DeviceTrace>,
    /// By lane.
    transfer_tracks: Vec<Option<Track>>,
    /// `None` if no dumps were asked for, or the device gives none.
    dumps: Option<(Dumps, Profiler)>,
    /// The loaded designs whose autorun kernels may have counters.
    autorun: Vec<Weak<Fabric>>,
}

impl Instruments {
    pub fn new(id: DeviceId, info: &DeviceInfo) -> Self {
        driver::let_others_start();
        let wanted = counters::requested().filter(|_| !driver::profiles_by_itself(info));
        let dumps = wanted.and_then(|dumps| match driver::profiler_of(id, info) {
            Ok(profiler) => Some((dumps, profiler)),
            // Why it stayed off has been said.
            Err(ProfileError::NotRequested) => None,
            Err(error) => {
                log::warn!("{error}");
                None
            }
        });
        let trace = crate::driver::instruments::trace_of(id, info);
        Self { trace, transfer_tracks: Vec::new(), dumps, autorun: Vec::new() }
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

    pub fn is_traced(&self) -> bool {
        self.trace.is_some()
    }

    #[inline]
    pub fn command_ended(
        &mut self,
        lane: usize,
        (command, event, stamp): (&Command, &Event, Option<Stamp>),
        outcome: &Result<Span, Failure>,
    ) {
        if let (Some(trace), Some(stamp)) = (&mut self.trace, stamp) {
            let label = label(trace, &mut self.transfer_tracks, lane, command);
            match *outcome {
                Ok(span) => trace.completed(label, &stamp, event, span),
                Err(_) => trace.failed(label, &stamp),
            }
        }
        if let (Some((Dumps::AfterEachLaunch, profiler)), Work::Launch(_)) =
            (self.dumps, &command.work)
        {
            self.dump_autorun(profiler);
        }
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

fn label(
    trace: &DeviceTrace,
    transfer_tracks: &mut Vec<Option<Track>>,
    lane: usize,
    command: &Command,
) -> Label {
    match command.work {
        Work::Launch(Call { ref unit, .. }) => {
            let track = *unit.track.get_or_init(|| trace.track(lane, &unit.label));
            Label { track, name: unit.kernel.clone(), kind: Kind::Kernel, bytes: None }
        }
        Work::Transfer { kind, bytes, .. } => {
            transfer_tracks.resize(transfer_tracks.len().max(lane + 1), None);
            let track =
                *transfer_tracks[lane].get_or_insert_with(|| trace.track(lane, "transfers"));
            let buffer = command.accesses.last().map(|access| &access.allocation.tag);
            let name = match buffer.and_then(|buffer| buffer.label.lock().clone()) {
                Some(label) => format!("{} {label}", kind.word()).into(),
                None => kind.word().into(),
            };
            Label { track, name, kind, bytes: Some(bytes as u64) }
        }
    }
}

impl Instruments {
    fn mark_unfinished(&mut self, mut schedule: Locked<'_>, turn: Turn) {
        let Self { trace: Some(trace), transfer_tracks, .. } = self else { return };
        for (lane, queue) in schedule.lanes.iter_mut().enumerate() {
            if let Some(head) = queue.in_flight.front_mut()
                && let Some(stamp) = &mut head.stamp
            {
                trace.mark(|| label(trace, transfer_tracks, lane, &head.command), stamp, turn);
            }
        }
    }

    fn dump_at_interval(&mut self, context: &Context, running: Vec<Arc<Event>>) {
        let Some((_, profiler)) = self.dumps else { return };
        self.dump_autorun(profiler);
        if let Err(error) = running.iter().try_for_each(|it| profiler.dump_running(context, it)) {
            log::warn!("no more dumps at intervals: {}", ProfileError::Refused(error.into()));
            self.dumps = None;
        }
    }
}

/// The events of the running kernels that may have counters.
fn running(schedule: Locked<'_>) -> Vec<Arc<Event>> {
    let heads = schedule.lanes.iter().filter_map(|lane| lane.in_flight.front());
    let counted = heads.filter(|head| head.command.unit().is_some_and(|unit| unit.has_counters));
    counted.map(|head| head.event.clone()).collect()
}

/// Starts what the instruments need done while the host is elsewhere.
pub(super) fn watch(scheduler: &Arc<Scheduler>) -> Vec<Ticker> {
    let in_turn = |job: fn(&mut Instruments, Locked<'_>, &Context, Turn)| {
        let scheduler = scheduler.clone();
        move |turn| {
            if let Some(mut poller) = scheduler.poller.try_lock_for(LAST_TURN_PATIENCE) {
                let schedule = scheduler.poll_with(&mut poller);
                job(&mut poller.instruments, schedule, &scheduler.context, turn);
            }
        }
    };
    let (is_traced, interval) = {
        let Instruments { trace, dumps, .. } = &scheduler.poller.lock().instruments;
        (trace.is_some(), dumps.and_then(|(dumps, _)| dumps.interval()))
    };
    let timeline = is_traced.then(|| {
        trace::watch(in_turn(|all, schedule, _, turn| all.mark_unfinished(schedule, turn)))
    });
    let dumps = interval.map(|interval| {
        let dump =
            in_turn(|all, schedule, context, _| all.dump_at_interval(context, running(schedule)));
        let ticker = Ticker::start("fpgart-dump", interval, dump);
        ticker.inspect_err(|cause| log::warn!("cannot start the thread for dumps: {cause}")).ok()
    });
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
        let profiler = driver::profiler_of(state.context.device, &state.info)?;
        if self.description().profiling_counters == Some(false) {
            return Err(ProfileError::NoCounters { design: self.origin().into() });
        }
        let mut poller = state.scheduler.poller.lock();
        for event in running(state.scheduler.poll_with(&mut poller)) {
            let outcome = profiler.dump_running(&state.context, &event);
            outcome.map_err(|error| ProfileError::Refused(error.into()))?;
        }
        match profiler.dump_autorun(&self.0.program.fabric.program) {
            Err(error) if error.status.0 == cl_sys::CL_OUT_OF_RESOURCES => {
                return Err(ProfileError::Refused(error.into()));
            }
            Err(error) if self.description().kernels.iter().any(|kernel| kernel.autorun) => {
                log::warn!("the autorun kernels of {} have no counters: {error}", self.origin());
            }
            _ => {}
        }
        Ok(driver::dump_path())
    }
}

impl Device {
    /// The sensor of this device's own board. It keeps the device open.
    pub fn power_sensor(&self) -> Result<Sensor> {
        Ok(driver::sensor_of(self.0.context.device, self.info())?.holding(self.clone()))
    }
}
