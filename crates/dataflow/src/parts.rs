//! Whether a design gains from more threads, and which of its kernels must stay together.
//!
//! Kernels that only wait on channels and share no memory form a Kahn network. Every schedule of it
//! gives the same results, and ends in the same deadlock if there is one. So for such a design the
//! clock may decide the schedule, which it does for no other.
//!
//! It starts on one thread. Once it has run for a while, the channels that have filled too often
//! for threads to hand them over join their kernels into *parts*, and `rounds` runs those at once.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crate::abi::Ring;
use crate::launch::Fault;
use crate::runner::TaskRef;
use crate::schedule::Scheduler;
use crate::turns::SLICE;

/// A design runs for this long before its parts are chosen...
const TRIAL: Duration = Duration::from_millis(2);
/// ...and for this much longer with each channel, which keeps the choosing cheap.
const TRIAL_FOR_EACH_RING: Duration = Duration::from_micros(1);
/// A round costs a few microseconds, so it must have at least this much work.
const LEAST_ROUND: Duration = Duration::from_micros(12);
/// After a launch the slices double from this length, so that the first kernel cannot do all its
/// work before the others have started.
const FIRST_SLICE: u64 = 64;
/// For this long their ends only serve to look at the clock. So the schedule of a short run repeats.
const UNDISTURBED: Duration = Duration::from_millis(1);
/// Threads must do this much more than one would have.
const LEAST_GAIN: f64 = 1.1;
/// If they do not, the design goes back to one for this long, and then for twice as long each time.
const FIRST_REST: Duration = Duration::from_millis(5);
const MOST_DOUBLINGS: u32 = 7;

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// What has been seen since the parts were last chosen.
#[derive(Default)]
pub(crate) struct Pace {
    /// The length of the last slice, or 0 while the schedule is undisturbed.
    slice: u64,
    /// The time of all threads together.
    busy: Duration,
    /// For each ring, the items that had been read by then.
    counts: Vec<u64>,
    failures: u32,
    rests_until: Option<Instant>,
}

impl Pace {
    /// For a new launch.
    pub fn restart(&mut self) {
        self.slice = 0;
    }
}

pub(crate) struct Plan {
    /// For each actor that there was, its part. They are numbered from 0.
    pub part_of: Vec<usize>,
    pub parts: usize,
    /// The rings that belong to no part.
    pub cuts: Vec<usize>,
    /// The actors whose groups can run ahead.
    pub groups: Vec<usize>,
    pub threads: usize,
}

/// The actors that may touch a ring with no word to the scheduler.
fn actors_at(ring: &Ring) -> impl Iterator<Item = usize> {
    ring.ends.iter().flat_map(|end| {
        let waiter = Some(TaskRef(end.waiter.get())).filter(|it| it.0 != 0).map(TaskRef::actor);
        end.actor().into_iter().chain(waiter)
    })
}

/// Sets of actors, each named by its lowest member.
struct Sets(Vec<usize>);

impl Sets {
    fn find(&mut self, mut actor: usize) -> usize {
        while self.0[actor] != actor {
            self.0[actor] = self.0[self.0[actor]];
            actor = self.0[actor];
        }
        actor
    }

    fn join(&mut self, a: usize, b: usize) -> usize {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b);
        a.min(b)
    }
}

impl Scheduler {
    /// Runs the kernels for a while, on one thread or on several.
    pub fn advance(&mut self) -> Result<(), Fault> {
        let threads = self.settings.threads.unwrap_or_else(|| *CORES);
        if threads < 2
            || self.random.is_some()
            || self.settings.deepens
            || self.stopwatch.is_some()
            || self.network.layout.kernels.iter().any(|kernel| kernel.depends_on_schedule)
        {
            return self.slice(SLICE);
        }
        let (plan, had_launches, start) = (self.plan(threads), self.running > 0, Instant::now());
        if let Some(plan) = plan {
            log::debug!("the design runs in {} parts on {} threads", plan.parts, plan.threads);
            let busy = self.run_rounds(&plan)?;
            let (pace, gains) = (&mut self.pace, busy > start.elapsed().mul_f64(LEAST_GAIN));
            pace.rests_until = (!gains).then(|| start + FIRST_REST * (1 << pace.failures));
            pace.failures = if gains { 0 } else { MOST_DOUBLINGS.min(pace.failures + 1) };
            pace.busy = busy;
        } else {
            match self.pace.slice {
                0 => self.first_slices(start)?,
                last => {
                    self.pace.slice = SLICE.min(2 * last);
                    self.slice(self.pace.slice)?;
                }
            }
            self.pace.busy += start.elapsed();
        }
        // As on one thread, the autorun kernels settle before the last launch's end is announced.
        if had_launches && self.running == 0 { self.slice(SLICE) } else { Ok(()) }
    }

    fn first_slices(&mut self, start: Instant) -> Result<(), Fault> {
        let mut length = FIRST_SLICE;
        while !self.queue.is_empty() && self.pace.slice == 0 {
            self.run_for(length, true)?;
            if length == SLICE || start.elapsed() > UNDISTURBED {
                self.pace.slice = length;
            }
            length *= 2;
        }
        Ok(())
    }

    /// Whether one launch may write memory that another has too.
    fn shares_memory(&self) -> bool {
        let mut buffers = Vec::new();
        for (actor, slot) in self.slots.iter().enumerate() {
            let read_only =
                &self.network.layout.kernels[self.network.actors[actor].kernel].read_only;
            for (index, region) in (0..).zip(slot.task.iter().flat_map(|task| task.regions())) {
                let range = region.start..region.start.saturating_add(region.size);
                buffers.extend(
                    (!range.is_empty()).then(|| (actor, range, !read_only.contains(&index))),
                );
            }
        }
        buffers.sort_unstable_by_key(|it| it.1.start);
        buffers.iter().enumerate().any(|(position, (actor, range, writes))| {
            let mut overlapping =
                buffers[position + 1..].iter().take_while(|it| it.1.start < range.end);
            overlapping.any(|other| other.0 != *actor && (*writes || other.2))
        })
    }

    /// It also gives each ring its part.
    fn plan(&mut self, threads: usize) -> Option<Plan> {
        let (rings, pace) = (&self.network.rings, &mut self.pace);
        if pace.busy < TRIAL + TRIAL_FOR_EACH_RING * rings.len() as u32 {
            return None;
        }
        let busy = std::mem::take(&mut pace.busy);
        pace.counts.resize(rings.len(), 0);
        let since = |(ring, count): (&Ring, &mut u64)| {
            ring.read().get() - std::mem::replace(count, ring.read().get())
        };
        let moved = Vec::from_iter(rings.iter().zip(&mut pace.counts).map(since));
        // Kernels that loop to no effect are found out only on one thread.
        let is_resting = pace.rests_until.is_some_and(|until| Instant::now() < until);
        if is_resting || moved.iter().all(|&items| items == 0) || self.shares_memory() {
            return None;
        }

        let mut sets = Sets((0..self.slots.len()).collect());
        for actor in self.network.made_actors() {
            sets.join(actor, self.network.actors[actor].parent?);
        }
        for ((ring, wire), moved) in rings.iter().zip(&self.wires).zip(moved) {
            // Each end of a cut moves at most half its depth in a round.
            let rounds = moved as f64 / (ring.depth.get() / 2).max(1) as f64;
            if LEAST_ROUND.mul_f64(rounds) > busy {
                wire.port.is_none().then_some(())?;
                actors_at(ring).reduce(|a, b| sets.join(a, b));
            }
        }
        let (mut part_of, mut parts) = (Vec::new(), 0);
        for actor in 0..self.slots.len() {
            let first = sets.find(actor);
            part_of.push(if first == actor { parts } else { part_of[first] });
            parts += usize::from(first == actor);
        }
        let live = (0..self.slots.len()).filter(|&actor| self.slots[actor].task.is_some());
        let live = std::collections::BTreeSet::from_iter(live.map(|actor| part_of[actor])).len();
        let mut cuts = Vec::new();
        for (number, ring) in rings.iter().enumerate() {
            let has_users = ring.ends.iter().all(|end| end.actor().is_some());
            let part = actors_at(ring)
                .next()
                .map(|actor| part_of[actor])
                .filter(|&part| has_users && actors_at(ring).all(|actor| part_of[actor] == part));
            ring.part.set(part.map_or(0, |part| part as u64 + 1));
            cuts.extend(part.is_none().then_some(number));
        }
        let groups = Vec::from_iter((0..self.slots.len()).filter(|&it| self.can_run_ahead(it)));
        let threads = if groups.is_empty() { threads.min(live) } else { threads };
        (threads > 1).then_some(Plan { part_of, parts, cuts, groups, threads })
    }
}
