//! The verdict on runs with a planted bottleneck: in the host, in the units and in the streams.

use serde_json::{Value, json};

use super::xrt_runs::{self as runs, Trace, summary};
use super::{assert_near, each};
use crate::support::Machine;
use crate::support::xclbin::Xclbin;

const DESIGN: &str = "kernel void sort(global int* a) {}\nkernel void scan(global int* a) {}";

fn verdict(machine: &Machine) -> Value {
    machine.fpgart("profile . --json").json()["verdict"].take()
}

fn of(text: String) -> Value {
    verdict(&Machine::bare().file("run.csv", text))
}

#[track_caller]
fn assert_proposes(verdict: &Value, kind: &str, gain_ms: f64) -> Value {
    let changes = verdict["changes"].as_array().unwrap();
    let change = changes.iter().find(|change| change["kind"] == kind);
    let change = change.unwrap_or_else(|| panic!("no {kind} in {verdict:#}"));
    assert_near(&change["max_gain_ns"], gain_ms * 1e6);
    change.clone()
}

fn kinds(verdict: &Value) -> Value {
    each(&verdict["changes"], "kind")
}

/// Ten batches, each of a write of 4 ms and then a launch of 5 ms, one every `period`.
fn batches(period: f64) -> String {
    let batch = |trace: Trace, at: f64| {
        trace.transfer("WRITE", 64, [at, at + 4.0]).launch("sort", [at + 4.0, at + 9.0])
    };
    (0..10).map(|number| f64::from(number) * period).fold(Trace::opencl(), batch).text()
}

#[test]
fn transfers_that_could_overlap_are_found_and_then_no_longer() {
    let serial = of(batches(9.0));
    assert_eq!(kinds(&serial), json!(["overlap_transfers", "speed_up_kernel"]));
    assert_proposes(&serial, "overlap_transfers", 40.0);
    assert_eq!(serial["idle_share"], 0.0);
    let overlapped = of(batches(5.0));
    assert_eq!([&overlapped["wall_ns"], &overlapped["transfer_ns"]], [54_000_000, 4_000_000]);
    assert_eq!(overlapped["changes"][0]["kind"], "speed_up_kernel");
}

#[test]
fn an_idle_board_a_slow_start_a_load_and_long_transfers_are_told_apart() {
    let idle = of(batches(29.0));
    assert_near(&idle["idle_share"], 180.0 / 270.0);
    assert_eq!(idle["changes"][0], assert_proposes(&idle, "keep_busy", 180.0));
    let launch = || Trace::opencl().launch("sort", [100.0, 110.0]);
    for (trace, kind) in [
        (launch().call("clCreateContext", [0.0, 1.0]), "shorten_setup"),
        (launch().call("clCreateProgramWithBinary", [0.0, 100.0]), "load_less"),
        (launch().transfer("WRITE", 64, [0.0, 100.0]), "transfer_less"),
    ] {
        let verdict = of(trace.text());
        assert_eq!(verdict["changes"][0], assert_proposes(&verdict, kind, 100.0));
    }
}

#[test]
fn idle_units_are_found_from_a_trace_a_summary_or_the_xclbin() {
    let device = || Trace::device(&["sort:left", "sort:right"]).execution("left", [0.0, 10.0]);
    let unused = of(device().execution("left", [10.0, 20.0]).text());
    assert_says!(assert_proposes(&unused, "use_idle_units", 10.0)["advice"], "only 1 of its 2");
    let in_turns = of(device().execution("right", [10.0, 20.0]).text());
    assert_says!(assert_proposes(&in_turns, "use_idle_units", 10.0)["advice"], "1.0 of its 2");
    assert_eq!(
        kinds(&of(device().execution("right", [0.0, 10.0]).text())),
        json!(["speed_up_kernel"])
    );

    let tables =
        [(runs::UNITS, "card-0,left,sort,4,20,5,5,5,300"), (runs::GUIDANCE, "KERNEL_COUNT,sort,4")];
    assert_proposes(&of(summary(&tables)), "use_idle_units", 15.0);

    let machine = Machine::bare().file("host.csv", batches(5.0));
    assert!(!kinds(&verdict(&machine)).to_string().contains("use_idle_units"));
    let machine =
        machine.file("design.xclbin", Xclbin::of(DESIGN).with_units("sort", &[&[0], &[0]]).bytes());
    assert_proposes(&verdict(&machine), "use_idle_units", 25.0);
    let machine =
        machine.file("design.xclbin", Xclbin::of(&DESIGN.replace("sort", "other")).bytes());
    assert_says!(machine.fpgart("profile .").exits(0).stderr, "design.xclbin is not used");
}

#[test]
fn kernels_in_turn_may_overlap_and_kernels_together_cannot_be_told_apart() {
    let sort = || Trace::opencl().launch("sort", [0.0, 10.0]);
    let in_turn = of(sort().launch("scan", [10.0, 18.0]).text());
    assert_eq!(in_turn["limiting_kernel"], "sort");
    assert_proposes(&in_turn, "overlap_kernels", 8.0);

    let machine = Machine::bare().file("host.csv", sort().launch("scan", [0.1, 9.9]).text());
    let together = verdict(&machine);
    assert_eq!(together["limiting_kernel"], json!(null));
    assert_says!(together["caveats"], "scan and sort run at the same time");
    assert_says!(machine.fpgart("profile .").output(), "limiting kernel: the files cannot tell");
    // With no stream between them, neither can be waiting for the other.
    assert_eq!(
        verdict(&machine.file("design.xclbin", Xclbin::of(DESIGN).bytes()))["limiting_kernel"],
        "sort"
    );

    let tables = [
        (runs::KERNELS, "sort,1,10,10,10,10 scan,1,9.8,9.8,9.8,9.8"),
        (runs::GUIDANCE, "DEVICE_EXEC_TIME,card-0,10.1"),
    ];
    assert_eq!(of(summary(&tables))["limiting_kernel"], json!(null));
}

#[test]
fn a_narrow_port_is_named_with_its_arguments() {
    let text = summary(&[
        (runs::UNITS, "card-0,sort_1,sort,1,10,10,10,10,300"),
        (
            runs::PORTS,
            "card-0,sort_1/m_axi_keys,keys|order,DDR[0],READ,200000,100,0.004 card-0,sort_1/m_axi_out,out,DDR[1],WRITE,100,4000,4",
        ),
        (runs::STALLS, "sort_1,1,10,0,6,0"),
        (runs::GUIDANCE, "PORT_BIT_WIDTH,sort_1/m_axi_keys,32 PORT_BIT_WIDTH,sort_1/m_axi_out,512"),
    ]);
    let old = of(text.replace("Flow mode", "Tool version: 2019.1\nFlow mode"));
    assert_eq!(assert_proposes(&old, "widen_access", 6.0)["place"], json!(null));
    let verdict = of(text);
    let advice = &assert_proposes(&verdict, "widen_access", 8.0)["advice"];
    assert_says!(advice, "m_axi_keys (keys, order)", "32 of 512", "reads 4 bytes in a burst");
}

#[test]
fn stalls_are_followed_along_the_streams() {
    let units = "card-0,feed_1,feed,1,9.9,1,1,1,300 card-0,sort_1,sort,1,9.8,1,1,1,300 card-0,drain_1,drain,1,10,1,1,1,300";
    let stalls = "feed_1,1,9.9,0,0.1,8 sort_1,1,9.8,0,4,0.2 drain_1,1,10,0,0,9";
    let streams = "card-0,feed_1/out,sort_1/in,9,19,1,80 card-0,sort_1/out,drain_1/in,9,9,90,1";
    let stream_table = (runs::STREAMS, streams);
    for tables in
        [&[(runs::STALLS, stalls)][..], &[stream_table], &[stream_table, (runs::STALLS, stalls)]]
    {
        let text = summary(&[&[(runs::UNITS, units)], tables].concat());
        let profile =
            Machine::bare().file("summary.csv", text).fpgart("profile summary.csv --json").json();
        assert_eq!(profile["verdict"]["limiting_kernel"], "sort");
        assert!(
            profile["bottlenecks"][0].is_null()
                || profile["bottlenecks"][0]["place"] == "external memory"
        );
    }
    // A free-running kernel is never launched, so only its streams show it.
    let launched = units.replace("card-0,sort_1,sort,1,9.8,1,1,1,300", "");
    assert_eq!(of(summary(&[(runs::UNITS, &launched), stream_table]))["limiting_kernel"], "sort_1");

    let link = "feed_1/out-drain_1/in";
    let trace = Trace::device(&["feed:feed_1", "drain:drain_1"]).with_stream(link);
    let trace = trace.execution("feed_1", [0.0, 10.0]).execution("drain_1", [0.0, 9.9]);
    let trace = trace.span(link, "KERNEL_STREAM_WRITE_STALL", [0.0, 4.5], "").span(
        link,
        "KERNEL_STREAM_READ_STARVE",
        [5.0, 9.0],
        "",
    );
    let verdict = of(trace.text());
    assert_eq!(verdict["limiting_kernel"], "drain");
    assert_eq!(assert_proposes(&verdict, "deepen_channel", 3.96)["place"], link);
}

#[test]
fn every_form_of_the_report_begins_with_the_verdict() {
    let machine = Machine::bare().file("host.csv", batches(29.0));
    let text = machine.fpgart("profile host.csv --html page.html").output();
    assert!(
        text.starts_with(
            "verdict\n  wall time: 270.00ms\n    19% computing (50.00ms), 15% transfers"
        ),
        "{text}"
    );
    assert_says!(
        text,
        "67% idling",
        "limiting kernel: sort",
        "1. at most 180.00ms (67%): Keep the device busy"
    );
    assert!(machine.fpgart("profile host.csv --json").output().starts_with("{\n  \"verdict\""));
    let page = String::from_utf8(machine.read("page.html")).unwrap();
    assert!(page.split_once("<section").unwrap().1.starts_with(" id=\"verdict\""));
    assert_says!(page, "67% idling", "at most 180.00ms (67%)");
}
