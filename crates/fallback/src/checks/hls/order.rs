//! What orders the kernels, processes and tasks of an HLS design on a board.
//!
//! That is less than what orders them here. A process waits for an earlier one that uses the same
//! buffer, and a writer waits for room in a stream, but the board's memory keeps neither order.

use std::collections::{HashMap, VecDeque};

use crate::checks::races::{Clock, join, release};

/// A kernel, or a process or a task in one.
#[derive(Default)]
pub(super) struct Actor {
    pub name: String,
    pub clock: Clock,
    /// Its own in that clock. Most never access a buffer, and so need none.
    pub position: Option<u16>,
    /// By the name that it gave them, the actors that it has ever started.
    children: HashMap<String, Vec<usize>>,
    /// Whether it has been started, and its parent has not yet seen it end.
    is_taken: bool,
}

struct Job {
    parent: usize,
    actor: usize,
    /// That of its start, or of its end once it has one.
    clock: Clock,
    has_ended: bool,
}

impl Actor {
    pub fn release(&mut self) -> Clock {
        release(&mut self.clock, self.position)
    }
}

#[derive(Default)]
struct Stream {
    /// The clock that goes along with each element.
    elements: VecDeque<Clock>,
    /// The latest reader and writer.
    users: [Option<usize>; 2],
    /// With two at one end, events may come in another order than elements. Then each element
    /// stands for all that were sent, which hides a race before it makes one up.
    is_shared: bool,
    all: Clock,
}

#[derive(Default)]
pub(super) struct Order {
    pub actors: Vec<Actor>,
    /// The number of the actor at each position of a clock.
    pub positions: Vec<usize>,
    streams: HashMap<u64, Stream>,
    jobs: HashMap<u64, Job>,
    /// What volatile accesses hand on.
    volatile: Clock,
}

fn stream(all: &mut HashMap<u64, Stream>, ring: u64, actor: usize, writes: bool) -> &mut Stream {
    let stream = all.entry(ring).or_default();
    let earlier = stream.users[usize::from(writes)].replace(actor);
    stream.is_shared |= earlier.is_some_and(|it| it != actor);
    stream
}

impl Order {
    pub fn add(&mut self, name: String) -> usize {
        self.actors.push(Actor { name, ..Actor::default() });
        self.actors.len() - 1
    }

    /// It is `None` if a clock has no room for another.
    pub fn position(&mut self, number: usize) -> Option<u16> {
        let actor = &mut self.actors[number];
        if actor.position.is_none() {
            actor.position = Some(u16::try_from(self.positions.len()).ok()?);
            actor.clock.resize(self.positions.len(), 0);
            actor.clock.push(1);
            self.positions.push(number);
        }
        actor.position
    }

    pub fn send(&mut self, actor: usize, ring: u64, fill: u64) {
        let (stream, clock) =
            (stream(&mut self.streams, ring, actor, true), self.actors[actor].release());
        // No event tells of what the host takes from a port. A reader can hold one more than the ring.
        while stream.elements.len() as u64 > fill + 1 {
            stream.elements.pop_front();
        }
        join(&mut stream.all, &clock);
        stream.elements.push_back(clock);
    }

    pub fn receive(&mut self, actor: usize, ring: u64) {
        self.peek(actor, ring, 1);
        stream(&mut self.streams, ring, actor, false).elements.pop_front();
    }

    pub fn peek(&mut self, actor: usize, ring: u64, fill: u64) {
        let Some(last) = (fill as usize).checked_sub(1) else { return };
        let stream = stream(&mut self.streams, ring, actor, false);
        let own = stream.elements.get(last).filter(|_| !stream.is_shared);
        join(&mut self.actors[actor].clock, own.unwrap_or(&stream.all));
    }

    pub fn free(&mut self, ring: u64) {
        self.streams.remove(&ring);
    }

    /// The engine's own number will not do for the new actor: it is used again as soon as a process
    /// ends, for one that runs beside it on the board.
    pub fn start(&mut self, parent: usize, job: u64, name: &str) {
        let namesakes = self.actors[parent].children.get(name).map_or(&[][..], |all| all);
        let (free, count) =
            (namesakes.iter().copied().find(|&it| !self.actors[it].is_taken), namesakes.len());
        let actor = free.unwrap_or_else(|| {
            let suffix = if count > 0 { format!("#{}", count + 1) } else { String::new() };
            let actor = self.add(format!("{}.{name}{suffix}", self.actors[parent].name));
            self.actors[parent].children.entry(name.into()).or_default().push(actor);
            actor
        });
        self.actors[actor].is_taken = true;
        let clock = self.actors[parent].release();
        self.jobs.insert(job, Job { parent, actor, clock, has_ended: false });
    }

    /// Returns the actor that does a job.
    pub fn enter(&mut self, job: u64) -> Option<usize> {
        let actor = self.jobs.get(&job)?.actor;
        self.acquire(actor, job);
        Some(actor)
    }

    pub fn end(&mut self, job: u64) {
        let Some(job) = self.jobs.get_mut(&job) else { return };
        (job.clock, job.has_ended) = (self.actors[job.actor].release(), true);
    }

    pub fn acquire(&mut self, actor: usize, job: u64) {
        let Some(job) = self.jobs.get_mut(&job) else { return };
        join(&mut self.actors[actor].clock, &job.clock);
        if job.parent == actor && std::mem::take(&mut job.has_ended) {
            self.actors[job.actor].is_taken = false;
        }
    }

    pub fn synchronize(&mut self, actor: usize) {
        join(&mut self.actors[actor].clock, &self.volatile);
        self.volatile = self.actors[actor].release();
    }
}
