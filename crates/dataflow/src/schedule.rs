//! The scheduler's loop: launches come in, kernels run for a slice, and ends are announced.
//!
//! Nothing that the host does takes effect in the middle of a slice, and launches start one at a
//! time in their order. That is what makes a run repeat.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use smallvec::{SmallVec, smallvec};

use crate::abi::Ring;
use crate::admission::{Admission, GRACE, Next};
use crate::engine::Ports;
use crate::fiber::Code;
use crate::launch::{Argument, Fault, Launch};
use crate::network::Network;
use crate::parts::Pace;
use crate::runner::{Runner, TaskRef};
use crate::settle::Watch;
use crate::spawn::{Family, Made};
use crate::stopwatch::Stopwatch;
use crate::task::{Need, Spares, Stop, Task};
use crate::turns::SLICE;
use crate::wires::{Attached, Wire};
use crate::{Backlog, FaultKind, Mailbox, Settings};

/// How often a design that has launches is examined.
pub(crate) const TICK: Duration = Duration::from_millis(50);

pub(crate) type Needs = SmallVec<[Need; 1]>;

#[derive(Default)]
pub(crate) struct Slot {
    pub task: Option<Box<Task>>,
    /// Whether the scheduler has put it to sleep. A waiter at a ring has done that itself.
    pub is_asleep: bool,
    pub needs: Needs,
    pub is_polling: bool,
    /// Whether its last turn ended in a call that found nothing to do.
    pub has_just_polled: bool,
    spares: Spares,
    pub family: Family,
}

impl Slot {
    /// `None` while it is in the queue. Empty for an autorun kernel that loops to no effect.
    pub fn asleep_on(&self) -> Option<Needs> {
        match self.task.as_ref()?.stalled_at() {
            Some(need) => Some(smallvec![need]),
            None => self.is_asleep.then(|| self.needs.clone()),
        }
    }

    pub fn runnable(&self) -> Option<TaskRef> {
        self.task.as_ref()?.runnable()
    }

    /// It keeps the stacks for the next.
    pub fn take_task(&mut self) -> Option<Box<Task>> {
        let mut task = self.task.take()?;
        self.spares = std::mem::take(&mut task.spares);
        Some(task)
    }
}

/// The slots come first, as their fibers run the code.
pub(crate) struct Scheduler {
    /// For each actor.
    pub slots: Vec<Slot>,
    pub network: Arc<Network>,
    pub code: Arc<dyn Code>,
    pub wires: Vec<Wire>,
    pub made: Made,
    pub ported: Vec<usize>,
    pub queue: Runner,
    pub pace: Pace,
    pub pending: Admission,
    /// Whether the autorun kernels run.
    has_started: bool,
    last_arrival: Instant,
    pub examined: Instant,
    pub running: usize,
    /// Launches whose end the host has not been told yet.
    pub ended: Vec<Arc<Launch>>,
    /// Whether the output of all of those has reached the ports.
    pub are_ended_settled: bool,
    pub watch: Watch,
    pub settings: Settings,
    pub random: Option<fastrand::Rng>,
    pub work: u64,
    pub turns: u64,
    /// The turns since an item last moved, and the number at which to look for idle pollers.
    pub quiet: u64,
    pub quiet_limit: u64,
    /// What the design waits for, and since when if that has not been logged.
    pub notice: (String, Option<Instant>),
    mailbox: Arc<Mailbox>,
    pub stopwatch: Option<Box<Stopwatch>>,
}

impl Scheduler {
    pub fn new(
        network: Arc<Network>,
        code: Arc<dyn Code>,
        ports: &Ports,
        mailbox: Arc<Mailbox>,
    ) -> Result<Self, String> {
        let mut scheduler = Self {
            slots: (0..network.actors.count()).map(|_| Slot::default()).collect(),
            wires: Wire::all(&network)?,
            made: Made::default(),
            ported: Vec::new(),
            queue: Runner::default(),
            pace: Pace::default(),
            pending: Admission::default(),
            has_started: false,
            last_arrival: Instant::now(),
            examined: Instant::now(),
            running: 0,
            ended: Vec::new(),
            are_ended_settled: true,
            watch: Watch::default(),
            settings: Settings::default(),
            random: None,
            work: 0,
            turns: 0,
            quiet: 0,
            quiet_limit: 0,
            notice: (String::new(), None),
            stopwatch: Stopwatch::of(&network),
            network,
            code,
            mailbox,
        };
        scheduler.queue.reserve(scheduler.slots.len());
        for (&ring, port) in ports {
            scheduler.attach(ring, &port.backlog, port.is_output);
        }
        Ok(scheduler)
    }

    fn attach(&mut self, ring: usize, backlog: &Arc<Backlog>, is_output: bool) {
        *backlog.mailbox.lock() = Arc::downgrade(&self.mailbox);
        let port = Attached { backlog: backlog.clone(), is_output, owed: 0 };
        if self.wires[ring].port.replace(port).is_none() {
            self.ported.push(ring);
        }
    }

    /// Runs until the design is released, or stops with a fault.
    pub fn run(&mut self) -> Result<(), Fault> {
        while self.read_mail().map_err(kernel_fault)? {
            let has_moved = self.serve_ports().map_err(kernel_fault)?;
            if self.is_awaited() || has_moved {
                self.advance()?;
                self.drain()?;
            }
            self.announce().map_err(kernel_fault)?;
            self.answer_finish();
            let patience = self.admit()?;
            if patience.is_zero()
                || self.relax_order().map_err(kernel_fault)?
                || (self.settings.deepens && self.deepen().map_err(kernel_fault)?)
            {
                continue;
            }
            if self.examined.elapsed() >= TICK {
                self.examined = Instant::now();
                self.wake_volatile_pollers()?;
                self.examine()?;
                if !self.ended.is_empty() {
                    continue;
                }
            }
            if self.queue.is_empty() || !self.is_awaited() {
                let has_files = !self.ported.is_empty();
                let is_at_rest = self.running == 0 && self.pending.is_empty() && !has_files;
                if !self.serve_ports().map_err(kernel_fault)? {
                    self.mailbox.wait((!is_at_rest).then_some(patience));
                }
            }
        }
        Ok(())
    }

    /// Whether anyone waits for what the kernels do. If not, they run only when a port moves.
    fn is_awaited(&self) -> bool {
        self.running > 0
            || !self.are_ended_settled
            || self.settings.is_finishing
            || self.settings.takers > 0
    }

    fn answer_finish(&mut self) {
        let has_launches = self.running > 0 || !self.pending.is_empty() || !self.ended.is_empty();
        if self.settings.is_finishing
            && !has_launches
            && let Some(settled) = self.settled()
            && (settled.is_err() || self.are_live_outputs_written())
        {
            self.settings.is_finishing = false;
            self.record();
            self.mailbox.answer(settled.and_then(|()| self.leftovers()));
        }
    }

    /// Another thread writes those files, and the host may read them as soon as it has its answer.
    fn are_live_outputs_written(&self) -> bool {
        let ports = self.ported.iter().filter_map(|&ring| self.wires[ring].port.as_ref());
        ports.filter(|port| port.is_output).all(|port| {
            let state = port.backlog.state.lock();
            let live = state.link.as_ref().filter(|link| link.is_live());
            live.map(|link| link.progress())
                .is_none_or(|(sent, written)| sent == written && state.bytes.is_empty())
        })
    }

    /// After the last launch, any autorun kernel runs on for as long as the channels empty.
    fn drain(&mut self) -> Result<(), Fault> {
        let mut before = u64::MAX;
        while self.running == 0 && !self.are_ended_settled && !self.queue.is_empty() {
            let items = self.network.rings.iter().map(Ring::fill).sum();
            if items == 0 || items >= std::mem::replace(&mut before, items) {
                break;
            }
            self.slice(SLICE)?;
        }
        Ok(())
    }

    /// Returns `false` once the design is released.
    fn read_mail(&mut self) -> Result<bool, String> {
        self.mailbox.check_not_cancelled()?;
        let Some(mail) = self.mailbox.collect() else { return Ok(true) };
        if mail.settings.seed != self.settings.seed {
            self.random = mail.settings.seed.map(fastrand::Rng::with_seed);
        }
        self.settings = mail.settings;
        let is_first = !self.has_started && (!mail.launches.is_empty() || self.is_awaited());
        self.has_started |= is_first;
        for launch in mail.launches {
            self.last_arrival = Instant::now();
            self.pending.add(launch);
        }
        for actor in 0..if is_first { self.slots.len() } else { 0 } {
            if self.network.layout.kernels[self.network.actors[actor].kernel].autorun {
                self.slots[actor].task = Some(self.new_task(actor, None)?);
                self.enqueue(actor);
            }
        }
        Ok(!mail.is_released)
    }

    /// Starts the next launch; with a seed, all that are ready. Returns how soon to try again.
    fn admit(&mut self) -> Result<Duration, Fault> {
        // With a seed, launches that the host makes in one breath compete.
        let gathering = GRACE.saturating_sub(self.last_arrival.elapsed());
        if self.random.is_some() && !gathering.is_zero() {
            return Ok(gathering);
        }
        let mut patience = TICK;
        loop {
            self.mailbox.unblocked_lanes().into_iter().for_each(|lane| self.pending.consider(lane));
            let actor_of = |kernel| self.network.actors_of(kernel).start;
            match self.pending.next(|kernel| self.slots[actor_of(kernel)].task.is_none()) {
                Next::Nothing => return Ok(patience),
                Next::Wait(left) => return Ok(patience.min(left)),
                Next::Start(launch) => self.start(actor_of(launch.kernel), launch)?,
            }
            patience = Duration::ZERO;
            if self.random.is_none() {
                return Ok(patience);
            }
        }
    }

    fn start(&mut self, actor: usize, launch: Arc<Launch>) -> Result<(), Fault> {
        let inherited = launch.inherited_fault();
        launch.after.lock().clear();
        if inherited.is_some() || !launch.is_ready() {
            launch.end(inherited.map_or(Ok(()), Err));
            return Ok(());
        }
        let layout = self.network.layout.clone();
        for &(index, channel) in &layout.kernels[launch.kernel].pipes {
            let ring = self.network.first_rings[channel];
            if let (Argument::Pipe(Some(backlog)), Some(port)) =
                (&launch.arguments[index as usize], &self.wires[ring].port)
            {
                self.attach(ring, backlog, port.is_output);
            }
        }
        self.ended.push(launch.clone());
        self.slots[actor].task =
            Some(self.new_task(actor, Some(launch.clone())).map_err(kernel_fault)?);
        self.ended.pop();
        if let Some((task, &ready_at)) = self.slots[actor].task.as_ref().zip(launch.ready_at.get())
        {
            self.code.begin(&task.item, ready_at);
        }
        launch.has_started.store(true, Ordering::Relaxed);
        self.running += 1;
        self.watch.restart(self.turns);
        self.pace.restart();
        (self.quiet, self.quiet_limit) = (0, 0);
        self.follow(
            actor,
            if self.slots[actor].runnable().is_some() { Stop::Yielded } else { Stop::Ended },
        )
        .map_err(kernel_fault)
    }

    pub fn new_task(
        &mut self,
        actor: usize,
        launch: Option<Arc<Launch>>,
    ) -> Result<Box<Task>, String> {
        let spares = std::mem::take(&mut self.slots[actor].spares);
        Task::new(&self.network, &self.code, actor, launch, spares)
    }

    /// Returns whether anything moved.
    fn serve_ports(&mut self) -> Result<bool, String> {
        let mut has_moved = false;
        // Until then the host may still give a port another file.
        for position in 0..if self.has_started { self.ported.len() } else { 0 } {
            let ring = self.ported[position];
            if self.wires[ring].serve(&self.network.rings[ring])? {
                has_moved = true;
                self.wake(ring);
            }
        }
        Ok(has_moved)
    }

    /// Tells the host which launches have ended, once their output is in the files that it may read.
    pub fn announce(&mut self) -> Result<(), String> {
        let is_new = !self.are_ended_settled && self.have_ended_settled();
        self.are_ended_settled |= is_new;
        let mut is_written = true;
        for &ring in &self.ported {
            let in_ring = self.network.rings[ring].fill() * self.wires[ring].element as u64;
            let Some(port) = self.wires[ring].port.as_mut().filter(|port| port.is_output) else {
                continue;
            };
            let mut state = port.backlog.state.lock();
            state.spill(true)?;
            let Some(link) = state.link.as_ref().filter(|link| link.is_live()) else { continue };
            let (sent, written) = link.progress();
            let produced = sent + state.bytes.len() as u64 + in_ring;
            port.owed = if is_new { produced } else { port.owed.min(produced) };
            is_written &= written >= port.owed;
        }
        if !self.are_ended_settled || !is_written {
            return Ok(());
        }
        if self.running == 0 && !self.ended.is_empty() {
            self.record();
            self.note_unread();
        }
        self.ended
            .drain(..)
            .for_each(|launch| launch.end(launch.verdict.lock().take().map_or(Ok(()), Err)));
        Ok(())
    }

    /// The last launch waits for the autorun kernels that write to a file.
    fn have_ended_settled(&mut self) -> bool {
        if self.running > 0 || self.watch.has_generator || self.live_outputs().next().is_none() {
            return true;
        }
        let settled = self.settled();
        if let Some(Err(generator)) = &settled {
            log::warn!("{generator}");
            self.watch.has_generator = true;
        }
        settled.is_some()
    }

    /// Abandons every kernel, and returns the launches that have not ended.
    pub fn into_launches(mut self) -> Vec<Arc<Launch>> {
        self.record();
        let running = self.slots.drain(..).filter_map(|slot| slot.task?.launch);
        let pending = self.pending.launches().cloned();
        running.chain(pending).chain(self.ended.drain(..)).collect()
    }
}

pub(crate) fn kernel_fault(report: String) -> Fault {
    Fault { kind: FaultKind::Kernel, report: report.into() }
}
