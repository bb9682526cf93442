//! A design file that has been opened and recognised by its content.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use super::bundle::{self, Contents};
use super::bytes::Bytes;
use super::region::{Damage, Region};
use super::{Description, Entry, Format, aocx, pocl, qoclpb, xclbin};
use crate::source::{self, Source};

/// The most builds that a bundle or a QOCLPB container may hold.
pub(super) const MAX_ENTRIES: usize = 1024;

/// The fallback's binary of a dataflow design is its source, after this line.
pub(crate) const KEPT_SOURCE_MAGIC: &str = "// A design for fpgart's fallback.\n";
const LFS_MAGIC: &[u8] = b"version https://git-lfs";
const SPIRV_MAGIC: &[u8] = b"\x03\x02\x23\x07";

/// Why a design file cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The operating system refused.
    #[error("cannot read {}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// The content is wrong.
    #[error("cannot use {origin}: {damage}")]
    Damaged {
        /// The file, as [`Bitstream::origin`] names it.
        origin: String,
        /// What is wrong.
        damage: Damage,
    },
}

impl ReadError {
    /// The reason, without the file's name.
    pub(super) fn why(&self) -> String {
        match self {
            Self::Io { cause, .. } => cause.to_string(),
            Self::Damaged { damage, .. } => damage.to_string(),
        }
    }
}

/// A bitstream, a source file, a driver's binary or a container of those.
///
/// Files are memory-mapped, and opening one reads only its metadata.
#[derive(Clone)]
pub struct Bitstream {
    bytes: Bytes,
    origin: String,
    path: Option<PathBuf>,
    description: Arc<Description>,
    /// The sum that a bundle states for this entry.
    crc32: Option<u32>,
    /// One for each of `description.entries`.
    entries: Vec<Bitstream>,
    /// A bundle's source entry, with the headers packed beside it.
    packed_source: Option<Source>,
}

impl Bitstream {
    /// Maps and reads a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        let path = path.as_ref();
        let bytes = Bytes::map(path).map_err(|cause| ReadError::Io { path: path.into(), cause })?;
        Self::read(bytes, path.display().to_string(), Some(path.into()))
    }

    /// Reads bytes that are already in memory, such as those of `include_bytes!`.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self, ReadError> {
        Self::read(Bytes::new(bytes), "the bytes given".into(), None)
    }

    /// Takes text as OpenCL C.
    pub fn from_source(text: impl Into<String>) -> Self {
        Self::plain(Bytes::new(text.into()), "<source>".into(), Description::new(Format::Source))
    }

    pub(super) fn starts_like_container(path: &Path) -> bool {
        let has_magic =
            |bytes: Bytes| bytes.starts_with(bundle::MAGIC) || bytes.starts_with(qoclpb::MAGIC);
        Bytes::map(path).is_ok_and(has_magic)
    }

    /// A source that is not a file of its own.
    pub(super) fn of_source(source: Source, bytes: Vec<u8>, origin: String) -> Self {
        let plain = Self::plain(Bytes::new(bytes), origin, Description::new(Format::Source));
        Self { packed_source: Some(source), ..plain }
    }

    fn plain(bytes: Bytes, origin: String, description: Description) -> Self {
        let description = Arc::new(description);
        Self {
            bytes,
            origin,
            path: None,
            description,
            crc32: None,
            entries: vec![],
            packed_source: None,
        }
    }

    fn read(bytes: Bytes, origin: String, path: Option<PathBuf>) -> Result<Self, ReadError> {
        let file = Region::file(&bytes);
        let read = if bytes.starts_with(bundle::MAGIC) {
            Contents::read(file).and_then(|contents| Self::bundle(&bytes, &origin, &contents))
        } else if bytes.starts_with(qoclpb::MAGIC) {
            Self::qoclpb(&bytes, &origin)
        } else {
            let description = describe(file, path.as_deref());
            description.map(|description| Self::plain(bytes.clone(), origin.clone(), description))
        };
        match read {
            Ok(bitstream) => Ok(Self { path, ..bitstream }),
            Err(damage) => Err(ReadError::Damaged { origin, damage }),
        }
    }

    fn bundle(bytes: &Bytes, origin: &str, contents: &Contents) -> Result<Self, Damage> {
        let mut entries = Vec::new();
        for name in contents.designs() {
            let stored = contents.get(name)?;
            let (entry, mut bitstream) = Self::entry(bytes, origin, name, stored.range.clone());
            bitstream.crc32 = Some(stored.crc32);
            bitstream.packed_source = contents.source(name, bytes)?;
            entries.push((entry, bitstream));
        }
        let description = Description::new(Format::Bundle);
        let description = Description { metadata_version: Some(contents.version()), ..description };
        Ok(Self::container(bytes, origin, description, entries))
    }

    fn qoclpb(bytes: &Bytes, origin: &str) -> Result<Self, Damage> {
        let entries = qoclpb::read(Region::file(bytes))?.into_iter().map(|record| {
            let (mut entry, bitstream) =
                Self::entry(bytes, origin, &record.device_name, record.binary);
            entry.device_vendor = Some(record.device_vendor);
            entry.address_bits = Some(record.address_bits);
            (entry, bitstream)
        });
        Ok(Self::container(bytes, origin, Description::new(Format::Qoclpb), entries.collect()))
    }

    /// A damaged entry is recorded as such, since the others may still serve.
    fn entry(container: &Bytes, origin: &str, name: &str, range: Range<usize>) -> (Entry, Self) {
        let bytes = container.slice(range);
        let (description, damage) = match describe(Region::file(&bytes), Some(Path::new(name))) {
            Ok(description) => (description, None),
            Err(damage) => (Description::default(), Some(damage.to_string())),
        };
        let entry = Entry {
            name: name.to_owned(),
            size: bytes.len() as u64,
            device_vendor: None,
            address_bits: None,
            damage,
            description: description.clone(),
        };
        (entry, Self::plain(bytes, format!("{name} in {origin}"), description))
    }

    fn container(
        bytes: &Bytes,
        origin: &str,
        mut description: Description,
        entries: Vec<(Entry, Self)>,
    ) -> Self {
        let (listed, entries): (Vec<Entry>, _) = entries.into_iter().unzip();
        let builds = || listed.iter().map(|entry| &entry.description);
        description.target = shared_value(builds().filter_map(|build| build.target));
        description.board = shared_value(builds().filter_map(|build| build.board.clone()));
        let mut names = HashSet::new();
        let kernels = builds().flat_map(|build| &build.kernels);
        description.kernels =
            kernels.filter(|kernel| names.insert(&kernel.name)).cloned().collect();
        description.entries = listed;
        Self { entries, ..Self::plain(bytes.clone(), origin.to_owned(), description) }
    }

    /// The facts that it states.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// What tells this build from others.
    pub(crate) fn identity(&self) -> String {
        let id = self.description.id.clone();
        format!(
            "{} {}",
            id.unwrap_or_else(|| crc32fast::hash(&self.bytes).to_string()),
            self.bytes.len()
        )
    }

    /// Its content.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Where it came from, for messages.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Its path. An entry of a container has none.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The builds inside a container, in the order of [`Description::entries`].
    pub fn entries(&self) -> &[Bitstream] {
        &self.entries
    }

    /// Reads a bundle's entry, or all of a bundle, and compares it with its CRC-32.
    pub fn verify(&self) -> Result<(), ReadError> {
        if let Some(stated) = self.crc32 {
            bundle::verify(&self.bytes, stated)
                .map_err(|damage| ReadError::Damaged { origin: self.origin.clone(), damage })?;
        }
        self.entries.iter().try_for_each(Self::verify)
    }

    /// The text of a [`Format::Source`] file, and the way to its headers.
    pub(crate) fn source(&self) -> Source {
        let path = self.path.clone().unwrap_or_else(|| self.origin.clone().into());
        self.packed_source.clone().unwrap_or_else(|| Source::on_disk(path, &self.bytes))
    }

    /// The source files beside this bitstream that differ from the copies embedded in it.
    pub fn changed_sources(&self) -> Vec<PathBuf> {
        let Some(path) = self.path().filter(|_| !self.description.sources.is_empty()) else {
            return Vec::new();
        };
        let embedded = aocx::embedded_sources(Region::file(&self.bytes));
        let changed = |(built_from, content): (String, &[u8])| {
            let beside = path.with_file_name(built_from.rsplit(['/', '\\']).next()?);
            let (now, then) = (source::read_text(&beside).ok()?, source::decode(content));
            (now.trim_end() != then.trim_end_matches('\0').trim_end()).then_some(beside)
        };
        embedded.into_iter().filter_map(changed).collect()
    }
}

impl fmt::Debug for Bitstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bitstream({}, {})", self.origin, self.description.format)
    }
}

fn shared_value<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.next().filter(|first| values.all(|other| other == *first))
}

/// Reads anything but a container. The name matters only where the content has no magic number.
fn describe(file: Region<'_>, name: Option<&Path>) -> Result<Description, Damage> {
    let bytes = file.bytes;
    let extension = name.and_then(Path::extension).and_then(OsStr::to_str);
    let start = &bytes[..bytes.len().min(256)];
    let start_as_text = source::decode(start);
    let description = if bytes.is_empty() {
        return Err(Damage::Empty);
    } else if start_as_text.as_bytes().starts_with(LFS_MAGIC) {
        let size = start_as_text.lines().find_map(|line| line.strip_prefix("size "));
        return Err(Damage::LfsPointer { size: size.unwrap_or("?").to_owned() });
    } else if bytes.starts_with(xclbin::MAGIC_STEM) {
        xclbin::read(file)?
    } else if bytes.starts_with(aocx::MAGIC) {
        aocx::read(file)?
    } else if bytes.starts_with(pocl::MAGIC) {
        pocl::read(file)?
    } else if bytes.starts_with(SPIRV_MAGIC) {
        Description::new(Format::Spirv)
    } else if extension == Some("cl")
        || bytes.starts_with(KEPT_SOURCE_MAGIC.as_bytes())
        || (name.is_none() && !start_as_text.contains('\0'))
    {
        file.limit("bytes of source", file.len(), source::MAX_SOURCE_BYTES)?;
        Description::new(Format::Source)
    } else {
        Description::new(Format::Binary)
    };
    let expected = match extension {
        Some("xclbin" | "awsxclbin") => Format::Xclbin,
        Some("aocx" | "aocr" | "aoco") => Format::Aocx,
        Some("spv") => Format::Spirv,
        Some(bundle::EXTENSION) => Format::Bundle,
        _ => return Ok(description),
    };
    if description.format == Format::Binary {
        let start = start[..start.len().min(8)].escape_ascii();
        return Err(Damage::Unsupported(format!(
            "it is not {expected}: it starts with \"{start}\""
        )));
    }
    Ok(description)
}
