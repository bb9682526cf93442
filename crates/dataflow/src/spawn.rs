//! Channels and tasks that a running task makes.
//!
//! One that is made again under the same name takes the place of its earlier self. So a loop does
//! not grow the network, and a report has one row for all its passes.

use std::ffi::CStr;

use crate::abi::{address, pointer, request};
use crate::network::ChannelSize;
use crate::schedule::Scheduler;
use crate::task::Task;
use crate::wires::Wire;

impl Scheduler {
    /// Serves a task that has stopped with `Stop::Asked`.
    pub fn answer_request(&mut self, actor: usize) -> Result<(), String> {
        let Some(Task { item, .. }) = &self.slots[actor].task else { return Ok(()) };
        let (subject, [first, second]) =
            (item.subject.get(), item.extra.each_ref().map(|it| it.get()));
        let name = || {
            // SAFETY: the header passes a C string with the two requests that use this.
            let own = unsafe { CStr::from_ptr(pointer(subject)) }.to_string_lossy();
            format!("{}.{own}", self.network.actors[actor].name)
        };
        (self.quiet, self.quiet_limit) = (0, 0);
        match item.request.get() {
            request::MAKE_CHANNEL => {
                let size = ChannelSize { element: first, depth: second, bounds: Vec::new() };
                let ring = self.make_channel(actor, name(), size)?;
                let ring = address(&self.network.rings[ring]);
                self.slots[actor].task.iter().for_each(|task| task.item.subject.set(ring));
            }
            request::FREE_CHANNEL => self.free_channel(self.network.ring_at(subject)),
            request::START_TASK => self.start_task(actor, name(), first, second)?,
            _ if self.slots[actor].children.is_empty() => {}
            _ => {
                self.slots[actor].is_joining = true;
                self.put_to_sleep(actor, &[], false);
                return Ok(());
            }
        }
        self.queue.push_front(actor);
        Ok(())
    }

    fn make_channel(
        &mut self,
        maker: usize,
        name: String,
        size: ChannelSize,
    ) -> Result<usize, String> {
        let size = size.checked(&name)?;
        let is_same = |&ring: &usize| {
            self.network.name_of(ring) == name && *self.network.size_of(ring) == size
        };
        if let Some(position) = self.free_rings.iter().position(is_same) {
            return Ok(self.free_rings.remove(position));
        }
        let ring = self.network.add_channel(maker, name, size)?;
        self.wires.push(Wire::new(&self.network.rings[ring], self.network.size_of(ring))?);
        Ok(ring)
    }

    fn free_channel(&mut self, number: usize) {
        let ring = &self.network.rings[number];
        if ring.fill() > 0 {
            log::warn!(
                "channel {} is freed with {} unread elements",
                self.network.name_of(number),
                ring.fill()
            );
        }
        ring.read.set(ring.written.get());
        self.free_rings.push(number);
    }

    fn start_task(
        &mut self,
        parent: usize,
        name: String,
        kernel_number: u64,
        args: u64,
    ) -> Result<(), String> {
        let has_ended = |&actor: &usize| {
            self.slots[actor].task.is_none() && self.network.actors[actor].name == name
        };
        let child = match self.network.made_actors().find(has_ended) {
            Some(child) => child,
            None => self.network.add_actor(parent, name)?,
        };
        self.slots.resize_with(self.network.actors.count(), Default::default);
        let mut task = Task::new(&self.network, &self.code, child, None)?;
        task.item.kernel_number.set(kernel_number);
        task.item.args.set(args);
        // It can reach its parent's variables too, so a poll that changes one is not idle.
        if let Some(parent) = &self.slots[parent].task {
            task.shared_memory
                .extend(parent.private_memory().chain(parent.shared_memory.iter().copied()));
        }
        self.slots[child].task = Some(task);
        self.slots[parent].children.push(child);
        self.queue.push_back(child);
        Ok(())
    }

    pub fn end_child(&mut self, child: usize) {
        self.disown_children(child);
        self.slots[child].task = None;
        for (actor, slot) in self.slots.iter_mut().enumerate() {
            slot.children.retain(|&other| other != child);
            if slot.is_joining && slot.children.is_empty() {
                (slot.is_joining, slot.is_asleep) = (false, false);
                self.queue.push_back(actor);
            }
        }
    }

    /// The tasks that outlive a task must not look at its memory any more.
    pub fn disown_children(&mut self, actor: usize) {
        let mut descendants = std::mem::take(&mut self.slots[actor].children);
        while let Some(descendant) = descendants.pop() {
            let slot = &mut self.slots[descendant];
            slot.task.iter_mut().for_each(|task| task.shared_memory.clear());
            descendants.extend(&slot.children);
        }
    }
}
