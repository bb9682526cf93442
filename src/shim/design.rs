//! Which design a device gets when the host loads a bitstream.

use std::path::PathBuf;
use std::{env, fs};

use fpgart_bitstream::{Bitstream, Board, Format, KEPT_SOURCE_MAGIC};

use super::{Disguise, Settings};
use crate::runtime::{for_board, vendor_macro};
use crate::{Error, Result};

impl Settings {
    /// What is added to the options of each build.
    pub fn build_options(&self) -> String {
        format!("{} {}", vendor_macro(self.disguise.map(Disguise::vendor)), self.options)
    }

    /// What the device gets for the host's binary. The result must not outlive `bytes`.
    pub fn design_for(&self, bytes: &'static [u8], board: &Board) -> Result<Bitstream> {
        let file = file_with(bytes).map_or_else(|| Bitstream::from_bytes(bytes), Ok);
        let is_fallbacks = |file: &Bitstream| {
            file.description().format == Format::Pocl
                || bytes.starts_with(KEPT_SOURCE_MAGIC.as_bytes())
        };
        let may_replace = board.has_compiler && !file.as_ref().is_ok_and(is_fallbacks);
        if let Some(source) = self.source.as_deref().filter(|_| may_replace) {
            log::info!("{} takes the place of the host's binary", source.display());
            let source = Bitstream::open(source)?;
            // C++ does not say what units there are, or how their streams are connected.
            return Ok(
                match file.ok().filter(|it| {
                    source.description().is_cpp && it.description().format == Format::Xclbin
                }) {
                    Some(xclbin) => source.in_place_of(&xclbin),
                    None => source,
                },
            );
        }
        let file = file?;
        for source in file.changed_sources() {
            log::warn!(
                "{} has changed since {} was built from it",
                source.display(),
                file.origin()
            );
        }
        for_board(&file, board)
    }
}

/// The text of an error in finding a design's source.
pub fn explain(error: &Error) -> String {
    match error {
        Error::Misfit { .. } | Error::Read(_) => {
            format!("{error}\n  `fpgart exec --source FILE.cl` names the design")
        }
        _ => error.to_string(),
    }
}

/// The file that the host has read these bytes from, among its arguments and the usual folders.
fn file_with(bytes: &[u8]) -> Option<Bitstream> {
    let homes =
        [Some(".".into()), env::current_exe().ok().and_then(|exe| Some(exe.parent()?.to_owned()))];
    let folders = homes.into_iter().flatten().flat_map(|home: PathBuf| {
        ["", "bin", "xclbin", "bitstreams"].map(|inner| home.join(inner))
    });
    let listed = folders
        .flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten())
        .map(|entry| entry.path());
    let has_size =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() == bytes.len() as u64);
    let candidates = env::args_os().map(PathBuf::from).chain(listed).filter(has_size);
    candidates.filter_map(|path| Bitstream::open(path).ok()).find(|file| file.bytes() == bytes)
}
