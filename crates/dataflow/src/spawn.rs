//! Channels and tasks that a running task makes.
//!
//! One that is made again under the same name takes the place of its earlier self. So a loop does
//! not grow the network, and a report has one row for all its passes.

use std::collections::{HashMap, HashSet};
use std::ffi::CStr;

use crate::abi::{address, pointer, request};
use crate::network::ChannelSize;
use crate::order::{Order, Wait};
use crate::schedule::Scheduler;
use crate::task::Task;
use crate::wires::Wire;

/// An actor's ties to the tasks that it has started, and to those that it waits for.
#[derive(Default)]
pub(crate) struct Family {
    /// By the name that it gave them, the actors that it has ever started.
    started: HashMap<String, Vec<usize>>,
    /// Those of them that have not ended.
    children: Vec<usize>,
    /// How many of its task's ranges of shared memory, from the first on, are its parent's.
    inherited: usize,
    is_joining: bool,
    pub wait: Option<Wait>,
    /// The actors that wait for this one alone.
    waiters: Vec<usize>,
    /// Whether an [`Order::Preferred`] wait has been given up, which spares the next a proof.
    pub has_given_up: bool,
}

impl Family {
    /// The actors whose ends it is waiting for.
    pub fn awaited(&self) -> impl Iterator<Item = usize> {
        let joined = self.children.iter().copied().filter(|_| self.is_joining);
        joined.chain(self.wait.as_ref().map(|wait| wait.actor))
    }

    /// What a report adds to that.
    pub fn reason(&self) -> String {
        let shared = self.wait.as_ref().and_then(|wait| wait.shared.as_ref());
        shared.map(|name| format!(", as both use {name}")).unwrap_or_default()
    }
}

/// What the scheduler remembers of the things that tasks have asked for.
#[derive(Default)]
pub(crate) struct Made {
    /// By name, the rings that no task has now.
    free_rings: HashMap<String, Vec<usize>>,
    warnings: HashSet<String>,
    /// Whether the first in the queue has just had its answer, and goes on under any seed. Code
    /// that makes a channel on first use would otherwise race with the other end.
    pub keeps_turn: bool,
}

impl Made {
    /// A task in a loop would otherwise repeat itself without end.
    pub fn warn_once(&mut self, text: String) {
        if !self.warnings.contains(&text) {
            log::warn!("{text}");
            self.warnings.insert(text);
        }
    }
}

impl Scheduler {
    /// Serves a task that has stopped with `Stop::Asked`.
    pub fn answer_request(&mut self, actor: usize) -> Result<(), String> {
        let Some(Task { item, .. }) = self.slots[actor].task.as_deref() else { return Ok(()) };
        let (request, subject, site) = (item.request.get(), item.subject.get(), item.site.get());
        let [first, second] = item.extra.each_ref().map(|it| it.get());
        // SAFETY: it is called only for the words in which the header passes a C string.
        let text = |at: u64| unsafe { CStr::from_ptr(pointer(at)) }.to_string_lossy().into_owned();
        let name = |actor: usize| &self.network.actors[actor].name;
        (self.quiet, self.quiet_limit) = (0, 0);
        let mut child = None;
        match request {
            request::MAKE_CHANNEL => {
                let size = ChannelSize { element: first, depth: second, bounds: Vec::new() };
                let name = format!("{}.{}", name(site as usize - 1), text(subject));
                let ring = self.make_channel(actor, name, size)?;
                self.answer(actor, address(&self.network.rings[ring]));
            }
            request::FREE_CHANNEL => self.free_channel(self.network.ring_at(subject)),
            request::SET_DEPTH => {
                self.network.restate_depth(self.network.ring_at(subject), site);
                self.raise_depth(self.network.ring_at(subject), site)?;
            }
            request::START_TASK => {
                let started =
                    *child.insert(self.start_task(actor, text(subject), first, second)?);
                self.answer(actor, started as u64 + 1);
            }
            request::SHARE => {
                let task = self.slots[actor].task.iter_mut();
                task.for_each(|task| task.shared_memory.push((subject, site as usize)));
            }
            request::WARN => {
                let warning = format!("kernel {}: {}", name(actor), text(subject));
                self.made.warn_once(warning);
            }
            request::FAIL => return Err(format!("kernel {}: {}", name(actor), text(subject))),
            request::AWAIT_TASK => {
                let (order, other) = (Order::from_header(first), subject as usize - 1);
                if order != Order::Preferred || !self.slots[actor].family.has_given_up {
                    let shared = (second != 0).then(|| text(second));
                    self.slots[actor].family.wait = Some(Wait { actor: other, order, shared });
                    self.slots[other].family.waiters.push(actor);
                }
            }
            _ => {
                let family = &mut self.slots[actor].family;
                family.is_joining = !family.children.is_empty();
            }
        }
        if self.slots[actor].family.awaited().next().is_some() {
            self.put_to_sleep(actor, &[], false);
        } else {
            // Until some channel stalls, tasks then run in the order in which they are started.
            let tasks = [actor].into_iter().chain(child).filter_map(|it| self.slots[it].runnable());
            tasks.for_each(|task| self.queue.push_front(task));
            self.made.keeps_turn = child.is_none();
        }
        Ok(())
    }

    fn answer(&self, actor: usize, word: u64) {
        self.slots[actor].task.iter().for_each(|task| task.item.subject.set(word));
    }

    fn make_channel(
        &mut self,
        maker: usize,
        name: String,
        size: ChannelSize,
    ) -> Result<usize, String> {
        let size = size.checked(&name)?;
        if let Some(free) = self.made.free_rings.get_mut(&name)
            && let Some(position) = free.iter().position(|&it| *self.network.size_of(it) == size)
        {
            return Ok(free.remove(position));
        }
        let ring = self.network.add_channel(maker, name, size)?;
        self.wires.push(Wire::new(&self.network.rings[ring], self.network.size_of(ring))?);
        Ok(ring)
    }

    fn free_channel(&mut self, number: usize) {
        let (ring, name) = (&self.network.rings[number], self.network.name_of(number));
        if let fill @ 1.. = ring.fill() {
            self.made.warn_once(format!("channel {name} is left with {fill} unread elements"));
        }
        ring.read().set(ring.written().get());
        ring.lower_limits();
        self.made.free_rings.entry(name).or_default().push(number);
    }

    pub fn raise_depth(&mut self, number: usize, depth: u64) -> Result<(), String> {
        let ring = &self.network.rings[number];
        if depth > ring.depth.get() {
            let element = self.wires[number].element as u64;
            ChannelSize { element, depth, bounds: Vec::new() }
                .checked(&self.network.name_of(number))?;
            self.wires[number].set_depth(ring, depth)?;
            self.wake(number);
        }
        Ok(())
    }

    fn start_task(
        &mut self,
        parent: usize,
        name: String,
        kernel_number: u64,
        args: u64,
    ) -> Result<usize, String> {
        let namesakes = self.slots[parent].family.started.get(&name).map_or(&[][..], |all| all);
        let child = match namesakes.iter().find(|&&actor| self.slots[actor].task.is_none()) {
            Some(&child) => child,
            None => {
                let number = namesakes.len() + 1;
                let suffix = if number > 1 { format!("#{number}") } else { String::new() };
                let full_name = format!("{}.{name}{suffix}", self.network.actors[parent].name);
                let child = self.network.add_actor(parent, full_name)?;
                self.slots[parent].family.started.entry(name).or_default().push(child);
                self.slots.resize_with(self.network.actors.count(), Default::default);
                self.queue.reserve(self.slots.len());
                child
            }
        };
        let mut task = self.new_task(child, None)?;
        task.item.kernel_number.set(kernel_number);
        task.item.args.set(args);
        // It can reach its parent's variables too, so a poll that changes one is not idle.
        if let Some(parent) = &self.slots[parent].task {
            task.shared_memory
                .extend(parent.private_memory().chain(parent.shared_memory.iter().copied()));
        }
        self.slots[child].family.inherited = task.shared_memory.len();
        self.slots[child].task = Some(task);
        self.slots[parent].family.children.push(child);
        Ok(child)
    }

    pub fn end_child(&mut self, child: usize) {
        self.disown_children(child);
        self.slots[child].take_task();
        for waiter in std::mem::take(&mut self.slots[child].family.waiters) {
            if self.slots[waiter].family.wait.take_if(|wait| wait.actor == child).is_some() {
                self.resume(waiter);
            }
        }
        let Some(parent) = self.network.actors[child].parent else { return };
        let family = &mut self.slots[parent].family;
        family.children.retain(|&other| other != child);
        if family.is_joining && family.children.is_empty() {
            family.is_joining = false;
            self.resume(parent);
        }
    }

    pub fn resume(&mut self, actor: usize) {
        self.slots[actor].is_asleep = false;
        self.enqueue(actor);
    }

    /// The tasks that outlive a task must not look at its memory any more.
    pub fn disown_children(&mut self, actor: usize) {
        let mut descendants = std::mem::take(&mut self.slots[actor].family.children);
        while let Some(descendant) = descendants.pop() {
            let slot = &mut self.slots[descendant];
            if let Some(task) = &mut slot.task {
                task.shared_memory.drain(..std::mem::take(&mut slot.family.inherited));
            }
            descendants.extend(&slot.family.children);
        }
    }
}
