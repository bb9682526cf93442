//! A pipelined launch through fpgart, beside the same calls made directly on the same driver.
//!
//! The device is the one that fpgart picks; `make bench` runs this on each stack.

mod direct;
#[allow(dead_code)]
#[path = "../../tests/it/support/kernels.rs"]
mod kernels;
#[allow(dead_code)]
#[path = "../../tests/it/support/xclbin.rs"]
mod xclbin;

use std::time::Instant;

use anyhow::Result;
use fpgart::bitstream::{Bitstream, Vendor};
use fpgart::{Design, Device};

const SOURCE: &str = "kernel void add(global const int* a, global const int* b, global int* sum, int n) { *sum = *a + *b + n; }";
const ROUNDS: usize = 21;
const LAUNCHES: usize = 12_800;

fn through_fpgart(design: &Design, launches: usize) -> Result<f64> {
    let (device, add) = (design.device(), design.kernel("add")?);
    let [a, b, sum] = [device.buffer::<i32>(1)?, device.buffer(1)?, device.buffer(1)?];
    add.run((&a, &b, &sum, 0))?;
    let start = Instant::now();
    for n in 0..launches {
        add.launch((&a, &b, &sum, n as i32))?.detach();
    }
    device.finish()?;
    Ok(start.elapsed().as_secs_f64() / launches as f64)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn resident_kib() -> Result<i64> {
    Ok(4 * std::fs::read_to_string("/proc/self/statm")?
        .split(' ')
        .nth(1)
        .unwrap_or_default()
        .parse::<i64>()?)
}

fn main() -> Result<()> {
    let info = Device::open("auto")?.info().clone();
    let is_xrt = info.board.vendor == Vendor::Xilinx;
    let file = if is_xrt {
        Bitstream::from_bytes(xclbin::Xclbin::of(SOURCE).bytes())?
    } else {
        Bitstream::from_source(SOURCE)
    };
    let driver = direct::Driver::load(&info.library, is_xrt)?;
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let ours = through_fpgart(&fpgart::load(file.clone())?, LAUNCHES)?;
        rounds.push([
            ours,
            driver.time(file.bytes(), LAUNCHES, true)?,
            driver.time(file.bytes(), LAUNCHES, false)?,
        ]);
    }
    let micros = |column: usize| 1e6 * median(rounds.iter().map(|round| round[column]));
    let ratio = |column: usize| median(rounds.iter().map(|round| round[0] / round[column]));
    println!("{info}");
    println!("  fpgart                            {:6.2} µs a launch", micros(0));
    println!(
        "  the same calls, directly          {:6.2} µs   fpgart takes {:.2}x",
        micros(1),
        ratio(1)
    );
    println!(
        "  directly, with no event or timing {:6.2} µs   fpgart takes {:.2}x",
        micros(2),
        ratio(2)
    );

    let design = fpgart::load(file)?;
    through_fpgart(&design, LAUNCHES)?;
    let before = resident_kib()?;
    through_fpgart(&design, 1_000_000)?;
    println!("  resident memory after a million more launches: {:+} KiB", resident_kib()? - before);
    Ok(())
}
