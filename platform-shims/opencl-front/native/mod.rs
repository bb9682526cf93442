//! The timeline of a host that uses XRT's native API on a real card.
//!
//! Such a host makes no OpenCL call, and XRT's C++ symbols differ from one version to the next. But
//! every load, sync and launch reaches the kernel driver `xocl` as an ioctl. So `fpgart exec`
//! preloads this library, which watches those calls and passes each on unchanged.

mod card;
mod packet;

use std::cell::Cell;
use std::ffi::{c_int, c_ulong, c_void};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use fpgart::shim::trace::{self, Kind, Stamp};
use fpgart::shim::{Next, Settings, start_logging};
use fpgart_base::background::{Ticker, Turn};
use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::SigSet;
use parking_lot::{Condvar, Mutex};

use self::card::Cards;

const DRM_IOCTL_BASE: c_ulong = b'd' as c_ulong;
/// A launch that nobody waits for is looked at this often, or less once it has run for long.
const LOOK_PERIOD: Duration = Duration::from_micros(100);
const LONGEST_LOOK_PERIOD: Duration = Duration::from_millis(10);
const LOCK_PATIENCE: Duration = Duration::from_millis(50);

static CARDS: Mutex<Cards> = Mutex::new(Cards::new());
static HAS_LAUNCHES: Condvar = Condvar::new();
/// The process that has used a card. A forked child has its descriptors, but not its threads.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// By descriptor, whether it leads to a card. Every `close` and `poll` of the host asks this, also
/// in a signal handler, so it takes no lock.
static IS_CARD: [AtomicBool; 1 << 16] = [const { AtomicBool::new(false) }; 1 << 16];

/// What an ioctl of `xocl_ioctl.h` is for.
enum Request {
    Load,
    Transfer { kind: Kind, bytes: u64, buffer: u32 },
    Execute { buffer: u32 },
    Free { buffer: u32 },
}

impl Request {
    /// XRT 2.15 renumbered the calls. Where a number has had two meanings, its size tells them apart.
    unsafe fn of(request: c_ulong, argument: *const c_void) -> Option<Self> {
        let word = |offset| unsafe { argument.byte_add(offset).cast::<u32>().read_unaligned() };
        let long = |offset| unsafe { argument.byte_add(offset).cast::<u64>().read_unaligned() };
        Some(match (request & 0xff, request >> 16 & 0x3fff) {
            _ if argument.is_null() => return None,
            // DRM_IOCTL_GEM_CLOSE
            (0x09, 8) => Self::Free { buffer: word(0) },
            // drm_xocl_sync_bo: handle, flags, size, offset, dir
            (0x43, 32) => {
                let kind = if word(24) == 0 { Kind::Write } else { Kind::Read };
                Self::Transfer { kind, bytes: long(8), buffer: word(0) }
            }
            // drm_xocl_copy_bo: dst_handle, src_handle, size, dst_offset, src_offset
            (0x54 | 0x59, 32) => {
                Self::Transfer { kind: Kind::Copy, bytes: long(8), buffer: word(0) }
            }
            // drm_xocl_execbuf: ctx_id, exec_bo_handle, deps
            (0x4d | 0x51 | 0x52, 40) => Self::Execute { buffer: word(4) },
            // drm_xocl_create_hw_ctx, and drm_xocl_axlf
            (0x49, 16) | (0x4f | 0x54, 40) => Self::Load,
            _ => return None,
        })
    }
}

/// A host that uses OpenCL has its commands recorded by the front, under better names.
fn is_wanted() -> bool {
    static IS_ASKED_FOR: LazyLock<bool> =
        LazyLock::new(|| env::var_os(Settings::WATCH_VARIABLE).is_some());
    *IS_ASKED_FOR && crate::FRONT.get().is_none()
}

fn flag_of(fd: c_int) -> Option<&'static AtomicBool> {
    IS_CARD.get(usize::try_from(fd).ok()?)
}

fn is_card(fd: c_int) -> bool {
    flag_of(fd).is_some_and(|flag| flag.load(Ordering::Acquire))
}

/// Leaves `errno` as it was. Does nothing in a forked child, or for a call that `work` itself makes.
fn with_cards<T>(work: impl FnOnce(&mut Cards) -> Option<T>) -> Option<T> {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    let own = process::id();
    let owner = OWNER.compare_exchange(0, own, Ordering::Relaxed, Ordering::Relaxed);
    if owner.is_err_and(|owner| owner != own) || IS_INSIDE.replace(true) {
        return None;
    }
    let errno = Errno::last_raw();
    let result = work(&mut CARDS.lock());
    Errno::set_raw(errno);
    IS_INSIDE.set(false);
    result
}

/// The host may see that a launch has ended with no call at all, by reading its packet.
fn look_for_ends() {
    let _ = SigSet::all().thread_block();
    let mut cards = CARDS.lock();
    loop {
        cards.collect();
        match cards.latest_launch().map(|latest| latest.elapsed() / 100) {
            Some(period) => {
                HAS_LAUNCHES.wait_for(&mut cards, period.clamp(LOOK_PERIOD, LONGEST_LOOK_PERIOD));
            }
            None => HAS_LAUNCHES.wait(&mut cards),
        }
    }
}

fn start_threads() {
    static WATCHER: OnceLock<Option<Ticker>> = OnceLock::new();
    WATCHER.get_or_init(|| {
        if let Err(cause) = thread::Builder::new().name("fpgart-ends".into()).spawn(look_for_ends) {
            log::warn!("launches are seen to end only when the host waits for them: {cause}");
        }
        trace::watch(|turn: Turn| {
            if let Some(mut cards) = CARDS.try_lock_for(LOCK_PATIENCE) {
                cards.collect();
                cards.mark_unfinished(turn);
            }
        })
    });
}

/// Notes what comes before the driver has the request. `None` if `fd` is not on a card.
fn begin(cards: &mut Cards, fd: c_int, request: &Request) -> Option<()> {
    if !is_card(fd) && !matches!(request, Request::Free { .. }) {
        start_logging();
        cards.open(fd)?;
        flag_of(fd)?.store(true, Ordering::Release);
        start_threads();
    }
    cards.collect();
    match *request {
        Request::Execute { buffer } => {
            cards.submit(fd, buffer);
            HAS_LAUNCHES.notify_one();
        }
        Request::Free { buffer } => cards.free(fd, buffer),
        _ => {}
    }
    is_card(fd).then_some(())
}

unsafe fn next_ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    static NEXT: Next = Next::new("ioctl\0");
    unsafe {
        NEXT.get::<unsafe extern "C" fn(c_int, c_ulong, ...) -> c_int>()(fd, request, argument)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(fd: c_int, number: c_ulong, argument: *mut c_void) -> c_int {
    let is_drm = number >> 8 & 0xff == DRM_IOCTL_BASE && is_wanted();
    let request = is_drm.then(|| unsafe { Request::of(number, argument) }).flatten();
    let request = request.filter(|request| with_cards(|cards| begin(cards, fd, request)).is_some());
    let Some(request) = request else { return unsafe { next_ioctl(fd, number, argument) } };
    let stamp = Stamp::now();
    let result = unsafe { next_ioctl(fd, number, argument) };
    let ended = Instant::now();
    with_cards(|cards| match request {
        Request::Load => cards.loaded(fd, stamp.enqueued()),
        Request::Transfer { kind, bytes, buffer } => {
            cards.transferred(fd, (kind, bytes, buffer), &stamp, (result == 0).then_some(ended))
        }
        Request::Execute { buffer } if result != 0 => cards.refused(fd, buffer),
        _ => None,
    });
    result
}

/// XRT waits for a launch by polling the card. A thread can be cancelled in this call and the next.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn poll(
    fds: *mut libc::pollfd,
    count: libc::nfds_t,
    time: c_int,
) -> c_int {
    static NEXT: Next = Next::new("poll\0");
    type Poll = unsafe extern "C-unwind" fn(*mut libc::pollfd, libc::nfds_t, c_int) -> c_int;
    let result = unsafe { NEXT.get::<Poll>()(fds, count, time) };
    if result > 0 && count == 1 && is_card(unsafe { (*fds).fd }) {
        with_cards(|cards| {
            cards.collect();
            Some(())
        });
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn close(fd: c_int) -> c_int {
    static NEXT: Next = Next::new("close\0");
    if is_card(fd) {
        with_cards(|cards| {
            cards.close(fd);
            flag_of(fd).map(|flag| flag.store(false, Ordering::Release))
        });
    }
    unsafe { NEXT.get::<unsafe extern "C-unwind" fn(c_int) -> c_int>()(fd) }
}
