//! Running clang. It is a process of its own, so its crashes and its LLVM are not the host's.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use nix::sys::memfd::{MFdFlags, memfd_create};

/// Distributions put the version in the name. `_BitInt` came with 14.
const VERSIONS: RangeInclusive<u32> = 14..=40;
/// Macros and includes can multiply without end.
const PATIENCE: Duration = Duration::from_secs(120);
/// The process may be of another kind than the system's clang, as a 32-bit host on a 64-bit board is.
const TARGET: &[&str] = if cfg!(target_arch = "arm") {
    &["--target=armv7-linux-gnueabihf"]
} else if cfg!(target_arch = "aarch64") {
    &["--target=aarch64-linux-gnu"]
} else {
    &[]
};
const MOST_LOG_BYTES: u64 = 1 << 20;

/// What to tell a user who has no clang.
pub const INSTALL_CLANG: &str = "install clang 14 or later (on Debian and Ubuntu: \
    apt install clang), or name it in FPGART_CLANG";

/// The program that `FPGART_CLANG` names, or else the newest clang on the path.
pub fn find_clang() -> Option<PathBuf> {
    // A host that was started with no PATH still has the system's programs.
    let folders = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let folders = [folders, vec!["/usr/bin".into()]].concat();
    let usual = VERSIONS.rev().map(|version| format!("clang-{version}")).chain(["clang".into()]);
    let named = env::var_os("FPGART_CLANG").filter(|name| !name.is_empty());
    let names = named.map_or_else(|| usual.map(OsString::from).collect(), |name| vec![name]);
    names.into_iter().find_map(|name| {
        folders.iter().map(|folder| folder.join(&name)).find(|program| program.is_file())
    })
}

pub struct Output {
    pub bytes: Vec<u8>,
    pub log: String,
    pub has_failed: bool,
}

/// Gives `source` to clang as OpenCL C. The error is a build log.
pub(super) fn run(flags: &[OsString], source: &str, most_bytes: usize) -> Result<Output, String> {
    let language = ["-x", "cl", "-nostdlibinc"].map(OsString::from);
    run_clang(&[&language, flags, &["-".into()]].concat(), source, most_bytes, PATIENCE)
}

/// Has `source` on clang's standard input.
pub fn run_clang(
    flags: &[OsString],
    source: &str,
    most_bytes: usize,
    patience: Duration,
) -> Result<Output, String> {
    let missing = || format!("error: the fallback needs clang: {INSTALL_CLANG}\n");
    let program = find_clang().ok_or_else(missing)?;
    let mut command = Command::new(&program);
    command.args(["-fno-caret-diagnostics", "-fno-crash-diagnostics"]);
    command.args(TARGET).args(flags);
    for variable in ["LD_PRELOAD", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"] {
        command.env_remove(variable);
    }
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = file_in_memory(source).and_then(|input| command.stdin(input).spawn());
    let mut child = child.map_err(|cause| {
        format!("error: cannot run {}: {cause}; {INSTALL_CLANG}\n", program.display())
    })?;

    let (output, errors) = (child.stdout.take(), child.stderr.take());
    let (sender, receiver) = mpsc::channel();
    let (bytes, log) = thread::scope(|scope| {
        scope.spawn(move || sender.send(read_up_to(output, most_bytes as u64 + 1)));
        let log = scope.spawn(|| read_up_to(errors, MOST_LOG_BYTES));
        let bytes = receiver.recv_timeout(patience).ok().filter(|all| all.len() <= most_bytes);
        if bytes.is_none() {
            let _ = child.kill();
        }
        (bytes, log.join().unwrap_or_default())
    });
    let log = String::from_utf8_lossy(&log).into_owned();
    // A host that ignores SIGCHLD leaves no status to wait for.
    let has_failed = child.wait().map_or(log.contains("error: "), |status| !status.success());
    let Some(bytes) = bytes else {
        let first = log.lines().find(|line| line.contains("error: ")).unwrap_or_default();
        return Err(format!(
            "error: the source is past the limit of {} MiB or {patience:?} in clang. \
            Does a header lack its guard?\n{first}",
            most_bytes >> 20
        ));
    };
    if has_failed && !log.contains("error: ") {
        return Err(format!("error: {} crashed on this source\n", program.display()));
    }
    Ok(Output { bytes, log, has_failed })
}

/// With a pipe, a clang that ends early would send the host a SIGPIPE.
fn file_in_memory(text: &str) -> io::Result<File> {
    let file = File::from(memfd_create("fpgart-source", MFdFlags::MFD_CLOEXEC)?);
    file.write_all_at(text.as_bytes(), 0).map(|()| file)
}

fn read_up_to(pipe: Option<impl Read>, limit: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = pipe.map(|pipe| pipe.take(limit).read_to_end(&mut bytes));
    bytes
}
