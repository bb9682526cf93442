//! `FPGART_TRACE`.

use std::fs;
use std::process::Child;

use fpgart::profile::{BadRows, Profile};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{RUN_VADD, assert_near, each, names_in, wait_for_text, with_vadd};
use crate::support::{Machine, Stack, repository};

const FOREVER: &str = "kernel void forever(global int* x) { while (!*(volatile global int*)x) {} }";

fn traced(machine: Machine) -> Machine {
    with_vadd(machine).set("FPGART_TRACE", "run.json")
}

/// The events of one phase, from a file that must be strict JSON.
fn events(trace: &[u8], phase: &str) -> Vec<Value> {
    let all: Vec<Value> = serde_json::from_slice(trace).unwrap();
    all.into_iter().filter(|event| event["ph"] == phase).collect()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn stuck(machine: &Machine) -> Child {
    fs::write(machine.path("forever.cl"), FOREVER).unwrap();
    let child = machine.spawn_fpgart("run forever forever x=x.npy:1 --timeout 100");
    wait_for_text(machine.path("run.json"), "unfinished");
    child
}

/// The child itself is only the `timeout` around the process that wrote the trace.
fn kill_writer(machine: &Machine, mut child: Child) {
    let process = events(&machine.read("run.json"), "M")[0]["args"]["process"].as_i64().unwrap();
    kill(Pid::from_raw(process as i32), Signal::SIGKILL).unwrap();
    child.wait().unwrap();
}

#[test]
fn an_unchanged_program_is_traced_on_every_stack() {
    for stack in [Stack::Pocl, Stack::Emulator, Stack::Xrt, Stack::Board] {
        let Some(machine) = Machine::with(stack).map(traced) else { continue };
        machine.example().output();
        let mut commands = events(&machine.read("run.json"), "X");
        commands.sort_by(|a, b| number(&a["ts"]).total_cmp(&number(&b["ts"])));
        // A transfer that is staged goes in several parts.
        let steps = Vec::from_iter(commands.chunk_by(|a, b| a["cat"] == b["cat"]).map(|parts| {
            let bytes = parts.iter().map(|part| part["args"]["bytes"].as_u64());
            (parts[0]["cat"].as_str().unwrap(), bytes.sum::<Option<u64>>())
        }));
        // Where the device cannot zero the output itself, that is a third write.
        assert!([2, 3].map(|count| ("write", Some(count << 22))).contains(&steps[0]), "{steps:?}");
        assert_eq!(steps[1..], [("kernel", None), ("read", Some(1 << 22))]);
        let mut free_from = 0.0;
        for command in &commands {
            assert!(number(&command["args"]["queued"]) <= number(&command["ts"]), "{command}");
            assert!(number(&command["ts"]) >= free_from, "{stack:?}: {commands:?}");
            free_from = number(&command["ts"]) + number(&command["dur"]);
        }
        let profile = machine.fpgart("profile run.json --json").json();
        assert_eq!(each(&profile["kernels"], "name"), json!(["vadd"]));
        assert_eq!(profile["power"], json!([]));
        assert_eq!(profile["verdict"]["limiting_kernel"], "vadd");
        assert!(profile["verdict"]["loading_ns"].as_u64() > Some(0), "{stack:?}");
    }
}

on_stacks!([Pocl, Emulator, Xrt, Board] where traced; fn every_launch_is_there_with_the_drivers_time(stack) {
    let design = crate::suite::load(stack)?;
    let (x, step_up) = (design.device().buffer::<i32>(1)?, design.kernel("step_up")?);
    (0..500).try_for_each(|_| step_up.launch((&x, 1, 1)).map(fpgart::Launch::detach))?;
    design.device().finish()?;
    fpgart::profile::finish();
    let kernel = &Profile::read(["run.json"], BadRows::Refuse)?.kernels[0];
    assert_eq!((kernel.launches, kernel.unfinished), (500, 0));
    assert_eq!(kernel.times.total_ns.map(u128::from), design.device().kernel_time().map(|time| time.as_nanos()));
    let mut launches = events(&fs::read("run.json")?, "X");
    launches.retain(|event| event["cat"] == "kernel");
    for pair in launches.windows(2) {
        assert!(number(&pair[0]["ts"]) + number(&pair[0]["dur"]) <= number(&pair[1]["ts"]) + 1e-4);
    }
});

on_stacks!([Pocl, Xrt, Board] where traced; fn work_that_nobody_waits_for_is_recorded(stack) {
    let design = crate::suite::load(stack)?;
    let x = design.device().buffer::<i32>(1)?.labelled("a \"quoted\"\n<name>");
    x.write(&[1])?;
    design.kernel("step_up")?.launch((&x, 1, 1))?.detach();
    let has_launch = |profile: Profile| profile.kernels.iter().any(|kernel| kernel.launches > 0);
    while !Profile::read(["run.json"], BadRows::Refuse).is_ok_and(has_launch) {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert_says!(fs::read_to_string("run.json")?, r#"write a \"quoted\"\n<name>"#);
    std::mem::forget((design, x));
});

#[test]
fn an_exit_with_leaked_handles_completes_the_trace() -> anyhow::Result<()> {
    const STACKS: [Stack; 4] = [Stack::Pocl, Stack::Emulator, Stack::Xrt, Stack::Board];
    if let Ok(number) = std::env::var("LEAK_ON_STACK") {
        let design = crate::suite::load(STACKS[number.parse::<usize>()?])?;
        (0..20).try_for_each(|_| design.kernel("nothing")?.run(()).map(drop))?;
        std::process::exit(0);
    }
    for stack in STACKS {
        let Some(machine) = Machine::with(stack).map(traced) else { continue };
        let machine =
            machine.set("LEAK_ON_STACK", (stack as usize).to_string()).set("FPGART_PROFILE", "2ms");
        let mut command = machine.command(std::env::current_exe()?);
        let ran = command.args(["--exact", std::thread::current().name().unwrap()]).output()?;
        assert!(ran.status.success(), "{stack:?}: {ran:?}");
        assert_eq!(events(&machine.read("run.json"), "X").len(), 20, "{stack:?}");
        assert_eq!(machine.path("xrt-profile.1/summary.csv").exists(), stack == Stack::Xrt);
    }
    Ok(())
}

#[test]
fn a_killed_run_leaves_whole_json_that_names_the_stuck_kernel() {
    let machine = traced(Machine::pocl());
    kill_writer(&machine, stuck(&machine));
    assert_eq!(events(&machine.read("run.json"), "i")[0]["name"], "forever");
    let ran = machine.fpgart("profile run.json").exits(0);
    assert_says!(ran.stderr, "forever had not ended");
    assert_says!(ran.stdout, "0 + 1 unfinished");
}

#[test]
fn a_run_that_gives_up_still_completes_its_trace() {
    let machine = traced(Machine::pocl()).file("forever.cl", FOREVER);
    machine.fpgart("run forever forever x=x.npy:1 --timeout 0").error();
    // It gives up at once, on the upload or on the launch.
    let trace = machine.read("run.json");
    assert!(events(&trace, "X").len() + events(&trace, "i").len() > 0);
}

#[test]
fn no_run_overwrites_or_mixes_with_another() {
    let machine = traced(Machine::pocl());
    machine.fpgart(RUN_VADD).output();
    let first = machine.read("run.json");
    let running = stuck(&machine);
    assert_eq!(machine.read("run.1.json"), first);
    machine.fpgart(RUN_VADD).output();
    kill_writer(&machine, running);
    let beside = &names_in(machine.path(""), "run.pid")[0];
    assert_eq!(events(&machine.read(beside), "X").len(), events(&first, "X").len());
    assert!(!String::from_utf8_lossy(&machine.read("run.json")).contains("vadd"));
}

#[test]
fn each_rank_has_its_file_and_they_are_read_together() {
    let mut machine = traced(Machine::pocl());
    for (rank, name) in ["SLURM_PROCID", "PMI_RANK", "OMPI_COMM_WORLD_RANK"].iter().enumerate() {
        machine = machine.set(name, rank.to_string());
        machine.fpgart(RUN_VADD).output();
    }
    assert_eq!(names_in(machine.path(""), "run."), [0, 1, 2].map(|n| format!("run.rank{n}.json")));
    let profile = machine.fpgart("profile . --json --html all.html").json();
    assert_eq!(each(&profile["kernels"], "launches"), json!([1, 1, 1]));
    assert_says!(
        String::from_utf8_lossy(&machine.read("all.html")),
        "3 traces",
        "rank 2: the fallback"
    );
}

#[test]
fn a_file_that_is_no_trace_is_left_alone() {
    let machine = traced(Machine::pocl()).file("run.json", "my results");
    assert_says!(machine.fpgart(RUN_VADD).exits(0).stderr, "run.json is not a trace");
    assert_eq!(machine.read("run.json"), b"my results");
    assert_eq!(names_in(machine.path(""), "run.pid").len(), 1);
}

#[test]
fn a_trace_that_cannot_be_written_gives_one_warning_and_the_run_goes_on() {
    let warnings = |stderr: &str| stderr.matches("timeline").count();
    for (path, why) in [("/dev/full", "No space left"), ("no/such/run.json", "No such file")] {
        let stderr =
            traced(Machine::pocl()).set("FPGART_TRACE", path).fpgart(RUN_VADD).exits(0).stderr;
        assert_says!(stderr, path, why);
        assert_eq!(warnings(&stderr), 1);
    }
    // Here the room runs out in mid-run. XRT's no-op device writes no files of its own.
    let Some(machine) = Machine::with(Stack::Noop).map(traced) else { return };
    let script = format!("ulimit -f 1; exec \"$0\" {RUN_VADD}");
    let ran =
        machine.command("sh").args(["-c", &script, env!("CARGO_BIN_EXE_fpgart")]).output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
    assert_eq!(warnings(&String::from_utf8_lossy(&ran.stderr)), 1);
    assert_eq!(events(&machine.read("run.json"), "M")[0]["args"]["version"], 1);
}

#[test]
fn power_samples_are_on_the_clock_of_the_commands() {
    let machine = traced(Machine::board()).file("watts-0", "31.5").file("celsius-0", "48");
    machine.example().output();
    let trace = machine.read("run.json");
    let (samples, commands) = (events(&trace, "C"), events(&trace, "X"));
    let sampled = number(&samples[0]["ts"])..number(&samples.last().unwrap()["ts"]);
    for command in commands {
        assert!(sampled.contains(&(number(&command["ts"]) + number(&command["dur"]))), "{command}");
    }
    let power = &machine.fpgart("profile run.json --json").json()["power"][0];
    assert_near(&power["watts"], 31.5);
    assert_eq!(power["peak_celsius"], 48.0);
    assert_eq!(power["source"], "aocl_mmd_card_info(aclsim0)");
    assert_eq!(machine.board_log().matches("open").count(), 1);
}

#[test]
fn a_stored_trace_opens_whole_or_cut_anywhere() {
    let stored = fs::read_to_string(repository().join("tests/stored/trace-v1.json")).unwrap();
    let machine = Machine::bare().file("v1.json", &stored);
    let profile = machine.fpgart("profile v1.json --json").json();
    assert_eq!(each(&profile["kernels"], "name"), json!(["feed", "drain"]));
    assert_eq!(profile["kernels"][0]["total_ns"], 2_000_000_000);
    // From 20 W to 40 W in its first second, and 40 W in its second.
    assert_near(&profile["kernels"][0]["joules"], 70.0);
    assert_eq!(profile["kernels"][1]["joules"], json!(null));
    assert_eq!(profile["transfers"][0]["bytes"], 4096);
    assert_eq!(profile["channels"][0]["channels"][0]["moved"], 1000);

    for cut in (stored.find("}},").unwrap() + 2..stored.len() - 2).step_by(7) {
        let path = crate::support::write(machine.path("cut.json"), &stored[..cut]);
        match Profile::read([path], BadRows::Refuse) {
            Ok(profile) => assert_says!(profile.notes[0], "is cut off at line"),
            Err(error) => {
                assert!(cut < stored.find("temperature").unwrap(), "at {cut}");
                assert_says!(error, "no launch, transfer or power reading", "is cut off at line");
            }
        }
    }
    let machine = machine
        .file("new.json", stored.replace("\"version\":1", "\"version\":2"))
        .file("bad.json", stored.replace("\"dur\":2000000.0", "\"dur\":two"));
    assert_says!(machine.fpgart("profile new.json").error(), "version 2", "reads up to 1");
    assert_says!(machine.fpgart("profile bad.json").error(), "bad.json, line 12");
}
