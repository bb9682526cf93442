//! What a kernel tells of under the exact checks. `events.h` is the other side.

use std::ffi::CStr;

use fpgart_dataflow::{FIRST_SERVICE, Item, Region};

/// Rings and jobs are given by their addresses.
pub enum Event<'a> {
    /// One of the kernel's own checks is about to stop it.
    Fault,
    /// It reads or is about to write bytes of the buffer that starts at `buffer`.
    Access {
        bytes: Region,
        writes: bool,
        buffer: u64,
    },
    /// The source names these bytes of a buffer through a variable. An access may follow.
    Name {
        bytes: Region,
        variable: &'a CStr,
        is_volatile: bool,
    },
    /// It is about to write to a ring that has `fill` elements.
    Send {
        ring: u64,
        fill: u64,
    },
    /// It has read from a ring.
    Receive {
        ring: u64,
    },
    /// It has learnt that a ring has at least `fill` elements.
    Peek {
        ring: u64,
        fill: u64,
    },
    Free {
        ring: u64,
    },
    /// It is about to start a process or a task.
    Start {
        job: u64,
        name: &'a CStr,
    },
    /// It is that job, and begins.
    Enter {
        job: u64,
    },
    /// It is that job, and has done its work.
    End {
        job: u64,
    },
    /// It comes after the end of a job, or after its start if it has not ended.
    Acquire {
        job: u64,
    },
    /// It is a kernel, and begins. This only gives it a site.
    Launch,
}

impl Event<'_> {
    /// # Safety
    /// The item has just made a request of `events.h`, and its library outlives the event.
    pub unsafe fn of(item: &Item) -> Option<Self> {
        let (subject, [first, second]) =
            (item.subject.get(), item.extra.each_ref().map(|it| it.get()));
        // SAFETY: it is called only for the words in which the header passes a C string.
        let text =
            |at: u64| unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(at as usize)) };
        let bytes = Region { start: subject, size: first };
        Some(match item.request.get() - FIRST_SERVICE {
            0 => Self::Fault,
            kind @ (1 | 2) => Self::Access { bytes, writes: kind == 2, buffer: second },
            kind @ (3 | 4) => Self::Name { bytes, variable: text(second), is_volatile: kind == 4 },
            5 => Self::Send { ring: subject, fill: first },
            6 => Self::Receive { ring: subject },
            7 => Self::Peek { ring: subject, fill: first },
            8 => Self::Free { ring: subject },
            9 => Self::Start { job: subject, name: text(first) },
            10 => Self::Enter { job: subject },
            11 => Self::End { job: subject },
            12 => Self::Acquire { job: subject },
            13 => Self::Launch,
            _ => return None,
        })
    }
}
