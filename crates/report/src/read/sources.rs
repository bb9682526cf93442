//! Finds the text of the source files that the counters point into.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use fpgart_base::text::{decode, read_text};
use fpgart_bitstream::Bitstream;

use super::Profile;

/// Builds on Windows record their paths with backslashes.
pub(super) fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The compiler's own copy comes first, since a file on disk may have changed since the build.
/// A recorded path is never opened: a bitstream from elsewhere must not pull a file into a page.
pub(super) fn attach<'a>(
    profile: &mut Profile,
    designs: impl Iterator<Item = &'a Bitstream>,
    packages: impl Iterator<Item = &'a Path>,
    given: impl Iterator<Item = &'a Path>,
) {
    let accesses = profile.kernels.iter().flat_map(|kernel| &kernel.accesses);
    let wanted: BTreeSet<&String> = accesses.filter_map(|access| access.file.as_ref()).collect();
    let texts = |files: Vec<(String, &[u8])>| -> Vec<(String, String)> {
        let text = |bytes| decode(bytes).trim_end_matches('\0').to_owned();
        files.into_iter().map(|(path, bytes)| (path, text(bytes))).collect()
    };
    let (mut copies, mut design_paths) = (Vec::new(), Vec::new());
    for design in designs {
        copies.extend(texts(design.embedded_files()));
        design_paths.extend(design.path());
    }
    let beside = design_paths.iter().map(|path| path.with_extension("source"));
    for package in packages.map(PathBuf::from).chain(beside).filter(|path| path.is_file()) {
        copies
            .extend(fs::read(package).iter().flat_map(|bytes| texts(Bitstream::sources_in(bytes))));
    }
    let given: Vec<&Path> = given.collect();
    for path in wanted {
        let name = base_name(path);
        let copy = copies.iter().find(|(known, _)| known == path);
        let copy = copy.or_else(|| copies.iter().find(|(known, _)| base_name(known) == name));
        let on_disk = || {
            let named = given.iter().filter(|file| file.ends_with(name)).map(PathBuf::from);
            let beside = design_paths.iter().map(|design| design.with_file_name(name));
            let is_source = [".cl", ".h"].iter().any(|extension| name.ends_with(extension));
            named.chain(beside.filter(|_| is_source)).find_map(|file| read_text(&file).ok())
        };
        match copy.map(|(_, text)| text.clone()).or_else(on_disk) {
            Some(text) => drop(profile.sources.insert(path.clone(), text)),
            None => profile.notes.push(format!(
                "the text of {name} is neither in the aocx nor beside it; add that file, or the build's .source file"
            )),
        }
    }
}
