//! Asking the driver which commands have ended, and retiring them.

use std::sync::Arc;
use std::time::Duration;

use fpgart_opencl::{CallError, Event, Progress, Status};
use parking_lot::MutexGuard;

use super::Failure;
use super::command::{Command, Work};
use super::instruments::Instruments;
use super::schedule::{Locked, Pending, Schedule, Scheduler, Span};
use super::wait::DEEPEST_QUEUE;

/// One thread polls at a time, and it releases what it has retired before the next one may. So a
/// wait never returns while another thread still holds the event or the memory of an ended command.
pub(super) struct Poller {
    pub instruments: Instruments,
    // These are empty between polls, and are kept for their memory.
    asked: Vec<Arc<Event>>,
    answers: Vec<Result<Span, Status>>,
    retired: Vec<(Pending, Result<Span, Failure>)>,
}

impl Poller {
    pub fn new(instruments: Instruments) -> Self {
        Self { instruments, asked: Vec::new(), answers: Vec::new(), retired: Vec::new() }
    }
}

impl Scheduler {
    /// Retires the commands that have ended, each after those that it waited for.
    pub fn poll(&self) -> Locked<'_> {
        self.poll_with(&mut self.poller.lock())
    }

    pub fn poll_with(&self, poller: &mut Poller) -> Locked<'_> {
        let mut schedule = self.lock();
        loop {
            let mut has_moved = false;
            for lane in 0..schedule.lanes.len() {
                // Most polls find the first command unfinished, and need look at no other.
                let mut count = 1;
                while self.advance(poller, &mut schedule, lane, count) {
                    (has_moved, count) = (true, DEEPEST_QUEUE);
                }
            }
            if !has_moved || schedule.is_idle() {
                return schedule;
            }
        }
    }

    /// Retires up to `most` commands of a lane, and returns whether there were any.
    fn advance(
        &self,
        Poller { instruments, asked, answers, retired }: &mut Poller,
        schedule: &mut Locked<'_>,
        lane: usize,
        most: usize,
    ) -> bool {
        let in_flight = &schedule.lanes[lane].in_flight;
        let is_free = |it: &&Pending| it.blockers.iter().all(|blocker| schedule.has_ended(blocker));
        let free = in_flight.iter().take(most).take_while(is_free).count();
        // The first is asked even if it is held back, as that is what starts it on some drivers.
        asked.extend(in_flight.iter().take(free.max(1)).map(|pending| pending.event.clone()));
        if asked.is_empty() {
            return false;
        }
        MutexGuard::unlocked(schedule, || {
            answers.extend(asked.drain(..).map_while(|event| match event.progress() {
                Progress::Unfinished => None,
                Progress::Complete => Some(Ok(event.span())),
                Progress::Failed(status) => Some(Err(status)),
            }));
        });
        // Only the poller takes commands out of a lane, so those that were asked are still first.
        let hidden_failures = (self.quirks.hidden_failures)();
        for answer in answers.drain(..).take(free) {
            let Some(pending) = schedule.lanes[lane].in_flight.pop_front() else { break };
            schedule.lanes[lane].ended += 1;
            let outcome = self.judge(&pending, answer, hidden_failures);
            schedule.settle(&pending, &outcome);
            retired.push((pending, outcome));
        }
        if retired.is_empty() {
            return false;
        }
        MutexGuard::unlocked(schedule, || {
            for (Pending { event, command, stamp, .. }, outcome) in retired.drain(..) {
                instruments.command_ended(lane, (&command, &event, stamp), &outcome);
                // A driver wants the event released before the memory.
                drop(event);
            }
        });
        true
    }

    #[inline]
    fn judge(
        &self,
        Pending { command, failures_before, .. }: &Pending,
        answer: Result<Span, Status>,
        hidden_failures: usize,
    ) -> Result<Span, Failure> {
        if let Some(failure) = inherited_failure(command) {
            return Err(failure);
        }
        let (status, note) = match answer {
            // The driver does not say whose a hidden failure is, so it counts for each launch in flight.
            Ok(_) if hidden_failures != *failures_before && command.unit().is_some() => (
                Status::ABORTED,
                Some("the card ended a command in an error while this was in flight; see dmesg"),
            ),
            Ok(span) => return Ok(span),
            Err(status) => {
                (status, (status.0 == -1).then_some("FPGA drivers give -1 for any failure"))
            }
        };
        let notes = Vec::from_iter(note.map(str::to_owned));
        let cause = self.context.explain(CallError::new("clGetEventInfo", status, notes));
        Err(Failure::new(command.name(), cause, command.unit().map(|unit| &*unit.fabric)))
    }
}

impl Schedule {
    /// This is done in the same hold of the lock as the command leaves its lane, so a later command
    /// either waits for it or sees its failure.
    #[inline]
    fn settle(
        &mut self,
        Pending { command, ticket, .. }: &Pending,
        outcome: &Result<Span, Failure>,
    ) {
        match (outcome, command.unit()) {
            (Ok(span), Some(_)) => {
                let time = span.map(|(start, end)| Duration::from_nanos(end - start));
                self.kernel_time = self.kernel_time.zip(time).map(|(total, time)| total + time);
            }
            (Ok(_), None) => {}
            (Err(failure), unit) => {
                for access in command.accesses.iter().filter(|access| access.writes) {
                    access.allocation.tag.set_poisoned_by(Some(failure.clone()));
                }
                if let Some(unit) = unit.filter(|unit| unit.fabric.quirks.failure_voids_design) {
                    unit.fabric.voided_by.get_or_init(|| failure.clone());
                }
                self.unreported.get_or_insert_with(|| failure.clone());
            }
        }
        if Arc::strong_count(ticket) > 1 {
            ticket.get_or_init(|| outcome.clone());
        } else if self.spare_tickets.len() < DEEPEST_QUEUE {
            self.spare_tickets.push(ticket.clone());
        }
    }
}

/// A driver may run a command whose input a failed one was to produce, and report success.
#[inline]
fn inherited_failure(command: &Command) -> Option<Failure> {
    if matches!(command.work, Work::Transfer { is_queued: false, .. }) {
        return None;
    }
    let poisoned = command.accesses.iter().find_map(|access| access.allocation.tag.poisoned_by());
    poisoned.or_else(|| command.unit()?.fabric.voided_by.get().cloned())
}
