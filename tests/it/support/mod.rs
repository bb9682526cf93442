//! What the tests share.

pub mod aocx;
pub mod kernels;
pub mod machine;
pub mod xclbin;

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

pub use machine::{Machine, Stack};

/// Asserts that a text contains each of some others.
macro_rules! assert_says {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$part.to_string()), "no {:?} in:\n{text}", $part.to_string());)+
    }};
}

/// Declares a test that runs in a process of its own on each of the stacks.
///
/// Drivers read their environment once, and hang when they go wrong. `where` prepares the machine.
macro_rules! on_stacks {
    ([$($stack:ident),*] $(where $prepare:expr;)? fn $name:ident($rig:pat) $body:block) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            fn prepare(machine: $crate::support::Machine) -> $crate::support::Machine {
                $(let machine = ($prepare as fn($crate::support::Machine) -> _)(machine);)?
                machine
            }

            fn body($rig: $crate::support::Stack) -> anyhow::Result<()> {
                $body
                Ok(())
            }

            $(#[test]
            #[allow(non_snake_case)]
            fn $stack() {
                $crate::support::machine::run_isolated($crate::support::Stack::$stack, prepare, body);
            })*
        }
    };
}

/// The text of the error that a call must give.
#[track_caller]
pub fn error_of<T, E: Display>(result: Result<T, E>) -> String {
    result.map(drop).expect_err("it should fail").to_string()
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// `path` if it exists. If not, CI fails, and anywhere else the test says that it is skipped.
pub fn required(path: PathBuf) -> Option<PathBuf> {
    if !path.exists() {
        assert!(env::var_os("CI").is_none(), "{} is missing", path.display());
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        // Unlike `eprintln!`, this is not captured.
        let notice = format!("SKIPPED {test}: there is no {}\n", path.display());
        io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    path.exists().then_some(path)
}

/// A file that a vendor's tools built. These are not part of the repository.
pub fn sample(name: &str) -> Option<PathBuf> {
    let folder = env::var_os("FPGART_TEST_SAMPLES")
        .map_or_else(|| repository().join("../shared/samples"), PathBuf::from);
    required(folder.join(if name.ends_with("xclbin") { "xclbin" } else { "aocx" }).join(name))
}

pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path.as_ref().into()
}

/// Seeded, so that a failure repeats.
pub fn property_config(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0xf96a);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
