//! Designs in the shapes of real ones, on the fallback and beside its peers.
//!
//! Every design has a kernel `first(in, out, n)`, and some a `second` that runs with it. Each figure
//! comes from a process of its own, since the emulator's autorun kernels never rest. Arguments pick
//! designs and contestants by name. With `starts`, it times first and second runs instead.

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fpgart::{Design, DesignSpec};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// A name, a file and build options.
const DESIGNS: [(&str, &str, &str); 13] = [
    ("sobel", "sobel", ""),
    ("sobel-64", "sobel", "-DWIDTH=64"),
    ("fir", "fir", ""),
    ("saxpy", "saxpy", ""),
    ("stencil", "stencil", ""),
    ("tiled", "tiled", ""),
    ("tiled-channel", "tiled", "-DCHANNEL"),
    ("fft", "fft", ""),
    ("dense", "dense", ""),
    ("two-stages", "stages", "-DSTAGES=0"),
    ("six-stages", "stages", "-DSTAGES=4"),
    ("systolic", "systolic", ""),
    ("copy", "copy", ""),
];
const ONE_CORE: &str = "one-core";
/// A name, a device and build options.
const CONTESTANTS: [(&str, &str, &str); 6] = [
    ("fallback", "fallback", ""),
    (ONE_CORE, "fallback", ""),
    ("unchecked", "fallback", "-fpgart-unchecked"),
    ("emulator", "intel", ""),
    ("exact", "fallback", "-fpgart-check"),
    ("oclgrind", "Oclgrind", ""),
];
/// Each ratio is the time of the first over that of the second.
const RATIOS: [(&str, &str); 4] = [
    ("emulator", "fallback"),
    (ONE_CORE, "fallback"),
    ("fallback", "unchecked"),
    ("oclgrind", "exact"),
];
const LONG_ENOUGH: Duration = Duration::from_millis(100);
const SMALLEST: usize = 1 << 16;
const LARGEST: usize = 1 << 24;

/// Returns the time, and a sum of the first results.
fn run(design: &Design, size: usize) -> Result<(Duration, f64)> {
    let device = design.device();
    let input =
        device.upload(&Vec::from_iter((0..size).map(|at| (at * 7 % 101) as f32 / 100.0)))?;
    let (output, unused) = (device.upload(&vec![0.0_f32; size])?, device.buffer::<f32>(1)?);
    let (first, second, mut group) =
        (design.kernel("first")?, design.kernel("second").ok(), device.group());
    let first = if first.info().ndrange { first.global_size(size) } else { first };
    group.add(&first, (&input, if second.is_some() { &unused } else { &output }, size as i32))?;
    second.iter().try_for_each(|it| group.add(it, (&input, &output, size as i32)).map(drop))?;
    let start = Instant::now();
    group.run()?;
    let time = start.elapsed();
    Ok((time, output.to_vec()?[..SMALLEST].iter().map(|&it| f64::from(it.abs())).sum()))
}

/// Prints the sum of a first run, and the least nanoseconds for an element in runs that are long enough.
fn measure(mode: &str, file: &str, device: &str, options: &str) -> Result<()> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("benches/designs/{file}.cl"));
    let design = DesignSpec::new(path).options(options).load_on(device)?;
    let (mut size, (mut time, sum)) = (SMALLEST, run(&design, SMALLEST)?);
    // An interpreter has nothing to compile, and takes long enough at once.
    if mode == "best" && device != "Oclgrind" {
        while run(&design, size)?.0 < LONG_ENOUGH && size < LARGEST {
            size *= 4;
        }
        time = (0..5)
            .try_fold(Duration::MAX, |least, _| run(&design, size).map(|it| least.min(it.0)))?;
    }
    println!("{sum} {}", time.as_nanos() as f64 / size as f64);
    std::mem::forget(design);
    Ok(())
}

fn own_process(is_pinned: bool, arguments: [&str; 4]) -> Result<Command> {
    let mut command = Command::new("timeout");
    command.args(["-sKILL", "60"]);
    if is_pinned {
        command.args(["taskset", "-c", "0"]).env("POCL_MAX_PTHREAD_COUNT", "1");
    }
    command.arg(env::current_exe()?).args(arguments);
    Ok(command)
}

/// The processor time of a whole process that runs a design once, with empty caches and then again.
fn starts(file: &str, device: &str, options: &str) -> Result<[f64; 2]> {
    let used = || getrusage(UsageWho::RUSAGE_CHILDREN).map(|it| it.user_time() + it.system_time());
    let (caches, mut command) =
        (tempfile::tempdir()?, own_process(false, ["once", file, device, options])?);
    command
        .envs(["FPGART_CACHE_DIR", "POCL_CACHE_DIR"].map(|name| (name, caches.path().join(name))));
    let mut time = || {
        let before = used()?;
        ensure!(command.output()?.status.success(), "{file} fails on {device}");
        Ok((used()? - before).num_microseconds() as f64 / 1e6)
    };
    Ok([time()?, time()?])
}

/// `None` if the contestant cannot run the design, or not within a minute.
fn in_own_process(
    is_pinned: bool,
    file: &str,
    device: &str,
    options: &str,
) -> Result<Option<(f64, f64)>> {
    let mut command = own_process(is_pinned, ["best", file, device, options])?;
    command.envs(
        (device == "Oclgrind")
            .then_some(("OCL_ICD_VENDORS", "/usr/lib/oclgrind/liboclgrind-rt-icd.so")),
    );
    command.envs([("OCLGRIND_DATA_RACES", "1"), ("OCLGRIND_UNINITIALIZED", "1")]);
    let output = String::from_utf8(command.output()?.stdout)?;
    Ok(output
        .trim()
        .split_once(' ')
        .and_then(|(sum, time)| sum.parse().ok().zip(time.parse().ok())))
}

fn main() -> Result<()> {
    let words = Vec::from_iter(env::args().skip(1));
    if let [mode, file, device, options] = &words[..]
        && ["best", "once"].contains(&&**mode)
    {
        return measure(mode, file, device, options);
    }
    let picked = |all: &[(&'static str, &'static str, &'static str)]| {
        let named =
            Vec::from_iter(all.iter().copied().filter(|it| words.iter().any(|word| word == it.0)));
        if named.is_empty() { all.to_vec() } else { named }
    };
    if words.iter().any(|word| word == "starts") {
        println!(
            "seconds of processor time in a first and a second run: the fallback, and the emulator"
        );
        for (name, file, options) in picked(&DESIGNS) {
            let (ours, theirs) =
                (starts(file, "fallback", options)?, starts(file, "intel", options)?);
            println!("{name:14}{ours:.2?} {theirs:.2?}");
        }
        return Ok(());
    }
    let (contestants, mut all_ratios) = (picked(&CONTESTANTS), RATIOS.map(|_| Vec::new()));
    let cell = |value: Option<f64>, width: usize| {
        value.map_or(format!("{:>width$}", "-"), |it| format!("{it:width$.2}"))
    };
    let heads = contestants
        .iter()
        .map(|it| format!("{:>11}", it.0))
        .chain(RATIOS.map(|(a, b)| format!("{:>20}", format!("{a}/{b}"))));
    println!("{:14}{}", "ns an element", String::from_iter(heads));
    for (name, file, options) in picked(&DESIGNS) {
        let (mut times, mut expected) = (Vec::new(), None);
        for (contestant, device, more) in &contestants {
            // Oclgrind leaves the output of some designs untouched, and reports no error.
            let result = in_own_process(
                *contestant == ONE_CORE,
                file,
                device,
                &format!("{options} {more}"),
            )?
            .filter(|it| it.0 != 0.0 || *device != "Oclgrind");
            if *device == "fallback" {
                result.with_context(|| format!("{name} failed as {contestant}"))?;
            }
            if let Some((sum, _)) = result {
                let expected = *expected.get_or_insert(sum);
                ensure!(
                    sum > 0.0 && (sum / expected - 1.0).abs() < 1e-4,
                    "{name} gives {sum} as {contestant}, not {expected}"
                );
            }
            times.push(result.map(|it| it.1));
        }
        let time_of = |wanted| times[contestants.iter().position(|it| it.0 == wanted)?];
        let ratios = RATIOS.map(|(a, b)| Some(time_of(a)? / time_of(b)?));
        all_ratios.iter_mut().zip(ratios).for_each(|(all, ratio)| all.extend(ratio));
        println!(
            "{name:14}{}",
            String::from_iter(
                times.iter().map(|&it| cell(it, 11)).chain(ratios.map(|it| cell(it, 20)))
            )
        );
    }
    let mean = |all: &Vec<f64>| {
        (!all.is_empty())
            .then(|| (all.iter().map(|it| it.ln()).sum::<f64>() / all.len() as f64).exp())
    };
    let width = 14 + 11 * contestants.len();
    println!(
        "{:width$}{}",
        "geometric mean",
        String::from_iter(all_ratios.iter().map(|all| cell(mean(all), 20)))
    );
    Ok(())
}
