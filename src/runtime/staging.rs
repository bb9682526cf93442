//! Host memory that transfers pass through when the driver cannot be given the caller's own.

use std::ptr::{self, NonNull};
use std::sync::{Arc, OnceLock, Weak};

use memmap2::{MmapMut, MmapRaw};
use parking_lot::Mutex;

use super::allocation::{Allocation, Tag};
use super::device::State;
use crate::{DeviceKind, Error, Result};

/// The most that is staged at once.
pub(super) const STAGING_BYTES: usize = 8 << 20;

/// Zeroed, page-aligned host memory.
pub(super) fn host_memory(size: usize) -> Result<MmapMut> {
    let refused = |_| Error::TooLarge { bytes: size as u128, limit: crate::Limit::Host };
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

/// Enough for a pipeline whose every batch is in a transfer.
const MOST_SPARE_BLOCKS: usize = 12;

/// A device's spare blocks of [`STAGING_BYTES`]. The first use of new memory costs several copies.
#[derive(Default)]
pub(super) struct Pool(Mutex<Vec<Block>>);

enum Block {
    Plain(MmapRaw),
    /// The driver's own memory, and the address at which it stays mapped.
    Pinned {
        _memory: Arc<Allocation>,
        address: usize,
    },
}

/// Page-aligned memory, which goes back to its pool when the last command has let go of it.
pub(super) struct Staging {
    block: Option<Block>,
    pool: Weak<Pool>,
}

impl Staging {
    /// Its first `len` bytes, which are no more than were asked for.
    pub fn bytes(&self, len: usize) -> *mut [u8] {
        let start = match &self.block {
            Some(Block::Plain(memory)) => memory.as_mut_ptr(),
            Some(Block::Pinned { address, .. }) => ptr::with_exposed_provenance_mut(*address),
            None => ptr::null_mut(),
        };
        ptr::slice_from_raw_parts_mut(start, len)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade()
            && let mut spares = pool.0.lock()
            && spares.len() < MOST_SPARE_BLOCKS
        {
            spares.extend(self.block.take());
        }
    }
}

impl State {
    /// A GPU's driver copies from ordinary memory inside the call, one transfer at a time and with
    /// no deadline. It uses DMA only on memory that it has pinned.
    pub fn pins_staging(&self) -> bool {
        self.info.kind == DeviceKind::Gpu
    }

    /// Memory for at least `len` bytes, with any content.
    pub fn staging(&self, len: usize) -> Result<Arc<Staging>> {
        let is_pooled = len <= STAGING_BYTES;
        let spare = is_pooled.then(|| self.staging.0.lock().pop()).flatten();
        let block =
            match spare.or_else(|| (is_pooled && self.pins_staging()).then(|| self.pinned())?) {
                Some(block) => block,
                None => Block::Plain(host_memory(len.max(STAGING_BYTES))?.into()),
            };
        let pool = if is_pooled { Arc::downgrade(&self.staging) } else { Weak::new() };
        Ok(Arc::new(Staging { block: Some(block), pool }))
    }

    pub fn staged_copy(&self, host: &[u8]) -> Result<Arc<Staging>> {
        let staging = self.staging(host.len())?;
        // SAFETY: it has that many bytes, and nobody else has it yet.
        unsafe { &mut *staging.bytes(host.len()) }.copy_from_slice(host);
        Ok(staging)
    }

    /// `None` if the driver has no more, in which case ordinary memory serves.
    fn pinned(&self) -> Option<Block> {
        let memory = self.context.buffer(STAGING_BYTES, cl_sys::CL_MEM_ALLOC_HOST_PTR).ok()?;
        let tag = Arc::new(Tag::new(STAGING_BYTES, Some("staging".into())));
        // It is the host's memory, and no buffer of the user's, so it does not count as in use.
        let memory = Allocation::new(memory, tag, self.usage.charge(None, 0));
        let mut address = NonNull::dangling();
        self.map(&memory, |mapped| address = mapped).ok()?;
        Some(Block::Pinned { _memory: memory, address: address.as_ptr().expose_provenance() })
    }
}
