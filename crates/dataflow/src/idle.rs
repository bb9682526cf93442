//! Telling a kernel that polls to no effect from one that is only slow.
//!
//! A poller is idle if all its state comes round to the same while no channel moves. It would then
//! go round for ever, so it can sleep until one of the channels that it polled does move.

use nix::libc::{memcmp, memcpy};

use crate::abi::pointer;
use crate::launch::Fault;
use crate::schedule::{Needs, Scheduler, kernel_fault};
use crate::task::{Stop, Task};

/// The most polls in one round of a loop that is recognised.
const LONGEST_CYCLE: u64 = 4096;
/// A loop with no channel call shows its state after this many passes.
const PROBING_TURN: u64 = 64;
/// Comparing this many bytes takes about as long as a turn, which keeps the looking cheap.
const BYTES_PER_TURN: u64 = 256;

/// Memory that may be uninitialised, and so is only ever handled by C's functions.
struct Snapshot {
    position: [u64; 4],
    /// For each work-item.
    stacks: Vec<Vec<u8>>,
    size: u64,
}

impl Snapshot {
    fn of(task: &Task, most_bytes: u64) -> Option<Self> {
        let size = task.private_memory().map(|(_, length)| length as u64).sum();
        let copy = |(start, length)| {
            let mut bytes = vec![0_u8; length];
            // SAFETY: the range is the used part of a suspended fiber's stack.
            unsafe { memcpy(bytes.as_mut_ptr().cast(), pointer(start), length) };
            bytes
        };
        (1..=most_bytes).contains(&size).then(|| Self {
            position: task.position(),
            stacks: task.private_memory().map(copy).collect(),
            size,
        })
    }

    fn matches(&self, task: &Task) -> bool {
        let is_same = |((start, length), bytes): ((u64, usize), &Vec<u8>)| {
            // SAFETY: as in `of`, and both ranges have this length.
            length == bytes.len()
                && unsafe { memcmp(bytes.as_ptr().cast(), pointer(start), length) } == 0
        };
        task.position() == self.position
            && task.private_memory().count() == self.stacks.len()
            && task.private_memory().zip(&self.stacks).all(is_same)
    }
}

fn checksum(task: &Task) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for &(start, length) in &task.shared_memory {
        // SAFETY: the launch holds its buffers and the task its local memory.
        hasher.update(unsafe { std::slice::from_raw_parts(pointer(start), length) });
    }
    hasher.finalize()
}

enum Round {
    /// It is back where it was, after failing to get these.
    Closed(Needs),
    Open(Stop),
}

impl Scheduler {
    /// Looks at intervals that double, so that a slow kernel loses a fixed share of its time.
    pub fn rest_idle_pollers(&mut self) -> Result<(), Fault> {
        if self.quiet < self.quiet_limit.max(4 * self.queue.len() as u64) {
            return Ok(());
        }
        let effort = self.quiet / self.queue.len().max(1) as u64;
        for _ in 0..self.queue.len() {
            let Some(task) = self.queue.pop_front() else { break };
            self.probe(task.actor(), effort)?;
            if self.quiet == 0 {
                break;
            }
        }
        self.quiet_limit = 2 * self.quiet;
        Ok(())
    }

    /// Memory may have changed under a poller that also reads it.
    pub fn wake_volatile_pollers(&mut self) -> Result<(), Fault> {
        for actor in 0..self.slots.len() {
            if !self.may_await_memory(actor) {
                continue;
            }
            self.slots[actor].is_asleep = false;
            match self.round(actor, LONGEST_CYCLE, u64::MAX)? {
                Round::Closed(needs) => self.put_to_sleep(actor, &needs, true),
                Round::Open(stop) => self.follow(actor, stop).map_err(kernel_fault)?,
            }
        }
        Ok(())
    }

    pub fn may_await_memory(&self, actor: usize) -> bool {
        let (slot, kernel) =
            (&self.slots[actor], &self.network.layout.kernels[self.network.actors[actor].kernel]);
        slot.is_asleep && slot.is_polling && kernel.is_volatile && !kernel.autorun
    }

    fn probe(&mut self, actor: usize, effort: u64) -> Result<(), Fault> {
        let (turns, most_bytes) = (effort.min(LONGEST_CYCLE), effort * BYTES_PER_TURN);
        let mut round = self.round(actor, turns, most_bytes)?;
        if let (Round::Closed(needs), Some(task)) = (&round, &self.slots[actor].task) {
            let bytes: u64 = task.shared_memory.iter().map(|&(_, length)| length as u64).sum();
            // A launch that spins with no channel call is waiting for memory.
            if bytes > 16 * most_bytes || (needs.is_empty() && !task.repeats) {
                round = Round::Open(Stop::Yielded);
            } else if bytes > 0 {
                let before = checksum(task);
                round = self.round(actor, turns, most_bytes)?;
                if matches!(round, Round::Closed(_))
                    && self.slots[actor].task.as_deref().map(checksum) != Some(before)
                {
                    round = Round::Open(Stop::Yielded);
                }
            }
        }
        match round {
            Round::Closed(needs) => self.put_to_sleep(actor, &needs, true),
            Round::Open(stop) => self.follow(actor, stop).map_err(kernel_fault)?,
        }
        Ok(())
    }

    /// Runs one task alone until its private state repeats.
    fn round(&mut self, actor: usize, turns: u64, most_bytes: u64) -> Result<Round, Fault> {
        let (mut snapshot, mut needs): (Option<Snapshot>, _) = (None, Needs::new());
        let mut compared = 0;
        for _ in 0..=turns {
            match self.turn(actor, PROBING_TURN, false)?.1 {
                stop if self.quiet == 0 => return Ok(Round::Open(stop)),
                Stop::Polled(need) if needs.contains(&need) => {}
                Stop::Polled(need) => needs.push(need),
                Stop::Yielded => {}
                stop => return Ok(Round::Open(stop)),
            }
            let Some(task) = &self.slots[actor].task else { break };
            match &snapshot {
                Some(snapshot) if snapshot.matches(task) => return Ok(Round::Closed(needs)),
                Some(snapshot) => compared += snapshot.size / snapshot.stacks.len() as u64,
                None => snapshot = Snapshot::of(task, most_bytes),
            }
            if snapshot.is_none() || compared / 64 > most_bytes {
                break;
            }
        }
        Ok(Round::Open(Stop::Yielded))
    }
}
