//! From a name to a file, through `fpgart resolve`.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::Machine;
use crate::support::aocx::Aocx;
use crate::support::kernels::VADD;
use crate::support::xclbin::{SW_EMU, Xclbin};

fn content(name: &str) -> Vec<u8> {
    match name.rsplit('.').next().unwrap() {
        "xclbin" | "awsxclbin" => Xclbin::of(VADD).bytes(),
        "aocx" => Aocx::of(VADD).bytes(),
        "spv" => b"\x03\x02\x23\x07".into(),
        "bin" => vec![0; 8],
        _ => VADD.into(),
    }
}

fn with_files(names: &[&str]) -> Machine {
    names.iter().fold(Machine::bare().file("app/host.v2", ""), |machine, name| {
        machine.file(name, content(name))
    })
}

#[track_caller]
fn assert_resolves(machine: &Machine, line: &str, expected: &str) {
    let printed = machine.fpgart(&format!("resolve {line} --exe app/host.v2")).output();
    assert_eq!(printed, format!("{}\n", machine.path(expected).display()));
}

/// Each file is chosen once those before it are gone.
fn assert_order(machine: &Machine, line: &str, names: &[&str]) {
    for name in names {
        assert_resolves(machine, line, name);
        fs::remove_file(machine.path(name)).unwrap();
    }
    assert_says!(
        machine.fpgart(&format!("resolve {line} --exe app/host.v2")).error(),
        "no bitstream for"
    );
}

#[test]
fn each_vendor_has_its_order_of_candidates() {
    for (line, names) in [
        (
            "foo --for xilinx",
            &["foo.xclbin", "foo.awsxclbin", "foo.u250.xclbin", "app/host.v2.xclbin"][..],
        ),
        ("foo.cl --for intel", &["foo.aocx", "foo.a10.aocx", "app/host.v2.aocx"]),
        ("foo --for other", &["foo.cl", "foo.spv", "foo.bin"]),
        ("foo.cl --for fallback", &["foo.cl", "foo.spv"]),
        ("kernels/foo.v1 --for xilinx", &["kernels/foo.v1.xclbin"]),
    ] {
        assert_order(&with_files(names), line, names);
    }
}

#[test]
fn a_candidate_is_looked_up_in_every_folder_before_the_next() {
    let names = [
        "flag/foo.xclbin",
        "first/foo.xclbin",
        "second/foo.xclbin",
        "foo.xclbin",
        "app/foo.xclbin",
        "bitstreams/foo.xclbin",
        "app/bitstreams/foo.xclbin",
        "flag/host.v2.xclbin",
    ];
    assert_order(
        &with_files(&names).set("FPGART_PATH", "first::second"),
        "foo --for xilinx --search flag",
        &names,
    );
}

#[test]
fn the_executable_is_followed_through_symlinks() {
    let machine = with_files(&["app/host.v2.xclbin", "link.xclbin"]);
    symlink("app/host.v2", machine.path("link")).unwrap();
    assert_says!(
        machine.fpgart("resolve foo --for xilinx --exe link").output(),
        "app/host.v2.xclbin"
    );
}

#[test]
fn the_xrt_variable_wins_and_is_never_passed_over() {
    let machine = with_files(&["foo.xclbin", "foo.aocx", "other.xclbin"])
        .set("ANYDSL_XRT_BITSTREAM", "other.xclbin");
    assert_resolves(&machine, "foo --for xilinx", "other.xclbin");
    assert_resolves(&machine, "foo.xclbin --for xilinx", "foo.xclbin");
    assert_resolves(&machine, "foo --for intel", "foo.aocx");
    let mut machine = machine;
    for (value, reason) in [
        ("gone.xclbin", "not found"),
        ("foo.aocx", "an Intel aocx"),
        ("", "not found"),
        ("app", "not a regular file"),
    ] {
        machine = machine.set("ANYDSL_XRT_BITSTREAM", value);
        assert_says!(
            machine.fpgart("resolve foo --for xilinx").error(),
            format!("ANYDSL_XRT_BITSTREAM={value}"),
            reason
        );
    }
}

#[test]
fn an_explicit_path_is_not_searched_for() {
    let machine = with_files(&["bitstreams/foo.xclbin", "x.awsxclbin", "x.bin"]);
    assert_says!(
        machine.fpgart("resolve foo.xclbin --for xilinx").error(),
        "foo.xclbin",
        "not found"
    );
    assert_resolves(&machine, "x.awsxclbin --for xilinx", "x.awsxclbin");
    assert_resolves(&machine, "x.bin --for other", "x.bin");
}

#[test]
fn only_the_emulator_builds_source() {
    let machine = with_files(&["foo.cl"]);
    assert_says!(
        machine.fpgart("resolve foo --for intel").error(),
        "aoc -board=BOARD ./foo.cl -o ./foo.aocx"
    );
    let machine = machine.file("foo.aocx", content("foo.aocx"));
    assert_resolves(&machine, "foo --for intel-emulator", "foo.cl");
}

#[test]
fn the_result_and_the_error_list_every_place() {
    let machine = with_files(&["bitstreams/foo.xclbin"]).file("foo.xclbin", content("wrong.aocx"));
    let tried =
        &machine.fpgart("resolve foo --for xilinx --exe app/host.v2 --json").json()["tried"];
    let places: Vec<_> = tried
        .as_array()
        .unwrap()
        .iter()
        .map(|attempt| attempt["place"].as_str().unwrap())
        .collect();
    assert_eq!(
        places,
        ["ANYDSL_XRT_BITSTREAM", "./foo.xclbin", machine.path("app/foo.xclbin").to_str().unwrap()]
    );
    assert_says!(tried[1]["reason"], "the file has an Intel aocx");
    let error = machine.fpgart("resolve bar --for xilinx --exe app/host.v2").error();
    assert_says!(
        error,
        "not set",
        "./bar.xclbin",
        "app/bitstreams/bar.xclbin",
        "./bar.*.xclbin",
        "app/host.v2.xclbin"
    );
}

#[test]
fn a_damaged_file_does_not_let_an_older_one_run() {
    let machine =
        with_files(&["bitstreams/foo.xclbin"]).file("foo.xclbin", &content("foo.xclbin")[..600]);
    assert_says!(
        machine.fpgart("resolve foo --for xilinx").error(),
        "cannot use ./foo.xclbin",
        "truncated"
    );
    let machine = with_files(&["bitstreams/foo.xclbin"]);
    std::os::unix::fs::symlink("gone", machine.path("foo.xclbin")).unwrap();
    assert_says!(machine.fpgart("resolve foo --for xilinx").error(), "cannot use ./foo.xclbin");
}

#[test]
fn two_variants_that_fit_equally_are_an_error() {
    let emulated = Xclbin { mode: SW_EMU, ..Xclbin::of(VADD) };
    let machine =
        with_files(&["foo.a.xclbin", "foobar.b.xclbin"]).file("foo.emu.xclbin", emulated.bytes());
    assert_resolves(&machine, "foo --for xilinx", "foo.a.xclbin");
    let machine = machine.set("XCL_EMULATION_MODE", "sw_emu");
    assert_resolves(&machine, "foo --for xilinx", "foo.emu.xclbin");
    let machine = machine.unset("XCL_EMULATION_MODE").file("foo.b.awsxclbin", content("b.xclbin"));
    assert_says!(
        machine.fpgart("resolve foo --for xilinx").error(),
        "./foo.a.xclbin and ./foo.b.awsxclbin fit",
        "equally"
    );
}

#[test]
fn a_fifo_does_not_block_the_search() {
    let machine = with_files(&["bitstreams/foo.xclbin"]);
    nix::unistd::mkfifo(&machine.path("foo.xclbin"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert_resolves(&machine, "foo --for xilinx", "bitstreams/foo.xclbin");
}
