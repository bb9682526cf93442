//! The stand-in for `emconfigutil`.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::json;

use super::platform::Platform;
use super::xilinx::RELEASE;

/// fpgart's stand-in: writes emconfig.json, from which the device takes its name
#[derive(Parser)]
#[command(name = "emconfigutil", version = RELEASE)]
struct Emconfigutil {
    /// The platform's name, or the path of its .xpfm file
    #[arg(short = 'f', long, alias = "xdevice")]
    platform: String,
    /// The number of devices
    #[arg(long, default_value_t = 1)]
    nd: u32,
    /// The folder for the file
    #[arg(long, default_value = ".")]
    od: PathBuf,
    /// Has no effect
    #[arg(short, long)]
    save_temps: bool,
    /// Has no effect
    #[arg(long, aliases = ["platform_repo_path", "xdevice_repo_path"])]
    xp: Vec<String>,
}

pub fn run(line: Vec<OsString>) -> Result<()> {
    let Emconfigutil { platform, nd, od, .. } = Emconfigutil::parse_from(line);
    // XRT's emulators read numbers from strings, and refuse any other version.
    let device = json!({ "Name": Platform::named(&platform).name });
    let config = json!({
        "Comment": "Written by fpgart's stand-in for emconfigutil.",
        "Version": { "FileVersion": "2.0", "ToolVersion": RELEASE },
        "Platform": { "Boards": [{ "NumBoards": nd.to_string(), "Devices": [device] }] },
    });
    let file = od.join("emconfig.json");
    fs::create_dir_all(&od)
        .and_then(|()| fpgart_base::atomic::write(&file, |out| writeln!(out, "{config:#}")))
        .with_context(|| format!("cannot write {}", file.display()))
}
