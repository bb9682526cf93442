//! An open device.

use std::ops::Deref;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;
use std::{env, fmt, ptr};

use fpgart_base::background::Ticker;
use fpgart_opencl::Context;
use parking_lot::Mutex;

use super::allocation::Usage;
use super::design::Resident;
use super::instruments::{self, Instruments};
use super::schedule::Scheduler;
use super::staging::Pool;
use super::storage::Storage;
use super::wait::Deadline;
use crate::driver::{self, Claim, Driver, Found, Quirks};
use crate::{DeviceInfo, Error, Result, Selector};

/// How long dropping a device waits for the work on it.
const CLOSING_PATIENCE: Duration = Duration::from_secs(2);

/// A device stays here while it has a handle or unfinished work.
static OPEN: Mutex<Vec<(Arc<State>, Weak<Handle>)>> = Mutex::new(Vec::new());

/// A card, an emulator or the fallback.
///
/// Clones, and later openings of the same device, share one context. It closes when the last
/// design, kernel and buffer on it is dropped.
#[derive(Clone)]
pub struct Device(pub(super) Arc<Handle>);

/// Closes the device when the last [`Device`] goes, unless that would hang.
pub(super) struct Handle(Arc<State>);

/// The fields are in the order in which a driver wants them released.
pub(super) struct State {
    _watchers: Vec<Ticker>,
    /// Logs long waits inside the driver.
    pub watchdog: OnceLock<Option<Ticker>>,
    #[cfg(feature = "async")]
    pub awaited: Arc<super::asynchronous::Awaited>,
    pub scheduler: Arc<Scheduler>,
    pub staging: Arc<Pool>,
    pub resident: Mutex<Option<Resident>>,
    pub context: Arc<Context>,
    _claim: Claim,
    found: &'static Found,
    pub info: DeviceInfo,
    pub quirks: Quirks,
    pub usage: Arc<Usage>,
    /// The buffers that must leave the device when its design changes.
    pub banked: Mutex<Vec<Weak<Storage>>>,
    timeout: Mutex<Option<Duration>>,
}

impl Device {
    /// Opens the first device that the selector stands for and that can be opened.
    ///
    /// ```
    /// let device = fpgart::Device::open("fallback")?;
    /// let design = device.load("vadd")?;
    /// # Ok::<(), fpgart::Error>(())
    /// ```
    pub fn open(selector: impl Into<Selector>) -> Result<Self> {
        first_success(driver::candidates(selector.into())?.map(Self::open_found))
    }

    pub(super) fn open_found(found: &'static Found) -> Result<Self> {
        let mut open = OPEN.lock();
        let position = match open.iter().position(|(state, _)| ptr::eq(state.found, found)) {
            Some(position) => position,
            None => {
                open.push((Arc::new(State::open(found)?), Weak::new()));
                open.len() - 1
            }
        };
        let (state, shared) = &mut open[position];
        let handle = shared.upgrade().unwrap_or_else(|| Arc::new(Handle(state.clone())));
        *shared = Arc::downgrade(&handle);
        Ok(Self(handle))
    }

    /// What is known about it.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// Sets the deadline of every later wait on this device. The default is `FPGART_TIMEOUT`
    /// seconds, or none.
    pub fn set_timeout(&self, timeout: impl Into<Option<Duration>>) {
        *self.0.timeout.lock() = timeout.into();
    }

    /// The deadline of waits on this device.
    pub fn timeout(&self) -> Option<Duration> {
        *self.0.timeout.lock()
    }

    /// Waits for all launches and transfers, and reports a failure that no wait has reported yet.
    pub fn finish(&self) -> Result<()> {
        self.0.wait_until_idle(self.0.deadline())?;
        self.0.scheduler.lock().unreported.take().map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// The device time of all launches that have ended, or `None` if the driver left one untimed.
    pub fn kernel_time(&self) -> Option<Duration> {
        self.0.scheduler.poll().kernel_time
    }

    /// The bytes in its buffers, those that only unfinished launches still hold included.
    pub fn bytes_in_use(&self) -> u64 {
        drop(self.0.scheduler.poll());
        self.0.usage.total()
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.info())
    }
}

/// The first success, or else the one error, or else all of them.
pub(super) fn first_success<T>(attempts: impl Iterator<Item = Result<T>>) -> Result<T> {
    let mut errors = Vec::new();
    for attempt in attempts {
        match attempt {
            Ok(success) => {
                errors.iter().for_each(|error| log::info!("passed over: {error}"));
                return Ok(success);
            }
            Err(error) => errors.push(error),
        }
    }
    Err(match <[Error; 1]>::try_from(errors) {
        Ok([only]) => only,
        Err(errors) => Error::NoDeviceFits(errors),
    })
}

impl State {
    fn open(found: &'static Found) -> Result<Self> {
        let (context, claim, info) = found.open()?;
        let quirks = found.driver().quirks();
        let seconds = env::var("FPGART_TIMEOUT").ok().filter(|seconds| !seconds.is_empty());
        let timeout = seconds.and_then(|seconds| {
            let timeout = seconds
                .trim()
                .parse()
                .ok()
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            if timeout.is_none() {
                log::warn!("FPGART_TIMEOUT={seconds} is not a number of seconds");
            }
            timeout
        });
        let instruments = Instruments::new(context.device, &info);
        let scheduler = Arc::new(Scheduler::new(context.clone(), quirks, instruments));
        Ok(Self {
            watchdog: OnceLock::new(),
            _watchers: instruments::watch(&scheduler),
            #[cfg(feature = "async")]
            awaited: Arc::default(),
            scheduler,
            staging: Arc::default(),
            resident: Mutex::default(),
            context,
            _claim: claim,
            found,
            info,
            quirks,
            usage: Arc::default(),
            banked: Mutex::default(),
            timeout: Mutex::new(timeout),
        })
    }

    pub fn driver(&self) -> &'static dyn Driver {
        self.found.driver()
    }

    pub fn deadline(&self) -> Deadline {
        Deadline::after(*self.timeout.lock())
    }
}

impl Deref for Handle {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl Drop for Handle {
    /// Drivers block when a busy queue is released, so a busy device stays open.
    fn drop(&mut self) {
        match self.wait_until_idle(Deadline::after(Some(CLOSING_PATIENCE))) {
            Ok(()) => OPEN.lock().retain(|(state, handle)| {
                !Arc::ptr_eq(state, &self.0) || handle.strong_count() > 0
            }),
            Err(error) => log::warn!("{} stays open: {error}", self.info),
        }
    }
}
