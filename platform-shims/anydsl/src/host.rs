//! The calls that have nothing to do with a device.

use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::thread::{self, JoinHandle};

use libc::printf;
use parking_lot::Mutex;
use rand_mt::Mt;

use crate::fail;

#[unsafe(no_mangle)]
extern "C" fn anydsl_get_nano_time() -> u64 {
    let mut now = unsafe { std::mem::zeroed() };
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_get_micro_time() -> u64 {
    anydsl_get_nano_time() / 1000
}

thread_local! {
    static RANDOM: RefCell<Mt> = RefCell::new(Mt::new_unseeded());
}

fn draw() -> u32 {
    RANDOM.with_borrow_mut(Mt::next_u32)
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_random_seed(seed: u32) {
    RANDOM.set(Mt::new(seed));
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_random_val_f32() -> f32 {
    (draw() as f32 / 4_294_967_296.0).min(1.0_f32.next_down())
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_random_val_u64() -> u64 {
    u64::from(draw()) << 32 | u64::from(draw())
}

macro_rules! tests {
    ($($name:ident($type:ty) = $test:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(number: $type) -> i32 {
            number.$test().into()
        }
    )*};
}

tests! {
    anydsl_isinff(f32) = is_infinite;
    anydsl_isnanf(f32) = is_nan;
    anydsl_isfinitef(f32) = is_finite;
    anydsl_isinf(f64) = is_infinite;
    anydsl_isnan(f64) = is_nan;
    anydsl_isfinite(f64) = is_finite;
}

/// Through C's buffer, so that the order with the program's own output holds.
macro_rules! prints {
    ($($name:ident($type:ty as $promoted:ty) = $format:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(value: $type) {
            unsafe { printf($format.as_ptr(), <$promoted>::from(value)) };
        }
    )*};
}

prints! {
    anydsl_print_i16(i16 as i64) = c"%lld";
    anydsl_print_i32(i32 as i64) = c"%lld";
    anydsl_print_i64(i64 as i64) = c"%lld";
    anydsl_print_u16(u16 as u64) = c"%llu";
    anydsl_print_u32(u32 as u64) = c"%llu";
    anydsl_print_u64(u64 as u64) = c"%llu";
    anydsl_print_f32(f32 as f64) = c"%g";
    anydsl_print_f64(f64 as f64) = c"%g";
    anydsl_print_char(c_char as c_int) = c"%c";
    anydsl_print_string(*const c_char as *const c_char) = c"%s";
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_print_flush() {
    unsafe { libc::fflush(null_mut()) };
}

#[unsafe(no_mangle)]
pub extern "C" fn anydsl_aligned_malloc(size: usize, alignment: usize) -> *mut c_void {
    let mut memory = null_mut();
    unsafe { libc::posix_memalign(&mut memory, alignment.max(size_of::<usize>()), size) };
    memory
}

#[unsafe(no_mangle)]
unsafe extern "C" fn anydsl_aligned_free(memory: *mut c_void) {
    unsafe { libc::free(memory) }
}

/// C's threads get this much, and generated code counts on it.
fn worker() -> thread::Builder {
    thread::Builder::new().stack_size(8 << 20)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn anydsl_parallel_for(
    threads: i32,
    lower: i32,
    upper: i32,
    data: usize,
    body: unsafe extern "C" fn(usize, i32, i32),
) {
    let cores = || thread::available_parallelism().map_or(1, |cores| cores.get() as i64);
    let length = i64::from(upper) - i64::from(lower);
    let parts = if threads > 0 { threads.into() } else { cores() }.min(length);
    let bound = |part: i64| (i64::from(lower) + length * part / parts) as i32;
    thread::scope(|scope| {
        for (from, to) in (0..parts).map(|part| (bound(part), bound(part + 1))) {
            if worker().spawn_scoped(scope, move || unsafe { body(data, from, to) }).is_err() {
                unsafe { body(data, from, to) };
            }
        }
    });
}

static THREADS: Mutex<Vec<Option<JoinHandle<()>>>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
unsafe extern "C" fn anydsl_spawn_thread(data: usize, body: unsafe extern "C" fn(usize)) -> i32 {
    let thread = worker().spawn(move || unsafe { body(data) });
    let thread = thread.unwrap_or_else(|cause| fail(format!("cannot start a thread: {cause}")));
    let mut threads = THREADS.lock();
    let id = threads.iter().position(Option::is_none).unwrap_or_else(|| {
        threads.push(None);
        threads.len() - 1
    });
    threads[id] = Some(thread);
    id as i32
}

#[unsafe(no_mangle)]
extern "C" fn anydsl_sync_thread(id: i32) {
    let thread = THREADS.lock().get_mut(id as usize).and_then(Option::take);
    let _ = thread.unwrap_or_else(|| fail(format!("there is no thread {id} to wait for"))).join();
}
