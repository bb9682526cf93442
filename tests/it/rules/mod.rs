//! The vendors' rules for sources: `check --for`, the same findings in a build, and `inspect`.

mod intel;
mod xilinx;

use fpgart::bitstream::Vendor;
use fpgart::fallback::Severity;
use fpgart::{DesignSpec, Device, Error};
use serde_json::json;

use crate::support::{Machine, repository};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Refused,
    Warned,
    Clean,
}

/// A case is short for a source. That enables Intel's channels, unless the case starts with `!`.
fn expand(case: &str) -> String {
    let abbreviations = "#define K kernel void
        #define READ read_channel_intel
        #define WRITE write_channel_intel
        #define COPIES(n) __attribute__((autorun, max_global_work_dim(0), num_compute_units(n)))\n";
    let enabled = format!("#pragma OPENCL EXTENSION cl_intel_channels : enable\n{case}");
    let text = case.strip_prefix('!').unwrap_or(&enabled);
    format!("{abbreviations}{}\n", text.replace("[[", "__attribute__((").replace("]]", "))"))
}

/// Each case comes with a part of the message that decides its verdict.
fn assert_verdicts(vendor: Vendor, wanted: Verdict, cases: Vec<(&str, &str)>) {
    let mut wrong = Vec::new();
    for (case, part) in cases {
        let findings = DesignSpec::source(expand(case)).review(vendor).unwrap().findings;
        let worst = findings.iter().map(|finding| finding.severity).min();
        let verdict = match worst {
            Some(Severity::Error) => Verdict::Refused,
            Some(Severity::Warning) => Verdict::Warned,
            None => Verdict::Clean,
        };
        let is_said =
            findings.iter().any(|it| Some(it.severity) == worst && it.message.contains(part));
        if verdict != wanted || (wanted != Verdict::Clean && !is_said) {
            wrong.push(format!(
                "{case}\n  should be {wanted:?} with {part:?}, but has {findings:?}"
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The error is the compiler's log.
fn builds(device: &Device, spec: DesignSpec) -> Result<(), String> {
    match device.load(spec) {
        Err(Error::Build { log, .. }) => Err(log),
        Err(error) => panic!("{error}"),
        Ok(_) => Ok(()),
    }
}

const TWO_WRITERS: &str = "#include \"channels.h\"
kernel void first(int n) { while (n--) write_channel_intel(words, 1); }
#ifndef ALONE
kernel void second(int n) { while (n--) write_channel_intel(words, 2); }
#endif
kernel void sum(global int* restrict total, int n) {
#pragma unrol 2
    while (n--) *total += read_channel_intel(words);
}
";
const CHANNELS: &str = "#pragma OPENCL EXTENSION cl_intel_channels : enable
channel int words __attribute__((depth(2 * 4)));
channel uchar4 pixels[2][3] __attribute__((io(\"camera\")));
";

fn two_writers(machine: Machine) -> Machine {
    machine.file("my désign.cl", TWO_WRITERS).file("include/channels.h", CHANNELS)
}

#[test]
fn check_names_the_line_and_the_rules_source_and_needs_no_device() {
    let machine = two_writers(Machine::bare());
    assert_eq!(
        machine.fpgart("check 'my désign.cl' --for intel -I include").error(),
        "my désign.cl:4: error: channel words is written by first and second; hardware allows one \
        [Intel's Programming Guide, 5.4.4]
my désign.cl:7: warning: unknown pragma `unrol` is ignored; did you mean `unroll`? [fpgart]
error: Intel's compiler would refuse my désign.cl\n"
    );
    let alone = machine.fpgart("check 'my désign' --for intel -Iinclude -DALONE").output();
    assert_eq!(alone, "my désign has no error by Intel's rules, but has 1 warning\n");

    let ran = machine.fpgart("check 'my désign.cl' --for xilinx -Iinclude --json").exits(1);
    let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(report["accepted"], false);
    let first = &report["findings"][0];
    assert_eq!((&first["file"], &first["line"]), (&json!("include/channels.h"), &json!(2)));

    assert_says!(
        machine.fpgart("check 'my désign.cl' --for intel").error(),
        "désign.cl:1: error: 'channels.h'"
    );
    machine.fpgart("check 'my désign.cl' --for fallback").exits(2);
    machine.fpgart("check 'my désign.cl' -DALONE").exits(2);
    let no_clang = machine.set("FPGART_CLANG", "absent").fpgart("check 'my désign.cl' --for intel");
    assert_says!(no_clang.error(), "cannot review", "install clang");
}

#[test]
fn a_source_from_windows_has_the_same_findings() {
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let plain = two_writers(Machine::bare());
    let windows = Machine::bare()
        .file("my désign.cl", saved(TWO_WRITERS))
        .file("include/channels.h", saved(CHANNELS));
    let check =
        |machine: Machine| machine.fpgart("check 'my désign.cl' --for Intel -Iinclude").error();
    assert_eq!(check(windows), check(plain));
}

#[test]
fn a_build_warns_of_the_same_and_runs_also_from_the_cache() {
    let machine = two_writers(Machine::pocl());
    for _ in 0..2 {
        let line = "run 'my désign.cl' -Iinclude first n=2 second n=1 sum total=total.bin:1 n=3";
        assert_says!(
            machine.fpgart(line).exits(0).stderr,
            "warning: ./my désign.cl:4: Intel's compiler would refuse this: channel words is written by first and second",
            "warning: ./my désign.cl:7: unknown pragma `unrol`"
        );
        assert_eq!(machine.read("total.bin"), 4_i32.to_ne_bytes());
    }
}

#[test]
fn inspect_shows_a_sources_kernels_and_channels() {
    let machine = two_writers(Machine::bare());
    assert_says!(
        machine.fpgart("inspect 'my désign.cl' -Iinclude").output(),
        "kernel sum(global int* total, int n)",
        "channel int words            depth 8  from first, second to sum"
    );
    let json = machine.fpgart("inspect 'my désign.cl' -Iinclude -DALONE --json").json();
    assert_eq!(json["format"], "source");
    assert_eq!(json["kernels"][1]["args"][0]["name"], "total");
    assert_eq!(json["channels"][0]["writers"], json!(["first"]));
    assert_eq!(
        json["channels"][1],
        json!({"name": "pixels", "type": "uchar4", "bounds": [2, 3], "depth": null, "port": "camera", "writers": [], "readers": []})
    );
    assert_says!(machine.fpgart("inspect 'my désign.cl'").error(), "'channels.h' file not found");
}

#[test]
fn the_example_designs_have_no_finding() {
    for name in ["filter", "histogram", "suite", "systolic", "vadd"] {
        let spec = DesignSpec::new(repository().join(format!("bitstreams/{name}.cl")));
        assert_eq!(spec.review(None).unwrap().findings, [], "{name}");
    }
}

#[test]
fn a_design_too_large_to_follow_has_no_finding_that_rests_on_a_guess() {
    // Each level doubles the calls, and only the last of them all reads.
    let levels = (1..40).map(|n| format!("void f{n}() {{ f{0}(); f{0}(); }}", n - 1));
    let case = format!(
        "channel int c, d; void f0() {{ READ(d); }} {} K a() {{ WRITE(c, 1); WRITE(d, 1); }}
        void last() {{ READ(c); }} K b() {{ f39(); last(); }}",
        String::from_iter(levels)
    );
    assert_verdicts(Vendor::Intel, Verdict::Clean, vec![(&case, "")]);
}
