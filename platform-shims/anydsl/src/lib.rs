//! AnyDSL's runtime library, `libruntime.so`, over fpgart.
//!
//! Its ABI has no way to return an error, so a failure prints one message and aborts.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "AnyDSL defines these functions")]
#![allow(clippy::undocumented_unsafe_blocks, reason = "each uses what the program vouched for")]

mod devices;
mod host;
mod launch;
mod memory;

use std::fmt::Display;
use std::io::Write;

fn fail(why: impl Display) -> ! {
    let _ = writeln!(std::io::stderr(), "Runtime error: {why}");
    unsafe { libc::fflush(std::ptr::null_mut()) };
    std::process::abort()
}

fn or_fail<T>(result: fpgart::Result<T>) -> T {
    result.unwrap_or_else(|error| fail(error))
}

/// A size or an offset.
fn unsigned(number: i64) -> usize {
    number.try_into().unwrap_or_else(|_| fail(format!("{number} is not a size or an offset")))
}
