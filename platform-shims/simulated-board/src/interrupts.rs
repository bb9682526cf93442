//! The kernel driver signals only the thread that opened the board. A signal that this thread
//! blocks, or does not live to see, leaves its kernel running for ever.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::libc;
use nix::unistd::{Pid, getpid, gettid};
use parking_lot::Mutex;

const SIG_INT_NOTIFY: c_int = 44;

/// By board.
static OPENERS: Mutex<BTreeMap<usize, Pid>> = Mutex::new(BTreeMap::new());
static UNHANDLED: AtomicUsize = AtomicUsize::new(0);

extern "C" fn handle(_: c_int) {
    UNHANDLED.fetch_sub(1, Ordering::SeqCst);
}

/// Sends the board's interrupts to this thread.
pub fn claim(board: usize) {
    unsafe { libc::signal(SIG_INT_NOTIFY, handle as *const () as usize) };
    OPENERS.lock().insert(board, gettid());
}

/// For one launch. It comes at the start, as nothing here runs at the end.
pub fn raise(board: usize) {
    UNHANDLED.fetch_add(1, Ordering::SeqCst);
    let thread = OPENERS.lock()[&board];
    unsafe { libc::syscall(libc::SYS_tgkill, getpid().as_raw(), thread.as_raw(), SIG_INT_NOTIFY) };
}

pub fn are_all_handled() -> bool {
    UNHANDLED.load(Ordering::SeqCst) == 0
}
