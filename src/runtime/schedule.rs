//! The work in flight on one device, and the order that its buffers impose.
//!
//! A lane is a queue: one for each compute unit, and one for each transfer under way, so that no
//! command waits behind one that it has nothing to do with.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use fpgart_opencl::{CallError, Context, Event, Memory, Progress, Queue, Status};
use memmap2::MmapRaw;
use smallvec::SmallVec;

use super::allocation::{Allocation, LaneUse, Tag};
use super::instruments::Instruments;
use super::unit::Unit;
use super::wait::DEEPEST_QUEUE;
use crate::driver::Quirks;
use crate::trace::{Kind, Stamp};

/// A launch or a transfer that the device reported as failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct Failure(Arc<FailureFacts>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{what} failed on the device with {}{}", cause.status, cause.noted())]
struct FailureFacts {
    what: String,
    cause: CallError,
}

impl Failure {
    /// The driver's status and what it said.
    pub fn cause(&self) -> &CallError {
        &self.0.cause
    }
}

/// When a command started and ended on the device's clock, if the driver says.
pub(super) type Span = Option<(u64, u64)>;

/// Is filled in when its command ends.
pub(super) type Ticket = Arc<OnceLock<Result<Span, Failure>>>;

pub(super) struct Access {
    /// `None` for the whole buffer. A driver wants it released before the allocation.
    pub part: Option<Box<Part>>,
    pub allocation: Arc<Allocation>,
    pub writes: bool,
}

/// A range of a buffer, as an argument.
pub(super) struct Part {
    pub bytes: Range<usize>,
    /// Shared memory needs none, as it takes an offset.
    pub sub_buffer: Option<Memory>,
}

impl Access {
    pub fn whole(allocation: Arc<Allocation>, writes: bool) -> Self {
        Self { part: None, allocation, writes }
    }

    fn bytes(&self) -> Range<usize> {
        self.part.as_ref().map_or(0..usize::MAX, |part| part.bytes.clone())
    }
}

pub(super) type Accesses = SmallVec<[Access; 4]>;

pub(super) enum Work {
    Launch(Arc<Unit>),
    Transfer {
        kind: Kind,
        bytes: usize,
        /// Host memory that the driver may touch until the command ends.
        _staging: Option<Arc<MmapRaw>>,
    },
}

/// The words before a buffer in the name of its transfer.
pub(super) fn verb(kind: Kind) -> &'static str {
    match kind {
        Kind::Write => "a write to",
        Kind::Read => "a read of",
        Kind::Copy => "a copy to",
        Kind::Map => "a mapping of",
        Kind::Unmap => "the unmapping of",
        Kind::Kernel => "a launch on",
    }
}

/// An earlier command that a later one waits for, because of a buffer.
pub(super) struct Blocker {
    pub lane: usize,
    number: u64,
    pub buffer: Arc<Tag>,
}

/// A command, with all that must outlive it.
pub(super) struct Command {
    pub work: Work,
    pub accesses: Accesses,
    pub blockers: Vec<Blocker>,
}

impl Command {
    pub fn name(&self) -> String {
        match (&self.work, self.accesses.last()) {
            (Work::Launch(unit), _) => format!("kernel {}", unit.label),
            (Work::Transfer { kind, .. }, Some(access)) => {
                format!("{} {}", verb(*kind), access.allocation.tag)
            }
            (Work::Transfer { .. }, None) => "a transfer".into(),
        }
    }
}

pub(super) struct Pending {
    pub event: Event,
    pub command: Command,
    pub stamp: Option<Stamp>,
    /// The driver's count of hidden failures when it was given the command.
    failures_before: usize,
    ticket: Ticket,
}

pub(super) struct Lane {
    pub in_flight: VecDeque<Pending>,
    /// Commands are numbered from 1, and this many have ended.
    pub ended: u64,
    owner: Weak<Unit>,
    pub queue: Arc<Queue>,
}

pub(super) struct Schedule {
    pub lanes: Vec<Lane>,
    /// Every compute unit of the designs that are loaded.
    pub units: Vec<Weak<Unit>>,
    pub kernel_time: Option<Duration>,
    /// The first failure that no wait has returned.
    pub unreported: Option<Failure>,
    /// When a wait inside the driver began, and after how long it is next logged.
    pub blocked: Option<(Instant, Duration)>,
    /// Those of launches that nobody waited for. Allocating contends with the driver's threads.
    spare_tickets: Vec<Ticket>,
    quirks: Quirks,
    pub instruments: Instruments,
    pub context: Arc<Context>,
}

impl Schedule {
    pub fn new(context: Arc<Context>, quirks: Quirks, instruments: Instruments) -> Self {
        let kernel_time = Some(Duration::ZERO);
        Self {
            lanes: Vec::new(),
            units: Vec::new(),
            kernel_time,
            unreported: None,
            blocked: None,
            spare_tickets: Vec::new(),
            quirks,
            instruments,
            context,
        }
    }

    pub fn enrol<'a>(&mut self, units: impl Iterator<Item = &'a Arc<Unit>>) {
        self.units.retain(|unit| unit.strong_count() > 0);
        let mut units = units.peekable();
        if let Some(unit) = units.peek() {
            self.instruments.design_loaded(unit);
        }
        self.units.extend(units.map(Arc::downgrade));
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.iter().all(|lane| lane.in_flight.is_empty())
    }

    pub fn has_ended(&self, blocker: &Blocker) -> bool {
        blocker.number <= self.lanes[blocker.lane].ended
    }

    /// The number of a unit's launches that have not ended.
    pub fn load_of(&mut self, unit: &Unit) -> usize {
        unit.lane.get().map_or(0, |&lane| {
            self.advance(lane);
            self.lanes[lane].in_flight.len()
        })
    }

    /// What a command with these accesses has to wait for. `unit` is `None` for a transfer.
    pub fn blockers(&self, accesses: &[Access], unit: Option<&Unit>) -> Vec<Blocker> {
        let (own_lane, network) = unit.map_or((None, None), |unit| (unit.lane.get(), unit.network));
        let mut blockers: Vec<Blocker> = Vec::new();
        for access @ Access { allocation, writes, .. } in accesses {
            let (own, uses) = (access.bytes(), allocation.tag.uses.lock());
            let overlaps =
                |known: &&LaneUse| known.bytes.start < own.end && own.start < known.bytes.end;
            for &LaneUse { lane, last_use, last_write, .. } in uses.iter().filter(overlaps) {
                let number = if *writes { last_use } else { last_write };
                // A lane is in order by itself, and kernels that a stream joins must run together.
                let is_joined = || match self.lanes[lane].in_flight.front() {
                    Some(Pending {
                        command: Command { work: Work::Launch(other), .. }, ..
                    }) => network.is_some() && other.network == network,
                    _ => false,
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

    fn lane_for(&mut self, work: &Work) -> Result<usize, CallError> {
        let unit = match work {
            Work::Launch(unit) => Some(unit),
            Work::Transfer { .. } => None,
        };
        if let Some(&lane) = unit.and_then(|unit| unit.lane.get()) {
            return Ok(lane);
        }
        let is_free = |lane: &Lane| lane.owner.strong_count() == 0 && lane.in_flight.is_empty();
        let lane = match self.lanes.iter().position(is_free) {
            Some(lane) => lane,
            None => {
                let queue = Arc::new(Queue::new(&self.context)?);
                self.lanes.push(Lane {
                    in_flight: VecDeque::new(),
                    ended: 0,
                    owner: Weak::new(),
                    queue,
                });
                self.lanes.len() - 1
            }
        };
        if let Some(unit) = unit {
            self.lanes[lane].owner = Arc::downgrade(unit);
            unit.lane.get_or_init(|| lane);
        }
        Ok(lane)
    }

    /// Hands a command to the driver through `enqueue`, and keeps it until it ends.
    pub fn submit(
        &mut self,
        command: Command,
        enqueue: impl FnOnce(&Queue, &[&Event], &[Access]) -> Result<Event, CallError>,
    ) -> Result<Ticket, CallError> {
        let index = self.lane_for(&command.work)?;
        let event_of = |blocker: &Blocker| {
            let lane = &self.lanes[blocker.lane];
            let position = blocker.number.checked_sub(lane.ended + 1)?;
            lane.in_flight.get(position as usize).map(|pending| &pending.event)
        };
        let waits = Vec::from_iter(command.blockers.iter().filter_map(event_of));
        let (stamp, failures_before) = (self.instruments.stamp(), (self.quirks.hidden_failures)());
        let event = enqueue(&self.lanes[index].queue, &waits, &command.accesses)?;

        let number = self.lanes[index].ended + self.lanes[index].in_flight.len() as u64 + 1;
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
        let (ticket, lane) = (self.spare_tickets.pop().unwrap_or_default(), &mut self.lanes[index]);
        lane.in_flight.push_back(Pending {
            event,
            command,
            stamp,
            failures_before,
            ticket: ticket.clone(),
        });
        // The command is the driver's now, so its caller must go on to wait for it.
        if self.quirks.needs_flush
            && let Err(error) = lane.queue.flush()
        {
            log::warn!("{error}");
        }
        Ok(ticket)
    }

    pub fn advance_all(&mut self) {
        while (0..self.lanes.len()).fold(false, |moved, lane| self.advance(lane) | moved)
            && !self.is_idle()
        {}
    }

    /// Retires the commands that have ended, each after those that it waited for.
    /// Returns whether there were any.
    fn advance(&mut self, lane: usize) -> bool {
        let before = self.lanes[lane].ended;
        while let Some(head) = self.lanes[lane].in_flight.front() {
            let failed = match head.event.progress() {
                Progress::Unfinished => break,
                _ if !head.command.blockers.iter().all(|blocker| self.has_ended(blocker)) => break,
                Progress::Complete => self.may_have_failed(head).then_some((
                    Status::ABORTED,
                    Some(
                        "the card ended a command in an error while this was in flight; see dmesg",
                    ),
                )),
                Progress::Failed(status) => Some((
                    status,
                    (status.0 == -1).then_some("FPGA drivers give -1 for any failure"),
                )),
            };
            let failure = inherited_failure(&head.command).or_else(|| {
                let (status, note) = failed?;
                let notes = Vec::from_iter(note.map(str::to_owned));
                let cause = self.context.explain(CallError::new("clGetEventInfo", status, notes));
                Some(Failure(Arc::new(FailureFacts { what: head.command.name(), cause })))
            });
            let outcome = failure.map_or_else(|| Ok(head.event.span()), Err);
            self.lanes[lane].ended += 1;
            if let Some(pending) = self.lanes[lane].in_flight.pop_front() {
                self.settle(lane, pending, outcome);
            }
        }
        self.lanes[lane].ended != before
    }

    /// The driver does not say whose a hidden failure is, so it counts for each launch in flight.
    fn may_have_failed(&self, pending: &Pending) -> bool {
        matches!(pending.command.work, Work::Launch(_))
            && (self.quirks.hidden_failures)() != pending.failures_before
    }

    fn settle(
        &mut self,
        lane: usize,
        Pending { event, command, stamp, ticket, .. }: Pending,
        outcome: Result<Span, Failure>,
    ) {
        self.instruments.command_ended(lane, (&command, &event, stamp), &outcome);
        drop(event);
        match (&outcome, &command.work) {
            (Ok(span), Work::Launch(_)) => {
                let time = span.map(|(start, end)| Duration::from_nanos(end - start));
                self.kernel_time = self.kernel_time.zip(time).map(|(total, time)| total + time);
            }
            (Ok(_), Work::Transfer { .. }) => {}
            (Err(failure), _) => {
                for access in command.accesses.iter().filter(|access| access.writes) {
                    access.allocation.tag.set_poisoned_by(Some(failure.clone()));
                }
                if let Work::Launch(unit) = &command.work
                    && unit.fabric.quirks.failure_voids_design
                {
                    unit.fabric.voided_by.get_or_init(|| failure.clone());
                }
                self.unreported.get_or_insert_with(|| failure.clone());
            }
        }
        if Arc::strong_count(&ticket) > 1 {
            ticket.get_or_init(|| outcome);
        } else if self.spare_tickets.len() < DEEPEST_QUEUE {
            self.spare_tickets.push(ticket);
        }
    }
}

/// A driver may run a kernel whose input a failed command was to produce, and report success.
fn inherited_failure(command: &Command) -> Option<Failure> {
    let spoiled = |access: &Access| access.allocation.tag.poisoned_by();
    let Work::Launch(unit) = &command.work else { return None };
    command.accesses.iter().find_map(spoiled).or_else(|| unit.fabric.voided_by.get().cloned())
}
