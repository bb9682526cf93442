//! Intel's `profile.mon`.

mod row;

use std::collections::BTreeMap;
use std::mem;
use std::path::Path;

use self::row::{Layout, Row};
use super::counter_map::{AUTORUN_STAND_IN, CounterMap};
use super::spans::{Shade, Span, Timeline};
use super::text::{self, Fault, Line, Named};
use super::{BadRows, KernelProfile, Profile, TransferProfile, figures};
use crate::ProfileError;

const AUTORUN_TITLE: &str = "(autorun kernels)";
/// A launch is kept open for more rows until this many later ones of its kernel have been seen.
const OPEN_LAUNCHES: usize = 64;

pub(super) fn starts_like_dump(start: &str) -> bool {
    start.lines().take(3).any(|line| Row::parse(line).is_ok())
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
        (start, device, _): (u64, u64, u64),
        launch: Launch,
        timeline: &mut Timeline,
    ) {
        let span = if launch.end == 0 {
            self.profile.unfinished += 1;
            add_to(&mut self.snapshots, &launch.latest);
            Span::new(start, start, Shade::Unfinished)
        } else {
            self.profile.add_launch(launch.end - start);
            self.has_differences |= launch.has_fallen;
            let counters = if launch.has_fallen { &launch.sum } else { &launch.latest };
            add_to(&mut self.profile.counters, counters);
            Span::new(start, launch.end, Shade::Kernel)
        };
        let name = if self.profile.autorun { AUTORUN_TITLE } else { &self.profile.name };
        timeline.add(device, name, span);
    }
}

struct Reader<'a> {
    path: &'a Path,
    maps: &'a [CounterMap],
    /// That of the latest row that fits only one.
    layout: Option<Layout>,
    kernels: Named<Kernel>,
    transfers: Named<TransferProfile>,
    timeline: Timeline,
    counters: Vec<u64>,
    has_shared: bool,
    unended_line: Option<u64>,
}

impl Reader<'_> {
    fn layout_of(&mut self, row: &Row<'_>) -> Layout {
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

    fn take(&mut self, line: &Line<'_>) -> Result<(), Fault> {
        let (row, file) = (Row::parse(line.text)?, || self.path.display().to_string());
        if let Some(name) = row.transfer() {
            let nanos = row.end.checked_sub(row.start).ok_or("the row has no end".to_owned())?;
            let new = || TransferProfile { name: name.into(), file: file(), ..Default::default() };
            self.transfers.entry(name, new)?.add(nanos, None);
            self.timeline.add(
                row.device,
                name,
                Span::new(row.start, row.end, Shade::of_transfer(name)),
            );
            return Ok(());
        }
        self.has_shared |= row.counters(self.layout_of(&row), &mut self.counters)?;
        let count = self.counters.len();
        if self.kernels.get(row.name).is_none() {
            self.check(row.name, count, line.number)?;
        }
        let kernel = self.kernels.entry(row.name, || Kernel {
            profile: KernelProfile {
                name: row.name.into(),
                file: self.path.display().to_string(),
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
            && let Some((key, launch)) = kernel.open.pop_first()
        {
            kernel.close(key, launch, &mut self.timeline);
        }
        Ok(())
    }

    fn check(&self, kernel: &str, count: usize, line: u64) -> Result<(), Fault> {
        let nearest = self.maps.iter().find(|map| map.has_kernel(kernel)).or(self.maps.first());
        let fits = self.maps.iter().any(|map| map.check(kernel, count).is_ok());
        let Some(map) = nearest.filter(|_| !fits) else { return Ok(()) };
        map.check(kernel, count).map_err(|why| {
            let why = format!("line {line} has {count} counters for kernel {kernel}, but {why}");
            Fault::File(ProfileError::OtherBuild {
                dump: self.path.into(),
                design: map.origin.clone(),
                why,
            })
        })
    }

    fn finish(mut self, profile: &mut Profile) {
        let path = self.path.display();
        for mut kernel in self.kernels.items {
            for (key, launch) in mem::take(&mut kernel.open) {
                kernel.close(key, launch, &mut self.timeline);
            }
            let Kernel { profile: mut own, snapshots, has_differences, .. } = kernel;
            let map = self.maps.iter().find(|map| map.check(&own.name, snapshots.len()).is_ok());
            let name = if own.autorun { AUTORUN_TITLE } else { &own.name };
            if own.launches == 0 {
                own.counters = snapshots;
                profile.notes.push(format!(
                    "{name} had not ended when {path} stops; its figures are from its last snapshot"
                ));
            } else if own.unfinished > 0 {
                profile.notes.push(format!("{} of the launches of {name} had not ended when {path} stops, and are left out", own.unfinished));
            }
            if has_differences {
                profile.notes.push(format!("counters of {name} fall from one periodic row to the next, so the rows are added up"));
            }
            match map.and_then(|map| figures::mapped(&own, map, &mut profile.notes)) {
                Some(kernels) => profile.kernels.extend(kernels),
                None => profile.kernels.push(KernelProfile { name: name.into(), ..own }),
            }
        }
        if self.has_shared {
            profile.notes.push(format!("{path} was made with shared counters, of which one run sees only a group; its figures may be incomplete"));
        }
        if let Some(line) = self.unended_line {
            profile.notes.push(format!(
                "{path}, line {line}: it has no line end, so its last number may be cut short"
            ));
        }
        profile.transfers.extend(self.transfers.items);
        profile.timelines.push(self.timeline);
    }
}

/// The layout of the first row that fits only one.
fn first_layout(path: &Path) -> Result<Option<Layout>, ProfileError> {
    let mut layout = None;
    text::each_line(path, BadRows::Skip, |line| {
        let row = Row::parse(line.text).ok().filter(|row| row.transfer().is_none());
        layout = match row.map(|row| row.counts()) {
            Some([Some(_), None]) => Some(Layout::Old),
            Some([None, Some(_)]) => Some(Layout::New),
            _ => line.text.contains(",-1,").then_some(Layout::New),
        };
        Ok(layout.is_none())
    })?;
    Ok(layout)
}

pub(super) fn read(
    path: &Path,
    maps: &[CounterMap],
    bad_rows: BadRows,
    profile: &mut Profile,
) -> Result<(), ProfileError> {
    let mut reader = Reader {
        path,
        maps,
        layout: first_layout(path)?,
        kernels: Named::default(),
        transfers: Named::default(),
        timeline: Timeline::titled(path.display().to_string()),
        counters: Vec::new(),
        has_shared: false,
        unended_line: None,
    };
    let notes = text::each_line(path, bad_rows, |line| {
        if !line.text.is_empty() {
            reader.take(&line)?;
            reader.unended_line = (!line.is_whole).then_some(line.number);
        }
        Ok(true)
    })?;
    if reader.kernels.items.is_empty() && reader.transfers.items.is_empty() {
        let why = match notes.first() {
            Some(note) => format!("it has no whole row ({note})"),
            None => "it is empty: the design has no counters, or no kernel had ended".into(),
        };
        return Err(ProfileError::Unusable { path: path.into(), why });
    }
    profile.notes.extend(notes);
    reader.finish(profile);
    Ok(())
}
