//! OpenCL's `printf`, with its vectors, over C's.

use std::ffi::{CStr, CString, c_char, c_int};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;

use nix::libc::snprintf;

const LONGEST_FIELD: usize = 4096;

/// # Safety
/// `format` is a C string, and so is each value that it prints with `%s`.
pub(super) unsafe fn print(format: *const c_char, values: &[Vec<u8>]) {
    // SAFETY: by the caller.
    let text = unsafe { render(CStr::from_ptr(format).to_bytes(), values) };
    let output = std::io::stdout().as_fd().try_clone_to_owned();
    let _ = output.and_then(|output| File::from(output).write_all(&text));
}

unsafe fn render(mut format: &[u8], values: &[Vec<u8>]) -> Vec<u8> {
    fn take<'a>(format: &mut &'a [u8], allowed: &[u8]) -> &'a [u8] {
        let length = format.iter().take_while(|byte| allowed.contains(byte)).count();
        format.split_off(..length).unwrap_or_default()
    }
    let (mut text, mut values) = (Vec::new(), values.iter());
    while let Some(&byte) = format.split_off_first() {
        if byte != b'%' || format.first() == Some(&b'%') {
            format = &format[usize::from(byte == b'%')..];
            text.push(byte);
            continue;
        }
        let flags = take(&mut format, b"-+ #0123456789.");
        let lanes = str::from_utf8(take(&mut format, b"v0123456789")).unwrap_or_default();
        let lanes: usize = lanes.trim_start_matches('v').parse().unwrap_or(1).clamp(1, 16);
        let length = take(&mut format, b"hl");
        let (Some(&conversion), Some(value)) = (format.split_off_first(), values.next()) else {
            break;
        };
        let size = match (lanes, length) {
            (1, b"hh") => 1,
            (1, b"h") if b"diouxX".contains(&conversion) => 2,
            _ => value.len() / lanes.next_power_of_two(),
        };
        for (position, lane) in value.chunks_exact(size.clamp(1, 8)).take(lanes).enumerate() {
            text.extend((position > 0).then_some(b','));
            // SAFETY: by the caller.
            text.extend(unsafe { field(flags, conversion, lane) });
        }
    }
    text
}

unsafe fn field(flags: &[u8], conversion: u8, lane: &[u8]) -> Vec<u8> {
    let unsigned = lane.iter().rev().fold(0_u64, |number, &byte| number << 8 | u64::from(byte));
    let unused = 64 - 8 * lane.len() as u32;
    let length: &[u8] = if b"diouxX".contains(&conversion) { b"ll" } else { b"" };
    let format = CString::new([b"%", flags, length, &[conversion]].concat()).unwrap_or_default();
    let mut field = vec![0_u8; LONGEST_FIELD];
    let (to, format) = (field.as_mut_ptr().cast(), format.as_ptr());
    // SAFETY: each conversion gets the type that it takes, and the caller vouches for strings.
    let count = unsafe {
        match conversion {
            b'd' | b'i' => {
                snprintf(to, LONGEST_FIELD, format, (unsigned << unused) as i64 >> unused)
            }
            b'o' | b'u' | b'x' | b'X' => snprintf(to, LONGEST_FIELD, format, unsigned),
            b'c' => snprintf(to, LONGEST_FIELD, format, unsigned as c_int),
            b's' | b'p' => snprintf(to, LONGEST_FIELD, format, unsigned as usize),
            _ if b"aAeEfFgG".contains(&conversion) => snprintf(
                to,
                LONGEST_FIELD,
                format,
                match lane.len() {
                    2 => half::f16::from_bits(unsigned as u16).to_f64(),
                    4 => f32::from_bits(unsigned as u32).into(),
                    _ => f64::from_bits(unsigned),
                },
            ),
            _ => 0,
        }
    };
    field.truncate((count.max(0) as usize).min(LONGEST_FIELD - 1));
    field
}
