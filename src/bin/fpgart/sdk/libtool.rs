//! The stand-ins for `fpga_crossgen` and `fpga_libtool`, with which Intel's later releases make libraries.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Parser;
use fpgart_base::paths;

use super::aoc;
use super::intel_files::{pack_component, pack_library};

#[derive(clap::Args)]
struct Common {
    /// The tool that is to use the result
    #[arg(long, value_parser = ["aoc", "ocl"])]
    target: Option<String>,
    /// Has no effect
    #[arg(short)]
    verbose: bool,
}

/// fpgart's stand-in: makes an object of OpenCL C, or of the C models of RTL functions
#[derive(Parser)]
#[command(name = "fpga_crossgen")]
struct Crossgen {
    /// A .cl file, or the XML specification of RTL functions
    input: PathBuf,
    /// A C model of those functions, in OpenCL C
    #[arg(long = "emulation_model")]
    models: Vec<PathBuf>,
    #[arg(short)]
    output: Option<PathBuf>,
    #[arg(short = 'I')]
    include: Vec<OsString>,
    #[arg(short = 'D')]
    define: Vec<OsString>,
    /// Has no effect: the file's ending tells its language
    #[arg(long)]
    source: Option<String>,
    #[command(flatten)]
    common: Common,
}

/// fpgart's stand-in: makes a library of objects
#[derive(Parser)]
#[command(name = "fpga_libtool")]
struct Libtool {
    #[arg(required = true)]
    objects: Vec<PathBuf>,
    /// The library
    #[arg(long)]
    create: PathBuf,
    #[command(flatten)]
    common: Common,
}

pub fn crossgen(line: Vec<OsString>) -> Result<()> {
    let Crossgen { input, models, output, include, define, .. } = Crossgen::parse_from(line);
    let is_other = |path: &&PathBuf| !["cl", "c", "xml"].contains(&&*paths::ending(path));
    if let Some(path) = models.iter().chain([&input]).find(is_other) {
        bail!("cannot use {}: a library for the fallback must be OpenCL C", path.display());
    } else if paths::ending(&input) == "xml" {
        return pack_component(&input, &models, output.as_deref());
    }
    let output = Vec::from_iter(output.map(OsString::from));
    let mut line = vec!["aoc".into(), "-c".into(), input.into()];
    for (flag, values) in [("-I", include), ("-D", define), ("-o", output)] {
        line.extend(values.into_iter().flat_map(|value| [flag.into(), value]));
    }
    aoc::run(line)
}

pub fn libtool(line: Vec<OsString>) -> Result<()> {
    let Libtool { objects, create, .. } = Libtool::parse_from(line);
    pack_library(&objects, &create)
}
