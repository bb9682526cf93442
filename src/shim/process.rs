//! What the C libraries do to a host's process: its log, its reports at exit, and its early end.

use std::io::Write;
use std::sync::OnceLock;
use std::time::Duration;

use fpgart_fallback as fallback;
use nix::libc;

use super::Settings;

/// Sends the log to standard error, at the level that `FPGART_LOG` gives, for a host that has no logger.
pub fn start_logging() {
    let levels = env_logger::Env::new()
        .filter_or("FPGART_LOG", format!("warn,{}=info", fallback::FAULT_TARGET));
    let _ = env_logger::Builder::from_env(levels)
        .format(|out, record| {
            let text = record.args().to_string();
            let hint = hint_for(&text).filter(|_| record.target() == fallback::FAULT_TARGET);
            [&*text].into_iter().chain(hint).try_for_each(|line| writeln!(out, "fpgart: {line}"))
        })
        .try_init()
        .inspect(|()| fpgart_base::background::at_exit(fail_after_findings));
}

/// A host may ignore a failed launch, and must not pass for that.
extern "C" fn fail_after_findings() {
    if fallback::has_findings() && !fpgart_base::background::is_forked_copy() {
        // SAFETY: glibc lets a handler call it, and then runs the other handlers with this status.
        unsafe { libc::exit(1) };
    }
}

/// Advice for a kernel's fault, in terms of the flags that `run` and `exec` share.
pub fn hint_for(fault: &str) -> Option<&'static str> {
    if fault.contains("reads outside buffer") {
        Some(
            "--check says more. For a design that reads past the end on purpose, there is --allow-overread",
        )
    } else {
        (fault.contains("writes outside") || fault.contains("crashed with"))
            .then_some("--check says more, and -g builds the kernels for gdb")
    }
}

/// Does what `--channels` and `--deepen` ask for.
pub fn report_channels_at_exit(settings: &Settings) {
    static WANTS_ALL: OnceLock<bool> = OnceLock::new();
    extern "C" fn print() {
        for channels in fallback::kept_reports() {
            let table = fallback::channel_table(&channels, WANTS_ALL.get() == Some(&true));
            if !table.is_empty() {
                log::warn!("the design's channels:\n{}", table.trim_end());
            }
        }
    }
    let is_wanted = settings.reports_channels || std::env::var_os("FPGART_DEEPEN").is_some();
    if is_wanted && WANTS_ALL.set(settings.reports_channels).is_ok() {
        fallback::keep_reports();
        // SAFETY: the handler is a safe function with no arguments.
        unsafe { libc::atexit(print) };
    }
}

/// Ends the process without the drivers' exit handlers, which hang while a kernel is stuck.
pub fn give_up(timeout: Duration, stuck: Vec<String>, clean_up: impl FnOnce()) -> ! {
    match stuck.is_empty() {
        true => log::error!("the host has waited for {timeout:?}, though every kernel has ended"),
        false => log::error!(
            "the host has waited for {timeout:?}, and these have not ended: {}",
            stuck.join(", ")
        ),
    }
    crate::profile::finish();
    clean_up();
    // SAFETY: a null stream stands for all streams.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(1)
    }
}
