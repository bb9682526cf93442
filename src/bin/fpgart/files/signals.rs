//! Putting off Ctrl-C while files change places.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};

use anyhow::Result;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

static CAUGHT: AtomicI32 = AtomicI32::new(0);

extern "C" fn remember(signal: c_int) {
    CAUGHT.store(signal, Ordering::Relaxed);
}

/// A signal that would end the process takes effect after `work`. To block it is not enough, as
/// one of the drivers' threads would get it.
pub fn held_during<T>(work: impl FnOnce() -> T) -> Result<T> {
    let holding =
        SigAction::new(SigHandler::Handler(remember), SaFlags::SA_RESTART, SigSet::empty());
    let signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
    // SAFETY: the handler only stores a number.
    let earlier = signals.map(|signal| unsafe { sigaction(signal, &holding) });
    let outcome = work();
    for (signal, earlier) in signals.into_iter().zip(earlier) {
        // SAFETY: this action was in place before.
        unsafe { sigaction(signal, &earlier?) }?;
    }
    Signal::try_from(CAUGHT.swap(0, Ordering::Relaxed)).map_or(Ok(()), raise)?;
    Ok(outcome)
}
