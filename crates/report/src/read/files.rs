//! Which files the user means, and what each is.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use fpgart_base::paths::ending;

use super::part::Source;
use super::{intel, rows, text, trace, xrt};
use crate::{ProfileError, words};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Dump(Source),
    XrtIndex,
    Source,
    SourcePackage,
    Design,
}

pub(super) struct Found {
    pub path: PathBuf,
    pub content: Content,
    /// False if it was only in a folder or an index. Such a file is passed over, with a note, if
    /// it is of no use.
    pub is_named: bool,
}

/// By content, and by name where the content has no mark. The inner error says why it is none.
fn recognise(path: &Path) -> Result<Result<Content, String>, ProfileError> {
    let start = text::start_of(path)?;
    let (start, extension) = (start.trim_start(), ending(path));
    let is_any = |extensions: &[&str]| extensions.contains(&&*extension);
    let is_design = ["\x7fELF", "xclbin", "PK\x03\x04"].iter().any(|it| start.starts_with(it));
    let is_pointer = start.starts_with("version https://git-lfs");
    let dump = || rows::find_in(start, |row| xrt::recognise(row).or_else(|| intel::recognise(row)));
    Ok(Ok(match start {
        _ if extension == "source" => Content::SourcePackage,
        _ if is_any(&["aocx", "aocr", "aoco", "xclbin", "awsxclbin", "fpgart"]) => Content::Design,
        _ if is_any(&["xlsx", "xls", "ods"]) => {
            return Ok(Err("it is a spreadsheet; save it as CSV".into()));
        }
        _ if is_pointer => return Ok(Err("it is a Git LFS pointer, and not the file".into())),
        _ if is_design => Content::Design,
        _ if is_any(&["cl", "h", "hpp", "cpp", "inc"]) => Content::Source,
        _ if start.starts_with('{') && start.contains("schema_version") => Content::XrtIndex,
        _ if start.starts_with('[') && start.contains(trace::HEADER) => {
            Content::Dump(Source::Trace)
        }
        _ if start.starts_with(['[', '{']) => {
            return Ok(Err("it is not a trace that fpgart wrote".into()));
        }
        "" if extension == "mon" => return Ok(Err(intel::EMPTY.into())),
        "" => {
            return Ok(Err(
                "it is empty, as XRT leaves it when the host does not exit normally".into()
            ));
        }
        _ if extension == "mon" => Content::Dump(Source::IntelDump),
        _ => {
            let first = start.split(['\r', '\n']).next().unwrap_or_default();
            let why = || {
                format!(
                    "it is no profile.mon, file of XRT's profiler, trace or bitstream: line 1 starts with {first:.24?}"
                )
            };
            return Ok(dump().map(Content::Dump).ok_or_else(why));
        }
    }))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, ProfileError> {
    let entries = folder.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(text::refused(folder))?;
    paths.sort();
    Ok(paths)
}

/// A host is an ELF file too, so a bitstream that nobody has named must have its usual ending.
fn is_bitstream(path: &Path) -> bool {
    ["aocx", "xclbin", "awsxclbin", "fpgart"].contains(&&*ending(path))
}

#[derive(Default)]
pub(super) struct Files {
    pub found: Vec<Found>,
    pub notes: Vec<String>,
    seen: HashSet<PathBuf>,
}

impl Files {
    /// A folder stands for the files in it, and XRT's index for those that it lists.
    pub fn gather(paths: &[PathBuf]) -> Result<Self, ProfileError> {
        let mut files = Self::default();
        // Files come first, so that one which is named and is also in a folder counts as named.
        let (folders, named): (Vec<_>, Vec<_>) = paths.iter().partition(|path| path.is_dir());
        let mut indices = Vec::new();
        for path in named {
            match recognise(path)?
                .map_err(|why| ProfileError::Unusable { path: path.into(), why })?
            {
                Content::XrtIndex => indices.push(path),
                content => files.add(path, content, true),
            }
        }
        for index in indices {
            for path in files.listed_in(index)? {
                files.offer(&path, true);
            }
            let folder = index.parent().filter(|folder| !folder.as_os_str().is_empty());
            let beside = entries(folder.unwrap_or(".".as_ref())).unwrap_or_default();
            for path in beside.iter().filter(|path| ending(path).ends_with("xclbin")) {
                files.add(path, Content::Design, false);
            }
        }
        for folder in folders {
            let mut others = entries(folder)?;
            others.retain(|path| !files.offer(path, ["csv", "mon"].contains(&&*ending(path))));
            let names = others.iter().filter_map(|path| path.file_name());
            let list = words::list(names.map(|name| name.to_string_lossy()));
            if !list.is_empty() {
                files.notes.push(format!("not used in {}: {list}", folder.display()));
            }
        }
        Ok(files)
    }

    fn add(&mut self, path: &Path, content: Content, is_named: bool) {
        if self.seen.insert(path.canonicalize().unwrap_or_else(|_| path.into())) {
            self.found.push(Found { path: path.into(), content, is_named });
        }
    }

    /// Those that exist. Each of the others gets a note.
    fn listed_in(&mut self, index: &Path) -> Result<Vec<PathBuf>, ProfileError> {
        let (there, missing): (Vec<_>, Vec<_>) =
            xrt::listed_files(index)?.into_iter().partition(|path| path.exists());
        let names = missing.iter().filter_map(|path| path.file_name());
        let list = words::list(names.map(|name| name.to_string_lossy()));
        if !missing.is_empty() {
            let verb = if missing.len() == 1 { "is" } else { "are" };
            self.notes
                .push(format!("{} lists {list}, which {verb} not beside it", index.display()));
        }
        Ok(there)
    }

    /// Takes a file that the user has not named, if it is of use. If it is not but `is_expected` to
    /// be, a note says why. Returns whether it has been dealt with in either way.
    fn offer(&mut self, path: &Path, is_expected: bool) -> bool {
        let refusal = match recognise(path) {
            Ok(Ok(Content::XrtIndex)) => match self.listed_in(path) {
                Ok(_) => return true,
                Err(error) => error,
            },
            Ok(Ok(Content::Design)) if !is_bitstream(path) => return false,
            // The sources that the counters point into are looked for beside the bitstream.
            Ok(Ok(Content::Source)) => return true,
            Ok(Ok(content)) => {
                self.add(path, content, false);
                return true;
            }
            Ok(Err(why)) => ProfileError::Unusable { path: path.into(), why },
            Err(error) => error,
        };
        self.notes.extend(is_expected.then(|| refusal.to_string()));
        is_expected
    }

    pub fn of(&self, wanted: Content) -> impl Iterator<Item = &Found> {
        self.found.iter().filter(move |file| file.content == wanted)
    }
}
