//! Commands as XRT hands them over: `ert_start_kernel_cmd` and its kin in `ert.h`.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::buffer::Buffer;

pub(super) const ERT_START_CU: u32 = 0;
pub(super) const ERT_CONFIGURE: u32 = 2;
pub(super) const ERT_ABORT: u32 = 4;
pub(super) const ERT_CU_STAT: u32 = 6;

/// `ert_cmd_state`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Completed = 4,
    Error = 5,
    Abort = 6,
}

pub(super) struct Packet {
    /// It has pages of its own.
    pub buffer: Arc<Buffer>,
    pub client: c_int,
    pub handle: u32,
}

impl Packet {
    fn header(&self) -> &AtomicU32 {
        // SAFETY: the start of a page, whose first word XRT reads as the card writes it.
        unsafe { AtomicU32::from_ptr(self.buffer.host_bytes(0, 0).unwrap_or_default().cast()) }
    }

    fn field(&self, first_bit: u32, bits: u32) -> u32 {
        self.header().load(Ordering::Acquire) >> first_bit & ((1 << bits) - 1)
    }

    pub fn opcode(&self) -> u32 {
        self.field(23, 5)
    }

    /// What follows the header.
    fn payload(&self) -> &[u8] {
        let size = (4 * self.field(12, 11) as usize).min(self.buffer.size.saturating_sub(4));
        let Ok(start) = self.buffer.host_bytes(4, size as u64) else { return &[] };
        // SAFETY: the range is checked, and XRT leaves a packet alone until it has ended.
        unsafe { slice::from_raw_parts(start, size) }
    }

    /// For a start: a bit for each unit that may run it, and the values of the registers.
    pub fn units_and_registers(&self) -> (u128, &[u8]) {
        let (mut mask, size) = ([0; 16], 4 + 4 * self.field(10, 2) as usize);
        let (given, registers) = self.payload().split_at_checked(size).unwrap_or_default();
        mask[..given.len()].copy_from_slice(given);
        (u128::from_le_bytes(mask), registers)
    }

    /// For an abort: the handle of the command that is meant.
    pub fn aborted_handle(&self) -> Option<u32> {
        self.payload().first_chunk().map(|handle| u32::from_ne_bytes(*handle))
    }
}

/// By client, the commands that have ended and that no `poll` has reported yet.
#[derive(Default)]
pub(super) struct Completions(BTreeMap<c_int, u64>);

impl Completions {
    pub fn end(&mut self, packet: Packet, state: State) {
        let header = packet.header();
        header.store(header.load(Ordering::Relaxed) & !0xf | state as u32, Ordering::Release);
        *self.0.entry(packet.client).or_default() += 1;
    }

    pub fn take(&mut self, client: c_int) -> bool {
        self.0.get_mut(&client).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}
