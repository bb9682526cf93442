//! The memory that kernels and the scheduler share. It mirrors `frontend/items.cl` and `fibers.cl`.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

/// Only the scheduler's thread changes one, but any thread may read it for a report.
#[derive(Default)]
#[repr(transparent)]
pub(super) struct Counter(AtomicU64);

impl Counter {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Ordering::Relaxed);
    }
}

#[derive(Default)]
#[repr(C)]
pub(super) struct Ring {
    pub written: Counter,
    pub read: Counter,
    pub depth: Counter,
    pub mask: Counter,
    pub slots: Counter,
    /// Asks the next kernel that moves an item to put the ring on its `woken` list.
    pub is_watched: Counter,
    pub next_woken: Counter,
    /// The actor that last used each end, counted from 1.
    pub writer: Counter,
    pub reader: Counter,
    pub peak: Counter,
    pub write_stalls: Counter,
    pub read_stalls: Counter,
    _errands: [Counter; 2],
}

impl Ring {
    pub fn fill(&self) -> u64 {
        let read = self.read.get();
        self.written.get().saturating_sub(read)
    }
}

type Word = Cell<u64>;

/// The work-item that is running.
#[derive(Default)]
#[repr(C)]
pub(super) struct Item {
    pub host: Word,
    /// The stack pointer at the last request.
    pub stack: Word,
    pub yielder: Word,
    pub request: Word,
    pub subject: Word,
    pub site: Word,
    pub woken: Word,
    pub has_moved: Word,
    /// The channel calls and loop passes that are left of this turn.
    pub budget: Word,
    pub actor: Word,
    pub rings: Word,
    pub has_peers: Word,
    pub kernel_number: Word,
    pub args: Word,
    pub locals: Word,
    pub extra: [Word; 2],
    pub dimensions: Word,
    pub local_id: [Word; 3],
    pub group_id: [Word; 3],
    pub local_size: [Word; 3],
    pub groups: [Word; 3],
    pub offset: [Word; 3],
    pub compute_id: [Word; 3],
}

/// The `kernel_number` that asks for the design's sizes, in `args`.
pub(super) const DESCRIBE: u64 = u64::MAX;

pub(super) mod request {
    pub const AWAIT_DATA: u64 = 1;
    pub const AWAIT_ROOM: u64 = 2;
    pub const POLL_DATA: u64 = 3;
    pub const POLL_ROOM: u64 = 4;
    pub const PASS: u64 = 5;
    pub const BARRIER: u64 = 6;
    pub const ALLOCATE: u64 = 7;
    pub const BAD_INDEX: u64 = 8;
    pub const PRINT_VALUE: u64 = 9;
    pub const PRINT: u64 = 10;
}

pub(super) fn address<T>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}

pub(super) fn pointer<T>(address: u64) -> *mut T {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// Zeroed memory that kernels use, aligned for any OpenCL type.
pub(super) struct Block {
    _bytes: Vec<u8>,
    pub start: u64,
    pub size: usize,
}

impl Block {
    const ALIGNMENT: usize = 128;

    pub fn new(size: u64) -> Result<Self, String> {
        let padded = usize::try_from(size).ok().and_then(|size| size.checked_add(Self::ALIGNMENT));
        let bytes = padded.and_then(|padded| bytemuck::try_zeroed_vec::<u8>(padded).ok());
        let mut bytes = bytes.ok_or_else(|| format!("the host has no room for {size} bytes"))?;
        let start = address(bytes.as_mut_ptr()).next_multiple_of(Self::ALIGNMENT as u64);
        Ok(Self { _bytes: bytes, start, size: size as usize })
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the range is inside the vector, and no kernel runs while the scheduler does.
        unsafe { std::slice::from_raw_parts_mut(pointer(self.start), self.size) }
    }
}
