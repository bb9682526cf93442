//! A launch or a transfer, with all that must outlive it.

use std::ops::Range;
use std::sync::Arc;

use fpgart_opencl::Memory;
use smallvec::SmallVec;

use super::allocation::Allocation;
use super::repeat::Call;
use super::staging::Staging;
use super::unit::Unit;
use crate::trace::Kind;

pub(super) struct Access {
    /// `None` for the whole buffer. A driver wants it released before the allocation.
    pub part: Option<Box<Part>>,
    pub allocation: Arc<Allocation>,
    pub writes: bool,
}

/// A range of a buffer, as an argument.
pub(super) struct Part {
    pub bytes: Range<usize>,
    /// Shared memory needs none, as it takes an offset.
    pub sub_buffer: Option<Memory>,
}

impl Access {
    pub fn whole(allocation: Arc<Allocation>, writes: bool) -> Self {
        Self { part: None, allocation, writes }
    }

    pub fn bytes(&self) -> Range<usize> {
        self.part.as_ref().map_or(0..usize::MAX, |part| part.bytes.clone())
    }
}

pub(super) type Accesses = SmallVec<[Access; 4]>;

pub(super) enum Work {
    Launch(Call),
    Transfer {
        kind: Kind,
        bytes: usize,
        /// Whether it is queued behind earlier work, and so has to fail if that does.
        is_queued: bool,
        /// Host memory that the driver may touch until the command ends.
        _staging: Option<Arc<Staging>>,
    },
}

/// The words before a buffer in the name of its transfer.
pub(super) fn verb(kind: Kind) -> &'static str {
    match kind {
        Kind::Write => "a write to",
        Kind::Read => "a read of",
        Kind::Copy => "a copy to",
        Kind::Map => "a mapping of",
        Kind::Unmap => "the unmapping of",
        Kind::Kernel => "a launch on",
    }
}

/// Launches that differ only in their scalar values share one.
pub(super) struct Command {
    pub work: Work,
    /// For a launch, one for each setting of memory, in the same order. For a transfer, the last
    /// is the buffer that names it.
    pub accesses: Accesses,
}

impl Command {
    /// `None` for a transfer.
    pub fn unit(&self) -> Option<&Arc<Unit>> {
        match &self.work {
            Work::Launch(call) => Some(&call.unit),
            Work::Transfer { .. } => None,
        }
    }

    pub fn name(&self) -> String {
        match (&self.work, self.accesses.last()) {
            (Work::Launch(call), _) => format!("kernel {}", call.unit.label),
            (Work::Transfer { kind, .. }, Some(access)) => {
                format!("{} {}", verb(*kind), access.allocation.tag)
            }
            (Work::Transfer { .. }, None) => "a transfer".into(),
        }
    }

    /// Whether the two share a buffer that one of them may write.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let conflict = |ours: &Access, theirs: &Access| {
            (ours.writes || theirs.writes)
                && Arc::ptr_eq(&ours.allocation.tag, &theirs.allocation.tag)
        };
        self.accesses.iter().any(|ours| other.accesses.iter().any(|theirs| conflict(ours, theirs)))
    }
}
