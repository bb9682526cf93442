//! A board's power samples, in bounded memory.

use fpgart_base::energy::{Energy, Integral};

use crate::timeline::Curve;

const MOST_SAMPLES: usize = 1 << 16;
/// Energy is given only for a stretch of at least this many grains.
const GRAINS_IN_A_STRETCH: u64 = 4;

#[derive(Clone, Copy)]
struct Sample {
    at: u64,
    watts: f64,
    /// The energy since the first sample, which thinning out the others leaves exact.
    joules: f64,
}

impl Sample {
    fn joules_until(self, at: u64, watts: f64) -> f64 {
        self.joules + (at - self.at) as f64 / 1e9 * (self.watts + watts) / 2.0
    }
}

#[derive(Default)]
pub(super) struct Board {
    pub source: String,
    /// In seconds.
    pub resolution: f64,
    pub integral: Integral,
    samples: Vec<Sample>,
    /// Each stretch of this length has kept only its lowest and its highest sample.
    grain: u64,
}

impl Board {
    pub fn add(&mut self, at: u64, watts: f64) {
        let at = self.samples.last().map_or(at, |last| at.max(last.at));
        let joules = self.samples.last().map_or(0.0, |last| last.joules_until(at, watts));
        self.samples.push(Sample { at, watts, joules });
        self.integral.add(self.length() as f64 / 1e9, watts);
        if self.samples.len() > MOST_SAMPLES {
            self.thin();
        }
    }

    fn length(&self) -> u64 {
        self.samples.first().zip(self.samples.last()).map_or(0, |(first, last)| last.at - first.at)
    }

    fn thin(&mut self) {
        let grain = self.length() / (MOST_SAMPLES as u64 / 4) + 1;
        let [first, inner @ .., last] = &self.samples[..] else { return };
        let mut kept = vec![*first];
        for stretch in inner.chunk_by(|a, b| a.at / grain == b.at / grain) {
            let by_watts = |a: &&Sample, b: &&Sample| a.watts.total_cmp(&b.watts);
            let mut pair = [stretch.iter().min_by(by_watts), stretch.iter().max_by(by_watts)];
            pair.sort_by_key(|sample| sample.map(|sample| sample.at));
            kept.extend(pair.into_iter().flatten());
        }
        kept.push(*last);
        (self.samples, self.grain) = (kept, grain);
    }

    /// The energy from the first sample until then. The last sample holds for as long as the
    /// sensor's resolution.
    fn joules_until(&self, at: u64) -> Option<f64> {
        let next = self.samples.partition_point(|sample| sample.at <= at);
        let before = self.samples[next.checked_sub(1)?];
        let Some(after) = self.samples.get(next) else {
            let is_covered = (at - before.at) as f64 <= self.resolution * 1e9;
            return is_covered.then(|| before.joules_until(at, before.watts));
        };
        let share = (at - before.at) as f64 / (after.at - before.at) as f64;
        Some(match self.grain {
            0 => before.joules_until(at, before.watts + share * (after.watts - before.watts)),
            _ => before.joules + share * (after.joules - before.joules),
        })
    }

    /// `None` unless the samples cover the time, and can resolve it.
    pub fn joules(&self, start: u64, end: u64) -> Option<f64> {
        let shortest = self.grain.saturating_mul(GRAINS_IN_A_STRETCH);
        if end - start < shortest.max((self.resolution * 1e9) as u64) {
            return None;
        }
        Some(self.joules_until(end)? - self.joules_until(start)?)
    }

    /// `None` if there was no sample.
    pub fn energy(&self, board: &str) -> Option<Energy> {
        let seconds = self.length() as f64 / 1e9;
        self.integral.energy(board.into(), self.source.clone(), seconds, self.resolution)
    }

    pub fn curve(&self) -> Option<Curve> {
        let points: Vec<_> = self.samples.iter().map(|sample| (sample.at, sample.watts)).collect();
        (!points.is_empty()).then(|| Curve { source: self.source.clone(), points })
    }
}
