//! Running one work-item on a stack of its own.

use std::ffi::{c_char, c_void};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering};

use corosensei::stack::StackPointer;
use corosensei::{Coroutine, Yielder};
use memmap2::{Advice, MmapMut, MmapOptions};
use nix::libc;

use crate::abi::{Item, address, pointer};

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

/// Gives this thread the default rounding and subnormal numbers. It has the mode of the thread
/// that started it, and a host that was built with fast math flushes them to zero.
pub(crate) fn reset_floating_point_mode() {
    unsafe extern "C" {
        fn fesetenv(environment: *const c_void) -> i32;
    }
    // SAFETY: the address is `FE_DFL_ENV` in glibc and musl. Rust's own code assumes that mode.
    unsafe { fesetenv(std::ptr::without_provenance(usize::MAX)) };
}

/// What kernels call with a request.
pub(crate) extern "C" fn suspend(item: &Item) {
    let yielder = item.yielder.get();
    // SAFETY: it is the running fiber's, and lives as long as that does.
    unsafe { &*pointer::<Yielder<(), ()>>(yielder) }.suspend(());
    // Another work-item of the group may have run since.
    item.yielder.set(yielder);
}

impl Fiber {
    /// # Safety
    /// `item` is filled in, and it, all that it points to and `code` outlive the fiber.
    pub unsafe fn new(code: &(dyn Code + 'static), item: &Item, stack: Stack) -> Self {
        let (code, item, top) = (&raw const *code, pointer::<Item>(address(item)), stack.top);
        // SAFETY: by the caller.
        let coroutine = Coroutine::with_stack(stack, move |yielder: &Yielder<(), ()>, ()| unsafe {
            (*item).yielder.set(address(yielder));
            (*code).run(item);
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
