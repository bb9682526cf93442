//! Whose turn it is, while one thread runs all kernels.

use std::time::Instant;

use crate::launch::Fault;
use crate::runner::TaskRef;
use crate::schedule::{Scheduler, TICK, kernel_fault};
use crate::task::{Need, Stop};

/// A turn is at most this many channel calls and loop passes...
pub(crate) const TURN: u64 = 4096;
/// ...and a slice this many, with each turn counting for a few.
pub(crate) const SLICE: u64 = 1 << 20;
const TURN_COST: u64 = 16;

impl Scheduler {
    pub fn slice(&mut self, length: u64) -> Result<(), Fault> {
        self.run_for(length, false)
    }

    /// With `keeps_order`, a task that has used a turn shorter than usual has the next one too.
    ///
    /// All that a turn calls is inlined here: after a switch of stacks, each return is mispredicted.
    pub fn run_for(&mut self, length: u64, keeps_order: bool) -> Result<(), Fault> {
        let end = self.work + length;
        while self.work < end {
            if let Some(random) = self.random.as_mut().filter(|_| !self.queue.is_empty())
                && !std::mem::take(&mut self.made.keeps_turn)
            {
                self.queue.move_to_front(random.usize(..self.queue.len()));
            }
            let Some(task) = self.queue.pop_front() else { break };
            let usual = TURN.min(length / TURN_COST);
            let budget = self.random.as_mut().map_or(usual, |random| 1 << random.u32(0..6));
            let (actor, stop) = self.turn(task.actor(), budget, self.random.is_none())?;
            let has_used_turn = matches!(stop, Stop::Yielded);
            match self.slots[actor]
                .runnable()
                .filter(|_| has_used_turn && keeps_order && usual < TURN)
            {
                Some(task) => self.queue.push_front(task),
                None => self.follow(actor, stop).map_err(kernel_fault)?,
            }
            // A slice of heavy passes can take seconds.
            if has_used_turn && self.examined.elapsed() >= 2 * TICK {
                self.examined = Instant::now() - TICK;
                self.examine()?;
            }
            if self.quiet > 64 {
                self.rest_idle_pollers()?;
            }
        }
        Ok(())
    }

    /// Runs a task that is not in the queue, and wakes those that it has helped. With `switches`
    /// the turn may end in another actor, which is returned.
    #[inline(always)]
    pub fn turn(
        &mut self,
        actor: usize,
        budget: u64,
        switches: bool,
    ) -> Result<(usize, Stop), Fault> {
        let Some(first) = self.slots[actor].runnable() else { return Ok((actor, Stop::Ended)) };
        let (last, outcome) = match &mut self.stopwatch {
            Some(stopwatch) => (first, stopwatch.run(&self.queue, first, budget, &self.network)),
            None => self.queue.turn(first, budget, switches, &self.network),
        };
        let stop = outcome.map_err(|why| self.fault_of(last, &why))?;
        self.work += TURN_COST + budget - last.item().budget.get();
        self.quiet += 1;
        self.turns += 1;
        // A task switches only where it stalls, and it cannot stall again unless a channel moves.
        if last.item().has_moved.take() != 0 || last != first {
            (self.quiet, self.quiet_limit) = (0, 0);
        }
        while let Some(ring) = self.queue.pop_woken() {
            self.attend_to(ring).map_err(kernel_fault)?;
        }
        Ok((last.actor(), stop))
    }

    pub fn fault_of(&self, task: TaskRef, why: &str) -> Fault {
        kernel_fault(format!("kernel {}: {why}", self.network.actors[task.actor()].name))
    }

    /// For a ring that has moved with nobody told.
    pub fn attend_to(&mut self, ring: usize) -> Result<(), String> {
        self.wires[ring].serve(&self.network.rings[ring])?;
        self.wake(ring);
        Ok(())
    }

    /// Puts a task where its stop says.
    #[inline(always)]
    pub fn follow(&mut self, actor: usize, stop: Stop) -> Result<(), String> {
        match stop {
            Stop::Stalled => {}
            Stop::Blocked(need) if self.network.rings[need.ring].possible(need.writes) == 0 => {
                self.put_to_sleep(actor, &[need], false);
            }
            Stop::Asked => self.answer_request(actor)?,
            Stop::Ended if self.network.actors[actor].parent.is_some() => self.end_child(actor),
            Stop::Ended => self.end_launch(actor)?,
            stop => {
                self.slots[actor].has_just_polled = matches!(stop, Stop::Polled(_));
                self.enqueue(actor);
            }
        }
        Ok(())
    }

    fn end_launch(&mut self, actor: usize) -> Result<(), String> {
        self.disown_children(actor);
        if let Some(task) = self.slots[actor].take_task()
            && let Some(launch) = task.launch
        {
            *launch.verdict.lock() = self.code.end(&task.item).err().map(kernel_fault);
            self.ended.push(launch);
        }
        self.running -= 1;
        self.are_ended_settled = false;
        // The last launch ends after the autorun kernels settle, so that reports repeat.
        if self.running > 0 { self.announce() } else { Ok(()) }
    }

    #[inline(always)]
    pub fn enqueue(&mut self, actor: usize) {
        self.slots[actor].runnable().into_iter().for_each(|task| self.queue.push_back(task));
    }

    pub fn put_to_sleep(&mut self, actor: usize, needs: &[Need], is_polling: bool) {
        let slot = &mut self.slots[actor];
        (slot.is_asleep, slot.is_polling, slot.needs) = (true, is_polling, needs.into());
        for need in needs {
            self.network.rings[need.ring].watch();
            let sleepers = &mut self.wires[need.ring].sleepers;
            if !sleepers.contains(&(actor as u32)) {
                sleepers.push(actor as u32);
            }
        }
    }

    pub fn wake(&mut self, number: usize) {
        let ring = &self.network.rings[number];
        for writes in [false, true] {
            let waiter = &ring.end(writes).waiter;
            if waiter.get() != 0 && ring.possible(writes) > 0 {
                self.queue.push_back(TaskRef(waiter.get()));
                waiter.set(0);
            }
        }
        while let Some(actor) = self.wires[number].sleepers.pop() {
            let slot = &self.slots[actor as usize];
            if slot.is_asleep && slot.needs.iter().any(|need| need.ring == number) {
                self.resume(actor as usize);
            }
        }
    }
}
