//! A buffer's memory on the device, and the record of who has used it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use fpgart_base::text::size;
use fpgart_opencl::Memory;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Failure;
use super::unit::Unit;
use crate::{Error, Result};

/// The bytes in use, by bank.
#[derive(Default)]
pub(super) struct Usage(Mutex<BTreeMap<Option<u32>, u64>>);

impl Usage {
    pub fn total(&self) -> u64 {
        self.0.lock().values().sum()
    }

    pub fn in_bank(&self, bank: u32) -> u64 {
        self.0.lock().get(&Some(bank)).copied().unwrap_or(0)
    }

    pub fn charge(self: &Arc<Self>, bank: Option<u32>, bytes: usize) -> Charge {
        *self.0.lock().entry(bank).or_default() += bytes as u64;
        Charge { usage: self.clone(), bank, bytes: bytes as u64 }
    }
}

/// Counts as in use until it is dropped.
pub(super) struct Charge {
    usage: Arc<Usage>,
    pub bank: Option<u32>,
    bytes: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        *self.usage.0.lock().entry(self.bank).or_default() -= self.bytes;
    }
}

/// The latest commands of one lane that used one range of a buffer, by their numbers there. 0 is none.
pub(super) struct LaneUse {
    pub lane: usize,
    pub bytes: Range<usize>,
    pub last_use: u64,
    pub last_write: u64,
}

/// What stays the same about a buffer, wherever its bytes are.
#[derive(Default)]
pub(super) struct Tag {
    pub size: usize,
    pub label: Mutex<Option<String>>,
    pub uses: Mutex<SmallVec<[LaneUse; 2]>>,
    poisoned_by: Mutex<Option<Failure>>,
    /// Spares each launch the lock.
    was_ever_spoiled: AtomicBool,
}

impl Tag {
    pub fn new(size: usize, label: Option<String>) -> Self {
        Self { size, label: Mutex::new(label), ..Self::default() }
    }

    /// The failure of work that wrote the buffer.
    #[inline]
    pub fn poisoned_by(&self) -> Option<Failure> {
        self.was_ever_spoiled.load(Ordering::Acquire).then(|| self.poisoned_by.lock().clone())?
    }

    pub fn set_poisoned_by(&self, failure: Option<Failure>) {
        self.was_ever_spoiled.fetch_or(failure.is_some(), Ordering::Release);
        *self.poisoned_by.lock() = failure;
    }

    pub fn check_not_poisoned(&self) -> Result<()> {
        let failure = self.poisoned_by();
        failure.map_or(Ok(()), |failure| Err(Error::Spoiled { buffer: self.to_string(), failure }))
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.label.lock() {
            Some(label) => write!(f, "buffer \"{label}\""),
            None => write!(f, "a buffer of {} bytes", self.size),
        }
    }
}

/// Commands in flight hold it, so it outlives them whatever becomes of its buffer.
pub(super) struct Allocation {
    /// Never reused, unlike the driver's handle.
    pub id: u64,
    pub memory: Memory,
    pub tag: Arc<Tag>,
    pub charge: Charge,
    retained_by: Mutex<Vec<Weak<Unit>>>,
}

impl Allocation {
    pub fn new(memory: Memory, tag: Arc<Tag>, charge: Charge) -> Arc<Self> {
        static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);
        let id = ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self { id, memory, tag, charge, retained_by: Mutex::default() })
    }

    pub fn note_retained_by(&self, unit: &Arc<Unit>) {
        let mut units = self.retained_by.lock();
        units.retain(|known| known.strong_count() > 0 && known.as_ptr() != Arc::as_ptr(unit));
        units.push(Arc::downgrade(unit));
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.retained_by
            .get_mut()
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|unit| unit.release(self.id));
    }
}

/// What leaves no room for a buffer. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
pub enum Limit {
    /// The device makes no buffer that large.
    #[error("the largest buffer on {device} has {}", size(*largest))]
    Device { device: String, largest: u64 },
    /// No bank of the design is that large.
    #[error("the design's largest bank, {bank}, has {}", size(*capacity))]
    LargestBank { bank: String, capacity: u64 },
    /// The bank that the buffer has to be in is too full.
    #[error("{buffer} belongs in {bank}, which has {}, with {} in use", size(*capacity), size(*used))]
    Bank { buffer: String, bank: String, capacity: u64, used: u64 },
    /// The host's own memory is too small.
    #[error("the host has no room")]
    Host,
}
