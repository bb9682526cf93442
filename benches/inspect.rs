//! Reading and fit-checking a 1 GiB bitstream, beside a 1 MiB one.

#[allow(dead_code)]
#[path = "../tests/it/support/aocx.rs"]
mod aocx;
#[allow(dead_code)]
#[path = "../tests/it/support/kernels.rs"]
mod kernels;
#[allow(dead_code)]
#[path = "../tests/it/support/xclbin.rs"]
mod xclbin;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use fpgart::bitstream::Packer;

const ROUNDS: usize = 101;
const DEVICES: &str =
    r#"[{"name": "card", "vendor": "xilinx"}, {"name": "sim_a10 : card", "vendor": "intel"}]"#;

fn write_files(folder: &Path, stem: &str, size: usize) -> Result<()> {
    let file = xclbin::Xclbin {
        sections: [(0, vec![1; size])].into(),
        ..xclbin::Xclbin::of(kernels::SUITE)
    };
    let path = folder.join(stem).with_extension("xclbin");
    fs::write(&path, file.bytes())?;
    fs::write(
        path.with_extension("aocx"),
        aocx::Aocx::of(kernels::SUITE).with("fpga.bin", &file.sections[&0]).bytes(),
    )?;
    Ok(Packer::new().file(&path).write(path.with_extension("fpgart"))?)
}

/// The seconds that `inspect` and `check` take together, and the larger peak in KiB.
fn measure(folder: &Path, file: &str) -> Result<(f64, u64)> {
    let (start, mut peak) = (Instant::now(), 0);
    for args in [&["inspect", file][..], &["check", file, "--saved", "devices.json"]] {
        let mut command = Command::new("time");
        command.args(["-f", "%M", env!("CARGO_BIN_EXE_fpgart")]).args(args).current_dir(folder);
        let output = command.stdout(Stdio::null()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        peak = peak.max(String::from_utf8(output.stderr)?.trim().parse()?);
    }
    Ok((start.elapsed().as_secs_f64(), peak))
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let folder = folder.path();
    fs::write(folder.join("devices.json"), DEVICES)?;
    write_files(folder, "small", 1 << 20)?;
    write_files(folder, "large", 1 << 30)?;
    for ending in ["xclbin", "aocx", "fpgart"] {
        let (mut ratios, mut peak) = (Vec::new(), 0);
        for _ in 0..ROUNDS {
            let (small, large) = (
                measure(folder, &format!("small.{ending}"))?,
                measure(folder, &format!("large.{ending}"))?,
            );
            ratios.push(large.0 / small.0);
            peak = peak.max(large.1);
        }
        ratios.sort_by(f64::total_cmp);
        println!(
            "{ending:7} 1 GiB takes {:.2}x the time of 1 MiB, in {:.1} MiB",
            ratios[ROUNDS / 2],
            peak as f64 / 1024.0
        );
    }
    Ok(())
}
