//! The drivers on this machine and their devices. Each driver is loaded when it is first wanted.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use cl_sys::{CL_PLATFORM_NAME, CL_PLATFORM_VERSION};
use fpgart_base::order;
use fpgart_bitstream::{Board, Vendor};
use fpgart_opencl::{
    self as opencl, CallError, Context, DRIVER_STACK_BYTES, DeviceId, Trial, board_thread,
};
use parking_lot::{Condvar, Mutex};
use serde::Serialize;

use super::{Claim, DeviceInfo, DeviceKind, Driver, Family, intel, variable, xilinx};
use crate::{Error, Result};

pub(super) const NOT_STARTED: &str = "is not started";
const DEFAULT_START_SECONDS: f64 = 30.0;
/// A listing in another process holds a board for a moment.
const CLAIM_PATIENCE: Duration = Duration::from_secs(1);

pub(super) static DRIVERS: LazyLock<Vec<DriverLibrary>> = LazyLock::new(registered);
static SKIPS_TRIAL: AtomicBool = AtomicBool::new(false);

/// A driver that is registered but gives no devices.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DriverProblem {
    /// The driver's library.
    pub library: PathBuf,
    /// The `.icd` file or the variable that names it.
    pub registered_by: String,
    /// What happens.
    pub symptom: String,
    /// What in the environment causes it, and the cure, where that is known.
    pub cause: Option<String>,
}

impl fmt::Display for DriverProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = self.cause.as_ref().unwrap_or(&self.symptom);
        let verb = if self.cause.is_some() { "cannot start: " } else { "" };
        write!(f, "{} (from {}) {verb}{why}", self.library.display(), self.registered_by)
    }
}

/// Every device on this machine.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The devices. A position here is the index that a [`Selector`](super::Selector) takes.
    pub devices: Vec<DeviceInfo>,
    /// The drivers that had to be left out.
    pub problems: Vec<DriverProblem>,
    /// The folder or file in which drivers are registered.
    pub registry: PathBuf,
}

/// Loads every driver and lists its devices. An Intel board that is in use is not opened.
pub fn devices() -> Listing {
    Listing {
        devices: all_found().map(Found::info).collect(),
        problems: problems(),
        registry: opencl::icd_folder(),
    }
}

pub(super) fn all_found() -> impl Iterator<Item = &'static Found> {
    DRIVERS.iter().flat_map(DriverLibrary::devices)
}

/// The problems of the drivers that have been tried.
pub(super) fn problems() -> Vec<DriverProblem> {
    DRIVERS.iter().filter_map(DriverLibrary::known_problem).collect()
}

/// Has drivers loaded with no trial in a forked child, as `FPGART_DRIVER_TRIAL=0` does.
///
/// It is for a host that must not fork, or for which a fork is slow. A driver that aborts, exits or
/// hangs then does so to the host. It has no effect on drivers that are loaded already.
///
/// ```
/// fpgart::skip_driver_trial();
/// let design = fpgart::load("vadd")?;
/// # Ok::<(), fpgart::Error>(())
/// ```
pub fn skip_driver_trial() {
    SKIPS_TRIAL.store(true, Ordering::Relaxed);
}

fn skips_trial() -> bool {
    SKIPS_TRIAL.load(Ordering::Relaxed)
        || variable("FPGART_DRIVER_TRIAL").is_some_and(|value| value.trim() == "0")
}

/// How long a driver may take to start.
pub(super) fn start_patience() -> Duration {
    let seconds = variable("FPGART_DRIVER_TIMEOUT").and_then(|seconds| seconds.parse().ok());
    Duration::try_from_secs_f64(seconds.unwrap_or(DEFAULT_START_SECONDS)).unwrap_or(Duration::MAX)
}

pub(super) struct DriverLibrary {
    pub library: PathBuf,
    registered_by: String,
    /// What its file name suggests.
    pub family: Option<Family>,
    loaded: OnceLock<Result<Vec<Found>, DriverProblem>>,
}

fn registered() -> Vec<DriverLibrary> {
    let mut drivers: Vec<DriverLibrary> = Vec::new();
    let found = |(library, by): (PathBuf, &str)| (Ok(library), by.to_owned());
    let in_sdk = || {
        let is_board = |(library, _): &(Result<PathBuf, String>, _)| {
            library.as_ref().is_ok_and(|library| library.to_string_lossy().contains("libalteracl"))
        };
        intel::sdk::library().filter(|_| !opencl::registered_libraries().iter().any(is_board))
    };
    let (under_root, in_system) = (xilinx::library_under_root(), xilinx::library_in_system());
    let unregistered = [in_sdk(), in_system].into_iter().flatten().map(found);
    let identity = |library: &Path| library.canonicalize().unwrap_or_else(|_| library.into());
    for (library, registered_by) in
        under_root.map(found).into_iter().chain(opencl::registered_libraries()).chain(unregistered)
    {
        let Ok(library) = library.inspect_err(|why| log::warn!("{registered_by} {why}")) else {
            continue;
        };
        let family = Family::of_library(&library.file_name().unwrap_or_default().to_string_lossy());
        // Two copies of XRT in one process share their symbols.
        let is_twin = |known: &DriverLibrary| {
            identity(&known.library) == identity(&library)
                || (family == Some(Family::Xrt) && known.family == family)
        };
        if !drivers.iter().any(is_twin) {
            drivers.push(DriverLibrary { library, registered_by, family, loaded: OnceLock::new() });
        }
    }
    drivers
}

impl DriverLibrary {
    pub fn devices(&'static self) -> &'static [Found] {
        let load = || self.load().map_err(|symptom| self.problem(symptom));
        self.loaded.get_or_init(load).as_deref().unwrap_or_default()
    }

    pub fn known_problem(&self) -> Option<DriverProblem> {
        self.loaded.get()?.as_ref().err().cloned()
    }

    fn load(&'static self) -> Result<Vec<Found>, String> {
        // A fork must not catch another driver half loaded.
        static LOADING: Mutex<()> = Mutex::new(());
        let _alone = LOADING.lock();
        super::instruments::prepare(self.family, &self.library);
        self.family.inspect(|family| family.driver().prepare());
        let describe = |found: &Found| {
            if !found.driver().quirks().opening_resets {
                found.describe();
            }
            Ok(())
        };
        // pocl returns its errors, and starting it twice would double a short run's time.
        let is_trusted = self.family == Some(Family::Pocl) || skips_trial();
        let mut found = match if is_trusted { Trial::Passed } else { self.probe(&describe) } {
            Trial::Passed => self.start()?,
            Trial::Inconclusive => self.start_with_deadline()?,
            Trial::Failed(symptom) => return Err(symptom),
        };
        // XRT's own order is that in which the kernel happened to find the cards.
        order::sort_by_key(&mut found, |one| {
            (one.family == Family::Xrt).then(|| one.info().board.pci_address)
        });
        Ok(found)
    }

    /// Loads the driver in a child process, and tries `visit` on each of its devices there.
    pub fn probe(&self, visit: &dyn Fn(&Found) -> Result<(), String>) -> Trial {
        opencl::probe(start_patience(), &|| self.list()?.iter().try_for_each(visit))
    }

    fn start(&self) -> Result<Vec<Found>, String> {
        match self.family {
            // 17.1 and 18.1 open every board as they start.
            Some(Family::IntelBoard) => board_thread::run(|| self.list()),
            _ => self.list(),
        }
    }

    /// In this process, a lock that another thread holds is only a delay. A driver that does hang
    /// costs one thread.
    fn start_with_deadline(&'static self) -> Result<Vec<Found>, String> {
        let shared = Arc::new((Mutex::new(None), Condvar::new()));
        let (answer, patience) = (shared.clone(), start_patience());
        let started = thread::Builder::new().stack_size(DRIVER_STACK_BYTES).spawn(move || {
            let found = self.start();
            *answer.0.lock() = Some(found);
            answer.1.notify_one();
        });
        if started.is_err() {
            return self.start();
        }
        let mut found = shared.0.lock();
        shared.1.wait_while_for(&mut found, |found| found.is_none(), patience);
        found.take().unwrap_or_else(|| Err(opencl::hangs(patience)))
    }

    pub fn problem(&self, symptom: String) -> DriverProblem {
        let cause = self.family.and_then(|family| family.driver().environment_fault());
        let cause = cause.filter(|_| !symptom.starts_with(opencl::DOES_NOT_LOAD));
        DriverProblem {
            library: self.library.clone(),
            registered_by: self.registered_by.clone(),
            symptom,
            cause,
        }
    }

    fn list(&self) -> Result<Vec<Found>, String> {
        if self.family == Some(Family::IntelBoard)
            && let Some(user) = intel::fabric_user()
        {
            return Err(format!("{NOT_STARTED}, as the board is in use by {user}"));
        }
        let linked =
            if self.family == Some(Family::IntelBoard) { intel::mmd::link() } else { Ok(()) };
        let found = self.list_platforms()?;
        let why_none = || linked.err().or_else(|| self.family?.driver().why_no_device());
        match found.is_empty().then(why_none).flatten() {
            Some(why) => Err(format!("offers no device: {why}")),
            None => Ok(found),
        }
    }

    fn list_platforms(&self) -> Result<Vec<Found>, String> {
        let mut found = Vec::new();
        for platform in opencl::load_platforms(&self.library)? {
            let name =
                platform.text(CL_PLATFORM_NAME).map_err(|error| format!("has no name: {error}"))?;
            let family = Family::of_platform(&name);
            #[cfg(feature = "fallback")]
            let platform = if family == Family::Pocl {
                super::pocl::with_fallback(platform)
            } else {
                platform
            };
            let mut board = Board::default();
            (board.vendor, board.platform_version) =
                (family.vendor(), platform.text(CL_PLATFORM_VERSION).ok());
            let known = DeviceInfo {
                board,
                platform: name,
                library: self.library.clone(),
                ..DeviceInfo::default()
            };
            let devices =
                platform.devices().map_err(|error| format!("lists no device: {error}"))?;
            let siblings = devices.len() - devices.len().min(1);
            let cards = (family == Family::IntelBoard && intel::mode() == DeviceKind::Fpga)
                .then(intel::mmd::card_names)
                // Old runtimes leave out the boards that they cannot open.
                .filter(|cards| cards.len() == devices.len())
                .unwrap_or_default();
            found.extend(devices.into_iter().enumerate().map(|(number, id)| Found {
                id,
                family,
                number,
                siblings,
                cards: cards.clone(),
                known: known.clone(),
                described: OnceLock::new(),
            }));
        }
        Ok(found)
    }
}

/// A device that has been seen but not opened.
#[derive(Debug)]
pub struct Found {
    pub(super) id: DeviceId,
    pub(super) family: Family,
    /// Its position on its platform, and the number of other devices there.
    number: usize,
    siblings: usize,
    /// The names of that platform's Intel boards, such as `acl0`, if their library gives them.
    cards: Vec<String>,
    /// What can be said without asking the device.
    known: DeviceInfo,
    described: OnceLock<DeviceInfo>,
}

impl Found {
    pub fn driver(&self) -> &'static dyn Driver {
        self.family.driver()
    }

    /// Whether it is the Intel board of this name. `None` if no board of its platform is.
    pub(super) fn is_card(&self, name: &str) -> Option<bool> {
        Some(self.cards.iter().position(|card| card.eq_ignore_ascii_case(name))? == self.number)
    }

    /// What an Intel board is called before it is opened.
    fn placeholder(&self) -> String {
        let card = self.cards.get(self.number).map_or(String::new(), |card| format!(" ({card})"));
        format!("Intel FPGA board {}{card}", self.number)
    }

    fn context(&self) -> Result<Arc<Context>, CallError> {
        match self.family {
            Family::IntelBoard => board_thread::run(|| Context::new(self.id)),
            _ => Context::new(self.id),
        }
    }

    /// Asks once: on an Intel board with no context open, each question opens it anew.
    fn describe(&self) -> &DeviceInfo {
        self.described.get_or_init(|| {
            let mut info = self.known.clone();
            info.query(self.id);
            if self.family == Family::Pocl && info.kind != DeviceKind::Cpu {
                info.board.vendor = Vendor::Other;
            }
            self.driver().describe(self.id, &mut info);
            if self.family == Family::IntelBoard && self.siblings == 0 && !info.emulated {
                info.board.pci_address = info.board.pci_address.or_else(intel::only_pci_address);
            }
            info
        })
    }

    pub fn info(&self) -> DeviceInfo {
        if self.described.get().is_some() || !self.driver().quirks().opening_resets {
            return self.describe().clone();
        }
        let mut unopened = self.known.clone();
        unopened.board.name = self.placeholder();
        unopened.board.pci_address =
            self.cards.get(self.number).and_then(|card| intel::pci_address(card));
        unopened.board.unopened = true;
        unopened.set_kind(intel::mode());
        match self.claim().and_then(|claim| intel::outside_user().map_or(Ok(claim), Err)) {
            Err(user) => DeviceInfo { in_use_by: Some(user), ..unopened },
            Ok(_claim) => match self.context() {
                Ok(_context) => self.describe().clone(),
                Err(error) => DeviceInfo { missing: Some(error.to_string()), ..unopened },
            },
        }
    }

    fn claim(&self) -> Result<Claim, String> {
        if !self.driver().quirks().opening_resets || intel::mode() != DeviceKind::Fpga {
            return Ok(Claim::default());
        }
        Claim::take(&format!("intel-board-{}", self.number))
    }

    /// For a host that opens the device itself.
    #[cfg(feature = "fallback")]
    pub fn claim_for_host(&self) -> Result<(DeviceId, Claim, DeviceInfo)> {
        if self.family != Family::IntelBoard {
            return Ok((self.id, Claim::default(), self.info()));
        }
        let (mut id, (_, claim, info)) = (self.id, self.open()?);
        id.platform.api = intel::host::over(id.platform.api);
        Ok((id, claim, info))
    }

    /// The claim must outlive the context.
    pub fn open(&self) -> Result<(Arc<Context>, Claim, DeviceInfo)> {
        // With several boards, the kernel's count of users does not say which one is busy.
        let is_watched = self.driver().quirks().opening_resets && self.siblings == 0;
        let start = Instant::now();
        let claim = loop {
            let outsider = || is_watched.then(intel::outside_user).flatten();
            match self.claim().and_then(|claim| outsider().map_or(Ok(claim), Err)) {
                Ok(claim) => break claim,
                Err(_) if start.elapsed() < CLAIM_PATIENCE => thread::sleep(CLAIM_PATIENCE / 20),
                Err(user) => {
                    return Err(Error::InUse { device: self.placeholder(), user });
                }
            }
        };
        let context = self.context().map_err(Error::during("open the device"))?;
        Ok((context, claim, self.describe().clone()))
    }
}
