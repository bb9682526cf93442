//! Running the work-groups of a kernel ahead of their turn on its channels.
//!
//! Groups must use a channel in their order, but nothing orders what they do before that. So if a
//! kernel only writes to channels, threads run its next groups up to their first write, each in a
//! task of its own. The kernel's task then takes those over, one after another.

use std::collections::VecDeque;

use crate::abi::address;
use crate::runner::TaskRef;
use crate::schedule::Scheduler;
use crate::task::{Spares, Stop, Task};

/// This bit of an item's `actor` keeps it from being the user of any ring.
pub(crate) const IS_AHEAD: u64 = 1 << 32;

#[derive(Default)]
#[allow(clippy::vec_box, reason = "an item has the address of its task")]
pub(crate) struct Ahead {
    /// In the order of their groups.
    started: VecDeque<Box<Task>>,
    /// Those whose groups have ended, for the next ones.
    spare: Vec<Box<Task>>,
    /// Whether the task is to stop when it has none left to take over, so that more can be started.
    pauses: bool,
    /// Whether the groups have proved too short to gain from it.
    pub is_futile: bool,
    /// How many groups each thread starts at once, when their time is known.
    pub groups_each: Option<usize>,
}

impl Task {
    /// Goes on with the next group that has been started ahead. Returns `false` if there is none.
    pub fn take_over(&mut self) -> Result<bool, String> {
        while let Some(mut next) = self.ahead.started.pop_front() {
            // A fault shows in its turn, since an earlier group may have one too.
            next.failure.take().map_or(Ok(()), Err)?;
            let goes_on = next.runnable().is_some();
            if goes_on {
                std::mem::swap(self, &mut next);
                std::mem::swap(&mut self.ahead, &mut next.ahead);
                self.item.actor.swap(&next.item.actor);
                self.item.budget.swap(&next.item.budget);
                for task in [&mut *self, &mut *next] {
                    let own = address::<Self>(&raw mut *task);
                    task.item.host_data.set(own);
                }
            }
            self.ahead.spare.push(next);
            if goes_on {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For a task that has just taken a group itself.
    pub fn pause(&mut self) -> Option<Stop> {
        std::mem::take(&mut self.ahead.pauses).then_some(Stop::Paused)
    }
}

impl Scheduler {
    /// A kernel that reads a channel may be waiting there until memory is ready for all its groups.
    pub fn can_run_ahead(&self, actor: usize) -> bool {
        let (layout, kernel) = (&self.network.layout, self.network.actors[actor].kernel);
        let Some(task) = self.slots[actor].task.as_ref().filter(|it| !it.ahead.is_futile) else {
            return false;
        };
        let mut ends = layout.channels.iter().flat_map(|channel| &channel.ends);
        layout.kernels[kernel].item_bytes.is_some()
            && task.launch.as_ref().is_some_and(|launch| launch.range.group_count() > 1)
            && ends.all(|end| end.kernel != kernel || end.writes)
    }

    /// Gives each of the next groups a task, unless some are still to be taken over.
    pub fn start_ahead(&mut self, actor: usize, most: usize) -> Result<Vec<TaskRef>, String> {
        let Some(task) = self.slots[actor].task.as_deref_mut() else { return Ok(Vec::new()) };
        let ahead = &mut task.ahead;
        if !ahead.started.is_empty() || ahead.is_futile {
            return Ok(Vec::new());
        }
        ahead.pauses = true;
        while ahead.started.len() < most {
            let next = match ahead.spare.pop() {
                Some(mut spare) => spare.restart().map(|()| spare)?,
                None => Task::new(
                    &self.network,
                    &self.code,
                    actor,
                    task.launch.clone(),
                    Spares::default(),
                )?,
            };
            if next.runnable().is_none() {
                break;
            }
            next.item.actor.update(|actor| actor | IS_AHEAD);
            ahead.started.push_back(next);
        }
        Ok(ahead.started.iter().filter_map(|task| task.runnable()).collect())
    }
}
