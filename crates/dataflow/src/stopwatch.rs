//! The time in which each kernel runs, as against waiting for a channel or for its turn.
//!
//! A turn can be shorter than a reading of the clock. So a kernel whose turns are many and short
//! has only a random few of them timed, and each of those stands for the others. Whether a turn is
//! timed is settled before it starts, which keeps the estimate fair. None of this touches the schedule.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use fpgart_base::RunningTime;
use nix::time::ClockId;

use crate::network::Network;
use crate::runner::{Runner, TaskRef};
use crate::schedule::Scheduler;
use crate::task::Stop;

/// The first turns of each launch are all timed, and so are all turns of this mean length.
const TIMED_TURNS: u64 = 256;
const LONG_TURN_NS: u64 = 2000;
/// Of the others, one in this many is.
const SAMPLING: u64 = 16;
/// A turn of this length may have had the thread taken off its core in the middle.
const SUSPECT: Duration = Duration::from_micros(200);

/// Is given a number for one load of a design, and the times of its kernels so far.
pub type TimeObserver = fn(u64, Vec<RunningTime>);

#[derive(Default)]
struct Account {
    time: RunningTime,
    /// Since the last launch ended.
    turns: u64,
    nanos: u64,
}

pub(crate) struct Stopwatch {
    observer: TimeObserver,
    load: u64,
    /// For each kernel.
    accounts: Vec<Account>,
    random: fastrand::Rng,
    /// What two readings of the clock differ by with nothing between them.
    overhead: Duration,
    /// A recent moment, and the processor time that the thread had had by then.
    mark: (Instant, Duration),
    /// The start of the turn that is being timed, and how many it stands for.
    turn: Option<(Instant, u64)>,
}

/// That clock takes a system call, which is why it does not time each turn.
fn mark() -> (Instant, Duration) {
    let used = ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
    (Instant::now(), used.unwrap_or_default())
}

impl Stopwatch {
    /// `None` if nobody wants the times.
    pub fn of(network: &Network) -> Option<Box<Self>> {
        static LOADS: AtomicU64 = AtomicU64::new(0);
        let observer = (network.observer.times)()?;
        let account = |(number, kernel): (usize, &crate::layout::Kernel)| {
            let (name, copies) = (kernel.name.clone(), network.actors_of(number).len() as u64);
            let time = RunningTime { name, autorun: kernel.autorun, copies, ..Default::default() };
            Account { time, ..Account::default() }
        };
        Some(Box::new(Self {
            observer,
            load: LOADS.fetch_add(1, Ordering::Relaxed),
            accounts: network.layout.kernels.iter().enumerate().map(account).collect(),
            random: fastrand::Rng::with_seed(0),
            overhead: (0..16).map(|_| Instant::now().elapsed()).min().unwrap_or_default(),
            mark: mark(),
            turn: None,
        }))
    }

    /// Gives a task its turn. It is kept out of the scheduler's own loop, whose speed shows.
    #[inline(never)]
    pub fn run(
        &mut self,
        runner: &Runner,
        task: TaskRef,
        budget: u64,
        network: &Network,
    ) -> Result<Stop, String> {
        let actor = &network.actors[task.actor()];
        self.start(actor.kernel);
        let stop = runner.turn(task, budget, false, network).1?;
        self.stop(
            actor.kernel,
            matches!(stop, Stop::Polled(_)) && task.item().has_moved.get() == 0,
        );
        if matches!(stop, Stop::Ended) && actor.parent.is_none() {
            self.end_launch(actor.kernel);
        }
        Ok(stop)
    }

    fn start(&mut self, kernel: usize) {
        let Account { turns, nanos, .. } = &mut self.accounts[kernel];
        *turns += 1;
        let is_sampled = *turns > TIMED_TURNS && *nanos < *turns * LONG_TURN_NS;
        if is_sampled && self.random.u64(..SAMPLING) != 0 {
            return;
        }
        let mut now = Instant::now();
        if now - self.mark.0 > SUSPECT {
            self.mark = mark();
            now = self.mark.0;
        }
        self.turn = Some((now, if is_sampled { SAMPLING } else { 1 }));
    }

    /// A turn in which the kernel only found a channel not ready is a wait.
    fn stop(&mut self, kernel: usize, is_wait: bool) {
        let Some((start, weight)) = self.turn.take().filter(|_| !is_wait) else { return };
        let mut length = start.elapsed();
        if length > SUSPECT {
            let (before, now) = (std::mem::replace(&mut self.mark, mark()), self.mark);
            let away = (now.0 - before.0).saturating_sub(now.1.saturating_sub(before.1));
            length = length.saturating_sub(away);
        }
        let nanos = weight * length.saturating_sub(self.overhead).as_nanos() as u64;
        let account = &mut self.accounts[kernel];
        account.nanos += nanos;
        account.time.total_ns += nanos;
    }

    fn end_launch(&mut self, kernel: usize) {
        let Account { time, turns, nanos } = &mut self.accounts[kernel];
        time.launches += 1;
        time.min_ns = Some(time.min_ns.unwrap_or(u64::MAX).min(*nanos));
        time.max_ns = time.max_ns.max(Some(*nanos));
        (*turns, *nanos) = (0, 0);
    }

    fn report(&self) {
        let has_run = |it: &&Account| it.turns > 0 || it.time.launches > 0;
        let times = self.accounts.iter().filter(has_run).map(|account| account.time.clone());
        (self.observer)(self.load, times.collect());
    }
}

impl Scheduler {
    /// Shows the observer the channels and the times.
    pub(crate) fn record(&self) {
        self.network.record();
        self.stopwatch.iter().for_each(|stopwatch| stopwatch.report());
    }
}
