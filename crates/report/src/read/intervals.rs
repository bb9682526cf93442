//! The commands of all files, sorted by their starts in bounded memory.
//!
//! Dividing the wall time exactly needs them in that order, but each file has an order of its own
//! and a run has several files. So they are sorted in batches, which go to a temporary file, and
//! the batches are merged as they are read back.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use bytemuck::{Pod, Zeroable};

const BATCH: usize = 1 << 16;
/// How many of a stored batch are read back at a time.
const BLOCK: usize = 64;
const UNKNOWN: u64 = u64::MAX;

/// One command. Times are nanoseconds on its file's clock.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Interval {
    pub start: u64,
    pub end: u64,
    queued: u64,
    bytes: u64,
    /// The file, and the lane among that file's.
    pub part: u32,
    pub lane: u32,
}

impl Interval {
    pub fn new(start: u64, end: u64) -> Self {
        Self { start, end: end.max(start), queued: UNKNOWN, bytes: UNKNOWN, part: 0, lane: 0 }
    }

    pub fn with(self, queued: Option<u64>, bytes: Option<u64>) -> Self {
        Self { queued: queued.unwrap_or(UNKNOWN), bytes: bytes.unwrap_or(UNKNOWN), ..self }
    }

    pub fn length(&self) -> u64 {
        self.end - self.start
    }

    pub fn queued(&self) -> Option<u64> {
        Some(self.queued).filter(|&queued| queued != UNKNOWN)
    }

    pub fn bytes(&self) -> Option<u64> {
        Some(self.bytes).filter(|&bytes| bytes != UNKNOWN)
    }
}

/// What is left of a sorted batch.
#[derive(Default)]
struct Batch {
    /// The next ones, the earliest last.
    at_hand: Vec<Interval>,
    /// The positions of the others in the temporary file.
    stored: std::ops::Range<usize>,
}

#[derive(Default)]
pub(super) struct Intervals {
    unsorted: Vec<Interval>,
    batches: Vec<Batch>,
    file: Option<File>,
}

fn offset(position: usize) -> u64 {
    position as u64 * size_of::<Interval>() as u64
}

impl Intervals {
    pub fn push(&mut self, interval: Interval) {
        self.unsorted.push(interval);
        if self.unsorted.len() == BATCH {
            // With no room for the temporary file, the batch stays in memory.
            let batch = self.store().unwrap_or_else(|_| self.keep());
            self.batches.push(batch);
        }
    }

    fn store(&mut self) -> io::Result<Batch> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let first = self.batches.len() * BATCH;
        self.unsorted.sort_by_key(|interval| interval.start);
        file.write_all_at(bytemuck::cast_slice(&self.unsorted), offset(first))?;
        self.unsorted.clear();
        Ok(Batch { at_hand: Vec::new(), stored: first..first + BATCH })
    }

    fn keep(&mut self) -> Batch {
        self.unsorted.sort_by_key(|interval| Reverse(interval.start));
        Batch { at_hand: std::mem::take(&mut self.unsorted), ..Batch::default() }
    }

    /// The start of the next interval of a batch, which is then at hand.
    fn peek(&mut self, batch: usize) -> io::Result<Option<u64>> {
        let Batch { at_hand, stored } = &mut self.batches[batch];
        if let Some(file) = self.file.as_ref().filter(|_| at_hand.is_empty()) {
            at_hand.resize(stored.len().min(BLOCK), Interval::zeroed());
            file.read_exact_at(bytemuck::cast_slice_mut(at_hand), offset(stored.start))?;
            stored.start += at_hand.len();
            at_hand.reverse();
        }
        Ok(at_hand.last().map(|interval| interval.start))
    }

    pub fn for_each_in_order(mut self, mut take: impl FnMut(Interval)) -> io::Result<()> {
        let last = self.keep();
        self.batches.push(last);
        let mut heads = BinaryHeap::new();
        for batch in 0..self.batches.len() {
            heads.extend(self.peek(batch)?.map(|start| Reverse((start, batch))));
        }
        while let Some(Reverse((_, batch))) = heads.pop() {
            self.batches[batch].at_hand.pop().into_iter().for_each(&mut take);
            heads.extend(self.peek(batch)?.map(|start| Reverse((start, batch))));
        }
        Ok(())
    }
}
