//! A crash in a task ends that task, and not the process.
//!
//! The handler suspends the fiber for good, as a request would. So it never returns to the system,
//! and it blocks no signal, since nothing would unblock that.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

use crate::abi::request;
use crate::fiber::{Cause, Stack, suspend};
use crate::runner::running_item;
use crate::task::Task;

const SIGNALS: [Signal; 6] = [
    Signal::SIGSEGV,
    Signal::SIGBUS,
    Signal::SIGILL,
    Signal::SIGFPE,
    Signal::SIGTRAP,
    Signal::SIGABRT,
];
const HANDLER_STACK_BYTES: usize = 128 << 10;

/// What the process did with each of those before.
static EARLIER: OnceLock<[Option<SigAction>; SIGNALS.len()]> = OnceLock::new();

/// The stack on which the handler runs when a fiber has used up its own.
struct HandlerStack(Option<Stack>);

impl HandlerStack {
    fn new() -> Self {
        let stack = Stack::new(HANDLER_STACK_BYTES).ok();
        if let Some((ss_sp, ss_size)) = stack.as_ref().map(Stack::range) {
            // SAFETY: the memory stays until `drop` has taken it back.
            unsafe {
                libc::sigaltstack(&libc::stack_t { ss_sp, ss_flags: 0, ss_size }, null_mut())
            };
        }
        Self(stack)
    }
}

impl Drop for HandlerStack {
    fn drop(&mut self) {
        let none = libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        // SAFETY: it only takes the stack away.
        self.0.iter().for_each(|_| _ = unsafe { libc::sigaltstack(&none, null_mut()) });
    }
}

/// Is called on each thread that is about to run tasks.
pub(crate) fn prepare_thread() {
    thread_local!(static STACK: HandlerStack = HandlerStack::new());
    STACK.with(|_| ());
    EARLIER.get_or_init(|| {
        let flags = SaFlags::SA_ONSTACK | SaFlags::SA_NODEFER;
        let action = SigAction::new(SigHandler::SigAction(handle), flags, SigSet::empty());
        // SAFETY: outside a task, the handler does only what the earlier one would.
        SIGNALS.map(|signal| unsafe { sigaction(signal, &action) }.ok())
    });
}

extern "C" fn handle(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some(position) = SIGNALS.iter().position(|&signal| signal as c_int == number) else {
        return;
    };
    let signal = SIGNALS[position];
    // SAFETY: the system passes `info`, and the running item is null or a task's.
    unsafe {
        // A signal that was sent to the whole process is not the task's doing.
        let is_own = (*info).si_code > 0 || (*info).si_code == libc::SI_TKILL;
        if let Some(item) = running_item().as_ref().filter(|_| is_own) {
            Task::of(item).fault.set(Some(Cause::Crashed(signal, (*info).si_addr().addr())));
            item.request.set(request::SERVICE);
            suspend(item);
        }
        match EARLIER.get().and_then(|all| all[position]).map(|earlier| earlier.handler()) {
            Some(SigHandler::SigAction(earlier)) => earlier(number, info, context),
            Some(SigHandler::Handler(earlier)) => earlier(number),
            Some(SigHandler::SigIgn) if (*info).si_code <= 0 => {}
            _ => {
                let _ = nix::sys::signal::signal(signal, SigHandler::SigDfl);
                let _ = raise(signal);
            }
        }
    }
}

pub(crate) fn describe(signal: Signal, address: usize) -> String {
    let what = match signal {
        Signal::SIGSEGV | Signal::SIGBUS => {
            format!("at address {address:#x}, through a bad pointer")
        }
        Signal::SIGFPE => "in an integer division, by zero or of the least number by -1".into(),
        Signal::SIGABRT => "at a failed assertion or a call of abort".into(),
        Signal::SIGTRAP => "at a trap".into(),
        _ => "in code that the compiler took to be unreachable".into(),
    };
    format!("crashed with {signal} {what}")
}
