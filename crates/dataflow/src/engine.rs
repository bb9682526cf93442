//! One loaded design, as the host sees it.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use fpgart_base::{ChannelReport, background};
use parking_lot::Mutex;

use crate::fiber::{self, Code};
use crate::mailbox::{Finished, MailboxState};
use crate::schedule::{Scheduler, kernel_fault};
use crate::task::Spares;
use crate::{Backlog, DataflowError, Fault, Hold, Launch, Mailbox, Network, Settings, crash};

/// A port holds this much that the host has not drained.
const PORT_BYTES: usize = 256 << 20;

/// Every design since `keep_reports`, for a report when the process ends.
static KEPT: Mutex<Option<Vec<Arc<Network>>>> = Mutex::new(None);

pub fn keep_reports() {
    KEPT.lock().get_or_insert_default();
}

pub fn kept_reports() -> Vec<Vec<ChannelReport>> {
    KEPT.lock().iter().flatten().map(|network| network.report()).collect()
}

/// Many hosts end without releasing their design, and are told of its leftovers all the same.
fn remember(network: &Arc<Network>) {
    static LIVE: Mutex<Vec<Weak<Network>>> = Mutex::new(Vec::new());
    extern "C" fn warn() {
        if !background::is_forked_copy() {
            LIVE.lock().iter().filter_map(Weak::upgrade).for_each(|it| it.warn_at_end());
        }
    }
    let mut live = LIVE.lock();
    if live.is_empty() {
        background::at_exit(warn);
    }
    live.retain(|known| known.strong_count() > 0);
    live.push(Arc::downgrade(network));
}

#[derive(Clone)]
pub struct PortEnd {
    pub name: String,
    /// Its position in the layout.
    pub channel: usize,
    pub is_output: bool,
    pub backlog: Arc<Backlog>,
}

/// By ring.
pub(crate) type Ports = BTreeMap<usize, PortEnd>;

/// One loaded design. Its thread ends when this is dropped.
pub struct Engine {
    pub(crate) network: Arc<Network>,
    pub(crate) code: Arc<dyn Code>,
    /// The stacks of launches on threads, for the next ones.
    pub(crate) spares: Mutex<Vec<Spares>>,
    pub ports: Ports,
    pub mailbox: Arc<Mailbox>,
}

impl Engine {
    pub fn start(network: Network, code: Arc<dyn Code>) -> Result<Self, String> {
        let network = Arc::new(network);
        KEPT.lock().iter_mut().for_each(|kept| kept.push(network.clone()));
        remember(&network);
        let mailbox = Arc::new(Mailbox::default());
        let mut settings = Settings::from_environment();
        match KEPT.lock().is_some() {
            // The stalls in a report repeat only on one thread.
            true => settings.threads = Some(1),
            false => network.hides_depths.store(settings.deepens, Ordering::Relaxed),
        }
        mailbox.state.lock().mail.settings = settings;
        let engine = Self {
            ports: ports(&network, &mailbox),
            network,
            code: code.clone(),
            spares: Mutex::default(),
            mailbox,
        };

        let (network, ports, mailbox) =
            (engine.network.clone(), engine.ports.clone(), engine.mailbox.clone());
        let thread = std::thread::Builder::new().name("fpgart-dataflow".into()).spawn(move || {
            fiber::reset_floating_point_mode();
            crash::prepare_thread();
            let (outcome, mut launches) =
                match Scheduler::new(network, code, &ports, mailbox.clone()) {
                    Ok(mut scheduler) => {
                        // The host's waits would never end if this thread just died.
                        let outcome = catch_unwind(AssertUnwindSafe(|| scheduler.run()));
                        let bug = |_| Err(kernel_fault("fpgart's scheduler has a bug".into()));
                        (outcome.unwrap_or_else(bug), scheduler.into_launches())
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
        let Some(Fault { kind, report }) = state.fault.clone() else {
            if state.holds > 0 && launch.after.lock().is_empty() {
                state.held.push(launch.clone());
            }
            let is_ready = launch.is_ready();
            state.mail.launches.push(launch);
            drop(state);
            return if is_ready { self.mailbox.ring() } else { self.mailbox.ring_if_at_rest() };
        };
        drop(state);
        let report = format!("the design must be loaded again, after this {report}").into();
        launch.end(Err(Fault { kind, report }));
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
        self.network.hides_depths.store(false, Ordering::Relaxed);
        self.network.report()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.network.warn_at_end();
        self.mailbox.state.lock().mail.is_released = true;
        self.mailbox.ring();
    }
}

fn ports(network: &Network, mailbox: &Arc<Mailbox>) -> Ports {
    let port = |ring: usize| {
        let (channel, name) = (network.channel_of(ring)?, network.port_name(ring)?);
        let is_output = network.layout.channels[channel].ends.first()?.writes;
        let backlog = Arc::new(Backlog::new(PORT_BYTES, Arc::downgrade(mailbox)));
        Some((ring, PortEnd { name, channel, is_output, backlog }))
    };
    (0..network.rings.len()).filter_map(port).collect()
}
