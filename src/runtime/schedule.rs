//! The work in flight on one device, and the order that its buffers impose.
//!
//! A lane is a queue: one for each compute unit, and one for each transfer under way, so that no
//! command waits behind one that it has nothing to do with.
//!
//! Any call of a driver may block, so none is made while the schedule is locked. A command is
//! therefore submitted in three steps:
//!
//! 1. Under the lock it *reserves* its lane and its buffers, and learns what it has to wait for.
//! 2. With no lock, it is enqueued.
//! 3. Under the lock again, it joins its lane and gives up the reservation.
//!
//! A command that needs the same lane, or conflicts over a buffer, waits for the reservation to
//! end. So what step 1 has learnt is still true in step 3, and a command that the driver refuses
//! leaves no trace.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use fpgart_opencl::{CallError, Context, Event, Queue};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Failure;
use super::allocation::{LaneUse, Tag};
use super::command::{Access, Command};
use super::instruments::Instruments;
use super::poll::Poller;
use super::unit::Unit;
use crate::driver::Quirks;
use crate::trace::Stamp;

/// When a command started and ended on the device's clock, if the driver says.
pub(super) type Span = Option<(u64, u64)>;

/// Is filled in when its command ends.
pub(super) type Ticket = Arc<OnceLock<Result<Span, Failure>>>;

/// An earlier command that a later one waits for, because of a buffer.
pub(super) struct Blocker {
    pub lane: usize,
    number: u64,
    pub buffer: Arc<Tag>,
}

pub(super) struct Pending {
    /// Other threads hold it while they ask for its status or put it in a wait list.
    pub event: Arc<Event>,
    pub command: Arc<Command>,
    pub blockers: Vec<Blocker>,
    pub stamp: Option<Stamp>,
    /// The driver's count of hidden failures when it was given the command.
    pub failures_before: usize,
    pub ticket: Ticket,
}

pub(super) struct Lane {
    pub in_flight: VecDeque<Pending>,
    /// Commands are numbered from 1, and this many have ended.
    pub ended: u64,
    owner: Weak<Unit>,
    pub queue: Arc<Queue>,
}

/// The fields are in the order in which a driver wants them released.
pub(super) struct Scheduler {
    schedule: Mutex<Schedule>,
    /// Is taken before the schedule.
    pub poller: Mutex<Poller>,
    reservation_ended: Condvar,
    is_traced: bool,
    pub quirks: Quirks,
    pub context: Arc<Context>,
}

#[derive(Default)]
pub(super) struct Schedule {
    pub lanes: Vec<Lane>,
    /// The commands that are being enqueued, each with its lane.
    reserved: Vec<(usize, Arc<Command>)>,
    /// The lane of the latest command, if that is not yet in the history of its buffers. Nothing
    /// reads the history while one launch is repeated, so only the last repeat is recorded.
    unrecorded: Option<usize>,
    /// Every compute unit of the designs that are loaded.
    pub units: Vec<Weak<Unit>>,
    /// What frees the device from a hung kernel.
    pub recovery: Option<&'static str>,
    pub kernel_time: Option<Duration>,
    /// The first failure that no wait has returned.
    pub unreported: Option<Failure>,
    /// When a wait inside the driver began, and after how long it is next logged.
    pub blocked: Option<(Instant, Duration)>,
    /// Those of launches that nobody waited for. Allocating contends with the driver's threads.
    pub spare_tickets: Vec<Ticket>,
}

pub(super) type Locked<'a> = MutexGuard<'a, Schedule>;

/// A command on its way from step 1 to step 3.
pub(super) struct Submission {
    pub command: Arc<Command>,
    lane: usize,
    queue: Option<Arc<Queue>>,
    blockers: Vec<Blocker>,
    waits: Vec<Arc<Event>>,
    /// What step 2 leaves: the event, the stamp, and the count of hidden failures before it.
    enqueued: Option<(Arc<Event>, Option<Stamp>, usize)>,
}

impl Submission {
    pub fn of(command: Arc<Command>) -> Self {
        let (blockers, waits) = (Vec::new(), Vec::new());
        Self { command, lane: 0, queue: None, blockers, waits, enqueued: None }
    }

    pub fn is_held_back(&self) -> bool {
        !self.blockers.is_empty()
    }
}

impl Scheduler {
    pub fn new(context: Arc<Context>, quirks: Quirks, instruments: Instruments) -> Self {
        Self {
            schedule: Mutex::new(Schedule {
                kernel_time: Some(Duration::ZERO),
                recovery: quirks.recovery,
                ..Default::default()
            }),
            is_traced: instruments.is_traced(),
            poller: Mutex::new(Poller::new(instruments)),
            reservation_ended: Condvar::new(),
            quirks,
            context,
        }
    }

    /// The schedule as it was at the last [poll](Self::poll).
    #[inline]
    pub fn lock(&self) -> Locked<'_> {
        self.schedule.lock()
    }

    pub fn enrol<'a>(&self, units: impl Iterator<Item = &'a Arc<Unit>>) {
        let mut units = units.peekable();
        if let Some(unit) = units.peek() {
            self.poller.lock().instruments.design_loaded(unit);
        }
        let mut schedule = self.lock();
        schedule.units.retain(|unit| unit.strong_count() > 0);
        schedule.units.extend(units.map(Arc::downgrade));
    }

    /// The first half of step 1. The commands are reserved all at once, so two groups cannot each
    /// hold what the other needs. After a success, [`Self::commit`] must follow.
    #[inline]
    pub fn reserve(
        &self,
        schedule: &mut Locked<'_>,
        submissions: &mut [Submission],
    ) -> Result<(), CallError> {
        let mut next = 0;
        while let Some(Submission { command, lane, .. }) = submissions.get_mut(next) {
            match schedule.lane_for(command) {
                Some(free) if !schedule.is_reserved(free, command) => {
                    (*lane, next) = (free, next + 1);
                    continue;
                }
                Some(_) => self.reservation_ended.wait(schedule),
                None => self.add_lane(schedule)?,
            }
            // The lock has been released, so the earlier ones have to be looked at again.
            next = 0;
        }
        for Submission { command, lane, .. } in submissions {
            schedule.reserved.push((*lane, command.clone()));
        }
        Ok(())
    }

    #[cold]
    fn add_lane(&self, schedule: &mut Locked<'_>) -> Result<(), CallError> {
        let queue = Arc::new(MutexGuard::unlocked(schedule, || Queue::new(&self.context))?);
        let (in_flight, owner) = (VecDeque::new(), Weak::new());
        schedule.lanes.push(Lane { in_flight, ended: 0, owner, queue });
        Ok(())
    }

    /// Step 2. `call` is given the command, its queue and its wait list.
    #[inline]
    pub fn enqueue(
        &self,
        submission: &mut Submission,
        call: impl FnOnce(&Command, &Queue, &[&Event]) -> Result<Event, CallError>,
    ) -> Result<(), CallError> {
        let Some(queue) = &submission.queue else { return Ok(()) };
        let (stamp, failures) = (self.is_traced.then(Stamp::now), (self.quirks.hidden_failures)());
        let waits = match &submission.waits[..] {
            [] => Vec::new(),
            waits => Vec::from_iter(waits.iter().map(|event| &**event)),
        };
        let event = call(&submission.command, queue, &waits)?;
        submission.enqueued = Some((Arc::new(event), stamp, failures));
        submission.waits.clear();
        Ok(())
    }

    /// Step 3. `take` is given a ticket for each command that has been enqueued.
    #[inline]
    pub fn commit(&self, submissions: &mut [Submission], mut take: impl FnMut(Ticket)) {
        let mut schedule = self.lock();
        for Submission { command, lane, blockers, enqueued, .. } in &mut *submissions {
            let is_ours = |(_, reserved): &(_, Arc<Command>)| Arc::ptr_eq(reserved, command);
            let Some(position) = schedule.reserved.iter().position(is_ours) else { continue };
            let (_, command) = schedule.reserved.swap_remove(position);
            let Some((event, stamp, failures_before)) = enqueued.take() else { continue };
            if !schedule.is_repeat(*lane, &command) {
                schedule.record_latest();
            }
            let (ticket, blockers) =
                (schedule.spare_tickets.pop().unwrap_or_default(), std::mem::take(blockers));
            take(ticket.clone());
            let pending = Pending { event, command, blockers, stamp, failures_before, ticket };
            schedule.lanes[*lane].in_flight.push_back(pending);
            schedule.unrecorded = Some(*lane);
        }
        // A group's launches do not wait for each other, but a later one that repeats the last must.
        if submissions.len() > 1 {
            schedule.record_latest();
        }
        drop(schedule);
        self.reservation_ended.notify_all();
        if self.quirks.needs_flush {
            // The command is the driver's now, so its caller must go on to wait for it.
            for queue in submissions.iter().filter_map(|it| it.queue.as_ref()) {
                queue.flush().unwrap_or_else(|error| log::warn!("{error}"));
            }
        }
    }
}

impl Schedule {
    pub fn is_idle(&self) -> bool {
        self.lanes.iter().all(|lane| lane.in_flight.is_empty())
    }

    pub fn has_ended(&self, blocker: &Blocker) -> bool {
        blocker.number <= self.lanes[blocker.lane].ended
    }

    /// The number of a unit's launches that have not ended.
    #[inline]
    pub fn load_of(&self, unit: &Unit) -> usize {
        unit.lane.get().map_or(0, |&lane| self.lanes[lane].in_flight.len())
    }

    /// The second half of step 1.
    #[inline]
    pub fn order(&mut self, submission: &mut Submission) {
        let Submission { command, lane, queue, blockers, waits, .. } = submission;
        *queue = Some(self.lanes[*lane].queue.clone());
        // A repeat is behind the launch that it repeats, and so behind all that this waits for.
        if self.is_repeat(*lane, command) {
            return;
        }
        *blockers = self.blockers(&command.accesses, command.unit().map(|unit| &**unit));
        for &Blocker { lane, number, .. } in &*blockers {
            let Lane { in_flight, ended, .. } = &self.lanes[lane];
            waits.push(in_flight[(number - ended - 1) as usize].event.clone());
        }
    }

    #[inline]
    fn is_repeat(&self, lane: usize, command: &Arc<Command>) -> bool {
        self.unrecorded == Some(lane)
            && self.lanes[lane].in_flight.back().is_some_and(|it| Arc::ptr_eq(&it.command, command))
    }

    /// Adds the latest command to the history of its buffers, unless it has ended.
    fn record_latest(&mut self) {
        let Some(index) = self.unrecorded.take() else { return };
        let Lane { in_flight, ended, .. } = &self.lanes[index];
        let Some(Pending { command, .. }) = in_flight.back() else { return };
        let number = ended + in_flight.len() as u64;
        for access @ Access { allocation, writes, .. } in &command.accesses {
            let (bytes, uses) = (access.bytes(), &mut allocation.tag.uses.lock());
            let is_same = |known: &LaneUse| known.lane == index && known.bytes == bytes;
            let position = uses.iter().position(is_same).unwrap_or_else(|| {
                uses.retain(|known| known.last_use > self.lanes[known.lane].ended);
                uses.push(LaneUse { lane: index, bytes, last_use: 0, last_write: 0 });
                uses.len() - 1
            });
            uses[position].last_use = number;
            if *writes {
                uses[position].last_write = number;
            }
        }
    }

    /// What a command with these accesses has to wait for. `unit` is `None` for a transfer.
    pub fn blockers(&mut self, accesses: &[Access], unit: Option<&Unit>) -> Vec<Blocker> {
        self.record_latest();
        let (own_lane, network) = unit.map_or((None, None), |unit| (unit.lane.get(), unit.network));
        let mut blockers: Vec<Blocker> = Vec::new();
        for access @ Access { allocation, writes, .. } in accesses {
            let (own, uses) = (access.bytes(), allocation.tag.uses.lock());
            let overlaps =
                |known: &&LaneUse| known.bytes.start < own.end && own.start < known.bytes.end;
            for &LaneUse { lane, last_use, last_write, .. } in uses.iter().filter(overlaps) {
                let number = if *writes { last_use } else { last_write };
                // A lane is in order by itself, and kernels that a stream joins must run together.
                let is_joined = || {
                    let other = self.lanes[lane].in_flight.front().and_then(|it| it.command.unit());
                    network.is_some() && other.is_some_and(|other| other.network == network)
                };
                let is_covered =
                    || blockers.iter().any(|known| known.lane == lane && known.number >= number);
                if number > self.lanes[lane].ended
                    && own_lane != Some(&lane)
                    && !is_joined()
                    && !is_covered()
                {
                    blockers.push(Blocker { lane, number, buffer: allocation.tag.clone() });
                }
            }
        }
        blockers
    }

    /// A unit keeps the lane that it is given. `None` if a new one is needed.
    #[inline]
    fn lane_for(&mut self, command: &Command) -> Option<usize> {
        let own = command.unit().and_then(|unit| unit.lane.get().copied());
        own.or_else(|| self.take_free_lane(command.unit()))
    }

    fn take_free_lane(&mut self, unit: Option<&Arc<Unit>>) -> Option<usize> {
        let is_free = |(index, lane): (usize, &Lane)| {
            lane.owner.strong_count() == 0
                && lane.in_flight.is_empty()
                && self.reserved.iter().all(|(reserved, _)| *reserved != index)
        };
        let lane = self.lanes.iter().enumerate().position(is_free)?;
        if let Some(unit) = unit {
            self.lanes[lane].owner = Arc::downgrade(unit);
            unit.lane.get_or_init(|| lane);
        }
        Some(lane)
    }

    #[inline]
    fn is_reserved(&self, lane: usize, command: &Command) -> bool {
        self.reserved.iter().any(|(taken, other)| *taken == lane || other.conflicts_with(command))
    }
}
