//! Streams a signal, block by block, through the filter in `bitstreams/filter.cl`.

use anyhow::{Result, ensure};

mod filter {
    include!("bindings/filter.rs");
}

const WEIGHTS: [i32; 8] = [1, 7, 21, 35, 35, 21, 7, 1];
const DECIMATION: usize = 4;
const BLOCK: usize = 4096;

fn main() -> Result<()> {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn"));
    let signal: Vec<i16> =
        (0..4 * BLOCK).map(|i| (9000.0 * (i as f32 / 50.0).sin()) as i16).collect();
    let mut filtered = vec![0_i32; signal.len() / DECIMATION];

    let design = filter::load()?;
    for (block, output) in signal.chunks(BLOCK).zip(filtered.chunks_mut(BLOCK / DECIMATION)) {
        // The two share no buffer, so they run together. The stages between them are autorun.
        let feeding = design.source(block, BLOCK as i32).launch()?;
        design.sink(output, (BLOCK / DECIMATION) as i32).run()?;
        feeding.wait()?;
    }

    let on_cpu = |end: usize| {
        let window = signal[..=end].iter().rev();
        window.zip(WEIGHTS).map(|(&sample, weight)| i32::from(sample) * weight).sum::<i32>()
    };
    let expected: Vec<i32> = (0..signal.len()).step_by(DECIMATION).map(on_cpu).collect();
    ensure!(filtered == expected, "the filter's output differs from the CPU's");
    println!("all {} filtered samples are right, on {}", filtered.len(), design.device().info());
    Ok(())
}
