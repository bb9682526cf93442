//! `fpgart exec --timeout`. A driver's wait cannot be cut short, so the process has to end.

use std::collections::BTreeMap;
use std::sync::Once;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use fpgart::shim::give_up;
use fpgart_opencl::{Event, Progress};
use parking_lot::Mutex;

use super::{Handle, front, kernels};

const CHECK_EVERY: Duration = Duration::from_millis(50);

/// The host's threads that wait, each with the time when it began.
static WAITING: Mutex<Vec<(ThreadId, Instant)>> = Mutex::new(Vec::new());

/// By kernel, its last launch. Asking about a launch makes the fallback take it for awaited, so
/// these are asked only at the end.
static LAST_LAUNCHES: Mutex<BTreeMap<String, Event>> = Mutex::new(BTreeMap::new());

/// Runs a call in which the host waits for the device.
pub(super) fn watched<T>(wait: impl FnOnce() -> T) -> T {
    static WATCHER: Once = Once::new();
    let Some(timeout) = front().settings.timeout else { return wait() };
    WATCHER.call_once(|| {
        let watcher =
            thread::Builder::new().name("fpgart-timeout".into()).spawn(move || watch(timeout));
        _ = watcher.inspect_err(|cause| log::error!("there is no timeout: {cause}"));
    });
    let entry = (thread::current().id(), Instant::now());
    WAITING.lock().push(entry);
    let outcome = wait();
    WAITING.lock().retain(|other| *other != entry);
    outcome
}

pub(super) unsafe fn launched(kernel: Handle, event: Event) {
    let name = unsafe { kernels::name(kernel) };
    let _earlier = LAST_LAUNCHES.lock().insert(name, event);
}

/// XRT refuses another design while an event lives.
pub(super) fn forget_launches() {
    let _events = std::mem::take(&mut *LAST_LAUNCHES.lock());
}

fn watch(timeout: Duration) {
    while !WAITING.lock().iter().any(|(_, start)| start.elapsed() > timeout) {
        thread::sleep(CHECK_EVERY);
    }
    let launches = LAST_LAUNCHES.lock();
    let stuck =
        launches.iter().filter(|(_, event)| matches!(event.progress(), Progress::Unfinished));
    give_up(timeout, stuck.map(|(name, _)| name.clone()).collect(), || ())
}
