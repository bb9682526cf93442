//! Standard input and output, and other pipes, where a file is named.

use std::fs::{self, File};
use std::io;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fpgart::data::FileId;

const STDIN: &str = "/dev/stdin";

/// `-` stands for standard input.
pub fn input_path(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new(STDIN) } else { path }
}

/// `-` stands for standard output.
pub fn output_path(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new("/dev/stdout") } else { path }
}

/// The identity of a file whose bytes are gone once they are read.
pub fn pipe(path: &Path) -> Option<FileId> {
    let path = input_path(path);
    let is_fifo = path.metadata().is_ok_and(|file| file.file_type().is_fifo());
    FileId::of(path).filter(|_| is_fifo || path == Path::new(STDIN))
}

/// All the bytes of a pipe. `None` for any other file.
pub fn content_of_pipe(path: &Path) -> Result<Option<Vec<u8>>> {
    let content = pipe(path).map(|_| fs::read(input_path(path))).transpose();
    content.with_context(|| format!("cannot read {}", path.display()))
}

/// For readers that go to and fro: a pipe is copied into a file that ends with the process.
pub fn seekable(path: &Path) -> Result<PathBuf> {
    let copy = || {
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut File::open(input_path(path))?, &mut copy)?;
        io::Result::Ok(format!("/dev/fd/{}", copy.into_raw_fd()).into())
    };
    match pipe(path) {
        Some(_) => copy().with_context(|| format!("cannot read {}", path.display())),
        None => Ok(path.into()),
    }
}
