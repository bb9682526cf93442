//! Files as text, and sizes and lists as words.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use crate::paths::Unchanged;

/// The largest source, with all its headers, in bytes.
pub const MAX_SOURCE_BYTES: usize = 64 << 20;

/// Text with LF line ends, from UTF-8 or from whatever a byte order mark announces.
pub fn decode(bytes: &[u8]) -> String {
    // encoding_rs would add a sixth to the size of a deployed host.
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units).into()
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest),
    };
    text.replace("\r\n", "\n").replace('\r', "\n")
}

pub fn read_text(path: &Path) -> io::Result<String> {
    match path.metadata()? {
        file if !file.is_file() => Err(io::Error::other("not a regular file")),
        file if file.len() > MAX_SOURCE_BYTES as u64 => Err(io::ErrorKind::FileTooLarge.into()),
        _ => {
            let (mut source, mut bytes) = (Unchanged::new(fs::File::open(path)?)?, Vec::new());
            source.file.read_to_end(&mut bytes)?;
            source.check().map(|()| decode(&bytes))
        }
    }
}

pub fn size(bytes: impl TryInto<u64>) -> String {
    bytes
        .try_into()
        .map_or("over 16 EiB".into(), |bytes: u64| humansize::format_size(bytes, humansize::BINARY))
}

pub fn list(names: &[String]) -> String {
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
