//! Races: two accesses of one byte, of which one writes, with nothing to order them.
//!
//! Work-items of a group are ordered by barriers, and groups not at all. Kernels are ordered by
//! vector clocks, which go along with the elements of channels and through atomic and volatile
//! memory, and which a launch gets from those that had ended when it became ready.

use std::time::Instant;

use smallvec::SmallVec;

use super::pages::{PAGE_BYTES, Pages};

/// For each kernel that can access a buffer, the last of its ticks that has happened before.
pub(super) type Clock = SmallVec<[u32; 8]>;

pub(super) fn join(clock: &mut Clock, other: &Clock) {
    if clock.len() < other.len() {
        clock.resize(other.len(), 0);
    }
    clock.iter_mut().zip(other).for_each(|(own, &other)| *own = other.max(*own));
}

/// Returns the clock of all that a kernel has done so far, for another. What it does next is later.
pub(super) fn release(clock: &mut Clock, own: Option<u16>) -> Clock {
    let released = clock.clone();
    own.into_iter().for_each(|own| clock[usize::from(own)] += 1);
    released
}

/// The order of launches.
#[derive(Default)]
pub(super) struct Launches {
    /// Those that have ended, each with the clock of all up to it.
    ended: Vec<(Instant, Clock)>,
    pub running: usize,
}

impl Launches {
    /// Returns the clock of those that a new one comes after. If that is all, it forgets their accesses.
    pub fn begin(&mut self, ready_at: Instant, races: &mut Races) -> Option<Clock> {
        let before = self.ended.partition_point(|(at, _)| *at <= ready_at);
        if self.running == 0 && before == self.ended.len() {
            *races = Races::default();
        }
        self.running += 1;
        before.checked_sub(1).map(|last| self.ended[last].1.clone())
    }

    pub fn end(&mut self, mut clock: Clock) {
        self.ended.last().into_iter().for_each(|(_, earlier)| join(&mut clock, earlier));
        self.ended.push((Instant::now(), clock));
        self.running -= 1;
    }
}

/// One access. Its tick is 0 if there has been none.
#[derive(Clone, Copy, Default)]
pub(super) struct Stamp {
    pub tick: u32,
    /// The work-item's number, which runs through one group after another.
    pub item: u32,
    /// How many barriers its kernel had passed.
    pub phase: u16,
    /// Its kernel's position in a clock.
    pub kernel: u16,
    /// Its site, and in the top bit whether it is atomic or volatile.
    pub site: u32,
}

pub(super) const SYNCHRONIZES: u32 = 1 << 31;

/// An access that is being made, and all that has happened before it.
pub(super) struct Now<'a> {
    pub stamp: Stamp,
    pub clock: &'a Clock,
    /// Its own kernel's ticks up to here are ordered, as those of earlier launches are.
    pub ordered_until: u32,
    /// The numbers of its group's work-items.
    pub group: std::ops::Range<u32>,
    /// Whether the memory is its group's alone. Others that had the same address had other memory.
    pub is_local: bool,
}

impl Now<'_> {
    #[inline]
    fn races_with(&self, earlier: Stamp) -> bool {
        if earlier.kernel != self.stamp.kernel {
            !self.is_local
                && earlier.tick > self.clock.get(earlier.kernel as usize).copied().unwrap_or(0)
                && earlier.site & self.stamp.site & SYNCHRONIZES == 0
        } else if earlier.item == self.stamp.item
            || earlier.tick <= self.ordered_until
            || earlier.site & self.stamp.site & SYNCHRONIZES != 0
        {
            false
        } else if self.group.contains(&earlier.item) {
            earlier.phase == self.stamp.phase
        } else {
            !self.is_local
        }
    }
}

/// With two readers, one is always another than the next writer.
#[derive(Clone, Copy, Default)]
struct Cell {
    write: Stamp,
    reads: [Stamp; 2],
}

/// Its cells each stand for `1 << shift` bytes, and are split when a finer access comes.
#[derive(Default)]
struct Page {
    cells: Vec<Cell>,
    shift: u32,
}

#[derive(Default)]
pub(super) struct Races(Pages<Page>);

impl Races {
    /// Returns an access that races with this one, and whether that was a write. `changes` is
    /// `None` for a read. A write that leaves the bytes as they were harms nobody.
    #[inline]
    pub fn access(
        &mut self,
        address: u64,
        size: u64,
        now: &Now<'_>,
        changes: Option<bool>,
    ) -> Option<(Stamp, bool)> {
        let mut race = None;
        self.0.visit(address, size as usize, |page, offsets| {
            let shift = (offsets.start | offsets.end).trailing_zeros().min(offsets.len().ilog2());
            if page.cells.is_empty() || shift < page.shift {
                let cell = |at: usize| {
                    page.cells.get(at << shift >> page.shift).copied().unwrap_or_default()
                };
                *page = Page { cells: (0..PAGE_BYTES >> shift).map(cell).collect(), shift };
            }
            for cell in &mut page.cells[offsets.start >> page.shift..offsets.end >> page.shift] {
                if changes != Some(false) && now.races_with(cell.write) {
                    race = Some((cell.write, true));
                } else if changes == Some(true) {
                    race = race.or(cell
                        .reads
                        .into_iter()
                        .find(|&it| now.races_with(it))
                        .map(|it| (it, false)));
                }
                let last = cell.reads[0];
                match changes {
                    Some(_) => cell.write = now.stamp,
                    None if (last.kernel, last.item) == (now.stamp.kernel, now.stamp.item) => {
                        cell.reads[0] = now.stamp
                    }
                    None => cell.reads = [now.stamp, last],
                }
            }
        });
        race
    }
}
