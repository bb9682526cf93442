//! A card's address space, and the pages behind it.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

use fpgart_bitstream::Bank;
use nix::errno::Errno;
use nix::libc;

use super::Answer;
use super::buffer::Buffer;

/// The driver's alignment of buffers.
const ALIGNMENT: u64 = 4096;
/// The room in a bank whose size the shell decides, as it does for `HOST[0]`.
const UNSTATED_SIZE: u64 = 16 << 30;

/// Zeroed memory, which takes room only as it is touched.
pub(super) struct Pages {
    start: usize,
    size: usize,
}

impl Pages {
    pub fn private(size: usize) -> Answer<Self> {
        Self::new(size, libc::MAP_PRIVATE)
    }

    /// These can be [mapped again](Self::map_again).
    pub fn shared(size: usize) -> Answer<Self> {
        Self::new(size, libc::MAP_SHARED)
    }

    fn new(size: usize, sharing: i32) -> Answer<Self> {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
        // SAFETY: a new mapping, wherever there is room.
        let start =
            mapped(unsafe { libc::mmap(null_mut(), size, access, flags | sharing, -1, 0) })?;
        Ok(Self { start: start.expose_provenance(), size })
    }

    pub fn start(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.start)
    }

    /// A second view of the first `size` bytes, which is the caller's to unmap.
    pub fn map_again(&self, size: usize) -> Answer<*mut c_void> {
        if size > self.size.next_multiple_of(ALIGNMENT as usize) {
            return Err(Errno::EINVAL);
        }
        // SAFETY: with an old size of 0, this leaves the first mapping as it is.
        mapped(unsafe { libc::mremap(self.start().cast(), 0, size, libc::MREMAP_MAYMOVE) })
    }
}

fn mapped(start: *mut c_void) -> Answer<*mut c_void> {
    if start == libc::MAP_FAILED { Err(Errno::last()) } else { Ok(start) }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: whatever uses the pages holds their owner.
        unsafe { libc::munmap(self.start().cast(), self.size) };
    }
}

pub(super) fn addresses(bank: &Bank) -> Range<u64> {
    let start = bank.address.unwrap_or(0);
    start..start.saturating_add(if bank.size == 0 { UNSTATED_SIZE } else { bank.size })
}

/// The buffers of one card, by their addresses. A group of banks overlaps its members, so all banks
/// share this.
#[derive(Default)]
pub(super) struct AddressSpace(BTreeMap<u64, (u64, Weak<Buffer>)>);

impl AddressSpace {
    /// The highest free address for `size` bytes. Starting at the top keeps buffers away from
    /// address 0, which is what an argument that was never set holds.
    pub fn room_in(&self, bank: &Bank, size: u64) -> Option<u64> {
        let bank = addresses(bank);
        let below = |end: u64| {
            Some(end.checked_sub(size)? / ALIGNMENT * ALIGNMENT)
                .filter(|&start| start >= bank.start)
        };
        let mut end = bank.end;
        for (&start, &(taken_to, _)) in self.0.range(..bank.end).rev() {
            if taken_to <= below(end)? {
                break;
            }
            end = start;
        }
        below(end)
    }

    pub fn used_in(&self, bank: &Bank) -> u64 {
        self.0.range(addresses(bank)).map(|(start, (end, _))| end - start).sum()
    }

    pub fn insert(&mut self, buffer: &Arc<Buffer>) {
        let start = buffer.address();
        self.0.insert(start, (start + buffer.size as u64, Arc::downgrade(buffer)));
    }

    pub fn remove(&mut self, address: u64) {
        self.0.remove(&address);
    }

    /// The buffer that has this address, and the offset in it.
    pub fn find(&self, address: u64) -> Option<(Arc<Buffer>, usize)> {
        let (start, (_, buffer)) =
            self.0.range(..=address).next_back().filter(|(_, (end, _))| address < *end)?;
        Some((buffer.upgrade()?, (address - start) as usize))
    }
}
