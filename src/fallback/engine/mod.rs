//! Runs a dataflow design: every kernel on fibers of one thread, and every channel a ring.

mod abi;
mod admission;
mod deadlock;
mod fabric;
mod fiber;
mod idle;
mod launch;
mod link;
mod port;
mod printf;
mod schedule;
mod settle;
mod task;
mod wires;

use std::collections::BTreeMap;
use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use self::abi::{DESCRIBE, Item, address};
use self::fabric::Fabric;
pub(crate) use self::fabric::LARGEST_GROUP;
use self::fiber::Code;
pub(crate) use self::launch::{Argument, Fault, Launch, Range};
pub(crate) use self::link::Link;
pub(crate) use self::port::{Backlog, State};
use self::schedule::{Machine, kernel_fault};
use super::layout::Layout;
use super::{DataflowError, Leftover};
use crate::data::DataType;
use crate::profile::ChannelReport;

/// A port holds this much that the host has not drained.
const PORT_BYTES: usize = 256 << 20;

/// Every design since `keep_reports`, for a report when the process ends.
static KEPT: Mutex<Option<Vec<Arc<Fabric>>>> = Mutex::new(None);

#[cfg(feature = "shims")]
pub(crate) fn keep_reports() {
    KEPT.lock().get_or_insert_default();
}

#[cfg(feature = "shims")]
pub(crate) fn kept_reports() -> Vec<Vec<ChannelReport>> {
    KEPT.lock().iter().flatten().map(|fabric| fabric.report()).collect()
}

#[derive(Clone, Copy, Default)]
pub(super) struct Settings {
    pub seed: Option<u64>,
    pub deepens: bool,
    /// Whether the host has said that it launches and feeds no more.
    pub is_sealed: bool,
    /// Whether the host waits for the autorun kernels to go idle.
    pub is_finishing: bool,
    /// How many of the host's threads wait for a port's elements.
    pub takers: usize,
}

impl Settings {
    fn from_environment() -> Self {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let seed = variable("FPGART_SEED").and_then(|seed| {
            seed.trim()
                .parse()
                .inspect_err(|_| log::warn!("FPGART_SEED={seed} is not a number"))
                .ok()
        });
        Self {
            seed,
            deepens: variable("FPGART_DEEPEN").is_some_and(|value| value != "0"),
            ..Self::default()
        }
    }
}

#[derive(Default)]
struct Mail {
    launches: Vec<Arc<Launch>>,
    settings: Settings,
    is_released: bool,
}

/// How the host reaches the scheduler's thread.
#[derive(Default)]
pub(crate) struct Mailbox {
    state: Mutex<MailboxState>,
    bell: Condvar,
    answered: Condvar,
}

#[derive(Default)]
struct MailboxState {
    mail: Mail,
    has_rung: bool,
    /// How many [`Hold`]s there are.
    holds: usize,
    /// The launches that were made under a hold, and wait only for pocl to open their gates.
    held: Vec<Arc<Launch>>,
    /// The lanes whose first launch waited for one that has now ended.
    unblocked: Vec<usize>,
    fault: Option<Fault>,
    /// The answer to `is_finishing`.
    finished: Option<Finished>,
}

type Finished = Result<Vec<Leftover>, DataflowError>;

impl Mailbox {
    fn ring(&self) {
        self.state.lock().has_rung = true;
        self.bell.notify_one();
    }

    /// `None` while launches are held. The settings wait too: a design that is sealed must have
    /// all its launches, or it would seem to be deadlocked.
    fn collect(&self) -> Option<Mail> {
        let mut state = self.state.lock();
        state.has_rung = false;
        state.held.retain(|launch| !launch.is_ready());
        (state.holds == 0 && state.held.is_empty())
            .then(|| Mail { launches: std::mem::take(&mut state.mail.launches), ..state.mail })
    }

    fn unblock(&self, lane: usize) {
        self.state.lock().unblocked.push(lane);
        self.ring();
    }

    fn unblocked_lanes(&self) -> Vec<usize> {
        std::mem::take(&mut self.state.lock().unblocked)
    }

    fn answer(&self, finished: Finished) {
        let mut state = self.state.lock();
        (state.finished, state.mail.settings.is_finishing) = (Some(finished), false);
        self.answered.notify_all();
    }

    fn wait(&self, limit: Option<Duration>) {
        let mut state = self.state.lock();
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
pub(crate) struct Hold(Arc<Mailbox>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.state.lock().holds -= 1;
        self.0.ring();
    }
}

#[derive(Clone)]
pub(super) struct PortEnd {
    pub name: String,
    pub data_type: DataType,
    pub is_output: bool,
    pub backlog: Arc<Backlog>,
}

/// By ring.
type Ports = BTreeMap<usize, PortEnd>;

/// One loaded design. Its thread ends when this is dropped.
pub(super) struct Engine {
    fabric: Arc<Fabric>,
    pub ports: Ports,
    pub mailbox: Arc<Mailbox>,
}

impl Engine {
    /// `run_main` has pocl run `fpgart_main` once, with the argument given.
    pub fn start(
        layout: Arc<Layout>,
        run_main: impl FnOnce(u64) -> Result<(), String>,
    ) -> Result<Self, String> {
        let mut numbers = vec![0_u64; 1 + Fabric::numbers_in(&layout)];
        let item = Item::default();
        item.kernel_number.set(DESCRIBE);
        item.args.set(address(numbers.as_mut_ptr()));
        run_main(address(&item))?;
        let code = Code::find(numbers[0])?;
        let fabric = Arc::new(Fabric::new(layout, &numbers[1..])?);
        KEPT.lock().iter_mut().for_each(|kept| kept.push(fabric.clone()));
        let mailbox = Arc::new(Mailbox::default());
        mailbox.state.lock().mail.settings = Settings::from_environment();
        let engine = Self { ports: ports(&fabric, &mailbox), fabric, mailbox };

        let (fabric, ports, mailbox) =
            (engine.fabric.clone(), engine.ports.clone(), engine.mailbox.clone());
        let thread = std::thread::Builder::new().name("fpgart-dataflow".into()).spawn(move || {
            fiber::reset_floating_point_mode();
            let (outcome, mut launches) = match Machine::new(fabric, code, &ports, mailbox.clone())
            {
                Ok(mut machine) => {
                    // The host's waits would never end if this thread just died.
                    let outcome = catch_unwind(AssertUnwindSafe(|| machine.run()));
                    let bug = |_| Err(kernel_fault("fpgart's scheduler has a bug".into()));
                    (outcome.unwrap_or_else(bug), machine.into_launches())
                }
                Err(why) => (Err(kernel_fault(why)), Vec::new()),
            };
            let Err(fault) = outcome else { return };
            log::info!(target: super::FAULT_TARGET, "{}", fault.report);
            let mut state = mailbox.state.lock();
            launches.append(&mut state.mail.launches);
            state.fault = Some(fault.clone());
            mailbox.answered.notify_all();
            drop(state);
            // Every outcome is set first, so that no host sees a partner that is still running.
            launches.iter().for_each(|launch| drop(launch.outcome.set(Err(fault.clone()))));
            launches.iter().for_each(|launch| launch.end(Err(fault.clone())));
        });
        thread.map(|_| engine).map_err(|cause| format!("cannot start a thread: {cause}"))
    }

    pub fn submit(&self, launch: Arc<Launch>) {
        let mut state = self.mailbox.state.lock();
        let Some(Fault { status, report }) = state.fault.clone() else {
            if state.holds > 0 && launch.after.lock().is_empty() {
                state.held.push(launch.clone());
            }
            state.mail.launches.push(launch);
            drop(state);
            return self.mailbox.ring();
        };
        drop(state);
        let report = format!("the design must be loaded again, after this {report}").into();
        launch.end(Err(Fault { status, report }));
    }

    pub fn hold(&self) -> Hold {
        self.mailbox.state.lock().holds += 1;
        Hold(self.mailbox.clone())
    }

    pub fn fault(&self) -> Option<Fault> {
        self.mailbox.state.lock().fault.clone()
    }

    pub fn change_settings(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.mailbox.state.lock().mail.settings);
        self.mailbox.ring();
    }

    /// Seals the design, and waits until its kernels have nothing more to do.
    pub fn finish(&self, timeout: Option<Duration>) -> Finished {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        self.mailbox.state.lock().finished = None;
        self.change_settings(|settings| (settings.is_sealed, settings.is_finishing) = (true, true));
        let (mut state, answered) = (self.mailbox.state.lock(), &self.mailbox.answered);
        let is_open = |state: &mut MailboxState| state.finished.is_none() && state.fault.is_none();
        match deadline {
            Some(deadline) => drop(answered.wait_while_until(&mut state, is_open, deadline)),
            None => answered.wait_while(&mut state, is_open),
        }
        state.mail.settings.is_finishing = false;
        match (&state.fault, &state.finished) {
            (Some(fault), _) => Err(DataflowError::Stopped(fault.report.to_string())),
            (_, Some(finished)) => finished.clone(),
            _ => Err(DataflowError::Busy { after: timeout.unwrap_or_default() }),
        }
    }

    pub fn report(&self) -> Vec<ChannelReport> {
        self.fabric.report()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.mailbox.state.lock().mail.is_released = true;
        self.mailbox.ring();
    }
}

fn ports(fabric: &Fabric, mailbox: &Arc<Mailbox>) -> Ports {
    let folder = env::var_os("FPGART_PORTS").filter(|folder| !folder.is_empty());
    let port = |ring: usize| {
        let (number, name) = (fabric.channel_of(ring), fabric.port_name(ring)?);
        let is_output = fabric.layout.channels[number].ends.first()?.writes;
        let sizes = &fabric.sizes[number];
        let data_type =
            DataType { element: sizes.element_type, size: Some(sizes.element as usize) };
        let backlog = Arc::new(Backlog::new(PORT_BYTES, Arc::downgrade(mailbox)));
        if let Some(folder) = &folder {
            // A name from the source must not lead out of the folder.
            let path = Path::new(folder).join(name.replace('/', "_"));
            backlog.attach(Link::live(&path, data_type, &backlog));
        }
        Some((ring, PortEnd { name, data_type, is_output, backlog }))
    };
    (0..fabric.rings.len()).filter_map(port).collect()
}
