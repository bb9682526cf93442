//! One compute unit: its registers, and the launch that it is running.

use std::ffi::c_void;
use std::io::{Read, Write};
use std::mem;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use fpgart::shim::Ending;
use fpgart::shim::trace::{DeviceTrace, Kind, Label, Stamp};
use fpgart_base::background::Turn;
use fpgart_bitstream::UnitInfo;
use fpgart_opencl::{CallError, Event, Progress};

use super::Answer;
use super::design::Design;
use super::driver::Card;
use super::launch::{Kernel, Launch, Runner};
use super::memory::{Pages, addresses};
use super::packet::{Completions, Packet, State};

pub(super) const REGISTER_BYTES: usize = 1 << 16;

// The bits of the control register, at offset 0.
const AP_START: u32 = 1;
const AP_DONE: u32 = 2;
const AP_IDLE: u32 = 4;
const AP_READY: u32 = 8;
const AUTO_RESTART: u32 = 0x80;
/// The offset of the register that `xrt::autostart` sets. All ones mean no end.
const RESTART_COUNT: usize = 0x10;

pub(super) struct Job {
    launch: Launch,
    /// `None` if the unit's registers started it, or if the host has aborted it.
    pub packet: Option<Packet>,
    /// The positions of the buffers that held only junk before it.
    first_uses: Vec<usize>,
    fault: Option<Ending>,
    /// How often it has run to its end.
    passes: u32,
}

impl Job {
    pub fn new(card: &Card, launch: Launch, packet: Option<Packet>, fault: Option<Ending>) -> Self {
        let uses = launch.uses().enumerate();
        let first_uses = uses
            .filter(|(_, used)| card.syncs.as_ref().is_some_and(|syncs| syncs.before_launch(used)));
        let first_uses = first_uses.map(|(position, _)| position).collect();
        Self { launch, packet, first_uses, fault, passes: 0 }
    }
}

struct Running {
    /// `None` for a command that hangs on request.
    event: Option<Event>,
    job: Job,
    stamp: Stamp,
}

impl Running {
    fn label(&self, trace: &DeviceTrace, unit: &UnitInfo) -> Label {
        let name = self.job.launch.kernel.info.name.as_str().into();
        Label { track: trace.track(0, &unit.name), name, kind: Kind::Kernel, bytes: None }
    }
}

pub(super) struct Unit {
    /// As in `vadd:vadd_1`.
    pub name: String,
    pub info: UnitInfo,
    kernel: Result<Arc<Kernel>, String>,
    running: Option<Running>,
    runner: Option<Runner>,
    /// Made when the host first maps them.
    registers: Option<Pages>,
    /// What the last run has left in the registers, as offsets and bytes.
    results: Vec<(usize, Vec<u8>)>,
    /// The values that the host has sent through the mailbox, until a run starts with them.
    mail: Option<Launch>,
    /// Whether `results` were computed from the host's latest values.
    is_current: bool,
    pub interrupt: Option<UnixStream>,
    last_complaint: String,
    design: Arc<Design>,
}

impl Unit {
    /// `kernel` is a position in the design.
    pub fn new(design: &Arc<Design>, kernel: usize, info: &UnitInfo) -> Self {
        Self {
            name: format!("{}:{}", design.xclbin.kernels[kernel].name, info.name),
            info: info.clone(),
            kernel: design.kernels[kernel].clone(),
            running: None,
            runner: None,
            registers: None,
            results: Vec::new(),
            mail: None,
            is_current: true,
            interrupt: None,
            last_complaint: String::new(),
            design: design.clone(),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.running.is_some()
    }

    /// Whether the host is owed the end of a command.
    pub fn has_command(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.job.packet.is_some())
    }

    /// Whether anything may happen to it with no further call from the host.
    pub fn is_active(&self) -> bool {
        self.is_busy() || self.registers.is_some() || self.is_free_running()
    }

    /// Whether the card starts it again whenever it ends. An autorun kernel sees to that itself.
    fn is_free_running(&self) -> bool {
        self.kernel.as_ref().is_ok_and(|kernel| kernel.info.autorun && !kernel.is_autorun)
    }

    pub fn launch(&self, card: &Card, registers: &[u8]) -> Result<Launch, String> {
        let kernel = self.kernel.as_ref().map_err(String::clone)?;
        // With a mailbox, a command has no values: the host has written them itself.
        match kernel.info.has_mailbox && self.registers.is_some() {
            true => kernel.launch(&self.register_values(), &card.space),
            false => kernel.launch(registers, &card.space),
        }
    }

    fn has_mailbox(&self) -> bool {
        self.kernel.as_ref().is_ok_and(|kernel| kernel.info.has_mailbox)
    }

    /// Takes the values in its mailbox for the next restart.
    pub fn take_mail(&mut self, card: &Card) {
        if self.has_mailbox() && self.is_busy() {
            self.mail = self.launch(card, &[]).map_err(|why| self.complain(why)).ok();
            self.is_current = false;
        }
    }

    /// Puts its results in its mailbox. Returns whether newer values would give others.
    pub fn post_results(&mut self) -> bool {
        if self.has_mailbox() {
            self.show_results();
        }
        self.has_mailbox() && self.is_busy() && !self.is_current
    }

    fn show_results(&self) {
        for (offset, bytes) in &self.results {
            for (at, chunk) in (*offset..).step_by(4).zip(bytes.chunks(4)) {
                let word = chunk.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
                self.register(at).inspect(|it| it.store(word, Ordering::Release));
            }
        }
    }

    /// Runs its command again if the count of restarts, which the host may have cleared, says so.
    fn restart(&mut self) -> Option<()> {
        let job = &self.running.as_ref()?.job;
        let given = job.packet.as_ref().filter(|_| job.launch.kernel.info.counts_restarts)?;
        let count = match self.register(RESTART_COUNT).filter(|_| self.has_mailbox()) {
            Some(register) => register.load(Ordering::Acquire),
            None => u32::from_le_bytes(
                *given.units_and_registers().1.get(RESTART_COUNT..)?.first_chunk()?,
            ),
        };
        let mut running =
            self.running.take_if(|it| count == u32::MAX || it.job.passes + 1 < count)?;
        running.job.passes = running.job.passes.wrapping_add(1) % u32::MAX;
        running.job.launch = self.mail.take().unwrap_or(running.job.launch);
        let started =
            self.enqueue(&running.job.launch).map_err(|why| self.complain(why.to_string()));
        let outcome = started.map(|event| running.event = Some(event)).ok();
        self.running = Some(running);
        outcome
    }

    /// Says which of the launch's buffers is in a bank that it is not wired to.
    pub fn out_of_reach(&self, launch: &Launch) -> Option<String> {
        launch.uses().find_map(|used| {
            let banks = self
                .info
                .banks
                .get(&used.index)?
                .iter()
                .filter_map(|&bank| self.design.xclbin.bank(bank));
            (!banks.clone().any(|bank| addresses(bank).contains(&used.address))).then(|| {
                let names = Vec::from_iter(banks.map(|bank| &*bank.name)).join(", ");
                format!("{} is {}, which reaches only {names}", used.buffer, used.name)
            })
        })
    }

    /// A host that launches in a loop is told once.
    pub fn complain(&mut self, why: String) {
        if why != self.last_complaint {
            log::error!("compute unit {}: {why}", self.info.name);
            self.last_complaint = why;
        }
    }

    pub fn start(&mut self, job: Job, card: &Card, completions: &mut Completions) {
        let stamp = Stamp::now();
        (self.mail, self.is_current) = (None, false);
        let (event, failure) = match job.fault {
            None => match self.enqueue(&job.launch) {
                Ok(event) => (Some(event), None),
                Err(error) => {
                    self.complain(error.to_string());
                    (None, Some(State::Error))
                }
            },
            Some(Ending::Never) => (None, None),
            Some(Ending::Error) => (None, Some(State::Error)),
            Some(Ending::Abort) => (None, Some(State::Abort)),
        };
        self.running = Some(Running { event, job, stamp });
        if let Some(state) = failure {
            self.end(state, card, completions);
        }
    }

    fn enqueue(&mut self, launch: &Launch) -> Result<Event, CallError> {
        let runner = match &mut self.runner {
            Some(runner) => runner,
            none => {
                let name = format!("{}:{{{}}}", launch.kernel.info.name, self.info.name);
                none.insert(Runner::new(self.design.built.program(), &name)?)
            }
        };
        // SAFETY: the launch is of this unit's kernel. `Running` keeps it until the event ends, and
        // is leaked if the unit goes first.
        unsafe { runner.start(launch) }
    }

    /// Ends or restarts its command if the kernel has ended, and says how.
    pub fn advance(&mut self, card: &Card, completions: &mut Completions) -> Option<State> {
        let state = match self.running.as_ref()?.event.as_ref()?.progress() {
            Progress::Unfinished => return None,
            Progress::Complete => State::Completed,
            // The fallback has logged its report.
            Progress::Failed(_) => State::Error,
        };
        if state == State::Completed {
            self.results = self.running.as_ref()?.job.launch.results();
            self.is_current = self.mail.is_none();
            if !self.has_mailbox() {
                self.show_results();
            }
        }
        if state != State::Completed || self.restart().is_none() {
            self.end(state, card, completions);
        }
        Some(state)
    }

    fn end(&mut self, state: State, card: &Card, completions: &mut Completions) {
        let Some(running) = self.running.take() else { return };
        if let Some(trace) = card.trace().filter(|_| !self.is_free_running()) {
            match (state, running.label(trace, &self.info)) {
                (State::Completed, label) => trace.completed_now(label, &running.stamp),
                (_, label) => trace.failed(label, &running.stamp),
            }
        }
        let Job { launch, packet, first_uses, .. } = running.job;
        if let Some(syncs) = card.syncs.as_ref().filter(|_| state == State::Completed) {
            let uses = launch.uses().enumerate().filter(|(at, _)| first_uses.contains(at));
            uses.for_each(|(_, used)| syncs.after_first_launch(&used));
        }
        // The host may free a buffer as soon as it hears, and expect its room.
        drop(launch);
        match packet {
            Some(packet) => completions.end(packet, state),
            None => self.signal_done(),
        }
    }

    /// Gives up its command, if that is the one meant. A kernel that has started runs on.
    pub fn abandon(&mut self, is_meant: impl FnOnce(&mut Packet) -> bool) -> Option<Packet> {
        let packet = self.running.as_mut()?.job.packet.take_if(is_meant)?;
        self.running.take_if(|running| running.event.is_none());
        Some(packet)
    }

    pub fn mark_unfinished(&mut self, trace: &DeviceTrace, turn: Turn) {
        if let Some(running) = &mut self.running {
            let label = running.label(trace, &self.info);
            trace.mark(|| label, &mut running.stamp, turn);
        }
    }

    pub fn map_registers(&mut self, size: usize) -> Answer<*mut c_void> {
        if let Some(registers) = &self.registers {
            return registers.map_again(size);
        }
        let mapped = self.registers.insert(Pages::shared(REGISTER_BYTES)?).map_again(size);
        self.control().inspect(|control| control.store(AP_IDLE, Ordering::Release));
        self.show_results();
        mapped
    }

    fn register(&self, offset: usize) -> Option<&AtomicU32> {
        let pages = self.registers.as_ref().filter(|_| offset < REGISTER_BYTES)?;
        // SAFETY: the pages live as long as the unit, and the host uses them a word at a time.
        Some(unsafe { AtomicU32::from_ptr(pages.start().cast::<u32>().add(offset / 4)) })
    }

    /// A free-running unit has none, and may keep an argument at that offset.
    fn control(&self) -> Option<&AtomicU32> {
        self.register(0).filter(|_| !self.kernel.as_ref().is_ok_and(|kernel| kernel.info.autorun))
    }

    fn register_values(&self) -> Vec<u8> {
        let known = self.kernel.iter().flat_map(|kernel| &kernel.info.registers);
        let end = known
            .map(|it| (it.offset as usize).saturating_add(it.size as usize))
            .max()
            .unwrap_or(0);
        let words = (0..end).step_by(4).map_while(|offset| self.register(offset));
        words.flat_map(|word| word.load(Ordering::Acquire).to_le_bytes()).collect()
    }

    /// Starts it if it is free-running, or if the host has set `ap_start`.
    pub fn watch_registers(&mut self, card: &Card, completions: &mut Completions) {
        let take_start = |control: &AtomicU32| {
            let started = |bits| (bits & AP_START != 0).then_some(bits & AUTO_RESTART);
            control.fetch_update(Ordering::AcqRel, Ordering::Acquire, started).is_ok()
        };
        if self.is_busy() || !(self.is_free_running() || self.control().is_some_and(take_start)) {
            return;
        }
        let launch = self.launch(card, &self.register_values()).and_then(|launch| {
            launch.unset().or_else(|| self.out_of_reach(&launch)).map_or(Ok(launch), Err)
        });
        match launch {
            Ok(launch) => self.start(Job::new(card, launch, None, None), card, completions),
            // The host has yet to write an address, or is halfway through one.
            Err(_) if self.is_free_running() => {}
            Err(why) => {
                self.complain(why);
                self.signal_done();
            }
        }
    }

    fn signal_done(&mut self) {
        if let Some(control) = self.control() {
            let restarts = control.load(Ordering::Acquire) & AUTO_RESTART != 0;
            control.fetch_or(
                AP_DONE | AP_READY | if restarts { AP_START } else { AP_IDLE },
                Ordering::AcqRel,
            );
        }
        if let Some(interrupt) = &mut self.interrupt {
            // The host writes to enable its interrupt, and that must not pile up.
            let _ = (interrupt.read(&mut [0; 4096]), interrupt.write(&1_u32.to_ne_bytes()));
        }
    }
}

impl Drop for Unit {
    /// A kernel cannot be stopped, and releasing its queue would wait for it.
    fn drop(&mut self) {
        let is_unfinished = |event: &Event| matches!(event.progress(), Progress::Unfinished);
        if let Some(running) =
            self.running.take_if(|it| it.event.as_ref().is_some_and(is_unfinished))
        {
            mem::forget((running, self.runner.take(), self.design.clone()));
        }
    }
}
