//! Running tasks on one thread, from a queue that their code shares.
//!
//! A task that moves an item for a sleeping partner puts that one in the queue. A task that stalls
//! takes the next from it, and switches straight to its stack. So a turn that the scheduler gives to
//! one task may end in another.

use std::cell::Cell;
use std::ptr::null;

use crate::abi::{Item, Ring, RunnerWords, address, pointer};
use crate::ahead::IS_AHEAD;
use crate::network::Network;
use crate::switch::{self, switch};
use crate::task::{Stop, Task};

thread_local! {
    /// The runner whose fiber this thread is on.
    static CURRENT: Cell<*const RunnerWords> = const { Cell::new(null()) };
}

/// The item whose code this thread is in, or null.
pub(crate) fn running_item() -> *const Item {
    // SAFETY: `Runner::turn` keeps it null or alive.
    unsafe { CURRENT.get().as_ref() }.map_or(null(), |runner| pointer(runner.running.get()))
}

/// A task that has not been dropped, by the address of its item.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub(crate) struct TaskRef(pub u64);

impl TaskRef {
    pub fn item(&self) -> &Item {
        // SAFETY: a task is dropped only once it has ended, or together with all that refers to it.
        unsafe { &*pointer(self.0) }
    }

    pub fn actor(self) -> usize {
        (self.item().actor.get() & !IS_AHEAD) as usize - 1
    }

    /// Whether it has come to a move, and has not made it yet.
    pub fn is_at_move(self) -> bool {
        self.item().handoff.get() != 0
    }
}

#[derive(Default)]
pub(crate) struct Runner {
    words: Box<RunnerWords>,
    places: Vec<Cell<TaskRef>>,
}

impl Runner {
    /// One of several at a time, which has the rings with this number. That is not 0.
    pub fn of_part(part: u64) -> Self {
        let runner = Self::default();
        runner.words.part.set(part);
        runner
    }

    /// Code does not look for room, so the queue must be able to hold all tasks.
    pub fn reserve(&mut self, tasks: usize) {
        if tasks > self.places.len() {
            let mut places = Vec::from_iter(self.iter().map(Cell::new));
            self.words.head.set(0);
            self.words.tail.set(places.len() as u64);
            places.resize(tasks.next_power_of_two(), Cell::default());
            self.words.queue.set(address(places.as_ptr()));
            self.words.mask.set(places.len() as u64 - 1);
            self.places = places;
        }
    }

    fn place(&self, position: usize) -> &Cell<TaskRef> {
        let count = self.words.head.get().wrapping_add(position as u64);
        &self.places[(count & self.words.mask.get()) as usize]
    }

    pub fn len(&self) -> usize {
        self.words.tail.get().wrapping_sub(self.words.head.get()) as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = TaskRef> {
        (0..self.len()).map(|position| self.place(position).get())
    }

    pub fn push_back(&self, task: TaskRef) {
        self.place(self.len()).set(task);
        self.words.tail.update(|tail| tail.wrapping_add(1));
    }

    pub fn push_front(&self, task: TaskRef) {
        self.words.head.update(|head| head.wrapping_sub(1));
        self.place(0).set(task);
    }

    pub fn pop_front(&self) -> Option<TaskRef> {
        let task = self.iter().next()?;
        self.words.head.update(|head| head.wrapping_add(1));
        Some(task)
    }

    pub fn move_to_front(&self, position: usize) {
        self.place(0).swap(self.place(position));
    }

    /// The number of a watched ring that has moved.
    pub fn pop_woken(&self) -> Option<usize> {
        let first = Some(self.words.woken.get()).filter(|&address| address != 0)?;
        // SAFETY: the code has linked one of its rings.
        let ring = unsafe { Ring::at(first) };
        self.words.woken.set(ring.next_woken.get());
        Some(ring.number.get() as usize)
    }

    /// Runs a task that is in no queue, and with `switches` those after it, until one needs the
    /// scheduler or they have used the budget. Returns that one, and why it has stopped.
    ///
    /// It is inlined since, after a switch of stacks, each return is mispredicted.
    #[inline(always)]
    pub fn turn(
        &self,
        mut task: TaskRef,
        budget: u64,
        switches: bool,
        network: &Network,
    ) -> (TaskRef, Result<Stop, String>) {
        let words = &*self.words;
        words.switches.set((switches && switch::IS_IN_HEADER).into());
        task.item().budget.set(budget);
        loop {
            words.running.set(task.0);
            task.item().runner.set(address(words));
            CURRENT.set(words);
            // SAFETY: a task that has not ended has a suspended fiber, and is on one runner at a time.
            unsafe { switch(&words.stack, task.item().stack.get()) };
            CURRENT.set(null());
            // SAFETY: as above, so nothing else refers to it now.
            let own = unsafe { Task::of(TaskRef(words.running.get()).item()) };
            let stop = own.serve(network).transpose();
            // It has another item once it takes over a group that has run ahead.
            task = TaskRef(own.item.original.get());
            if let Some(stop) = stop {
                return (task, stop);
            }
        }
    }
}
