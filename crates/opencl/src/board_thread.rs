//! The thread on which Intel boards are opened and programmed.
//!
//! The `aclsoc` and `aclpci` kernel drivers send a board's interrupts, as a real-time signal, to
//! the one thread that opened it, and programming opens it anew. If that thread has ended or blocks
//! the signal, no kernel is ever seen to end. This thread lives as long as the process.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;
use std::thread::{self, ThreadId};
use std::{mem, process};

use nix::libc;
use nix::sys::signal::SigSet;
use parking_lot::{Condvar, Mutex};

type Job = &'static mut (dyn FnMut() + Send);

/// The job that waits or runs. It is taken away when it has ended.
static JOB: Mutex<Option<Job>> = Mutex::new(None);
static CHANGED: Condvar = Condvar::new();

/// Runs `job` on the thread, and waits for it.
pub fn run<T: Send>(job: impl FnOnce() -> T + Send) -> T {
    if !is_elsewhere() {
        return job();
    }
    let (mut job, mut outcome) = (Some(job), None);
    hand_over(&mut || outcome = job.take().map(|job| catch_unwind(AssertUnwindSafe(job))));
    match outcome {
        Some(Ok(value)) => value,
        Some(Err(panic)) => resume_unwind(panic),
        None => unreachable!("a job is taken away only after it has run"),
    }
}

/// Starts the thread, and returns whether there is one that is not the caller's.
fn is_elsewhere() -> bool {
    static THREAD: OnceLock<Option<(u32, ThreadId)>> = OnceLock::new();
    let thread = THREAD.get_or_init(|| {
        let builder = thread::Builder::new()
            .name("fpgart-board".into())
            .stack_size(super::DRIVER_STACK_BYTES);
        let started = builder.spawn(serve).inspect_err(|cause| {
            log::warn!("cannot start a thread, so the one that opens a board must last: {cause}");
        });
        Some((process::id(), started.ok()?.thread().id()))
    });
    // A forked child has none of its parent's threads.
    thread.is_some_and(|(owner, id)| owner == process::id() && id != thread::current().id())
}

fn hand_over(job: &mut (dyn FnMut() + Send)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    // Programs that the board's library starts inherit the mask, so the job gets the caller's.
    let mask = SigSet::thread_get_mask().unwrap_or(SigSet::empty());
    let mut masked = || {
        block_all_but_interrupts(mask);
        job();
        block_all_but_interrupts(SigSet::all());
    };
    let mut slot = JOB.lock();
    // SAFETY: only the lifetime changes, and this function returns after the thread has let go.
    *slot = Some(unsafe { mem::transmute::<&mut (dyn FnMut() + Send), Job>(&mut masked) });
    CHANGED.notify_all();
    CHANGED.wait_while(&mut slot, |slot| slot.is_some());
}

fn serve() {
    let mut slot = JOB.lock();
    loop {
        if let Some(job) = slot.take() {
            job();
            CHANGED.notify_all();
        }
        CHANGED.wait(&mut slot);
    }
}

/// Between jobs the thread blocks the rest, or it would take signals that the host waits for.
fn block_all_but_interrupts(wanted: SigSet) {
    let mut mask = *wanted.as_ref();
    let faults = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];
    // SAFETY: a set that is initialised, and signals that exist.
    unsafe {
        for signal in (libc::SIGRTMIN()..=libc::SIGRTMAX()).chain(faults) {
            libc::sigdelset(&mut mask, signal);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut());
    }
}
