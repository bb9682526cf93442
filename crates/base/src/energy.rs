//! From samples of power to energy.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

/// What a board used over a stretch of time, its idle power included.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Energy {
    /// The board.
    pub board: String,
    /// The files or the call that the samples came from.
    pub source: String,
    /// The length of the stretch.
    pub seconds: f64,
    /// `None` if the stretch is shorter than the sensor can resolve.
    pub joules: Option<f64>,
    /// The mean power. With no `joules`, it may predate the stretch.
    pub watts: f64,
    /// The highest sample.
    pub peak_watts: f64,
    /// The highest temperature.
    pub peak_celsius: Option<f64>,
    /// The number of samples.
    pub samples: u64,
    /// The shortest stretch that the sensor can resolve.
    pub resolution_seconds: f64,
}

impl fmt::Display for Energy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default();
        let (length, Self { watts, peak_watts, .. }) = (time(self.seconds), self);
        match self.joules {
            Some(joules) => write!(
                f,
                "{joules:.2} J in {length:.2?}: {watts:.2} W on average, {peak_watts:.2} W at most"
            ),
            None => write!(
                f,
                "no energy figure: {length:.2?} is shorter than the {:?} that the sensor can resolve; it reads {watts:.2} W",
                time(self.resolution_seconds)
            ),
        }
    }
}

/// Sums the trapezoids under samples that come in order of time.
#[derive(Clone, Debug, Default)]
pub struct Integral {
    /// The latest sample: its time in seconds, and its watts.
    last: Option<(f64, f64)>,
    covered: f64,
    joules: f64,
    peak_watts: f64,
    peak_celsius: Option<f64>,
    samples: u64,
}

impl Integral {
    pub fn add(&mut self, at: f64, watts: f64) {
        if let Some((before, watts_before)) = self.last.replace((at, watts)) {
            let step = (at - before).max(0.0);
            self.covered += step;
            self.joules += step * (watts_before + watts) / 2.0;
        }
        self.peak_watts = self.peak_watts.max(watts);
        self.samples += 1;
    }

    pub fn add_temperature(&mut self, celsius: Option<f64>) {
        self.peak_celsius = self.peak_celsius.into_iter().chain(celsius).reduce(f64::max);
    }

    /// The time from the first sample to the last.
    pub fn covered(&self) -> f64 {
        self.covered
    }

    /// The mean power stands for all of `seconds`. `None` if there was no sample.
    pub fn energy(
        &self,
        board: String,
        source: String,
        seconds: f64,
        resolution_seconds: f64,
    ) -> Option<Energy> {
        let (_, latest) = self.last?;
        let watts = if self.covered > 0.0 { self.joules / self.covered } else { latest };
        let Self { peak_watts, peak_celsius, samples, .. } = *self;
        Some(Energy {
            board,
            source,
            seconds,
            joules: (seconds >= resolution_seconds).then_some(watts * seconds),
            watts,
            peak_watts,
            peak_celsius,
            samples,
            resolution_seconds,
        })
    }
}
