//! When the autorun kernels have done all that the ports' input gives them to do.
//!
//! Kernels that all sleep have. Of the others, no test can tell a slow one from one that never
//! ends, so those that only give and never take are stopped at a limit.

use std::collections::BTreeSet;

use crate::layout::End;
use crate::runner::TaskRef;
use crate::schedule::{Needs, Scheduler};
use crate::{DataflowError, Leftover};

/// What the kernels may move while they use up no input and empty no channel.
const MOST_BYTES_TO_FILES: u64 = 256 << 20;
const MOST_ITEMS: u64 = 1 << 28;
/// A kernel that counts while it polls is taken for idle after this many turns in vain...
const MOST_POLLS: u64 = 1 << 24;
/// ...and once that has happened, after this many.
const POLLS_WHEN_KNOWN: u64 = 1 << 16;

/// The counts of the channels that matter.
#[derive(Clone, Copy, Default, PartialEq)]
struct Traffic {
    /// The items taken from input ports.
    consumed: u64,
    /// The items that wait in channels between kernels.
    held: u64,
    items: u64,
    bytes_to_files: u64,
}

/// What is remembered from one look to the next.
#[derive(Default)]
pub(crate) struct Watch {
    /// As it was when input was last used up, or the channels were at their emptiest.
    at_progress: Option<Traffic>,
    /// As it was at the last look, and the turn since which it has been so.
    latest: (Traffic, u64),
    has_counting_poller: bool,
    /// Launches do not wait for a generator a second time.
    pub has_generator: bool,
}

impl Watch {
    /// A launch is new input.
    pub fn restart(&mut self, turns: u64) {
        (self.at_progress, self.latest.1) = (None, turns);
    }
}

/// Kernels and channels, by their positions in the layout.
#[derive(Default)]
struct Part {
    kernels: BTreeSet<usize>,
    channels: BTreeSet<usize>,
}

impl Scheduler {
    /// The part of the design that some rings lead to, or with `both_ways` are joined to at all.
    fn part_from(&self, rings: impl Iterator<Item = usize>, both_ways: bool) -> Part {
        let channels = rings.filter_map(|ring| self.network.channel_of(ring)).collect();
        let mut part = Part { channels, ..Part::default() };
        loop {
            let mut has_grown = false;
            for (number, channel) in self.network.layout.channels.iter().enumerate() {
                for &End { kernel, writes, .. } in &channel.ends {
                    if part.channels.contains(&number) && (both_ways || !writes) {
                        has_grown |= part.kernels.insert(kernel);
                    }
                    if part.kernels.contains(&kernel) && (both_ways || writes) {
                        has_grown |= part.channels.insert(number);
                    }
                }
            }
            if !has_grown {
                return part;
            }
        }
    }

    fn rings_of<'a>(&'a self, part: &'a Part) -> impl Iterator<Item = usize> {
        (0..self.wires.len()).filter(|&ring| {
            self.network.channel_of(ring).is_some_and(|it| part.channels.contains(&it))
        })
    }

    fn ports(&self, is_output: bool) -> impl Iterator<Item = usize> {
        let is_so = move |ring: &usize| {
            self.wires[*ring].port.as_ref().is_some_and(|port| port.is_output == is_output)
        };
        self.ported.iter().copied().filter(is_so)
    }

    /// `Some(true)` for a port whose file is in use while the design runs.
    fn link_is_live(&self, ring: usize) -> Option<bool> {
        Some(self.wires[ring].port.as_ref()?.backlog.state.lock().link.as_ref()?.is_live())
    }

    pub fn live_outputs(&self) -> impl Iterator<Item = usize> {
        self.ports(true).filter(|&ring| self.link_is_live(ring) == Some(true))
    }

    fn traffic(&self, part: &Part) -> Traffic {
        let mut traffic = Traffic::default();
        for number in self.rings_of(part) {
            let (ring, wire) = (&self.network.rings[number], &self.wires[number]);
            traffic.items += ring.read().get() + ring.written().get();
            match &wire.port {
                None => traffic.held += ring.fill(),
                Some(port) if !port.is_output => traffic.consumed += ring.read().get(),
                Some(_) if self.link_is_live(number).is_none() => {}
                Some(_) => traffic.bytes_to_files += ring.written().get() * wire.element as u64,
            }
        }
        traffic
    }

    /// Whether a pipe is still to bring what an autorun kernel waits for, or to take what one wrote.
    fn awaits_a_pipe(&self) -> bool {
        let is_flowing = |ring: &usize| {
            let port = self.wires[*ring].port.as_ref();
            port.is_some_and(|port| port.backlog.state.lock().is_flowing())
        };
        let is_wanted = |ring: usize| {
            self.network.users(ring, false).into_iter().any(|reader| {
                let slot = &self.slots[reader];
                let needs_it = |needs: Needs| needs.iter().any(|it| it.ring == ring);
                slot.task.is_some() && slot.asleep_on().is_none_or(needs_it)
            })
        };
        let fill = |ring: usize| self.network.rings[ring].fill();
        let mut inputs = self.ports(false).filter(|_| self.settings.is_finishing);
        self.ports(true).any(|ring| fill(ring) > 0 && is_flowing(&ring))
            || inputs.any(|ring| fill(ring) == 0 && is_flowing(&ring) && is_wanted(ring))
    }

    /// `None` while the autorun kernels that are joined to a port are still at work.
    pub fn settled(&mut self) -> Option<Result<(), DataflowError>> {
        let part = match self.settings.is_finishing {
            true => self.part_from(self.ported.iter().copied(), true),
            false => self.part_from(self.live_outputs(), true),
        };
        let matters = |actor: &usize| part.kernels.contains(&self.network.actors[*actor].kernel);
        let busy: Vec<usize> = self.queue.iter().map(TaskRef::actor).filter(matters).collect();
        let names = || busy.iter().take(8).map(|&actor| self.network.actors[actor].name.clone());
        let (now, is_waiting) = (self.traffic(&part), self.awaits_a_pipe());
        let watch = &mut self.watch;
        watch.at_progress.take_if(|then| now.consumed > then.consumed || now.held < then.held);
        let then = *watch.at_progress.get_or_insert(now);
        if watch.latest.0 != now {
            watch.latest = (now, self.turns);
        }
        let patience = if watch.has_counting_poller { POLLS_WHEN_KNOWN } else { MOST_POLLS };
        // Each item counts as written and as read.
        let items = now.items.saturating_sub(then.items) / 2;
        let bytes = now.bytes_to_files.saturating_sub(then.bytes_to_files);
        if busy.is_empty() {
            (!is_waiting).then_some(Ok(()))
        } else if items > MOST_ITEMS || bytes > MOST_BYTES_TO_FILES {
            Some(Err(DataflowError::Restless { kernels: names().collect(), items }))
        } else if !is_waiting
            && self.turns - watch.latest.1 > patience
            && busy.iter().all(|&actor| self.slots[actor].has_just_polled)
        {
            if !std::mem::replace(&mut watch.has_counting_poller, true) {
                let names = Vec::from_iter(names()).join(", ");
                log::warn!(
                    "{names} still counts, but is taken for idle after {patience} polls in vain"
                );
            }
            Some(Ok(()))
        } else {
            None
        }
    }

    /// Notes the items that the launches have left in channels, for a warning when the design is
    /// dropped. An autorun kernel that never stops writing always leaves some, so only channels
    /// count that a launched kernel's writes lead to.
    pub fn note_unread(&self) {
        let rings = &self.network.rings;
        let mut held = (0..rings.len())
            .filter(|&ring| rings[ring].fill() > 0 && self.wires[ring].port.is_none())
            .peekable();
        let mut unread = self.network.unread.lock();
        unread.clear();
        if held.peek().is_none() {
            return;
        }
        let layout = &self.network.layout;
        let is_launched = |end: &End| end.writes && !layout.kernels[end.kernel].autorun;
        let written = (0..layout.channels.len())
            .filter(|&it| layout.channels[it].ends.iter().any(is_launched));
        let part = self.part_from(written.map(|channel| self.network.first_rings[channel]), false);
        let counts = |&ring: &usize| {
            self.network.channel_of(ring).is_some_and(|it| part.channels.contains(&it))
        };
        unread.extend(held.filter(counts).map(|ring| Leftover::Held {
            channel: self.network.name_of(ring),
            elements: rings[ring].fill(),
        }));
    }

    /// What came in and was not used, and what went out and has no taker. With no launch to stop
    /// reading, input that is held up behind a full channel is a deadlock.
    pub fn leftovers(&self) -> Result<Vec<Leftover>, DataflowError> {
        let mut leftovers = Vec::new();
        let downstream = self.part_from(self.ports(false), false);
        for ring in self.rings_of(&downstream).chain(self.ports(true)).collect::<BTreeSet<_>>() {
            let (wire, fill) = (&self.wires[ring], self.network.rings[ring].fill());
            let Some(port) = &wire.port else {
                let channel = self.network.name_of(ring);
                leftovers.extend((fill > 0).then_some(Leftover::Held { channel, elements: fill }));
                continue;
            };
            let state = port.backlog.state.lock();
            let in_file = state.link.as_ref().map_or(Some(0), |link| link.remaining());
            let elements =
                fill + (state.bytes.len() / wire.element.max(1)) as u64 + in_file.unwrap_or(0);
            if elements == 0 || (port.is_output && state.link.is_some()) {
                continue;
            }
            drop(state);
            let (port, is_output) =
                (self.network.port_name(ring).unwrap_or_default(), port.is_output);
            if is_output {
                leftovers.push(Leftover::Undrained { port, elements });
                continue;
            }
            let is_held_up = |reader: &usize| {
                let needs = self.slots[*reader].asleep_on().unwrap_or_default();
                self.pending.arrivals == 0 && needs.iter().any(|need| need.writes)
            };
            if let Some(reader) = self.network.users(ring, false).into_iter().find(is_held_up) {
                let report = self.report_on(reader);
                return Err(DataflowError::Stopped(format!(
                    "port {port} is not read, in a {report}"
                )));
            }
            leftovers.push(Leftover::Unread { port, elements, may_be_more: in_file.is_none() });
        }
        for leftover in std::mem::take(&mut *self.network.unread.lock()) {
            if !leftovers.contains(&leftover) {
                leftovers.push(leftover);
            }
        }
        Ok(leftovers)
    }
}
