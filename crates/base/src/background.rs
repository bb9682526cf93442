//! Jobs that repeat on threads of their own, and that get a last turn before the process ends.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, process, thread};

use nix::sys::signal::SigSet;
use parking_lot::Mutex;

/// How long the end of the process waits for a job that is stuck in a driver.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    Regular,
    Last,
}

type Job = Mutex<Option<Box<dyn FnMut(Turn) + Send>>>;

static JOBS: Mutex<Vec<Weak<Job>>> = Mutex::new(Vec::new());
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Dropping it gives the job its last turn. No turn runs after that.
pub struct Ticker {
    job: Arc<Job>,
    thread: thread::Thread,
    process: u32,
}

impl Ticker {
    pub fn start(
        name: &str,
        period: Duration,
        job: impl FnMut(Turn) + Send + 'static,
    ) -> io::Result<Self> {
        let job: Arc<Job> = Arc::new(Mutex::new(Some(Box::new(job))));
        let shared = job.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            // Signals are the host's, and Intel's runtime takes its interrupts as signals.
            let _ = SigSet::all().thread_block();
            loop {
                thread::park_timeout(period);
                let Some(job) = &mut *shared.lock() else { return };
                job(Turn::Regular);
            }
        })?;
        let mut jobs = JOBS.lock();
        jobs.retain(|job| job.strong_count() > 0);
        jobs.push(Arc::downgrade(&job));
        // Anew for each job: handlers run last to first, and this must precede its driver's.
        at_exit(stop_jobs);
        Ok(Self { job, thread: thread.thread().clone(), process: process::id() })
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        if self.process == process::id() {
            stop(&mut self.job.lock());
            self.thread.unpark();
        }
    }
}

fn stop(job: &mut Option<Box<dyn FnMut(Turn) + Send>>) {
    if let Some(mut job) = job.take() {
        job(Turn::Last);
    }
}

/// A forked child has the parent's files and locks, but none of its threads.
pub fn is_forked_copy() -> bool {
    OWNER.load(Ordering::Relaxed) != process::id()
}

pub fn at_exit(handler: extern "C" fn()) {
    let _ = OWNER.compare_exchange(0, process::id(), Ordering::Relaxed, Ordering::Relaxed);
    // SAFETY: the handler is a safe function with no arguments.
    unsafe { nix::libc::atexit(handler) };
}

/// The newest job goes first, which leaves the trace's writer for last.
extern "C" fn stop_jobs() {
    if is_forked_copy() {
        return;
    }
    let jobs = std::mem::take(&mut *JOBS.lock());
    for job in jobs.iter().rev().filter_map(Weak::upgrade) {
        if let Some(mut job) = job.try_lock_for(PATIENCE) {
            stop(&mut job);
        }
    }
}

/// Gives every job its last turn now, as a normal exit does.
pub fn stop_all() {
    stop_jobs();
}
