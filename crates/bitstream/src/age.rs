//! Whether a build is older than its source.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Bitstream;
use crate::source::BuildOptions;

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

impl Bitstream {
    /// The source files beside this bitstream that differ from the copies embedded in it.
    pub fn changed_sources(&self) -> Vec<PathBuf> {
        let Some(path) = self.path().filter(|_| !self.description().sources.is_empty()) else {
            return Vec::new();
        };
        let changed = |(built_from, content): (String, &[u8])| {
            let beside = path.with_file_name(built_from.rsplit(['/', '\\']).next()?);
            let (now, then) =
                (fpgart_base::text::read_text(&beside).ok()?, fpgart_base::text::decode(content));
            (now.trim_end() != then.trim_end_matches('\0').trim_end()).then_some(beside)
        };
        self.embedded_files().into_iter().filter_map(changed).collect()
    }

    /// Of `source` and its headers, the file that was changed last, if that was after this build.
    #[doc(hidden)]
    pub fn newer_file_of(&self, source: &Self, options: &BuildOptions) -> Option<PathBuf> {
        let built = modified(self.file()?)?;
        let with_headers = source.source().flatten(options).map(|unit| unit.files);
        let files = with_headers.unwrap_or_else(|_| source.files());
        let dated = files.into_iter().filter_map(|path| Some((modified(&path)?, path)));
        dated.max().filter(|(changed, _)| *changed > built).map(|(_, path)| path)
    }
}
