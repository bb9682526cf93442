//! A running kernel: its work-groups in turn, and within one its work-items in the promised order.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::abi::{Item, Region, Ring, address, pointer, request};
use crate::ahead::{Ahead, IS_AHEAD};
use crate::crash;
use crate::fiber::{self, Cause, Code, Stack};
use crate::launch::{Launch, Range};
use crate::memory::Memory;
use crate::network::Network;
use crate::runner::TaskRef;

/// One end of a ring.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Need {
    pub ring: usize,
    pub writes: bool,
    pub site: usize,
}

/// Why a turn ended.
pub(crate) enum Stop {
    /// Its time is up.
    Yielded,
    /// It is the waiter at an end of a ring.
    Stalled,
    /// It must wait at an end that has a waiter already.
    Blocked(Need),
    /// A call that does not wait has failed.
    Polled(Need),
    /// It wants a channel or a task made, freed or awaited.
    Asked,
    /// It is between two groups, and the next ones may be started ahead.
    Paused,
    Ended,
}

enum WorkItem {
    New,
    Runnable(Stack),
    /// At this point of its code, or at a barrier.
    Waiting(Stack, u64),
    Ended,
}

/// The point of a barrier, which comes after every other.
const BARRIER: u64 = u64::MAX;

/// Threads take the groups of a launch in about this many parts, so that they end together.
const SHARES: u64 = 256;

pub(crate) struct Task {
    work_items: Vec<WorkItem>,
    current: usize,
    /// Each work-item's stack pointer when it last gave way to another.
    stacks: Vec<u64>,
    /// Whether a poll has failed since waiting work-items last went on.
    has_polled: bool,
    pub item: Box<Item>,
    /// `None` for an autorun kernel, and for a task that another has started.
    pub launch: Option<Arc<Launch>>,
    /// Whether it starts again whenever it ends, as an autorun kernel does.
    pub repeats: bool,
    pub spares: Spares,
    pub code: Arc<dyn Code>,
    pub fault: Cell<Option<Cause>>,
    /// The groups that it has set aside for itself, and has not started.
    groups: std::ops::Range<u64>,
    memory: Memory,
    /// The global and local memory that it can change, as starts and lengths.
    pub shared_memory: Vec<(u64, usize)>,
    printed_values: Vec<Vec<u8>>,
    pub ahead: Ahead,
    /// The fault of a group that has run ahead.
    pub failure: Option<String>,
    has_ended: bool,
}

/// Stacks that are kept for a kernel's next work-items.
#[derive(Default)]
pub(crate) struct Spares {
    size: usize,
    stacks: Vec<Stack>,
}

fn set_three(words: &[Cell<u64>; 3], values: [u64; 3]) {
    words.iter().zip(values).for_each(|(word, value)| word.set(value));
}

impl Task {
    pub fn new(
        network: &Network,
        code: &Arc<dyn Code>,
        actor: usize,
        launch: Option<Arc<Launch>>,
        spares: Spares,
    ) -> Result<Box<Self>, String> {
        let (info, layout) = (&network.actors[actor], &network.layout);
        let range =
            launch.as_ref().map_or(Range::one_group(info.local_size), |launch| launch.range);
        let arguments = launch.as_ref().map_or(&[][..], |launch| &launch.arguments);
        let (kernel, group_size) =
            (&layout.kernels[info.kernel], range.local.iter().product::<u64>());
        let fibers = if kernel.item_bytes.is_some() { 1 } else { group_size as usize };
        let for_items = kernel.item_bytes.unwrap_or(0).saturating_mul(group_size);
        let memory = Memory::new(arguments, layout.locals)?;
        let given =
            memory.regions().iter().filter(|region| (1..=isize::MAX as u64).contains(&region.size));
        let stack_size =
            usize::try_from(kernel.stack_bytes.saturating_add(for_items)).unwrap_or(usize::MAX);
        let stacks = if spares.size < stack_size { Vec::new() } else { spares.stacks };
        let mut task = Box::new(Self {
            work_items: (0..fibers).map(|_| WorkItem::New).collect(),
            current: 0,
            stacks: vec![0; fibers],
            has_polled: false,
            item: Box::default(),
            spares: Spares { size: stack_size, stacks },
            code: code.clone(),
            fault: Cell::default(),
            repeats: launch.is_none() && info.parent.is_none(),
            launch,
            groups: 0..0,
            shared_memory: given.map(|region| (region.start, region.size as usize)).collect(),
            memory,
            printed_values: Vec::new(),
            ahead: Ahead::default(),
            failure: None,
            has_ended: false,
        });
        let own = address::<Self>(&raw mut *task);
        let item = &task.item;
        task.memory.show_to(item);
        item.host.set(address(fiber::take_request as *const ()));
        item.original.set(address::<Item>(&**item));
        item.host_data.set(own);
        item.actor.set(actor as u64 + 1);
        item.rings.set(network.rings.first_address());
        item.has_peers.set((fibers > 1).into());
        item.kernel_number.set(info.kernel as u64);
        item.dimensions.set(range.dimensions);
        set_three(&item.local_size, range.local);
        set_three(&item.groups, range.groups);
        set_three(&item.offset, range.offset);
        set_three(&item.compute_id, info.compute_id);
        match task.launch {
            Some(_) => task.restart()?,
            None => task.start_work_item(0)?,
        }
        Ok(task)
    }

    /// Starts on another group, or ends if there is none.
    pub fn restart(&mut self) -> Result<(), String> {
        self.has_ended = !self.take_group();
        if !self.has_ended {
            self.work_items.fill_with(|| WorkItem::New);
            self.start_work_item(0)?;
        }
        Ok(())
    }

    /// # Safety
    /// The item is that of a task, to which no other reference is in use.
    pub unsafe fn of<'a>(item: &Item) -> &'a mut Self {
        // SAFETY: `new` has put its address there, and it stays in its box.
        unsafe { &mut *pointer(item.host_data.get()) }
    }

    /// `None` once it has no group left.
    pub fn runnable(&self) -> Option<TaskRef> {
        (!self.has_ended).then(|| TaskRef(self.item.original.get()))
    }

    pub fn regions(&self) -> &[Region] {
        self.memory.regions()
    }

    /// The ring of its last request, if that was a wait or a poll.
    fn need(&self) -> Option<(&Ring, Need)> {
        let writes = match self.item.request.get() {
            request::AWAIT_DATA | request::POLL_DATA => false,
            request::AWAIT_ROOM | request::POLL_ROOM => true,
            _ => return None,
        };
        // SAFETY: with those requests the code passes one of its rings.
        let (ring, site) = (unsafe { Ring::at(self.item.subject.get()) }, self.item.site.get());
        Some((ring, Need { ring: ring.number.get() as usize, writes, site: site as usize }))
    }

    /// The end whose waiter it is.
    pub fn stalled_at(&self) -> Option<Need> {
        let (ring, need) = self.need()?;
        (ring.end(need.writes).waiter.get() == self.item.original.get()).then_some(need)
    }

    /// Moves on to a group of its launch that no task has run. Returns `false` if there is none.
    fn take_group(&mut self) -> bool {
        let Some(Launch { range, next_group, is_on_threads, .. }) = self.launch.as_deref() else {
            return self.repeats;
        };
        let count = range.group_count();
        // A failed launch has its groups taken away, also those that a task has set aside.
        if self.groups.is_empty()
            || self.launch.as_ref().is_some_and(|it| it.outcome.get().is_some())
        {
            let share = if *is_on_threads { (count / SHARES).max(1) } else { 1 };
            let first = next_group.fetch_add(share, Ordering::Relaxed);
            self.groups = first..first.saturating_add(share).min(count);
        }
        let (Some(group), [width, height, _]) = (self.groups.next(), range.groups) else {
            return false;
        };
        set_three(
            &self.item.group_id,
            [group % width, group / width % height, group / width / height],
        );
        self.item.is_proved.set((range.proved.0..range.proved.1).contains(&group).into());
        self.memory.unset_locals();
        true
    }

    /// Which work-item is running.
    pub fn position(&self) -> [u64; 4] {
        let [x, y, z] = self.item.group_id.each_ref().map(|id| id.get());
        [x, y, z, self.current as u64]
    }

    /// All that its suspended work-items have in private, as starts and lengths.
    pub fn private_memory(&self) -> impl Iterator<Item = (u64, usize)> {
        self.work_items.iter().enumerate().filter_map(|(position, work_item)| {
            let (WorkItem::Runnable(stack) | WorkItem::Waiting(stack, _)) = work_item else {
                return None;
            };
            let is_current = position == self.current;
            Some(stack.used_from(if is_current {
                self.item.stack.get()
            } else {
                self.stacks[position]
            }))
        })
    }

    /// Makes a work-item the current one, and gives it a fiber unless it has one.
    fn start_work_item(&mut self, position: usize) -> Result<(), String> {
        self.current = position;
        self.item.stack.set(self.stacks[position]);
        let (at, [width, height, _]) =
            (position as u32, self.item.local_size.each_ref().map(|size| size.get() as u32));
        set_three(
            &self.item.local_id,
            [at % width, at / width % height, at / width / height].map(u64::from),
        );
        if matches!(self.work_items[self.current], WorkItem::New) {
            let mut stack =
                self.spares.stacks.pop().map_or_else(|| Stack::new(self.spares.size), Ok)?;
            self.item.stack.set(stack.start());
            self.work_items[self.current] = WorkItem::Runnable(stack);
        }
        Ok(())
    }

    /// Deals with the request that its fiber has just made. Returns `None` if its turn goes on.
    #[inline(always)]
    pub fn serve(&mut self, network: &Network) -> Result<Option<Stop>, String> {
        let request = self.item.request.get();
        Ok(match (request, self.need()) {
            (request::END | request::BARRIER | request::PASS, _) => return self.give_way(request),
            (request::POLL_DATA | request::POLL_ROOM, Some((_, need))) => {
                self.has_polled = true;
                Some(Stop::Polled(need))
            }
            (_, Some(_)) if self.stalled_at().is_some() => Some(Stop::Stalled),
            (_, Some((_, need))) => Some(Stop::Blocked(need)),
            (request::MAKE_CHANNEL..=request::JOIN, _) => Some(Stop::Asked),
            (request::ALLOCATE.., _) => return self.answer(network, request).map(|()| None),
            _ => Some(Stop::Yielded),
        })
    }

    /// The current work-item has ended, or waits for the others of its group.
    #[inline(always)]
    fn give_way(&mut self, request: u64) -> Result<Option<Stop>, String> {
        let slot = &mut self.work_items[self.current];
        self.stacks[self.current] = self.item.stack.get();
        if let WorkItem::Runnable(stack) = std::mem::replace(slot, WorkItem::Ended) {
            match request {
                request::END => self.spares.stacks.push(stack),
                request::PASS => *slot = WorkItem::Waiting(stack, self.item.extra[0].get()),
                _ => *slot = WorkItem::Waiting(stack, BARRIER),
            }
        }
        if let Some(next) = self.next_work_item() {
            self.start_work_item(next)?;
        } else if self.item.actor.get() & IS_AHEAD != 0 {
            self.has_ended = true;
            return Ok(Some(Stop::Ended));
        } else if !self.take_over()? {
            self.restart()?;
            if let stop @ Some(_) = self.has_ended.then_some(Stop::Ended).or_else(|| self.pause()) {
                return Ok(stop);
            }
        }
        // A kernel of many short work-items must not keep the others waiting either.
        self.item.budget.update(|budget| budget.saturating_sub(1));
        Ok((self.item.budget.get() == 0).then_some(Stop::Yielded))
    }

    fn answer(&mut self, network: &Network, request: u64) -> Result<(), String> {
        let (subject, site) = (self.item.subject.get(), self.item.site.get() as usize);
        match request {
            request::ALLOCATE => {
                let region = self.memory.allocate(site, subject)?;
                self.shared_memory.push((region.start, region.size as usize));
                self.memory.show_to(&self.item);
            }
            request::PRINT_VALUE => {
                // SAFETY: the kernel passes the address and the size of a variable.
                let value = unsafe { std::slice::from_raw_parts(pointer(subject), site) };
                self.printed_values.push(value.to_vec());
            }
            request::PRINT => {
                // The earlier values are those of a call that has this one among its arguments.
                let first = self.printed_values.len().saturating_sub(site);
                // SAFETY: the design's own code is trusted to pass a format that suits its values.
                unsafe { self.code.print(pointer(subject), &self.printed_values.split_off(first)) };
                self.item.has_moved.set(1);
            }
            request::SERVICE.. => {
                return Err(match self.fault.take() {
                    Some(Cause::Crashed(signal, address)) => crash::describe(signal, address),
                    Some(Cause::Refused(why)) => why,
                    None => format!("request {request} is unknown"),
                });
            }
            _ => {
                debug_assert_eq!(request, request::BAD_INDEX);
                let site = &network.layout.sites[site];
                let name =
                    site.channel.map_or("", |channel| &network.layout.channels[channel].name);
                let (index, place) = (self.item.extra[0].get() as i64, &site.place);
                return Err(format!(
                    "index {index} is outside channel array {name}, whose bound there is {subject} ({place})"
                ));
            }
        }
        Ok(())
    }

    /// An item that polls may be waiting for one that is further on, so then all go on.
    fn release_earliest(&mut self) {
        let point_of = |work_item: &WorkItem| match work_item {
            WorkItem::Waiting(_, point) => Some(*point),
            _ => None,
        };
        let Some(earliest) = self.work_items.iter().filter_map(point_of).min() else { return };
        let last =
            if std::mem::take(&mut self.has_polled) { earliest.max(BARRIER - 1) } else { earliest };
        for work_item in &mut self.work_items {
            *work_item = match std::mem::replace(work_item, WorkItem::Ended) {
                WorkItem::Waiting(stack, point) if point <= last => WorkItem::Runnable(stack),
                other => other,
            };
        }
    }

    /// `None` after the last one of a group.
    fn next_work_item(&mut self) -> Option<usize> {
        let can_run =
            |work_item: &WorkItem| matches!(work_item, WorkItem::New | WorkItem::Runnable(_));
        let later =
            (self.current + 1..self.work_items.len()).find(|&at| can_run(&self.work_items[at]));
        later.or_else(|| {
            self.release_earliest();
            self.work_items.iter().position(can_run)
        })
    }
}
