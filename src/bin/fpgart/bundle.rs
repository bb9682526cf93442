//! `fpgart pack` and `fpgart unpack`.

use std::path::PathBuf;

use anyhow::Result;
use fpgart::bitstream::{self, Packer};

use crate::files::{output_path, seekable};
use crate::output::Output;
use crate::run::SourceFlags;

/// Put the builds for several devices, and the source, into one file
#[derive(clap::Args)]
pub struct Pack {
    /// Bitstreams, and at most one .cl file, whose headers go in with it
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The bundle to write; NAME.fpgart is found by the name NAME
    #[arg(short, long, value_name = "BUNDLE")]
    output: PathBuf,
    #[command(flatten)]
    source: SourceFlags,
}

impl Pack {
    pub fn run(self) -> Result<()> {
        let packer = self.files.iter().fold(Packer::new(), Packer::file);
        let packer = self.source.include.iter().fold(packer, Packer::include);
        let packer =
            self.source.defines().fold(packer, |packer, (name, value)| packer.define(name, value));
        Ok(packer.write(output_path(&self.output))?)
    }
}

/// Take the files out of a bundle, and print their paths
#[derive(clap::Args)]
pub struct Unpack {
    /// The bundle
    bundle: PathBuf,
    /// Where the files go
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
}

impl Unpack {
    pub fn run(self) -> Result<()> {
        let mut output = Output::shared()?;
        bitstream::unpack(seekable(&self.bundle)?, &self.output)?
            .iter()
            .try_for_each(|path| output.line(path.to_string_lossy()))
    }
}
