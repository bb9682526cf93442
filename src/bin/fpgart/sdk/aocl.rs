//! The stand-in for `aocl`.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use fpgart::bitstream::Bitstream;

use super::intel::{BOARD, HEADERS, LIBRARIES, RELEASE, ROOTS};
use super::intel_files::{pack_component, pack_library};
use crate::output::Output;

/// fpgart's stand-in for aocl
#[derive(Parser)]
#[command(name = "aocl")]
enum Aocl {
    /// Print the flags with which a host is compiled
    #[command(alias = "cflags")]
    CompileConfig(Processor),
    /// Print the flags with which a host is linked
    #[command(alias = "linkflags")]
    LinkConfig(Processor),
    /// Print those of them that name folders
    Ldflags(Processor),
    /// Print those of them that name libraries
    Ldlibs(Processor),
    /// Print the release that this passes for
    Version,
    /// Name the one device
    #[command(alias = "diagnose")]
    ListDevices { device: Option<String> },
    /// Only read the file: a design is loaded by its host
    Program { device: String, file: PathBuf },
    /// Do nothing: the fallback takes a design for any board
    Initialize { device: String, board: Option<String> },
    /// Make libraries, of which the fallback uses the C models
    #[command(subcommand)]
    Library(Library),
}

#[derive(clap::Args)]
struct Processor {
    /// Has no effect: hosts are built for this machine
    #[arg(long)]
    arm: bool,
    /// Has no effect
    #[arg(long)]
    arm_cross_compiler: Option<OsString>,
}

#[derive(Subcommand)]
enum Library {
    /// Pack the C models that a specification of RTL functions names
    HdlCompPkg {
        specification: PathBuf,
        #[arg(short)]
        output: Option<PathBuf>,
    },
    /// Make a library of .aoco files
    Create {
        #[arg(required = true)]
        objects: Vec<PathBuf>,
        #[arg(long, required_unless_present = "output")]
        name: Option<String>,
        #[arg(short)]
        output: Option<PathBuf>,
        /// Has no effect
        #[arg(long, alias = "version")]
        vendor: Vec<String>,
    },
}

/// Intel's own runtime is linked only if a host calls one of its extensions by name.
const LINKED: &str = "-lOpenCL -Wl,--push-state,--as-needed -lalteracl -Wl,--pop-state";

pub fn run(line: Vec<OsString>) -> Result<()> {
    // Its long options have one dash.
    let respelt = |word: OsString| match word.to_str() {
        Some(option @ ("-name" | "-vendor" | "-version")) => format!("-{option}").into(),
        _ => word,
    };
    let folder = |flag, inner| {
        let root = env::var_os(ROOTS[0]).with_context(|| format!("{} is not set", ROOTS[0]))?;
        // CMake files take all up to the next space for the folder, even a line break.
        anyhow::Ok(format!("{flag}{} ", Path::new(&root).join(inner).display()))
    };
    let answer = match Aocl::parse_from(line.into_iter().map(respelt)) {
        Aocl::CompileConfig(_) => folder("-I", HEADERS)?,
        Aocl::LinkConfig(_) => format!("{}{LINKED}", folder("-L", LIBRARIES)?),
        Aocl::Ldflags(_) => folder("-L", LIBRARIES)?,
        Aocl::Ldlibs(_) => LINKED.into(),
        Aocl::Version => format!("aocl {RELEASE}.0 (fpgart's stand-in)"),
        Aocl::ListDevices { .. } => format!("acl0  {BOARD}: fpgart on the CPU"),
        Aocl::Program { file, .. } => {
            format!("{} is left for its host to load", Bitstream::open(file)?.origin())
        }
        Aocl::Initialize { .. } => "the fallback takes a design for any board".into(),
        Aocl::Library(Library::HdlCompPkg { specification, output }) => {
            return pack_component(&specification, &[], output.as_deref());
        }
        Aocl::Library(Library::Create { objects, name, output, .. }) => {
            let named = format!("{}.aoclib", name.unwrap_or_default());
            return pack_library(&objects, &output.unwrap_or(named.into()));
        }
    };
    Output::shared()?.bytes(answer.as_bytes())
}
