//! Which kernels can never move again, and what to say or do about it.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::FaultKind;
use crate::launch::{Fault, Launch};
use crate::schedule::Scheduler;
use crate::task::Need;

/// A report shows every launched kernel, and this many autorun copies.
const MOST_COPIES_SHOWN: usize = 24;
/// A wait for the host is logged once it has lasted this long.
pub(crate) const NOTICE_AFTER: Duration = Duration::from_millis(500);
/// Many times what a waiter adds to an examination. The next one is put off by this, so
/// that a long queue of launches loses a fixed share of its time.
const PAUSE_FOR_EACH_WAITER: Duration = Duration::from_micros(10);

/// An actor, or a launch that has not started.
#[derive(Default)]
struct Waiter {
    /// Those that it waits for, with the ring that it waits on.
    waits_for: Vec<(usize, Option<Need>)>,
    /// How many of them must be able to move before it can. 0 once that is certain.
    missing: usize,
    launch: Option<Arc<Launch>>,
}

/// The actors come first.
struct Graph(Vec<Waiter>);

impl Graph {
    fn is_stuck(&self, waiter: usize) -> bool {
        self.0[waiter].missing > 0
    }

    fn mark_those_that_can_move(&mut self) {
        let mut helped = vec![Vec::new(); self.0.len()];
        for (number, waiter) in self.0.iter().enumerate() {
            waiter.waits_for.iter().for_each(|&(other, _)| helped[other].push(number));
        }
        let mut able: Vec<usize> =
            (0..self.0.len()).filter(|&waiter| !self.is_stuck(waiter)).collect();
        while let Some(helper) = able.pop() {
            for &waiter in &helped[helper] {
                if self.is_stuck(waiter) {
                    self.0[waiter].missing -= 1;
                    able.extend((!self.is_stuck(waiter)).then_some(waiter));
                }
            }
        }
    }

    fn launches(&self) -> impl Iterator<Item = (usize, &Arc<Launch>)> {
        self.0
            .iter()
            .enumerate()
            .filter_map(|(number, waiter)| Some((number, waiter.launch.as_ref()?)))
    }

    /// `starts`, and all that they wait for, directly or not, nearest first.
    fn behind(&self, starts: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut order: Vec<usize> = starts.collect();
        let (mut seen, mut next): (BTreeSet<usize>, _) = (order.iter().copied().collect(), 0);
        while let Some(&waiter) = order.get(next) {
            let others = self.0[waiter].waits_for.iter().map(|&(other, _)| other);
            order.extend(others.filter(|&other| seen.insert(other)));
            next += 1;
        }
        order
    }
}

impl Scheduler {
    fn graph(&self) -> Graph {
        let running =
            self.slots.iter().map(|slot| slot.task.as_ref().and_then(|task| task.launch.clone()));
        let pending = self.pending.launches().cloned().map(Some);
        let mut graph = Graph(
            running.chain(pending).map(|launch| Waiter { launch, ..Waiter::default() }).collect(),
        );
        let numbers: HashMap<_, _> =
            graph.launches().map(|(number, launch)| (Arc::as_ptr(launch), number)).collect();
        for number in self.slots.len()..graph.0.len() {
            let Some(launch) = graph.0[number].launch.clone() else { continue };
            let actor = self.network.actors_of(launch.kernel).start;
            let after = launch.after.lock();
            let earlier =
                after.iter().filter_map(|earlier| numbers.get(&Arc::as_ptr(earlier)).copied());
            let is_taken = self.slots[actor].task.is_some();
            graph.0[number].waits_for =
                earlier.chain(is_taken.then_some(actor)).map(|other| (other, None)).collect();
            graph.0[number].missing = graph.0[number].waits_for.len();
            if !is_taken {
                graph.0[actor].waits_for.push((number, None));
            }
        }
        for (actor, slot) in self.slots.iter().enumerate() {
            let waiter = &mut graph.0[actor];
            let can_move = match (&slot.task, slot.asleep_on()) {
                (None, _) => {
                    // A task that has ended can be started again only by its parent.
                    waiter.waits_for.extend(self.network.actors[actor].parent.map(|it| (it, None)));
                    waiter.waits_for.is_empty() && !self.settings.is_sealed
                }
                (Some(_), None) => true,
                (Some(_), Some(needs)) => {
                    waiter.waits_for.extend(slot.family.awaited().map(|other| (other, None)));
                    for &need in &needs {
                        let partners = self.network.users(need.ring, !need.writes);
                        waiter
                            .waits_for
                            .extend(partners.into_iter().map(|partner| (partner, Some(need))));
                    }
                    self.may_await_memory(actor)
                        || needs.iter().any(|need| self.is_open_port(need.ring))
                }
            };
            waiter.missing = usize::from(!can_move);
        }
        graph.mark_those_that_can_move();
        graph
    }

    /// The actors that can never move again.
    pub fn stuck_actors(&self) -> Vec<usize> {
        let graph = self.graph();
        (0..self.slots.len()).filter(|&actor| graph.is_stuck(actor)).collect()
    }

    fn is_open_port(&self, ring: usize) -> bool {
        let port = self.wires[ring].port.as_ref();
        port.is_some_and(|port| !self.settings.is_sealed || port.backlog.state.lock().is_flowing())
    }

    /// Ends the design if the host awaits a launch that is stuck, and logs what others wait for.
    pub fn examine(&mut self) -> Result<(), Fault> {
        if self.slots.iter().all(|slot| slot.task.as_ref().is_none_or(|task| task.launch.is_none()))
        {
            return Ok(());
        }
        let graph = self.graph();
        self.examined += PAUSE_FOR_EACH_WAITER * graph.0.len() as u32;
        let awaited = || {
            graph
                .launches()
                .filter(|(_, launch)| {
                    self.settings.is_finishing || launch.is_awaited.load(Ordering::Relaxed)
                })
                .map(|(number, _)| number)
        };
        if awaited().any(|number| graph.is_stuck(number)) {
            let stuck =
                graph.launches().map(|(number, _)| number).filter(|&number| graph.is_stuck(number));
            let waiters = graph.behind(stuck);
            let mut needs =
                waiters.iter().filter_map(|&it| self.slots.get(it)?.asleep_on()).flatten();
            let is_full = |need: Need| {
                let ring = &self.network.rings[need.ring];
                need.writes && ring.fill() == ring.depth.get()
            };
            return Err(Fault {
                kind: FaultKind::Deadlock { has_full_channel: needs.any(is_full) },
                report: self.report(&graph, &waiters).into(),
            });
        }
        let notice = self.notice(&graph, &graph.behind(awaited()));
        if notice != self.notice.0 {
            self.notice = (notice, Some(std::time::Instant::now()));
        } else if self.notice.1.take_if(|since| since.elapsed() >= NOTICE_AFTER).is_some()
            && !notice.is_empty()
        {
            log::warn!("{notice}");
        }
        Ok(())
    }

    /// Empty while the design is getting on by itself.
    fn notice(&self, graph: &Graph, waiters: &[usize]) -> String {
        let actors = || waiters.iter().copied().filter(|&waiter| waiter < self.slots.len());
        let names = |actors: &mut dyn Iterator<Item = usize>| {
            Vec::from_iter(actors.take(8).map(|actor| self.network.actors[actor].name.as_str()))
                .join(", ")
        };
        let is_absent = |&actor: &usize| {
            self.slots[actor].task.is_none() && graph.0[actor].waits_for.is_empty()
        };
        let is_spinning = |&actor: &usize| {
            self.slots[actor].task.is_some() && self.slots[actor].asleep_on().is_none()
        };
        let needs = || actors().flat_map(|actor| self.slots[actor].asleep_on().unwrap_or_default());
        let port = needs()
            .find_map(|need| self.wires[need.ring].port.as_ref().map(|port| (need.ring, port)));
        let (absent, spinning) =
            (names(&mut actors().filter(is_absent)), names(&mut actors().filter(is_spinning)));
        let cause = if !spinning.is_empty() {
            if self.quiet < 1 << 22 {
                return String::new();
            }
            format!(
                "no channel moves, but {spinning} still computes or counts, so this may not be a deadlock"
            )
        } else if !absent.is_empty() {
            format!("waiting for the host to launch {absent}")
        } else if let Some((ring, port)) = port {
            let state = port.backlog.state.lock();
            // A pipe takes its time, and nobody need do anything about it.
            if state.is_flowing() && !state.link.as_ref().is_some_and(|link| link.is_live()) {
                return String::new();
            }
            let path = state.link.as_ref().map(|link| link.path().display());
            let file = path.map(|path| format!(", through the file {path}"));
            let verb = if port.is_output { "drain" } else { "feed" };
            format!(
                "waiting for the host to {verb} {}{}",
                self.network.name_of(ring),
                file.unwrap_or_default()
            )
        } else {
            return String::new();
        };
        let launched = actors().filter(|&actor| graph.0[actor].launch.is_some());
        launched
            .filter_map(|actor| self.describe(graph, actor))
            .fold(cause, |text, line| text + "\n  " + &line)
    }

    /// What one actor waits for, and those that it waits for in turn.
    pub fn report_on(&self, actor: usize) -> String {
        let graph = self.graph();
        self.report(&graph, &graph.behind([actor].into_iter()))
    }

    fn report(&self, graph: &Graph, waiters: &[usize]) -> String {
        let is_copy = |&waiter: &usize| {
            self.slots.get(waiter).is_some_and(|slot| slot.task.is_some())
                && graph.0[waiter].launch.is_none()
        };
        let (copies, others): (Vec<usize>, Vec<usize>) =
            waiters.iter().partition(|waiter| is_copy(waiter));
        let mut seen = BTreeSet::new();
        let lines = others
            .iter()
            .chain(copies.iter().take(MOST_COPIES_SHOWN))
            .filter_map(|&waiter| self.describe(graph, waiter));
        let mut report = lines
            .filter(|line| seen.insert(line.clone()))
            .fold("deadlock:".to_owned(), |text, line| text + "\n  " + &line);
        if copies.len() > MOST_COPIES_SHOWN {
            let _ =
                write!(report, "\n  and {} more autorun kernels", copies.len() - MOST_COPIES_SHOWN);
        }
        if waiters.iter().any(|&waiter| waiter >= self.slots.len()) {
            report += "\n  Kernels that a channel joins need a queue each, or one group if they share a buffer.";
        }
        report
    }

    fn describe(&self, graph: &Graph, waiter: usize) -> Option<String> {
        let name = |waiter: usize| match &graph.0[waiter].launch {
            Some(launch) => &self.network.layout.kernels[launch.kernel].name,
            None => &self.network.actors[waiter].name,
        };
        let first_awaited = graph.0[waiter]
            .waits_for
            .iter()
            .map(|&(other, _)| other)
            .find(|&other| graph.is_stuck(other));
        let state = match self.slots.get(waiter) {
            None => format!("cannot start until {} ends", name(first_awaited?)),
            Some(slot) if slot.family.awaited().next().is_some() => {
                format!("waits for {} to end{}", name(first_awaited?), slot.family.reason())
            }
            Some(slot) if slot.task.is_none() && first_awaited.is_some() => return None,
            Some(slot) if slot.task.is_none() => {
                "is not running, and the host launches no more".into()
            }
            Some(slot) => {
                let needs = slot
                    .asleep_on()?
                    .into_iter()
                    .take(8)
                    .map(|need| self.describe_need(need, slot.is_asleep && slot.is_polling));
                Some(Vec::from_iter(needs).join(", and "))
                    .filter(|text| !text.is_empty())
                    .unwrap_or("loops with no channel call".into())
            }
        };
        Some(format!("kernel {} {state}", name(waiter)))
    }

    fn describe_need(&self, Need { ring, writes, site }: Need, is_polling: bool) -> String {
        let (fill, depth) = (self.network.rings[ring].fill(), self.network.rings[ring].depth.get());
        let (verb, other_verb) = if writes { ("write", "reads") } else { ("read", "writes") };
        let state = if fill == 0 {
            "empty"
        } else if fill == depth {
            "full"
        } else {
            "in use"
        };
        let partner = match &self.wires[ring].port {
            Some(_) => format!("; the host {other_verb} no more"),
            None if self.network.users(ring, !writes).is_empty() => {
                format!("; no kernel {other_verb} it")
            }
            None => String::new(),
        };
        let partner = if self.is_open_port(ring) { "" } else { &partner };
        let how = if is_polling { "polls" } else { "waits" };
        // SAFETY: a need has the site of a request.
        let place = unsafe { self.code.place(site) };
        let place = place.unwrap_or_else(|| self.network.layout.sites[site].place.clone());
        format!(
            "{how} to {verb} {} at {place}, which is {state} ({fill} of {depth}){partner}",
            self.network.name_of(ring)
        )
    }

    /// Adds one slot to the smallest full channel on a circle of waits. Returns whether it did.
    pub fn deepen(&mut self) -> Result<bool, String> {
        let graph = self.graph();
        let Some((mut waiter, _)) = graph.launches().find(|&(number, _)| graph.is_stuck(number))
        else {
            return Ok(false);
        };
        let (mut path, mut visited): (Vec<Option<Need>>, _) = (Vec::new(), HashMap::new());
        // Channels on the way to a circle are full only because of it.
        let start = loop {
            if let Some(&start) = visited.get(&waiter) {
                break start;
            }
            visited.insert(waiter, path.len());
            let edges =
                graph.0[waiter].waits_for.iter().filter(|&&(other, _)| graph.is_stuck(other));
            let Some(&(other, need)) = edges.min_by_key(|(other, need)| {
                (*other == waiter, need.is_none_or(|need| !need.writes))
            }) else {
                path.extend(
                    self.slots
                        .get(waiter)
                        .and_then(|slot| slot.asleep_on()?.first().copied())
                        .map(Some),
                );
                break path.len().saturating_sub(1);
            };
            path.push(need);
            waiter = other;
        };
        let full = path[start..].iter().flatten().filter(|need| need.writes).map(|need| need.ring);
        let rings = &self.network.rings;
        let smallest = full
            .filter(|&ring| self.wires[ring].can_deepen(&rings[ring]))
            .min_by_key(|&ring| rings[ring].depth.get());
        let Some(ring) = self.full_made_ring().or(smallest) else { return Ok(false) };
        self.wires[ring].set_depth(&rings[ring], rings[ring].depth.get() + 1)?;
        self.wake(ring);
        Ok(true)
    }
}
