//! Lets fpgart link on a machine with no OpenCL, and builds the libraries that `fpgart exec` carries.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// Each with the macro that is all of its crate in `platform-shims`, which a package cannot hold.
const LIBRARIES: [(&str, &str); 2] =
    [("front.so", "export_opencl_front"), ("card.so", "export_virtual_card")];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=src");
    let mut code = DefaultHasher::new();
    hash_files(Path::new("src"), &mut code)?;
    println!("cargo::rustc-env=FPGART_CODE_HASH={:x}", code.finish());
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    stand_in_for_opencl(&out)?;
    match carries_libraries() {
        true => build_libraries(&out),
        false => LIBRARIES.iter().try_for_each(|(name, _)| fs::write(out.join(name), "")),
    }
}

/// Cached builds depend on fpgart's code, which changes between commits of one version.
fn hash_files(folder: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    let paths: io::Result<BTreeSet<_>> =
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect();
    for path in paths? {
        if path.is_dir() {
            hash_files(&path, hasher)?;
        } else if path.is_file() {
            hasher.write(&fs::read(path)?);
        }
    }
    Ok(())
}

/// cl-sys always asks the linker for libOpenCL, though fpgart uses only its types and constants.
fn stand_in_for_opencl(folder: &Path) -> io::Result<()> {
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

/// `cargo install` copies no library. A dependent crate and a debug build in the workspace, which
/// has the libraries as members, are spared the second build.
fn carries_libraries() -> bool {
    let is_workspace = Path::new("platform-shims").exists() && !Path::new(".cargo-ok").exists();
    println!("cargo::rerun-if-env-changed=FPGART_BUILD_NO_FRONT");
    env::var_os("FPGART_BUILD_NO_FRONT").is_none()
        && option_env!("CARGO_PRIMARY_PACKAGE").is_some()
        && env::var_os("CARGO_FEATURE_CLI").is_some()
        && (is_release() || !is_workspace)
}

fn is_release() -> bool {
    env::var("PROFILE").as_deref() == Ok("release")
}

/// Compiles the crate once more, without the command, and links each library against that.
fn build_libraries(out: &Path) -> io::Result<()> {
    let tool = |name: &str| Command::new(env::var_os(name).unwrap_or(name.to_lowercase().into()));
    let target = env::var("TARGET").unwrap_or_default();
    let mut cargo = tool("CARGO");
    cargo.args(["build", "--locked", "--lib", "--no-default-features", "--features=shims"]);
    cargo.args(["--target", &target, "--target-dir"]).arg(out);
    cargo.args(is_release().then_some("--release"));
    cargo.env("CARGO_PROFILE_RELEASE_LTO", "off").env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "2");
    cargo.env_remove("CARGO_FEATURE_CLI").env_remove("RUSTC_WORKSPACE_WRAPPER");
    run(&mut cargo)?;

    let profile = if is_release() { "release" } else { "debug" };
    let built = out.join(&target).join(profile);
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    for (name, export) in LIBRARIES {
        let source = out.join(name).with_extension("rs");
        fs::write(&source, format!("fpgart::{export}!();"))?;
        let mut rustc = tool("RUSTC");
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-O", "-Cstrip=debuginfo"]);
        rustc.args(["--target", &target]).args(flags.split_terminator('\x1f'));
        rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
        rustc.arg(format!("--extern=fpgart={}", built.join("libfpgart.rlib").display()));
        for folder in [built.join("deps"), out.join(profile).join("deps"), out.into()] {
            rustc.arg("-L").arg(folder);
        }
        run(rustc.arg(source).arg("-o").arg(out.join(name)))?;
    }
    Ok(())
}

fn run(command: &mut Command) -> io::Result<()> {
    let ran = command.output()?;
    let complaint = || io::Error::other(String::from_utf8_lossy(&ran.stderr).replace('\n', " "));
    ran.status.success().then_some(()).ok_or_else(complaint)
}
