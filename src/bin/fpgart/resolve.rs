//! `fpgart resolve`.

use std::path::PathBuf;

use anyhow::Result;
use fpgart::bitstream::{Attempt, Board, Resolver, Target, Vendor};
use serde_json::json;

use crate::output::{Output, to_stderr};

/// Print the file that a design's name stands for; needs no device
#[derive(clap::Args)]
pub struct Resolve {
    /// A name such as vadd or vadd.cl, or the path of a bitstream
    name: PathBuf,
    /// The kind of device
    #[arg(long = "for", value_name = "VENDOR")]
    device: DeviceClass,
    /// Resolve as this executable would
    #[arg(long, value_name = "PATH")]
    exe: Option<PathBuf>,
    /// Look in this folder first
    #[arg(long, value_name = "DIR")]
    search: Vec<PathBuf>,
    /// Print the path and the places passed over as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum DeviceClass {
    Xilinx,
    Intel,
    IntelEmulator,
    Fallback,
    Other,
}

impl Resolve {
    pub fn run(self, verbose: bool) -> Result<()> {
        let board = match self.device {
            DeviceClass::Xilinx => {
                let mut board = Board::any(Vendor::Xilinx);
                board.runs = match std::env::var("XCL_EMULATION_MODE").as_deref() {
                    Ok("sw_emu") => Some(Target::Emulation),
                    Ok("hw_emu") => Some(Target::Simulation),
                    _ => None,
                };
                board
            }
            DeviceClass::Intel => Board::any(Vendor::Intel),
            DeviceClass::IntelEmulator => Board::intel_emulator(),
            DeviceClass::Fallback => Board::any(Vendor::Fallback),
            DeviceClass::Other => Board::any(Vendor::Other),
        };
        let resolver = self.exe.iter().fold(Resolver::new(), Resolver::executable);
        let found =
            self.search.iter().fold(resolver, Resolver::search_in).resolve(&self.name, &board)?;
        let path = std::path::absolute(&found.path)?;
        let mut output = Output::shared()?;
        if self.json {
            let tried = found
                .tried
                .iter()
                .map(|one| json!({"place": one.place, "reason": one.reason.to_string()}));
            return output.json(
                &json!({"path": path.to_string_lossy(), "tried": tried.collect::<Vec<_>>()}),
            );
        }
        if verbose && !found.tried.is_empty() {
            to_stderr(&format!("passed over:{}", Attempt::table(&found.tried)));
        }
        output.bytes(path.as_os_str().as_encoded_bytes())
    }
}
