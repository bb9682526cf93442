//! What a profile says of a design with channels on the fallback.

use serde_json::{Value, json};

use super::each;
use crate::support::Machine;

/// One of the kernels does 400,000 times the work of the others for each item.
const PIPELINE: &str = "
#pragma OPENCL EXTENSION cl_intel_channels : enable
channel uint raw, mixed;
uint work(uint x, int rounds) {
    for (int i = 0; i < rounds; i++) x = (x ^ x >> 7) * 2654435761u + i;
    return x;
}
kernel void feed(global const uint* in, int n) {
    for (int i = 0; i < n; i++) write_channel_intel(raw, work(in[i], SLOW == 0 ? 400000 : 1));
}
__attribute__((max_global_work_dim(0), autorun)) kernel void mix(void) {
    while (1) write_channel_intel(mixed, work(read_channel_intel(raw), SLOW == 1 ? 400000 : 1));
}
kernel void drain(global uint* out, int n) {
    for (int i = 0; i < n; i++) out[i] = work(read_channel_intel(mixed), SLOW == 2 ? 400000 : 1);
}";

fn profile(source: &str, arguments: &str) -> Value {
    let machine = Machine::pocl()
        .file("design.cl", source)
        .file("in.bin", [7; 800])
        .set("FPGART_TRACE", "run.json");
    machine.fpgart(&format!("run design.cl {arguments}")).output();
    machine.fpgart("profile run.json --json").json()
}

/// The times are those of the thread on a core, so other work on the machine does not change them.
#[test]
fn a_kernels_time_is_the_time_in_which_it_ran() {
    for (slow, name) in ["feed", "mix", "drain"].into_iter().enumerate() {
        let profile = profile(
            PIPELINE,
            &format!("feed in=in.bin n=200 drain out=out.bin:200 n=200 -DSLOW={slow}"),
        );
        assert_eq!(profile["verdict"]["limiting_kernel"], name, "{profile:#}");
        assert_says!(profile["verdict"]["caveats"], "a board's will differ");
        let kernels = profile["kernels"].as_array().unwrap();
        assert_eq!(kernels.len(), 3);
        for kernel in kernels {
            let is_autorun = kernel["name"] == "mix";
            assert_eq!(
                (&kernel["autorun"], kernel["waited_ns"].is_null()),
                (&json!(is_autorun), is_autorun)
            );
            if kernel["name"] != name && !is_autorun {
                assert!(kernel["total_ns"].as_u64() < kernel["waited_ns"].as_u64(), "{kernel}");
            }
        }
        assert_eq!(each(&profile["channels"][0]["channels"], "moved"), json!([200, 200]));
        let buffer = |name: &str| {
            profile["buffers"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
        };
        assert_eq!([&buffer("in")["written_bytes"], &buffer("out")["read_bytes"]], [800, 800]);
    }
}

#[test]
fn the_wait_for_a_kernels_first_launch_is_part_of_its_build() {
    let event = |phase, name, ts: u32, queued: u32| json!({"ph": phase, "name": name, "cat": "kernel", "pid": 1, "ts": ts, "dur": 10, "args": {"queued": queued}});
    let trace = json!([
        {"ph": "M", "name": "fpgart_trace", "args": {"version": 1}},
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "the fallback (a processor)"}},
        event("B", "load", 0, 0), event("E", "load", 30, 0), event("X", "k", 70, 35), event("X", "k", 90, 82),
    ]);
    let machine = Machine::bare().file("run.json", trace.to_string());
    let verdict = &machine.fpgart("profile run.json --json").json()["verdict"];
    assert_eq!(
        [&verdict["loading_share"], &verdict["computing_share"], &verdict["idle_share"]],
        [0.65, 0.2, 0.15]
    );
}

#[test]
fn a_depth_that_the_design_needs_is_the_first_change() {
    let source = "
        #pragma OPENCL EXTENSION cl_intel_channels : enable
        channel int first __attribute__((depth(4)));
        channel int second;
        kernel void feed(int n) {
            for (int i = 0; i < n; i++) write_channel_intel(first, i);
            write_channel_intel(second, n);
        }
        kernel void drain(global int* out) {
            for (int n = read_channel_intel(second); n > 0; n--) *out += read_channel_intel(first);
        }";
    let change = &profile(source, "feed n=9 drain out=out.bin:1 --deepen")["verdict"]["changes"][0];
    assert_eq!(
        [&change["kind"], &change["place"], &change["max_gain_ns"]],
        [&json!("deepen_channel"), &json!("first"), &json!(null)]
    );
    assert_says!(change["advice"], "from 4 to 9");
}

#[test]
fn a_checked_run_counts_the_bytes_through_each_argument() {
    let source = "
        #pragma OPENCL EXTENSION cl_intel_channels : enable
        channel int sums;
        constant int weights[2] = {1, 2};
        int at(global const int* from, int i) { return from[i]; }
        kernel void feed(global const int* in, int n) {
            local int near[4];
            event_t copy = async_work_group_copy(near, in, 4, 0);
            wait_group_events(1, &copy);
            for (int i = 0; i < n; i++)
                write_channel_intel(sums, at(in, i) + vload4(0, in).x + weights[i & 1] + near[i & 3]);
        }
        kernel void drain(global int* total, global int4* out, int n) {
            for (int i = 0; i < n; i++) *total += out[i].y = read_channel_intel(sums);
        }";
    let launches = "feed in=in.bin n=10 drain total=total.bin:1 out=out.bin:10 n=10";
    let checked = profile(source, &format!("{launches} --check"));
    let row = |kernel, argument, loaded: u32, stored: u32| json!({"kernel": kernel, "argument": argument, "loaded_bytes": loaded, "stored_bytes": stored});
    assert_eq!(
        checked["arguments"],
        json!([
            row("feed", "in", 16 + 10 * 20, 0),
            row("drain", "total", 40, 40),
            row("drain", "out", 0, 40)
        ])
    );
    assert_says!(checked["notes"], "exact checks");
    assert_eq!(profile(source, launches)["arguments"], json!([]));
}
