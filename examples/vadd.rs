//! Adds two vectors on whatever device is at hand, and checks the result.
//!
//! The same binary loads `vadd.xclbin` on XRT, `vadd.aocx` on an Intel board, and `vadd.cl` on
//! Intel's emulator or the fallback.

use anyhow::{Result, ensure};
use fpgart::DeviceKind;

const COUNT: usize = 1 << 20;

fn main() -> Result<()> {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn"));
    let a: Vec<f32> = (0..COUNT).map(|i| i as f32).collect();
    let b: Vec<f32> = a.iter().map(|x| x.sqrt()).collect();
    let mut sum = vec![0.0_f32; COUNT];

    let design = fpgart::load("vadd")?;
    let timing = design.kernel("vadd")?.run((&a, &b, &mut sum, COUNT as u32))?;

    let device = design.device().info();
    println!("ran {} on {device}", design.origin());
    if device.kind == DeviceKind::Noop {
        println!("this device computes nothing, so there is no result to check");
        return Ok(());
    }
    let wrong = (0..COUNT).filter(|&i| sum[i] != a[i] + b[i]).count();
    ensure!(wrong == 0, "{wrong} of {COUNT} sums are wrong");
    println!("all {COUNT} sums are right, such as {} + {} = {}", a[9], b[9], sum[9]);
    if let Some(time) = timing.device_time() {
        println!("the kernel took {time:.2?}");
    }
    Ok(())
}
