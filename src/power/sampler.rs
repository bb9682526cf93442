//! Reading a sensor in the background. No samples are kept, only each open region's sums.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use fpgart_base::background::Ticker;
use fpgart_base::energy::Integral;
use parking_lot::Mutex;

use super::{Energy, PowerError, Reading, Sensor};

pub(super) const SHORTEST_PERIOD: Duration = Duration::from_millis(20);
const LONGEST_PERIOD: Duration = Duration::from_millis(100);

/// Is given every sample, with its time.
type Curve = Box<dyn Fn(Instant, &Reading) + Send + Sync>;

struct Shared {
    sensor: Sensor,
    curve: Option<Curve>,
    origin: Instant,
    regions: Mutex<Vec<Weak<Mutex<Integral>>>>,
}

impl Shared {
    fn take_sample(&self) -> Result<(), PowerError> {
        // Held while reading, which keeps the samples in order of time.
        let mut regions = self.regions.lock();
        regions.retain(|region| region.strong_count() > 0);
        if regions.is_empty() && self.curve.is_none() {
            return Ok(());
        }
        let (reading, now) = (self.sensor.read()?, Instant::now());
        for region in regions.iter().filter_map(Weak::upgrade) {
            let mut region = region.lock();
            region.add((now - self.origin).as_secs_f64(), reading.watts);
            region.add_temperature(reading.celsius);
        }
        self.curve.iter().for_each(|curve| curve(now, &reading));
        Ok(())
    }
}

/// Reads a sensor on a thread of its own until it is dropped.
pub struct Sampler {
    _ticker: Ticker,
    shared: Arc<Shared>,
}

impl Sampler {
    pub(crate) fn start(sensor: Sensor, curve: Option<Curve>) -> Result<Self, PowerError> {
        let period = (sensor.resolution / 2).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        let shared =
            Arc::new(Shared { sensor, curve, origin: Instant::now(), regions: Mutex::default() });
        let for_thread = shared.clone();
        let sample =
            move || for_thread.take_sample().unwrap_or_else(|error| log::debug!("{error}"));
        sample();
        let ticker = Ticker::start("fpgart-power", period, move |_| sample());
        Ok(Self { _ticker: ticker.map_err(PowerError::Thread)?, shared })
    }

    /// The sensor that it reads.
    pub fn sensor(&self) -> &Sensor {
        &self.shared.sensor
    }

    /// Starts a measurement. Regions may overlap, and may last for any time.
    pub fn region(&self) -> Region<'_> {
        let integral = Arc::default();
        self.shared.regions.lock().push(Arc::downgrade(&integral));
        // A sensor that keeps failing is reported at the end.
        let _ = self.shared.take_sample();
        Region { shared: &self.shared, integral, start: Instant::now() }
    }

    /// The energy of `work`, such as a launch and the wait for it, beside its result.
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> (T, Result<Energy, PowerError>) {
        let region = self.region();
        (work(), region.end())
    }
}

/// A stretch of time whose energy is being measured.
#[must_use = "`end` gives the energy"]
pub struct Region<'a> {
    shared: &'a Shared,
    integral: Arc<Mutex<Integral>>,
    start: Instant,
}

impl Region<'_> {
    /// Failed readings are bridged, as long as the good ones span half of the region.
    pub fn end(self) -> Result<Energy, PowerError> {
        let (seconds, sensor) = (self.start.elapsed().as_secs_f64(), &self.shared.sensor);
        let last = self.shared.take_sample();
        let integral = self.integral.lock();
        let resolution = sensor.resolution.as_secs_f64();
        let energy =
            integral.energy(sensor.to_string(), sensor.source.clone(), seconds, resolution);
        let energy = energy.filter(|_| integral.covered() >= seconds / 2.0);
        energy.ok_or_else(|| {
            last.err().unwrap_or_else(|| sensor.unreadable("most of its readings failed".into()))
        })
    }
}
