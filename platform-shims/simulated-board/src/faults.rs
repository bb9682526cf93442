//! Calls that fail on request, and a count of the objects that the host holds.
//!
//! `SIM_BOARD_FAIL=N` fails the Nth call that can fail. `SIM_BOARD_LOSE=N` fails that one and all
//! after it, and every command with them, as when a card drops off the bus.

use std::env;
use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use fpgart::front::{Callback, EventCallback, NativeKernel, Notify};

use crate::{Handle, board, store};

const OUT_OF_RESOURCES: i32 = -5;

static BELOW: OnceLock<Vec<usize>> = OnceLock::new();
static OBJECTS: AtomicI64 = AtomicI64::new(0);

fn number(name: &str) -> Option<usize> {
    env::var(name).ok()?.parse().ok()
}

fn fails(call: &str) -> bool {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    static PLAN: LazyLock<[Option<usize>; 2]> =
        LazyLock::new(|| ["SIM_BOARD_FAIL", "SIM_BOARD_LOSE"].map(number));
    let is_lost = || PLAN[1].is_some_and(|first| CALLS.load(Ordering::Relaxed) >= first);
    match call {
        // The number of polls varies from run to run.
        "clGetEventInfo" => return is_lost(),
        _ if ["clRelease", "clRetain", "clGetPlatform", "clGetDevice"]
            .iter()
            .any(|stem| call.starts_with(stem)) =>
        {
            return false;
        }
        _ => {}
    }
    let fails = Some(CALLS.fetch_add(1, Ordering::Relaxed) + 1) == PLAN[0] || is_lost();
    if fails {
        board::log(&format!("failed {call}"));
    }
    fails
}

trait Answer {
    const FAILURE: Self;
    fn is_success(&self) -> bool;
}

impl Answer for i32 {
    const FAILURE: Self = OUT_OF_RESOURCES;
    fn is_success(&self) -> bool {
        *self == 0
    }
}

impl Answer for Handle {
    const FAILURE: Self = std::ptr::null_mut();
    fn is_success(&self) -> bool {
        !self.is_null()
    }
}

impl Answer for () {
    const FAILURE: Self = ();
    fn is_success(&self) -> bool {
        true
    }
}

/// The arguments that are called `status` and `event` are pointers.
unsafe fn pointer<T, U>(argument: &T) -> *mut U {
    unsafe { std::ptr::from_ref(argument).cast::<*mut U>().read() }
}

fn count(call: &str, makes_event: bool) {
    let made = makes_event || call.starts_with("clCreate") || call.starts_with("clRetain");
    let change = i64::from(made) - i64::from(call.starts_with("clRelease"));
    let held = OBJECTS.fetch_add(change, Ordering::Relaxed) + change;
    if call == "clReleaseContext" {
        board::log(&format!("{held} objects are left"));
    }
}

/// The table itself, unless a fault or the count is asked for.
pub fn over(below: Vec<usize>) -> Vec<usize> {
    if number("SIM_BOARD_FAIL").or(number("SIM_BOARD_LOSE")).is_none() {
        return below;
    }
    let mut table = BELOW.get_or_init(|| below).clone();
    macro_rules! wrap {
        ($($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {$(
            #[allow(non_snake_case, clippy::too_many_arguments, unused_mut)]
            unsafe extern "system" fn $name($($arg: $type),*) -> $result {
                let (call, mut makes_event) = (stringify!($name), false);
                unsafe {
                    if fails(call) {
                        $(if stringify!($arg) == "status" { store(pointer(&$arg), OUT_OF_RESOURCES) })*
                        return Answer::FAILURE;
                    }
                    $(makes_event |= stringify!($arg) == "event" && call.starts_with("clEnqueue") && !pointer::<_, Handle>(&$arg).is_null();)*
                    let below: unsafe extern "system" fn($($type),*) -> $result = std::mem::transmute(BELOW.wait()[$slot]);
                    let answer = below($($arg),*);
                    if answer.is_success() {
                        count(call, makes_event);
                    }
                    answer
                }
            }
            table.get_mut($slot).into_iter().for_each(|slot| *slot = $name as *const () as usize);
        )*};
    }
    fpgart::all_calls!(wrap);
    table
}
