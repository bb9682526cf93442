//! Running the parts of a design on several threads.
//!
//! Before each round the scheduler grants each end of a cut some of the moves that are possible
//! already. So no thread needs to know what another does during the round. A task that has used its
//! grant stops at that move, and makes it between two rounds, where one thread has all the rings.
//! Sleeping, waking and the search for deadlocks thus work as they do with one thread.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::launch::Fault;
use crate::network::Network;
use crate::parts::Plan;
use crate::runner::{Runner, TaskRef};
use crate::schedule::{Scheduler, kernel_fault};
use crate::task::{Stop, Task};
use crate::turns::TURN;
use crate::{crash, fiber};

/// The threads last for this long. The scheduler then reads its mail, and chooses the parts again.
const STRETCH: Duration = Duration::from_millis(10);
/// Each part is granted as many moves as it makes in about this time.
const TURN_TIME: Duration = Duration::from_micros(200);
const FIRST_GRANT: u64 = 4;
/// Each thread runs up to this many groups ahead, if they take at least that long each.
const MOST_GROUPS_AHEAD: usize = 64;
const LEAST_GROUP_TIME: Duration = Duration::from_micros(2);
const FIRST_GROUPS_AHEAD: usize = 4;

struct Part {
    runner: Runner,
    /// The tasks that need the scheduler.
    stops: Vec<(TaskRef, Result<Stop, String>)>,
    grant: u64,
    /// After this time it starts no more turns in a round.
    limit: Duration,
    /// What its last round took.
    time: Duration,
    /// The round in which it last ran.
    round: u64,
}

impl Part {
    fn run(&mut self, network: &Network) {
        let start = Instant::now();
        self.time = Duration::ZERO;
        while self.time < self.limit
            && let Some(task) = self.runner.pop_front()
        {
            match self.runner.turn(task, TURN, true, network) {
                (task, Ok(Stop::Yielded)) if !task.is_at_move() => self.runner.push_back(task),
                (_, Ok(Stop::Stalled)) => {}
                stop => self.stops.push(stop),
            }
            self.time = start.elapsed();
        }
    }
}

/// What the threads share.
struct Pool<'a> {
    network: &'a Network,
    /// Those of the plan, and then for each thread one that has no ring, for groups that run ahead.
    parts: Vec<Mutex<Part>>,
    /// The parts of this round that no thread has taken, the longest last, and their number.
    open: Mutex<Vec<usize>>,
    open_count: AtomicUsize,
    unfinished: AtomicUsize,
    is_closed: AtomicBool,
}

/// Ends the threads, also if one of them panics.
struct Closer<'a>(&'a AtomicBool);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Pool<'_> {
    fn take(&self) -> Option<usize> {
        (self.open_count.load(Ordering::Relaxed) > 0).then_some(())?;
        let mut open = self.open.lock();
        self.open_count.store(open.len().saturating_sub(1), Ordering::Relaxed);
        open.pop()
    }

    /// Runs parts until a condition holds. It spins in between, since waking a thread takes longer
    /// than many rounds do.
    fn work_until(&self, is_done: impl Fn() -> bool) {
        const SPINS: u32 = 2000;
        let mut spins = 0;
        while !is_done() && !self.is_closed.load(Ordering::Relaxed) {
            if let Some(part) = self.take() {
                self.parts[part].lock().run(self.network);
                self.unfinished.fetch_sub(1, Ordering::Release);
                spins = 0;
            } else if spins < SPINS {
                spins += 1;
                std::hint::spin_loop();
            } else {
                std::thread::yield_now();
            }
        }
    }

    fn run(&self, parts: &[usize]) {
        self.unfinished.store(parts.len(), Ordering::Relaxed);
        let mut open = self.open.lock();
        open.extend(parts);
        self.open_count.store(parts.len(), Ordering::Relaxed);
        drop(open);
        self.work_until(|| self.unfinished.load(Ordering::Acquire) == 0);
    }

    /// Orders the parts that can run, and leaves out those that would keep one thread busy alone:
    /// of three equal stages on two threads, each then runs in two rounds out of three.
    fn choose(&self, parts: &mut Vec<usize>, threads: usize) {
        parts.sort_by_cached_key(|&number| {
            let part = self.parts[number].lock();
            let is_full = part.time > TURN_TIME / 2;
            (is_full, is_full.then_some(Reverse(part.round)), part.time)
        });
        let first_full = parts.partition_point(|&it| self.parts[it].lock().time <= TURN_TIME / 2);
        let full = parts.len() - first_full;
        parts.drain(first_full..first_full + if full > threads { full % threads } else { 0 });
    }
}

impl Scheduler {
    /// Returns the time that the parts have taken together.
    pub fn run_rounds(&mut self, plan: &Plan) -> Result<Duration, Fault> {
        let part = |number| {
            let runner = Runner::of_part(number as u64 + 1);
            let (stops, time) = Default::default();
            let limit = if number < plan.parts { 2 * TURN_TIME } else { STRETCH };
            Mutex::new(Part { runner, stops, grant: FIRST_GRANT, limit, time, round: 0 })
        };
        let (network, (open, open_count, unfinished, is_closed)) =
            (self.network.clone(), Default::default());
        let parts = (0..plan.parts + plan.threads).map(part).collect();
        let pool = Pool { network: &network, parts, open, open_count, unfinished, is_closed };
        std::thread::scope(|scope| {
            let _closer = Closer(&pool.is_closed);
            for _ in 1..plan.threads {
                // The other threads do the work of one that cannot be started.
                let thread = std::thread::Builder::new().name("fpgart-part".into());
                let _ = thread.spawn_scoped(scope, || {
                    let _closer = Closer(&pool.is_closed);
                    fiber::reset_floating_point_mode();
                    crash::prepare_thread();
                    pool.work_until(|| false);
                });
            }
            let (start, launches, mut busy) = (Instant::now(), self.running, Duration::ZERO);
            for round in 1.. {
                for &actor in &plan.groups {
                    busy += self.run_ahead(actor, plan, &pool).map_err(kernel_fault)?;
                }
                busy += self.round_of(plan, &pool, round)?;
                let is_over = self.queue.is_empty() || self.running != launches;
                if is_over || start.elapsed() > STRETCH || pool.is_closed.load(Ordering::Relaxed) {
                    break;
                }
            }
            Ok(busy)
        })
    }

    /// A task that has been started since the plan was made belongs where its parent does.
    fn part_of(&self, plan: &Plan, actor: usize) -> usize {
        let ancestors = std::iter::successors(Some(actor), |&it| self.network.actors[it].parent);
        ancestors.filter_map(|it| plan.part_of.get(it).copied()).next().unwrap_or_default()
    }

    fn round_of(&mut self, plan: &Plan, pool: &Pool<'_>, round: u64) -> Result<Duration, Fault> {
        // With a budget of 1 a task makes its move, or falls asleep, and computes nothing.
        for _ in 0..self.queue.len() {
            let Some(task) = self.queue.pop_front() else { break };
            let stop = if task.is_at_move() {
                self.turn(task.actor(), 1, false)?.1
            } else {
                Stop::Yielded
            };
            self.follow(task.actor(), stop).map_err(kernel_fault)?;
        }
        let mut ready = Vec::new();
        while let Some(task) = self.queue.pop_front() {
            let number = self.part_of(plan, task.actor());
            let runner = &mut pool.parts[number].lock().runner;
            ready.extend(runner.is_empty().then_some(number));
            runner.reserve(self.slots.len());
            runner.push_back(task);
        }
        let mut chosen = ready.clone();
        pool.choose(&mut chosen, plan.threads);

        // Half the depth lets both ends of a ring work at once.
        let mut granted = Vec::new();
        for ring in plan.cuts.iter().map(|&cut| &pool.network.rings[cut]) {
            for (end, writes) in ring.ends.iter().zip([false, true]) {
                let Some(part) = end.actor().map(|actor| self.part_of(plan, actor)) else {
                    continue;
                };
                let most = pool.parts[part].lock().grant.min(ring.depth.get().div_ceil(2));
                end.limit.set(end.count.get() + most.min(ring.possible(writes)));
                granted.push((part, end, end.count.get()));
            }
        }
        pool.run(&chosen);

        let mut moved = vec![0; plan.parts];
        for (part, end, before) in granted {
            moved[part] = moved[part].max(end.count.get() - before);
        }
        for &cut in &plan.cuts {
            pool.network.rings[cut].lower_limits();
            pool.network.rings[cut].note_peak();
            self.attend_to(cut).map_err(kernel_fault)?;
        }
        let mut busy = Duration::ZERO;
        for &number in &chosen {
            let part = &mut *pool.parts[number].lock();
            let pace = TURN_TIME.div_duration_f64(part.time) * (moved[number] + 1) as f64;
            (part.grant, part.round, busy) = ((pace as u64).max(1), round, busy + part.time);
        }
        for number in ready {
            self.take_back(&mut pool.parts[number].lock())?;
        }
        (self.quiet, self.quiet_limit) = (0, 0);
        Ok(busy)
    }

    fn run_ahead(
        &mut self,
        actor: usize,
        plan: &Plan,
        pool: &Pool<'_>,
    ) -> Result<Duration, String> {
        let each = self.slots[actor]
            .task
            .as_ref()
            .map_or(1, |task| task.ahead.groups_each.unwrap_or(FIRST_GROUPS_AHEAD));
        let tasks = self.start_ahead(actor, each * plan.threads)?;
        let numbers = Vec::from_iter(plan.parts..plan.parts + tasks.len().div_ceil(each));
        for (&number, tasks) in numbers.iter().zip(tasks.chunks(each)) {
            let runner = &mut pool.parts[number].lock().runner;
            runner.reserve(tasks.len());
            tasks.iter().for_each(|&task| runner.push_back(task));
        }
        pool.run(&numbers);
        let (mut busy, mut ran) = (Duration::ZERO, 0);
        for number in numbers {
            let part = &mut *pool.parts[number].lock();
            // A group that has not come to its first write goes on when it is taken over.
            while part.runner.pop_front().is_some() {}
            (busy, ran) = (busy + part.time, ran + part.stops.len() as u32);
            for (task, outcome) in part.stops.drain(..) {
                // SAFETY: no thread runs it now.
                unsafe { Task::of(task.item()) }.failure = outcome.err();
            }
        }
        if let Some((time, task)) = busy.checked_div(ran).zip(self.slots[actor].task.as_mut()) {
            task.ahead.is_futile = time < LEAST_GROUP_TIME;
            let each = (4 * TURN_TIME).div_duration_f64(time) as usize;
            task.ahead.groups_each = Some(each.clamp(1, MOST_GROUPS_AHEAD));
        }
        Ok(busy)
    }

    fn take_back(&mut self, part: &mut Part) -> Result<(), Fault> {
        while let Some(task) = part.runner.pop_front() {
            self.queue.push_back(task);
        }
        while let Some(ring) = part.runner.pop_woken() {
            self.attend_to(ring).map_err(kernel_fault)?;
        }
        for (task, outcome) in part.stops.drain(..) {
            let stop = outcome.map_err(|why| self.fault_of(task, &why))?;
            self.follow(task.actor(), stop).map_err(kernel_fault)?;
        }
        Ok(())
    }
}
