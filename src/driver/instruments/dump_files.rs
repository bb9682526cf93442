//! Each vendor's profiler truncates one file of a fixed name in the current folder. This keeps the
//! earlier profile of that name, and keeps apart the files of processes that share the folder.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, io, mem, thread};

use fpgart_base::background::{at_exit, is_forked_copy};
use fpgart_base::names::{numbered, rank, rename_to_new, set_aside, try_lock};
use fpgart_report::ProfileError;
use parking_lot::Mutex;

pub(super) const INTEL_DUMP: &str = "profile.mon";
/// The one file that XRT does not put into the folder that it is given.
const XRT_INDEX: &str = "xrt.run_summary";
/// How long to wait for another process's driver to open its files.
const TURN_PATIENCE: Duration = Duration::from_secs(10);

/// An empty file that waits for the driver under the name that the driver will open.
struct Guarded {
    path: PathBuf,
    file: File,
    earlier: Option<PathBuf>,
}

static GUARDED: Mutex<Vec<Guarded>> = Mutex::new(Vec::new());
/// The folder that XRT has been told to write into.
static XRT_HOME: Mutex<Option<PathBuf>> = Mutex::new(None);
/// A lock on the folder. Once a driver has its files open, the next process may rename them.
static TURN: Mutex<Option<File>> = Mutex::new(None);

pub(super) fn guard_intel() -> Result<(), ProfileError> {
    guard(INTEL_DUMP).map(drop)
}

/// Returns the name of a new folder, in the current one, for XRT's files.
pub(super) fn guard_xrt() -> Result<PathBuf, ProfileError> {
    let name = rank().map_or("xrt-profile".into(), |rank| format!("xrt-profile-rank{rank}"));
    let path = guard(XRT_INDEX)?.join(name);
    let (home, ()) = numbered(&path, |path| fs::create_dir(path))
        .map_err(|cause| ProfileError::Write { path, cause })?;
    let name = home.file_name().unwrap_or_default().into();
    *XRT_HOME.lock() = Some(home);
    Ok(name)
}

/// Returns the current folder.
fn guard(name: &str) -> Result<PathBuf, ProfileError> {
    let folder =
        env::current_dir().map_err(|cause| ProfileError::Write { path: ".".into(), cause })?;
    wait_for_turn(&folder);
    // Handlers run last to first, so this one follows those of the driver that is loaded next.
    at_exit(collect);
    let path = folder.join(name);
    let guarded = Guarded::new(&path).map_err(|cause| ProfileError::Write { path, cause })?;
    GUARDED.lock().push(guarded);
    Ok(folder)
}

fn wait_for_turn(folder: &Path) {
    let (mut turn, start) = (TURN.lock(), Instant::now());
    if turn.is_none()
        && let Ok(folder) = File::open(folder)
    {
        while !try_lock(&folder) && start.elapsed() < TURN_PATIENCE {
            thread::sleep(Duration::from_millis(10));
        }
        *turn = Some(folder);
    }
}

/// To be called once a context is open.
pub fn let_others_start() {
    *TURN.lock() = None;
}

pub(super) fn path_of(name: &str) -> PathBuf {
    let guarded = GUARDED.lock();
    guarded.iter().find(|file| file.path.ends_with(name)).map_or(name.into(), Guarded::path_now)
}

impl Guarded {
    fn new(path: &Path) -> io::Result<Self> {
        let earlier = path.symlink_metadata().is_ok().then(|| set_aside(path)).transpose()?;
        Ok(Self { path: path.into(), file: File::create_new(path)?, earlier })
    }

    /// A later process may have set it aside.
    fn path_now(&self) -> PathBuf {
        let link = fs::read_link(format!("/proc/self/fd/{}", self.file.as_raw_fd()));
        link.ok().filter(|path| path.exists()).unwrap_or_else(|| self.path.clone())
    }

    fn is_empty(&self) -> bool {
        self.path_now().metadata().is_ok_and(|file| file.len() == 0)
    }
}

/// Moves XRT's index to its other files, removes what no driver has written to, and gives the
/// names that are free again back to their earlier files.
pub(crate) extern "C" fn collect() {
    if is_forked_copy() {
        return;
    }
    let guarded = mem::take(&mut *GUARDED.lock());
    let Some(folder) = guarded.first().and_then(|first| first.path.parent()) else { return };
    wait_for_turn(folder);
    let home = XRT_HOME.lock().take();
    for file in &guarded {
        if file.is_empty() {
            let _ = fs::remove_file(file.path_now());
        } else if file.path.ends_with(INTEL_DUMP) {
            log::info!("the counters are in {}", file.path_now().display());
        } else if let Some(home) = &home
            && let Err(cause) = move_index(&file.path_now(), home)
        {
            log::warn!("{XRT_INDEX} stays in {}: {cause}", folder.display());
        }
    }
    if let Some(home) = home.filter(|home| fs::remove_dir(home).is_err()) {
        log::info!("XRT's profile is in {}", home.display());
    }
    for Guarded { path, earlier, .. } in &guarded {
        let _ = earlier.as_ref().map(|earlier| rename_to_new(earlier, path));
    }
    let_others_start();
}

/// The index names its files by their paths from its own folder.
fn move_index(index: &Path, home: &Path) -> io::Result<()> {
    let name = home.file_name().unwrap_or_default().to_string_lossy();
    let text = fs::read_to_string(index)?;
    // JSON may put a backslash before a slash.
    let text = text.replace(&format!("{name}\\/"), "").replace(&format!("{name}/"), "");
    fs::write(home.join(XRT_INDEX), text)?;
    fs::remove_file(index)
}
