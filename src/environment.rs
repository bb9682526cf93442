//! Setting a variable for a driver while other threads may be reading the environment.

use std::ffi::{CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{env, ptr};

use parking_lot::Mutex;

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

/// Sets a variable unless the user has. Returns whether it did.
///
/// `setenv` may free the array that another thread's `getenv` is walking. This builds a new array,
/// publishes it in one store, and frees nothing.
pub(crate) fn set_default(name: &str, value: impl AsRef<OsStr>) -> bool {
    static WRITER: Mutex<()> = Mutex::new(());
    let _alone = WRITER.lock();
    if env::var_os(name).is_some() {
        return false;
    }
    let mut entries = Vec::new();
    for (name, value) in env::vars_os().chain([(name.into(), value.as_ref().into())]) {
        let entry = CString::new([name.as_bytes(), b"=", value.as_bytes()].concat());
        entries.extend(entry.map(CString::into_raw));
    }
    entries.push(ptr::null_mut());
    // SAFETY: `environ` is an aligned pointer, and both the old and the new array stay valid for ever.
    unsafe { AtomicPtr::from_ptr(&raw mut environ) }
        .store(entries.leak().as_mut_ptr(), Ordering::Release);
    true
}
