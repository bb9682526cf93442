//! Two runs side by side.

use std::collections::HashMap;

use serde::Serialize;

use crate::{Profile, ProfileError, words};

/// What a figure is measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Measure {
    /// A time.
    Nanoseconds,
    /// An energy.
    Joules,
    /// A number of launches.
    Count,
}

/// One figure of both runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Figure {
    /// Such as `kernel blur: time`.
    pub name: String,
    /// Its unit.
    pub measure: Measure,
    /// Its value in the baseline. `None` if that run has none.
    pub before: Option<f64>,
    /// Its value in the other run.
    pub after: Option<f64>,
    /// `after` over `before`.
    pub ratio: Option<f64>,
    /// Whether a rise of it is a regression. The others only explain one: a kernel that gets
    /// faster has its neighbours stall more, and the device idle for more of the run.
    pub is_checked: bool,
}

impl Figure {
    /// Whether it is checked and has risen by more than `percent`. A figure that the baseline has
    /// and the other run lacks has not been shown to hold, and so fails too.
    pub fn has_regressed(&self, percent: f64) -> bool {
        let has_risen =
            |before| self.after.is_none_or(|after| after * 100.0 > before * (100.0 + percent));
        self.is_checked && self.before.is_some_and(has_risen)
    }
}

/// The times, stalls and energy of two runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The whole run's first, then each kernel's, the transfers' and the boards'.
    pub figures: Vec<Figure>,
}

/// Adds up the figures of one name, as those of the ranks of a job.
#[derive(Default)]
struct Figures {
    all: Vec<Figure>,
    places: HashMap<String, usize>,
}

impl Figures {
    fn add(&mut self, profile: &Profile, side: fn(&mut Figure) -> &mut Option<f64>) {
        let mut add = |name: String, measure, is_checked, value: Option<f64>| {
            let Some(value) = value else { return };
            let place = *self.places.entry(name).or_insert_with_key(|name| {
                let (name, (before, after, ratio)) = (name.clone(), Default::default());
                self.all.push(Figure { name, measure, before, after, ratio, is_checked });
                self.all.len() - 1
            });
            *side(&mut self.all[place]).get_or_insert(0.0) += value;
        };
        let float = |nanos: Option<u64>| nanos.map(|nanos| nanos as f64);
        let (verdict, time) = (&profile.verdict, Measure::Nanoseconds);
        // A load takes seconds or nothing, by what the board held before.
        let working = verdict.wall_ns.map(|wall| wall - verdict.loading_ns.unwrap_or(0));
        add("wall time".into(), time, false, float(verdict.wall_ns));
        add("wall time without loading".into(), time, true, float(working));
        for (name, nanos, _) in verdict.parts() {
            add(name.into(), time, false, float(nanos));
        }
        for kernel in &profile.kernels {
            let named = |what| format!("kernel {}: {what}", kernel.name);
            // An autorun kernel's time is the time for which the design was loaded.
            let is_work = !kernel.autorun || kernel.counters.is_empty();
            add(named("time"), time, is_work, float(kernel.times.total_ns));
            let launches = kernel.counted_launches.filter(|_| !kernel.autorun);
            add(named("launches"), Measure::Count, false, float(launches));
            add(named("unfinished launches"), Measure::Count, true, Some(kernel.unfinished as f64));
            add(named("memory stalls"), time, false, float(kernel.stalls.memory_ns));
            add(named("channel stalls"), time, false, float(kernel.stalls.channel_ns));
            add(named("dataflow stalls"), time, false, float(kernel.stalls.dataflow_ns));
            add(named("energy"), Measure::Joules, false, kernel.joules);
        }
        for transfer in &profile.transfers {
            add(
                format!("transfers: {}", transfer.name),
                time,
                false,
                float(transfer.times.total_ns),
            );
        }
        // The boards' names hold their addresses, which differ from one machine to the next.
        let joules = profile.power.iter().map(|energy| energy.joules).sum::<Option<f64>>();
        add("energy".into(), Measure::Joules, true, joules.filter(|_| !profile.power.is_empty()));
    }
}

impl Comparison {
    /// It is an error if the runs have nothing in common that a regression could show in.
    pub fn of(before: &Profile, after: &Profile) -> Result<Self, ProfileError> {
        let mut figures = Figures::default();
        figures.add(before, |figure| &mut figure.before);
        figures.add(after, |figure| &mut figure.after);
        let mut figures = figures.all;
        figures.retain(|it| it.before > Some(0.0) || it.after > Some(0.0));
        for figure in &mut figures {
            let before = figure.before.filter(|&before| before > 0.0);
            figure.ratio = figure.after.zip(before).map(|(after, before)| after / before);
        }
        let is_shared = |it: &Figure| it.before.is_some() && it.after.is_some();
        let has_kernels = !before.kernels.is_empty() && !after.kernels.is_empty();
        let counts =
            |it: &&Figure| it.is_checked && (!has_kernels || it.name.starts_with("kernel "));
        if !figures.iter().filter(counts).any(is_shared) {
            let [before, after] = [before, after].map(|profile| match profile.kernels.len() {
                0 => "no kernel".into(),
                _ => words::list(profile.kernels.iter().map(|kernel| &kernel.name)),
            });
            return Err(ProfileError::NothingInCommon { before, after });
        }
        Ok(Self { figures })
    }

    /// The checked figures that have risen by more than `percent`, or that are missing.
    pub fn regressions(&self, percent: f64) -> impl Iterator<Item = &Figure> {
        self.figures.iter().filter(move |figure| figure.has_regressed(percent))
    }
}
