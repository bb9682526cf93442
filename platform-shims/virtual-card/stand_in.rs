//! An xclbin for a host that has none, because its user has no Vitis.
//!
//! XRT parses the host's file before any driver sees it. So where that file is a bundle, or where
//! `--source` is given and the file is no xclbin, the host opens one that is written for it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use fpgart::shim::Settings;
use fpgart::{Device, Error, Result};
use fpgart_bitstream::xclbin::write::Contents;
use fpgart_bitstream::{Bitstream, Format, Vendor};
use nix::libc;
use parking_lot::Mutex;

use super::design::{build, flattened};
use super::machine;

/// The file that the host is to get for `path`, if that is another one.
pub(super) fn for_path(path: &Path) -> Option<PathBuf> {
    static WRITTEN: Mutex<BTreeMap<PathBuf, Option<PathBuf>>> = Mutex::new(BTreeMap::new());
    let is_xclbin = |file: &Bitstream| file.description().format == Format::Xclbin;
    if !has_xrt() || Bitstream::open(path).is_ok_and(|file| is_xclbin(&file)) {
        return None;
    }
    let machine = machine()?;
    let (settings, mut written) = (machine.exec.as_ref()?, WRITTEN.lock());
    let file = machine.tree.root.join(format!("{}.xclbin", written.len()));
    let write = || {
        let bytes =
            xclbin_for(path, settings).inspect_err(|error| log::error!("{error}")).ok()??;
        log::info!("an xclbin for the source takes the place of {}", path.display());
        fs::write(&file, bytes).ok().map(|()| file)
    };
    written.entry(path.into()).or_insert_with(write).clone()
}

/// Other programs, such as the compiler that makes the file, must see it as it is.
fn has_xrt() -> bool {
    // SAFETY: this loads nothing, and XRT is never unloaded.
    !unsafe { libc::dlopen(c"libxrt_coreutil.so.2".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }
        .is_null()
}

fn xclbin_for(path: &Path, settings: &Settings) -> Result<Option<Vec<u8>>> {
    let bundle =
        || Bitstream::open(path).ok().filter(|file| file.description().format == Format::Bundle);
    let Some(file) = settings.source.as_ref().map(Bitstream::open).transpose()?.or_else(bundle)
    else {
        return Ok(None);
    };
    let device = Device::open(Vendor::Fallback)?;
    let source = fpgart::shim::for_board(&file, &device.info().board)?;
    let design = build(&device, &source, "", settings)?;
    let text = match source.description().is_cpp {
        true => String::from_utf8_lossy(&design.binary()?).into(),
        false => {
            let (unit, options) = flattened(&source, settings)?;
            let refused = |log| Error::Review { design: source.origin().into(), log };
            fpgart_fallback::preprocessed(&unit, &options.flags).map_err(refused)?
        }
    };
    Ok(Some(Contents::of_source(&design.description().kernels, text).to_bytes()))
}
