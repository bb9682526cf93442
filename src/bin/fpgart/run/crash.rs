//! A kernel that runs on the CPU takes the process with it when it leaves its buffers.

use anyhow::Result;
use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

const EXPLANATION: &str = "\
error: the process crashed while kernels ran. Most likely one went outside a buffer or an array
hint: compare each output's size with the counts among the arguments, and with --global
";

extern "C" fn explain(_: libc::c_int) {
    // SAFETY: both calls may be made in a signal handler, and the text is static.
    unsafe {
        libc::write(libc::STDERR_FILENO, EXPLANATION.as_ptr().cast(), EXPLANATION.len());
        libc::_exit(1)
    }
}

/// Call it after the load, since the drivers' compilers set handlers of their own.
pub fn explain_from_now_on() -> Result<()> {
    let action = SigAction::new(SigHandler::Handler(explain), SaFlags::SA_ONSTACK, SigSet::empty());
    for signal in [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGABRT, Signal::SIGILL] {
        // SAFETY: the handler touches no state of the process.
        unsafe { sigaction(signal, &action) }?;
    }
    Ok(())
}
