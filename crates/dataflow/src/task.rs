//! A running kernel: its work-groups in turn, and within one its work-items in the promised order.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::abi::{Item, address, pointer, request};
use crate::crash;
use crate::fiber::{self, Cause, Code, Context, Fiber, Stack};
use crate::launch::{Launch, Range};
use crate::memory::Memory;
use crate::network::Network;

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
    Blocked(Need),
    /// A call that does not wait has failed.
    Polled(Need),
    /// It wants a channel or a task made, freed or awaited.
    Asked,
    Ended,
}

enum WorkItem {
    New,
    Runnable(Fiber),
    /// At this point of its code, or at a barrier.
    Waiting(Fiber, u64),
    Ended,
}

/// The point of a barrier, which comes after every other.
const BARRIER: u64 = u64::MAX;

/// Threads take the groups of a launch in about this many parts, so that they end together.
const SHARES: u64 = 256;

/// The fibers come first, as they point into the rest.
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
    stack_size: usize,
    context: Box<Context>,
    /// The groups that it has set aside for itself, and has not started.
    groups: std::ops::Range<u64>,
    memory: Memory,
    /// The global and local memory that it can change, as starts and lengths.
    pub shared_memory: Vec<(u64, usize)>,
    printed_values: Vec<Vec<u8>>,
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
    ) -> Result<Self, String> {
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
        let mut task = Self {
            work_items: (0..fibers).map(|_| WorkItem::New).collect(),
            current: 0,
            stacks: vec![0; fibers],
            has_polled: false,
            item: Box::default(),
            context: Box::new(Context { code: code.clone(), fault: Cell::default() }),
            repeats: launch.is_none() && info.parent.is_none(),
            launch,
            groups: 0..0,
            stack_size: usize::try_from(kernel.stack_bytes.saturating_add(for_items))
                .unwrap_or(usize::MAX),
            shared_memory: given.map(|region| (region.start, region.size as usize)).collect(),
            memory,
            printed_values: Vec::new(),
        };
        let item = &task.item;
        task.memory.show_to(item);
        item.host.set(address(fiber::take_request as *const ()));
        item.original.set(address::<Item>(&**item));
        item.host_data.set(address::<Context>(&*task.context));
        item.actor.set(actor as u64 + 1);
        item.rings.set(network.rings.first_address());
        item.has_peers.set((fibers > 1).into());
        item.kernel_number.set(info.kernel as u64);
        item.dimensions.set(range.dimensions);
        set_three(&item.local_size, range.local);
        set_three(&item.groups, range.groups);
        set_three(&item.offset, range.offset);
        set_three(&item.compute_id, info.compute_id);
        if task.launch.is_some() && !task.take_group() {
            task.work_items.fill_with(|| WorkItem::Ended);
        }
        Ok(task)
    }

    /// Moves on to a group of its launch that no task has run. Returns `false` if there is none.
    fn take_group(&mut self) -> bool {
        let Some(Launch { range, next_group, .. }) = self.launch.as_deref() else {
            return self.repeats;
        };
        let count = range.group_count();
        // A failed launch has its groups taken away, also those that a task has set aside.
        if self.groups.is_empty()
            || self.launch.as_ref().is_some_and(|it| it.outcome.get().is_some())
        {
            let share = (count / SHARES).max(1);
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
            let (WorkItem::Runnable(fiber) | WorkItem::Waiting(fiber, _)) = work_item else {
                return None;
            };
            let is_current = position == self.current;
            Some(fiber.used_from(if is_current {
                self.item.stack.get()
            } else {
                self.stacks[position]
            }))
        })
    }

    /// Runs until it cannot go on, or has used its budget.
    #[inline(always)]
    pub fn run(&mut self, network: &Network, spares: &mut Spares) -> Result<Stop, String> {
        loop {
            let slot = &mut self.work_items[self.current];
            if matches!(slot, WorkItem::New) {
                if spares.size < self.stack_size {
                    *spares = Spares { size: self.stack_size, stacks: Vec::new() };
                }
                spares.size = self.stack_size;
                let stack = spares.stacks.pop().map_or_else(|| Stack::new(self.stack_size), Ok)?;
                // SAFETY: the task owns the item and all that it points to.
                *slot = WorkItem::Runnable(unsafe { Fiber::new(&self.item, stack) });
            }
            let WorkItem::Runnable(fiber) = slot else { return Ok(Stop::Ended) };
            crash::RUNNING.set(&raw const *self.item);
            let has_ended = fiber.resume();
            crash::RUNNING.set(std::ptr::null());
            let (request, subject) = (self.item.request.get(), self.item.subject.get());
            let site = self.item.site.get() as usize;
            let need = |writes| Need { ring: network.ring_at(subject), writes, site };
            match request {
                _ if has_ended || matches!(request, request::BARRIER | request::PASS) => {
                    let point =
                        if request == request::PASS { self.item.extra[0].get() } else { BARRIER };
                    self.stacks[self.current] = self.item.stack.get();
                    if let WorkItem::Runnable(fiber) = std::mem::replace(slot, WorkItem::Ended) {
                        match has_ended {
                            true => spares.stacks.push(fiber.into_stack()),
                            false => *slot = WorkItem::Waiting(fiber, point),
                        }
                    }
                }
                request::AWAIT_DATA => return Ok(Stop::Blocked(need(false))),
                request::AWAIT_ROOM => return Ok(Stop::Blocked(need(true))),
                request::POLL_DATA | request::POLL_ROOM => {
                    self.has_polled = true;
                    return Ok(Stop::Polled(need(request == request::POLL_ROOM)));
                }
                request::MAKE_CHANNEL..=request::JOIN => return Ok(Stop::Asked),
                request::ALLOCATE.. => {
                    self.serve(network, request, subject, site)?;
                    continue;
                }
                _ => return Ok(Stop::Yielded),
            }
            if !self.next_work_item() {
                return Ok(Stop::Ended);
            }
            // A kernel of many short work-items must not keep the others waiting either.
            match self.item.budget.get() {
                ..=1 => return Ok(Stop::Yielded),
                budget => self.item.budget.set(budget - 1),
            }
        }
    }

    fn serve(
        &mut self,
        network: &Network,
        request: u64,
        subject: u64,
        site: usize,
    ) -> Result<(), String> {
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
                unsafe {
                    self.context.code.print(pointer(subject), &self.printed_values.split_off(first))
                };
                self.item.has_moved.set(1);
            }
            request::SERVICE.. => {
                return Err(match self.context.fault.take() {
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
                WorkItem::Waiting(fiber, point) if point <= last => WorkItem::Runnable(fiber),
                other => other,
            };
        }
    }

    /// Returns `false` after the last one of a launch.
    fn next_work_item(&mut self) -> bool {
        let can_run =
            |work_item: &WorkItem| matches!(work_item, WorkItem::New | WorkItem::Runnable(_));
        let mut next =
            (self.current + 1..self.work_items.len()).find(|&at| can_run(&self.work_items[at]));
        if next.is_none() {
            self.release_earliest();
            next = self.work_items.iter().position(can_run);
        }
        if next.is_none() {
            if !self.take_group() {
                return false;
            }
            self.work_items.fill_with(|| WorkItem::New);
        }
        self.current = next.unwrap_or(0);
        self.item.stack.set(self.stacks[self.current]);
        let (at, [width, height, _]) =
            (self.current as u32, self.item.local_size.each_ref().map(|size| size.get() as u32));
        set_three(
            &self.item.local_id,
            [at % width, at / width % height, at / width / height].map(u64::from),
        );
        true
    }
}
