//! What a path leads to, whatever its spelling.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;

/// Linux's own limit.
const MOST_LINKS: usize = 40;

/// What follows the last dot of a file's name, in lower case. It is empty if there is no dot.
pub fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// `path`, or its twin with the ending in capitals if there is only that.
pub fn in_either_case(path: PathBuf) -> PathBuf {
    let capitals = path.with_extension(ending(&path).to_ascii_uppercase());
    if path.symlink_metadata().is_err() && capitals.exists() { capitals } else { path }
}

/// Where a path's symbolic links end.
pub enum Place {
    /// A name in a folder. There need be no such file yet.
    Named(PathBuf),
    /// A file that this process has open, as with `/dev/stdout` or `/dev/fd/3`.
    Descriptor(u32),
}

impl Place {
    pub fn of(path: &Path) -> io::Result<Self> {
        let descriptors = fs::canonicalize("/proc/self/fd").ok();
        let mut path = std::path::absolute(path)?;
        for _ in 0..MOST_LINKS {
            let (folder, name) =
                path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
            let folder = folder.canonicalize()?;
            let number = name.to_str().and_then(|name| name.parse().ok());
            match (number.filter(|_| descriptors.as_ref() == Some(&folder)), path.read_link()) {
                (Some(number), _) => return Ok(Self::Descriptor(number)),
                (None, Ok(target)) => path = folder.join(target),
                (None, Err(_)) => return Ok(Self::Named(folder.join(name))),
            }
        }
        Err(Errno::ELOOP.into())
    }
}

pub fn duplicate(standard_stream: impl AsFd) -> io::Result<File> {
    standard_stream.as_fd().try_clone_to_owned().map(File::from)
}

/// What all the names of one file share: its links of both kinds, and `/dev/fd`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileId(Identity);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Identity {
    Inode(u64, u64),
    Absent(PathBuf),
}

impl FileId {
    /// That of a path, also if there is no such file yet. A device such as `/dev/null` or a
    /// terminal has none, since it holds nothing to lose.
    pub fn of(path: impl AsRef<Path>) -> Option<Self> {
        match (path.as_ref().metadata(), Place::of(path.as_ref())) {
            (Ok(file), _) => Self::of_open(&file),
            (_, Ok(Place::Named(path))) => Some(Self(Identity::Absent(path))),
            _ => None,
        }
    }

    pub fn of_open(file: &Metadata) -> Option<Self> {
        // A socket may serve as both standard input and standard output.
        let holds_data = !file.file_type().is_char_device() && !file.file_type().is_socket();
        holds_data.then(|| Self(Identity::Inode(file.dev(), file.ino())))
    }
}

/// An open file that is not to change while it is read.
pub struct Unchanged {
    pub file: File,
    pub opened: Metadata,
}

impl Unchanged {
    pub fn new(file: File) -> io::Result<Self> {
        Ok(Self { opened: file.metadata()?, file })
    }

    /// A new file under the same name is no change, as this one is still whole.
    pub fn check(&self) -> io::Result<()> {
        let stamp = |file: &Metadata| (file.len(), file.mtime(), file.mtime_nsec());
        match self.opened.is_file() && stamp(&self.file.metadata()?) != stamp(&self.opened) {
            true => Err(io::Error::other("it changed while it was being read")),
            false => Ok(()),
        }
    }
}

/// Makes a folder for code that will run, and so refuses one that another user could write.
pub fn private_folder(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let (facts, own) = (folder.symlink_metadata()?, tempfile::tempfile_in(folder)?.metadata()?);
    match facts.uid() == own.uid() && facts.mode() & 0o022 == 0 {
        true => Ok(()),
        false => Err(io::Error::other(format!("{} is open to others", folder.display()))),
    }
}
