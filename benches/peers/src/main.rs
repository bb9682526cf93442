//! One table: fpgart's time beside that of direct C calls and of the opencl3 and ocl crates.
//!
//! It takes the folder with `fpgart` and `libruntime.so`, and runs on the device that fpgart picks.
//! Names of tasks after the folder, with commas between them, pick their rows, and a number
//! after that sets the rounds.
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
use hosts::{Host, Task};

const SOURCE: &str = "kernel void put1(global int* x, int n) {\n*x = n;\n}
kernel void put6(global int* a, global int* b, global int* c, global int* d, global int* e, \
global int* f, int i, int j, int k, int l, int m, int n) {
*a = i, *b = j, *c = k, *d = l, *e = m, *f = n;\n}";
/// What `exec` runs in the chained rows, beside [`SOURCE`] on plain pocl.
const WITH_CHANNELS: &str = "channel int there, back;
__attribute__((autorun)) __attribute__((max_global_work_dim(0)))
kernel void echo(void) { while (1) write_channel_intel(back, read_channel_intel(there)); }
kernel void put1(global int* x, int n) { write_channel_intel(there, n); *x = read_channel_intel(back); }";
/// `bound` is fpgart with its arguments bound once, and `deadline` is fpgart with a timeout.
const CONTESTANTS: [&str; 9] =
    ["direct", "timed", "bound", "fpgart", "deadline", "opencl3", "ocl", "exec", "libruntime"];

struct Row {
    title: String,
    task: Task<'static>,
    rounds: usize,
    /// `None` for all.
    cores: Option<usize>,
}

fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for (cores, pairs) in [(1, 1), (1, 6), (2, 1), (2, 6)] {
        rows.extend([64, 30_000].map(|queue| Row {
            title: format!("{cores} cpu, {} args, queue {queue}", 2 * pairs),
            task: Task { name: "pipelined", count: 30_000, bytes: 4, pairs, queue },
            rounds: 11,
            cores: Some(cores),
        }));
    }
    rows.extend([2000, 20_000].map(|count| Row {
        title: format!("{count} chained rounds"),
        task: Task { name: "chained", count, bytes: 4, pairs: 1, queue: count },
        rounds: 5,
        cores: None,
    }));
    let others = [
        ("round trip", "round-trip", 3000, 4, 11),
        ("4 KiB up and down", "transfer", 2000, 4 << 10, 5),
        ("1 MiB", "transfer", 500, 1 << 20, 7),
        ("64 MiB", "transfer", 10, 64 << 20, 5),
        ("1 GiB", "transfer", 1, 1 << 30, 3),
        ("start to first result", "start", 1, 4, 5),
    ];
    rows.extend(others.map(|(title, name, count, bytes, rounds)| {
        let queue = if name == "round-trip" { 1 } else { 64 };
        Row {
            title: title.into(),
            task: Task { name, count, bytes, pairs: 1, queue },
            rounds,
            cores: None,
        }
    }));
    rows
}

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
    if let [_, host, path, name, count, bytes, pairs, queue] = &arguments[..] {
        let time = match &**host {
            "bound" => hosts::Fpgart::<true>::time,
            "fpgart" | "deadline" => hosts::Fpgart::<false>::time,
            "ocl" => hosts::Ocl::time,
            _ => hosts::Opencl3::time,
        };
        let (count, bytes, pairs, queue) =
            (count.parse()?, bytes.parse()?, pairs.parse()?, queue.parse()?);
        println!("{}", time(path, Task { name, count, bytes, pairs, queue })?);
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
    let with_channels = folder.path().join("channels.cl");
    fs::write(&with_channels, WITH_CHANNELS)?;
    compile(folder.path(), "direct", &["-lOpenCL"])?;
    compile(folder.path(), "timed", &["-DTIMED", "-lOpenCL"])?;
    compile(
        folder.path(),
        "libruntime",
        &["-DANYDSL", &built.join("libruntime.so").display().to_string()],
    )?;

    let run = |contestant: &str, &Row { task, cores, .. }: &Row| -> Option<f64> {
        let is_chained = task.name == "chained";
        if contestant == (if task.name == "transfer" { "bound" } else { "deadline" })
            || (is_chained && !["direct", "exec"].contains(&contestant))
        {
            return None;
        }
        let mut command = Command::new("timeout");
        command
            .arg("120")
            .env("OCL_ICD_VENDORS", &device.library)
            .env_remove("OCL_ICD_FILENAMES")
            .stderr(Stdio::null());
        command.envs((contestant == "deadline").then_some(("FPGART_TIMEOUT", "60")));
        if let Some(cores) = cores {
            // pocl starts a thread for each of the machine's cores, whichever it may use.
            command.args(["taskset", "-c", &format!("0-{}", cores - 1)]);
            command.env("POCL_MAX_PTHREAD_COUNT", cores.to_string());
        }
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
            .arg(if is_chained && contestant == "exec" { &with_channels } else { &design })
            .args([task.name, &task.count.to_string(), &task.bytes.to_string()])
            .args([task.pairs.to_string(), task.queue.to_string()])
            .output()
            .ok()?;
        let seconds = String::from_utf8_lossy(&output.stdout).lines().last()?.parse().ok()?;
        Some(if task.name == "start" { start.elapsed().as_secs_f64() } else { seconds })
    };
    println!(
        "\n{device}\n{:28}{:>12}{}",
        "",
        "direct, µs",
        CONTESTANTS[1..].iter().map(|name| format!("{name:>11}")).collect::<String>()
    );
    let rounds = arguments.get(3).map(|rounds| rounds.parse()).transpose()?;
    let is_wanted = |Row { task: Task { name, .. }, .. }: &&Row| {
        arguments.get(2).is_none_or(|only| only.split(',').any(|it| it == *name))
            && (*name != "chained" || device.board.vendor == Vendor::Fallback)
    };
    for row in rows().iter().filter(is_wanted) {
        let round = |_| CONTESTANTS.map(|name| run(name, row));
        let rounds = Vec::from_iter((0..rounds.unwrap_or(row.rounds)).map(round));
        let direct = median(rounds.iter().filter_map(|round| round[0]).collect());
        print!(
            "{:28}{:>12}",
            row.title,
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
