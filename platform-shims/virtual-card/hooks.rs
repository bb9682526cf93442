//! The calls of the C library through which XRT reaches the kernel driver.
//!
//! They are in every process that the host starts, so each passes on, at once and with no lock,
//! whatever is not meant for a card.

#![allow(
    clippy::missing_safety_doc,
    reason = "each has the contract of the call that it stands for"
)]
#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on what the host vouched for")]

use std::cell::Cell;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_ulong, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};
use std::time::Duration;

use fpgart::shim::CARDS_VARIABLE;
use fpgart_opencl::layer::text;
use nix::errno::Errno;
pub use nix::libc;

use super::driver::Card;
use super::sysfs::{DEVICE_FILE_STEM, DEVICES, PCI_DOMAIN};
use super::{MACHINE, machine, stand_in};

/// The descriptors that are open on a card, each with that card's number.
static OPEN: [(AtomicI32, AtomicUsize); 256] =
    [const { (AtomicI32::new(-1), AtomicUsize::new(0)) }; 256];
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);

fn slot_of(fd: c_int) -> Option<&'static (AtomicI32, AtomicUsize)> {
    let used = &OPEN[..SLOTS_USED.load(Ordering::Acquire)];
    used.iter().find(|(open, _)| fd >= 0 && open.load(Ordering::Acquire) == fd)
}

fn card_of(fd: c_int) -> Option<&'static Card> {
    let number = slot_of(fd)?.1.load(Ordering::Acquire);
    MACHINE.get()?.as_ref()?.cards.get(number)
}

fn fail<T>(errno: Errno, result: T) -> T {
    errno.set();
    result
}

/// Reads the environment itself, as `getenv` is among the hooks.
unsafe fn variable(name: &[u8]) -> Option<&'static CStr> {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    unsafe {
        let all = environ;
        let entries = (0..).map_while(|at| (!all.is_null()).then(|| *all.add(at)));
        entries.take_while(|entry| !entry.is_null()).find_map(|entry| {
            let is_named = libc::strncmp(entry, name.as_ptr().cast(), name.len()) == 0
                && *entry.add(name.len()) == b'=' as c_char;
            is_named.then(|| CStr::from_ptr(entry.add(name.len() + 1)))
        })
    }
}

/// Where the card's tree has this path, from its root on, if it has it.
fn in_tree(path: &[u8]) -> Option<Vec<u8>> {
    let starts = |text: &[u8], prefix: &str| text.starts_with(prefix.as_bytes());
    if starts(path, DEVICE_FILE_STEM) || starts(path, DEVICES) {
        return Some(path.into());
    }
    let split = |at: &str| {
        Some(path.split_at(path.windows(at.len()).position(|part| part == at.as_bytes())?))
    };
    // A tree that stands in for /sys has its /dev beside it.
    let stand_in = || unsafe { variable(b"FPGART_SYSFS") }.map(CStr::to_bytes);
    if let Some((top, rest)) = split(DEVICE_FILE_STEM) {
        return stand_in()?.starts_with(top).then(|| rest.into());
    }
    let (top, rest) = split("/bus/pci")?;
    if top != b"/sys" && stand_in() != Some(top) {
        return None;
    }
    // Real cards are hidden from XRT. Other devices stay, unless the cards are spelt out, and are
    // thus to be found by a listing of the bus.
    let is_ours = ["drivers/xocl", "drivers/xclmgmt", &format!("devices/{PCI_DOMAIN}")]
        .iter()
        .any(|inner| starts(rest, &format!("/bus/pci/{inner}")));
    (is_ours || unsafe { variable(CARDS_VARIABLE.as_bytes()) }.is_some())
        .then(|| [b"/sys", rest].concat())
}

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs the card's own code, whose paths are to be taken as they are. `None` if this is that code.
fn inside<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    if IS_INSIDE.replace(true) {
        return None;
    }
    let result = work();
    IS_INSIDE.set(false);
    result
}

/// Makes a call with the path that stands for `path`. What the host writes is never diverted to
/// a stand-in for an xclbin.
pub unsafe fn with_path<T>(
    path: *const c_char,
    may_write: bool,
    call: impl FnOnce(*const c_char) -> T,
) -> T {
    let moved = inside(|| {
        let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }.to_bytes())?;
        if !may_write && (path.ends_with(b".xclbin") || path.ends_with(b".awsxclbin")) {
            let file = stand_in::for_path(OsStr::from_bytes(path).as_ref())?;
            return CString::new(file.as_os_str().as_bytes()).ok();
        }
        let inner = in_tree(path)?;
        CString::new([machine()?.tree.root.as_os_str().as_bytes(), &inner].concat()).ok()
    });
    call(moved.as_deref().map_or(path, CStr::as_ptr))
}

/// For a mode of `fopen`.
pub unsafe fn may_write(mode: *const c_char) -> bool {
    unsafe { CStr::from_ptr(mode) }.to_bytes().iter().any(|letter| b"wa+".contains(letter))
}

/// Notes a descriptor that leads to a card. Returns what the call that opened it is to return.
pub unsafe fn opened(path: *const c_char, fd: c_int) -> c_int {
    let number = || {
        let path = unsafe { CStr::from_ptr(path) }.to_bytes();
        str::from_utf8(path.strip_prefix(DEVICE_FILE_STEM.as_bytes())?).ok()?.parse().ok()
    };
    let Some(number) = (fd >= 0).then(number).flatten() else { return fd };
    let take = |(open, _): &(AtomicI32, _)| {
        open.compare_exchange(-1, fd, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    };
    let Some(slot) = OPEN.iter().position(take) else {
        unsafe { libc::close(fd) };
        return fail(Errno::EMFILE, -1);
    };
    OPEN[slot].1.store(number, Ordering::Release);
    SLOTS_USED.fetch_max(slot + 1, Ordering::AcqRel);
    fd
}

/// `realpath`, which gives a card's files the names that they would really have.
pub unsafe fn real_path(path: *const c_char, room: *mut c_char) -> *mut c_char {
    unsafe extern "C" {
        /// The same as `realpath`, of which the C library has two versions.
        fn canonicalize_file_name(path: *const c_char) -> *mut c_char;
    }
    unsafe {
        let (found, is_moved) =
            with_path(path, true, |moved| (canonicalize_file_name(moved), moved != path));
        if found.is_null() {
            return found;
        }
        let whole = CStr::from_ptr(found).to_bytes_with_nul();
        let root = is_moved.then(machine).flatten().map(|machine| machine.tree.root.as_os_str());
        let real = root.and_then(|root| whole.strip_prefix(root.as_bytes())).unwrap_or(whole);
        let (start, size) = (real.as_ptr().cast::<c_char>(), real.len());
        if room.is_null() {
            found.copy_from(start, size);
            return found;
        }
        let fits = size <= libc::PATH_MAX as usize;
        if fits {
            room.copy_from(start, size);
        }
        libc::free(found.cast());
        if fits { room } else { fail(Errno::ENAMETOOLONG, null_mut()) }
    }
}

/// `getenv`. Makefiles set `XCL_EMULATION_MODE` and hosts test it, but XRT must believe in a card.
pub unsafe fn get_variable(name: *const c_char) -> *mut c_char {
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    let is_xrt = |(library, _): (String, _)| {
        ["libxrt", "libxilinxopencl", "libxdp"].iter().any(|stem| library.starts_with(stem))
    };
    let is_hidden = || name == b"XCL_EMULATION_MODE" && callers().next().is_some_and(is_xrt);
    unsafe { variable(name) }
        .filter(|_| !is_hidden())
        .map_or(null_mut(), |value| value.as_ptr().cast_mut())
}

/// The functions that have led to this library, nearest first: each one's file name, and its symbol
/// if it is exported.
pub(super) fn callers() -> impl Iterator<Item = (String, String)> {
    let place = |address: *mut c_void| unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address, &mut info);
        let file = text(info.dli_fname).rsplit('/').next().unwrap_or_default().to_owned();
        (file, text(info.dli_sname))
    };
    let (own, _) = place(SLOTS_USED.as_ptr().cast());
    let mut frames = [null_mut(); 48];
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    frames
        .into_iter()
        .take(count as usize)
        .map(place)
        .skip_while(move |(library, _)| *library == own)
}

/// Comes before `close`.
pub fn closing(fd: c_int) {
    // A child of `vfork` shares the table, and closes its own descriptors.
    if let Some((card, slot)) = card_of(fd).zip(slot_of(fd))
        && machine().is_some_and(|machine| machine.is_own())
    {
        slot.0.store(-1, Ordering::Release);
        card.close(fd);
    }
}

/// `None`, here and below, leaves the call to the C library.
pub unsafe fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> Option<c_int> {
    let card = card_of(fd)?;
    let answer =
        inside(|| Some(unsafe { super::ioctl::answer(card, fd, request as u32, argument) }))?;
    Some(answer.unwrap_or_else(|errno| fail(errno, -1)))
}

/// `poll`.
pub unsafe fn poll(
    fds: *mut libc::pollfd,
    count: libc::nfds_t,
    milliseconds: c_int,
) -> Option<c_int> {
    let only = unsafe { NonNull::new(fds).filter(|_| count == 1)?.as_mut() };
    let patience = milliseconds.try_into().map_or(Duration::MAX, Duration::from_millis);
    let has_news = card_of(only.fd)?.wait_for_command(only.fd, patience);
    only.revents = if has_news { libc::POLLIN } else { 0 };
    Some(has_news.into())
}

/// `mmap`.
pub fn map(fd: c_int, size: usize, offset: i64) -> Option<*mut c_void> {
    let mapped = card_of(fd)?.map(fd, size, offset as u64);
    Some(mapped.unwrap_or_else(|errno| fail(errno, libc::MAP_FAILED)))
}

/// Runs as the process ends.
pub extern "C" fn finish() {
    if let Some(Some(machine)) = MACHINE.get()
        && machine.is_own()
    {
        machine.cards.iter().flat_map(|card| &card.syncs).for_each(|syncs| syncs.finish());
        machine.tree.remove();
    }
}
