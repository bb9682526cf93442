//! Saying whose code crashed.
//!
//! A kernel on a CPU driver takes the process with it when it leaves its buffers. One on a card
//! cannot, so a crash there is the driver's. The fallback catches its own kernels' crashes.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use fpgart::{Design, DeviceKind};
use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

const KERNELS_FAULT: &str = "\
error: the process crashed while kernels ran. Most likely one went outside a buffer or an array
hint: compare each output's size with the counts among the arguments, and with --global
";
/// Kernels call into these, for a copy or a sine.
const SYSTEM_LIBRARIES: [&[u8]; 3] = [b"libc.so", b"libm.so", b"libgcc_s"];

static KERNELS_RUN_HERE: AtomicBool = AtomicBool::new(false);

fn instruction(context: &libc::ucontext_t) -> usize {
    let registers = &context.uc_mcontext;
    #[cfg(target_arch = "x86_64")]
    return registers.gregs[libc::REG_RIP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    return registers.pc as usize;
    #[cfg(target_arch = "arm")]
    return registers.arm_pc as usize;
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm")))]
    0
}

/// The file name of the library that holds an address. Code made at run time has none.
fn library_at(address: usize) -> Option<&'static [u8]> {
    // SAFETY: zeros are valid pointers, and the name lasts as long as its library. The call takes
    // the loader's lock, which a thread may take twice.
    let path = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(std::ptr::without_provenance(address), &mut found);
        CStr::from_ptr(found.dli_fname.as_ref()?)
    };
    path.to_bytes().rsplit(|&byte| byte == b'/').next()
}

extern "C" fn explain(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes both to a handler that was set with SA_SIGINFO.
    let (is_fault, address) = unsafe { ((*info).si_code > 0, instruction(&*context.cast())) };
    let library = library_at(address);
    // pocl makes a library of each kernel, and names it after the kernel.
    let is_drivers = library.is_some_and(|name| {
        name.starts_with(b"lib") && !SYSTEM_LIBRARIES.iter().any(|it| name.starts_with(it))
    });
    let name = Signal::try_from(signal).map_or("a signal", Signal::as_str);
    let parts: &[&[u8]] = match KERNELS_RUN_HERE.load(Ordering::Relaxed) && is_fault && !is_drivers
    {
        true => &[KERNELS_FAULT.as_bytes()],
        false => &[
            b"error: the process crashed with ",
            name.as_bytes(),
            b" in ",
            library.unwrap_or(b"unknown code"),
            b", in the driver's work and not in a kernel's code\n",
        ],
    };
    // SAFETY: both calls may be made in a signal handler, and each part is a live slice.
    unsafe {
        for part in parts {
            libc::write(libc::STDERR_FILENO, part.as_ptr().cast(), part.len());
        }
        libc::_exit(1)
    }
}

/// For the time before any kernel runs.
pub fn explain_during_load() -> Result<()> {
    set_handler()
}

/// Call it after the load, since the drivers' compilers set handlers of their own, and before
/// the design is used, since the fallback then puts its handler in front of this one.
pub fn explain_from_now_on(design: &Design) -> Result<()> {
    let is_cpu = matches!(design.device().info().kind, DeviceKind::Cpu | DeviceKind::Emulator);
    KERNELS_RUN_HERE.store(is_cpu, Ordering::Relaxed);
    set_handler()
}

fn set_handler() -> Result<()> {
    let action =
        SigAction::new(SigHandler::SigAction(explain), SaFlags::SA_ONSTACK, SigSet::empty());
    for signal in [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGABRT, Signal::SIGILL, Signal::SIGFPE]
    {
        // SAFETY: the handler changes no state of the process, and never returns.
        unsafe { sigaction(signal, &action) }?;
    }
    Ok(())
}
