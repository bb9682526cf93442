//! Drivers that fail, disks that fill, processes that die, and long use.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;
use std::{fs, thread};

use fpgart::bitstream::Bitstream;
use fpgart::{Device, Pipeline};

use crate::suite::load;
use crate::support::aocx::Aocx;
use crate::support::kernels::{SUITE, VADD};
use crate::support::machine::Ran;
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, Stack};

/// Uses most of what a driver offers. Returns an error, or only right results.
fn job() -> fpgart::Result<()> {
    let design = fpgart::load("suite")?;
    let (device, step) = (design.device(), design.kernel("step_up")?);
    let (x, mut y) = (device.upload(&[1, 7])?, device.buffer::<i32>(2)?);
    step.launch((&x, 2, 1))?.detach();
    design.kernel("copy_one")?.launch((&x, &y))?.detach();
    assert_eq!(y.to_vec()?, [3, 0]);
    x.copy_range_to(1..2, &y, 1)?;
    y.map()?[0] = 4;
    let mut out = [0; 4];
    design.kernel("coordinates")?.global_size([2, 2]).run((&mut out,))?;
    assert_eq!((y.to_vec()?, out), (vec![4, 7], [0, 1, 10, 11]));
    device.finish()
}

/// Runs `job` in a process for each call of the driver, with that call failing.
fn each_call_in_turn(variable: &str, after_error: fn()) {
    if std::env::var_os(variable).is_some() {
        if let Err(error) = job() {
            assert_says!(error, "CL_OUT_OF_RESOURCES");
            after_error();
        }
        return;
    }
    let mut machine = Machine::board().file("suite.aocx", Aocx::of(SUITE).bytes());
    let mut failed = std::collections::BTreeSet::new();
    for call in 1.. {
        machine = machine.file("log", "").set(variable, call.to_string());
        let mut test = machine.command(std::env::current_exe().unwrap());
        let ran = Ran::of(test.args(["--exact", thread::current().name().unwrap(), "--nocapture"]));
        let log = machine.board_log();
        assert_eq!(ran.status, Some(0), "{log}\n{}", ran.stderr);
        assert!(
            log.lines().filter(|line| line.ends_with("left")).all(|line| line.starts_with("0 ")),
            "{log}"
        );
        assert_eq!(log.matches("open ").count(), log.matches("close ").count(), "{log}");
        match log.lines().find_map(|line| line.strip_prefix("failed ")) {
            Some(name) => failed.insert(name.to_owned()),
            None => break,
        };
    }
    assert!(failed.len() >= 14, "{failed:?}");
}

#[test]
fn any_one_call_may_fail_and_the_device_goes_on() {
    each_call_in_turn("SIM_BOARD_FAIL", || job().unwrap());
}

#[test]
fn the_device_may_be_lost_at_any_call() {
    each_call_in_turn("SIM_BOARD_LOSE", || assert!(job().is_err()));
}

#[test]
fn any_one_call_of_xrts_kernel_driver_may_fail_and_no_result_is_wrong() {
    if std::env::var_os("RUNS_THE_JOB").is_some() {
        return job().unwrap_or_else(|error| println!("the job says: {error}"));
    }
    let Some(machine) = Machine::with(Stack::Xrt) else { return };
    let mut machine =
        machine.file("suite.xclbin", Xclbin::of(SUITE).bytes()).set("RUNS_THE_JOB", "1");
    let mut failed = std::collections::BTreeSet::new();
    for call in 1.. {
        machine = machine.cards(&format!(r#"[{{"failing_call": {call}}}]"#));
        let mut test = machine.command(std::env::current_exe().unwrap());
        let ran = Ran::of(test.args(["--exact", thread::current().name().unwrap(), "--nocapture"]));
        let Some((before, _)) = ran.stderr.split_once(" fails on request") else {
            ran.exits(0);
            break;
        };
        let what = before.rsplit(": ").next().unwrap().to_owned();
        // XRT 2.25 drops the kernel driver's answer to these, so no host can learn of the failure.
        if !["a sync", "a copy"].contains(&&*what) || std::env::var_os("FPGART_TEST_XRT").is_none()
        {
            let ran = ran.exits(0);
            // XRT makes a copy through the host if the copy engine refuses.
            let is_told = ran.stdout.contains("the job says");
            assert!(is_told || what == "a copy", "call {call}: {}", ran.stderr);
        }
        failed.insert(what);
    }
    assert_eq!(Vec::from_iter(failed), ["a copy", "a load", "a sync", "an allocation"]);
}

#[test]
fn a_hung_kernel_ends_the_command_at_its_deadline_and_is_on_the_timeline() {
    let source = "kernel void hang(global int* x) {\n while (!*(volatile global int*)x) {}\n}";
    for machine in [Stack::Xrt, Stack::Board].into_iter().filter_map(Machine::with) {
        let machine = machine
            .file("hang.aocx", Aocx::of(source).bytes())
            .file("hang.xclbin", Xclbin::of(source).bytes())
            .set("FPGART_TRACE", "trace.json");
        assert_says!(
            machine.fpgart("run hang hang x=x.bin:1 --timeout 1").error(),
            "kernel hang is running",
            "If a kernel has hung, end this process",
        );
        assert_says!(String::from_utf8_lossy(&machine.read("trace.json")), "\"hang\"");
        assert!(!machine.path("x.bin").exists());
    }
}

/// fpgart's writes fail past `bytes`, as on a full disk. With `dies`, the process is killed in the write.
fn run_with_room(machine: &Machine, bytes: usize, dies: bool) -> std::process::Output {
    let script =
        format!("{} exec prlimit --fsize={bytes} \"$@\"", if dies { "" } else { "trap '' XFSZ;" });
    let line = "run vadd vadd a=one.bin b=one.bin sum=sum.bin:1 n=1";
    let mut command = machine.command("sh");
    command
        .args(["-c", &script, "sh", env!("CARGO_BIN_EXE_fpgart")])
        .args(line.split(' '))
        .output()
        .unwrap()
}

#[test]
fn a_full_disk_or_a_death_in_mid_write_costs_only_the_cache_and_the_timeline() {
    // The emulator builds with no files of its own.
    let Some(machine) = Machine::with(Stack::Emulator) else { return };
    let machine = machine
        .file("vadd.cl", VADD)
        .file("one.bin", 1.0_f32.to_le_bytes())
        .set("FPGART_CACHE_DIR", "cache");
    let entries = |machine: &Machine| {
        let files = fs::read_dir(machine.path("cache")).unwrap();
        files
            .filter(|file| {
                file.as_ref().unwrap().path().extension().is_some_and(|end| end == "fpgart-build")
            })
            .count()
    };
    assert_eq!(run_with_room(&machine, 700, true).status.signal(), Some(25));
    assert_eq!(entries(&machine), 0);

    let machine = machine.set("FPGART_TRACE", "trace.json");
    let full = run_with_room(&machine, 700, false);
    assert_says!(String::from_utf8_lossy(&full.stderr), "the timeline ends here");
    assert_eq!(
        (full.status.code(), entries(&machine), machine.read("sum.bin")),
        (Some(0), 0, 2.0_f32.to_le_bytes().into())
    );
    // It has kept what was written before the disk was full, and is still whole JSON.
    let trace: serde_json::Value = serde_json::from_slice(&machine.read("trace.json")).unwrap();
    assert_eq!(trace[0]["name"], "fpgart_trace");

    assert!(run_with_room(&machine, 1 << 30, false).status.success());
    assert_eq!(entries(&machine), 1);
}

on_stacks!([Xrt, Board] fn a_thousand_swaps_keep_the_buffers_and_leak_nothing(stack) {
    let file = |source| match stack {
        Stack::Xrt => Bitstream::from_bytes(Xclbin::of(source).bytes()),
        _ => Bitstream::from_bytes(Aocx::of(source).bytes()),
    };
    let files = [file("kernel void first(global int* x) {\n*x += 1;\n}")?, file("kernel void second(global int* x) {\n*x += 2;\n}")?];
    let device = Device::open("auto")?;
    let x = device.upload(&[5])?;
    let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
    // The simulated board compiles at every load.
    let (swaps, mut early) = (if stack == Stack::Xrt { 1000 } else { 100 }, 0);
    for swap in 0..swaps as usize {
        device.load(files[swap % 2].clone())?.kernel(["first", "second"][swap % 2])?.run((&x,))?;
        early = if swap == 9 { descriptors() } else { early };
    }
    assert_eq!(x.to_vec()?, [5 + 3 * swaps / 2]);
    assert_eq!((descriptors(), device.bytes_in_use()), (early, 4));
});

on_stacks!([Pocl, Emulator, Xrt, Board] fn many_threads_share_everything(stack) {
    let design = load(stack)?;
    let (device, total) = (design.device(), design.device().buffer::<i32>(1)?);
    let work = |own: i32| -> fpgart::Result<()> {
        for round in 0..30 {
            let (step, mut mine) = (design.kernel("step_up")?, device.upload(&[own, round])?);
            step.launch((&total, 1, 1))?.detach();
            let _may_be_late = step.launch((&mine, 2, 0))?.wait_timeout(Duration::ZERO);
            let copy = Device::open("auto")?.buffer::<i32>(2)?;
            mine.copy_to(&copy)?;
            assert_eq!((copy.to_vec()?, mine.map()?[1]), (vec![2 * own, round], round));
        }
        let count = Pipeline::new([&design], "copy_one")?.run([[own]; 8], |batch| batch.kernel.launch((batch.input, batch.output)), |results: &[i32]| {
            assert_eq!(results, [own]);
            Ok::<_, fpgart::Error>(())
        })?;
        assert_eq!(count, 8);
        Ok(())
    };
    thread::scope(|scope| Vec::from_iter((0..16).map(|own| scope.spawn(move || work(own)))).into_iter().try_for_each(|thread| thread.join().unwrap()))?;
    assert_eq!(total.to_vec()?, [480]);
    assert_eq!(device.bytes_in_use(), 4);
});
