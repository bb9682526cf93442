//! Waiting. It mostly polls: a driver's own wait has no deadline, sees no other kernel fail, and is
//! slower to wake.

use std::fmt::Display;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use fpgart_base::background::Ticker;
use parking_lot::{Mutex, MutexGuard};

use super::command::Command;
use super::device::State;
use super::schedule::{Blocker, Locked, Schedule, Scheduler, Span, Ticket};
use super::unit::Unit;
use crate::{Error, Result};

/// For this long a wait only yields, since the shortest sleep outlasts a short kernel.
const EAGER: Duration = Duration::from_micros(200);
/// The same for a transfer, whose rate even one short sleep would spoil.
const EAGER_IN_TRANSFER: Duration = Duration::from_millis(4);
/// After that it sleeps for this share of the time waited, which bounds how late it can be.
const SLEEP_DIVISOR: u32 = 64;
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
const FIRST_LOG_AFTER: Duration = Duration::from_secs(10);

/// A launch waits when its unit has this many unfinished, which keeps memory flat and XRT within
/// its cache of command buffers...
pub(super) const DEEPEST_QUEUE: usize = 64;
/// ...unless none ends for this long: the unit may need a partner that is not launched yet.
const STALL: Duration = Duration::from_millis(100);

const STRANGER_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) struct Deadline {
    start: Instant,
    limit: Option<Duration>,
    eager: Duration,
}

impl Deadline {
    pub fn after(limit: Option<Duration>) -> Self {
        Self { start: Instant::now(), limit, eager: EAGER }
    }

    pub fn for_transfer(self) -> Self {
        Self { eager: EAGER_IN_TRANSFER, ..self }
    }

    #[cfg(feature = "async")]
    pub fn has_passed(&self, now: Instant) -> bool {
        self.limit.is_some_and(|limit| now.saturating_duration_since(self.start) >= limit)
    }

    pub fn is_set(&self) -> bool {
        self.limit.is_some()
    }
}

/// What a thread that polls does between two looks.
#[cfg(feature = "fallback")]
pub fn pause_after(waited: Duration) {
    pause(waited, EAGER);
}

fn pause(waited: Duration, eager: Duration) {
    match waited < eager {
        true => thread::yield_now(),
        false => thread::sleep((waited / SLEEP_DIVISOR).min(LONGEST_SLEEP)),
    }
}

impl Scheduler {
    fn log_long_wait(&self) {
        let blocked = self.lock().blocked.filter(|(since, due)| since.elapsed() >= *due);
        let Some(((since, _), mut poller)) = blocked.zip(self.poller.try_lock()) else { return };
        let mut schedule = self.poll_with(&mut poller);
        let Some((_, due)) = &mut schedule.blocked else { return };
        *due *= 2;
        let (waiting_for, activity) = ("the device's work".into(), schedule.activity());
        drop(schedule);
        log::warn!("{}", Error::Timeout { waiting_for, after: since.elapsed(), activity });
    }
}

impl State {
    pub fn wait_until(
        &self,
        deadline: Deadline,
        what: &dyn Display,
        is_over: impl Fn(&Schedule) -> bool,
    ) -> Result<()> {
        let mut next_log = FIRST_LOG_AFTER;
        let start = Instant::now();
        loop {
            let schedule = self.scheduler.poll();
            if is_over(&schedule) {
                return Ok(());
            }
            let (waited, after) = (start.elapsed(), deadline.start.elapsed());
            let is_late = deadline.limit.is_some_and(|limit| after >= limit);
            let activity = (is_late || waited >= next_log).then(|| schedule.activity());
            drop(schedule);
            if let Some(activity) = activity {
                let timeout = Error::Timeout { waiting_for: what.to_string(), after, activity };
                if is_late {
                    return Err(timeout);
                }
                log::warn!("{timeout}");
                next_log *= 2;
            }
            pause(waited, deadline.eager);
        }
    }

    /// Waits inside the driver for all work, where that is quicker and loses nothing:
    /// there is no deadline, and all the work is in one queue.
    fn leave_to_driver(&self, deadline: Deadline) {
        let mut schedule = self.scheduler.lock();
        let mut busy = schedule.lanes.iter().filter(|lane| !lane.in_flight.is_empty());
        let (Some(lane), None, None) = (busy.next(), busy.next(), deadline.limit) else { return };
        if lane.in_flight.len() < self.quirks.waits_well_from {
            return;
        }
        let queue = lane.queue.clone();
        schedule.blocked.get_or_insert((deadline.start, FIRST_LOG_AFTER));
        drop(schedule);
        self.watchdog.get_or_init(|| {
            let scheduler = self.scheduler.clone();
            let watch = move |_| scheduler.log_long_wait();
            Ticker::start("fpgart-wait", FIRST_LOG_AFTER / 10, watch).ok()
        });
        queue.finish();
        self.scheduler.lock().blocked = None;
    }

    pub fn wait_until_idle(&self, deadline: Deadline) -> Result<()> {
        self.leave_to_driver(deadline);
        self.wait_until(deadline, &"the device's work", Schedule::is_idle)
    }

    pub fn wait_for(
        &self,
        deadline: Deadline,
        what: &dyn Display,
        ticket: &Ticket,
    ) -> Result<Span> {
        self.wait_until(deadline, what, |_| ticket.get().is_some())?;
        self.outcome(ticket)
    }

    /// The command has ended.
    pub fn outcome(&self, ticket: &Ticket) -> Result<Span> {
        ticket.wait().clone().map_err(|failure| {
            self.scheduler.lock().unreported.take_if(|unreported| *unreported == failure);
            failure.into()
        })
    }
}

impl Scheduler {
    /// Holds the host back while it is far ahead of a unit that is making progress.
    #[inline]
    pub fn wait_for_room(&self, schedule: &mut Locked<'_>, unit: &Unit) {
        // Asking the driver at every launch would contend with its threads for its locks.
        let load = schedule.load_of(unit);
        if load > 0 && load.is_multiple_of(DEEPEST_QUEUE) {
            MutexGuard::unlocked(schedule, || self.let_queue_shorten(unit, load));
        }
    }

    fn let_queue_shorten(&self, unit: &Unit, mut load: usize) {
        let (start, mut moved_at) = (Instant::now(), Instant::now());
        loop {
            let now = self.poll().load_of(unit);
            if now < load {
                (moved_at, load) = (Instant::now(), now);
            }
            if load <= DEEPEST_QUEUE / 2 || moved_at.elapsed() >= STALL {
                return;
            }
            // The device has work enough, and its driver can use the processor.
            pause(start.elapsed(), Duration::ZERO);
        }
    }

    /// For a design whose channels are unknown, holds the host back until the kernels that use the
    /// launch's buffers have ended.
    ///
    /// Queueing the launch behind them could not be undone, and would hang if a channel joins them.
    /// So a kernel that does not end in time is taken to be waiting for this one.
    #[inline]
    pub fn wait_for_strangers(&self, schedule: &mut Locked<'_>, command: &Command) {
        if let Some(unit) = command.unit()
            && let Some(partners) = &unit.partners
        {
            let blockers = schedule.blockers(&command.accesses, None);
            let others = blockers.iter().filter(|blocker| Some(&blocker.lane) != unit.lane.get());
            let mut start = None;
            for blocker in others {
                let start = *start.get_or_insert_with(Instant::now);
                MutexGuard::unlocked(schedule, || self.outwait(blocker, (unit, partners), start));
            }
        }
    }

    fn outwait(
        &self,
        blocker: &Blocker,
        (unit, partners): (&Unit, &Mutex<Vec<Arc<str>>>),
        start: Instant,
    ) {
        loop {
            let schedule = self.poll();
            let head = schedule.lanes[blocker.lane].in_flight.front();
            let other = match head.and_then(|head| head.command.unit()) {
                Some(other) if !schedule.has_ended(blocker) => other.kernel.clone(),
                _ => return,
            };
            drop(schedule);
            if other == unit.kernel || partners.lock().contains(&other) {
                return;
            } else if start.elapsed() >= STRANGER_PATIENCE {
                log::warn!(
                    "kernels {other} and {} share {}, and from now on run at the same time: {other} has not ended \
                    in {STRANGER_PATIENCE:?}, and the bitstream does not say whether a channel joins them. If none does, \
                    their results are wrong; put the design's .cl file beside the bitstream",
                    unit.kernel,
                    blocker.buffer
                );
                return partners.lock().push(other);
            }
            pause(start.elapsed(), EAGER);
        }
    }
}
