//! What a device is doing, for the error of a wait that takes too long.

use std::fmt;
use std::sync::Weak;

use super::schedule::{Lane, Pending, Schedule};

/// The unfinished work on a device. It prints as one indented line for each kernel.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Activity {
    /// The command at the head of each queue.
    pub unfinished: Vec<Unfinished>,
    /// The kernels that the host has never launched. One may be the partner that a channel needs.
    pub never_launched: Vec<String>,
    /// On a card where a kernel is running, what frees the card if that kernel never ends.
    pub recovery: Option<&'static str>,
}

/// A launch or a transfer that has not ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Unfinished {
    /// Such as `kernel drain`.
    pub name: String,
    /// The buffer that holds it back, and the command that is using that buffer.
    pub held_back_by: Option<(String, String)>,
    /// How many more launches are queued behind it.
    pub queued: usize,
}

impl Schedule {
    pub fn activity(&self) -> Activity {
        let head_name =
            |lane: usize| self.lanes[lane].in_flight.front().map(|head| head.command.name());
        let unfinished = |lane: &Lane| {
            let Pending { command, blockers, .. } = lane.in_flight.front()?;
            let blocker = blockers.iter().find(|blocker| !self.has_ended(blocker));
            let held_back_by = blocker
                .and_then(|blocker| Some((blocker.buffer.to_string(), head_name(blocker.lane)?)));
            Some(Unfinished {
                name: command.name(),
                held_back_by,
                queued: lane.in_flight.len() - 1,
            })
        };
        let units = self.units.iter().filter_map(Weak::upgrade);
        let idle = units.filter(|unit| !unit.autorun && unit.lane.get().is_none());
        let mut heads = self.lanes.iter().filter_map(|lane| lane.in_flight.front());
        Activity {
            recovery: self.recovery.filter(|_| heads.any(|head| head.command.unit().is_some())),
            unfinished: self.lanes.iter().filter_map(unfinished).collect(),
            never_launched: idle.map(|unit| unit.label.clone()).collect(),
        }
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Unfinished { name, held_back_by, queued } in &self.unfinished {
            match held_back_by {
                Some((buffer, user)) => {
                    write!(f, "\n  {name} is held back by {buffer}, which {user} uses")?
                }
                None => write!(f, "\n  {name} is running")?,
            }
            if *queued > 0 {
                write!(f, ", with {queued} more queued")?;
            }
        }
        if !self.never_launched.is_empty() {
            write!(f, "\n  never launched: {}", self.never_launched.join(", "))?;
        }
        if self.unfinished.iter().any(|command| command.held_back_by.is_some()) {
            f.write_str(
                "\n  If a channel joins kernels that share a buffer, launch them as a group.",
            )?;
        }
        self.recovery.iter().try_for_each(|steps| write!(f, "\n  If a kernel has hung, {steps}."))
    }
}
