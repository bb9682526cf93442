//! A buffer's bytes, which are on the device or, until a kernel fixes their bank, on the host.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use fpgart_base::text::size;
use fpgart_bitstream::Bank;
use memmap2::MmapMut;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::allocation::{Allocation, Charge, Tag};
use super::command::Access;
use super::staging::{STAGING_BYTES, host_memory, zeros};
use super::{Device, Timing};
use crate::{Error, Limit, Result};

/// Another thread's prepared launch holds an allocation for moments. Whatever holds it for this
/// long, with no work in flight, may be waiting for this thread.
const HOLDER_PATIENCE: Duration = Duration::from_secs(2);
const MANY_MOVES: u32 = 10;

/// Where new storage goes.
#[derive(Clone, Copy)]
pub(super) enum Site<'a> {
    /// On the host, until its first kernel needs it somewhere.
    Anywhere,
    /// On the device at once, in this bank or the driver's default.
    Bank(Option<&'a Bank>),
    SharedMemory,
}

enum Place {
    /// On XRT, a transfer to a buffer that has no bank yet breaks the driver for good.
    Host { bytes: MmapMut, _charge: Charge },
    Device {
        allocation: Arc<Allocation>,
        /// The host address while it is mapped.
        mapped: Option<usize>,
    },
}

pub(super) struct Storage {
    place: RwLock<Place>,
    pub tag: Arc<Tag>,
    /// The name of the bank that it may not leave, in any design that has such a bank.
    pub fixed_in: Mutex<Option<String>>,
    moves: AtomicU32,
    pub device: Device,
}

impl Storage {
    /// Its content is not specified until it is written.
    pub fn new(
        device: &Device,
        bytes: u128,
        site: Site<'_>,
        label: Option<String>,
    ) -> Result<Arc<Self>> {
        let largest = device.info().largest_buffer.unwrap_or(u64::MAX).min(isize::MAX as u64);
        if bytes > largest.into() {
            let limit = Limit::Device { device: device.info().to_string(), largest };
            return Err(Error::TooLarge { bytes, limit });
        }
        let tag = Arc::new(Tag::new(bytes as usize, label));
        let place = match site {
            Site::Anywhere => Place::on_host(device, tag.size)?,
            _ => Place::Device { allocation: allocate(device, &tag, site)?, mapped: None },
        };
        let (fixed_in, moves) = Default::default();
        let storage = Arc::new(Self {
            place: RwLock::new(place),
            tag,
            fixed_in,
            moves,
            device: device.clone(),
        });
        if device.0.quirks.needs_bank {
            let mut banked = device.0.banked.lock();
            if banked.len() == banked.capacity() {
                banked.retain(|storage| storage.strong_count() > 0);
            }
            banked.push(Arc::downgrade(&storage));
        }
        Ok(storage)
    }

    /// Fills new storage with zeros, so that it never shows what the memory held before.
    pub fn clear(&self) -> Result<()> {
        if let Place::Device { allocation, .. } = &*self.place.read()
            && !self.device.0.try_zero(allocation)?
        {
            let zeros = zeros()?;
            for offset in (0..self.tag.size).step_by(STAGING_BYTES) {
                self.device.0.upload(
                    allocation,
                    offset,
                    &zeros[..STAGING_BYTES.min(self.tag.size - offset)],
                )?;
            }
        }
        Ok(())
    }

    /// Its allocation, if it is on the device.
    pub fn allocation(&self) -> Result<Option<Arc<Allocation>>> {
        Ok(match &*self.unmapped()? {
            Place::Host { .. } => None,
            Place::Device { allocation, .. } => Some(allocation.clone()),
        })
    }

    pub fn is_shared(&self) -> bool {
        matches!(&*self.place.read(), Place::Device { allocation, .. } if allocation.memory.is_shared)
    }

    pub fn bank(&self) -> Option<u32> {
        match &*self.place.read() {
            Place::Host { .. } => None,
            Place::Device { allocation, .. } => allocation.charge.bank,
        }
    }

    /// Moves it to the device, unless it is there already.
    pub fn move_to_device(&self, bank: Option<&Bank>) -> Result<Arc<Allocation>> {
        loop {
            if let Some(allocation) = self.allocation()? {
                return Ok(allocation);
            }
            if let Some(mut place) = self.try_change()
                && let Place::Host { bytes, .. } = &*place
            {
                let allocation = allocate(&self.device, &self.tag, Site::Bank(bank))?;
                self.device.0.upload(&allocation, 0, &bytes[..self.tag.size])?;
                *place = Place::Device { allocation, mapped: None };
            }
        }
    }

    /// Takes it from wherever it is on the device to `bank`. The caller holds no allocation.
    ///
    /// Whoever holds the old allocation would go on using it, so this waits until nobody does:
    /// no command in flight, and no launch that has been prepared.
    pub fn move_to_bank(&self, bank: &Bank) -> Result<()> {
        let (state, deadline) = (&self.device.0, self.device.0.deadline());
        let mut idle_since = Instant::now();
        loop {
            let Some(old) = self.allocation()?.filter(|old| old.charge.bank != Some(bank.index))
            else {
                return Ok(());
            };
            let blockers = state.scheduler.lock().blockers(&[Access::whole(old, true)], None);
            if !blockers.is_empty() {
                let what = format!("{} to be free to move to {}", self.tag, bank.name);
                state.wait_until(deadline, &what, |schedule| {
                    blockers.iter().all(|one| schedule.has_ended(one))
                })?;
                idle_since = Instant::now();
            }
            if let Some(mut place) = self.try_change()
                && let Place::Device { allocation, mapped: None } = &mut *place
                && Arc::strong_count(allocation) == 1
            {
                return self.replace(allocation, bank);
            }
            if idle_since.elapsed() > HOLDER_PATIENCE {
                return Err(Error::Held { buffer: self.tag.to_string(), bank: bank.name.clone() });
            }
            std::thread::yield_now();
        }
    }

    fn replace(&self, old: &mut Arc<Allocation>, bank: &Bank) -> Result<()> {
        let (state, start, bytes) = (&self.device.0, Instant::now(), self.tag.size);
        let new = allocate(&self.device, &self.tag, Site::Bank(Some(bank)))?;
        if state.quirks.copies && bytes > 0 {
            state.copy((old, 0), (&new, 0), bytes)?;
        } else {
            let mut staging = host_memory(bytes)?;
            state.download(old, 0, &mut staging[..bytes])?;
            state.upload(&new, 0, &staging[..bytes])?;
        }
        *old = new;
        let (tag, moves) = (&self.tag, self.moves.fetch_add(1, Ordering::Relaxed) + 1);
        let cost = format!("{} in {:.1?}", size(bytes), start.elapsed());
        log::info!("moved {tag} to {}, which the next kernel needs: {cost}", bank.name);
        if moves == MANY_MOVES {
            log::warn!(
                "{tag} has moved between banks {moves} times, the last time {cost}; wire its kernels to one bank"
            );
        }
        Ok(())
    }

    /// Never queues for the lock: its holder may be waiting for a kernel that needs this thread's launch.
    fn try_change(&self) -> Option<RwLockWriteGuard<'_, Place>> {
        self.place.try_write_for(Duration::from_millis(1))
    }

    /// Frees its bank and keeps its content. Returns `false` if it is mapped, and so cannot move.
    pub fn move_to_host(&self) -> Result<bool> {
        let mut place = self.place.write();
        if let Place::Device { allocation, mapped } = &*place {
            if mapped.is_some() {
                return Ok(false);
            }
            let mut bytes = host_memory(self.tag.size)?;
            self.device.0.download(allocation, 0, &mut bytes[..self.tag.size])?;
            *place =
                Place::Host { bytes, _charge: self.device.0.usage.charge(None, self.tag.size) };
        }
        Ok(true)
    }

    /// The range is inside the storage, here and below.
    pub fn write(&self, offset: usize, data: &[u8]) -> Result<Timing> {
        let timing = loop {
            if let Place::Device { allocation, .. } = &*self.unmapped()? {
                break self.device.0.upload(allocation, offset, data)?;
            }
            if let Some(Place::Host { bytes, .. }) = self.try_change().as_deref_mut() {
                bytes[offset..][..data.len()].copy_from_slice(data);
                break Timing::NONE;
            }
        };
        self.note_written(data.len());
        Ok(timing)
    }

    fn note_written(&self, bytes: usize) {
        if bytes == self.tag.size {
            self.tag.set_poisoned_by(None);
        }
    }

    pub fn read(&self, offset: usize, data: &mut [u8]) -> Result<Timing> {
        let timing = match &*self.unmapped()? {
            Place::Device { allocation, .. } => self.device.0.download(allocation, offset, data)?,
            Place::Host { bytes, .. } => {
                data.copy_from_slice(&bytes[offset..][..data.len()]);
                Timing::NONE
            }
        };
        self.tag.check_not_poisoned().map(|()| timing)
    }

    pub fn copy_to(&self, range: Range<usize>, target: &Self, offset: usize) -> Result<Timing> {
        let is_same = std::ptr::eq(self, target);
        let overlaps = is_same && offset.abs_diff(range.start) < range.len();
        let is_object = |allocation: &Arc<Allocation>| {
            self.device.0.quirks.copies && !allocation.memory.is_shared
        };
        let both = self.allocation()?.filter(is_object).zip(target.allocation()?.filter(is_object));
        let timing = match both {
            Some((from, to))
                if self.device.is(&target.device) && !overlaps && !range.is_empty() =>
            {
                let timing =
                    self.device.0.copy((&from, range.start), (&to, offset), range.len())?;
                if let Err(error) = self.tag.check_not_poisoned() {
                    target.tag.set_poisoned_by(self.tag.poisoned_by());
                    return Err(error);
                }
                timing
            }
            _ => self.copy_through_host(range.clone(), target, offset)?,
        };
        target.note_written(range.len());
        Ok(timing)
    }

    fn copy_through_host(
        &self,
        range: Range<usize>,
        target: &Self,
        offset: usize,
    ) -> Result<Timing> {
        let mut staging = host_memory(range.len().min(STAGING_BYTES))?;
        let mut starts: Vec<usize> = (0..range.len()).step_by(STAGING_BYTES).collect();
        // In this direction no part overwrites one that is still to be read.
        if offset > range.start {
            starts.reverse();
        }
        starts.into_iter().try_fold(Timing::ZERO, |total, start| {
            let part = &mut staging[..STAGING_BYTES.min(range.len() - start)];
            Ok(total
                .then(self.read(range.start + start, part)?)
                .then(target.write(offset + start, part)?))
        })
    }

    /// The address of its bytes, which stays good until the storage is next used.
    pub fn map(&self) -> Result<NonNull<u8>> {
        let mut place = self.place.write();
        self.unmap_place(&mut place)?;
        let address = match &mut *place {
            Place::Host { bytes, .. } => NonNull::from(&mut bytes[..]).cast(),
            Place::Device { allocation, mapped } => {
                let mut address = NonNull::dangling();
                self.device.0.map(allocation, |given| {
                    address = given;
                    *mapped = Some(given.as_ptr().expose_provenance());
                })?;
                address
            }
        };
        self.tag.check_not_poisoned().map(|()| address)
    }

    pub fn unmap(&self) -> Result<()> {
        self.unmap_place(&mut self.place.write())
    }

    fn unmap_place(&self, place: &mut Place) -> Result<()> {
        if let Place::Device { allocation, mapped: mapped @ Some(_) } = place {
            let take_address =
                || std::ptr::with_exposed_provenance_mut(mapped.take().unwrap_or_default());
            // SAFETY: a mapping borrows its buffer mutably, so by any other use it has ended.
            unsafe { self.device.0.unmap(allocation, take_address) }?;
        }
        Ok(())
    }

    /// Ends a mapping whose guard was forgotten.
    fn unmapped(&self) -> Result<RwLockReadGuard<'_, Place>> {
        let place = self.place.read();
        if !matches!(*place, Place::Device { mapped: Some(_), .. }) {
            return Ok(place);
        }
        drop(place);
        let mut place = self.place.write();
        self.unmap_place(&mut place)?;
        Ok(RwLockWriteGuard::downgrade(place))
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Err(error) = self.unmap() {
            log::warn!("{error}");
        }
    }
}

impl Place {
    fn on_host(device: &Device, size: usize) -> Result<Self> {
        Ok(Self::Host { bytes: host_memory(size)?, _charge: device.0.usage.charge(None, size) })
    }
}

fn allocate(device: &Device, tag: &Arc<Tag>, site: Site<'_>) -> Result<Arc<Allocation>> {
    let (state, bank) = (&device.0, if let Site::Bank(bank) = site { bank } else { None });
    // Launches that have ended may still hold memory.
    drop(state.scheduler.poll());
    if let Some(bank) = bank
        && let used = state.usage.in_bank(bank.index)
        && tag.size as u64 > bank.size.saturating_sub(used)
    {
        let (buffer, capacity) = (tag.to_string(), bank.size);
        let limit = Limit::Bank { buffer, bank: bank.name.clone(), capacity, used };
        return Err(Error::TooLarge { bytes: tag.size as u128, limit });
    }
    // No driver makes an empty buffer.
    let memory = match site {
        Site::SharedMemory => state.context.shared_memory(tag.size.max(1)),
        _ => state.driver().allocate(&state.context, tag.size.max(1), bank),
    };
    let memory = memory.map_err(|cause| {
        let place = bank.map_or(String::new(), |bank| format!(" in {}", bank.name));
        let action = format!(
            "allocate {}{place}, with {} in use",
            size(tag.size),
            size(state.usage.total())
        );
        Error::Driver { action, cause }
    })?;
    Ok(Allocation::new(
        memory,
        tag.clone(),
        state.usage.charge(bank.map(|bank| bank.index), tag.size),
    ))
}
