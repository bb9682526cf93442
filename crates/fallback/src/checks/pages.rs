//! Something for each page of the memory that kernels touch.

use std::collections::HashMap;
use std::ops::Range;

pub(super) const PAGE_BYTES: usize = 1024;
const RECENT: usize = 256;

pub(super) struct Pages<T> {
    pages: Vec<T>,
    positions: HashMap<u64, usize>,
    /// Spares most accesses the hash. A page's number picks its entry.
    recent: Box<[(u64, usize); RECENT]>,
}

impl<T> Default for Pages<T> {
    fn default() -> Self {
        Self {
            pages: Vec::new(),
            positions: HashMap::new(),
            recent: Box::new([(u64::MAX, 0); RECENT]),
        }
    }
}

impl<T: Default> Pages<T> {
    /// Visits each page of some memory, with the offsets that it has there.
    #[inline]
    pub fn visit(
        &mut self,
        mut address: u64,
        mut size: usize,
        mut visit: impl FnMut(&mut T, Range<usize>),
    ) {
        while size > 0 {
            let (number, offset) = (address / PAGE_BYTES as u64, address as usize % PAGE_BYTES);
            // Buffers and stacks start at round addresses, which would all pick the same entry.
            let entry = &mut self.recent
                [(number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize % RECENT];
            if entry.0 != number {
                let position = self.positions.entry(number).or_insert_with(|| {
                    self.pages.push(T::default());
                    self.pages.len() - 1
                });
                *entry = (number, *position);
            }
            let length = size.min(PAGE_BYTES - offset);
            visit(&mut self.pages[entry.1], offset..offset + length);
            (address, size) = (address + length as u64, size - length);
        }
    }
}
