//! Unmodified hosts on XRT's own interfaces, under `fpgart exec --as xilinx`.

use std::sync::LazyLock;

use super::registers::steered;
use super::streaming;
use crate::support::machine::{Ran, link_flags, xrt};
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, Stack, repository};

const SOURCE: &str = "
kernel void vadd(global const int* a, global int* b, global int* sum, int n) {
    for (int i = 0; i < n; i++) sum[i] = a[i] + b[i];
}
kernel void tally(global const int* a, global int* counts, int n) {
    for (int i = 0; i < n; i++) counts[a[i] % 8]++;
}";

/// A machine with XRT installed, no card, and the host `./native`.
fn machine() -> Option<Machine> {
    static HOST: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let (machine, root) = (Machine::bare(), xrt().unwrap());
        let mut compiler = machine.command("c++");
        compiler.args(["-std=c++17", "-Wno-deprecated-declarations", "-o", "native"]);
        compiler.arg(repository().join("tests/hosts/native.cpp"));
        compiler
            .arg("-isystem")
            .arg(root.join("include"))
            .arg("-isystem")
            .arg(root.join("include/xrt"));
        Ran::of(compiler.args(link_flags()).args(["-lxrt_coreutil", "-luuid"])).output();
        machine.read("native")
    });
    xrt()?;
    let file = Xclbin::of(SOURCE).with_units("vadd", &[&[0], &[0]]).with_units("tally", &[&[1]]);
    let machine = Machine::pocl()
        .file("native", &*HOST)
        .file("vadd.cl", SOURCE)
        .file("vadd.xclbin", file.without_source().bytes());
    machine.run("chmod", "+x native").output();
    Some(machine)
}

fn exec(machine: &Machine, arguments: &str) -> Ran {
    machine.fpgart(&format!("exec --as xilinx --source vadd.cl -- ./native {arguments}"))
}

/// The lines that come from fpgart.
fn messages(ran: &Ran) -> Vec<&str> {
    ran.stderr.lines().filter(|line| line.starts_with("fpgart:")).collect()
}

#[test]
fn right_hosts_get_right_results_and_no_message() {
    let Some(machine) = machine() else { return };
    // Makefiles set this, and XRT must not go looking for Vitis.
    let machine = machine.set("XCL_EMULATION_MODE", "sw_emu");
    for case in ["plain", "c-api", "parts", "units", "copies"] {
        let ran = exec(&machine, &format!("{case} vadd.xclbin")).exits(0);
        assert_eq!((&*ran.stdout, messages(&ran)), ("sum[21] = 63\n", vec![]), "{case}");
    }
    assert_eq!(exec(&machine, "mode vadd.xclbin").output(), "sw_emu\n");
    assert_says!(exec(&machine, "info vadd.xclbin").output(), "virtual_1_0 at 500 MHz, offline: 0");
}

#[test]
fn the_source_is_found_beside_the_xclbin_or_the_load_says_how_to_name_it() {
    let Some(machine) = machine() else { return };
    let line = "exec --as xilinx -- ./native plain vadd.xclbin";
    assert_eq!(machine.fpgart(line).output(), "sum[21] = 63\n");
    let machine = machine.file("vadd.cl", SOURCE.replace("int n) {", "long n) {"));
    assert_says!(machine.fpgart(line).stderr, "the xclbin has vadd(", "long n");
    std::fs::remove_file(machine.path("vadd.cl")).unwrap();
    assert_says!(
        machine.fpgart(line).exits(2).stderr,
        "`fpgart exec --source FILE.cl` names the design"
    );
}

#[test]
fn a_host_needs_no_xclbin_where_there_is_a_source_or_a_bundle() {
    let Some(machine) = machine() else { return };
    for case in ["plain", "c-api"] {
        assert_eq!(exec(&machine, &format!("{case} absent.xclbin")).output(), "sum[21] = 63\n");
    }
    machine.fpgart("pack vadd.cl -o packed.xclbin").output();
    let line = "exec --as xilinx -- ./native plain packed.xclbin";
    assert_eq!(machine.fpgart(line).output(), "sum[21] = 63\n");
}

#[test]
fn a_forgotten_sync_gives_junk_and_one_message() {
    let Some(machine) = machine() else { return };
    for (case, argument, finding) in [
        ("forget-a", "`a` of kernel vadd", "never synced to the card"),
        ("forget-b", "`b` of kernel vadd", "never synced to the card"),
        ("forget-again", "`a` of kernel vadd", "since its last sync"),
        ("forget-zeros", "`counts` of kernel tally", "never synced to the card"),
        ("forget-sum", "`sum` of kernel vadd", "never synced from the card"),
    ] {
        let ran = exec(&machine, &format!("{case} vadd.xclbin")).exits(0);
        assert!(
            !ran.stdout.contains("= 63") && messages(&ran).len() == 1,
            "{case}: {}{}",
            ran.stdout,
            ran.stderr
        );
        assert_says!(messages(&ran)[0], "the buffer of 4096 bytes in DDR[", argument, finding);
    }
}

#[test]
fn a_bank_that_is_out_of_reach_absent_or_full_is_named() {
    let Some(machine) = machine() else { return };
    let ran = exec(&machine, "wrong-bank vadd.xclbin");
    assert_says!(
        messages(&ran)[0],
        "4096 bytes in DDR[1] is out of the reach of argument `a` of kernel vadd"
    );
    assert_says!(
        exec(&machine, "no-bank vadd.xclbin").exits(2).stderr,
        "uses no bank 7; it uses 0 (DDR[0]), 1"
    );
    assert_says!(
        exec(&machine, "full-bank vadd.xclbin").exits(2).stderr,
        "DDR[0] has no room for 2 GiB: it has 1 GiB"
    );
}

#[test]
fn a_deadlock_is_reported_and_fails_the_run() {
    let Some(machine) = machine() else { return };
    let source = "
        pipe int ahead __attribute__((xcl_reqd_pipe_depth(16)));
        pipe int back __attribute__((xcl_reqd_pipe_depth(16)));
        kernel void feed(global int* x, uint n) { int item; read_pipe_block(back, &item); write_pipe_block(ahead, &item); }
        kernel void drain(global int* x, uint n) { int item; read_pipe_block(ahead, &item); write_pipe_block(back, &item); }";
    let machine = machine
        .file("good.xclbin", streaming().bytes())
        .file("stuck.xclbin", streaming().computing(source).bytes());
    let ran =
        machine.fpgart("exec --as xilinx --channels -- ./native streams good.xclbin").exits(0);
    assert_eq!(ran.stdout, "states 4 4, total 4950\n");
    assert_says!(ran.stderr, "first", "second", "100");
    let ran = machine.fpgart("exec --as xilinx -- ./native streams stuck.xclbin").exits(0);
    assert_says!(ran.stdout, "states 5 5");
    assert_says!(ran.stderr, "deadlock", "kernel feed waits to read back");
}

#[test]
fn an_ip_has_registers_and_an_interrupt() {
    let Some(machine) = machine() else { return };
    let machine = machine.file("steered.xclbin", steered().bytes());
    assert_eq!(
        machine.fpgart("exec --as xilinx -- ./native ip steered.xclbin").output(),
        "40 41 42\n"
    );
    let ran = machine.fpgart("exec --as xilinx -- ./native ip-elsewhere steered.xclbin");
    assert_says!(
        ran.stderr,
        "count_1: the buffer of 24 bytes in DDR[1] is argument `out_r`",
        "reaches only DDR[0]"
    );
}

/// The card is preloaded as a kernel driver would be installed, and `exec` takes it for a real one.
#[test]
fn a_real_card_gets_the_timeline_and_the_power_too() {
    let Some(files) = machine() else { return };
    let machine = ["native", "vadd.cl", "vadd.xclbin"]
        .into_iter()
        .fold(Machine::with(Stack::Xrt).unwrap(), |machine, name| {
            machine.file(name, files.read(name))
        })
        .cards(r#"[{"watts": 42.5}]"#)
        .set("FPGART_DEVICE", "xilinx");
    machine.run("chmod", "+x native").output();
    let mut machine = machine;
    for (case, launches, rows) in
        [("plain", 3, "vadd"), ("c-api", 1, "vadd"), ("units", 2, "vadd_1 vadd_2")]
    {
        machine = machine.set("FPGART_TRACE", format!("{case}.json"));
        let ran = machine.fpgart(&format!("exec --source vadd.cl -- ./native {case} vadd.xclbin"));
        assert_eq!(ran.output(), "sum[21] = 63\n");
        // The card writes a trace of its own, and the two take their names in either order.
        let traces =
            std::fs::read_dir(machine.path("")).unwrap().map(|entry| entry.unwrap().file_name());
        let mut traces =
            traces.map(|name| name.into_string().unwrap()).filter(|name| name.starts_with(case));
        let text = |name: &str| String::from_utf8(machine.read(name)).unwrap();
        let trace = traces.find(|name| text(name).contains("\"card ")).unwrap();
        let profile = machine.fpgart(&format!("profile {trace} --json")).json();
        let kernel = &profile["kernels"][0];
        assert_eq!(
            (&kernel["name"], &kernel["launches"], &kernel["unfinished"]),
            (&"vadd".into(), &launches.into(), &0.into()),
            "{case}"
        );
        let moved = |field| {
            Vec::from_iter(
                profile["buffers"].as_array().unwrap().iter().map(|it| it[field].as_u64().unwrap()),
            )
        };
        assert_eq!(
            [moved("written_bytes"), moved("read_bytes")],
            [[4096, 4096, 0], [0, 0, 4096]],
            "{case}"
        );
        assert_eq!(profile["power"][0]["peak_watts"], 42.5);
        assert!(profile["verdict"]["loading_ns"].as_u64() > Some(0));
        rows.split(' ')
            .for_each(|row| assert_says!(text(&trace), format!(r#"{{"name":"{row}"}}"#)));
    }
}

#[test]
fn the_timeline_has_the_units_the_syncs_and_the_power() {
    let Some(machine) = machine() else { return };
    let machine = machine.set("FPGART_TRACE", "run.json").cards(r#"[{"watts": 42.5}]"#);
    exec(&machine, "units vadd.xclbin").output();
    let profile = machine.fpgart("profile run.json --json").json();
    assert_eq!(
        (&profile["kernels"][0]["name"], &profile["kernels"][0]["launches"]),
        (&"vadd".into(), &2.into())
    );
    assert_says!(profile["power"], "42.5");
    assert_says!(
        String::from_utf8_lossy(&machine.read("run.json")),
        "virtual card",
        "vadd_2",
        "\"read\""
    );
}

#[test]
fn cards_may_be_several_and_may_hang_or_have_another_shell() {
    let Some(machine) = machine() else { return };
    let machine = machine.cards("[{}, {}]");
    assert_eq!(exec(&machine, "two-cards vadd.xclbin").output(), "sum[21] = 63\n");
    let machine = machine.cards(r#"[{"faults": [{"kernel": "vadd", "ends": "never"}]}]"#);
    assert_eq!(exec(&machine, "timeout vadd.xclbin").output(), "state 8\n");
    let ended = machine.fpgart("exec --as xilinx --timeout 0.2 -- ./native plain vadd.xclbin");
    assert_says!(ended.error(), "these have not ended: vadd:vadd_1");
    let machine = machine.cards(r#"[{"timestamp": 5}]"#);
    assert_says!(exec(&machine, "plain vadd.xclbin").exits(2).stderr, "virtual card", "timestamp");
    assert_says!(
        exec(&machine.cards(r#"[{"colour": 1}]"#), "plain vadd.xclbin").error(),
        "FPGART_CARDS",
        "colour"
    );
}

#[test]
fn an_opencl_host_with_xrts_extensions_runs_on_the_real_xrt() {
    let Some(machine) = machine() else { return };
    let machine = machine.host("extensions", &["-lOpenCL".as_ref()]);
    let expected = "units vadd_1 vadd_2, bank 0, sum[21] = 63\n";
    assert_eq!(machine.fpgart("exec --as xilinx -- ./extensions vadd.xclbin").output(), expected);
    // Behind a script, it takes the flag.
    let hidden = "-- sh -c './extensions vadd.xclbin'";
    assert_says!(machine.fpgart(&format!("exec --as xilinx {hidden}")).exits(3).stderr, "--xrt");
    assert_eq!(machine.fpgart(&format!("exec --as xilinx --xrt {hidden}")).output(), expected);
}

#[test]
#[ignore = "Debian 12 has no pyxrt; `make test-new-xrt` runs this"]
fn pyxrt_runs() {
    let (machine, root) = (machine().unwrap(), xrt().unwrap());
    let (python, script) =
        (root.join("bin/python3.13"), repository().join("tests/hosts/native.py"));
    let machine =
        machine.set("PYTHONPATH", root.join("lib/python3/dist-packages")).set("XILINX_XRT", root);
    let line = format!("exec --as xilinx -- {python:?} {script:?} vadd.xclbin");
    assert_eq!(machine.fpgart(&line).output(), "sum[21] = 63\n");
}
