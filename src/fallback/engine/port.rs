//! The host's end of an I/O channel or a host pipe.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Weak;

use nix::libc::O_NONBLOCK;
use parking_lot::{Condvar, Mutex};

use super::Mailbox;

/// How much a port that is a file reads or writes at once.
const FILE_CHUNK: usize = 1 << 16;

/// Bytes on their way into a design, or out of it.
pub(crate) struct Backlog {
    pub state: Mutex<State>,
    pub changed: Condvar,
    /// A kernel that writes stalls at this many bytes.
    pub capacity: usize,
    pub mailbox: Mutex<Weak<Mailbox>>,
}

#[derive(Default)]
pub(crate) struct State {
    pub bytes: VecDeque<u8>,
    path: Option<PathBuf>,
    file: Option<File>,
}

impl Backlog {
    pub fn new(capacity: usize, mailbox: Weak<Mailbox>) -> Self {
        Self { state: Mutex::default(), changed: Condvar::new(), capacity, mailbox: mailbox.into() }
    }

    /// Has the scheduler look at it again.
    pub fn touch(&self) {
        self.mailbox.lock().upgrade().inspect(|mailbox| mailbox.ring());
    }

    /// The file is opened when a kernel first needs it.
    pub fn attach(&self, path: &Path) {
        let mut state = self.state.lock();
        (state.path, state.file) = (Some(path.into()), None);
    }
}

impl State {
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Whether more may come though the host does nothing.
    pub fn is_fifo(&self) -> bool {
        self.path()
            .and_then(|path| path.metadata().ok())
            .is_some_and(|file| file.file_type().is_fifo())
    }

    /// Reads on, if there is a file. It may appear or grow later.
    pub fn refill(&mut self, wanted: usize) -> Result<(), String> {
        let Some(path) = self.path.as_ref().filter(|_| self.bytes.len() < wanted) else {
            return Ok(());
        };
        if self.file.is_none() {
            match File::options().read(true).custom_flags(O_NONBLOCK).open(path) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
                file => self.file = Some(file.map_err(|cause| failure("read", path, cause))?),
            }
        }
        let Some(file) = &mut self.file else { return Ok(()) };
        match io::copy(&mut file.take(wanted.max(FILE_CHUNK) as u64), &mut self.bytes) {
            Err(cause) if cause.kind() != io::ErrorKind::WouldBlock => {
                Err(failure("read", path, cause))
            }
            _ => Ok(()),
        }
    }

    /// Writes on, if there is a file. Unless `all` is set, it waits for a whole chunk.
    pub fn spill(&mut self, all: bool) -> Result<(), String> {
        let is_due = self.bytes.len() >= if all { 1 } else { FILE_CHUNK };
        let Some(path) = self.path.as_ref().filter(|_| is_due) else { return Ok(()) };
        if self.file.is_none() {
            // A FIFO that is opened for both does not wait for its reader.
            let mut options = File::options();
            options.read(true).write(true).create(true).truncate(true).custom_flags(O_NONBLOCK);
            self.file = Some(options.open(path).map_err(|cause| failure("write", path, cause))?);
        }
        while let Some(file) = self.file.as_mut().filter(|_| !self.bytes.is_empty()) {
            match file.write(self.bytes.as_slices().0) {
                Ok(count) => drop(self.bytes.drain(..count)),
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => break,
                Err(cause) => return Err(failure("write", path, cause)),
            }
        }
        Ok(())
    }
}

fn failure(verb: &str, path: &Path, cause: io::Error) -> String {
    format!("cannot {verb} the port's file {}: {cause}", path.display())
}
