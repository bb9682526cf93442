//! Moving bytes to, from and within a device. All calls but `start` return after the transfer.
//!
//! The driver sees the caller's memory only in a wait that nothing cuts short. A transfer with a
//! deadline, or from an address that would lose DMA, goes through memory that its commands own. It
//! goes in parts, and the host copies one part while the device transfers another.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use fpgart_opencl::{CallError, Event, Queue};
use smallvec::{SmallVec, smallvec};

use super::Timing;
use super::allocation::Allocation;
use super::command::{Access, Accesses, Command, Work, verb};
use super::device::State;
use super::schedule::{Submission, Ticket};
use super::staging::{STAGING_BYTES, Staging};
use super::wait::Deadline;
use super::workers::IS_WORKER;
use crate::trace::Kind;
use crate::{Error, Result};

/// A staged transfer is cut into about this many parts, since its first or last overlaps nothing...
const PARTS: usize = 8;
/// ...but into none so small that a command's fixed cost would outweigh that.
const SMALLEST_PART_BYTES: usize = 1 << 20;

type Enqueue<'a> = dyn FnMut(&Queue, &[&Event]) -> Result<Event, CallError> + 'a;

struct Transfer<'a> {
    device: &'a State,
    kind: Kind,
    /// The last names the transfer.
    accesses: SmallVec<[(&'a Arc<Allocation>, bool); 2]>,
    deadline: Deadline,
    /// Whether it is queued with no wait for the work that uses the buffers.
    is_queued: bool,
}

impl std::fmt::Display for Transfer<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", verb(self.kind), self.accesses[self.accesses.len() - 1].0.tag)
    }
}

/// Keeps a panic in the host's logger from freeing memory that the driver is using.
struct Outlast<'a>(&'a State, &'a Ticket);

impl Drop for Outlast<'_> {
    fn drop(&mut self) {
        while self.1.get().is_none() {
            drop(self.0.scheduler.poll());
            std::thread::yield_now();
        }
    }
}

impl<'a> Transfer<'a> {
    /// Waits for the work that uses the buffers, so that a transfer which times out has not begun.
    fn begin(
        device: &'a State,
        kind: Kind,
        accesses: SmallVec<[(&'a Arc<Allocation>, bool); 2]>,
    ) -> Result<Self> {
        let transfer =
            Self { device, kind, accesses, deadline: device.deadline(), is_queued: false };
        let blockers = device.scheduler.lock().blockers(&transfer.accesses(), None);
        if !blockers.is_empty() {
            device.wait_until(transfer.deadline, &transfer, |schedule| {
                blockers.iter().all(|one| schedule.has_ended(one))
            })?;
        }
        Ok(transfer)
    }

    fn accesses(&self) -> Accesses {
        self.accesses
            .iter()
            .map(|&(allocation, writes)| Access::whole(allocation.clone(), writes))
            .collect()
    }

    fn submit(
        &self,
        bytes: usize,
        staging: Option<Arc<Staging>>,
        enqueue: impl FnOnce(&Queue, &[&Event]) -> Result<Event, CallError>,
    ) -> Result<Ticket> {
        let Self { kind, is_queued, .. } = *self;
        let work = Work::Transfer { kind, bytes, is_queued, _staging: staging };
        let mut enqueue = Some(enqueue);
        // One copy of the submission's code serves every kind of transfer.
        self.submit_command(work, &mut |queue, waits| match enqueue.take() {
            Some(enqueue) => enqueue(queue, waits),
            None => unreachable!("a command is enqueued once"),
        })
    }

    fn submit_command(&self, work: Work, enqueue: &mut Enqueue<'_>) -> Result<Ticket> {
        let refused = |cause| Error::Driver { action: format!("start {self}"), cause };
        let (scheduler, mut ticket) = (&self.device.scheduler, None);
        let mut only = [Submission::of(Arc::new(Command { work, accesses: self.accesses() }))];
        let mut schedule = scheduler.lock();
        scheduler.reserve(&mut schedule, &mut only).map_err(refused)?;
        schedule.order(&mut only[0]);
        drop(schedule);
        let outcome = scheduler.enqueue(&mut only[0], |_, queue, waits| enqueue(queue, waits));
        scheduler.commit(&mut only, |given| ticket = Some(given));
        outcome.map(|()| ticket.unwrap_or_default()).map_err(refused)
    }

    fn wait(&self, ticket: &Ticket) -> Result<Timing> {
        self.device.wait_for(self.deadline.for_transfer(), self, ticket).map(Timing::of)
    }

    fn run(
        &self,
        bytes: usize,
        enqueue: impl FnOnce(&Queue, &[&Event]) -> Result<Event, CallError>,
    ) -> Result<Timing> {
        self.wait(&self.submit(bytes, None, enqueue)?)
    }

    /// For a command that uses the caller's memory. There is no deadline.
    fn run_to_the_end(
        &self,
        bytes: usize,
        enqueue: impl FnOnce(&Queue, &[&Event]) -> Result<Event, CallError>,
    ) -> Result<Timing> {
        let ticket = self.submit(bytes, None, enqueue)?;
        let _borrowed = Outlast(self.device, &ticket);
        self.device.wait_for(Deadline::after(None).for_transfer(), self, &ticket).map(Timing::of)
    }

    /// The parts of `host` to stage in turn, or `None` if it can be used as it is.
    fn parts(&self, offset: usize, host: &[u8]) -> Option<Vec<Range<usize>>> {
        let alignment = self.device.quirks.dma_alignment;
        let is_aligned = (host.as_ptr().addr() | offset).is_multiple_of(alignment);
        // Alone, a long transfer is quicker through the driver's own staging than through ours. But
        // the driver does one of those at a time, which a pipeline cannot afford.
        let gains_from_pinning = self.device.pins_staging()
            && host.len() >= SMALLEST_PART_BYTES
            && (host.len() < 2 * SMALLEST_PART_BYTES || IS_WORKER.get());
        if is_aligned && !self.deadline.is_set() && !gains_from_pinning {
            return None;
        }
        // A short head brings the rest to an offset that keeps DMA.
        let head = (offset.next_multiple_of(alignment) - offset).min(host.len());
        let step =
            (host.len() / PARTS).next_power_of_two().clamp(SMALLEST_PART_BYTES, STAGING_BYTES);
        let rest =
            (head..host.len()).step_by(step).map(|start| start..host.len().min(start + step));
        Some(Some(0..head).filter(|head| !head.is_empty()).into_iter().chain(rest).collect())
    }

    /// Starts to write or read a range of the buffer, which the caller has checked.
    fn submit_staged(&self, staging: &Arc<Staging>, offset: usize, len: usize) -> Result<Ticket> {
        let (memory, staged) = (&self.accesses[0].0.memory, staging.bytes(len));
        // SAFETY: the command owns both memories, and the host keeps off the staged bytes until it ends.
        self.submit(len, Some(staging.clone()), |queue, waits| unsafe {
            match self.kind {
                Kind::Write => queue.write(memory, offset, staged, waits),
                _ => queue.read(memory, offset, staged, waits),
            }
        })
    }
}

/// Ranges are checked by the callers' own lengths; this guards the driver against a slip.
fn inside(allocation: &Allocation, offset: usize, size: usize) -> Result<()> {
    match offset.checked_add(size) {
        Some(end) if end <= allocation.memory.size => Ok(()),
        _ => Err(Error::OutOfRange {
            buffer: allocation.tag.to_string(),
            range: offset..offset.saturating_add(size),
            len: allocation.tag.size,
        }),
    }
}

impl State {
    pub fn upload(&self, to: &Arc<Allocation>, offset: usize, host: &[u8]) -> Result<Timing> {
        inside(to, offset, host.len())?;
        if host.is_empty() {
            return Ok(Timing::NONE);
        }
        let transfer = Transfer::begin(self, Kind::Write, smallvec![(to, true)])?;
        let Some(parts) = transfer.parts(offset, host) else {
            // SAFETY: the range is checked, and `host` is borrowed until the command has ended.
            return transfer.run_to_the_end(host.len(), |queue, waits| unsafe {
                queue.write(&to.memory, offset, host, waits)
            });
        };
        let (mut total, mut previous) = (Timing::ZERO, None);
        for part in parts {
            let staged = self.staged_copy(&host[part.clone()]);
            // Even after an error, so that no part is still in flight when this returns.
            total = total.then(previous.map_or(Ok(Timing::ZERO), |it| transfer.wait(&it))?);
            previous = Some(transfer.submit_staged(&staged?, offset + part.start, part.len())?);
        }
        Ok(total.then(previous.map_or(Ok(Timing::ZERO), |it| transfer.wait(&it))?))
    }

    pub fn download(
        &self,
        from: &Arc<Allocation>,
        offset: usize,
        host: &mut [u8],
    ) -> Result<Timing> {
        inside(from, offset, host.len())?;
        if host.is_empty() {
            return Ok(Timing::NONE);
        }
        let transfer = Transfer::begin(self, Kind::Read, smallvec![(from, false)])?;
        let Some(parts) = transfer.parts(offset, host) else {
            // SAFETY: the range is checked, and `host` is borrowed until the command has ended.
            return transfer.run_to_the_end(host.len(), |queue, waits| unsafe {
                queue.read(&from.memory, offset, host, waits)
            });
        };
        let mut started = parts.into_iter().map(|part| {
            let staging = self.staging(part.len())?;
            let ticket = transfer.submit_staged(&staging, offset + part.start, part.len())?;
            Ok::<_, Error>((part, staging, ticket))
        });
        let (mut total, mut next) = (Timing::ZERO, started.next());
        while let Some((part, staging, ticket)) = next.transpose()? {
            total = total.then(transfer.wait(&ticket)?);
            next = started.next();
            // SAFETY: the command that filled these bytes has ended.
            host[part.clone()].copy_from_slice(unsafe { &*staging.bytes(part.len()) });
        }
        Ok(total)
    }

    /// Queues a write or a read, and does not wait. `staging` is as long as the range.
    pub fn start(
        &self,
        kind: Kind,
        (allocation, bytes): (&Arc<Allocation>, Range<usize>),
        staging: &Arc<Staging>,
    ) -> Result<Ticket> {
        inside(allocation, bytes.start, bytes.len())?;
        let (accesses, deadline) =
            (smallvec![(allocation, matches!(kind, Kind::Write))], self.deadline());
        let transfer = Transfer { device: self, kind, accesses, deadline, is_queued: true };
        transfer.submit_staged(staging, bytes.start, bytes.len())
    }

    /// Has the device zero an allocation by itself. Returns `false` if it cannot.
    ///
    /// Both FPGA runtimes state OpenCL 1.0. Old ones lack the call, and new ones fill on the host.
    pub fn try_zero(&self, allocation: &Arc<Allocation>) -> Result<bool> {
        let version = self.info.board.platform_version.as_deref().unwrap_or_default();
        if !version.starts_with("OpenCL ") || version < "OpenCL 1.2" || allocation.memory.is_shared
        {
            return Ok(false);
        }
        let transfer = Transfer::begin(self, Kind::Write, smallvec![(allocation, true)])?;
        // SAFETY: the version and the kind of memory are checked, and the command holds it.
        let zero =
            |queue: &Queue, waits: &[&Event]| unsafe { queue.zero(&allocation.memory, waits) };
        transfer.run(allocation.tag.size, zero).map(|_| true)
    }

    /// Both are buffer objects of this device, and the ranges do not overlap.
    pub fn copy(
        &self,
        from: (&Arc<Allocation>, usize),
        to: (&Arc<Allocation>, usize),
        size: usize,
    ) -> Result<Timing> {
        inside(from.0, from.1, size)?;
        inside(to.0, to.1, size)?;
        let transfer = Transfer::begin(self, Kind::Copy, smallvec![(from.0, false), (to.0, true)])?;
        // SAFETY: the ranges are checked, and the command holds both allocations.
        transfer.run(size, |queue, waits| unsafe {
            queue.copy((&from.0.memory, from.1), (&to.0.memory, to.1), size, waits)
        })
    }

    /// `record` gets the address as soon as it is mapped, so that a failed wait can be undone.
    pub fn map(
        &self,
        allocation: &Arc<Allocation>,
        record: impl FnOnce(NonNull<u8>),
    ) -> Result<Timing> {
        Transfer::begin(self, Kind::Map, smallvec![(allocation, true)])?.run(
            allocation.tag.size,
            |queue, waits| {
                // SAFETY: the command holds the allocation.
                let (event, address) = unsafe { queue.map(&allocation.memory, waits) }?;
                record(address);
                Ok(event)
            },
        )
    }

    /// `take_address` is called once the command is certain to be tried.
    ///
    /// # Safety
    /// The address came from [`Self::map`] on this allocation, and is not used again.
    pub unsafe fn unmap(
        &self,
        allocation: &Arc<Allocation>,
        take_address: impl FnOnce() -> *mut u8,
    ) -> Result<Timing> {
        let transfer = Transfer::begin(self, Kind::Unmap, smallvec![(allocation, true)])?;
        // SAFETY: by the caller; the command holds the allocation.
        transfer.run(allocation.tag.size, |queue, waits| unsafe {
            queue.unmap(&allocation.memory, take_address(), waits)
        })
    }
}
