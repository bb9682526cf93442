//! Reads dumps and traces into one description of a run.

mod counter_map;
mod figures;
mod model;
mod mon;
mod sources;
pub(super) mod spans;
mod text;
mod trace;
mod xrt;

use std::path::{Path, PathBuf};

use fpgart_base::sysfs::entries;
use fpgart_bitstream::Bitstream;
pub use model::{
    Access, Bottleneck, ChannelSet, KernelProfile, Profile, Table, Times, TransferProfile,
};

use self::counter_map::CounterMap;
pub(super) use self::text::start_of;
use super::ProfileError;

/// What to do about a damaged row. A last row that is cut short is always left out, with a note.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BadRows {
    /// Give [`ProfileError::Malformed`].
    #[default]
    Refuse,
    /// Leave it out, with a note.
    Skip,
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    IntelDump,
    XrtSummary,
    XrtTrace,
    XrtIndex,
    Trace,
    Source,
    SourcePackage,
    Design,
}

/// By content, and by name where the content has no mark.
fn recognise(path: &Path) -> Result<Content, ProfileError> {
    let start = text::start_of(path)?;
    let (start, extension) = (start.trim_start(), fpgart_base::paths::ending(path));
    let is_any = |extensions: &[&str]| extensions.contains(&&*extension);
    let is_design = ["\x7fELF", "xclbin", "PK\x03\x04", "version https://git-lfs"];
    Ok(match start {
        _ if extension == "source" => Content::SourcePackage,
        _ if is_design.iter().any(|magic| start.starts_with(magic)) => Content::Design,
        _ if is_any(&["aocx", "aocr", "aoco", "xclbin", "fpgart"]) => Content::Design,
        _ if is_any(&["cl", "h", "hpp", "cpp", "inc"]) => Content::Source,
        _ if start.starts_with('{') && start.contains("schema_version") => Content::XrtIndex,
        _ if start.starts_with(['[', '{']) => Content::Trace,
        _ if start.starts_with("HEADER") => Content::XrtTrace,
        _ if xrt::starts_like_summary(start) => Content::XrtSummary,
        _ if extension == "mon" || mon::starts_like_dump(start) => Content::IntelDump,
        _ => {
            let why = format!(
                "it is no profile.mon, XRT summary, trace or aocx: line 1 starts with {:.24?}",
                start.lines().next().unwrap_or_default()
            );
            return Err(ProfileError::Unusable { path: path.into(), why });
        }
    })
}

/// A folder stands for the dumps and traces in it, and XRT's index for the files that it lists.
fn expand(path: &Path) -> Result<Vec<(PathBuf, Content)>, ProfileError> {
    let inside = if path.is_dir() {
        entries(path, "")
    } else {
        match recognise(path)? {
            Content::XrtIndex => xrt::listed_files(path)?,
            content => return Ok(vec![(path.into(), content)]),
        }
    };
    let dump = |path: PathBuf| match recognise(&path).ok()? {
        Content::Trace if trace::starts_like_trace(&path) => Some((path, Content::Trace)),
        Content::IntelDump
            if fpgart_base::paths::ending(&path) == "mon" && path.metadata().ok()?.len() > 0 =>
        {
            Some((path, Content::IntelDump))
        }
        content @ (Content::XrtSummary | Content::XrtTrace) => Some((path, content)),
        _ => None,
    };
    Ok(inside.into_iter().filter_map(dump).collect())
}

impl Profile {
    /// Reads any mix of Intel's `profile.mon`, XRT's summary and traces, fpgart's traces, and
    /// folders of these. An `.aocx` among them maps Intel's counters to source lines.
    ///
    /// ```no_run
    /// # mod fpgart { pub use fpgart_report as profile; }
    /// use fpgart::profile::{BadRows, Profile};
    ///
    /// let profile = Profile::read(["profile.mon", "design.aocx"], BadRows::Refuse)?;
    /// for bottleneck in &profile.bottlenecks {
    ///     println!("{}: {:.0}% stalled", bottleneck.place, bottleneck.stall_percent);
    /// }
    /// # Ok::<(), fpgart::profile::ProfileError>(())
    /// ```
    pub fn read(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        bad_rows: BadRows,
    ) -> Result<Self, ProfileError> {
        let mut files: Vec<(PathBuf, Content)> = Vec::new();
        for path in paths {
            files.extend(expand(path.as_ref())?);
        }
        let mut seen = std::collections::HashSet::new();
        files.retain(|(path, _)| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
        let of = |wanted| files.iter().filter(move |file| file.1 == wanted).map(|file| &*file.0);
        let designs: Vec<Bitstream> =
            of(Content::Design).map(Bitstream::open).collect::<Result<_, _>>()?;
        let builds = || designs.iter().flat_map(|file| [file].into_iter().chain(file.entries()));
        let is_build = |file: &&Bitstream| file.entries().is_empty();
        let maps: Vec<_> =
            builds().filter(is_build).map(CounterMap::of).collect::<Result<_, _>>()?;

        let mut profile = Self::default();
        let mut traces = trace::Traces::default();
        let has_summary = of(Content::XrtSummary).next().is_some();
        for (path, content) in &files {
            match content {
                Content::IntelDump => mon::read(path, &maps, bad_rows, &mut profile)?,
                Content::XrtSummary => xrt::read_summary(path, bad_rows, &mut profile)?,
                Content::XrtTrace => xrt::read_trace(path, bad_rows, has_summary, &mut profile)?,
                Content::Trace => traces.read(path, &mut profile)?,
                _ => continue,
            }
            profile.files.push(path.display().to_string());
        }
        if profile.files.is_empty() {
            return Err(ProfileError::NoDump);
        }
        traces.finish(&mut profile);
        sources::attach(&mut profile, builds(), of(Content::SourcePackage), of(Content::Source));
        figures::rank(&mut profile);
        Ok(profile)
    }
}
