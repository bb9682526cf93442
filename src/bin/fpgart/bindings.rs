//! `fpgart bindings`.

use std::path::PathBuf;

use anyhow::Result;

use crate::files::design_named;
use crate::output::Output;
use crate::run::SourceFlags;

/// Print a Rust module with a design's structs and a typed method for each kernel; needs no device
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fpgart bindings vadd.cl > src/vadd.rs")]
pub struct Bindings {
    /// A name such as vadd, or the path of a source, a bundle or a bitstream
    design: PathBuf,
    #[command(flatten)]
    source: SourceFlags,
}

impl Bindings {
    pub fn run(self) -> Result<()> {
        let spec = self.source.add_to(design_named(&self.design)?);
        Output::shared()?.bytes(fpgart::bindings::generate(spec)?.code.trim_end().as_bytes())
    }
}
