//! Dynamic profiling: `profile.mon`, and the two calls that add rows to it.
//!
//! No fabric counts here. Each `CONNECTION` of the file's `profiler.xml` has a `sim_rate`, and its
//! counter is that times the cycles that a 250 MHz clock would have made.

use std::collections::BTreeMap;
use std::env;
use std::fs::File;
use std::io::Write;
use std::ptr::null_mut;
use std::sync::{LazyLock, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;

use crate::board::is_old;
use crate::pocl::pocl;
use crate::{Handle, commands};

const AUTORUN: &str = "Intel_Internal_Collect_Autorun_Profiling";
const NANOS_PER_CYCLE: f64 = 4.0;
const RUNNING: i32 = 1;
const COMMAND_START: u32 = 0x1282;
const COMMAND_END: u32 = 0x1283;
const OUT_OF_RESOURCES: i32 = -5;
const NO_COUNTERS: i32 = -7;
const INVALID_KERNEL_NAME: i32 = -46;
const INVALID_EVENT: i32 = -58;

/// Read once, when the driver starts.
pub static IS_ACTIVE: LazyLock<bool> =
    LazyLock::new(|| env::var("ACL_RUNTIME_PROFILING_ACTIVE").as_deref() == Ok("1"));
static DUMP: OnceLock<Option<File>> = OnceLock::new();
static PROGRAMS: Mutex<BTreeMap<usize, Counters>> = Mutex::new(BTreeMap::new());
/// By event.
static LAUNCHES: Mutex<BTreeMap<usize, Launch>> = Mutex::new(BTreeMap::new());

struct Counters {
    board: usize,
    loaded: Instant,
    /// By the name of a row.
    rates: BTreeMap<String, Vec<f64>>,
}

struct Launch {
    board: usize,
    kernel: String,
    rates: Vec<f64>,
    enqueued: Instant,
    /// The start that its first row gave, which later rows repeat.
    start: Option<u64>,
}

/// The first context truncates the file.
pub fn open_dump() {
    DUMP.get_or_init(|| IS_ACTIVE.then(|| File::create("profile.mon").ok()).flatten());
}

pub fn add_program(program: Handle, board: usize, map: &str) {
    let mut rates: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    for tag in map.split("<CONNECTION ").skip(1) {
        let value = |name| tag.split_once(&format!("{name}=\""))?.1.split('"').next();
        let row = if value("sim_autorun").is_some() { Some(AUTORUN) } else { value("function") };
        let rate = value("sim_rate").and_then(|rate| rate.parse().ok());
        rates.entry(row.unwrap_or_default().into()).or_default().push(rate.unwrap_or(0.0));
    }
    PROGRAMS.lock().insert(program as usize, Counters { board, loaded: Instant::now(), rates });
}

fn write_row(board: usize, name: &str, (start, end): (u64, u64), nanos: u64, rates: &[f64]) -> i32 {
    let shared = if is_old() { "" } else { "-1," };
    let counter = |rate: &f64| format!(",{}", (rate * nanos as f64 / NANOS_PER_CYCLE) as u64);
    let counters: String = rates.iter().map(counter).collect();
    let row = format!("{board},2,{name},{start},{end},{shared}{}{counters}\n", rates.len());
    let written =
        DUMP.get().and_then(Option::as_ref).map(|mut file| file.write_all(row.as_bytes()));
    if matches!(written, Some(Ok(()))) { 0 } else { OUT_OF_RESOURCES }
}

fn time(event: usize, what: u32) -> u64 {
    let mut time = 0_u64;
    let (event, value) = (event as Handle, (&raw mut time).cast());
    unsafe { pocl().clGetEventProfilingInfo(event, what, 8, value, null_mut()) };
    time
}

/// The runtime's clock: pocl's, which answers only for an event that has ended.
fn now() -> u64 {
    unsafe extern "C" {
        fn clock_gettime(clock: i32, time: *mut [isize; 2]) -> i32;
    }
    const MONOTONIC_RAW: i32 = 4;
    let mut time = [0; 2];
    unsafe { clock_gettime(MONOTONIC_RAW, &mut time) };
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

pub fn add_launch(program: Handle, kernel: &str, event: Handle) {
    if !*IS_ACTIVE {
        return;
    }
    let Counters { board, rates, .. } = &PROGRAMS.lock()[&(program as usize)];
    let rates = rates.get(kernel).cloned().unwrap_or_default();
    unsafe { pocl().clRetainEvent(event) };
    let launch = Launch {
        board: *board,
        kernel: kernel.into(),
        rates,
        enqueued: Instant::now(),
        start: None,
    };
    LAUNCHES.lock().insert(event as usize, launch);
}

/// Adds a row for each kernel that has ended.
pub fn retire() {
    LAUNCHES.lock().retain(|&event, launch| {
        if commands::status_of(event) > 0 {
            return true;
        }
        let (start, end) =
            (launch.start.unwrap_or(time(event, COMMAND_START)), time(event, COMMAND_END));
        if !launch.rates.is_empty() || env::var_os("ACL_PROFILE_TIMER").is_some() {
            let end = end.max(start);
            write_row(launch.board, &launch.kernel, (start, end), end - start, &launch.rates);
        }
        unsafe { pocl().clReleaseEvent(event as Handle) };
        false
    });
}

/// `clGetProfileInfoIntelFPGA`
pub extern "C" fn dump_event(event: usize) -> i32 {
    match LAUNCHES.lock().get_mut(&event) {
        _ if commands::status_of(event) != RUNNING => INVALID_EVENT,
        None => OUT_OF_RESOURCES,
        Some(launch) if launch.rates.is_empty() => NO_COUNTERS,
        Some(Launch { board, kernel, rates, enqueued, start }) => {
            let nanos = enqueued.elapsed().as_nanos() as u64;
            write_row(*board, kernel, (*start.get_or_insert(now() - nanos), 0), nanos, rates)
        }
    }
}

/// `clGetProfileDataDeviceIntelFPGA`, which heeds one flag and writes to none of its pointers.
pub extern "C" fn dump_device(_: Handle, program: usize, _: u32, reads_autorun: u32) -> i32 {
    static START: LazyLock<(u64, Instant)> = LazyLock::new(|| (now(), Instant::now()));
    let Counters { board, loaded, rates } = &PROGRAMS.lock()[&program];
    match rates.get(AUTORUN) {
        _ if reads_autorun == 0 => 0,
        None => INVALID_KERNEL_NAME,
        Some(rates) => {
            let start = START.0 - START.1.saturating_duration_since(*loaded).as_nanos() as u64;
            let end = now();
            write_row(*board, AUTORUN, (start, end), end - start, rates)
        }
    }
}
