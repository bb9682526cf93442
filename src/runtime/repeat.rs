//! Launches that repeat an earlier one with other scalar values, and so need not be checked and
//! placed again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fpgart_bitstream::ElementType;
use fpgart_opencl::WorkSize;

use super::arg::{Arg, Given, Reach};
use super::command::{Command, Work};
use super::extent::Sizes;
use super::schedule::Schedule;
use super::unit::{Setting, Unit};

/// How far back in its queue a launch is looked for. That covers hosts that swap a few buffers.
const RECENT_LAUNCHES: usize = 4;

/// A launch that has passed every check, without its scalar values.
pub(super) struct Call {
    /// Never reused, unlike its address.
    pub id: u64,
    pub unit: Arc<Unit>,
    pub args: Vec<CheckedArg>,
    pub size: Option<WorkSize>,
    /// What the host gave for `size`.
    sizes: Sizes,
}

pub(super) struct CheckedArg {
    pub index: u32,
    pub setting: Setting,
    pub shape: Shape,
}

/// All that the checks and the placement have read of an argument.
pub(super) enum Shape {
    Value {
        bytes: usize,
        element: Option<ElementType>,
    },
    Local {
        bytes: usize,
    },
    /// The tag goes by its address, which stays its own while the command holds the buffer.
    Buffer {
        tag: usize,
        reach: Reach,
        read_only: bool,
    },
    Null,
    /// Its data has to be uploaded each time.
    OnHost,
}

impl Shape {
    pub fn of(arg: &Arg<'_>, is_pointer: bool) -> Self {
        match arg.given {
            Given::Value(ref bytes) if !is_pointer => {
                Self::Value { bytes: bytes.len(), element: arg.host_type.element }
            }
            Given::Local { bytes } => Self::Local { bytes },
            Given::Buffer { storage, ref reach, read_only } => {
                let tag = Arc::as_ptr(&storage.tag).addr();
                Self::Buffer { tag, reach: reach.clone(), read_only }
            }
            Given::Null => Self::Null,
            Given::Value(_) | Given::Input(_) | Given::Output { .. } => Self::OnHost,
        }
    }

    #[inline]
    pub fn is_that_of(&self, arg: &Arg<'_>) -> bool {
        match (self, &arg.given) {
            (Self::Value { bytes, element }, Given::Value(given)) => {
                *bytes == given.len() && *element == arg.host_type.element
            }
            (
                Self::Buffer { tag, reach, read_only },
                Given::Buffer { storage, reach: given, read_only: is_read_only },
            ) => {
                *tag == Arc::as_ptr(&storage.tag).addr()
                    && reach == given
                    && read_only == is_read_only
            }
            (Self::Local { bytes }, Given::Local { bytes: given }) => bytes == given,
            (Self::Null, Given::Null) => true,
            _ => false,
        }
    }
}

impl Call {
    pub fn new(
        unit: Arc<Unit>,
        args: Vec<CheckedArg>,
        size: Option<WorkSize>,
        sizes: Sizes,
    ) -> Self {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        Self { id: CALLS.fetch_add(1, Ordering::Relaxed), unit, args, size, sizes }
    }

    #[inline]
    fn takes(&self, args: &[Arg<'_>], sizes: &Sizes) -> bool {
        let is_alike = |(checked, arg): (&CheckedArg, &Arg<'_>)| {
            arg.name.is_none() && checked.shape.is_that_of(arg)
        };
        self.args.len() == args.len()
            && self.args.iter().zip(args).all(is_alike)
            && self.sizes == *sizes
    }
}

impl Schedule {
    /// A launch in flight on this unit, with the same arguments apart from their scalar values.
    ///
    /// It must be in flight: while it is, none of its buffers can be moved or mapped.
    #[inline]
    pub fn repeated_by(
        &self,
        unit: &Unit,
        args: &[Arg<'_>],
        sizes: &Sizes,
    ) -> Option<Arc<Command>> {
        let recent = self.lanes[*unit.lane.get()?].in_flight.iter().rev().take(RECENT_LAUNCHES);
        let is_same = |command: &&Arc<Command>| matches!(&command.work, Work::Launch(call) if call.takes(args, sizes));
        recent.map(|pending| &pending.command).find(is_same).cloned()
    }
}
