//! How the host's threads and the scheduler's thread talk.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::{DataflowError, Fault, Launch, Leftover};

#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub seed: Option<u64>,
    pub deepens: bool,
    /// The most threads for the kernels that take turns. The default is one for each core.
    pub threads: Option<usize>,
    /// Whether the host has said that it launches and feeds no more.
    pub is_sealed: bool,
    /// Whether the host waits for the autorun kernels to go idle.
    pub is_finishing: bool,
    /// How many of the host's threads wait for a port's elements.
    pub takers: usize,
}

impl Settings {
    pub(crate) fn from_environment() -> Self {
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let number = |name: &str| {
            let value = variable(name)?;
            let complain = |_: &_| log::warn!("{name}={value} is not a number");
            value.trim().parse::<u64>().inspect_err(complain).ok()
        };
        Self {
            seed: number("FPGART_SEED"),
            threads: number("FPGART_THREADS").map(|threads| threads as usize),
            deepens: variable("FPGART_DEEPEN").is_some_and(|value| value != "0"),
            ..Self::default()
        }
    }
}

#[derive(Default)]
pub(crate) struct Mail {
    pub(crate) launches: Vec<Arc<Launch>>,
    pub(crate) settings: Settings,
    pub(crate) is_released: bool,
}

/// How the host reaches the scheduler's thread.
#[derive(Default)]
pub struct Mailbox {
    pub(crate) state: Mutex<MailboxState>,
    bell: Condvar,
    pub(crate) answered: Condvar,
}

#[derive(Default)]
pub(crate) struct MailboxState {
    pub(crate) mail: Mail,
    has_rung: bool,
    /// Whether the scheduler waits with no time limit.
    is_at_rest: bool,
    /// How many [`Hold`]s there are.
    pub(crate) holds: usize,
    /// The launches that were made under a hold, and wait only for their gates to open.
    pub(crate) held: Vec<Arc<Launch>>,
    /// The lanes whose first launch waited for one that has now ended.
    unblocked: Vec<usize>,
    pub(crate) fault: Option<Fault>,
    is_cancelled: bool,
    /// The answer to `is_finishing`.
    pub(crate) finished: Option<Finished>,
}

pub(crate) type Finished = Result<Vec<Leftover>, DataflowError>;

impl Mailbox {
    pub(crate) fn ring(&self) {
        self.state.lock().has_rung = true;
        self.bell.notify_one();
    }

    /// For a launch whose gate will ring. A scheduler with a time limit can read of it then.
    pub(crate) fn ring_if_at_rest(&self) {
        let mut state = self.state.lock();
        state.has_rung = true;
        if state.is_at_rest {
            self.bell.notify_one();
        }
    }

    /// `None` while launches are held. The settings wait too: a design that is sealed must have
    /// all its launches, or it would seem to be deadlocked.
    pub(crate) fn collect(&self) -> Option<Mail> {
        let mut state = self.state.lock();
        state.has_rung = false;
        state.held.retain(|launch| !launch.is_ready());
        (state.holds == 0 && state.held.is_empty())
            .then(|| Mail { launches: std::mem::take(&mut state.mail.launches), ..state.mail })
    }

    /// Stops the design for good. A kernel that runs ends when its budget is next used up.
    pub fn cancel(&self) {
        self.state.lock().is_cancelled = true;
        self.ring();
    }

    pub(crate) fn check_not_cancelled(&self) -> Result<(), String> {
        if self.state.lock().is_cancelled {
            Err("the host has cancelled it".into())
        } else {
            Ok(())
        }
    }

    pub(crate) fn unblock(&self, lane: usize) {
        self.state.lock().unblocked.push(lane);
        self.ring();
    }

    pub(crate) fn unblocked_lanes(&self) -> Vec<usize> {
        std::mem::take(&mut self.state.lock().unblocked)
    }

    pub(crate) fn answer(&self, finished: Finished) {
        let mut state = self.state.lock();
        (state.finished, state.mail.settings.is_finishing) = (Some(finished), false);
        self.answered.notify_all();
    }

    pub(crate) fn wait(&self, limit: Option<Duration>) {
        let mut state = self.state.lock();
        state.is_at_rest = limit.is_none();
        match limit {
            _ if state.has_rung => {}
            Some(limit) => drop(self.bell.wait_for(&mut state, limit)),
            None => self.bell.wait(&mut state),
        }
    }
}

/// The launches that are made while this lives reach the scheduler together, once all are ready.
/// Otherwise the first would have a lead that depends on the host's speed, and no run would repeat.
///
/// They must wait for no command other than the design's own launches.
pub struct Hold(pub(crate) Arc<Mailbox>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.state.lock().holds -= 1;
        self.0.ring();
    }
}
