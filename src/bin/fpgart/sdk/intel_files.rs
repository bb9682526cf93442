//! Reading and writing the files of Intel's tools.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fpgart::bitstream::{Bitstream, Target};
use fpgart_base::text::read_text;
use fpgart_bitstream::aocx::write::{self, NamedText};

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_source(path: &Path) -> Result<String> {
    read_text(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The OpenCL C in an object or a library.
pub fn sources_in(path: &Path) -> Result<Vec<NamedText>> {
    write::linkable_sources(&read(path)?).with_context(|| format!("cannot use {}", path.display()))
}

/// Writes the `.aoco` for a specification of RTL functions, with its C models and any `others`.
pub fn pack_component(
    specification: &Path,
    others: &[PathBuf],
    output: Option<&Path>,
) -> Result<()> {
    let named = write::model_files(&read_source(specification)?)
        .with_context(|| format!("cannot use {}", specification.display()))?;
    let paths = named.into_iter().map(|name| specification.with_file_name(name));
    let name = |path: &Path| PathBuf::from(path.file_name().unwrap_or_default());
    let model = |path: PathBuf| Ok((name(&path).display().to_string(), read_source(&path)?));
    let models = paths.chain(others.iter().cloned()).map(model).collect::<Result<Vec<_>>>()?;
    if models.is_empty() {
        log::warn!("{} names no C model, and the fallback runs no RTL", specification.display());
    }
    save(output.unwrap_or(&name(specification).with_extension("aoco")), &write::component(&models)?)
}

pub fn pack_library(objects: &[PathBuf], output: &Path) -> Result<()> {
    let checked = |path: &PathBuf| sources_in(path).and_then(|_| read(path));
    save(output, &write::library(&objects.iter().map(checked).collect::<Result<Vec<_>>>()?)?)
}

/// It replaces only what is quick to make again: a stand-in's file, or a build for an emulator.
pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let is_emulators =
        || Bitstream::open(path).is_ok_and(|it| it.description().target == Some(Target::Emulation));
    if path.is_file() && !is_emulators() {
        let earlier = read(path)?;
        let texts = |file| {
            let sources = write::linkable_sources(file).ok().filter(|all| !all.is_empty())?;
            Some(BTreeSet::from_iter(sources.into_iter().map(|(_, text)| text)))
        };
        let is_precious = !earlier.is_empty() && !write::is_own(&earlier);
        if is_precious && texts(&earlier).is_some_and(|models| Some(models) == texts(bytes)) {
            log::warn!(
                "{} is kept, since Intel's tools have built it from the same C models",
                path.display()
            );
            return Ok(());
        }
        ensure!(
            !is_precious,
            "{} may be a hardware build, and is not overwritten; move it away, or build in another folder",
            path.display()
        );
    }
    super::write_output(path, bytes)
}
