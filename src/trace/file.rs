//! A trace file of this process's own, which is whole JSON after every write.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{io, process};

use fpgart_base::names::{numbered, rank, set_aside, tagged, try_lock};
use nix::libc::O_NONBLOCK;
use nix::sys::resource::{Resource, getrlimit};

use super::format::MAGIC;

/// The next write starts on top of it.
const CLOSING: &[u8] = b"\n]\n";

pub(super) struct TraceFile {
    pub path: PathBuf,
    file: File,
    /// Without the closing.
    length: u64,
    /// Writing past this would end the process with SIGXFSZ.
    size_limit: u64,
}

impl TraceFile {
    pub fn create(wanted: &Path, header: &str) -> io::Result<Self> {
        let mut path = if wanted.is_dir() { wanted.join("trace.json") } else { wanted.into() };
        if let Some(rank) = rank().filter(|_| path.is_file() || !path.exists()) {
            path = tagged(&path, &format!("rank{rank}"));
        }
        let (path, file) = match take(&path)? {
            Some(file) => (path, file),
            None => beside(&path)?,
        };
        let size_limit = getrlimit(Resource::RLIMIT_FSIZE).map_or(u64::MAX, |limits| limits.0 as _);
        let mut trace = Self { path, file, length: 0, size_limit };
        trace.append(&mut header.into())?;
        Ok(trace)
    }

    /// After a failure the file is as it was before.
    pub fn append(&mut self, events: &mut Vec<u8>) -> io::Result<()> {
        let length = self.length + events.len() as u64;
        if length == self.length {
            return Ok(());
        }
        events.extend(CLOSING);
        if length + CLOSING.len() as u64 > self.size_limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.file.write_all_at(events, self.length).inspect_err(|_| {
            let _ = self.file.set_len(self.length);
            if self.length > 0 {
                let _ = self.file.write_all_at(CLOSING, self.length);
            }
        })?;
        self.length = length;
        Ok(())
    }
}

/// Sets an earlier trace aside. `None` if a running process has the name, or a file of another kind.
fn take(path: &Path) -> io::Result<Option<File>> {
    // With that flag, a FIFO gives an error where it would block.
    let mut options = File::options();
    let file = options.read(true).write(true).create(true).custom_flags(O_NONBLOCK).open(path)?;
    if !file.metadata()?.is_file() {
        return Ok(Some(file));
    }
    let is_locked = try_lock(&file);
    let opened = file.metadata()?;
    if !is_locked || !fs::metadata(path).is_ok_and(|named| named.ino() == opened.ino()) {
        return Ok(None);
    }
    if opened.len() == 0 {
        return Ok(Some(file));
    }
    let mut start = [0; MAGIC.len()];
    if file.read_exact_at(&mut start, 0).is_err() || start != MAGIC.as_bytes() {
        log::warn!("{} is not a trace, so the timeline goes into a file beside it", path.display());
        return Ok(None);
    }
    set_aside(path)?;
    take(path)
}

fn beside(path: &Path) -> io::Result<(PathBuf, File)> {
    let own = tagged(path, &format!("pid{}", process::id()));
    match File::create_new(&own) {
        Ok(file) => Ok((own, file)),
        Err(_) => numbered(&own, |path| File::create_new(path)),
    }
}
