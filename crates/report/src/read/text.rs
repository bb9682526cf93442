//! Opening a text file, whatever its encoding.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::ProfileError;

/// Enough for the head of any of the vendors' files.
const START_BYTES: u64 = 4096;

pub(super) fn refused(path: &Path) -> impl Fn(io::Error) -> ProfileError {
    |cause| ProfileError::Read { path: path.into(), cause }
}

/// The file without its byte order mark, and as UTF-8 if that mark names another encoding.
pub(super) fn open(path: &Path) -> Result<impl BufRead + use<>, ProfileError> {
    // Opening a FIFO would block, and a dump is read more than once.
    let file = path.metadata().and_then(|facts| match facts.is_file() {
        true => File::open(path),
        false => Err(io::Error::other("not a regular file")),
    });
    let mut decoder = DecodeReaderBytesBuilder::new();
    let text = decoder.utf8_passthru(true).strip_bom(true).build(file.map_err(refused(path))?);
    Ok(BufReader::with_capacity(1 << 16, text))
}

pub(crate) fn start_of(path: &Path) -> Result<String, ProfileError> {
    let mut start = Vec::new();
    open(path)?.take(START_BYTES).read_to_end(&mut start).map_err(refused(path))?;
    Ok(String::from_utf8_lossy(&start).into_owned())
}

/// Whether `text` starts with `prefix` in either letter case.
pub(super) fn starts_with(text: &str, prefix: &str) -> bool {
    strip_prefix(text, prefix).is_some()
}

pub(super) fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}
