use std::time::Duration;

use super::load;
use crate::support::{Machine, error_of};

const DOUBLER: &str = r#"
    channel int in __attribute__((io("rx"), depth(2)));
    channel long out __attribute__((io("tx")));
    kernel void twice(int n) { while (n--) write_channel_intel(out, 2L * read_channel_intel(in)); }
    kernel void negate(read_only pipe int __attribute__((blocking, intel_host_accessible)) asked,
                       write_only pipe int __attribute__((blocking, intel_host_accessible)) answered) {
        int x;
        read_pipe(asked, &x);
        x = -x;
        write_pipe(answered, &x);
    }"#;

on_stacks!([Pocl] fn the_host_feeds_and_drains_ports_while_kernels_run(_) {
    let design = load(DOUBLER)?;
    let dataflow = design.dataflow().unwrap();
    let (rx, tx, patience) = (dataflow.port("rx")?, dataflow.port("tx")?, Duration::from_secs(60));
    let running = design.kernel("twice")?.launch((103,))?;
    rx.feed(&[1, 2, 3])?;
    assert_eq!(tx.take::<i64>(3, patience)?, [2, 4, 6]);
    assert_says!(error_of(tx.take::<i64>(1, Duration::from_millis(200))), "has 0 of 1 elements");
    rx.feed(&[7; 100])?;
    running.wait()?;
    assert_eq!(tx.drain::<i64>()?, [14; 100]);

    dataflow.port("asked")?.feed(&[5])?;
    design.kernel("negate")?.run(())?;
    assert_eq!(dataflow.port("answered")?.drain::<i32>()?, [-5]);
    assert_says!(error_of(rx.feed(&[0_u8; 3])), "elements of 4 bytes");
    assert_says!(error_of(tx.feed(&[0_i64])), "no input port \"tx\"; it has rx, asked");
});

#[test]
fn files_feed_and_drain_ports() {
    let numbers: Vec<i32> = (0..50_000).collect();
    let machine = Machine::pocl()
        .file("k.cl", DOUBLER)
        .file("in é.bin", bytemuck::cast_slice::<i32, u8>(&numbers));
    let ports = "--port 'rx=in é.bin' --port tx=out.bin";
    machine.fpgart(&format!("run k twice n=50000 {ports}")).output();
    assert_eq!(
        bytemuck::pod_collect_to_vec::<u8, i64>(&machine.read("out.bin")),
        Vec::from_iter((0..50_000).map(|x| 2 * x))
    );
    assert_says!(
        machine.fpgart(&format!("run k twice n=50001 {ports}")).error(),
        "waits to read in",
        "the host writes no more"
    );
    assert_says!(
        machine.fpgart("run k twice n=1 --port rx=missing").error(),
        "cannot read missing"
    );
    assert_says!(
        machine.fpgart("run k twice n=1 --port 'rx=in é.bin' --port tx=/dev/full").error(),
        "cannot write /dev/full"
    );
}
