//! A buffer object: memory on the host, and its twin on the card.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::fmt;
use std::ops::Range;
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::sync::{Arc, LazyLock, Weak};

use fpgart_bitstream::source::{BuildOptions, CHECK_FLAG};
use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::stat::fstat;
use parking_lot::Mutex;

use super::Answer;
use super::memory::{AddressSpace, Pages};
use super::syncs::History;

/// What a card's memory holds until it is written. It is no small integer, and as a float it is huge.
pub(super) const JUNK: u8 = 0xee;

pub(super) const XCL_BO_FLAGS_EXECBUF: u32 = 1 << 31;
const XCL_BO_FLAGS_DEV_ONLY: u32 = 1 << 28;
/// Host-only and peer-to-peer buffers are one memory, which both sides reach.
const ONE_MEMORY_FLAGS: u32 = 1 << 29 | 1 << 30;

/// The exported buffers, by the inode of the file that stands for each.
static EXPORTED: Mutex<BTreeMap<u64, Weak<Buffer>>> = Mutex::new(BTreeMap::new());

/// Where a buffer is on its card.
pub(super) struct Place {
    pub address: u64,
    pub bank: String,
    pub space: &'static Mutex<AddressSpace>,
}

const PAGE_BYTES: usize = 4096;

static IS_CHECKED: LazyLock<bool> = LazyLock::new(|| {
    let mut options = BuildOptions::default();
    options.add_switches();
    options.flags.iter().any(|flag| flag == CHECK_FLAG)
});

enum Host {
    None,
    /// The address of the host's own memory, which it keeps for as long as the buffer.
    Borrowed(usize),
    Own(Pages),
}

/// The host and the kernels change its bytes at any time, as on a board, so they are reached only
/// through pointers.
pub(super) struct Buffer {
    pub size: usize,
    pub flags: u32,
    host: Host,
    /// `None` where the host's memory is all there is.
    card: Option<Pages>,
    /// The card's memory gets its junk only as it is reached. This much has been.
    filled: Mutex<usize>,
    /// `None` for a command's packet.
    pub place: Option<Place>,
    pub history: Mutex<History>,
}

impl Buffer {
    pub fn new(size: usize, flags: u32, host: Option<usize>, place: Option<Place>) -> Answer<Self> {
        let host = match host {
            Some(address) => Host::Borrowed(address),
            None if flags & XCL_BO_FLAGS_DEV_ONLY != 0 => Host::None,
            None => Host::Own(Pages::shared(size)?),
        };
        let has_twin = flags & (XCL_BO_FLAGS_EXECBUF | ONE_MEMORY_FLAGS) == 0;
        let card = has_twin.then(|| Pages::private(size)).transpose()?;
        let (filled, history) = Default::default();
        let buffer = Self { size, flags, host, card, filled, place, history };
        // A card gives out whole pages, and designs use the rest of the last. The exact checks do not let them.
        let is_padded =
            !*IS_CHECKED && (buffer.card.is_some() || matches!(buffer.host, Host::Own(_)));
        let room = if is_padded { size.next_multiple_of(PAGE_BYTES) } else { size };
        buffer
            .start_for_kernels()
            .inspect(|&start| fpgart_fallback::note_allocation(start, room as u64));
        Ok(buffer)
    }

    fn start_for_kernels(&self) -> Option<u64> {
        let start = self.card_bytes(0, 0, false).ok().filter(|_| self.place.is_some())?;
        Some(start.addr() as u64)
    }

    pub fn address(&self) -> u64 {
        self.place.as_ref().map_or(u64::MAX, |place| place.address)
    }

    /// Whether data has to be synced between the host and the card.
    pub fn has_two_copies(&self) -> bool {
        self.card.is_some() && !matches!(self.host, Host::None)
    }

    fn range(&self, offset: u64, size: u64) -> Answer<Range<usize>> {
        let end = offset.checked_add(size).filter(|&end| end <= self.size as u64);
        Ok(offset as usize..end.ok_or(Errno::EINVAL)? as usize)
    }

    /// The start of some of the host's bytes.
    pub fn host_bytes(&self, offset: u64, size: u64) -> Answer<*mut u8> {
        let start = match &self.host {
            Host::None => return Err(Errno::EOPNOTSUPP),
            Host::Borrowed(address) => std::ptr::with_exposed_provenance_mut(*address),
            Host::Own(pages) => pages.start(),
        };
        Ok(start.wrapping_add(self.range(offset, size)?.start))
    }

    /// The start of some of the card's bytes. With `is_overwritten`, the caller fills them itself.
    pub fn card_bytes(&self, offset: u64, size: u64, is_overwritten: bool) -> Answer<*mut u8> {
        let Some(pages) = &self.card else { return self.host_bytes(offset, size) };
        let (range, mut filled) = (self.range(offset, size)?, self.filled.lock());
        let junk_to = if is_overwritten { range.start } else { range.end };
        // SAFETY: the range is inside the pages, and nothing has reached these bytes yet.
        unsafe { pages.start().add(*filled).write_bytes(JUNK, junk_to.saturating_sub(*filled)) };
        *filled = range.end.max(*filled);
        Ok(pages.start().wrapping_add(range.start))
    }

    /// The start of all of the card's bytes.
    pub fn on_card(&self) -> Answer<*mut u8> {
        self.card_bytes(0, self.size as u64, false)
    }

    pub fn map(&self, size: usize) -> Answer<*mut c_void> {
        let Host::Own(pages) = &self.host else { return Err(Errno::EINVAL) };
        pages.map_again(size)
    }

    /// A descriptor from which any card of this process can import it.
    pub fn export(self: Arc<Self>) -> Answer<c_int> {
        let file = memfd_create(c"fpgart-buffer", MFdFlags::MFD_CLOEXEC)?;
        let mut exported = EXPORTED.lock();
        exported.retain(|_, buffer| buffer.strong_count() > 0);
        exported.insert(fstat(&file)?.st_ino as _, Arc::downgrade(&self));
        Ok(file.into_raw_fd())
    }

    pub fn import(fd: c_int) -> Answer<Arc<Self>> {
        // SAFETY: the descriptor is only asked for its inode.
        let file = (fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) }).ok_or(Errno::EBADF)?;
        EXPORTED
            .lock()
            .get(&(fstat(file)?.st_ino as _))
            .and_then(Weak::upgrade)
            .ok_or(Errno::EINVAL)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.start_for_kernels().into_iter().for_each(fpgart_fallback::forget_allocation);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.space.lock().remove(self.address);
    }
}

impl fmt::Display for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the buffer of {} bytes", self.size)?;
        self.place.iter().try_for_each(|place| write!(f, " in {}", place.bank))
    }
}
