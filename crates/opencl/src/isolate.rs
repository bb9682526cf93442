//! Trying a driver in a child process first, where it may abort, exit or hang at no cost.
//!
//! A child inherits every lock that the host's other threads held at the fork, and none of the
//! threads that would release it: the environment's, the loader's, a logger's. It may also inherit
//! a library that is half loaded. So a failure counts only if that cannot be its cause.

use std::ffi::c_void;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdout, fork, pipe2};

const SURVIVED: &str = "\0survived\0";
const KEPT_OUTPUT_BYTES: usize = 4096;
/// How often a host with other threads forks, in search of a moment when they hold nothing.
const FORKS: usize = 3;
const TICK_MS: u8 = 20;
/// A child whose threads have all waited for a lock for this long has probably inherited one.
const LOCK_PATIENCE: Duration = Duration::from_millis(250);
/// XRT prints these ahead of its first message.
const BANNER: [&str; 8] =
    ["XRT build", "Build hash:", "Build date:", "Git branch:", "PID:", "UID:", "HOST:", "EXE:"];

/// What a trial shows.
pub enum Trial {
    Passed,
    /// The attempt's own error, or how the child ended and its last words.
    Failed(String),
    /// There was no child, or it waited for a lock that another thread of the host may have held.
    Inconclusive,
}

enum Ending {
    Answered(String),
    Died(String),
    Hung,
    Locked,
}

/// Runs `attempt` in a child. It must not log, as the logger's output would go nowhere.
pub fn probe(patience: Duration, attempt: &dyn Fn() -> Result<(), String>) -> Trial {
    let is_alone = threads_of("self").count() == 1;
    let mut trial = Trial::Inconclusive;
    for _ in 0..if is_alone { 1 } else { FORKS } {
        match try_once(patience, is_alone, attempt) {
            Ok(Ending::Answered(error)) if error.is_empty() => return Trial::Passed,
            Ok(Ending::Answered(error)) => return Trial::Failed(error),
            Ok(Ending::Hung) => return Trial::Failed(hangs(patience)),
            Ok(Ending::Died(how)) => trial = Trial::Failed(how),
            Ok(Ending::Locked) => trial = Trial::Inconclusive,
            Err(cause) => log::debug!("cannot fork to try a driver first: {cause}"),
        }
    }
    trial
}

/// The symptom of a driver that does not start in time.
pub fn hangs(patience: Duration) -> String {
    format!("hangs (stopped after {patience:?})")
}

fn threads_of(process: &str) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten()
}

/// Whether every thread sleeps on a futex. `None` if Linux does not say.
fn waits_for_locks(child: Pid) -> Option<bool> {
    let mut answer = None;
    for thread in threads_of(&child.to_string()) {
        let file = |name| fs::read_to_string(thread.path().join(name)).unwrap_or_default();
        match file("wchan").as_str() {
            place if place.contains("futex") => answer = Some(true),
            "" | "0" if !file("stat").contains(") R ") => return None,
            _ => return Some(false),
        }
    }
    answer
}

fn try_once(
    patience: Duration,
    is_alone: bool,
    attempt: &dyn Fn() -> Result<(), String>,
) -> nix::Result<Ending> {
    let (reader, writer) = pipe2(OFlag::O_CLOEXEC)?;
    // SAFETY: the child never returns. libc keeps its allocator usable after a fork, and any lock
    // that is stuck in the child is noticed below.
    let ForkResult::Parent { child } = unsafe { fork() }? else { run_child(writer, attempt) };
    drop(writer);

    let (mut reader, mut output) = (File::from(reader), Vec::new());
    let (start, mut last_moved) = (Instant::now(), Instant::now());
    let stop = |ending| {
        let _ = kill(child, Signal::SIGKILL);
        while waitpid(child, None) == Err(Errno::EINTR) {}
        Ok(ending)
    };
    // The pipe's end says nothing: a child that another thread forks may hold it open.
    let status = loop {
        let status = waitpid(child, Some(WaitPidFlag::WNOHANG));
        if status != Ok(WaitStatus::StillAlive) {
            while start.elapsed() < patience && read_more(&mut reader, &mut output, 0) {}
            break status;
        }
        let has_spoken = read_more(&mut reader, &mut output, TICK_MS);
        if let Some(answer) = answer_in(&output) {
            return stop(Ending::Answered(answer));
        }
        let is_locked = if is_alone || has_spoken { Some(false) } else { waits_for_locks(child) };
        if is_locked != Some(true) {
            last_moved = Instant::now();
        }
        let is_late = start.elapsed() > patience;
        if last_moved.elapsed() > LOCK_PATIENCE || (is_late && is_locked != Some(false)) {
            return stop(Ending::Locked);
        }
        if is_late {
            return stop(Ending::Hung);
        }
    };
    if let Some(answer) = answer_in(&output) {
        return Ok(Ending::Answered(answer));
    }
    let how = match status {
        Ok(WaitStatus::Signaled(_, signal, _)) => format!("ends the process with {signal}"),
        _ => "exits the process".to_owned(),
    };
    Ok(Ending::Died(match last_words(&String::from_utf8_lossy(&output)) {
        Some(words) => format!("{how}, saying: {words}"),
        None => how,
    }))
}

/// Keeps the end of the child's output. Returns whether there was more.
fn read_more(reader: &mut File, output: &mut Vec<u8>, wait_ms: u8) -> bool {
    let mut chunk = [0; 1024];
    if poll(&mut [PollFd::new(reader.as_fd(), PollFlags::POLLIN)], wait_ms) != Ok(1) {
        return false;
    }
    let count = reader.read(&mut chunk).unwrap_or(0);
    if count == 0 {
        // A closed pipe is always ready.
        thread::sleep(Duration::from_millis(wait_ms.min(1).into()));
    }
    output.extend(&chunk[..count]);
    output.drain(..output.len().saturating_sub(KEPT_OUTPUT_BYTES));
    count > 0
}

fn answer_in(output: &[u8]) -> Option<String> {
    Some(String::from_utf8_lossy(output).split_once(SURVIVED)?.0.rsplit('\0').next()?.to_owned())
}

fn last_words(output: &str) -> Option<&str> {
    // Rust's own last words would pass for the driver's.
    let lines = output.split("fatal runtime error").next()?.lines().map(str::trim);
    let mut lines = lines.filter(|line| !BANNER.iter().any(|start| line.starts_with(start)));
    Some(lines.rfind(|line| !line.is_empty())?.trim_start_matches("what():").trim())
}

extern "C" fn leave() {
    // SAFETY: always sound. It skips the host's exit handlers and its buffered output.
    unsafe { libc::_exit(0) }
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __fpurge(stream: *mut libc::FILE);
}

fn run_child(writer: OwnedFd, attempt: &dyn Fn() -> Result<(), String>) -> ! {
    let _ = (dup2_stdout(&writer), dup2_stderr(&writer), setrlimit(Resource::RLIMIT_CORE, 0, 0));
    // SAFETY: the default action needs no handler, and `leave` can run at any time. Exit handlers
    // run last to first, so a driver's `exit` reaches it before any of the host's. No other thread
    // uses the stream.
    unsafe {
        for fatal in [Signal::SIGABRT, Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGILL] {
            let _ = signal(fatal, SigHandler::SigDfl);
        }
        libc::atexit(leave);
        // What the host has buffered is not the driver's, and what the driver buffers would be lost.
        __fpurge(stdout);
        libc::setvbuf(stdout, ptr::null_mut(), libc::_IONBF, 0);
    }
    let writer = File::from(writer);
    on_bare_thread(&|| {
        let error = attempt().err().unwrap_or_default();
        let _ = (&writer).write_all(format!("\0{error}{SURVIVED}").as_bytes());
    });
    // SAFETY: as in `leave`.
    unsafe { libc::_exit(0) }
}

/// C++ prints an exception's text only if it finds no handler on the stack, and every thread that
/// Rust starts has one, which aborts without a word of it.
fn on_bare_thread(job: &dyn Fn()) {
    type Start = extern "C" fn(*mut c_void) -> *mut c_void;
    extern "C-unwind" fn start(job: *mut c_void) -> *mut c_void {
        // SAFETY: it points at the job below, whose thread waits for this one.
        unsafe { (*job.cast::<&dyn Fn()>())() };
        ptr::null_mut()
    }
    // SAFETY: the two kinds of function are called alike, and an unwinding that finds no handler
    // aborts before it starts. Only one of the two threads runs at a time.
    unsafe {
        let start = mem::transmute::<*const (), Start>(start as *const ());
        let (mut thread, data) = (mem::zeroed(), (&raw const job).cast_mut().cast());
        match libc::pthread_create(&mut thread, ptr::null(), start, data) {
            0 => drop(libc::pthread_join(thread, ptr::null_mut())),
            _ => drop(start(data)),
        }
    }
}
