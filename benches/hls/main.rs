//! HLS C++ on the fallback, beside C simulation on AMD's streams and beside hlslib's threads.
//!
//! `HLSLIB` names a checkout of definelicht/hlslib, which no registry has. Times are processor
//! time, and each is the least of several runs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use fpgart::bitstream::{Bitstream, Vendor};
use fpgart::{Design, Device};
use fpgart_hls::Rewritten;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/hls/designs.cpp");
const SMALL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/hls/small.cpp");
const RUNS: usize = 5;
const ITEMS: i32 = 1 << 22;
/// Threads take microseconds for each item.
const ITEMS_ON_THREADS: i32 = 100_000;

/// That of this process and of the children that have ended.
fn processor_time() -> Result<Duration> {
    let mut micros = 0;
    for who in [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN] {
        let usage = getrusage(who)?;
        micros += (usage.user_time() + usage.system_time()).num_microseconds();
    }
    Ok(Duration::from_micros(micros as u64))
}

/// The least seconds, and the last result.
fn measure<T>(mut work: impl FnMut() -> Result<T>) -> Result<(f64, T)> {
    let mut timed = || {
        let (start, result) = (processor_time()?, work()?);
        anyhow::Ok(((processor_time()? - start).as_secs_f64(), result))
    };
    (1..RUNS)
        .try_fold(timed()?, |(least, _), _| timed().map(|(time, result)| (least.min(time), result)))
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// The same compiler as the fallback uses.
fn compile(flags: &[&str], include: &Path, output: &Path) -> Result<String> {
    let mut clang = Command::new(fpgart_fallback::find_clang().context("there is no clang")?);
    clang.args(["--driver-mode=g++", "-O2", "-w", "-pthread", "-DHLS_NO_XIL_FPO_LIB"]);
    output_of(clang.args(flags).arg("-I").arg(include).arg("-o").arg(output))
}

/// The seconds, the result, and the most memory in KiB.
fn run_program(program: &Path, kernel: &str, items: i32) -> Result<(f64, u32, u64)> {
    let run = || {
        output_of(
            Command::new("timeout").arg("600").arg(program).args([kernel, &items.to_string()]),
        )
    };
    let (time, text) = measure(run)?;
    let (sum, memory) =
        text.lines().next().and_then(|line| line.split_once(' ')).context("it prints no result")?;
    Ok((time, sum.parse()?, memory.parse()?))
}

fn run_kernel(design: &Design, kernel: &str, items: i32) -> Result<(f64, u32, u64)> {
    let (kernel, mut sum) = (design.kernel(kernel)?, [0_u32]);
    let (time, _) = measure(|| Ok(kernel.run((&mut sum, items))?))?;
    Ok((time, sum[0], getrusage(UsageWho::RUSAGE_SELF)?.max_rss() as u64))
}

fn main() -> Result<()> {
    let amds = fpgart_hls::amd_folder()
        .map_err(|why| anyhow!(why))?
        .context("AMD's headers are not installed")?;
    let (folder, design) = (tempfile::tempdir()?, Device::open(Vendor::Fallback)?.load(SOURCE)?);
    let program = folder.path().join("program");
    println!("AMD's headers are those in {}", amds.display());

    let (time, ..) = run_kernel(&design, "chain", ITEMS)?;
    println!("a hop at depth 2: {:.1} ns (at most 10)", time * 1e9 / f64::from(3 * ITEMS));

    compile(&[SOURCE, "-DAS_PROGRAM"], &amds, &program)?;
    for (name, items) in
        [("filter", ITEMS / 8), ("filter", ITEMS), ("systolic", ITEMS), ("dense", ITEMS)]
    {
        let (ours, theirs) =
            (run_kernel(&design, name, items)?, run_program(&program, name, items)?);
        ensure!(ours.1 == theirs.1, "C simulation has another result");
        println!(
            "{name}, {items} items: {:.3} s in {} MiB, and C simulation {:.3} s in {} MiB: {:.1}x (at least 2)",
            ours.0,
            ours.2 >> 10,
            theirs.0,
            theirs.2 >> 10,
            theirs.0 / ours.0
        );
    }

    match std::env::var_os("HLSLIB").map(PathBuf::from) {
        None => println!("hlslib is not measured, since HLSLIB names no checkout of it"),
        Some(hlslib) => {
            let types = format!("-I{}", amds.display());
            compile(
                &[SOURCE, "-DAS_PROGRAM", "-DWITH_HLSLIB", &types],
                &hlslib.join("include"),
                &program,
            )?;
            let (ours, theirs) = (
                run_kernel(&design, "filter", ITEMS_ON_THREADS)?,
                run_program(&program, "filter", ITEMS_ON_THREADS)?,
            );
            ensure!(ours.1 == theirs.1, "hlslib has another result");
            println!(
                "{ITEMS_ON_THREADS} pixels: {:.4} s, and hlslib {:.2} s: {:.0}x (at least 50)",
                ours.0,
                theirs.0,
                theirs.0 / ours.0
            );
        }
    }

    for (name, source) in [("a small kernel", SMALL), ("the designs above", SOURCE)] {
        let (plain, _) = measure(|| compile(&[source, "-shared", "-fPIC"], &amds, &program))?;
        let (ours, _) = measure(|| {
            let unit = Bitstream::open(source)?.source().flatten(&Default::default())?;
            Rewritten::new(&[unit], &[], &[])
                .and_then(|it| it.compile())
                .map_err(|log| anyhow!(log))
        })?;
        println!(
            "building {name}: {ours:.2} s, and a plain compile {plain:.2} s: {:.2}x (at most 1.3)",
            ours / plain
        );
    }
    Ok(())
}
