//! Surviving a user event that the host fails.
//!
//! pocl then fails the commands that wait for it, and goes on using their events after it has
//! dropped its own reference. So while that can happen, no unfinished event loses its last one.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use cl_sys::*;
use fpgart_opencl::api::{Handle, Raw};
use fpgart_opencl::layer::Table;
use parking_lot::Mutex;

use super::events::event_info;
use super::pocl;

/// The host's user events that have no status yet.
static OPEN: AtomicUsize = AtomicUsize::new(0);
static HAS_FAILED: AtomicBool = AtomicBool::new(false);
/// References that are given back when their events complete. Those of failed events stay for
/// good, as pocl may still have them on the lists of others.
static KEPT: Mutex<Vec<Raw>> = Mutex::new(Vec::new());

pub(super) fn answer(table: Table) -> Table {
    table.clCreateUserEvent(create).clSetUserEventStatus(set_status)
}

/// Whether a command that is enqueued now could be failed through a user event.
pub(super) fn may_fail() -> bool {
    OPEN.load(Ordering::Relaxed) > 0 || HAS_FAILED.load(Ordering::Relaxed)
}

unsafe fn status(event: Handle) -> i32 {
    unsafe { event_info(event, CL_EVENT_COMMAND_EXECUTION_STATUS) }
}

/// pocl would wait for such an event for ever.
pub(super) unsafe fn any_has_failed(events: &[Handle]) -> bool {
    HAS_FAILED.load(Ordering::Relaxed) && events.iter().any(|&event| unsafe { status(event) } < 0)
}

/// `clReleaseEvent`.
pub(super) unsafe fn release(event: Handle) -> i32 {
    if !may_fail() || unsafe { status(event) } == CL_COMPLETE {
        return unsafe { pocl().clReleaseEvent(event) };
    }
    let mut kept = KEPT.lock();
    kept.push(Raw(event));
    if kept.len() == kept.capacity() {
        let all = std::mem::take(&mut *kept);
        drop(kept);
        unsafe { keep_only_needed(all) };
    }
    CL_SUCCESS
}

/// Runs outside the lock, since a release may call the host back.
unsafe fn keep_only_needed(mut events: Vec<Raw>) {
    events.retain(|event| unsafe {
        let is_needed = may_fail() && status(event.0) != CL_COMPLETE;
        is_needed || pocl().clReleaseEvent(event.0) != CL_SUCCESS
    });
    let mut kept = KEPT.lock();
    kept.reserve(2 * events.len());
    kept.append(&mut events);
}

unsafe extern "system" fn create(context: Handle, status: *mut i32) -> Handle {
    let event = unsafe { pocl().clCreateUserEvent(context, status) };
    OPEN.fetch_add(usize::from(!event.is_null()), Ordering::Relaxed);
    event
}

unsafe extern "system" fn set_status(event: Handle, state: i32) -> i32 {
    HAS_FAILED.fetch_or(state < 0, Ordering::Relaxed);
    let status = unsafe { pocl().clSetUserEventStatus(event, state) };
    if status == CL_SUCCESS && OPEN.fetch_sub(1, Ordering::Relaxed) == 1 {
        let all = std::mem::take(&mut *KEPT.lock());
        unsafe { keep_only_needed(all) };
    }
    status
}
