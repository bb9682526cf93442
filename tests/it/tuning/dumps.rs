//! `fpgart profile` on Intel's dumps and XRT's summaries.

use std::fs;
use std::path::PathBuf;

use fpgart::profile::{BadRows, Profile};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{FILTER, assert_near, each};
use crate::support::aocx::Aocx;
use crate::support::{Machine, property_config, sample, write};

const DUMP: &str = "\
0,2,smooth,1000,0,-1,6,10,8,1,1,4,2
0,1,.mem_transfer_write,100,900
0,2,smooth,1000,5000,-1,6,1000,3200,400,25,100,600
1,3,smooth,1000,3000,-1,6,500,3200,400,25,100,100
0,0,.reprogram,6000,9000
";
const SUMMARY: &str = "\
Profile Summary
Target devices: card_a, card_b

Kernel Execution (includes estimated device times)
Kernel,Number Of Enqueues,Total Time (ms),Minimum Time (ms),Average Time (ms),Maximum Time (ms),
feed,2,3,1,1.5,2,
drain,1,N/A,N/A,N/A,N/A,

Compute Units: Stall Information
Compute Unit,Execution Count,Running Time (ms),Intra-Kernel Dataflow Stalls (ms),External Memory Stalls (ms),Inter-Kernel Pipe Stalls (ms),
feed_1,2,2.0,0,0.5,1.2

TITLE:Native API Calls
SECTION:API Calls,Native API Calls
COLUMN:<html>API Name</html>,string,Name of the call,
COLUMN:<html>Number<br>Of Calls</html>,int,Number of calls,
ENTRY:xrt::run::start,2,
";

fn real_dump(name: &str) -> Option<PathBuf> {
    sample(&format!("../profile/{name}"))
}

fn with_dump(dump: impl AsRef<[u8]>) -> Machine {
    Machine::bare()
        .file("profile.mon", dump)
        .file("filter.aocx", Aocx::of(FILTER).profiled().bytes())
}

fn kernels(dump: impl AsRef<[u8]>) -> Value {
    with_dump(dump).fpgart("profile profile.mon --json").json()["kernels"].take()
}

#[test]
fn real_dumps_give_their_launches_and_times() {
    for (name, count, first, nanos, counters) in [
        ("de1soc-14.0-dilation.mon", 1, "dilation", 14_919_480, 17),
        ("pac-a10-19.4-syr2k.mon", 8, "kernel_E", 288_515_943, 10),
        ("pac-s10-19.2-syr2k.mon", 8, "kernel_E", 135_440_858, 10),
    ] {
        let Some(path) = real_dump(name) else { return };
        let profile = Profile::read([path], BadRows::Refuse).unwrap();
        let kernel = &profile.kernels[0];
        assert_eq!((profile.kernels.len(), &*kernel.name, kernel.launches), (count, first, 1));
        assert_eq!((kernel.times.total_ns, kernel.counters.len()), (Some(nanos), counters));
        assert!(profile.notes.is_empty() && kernel.clock_mhz.is_none());
    }
}

#[test]
fn a_real_counter_map_gives_lines_and_figures() {
    let Some(design) = sample("de1soc-14.1-vector_add-profiled.aocx") else { return };
    let row = "0,2,vector_add,5,10005,20,3200,800,25,100,50,3200,800,25,100,150,6400,800,50,200,0,1000,0,0,0,0\n";
    let machine = with_dump(row).file("real.aocx", fs::read(design).unwrap());
    let profile = machine.fpgart("profile real.aocx profile.mon --json").json();
    let accesses = &profile["kernels"][0]["accesses"];
    assert_eq!(each(accesses, "line"), json!([31, 31, 31]));
    assert_eq!(each(accesses, "stall_percent"), json!([5.0, 15.0, 0.0]));
    assert_eq!(each(accesses, "bandwidth_mb_per_s"), json!([320.0, 320.0, 640.0]));
    assert_eq!(each(accesses, "efficiency_percent"), json!([100.0, 100.0, 50.0]));
    assert_eq!(each(&profile["bottlenecks"], "stall_percent"), json!([15.0]));
    assert_eq!(profile["bottlenecks"][0]["place"], "vector_add.cl:31");
}

#[test]
fn a_snapshot_is_not_added_to_its_launch() {
    let profile = with_dump(DUMP).fpgart("profile profile.mon filter.aocx --json").json();
    let kernel = &profile["kernels"][0];
    assert_eq!(kernel["counters"], json!([1500, 6400, 800, 50, 200, 700]));
    assert_eq!([&kernel["launches"], &kernel["min_ns"], &kernel["max_ns"]], [2, 2000, 4000]);
    assert_near(&kernel["accesses"][0]["stall_percent"], 700.0 / 15.0);
    assert_eq!(each(&profile["transfers"], "name"), json!(["write", "reprogram"]));
}

#[test]
fn bottlenecks_are_ranked_by_the_time_that_they_lose() {
    let dump = "0,2,smooth,0,4000,6,1000,8,1,1,4,900\n0,3,gather,0,40000,11,10000,8,1,1,4,100,8,1,1,4,3000\n";
    let ranked =
        &with_dump(dump).fpgart("profile profile.mon filter.aocx --json").json()["bottlenecks"];
    assert_eq!(each(ranked, "place"), json!(["design.cl:7", "design.cl:14", "design.cl:6"]));
    assert_eq!(each(ranked, "stalled_ns"), json!([12000, 3600, 400]));
}

#[test]
fn periodic_rows_are_totals_unless_one_falls() {
    assert_eq!(kernels("0,2,k,10,20,-1,1,5\n0,2,k,10,30,-1,1,9\n")[0]["counters"], json!([9]));
    let differences = kernels("0,2,k,10,20,-1,1,5\n0,2,k,10,30,-1,1,9\n0,2,k,10,35,-1,1,2\n");
    assert_eq!(
        (&differences[0]["counters"], &differences[0]["total_ns"]),
        (&json!([16]), &json!(25))
    );
}

#[test]
fn a_row_that_fits_both_layouts_follows_the_others() {
    let either = "0,2,k,10,20,3,2,7,8\n";
    assert_eq!(kernels(format!("{either}0,2,l,10,20,1,7\n"))[0]["counters"], json!([2, 7, 8]));
    assert_eq!(kernels(format!("{either}0,2,l,10,20,3,1,7\n"))[0]["counters"], json!([7, 8]));
}

#[test]
fn line_ends_and_byte_order_marks_change_nothing() {
    let windows = format!("\u{feff}{}", DUMP.replace('\n', "\r\n"));
    let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!([kernels(windows), kernels(wide)], [kernels(DUMP), kernels(DUMP)]);
}

#[test]
fn a_malformed_row_is_named_by_its_line() {
    for (row, why) in [
        ("0,2,smooth,7,9,-1,6,1,2,x,4,5,6", "found \"x\""),
        ("0,2,smooth,7,9,-1,6,1,2", "states 6 counters, but has 2"),
        ("0,2,smooth,7,9,-1,1,1", "1 counters here, but 6"),
        ("0,2,smooth,9,7,-1,0", "before its start"),
        ("0,2,smooth,7,99999999999999999999,-1,0", "as its end"),
        ("0,2", "no name"),
    ] {
        let machine = with_dump(format!("{DUMP}\n{row}\n{}", "0,2,next,1,2,-1,0\n"));
        assert_says!(machine.fpgart("profile profile.mon").error(), "profile.mon, line 7", why);
        let skipping = machine.fpgart("profile profile.mon --skip-bad-rows").exits(0);
        assert_says!(skipping.stderr, "line 7");
        assert_says!(skipping.stdout, "next");
    }
}

#[test]
fn a_dump_from_another_build_is_refused() {
    let refusal =
        |machine: Machine| machine.fpgart("profile profile.mon filter.aocx --json").error();
    assert_says!(
        refusal(with_dump("0,2,smooth,1,9,5,1,2,3,4,5\n")),
        "another build",
        "5 counters",
        "has 6"
    );
    assert_says!(refusal(with_dump("0,2,other,1,9,1,1\n")), "only the kernels gather, smooth");
    assert_says!(
        refusal(with_dump(DUMP).file("filter.aocx", Aocx::of(FILTER).bytes())),
        "aoc -profile"
    );
    let faster = with_dump("0,2,smooth,0,4000000,6,1300000,8,1,1,4,2\n");
    assert_says!(
        faster.fpgart("profile profile.mon filter.aocx").exits(0).stderr,
        "325.0 MHz",
        "250.0 MHz"
    );
}

#[test]
fn source_text_is_found_beside_a_build_that_has_none() {
    let bare = Aocx::of(FILTER).profiled().without("source.0").bytes();
    let machine = with_dump(DUMP).file("filter.aocx", bare);
    let code = |machine: &Machine| {
        machine.fpgart("profile profile.mon filter.aocx --json").json()["bottlenecks"][0]["code"]
            .take()
    };
    assert_eq!(code(&machine), json!(null));
    let machine = machine.file("design.cl", "\n".repeat(13) + "from the file");
    assert_eq!(code(&machine), "from the file");
    let machine = machine.file("filter.source", Aocx::of(FILTER).without("board").bytes());
    assert_says!(code(&machine), "x[i - 1]");
}

#[test]
fn a_folders_bitstream_is_used_if_it_fits() {
    let machine = with_dump(DUMP).file("host", b"\x7fELF").file("notes.txt", "dear diary");
    let profile = machine.fpgart("profile . --json").json();
    assert_eq!(profile["verdict"]["limiting_line"], "design.cl:14");
    assert_says!(profile["notes"], "not used in .: host, icd and notes.txt");
    let profile =
        machine.file("filter.aocx", Aocx::of(FILTER).bytes()).fpgart("profile . --json").json();
    assert_eq!(
        (&profile["kernels"][0]["launches"], &profile["kernels"][0]["accesses"]),
        (&json!(2), &json!([]))
    );
    assert_says!(profile["notes"], "another build than ./filter.aocx", "that file is not used");
}

#[test]
fn a_dump_and_the_trace_of_its_run_give_each_kernel_once() {
    let stored = include_str!("../../stored/trace-v1.json").replace("feed", "smooth");
    let row = |start| format!("0,2,smooth,{start},2000000000,6,1000,8,1,1,4,900\n");
    let machine = with_dump(row(0)).file("run.json", stored).file("twice.mon", row(0) + &row(1));
    let kernels =
        &machine.fpgart("profile profile.mon run.json filter.aocx --json").json()["kernels"];
    assert_eq!(each(kernels, "name"), json!(["smooth", "drain"]));
    assert_eq!(kernels[0]["accesses"][0]["stall_percent"], 90.0);
    assert_near(&kernels[0]["joules"], 70.0);
    assert_says!(
        machine.fpgart("profile run.json filter.aocx").exits(0).stderr,
        "filter.aocx is not used"
    );
    let apart = machine.fpgart("profile twice.mon run.json --json").json();
    assert_eq!(each(&apart["kernels"], "launches"), json!([1, 1, 2]));
    assert_says!(apart["verdict"]["caveats"], "The files hold 2 runs");
}

#[test]
fn files_that_hold_no_dump_are_refused_with_the_reason() {
    let machine =
        with_dump("").file("notes.txt", "dear diary").file("long.mon", vec![b'1'; 17 << 20]);
    for (file, why) in [
        ("profile.mon", "it is empty"),
        ("notes.txt", "\"dear diary\""),
        ("long.mon", "limit of 16 MiB"),
        ("filter.aocx", "no dump among the files"),
        ("absent.mon", "No such file"),
        ("/dev/zero", "not a regular file"),
    ] {
        assert_says!(machine.fpgart(&format!("profile {file}")).error(), why);
    }
    machine.fpgart("profile").exits(2);
}

#[test]
fn xrts_summary_gives_kernels_stalls_and_tables() {
    let machine = Machine::bare()
        .file("summary.csv", SUMMARY)
        .file("bad.csv", SUMMARY.replace("2,3,1", "2,x,1"));
    let profile = machine.fpgart("profile summary.csv --json").json();
    assert_eq!(each(&profile["kernels"], "total_ns"), json!([3_000_000, null]));
    assert_eq!(
        each(&profile["bottlenecks"], "place"),
        json!(["inter-kernel pipe", "external memory"])
    );
    assert_eq!(each(&profile["bottlenecks"], "stall_percent"), json!([60.0, 25.0]));
    assert_eq!(profile["tables"][2]["columns"], json!(["API Name", "Number Of Calls"]));
    assert_eq!(profile["tables"][2]["rows"], json!([["xrt::run::start", "2"]]));
    assert_says!(machine.fpgart("profile bad.csv").error(), "bad.csv, line 6", "Total Time");
}

#[test]
fn a_dump_cut_anywhere_keeps_its_whole_rows() {
    let machine = with_dump("");
    for cut in DUMP.find('\n').unwrap()..=DUMP.len() {
        let files = [write(machine.path("profile.mon"), &DUMP[..cut]), machine.path("filter.aocx")];
        let profile = Profile::read(files, BadRows::Refuse).unwrap();
        let whole_rows = DUMP[..cut].matches('\n').count() as u64;
        assert!(profile.kernels[0].launches >= whole_rows.saturating_sub(2).min(2), "at {cut}");
        assert!(DUMP[..cut].ends_with('\n') || !profile.notes.is_empty(), "at {cut}");
    }
}

proptest! {
    #![proptest_config(property_config(200))]

    #[test]
    fn rows_of_either_layout_add_up(is_new: bool, rows in prop::collection::vec((1..1000_u64, any::<[u32; 5]>()), 1..150)) {
        let row = |(number, (nanos, counters)): (u64, &(u64, [u32; 5]))| {
            let (start, shared) = (number * 1000, if is_new { "-1," } else { "" });
            format!("0,2,k,{start},{},{shared}5,{}\n", start + nanos, counters.map(|n| n.to_string()).join(","))
        };
        let folder = tempfile::tempdir()?;
        let path = write(folder.path().join("a.mon"), (0..).zip(&rows).map(row).collect::<String>());
        let kernel = &Profile::read([path], BadRows::Refuse)?.kernels[0];
        prop_assert_eq!(kernel.launches, rows.len() as u64);
        prop_assert_eq!(kernel.times.total_ns, Some(rows.iter().map(|row| row.0).sum()));
        prop_assert_eq!(kernel.counters[4], rows.iter().map(|row| u64::from(row.1[4])).sum::<u64>());
    }

    #[test]
    fn damage_gives_a_page_or_an_error_that_names_the_file(
        which in 0..3_usize,
        edits in prop::collection::vec((any::<prop::sample::Index>(), r#"[,\n"0-9-]{0,2}|18446744073709551615|9e300"#), 1..6),
    ) {
        let mut text = [DUMP, SUMMARY, include_str!("../../stored/trace-v1.json")][which].to_owned();
        for (place, insert) in edits {
            let at = place.index(text.len());
            text.replace_range(at..=at, &insert);
        }
        let machine = with_dump(text);
        match Profile::read([machine.path("profile.mon"), machine.path("filter.aocx")], BadRows::Skip) {
            Ok(profile) => prop_assert!(profile.html().ends_with("</html>")),
            Err(error) => prop_assert!(error.to_string().contains("profile.mon"), "{error}"),
        }
    }
}
