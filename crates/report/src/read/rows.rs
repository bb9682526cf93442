//! The rows of a CSV file, as its writer or a spreadsheet has saved it, in bounded memory.
//!
//! Each line is parsed by itself. The vendors quote no cell, so a quote in a user's label must not
//! swallow the lines after it.

use std::io::{self, BufRead};
use std::path::Path;

use csv_core::{ReadRecordResult, ReaderBuilder};
use fpgart_bitstream::MAX_TEXT_BYTES;

use super::{BadRows, text};
use crate::ProfileError;

const LISTED_BAD_ROWS: u64 = 10;
/// What XRT writes where it has no figure, and what spreadsheets make of that.
const NO_FIGURE: [&str; 7] = ["", "N/A", "#N/A", "nan", "-nan", "inf", "-inf"];

/// Why a row was not taken.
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

/// A line that is not blank.
pub(super) struct Row<'a> {
    pub number: u64,
    /// False if the file ends inside its last cell.
    pub is_whole: bool,
    /// The cells, one after another, and where each ends.
    text: &'a str,
    ends: &'a [usize],
    dialect: Dialect,
}

impl<'a> Row<'a> {
    /// The number of cells, without the empty ones at the end.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Without the space around it. Empty past the end.
    pub fn cell(&self, at: usize) -> &'a str {
        let Some(&end) = self.ends.get(at) else { return "" };
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.text.get(start..end).unwrap_or_default().trim()
    }

    pub fn cells(&self) -> impl Iterator<Item = &'a str> {
        (0..self.len()).map(|at| self.cell(at))
    }

    /// `what` names the cell for the error, as in `its start`.
    pub fn integer(&self, at: usize, what: &str) -> Result<u64, String> {
        let cell = self.cell(at);
        cell.parse().or_else(|_| {
            // A spreadsheet may write 12 as `12.00` or `1.2E+01`, and a large number in few digits.
            let digits = cell.bytes().take_while(|byte| !b"eE".contains(byte));
            let exact_below = 10_f64.powi(digits.filter(u8::is_ascii_digit).count().min(15) as i32);
            match self.figure(cell, what) {
                _ if at >= self.len() => Err(format!("the row ends before {what}")),
                Ok(Some(number)) if number.fract() == 0.0 && number < exact_below => {
                    Ok(number as u64)
                }
                Ok(Some(_)) if cell.contains(['e', 'E']) => {
                    Err(format!("a spreadsheet has rounded {what} to {cell:.32}"))
                }
                _ => Err(format!("expected a number as {what}, but found {cell:.32?}")),
            }
        })
    }

    /// A number that is not negative, or `None` where the writer had no figure.
    pub fn figure(&self, cell: &str, what: &str) -> Result<Option<f64>, String> {
        let has_thousands =
            |(whole, rest): (&str, &str)| whole.len() <= 3 && whole != "0" && rest.len() == 3;
        let number = match cell.split_once(',').filter(|_| self.dialect.separator != b',') {
            Some((whole, fraction)) => format!("{}.{fraction}", whole.replace('.', "")).parse(),
            None if self.dialect.has_decimal_commas
                && cell.split_once('.').is_some_and(has_thousands) =>
            {
                return Err(format!(
                    "the file has decimal commas, so the point in {cell}, {what}, may or may not separate thousands; save it without such separators"
                ));
            }
            None => cell.parse::<f64>(),
        };
        match number {
            Ok(number) if number.is_finite() && number >= 0.0 => Ok(Some(number)),
            _ if NO_FIGURE.iter().any(|mark| cell.eq_ignore_ascii_case(mark)) => Ok(None),
            _ => Err(format!("expected a number as {what}, but found {cell:.32?}")),
        }
    }

    /// A cell in milliseconds, as nanoseconds.
    pub fn moment(&self, at: usize) -> Result<u64, String> {
        let time = self.figure(self.cell(at), "its time")?.ok_or("the row has no time")?;
        Ok((time * 1e6).round() as u64)
    }
}

#[derive(Clone, Copy)]
struct Dialect {
    separator: u8,
    /// A spreadsheet that writes these separates its cells with something else.
    has_decimal_commas: bool,
}

impl Dialect {
    /// A cell holds at most one decimal comma, so another separator wins a tie.
    fn of(start: &str) -> Self {
        let count = |&separator: &u8| start.bytes().filter(|&byte| byte == separator).count();
        let others = [b';', b'\t'].into_iter().filter(|other| count(other) > 0);
        let separator = [b','].into_iter().chain(others).max_by_key(count).unwrap_or(b',');
        let is_decimal = |three: &[u8]| matches!(three, [b'0'..=b'9', b',', b'0'..=b'9']);
        Self {
            separator,
            has_decimal_commas: separator != b',' && start.as_bytes().windows(3).any(is_decimal),
        }
    }
}

struct Splitter {
    dialect: Dialect,
    /// One that heeds quotes, and one for a line whose quote never closes.
    readers: [csv_core::Reader; 2],
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    fn new(start: &str) -> Self {
        let dialect = Dialect::of(start);
        let reader =
            |quoting| ReaderBuilder::new().delimiter(dialect.separator).quoting(quoting).build();
        Self { dialect, readers: [true, false].map(reader), text: Vec::new(), ends: Vec::new() }
    }

    /// `line` ends in a line feed.
    fn split(&mut self, line: &str, number: u64, has_line_end: bool) -> Row<'_> {
        let most_cells = memchr::memchr_iter(self.dialect.separator, line.as_bytes()).count() + 1;
        self.text.resize(self.text.len().max(line.len()), 0);
        self.ends.resize(self.ends.len().max(most_cells), 0);
        let record = self.readers.iter_mut().find_map(|reader| {
            reader.reset();
            let (outcome, _, bytes, cells) =
                reader.read_record(line.as_bytes(), &mut self.text, &mut self.ends);
            (outcome == ReadRecordResult::Record).then_some((bytes, cells))
        });
        let (bytes, cells) = record.unwrap_or_default();
        let mut row = Row {
            number,
            is_whole: has_line_end,
            text: str::from_utf8(&self.text[..bytes]).unwrap_or_default(),
            ends: &self.ends[..cells],
            dialect: self.dialect,
        };
        while row.len() > 0 && row.cell(row.len() - 1).is_empty() {
            (row.ends, row.is_whole) = (&row.ends[..row.len() - 1], true);
        }
        row
    }
}

/// Adds a line to `line`, without its end, which is LF, CR LF or CR. Returns whether it has one.
fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    while line.len() < MAX_TEXT_BYTES {
        let bytes = reader.fill_buf()?;
        let end = memchr::memchr2(b'\n', b'\r', bytes);
        let (length, is_cr) = end.map_or((bytes.len(), false), |at| (at, bytes[at] == b'\r'));
        line.extend_from_slice(&bytes[..length]);
        reader.consume(length + usize::from(end.is_some()));
        if is_cr && reader.fill_buf()?.starts_with(b"\n") {
            reader.consume(1);
        }
        if end.is_some() || length == 0 {
            return Ok(end.is_some());
        }
    }
    Ok(false)
}

/// What `test` makes of the first row of `start` that it knows. `start` is the start of a file.
pub(super) fn find_in<T>(start: &str, test: impl Fn(&Row<'_>) -> Option<T>) -> Option<T> {
    let mut splitter = Splitter::new(start);
    start.split(['\n', '\r']).find_map(|line| test(&splitter.split(&format!("{line}\n"), 0, true)))
}

/// Calls `take` with each row, until that returns false. Returns the notes on what was left out.
pub(super) fn each_row(
    path: &Path,
    bad_rows: BadRows,
    mut take: impl FnMut(&Row<'_>) -> Result<bool, Fault>,
) -> Result<Vec<String>, ProfileError> {
    let mut splitter = Splitter::new(&text::start_of(path)?);
    let (mut reader, mut line) = (text::open(path)?, Vec::new());
    let (mut notes, mut skipped) = (Vec::new(), 0);
    for number in 1.. {
        let malformed = |why| ProfileError::Malformed { path: path.into(), line: number, why };
        line.clear();
        let has_line_end = read_line(&mut reader, &mut line).map_err(text::refused(path))?;
        if line.len() >= MAX_TEXT_BYTES {
            return Err(malformed("it is longer than the limit of 16 MiB".into()));
        } else if line.is_empty() && !has_line_end {
            break;
        }
        line.push(b'\n');
        let row = splitter.split(&String::from_utf8_lossy(&line), number, has_line_end);
        // Excel takes the separator from a first line such as `sep=;`.
        if row.len() == 0 || (number == 1 && row.cell(0).starts_with("sep=")) {
            continue;
        }
        match take(&row) {
            Ok(true) if !row.is_whole && row.len() > 1 => notes.push(
                malformed("it has no line end, so its last cell may be cut short".into())
                    .to_string(),
            ),
            Ok(true) => {}
            Ok(false) => break,
            Err(Fault::File(error)) => return Err(error),
            Err(Fault::Row(why)) if !has_line_end => {
                let error = malformed(why);
                notes.push(format!("{error}; the file is cut off there, so that row is left out"));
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
