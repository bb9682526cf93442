//! The memory that kernels and the scheduler share. `dataflow.h` is its other side.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

/// One thread at a time changes one, but any thread may read it for a report.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Counter(AtomicU64);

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
pub(crate) struct RingEnd {
    pub count: Counter,
    pub limit: Counter,
    /// The actor that last came to it, counted from 1.
    pub user: Counter,
    pub waiter: Counter,
    pub stalls: Counter,
    padding: [u64; 3],
}

impl RingEnd {
    /// The number of its user, once it has one.
    pub fn actor(&self) -> Option<usize> {
        self.user.get().checked_sub(1).map(|actor| actor as usize)
    }
}

#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Ring {
    pub slots: Counter,
    pub mask: Counter,
    pub depth: Counter,
    pub peak: Counter,
    pub part: Counter,
    /// Asks the next kernel that moves an item to put the ring on its runner's `woken` list.
    pub is_watched: Counter,
    pub next_woken: Counter,
    /// Its position among the network's rings.
    pub number: Counter,
    pub ends: [RingEnd; 2],
}

impl Ring {
    /// # Safety
    /// The address is one that the code has from a live network.
    pub unsafe fn at<'a>(address: u64) -> &'a Self {
        // SAFETY: by the caller.
        unsafe { &*pointer(address) }
    }

    pub fn end(&self, writes: bool) -> &RingEnd {
        &self.ends[usize::from(writes)]
    }

    pub fn read(&self) -> &Counter {
        &self.end(false).count
    }

    pub fn written(&self) -> &Counter {
        &self.end(true).count
    }

    pub fn fill(&self) -> u64 {
        let read = self.read().get();
        self.written().get().saturating_sub(read)
    }

    /// How many moves one end can make while the other makes none.
    pub fn possible(&self, writes: bool) -> u64 {
        if writes { self.depth.get() - self.fill() } else { self.fill() }
    }

    /// Sends the next move at each end the slow way.
    pub fn lower_limits(&self) {
        self.ends.iter().for_each(|end| end.limit.set(end.count.get()));
    }

    pub fn watch(&self) {
        self.is_watched.set(1);
        self.lower_limits();
    }

    pub fn note_peak(&self) {
        self.peak.set(self.peak.get().max(self.fill()));
    }
}

type Word = Cell<u64>;

#[derive(Default)]
#[repr(C)]
pub(crate) struct RunnerWords {
    pub stack: Word,
    pub running: Word,
    pub queue: Word,
    pub mask: Word,
    pub head: Word,
    pub tail: Word,
    pub woken: Word,
    pub switches: Word,
    pub part: Word,
}

/// The work-item that is running.
#[derive(Default)]
#[repr(C)]
pub struct Item {
    pub host: Word,
    /// Its stack pointer while it is suspended.
    pub stack: Word,
    pub runner: Word,
    pub request: Word,
    pub subject: Word,
    pub site: Word,
    pub has_moved: Word,
    /// The channel calls and loop passes that are left of this turn.
    pub budget: Word,
    pub actor: Word,
    pub handoff: Word,
    pub rings: Word,
    pub has_peers: Word,
    pub is_proved: Word,
    pub kernel_number: Word,
    pub args: Word,
    pub locals: Word,
    pub extra: [Word; 2],
    pub original: Word,
    /// The address of the item's task.
    pub host_data: Word,
    pub regions: Word,
    pub region_count: Word,
    pub dimensions: Word,
    pub local_id: [Word; 3],
    pub group_id: [Word; 3],
    pub local_size: [Word; 3],
    pub groups: [Word; 3],
    pub offset: [Word; 3],
    pub compute_id: [Word; 3],
    pub saved: Word,
    pub is_waiting: Word,
    pub arrays: Word,
}

impl Item {
    /// One for each argument, and then one for each local variable. A value has an empty one.
    ///
    /// # Safety
    /// The item is that of a task, which makes no request while the slice lives.
    pub unsafe fn regions(&self) -> &[Region] {
        // SAFETY: the task keeps these two words in step with its vector.
        unsafe {
            std::slice::from_raw_parts(
                pointer(self.regions.get()),
                self.region_count.get() as usize,
            )
        }
    }
}

/// Memory that a task may use.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Region {
    pub start: u64,
    pub size: u64,
}

impl Region {
    pub fn holds(self, start: u64, size: u64) -> bool {
        start
            .checked_sub(self.start)
            .and_then(|offset| offset.checked_add(size))
            .is_some_and(|end| end <= self.size)
    }
}

/// What each byte of local memory starts as. It makes a huge number of any type, and no zero that
/// happens to look right.
pub const UNSET_BYTE: u8 = 0x7f;
/// The first request that goes to [`Code::serve`](crate::Code::serve).
pub const FIRST_SERVICE: u64 = request::SERVICE;

pub(crate) mod request {
    pub const AWAIT_DATA: u64 = 1;
    pub const AWAIT_ROOM: u64 = 2;
    pub const POLL_DATA: u64 = 3;
    pub const POLL_ROOM: u64 = 4;
    pub const PASS: u64 = 5;
    pub const BARRIER: u64 = 6;
    pub const MAKE_CHANNEL: u64 = 7;
    pub const FREE_CHANNEL: u64 = 8;
    pub const START_TASK: u64 = 9;
    pub const AWAIT_TASK: u64 = 10;
    pub const SET_DEPTH: u64 = 11;
    pub const SHARE: u64 = 12;
    pub const WARN: u64 = 13;
    pub const FAIL: u64 = 14;
    pub const JOIN: u64 = 15;
    pub const ALLOCATE: u64 = 16;
    pub const BAD_INDEX: u64 = 17;
    pub const PRINT_VALUE: u64 = 18;
    pub const PRINT: u64 = 19;
    pub const SERVICE: u64 = 20;
    /// The engine makes this one itself, when the code has returned.
    pub const END: u64 = u64::MAX;
}

pub(crate) fn address<T>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}

pub(crate) fn pointer<T>(address: u64) -> *mut T {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// Zeroed memory that kernels use, aligned for any OpenCL type.
pub(crate) struct Block {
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

#[cfg(test)]
mod tests {
    use std::mem::offset_of;
    use std::process::Command;

    use super::*;

    #[test]
    fn the_header_has_the_same_layout() {
        let mut facts = Vec::new();
        // The pattern has no `..`, so a field that is left out here is a compile error.
        macro_rules! fields {
            ($type:ident $name:literal: $($field:ident)*) => {
                let $type { $($field: _),* } = $type::default();
                facts.push(format!("sizeof({}) == {}", $name, size_of::<$type>()));
                $(facts.push(format!("offsetof({}, {}) == {}", $name, stringify!($field), offset_of!($type, $field)));)*
            };
        }
        macro_rules! requests {
            ($($name:ident)*) => {$(facts.push(format!("FPGART_{} == {}", stringify!($name), request::$name));)*};
        }
        fields!(RingEnd "fpgart_end": count limit user waiter stalls padding);
        fields!(Ring "fpgart_ring": slots mask depth peak part is_watched next_woken number ends);
        fields!(RunnerWords "fpgart_runner": stack running queue mask head tail woken switches part);
        fields!(Item "fpgart_item": host stack runner request subject site has_moved budget actor
            handoff rings has_peers is_proved kernel_number args locals extra original host_data regions region_count
            dimensions local_id group_id local_size groups offset compute_id saved is_waiting arrays);
        requests!(AWAIT_DATA AWAIT_ROOM POLL_DATA POLL_ROOM PASS BARRIER MAKE_CHANNEL FREE_CHANNEL
            START_TASK AWAIT_TASK SET_DEPTH SHARE WARN FAIL JOIN ALLOCATE BAD_INDEX PRINT_VALUE PRINT
            SERVICE);
        fields!(Region "fpgart_region": start size);
        let checks = facts.iter().map(|fact| format!("static_assert({fact}, \"{fact}\");\n"));
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = format!("#include <assert.h>\n{}{}", crate::HEADER, String::from_iter(checks));
        std::fs::write(&file, text).unwrap();
        for language in ["c", "c++"] {
            let mut compiler = Command::new("cc");
            compiler.args(["-fsyntax-only", "-Wall", "-Werror", "-x", language]).arg(file.path());
            assert!(compiler.status().unwrap().success(), "{language}");
        }
    }
}
