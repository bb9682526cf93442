//! Calls that fail on request, and a count of the objects that the host holds.
//!
//! `SIM_BOARD_FAIL=N` fails the Nth call that can fail. `SIM_BOARD_LOSE=N` fails that one and all
//! after it, and every command with them, as when a card drops off the bus.

use std::env;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};

use crate::board;

static OBJECTS: AtomicI64 = AtomicI64::new(0);
static PLAN: LazyLock<[Option<usize>; 2]> =
    LazyLock::new(|| ["SIM_BOARD_FAIL", "SIM_BOARD_LOSE"].map(number));

fn number(name: &str) -> Option<usize> {
    env::var(name).ok()?.parse().ok()
}

pub fn fails(call: &str) -> bool {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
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

pub fn count(call: &str, makes_event: bool) {
    let made = makes_event || call.starts_with("clCreate") || call.starts_with("clRetain");
    let change = i64::from(made) - i64::from(call.starts_with("clRelease"));
    let held = OBJECTS.fetch_add(change, Ordering::Relaxed) + change;
    if call == "clReleaseContext" && PLAN.iter().any(Option::is_some) {
        board::log(&format!("{held} objects are left"));
    }
}
