//! A command as XRT hands it to the driver: `ert_start_kernel_cmd` and its kin in `ert.h`.

use std::ffi::{c_int, c_ulong};
use std::ptr::null_mut;

use nix::libc;

/// `DRM_IOCTL_XOCL_MAP_BO`.
const MAP_BO: c_ulong = 0xc010_6442;
/// The header, and up to four words of the mask.
const BYTES: usize = 20;
/// `ERT_START_CU`, `ERT_EXEC_WRITE`, `ERT_START_FA` and `ERT_START_KEY_VAL`.
const STARTS: [u32; 4] = [0, 5, 12, 15];

#[repr(C)]
#[derive(Default)]
struct MapBo {
    handle: u32,
    pad: u32,
    offset: u64,
}

/// A mapping of its own, since XRT may unmap the packet at any time. It is only read.
pub(super) struct Packet(*const u32);

unsafe impl Send for Packet {}

impl Packet {
    pub fn map(fd: c_int, handle: u32) -> Option<Self> {
        let mut map = MapBo { handle, ..MapBo::default() };
        (unsafe { super::next_ioctl(fd, MAP_BO, (&raw mut map).cast()) } == 0).then_some(())?;
        let (access, offset) = (libc::PROT_READ, map.offset as i64);
        let start =
            unsafe { libc::mmap64(null_mut(), BYTES, access, libc::MAP_SHARED, fd, offset) };
        (start != libc::MAP_FAILED).then(|| Self(start.cast()))
    }

    fn word(&self, position: usize) -> u32 {
        unsafe { self.0.add(position).read_volatile() }
    }

    /// For a start, a bit for each unit that may run it.
    pub fn units(&self) -> Option<u128> {
        let header = self.word(0);
        let words = 0..=(header >> 10 & 3) as usize;
        let mask =
            words.map(|position| u128::from(self.word(1 + position)) << (32 * position)).sum();
        (STARTS.contains(&(header >> 23 & 0x1f)) && mask != 0).then_some(mask)
    }

    /// Whether it has succeeded, once it has ended.
    pub fn outcome(&self) -> Option<bool> {
        match self.word(0) & 0xf {
            // New, queued, running and submitted.
            0..=3 | 7 => None,
            state => Some(state == 4),
        }
    }
}

impl Drop for Packet {
    fn drop(&mut self) {
        unsafe { libc::munmap(self.0.cast_mut().cast(), BYTES) };
    }
}
