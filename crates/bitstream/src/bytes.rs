//! A file's bytes, which are shared, and read only as far as they are needed.
//!
//! A mapping of the file would do the same, but would raise SIGBUS if the file were cut short.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::slice;
use std::sync::Arc;

use fpgart_base::paths::Unchanged;
use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;

/// A file is read in whole blocks of this size.
const BLOCK_BYTES: usize = 1 << 16;

#[derive(Clone)]
pub(super) struct Bytes {
    owner: Arc<Owner>,
    range: Range<usize>,
}

enum Owner {
    Memory(Box<dyn AsRef<[u8]> + Send + Sync>),
    File(Box<LazyFile>),
}

struct LazyFile {
    source: Unchanged,
    /// As long as the file. Only the blocks that are read take up memory.
    memory: MmapRaw,
    is_read: Mutex<Vec<bool>>,
}

fn blocks(bytes: &Range<usize>) -> Range<usize> {
    bytes.start / BLOCK_BYTES..bytes.end.div_ceil(BLOCK_BYTES)
}

impl LazyFile {
    fn read_at(&self, part: &mut [u8], offset: usize) -> io::Result<()> {
        let read = self.source.file.read_exact_at(part, offset as u64);
        self.source.check().and(read)
    }

    /// `range` lies inside the file.
    fn get(&self, range: Range<usize>) -> io::Result<&[u8]> {
        let (mut is_read, length) = (self.is_read.lock(), self.source.opened.len() as usize);
        for block in blocks(&range) {
            if !is_read[block] {
                let (start, memory) = (block * BLOCK_BYTES, self.memory.as_mut_ptr());
                let size = BLOCK_BYTES.min(length - start);
                // SAFETY: the block is inside the memory, no slice of it has been handed out, and
                // the lock keeps other writers away.
                self.read_at(unsafe { slice::from_raw_parts_mut(memory.add(start), size) }, start)?;
                is_read[block] = true;
            }
        }
        // SAFETY: the range is inside the memory, and a block that is read is never written again.
        Ok(unsafe { slice::from_raw_parts(self.memory.as_ptr().add(range.start), range.len()) })
    }
}

impl Bytes {
    pub fn new(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { range: 0..owner.as_ref().len(), owner: Arc::new(Owner::Memory(Box::new(owner))) }
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a FIFO would block.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let source = Unchanged::new(File::open(path)?)?;
        let length = usize::try_from(source.opened.len()).or(Err(io::ErrorKind::FileTooLarge))?;
        let memory = MmapOptions::new().len(length).no_reserve_swap().map_anon()?.into();
        let is_read = Mutex::new(vec![false; length.div_ceil(BLOCK_BYTES)]);
        let owner = Arc::new(Owner::File(LazyFile { source, memory, is_read }.into()));
        Ok(Self { owner, range: 0..length })
    }

    pub fn len(&self) -> usize {
        self.range.len()
    }

    /// `range` must lie inside these bytes.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let start = self.range.start;
        Self { owner: self.owner.clone(), range: start + range.start..start + range.end }
    }

    /// Reads a part, which then stays in memory whatever becomes of the file.
    pub fn get(&self, range: Range<usize>) -> io::Result<&[u8]> {
        if range.start > range.end || range.end > self.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let range = self.range.start + range.start..self.range.start + range.end;
        match &*self.owner {
            Owner::Memory(bytes) => Ok((**bytes).as_ref().get(range).unwrap_or_default()),
            Owner::File(file) => file.get(range),
        }
    }

    pub fn all(&self) -> io::Result<&[u8]> {
        self.get(0..self.len())
    }

    pub fn starts_with(&self, magic: &[u8]) -> bool {
        self.get(0..magic.len()).is_ok_and(|start| start == magic)
    }

    /// Passes all of it on, and keeps no more of it in memory.
    pub fn copy_to(&self, writer: &mut dyn Write) -> io::Result<()> {
        let Owner::File(file) = &*self.owner else { return writer.write_all(self.all()?) };
        if file.is_read.lock()[blocks(&self.range)].iter().all(|&is_read| is_read) {
            return writer.write_all(self.all()?);
        }
        let mut block = vec![0; BLOCK_BYTES];
        self.range.clone().step_by(BLOCK_BYTES).try_for_each(|start| {
            let part = &mut block[..BLOCK_BYTES.min(self.range.end - start)];
            file.read_at(part, start).and_then(|()| writer.write_all(part))
        })
    }

    /// An error if the file has changed since it was opened.
    pub fn check(&self) -> io::Result<()> {
        if let Owner::File(file) = &*self.owner { file.source.check() } else { Ok(()) }
    }
}
