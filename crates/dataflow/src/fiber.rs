//! Running one work-item on a stack of its own.

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use memmap2::{Advice, MmapMut, MmapOptions};
use nix::libc;
use nix::sys::signal::Signal;

use crate::abi::{Item, RunnerWords, address, pointer, request};
use crate::task::Task;
use crate::{runner, switch};

/// The machine code of a design's kernels.
pub trait Code: Send + Sync {
    /// Runs the kernel that the item names, for that one item.
    ///
    /// # Safety
    /// The item is filled in. The call may be abandoned at any request, so it must own nothing.
    unsafe fn run(&self, item: *const Item);

    /// Prints values as the code's language does.
    ///
    /// # Safety
    /// The format and the values are those of one of the code's calls.
    unsafe fn print(&self, format: *const c_char, values: &[Vec<u8>]);

    /// The file and the line of a call on a channel, for code whose sites are not the layout's.
    ///
    /// # Safety
    /// The code has passed the site with a request.
    unsafe fn place(&self, _site: usize) -> Option<String> {
        None
    }

    /// Answers one of the code's own requests, on the item's stack. An error ends the task.
    ///
    /// # Safety
    /// The item has just made that request.
    unsafe fn serve(&self, item: &Item) -> Result<(), String> {
        Err(format!("request {} is unknown", item.request.get()))
    }

    /// Is told that a launch starts on the scheduler's thread. It has been ready since `ready_at`.
    fn begin(&self, _item: &Item, _ready_at: Instant) {}

    /// Is told that it has ended. An error fails that launch, and the design goes on.
    fn end(&self, _item: &Item) -> Result<(), String> {
        Ok(())
    }
}

/// Why an item will not go on.
pub(crate) enum Cause {
    Refused(String),
    /// A signal, and the address that it is about.
    Crashed(Signal, usize),
}

/// Address space that takes memory only as it is used.
pub(crate) struct Stack {
    memory: MmapMut,
    top: usize,
}

impl Stack {
    const GUARD_BYTES: usize = 64 << 10;

    pub fn new(size: usize) -> Result<Self, String> {
        static STACKS: AtomicUsize = AtomicUsize::new(0);
        // Stacks at like addresses would compete for the same lines of the cache and the TLB.
        let stagger = STACKS.fetch_add(1, Ordering::Relaxed) % 61 * 64;
        let length = (size | 0xffff).saturating_add(1 + Self::GUARD_BYTES + 3 * 4096);
        let memory = MmapOptions::new().len(length).no_reserve_swap().stack().map_anon();
        let mut memory =
            memory.map_err(|cause| format!("cannot make a stack of {size} bytes: {cause}"))?;
        let _ = memory.advise(Advice::NoHugePage);
        // SAFETY: the range is the start of this mapping, which nothing uses yet.
        unsafe { libc::mprotect(memory.as_mut_ptr().cast(), Self::GUARD_BYTES, libc::PROT_NONE) };
        Ok(Self { top: address(memory.as_mut_ptr()) as usize + length - stagger, memory })
    }

    /// Its usable part, as a start and a length.
    pub fn range(&self) -> (*mut c_void, usize) {
        let start = self.memory.as_ptr().wrapping_add(Self::GUARD_BYTES);
        (start.cast_mut().cast(), self.top - start.addr())
    }

    /// Abandons what is on it, and returns the stack pointer of a work-item that has not started.
    /// No frame on a fiber owns anything.
    pub fn start(&mut self) -> u64 {
        // SAFETY: the stack is this one's alone, and `new` has aligned its top.
        unsafe { switch::prepare(self.top, enter) }
    }

    /// All that a suspended work-item has in private, as a start and a length.
    pub fn used_from(&self, stack_pointer: u64) -> (u64, usize) {
        (stack_pointer, self.top - stack_pointer as usize)
    }
}

/// Gives the calling thread the default rounding and subnormal numbers. It has the mode of the thread
/// that started it, and a host that was built with fast math flushes them to zero.
pub(crate) fn reset_floating_point_mode() {
    unsafe extern "C" {
        fn fesetenv(environment: *const c_void) -> i32;
    }
    // SAFETY: the address is `FE_DFL_ENV` in glibc and musl. Rust's own code assumes that mode.
    unsafe { fesetenv(std::ptr::without_provenance(usize::MAX)) };
}

extern "C" fn enter() -> ! {
    loop {
        // SAFETY: only a runner resumes a fiber, and the item is then that of the fiber's task.
        unsafe {
            let item = &*runner::running_item();
            Task::of(item).code.run(item);
            item.request.set(request::END);
            suspend(item);
        }
    }
}

/// What kernels call with a request.
pub(crate) extern "C" fn take_request(item: &Item) {
    // SAFETY: only a task's code calls this, with its item.
    unsafe {
        if item.request.get() >= request::SERVICE {
            let Err(why) = Task::of(item).code.serve(item) else { return };
            Task::of(item).fault.set(Some(Cause::Refused(why)));
        }
        suspend(item);
    }
}

/// Gives the thread back to the runner.
///
/// # Safety
/// It is called on the item's own fiber.
#[inline(always)]
pub(crate) unsafe fn suspend(item: &Item) {
    // SAFETY: the runner is suspended for as long as one of its fibers runs.
    unsafe {
        let runner = &*pointer::<RunnerWords>(item.runner.get());
        switch::switch(&item.stack, runner.stack.get());
    }
}
