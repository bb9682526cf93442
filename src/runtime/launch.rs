//! Starting kernels, alone or together, and waiting for them.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use smallvec::SmallVec;

use super::arg::ValueBytes;
use super::command::{Command, Work};
use super::schedule::{Locked, Span, Submission, Ticket};
use super::storage::Storage;
use super::wait::Deadline;
use super::{Args, Device, Kernel};
use crate::{ArgProblem, CallError, Error, Result};

/// How long the device spent on a launch or a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing(Option<Duration>);

impl Timing {
    pub(super) const NONE: Self = Self(None);
    pub(super) const ZERO: Self = Self(Some(Duration::ZERO));

    pub(super) fn of(span: Span) -> Self {
        Self(span.map(|(start, end)| Duration::from_nanos(end.saturating_sub(start))))
    }

    pub(super) fn then(self, next: Self) -> Self {
        Self(self.0.zip(next.0).map(|(first, next)| first + next))
    }

    /// From start to end by the device's clock. `None` if the driver does not say, or if the
    /// device had no part in it.
    pub fn device_time(self) -> Option<Duration> {
        self.0
    }
}

/// A slice that the wait fills from its buffer. The driver never holds the slice itself.
pub(super) type Readback<'a> = (Arc<Storage>, &'a mut [u8]);

/// Kernels that have been started.
///
/// They run on if this is dropped. Only a wait fills the `&mut` slices that they were given.
#[must_use = "wait for it, or call `detach`"]
pub struct Launch<'a> {
    tickets: SmallVec<[Ticket; 1]>,
    readbacks: Vec<Readback<'a>>,
    is_waited_for: bool,
    pub(super) device: Device,
}

impl<'a> Launch<'a> {
    /// No launch waits for another of the same call. `values` gives the bytes of the arguments of
    /// each, by its position.
    #[inline]
    pub(super) fn start<'v, V: Iterator<Item = &'v [u8]>>(
        device: &Device,
        schedule: Locked<'_>,
        launches: &mut [Submission],
        values: impl Fn(usize) -> V,
        readbacks: Vec<Readback<'a>>,
    ) -> Result<Self> {
        let (scheduler, mut tickets) = (&device.0.scheduler, SmallVec::new());
        admit(device, schedule, launches)?;
        let _holds = if launches.len() > 1 {
            hold_until_all_are_queued(device, launches)
        } else {
            Vec::new()
        };
        let outcome = launches.iter_mut().enumerate().try_for_each(|(position, launch)| {
            let outcome = scheduler.enqueue(launch, |command, queue, waits| match &command.work {
                // SAFETY: `bind` has checked each setting's kind, and the command holds the memory.
                Work::Launch(call) => unsafe {
                    call.launch(queue, (values(position), &command.accesses), waits)
                },
                Work::Transfer { .. } => unreachable!("only a kernel prepares a launch"),
            });
            outcome.map_err(|cause| refused(&launch.command, cause))
        });
        scheduler.commit(launches, |ticket| tickets.push(ticket));
        outcome?;
        Ok(Self { tickets, readbacks, is_waited_for: false, device: device.clone() })
    }

    /// Waits, for as long as the [device's timeout](Device::set_timeout) allows, and fills the
    /// output slices. The time is from the first kernel's start to the last one's end.
    pub fn wait(mut self) -> Result<Timing> {
        self.wait_by(self.device.0.deadline())
    }

    /// Waits with a deadline of its own, or with none. After [`Error::Timeout`] it can be called
    /// again, and then still fills the output slices.
    ///
    /// `launch.wait_timeout(device.timeout())` is a [`wait`](Self::wait) that keeps the launch.
    pub fn wait_timeout(&mut self, timeout: impl Into<Option<Duration>>) -> Result<Timing> {
        self.wait_by(Deadline::after(timeout.into()))
    }

    /// A partner of a failed kernel may never end, so one failure ends the wait.
    pub(super) fn is_over(&self) -> bool {
        self.failed().is_some() || self.tickets.iter().all(|ticket| ticket.get().is_some())
    }

    fn failed(&self) -> Option<&Ticket> {
        self.tickets.iter().find(|ticket| matches!(ticket.get(), Some(Err(_))))
    }

    pub(super) fn wait_by(&mut self, deadline: Deadline) -> Result<Timing> {
        self.is_waited_for = true;
        let state = &self.device.0;
        let what = if self.tickets.len() == 1 { "a launch" } else { "a group" };
        state.wait_until(deadline, &what, |_| self.is_over())?;
        let spans =
            self.failed().into_iter().chain(&self.tickets).map(|ticket| state.outcome(ticket));
        let spans: SmallVec<[Span; 1]> = spans.collect::<Result<_>>()?;
        while let Some((storage, slice)) = self.readbacks.last_mut() {
            storage.read(0, slice)?;
            self.readbacks.pop();
        }
        let widen = |a: Span, b: Span| a.zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
        Ok(Timing::of(spans.into_iter().reduce(widen).flatten()))
    }

    /// Whether a wait would find the kernels ended.
    pub fn is_done(&self) -> bool {
        drop(self.device.0.scheduler.poll());
        self.tickets.iter().all(|ticket| ticket.get().is_some())
    }

    /// After a wait, the time of each kernel in the order of the group. Autorun kernels have no entry.
    pub fn timings(&self) -> Vec<Timing> {
        self.tickets
            .iter()
            .map(|ticket| Timing::of(ticket.get().and_then(|outcome| *outcome.as_ref().ok()?)))
            .collect()
    }

    /// Ends its borrow of the arguments, so that one struct can own a launch and its buffers.
    ///
    /// A launch that has `&mut` slices to fill cannot let go of them, and is given back as the error.
    ///
    /// ```
    /// struct Job {
    ///     sum: fpgart::Buffer<f32>,
    ///     launch: fpgart::Launch<'static>,
    /// }
    ///
    /// let design = fpgart::load("vadd")?;
    /// let sum = design.device().buffer::<f32>(2)?;
    /// let launch = design.kernel("vadd")?.launch((&[1.0_f32; 2], &[2.0_f32; 2], &sum, 2))?;
    /// let job = Job { launch: launch.into_owned().expect("it fills no slice"), sum };
    /// job.launch.wait()?;
    /// assert_eq!(job.sum.to_vec()?, [3.0; 2]);
    /// # Ok::<(), fpgart::Error>(())
    /// ```
    pub fn into_owned(self) -> Result<Launch<'static>, Self> {
        if self.readbacks.is_empty() { Ok(self.without_slices().0) } else { Err(self) }
    }

    pub(super) fn without_slices(mut self) -> (Launch<'static>, Vec<Readback<'a>>) {
        let (tickets, device) = (mem::take(&mut self.tickets), self.device.clone());
        (
            Launch { tickets, readbacks: Vec::new(), is_waited_for: false, device },
            mem::take(&mut self.readbacks),
        )
    }

    /// Lets the kernels run on. A later read of their buffers, or [`Device::finish`], waits for them.
    #[inline]
    pub fn detach(self) {}
}

/// Reserves the launches and puts them in order, unless an earlier failure forbids one of them.
#[inline]
fn admit(device: &Device, mut schedule: Locked<'_>, launches: &mut [Submission]) -> Result<()> {
    let scheduler = &device.0.scheduler;
    for unit in launches.iter().filter_map(|launch| launch.command.unit()) {
        scheduler.wait_for_room(&mut schedule, unit);
    }
    let reserved = scheduler.reserve(&mut schedule, launches);
    reserved.map_err(|cause| refused(&launches[0].command, cause))?;
    // The reservation keeps other threads from launching on these buffers during this wait.
    for launch in &*launches {
        scheduler.wait_for_strangers(&mut schedule, &launch.command);
    }
    if let Some(error) = launches.iter().find_map(|launch| earlier_failure(&launch.command)) {
        drop(schedule);
        scheduler.commit(launches, drop);
        return Err(error);
    }
    launches.iter_mut().for_each(|launch| schedule.order(launch));
    Ok(())
}

#[inline]
fn earlier_failure(command: &Command) -> Option<Error> {
    if let Some(failure) = command.unit()?.fabric.voided_by.get() {
        return Some(Error::Voided { failure: failure.clone() });
    }
    let mut tags = command.accesses.iter().map(|access| &access.allocation.tag);
    tags.find(|tag| tag.poisoned_by().is_some())?.check_not_poisoned().err()
}

/// Keeps a group from starting in parts, where the driver can and nothing holds the group back.
fn hold_until_all_are_queued(device: &Device, launches: &[Submission]) -> Vec<Box<dyn Send>> {
    let is_free = !launches.iter().any(Submission::is_held_back);
    let units = launches.iter().filter(|_| is_free).filter_map(|it| it.command.unit());
    units.filter_map(|unit| device.0.driver().hold_launches(&unit.fabric.program)).collect()
}

#[cold]
fn refused(command: &Command, cause: CallError) -> Error {
    Error::Driver { action: format!("launch {}", command.name()), cause }
}

impl Drop for Launch<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((storage, _)) = self.readbacks.first().filter(|_| !self.is_waited_for) {
            log::warn!(
                "a launch was never waited for, so {} is not read back into its slice",
                storage.tag
            );
        }
    }
}

impl fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Launch({} kernels on {})", self.tickets.len(), self.device.info())
    }
}

/// Kernels that start together, whatever buffers they share.
///
/// Kernels that a channel joins need this only if they also share a buffer that one of them may
/// write: launched one by one, the second would wait for the first.
///
/// ```
/// let design = fpgart::load("vadd")?;
/// let (vadd, ones) = (design.kernel("vadd")?, [1.0_f32; 4]);
/// let (mut left, mut right) = ([0.0_f32; 4], [0.0_f32; 4]);
///
/// let mut group = design.device().group();
/// group.add(&vadd, (&ones, &ones, &mut left, 4))?;
/// group.add(&vadd, (&ones, &ones, &mut right, 4))?;
/// group.run()?;
/// assert_eq!((left, right), ([2.0; 4], [2.0; 4]));
/// # Ok::<(), fpgart::Error>(())
/// ```
#[must_use = "nothing starts before `launch` or `run`"]
pub struct Group<'a> {
    launches: Vec<Submission>,
    /// For each launch, the bytes of its arguments that are values.
    values: Vec<Vec<ValueBytes>>,
    readbacks: Vec<Readback<'a>>,
    /// Keep their designs loaded.
    kernels: Vec<Kernel>,
    device: Device,
}

impl Device {
    /// An empty group of launches on this device.
    pub fn group<'a>(&self) -> Group<'a> {
        Group {
            launches: Vec::new(),
            values: Vec::new(),
            readbacks: Vec::new(),
            kernels: Vec::new(),
            device: self.clone(),
        }
    }
}

impl<'a> Group<'a> {
    /// Checks a launch and uploads its slices. A kernel that is added again takes another of its
    /// compute units; on the same unit, launches still run in order.
    pub fn add(&mut self, kernel: &Kernel, args: impl Args<'a>) -> Result<&mut Self> {
        if !kernel.design.device().is(&self.device) {
            let [given, expected] =
                [kernel.design.device(), &self.device].map(|device| device.info().to_string());
            let problem = ArgProblem::Mismatch { arg: "the group".into(), expected, given };
            return Err(kernel.refusal(problem));
        }
        let (mut readbacks, mut args) = (Vec::new(), args.into_args());
        if let Some(command) = kernel.prepare(args.as_mut(), &self.launches, &mut readbacks)? {
            self.launches.push(Submission::of(command));
            self.values.push(args.as_mut().iter().map(|arg| arg.value_bytes().into()).collect());
        }
        self.readbacks.append(&mut readbacks);
        self.kernels.push(kernel.clone());
        Ok(self)
    }

    /// Queues the kernels, each behind the earlier work that uses its buffers.
    pub fn launch(mut self) -> Result<Launch<'a>> {
        let values = |launch: usize| self.values[launch].iter().map(|bytes| &**bytes);
        let schedule = self.device.0.scheduler.lock();
        Launch::start(&self.device, schedule, &mut self.launches, values, self.readbacks)
    }

    /// Launches the kernels and waits.
    pub fn run(self) -> Result<Timing> {
        self.launch()?.wait()
    }
}
