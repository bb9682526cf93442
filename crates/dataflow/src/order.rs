//! What to do when tasks that others have started are stuck: on each other, or on full channels.

use crate::schedule::Scheduler;

/// Tasks that count while they poll are never proved to be stuck. After this many turns in which
/// no channel moves, they are taken to be.
const MOST_QUIET_TURNS: u64 = 1 << 18;

/// Why one task waits for another. `dataflow.h` says what each means.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Order {
    Preferred,
    Assumed,
    Overlapped,
    Required,
}

impl Order {
    pub fn from_header(number: u64) -> Self {
        match number {
            0 => Self::Required,
            1 => Self::Assumed,
            3 => Self::Overlapped,
            _ => Self::Preferred,
        }
    }
}

pub(crate) struct Wait {
    pub actor: usize,
    pub order: Order,
    /// The name of what both tasks use.
    pub shared: Option<String>,
}

impl Scheduler {
    /// Ends a deadlock that only a wait which the hardware may not have has caused. Returns
    /// whether it did.
    pub fn relax_order(&mut self) -> Result<bool, String> {
        let order_of = |actor: usize| Some(self.slots[actor].family.wait.as_ref()?.order);
        let may_relax = |actor: &usize| order_of(*actor).is_some_and(|it| it != Order::Required);
        if !(0..self.slots.len()).any(|actor| may_relax(&actor)) {
            return Ok(false);
        }
        let stuck = match self.quiet > MOST_QUIET_TURNS {
            true => (0..self.slots.len()).collect(),
            false => self.stuck_actors(),
        };
        let Some(waiter) = stuck.iter().copied().filter(may_relax).min_by_key(|&it| order_of(it))
        else {
            return Ok(false);
        };
        if order_of(waiter) == Some(Order::Overlapped) {
            let full = self.full_rings(&stuck);
            for &ring in &full {
                self.made.warn_once(format!(
                    "channel {} is full at the end of a pass of a free-running region, and is made deeper so that the pass can end. \
                    The board goes on to the next pass, so a deadlock at the declared depth is not ruled out",
                    self.network.name_of(ring)
                ));
            }
            return self.double_depths(&full);
        }
        (self.quiet, self.quiet_limit) = (0, 0);
        let Some(wait) = &self.slots[waiter].family.wait else { return Ok(false) };
        if wait.order == Order::Assumed {
            let full = self.full_rings(&stuck);
            let [earlier, later] = [wait.actor, waiter].map(|it| &self.network.actors[it].name);
            let shared = wait.shared.as_deref().unwrap_or("memory");
            let outcome = match full.is_empty() {
                true => {
                    "They need each other, so they run together, and the result may depend on the schedule"
                }
                false => {
                    "Channels are made deeper to run them in that order, as C simulation does; the board may differ"
                }
            };
            self.made.warn_once(format!(
                "{earlier} and {later} both use {shared}, and cannot be ordered with certainty. {outcome}"
            ));
            if self.double_depths(&full)? {
                return Ok(true);
            }
        }
        let family = &mut self.slots[waiter].family;
        family.has_given_up |= family.wait.take().is_some_and(|it| it.order == Order::Preferred);
        self.resume(waiter);
        Ok(true)
    }

    /// Returns whether there was a ring.
    fn double_depths(&mut self, rings: &[usize]) -> Result<bool, String> {
        for &ring in rings {
            let depth = self.network.rings[ring].depth.get();
            self.raise_depth(ring, self.wires[ring].largest_depth().min(2 * depth))?;
            (self.quiet, self.quiet_limit) = (0, 0);
        }
        Ok(!rings.is_empty())
    }

    /// The rings that some of these actors wait to write, and that could grow.
    fn full_rings(&self, actors: &[usize]) -> Vec<usize> {
        let needs = actors.iter().filter_map(|&actor| self.slots[actor].asleep_on()).flatten();
        let can_grow = |ring: &usize| self.wires[*ring].can_deepen(&self.network.rings[*ring]);
        needs.filter(|need| need.writes).map(|need| need.ring).filter(can_grow).collect()
    }

    /// The ring to deepen, where a deadlock has rings that tasks have made.
    ///
    /// Until a task has used such a ring, any may be at its end, so there is no circle of waits to
    /// follow. But a ring whose reader waits to write is full only because of another.
    pub fn full_made_ring(&self) -> Option<usize> {
        let made = self.network.made_actors();
        let stuck = if made.is_empty() { return None } else { self.stuck_actors() };
        let needs = |actor: usize| self.slots[actor].asleep_on().unwrap_or_default();
        let is_behind_another = |ring: usize| {
            let reader = self.network.last_user(ring, false);
            reader.is_some_and(|reader| needs(reader).iter().any(|need| need.writes))
        };
        let depth = |ring: usize| self.network.rings[ring].depth.get();
        self.full_rings(&stuck).into_iter().min_by_key(|&it| (is_behind_another(it), depth(it)))
    }
}
