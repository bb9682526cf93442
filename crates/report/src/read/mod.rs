//! Reads dumps and traces into one description of a run.
//!
//! `files` finds the files. A reader makes a `Part` of each, and adds its commands to the
//! `Intervals`. `group` says which parts are of one run, `merge` makes a `Run` of those, and
//! `replay` goes through the commands to measure and to draw them.

mod board;
mod choice;
mod files;
mod group;
mod intel;
mod intervals;
mod merge;
mod named;
mod part;
mod replay;
mod rows;
mod sweep;
#[cfg(test)]
mod tests;
mod text;
mod trace;
mod xrt;

use std::env;
use std::mem::take;
use std::path::{Path, PathBuf};

use fpgart_bitstream::{Bitstream, Format};

use self::choice::Choice;
use self::files::{Content, Files};
use self::intel::CounterMap;
use self::intervals::Intervals;
use self::part::{Part, Source};
use self::replay::{Route, device_number};
pub(crate) use self::text::start_of;
use crate::run::{Evidence, Run};
use crate::timeline::Timeline;
use crate::{Profile, ProfileError, verdict};

/// What to do about a damaged row. A last row that is cut short is always left out, with a note.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BadRows {
    /// Give [`ProfileError::Malformed`].
    #[default]
    Refuse,
    /// Leave it out, with a note.
    Skip,
}

impl Profile {
    /// Reads any mix of Intel's `profile.mon`, the files of XRT's profiler, fpgart's traces, and
    /// folders of these. An `.aocx` among them maps Intel's counters to source lines, and an
    /// `.xclbin` shows which compute units were never used.
    ///
    /// ```no_run
    /// # mod fpgart { pub use fpgart_report as profile; }
    /// use fpgart::profile::{BadRows, Profile};
    ///
    /// let profile = Profile::read(["profile.mon", "design.aocx"], BadRows::Refuse)?;
    /// for change in &profile.verdict.changes {
    ///     println!("{}", change.advice);
    /// }
    /// # Ok::<(), fpgart::profile::ProfileError>(())
    /// ```
    pub fn read(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        bad_rows: BadRows,
    ) -> Result<Self, ProfileError> {
        let paths: Vec<PathBuf> = paths.into_iter().map(|path| path.as_ref().into()).collect();
        let mut files = Files::gather(&paths)?;
        let (mut profile, mut intervals) = (Self::default(), Intervals::default());
        let designs = open_designs(&files, &mut profile.notes)?;
        let mut parts = read_parts(&files, &designs, bad_rows, &mut intervals, &mut profile)?;
        profile.notes.append(&mut files.notes);
        let mut runs = profile.assemble(&mut parts, &designs, intervals)?;
        if profile.files.is_empty() && profile.notes.is_empty() {
            return Err(ProfileError::NoDump);
        } else if profile.power.is_empty() && runs.iter().all(Run::is_empty) {
            return Err(ProfileError::Empty { files: profile.files, notes: profile.notes });
        }
        let named = |content| files.of(content).map(|file| &*file.path);
        let builds = designs.iter().map(|design| &design.file);
        let given = (named(Content::SourcePackage), named(Content::Source));
        intel::attach_sources(&mut profile, &mut runs, builds, given);
        verdict::judge(&mut profile, &runs);
        for run in runs {
            profile.kernels.extend(run.kernels);
            profile.units.extend(run.units);
            profile.transfers.extend(run.transfers);
            profile.ports.extend(run.ports);
            profile.streams.extend(run.streams);
            profile.channels.extend(run.channels);
        }
        Ok(profile)
    }

    /// Makes the runs and the timelines.
    fn assemble(
        &mut self,
        parts: &mut [Part],
        designs: &[Design],
        intervals: Intervals,
    ) -> Result<Vec<Run>, ProfileError> {
        let groups = group::runs(parts, &mut self.notes);
        let mut routes = vec![Vec::new(); parts.len()];
        let mut runs = Vec::new();
        // All of fpgart's traces share the first.
        let traces = parts.iter().filter(|part| part.source == Source::Trace);
        let title = match Vec::from_iter(traces.map(|part| &part.file))[..] {
            [only] => only.clone(),
            ref all => format!("{} traces", all.len()),
        };
        self.timelines.push(Timeline::titled(title));
        let mut unclaimed: Vec<Option<&mut Part>> = parts.iter_mut().map(Some).collect();
        for group in &groups {
            let mut own: Vec<&mut Part> =
                group.iter().filter_map(|&it| unclaimed[it].take()).collect();
            let choice = Choice::of(&own, &mut self.notes);
            let shared = match own[0].source {
                Source::Trace => 0,
                _ => {
                    self.add_timeline(own.iter().find(|it| it.extent.is_some()).unwrap_or(&own[0]))
                }
            };
            for part in &own {
                let is_apart = Choice::has_own_clock(part, &own);
                let timeline = if is_apart { self.add_timeline(part) } else { shared };
                let route = |lane: &part::Lane<String>| Route {
                    timeline: (is_apart || choice.draws(part.source, lane.activity))
                        .then_some(timeline),
                    run: (!is_apart && choice.counts(part.source, lane.activity))
                        .then_some(runs.len()),
                };
                routes[part.number as usize] = part.lanes.items.iter().map(route).collect();
                self.add_devices(part, timeline);
            }
            runs.push(Run { timeline: shared, ..merge::merge(&mut own, &choice, &mut self.notes) });
        }
        for design in designs.iter().filter(|it| it.file.description().format == Format::Xclbin) {
            let fits = runs.iter_mut().map(|run| merge::add_design(run, design.file.description()));
            if fits.filter(|&fits| fits).count() == 0 {
                let origin = design.file.origin();
                self.notes.push(format!(
                    "{origin} is not used: it lacks kernels or compute units that ran"
                ));
            }
        }
        runs.iter_mut().for_each(merge::add_units_to_kernels);
        replay::replay(intervals, (parts, &routes), (&mut runs, &groups), &mut self.timelines)
            .map_err(|cause| ProfileError::Read { path: env::temp_dir(), cause })?;
        let is_trace = groups.iter().map(|group| parts[group[0]].source == Source::Trace);
        let runs = pair_with_traces(runs.into_iter().zip(is_trace), &mut self.timelines);
        self.timelines.retain(|timeline| timeline.extent().is_some());
        Ok(runs)
    }

    fn add_timeline(&mut self, part: &Part) -> usize {
        self.timelines.push(Timeline::titled(part.file.clone()));
        self.timelines.len() - 1
    }

    /// Names a part's devices on its timeline, and adds their power.
    fn add_devices(&mut self, part: &Part, timeline: usize) {
        let timeline = &mut self.timelines[timeline];
        for (&device, name) in &part.devices {
            timeline.device(device_number(part, device)).name.clone_from(name);
        }
        for (&device, board) in &part.boards {
            let device = timeline.device(device_number(part, device));
            match board.energy(&device.name) {
                Some(energy) => self.power.push(energy),
                None => {
                    self.notes.push(format!("{} gave no reading for {}", board.source, device.name))
                }
            }
            device.power = board.curve();
        }
    }
}

/// Merges the vendor's files of a run into fpgart's trace of it, where there is one.
fn pair_with_traces(
    runs: impl Iterator<Item = (Run, bool)>,
    timelines: &mut [Timeline],
) -> Vec<Run> {
    let (traces, vendors): (Vec<_>, Vec<_>) = runs.partition(|(_, is_trace)| *is_trace);
    let mut traces: Vec<(Run, bool)> = traces.into_iter().map(|(run, _)| (run, false)).collect();
    let mut others = Vec::new();
    for (vendor, _) in vendors {
        let free = traces.iter_mut().filter(|(_, is_paired)| !is_paired);
        let distances = free.filter_map(|trace| Some((merge::distance(&trace.0, &vendor)?, trace)));
        match distances.min_by_key(|(distance, _)| *distance) {
            Some((_, (trace, is_paired))) => {
                // It would show the same launches again, unless monitors or a sensor add to them.
                let drawn = &mut timelines[vendor.timeline];
                let has_power = drawn.devices.values().any(|device| device.power.is_some());
                if vendor.evidence != Evidence::Executions && !has_power {
                    drawn.devices.clear();
                }
                merge::absorb(trace, vendor);
                *is_paired = true;
            }
            None => others.push(vendor),
        }
    }
    traces.into_iter().map(|(run, _)| run).chain(others).collect()
}

/// A bitstream, or one of the builds in a bundle.
struct Design {
    file: Bitstream,
    is_named: bool,
}

fn open_designs(files: &Files, notes: &mut Vec<String>) -> Result<Vec<Design>, ProfileError> {
    let mut designs = Vec::new();
    for found in files.of(Content::Design) {
        let file = match Bitstream::open(&found.path) {
            Ok(file) => file,
            Err(error) if found.is_named => return Err(error.into()),
            Err(error) => {
                notes.push(error.to_string());
                continue;
            }
        };
        let builds = [file.clone()].into_iter().chain(file.entries().iter().cloned());
        designs.extend(builds.map(|file| Design { file, is_named: found.is_named }));
    }
    Ok(designs)
}

fn read_parts(
    files: &Files,
    designs: &[Design],
    bad_rows: BadRows,
    intervals: &mut Intervals,
    profile: &mut Profile,
) -> Result<Vec<Part>, ProfileError> {
    // A bitstream that the user has named must fit the dump. One from a folder only may.
    let has_named = designs.iter().any(|design| design.is_named);
    let builds =
        designs.iter().filter(|it| it.file.entries().is_empty() && it.is_named == has_named);
    let maps: Vec<_> = builds.map(|it| CounterMap::of(&it.file)).collect::<Result<_, _>>()?;
    let mut parts = Vec::new();
    for file in &files.found {
        let Content::Dump(source) = file.content else { continue };
        let mut part = Part::new(parts.len(), &file.path, source);
        let outcome = match source {
            Source::Trace => trace::read(&mut part, intervals),
            Source::IntelDump => intel::read(&mut part, (&maps, has_named), bad_rows, intervals),
            _ => xrt::read(&mut part, bad_rows, intervals),
        };
        match outcome {
            Ok(()) => {
                part.name_unused_rows();
                profile.files.push(part.file.clone());
                profile.notes.append(&mut part.notes);
                profile.tables.append(&mut part.tables);
                profile.arguments.append(&mut part.arguments);
                profile.buffers.extend(take(&mut part.buffers.items));
            }
            Err(error @ ProfileError::Unusable { .. }) if !file.is_named => {
                profile.notes.push(error.to_string());
                part = Part::new(parts.len(), &file.path, Source::UserEvents);
            }
            Err(error) => return Err(error),
        }
        parts.push(part);
    }
    if !parts.iter().any(|part| part.source == Source::IntelDump) && !parts.is_empty() {
        let unused = designs.iter().filter(|it| it.file.description().format == Format::Aocx);
        let note =
            |it: &Design| format!("{} is not used: there is no profile.mon", it.file.origin());
        profile.notes.extend(unused.map(note));
    }
    Ok(parts)
}
