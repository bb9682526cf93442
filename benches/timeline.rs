//! What the timeline costs, and how its files and Intel's dumps scale.
//!
//! The timeline is on or off for a whole process, so each round runs this program again. The peer
//! calls the same driver directly, with its event profiling on. `--scale` adds the long runs.

#[path = "launch/direct.rs"]
mod direct;
#[allow(dead_code)]
#[path = "../tests/it/support/kernels.rs"]
mod kernels;
#[allow(dead_code)]
#[path = "../tests/it/support/xclbin.rs"]
mod xclbin;

use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use fpgart::Device;
use fpgart::bitstream::{Bitstream, Vendor};
use fpgart::profile::{BadRows, Profile};

const SOURCE: &str = "kernel void add(global const int* a, global const int* b, global int* sum, int n) { *sum = *a + *b + n; }";
const ROUNDS: usize = 21;
const LAUNCHES: usize = 204_800;

/// Seconds for each launch, up to the moment at which the whole trace is written.
fn launch(is_direct: bool, launches: usize) -> Result<f64> {
    let info = Device::open("auto")?.info().clone();
    let is_xrt = info.board.vendor == Vendor::Xilinx;
    let xclbin = || Bitstream::from_bytes(xclbin::Xclbin::of(SOURCE).bytes());
    let file = if is_xrt { xclbin()? } else { Bitstream::from_source(SOURCE) };
    if is_direct {
        return direct::Driver::load(&info.library, is_xrt)?.time(file.bytes(), launches, true);
    }
    let design = fpgart::load(file)?;
    let (add, data) = (design.kernel("add")?, || design.device().buffer::<i32>(1));
    let (a, b, sum) = (data()?, data()?, data()?);
    add.run((&a, &b, &sum, 0))?;
    let start = Instant::now();
    (0..launches).try_for_each(|n| add.launch((&a, &b, &sum, n as i32)).map(|one| one.detach()))?;
    design.device().finish()?;
    fpgart::profile::finish();
    Ok(start.elapsed().as_secs_f64() / launches as f64)
}

fn read(file: &str, launches: usize) -> Result<f64> {
    let start = Instant::now();
    let profile = Profile::read([file], BadRows::Refuse)?;
    ensure!(profile.kernels[0].launches == launches as u64, "launches were lost");
    std::hint::black_box(profile.html());
    Ok(start.elapsed().as_secs_f64())
}

/// The seconds that a child reports, and its peak memory in MiB.
fn child(job: &str, count: usize, trace: Option<&Path>) -> Result<[f64; 2]> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["--child", job, &count.to_string()]);
    let ran = command.env("FPGART_TRACE", trace.unwrap_or(Path::new(""))).output()?;
    ensure!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    let last_line = String::from_utf8(ran.stdout)?.lines().last().context("no answer")?.to_owned();
    Ok(serde_json::from_str(&last_line)?)
}

fn be_child(job: &str, count: usize) -> Result<()> {
    let seconds = match job {
        "direct" | "fpgart" => launch(job == "direct", count)?,
        file => read(file, count)?,
    };
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1);
    println!("[{seconds}, {}]", peak.context("no VmHWM")?.parse::<f64>()? / 1024.0);
    Ok(())
}

fn cost(trace: &Path) -> Result<()> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let ways = [("direct", None), ("fpgart", None), ("fpgart", Some(trace))];
        let times = ways.into_iter().map(|(job, trace)| Ok(child(job, LAUNCHES, trace)?[0]));
        rounds.push(times.collect::<Result<Vec<f64>>>()?);
        fs::remove_file(trace)?;
    }
    let median = |figure: fn(&Vec<f64>) -> f64| {
        let mut all: Vec<f64> = rounds.iter().map(figure).collect();
        *all.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
    };
    println!("{}", Device::open("auto")?.info());
    println!("  the driver's own event profiling {:6.2} µs a launch", median(|t| t[0] * 1e6));
    println!("  timeline off, over that          {:6.2}x", median(|t| t[1] / t[0]));
    println!("  timeline on, over that           {:6.2}x", median(|t| t[2] / t[0]));
    println!("  timeline on, over off            {:6.2}x", median(|t| t[2] / t[1]));
    Ok(())
}

fn scale(trace: &Path) -> Result<()> {
    let report = |what: &str, file: &Path, count| {
        let [seconds, peak] = child(&file.to_string_lossy(), count, None)?;
        let megabytes = file.metadata()?.len() as f64 / 1e6;
        println!("  reading {what} of {megabytes:.0} MB: {seconds:.2} s, {peak:.0} MiB at most");
        anyhow::Ok(fs::remove_file(file)?)
    };
    for launches in [1_000_000, 10_000_000] {
        let [_, peak] = child("fpgart", launches, Some(trace))?;
        println!("  recording {launches} launches: {peak:.0} MiB at most");
        report("that trace", trace, launches + 1)?;
    }
    for rows in [70_000, 700_000] {
        let path = trace.with_extension("mon");
        let mut dump = BufWriter::new(fs::File::create(&path)?);
        let counters = ",2764800".repeat(14);
        (0..rows).try_for_each(|n| writeln!(dump, "0,2,k,4{n:08}000,4{n:08}900,14{counters}"))?;
        dump.flush()?;
        report("a profile.mon", &path, rows)?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let words: Vec<String> = env::args().skip(1).collect();
    if let [mark, job, count] = &words[..]
        && mark == "--child"
    {
        return be_child(job, count.parse()?);
    }
    let folder = tempfile::tempdir()?;
    let trace = folder.path().join("trace.json");
    if words.iter().any(|word| word == "--scale") { scale(&trace) } else { cost(&trace) }
}
