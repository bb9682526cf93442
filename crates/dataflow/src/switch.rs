//! Changing from one stack to another.
//!
//! A suspended stack has the address at which to go on as its top word, and the code there restores
//! all else. `fpgart_switch` in `dataflow.h` keeps to the same rule, so either resumes what the
//! other has suspended.

use std::arch::asm;
use std::cell::Cell;

/// Whether `dataflow.h` has the switch for this processor.
pub(crate) const IS_IN_HEADER: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// Suspends the caller, with its stack pointer in `from`, and resumes the stack at `to`.
///
/// # Safety
/// `to` is the pointer of a suspended stack that no other thread resumes.
#[inline(always)]
pub(crate) unsafe fn switch(from: &Cell<u64>, to: u64) {
    let (from, to) = (from.as_ptr(), to as usize);
    // SAFETY: each block saves the registers that it cannot declare as changed.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "push rbx", "push rbp", "lea rax, [rip + 2f]", "push rax",
            "mov [rdi], rsp", "mov rsp, rsi", "pop rax", "jmp rax",
            "2:", "pop rbp", "pop rbx",
            in("rdi") from, in("rsi") to,
            lateout("r12") _, lateout("r13") _, lateout("r14") _, lateout("r15") _,
            clobber_abi("C"),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "stp x19, x29, [sp, #-16]!", "adr x2, 2f", "str x2, [sp, #-16]!",
            "mov x2, sp", "str x2, [x0]", "mov sp, x1", "ldr x16, [sp], #16",
            // A new fiber's backtrace ends at these zeros.
            "mov x29, xzr", "mov x30, xzr", "br x16",
            "2:", "hint #36", "ldp x19, x29, [sp], #16",
            in("x0") from, in("x1") to,
            lateout("x20") _, lateout("x21") _, lateout("x22") _, lateout("x23") _, lateout("x24") _,
            lateout("x25") _, lateout("x26") _, lateout("x27") _, lateout("x28") _,
            clobber_abi("C"),
        );
        // The call gives an address with the right bit for Thumb code.
        #[cfg(target_arch = "arm")]
        asm!(
            "push {{r4-r11}}", "bl 2f", "b 3f",
            "2:", "mov r2, lr", "push {{r2, r3}}", "mov r2, sp", "str r2, [r0]",
            "mov sp, r1", "pop {{r2, r3}}", "bx r2",
            "3:", "pop {{r4-r11}}",
            in("r0") from, in("r1") to,
            lateout("d8") _, lateout("d9") _, lateout("d10") _, lateout("d11") _,
            lateout("d12") _, lateout("d13") _, lateout("d14") _, lateout("d15") _,
            clobber_abi("C"),
        );
    }
}

/// Makes an empty stack look suspended at the start of a function, and returns its pointer.
///
/// # Safety
/// `top` is the end of a stack that is not in use, and a multiple of 16.
pub(crate) unsafe fn prepare(top: usize, entry: extern "C" fn() -> !) -> u64 {
    // On x86-64 the second word is then a return address, at which a backtrace ends.
    let words = std::ptr::with_exposed_provenance_mut::<[usize; 2]>(top - 16);
    // SAFETY: by the caller.
    unsafe { words.write([entry as usize, 0]) };
    top as u64 - 16
}
