//! Adds two vectors across the ranks of an MPI job. MPI moves the data, and each rank gets a card of
//! its own with no code for it.

use anyhow::{Context, Result, ensure};
use mpi::traits::{Communicator, Root};

const PER_RANK: usize = 1 << 16;

fn main() -> Result<()> {
    let universe = mpi::initialize().context("MPI is started already")?;
    let world = universe.world();
    let (root, is_root) = (world.process_at_rank(0), world.rank() == 0);
    let total = if is_root { PER_RANK * world.size() as usize } else { 0 };
    let (all, mut sums) = (Vec::from_iter((0..total).map(|i| i as f32)), vec![0.0_f32; total]);
    let (mut part, mut part_sums) = (vec![0.0_f32; PER_RANK], vec![0.0_f32; PER_RANK]);

    match is_root {
        true => root.scatter_into_root(&all, &mut part[..]),
        false => root.scatter_into(&mut part[..]),
    }
    let run = fpgart::load("vadd").and_then(|design| {
        println!("rank {} runs on {}", world.rank(), design.device().info());
        design.kernel("vadd")?.run((&part, &part, &mut part_sums, PER_RANK as u32))
    });
    if let Err(error) = run {
        // The other ranks would wait for this one for ever.
        eprintln!("rank {}: {error}", world.rank());
        world.abort(1);
    }
    if !is_root {
        root.gather_into(&part_sums);
        return Ok(());
    }
    root.gather_into_root(&part_sums, &mut sums[..]);
    ensure!(all.iter().zip(&sums).all(|(x, sum)| x + x == *sum), "some sums are wrong");
    println!("all {total} sums are right");
    Ok(())
}
