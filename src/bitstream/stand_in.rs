//! The source that the fallback runs in place of a vendor's bitstream.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::region::Region;
use super::{Bitstream, Board, Format, Vendor, aocx};
use crate::source::{self, BuildOptions, Source};

impl Bitstream {
    /// On the fallback: the source that is embedded in it, or else the one that lies beside it.
    pub(crate) fn stand_in(&self, board: &Board) -> Option<Self> {
        let format = self.description().format;
        if board.vendor != Vendor::Fallback || !matches!(format, Format::Xclbin | Format::Aocx) {
            return None;
        }
        let source = self.embedded_source().or_else(|| self.source_beside())?;
        log::warn!("the fallback runs {} in place of {}", source.origin(), self.origin());
        Some(source)
    }

    /// The files that no other includes, in order, with the rest as their headers.
    pub(crate) fn embedded_source(&self) -> Option<Self> {
        if self.description().sources.is_empty() {
            return None;
        }
        let decoded = |(path, bytes): (String, &[u8])| {
            let text = source::decode(bytes).trim_end_matches('\0').to_owned();
            (source::normalize(Path::new(&path.replace('\\', "/"))), text)
        };
        let files: Vec<(PathBuf, String)> =
            aocx::embedded_sources(Region::file(self.bytes())).into_iter().map(decoded).collect();
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_included = |path: &Path| {
            let name = name(path);
            let lines = files.iter().flat_map(|(_, text)| text.lines());
            lines.map(str::trim_start).any(|line| {
                line.starts_with('#') && line.contains("include") && line.contains(&name)
            })
        };
        let is_main = |path: &&PathBuf| {
            path.extension().is_some_and(|ending| ending == "cl") && !is_included(path)
        };
        let mains: Vec<&PathBuf> = files.iter().map(|(path, _)| path).filter(is_main).collect();
        let origin = format!("{}, embedded in {}", name(mains.first()?), self.origin());
        let text: String =
            mains.iter().map(|path| format!("#include \"{}\"\n", path.display())).collect();
        let include_dirs =
            files.iter().filter_map(|(path, _)| Some(path.parent()?.into())).collect();
        let options = BuildOptions { include_dirs, ..BuildOptions::default() };
        let headers: BTreeMap<_, _> = files.iter().cloned().collect();
        Some(Self::of_source(
            Source::packed("<embedded>".into(), text.as_bytes(), headers, options),
            text.into(),
            origin,
        ))
    }

    /// `foo.cl` for `foo.aocx` or `foo.u250.xclbin`, or a file with the name of one of its kernels.
    pub(crate) fn source_beside(&self) -> Option<Self> {
        let path = self.path()?;
        let name = path.file_name()?.to_string_lossy();
        let stems = name.rmatch_indices('.').map(|(dot, _)| &name[..dot]);
        let kernels = self
            .description()
            .kernels
            .iter()
            .map(|kernel| &*kernel.name)
            .filter(|name| !name.contains('/'));
        stems
            .chain(kernels)
            .find_map(|stem| Self::open(path.with_file_name(format!("{stem}.cl"))).ok())
    }
}
