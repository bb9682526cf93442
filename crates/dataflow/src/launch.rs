//! A launch of a dataflow kernel, from its enqueueing to its end.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;

use crate::port::Backlog;
use crate::{Mailbox, Region};

#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub dimensions: u64,
    pub local: [u64; 3],
    pub groups: [u64; 3],
    pub offset: [u64; 3],
    /// The first and the end of the groups that need fewer checks, counted in the order in which they run.
    pub proved: (u64, u64),
}

impl Range {
    pub fn group_count(&self) -> u64 {
        self.groups.iter().fold(1, |count, &groups| count.saturating_mul(groups))
    }

    pub fn one_group(local: [u64; 3]) -> Self {
        Self { dimensions: 1, local, groups: [1; 3], offset: [0; 3], proved: (0, 0) }
    }
}

#[derive(Clone)]
pub enum Argument {
    Value(Vec<u8>),
    Local(usize),
    /// An address in shared memory, and the allocation that holds it.
    Pointer(usize, Region),
    /// A buffer, whose address is known once the launch is ready.
    Buffer {
        start: Arc<AtomicUsize>,
        size: usize,
    },
    /// `None` leaves the pipe to its port, or to the kernel at its other end.
    Pipe(Option<Arc<Backlog>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    Deadlock { has_full_channel: bool },
    Kernel,
}

/// Why a design has stopped.
#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub report: Arc<str>,
}

pub struct Launch {
    pub(crate) kernel: usize,
    pub(crate) range: Range,
    pub(crate) arguments: Vec<Argument>,
    /// Launches with the same number start in order.
    pub(crate) lane: usize,
    /// The launches that it waits for, directly or through other commands.
    pub(crate) after: Mutex<Vec<Arc<Launch>>>,
    /// The scheduler and the lane of each launch that is to be told of its end.
    pub(crate) followers: Mutex<Vec<(Arc<Mailbox>, usize)>>,
    /// When the commands before it in its queue had run.
    pub(crate) ready_at: OnceLock<Instant>,
    /// Whether the scheduler has no part in it, as the host's threads run its groups.
    pub is_on_threads: bool,
    /// The number of the first group that no task has taken.
    pub(crate) next_group: AtomicU64,
    /// What the code has found wrong with it, which becomes its outcome when its end is announced.
    pub(crate) verdict: Mutex<Option<Fault>>,
    pub outcome: OnceLock<Result<(), Fault>>,
    pub has_started: AtomicBool,
    /// Whether the host has asked for its end, or for something that depends on it.
    pub(crate) is_awaited: AtomicBool,
    /// Whether the host has been told of its failure.
    pub is_reported: AtomicBool,
    pub on_end: Mutex<Option<Box<dyn FnOnce() + Send>>>,
    /// Tells whether the driver has given it up, after the failure of an event that it waits for.
    pub has_lost_gate: Mutex<Option<Box<dyn Fn() -> bool + Send>>>,
    pub(crate) mailbox: Arc<Mailbox>,
}

impl Launch {
    /// It starts once its gate is open and the launches in `after` have ended.
    pub fn new(
        engine: &crate::Engine,
        (kernel, range, arguments): (usize, Range, Vec<Argument>),
        lane: usize,
        mut after: Vec<Arc<Self>>,
    ) -> Arc<Self> {
        // A scheduler does not see a launch on threads, but must see what that one waits for.
        let hidden =
            after.iter().filter(|it| it.is_on_threads).flat_map(|it| it.after.lock().clone());
        for earlier in
            Vec::from_iter(hidden.filter(|it| !it.is_on_threads && it.outcome.get().is_none()))
        {
            if !after.iter().any(|known| Arc::ptr_eq(known, &earlier)) {
                after.push(earlier);
            }
        }
        Arc::new(Self {
            kernel,
            range,
            arguments,
            lane,
            after: Mutex::new(after),
            followers: Mutex::default(),
            ready_at: OnceLock::new(),
            is_on_threads: engine.network.layout.kernels[kernel].is_on_threads,
            next_group: AtomicU64::new(0),
            verdict: Mutex::default(),
            outcome: OnceLock::new(),
            has_started: AtomicBool::new(false),
            is_awaited: AtomicBool::new(false),
            is_reported: AtomicBool::new(false),
            on_end: Mutex::default(),
            has_lost_gate: Mutex::default(),
            mailbox: engine.mailbox.clone(),
        })
    }

    pub fn open_gate(&self) {
        self.ready_at.get_or_init(Instant::now);
        self.mailbox.ring();
    }

    pub fn is_ready(&self) -> bool {
        self.ready_at.get().is_some()
    }

    pub fn is_cancelled(&self) -> bool {
        self.has_lost_gate.lock().as_ref().is_some_and(|has_lost_gate| has_lost_gate())
    }

    pub fn fault(&self) -> Option<&Fault> {
        self.outcome.get()?.as_ref().err()
    }

    /// Asks the last of the launches that it still waits for to tell of its end. Returns `false`
    /// if there is none.
    pub(crate) fn follow_an_earlier_one(&self) -> bool {
        self.after.lock().iter().rev().filter(|earlier| !earlier.is_on_threads).any(|earlier| {
            // `end` sets the outcome before it takes this lock, so no end is missed.
            let mut followers = earlier.followers.lock();
            let is_unfinished = earlier.outcome.get().is_none();
            followers.extend(is_unfinished.then(|| (self.mailbox.clone(), self.lane)));
            is_unfinished
        })
    }

    /// The fault of a launch that it has waited for.
    pub(crate) fn inherited_fault(&self) -> Option<Fault> {
        self.after.lock().iter().find_map(|earlier| earlier.fault().cloned())
    }

    pub fn await_it(self: &Arc<Self>) {
        let mut pending = vec![self.clone()];
        while let Some(launch) = pending.pop() {
            if !launch.is_awaited.swap(true, Ordering::Relaxed) {
                pending.extend(launch.after.lock().iter().cloned());
            }
        }
    }

    pub fn end(&self, outcome: Result<(), Fault>) {
        self.outcome.get_or_init(|| outcome);
        self.after.lock().clear();
        self.has_lost_gate.lock().take();
        let followers = std::mem::take(&mut *self.followers.lock());
        followers.into_iter().for_each(|(mailbox, lane)| mailbox.unblock(lane));
        let on_end = self.on_end.lock().take();
        on_end.into_iter().for_each(|on_end| on_end());
    }
}
