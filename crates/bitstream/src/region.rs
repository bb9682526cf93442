//! The one bounds-checked way into a file's bytes.

use std::borrow::Cow;
use std::fmt::Display;
use std::io;
use std::ops::Range;

use super::bytes::Bytes;
use super::layout::Pod;

/// The most sections that a file may have, and the most rows that one of its tables may have.
pub const MAX_ROWS: usize = 65_536;
/// The largest XML, JSON or text section that is read, in bytes.
pub const MAX_TEXT_BYTES: usize = 16 << 20;
/// The deepest nesting of XML elements that is read.
pub const MAX_NESTING: usize = 256;

/// What is wrong with a file's content.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Damage {
    /// The file has no bytes.
    #[error("the file is empty")]
    Empty,
    /// Git LFS never replaced its pointer with the file.
    #[error("it is a Git LFS pointer to {size} bytes, not the file itself; run `git lfs pull`")]
    LfsPointer {
        /// The size of the real file, as the pointer spells it.
        size: String,
    },
    /// Something reaches past the end of the file, or of the section that holds it.
    #[error(
        "truncated: {what} needs {needed} bytes at offset {offset}, but {within} ends at {end}"
    )]
    Truncated {
        /// What was being read.
        what: &'static str,
        /// Where it starts in the file.
        offset: u64,
        /// Its size.
        needed: u64,
        /// What holds it.
        within: &'static str,
        /// Where that ends in the file.
        end: u64,
    },
    /// A count or size is past one of fpgart's limits.
    #[error("{within} at offset {offset} has {found} {what}; the limit is {limit}")]
    PastLimit {
        /// The section.
        within: &'static str,
        /// Where it starts in the file.
        offset: u64,
        /// What was counted.
        what: &'static str,
        /// How many there are.
        found: u64,
        /// How many are allowed.
        limit: usize,
    },
    /// A section's content breaks its format.
    #[error("{within} at offset {offset} is malformed: {why}")]
    Malformed {
        /// The section.
        within: &'static str,
        /// Where it starts in the file.
        offset: u64,
        /// How.
        why: String,
    },
    /// An entry of a bundle changed after it was packed.
    #[error("its CRC-32 is {found:08x}, but it was packed with {stated:08x}")]
    Checksum {
        /// The sum in the bundle's directory.
        stated: u32,
        /// The sum of the bytes.
        found: u32,
    },
    /// A part of the file cannot be read, as when the file has changed since it was opened.
    #[error("{0}")]
    Unreadable(String),
    /// The file is of a kind or version that fpgart does not read.
    #[error("{0}")]
    Unsupported(String),
}

impl From<io::Error> for Damage {
    fn from(cause: io::Error) -> Self {
        Self::Unreadable(cause.to_string())
    }
}

#[derive(Clone, Copy)]
enum Whole<'a> {
    Slice(&'a [u8]),
    Lazy(&'a Bytes),
}

/// A named part of a file that knows its place, so that every fault can say what and where.
#[derive(Clone, Copy)]
pub(super) struct Region<'a> {
    whole: Whole<'a>,
    name: &'static str,
    start: usize,
    size: usize,
}

impl<'a> Region<'a> {
    pub fn file(bytes: &'a [u8]) -> Self {
        Self { whole: Whole::Slice(bytes), name: "the file", start: 0, size: bytes.len() }
    }

    /// A file of which only the parts that are looked at are read.
    pub fn lazy(bytes: &'a Bytes) -> Self {
        Self { whole: Whole::Lazy(bytes), size: bytes.len(), ..Self::file(&[]) }
    }

    /// Reads all of it.
    pub fn bytes(&self) -> Result<&'a [u8], Damage> {
        match self.whole {
            Whole::Slice(bytes) => Ok(&bytes[self.range()]),
            Whole::Lazy(bytes) => Ok(bytes.get(self.range())?),
        }
    }

    /// Up to `count` bytes from its start.
    pub fn head(&self, count: u64) -> Result<&'a [u8], Damage> {
        self.part(self.name, 0, count.min(self.len()))?.bytes()
    }

    pub fn len(&self) -> u64 {
        self.size as u64
    }

    /// Its place in the file.
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.size
    }

    pub fn part(&self, name: &'static str, offset: u64, size: u64) -> Result<Self, Damage> {
        match offset.checked_add(size) {
            Some(end) if end <= self.len() => {
                Ok(Self { name, start: self.start + offset as usize, size: size as usize, ..*self })
            }
            _ => Err(Damage::Truncated {
                what: name,
                offset: offset.saturating_add(self.start as u64),
                needed: size,
                within: self.name,
                end: self.range().end as u64,
            }),
        }
    }

    /// The struct at an offset.
    pub fn get<T: Pod>(&self, name: &'static str, offset: u64) -> Result<&'a T, Damage> {
        Ok(&self.rows(name, offset, 1)?[0])
    }

    /// A number at an offset, where a layout has no struct.
    pub fn field<T: Pod>(&self, offset: u64) -> Result<T, Damage> {
        self.get("a field", offset).copied()
    }

    /// The table of `count` structs at an offset.
    pub fn rows<T: Pod>(
        &self,
        name: &'static str,
        offset: u64,
        count: u64,
    ) -> Result<&'a [T], Damage> {
        const { assert!(align_of::<T>() == 1 && size_of::<T>() > 0) };
        let bytes = self.table(name, offset, count, size_of::<T>() as u64)?;
        // That cannot fail: the length is a multiple of the size, and any address is aligned.
        Ok(object::slice_from_all_bytes(bytes).unwrap_or_default())
    }

    /// The part of [`Self::rows`] that is not compiled again for each struct.
    fn table(
        &self,
        name: &'static str,
        offset: u64,
        count: u64,
        row_size: u64,
    ) -> Result<&'a [u8], Damage> {
        self.limit("rows", count, MAX_ROWS)?;
        self.part(name, offset, count * row_size)?.bytes()
    }

    /// A string in a field of fixed size, up to its first NUL.
    pub fn string(&self, offset: u64, size: u64) -> Result<String, Damage> {
        Ok(self.part("a name", offset, size)?.text()?.into_owned())
    }

    /// The whole region as text, up to its first NUL.
    pub fn text(&self) -> Result<Cow<'a, str>, Damage> {
        self.limit("bytes", self.len(), MAX_TEXT_BYTES)?;
        let text = self.bytes()?.split(|&byte| byte == 0).next();
        Ok(String::from_utf8_lossy(text.unwrap_or_default()))
    }

    pub fn limit(&self, what: &'static str, found: u64, limit: usize) -> Result<(), Damage> {
        if found <= limit as u64 {
            return Ok(());
        }
        Err(Damage::PastLimit { within: self.name, offset: self.start as u64, what, found, limit })
    }

    pub fn malformed(&self, why: impl Display) -> Damage {
        Damage::Malformed { within: self.name, offset: self.start as u64, why: why.to_string() }
    }
}

/// Lower-case hex digits, in the order of the bytes.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
