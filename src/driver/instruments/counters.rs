//! Asking for the vendors' profilers, which must be done before their drivers start.

use std::env;
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::Duration;

use fpgart_report::ProfileError;
use parking_lot::Mutex;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

/// When Intel's counters are dumped. With any of these, the driver itself adds a row for each
/// kernel that ends, and XRT's profiler is on for the whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dumps {
    /// Only in [`Design::dump_counters`](crate::Design::dump_counters).
    OnDemand,
    /// The autorun kernels too, whenever a launch has ended.
    AfterEachLaunch,
    /// The running kernels and the autorun kernels, at this interval.
    Every(Duration),
}

/// Reads the values of `FPGART_PROFILE`: `demand`, `launch` or `1`, `250ms`, `2s`.
impl FromStr for Dumps {
    type Err = ProfileError;

    fn from_str(text: &str) -> Result<Self, ProfileError> {
        let word = text.trim().to_lowercase();
        let interval = |unit, seconds: f64| {
            let count: f64 = word.strip_suffix(unit)?.trim().parse().ok()?;
            Duration::try_from_secs_f64(count * seconds).ok().filter(|time| !time.is_zero())
        };
        match word.as_str() {
            "demand" => Ok(Self::OnDemand),
            "launch" | "1" | "on" | "true" => Ok(Self::AfterEachLaunch),
            _ => (interval("ms", 1e-3).or_else(|| interval("s", 1.0)).map(Self::Every))
                .ok_or_else(|| ProfileError::Setting { found: text.into() }),
        }
    }
}

impl Dumps {
    pub(crate) fn interval(self) -> Option<Duration> {
        let Self::Every(interval) = self else { return None };
        Some(interval.max(SHORTEST_INTERVAL))
    }
}

struct Request {
    dumps: Option<Dumps>,
    is_too_late: bool,
}

static REQUEST: Mutex<Request> = Mutex::new(Request { dumps: None, is_too_late: false });

static FROM_ENVIRONMENT: LazyLock<Option<Dumps>> = LazyLock::new(|| {
    let text = env::var_os("FPGART_PROFILE")?.to_string_lossy().into_owned();
    let is_off = ["", "0", "off", "false"].contains(&text.trim().to_lowercase().as_str());
    let parsed = (!is_off).then(|| text.parse())?;
    parsed.inspect_err(|error| log::warn!("FPGART_PROFILE is ignored: {error}")).ok()
});

/// Turns on the vendor's profiler. Call it before any device is listed or opened.
///
/// `FPGART_PROFILE` outranks it.
///
/// ```no_run
/// fpgart::profile::request_counters(fpgart::profile::Dumps::OnDemand)?;
/// let design = fpgart::load("pipeline")?;
/// println!("the counters are in {}", design.dump_counters()?.display());
/// # Ok::<(), fpgart::Error>(())
/// ```
pub fn request_counters(dumps: Dumps) -> Result<(), ProfileError> {
    let mut request = REQUEST.lock();
    if request.is_too_late {
        return Err(ProfileError::TooLate);
    }
    request.dumps = Some(dumps);
    Ok(())
}

pub(crate) fn requested() -> Option<Dumps> {
    FROM_ENVIRONMENT.or(REQUEST.lock().dumps)
}

/// Whether a driver that is about to start is to profile. If not, later requests are refused.
pub(crate) fn settle_request() -> bool {
    let is_in_environment = FROM_ENVIRONMENT.is_some();
    let mut request = REQUEST.lock();
    request.is_too_late = !is_in_environment && request.dumps.is_none();
    !request.is_too_late
}
