//! Finds the text of the source files that the counters point into.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use fpgart_base::text::{decode, read_text};
use fpgart_bitstream::Bitstream;

use super::channels;
use crate::Profile;
use crate::model::base_name;
use crate::run::Run;

/// The compiler's own copy comes first, since a file on disk may have changed since the build.
/// A recorded path is never opened: a bitstream from elsewhere must not pull a file into a page.
pub(in crate::read) fn attach_sources<'a>(
    profile: &mut Profile,
    runs: &mut [Run],
    designs: impl Iterator<Item = &'a Bitstream>,
    (packages, given): (impl Iterator<Item = &'a Path>, impl Iterator<Item = &'a Path>),
) {
    let accesses = runs.iter().flat_map(|run| &run.kernels).flat_map(|kernel| &kernel.accesses);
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
    runs.iter_mut().for_each(|run| name_channels(run, &profile.sources));
}

/// The source's name for a channel comes first, as the compiler's has an array's subscript in it.
fn name_channels(run: &mut Run, sources: &BTreeMap<String, String>) {
    let lines: BTreeMap<&String, Vec<&str>> =
        sources.iter().map(|(path, text)| (path, text.lines().collect())).collect();
    let accesses = run.kernels.iter_mut().flat_map(|kernel| &mut kernel.accesses);
    for access in accesses.filter(|access| access.is_channel()) {
        let line = || lines.get(access.file.as_ref()?)?.get(access.line? as usize - 1);
        let name = line().and_then(|line| channels::in_line(line, access.column, access.writes()));
        access.channel = name.map(String::from).or(access.channel.take());
    }
    sources.values().for_each(|text| channels::add_ends(text, &mut run.channel_ends));
}
