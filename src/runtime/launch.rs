//! Starting kernels, alone or together, and waiting for them.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use smallvec::SmallVec;

use super::kernel::Ready;
use super::schedule::{Command, Span, Ticket, Work};
use super::storage::Storage;
use super::wait::{Deadline, wait_for_room, wait_for_strangers};
use super::{Args, Device, Kernel};
use crate::{ArgProblem, Error, Result};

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
    device: Device,
}

impl<'a> Launch<'a> {
    /// No launch waits for another of the same call.
    pub(super) fn start(
        device: &Device,
        launches: &mut [Ready],
        readbacks: Vec<Readback<'a>>,
    ) -> Result<Self> {
        let mut schedule = device.0.schedule.lock();
        for ready in &*launches {
            wait_for_room(&mut schedule, &ready.unit);
            wait_for_strangers(&mut schedule, &ready.unit, &ready.accesses);
        }
        for Ready { unit, accesses, blockers, .. } in &mut *launches {
            if let Some(failure) = unit.fabric.voided_by.get() {
                return Err(Error::Voided { failure: failure.clone() });
            }
            accesses.iter().try_for_each(|access| access.allocation.tag.check_not_poisoned())?;
            *blockers = schedule.blockers(accesses, Some(unit));
        }
        let is_free_group = launches.len() > 1 && launches.iter().all(|it| it.blockers.is_empty());
        let programs = launches.iter().filter(|_| is_free_group).map(|it| &it.unit.fabric.program);
        let _holds = Vec::from_iter(programs.filter_map(|it| device.0.driver().hold_launches(it)));
        let mut tickets = SmallVec::new();
        for Ready { unit, settings, accesses, blockers, size } in launches {
            let (accesses, blockers) = (mem::take(accesses), mem::take(blockers));
            let command = Command { work: Work::Launch(unit.clone()), accesses, blockers };
            // SAFETY: `bind` has checked each setting's kind, and the command holds the memory.
            let ticket = schedule.submit(command, |queue, waits, accesses| unsafe {
                unit.launch(queue, (settings, accesses), size.as_ref(), waits)
            });
            tickets.push(ticket.map_err(|cause| Error::Driver {
                action: format!("launch kernel {}", unit.label),
                cause,
            })?);
        }
        Ok(Self { tickets, readbacks, is_waited_for: false, device: device.clone() })
    }

    /// Waits, for as long as the [device's timeout](Device::set_timeout) allows, and fills the
    /// output slices. The time is from the first kernel's start to the last one's end.
    pub fn wait(mut self) -> Result<Timing> {
        self.wait_by(self.device.0.deadline())
    }

    /// Waits with a deadline of its own. After [`Error::Timeout`] it can be called again.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<Timing> {
        self.wait_by(Deadline::after(Some(timeout)))
    }

    fn wait_by(&mut self, deadline: Deadline) -> Result<Timing> {
        self.is_waited_for = true;
        let state = &self.device.0;
        let what = if self.tickets.len() == 1 { "a launch" } else { "a group" };
        // A partner of a failed kernel may never end.
        let failed = || self.tickets.iter().find(|ticket| matches!(ticket.get(), Some(Err(_))));
        state.wait_until(deadline, &what, |_| {
            failed().is_some() || self.tickets.iter().all(|ticket| ticket.get().is_some())
        })?;
        let spans = failed().into_iter().chain(&self.tickets).map(|ticket| state.outcome(ticket));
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
        self.device.0.schedule.lock().advance_all();
        self.tickets.iter().all(|ticket| ticket.get().is_some())
    }

    /// After a wait, the time of each kernel in the order of the group. Autorun kernels have no entry.
    pub fn timings(&self) -> Vec<Timing> {
        self.tickets
            .iter()
            .map(|ticket| Timing::of(ticket.get().and_then(|outcome| *outcome.as_ref().ok()?)))
            .collect()
    }

    #[cfg(feature = "async")]
    pub(super) fn without_slices(mut self) -> (Launch<'static>, Vec<Readback<'a>>) {
        let (tickets, device) = (mem::take(&mut self.tickets), self.device.clone());
        (
            Launch { tickets, readbacks: Vec::new(), is_waited_for: false, device },
            mem::take(&mut self.readbacks),
        )
    }

    /// Lets the kernels run on. A later read of their buffers, or [`Device::finish`], waits for them.
    pub fn detach(self) {}
}

impl Drop for Launch<'_> {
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
    launches: Vec<Ready>,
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
            return Err(Error::Argument { signature: kernel.info().to_string(), problem });
        }
        let mut readbacks = Vec::new();
        let ready = kernel.prepare(args.into_args().as_mut(), &self.launches, &mut readbacks)?;
        self.launches.extend(ready);
        self.readbacks.append(&mut readbacks);
        self.kernels.push(kernel.clone());
        Ok(self)
    }

    /// Queues the kernels, each behind the earlier work that uses its buffers.
    pub fn launch(mut self) -> Result<Launch<'a>> {
        Launch::start(&self.device, &mut self.launches, self.readbacks)
    }

    /// Launches the kernels and waits.
    pub fn run(self) -> Result<Timing> {
        self.launch()?.wait()
    }
}
