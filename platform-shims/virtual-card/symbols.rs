//! The calls that this library takes over: the C library's, and two of XRT's.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on what the host vouched for")]

use std::ffi::{c_char, c_int, c_ulong, c_void};

use fpgart::shim::Next;
use nix::libc;

use crate::driver::Card;
use crate::hooks;

/// In a body, the function's own name stands for the C library's.
macro_rules! hook {
    ($($name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) -> $result {
            #[allow(dead_code, non_snake_case)]
            unsafe fn $name($($arg: $type),*) -> $result {
                static NEXT: Next = Next::new(concat!(stringify!($name), "\0"));
                unsafe { NEXT.get::<unsafe extern "C" fn($($type),*) -> $result>()($($arg),*) }
            }
            unsafe { $body }
        }
    )*};
}

/// Calls that take a path among other words.
macro_rules! path_hooks {
    ($($name:ident($($before:ident),*; $($after:ident),*);)*) => {hook! {$(
        $name($($before: usize,)* path: *const c_char $(, $after: usize)*) -> usize {
            hooks::with_path(path, false, |path| $name($($before,)* path $(, $after)*))
        }
    )*}};
}

macro_rules! open_hooks {
    ($($name:ident($($before:ident),*; $($after:ident),*);)*) => {hook! {$(
        $name($($before: usize,)* path: *const c_char, flags: c_int $(, $after: usize)*) -> c_int {
            let may_write = flags & libc::O_ACCMODE != libc::O_RDONLY;
            let fd = hooks::with_path(path, may_write, |path| $name($($before,)* path, flags $(, $after)*));
            hooks::opened(path, fd)
        }
    )*}};
}

open_hooks! {
    open(; mode); open64(; mode); __open_2(;); __open64_2(;); openat(at; mode); openat64(at; mode);
}

// An XRT that was built on a C library before 2.33 calls the forms with a version.
path_hooks! {
    opendir(;); access(; mode); readlink(; text, room);
    stat(; facts); stat64(; facts); lstat(; facts); lstat64(; facts);
    __xstat(version; facts); __xstat64(version; facts);
    __lxstat(version; facts); __lxstat64(version; facts);
    fstatat(at; facts, flags); fstatat64(at; facts, flags); statx(at; flags, mask, facts);
}

hook! {
    fopen(path: *const c_char, mode: *const c_char) -> usize {
        hooks::with_path(path, hooks::may_write(mode), |path| fopen(path, mode))
    }
    fopen64(path: *const c_char, mode: *const c_char) -> usize {
        hooks::with_path(path, hooks::may_write(mode), |path| fopen64(path, mode))
    }
    realpath(path: *const c_char, room: *mut c_char) -> *mut c_char { hooks::real_path(path, room) }
    __realpath_chk(path: *const c_char, room: *mut c_char, _size: usize) -> *mut c_char { hooks::real_path(path, room) }
    getenv(name: *const c_char) -> *mut c_char { hooks::get_variable(name) }
    secure_getenv(name: *const c_char) -> *mut c_char { hooks::get_variable(name) }
    close(fd: c_int) -> c_int {
        hooks::closing(fd);
        close(fd)
    }
    ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
        hooks::ioctl(fd, request, argument).unwrap_or_else(|| ioctl(fd, request, argument))
    }
    poll(fds: *mut libc::pollfd, count: libc::nfds_t, time: c_int) -> c_int {
        hooks::poll(fds, count, time).unwrap_or_else(|| poll(fds, count, time))
    }
    mmap(at: usize, size: usize, access: c_int, flags: c_int, fd: c_int, offset: libc::off_t) -> *mut c_void {
        hooks::map(fd, size, offset as _).unwrap_or_else(|| mmap(at, size, access, flags, fd, offset))
    }
    mmap64(at: usize, size: usize, access: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut c_void {
        hooks::map(fd, size, offset).unwrap_or_else(|| mmap64(at, size, access, flags, fd, offset))
    }
}

// `xrt::mailbox::write` and `read`. They only set a bit in mapped registers, and the host goes on
// long before the card's thread could see that.
hook! {
    _ZN3xrt7mailbox5writeEv(this: *mut c_void) -> () {
        _ZN3xrt7mailbox5writeEv(this);
        cards().for_each(Card::write_mailboxes);
    }
    _ZN3xrt7mailbox4readEv(this: *mut c_void) -> () {
        _ZN3xrt7mailbox4readEv(this);
        cards().for_each(Card::read_mailboxes);
    }
}

fn cards() -> impl Iterator<Item = &'static Card> {
    crate::machine().into_iter().flat_map(|machine| &machine.cards)
}

/// This runs after the host's exit handlers, in which XRT may still use the card.
#[used]
#[unsafe(link_section = ".fini_array")]
static FINISH: extern "C" fn() = hooks::finish;
