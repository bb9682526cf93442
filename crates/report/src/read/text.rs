//! Reading a text file a line at a time, in bounded memory.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use fpgart_base::text::decode;
use fpgart_bitstream::{MAX_ROWS, MAX_TEXT_BYTES};

use super::BadRows;
use crate::ProfileError;

const LISTED_BAD_ROWS: u64 = 10;

pub(super) fn refused(path: &Path) -> impl Fn(io::Error) -> ProfileError {
    |cause| ProfileError::Read { path: path.into(), cause }
}

fn open_file(path: &Path) -> io::Result<File> {
    // Opening a FIFO would block, and a dump is read more than once.
    match path.metadata()?.is_file() {
        true => File::open(path),
        false => Err(io::Error::other("not a regular file")),
    }
}

pub(crate) fn start_of(path: &Path) -> Result<String, ProfileError> {
    let mut start = Vec::new();
    open_file(path)
        .and_then(|file| file.take(1024).read_to_end(&mut start))
        .map_err(refused(path))?;
    Ok(decode(&start))
}

/// The file as UTF-8, without its byte order mark.
pub(super) fn open(path: &Path) -> Result<Box<dyn BufRead>, ProfileError> {
    let mut reader = BufReader::with_capacity(1 << 16, open_file(path).map_err(refused(path))?);
    match encoding_rs::Encoding::for_bom(reader.fill_buf().map_err(refused(path))?) {
        Some((encoding, length)) if encoding == encoding_rs::UTF_8 => reader.consume(length),
        Some(_) => {
            let mut bytes = Vec::new();
            reader.read_to_end(&mut bytes).map_err(refused(path))?;
            return Ok(Box::new(Cursor::new(decode(&bytes))));
        }
        None => {}
    }
    Ok(Box::new(reader))
}

/// Why a line was not taken.
pub(super) enum Fault {
    /// It is damaged, and the others may still be good.
    Row(String),
    /// It shows that the file is of no use.
    File(ProfileError),
}

impl From<String> for Fault {
    fn from(why: String) -> Self {
        Self::Row(why)
    }
}

pub(super) struct Line<'a> {
    pub number: u64,
    /// Without the space around it.
    pub text: &'a str,
    /// False if the file ends inside it.
    pub is_whole: bool,
}

/// Calls `take` with each line, until that returns false. Returns the notes on what was left out.
pub(super) fn each_line(
    path: &Path,
    bad_rows: BadRows,
    mut take: impl FnMut(Line<'_>) -> Result<bool, Fault>,
) -> Result<Vec<String>, ProfileError> {
    let (mut reader, mut bytes) = (open(path)?, Vec::new());
    let (mut notes, mut skipped) = (Vec::new(), 0);
    for number in 1.. {
        let malformed = |why| ProfileError::Malformed { path: path.into(), line: number, why };
        bytes.clear();
        let mut limited = reader.by_ref().take(MAX_TEXT_BYTES as u64);
        match limited.read_until(b'\n', &mut bytes).map_err(refused(path))? {
            0 => break,
            MAX_TEXT_BYTES => {
                return Err(malformed("it is longer than the limit of 16 MiB".into()));
            }
            _ => {}
        }
        let (text, is_whole) = (String::from_utf8_lossy(&bytes), bytes.ends_with(b"\n"));
        match take(Line { number, text: text.trim(), is_whole }) {
            Ok(true) => {}
            Ok(false) => break,
            Err(Fault::File(error)) => return Err(error),
            Err(Fault::Row(why)) if !is_whole => {
                notes.push(format!(
                    "{}; the file is cut off there, so that row is left out",
                    malformed(why)
                ));
            }
            Err(Fault::Row(why)) if bad_rows == BadRows::Refuse => return Err(malformed(why)),
            Err(Fault::Row(why)) => {
                skipped += 1;
                notes.extend(
                    (skipped <= LISTED_BAD_ROWS).then(|| format!("left out: {}", malformed(why))),
                );
            }
        }
    }
    if skipped > LISTED_BAD_ROWS {
        notes.push(format!("{skipped} rows of {} are left out in all", path.display()));
    }
    Ok(notes)
}

/// Things by name, in the order in which they were first met.
pub(super) struct Named<T> {
    pub items: Vec<T>,
    positions: HashMap<String, usize>,
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self { items: Vec::new(), positions: HashMap::new() }
    }
}

impl<T> Named<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        self.positions.get(name).map(|&position| &self.items[position])
    }

    pub fn entry(&mut self, name: &str, new: impl FnOnce() -> T) -> Result<&mut T, String> {
        let position = match self.positions.get(name) {
            Some(&position) => position,
            None if self.items.len() == MAX_ROWS => {
                return Err(format!("there are more names than the limit of {MAX_ROWS}"));
            }
            None => {
                self.positions.insert(name.into(), self.items.len());
                self.items.push(new());
                self.items.len() - 1
            }
        };
        Ok(&mut self.items[position])
    }
}
