//! Designs with channels on the fallback, beside Intel's emulator.
//!
//! Each figure comes from a process of its own, since the emulator's autorun kernels never rest.

use std::env;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fpgart::{Design, DesignSpec, Device};

/// STAGES autorun kernels in a row, between `feed` and `drain`.
const CHAIN: &str = "
    #pragma OPENCL EXTENSION cl_intel_channels : enable
    channel uint hop[STAGES + 1] __attribute__((depth(DEPTH)));
    kernel void feed(global const uint* restrict items, int count) {
        for (int i = 0; i < count; i++) write_channel_intel(hop[0], items[i]);
    }
    #if STAGES
    __attribute__((max_global_work_dim(0), autorun, num_compute_units(STAGES)))
    kernel void relay(void) {
        const int place = get_compute_id(0);
        for (;;) write_channel_intel(hop[place + 1], 3 * read_channel_intel(hop[place]) + place);
    }
    #endif
    kernel void drain(global uint* restrict items, int count) {
        for (int i = 0; i < count; i++) items[i] = read_channel_intel(hop[STAGES]);
    }";
/// The emulator has no Xilinx pipes.
const PIPES_AS_CHANNELS: &str = "#pragma OPENCL EXTENSION cl_intel_channels : enable
    #define pipe channel
    #define xcl_reqd_pipe_depth depth
    #define write_pipe_block(p, x) write_channel_intel(p, *(x))
    #define read_pipe_block(p, x) (*(x) = read_channel_intel(p))\n";
const LONG_ENOUGH: Duration = Duration::from_millis(300);
const SECONDS_PER_PROCESS: &str = "60";

fn source(case: &str, device: &str) -> Result<DesignSpec> {
    Ok(match (case, case.split_once('x')) {
        ("histogram", _) if device == "intel" => DesignSpec::source(format!(
            "{PIPES_AS_CHANNELS}{}",
            include_str!("../bitstreams/histogram.cl")
        )),
        (_, Some((kernels, depth))) => DesignSpec::source(CHAIN)
            .define("STAGES", kernels.parse::<u32>()? - 2)
            .define("DEPTH", depth),
        _ => DesignSpec::new(case),
    })
}

/// Runs the design on an input that grows with `size`. Returns its hops, and the time.
fn run(case: &str, design: &Design, size: usize) -> Result<(usize, Duration)> {
    let side = 8 * (size as f64 / 64.0).cbrt().ceil() as usize;
    let length = if case == "systolic" { side * side } else { size.max(256) };
    let device = design.device();
    let (input, output) =
        (device.upload(&vec![0x3f_u8; 4 * length])?, device.buffer::<u8>(4 * length)?);
    let (mut group, kernel, count) = (device.group(), |name| design.kernel(name), size as i32);
    let hops = match case {
        "filter" => {
            group
                .add(&kernel("source")?, (&input, count))?
                .add(&kernel("sink")?, (&output, count / 4))?;
            2 * size + size / 4
        }
        "systolic" => {
            group
                .add(&kernel("feed")?, (&input, &input, side as i32))?
                .add(&kernel("collect")?, (&output, side as i32))?;
            side * side * (2 * side + 1)
        }
        "histogram" => {
            group
                .add(&kernel("load")?, (&input, count))?
                .add(&kernel("to_grey")?, (count,))?
                .add(&kernel("count")?, (&output, count))?;
            2 * size
        }
        _ => {
            group
                .add(&kernel("feed")?, (&input, count))?
                .add(&kernel("drain")?, (&output, count))?;
            size * (case.split('x').next().unwrap_or_default().parse::<usize>()? - 1)
        }
    };
    let start = Instant::now();
    group.run()?;
    let time = start.elapsed();
    ensure!(output.to_vec()?.iter().any(|&byte| byte != 0), "the design wrote nothing");
    Ok((hops, time))
}

/// Nanoseconds for a hop: the median of three runs that are long enough.
fn measure(case: &str, device: &str) -> Result<f64> {
    let design = Device::open(device)?.load(source(case, device)?)?;
    let mut size = 64;
    run(case, &design, size)?;
    while run(case, &design, size)?.1 < LONG_ENOUGH && size < 1 << 26 {
        size *= 2;
    }
    let per_hop =
        |_| run(case, &design, size).map(|(hops, time)| time.as_nanos() as f64 / hops as f64);
    let mut times = (0..3).map(per_hop).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    std::mem::forget(design);
    Ok(times[1])
}

fn in_own_process(case: &str, device: &str) -> Result<Option<f64>> {
    let mut command = Command::new("timeout");
    command.args(["-sKILL", SECONDS_PER_PROCESS, "taskset", "-c", "0,1"]).arg(env::current_exe()?);
    Ok(String::from_utf8(command.args(["one", case, device]).output()?.stdout)?.trim().parse().ok())
}

fn main() -> Result<()> {
    if let [_, word, case, device] = &env::args().collect::<Vec<_>>()[..]
        && word == "one"
    {
        println!("{}", measure(case, device)?);
        return Ok(());
    }
    println!("ns for one item through one channel; a chain is KERNELSxDEPTH");
    println!("{:10} {:>9} {:>12} {:>9}", "design", "fallback", "emulator", "ratio");
    let compared = [
        "2x1",
        "2x16",
        "2x1024",
        "6x1",
        "6x16",
        "6x1024",
        "6x65536",
        "filter",
        "histogram",
        "systolic",
    ];
    for case in compared.into_iter().chain(["10x16", "100x16", "1000x16", "10x1", "1000x1"]) {
        let ours = in_own_process(case, "fallback")?.context("the fallback failed")?;
        match compared.contains(&case).then(|| in_own_process(case, "intel")).transpose()? {
            Some(Some(intels)) => {
                println!("{case:10} {ours:9.1} {intels:12.1} {:8.0}x", intels / ours)
            }
            Some(None) => println!("{case:10} {ours:9.1}   no result in {SECONDS_PER_PROCESS} s"),
            None => println!("{case:10} {ours:9.1}"),
        }
    }
    Ok(())
}
