//! `fpgart profile --baseline`.

use serde_json::{Value, json};

use super::assert_near;
use super::xrt_runs::{self as runs, Trace, summary};
use crate::support::Machine;

/// A load, and then 2 s in which `sort` runs for this long, with this power.
fn with_run(machine: Machine, folder: &str, load: f64, sort: f64, watts: f64) -> Machine {
    let trace = Trace::opencl()
        .call("clCreateProgramWithBinary", [0.0, load])
        .launch("sort", [load, load + sort]);
    let stalls = format!("sort_1,1,{sort},0,{},0", sort - 900.0);
    std::fs::create_dir_all(machine.path(folder)).unwrap();
    machine
        .file(
            format!("{folder}/trace.csv"),
            trace.launch("scan", [load + 1900.0, load + 2000.0]).text(),
        )
        .file(format!("{folder}/summary.csv"), summary(&[(runs::STALLS, &stalls)]))
        .file(
            format!("{folder}/power.csv"),
            runs::power("card-0", &[(load, watts), (load + 2000.0, watts)]),
        )
}

fn machine(load: f64, sort: f64, watts: f64) -> Machine {
    with_run(with_run(Machine::bare(), "old", 10.0, 1000.0, 20.0), "new", load, sort, watts)
}

#[test]
fn times_stalls_and_energy_stand_side_by_side() {
    let machine = machine(10.0, 1200.0, 30.0);
    let report = machine.fpgart("profile new --baseline old --json").json();
    let figure = |name: &str| {
        report["comparison"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
    };
    for (name, before, ratio) in [
        ("kernel sort: time", 1e9, 1.2),
        ("kernel sort: memory stalls", 1e8, 3.0),
        ("energy", 40.0, 1.5),
        ("kernel scan: time", 1e8, 1.0),
    ] {
        assert_near(&figure(name)["before"], before);
        assert_near(&figure(name)["ratio"], ratio);
    }
    assert_eq!(
        (&report["verdict"]["limiting_kernel"], &report["regressions"]),
        (&json!("sort"), &Value::Null)
    );
    let text = machine.fpgart("profile new --baseline old").output();
    let row = text.lines().find(|line| line.contains("kernel sort: time")).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace().skip(3)), ["1.00s", "1.20s", "1.200x"]);
}

#[test]
fn the_threshold_fails_a_regression_and_nothing_else() {
    let check = |machine: &Machine, percent| {
        machine.fpgart(&format!("profile new --baseline old --threshold {percent}"))
    };
    let slower = machine(10.0, 1200.0, 20.0);
    check(&slower, "20%").exits(0);
    assert_says!(
        check(&slower, "19.9").exits(1).stderr,
        "more than 19.9% worse",
        "kernel sort: time rose from 1.00s to 1.20s"
    );
    let ran = check(&slower, "5 --json").exits(1);
    assert_eq!(
        serde_json::from_str::<Value>(&ran.stdout).unwrap()["regressions"],
        json!(["kernel sort: time"])
    );
    assert_says!(
        check(&machine(10.0, 1000.0, 22.0), "5").exits(1).stderr,
        "energy rose from 40.00 J to 44.00 J"
    );
    // A faster kernel leaves the board idle for longer, and a load depends on what it held before.
    check(&machine(5000.0, 950.0, 20.0), "0.1").exits(0);
    for usage in [
        "new --threshold 5",
        "new --baseline old --threshold=-1",
        "new --baseline old --threshold nan",
    ] {
        slower.fpgart(&format!("profile {usage}")).exits(2);
    }
}

#[test]
fn a_run_that_lacks_a_figure_does_not_pass() {
    let launch = |name| Trace::opencl().launch(name, [0.0, 1.0]);
    let hung = launch("sort")
        .text()
        .replace("\nDEPENDENCIES", "9,0,0.5,1,KERNEL_ENQUEUE,1\n\nDEPENDENCIES");
    let machine = machine(10.0, 1000.0, 20.0)
        .file("sort.csv", launch("sort").text())
        .file("other.csv", launch("other").text())
        .file("hung.csv", hung);
    let check = |files| machine.fpgart(&format!("profile {files} --threshold 5")).exits(1).stderr;
    assert_says!(
        check("sort.csv --baseline old"),
        "kernel scan: time was 100.00ms, and this run has no such figure",
        "energy was"
    );
    assert_says!(
        check("hung.csv --baseline sort.csv"),
        "kernel sort: unfinished launches rose from 0 to 1"
    );
    assert_says!(
        check("other.csv --baseline old"),
        "in common: the baseline has sort and scan, and the other has other"
    );
    assert_says!(check("new --baseline absent"), "absent");
}
