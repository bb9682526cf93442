//! Lets fpgart link on a machine with no OpenCL.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

/// cl-sys always asks the linker for libOpenCL, though fpgart uses only its types and constants.
fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    match real_library() {
        // A stand-in would hide it from a program that also links OpenCL itself.
        Some(library) => println!("cargo::rerun-if-changed={}", library.display()),
        None => {
            fs::write(folder.join("libOpenCL.so"), "/* An empty linker script. */\n")?;
            println!("cargo::rustc-link-search=native={}", folder.display());
        }
    }
    Ok(())
}

fn real_library() -> Option<PathBuf> {
    let linker = env::var_os("RUSTC_LINKER").unwrap_or_else(|| "cc".into());
    let answer = Command::new(linker).arg("-print-file-name=libOpenCL.so").output().ok()?;
    let path = PathBuf::from(String::from_utf8_lossy(&answer.stdout).trim());
    (path.is_absolute() && path.exists()).then_some(path)
}
