//! A card's DMA and its copy engine. They take no lock, and so run beside everything else.

use std::sync::atomic::{AtomicUsize, Ordering};

use fpgart::shim::trace::{Kind, Label, Stamp};

use super::buffer::Buffer;
use super::driver::Card;
use super::{Answer, hooks};

/// Parts of the names of XRT's functions that set a kernel's argument.
const ARGUMENT_SETTERS: [&str; 3] = ["set_arg", "SetArg", "xrtKernelRun"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    ToCard,
    ToHost,
}

impl Card {
    pub fn sync(&self, buffer: &Buffer, direction: Direction, offset: u64, bytes: u64) -> Answer {
        self.count_call("a sync")?;
        let (stamp, host) = (Stamp::now(), buffer.host_bytes(offset, bytes)?);
        let is_upload = direction == Direction::ToCard;
        let card = buffer.card_bytes(offset, bytes, is_upload)?;
        let (to, from) = if is_upload { (card, host) } else { (host, card) };
        if to != from {
            // SAFETY: both ranges are checked.
            unsafe { to.copy_from(from, bytes as usize) };
        }
        self.record(if is_upload { Kind::Write } else { Kind::Read }, bytes, &stamp);
        if let Some(syncs) = &self.syncs {
            if is_upload { syncs.written(buffer) } else { syncs.read(buffer) }
        }
        Ok(())
    }

    pub fn copy(
        &self,
        (to, to_offset): (&Buffer, u64),
        (from, from_offset): (&Buffer, u64),
        bytes: u64,
    ) -> Answer {
        self.count_call("a copy")?;
        let (stamp, source) = (Stamp::now(), from.card_bytes(from_offset, bytes, false)?);
        // SAFETY: both ranges are checked.
        unsafe { to.card_bytes(to_offset, bytes, true)?.copy_from(source, bytes as usize) };
        self.record(Kind::Copy, bytes, &stamp);
        let Some(syncs) = &self.syncs else { return Ok(()) };
        syncs.written(to);
        if !to.has_two_copies() {
            syncs.read(from);
        }
        // Given a buffer that no unit reaches, XRT passes a copy. Only the caller tells that from
        // a copy that the host has asked for.
        let sets_argument =
            |(_, symbol): (_, String)| ARGUMENT_SETTERS.iter().any(|it| symbol.contains(it));
        if to.size as u64 == bytes && hooks::callers().any(sets_argument) {
            to.history.lock().copy_of = Some(from.to_string());
        }
        Ok(())
    }

    fn record(&self, kind: Kind, bytes: u64, stamp: &Stamp) {
        /// Each thread has a row, as the transfers of one row may not overlap.
        static ROWS: AtomicUsize = AtomicUsize::new(1);
        thread_local!(static ROW: usize = ROWS.fetch_add(1, Ordering::Relaxed));
        if let Some(trace) = self.trace() {
            let track = trace.track(ROW.with(|row| *row), "transfers");
            trace.completed_now(
                Label { track, name: kind.word().into(), kind, bytes: Some(bytes) },
                stamp,
            );
        }
    }
}
