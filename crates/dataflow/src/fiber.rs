//! Running one work-item on a stack of its own.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use corosensei::stack::StackPointer;
use corosensei::{Coroutine, Yielder};
use memmap2::{Advice, MmapMut, MmapOptions};
use nix::libc;
use nix::sys::signal::Signal;

use crate::abi::{Item, address, pointer, request};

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

/// What a request needs that is not the code's business.
pub(crate) struct Context {
    pub code: Arc<dyn Code>,
    /// Why the item will not go on.
    pub fault: Cell<Option<Cause>>,
}

pub(crate) enum Cause {
    Refused(String),
    /// A signal, and the address that it is about.
    Crashed(Signal, usize),
}

impl Context {
    /// # Safety
    /// The item is that of a task.
    pub unsafe fn of(item: &Item) -> &Self {
        // SAFETY: the task owns both.
        unsafe { &*pointer(item.host_data.get()) }
    }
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
}

impl Stack {
    /// Its usable part, as a start and a length.
    pub fn range(&self) -> (*mut c_void, usize) {
        let start = self.memory.as_ptr().wrapping_add(Self::GUARD_BYTES);
        (start.cast_mut().cast(), self.top - start.addr())
    }
}

// SAFETY: the memory is this stack's alone, has a guard at its end, and its bounds are aligned.
unsafe impl corosensei::stack::Stack for Stack {
    fn base(&self) -> StackPointer {
        StackPointer::new(self.top).unwrap_or(StackPointer::MIN)
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.memory.as_ptr().addr()).unwrap_or(StackPointer::MIN)
    }
}

pub(crate) struct Fiber {
    coroutine: ManuallyDrop<Coroutine<(), (), (), Stack>>,
    top: usize,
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

/// What kernels call with a request.
pub(crate) extern "C" fn take_request(item: &Item) {
    if item.request.get() >= request::SERVICE {
        // SAFETY: only a task's code calls this, with its item.
        let context = unsafe { Context::of(item) };
        // SAFETY: as above.
        let Err(why) = (unsafe { context.code.serve(item) }) else { return };
        context.fault.set(Some(Cause::Refused(why)));
    }
    suspend(item);
}

#[inline(always)]
pub(crate) fn suspend(item: &Item) {
    let yielder = item.yielder.get();
    // SAFETY: it is the running fiber's, and lives as long as that does.
    unsafe { &*pointer::<Yielder<(), ()>>(yielder) }.suspend(());
    // Another work-item of the group may have run since.
    item.yielder.set(yielder);
}

impl Fiber {
    /// # Safety
    /// `item` is that of a task, and it and all that it points to outlive the fiber.
    pub unsafe fn new(item: &Item, stack: Stack) -> Self {
        let (item, top) = (pointer::<Item>(address(item)), stack.top);
        // SAFETY: by the caller.
        let coroutine = Coroutine::with_stack(stack, move |yielder: &Yielder<(), ()>, ()| unsafe {
            (*item).yielder.set(address(yielder));
            Context::of(&*item).code.run(item);
        });
        Self { coroutine: ManuallyDrop::new(coroutine), top }
    }

    /// Runs it until its next request. Returns whether it has ended instead.
    #[inline(always)]
    pub fn resume(&mut self) -> bool {
        self.coroutine.resume(()).as_return().is_some()
    }

    /// All that the suspended work-item has in private, as a start and a length.
    pub fn used_from(&self, stack_pointer: u64) -> (u64, usize) {
        (stack_pointer, self.top - stack_pointer as usize)
    }

    /// Abandons the work-item wherever it is.
    pub fn into_stack(self) -> Stack {
        let mut fiber = ManuallyDrop::new(self);
        // SAFETY: `fiber` is not used again.
        unsafe { fiber.take_stack() }
    }

    unsafe fn take_stack(&mut self) -> Stack {
        // SAFETY: no frame on the stack owns anything, and the caller is done with the coroutine.
        unsafe {
            self.coroutine.force_reset();
            ManuallyDrop::take(&mut self.coroutine).into_stack()
        }
    }
}

impl Drop for Fiber {
    fn drop(&mut self) {
        // SAFETY: this is its end.
        unsafe { self.take_stack() };
    }
}
