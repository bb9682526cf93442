//! Typed memory on a device.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;

use super::storage::{Site, Storage};
use super::{Device, Timing};
use crate::bitstream::Bank;
use crate::error::size;
use crate::{Error, Result};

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

    /// A buffer of `len` zeros in one of the loaded design's [banks](crate::bitstream::Description::banks).
    ///
    /// A device whose design has no banks, such as the fallback, takes any name.
    pub fn buffer_in_bank<T: Pod>(&self, len: usize, bank: &str) -> Result<Buffer<T>> {
        let banks = self.banks();
        match banks.iter().find(|known| known.name == bank) {
            None if self.0.habits.needs_bank || !banks.is_empty() => Err(Error::UnknownBank {
                name: bank.into(),
                known: banks.into_iter().map(|bank| bank.name).collect(),
            }),
            bank => self.zeroed(len, Site::Bank(bank)),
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

    fn zeroed<T: Pod>(&self, len: usize, site: Site<'_>) -> Result<Buffer<T>> {
        let buffer = self.unwritten(len, site)?;
        buffer.storage.clear().map(|()| buffer)
    }

    pub(super) fn unwritten<T: Pod>(&self, len: usize, site: Site<'_>) -> Result<Buffer<T>> {
        let bytes = len as u128 * size_of::<T>() as u128;
        if self.0.habits.needs_bank
            && let Some(largest) = self.banks().into_iter().max_by_key(|bank| bank.size)
            && bytes > largest.size.into()
        {
            let limit =
                format!("the design's largest bank, {}, has {}", largest.name, size(largest.size));
            return Err(Error::TooLarge { bytes, limit });
        }
        Ok(Buffer { storage: Storage::new(self, bytes, site, None)?, len, element: PhantomData })
    }
}

impl<T: Pod> Buffer<T> {
    /// Gives it a name to go by in errors.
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
        let count =
            range.end.checked_sub(range.start).ok_or_else(|| self.outside(range.clone()))?;
        let bytes = self.bytes(range.start, count)?.len() as u128;
        let no_room = |()| Error::TooLarge { bytes, limit: "the host has no room".into() };
        let mut data = bytemuck::try_zeroed_vec(count).map_err(no_room)?;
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
        let count =
            range.end.checked_sub(range.start).ok_or_else(|| self.outside(range.clone()))?;
        self.storage.copy_to(
            self.bytes(range.start, count)?,
            &target.storage,
            target.bytes(start, count)?.start,
        )
    }

    fn bytes(&self, start: usize, count: usize) -> Result<Range<usize>> {
        match start.checked_add(count) {
            Some(end) if end <= self.len => Ok(start * size_of::<T>()..end * size_of::<T>()),
            _ => Err(self.outside(start..start.saturating_add(count))),
        }
    }

    fn outside(&self, range: Range<usize>) -> Error {
        Error::OutOfRange { buffer: self.storage.tag.to_string(), range, len: self.len }
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({}, {} x {})", self.storage.tag, self.len, std::any::type_name::<T>())
    }
}
