//! `fpgart profile` on each kind of file that XRT writes, and on several of one run.

use fpgart::profile::{BadRows, Profile};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::xrt_runs::{self as runs, Trace, summary};
use super::{assert_near, each};
use crate::support::{Machine, property_config};

const OLD_TIMELINE: &str = "\
Timeline Trace
Generated on: 2020-06-01 10:00:00

Time_msec,Name,Event,Address_Port,Size,Latency_cycles,Start_cycles,End_cycles,Latency_usec,Start_msec,End_msec,
0.5,clCreateProgramWithBinary|General,START,,,,,,,,,,,0,
2.5,clCreateProgramWithBinary|General,END,,,,,,,,,,,0,
2.9,WRITE_BUFFER,QUEUE,0X40|DDR[1],512,,,,,,,,,
3.0,WRITE_BUFFER,START,0X40|DDR[1]|0X7f1,512,,,,,,,0,None,
3.25,WRITE_BUFFER,END,0X40|DDR[1]|0X7f2,512,,,,,,,0,1,
3.3,DEPENDENCY_EVENT,,0,1,
4.0,KERNEL|card-0|design|sort|1:1:1|all,START,0X99,1,,,,,,,1,None,
4.5,KERNEL|card-0|design|sort|1:1:1|all,START,0X99,1,,,,,,,2,None,
6.5,KERNEL|card-0|design|sort|1:1:1|all,END,0X99,1,,,,,,,2,None,
8.5,KERNEL|card-0|design|sort|1:1:1|all,END,0X99,1,,,,,,,1,None,
4.25,KERNEL|card-0|design|sort|1:1:1|sort_1,START,,1,1,
8.25,KERNEL|card-0|design|sort|1:1:1|sort_1,END,,1,1,
5.0,Kernel_Stall|card-0|design|sort|sort_1,External Memory Stall,,0,300,1,301,1000,5.0,6.0,
Footer,begin
Target,System Run,
Footer,end
";
const EMULATED_TABLES: &str = "\
Compute Units: Running Time and Stalls
Compute Unit, Running Time (us), Intra-Kernel Dataflow Stalls (%), External Memory Stalls (%), External Stream Stalls (%)
sorter,80.000,0.000,12.500,0.000

Functions: Running Time and Stalls
Compute Unit, Function, Running Time (us), Intra-Kernel Dataflow Stalls (%), External Memory Stalls (%), External Stream Stalls (%)
sorter,load_U0,78.000,80.000,0.000,0.000
sorter,merge_U0,70.000,0.000,0.000,0.000
sorter,merge_U0/inner_loop,60.000,0.000,0.000,0.000
";
const EMULATED_TRACE: &str = "\
Kernel trace events
Device, Binary, Kernel, Compute Unit, Function, Data Type, Index, Start Time (ms), End Time (ms), Value
card-0,design,sort,sorter,top,top,0,0.100000,0.180000,0
card-0,design,sort,sorter,merge_U0,outstanding,0,0.110000,0.180000,1
";

fn opencl() -> Trace {
    Trace::opencl()
        .call("clCreateProgramWithBinary", [0.0, 4.0])
        .transfer("WRITE", 1500, [5.0, 6.0])
        .launch("sort", [6.0, 9.0])
        .launch("scan", [9.0, 10.0])
        .transfer("READ", 100, [10.0, 10.5])
}

fn device() -> Trace {
    Trace::device(&["sort:left", "sort:right", "scan:scan_1"])
        .execution("left", [6.5, 8.5])
        .span("left stalls", "KERNEL_STALL_EXT_MEM", [7.0, 7.5], "")
        .execution("scan_1", [9.25, 9.75])
}

fn native() -> Trace {
    Trace::native()
        .call("xrt::device::load_xclbin", [0.5, 3.5])
        .call("WRITE", [5.25, 5.75])
        .call("xrt::run::start", [6.0, 6.1])
        .call("xrt::run::wait", [7.0, 9.0])
        .call("xrt::bo::sync", [5.0, 5.1])
}

fn whole_summary() -> String {
    summary(&[
        (runs::CALLS, "clCreateProgramWithBinary,1,4"),
        (runs::KERNELS, "scan,1,1.25,1.25,1.25,1.25 sort,1,3.25,3.25,3.25,3.25"),
        (runs::TRANSFERS, "context0:1,READ,1,0.2,0.1,0.5,0.5 context0:1,WRITE,1,1.5,1.5,1,1"),
        (runs::UNITS, "card-0,left,sort,1,2,2,2,2,300 card-0,scan_1,scan,1,0.5,0.5,0.5,0.5,300"),
        (runs::SYNCS, "ENTRY:1,1.5,0.5"),
        (runs::GUIDANCE, "APPLICATION_RUN_TIME_MS,all,20"),
    ])
}

fn every_kind() -> [String; 8] {
    let power = runs::power("card-0", &[(0.5, 23.3), (2000.5, 43.3)]);
    let [old, tables, trace] = [OLD_TIMELINE, EMULATED_TABLES, EMULATED_TRACE].map(String::from);
    [whole_summary(), opencl().text(), device().text(), native().text(), power, old, tables, trace]
}

fn read(content: impl AsRef<[u8]>) -> Value {
    Machine::bare().file("file.csv", content).fpgart("profile file.csv --json").json()
}

/// The fields of each element, as in `name,launches`.
fn fields(list: &Value, names: &str) -> Value {
    let row = |item: &Value| Value::from_iter(names.split(',').map(|name| item[name].clone()));
    list.as_array().unwrap().iter().map(row).collect()
}

fn division(profile: &Value) -> Value {
    fields(&json!([profile["verdict"]]), "wall_ns,computing_ns,transfer_ns,loading_ns,idle_ns")[0]
        .take()
}

const TIMES: &str = "name,launches,total_ns";
const MOVED: &str = "name,count,bytes,total_ns";

#[test]
fn host_traces_give_launches_transfers_and_loads() {
    let profile = read(opencl().text());
    assert_eq!(
        fields(&profile["kernels"], TIMES),
        json!([["sort", 1, 3_000_000], ["scan", 1, 1_000_000]])
    );
    assert_eq!(
        fields(&profile["transfers"], MOVED),
        json!([["write", 1, 1500, 1_000_000], ["read", 1, 100, 500_000]])
    );
    assert_eq!(division(&profile), json!([10_500_000, 4_000_000, 1_500_000, 4_000_000, 1_000_000]));

    // The driver's own record of a transfer lies inside OpenCL's.
    let hal = Trace::hal().launch("sort", [2.0, 3.0]).transfer("WRITE", 64, [1.0, 2.0]);
    let hal = hal.span("WRITE", "WRITE_BUFFER", [1.25, 1.75], ",64").span(
        "WRITE",
        "WRITE_BUFFER",
        [4.0, 4.5],
        ",8",
    );
    let profile = read(hal.text());
    assert_eq!(fields(&profile["kernels"], TIMES), json!([["sort", 1, 1_000_000]]));
    assert_eq!(fields(&profile["transfers"], MOVED), json!([["write", 2, 72, 1_500_000]]));

    let low = Trace::low_overhead().span("Kernels", "LOP_KERNEL_ENQUEUE", [1.0, 4.0], "");
    let profile = read(low.span("Read", "LOP_READ_BUFFER", [4.0, 5.0], ",7").text());
    assert_eq!(
        (&profile["kernels"], division(&profile)),
        (&json!([]), json!([4_000_000, 3_000_000, 1_000_000, null, 0]))
    );
    assert_eq!(profile["transfers"][0]["bytes"], json!(null));
    assert_says!(profile["verdict"]["caveats"], "do not name the kernels");
}

#[test]
fn a_native_trace_gives_syncs_and_the_time_from_start_to_wait() {
    let profile = read(native().text());
    assert_eq!(fields(&profile["transfers"], MOVED), json!([["write", 1, null, 500_000]]));
    assert_eq!(division(&profile), json!([8_500_000, 3_000_000, 500_000, 3_000_000, 2_000_000]));
    // Until 2022.1 a sync and its transfer have the same ids.
    let doubled = native()
        .text()
        .replace("3,0,5.25", "3,0,5.25,1,API_CALL,5\n3,0,5.25")
        .replace("4,3,5.75", "4,3,5.75,1,API_CALL,5\n4,3,5.75");
    assert_eq!(read(doubled), profile);
    let polling =
        read(Trace::native().call("READ", [3.0, 4.0]).call("xrt::run::start", [1.0, 1.1]).text());
    assert_eq!(division(&polling), json!([3_000_000, null, 1_000_000, null, null]));
}

#[test]
fn a_device_trace_gives_kernels_under_their_own_names() {
    let profile = read(device().text());
    assert_eq!(
        fields(&profile["kernels"], TIMES),
        json!([["sort", 1, 2_000_000], ["scan", 1, 500_000]])
    );
    assert_eq!(
        fields(&profile["units"], "name,kernel,executions"),
        json!([["left", "sort", 1], ["right", "sort", null], ["scan_1", "scan", 1]])
    );
    assert_eq!(fields(&profile["bottlenecks"], "kernel,stall_percent"), json!([["left", 25.0]]));
}

#[test]
fn a_native_hosts_summary_gives_kernels_from_their_units() {
    let units = "card-0,sort_1,sort,3,6,1,2,3,300 card-0,sort_2,sort,1,4,4,4,4,300 card-0,spare_1,spare,0,0,0,0,0,300";
    let profile = read(summary(&[(runs::UNITS, units), (runs::SYNCS, "ENTRY:4,2.048,0.5")]));
    assert_eq!(
        fields(&profile["kernels"], "name,launches,total_ns,min_ns,mean_ns,max_ns"),
        json!([["sort", 4, 10_000_000, 1_000_000, 2_500_000, 4_000_000]])
    );
    assert_eq!(fields(&profile["transfers"], MOVED), json!([["write", 4, 8192, 500_000]]));
    assert_eq!(profile["verdict"]["idle_share"], json!(null));
}

#[test]
fn an_old_timeline_pairs_its_rows_by_their_events() {
    let profile = read(OLD_TIMELINE);
    assert_eq!(
        fields(&profile["kernels"], "name,launches,min_ns,max_ns"),
        json!([["sort", 2, 2_000_000, 4_500_000]])
    );
    assert_eq!(fields(&profile["transfers"], MOVED), json!([["write", 1, 512, 250_000]]));
    assert_eq!(fields(&profile["bottlenecks"], "kernel,stall_percent"), json!([["sort_1", 25.0]]));
    assert_eq!(division(&profile), json!([8_000_000, 4_500_000, 250_000, 2_000_000, 1_250_000]));
    assert_says!(profile["notes"], "covers only a part of the run");

    let group =
        |at: u32, stage| format!("{at},KERNEL|card|design|sort|4:1:1|sort_1|,{stage},0X99,4,\n");
    let groups = [group(2, "START"), group(3, "END"), group(4, "START"), group(5, "END")].concat();
    let oldest = format!(
        "SDAccel Timeline Trace\nTime_msec,Name,Event,\n1,clEnqueueNDRangeKernel|7,START,\n1.5,clEnqueueNDRangeKernel|7,END,\n{groups}"
    );
    let profile = read(oldest);
    assert_eq!(fields(&profile["kernels"], TIMES), json!([["sort", 1, 3_000_000]]));
    assert_eq!(fields(&profile["units"], "name,executions"), json!([["sort_1", 2]]));
}

#[test]
fn hardware_emulation_gives_stalls_and_no_count_that_it_lacks() {
    let profile = read(EMULATED_TABLES);
    assert_eq!(fields(&profile["kernels"], TIMES), json!([["sorter", null, 80_000]]));
    assert_eq!(
        fields(&profile["bottlenecks"], "place,stall_percent"),
        json!([["external memory", 12.5]])
    );
    assert_says!(profile["verdict"]["reasons"], "runs longest is merge_U0/inner_loop");

    let host = Trace::opencl().launch("sort", [1000.0, 9000.0]).text();
    let machine = Machine::bare()
        .file("tables.csv", EMULATED_TABLES)
        .file("trace.csv", EMULATED_TRACE)
        .file("host.csv", host);
    let profile = machine.fpgart("profile tables.csv trace.csv --json").json();
    assert_eq!(fields(&profile["kernels"], TIMES), json!([["sort", 1, 80_000]]));
    let profile = machine.fpgart("profile . --json").json();
    assert_eq!(
        (&profile["verdict"]["wall_ns"], &profile["kernels"][0]["stalls"]["memory_ns"]),
        (&json!(8_000_000_000_u64), &json!(10_000))
    );
}

#[test]
fn power_is_the_sum_of_the_input_rails_of_the_card_that_was_used() {
    let machine = Machine::bare()
        .file("power_profile_card-0.csv", runs::power("card-0", &[(0.5, 23.3), (4000.5, 63.3)]))
        .file("power_profile_other-0.csv", runs::power("other-0", &[(0.5, 13.3), (500.5, 13.3)]))
        .file("summary.csv", summary(&[]))
        .file(
            "trace.csv",
            Trace::opencl()
                .launch("sort", [1000.5, 3000.5])
                .launch("scan", [3000.5, 3100.5])
                .text(),
        );
    let profile = machine.fpgart("profile . --json").json();
    assert_near(&profile["power"][0]["joules"], 173.2);
    assert_eq!(
        fields(&profile["power"], "board,peak_celsius"),
        json!([["card-0", 41.0], ["other-0", 41.0]])
    );
    assert_near(&profile["kernels"][0]["joules"], 86.6);
    assert_eq!(
        [&profile["power"][1]["joules"], &profile["kernels"][1]["joules"]],
        [&json!(null); 2]
    );
    let dead = "timestamp,12v_pex_curr,12v_pex_vol\n1,0,0,\n2000,0,0,\n";
    assert_says!(
        machine.file("dead.csv", dead).fpgart("profile dead.csv").error(),
        "2 in which every input rail reads 0"
    );
}

#[test]
fn the_files_of_a_run_give_each_kernel_and_transfer_once() {
    let names = [
        "summary.csv",
        "opencl_trace.csv",
        "device_trace_0.csv",
        "native_trace.csv",
        "hal_host_trace.csv",
    ];
    let hal = Trace::hal().launch("sort", [6.0, 9.0]).transfer("WRITE", 1500, [5.0, 6.0]).text();
    let contents = every_kind().into_iter().take(4).chain([hal]);
    let machine =
        names.iter().zip(contents).fold(Machine::bare(), |all, (name, text)| all.file(name, text));
    let machine = machine.file("xrt.run_summary", runs::index(&names));
    for files in [".", "xrt.run_summary", &names.join(" "), "native_trace.csv . xrt.run_summary"] {
        let profile = machine.fpgart(&format!("profile {files} --json --html page.html")).json();
        assert_eq!(
            fields(&profile["kernels"], TIMES),
            json!([["scan", 1, 1_250_000], ["sort", 1, 3_250_000]])
        );
        assert_eq!(
            fields(&profile["transfers"], MOVED),
            json!([["write", 1, 1500, 1_000_000], ["read", 1, 100, 500_000]])
        );
        assert_eq!(profile["kernels"][1]["stalls"]["memory_ns"], 500_000);
        assert_eq!(
            division(&profile),
            json!([20_000_000, 2_500_000, 1_500_000, 4_000_000, 12_000_000])
        );
        assert_eq!(
            String::from_utf8_lossy(&machine.read("page.html")).matches("<h2>Timeline").count(),
            1
        );
    }
}

#[test]
fn a_continuous_trace_is_added_up_and_another_run_is_not() {
    let later = || Trace::opencl().launch("sort", [20.0, 22.0]).text();
    let machine = Machine::bare()
        .file("a.csv", opencl().text())
        .file("b.csv", later())
        .file("summary.csv", whole_summary());
    assert_eq!(
        each(&machine.fpgart("profile a.csv b.csv --json").json()["kernels"], "launches"),
        json!([2, 1])
    );
    let mut machine = machine;
    for (files, other, why) in [
        ("a.csv b.csv", later().replace("4711", "4712"), "another process"),
        ("a.csv b.csv", opencl().text(), "a run has one such file"),
        (
            "summary.csv b.csv",
            later().replace("2026-02-28", "2026-02-27"),
            "written at another time",
        ),
        ("summary.csv b.csv", EMULATED_TABLES.into(), "from an emulator"),
    ] {
        machine = machine.file("b.csv", other);
        let profile = machine.fpgart(&format!("profile {files} --json")).json();
        assert_says!(profile["notes"], "b.csv is from another run", why);
        assert!(each(&profile["kernels"], "launches").as_array().unwrap().iter().all(|it| it != 2));
    }
}

#[test]
fn a_device_clock_that_contradicts_the_hosts_is_not_believed() {
    let host = Trace::opencl().launch("sort", [0.0, 40.0]).launch("sort", [60.0, 100.0]);
    let device = Trace::device(&["sort:left"])
        .execution("left", [0.0, 20.0])
        .execution("left", [30.0, 50.0]);
    let machine = Machine::bare().file("host.csv", host.text()).file("device.csv", device.text());
    let verdict = &machine.fpgart("profile . --json").json()["verdict"];
    assert_eq!(verdict["idle_share"], 0.2);
    assert_says!(verdict["caveats"], "ended before it was launched");
}

#[test]
fn what_is_not_used_is_named_and_nothing_is_an_error() {
    let odd = opencl()
        .span("Other", "AIE_TILE", [1.0, 2.0], "")
        .text()
        .replace("DEPENDENCIES", "90,0,11,3,KERNEL_ENQUEUE,2");
    assert_says!(
        read(odd)["notes"],
        "1 of type AIE_TILE",
        "sort had not ended",
        "file.csv is cut off"
    );
    let machine = Machine::bare()
        .file("opencl_trace.csv", opencl().text())
        .file("device_trace_1.csv", "")
        .file("aie.csv", "HEADER\nVTF File Type,2\n")
        .file("prices.csv", "apples,3\n")
        .file("calls.csv", Trace::opencl().call("clCreateProgramWithBinary", [1.0, 2.0]).text())
        .file(
            "hollow.csv",
            summary(&[(runs::KERNELS, ""), (runs::TRANSFERS, "context0:1,READ,0,0,0,0,0")]),
        )
        .file(
            "some.run_summary",
            runs::index(&["opencl_trace.csv", "gone.csv", "device_trace_1.csv"]),
        )
        .file("none.run_summary", runs::index(&["gone.csv"]));
    let notes = &machine.fpgart("profile . --json").json()["notes"];
    assert_says!(
        notes,
        "device_trace_1.csv: it is empty",
        "aie.csv: it is a trace of type 2",
        "prices.csv",
        "lists gone.csv"
    );
    assert_says!(
        machine.fpgart("profile some.run_summary").exits(0).stderr,
        "gone.csv",
        "device_trace_1.csv"
    );
    for (file, why) in [
        ("none.run_summary", "lists gone.csv, which is not beside it"),
        ("calls.csv", "no launch, transfer or power reading in calls.csv"),
        ("hollow.csv", "no launch, transfer or power reading in hollow.csv"),
        ("device_trace_1.csv", "it is empty"),
        ("icd", "no dump among the files"),
    ] {
        assert_says!(machine.fpgart(&format!("profile {file}")).error(), why);
    }
}

/// Rewrites each line's cells, as a spreadsheet does that pads them to one width.
fn resaved(text: &str, separator: &str, cell: impl Fn(&str) -> String) -> String {
    let line = |line: &str| {
        let cells = line.split(',').chain(std::iter::repeat("")).take(30).map(&cell);
        Vec::from_iter(cells).join(separator) + "\r\n"
    };
    text.lines().map(line).collect()
}

#[test]
fn a_file_that_has_been_through_a_spreadsheet_reads_the_same() {
    let figures = |content: &[u8]| {
        let profile = read(content);
        ["verdict", "kernels", "units", "transfers", "power", "notes"]
            .map(|field| profile[field].clone())
    };
    for text in every_kind().into_iter().chain(["0,2,k,10,20,2,7,8\n0,1,.reprogram,1,9\n".into()]) {
        let decimal_comma = |cell: &str| {
            if cell.parse::<f64>().is_ok() { cell.replace('.', ",") } else { cell.into() }
        };
        let wide = format!("\u{feff}{}", resaved(&text, "\t", str::to_owned));
        let variants: [Vec<u8>; 6] = [
            resaved(&text, ",", str::to_owned).into(),
            format!("\u{feff}{}", resaved(&text, ",", |cell| format!("\"{cell}\""))).into(),
            format!("sep=;\r\n{}", resaved(&text, ";", decimal_comma)).into(),
            wide.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            text.replace('\n', "\r").into(),
            text.replace("\n\n", "\n").into(),
        ];
        let expected = figures(text.as_bytes());
        for (number, variant) in variants.iter().enumerate() {
            assert_eq!(figures(variant), expected, "variant {number} of:\n{text}");
        }
    }
    assert_eq!(figures(b"0.00,2,k,1.0E+01,2.000E+01,0\n"), figures(b"0,2,k,10,20,0\n"));
    let titled =
        EMULATED_TABLES.replacen("Stalls\n", "Stalls\nMy second try\n", 1).replace("(us)", "(US)");
    assert_eq!(read(&titled)["units"], read(EMULATED_TABLES)["units"]);
    let grouped =
        Machine::bare().file("power.csv", "timestamp;12v_pex_curr;12v_pex_vol\n0,5;900;12.000\n");
    assert_says!(
        grouped.fpgart("profile power.csv").error(),
        "line 2",
        "12.000",
        "separate thousands"
    );
    let rounded =
        Machine::bare().file("profile.mon", "0,2,k,4.80667E+11,4.807E+11,0\n0,2,k,1,2,0\n");
    assert_says!(
        rounded.fpgart("profile profile.mon").error(),
        "line 1: a spreadsheet has rounded its start"
    );
}

proptest! {
    #![proptest_config(property_config(300))]

    #[test]
    fn damage_to_any_of_them_gives_shares_that_add_up_or_an_error_that_names_the_file(
        pair in [0..8_usize, 0..8],
        edits in prop::collection::vec((any::<prop::sample::Index>(), r#"[,;|\n"0-9é-]{0,2}|18446744073709551615|9e300"#), 0..6),
        cut in prop::option::of(any::<prop::sample::Index>()),
    ) {
        let [mut text, other] = pair.map(|which| every_kind()[which].clone().into_bytes());
        for (place, insert) in edits {
            let at = place.index(text.len());
            text.splice(at..=at, insert.bytes());
        }
        text.truncate(cut.map_or(usize::MAX, |cut| cut.index(text.len())));
        let machine = Machine::bare().file("damaged.csv", text).file("other.csv", other);
        match Profile::read([machine.path("damaged.csv"), machine.path("other.csv")], BadRows::Skip) {
            Ok(profile) => {
                let verdict = &profile.verdict;
                let parts = [verdict.computing_ns, verdict.transfer_ns, verdict.loading_ns, verdict.idle_ns];
                prop_assert!(verdict.idle_ns.is_none() || Some(parts.iter().flatten().sum()) == verdict.wall_ns);
                prop_assert!(profile.html().ends_with("</html>") && verdict.to_string().starts_with("verdict"));
            }
            Err(error) => prop_assert!(error.to_string().contains("damaged.csv"), "{error}"),
        }
    }
}
