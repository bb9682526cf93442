//! Intel's `profile.mon`.

mod channels;
mod counter_map;
mod figures;
mod row;
mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::path::Path;

use self::counter_map::AUTORUN_STAND_IN;
pub(super) use self::counter_map::CounterMap;
use self::row::{DumpRow, Layout};
pub(super) use self::sources::attach_sources;
use super::BadRows;
use super::intervals::{Interval, Intervals};
use super::named::Named;
use super::part::{Activity, Lane, Part, Source};
use super::rows::{Fault, Row, each_row};
use crate::timeline::Shade;
use crate::{KernelProfile, ProfileError, Times};

pub(super) const EMPTY: &str = "it is empty: the design has no counters, or no kernel had ended";
const AUTORUN_TITLE: &str = "(autorun kernels)";
/// A launch is kept open for more rows until this many later ones of its kernel have been seen.
const OPEN_LAUNCHES: usize = 64;

/// Any table may have a row that starts like a dump's, so this asks for the rest of it too.
pub(super) fn recognise(cells: &Row<'_>) -> Option<Source> {
    let row = DumpRow::parse(cells).ok()?;
    let is_name =
        row.name.starts_with(|letter: char| letter.is_alphabetic() || "._".contains(letter));
    let is_long = cells.len() > 64;
    let fits = row.transfer().is_some() || row.counts() != [None; 2] || is_long;
    (is_name && fits).then_some(Source::IntelDump)
}

/// The rows with one device, queue, kernel and start.
struct Launch {
    end: u64,
    latest: Vec<u64>,
    /// The sum of the rows that have an end. Empty while there is only one.
    sum: Vec<u64>,
    /// Totals never fall, so rows in which a counter does are differences.
    has_fallen: bool,
}

fn add_to(sums: &mut [u64], counters: &[u64]) {
    sums.iter_mut().zip(counters).for_each(|(sum, counter)| *sum = sum.saturating_add(*counter));
}

impl Launch {
    fn update(&mut self, end: u64, counters: &[u64]) {
        if self.end != 0 && end == 0 {
            return;
        }
        if self.end != 0 {
            self.has_fallen |= counters.iter().zip(&self.latest).any(|(now, before)| now < before);
            if self.sum.is_empty() {
                self.sum.clone_from(&self.latest);
            }
            add_to(&mut self.sum, counters);
        }
        self.end = end;
        self.latest.copy_from_slice(counters);
    }
}

struct Kernel {
    profile: KernelProfile,
    /// By start, device and queue.
    open: BTreeMap<(u64, u64, u64), Launch>,
    /// The counters of the launches that never ended.
    snapshots: Vec<u64>,
    has_differences: bool,
}

impl Kernel {
    fn close(
        &mut self,
        ((start, device, _), launch): ((u64, u64, u64), Launch),
        part: &mut Part,
        intervals: &mut Intervals,
    ) -> Result<(), String> {
        let (activity, shade) = if launch.end == 0 {
            self.profile.unfinished += 1;
            add_to(&mut self.snapshots, &launch.latest);
            (Activity::Detail, Shade::Unfinished)
        } else {
            self.profile.add_launches(1, Times::of_one(launch.end - start));
            self.has_differences |= launch.has_fallen;
            let counters = if launch.has_fallen { &launch.sum } else { &launch.latest };
            add_to(&mut self.profile.counters, counters);
            // Autorun kernels run all the time, which says nothing of whether they have work.
            (if self.profile.autorun { Activity::Detail } else { Activity::Launch }, Shade::Kernel)
        };
        let name = if self.profile.autorun { AUTORUN_TITLE } else { &self.profile.name };
        let lane = Lane { device, ..Lane::new(activity, shade, name) };
        part.add(lane, Interval::new(start, launch.end), intervals)
    }
}

struct Reader<'a> {
    part: &'a mut Part,
    intervals: &'a mut Intervals,
    maps: &'a [CounterMap],
    /// Whether the dump is refused if no map fits it.
    must_fit: bool,
    /// That of the latest row that fits only one.
    layout: Option<Layout>,
    kernels: Named<Kernel>,
    counters: Vec<u64>,
    has_shared: bool,
}

impl Reader<'_> {
    fn layout_of(&mut self, row: &DumpRow<'_>) -> Layout {
        let is_mapped = |count| self.maps.iter().any(|map| map.check(row.name, count).is_ok());
        match row.counts() {
            [Some(_), None] => *self.layout.insert(Layout::Old),
            [None, Some(_)] => *self.layout.insert(Layout::New),
            [Some(old), Some(new)] if is_mapped(old) != is_mapped(new) => {
                if is_mapped(old) {
                    Layout::Old
                } else {
                    Layout::New
                }
            }
            _ => self.layout.unwrap_or(Layout::Old),
        }
    }

    fn transfer(&mut self, name: &str, row: &DumpRow<'_>) -> Result<(), String> {
        if row.end < row.start {
            return Err("the row has no end".into());
        }
        let (mut lane, span) = (Lane::transfer(name), Interval::new(row.start, row.end));
        if name == "reprogram" {
            (lane.activity, lane.shade) = (Activity::Load, Shade::Load);
        }
        self.part.transfer(name)?.add(1, Times::of_one(span.length()), None);
        self.part.add(Lane { device: row.device, ..lane }, span, self.intervals)
    }

    fn take(&mut self, cells: &Row<'_>) -> Result<(), Fault> {
        let row = DumpRow::parse(cells)?;
        if let Some(name) = row.transfer() {
            return Ok(self.transfer(name, &row)?);
        }
        self.has_shared |= row.counters(self.layout_of(&row), &mut self.counters)?;
        let count = self.counters.len();
        if self.kernels.get(row.name).is_none() {
            self.check(row.name, count, cells.number)?;
        }
        let kernel = self.kernels.entry(row.name, || Kernel {
            profile: KernelProfile {
                name: row.name.into(),
                file: self.part.file.clone(),
                autorun: row.name == AUTORUN_STAND_IN,
                counters: vec![0; count],
                ..KernelProfile::default()
            },
            open: BTreeMap::new(),
            snapshots: vec![0; count],
            has_differences: false,
        })?;
        if kernel.snapshots.len() != count {
            let (name, before) = (row.name, kernel.snapshots.len());
            return Err(
                format!("{name} has {count} counters here, but {before} in earlier rows").into()
            );
        }
        let key = (row.start, row.device, row.queue);
        match kernel.open.get_mut(&key) {
            Some(launch) => launch.update(row.end, &self.counters),
            None => {
                let latest = self.counters.clone();
                kernel
                    .open
                    .insert(key, Launch { end: row.end, latest, sum: vec![], has_fallen: false });
            }
        }
        if kernel.open.len() > OPEN_LAUNCHES
            && let Some(oldest) = kernel.open.pop_first()
        {
            kernel.close(oldest, self.part, self.intervals)?;
        }
        Ok(())
    }

    fn check(&mut self, kernel: &str, count: usize, line: u64) -> Result<(), Fault> {
        let nearest = self.maps.iter().find(|map| map.has_kernel(kernel)).or(self.maps.first());
        let fits = self.maps.iter().any(|map| map.check(kernel, count).is_ok());
        let Some(map) = nearest.filter(|_| !fits) else { return Ok(()) };
        let Err(why) = map.check(kernel, count) else { return Ok(()) };
        let error = ProfileError::OtherBuild {
            dump: self.part.path.clone(),
            design: map.origin.clone(),
            why: format!("line {line} has {count} counters for kernel {kernel}, but {why}"),
        };
        if self.must_fit {
            return Err(Fault::File(error));
        }
        self.part.notes.push(format!("{error}; that file is not used"));
        self.maps = &[];
        Ok(())
    }

    fn finish(self) -> Result<(), String> {
        let Self { part, intervals, maps, .. } = self;
        let (path, mut used, mut rivals) = (part.file.clone(), BTreeSet::new(), BTreeSet::new());
        for mut kernel in self.kernels.items {
            for launch in mem::take(&mut kernel.open) {
                kernel.close(launch, part, intervals)?;
            }
            let Kernel { profile: mut own, snapshots, has_differences, .. } = kernel;
            let mut fitting =
                maps.iter().filter(|map| map.check(&own.name, snapshots.len()).is_ok());
            let map = fitting.next();
            used.extend(map.map(|map| &*map.origin));
            rivals.extend(fitting.map(|map| &*map.origin));
            let name = if own.autorun { AUTORUN_TITLE } else { &own.name };
            if own.launches == 0 {
                own.counters = snapshots;
                part.notes.push(format!(
                    "{name} had not ended when {path} stops; its figures are from its last snapshot"
                ));
            } else if own.unfinished > 0 {
                part.notes.push(format!("{} of the launches of {name} had not ended when {path} stops, and are left out", own.unfinished));
            }
            if has_differences {
                part.notes.push(format!("counters of {name} fall from one periodic row to the next, so the rows are added up"));
            }
            let mapped = map.and_then(|map| figures::mapped(&own, map, &mut part.notes));
            for kernel in
                mapped.unwrap_or_else(|| vec![KernelProfile { name: name.into(), ..own.clone() }])
            {
                let place = part.kernel(&kernel.name)?;
                *place = kernel;
            }
        }
        if let Some((rival, used)) = rivals.difference(&used).next().zip(used.first()) {
            part.notes.push(format!("{path} fits both {used} and {rival}; the first is used"));
        }
        if self.has_shared {
            part.notes.push(format!("{path} was made with shared counters, of which one run sees only a group; its figures may be incomplete"));
        }
        Ok(())
    }
}

/// The layout of the first row that fits only one.
fn first_layout(path: &Path) -> Result<Option<Layout>, ProfileError> {
    let mut layout = None;
    each_row(path, BadRows::Skip, |cells| {
        let row = DumpRow::parse(cells).ok().filter(|row| row.transfer().is_none());
        layout = row.and_then(|row| match row.counts() {
            [Some(_), None] => Some(Layout::Old),
            [None, Some(_)] => Some(Layout::New),
            _ => row.has_no_shared_group().then_some(Layout::New),
        });
        Ok(layout.is_none())
    })?;
    Ok(layout)
}

pub(super) fn read(
    part: &mut Part,
    (maps, must_fit): (&[CounterMap], bool),
    bad_rows: BadRows,
    intervals: &mut Intervals,
) -> Result<(), ProfileError> {
    let path = part.path.clone();
    let (layout, (kernels, counters, has_shared)) = (first_layout(&path)?, Default::default());
    let mut reader =
        Reader { part, intervals, maps, must_fit, layout, kernels, counters, has_shared };
    let notes = each_row(&path, bad_rows, |row| reader.take(row).map(|()| true))?;
    if reader.kernels.items.is_empty() && reader.part.transfers.items.is_empty() {
        let why =
            notes.first().map_or(EMPTY.into(), |note| format!("it has no whole row ({note})"));
        return Err(ProfileError::Unusable { path, why });
    }
    reader.part.notes.extend(notes);
    reader.finish().map_err(|why| ProfileError::Unusable { path, why })
}
