//! Writing a file so that a reader, a crash or a signal never meets half of it.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::unistd::{AccessFlags, access, linkat};

use crate::paths::{FileId, Place, duplicate};

const LARGE_WRITE: usize = 1 << 20;
const ENDING_SIGNALS: [Signal; 4] =
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];

/// Where written bytes go.
pub enum Sink {
    /// A file with no name, which takes the place of `target` in [`Self::commit`].
    ///
    /// One that replaces a file must be on the disk first, or a power cut could lose both.
    Draft { file: File, target: PathBuf, replaces: bool },
    /// Standard output, or a file that is being written under its name.
    Open(File),
    /// A pipe or a device, which cannot be replaced. Opening a FIFO waits for its reader, so that
    /// is left until there is something to write.
    Unopened(PathBuf),
}

impl Sink {
    /// Nothing that is at `path` changes yet.
    pub fn new(path: &Path) -> io::Result<Self> {
        if is_stdout(path) {
            return duplicate(io::stdout()).map(Self::Open);
        }
        let earlier = match path.metadata() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            earlier => Some(earlier?),
        };
        let target = match (Place::of(path).map_err(no_folder)?, &earlier) {
            _ if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") => {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            (Place::Named(target), None) => target,
            (Place::Named(target), Some(earlier)) if earlier.is_file() => target,
            _ => return path.metadata().map(|_| Self::Unopened(path.into())),
        };
        // A rename would ask only the folder, and `access` lets root write anything.
        let is_denied = || access(&target, AccessFlags::W_OK).is_err();
        let replaces = earlier.is_some();
        if earlier.is_some_and(|earlier| earlier.permissions().readonly() || is_denied()) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is read-only"));
        }
        Ok(Self::Draft { file: tempfile::tempfile_in(folder_of(&target))?, target, replaces })
    }

    pub fn file(&mut self) -> io::Result<&File> {
        match self {
            Self::Draft { file, .. } | Self::Open(file) => Ok(file),
            Self::Unopened(path) => {
                *self = Self::Open(File::options().append(true).open(path)?);
                self.file()
            }
        }
    }

    /// Gives a draft its name, once it is [flushed](Write::flush). Later writes still reach it.
    pub fn commit(&mut self) -> io::Result<()> {
        let Self::Draft { file, target, .. } = self else { return Ok(()) };
        // Only a named file can replace another, and a signal must not leave that name behind.
        let signals = SigSet::from_iter(ENDING_SIGNALS).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let named = replace(file, target);
        signals.thread_set_mask()?;
        *self = Self::Open(named?);
        Ok(())
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Self::Draft { file, replaces: true, .. } = self
            && bytes.len() >= LARGE_WRITE
        {
            // The disk starts on the earlier writes now, so that little is left to wait for.
            // SAFETY: the descriptor is open.
            unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
        }
        let mut file = self.file()?;
        loop {
            match file.write(bytes) {
                // Whoever gave us the pipe may have made it non-blocking.
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                    poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE)?
                }
                outcome => return outcome,
            };
        }
    }

    /// Readies a draft for its commit. A FIFO that got no bytes is opened, so that its reader ends.
    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Draft { file, replaces: true, .. } => file.sync_data(),
            _ => self.file().map(drop),
        }
    }
}

pub fn is_stdout(path: &Path) -> bool {
    let stdout = || FileId::of_open(&duplicate(io::stdout()).ok()?.metadata().ok()?);
    matches!(Place::of(path), Ok(Place::Descriptor(1)))
        || FileId::of(path).is_some_and(|file| Some(file) == stdout())
}

fn no_folder(cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("there is no place for the file: {cause}"))
}

fn folder_of(target: &Path) -> &Path {
    target.parent().unwrap_or(Path::new("/"))
}

fn replace(draft: &mut File, target: &Path) -> io::Result<File> {
    let (folder, unnamed) = (folder_of(target), format!("/proc/self/fd/{}", draft.as_raw_fd()));
    // The umask and the folder's rules narrow these, as they do for any new file.
    let mut builder = tempfile::Builder::new();
    let mut named = builder.permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    let model = target.metadata().or_else(|_| named.as_file().metadata())?;
    // Only root may give a file away, and some file systems have neither owners nor modes.
    let adopt = |file: &File| {
        let _ = fchown(file, None, Some(model.gid()));
        let _ = fchown(file, Some(model.uid()), None);
        let _ = file.set_permissions(model.permissions());
    };
    adopt(draft);
    let linked = builder.make_in(folder, |name| {
        linkat(AT_FDCWD, &*unnamed, AT_FDCWD, name, AtFlags::AT_SYMLINK_FOLLOW)?;
        draft.try_clone()
    });
    match linked {
        Ok(linked) => named = linked,
        // NFS and FAT cannot give a name to a file that has none.
        Err(_) => {
            adopt(named.as_file());
            draft.rewind()?;
            io::copy(draft, named.as_file_mut())?;
            named.as_file().sync_data()?;
        }
    }
    Ok(named.persist(target)?)
}

pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut writer = BufWriter::new(Sink::new(path)?);
    fill(&mut writer)?;
    writer.flush()?;
    writer.get_mut().commit()
}
