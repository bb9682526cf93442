//! The vendors' profilers, on the simulated board and on the real XRT.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use fpgart::bitstream::Bitstream;
use fpgart::profile::{BadRows, Dumps, Profile, ProfileError, request_counters};
use fpgart::{Design, Launch};
use serde_json::json;

use super::{FILTER, RUN_VADD, assert_near, each, names_in, wait_for_text, with_vadd};
use crate::support::aocx::{Aocx, autodiscovery};
use crate::support::kernels::signatures;
use crate::support::{Machine, Stack, error_of};

const WAITING: &str = "
kernel void await(ulong flag) {
    while (!*(volatile global int*)flag) {} // global read, stalls 30%
}
__attribute__((autorun))
kernel void relay(void) {
    int item; // channel read, stalls 80%
}";
const RUN_SMOOTH: &str = "run filter smooth x=x.npy:4096 n=4096 rounds=50";

fn profiling() -> Machine {
    Machine::board()
        .file("filter.aocx", Aocx::of(FILTER).profiled().bytes())
        .set("FPGART_PROFILE", "launch")
}

fn with_waiting(machine: Machine) -> Machine {
    machine.file("waiting.aocx", Aocx::of(WAITING).profiled().bytes())
}

/// Calls `meanwhile` while the kernel runs.
fn during_a_launch(design: &Design, meanwhile: impl FnOnce()) -> anyhow::Result<()> {
    static FLAG: AtomicI32 = AtomicI32::new(0);
    let launch: Launch<'_> = design.kernel("await")?.launch((FLAG.as_ptr() as u64,))?;
    meanwhile();
    FLAG.store(1, Ordering::SeqCst);
    launch.wait()?;
    Ok(())
}

fn rows_of(kernel: &str) -> usize {
    fs::read_to_string("profile.mon").unwrap().matches(kernel).count()
}

#[test]
fn a_dump_maps_to_source_lines() {
    let machine = profiling();
    assert_eq!(machine.fpgart(RUN_SMOOTH).exits(0).stderr.matches("warning").count(), 0);
    let profile = machine.fpgart("profile profile.mon filter.aocx --json").json();
    assert_eq!(each(&profile["kernels"], "name"), json!(["smooth"]));
    let access = &profile["kernels"][0]["accesses"][0];
    assert_eq!(access["line"], 14);
    for (figure, expected) in [
        ("stall_percent", 21.0),
        ("occupancy_percent", 79.0),
        ("bandwidth_mb_per_s", 8.0 * 0.79 * 250.0),
        ("efficiency_percent", 50.0),
        ("mean_burst", 4.0),
    ] {
        assert_near(&access[figure], expected);
    }
    assert_says!(profile["bottlenecks"][0]["code"], "x[i] = (x[i - 1] + x[i]) / 2");
}

#[test]
fn no_run_overwrites_an_earlier_dump() {
    let machine = profiling().file("profile.mon", "first").file("profile.1.mon", "second");
    machine.fpgart("devices").output();
    assert_eq!(names_in(machine.path(""), "profile."), ["profile.1.mon", "profile.mon"]);
    machine.fpgart(RUN_SMOOTH).output();
    let third = machine.read("profile.mon");
    // Intel's own switch is guarded too.
    let machine = machine.unset("FPGART_PROFILE").set("ACL_RUNTIME_PROFILING_ACTIVE", "1");
    machine.fpgart(RUN_SMOOTH).output();
    let kept = [1, 2, 3].map(|number| machine.read(&format!("profile.{number}.mon")));
    assert_eq!(kept, [b"second".into(), b"first".into(), third]);
    assert_says!(String::from_utf8_lossy(&machine.read("profile.mon")), ",smooth,");
}

#[test]
fn processes_in_one_folder_keep_their_dumps_apart() {
    let machine = profiling().set("SIM_BOARD_VARIANTS", "sim_a10,sim_a10,sim_a10");
    let start = |board| {
        let line = format!(
            "{} --device aclsim{board}",
            RUN_SMOOTH.replace("x.npy", &format!("{board}.npy"))
        );
        machine.spawn_fpgart(&line)
    };
    for mut run in [0, 1, 2].map(start) {
        assert!(run.wait().unwrap().success());
    }
    let dumps = names_in(machine.path(""), "profile.");
    let mut boards: Vec<u8> = dumps.iter().map(|name| machine.read(name)[0]).collect();
    boards.sort();
    assert_eq!(boards, b"012");
}

on_stacks!([Board] where |machine| with_waiting(machine).set("FPGART_PROFILE", "1"); fn autorun_kernels_are_dumped_after_each_launch(_) {
    let design = fpgart::load("waiting")?;
    (0..3).try_for_each(|_| during_a_launch(&design, || ()))?;
    assert_eq!((rows_of("await"), rows_of("Autorun")), (3, 3));
    let profile = Profile::read(["profile.mon", "waiting.aocx"], BadRows::Refuse)?;
    let relay = profile.kernels.iter().find(|kernel| kernel.name == "relay").unwrap();
    assert!(relay.autorun && relay.launches == 1, "{relay:?}");
    assert_near(&relay.accesses[0].stall_percent.into(), 80.0);
});

on_stacks!([Board] where |machine| with_waiting(machine).set("FPGART_PROFILE", "5ms"); fn a_running_kernel_is_dumped_at_an_interval(_) {
    let design = fpgart::load("waiting")?;
    during_a_launch(&design, || {
        wait_for_text("profile.mon", ",0,-1,6,");
        let so_far = Profile::read(["profile.mon", "waiting.aocx"], BadRows::Refuse).unwrap();
        assert_says!(so_far.notes.join("\n"), "await had not ended");
        assert_eq!(so_far.bottlenecks.len(), 2);
    })?;
    let profile = Profile::read(["profile.mon"], BadRows::Refuse)?;
    let kernel = profile.kernels.iter().find(|kernel| kernel.name == "await").unwrap();
    assert_eq!((kernel.launches, kernel.unfinished), (1, 0));
});

fn dump_until_running(design: &Design) {
    while rows_of("await") == 0 {
        assert!(design.dump_counters().unwrap().ends_with("profile.mon"));
    }
}

on_stacks!([Board] where with_waiting; fn code_asks_for_dumps_while_threads_read_the_environment(_) {
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    let reader = std::thread::spawn(|| {
        while !IS_OVER.load(Ordering::Relaxed) {
            // SAFETY: a C string. This is what a host's C threads do.
            assert!(!unsafe { nix::libc::getenv(c"SIM_BOARD_DIR".as_ptr()) }.is_null());
        }
    });
    request_counters(Dumps::OnDemand)?;
    let design = fpgart::load("waiting")?;
    IS_OVER.store(true, Ordering::Relaxed);
    reader.join().unwrap();
    assert_eq!(rows_of("Autorun"), 0);
    during_a_launch(&design, || dump_until_running(&design))?;
    assert!(rows_of("Autorun") > 0);
});

on_stacks!([Board] where |machine| machine.set("SIM_BOARD_QUIRKS", "altera"); fn alteras_spelling_and_layout_work(_) {
    request_counters(Dumps::AfterEachLaunch)?;
    let old = Aocx::of(WAITING).with("autodiscovery", autodiscovery(13, &signatures(WAITING), ""));
    let design = fpgart::load(Bitstream::from_bytes(old.profiled().bytes())?)?;
    during_a_launch(&design, || dump_until_running(&design))?;
    assert_says!(fs::read_to_string("profile.mon")?, ",0,6,");
    assert_eq!(Profile::read(["profile.mon"], BadRows::Refuse)?.kernels[0].launches, 1);
});

on_stacks!([Board] where with_waiting; fn a_late_request_is_refused(_) {
    let design = fpgart::load("waiting")?;
    assert!(matches!(request_counters(Dumps::OnDemand), Err(ProfileError::TooLate)));
    assert!(matches!(design.dump_counters(), Err(ProfileError::NotRequested)));
    assert!(!fs::exists("profile.mon")?);
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn a_dump_that_cannot_be_had_says_why(stack) {
    request_counters(Dumps::OnDemand)?;
    let why = ["only an FPGA", "an emulator has no counters", "when the process ends", "aoc -profile"];
    let design = crate::suite::load(stack)?;
    assert_says!(error_of(design.dump_counters()), why[stack as usize]);
    design.kernel("step_up")?.run((&mut [1], 1, 1))?;
    // XRT's profiler must cope with handles that are never released.
    std::mem::forget(design);
});

#[test]
fn without_counters_there_is_a_message_and_the_run_goes_on() {
    for (stack, setting, message) in [
        (Stack::Board, "launch", "has no profiling counters; build it with `aoc -profile`"),
        (Stack::Emulator, "10ms", "an emulator has no counters"),
        (Stack::Pocl, "demand", "only an FPGA has counters"),
        (Stack::Pocl, "often", "expected `launch`, `demand` or an interval"),
    ] {
        let Some(machine) = Machine::with(stack).map(with_vadd) else { continue };
        let stderr = machine.set("FPGART_PROFILE", setting).fpgart(RUN_VADD).exits(0).stderr;
        assert_eq!(stderr.matches(message).count(), 1, "{stderr}");
    }
}

#[test]
fn xrts_profile_is_collected_and_the_users_files_stay() {
    // Only the no-op device has a setting that shows in the times.
    let Some(machine) = Machine::with(Stack::Noop).map(with_vadd) else { return };
    let settings = "[Runtime]\nnoop_completion_delay_us=20000\n[Debug]\nlop_trace=true\n";
    let machine = machine
        .file("xrt.ini", settings)
        .file("summary.csv", "my results")
        .set("FPGART_PROFILE", "1")
        .set("FPGART_TRACE", "run.json");
    for folder in ["xrt-profile.1", "xrt-profile.2"] {
        machine.fpgart(RUN_VADD).output();
        let files = ["lop_trace.csv", "opencl_trace.csv", "summary.csv", "xrt.run_summary"];
        assert_eq!(names_in(machine.path(folder), ""), files);
        for file in ["", "/summary.csv", "/opencl_trace.csv", "/xrt.run_summary"] {
            let kernels =
                &machine.fpgart(&format!("profile {folder}{file} --json")).json()["kernels"];
            assert_eq!(each(kernels, "name"), json!(["vadd"]), "{file}");
            assert!(kernels[0]["total_ns"].as_u64() > Some(15_000_000), "xrt.ini is not in force");
        }
    }
    assert_eq!(machine.read("xrt.ini"), settings.as_bytes());
    assert_eq!(machine.read("summary.csv"), b"my results");
    assert_eq!(names_in(machine.path(""), "summary"), ["summary.csv"]);
}
