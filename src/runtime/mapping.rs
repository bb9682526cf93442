//! Direct access to a buffer's memory.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use super::Buffer;
use super::storage::Storage;
use crate::{Error, Result};

/// A buffer's elements as a slice. Dropping it hands them back to the device.
pub struct Mapping<'a, T> {
    elements: &'a mut [T],
    storage: &'a Storage,
}

impl<T: Pod> Buffer<T> {
    /// Waits for the launches that use the buffer, and gives the host direct access to it.
    ///
    /// Nothing is copied where the host and the device share memory.
    ///
    /// ```
    /// let mut buffer = fpgart::Device::open("auto")?.buffer::<u32>(4)?;
    /// buffer.map()?[2] = 7;
    /// assert_eq!(buffer.to_vec()?, [0, 0, 7, 0]);
    /// # Ok::<(), fpgart::Error>(())
    /// ```
    pub fn map(&mut self) -> Result<Mapping<'_, T>> {
        // A transfer whose future was dropped may still be under way, with a handle of its own.
        while std::sync::Arc::strong_count(&self.storage) > 1 {
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
        let address = self.storage.map()?.cast::<T>();
        if !address.is_aligned() {
            self.storage.unmap()?;
            let device = self.device().info().to_string();
            return Err(Error::Unsupported {
                device,
                feature: "mapping that is aligned for this type",
            });
        }
        // SAFETY: the address is aligned and holds `len` elements, any bits of which are a `T`.
        // No command is using them, and `&mut self` keeps out new ones and keeps the mapping.
        let elements = unsafe { std::slice::from_raw_parts_mut(address.as_ptr(), self.len()) };
        Ok(Mapping { elements, storage: &self.storage })
    }
}

impl<T> Deref for Mapping<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.elements
    }
}

impl<T> DerefMut for Mapping<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.elements
    }
}

impl<T> Drop for Mapping<'_, T> {
    fn drop(&mut self) {
        self.elements = &mut [];
        if let Err(error) = self.storage.unmap() {
            log::warn!("{error}");
        }
    }
}
