//! Taking a file's name without losing what had it before.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc;

/// `run.json` with the tag `rank3` is `run.rank3.json`.
pub fn tagged(path: &Path, tag: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".{tag}"));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

/// This process's rank under MPI or Slurm.
pub fn rank() -> Option<u32> {
    let names = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];
    names.iter().find_map(|name| std::env::var(name).ok()?.trim().parse().ok())
}

/// Calls `create` with `path` numbered 1, 2 and so on, until it finds the name free.
pub fn numbered<T>(
    path: &Path,
    create: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<(PathBuf, T)> {
    let mut number = 0_u64;
    loop {
        number += 1;
        let candidate = tagged(path, &number.to_string());
        match create(&candidate) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => return Ok((candidate, outcome?)),
        }
    }
}

/// A rename that replaces nothing, also on network file systems, which lack the flag for it.
pub fn rename_to_new(from: &Path, to: &Path) -> io::Result<()> {
    File::create_new(to)?;
    fs::rename(from, to).inspect_err(|_| drop(fs::remove_file(to)))
}

/// Renames a file to the first free numbered name, and returns that.
pub fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let (kept, ()) = numbered(path, |to| rename_to_new(path, to))?;
    log::info!("the earlier {} is now {}", path.display(), kept.display());
    Ok(kept)
}

/// Locks a file until it is closed. False only if another holds it: not every file system has locks.
pub fn try_lock(file: &File) -> bool {
    // SAFETY: the descriptor is open.
    let status = unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) };
    Errno::result(status) != Err(Errno::EWOULDBLOCK)
}
