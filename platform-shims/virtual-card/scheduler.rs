//! The compute units of a loaded design, and the commands that wait for them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use fpgart::shim;

use super::design::Design;
use super::driver::Card;
use super::launch::Launch;
use super::packet::{Completions, Packet, State};
use super::unit::{Job, Unit};
use super::{hooks, machine};

/// A command has a mask of this many units.
const MOST_UNITS: usize = 128;

pub(super) struct Scheduler {
    /// In the order of their indices.
    pub units: Vec<Unit>,
    /// Each with the mask of the units that may take it.
    waiting: VecDeque<(u128, Job)>,
    /// By kernel, the number of commands so far.
    commands: BTreeMap<String, u64>,
    /// Whether a kernel has failed, after which the design has to be loaded again.
    pub has_failed: bool,
    /// When the last command ended, if others have been running ever since.
    stuck_since: Option<Instant>,
    pub design: Arc<Design>,
}

impl Scheduler {
    pub fn new(design: Arc<Design>) -> Self {
        let mut units = Vec::new();
        for (position, kernel) in design.xclbin.kernels.iter().enumerate() {
            units.extend(kernel.units.iter().map(|unit| Unit::new(&design, position, unit)));
        }
        // The driver numbers the units by their addresses, and those with none come last.
        units.sort_by_key(|unit| unit.info.address.unwrap_or(u64::MAX));
        Self {
            units,
            waiting: VecDeque::new(),
            commands: BTreeMap::new(),
            has_failed: false,
            stuck_since: None,
            design,
        }
    }

    pub fn submit(&mut self, card: &Card, packet: Packet, completions: &mut Completions) {
        let Some((mask, launch)) = self.check(card, &packet) else {
            return completions.end(packet, State::Error);
        };
        let kernel = &launch.kernel.info.name;
        let fault = (!card.settings.faults.is_empty()).then(|| {
            let number =
                self.commands.entry(kernel.clone()).and_modify(|count| *count += 1).or_insert(1);
            card.settings.fault(kernel, *number)
        });
        self.waiting.push_back((mask, Job::new(card, launch, Some(packet), fault.flatten())));
        self.dispatch(card, completions);
    }

    /// The launch that a command stands for, and those of its units that reach its buffers.
    fn check(&mut self, card: &Card, packet: &Packet) -> Option<(u128, Launch)> {
        let (mask, registers) = packet.units_and_registers();
        let first = mask.trailing_zeros() as usize;
        let launch = self.units.get(first)?.launch(card, registers);
        let launch = launch.map_err(|why| self.units[first].complain(why)).ok()?;
        let asked = self
            .units
            .iter()
            .take(MOST_UNITS)
            .enumerate()
            .filter(|(index, _)| mask >> index & 1 != 0);
        let able = asked.filter(|(_, unit)| unit.out_of_reach(&launch).is_none());
        let able: u128 = able.map(|(index, _)| 1 << index).sum();
        let complaint =
            if able == 0 { self.units[first].out_of_reach(&launch) } else { launch.unset() };
        complaint.into_iter().for_each(|why| self.units[first].complain(why));
        (able != 0).then_some((able, launch))
    }

    /// Ends the command that `abort` names, and then that one itself.
    pub fn abort(&mut self, abort: Packet, completions: &mut Completions) {
        let meant = (abort.client, abort.aborted_handle());
        let is_meant = |packet: &mut Packet| (packet.client, Some(packet.handle)) == meant;
        let waiting = self.waiting.iter_mut().find_map(|(_, job)| job.packet.take_if(is_meant));
        self.waiting.retain(|(_, job)| job.packet.is_some());
        let found =
            waiting.or_else(|| self.units.iter_mut().find_map(|unit| unit.abandon(is_meant)));
        let state = if found.is_some() { State::Completed } else { State::Error };
        found.into_iter().for_each(|packet| completions.end(packet, State::Abort));
        completions.end(abort, state);
    }

    /// Ends the commands whose kernels have, and starts others in their place.
    pub fn advance(&mut self, card: &Card, completions: &mut Completions) {
        for unit in &mut self.units {
            let (had_command, state) = (unit.has_command(), unit.advance(card, completions));
            self.has_failed |= state == Some(State::Error);
            self.stuck_since.take_if(|_| had_command && state.is_some());
        }
        self.dispatch(card, completions);
        self.keep_timeout();
    }

    /// XRT's waits are not to be seen from here, so `--timeout` bounds the time between the ends
    /// of commands.
    fn keep_timeout(&mut self) {
        let Some(timeout) = machine().and_then(|it| it.exec.as_ref()?.timeout) else { return };
        let stuck = self.units.iter().filter(|unit| unit.has_command());
        if stuck.clone().next().is_none() {
            self.stuck_since = None;
        } else if self.stuck_since.get_or_insert_with(Instant::now).elapsed() > timeout {
            shim::give_up(timeout, stuck.map(|unit| unit.name.clone()).collect(), || {
                hooks::finish()
            });
        }
    }

    fn dispatch(&mut self, card: &Card, completions: &mut Completions) {
        for (index, unit) in self.units.iter_mut().take(MOST_UNITS).enumerate() {
            while !unit.is_busy()
                && let Some(position) =
                    self.waiting.iter().position(|(mask, _)| mask >> index & 1 != 0)
                && let Some((_, job)) = self.waiting.remove(position)
            {
                unit.start(job, card, completions);
            }
        }
    }

    pub fn watch_registers(&mut self, card: &Card, completions: &mut Completions) {
        if !self.has_failed {
            self.units.iter_mut().for_each(|unit| unit.watch_registers(card, completions));
        }
    }
}
