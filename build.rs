//! Gives the code a hash, and builds the libraries that `fpgart exec` carries.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// Cargo.toml declares them.
const LIBRARIES: [&str; 2] = ["fpgart_opencl", "fpgart_card"];

fn main() -> io::Result<()> {
    let mut code = DefaultHasher::new();
    // A published package has no `crates`, and names their exact versions instead.
    for path in ["Cargo.toml", "src", "crates"].map(Path::new).into_iter().filter(|it| it.exists())
    {
        println!("cargo::rerun-if-changed={}", path.display());
        hash_files(path, &mut code)?;
    }
    println!("cargo::rustc-env=FPGART_CODE_HASH={:x}", code.finish());
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    match carries_libraries() {
        true => build_libraries(&out)?,
        false => LIBRARIES.iter().try_for_each(|name| fs::write(out.join(name), ""))?,
    }
    // Reading them for this at each `exec` would take longer than all else that it does.
    let mut libraries = DefaultHasher::new();
    LIBRARIES.iter().try_for_each(|name| hash_files(&out.join(name), &mut libraries))?;
    println!("cargo::rustc-env=FPGART_LIBRARIES_HASH={:x}", libraries.finish());
    Ok(())
}

/// Cached builds depend on fpgart's code, which changes between commits of one version.
fn hash_files(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        hasher.write(&fs::read(path)?);
    } else if path.is_dir() {
        let paths: io::Result<BTreeSet<_>> =
            path.read_dir()?.map(|entry| Ok(entry?.path())).collect();
        paths?.iter().try_for_each(|inner| hash_files(inner, hasher))?;
    }
    Ok(())
}

/// `cargo install` copies no library. A dependent crate needs none, and a debug build in a clone
/// takes them from its `examples` folder.
fn carries_libraries() -> bool {
    let is_clone = Path::new("crates").exists() && !Path::new(".cargo-ok").exists();
    println!("cargo::rerun-if-env-changed=FPGART_BUILD_NO_FRONT");
    env::var_os("FPGART_BUILD_NO_FRONT").is_none()
        && option_env!("CARGO_PRIMARY_PACKAGE").is_some()
        && env::var_os("CARGO_FEATURE_CLI").is_some()
        && (is_release() || !is_clone)
}

fn is_release() -> bool {
    env::var("PROFILE").as_deref() == Ok("release")
}

/// Cargo has no way for a program to depend on a shared library, so this runs a second cargo.
fn build_libraries(out: &Path) -> io::Result<()> {
    println!("cargo::rerun-if-changed=platform-shims");
    let target = env::var("TARGET").unwrap_or_default();
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--locked", "--no-default-features", "--features=fallback"]);
    cargo.args(LIBRARIES.map(|name| format!("--example={name}")));
    cargo.args(["--target", &target, "--target-dir"]).arg(out);
    cargo.args(is_release().then_some("--release"));
    cargo.env("CARGO_PROFILE_RELEASE_LTO", "off").env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "2");
    cargo.env("CARGO_PROFILE_DEV_STRIP", "debuginfo");
    cargo.env_remove("CARGO_FEATURE_CLI").env_remove("RUSTC_WORKSPACE_WRAPPER");
    let ran = cargo.output()?;
    if !ran.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&ran.stderr).replace('\n', " ")));
    }
    let built =
        out.join(target).join(if is_release() { "release" } else { "debug" }).join("examples");
    LIBRARIES.iter().try_for_each(|name| {
        fs::copy(built.join(format!("lib{name}.so")), out.join(name)).map(drop)
    })
}
