//! Moving bytes to, from and within a device. Every call returns after its transfer has ended.
//!
//! The driver sees the caller's memory only in a wait that nothing cuts short. A transfer with a
//! deadline, or from an address that would lose DMA, goes through memory that the schedule owns.

use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::{Arc, OnceLock};

use fpgart_opencl::{CallError, Event, Queue};
use memmap2::{MmapMut, MmapRaw};
use smallvec::{SmallVec, smallvec};

use super::Timing;
use super::allocation::Allocation;
use super::device::State;
use super::schedule::{Access, Accesses, Command, Ticket, Work, verb};
use super::wait::Deadline;
use crate::trace::Kind;
use crate::{Error, Result};

/// The most that is staged at once.
pub(super) const STAGING_BYTES: usize = 8 << 20;

/// Zeroed, page-aligned host memory.
pub(super) fn host_memory(size: usize) -> Result<MmapMut> {
    let refused =
        |cause| Error::TooLarge { bytes: size as u128, limit: format!("the host says: {cause}") };
    MmapMut::map_anon(size.max(1)).map_err(refused)
}

/// As many zeros as are staged at once. They take no memory, and are kept because the first read
/// of each page costs more than its transfer.
pub(super) fn zeros() -> Result<&'static [u8]> {
    static ZEROS: OnceLock<MmapMut> = OnceLock::new();
    match ZEROS.get() {
        Some(zeros) => Ok(zeros),
        None => host_memory(STAGING_BYTES).map(|zeros| &ZEROS.get_or_init(|| zeros)[..]),
    }
}

/// The staging memory, and the parts of the caller's bytes to pass through it in turn.
type Staging = (*mut u8, Vec<Range<usize>>);

struct Transfer<'a> {
    device: &'a State,
    kind: Kind,
    /// The last names the transfer.
    accesses: SmallVec<[(&'a Arc<Allocation>, bool); 2]>,
    staging: Option<Arc<MmapRaw>>,
    deadline: Deadline,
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
            self.0.schedule.lock().advance_all();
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
        let transfer = Self { device, kind, accesses, staging: None, deadline: device.deadline() };
        let blockers = device.schedule.lock().blockers(&transfer.accesses(), None);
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
        enqueue: impl FnOnce(&Queue, &[&Event]) -> Result<Event, CallError>,
    ) -> Result<Ticket> {
        let (accesses, mut schedule) = (self.accesses(), self.device.schedule.lock());
        let blockers = schedule.blockers(&accesses, None);
        let work = Work::Transfer { kind: self.kind, bytes, _staging: self.staging.clone() };
        let ticket = schedule
            .submit(Command { work, accesses, blockers }, |queue, waits, _| enqueue(queue, waits));
        ticket.map_err(|cause| Error::Driver { action: format!("start {self}"), cause })
    }

    fn run(
        &self,
        bytes: usize,
        enqueue: impl FnOnce(&Queue, &[&Event]) -> Result<Event, CallError>,
    ) -> Result<Timing> {
        let ticket = self.submit(bytes, enqueue)?;
        self.device.wait_for(self.deadline.for_transfer(), self, &ticket).map(Timing::of)
    }

    /// For a command that uses the caller's memory. There is no deadline.
    fn run_to_the_end(
        &self,
        bytes: usize,
        enqueue: impl FnOnce(&Queue, &[&Event]) -> Result<Event, CallError>,
    ) -> Result<Timing> {
        let ticket = self.submit(bytes, enqueue)?;
        let _borrowed = Outlast(self.device, &ticket);
        self.device.wait_for(Deadline::after(None).for_transfer(), self, &ticket).map(Timing::of)
    }

    /// `None` if `host` can be used as it is.
    fn stage(&mut self, offset: usize, host: &[u8]) -> Result<Option<Staging>> {
        let alignment = self.device.quirks.dma_alignment;
        if !self.deadline.is_set() && (host.as_ptr().addr() | offset).is_multiple_of(alignment) {
            return Ok(None);
        }
        let staging =
            self.staging.insert(Arc::new(host_memory(host.len().min(STAGING_BYTES))?.into()));
        // A short head brings the rest to an offset that keeps DMA.
        let head = (offset.next_multiple_of(alignment) - offset).min(host.len());
        let rest = (head..host.len())
            .step_by(STAGING_BYTES)
            .map(|start| start..host.len().min(start + STAGING_BYTES));
        Ok(Some((
            staging.as_mut_ptr(),
            Some(0..head).filter(|head| !head.is_empty()).into_iter().chain(rest).collect(),
        )))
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
        let mut transfer = Transfer::begin(self, Kind::Write, smallvec![(to, true)])?;
        let Some((staging, parts)) = transfer.stage(offset, host)? else {
            // SAFETY: the range is checked, and `host` is borrowed until the command has ended.
            return transfer.run_to_the_end(host.len(), |queue, waits| unsafe {
                queue.write(&to.memory, offset, host, waits)
            });
        };
        parts.into_iter().try_fold(Timing::ZERO, |total, part| {
            let staged = ptr::slice_from_raw_parts(staging, part.len());
            // SAFETY: a part fits the staging memory, which the previous part has finished with
            // and the command owns from here.
            Ok(total.then(transfer.run(part.len(), |queue, waits| unsafe {
                staging.copy_from_nonoverlapping(host[part.clone()].as_ptr(), part.len());
                queue.write(&to.memory, offset + part.start, staged, waits)
            })?))
        })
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
        let mut transfer = Transfer::begin(self, Kind::Read, smallvec![(from, false)])?;
        let Some((staging, parts)) = transfer.stage(offset, host)? else {
            // SAFETY: the range is checked, and `host` is borrowed until the command has ended.
            return transfer.run_to_the_end(host.len(), |queue, waits| unsafe {
                queue.read(&from.memory, offset, host, waits)
            });
        };
        parts.into_iter().try_fold(Timing::ZERO, |total, part| {
            let staged = ptr::slice_from_raw_parts_mut(staging, part.len());
            // SAFETY: a part fits the staging memory, which the command owns.
            let timing = transfer.run(part.len(), |queue, waits| unsafe {
                queue.read(&from.memory, offset + part.start, staged, waits)
            })?;
            // SAFETY: the command has ended, and `transfer` still holds the memory.
            host[part].copy_from_slice(unsafe { &*staged });
            Ok(total.then(timing))
        })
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
