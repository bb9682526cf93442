//! Streaming beside its stages alone, and beside a plain loop. It is meant for a device across PCIe.
//!
//! The kernel's work is tuned until it takes as long as a transfer.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fpgart::{DesignSpec, Pipeline};

const SOURCE: &str = "kernel void churn(global const uint* in, global uint* out, int rounds) {
    uint x = in[get_global_id(0)];
    for (int i = 0; i < rounds; i++) x = (x ^ x >> 15) * 2654435761u;
    out[get_global_id(0)] = x;
}";
const BATCH: usize = 8 << 20;
const BATCHES: usize = 192;
/// The stream goes round these, which outgrow any cache.
const DISTINCT: usize = 32;

/// Milliseconds for a batch: the median of three runs.
fn time(mut run: impl FnMut() -> Result<()>) -> Result<f64> {
    let one = |_| {
        let start = Instant::now();
        run().map(|()| start.elapsed().as_secs_f64() * 1e3 / BATCHES as f64)
    };
    let mut times = (0..3).map(one).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[1])
}

fn main() -> Result<()> {
    let design = fpgart::load(DesignSpec::source(SOURCE))?;
    let (device, churn) = (design.device(), design.kernel("churn")?.global_size(BATCH));
    let (data, mut results) = (Vec::from_iter(0..(BATCH * DISTINCT) as u32), vec![0_u32; BATCH]);
    let batches = || data.chunks(BATCH).cycle().take(BATCHES);
    let (input, output) = (device.buffer::<u32>(BATCH)?, device.buffer::<u32>(BATCH)?);
    let each = |step: &mut dyn FnMut(&[u32]) -> fpgart::Result<fpgart::Timing>| {
        time(|| Ok(batches().try_for_each(|batch| step(batch).map(drop))?))
    };
    let up = each(&mut |batch| input.write(batch))?;
    let down = each(&mut |_| output.read(&mut results))?;
    let (mut rounds, mut compute) = (1, 0.0);
    for _ in 0..5 {
        rounds = if compute == 0.0 {
            1
        } else {
            (f64::from(rounds) * (up + down) / 2.0 / compute).ceil() as i32
        };
        compute = each(&mut |_| churn.run((&input, &output, rounds)))?;
    }
    let plain = each(&mut |batch| {
        input.write(batch)?;
        churn.run((&input, &output, rounds))?;
        output.read(&mut results)
    })?;
    let mut last = 0;
    let mut stream = || {
        let sink = |results: &[u32]| {
            last = results[BATCH - 1];
            anyhow::Ok(())
        };
        let pipeline = Pipeline::new([&design], "churn")?;
        pipeline
            .run(batches(), |batch| churn.launch((batch.input, batch.output, rounds)), sink)
            .map(drop)
    };
    let streamed = time(&mut stream)?;
    device.set_timeout(Duration::from_secs(60));
    let with_deadline = time(&mut stream)?;
    ensure!(last == results[BATCH - 1], "the stream's results differ from the loop's");
    println!("{}, in ms for a batch of 32 MiB", device.info());
    println!(
        "  upload {up:.2}, compute {compute:.2}, download {down:.2}; in a plain loop {plain:.2}; streamed {streamed:.2}"
    );
    println!(
        "  streaming has {:.0}% of its slowest stage's rate, and {:.2}x the loop's",
        100.0 * up.max(compute).max(down) / streamed,
        plain / streamed
    );
    println!(
        "  with a deadline {with_deadline:.2}, which is {:.0}% of the rate without",
        100.0 * streamed / with_deadline
    );
    Ok(())
}
