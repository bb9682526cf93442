//! The way in.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Chain, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use fpgart_base::paths::{self, Place, Unchanged};

use super::npy::{self, Array};
use super::{DataError, DataType, Layout, Problem, recognise};

/// As much as a pipe holds.
const BUFFER_BYTES: usize = 1 << 16;

/// Elements on their way from a file or a pipe, little-endian and in C order.
///
/// A NumPy file is known by its content, and must hold the right type. Any other file is raw
/// elements, unless it is text or another known format, which is refused.
pub struct Input {
    path: PathBuf,
    data_type: DataType,
    source: Unchanged,
    /// What was read ahead, and then the rest.
    reader: BufReader<Chain<Cursor<Vec<u8>>, File>>,
    array: Option<Array>,
    /// The size of the data in the file, if that is known before its end.
    total: Option<u64>,
    position: u64,
    /// Whether it is raw elements to which a writer may still add.
    is_growing: bool,
}

impl Input {
    /// Opens a file and checks its start. For a pipe, that waits for the writer.
    pub fn open(path: impl AsRef<Path>, data_type: DataType) -> Result<Self, DataError> {
        Self::start(path.as_ref(), data_type, false).map_err(refusal(path.as_ref()))
    }

    /// For a file that may grow: its end is only the end so far, and may be inside an element.
    /// Its name may be a port's, and so says nothing.
    #[doc(hidden)]
    pub fn follow(path: &Path, data_type: DataType) -> Result<Self, DataError> {
        Self::start(path, data_type, true).map_err(refusal(path))
    }

    fn start(path: &Path, data_type: DataType, may_grow: bool) -> Result<Self, Problem> {
        let opened = match Place::of(path) {
            Ok(Place::Descriptor(0)) => paths::duplicate(io::stdin()),
            _ => File::open(path),
        };
        // A name that cannot be right is the first thing to say.
        let source = opened.and_then(Unchanged::new).map_err(|cause| {
            recognise::check_name(path, &data_type).err().unwrap_or(cause.into())
        })?;
        let mut file = source.file.try_clone()?;
        let length = match source.opened.is_file() {
            // A file in /proc states a length of 0.
            true => source.opened.len().checked_sub(file.stream_position()?).filter(|&n| n > 0),
            false => None,
        };
        let start = read_start(&mut file, &data_type)?;
        let is_npy = start.starts_with(npy::MAGIC) || paths::ending(path) == "npy";
        if !is_npy {
            if !may_grow {
                recognise::check_name(path, &data_type)?;
            }
            recognise::check_content(path, &start, &data_type)?;
        }
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, Cursor::new(start).chain(file));
        let array = is_npy.then(|| Array::read(&mut reader, &data_type)).transpose()?;
        let is_growing = may_grow && !is_npy;
        let total = array.as_ref().map(|array| array.bytes).or(length).filter(|_| !is_growing);
        let (path, position) = (path.into(), 0);
        let mut input =
            Self { path, data_type, source, reader, array, total, position, is_growing };
        if let Some(length) = length {
            let header = input.array.as_ref().map_or(0, |array| array.header_bytes);
            input.check_end(length.saturating_sub(header))?;
        }
        input.order_by_rows()?;
        Ok(input)
    }

    /// An array in Fortran order has the start of each row all over the file.
    fn order_by_rows(&mut self) -> Result<(), Problem> {
        let Some(array @ Array { columns: Some(shape), .. }) = &self.array else { return Ok(()) };
        let mut data = Vec::new();
        self.reader.by_ref().take(array.bytes.saturating_add(1)).read_to_end(&mut data)?;
        self.check_end(data.len() as u64)?;
        let rows = Cursor::new(array.by_rows(&data, shape));
        self.reader = BufReader::new(rows.chain(self.source.file.try_clone()?));
        Ok(())
    }

    /// The size of an element in the file.
    fn stride(&self) -> usize {
        self.array.as_ref().map_or(self.data_type.bytes(), |array| array.stride)
    }

    fn check_end(&self, found: u64) -> Result<(), Problem> {
        if self.is_growing {
            return Ok(());
        }
        self.source.check()?;
        match self.array.as_ref().map(|array| array.bytes) {
            Some(stated) if found < stated => Err(Problem::Truncated { found, stated }),
            Some(stated) if found > stated => Err(Problem::Overlong { stated }),
            _ if found.is_multiple_of(self.stride() as u64) => Ok(()),
            _ => Err(Problem::PartialElement { bytes: found, element: self.stride() }),
        }
    }

    /// The file, as it was named.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The number of elements that have not been read, unless only the end will tell.
    pub fn remaining(&self) -> Option<u64> {
        Some(self.total?.saturating_sub(self.position) / self.stride() as u64)
    }

    /// A NumPy file's shape in elements, and so without the lanes of a vector.
    pub fn shape(&self) -> Option<&[usize]> {
        self.array.as_ref()?.shape.as_deref()
    }

    /// The layout in which to save its elements again. A NumPy file keeps its type and shape.
    pub fn layout(&self) -> Layout {
        let raw = || Layout::new(self.data_type.clone(), None);
        self.array.as_ref().map_or_else(raw, |array| array.layout.clone())
    }

    /// The next `count` elements, or fewer at the end.
    pub fn read(&mut self, count: usize) -> Result<Vec<u8>, DataError> {
        let mut data = Vec::new();
        self.append_to(&mut data, count).map(|()| data)
    }

    /// The same at the end of `data`, for a stream that uses its memory again.
    pub fn append_to(&mut self, data: &mut Vec<u8>, count: usize) -> Result<(), DataError> {
        self.take(data, count).map_err(refusal(&self.path))
    }

    /// All the elements that are left.
    pub fn read_all(&mut self) -> Result<Vec<u8>, DataError> {
        self.read(usize::MAX)
    }

    /// The elements that are at hand. It waits for one, and gives none only at the end.
    pub fn read_some(&mut self) -> Result<Vec<u8>, DataError> {
        let at_hand = loop {
            match self.reader.fill_buf() {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                // A failure is met again below.
                bytes => break bytes.map_or(0, <[u8]>::len),
            }
        };
        self.read((at_hand / self.stride()).max(1))
    }

    fn take(&mut self, data: &mut Vec<u8>, count: usize) -> Result<(), Problem> {
        let wanted = (count as u64).saturating_mul(self.stride() as u64);
        let left = self.total.map(|total| total.saturating_sub(self.position));
        let start = data.len();
        // Only a file's stated size has been checked.
        if let Some(left) = left.filter(|_| self.source.opened.is_file()) {
            let room = usize::try_from(wanted.min(left)).unwrap_or(usize::MAX);
            data.try_reserve_exact(room).map_err(io::Error::from)?;
        }
        // One byte too many shows a pipe that goes on after its array.
        let limit = left.filter(|_| self.array.is_some()).map(|left| left.saturating_add(1));
        let limit = wanted.min(limit.unwrap_or(u64::MAX));
        self.position += self.reader.by_ref().take(limit).read_to_end(data)? as u64;
        if ((data.len() - start) as u64) < wanted
            || self.total.is_some_and(|total| self.position > total)
        {
            self.check_end(self.position)?;
        } else if !self.is_growing {
            self.source.check()?;
        }
        self.array.iter().for_each(|array| array.convert(data, start));
        Ok(())
    }
}

fn refusal(path: &Path) -> impl FnOnce(Problem) -> DataError {
    |problem| DataError::Read { path: path.into(), problem }
}

/// Reads as much as it takes to tell the format, and no more than a pipe has ready.
fn read_start(file: &mut File, data_type: &DataType) -> io::Result<Vec<u8>> {
    let (mut start, mut chunk) = (Vec::new(), [0; recognise::SAMPLE_BYTES]);
    while start.len() < chunk.len()
        && (npy::MAGIC[..npy::MAGIC.len() - 1].starts_with(&start)
            || recognise::may_be_text(&start, data_type))
    {
        match file.read(&mut chunk) {
            Ok(0) => break,
            Ok(count) => start.extend(&chunk[..count]),
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(start)
}
