//! Waiting. It polls: a driver's own wait has no deadline, and Intel's runtime has no thread of
//! its own to move waiting commands on.

use std::fmt::Display;
use std::thread;
use std::time::{Duration, Instant};

use super::device::State;
use super::schedule::{Schedule, Span, Ticket};
use super::unit::Unit;
use crate::{Error, Result};

/// For this long a wait only yields, since the shortest sleep outlasts a short kernel.
const EAGER: Duration = Duration::from_micros(200);
/// After that it sleeps for this share of the time waited, which bounds how late it can be.
const SLEEP_DIVISOR: u32 = 64;
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
const FIRST_LOG_AFTER: Duration = Duration::from_secs(10);

/// A launch waits when its unit has this many unfinished, which keeps memory flat and XRT within
/// its cache of command buffers...
const DEEPEST_QUEUE: usize = 64;
/// ...unless none ends for this long: the unit may need a partner that is not launched yet.
const STALL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) struct Deadline {
    start: Instant,
    limit: Option<Duration>,
}

impl Deadline {
    pub fn after(limit: Option<Duration>) -> Self {
        Self { start: Instant::now(), limit }
    }

    pub fn is_set(&self) -> bool {
        self.limit.is_some()
    }
}

fn pause(waited: Duration) {
    match waited < EAGER {
        true => thread::yield_now(),
        false => thread::sleep((waited / SLEEP_DIVISOR).min(LONGEST_SLEEP)),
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
            let mut schedule = self.schedule.lock();
            schedule.advance_all();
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
            pause(waited);
        }
    }

    pub fn wait_until_idle(&self, deadline: Deadline) -> Result<()> {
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
            self.schedule.lock().unreported.take_if(|unreported| *unreported == failure);
            failure.into()
        })
    }

    /// Holds the host back while it is far ahead of a unit that is making progress.
    pub fn wait_for_room(&self, unit: &Unit) {
        // Asking the driver at every launch would contend with its threads for its locks.
        let Some(&lane) = unit.lane.get() else { return };
        let mut load = self.schedule.lock().lanes[lane].in_flight.len();
        if load == 0 || !load.is_multiple_of(DEEPEST_QUEUE) {
            return;
        }
        let (start, mut moved_at) = (Instant::now(), Instant::now());
        loop {
            let mut schedule = self.schedule.lock();
            schedule.advance_all();
            let now = schedule.lanes[lane].in_flight.len();
            drop(schedule);
            if now < load {
                (moved_at, load) = (Instant::now(), now);
            }
            if load <= DEEPEST_QUEUE / 2 || moved_at.elapsed() >= STALL {
                return;
            }
            pause(start.elapsed());
        }
    }
}
