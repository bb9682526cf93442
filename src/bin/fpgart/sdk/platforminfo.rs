//! The stand-in for `platforminfo`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::{Value, json};

use super::platform::{NAMES, Platform};
use super::xilinx::RELEASE;

/// fpgart's stand-in: tells a platform's part and memories, as far as its name shows them
#[derive(Parser)]
#[command(name = "platforminfo", version = RELEASE)]
#[command(group = clap::ArgGroup::new("what").required(true))]
struct Platforminfo {
    /// The platform's name, or the path of its .xpfm file
    #[arg(short, short_alias = 'd', long, group = "what")]
    platform: Option<String>,
    /// The same
    #[arg(group = "what")]
    name: Option<String>,
    /// List some platforms, though any name serves
    #[arg(short, long, group = "what")]
    list: bool,
    /// Print JSON, or the one value at a path such as hardwarePlatform.board.part
    #[arg(short, long, value_name = "PATH", num_args = 0..=1, default_missing_value = "")]
    json: Option<String>,
    /// Write to this file
    #[arg(short, long, value_name = "FILE", default_value = "/dev/stdout")]
    output: PathBuf,
    /// Has no effect
    #[arg(short, long, alias = "verbose", short_alias = 'v')]
    force: bool,
}

pub fn run(line: Vec<OsString>) -> Result<()> {
    let Platforminfo { platform, name, json, output, .. } = Platforminfo::parse_from(line);
    let given = platform.or(name);
    let text = match (given.as_deref(), json) {
        (None, _) => format!("{:#}", json!({ "platforms": NAMES.map(facts) })),
        (Some(given), None) => summary(&Platform::named(given)),
        (Some(given), Some(path)) => {
            let all = facts(given);
            let value = path.split_terminator('.').try_fold(&all, |value, key| value.get(key));
            match value.with_context(|| format!("fpgart's platforminfo does not know {path}"))? {
                Value::String(text) => text.clone(),
                value => format!("{value:#}"),
            }
        }
    };
    fpgart_base::atomic::write(&output, |out| writeln!(out, "{text}"))
        .with_context(|| format!("cannot write {}", output.display()))
}

/// Makefiles search it for `FPGA Family`, and take a line with `CPU Type` to mean an SoC.
fn summary(Platform { name, card }: &Platform) -> String {
    let banks = [("DDR", card.ddr_banks), ("HBM", card.hbm_banks), ("HOST", 1)];
    let tags = banks.into_iter().filter(|(_, count)| *count > 0);
    let tags = tags.map(|(tag, count)| format!("\nBus SP Tag:    {tag} ({count} banks)"));
    format!(
        "Platform:      {name}\nDescription:   fpgart's stand-in\nFPGA Family:   {}\nBoard Part:    {}{}",
        card.family,
        card.part,
        String::from_iter(tags)
    )
}

/// With the keys that AMD's examples and hlslib read.
fn facts(given: &str) -> Value {
    let Platform { name, card } = Platform::named(given);
    let banks = json!({ "DDR": card.ddr_banks, "HBM": card.hbm_banks, "HOST": 1 });
    json!({
        "name": name,
        "baseName": name,
        "uniqueName": name,
        "file": given,
        "hardwarePlatform": {
            "board": { "part": card.part },
            "systemClocks": [{ "default": "true", "frequency": "300.000000" }],
            "extensions": { "raptor2": { "feature_support": banks } },
        },
    })
}
