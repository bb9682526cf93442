//! Trying a driver in a child process first, where it may abort, exit or hang at no cost.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, dup2_stderr, dup2_stdout, fork, pipe2};

const SURVIVED: &str = "\0survived\0";
const KEPT_OUTPUT_BYTES: usize = 4096;

/// Runs `attempt` in a child, and returns its short answer. The error says how the child ended,
/// and its last words.
///
/// `attempt` must take none of fpgart's locks and must not log: another thread may have held
/// them at the fork.
pub(crate) fn rehearse(
    patience: Duration,
    attempt: impl FnOnce() -> String,
) -> Result<String, String> {
    let forked = pipe2(OFlag::O_CLOEXEC).and_then(|pipe| {
        // SAFETY: the child only calls into a library that it loads itself, and never returns.
        // libc keeps its allocator and loader usable after a fork; any other lock that is stuck
        // in the child ends in the deadline below.
        Ok((pipe, unsafe { fork() }?))
    });
    let (reader, child) = match forked {
        Ok(((_, writer), ForkResult::Child)) => run_child(writer, attempt),
        Ok(((reader, writer), ForkResult::Parent { child })) => {
            drop(writer);
            (reader, child)
        }
        Err(cause) => {
            log::debug!("cannot fork to try a driver first: {cause}");
            return Ok(String::new());
        }
    };
    let (output, timed_out) = collect(reader.into(), patience);
    if timed_out {
        let _ = kill(child, Signal::SIGKILL);
    }
    let mut ending = waitpid(child, None);
    while ending == Err(Errno::EINTR) {
        ending = waitpid(child, None);
    }
    let output = String::from_utf8_lossy(&output);
    if let Some((before, _)) = output.split_once(SURVIVED) {
        return Ok(before.rsplit('\0').next().unwrap_or_default().to_owned());
    }
    let how = match ending {
        _ if timed_out => format!("hangs (stopped after {patience:?})"),
        Ok(WaitStatus::Signaled(_, signal, _)) => format!("ends the process with {signal}"),
        _ => "exits the process".to_owned(),
    };
    // Rust's own last words, on a C++ exception, would pass for the driver's.
    let output = output.split("fatal runtime error").next().unwrap_or_default();
    Err(match output.lines().map(str::trim).rfind(|line| !line.is_empty()) {
        Some(last_words) => format!("{how}, saying: {last_words}"),
        None => how,
    })
}

extern "C" fn leave() {
    // SAFETY: always sound. It skips the host's exit handlers and its buffered output.
    unsafe { libc::_exit(0) }
}

fn run_child(writer: OwnedFd, attempt: impl FnOnce() -> String) -> ! {
    let _ = (dup2_stdout(&writer), dup2_stderr(&writer), setrlimit(Resource::RLIMIT_CORE, 0, 0));
    // SAFETY: the default action needs no handler, and `leave` can run at any time. Exit handlers
    // run last to first, so a driver's `exit` reaches it before any of the host's.
    unsafe {
        for fatal in [Signal::SIGABRT, Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGILL] {
            let _ = signal(fatal, SigHandler::SigDfl);
        }
        libc::atexit(leave);
    }
    if let Ok(answer) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)) {
        let _ = File::from(writer).write_all(format!("\0{answer}{SURVIVED}").as_bytes());
    }
    // SAFETY: as in `leave`.
    unsafe { libc::_exit(0) }
}

/// Returns the end of the child's output, and whether time ran out.
fn collect(mut reader: File, patience: Duration) -> (Vec<u8>, bool) {
    let start = Instant::now();
    let (mut output, mut chunk) = (Vec::new(), [0; 1024]);
    while !String::from_utf8_lossy(&output).contains(SURVIVED) {
        let Some(left) = patience.checked_sub(start.elapsed()) else { return (output, true) };
        let left = PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX);
        if poll(&mut [PollFd::new(reader.as_fd(), PollFlags::POLLIN)], left) != Ok(1) {
            continue;
        }
        match reader.read(&mut chunk) {
            Ok(0) => break,
            Ok(count) => output.extend(&chunk[..count]),
            Err(_) => continue,
        }
        output.drain(..output.len().saturating_sub(KEPT_OUTPUT_BYTES));
    }
    (output, false)
}
