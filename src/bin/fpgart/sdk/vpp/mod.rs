//! The stand-in for `v++`, and for SDAccel's `xocc`.

mod compile;
mod link;
mod memories;
mod options;
mod project;
mod sources;
mod tcl;
pub mod vitis_hls;
pub mod vivado;

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use fpgart::bitstream::{Bitstream, Format, Target};
use fpgart_base::paths;

use self::compile::Compiled;
use self::options::Options;
use crate::Usage;

pub fn run(line: Vec<OsString>) -> Result<()> {
    let options = Options::read(line)?;
    let names = Vec::from_iter(options.not_honoured().into_iter().map(|name| format!("--{name}")));
    if !names.is_empty() {
        log::warn!("v++ builds for the fallback, and cannot honour {}", names.join(", "));
    }
    // Makefiles search these, and copy from them.
    for folder in
        ["temp_dir", "log_dir", "report_dir"].into_iter().flat_map(|it| options.values(it))
    {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {folder}"))?;
    }
    if options.compile {
        let compiled = Compiled::of(&options.inputs, &options)?;
        let name =
            options.values("hls.syn.top").last().map_or("a.xo".into(), |top| format!("{top}.xo"));
        let default = options.work_dir.clone().unwrap_or_default().join(name);
        let named = options.values("hls.package.output.file").last().map(Into::into);
        return write(&options.output.clone().or(named).unwrap_or(default), &compiled.to_bytes()?);
    }
    let output = options.output.as_deref().unwrap_or(Path::new("a.xclbin"));
    if options.package {
        let is_design =
            |path: &&std::path::PathBuf| ["xclbin", "xsa"].contains(&&*paths::ending(path));
        let Some(input) = options.inputs.iter().find(is_design) else {
            bail!(Usage("v++ --package needs the xclbin that --link has written".into()));
        };
        let file = Bitstream::open(input)?;
        file.verify()?;
        return write(output, file.bytes());
    }
    ensure!(
        !options.inputs.is_empty(),
        Usage("v++ needs --compile, --link or --package, and its input files".into())
    );
    write(output, &link::link(&options)?)
}

/// A vendor's build may have taken hours, so it is never replaced, unless it is one for emulation.
fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let is_precious = match Bitstream::open(path) {
        Ok(old) if old.description().format == Format::Xclbin => {
            old.description().target != Some(Target::Emulation)
        }
        Ok(old) if old.description().format != Format::Binary => true,
        _ => fs::read(path).is_ok_and(|old| !old.is_empty() && !old.starts_with(compile::MAGIC)),
    };
    ensure!(
        !is_precious,
        "{} was not built for the fallback, and may be a hardware build; v++ will not overwrite it. Move it away, or build in another folder",
        path.display()
    );
    super::write_output(path, bytes)
}
