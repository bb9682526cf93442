//! Files that would pass for raw elements, and are something else.

use std::path::Path;

use fpgart_base::{paths, text};
use fpgart_bitstream::NumberKind;

use super::{DataType, Problem};

/// How much of a file is looked at.
pub(super) const SAMPLE_BYTES: usize = 4096;

const RAW_ENDINGS: [&str; 2] = ["bin", "raw"];
const TEXT_ENDINGS: [&str; 8] = ["txt", "csv", "tsv", "json", "jsonl", "xml", "yaml", "yml"];
const CONTAINERS: [(&[u8], &str); 9] = [
    (b"PK\x03\x04", "a ZIP file or a spreadsheet"),
    (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "a spreadsheet"),
    (b"\x1f\x8b\x08", "a gzip file"),
    (b"\xfd7zXZ\0", "an xz file"),
    (b"\x28\xb5\x2f\xfd", "a zstd file"),
    (b"\x89HDF\r\n", "an HDF5 file"),
    (b"MATLAB ", "a MATLAB file"),
    (b"\x89PNG\r\n", "a PNG image"),
    (b"RIFF", "a WAV file or another RIFF file"),
];
/// Fewer printable bytes than this may well be numbers.
const SHORTEST_PROSE: usize = 16;

/// Whether the kernel may be one that reads files of any kind, such as a search or a hash.
fn takes_bytes(data_type: &DataType) -> bool {
    data_type.element.map_or(data_type.bytes(), |element| element.lane_bytes.into()) == 1
}

/// Whether the kernel may be one that parses numbers itself.
fn takes_characters(data_type: &DataType) -> bool {
    takes_bytes(data_type) && data_type.element.is_some_and(|it| it.kind == NumberKind::Signed)
}

fn refuse(format: impl Into<String>) -> Result<(), Problem> {
    Err(Problem::Foreign { format: format.into() })
}

/// Refuses a name that promises another format.
pub(super) fn check_name(path: &Path, data_type: &DataType) -> Result<(), Problem> {
    let ending = paths::ending(path);
    match ending == "npz" || (TEXT_ENDINGS.contains(&&*ending) && !takes_bytes(data_type)) {
        true => refuse(format!("a .{ending} file")),
        false => Ok(()),
    }
}

/// Whether more of a pipe must be awaited to tell. A writer of raw numbers is not kept waiting.
pub(super) fn may_be_text(start: &[u8], data_type: &DataType) -> bool {
    let is_text = |byte: &u8| match takes_bytes(data_type) {
        true => byte.is_ascii_digit() || b"+-.,; \t\r\n[]".contains(byte),
        false => byte.is_ascii_graphic() || byte.is_ascii_whitespace(),
    };
    !takes_characters(data_type) && start.iter().all(is_text)
}

/// Refuses the start of a file in another format. A name that says "raw" is believed, unless the
/// content is plainly something else.
pub(super) fn check_content(
    path: &Path,
    start: &[u8],
    data_type: &DataType,
) -> Result<(), Problem> {
    let says_raw = RAW_ENDINGS.contains(&&*paths::ending(path));
    let may_hold_anything = says_raw || takes_bytes(data_type);
    let may_hold_digits = takes_characters(data_type) || (says_raw && takes_bytes(data_type));
    let container = CONTAINERS.iter().find(|(magic, _)| start.starts_with(magic));
    let text = text::decode(start);
    let is_heading = text.ends_with('\n') && text.contains([',', ';', '\t']);
    let is_prose = is_heading || (text.contains('\n') && text.len() >= SHORTEST_PROSE);
    match container {
        Some(_) if text.starts_with("PK") && text.contains(".npy") => refuse("a .npz file"),
        Some((_, name)) if !may_hold_anything => refuse(*name),
        _ if text.starts_with("version https://git-lfs") => refuse("a Git LFS pointer"),
        _ if !is_printable(&text) => Ok(()),
        _ if is_table(&text) && !may_hold_digits => refuse("text"),
        _ if is_prose && !may_hold_anything => refuse("text"),
        _ => Ok(()),
    }
}

/// A few characters beyond ASCII leave room for a heading in any encoding.
fn is_printable(text: &str) -> bool {
    // Old Windows programs end a file with Ctrl-Z.
    let is_binary = |c: char| c.is_ascii_control() && !c.is_ascii_whitespace() && c != '\x1a';
    let foreign = text.chars().filter(|c| !c.is_ascii()).count();
    !text.contains(is_binary) && foreign * 5 <= text.chars().count()
}

/// Whether at least half of the words are numbers.
fn is_table(text: &str) -> bool {
    let is_separator = |c: char| c.is_whitespace() || ",;:|()[]{}\"'".contains(c);
    let words = || text.split(is_separator).filter(|word| !word.is_empty());
    let is_hexadecimal = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit())
            && word.trim_start_matches("0x").chars().all(|c| c.is_ascii_hexdigit())
    };
    let numbers =
        words().filter(|word| word.parse::<f64>().is_ok() || is_hexadecimal(word)).count();
    // One number with no line end could be any four bytes.
    numbers * 2 >= words().count() && numbers + usize::from(text.ends_with('\n')) >= 2
}
