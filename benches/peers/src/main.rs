//! One table: fpgart's time beside that of direct C calls and of the opencl3 and ocl crates.
//!
//! It takes the folder with `fpgart` and `libruntime.so`, and runs on the device that fpgart picks.
//! Each figure is the median over rounds of a ratio to the direct calls in the same round.

mod hosts;
#[allow(dead_code)]
#[path = "../../../tests/it/support/kernels.rs"]
mod kernels;
#[allow(dead_code)]
#[path = "../../../tests/it/support/xclbin.rs"]
mod xclbin;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Result, ensure};
use fpgart::bitstream::Vendor;
use hosts::Host;

const SOURCE: &str = "kernel void put(global int* x, int n) {\n*x = n;\n}";
const CONTESTANTS: [&str; 7] =
    ["direct", "timed", "fpgart", "opencl3", "ocl", "exec", "libruntime"];
/// A title, a task, its repeats, its bytes, and the rounds.
const ROWS: [(&str, &str, u32, usize, usize); 7] = [
    ("pipelined launch", "pipelined", 25_600, 4, 21),
    ("round trip", "round-trip", 3000, 4, 11),
    ("4 KiB up and down", "transfer", 2000, 4 << 10, 5),
    ("1 MiB", "transfer", 500, 1 << 20, 7),
    ("64 MiB", "transfer", 10, 64 << 20, 5),
    ("1 GiB", "transfer", 1, 1 << 30, 3),
    ("start to first result", "start", 1, 4, 5),
];

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

fn compile(folder: &Path, name: &str, flags: &[&str]) -> Result<()> {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/direct.c");
    ensure!(
        Command::new("cc")
            .args(["-O2", source, "-o"])
            .arg(folder.join(name))
            .args(flags)
            .status()?
            .success()
    );
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().collect();
    if let [_, host, path, task, count, bytes] = &arguments[..] {
        let time = match &**host {
            "fpgart" => hosts::Fpgart::time,
            "ocl" => hosts::Ocl::time,
            _ => hosts::Opencl3::time,
        };
        println!("{}", time(path, task, count.parse()?, bytes.parse()?)?);
        // As the C host does, since XRT may crash in its exit handlers.
        unsafe extern "C" {
            safe fn _exit(status: i32) -> !;
        }
        _exit(0);
    }
    let (built, folder) = (fs::canonicalize(&arguments[1])?, tempfile::tempdir()?);
    let device = fpgart::selected_devices("auto")?.remove(0);
    let (name, content) = match device.board.vendor {
        Vendor::Xilinx => ("put.xclbin", xclbin::Xclbin::of(SOURCE).bytes()),
        _ => ("put.cl", SOURCE.into()),
    };
    let design = folder.path().join(name);
    fs::write(&design, content)?;
    compile(folder.path(), "direct", &["-lOpenCL"])?;
    compile(folder.path(), "timed", &["-DTIMED", "-lOpenCL"])?;
    compile(
        folder.path(),
        "libruntime",
        &["-DANYDSL", &built.join("libruntime.so").display().to_string()],
    )?;

    let run = |contestant: &str, task: &str, count: u32, bytes: usize| -> Option<f64> {
        let mut command = Command::new("timeout");
        command
            .arg("120")
            .env("OCL_ICD_VENDORS", &device.library)
            .env_remove("OCL_ICD_FILENAMES")
            .stderr(Stdio::null());
        match contestant {
            "direct" | "timed" | "libruntime" => command.arg(folder.path().join(contestant)),
            "exec" => command
                .arg(built.join("fpgart"))
                .args(["exec", "--"])
                .arg(folder.path().join("direct")),
            _ => command.arg(env::current_exe().ok()?).arg(contestant),
        };
        let start = Instant::now();
        let output = command
            .arg(&design)
            .args([task, &count.to_string(), &bytes.to_string()])
            .output()
            .ok()?;
        let seconds = String::from_utf8_lossy(&output.stdout).lines().last()?.parse().ok()?;
        Some(if task == "start" { start.elapsed().as_secs_f64() } else { seconds })
    };
    println!(
        "\n{device}\n{:22}{:>12}{}",
        "",
        "direct, µs",
        CONTESTANTS[1..].iter().map(|name| format!("{name:>11}")).collect::<String>()
    );
    for (title, task, count, bytes, rounds) in
        ROWS.into_iter().filter(|row| arguments.get(2).is_none_or(|only| only == row.1))
    {
        let rounds: Vec<_> =
            (0..rounds).map(|_| CONTESTANTS.map(|name| run(name, task, count, bytes))).collect();
        let direct = median(rounds.iter().filter_map(|round| round[0]).collect());
        print!(
            "{title:22}{:>12}",
            direct.map_or("fails".into(), |seconds| format!("{:.1}", 1e6 * seconds))
        );
        for column in 1..CONTESTANTS.len() {
            let ratio = median(
                rounds.iter().filter_map(|round| Some(round[column]? / round[0]?)).collect(),
            );
            print!("{:>11}", ratio.map_or("-".into(), |ratio| format!("{ratio:.2}x")));
        }
        println!();
    }
    Ok(())
}
