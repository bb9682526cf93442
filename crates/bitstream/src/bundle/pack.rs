//! Making a bundle, and taking one apart.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fpgart_base::atomic;
use fpgart_base::paths::{self, FileId};
use rawzip::extra_fields::ExtraFieldId;
use rawzip::{Header, ZipArchiveWriter};

use super::{Contents, MANIFEST_NAME, Manifest, PackedSource, VERSION, verify};
use crate::bytes::Bytes;
use crate::file::MAX_ENTRIES;
use crate::source::{self, BuildOptions, SourceError};
use crate::{Bitstream, Description, Format, ReadError};

/// Entries start on a multiple of this, so that a driver can read its structs in place.
const ALIGNMENT: u64 = 64;
/// The extra field that Android's tools pad entries with.
const PADDING_FIELD: u16 = 0xd935;
/// The fixed part of a local header, and of an extra field.
const HEADER_SIZES: u64 = 30 + 4;

/// Why a bundle cannot be made or taken apart.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BundleError {
    /// An input cannot be read.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// The source's headers cannot be gathered.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// An input cannot go in, or cannot go in beside the others.
    #[error("cannot pack {}: {why}", path.display())]
    Unsuitable {
        /// The input.
        path: PathBuf,
        /// The reason.
        why: String,
    },
    /// An output cannot be written.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The output.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
}

/// Gathers builds, and at most one source file with its headers, into a bundle.
///
/// ```no_run
/// # mod fpgart { pub use fpgart_bitstream as bitstream; }
/// use fpgart::bitstream::Packer;
///
/// Packer::new().file("vadd.u250.xclbin").file("vadd.aocx").file("vadd.cl").write("vadd.fpgart")?;
/// # Ok::<(), fpgart::bitstream::BundleError>(())
/// ```
#[derive(Debug, Default)]
pub struct Packer {
    files: Vec<PathBuf>,
    options: BuildOptions,
}

impl Packer {
    /// An empty bundle.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a bitstream, a driver's binary or the source.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.push(path.into());
        self
    }

    /// Adds a folder in which the source's headers are looked up.
    pub fn include(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.include_dirs.push(folder.into());
        self
    }

    /// Stores a macro that the source is built with.
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.options.defines.push((name.into(), value.to_string()));
        self
    }

    /// Writes the bundle. A reader sees the old file or the whole new one. It never replaces a
    /// bitstream or a source.
    pub fn write(&self, bundle: impl AsRef<Path>) -> Result<(), BundleError> {
        let bundle = bundle.as_ref();
        let mut manifest = Manifest { version: VERSION, builds: Vec::new(), source: None };
        let mut builds: Vec<Bitstream> = Vec::new();
        let mut inputs = BTreeMap::new();
        for path in &self.files {
            let design = Bitstream::open(path)?;
            let mut named = Vec::new();
            match design.description().format {
                Format::Source if manifest.source.is_some() => {
                    return Err(unsuitable(path, "a bundle holds one source, with its headers"));
                }
                Format::Source => manifest.source = Some(self.gather(&design, &mut named)?),
                _ => {
                    check_build(path, design.description(), &builds)?;
                    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                    manifest.builds.push(name.clone());
                    named.push((name, path.clone()));
                    builds.push(design);
                }
            }
            for (name, path) in named {
                if name == MANIFEST_NAME || inputs.contains_key(&name) {
                    return Err(unsuitable(&path, format!("another entry is called {name:?}")));
                } else if inputs.len() + 1 >= MAX_ENTRIES {
                    return Err(unsuitable(&path, format!("the limit is {MAX_ENTRIES} entries")));
                } else if FileId::of(bundle).is_some_and(|out| FileId::of(&path) == Some(out)) {
                    return Err(unsuitable(&path, "the bundle would overwrite it"));
                }
                let bytes = Bytes::open(&path).map_err(unreadable(&path))?;
                inputs.insert(name, (path, bytes));
            }
        }
        if let Ok(old) = Bitstream::open(bundle)
            && let format = old.description().format
            && !matches!(format, Format::Bundle | Format::Binary)
        {
            let cause = io::Error::new(io::ErrorKind::AlreadyExists, format!("it is {format}"));
            return Err(BundleError::Write { path: bundle.into(), cause });
        }
        let written = atomic::write(bundle, |file| {
            let mut zip = ZipArchiveWriter::new(file);
            store(&mut zip, MANIFEST_NAME, &Bytes::new(serde_json::to_vec_pretty(&manifest)?))?;
            inputs.iter().try_for_each(|(name, (_, bytes))| store(&mut zip, name, bytes))?;
            zip.finish().map(drop).map_err(io::Error::other)
        });
        written.or_else(|cause| {
            // An input that has changed is the likelier cause, and the one to name.
            inputs
                .values()
                .try_for_each(|(path, bytes)| bytes.check().map_err(unreadable(path)))?;
            Err(BundleError::Write { path: bundle.into(), cause })
        })
    }

    /// Names the source and its headers from the deepest folder that holds them all.
    fn gather(
        &self,
        design: &Bitstream,
        named: &mut Vec<(String, PathBuf)>,
    ) -> Result<PackedSource, BundleError> {
        let main = design.path().unwrap_or(Path::new(""));
        let mut unit = design.source().flatten(&self.options)?;
        unit.files.extend(design.source().connectivity()?.map(|(path, _)| path));
        if unit.has_computed_includes {
            return Err(unsuitable(main, "it names a header through a macro; spell the name out"));
        }
        if let Some(name) = &unit.absolute_include {
            return Err(unsuitable(main, format!("it includes {name} by its full path")));
        }
        let is_vendors =
            |name: &str| ["ihc_apint", "ap_", "hls_"].iter().any(|it| name.starts_with(it));
        for name in BTreeSet::from_iter(unit.unfound.iter().filter(|name| !is_vendors(name))) {
            log::warn!("{name} is not found, so the bundle lacks it");
        }
        let absolute =
            |path: &Path| source::normalize(&std::path::absolute(path).unwrap_or_default());
        let files: Vec<PathBuf> = unit.files.iter().map(|path| absolute(path)).collect();
        let mut folders: Vec<PathBuf> =
            self.options.include_dirs.iter().map(|dir| absolute(dir)).collect();
        folders.retain(|folder| files.iter().any(|file| file.starts_with(folder)));
        let holds_all =
            |root: &&Path| files.iter().chain(&folders).all(|path| path.starts_with(root));
        let root = files[0].ancestors().skip(1).find(holds_all).unwrap_or(Path::new("/"));
        let inside = |path: &PathBuf| path.strip_prefix(root).unwrap_or(path).to_owned();
        let mut names: Vec<String> =
            files.iter().map(|file| inside(file).display().to_string()).collect();
        named.extend(names.iter().cloned().zip(unit.files));
        Ok(PackedSource {
            main: names.remove(0),
            headers: names,
            include_dirs: folders.iter().map(inside).collect(),
            defines: self.options.defines.clone(),
        })
    }
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> ReadError {
    |cause| ReadError::Io { path: path.into(), cause }
}

fn unsuitable(path: &Path, why: impl Into<String>) -> BundleError {
    BundleError::Unsuitable { path: path.into(), why: why.into() }
}

/// Refuses now what could only fail when the bundle is loaded.
fn check_build(path: &Path, new: &Description, builds: &[Bitstream]) -> Result<(), BundleError> {
    if matches!(new.format, Format::Bundle | Format::Qoclpb) {
        return Err(unsuitable(path, format!("it is itself {}", new.format)));
    }
    if new.format == Format::Aocx && !new.has_code {
        return Err(unsuitable(path, "it is an unfinished build, with nothing to load"));
    }
    if new.format == Format::Binary && paths::ending(path) != "bin" {
        return Err(unsuitable(path, "it is not a design; a source's headers go in by themselves"));
    }
    let is_rival = |build: &&Bitstream| {
        let old = build.description();
        (old.format, old.target, &old.board) == (new.format, new.target, &new.board)
            && (&old.interface_uuids, old.shell_timestamp)
                == (&new.interface_uuids, new.shell_timestamp)
            && old.metadata_version == new.metadata_version
    };
    match builds.iter().find(is_rival) {
        Some(rival) => Err(unsuitable(path, format!("{} fits the same devices", rival.origin()))),
        None => Ok(()),
    }
}

fn store(zip: &mut ZipArchiveWriter<impl Write>, name: &str, bytes: &Bytes) -> io::Result<()> {
    let data_start = zip.stream_offset() + HEADER_SIZES + name.len() as u64;
    let padding = vec![0; (data_start.next_multiple_of(ALIGNMENT) - data_start) as usize];
    let (mut entry, config) = zip
        .new_file(name)
        .extra_field(ExtraFieldId::new(PADDING_FIELD), &padding, Header::LOCAL)
        .and_then(|entry| entry.unix_permissions(0o644).start())
        .map_err(io::Error::other)?;
    let mut writer = config.wrap(&mut entry);
    bytes.copy_to(&mut writer)?;
    let (_, descriptor) = writer.finish().map_err(io::Error::other)?;
    entry.finish(descriptor).map(drop).map_err(io::Error::other)
}

/// Writes a bundle's files into `folder`, and returns their paths.
///
/// Nothing is written unless every CRC-32 is right and no different file is in the way.
pub fn unpack(
    bundle: impl AsRef<Path>,
    folder: impl AsRef<Path>,
) -> Result<Vec<PathBuf>, BundleError> {
    let bundle = Bitstream::open(bundle)?;
    let format = bundle.description().format;
    if format != Format::Bundle {
        let damage = crate::Damage::Unsupported(format!("it is {format}, not a bundle"));
        return Err(bundle.damaged(damage).into());
    }
    let contents = Contents::read(bundle.region()).map_err(|damage| bundle.damaged(damage))?;
    let (mut paths, mut missing) = (Vec::new(), Vec::new());
    for name in contents.names() {
        let checked = contents.get(name).and_then(|stored| {
            let bytes = bundle.content().slice(stored.range.clone());
            verify(&bytes, stored.crc32).map(|()| bytes)
        });
        let origin = format!("{name} in {}", bundle.origin());
        let bytes = checked.map_err(|damage| ReadError::Damaged { origin, damage })?;
        let path = folder.as_ref().join(name);
        let is_same = |present: Bytes| {
            present.len() == bytes.len()
                && present.all().is_ok_and(|it| bytes.all().ok() == Some(it))
        };
        if !path.exists() {
            missing.push((path.clone(), bytes));
        } else if !Bytes::open(&path).is_ok_and(is_same) {
            let cause = io::Error::new(io::ErrorKind::AlreadyExists, "a different file is there");
            return Err(BundleError::Write { path, cause });
        }
        paths.push(path);
    }
    for (path, bytes) in missing {
        let written = fs::create_dir_all(path.parent().unwrap_or(folder.as_ref()))
            .and_then(|()| atomic::write(&path, |file| bytes.copy_to(file)));
        bytes.check().map_err(|cause| bundle.damaged(cause.into()))?;
        written.map_err(|cause| BundleError::Write { path, cause })?;
    }
    if let Some(source) = &contents.manifest.source {
        let options = source.options();
        if !options.is_empty() {
            log::warn!("{} is to be built with {options}", source.main);
        }
    }
    Ok(paths)
}
