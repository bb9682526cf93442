//! A design file that has been opened and recognised by its content.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use fpgart_base::paths;

use super::bundle::{self, Contents};
use super::bytes::Bytes;
use super::region::{Damage, Region};
use super::{Description, Entry, Format, aocx, pocl, qoclpb, xclbin};
use crate::source::{self, Source};

/// The most builds that a bundle or a QOCLPB container may hold.
pub(super) const MAX_ENTRIES: usize = 1024;

/// The fallback's binary of a design that its engine runs is its source, after this line.
pub const KEPT_SOURCE_MAGIC: &str = "// A design for fpgart's fallback.\n";
/// Starts the next line, which says how many bytes follow it.
const KEPT_LENGTH: &str = "// Bytes: ";
/// Starts the line of such a source that has the flags of its first build.
pub const KEPT_FLAGS: &str = "// fpgart built it with ";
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
/// Opening a file reads only its metadata. If the file changes before the rest is read, that gives
/// an error.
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
    /// For an entry, the path of its container.
    container: Option<PathBuf>,
    /// For a build in a bundle, that bundle's source.
    pub(super) packed_with: Option<Arc<Bitstream>>,
    /// For a source that is built in place of a bitstream, that bitstream.
    pub(super) stands_for: Option<Arc<Bitstream>>,
}

impl Bitstream {
    /// Opens a file, and reads its metadata.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        let path = path.as_ref();
        let bytes =
            Bytes::open(path).map_err(|cause| ReadError::Io { path: path.into(), cause })?;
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
        Bytes::open(path).is_ok_and(has_magic)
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
            container: None,
            packed_with: None,
            stands_for: None,
        }
    }

    fn read(bytes: Bytes, origin: String, path: Option<PathBuf>) -> Result<Self, ReadError> {
        let file = Region::lazy(&bytes);
        let read = if bytes.starts_with(bundle::MAGIC) {
            Contents::read(file).and_then(|contents| Self::bundle(&bytes, &origin, &contents))
        } else if bytes.starts_with(qoclpb::MAGIC) {
            Self::qoclpb(&bytes, &origin)
        } else {
            let description = describe(file, path.as_deref());
            description.map(|description| Self::plain(bytes.clone(), origin.clone(), description))
        };
        // Readers pass over optional parts that they cannot read.
        match bytes.check().map_err(Damage::from).and(read) {
            Ok(mut bitstream) => {
                bitstream.entries.iter_mut().for_each(|entry| entry.container.clone_from(&path));
                Ok(Self { path, ..bitstream })
            }
            Err(damage) => Err(ReadError::Damaged { origin, damage }),
        }
    }

    fn bundle(bytes: &Bytes, origin: &str, contents: &Contents) -> Result<Self, Damage> {
        let mut entries = Vec::new();
        for name in contents.designs() {
            let stored = contents.get(name)?;
            let (entry, mut bitstream) = Self::entry(bytes, origin, name, stored.range.clone());
            bitstream.crc32 = Some(stored.crc32);
            bitstream.packed_source = contents.source(name, Region::lazy(bytes))?;
            entries.push((entry, bitstream));
        }
        if let Some(((_, source), builds)) = entries.split_last_mut()
            && source.packed_source.is_some()
        {
            let source = Arc::new(source.clone());
            builds.iter_mut().for_each(|(_, build)| build.packed_with = Some(source.clone()));
        }
        let description = Description::new(Format::Bundle);
        let description = Description { metadata_version: Some(contents.version()), ..description };
        Ok(Self::container(bytes, origin, description, entries))
    }

    fn qoclpb(bytes: &Bytes, origin: &str) -> Result<Self, Damage> {
        let entries = qoclpb::read(Region::lazy(bytes))?.into_iter().map(|record| {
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
        let (description, damage) = match describe(Region::lazy(&bytes), Some(Path::new(name))) {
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
    #[doc(hidden)]
    pub fn identity(&self) -> String {
        let id = self.description.id.clone();
        format!(
            "{} {}",
            id.unwrap_or_else(|| bundle::crc32(0, self.bytes()).to_string()),
            self.bytes.len()
        )
    }

    /// Its content. That is empty if the file changed before it was read; [`Self::verify`] says so.
    pub fn bytes(&self) -> &[u8] {
        self.bytes.all().unwrap_or_default()
    }

    /// The length of its content, which this does not read.
    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub(super) fn region(&self) -> Region<'_> {
        Region::lazy(&self.bytes)
    }

    pub(super) fn content(&self) -> &Bytes {
        &self.bytes
    }

    /// The file that it is, or that it is an entry of.
    pub(super) fn file(&self) -> Option<&Path> {
        self.path().or(self.container.as_deref())
    }

    /// That file, and the one that it stands in for.
    #[doc(hidden)]
    pub fn files(&self) -> Vec<PathBuf> {
        let original = self.stands_for.as_ref().and_then(|original| original.file());
        self.file().into_iter().chain(original).map(PathBuf::from).collect()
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

    /// Reads all of it, and compares a bundle's entries with their CRC-32.
    ///
    /// Unless it is a container, it then stays in memory, where no change to its file reaches it.
    pub fn verify(&self) -> Result<(), ReadError> {
        if !self.is_container() {
            self.bytes.all().map_err(|cause| self.damaged(cause.into()))?;
        }
        let compare = |file: &Self| match file.crc32 {
            Some(stated) => bundle::verify(&file.bytes, stated).map_err(|it| file.damaged(it)),
            None => Ok(()),
        };
        [self].into_iter().chain(&self.entries).try_for_each(compare)
    }

    pub(super) fn damaged(&self, damage: Damage) -> ReadError {
        ReadError::Damaged { origin: self.origin.clone(), damage }
    }

    /// The text of a [`Format::Source`] file, and the way to its headers.
    #[doc(hidden)]
    pub fn source(&self) -> Source {
        let path = self.path.clone().unwrap_or_else(|| self.origin.clone().into());
        self.packed_source.clone().unwrap_or_else(|| Source::on_disk(path, self.bytes()))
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
    let extension = name.map(paths::ending);
    let (extension, start) = (extension.as_deref(), file.head(256)?);
    let start_as_text = fpgart_base::text::decode(start);
    let description = if start.is_empty() {
        return Err(Damage::Empty);
    } else if start_as_text.as_bytes().starts_with(LFS_MAGIC) {
        let size = start_as_text.lines().find_map(|line| line.strip_prefix("size "));
        return Err(Damage::LfsPointer { size: size.unwrap_or("?").to_owned() });
    } else if start.starts_with(xclbin::MAGIC_STEM) {
        xclbin::read(file)?
    } else if start.starts_with(aocx::MAGIC) {
        aocx::read(file)?
    } else if start.starts_with(pocl::MAGIC) {
        pocl::read(file)?
    } else if start.starts_with(SPIRV_MAGIC) {
        Description::new(Format::Spirv)
    } else if name.is_some_and(source::is_source)
        || start.starts_with(KEPT_SOURCE_MAGIC.as_bytes())
        || (name.is_none() && !start_as_text.contains('\0'))
    {
        let second_line =
            start_as_text.strip_prefix(KEPT_SOURCE_MAGIC).and_then(|rest| rest.lines().next());
        if let Some((line, Ok(length))) =
            second_line.and_then(|it| Some((it, it.strip_prefix(KEPT_LENGTH)?.parse())))
        {
            file.part(
                "the fallback's design",
                (KEPT_SOURCE_MAGIC.len() + line.len() + 1) as u64,
                length,
            )?;
        }
        file.limit("bytes of source", file.len(), fpgart_base::text::MAX_SOURCE_BYTES)?;
        // Read now, so that nothing can go wrong when it is built.
        file.bytes()?;
        Description { is_cpp: name.is_some_and(source::is_cpp), ..Description::new(Format::Source) }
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

/// A binary of the fallback's. A source that is cut short may still build, so it states its length.
pub fn kept_source(text: &str) -> String {
    format!("{KEPT_SOURCE_MAGIC}{KEPT_LENGTH}{}\n{text}", text.len())
}
