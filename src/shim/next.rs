//! For a preloaded library, the functions whose place it has taken.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use nix::libc;

/// The next library's function of some name, which is usually the C library's.
pub struct Next(&'static str, AtomicPtr<c_void>);

impl Next {
    /// `name` ends in a NUL.
    pub const fn new(name: &'static str) -> Self {
        Self(name, AtomicPtr::new(null_mut()))
    }

    /// The function.
    ///
    /// # Safety
    /// `F` is its type. A caller has been linked against it, so it exists.
    pub unsafe fn get<F>(&self) -> F {
        let mut function = self.1.load(Ordering::Relaxed);
        if function.is_null() {
            // SAFETY: the name ends in a NUL.
            function = unsafe { libc::dlsym(libc::RTLD_NEXT, self.0.as_ptr().cast()) };
            self.1.store(function, Ordering::Relaxed);
        }
        // SAFETY: by the caller.
        unsafe { std::mem::transmute_copy(&function) }
    }
}
