//! What is done for each of the host's commands and waits.

use std::ptr::null_mut;

use cl_sys::CL_SUCCESS;
use fpgart_opencl::Event;
use fpgart_opencl::layer::{Command, Layer, Table};
use nix::libc;

use super::{Api, Front, Handle, below, front, objects, timeout, trace, unaligned};

impl Layer for Front {
    fn below() -> Api {
        below()
    }

    unsafe fn command(command: Command<'_>, enqueue: impl FnOnce(*mut Handle) -> i32) -> i32 {
        unsafe { unaligned::prepare(&command) };
        if command.kernel.is_some() && front().is_fallback() {
            flush_hosts_output();
        }
        let traced = trace::begin(&command);
        let watched = command.kernel.filter(|_| front().settings.timeout.is_some());
        let (mut own, wants_event) = (null_mut(), traced.is_some() || watched.is_some());
        let place =
            if command.event.is_null() && wants_event { &raw mut own } else { command.event };
        let status =
            if command.blocking { timeout::watched(|| enqueue(place)) } else { enqueue(place) };
        if status != CL_SUCCESS || place.is_null() {
            return status;
        }
        unsafe {
            let event = || {
                below().clRetainEvent(*place);
                Event::adopt(below(), *place)
            };
            if let Some(begun) = traced {
                trace::enqueued(&command, begun, event());
            }
            if let Some(kernel) = watched {
                timeout::launched(kernel, event());
            }
            match own.is_null() {
                true => _ = objects::adopt(*place),
                false => _ = below().clReleaseEvent(own),
            }
        }
        status
    }
}

/// A kernel's `printf` goes round the host's buffer here, and through it on a board. In a pipe or
/// a file it would come before the host's earlier lines, or in the middle of one.
fn flush_hosts_output() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    unsafe { libc::fflush(stdout) };
}

pub(super) fn answer(table: Table) -> Table {
    table.clFinish(finish).clWaitForEvents(wait)
}

unsafe extern "system" fn finish(queue: Handle) -> i32 {
    let status = timeout::watched(|| unsafe { below().clFinish(queue) });
    trace::collect();
    status
}

unsafe extern "system" fn wait(count: u32, events: *const Handle) -> i32 {
    let status = timeout::watched(|| unsafe { below().clWaitForEvents(count, events) });
    trace::collect();
    status
}
