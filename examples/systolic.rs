//! Multiplies two matrices on the 8 x 8 autorun cells of `bitstreams/systolic.cl`.

use anyhow::{Result, ensure};

mod systolic {
    include!("bindings/systolic.rs");
}

const N: usize = 128;

fn main() -> Result<()> {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn"));
    // Small whole numbers keep every sum exact.
    let a: Vec<f32> = (0..N * N).map(|i| (i % 13) as f32 - 6.0).collect();
    let b: Vec<f32> = (0..N * N).map(|i| (i % 7) as f32 - 3.0).collect();
    let mut c = vec![0.0_f32; N * N];

    let design = systolic::load()?;
    let mut group = design.device().group();
    group.call(design.feed(&a, &b, N as i32))?;
    group.call(design.collect(&mut c, N as i32))?;
    let timing = group.run()?;

    let on_cpu = |i: usize| (0..N).map(|k| a[i / N * N + k] * b[k * N + i % N]).sum::<f32>();
    let wrong = (0..N * N).filter(|&i| c[i] != on_cpu(i)).count();
    ensure!(wrong == 0, "{wrong} elements differ from the CPU's");
    println!("ran {} on {}", design.origin(), design.device().info());
    println!("the {N} x {N} product is right; it starts with {:?}", &c[..4]);
    if let Some((dataflow, time)) = design.dataflow().zip(timing.device_time()) {
        let channels = dataflow.channels()?;
        let items: u64 = channels.iter().map(|channel| channel.moved).sum();
        println!("{items} items went through {} channels in {time:.1?}", channels.len());
    }
    Ok(())
}
