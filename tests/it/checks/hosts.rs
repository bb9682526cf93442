//! The checks under `run` and `exec`.

use crate::support::{Machine, required};

const FILL: &str = "kernel void k(global int* o, int n) {\r\n    for (int i = 0; i < n; i++)\r\n        o[i] = LATER;\r\n}";

fn with_host(value: &str) -> Machine {
    Machine::pocl()
        .file("k.cl", FILL.replace("LATER", value))
        .host("mistakes", &["-lOpenCL".as_ref()])
}

#[test]
fn a_host_is_told_keeps_its_memory_and_lives_on() {
    let machine = with_host("i");
    assert_eq!(machine.fpgart("exec -- ./mistakes 8").output(), "0 7 0\n");
    let ran = machine.fpgart("exec -- ./mistakes 9").exits(0);
    assert_eq!(ran.stdout, "-14 7 0\n");
    for error in [ran.stderr, machine.fpgart("run k k o=o.bin:8 n=9").error()] {
        assert_says!(error, "kernel k: writes outside buffer `o`", ":3", "--check");
        assert!(!error.contains("--allow-overread"), "{error}");
    }
    let far_read = with_host("o[i + 999]").fpgart("run k k o=o.bin:8 n=8");
    assert_says!(far_read.error(), "./k.cl:3", "reads outside", "--allow-overread");
}

#[test]
fn a_finding_fails_even_a_host_that_ignores_it() {
    let machine = with_host("o[i + 1] + 1");
    assert_says!(
        machine.fpgart("exec -- ./mistakes 8").exits(0).stderr,
        "reads outside buffer `o`",
        "only if it discards"
    );
    machine.fpgart("exec --check -- ./mistakes 7").exits(0);
    assert_says!(
        machine.fpgart("exec --check -- ./mistakes 8").error(),
        "<source>:3: kernel k depends on"
    );
    assert_eq!(machine.fpgart("exec --check --allow-overread -- ./mistakes 8").exits(0).stderr, "");
    let machine =
        machine.file("my é.cl", FILL.replace("LATER", "o[i + ONE]")).set("FPGART_CHECK", "1");
    let error = machine.fpgart("run 'my é.cl' k o=o.bin:8 n=8 -DONE=1").error();
    assert_says!(error, "my é.cl:3: kernel k depends on", "\n    o[i] = o[i + ONE];\n");
    assert!(!machine.path("o.bin").exists());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_hosts_own_division_by_zero_still_traps() {
    let machine = with_host("100 / (i - 9)");
    for n in [8, 10] {
        assert_eq!(
            machine
                .run(
                    "sh",
                    &format!("-c '\"$0\" exec -- ./mistakes {n} 0; kill -l $?' {}", fpgart())
                )
                .output()
                .lines()
                .last(),
            Some("FPE")
        );
    }
}

fn fpgart() -> String {
    shlex::try_quote(env!("CARGO_BIN_EXE_fpgart")).unwrap().into()
}

#[test]
fn items_that_are_left_in_a_channel_are_reported() {
    let source = "channel int c __attribute__((depth(4))), endless;
        __attribute__((autorun)) kernel void count(void) { for (int i = 0;; i++) write_channel_intel(endless, i); }
        kernel void k(global int* o, int n) { while (n--) write_channel_intel(c, read_channel_intel(endless)); }";
    let machine = with_host("").file("k.cl", source);
    for line in ["run k k o=o.bin:8 n=", "exec -- ./mistakes "] {
        let said = |n| machine.fpgart(&format!("{line}{n}")).exits(0).stderr;
        assert_eq!(
            Vec::from_iter(
                said(3).lines().filter_map(|it| it.split_once("channel c has 3 unread"))
            )
            .len(),
            1
        );
        assert!(!said(0).contains("unread"));
    }
}

#[test]
fn gdb_stops_at_a_line_and_shows_variables() {
    let Some(gdb) = required("/usr/bin/gdb".into()) else { return };
    let machine = Machine::pocl().file("k.cl", FILL.replace("LATER", "i"));
    let commands = "-ex 'set breakpoint pending on' -ex 'break k.cl:3 if i == 5' -ex run -ex 'print n * 100 + o[4]'";
    let output = machine
        .run(gdb, &format!("-batch -nx {commands} --args {} run -g k k o=o.bin:8 n=8", fpgart()))
        .output();
    assert_says!(output, "o[i] = i;", "$1 = 804");
}

#[test]
fn a_program_that_is_linked_from_parts_has_its_barriers_and_checks() {
    let ran =
        Machine::pocl().host("parts", &["-lOpenCL".as_ref()]).fpgart("exec -- ./parts").exits(0);
    assert_eq!(ran.stdout, "0 6\n-14 6\n");
    assert_says!(ran.stderr, "writes outside buffer `o`: index 7");
}
