//! Typed memory on a device.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use fpgart_bitstream::Bank;

use super::design::Resident;
use super::storage::{Site, Storage};
use super::{Device, Timing};
use crate::{Error, Limit, Result};

/// XRT's alignment for a sub-buffer, and the strictest of any driver. It holds on every device, so
/// that a host which passes on the fallback passes on a card.
pub(super) const RANGE_ALIGNMENT: usize = 4096;

/// The fewest elements of this size that make a multiple of [`RANGE_ALIGNMENT`].
pub(super) fn range_step(element: usize) -> usize {
    RANGE_ALIGNMENT >> element.trailing_zeros().min(RANGE_ALIGNMENT.trailing_zeros())
}

/// Elements that stay on a device between launches.
///
/// A read waits for the launches that may write the buffer, and a write for all that use it.
/// Neither waits for any other. Share one between threads by reference or in an `Arc`.
///
/// ```
/// let design = fpgart::load("vadd")?;
/// let (device, vadd) = (design.device(), design.kernel("vadd")?);
/// let ones = device.upload(&[1.0_f32; 64])?.labelled("ones");
/// let (twos, threes) = (device.buffer::<f32>(64)?, device.buffer::<f32>(64)?);
///
/// vadd.launch((&ones, &ones, &twos, 64_u32))?.detach();
/// vadd.launch((&ones, &twos, &threes, 64_u32))?.detach();
/// assert_eq!(threes.to_vec()?, [3.0; 64]);
/// # Ok::<(), fpgart::Error>(())
/// ```
pub struct Buffer<T> {
    pub(super) storage: Arc<Storage>,
    len: usize,
    element: PhantomData<fn() -> T>,
}

impl Device {
    /// A buffer of `len` zeros.
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.zeroed(len, Site::Anywhere)
    }

    /// A buffer that holds a copy of `data`.
    pub fn upload<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let buffer = self.unwritten(data.len(), Site::Anywhere)?;
        buffer.write(data).map(|_| buffer)
    }

    /// Like [`Self::upload`], with a [label](Buffer::labelled) that the timeline has for this
    /// first transfer too.
    pub fn upload_labelled<T: Pod>(&self, label: &str, data: &[T]) -> Result<Buffer<T>> {
        let buffer = self.unwritten(data.len(), Site::Anywhere)?.labelled(label);
        buffer.write(data).map(|_| buffer)
    }

    /// For the command, which fills all of it in parts.
    #[cfg(feature = "cli")]
    #[doc(hidden)]
    pub fn unwritten_bytes(&self, len: usize) -> Result<Buffer<u8>> {
        self.unwritten(len, Site::Anywhere)
    }

    /// A buffer of `len` zeros in one of the loaded design's [banks](crate::bitstream::Description::banks).
    ///
    /// It stays there: a kernel that cannot reach that bank gets an error, where another buffer
    /// would move. A device whose design has no banks, such as the fallback, takes any name.
    pub fn buffer_in_bank<T: Pod>(&self, len: usize, bank: &str) -> Result<Buffer<T>> {
        let banks = self.banks();
        match banks.iter().find(|known| known.name == bank) {
            None if self.0.quirks.needs_bank || !banks.is_empty() => Err(Error::UnknownBank {
                name: bank.into(),
                known: banks.into_iter().map(|bank| bank.name).collect(),
            }),
            bank => {
                let buffer = self.zeroed(len, Site::Bank(bank))?;
                *buffer.storage.fixed_in.lock() = bank.map(|bank| bank.name.clone());
                Ok(buffer)
            }
        }
    }

    /// A buffer of `len` zeros in shared virtual memory, where the device
    /// [has it](crate::DeviceInfo::shared_memory).
    pub fn shared_buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        if !self.info().shared_memory {
            return Err(Error::Unsupported {
                device: self.info().to_string(),
                feature: "shared virtual memory",
            });
        }
        self.zeroed(len, Site::SharedMemory)
    }

    fn banks(&self) -> Vec<Bank> {
        let resident = self.0.resident.lock();
        let banks = resident.iter().flat_map(|resident| &resident.program.description.banks);
        banks.filter(|bank| bank.used).cloned().collect()
    }

    /// Whether it is a buffer's first kernel that says where the buffer belongs.
    fn places_by_kernel(&self) -> bool {
        let has_placed_args = |resident: &Resident| {
            let mut args = resident.program.description.kernels.iter().flat_map(|it| &it.args);
            args.any(|arg| !arg.banks.is_empty())
        };
        self.0.quirks.needs_bank || self.0.resident.lock().as_ref().is_some_and(has_placed_args)
    }

    fn zeroed<T: Pod>(&self, len: usize, site: Site<'_>) -> Result<Buffer<T>> {
        let buffer = self.unwritten(len, site)?;
        buffer.storage.clear().map(|()| buffer)
    }

    pub(super) fn unwritten<T: Pod>(&self, len: usize, site: Site<'_>) -> Result<Buffer<T>> {
        let bytes = len as u128 * size_of::<T>() as u128;
        if self.0.quirks.needs_bank
            && let Some(largest) = self.banks().into_iter().max_by_key(|bank| bank.size)
            && bytes > largest.size.into()
        {
            let limit = Limit::LargestBank { bank: largest.name, capacity: largest.size };
            return Err(Error::TooLarge { bytes, limit });
        }
        let site = match site {
            Site::Anywhere if !self.places_by_kernel() => Site::Bank(None),
            site => site,
        };
        Ok(Buffer { storage: Storage::new(self, bytes, site, None)?, len, element: PhantomData })
    }
}

impl<T: Pod> Buffer<T> {
    /// Gives it a name to go by in errors and on the timeline.
    pub fn labelled(self, label: impl Into<String>) -> Self {
        *self.storage.tag.label.lock() = Some(label.into());
        self
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device that it is on.
    pub fn device(&self) -> &Device {
        &self.storage.device
    }

    /// The name of its bank, once it has one.
    pub fn bank(&self) -> Option<String> {
        let index = self.storage.bank()?;
        self.device().banks().into_iter().find(|bank| bank.index == index).map(|bank| bank.name)
    }

    /// Divides its elements into at most `parts` ranges of about the same length, each of which
    /// [`Arg::range`](crate::Arg::range) takes.
    pub fn split(&self, parts: usize) -> Vec<Range<usize>> {
        let step = range_step(size_of::<T>());
        let steps = self.len.div_ceil(step);
        let parts = parts.max(1).min(steps);
        let start = |part: usize| (steps / parts * part + part.min(steps % parts)) * step;
        (0..parts).map(|part| start(part)..start(part + 1).min(self.len)).collect()
    }

    /// For a [shared buffer](Device::shared_buffer), the address at which the host and kernels see it.
    pub fn shared_address(&self) -> Option<usize> {
        self.storage.allocation().ok()??.memory.shared_address()
    }

    /// Writes `data` at the start.
    pub fn write(&self, data: &[T]) -> Result<Timing> {
        self.write_at(0, data)
    }

    /// Writes `data` from element `start` on.
    pub fn write_at(&self, start: usize, data: &[T]) -> Result<Timing> {
        self.storage.write(self.bytes(start, data.len())?.start, bytemuck::cast_slice(data))
    }

    /// Fills `data` from the start.
    pub fn read(&self, data: &mut [T]) -> Result<Timing> {
        self.read_at(0, data)
    }

    /// Fills `data` from element `start` on.
    pub fn read_at(&self, start: usize, data: &mut [T]) -> Result<Timing> {
        self.storage.read(self.bytes(start, data.len())?.start, bytemuck::cast_slice_mut(data))
    }

    /// Reads all of it.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.read_range(0..self.len)
    }

    pub(super) fn read_range(&self, range: Range<usize>) -> Result<Vec<T>> {
        self.bytes_of(&range)?;
        let mut data = zeroed_vec(range.len())?;
        self.read_at(range.start, &mut data).map(|_| data)
    }

    #[cfg(feature = "async")]
    pub(super) fn share(&self) -> Self {
        Self { storage: self.storage.clone(), ..*self }
    }

    /// Copies all of it to the start of `target`, which may be on another device.
    pub fn copy_to(&self, target: &Self) -> Result<Timing> {
        self.copy_range_to(0..self.len, target, 0)
    }

    /// Copies some elements to `target`, from its element `start` on. The two may overlap.
    pub fn copy_range_to(
        &self,
        range: Range<usize>,
        target: &Self,
        start: usize,
    ) -> Result<Timing> {
        let from = self.bytes_of(&range)?;
        self.storage.copy_to(from, &target.storage, target.bytes(start, range.len())?.start)
    }

    pub(super) fn bytes_of(&self, range: &Range<usize>) -> Result<Range<usize>> {
        let count = range.end.checked_sub(range.start);
        self.bytes(range.start, count.ok_or_else(|| self.outside(range.clone()))?)
    }

    pub(super) fn bytes(&self, start: usize, count: usize) -> Result<Range<usize>> {
        match start.checked_add(count) {
            Some(end) if end <= self.len => Ok(start * size_of::<T>()..end * size_of::<T>()),
            _ => Err(self.outside(start..start.saturating_add(count))),
        }
    }

    fn outside(&self, range: Range<usize>) -> Error {
        Error::OutOfRange { buffer: self.storage.tag.to_string(), range, len: self.len }
    }
}

pub(super) fn zeroed_vec<T: Pod>(len: usize) -> Result<Vec<T>> {
    let bytes = len as u128 * size_of::<T>() as u128;
    let no_room = |()| Error::TooLarge { bytes, limit: Limit::Host };
    bytemuck::try_zeroed_vec(len).map_err(no_room)
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({}, {} x {})", self.storage.tag, self.len, std::any::type_name::<T>())
    }
}
