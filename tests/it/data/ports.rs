use std::fs;
use std::time::Duration;

use fpgart::DesignSpec;

use super::{PORTS, bytes, integers, machine, npy, saved, shell};
use crate::support::{error_of, write};

const AUTORUN: &str = r#"
    typedef short Sample;
    channel int rx __attribute__((io("rx")));
    channel Sample tx __attribute__((io("tx")));
    __attribute__((autorun)) kernel void repeat() {
        int x = read_channel_intel(rx);
        for (int i = 0; i < 100000; i++) write_channel_intel(tx, x);
    }"#;
const UPSAMPLER: &str = r#"
    channel int seeds __attribute__((depth(64)));
    channel int tx __attribute__((io("tx")));
    __attribute__((autorun)) kernel void repeat() {
        int x = read_channel_intel(seeds);
        for (int i = 0; i < 100000; i++) write_channel_intel(tx, x);
    }
    kernel void seed(int n) { for (int i = 1; i <= n; i++) write_channel_intel(seeds, i); }"#;

fn repeated<T: Clone>(values: &[T]) -> Vec<T> {
    values.iter().flat_map(|value| std::iter::repeat_n(value.clone(), 100_000)).collect()
}

#[test]
fn a_run_waits_for_its_autorun_kernels() {
    let machine = machine().file("k.cl", UPSAMPLER);
    machine.fpgart("run k seed n=4 --port tx=out.bin").output();
    assert!(integers(&machine, "out.bin") == repeated(&[1, 2, 3, 4]));
}

#[test]
fn a_design_of_autorun_kernels_and_ports_runs_until_its_input_ends() {
    let machine = machine().file("k.cl", AUTORUN);
    let slowly = "(head -c 6 in.bin; sleep 1; tail -c +7 in.bin)";
    let ran = shell(&machine, &format!("{slowly} | fpgart run k --port rx=- --port tx=out.npy"));
    let stderr = ran.exits(0).stderr;
    assert!(stderr.lines().all(|line| line.contains("Intel's compiler would refuse")), "{stderr}");
    assert!(
        saved::<i16>(&machine, "out.npy")
            == ("'<i2'".into(), vec![400_000], repeated(&[1, 2, 3, 4]))
    );
    let silent = "mkfifo idle; fpgart run k --port rx=idle --port tx=out.npy --timeout 0.2";
    assert_says!(shell(&machine, silent).error(), "wait for a port's pipe");
}

#[test]
fn a_generator_is_stopped_and_leaves_the_earlier_file() {
    let source = r#"typedef struct { long words[512]; } Page;
        channel Page tx __attribute__((io("tx")));
        __attribute__((autorun)) kernel void pages() { Page page = {{1}}; write_channel_intel(tx, page); }"#;
    let machine = machine().file("k.cl", source).file("out.bin", "earlier");
    assert_says!(machine.fpgart("run k --port tx=out.bin").error(), "never rest", "pages");
    assert_eq!(machine.read("out.bin"), b"earlier");
}

#[test]
fn kernels_that_only_count_do_not_keep_a_run_from_ending() {
    let counting = r#"channel int ticks;
        __attribute__((autorun)) kernel void clock() { for (int i = 0;; i++) write_channel_intel(ticks, i); }
        __attribute__((autorun)) kernel void watch() { read_channel_intel(ticks); }
        channel int stamps;
        __attribute__((autorun)) kernel void timer() { for (int i = 0;; i++) write_channel_nb_intel(stamps, i); }
        kernel void stamp() { read_channel_intel(stamps); write_channel_intel(tx, 5); }"#;
    let machine = machine().file("k.cl", format!("{PORTS}{counting}"));
    let ran = machine.fpgart("run k stamp --port tx=out.bin").exits(0);
    assert_says!(ran.stderr, "timer still counts");
    assert_eq!(integers(&machine, "out.bin"), [5]);
}

#[test]
fn what_is_left_over_is_reported() {
    let relay = r#"channel int rx __attribute__((io("rx")));
        channel int deep __attribute__((depth(DEPTH)));
        __attribute__((autorun)) kernel void relay() { write_channel_intel(deep, read_channel_intel(rx)); }
        kernel void take() { read_channel_intel(deep); }"#;
    let machine = machine().file("k.cl", relay).file("many.bin", vec![0; 400_000]);
    for (line, report) in [
        ("ports twice n=1 --port rx=many.bin --port tx=out.bin", "port rx has 99999 unread"),
        ("ports twice n=4 --port rx=in.bin", "port tx has no file for the 4 elements"),
        ("k take -DDEPTH=8 --port rx=in.bin", "channel deep has 3 unread"),
    ] {
        assert_says!(machine.fpgart(&format!("run {line}")).exits(0).stderr, report);
    }
    let jammed = machine.fpgart("run k -DDEPTH=1 --port rx=in.bin").error();
    assert_says!(jammed, "port rx is not read", "relay waits to write deep");
}

#[test]
fn the_reader_of_two_pipes_picks_the_order() {
    let source = r#"channel int a __attribute__((io("a"))); channel int b __attribute__((io("b")));
        kernel void both(int n) { while (n--) { write_channel_intel(a, 1); write_channel_intel(b, 2); } }"#;
    let machine = machine().file("k.cl", source);
    let run = "fpgart run k both n=100000 --port a=a --port b=b";
    shell(&machine, &format!("mkfifo a b; cat b a > got & {run} && wait")).output();
    assert!(integers(&machine, "got") == repeated(&[2, 1]));
}

#[test]
fn ports_in_a_folder_read_numpy_and_wait_for_a_slow_reader() {
    let machine = machine().file("k.cl", UPSAMPLER).set("FPGART_PORTS", ".");
    let machine = machine.file("rx", npy("<i4", false, "(4,)", bytes(&[1, 2, 3, 4])));
    machine.fpgart("run ports twice n=4").output();
    assert_eq!(integers(&machine, "tx"), [2, 4, 6, 8]);
    let reader = "rm tx; mkfifo tx; (sleep 0.5; cat) < tx > got &";
    shell(&machine, &format!("{reader} fpgart run k seed n=3 && wait")).output();
    assert!(integers(&machine, "got") == repeated(&[1, 2, 3]));
}

on_stacks!([Pocl] fn a_host_runs_autorun_kernels_with_no_launch(_) {
    let dataflow = fpgart::load(DesignSpec::source(AUTORUN))?.dataflow().unwrap();
    let (rx, tx) = (dataflow.port("rx")?, dataflow.port("tx")?);
    rx.feed(&[5, 6])?;
    assert!(tx.take::<i16>(200_000, Duration::from_secs(100))? == repeated(&[5, 6]));
    rx.connect(write("./in.bin", bytes(&[7])))?;
    assert_says!(error_of(tx.connect("in.bin")), "also the file of port rx");
    tx.connect("out.npy")?;
    assert_eq!(dataflow.finish(None)?, []);
    let content = fs::read("out.npy")?;
    assert!(npyz::NpyFile::new(&content[..])?.into_vec::<i16>()? == repeated(&[7]));
});
