//! One row of `profile.mon`: `device,queue,name,start,end`, and for a kernel `[shared,]n,counters`.

use crate::read::rows::Row;

/// The position of the first cell after the times.
const TAIL: usize = 5;

/// Newer runtimes put the group of shared counters before the count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Layout {
    Old,
    New,
}

pub(super) struct DumpRow<'a> {
    pub device: u64,
    pub queue: u64,
    pub name: &'a str,
    pub start: u64,
    /// 0 in a snapshot of a running kernel.
    pub end: u64,
    cells: &'a Row<'a>,
}

impl<'a> DumpRow<'a> {
    pub fn parse(cells: &'a Row<'a>) -> Result<Self, String> {
        let (device, queue) = (cells.integer(0, "its device")?, cells.integer(1, "its queue")?);
        let name =
            Some(cells.cell(2)).filter(|name| !name.is_empty()).ok_or("the row has no name")?;
        let (start, end) = (cells.integer(3, "its start")?, cells.integer(4, "its end")?);
        if end != 0 && end < start {
            return Err(format!("it ends at {end}, before its start at {start}"));
        }
        Ok(Self { device, queue, name, start, end, cells })
    }

    /// Work other than a kernel has a name that starts with a dot.
    pub fn transfer(&self) -> Option<&'a str> {
        let name = self.name.strip_prefix('.')?;
        Some(name.strip_prefix("mem_transfer_").unwrap_or(name))
    }

    pub fn has_no_shared_group(&self) -> bool {
        self.cells.cell(TAIL) == "-1"
    }

    /// The number of counters under the old layout and under the new, where the row fits it.
    pub fn counts(&self) -> [Option<usize>; 2] {
        let counted = |at: usize| {
            let following = self.cells.len().checked_sub(at + 1)?;
            (self.cells.cell(at).parse() == Ok(following)).then_some(following)
        };
        let has_group = matches!(self.cells.cell(TAIL).parse(), Ok(-1..=3));
        [counted(TAIL), counted(TAIL + 1).filter(|_| has_group)]
    }

    /// Fills `counters`, and returns whether they are a group of shared counters.
    pub fn counters(&self, layout: Layout, counters: &mut Vec<u64>) -> Result<bool, String> {
        let shared = (layout == Layout::New).then(|| self.cells.cell(TAIL));
        if let Some(group) = shared.filter(|group| !["-1", "0", "1", "2", "3"].contains(group)) {
            return Err(format!("expected -1 to 3 as its shared group, but found {group:.32?}"));
        }
        let count_at = TAIL + usize::from(shared.is_some());
        let stated = self.cells.integer(count_at, "its count")?;
        counters.clear();
        for at in count_at + 1..self.cells.len() {
            counters.push(self.cells.integer(at, "its counter")?);
        }
        match counters.len() {
            found if found as u64 == stated => Ok(shared.is_some_and(|group| group != "-1")),
            found => Err(format!("it states {stated} counters, but has {found}")),
        }
    }
}
