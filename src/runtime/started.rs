//! Transfers that the host starts and waits for later.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;

use super::buffer::zeroed_vec;
use super::schedule::Ticket;
use super::staging::Staging;
use super::{Buffer, Device, Timing};
use crate::Result;
use crate::trace::Kind;

/// A write that has been [started](Buffer::start_write). It goes on if this is dropped.
pub struct PendingWrite(Pending);

/// A read that has been [started](Buffer::start_read).
#[must_use = "only a wait gives the elements"]
pub struct PendingRead<T> {
    staging: Arc<Staging>,
    len: usize,
    element: PhantomData<fn() -> T>,
    pending: Pending,
}

struct Pending {
    /// `None` if the device had no part in it, so that it ended at once.
    ticket: Option<Ticket>,
    device: Device,
}

impl Pending {
    fn wait(&self, what: &str) -> Result<Timing> {
        let (state, Some(ticket)) = (&self.device.0, &self.ticket) else { return Ok(Timing::NONE) };
        state.wait_for(state.deadline().for_transfer(), &what, ticket).map(Timing::of)
    }

    fn is_done(&self) -> bool {
        drop(self.device.0.scheduler.poll());
        self.ticket.iter().all(|ticket| ticket.get().is_some())
    }
}

impl<T: Pod> Buffer<T> {
    /// Copies `data`, and queues its write behind the work that uses the buffer. Later launches
    /// wait for it, so the host need not.
    ///
    /// ```
    /// let design = fpgart::load("vadd")?;
    /// let x = design.device().buffer::<f32>(2)?;
    /// x.start_write(0, &[1.0, 2.0])?;
    /// design.kernel("vadd")?.launch((&x, &x, &x, 2))?.detach();
    /// let doubled = x.start_read(0..2)?;
    /// assert_eq!(doubled.wait()?, [2.0, 4.0]);
    /// # Ok::<(), fpgart::Error>(())
    /// ```
    pub fn start_write(&self, start: usize, data: &[T]) -> Result<PendingWrite> {
        let (bytes, device) = (self.bytes(start, data.len())?, self.device().clone());
        // Unlike `write`, this cannot make a buffer valid again: a later launch may fail first.
        self.storage.tag.check_not_poisoned()?;
        let ticket = match self.storage.allocation()?.filter(|_| !bytes.is_empty()) {
            Some(allocation) => {
                let staging = device.0.staged_copy(bytemuck::cast_slice(data))?;
                Some(device.0.start(Kind::Write, (&allocation, bytes), &staging)?)
            }
            None => self.write_at(start, data).map(|_| None)?,
        };
        Ok(PendingWrite(Pending { ticket, device }))
    }

    /// Queues a read behind the work that may write the buffer. Later launches do not change what
    /// it gets.
    pub fn start_read(&self, range: Range<usize>) -> Result<PendingRead<T>> {
        let (bytes, device) = (self.bytes_of(&range)?, self.device().clone());
        self.storage.tag.check_not_poisoned()?;
        let staging = device.0.staging(bytes.len())?;
        let ticket = match self.storage.allocation()?.filter(|_| !bytes.is_empty()) {
            Some(allocation) => Some(device.0.start(Kind::Read, (&allocation, bytes), &staging)?),
            None => {
                // SAFETY: it has that many bytes, and nobody else has it.
                self.storage.read(bytes.start, unsafe { &mut *staging.bytes(bytes.len()) })?;
                None
            }
        };
        let pending = Pending { ticket, device };
        Ok(PendingRead { staging, len: range.len(), element: PhantomData, pending })
    }
}

impl PendingWrite {
    /// Waits, for as long as the device's timeout allows. After a timeout it can be called again.
    pub fn wait(&self) -> Result<Timing> {
        self.0.wait("a write")
    }

    /// Whether a wait would return at once.
    pub fn is_done(&self) -> bool {
        self.0.is_done()
    }
}

impl<T: Pod> PendingRead<T> {
    /// Waits, for as long as the device's timeout allows. After a timeout it can be called again.
    pub fn wait(&self) -> Result<Vec<T>> {
        self.pending.wait("a read")?;
        let mut elements = zeroed_vec(self.len)?;
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut elements);
        // SAFETY: the read that filled these bytes has ended, and nothing else writes them.
        bytes.copy_from_slice(unsafe { &*self.staging.bytes(bytes.len()) });
        Ok(elements)
    }

    /// Whether a wait would return at once.
    pub fn is_done(&self) -> bool {
        self.pending.is_done()
    }
}
