//! From a design's name to the file that a device should get.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use fpgart_base::{order, paths};

use super::{Bitstream, Board, Misfit, ReadError, Vendor, Verdict, bundle};
use crate::resolution::{Attempt, EXPLICIT_ENDINGS, Reason, Resolution, ResolveError};
use crate::source::{BuildOptions, CPP_ENDINGS, is_source};

const XRT_VARIABLE: &str = "ANYDSL_XRT_BITSTREAM";
const SEARCH_PATH_VARIABLE: &str = "FPGART_PATH";

/// Finds the file for a design's name. The order is in `docs/finding-designs.md`.
#[derive(Clone, Debug)]
pub struct Resolver {
    search_path: Vec<PathBuf>,
    executable: Option<PathBuf>,
    #[doc(hidden)]
    pub prefers_executable: bool,
}

impl Default for Resolver {
    fn default() -> Self {
        Self::new()
    }
}

/// A file name that is looked up in every folder.
enum Candidate {
    File(PathBuf),
    /// `STEM.*.ENDING`, for any of the endings.
    Variants(PathBuf, &'static [&'static str]),
    /// A file of any name that turns out to be a container.
    Container(PathBuf),
}

impl Resolver {
    /// A resolver for the running executable.
    pub fn new() -> Self {
        Self {
            search_path: Vec::new(),
            executable: env::current_exe().ok(),
            prefers_executable: false,
        }
    }

    /// Adds a folder to search before those in `FPGART_PATH`.
    pub fn search_in(mut self, folder: impl Into<PathBuf>) -> Self {
        self.search_path.push(folder.into());
        self
    }

    /// Resolves as another executable would.
    pub fn executable(mut self, path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        self.executable = path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        self
    }

    /// Finds the file that `board` should get for `name`.
    pub fn resolve(
        &self,
        name: impl AsRef<Path>,
        board: &Board,
    ) -> Result<Resolution, ResolveError> {
        self.resolve_to_build(name.as_ref(), board, &BuildOptions::default())
    }

    /// The same for a host that gives build options.
    #[doc(hidden)]
    pub fn resolve_to_build(
        &self,
        name: &Path,
        board: &Board,
        options: &BuildOptions,
    ) -> Result<Resolution, ResolveError> {
        let mut search = Search { board, tried: Vec::new(), stopped: false };
        match self
            .search(name, &mut search)
            .and_then(|it| self.renew(name, it, options, &mut search))
        {
            Some(found) => Ok(Resolution { tried: search.tried, ..found }),
            None => {
                let Search { tried, stopped, .. } = search;
                Err(ResolveError { name: name.into(), device: board.to_string(), tried, stopped })
            }
        }
    }

    /// The source that a name stands for, also where the device cannot build it.
    #[doc(hidden)]
    pub fn source_of(&self, name: &Path) -> Option<PathBuf> {
        let places =
            self.folders(name).into_iter().map(|folder| place(&folder, &source_name(name)));
        places.filter(|_| !is_explicit(name)).find(|path| path.is_file())
    }

    /// An emulator looks for a build first, but must not run one in place of what the user means.
    fn renew(
        &self,
        name: &Path,
        found: Resolution,
        options: &BuildOptions,
        search: &mut Search<'_>,
    ) -> Option<Resolution> {
        let source = search.board.has_compiler.then(|| self.source_of(name)).flatten();
        let Some(source) = source.filter(|source| *source != found.path) else {
            return Some(found);
        };
        let newer = || {
            let changed = found.bitstream.changed_sources().pop();
            changed
                .or_else(|| found.bitstream.newer_file_of(&Bitstream::open(&source).ok()?, options))
        };
        let why = if is_source(name) {
            format!("{} is named", name.display())
        } else if !options.is_empty() {
            "there are build options".into()
        } else if let Some(newer) = newer() {
            format!("{} is newer", newer.display())
        } else {
            return Some(found);
        };
        search.pass_over(found.path.display().to_string(), Reason::Superseded(why));
        search.only(&source, source.display().to_string())
    }

    fn search(&self, name: &Path, search: &mut Search<'_>) -> Option<Resolution> {
        if is_explicit(name) {
            return search.only(name, name.display().to_string());
        }
        if search.board.vendor == Vendor::Xilinx {
            match env::var_os(XRT_VARIABLE) {
                Some(path) => {
                    return search
                        .only(path.as_ref(), format!("{XRT_VARIABLE}={}", path.display()));
                }
                None => search.pass_over(XRT_VARIABLE.into(), Reason::NotSet),
            }
        }
        for candidate in self.candidates(name, search.board) {
            let (Candidate::File(file) | Candidate::Variants(file, _) | Candidate::Container(file)) =
                &candidate;
            for folder in self.folders(file) {
                let path = place(&folder, file);
                let found = match candidate {
                    Candidate::File(_) => search.file(&path),
                    Candidate::Variants(_, endings) => search.variants(&path, endings),
                    Candidate::Container(_) => search.container(&path),
                };
                if found.is_some() || search.stopped {
                    return found;
                }
            }
        }
        let folders = self.folders(name);
        let places = |ending| {
            folders.iter().map(move |folder| place(folder, &with_ending(&stem(name), ending)))
        };
        if search.board.vendor == Vendor::Fallback {
            let is_own = |path: &PathBuf| {
                Bitstream::open(path).is_ok_and(|it| it.description().is_for_fallback)
            };
            let mut builds = places("aocx").chain(places("xclbin").filter(is_own));
            if let Some(found) = builds.find_map(|path| search.examine(&path).ok()) {
                return Some(found);
            }
            // These come last, since a file of that name may just as well be a host.
            let mut sources = CPP_ENDINGS.into_iter().filter(|_| !is_source(name)).flat_map(places);
            if let Some(path) = sources.find(|path| path.is_file()) {
                return search.file(&path);
            }
        }
        if name.is_file() && !paths::ending(name).is_empty() && !is_source(name) {
            search.pass_over(name.display().to_string(), Reason::Ending);
        }
        if let Some(source) = self.source_of(name)
            && !search.board.has_compiler
        {
            let reason = Reason::NeedsCompiling(compile_command(&source, search.board));
            search.pass_over(source.display().to_string(), reason);
        }
        None
    }

    /// Where a file is looked up. One that has a folder in its name is in that folder alone.
    fn folders(&self, file: &Path) -> Vec<PathBuf> {
        if file.components().count() > 1 {
            return vec![".".into()];
        }
        let from_variable = env::var_os(SEARCH_PATH_VARIABLE).unwrap_or_default();
        let homes = [Some(Path::new(".")), self.executable.as_deref().and_then(Path::parent)];
        let homes = || homes.into_iter().flatten();
        let mut folders = self.search_path.clone();
        folders.extend(env::split_paths(&from_variable).filter(|folder| folder != Path::new("")));
        folders.extend(homes().map(Path::to_owned));
        folders.extend(homes().map(|home| home.join("bitstreams")));
        let mut seen = std::collections::HashSet::new();
        folders.retain(|folder| seen.insert(std::path::absolute(folder).unwrap_or_default()));
        folders
    }

    fn candidates(&self, name: &Path, board: &Board) -> Vec<Candidate> {
        let stem = stem(name);
        let file = |ending| match ending {
            "cl" => Candidate::File(source_name(name)),
            _ => Candidate::File(with_ending(&stem, ending)),
        };
        let mut candidates = Vec::new();
        let endings: &[&str] = match board.vendor {
            Vendor::Xilinx => &["xclbin", "awsxclbin"],
            Vendor::Intel => &["aocx"],
            Vendor::Fallback | Vendor::Other => &["cl", "spv", "bin"],
        };
        let is_fpga = matches!(board.vendor, Vendor::Xilinx | Vendor::Intel);
        let preferred = self.executable.iter().filter(|_| is_fpga && self.prefers_executable);
        candidates.extend(preferred.map(|path| Candidate::File(with_ending(path, endings[0]))));
        candidates.extend(endings.iter().map(|ending| file(ending)));
        if is_fpga {
            candidates.push(Candidate::Variants(stem.clone(), endings));
        }
        candidates.extend([file(bundle::EXTENSION), Candidate::Container(name.into())]);
        let executable = self.executable.as_deref().and_then(Path::file_name);
        if let Some(executable) = executable.filter(|executable| is_fpga && *executable != stem) {
            candidates.push(Candidate::File(with_ending(executable.as_ref(), endings[0])));
        }
        if is_fpga && board.has_compiler {
            candidates.push(file("cl"));
        }
        // A bundle can be shipped under the name that a board's host expects.
        let foreign = ["xclbin", "aocx"].into_iter().filter(|ending| !endings.contains(ending));
        candidates.extend(foreign.map(|ending| Candidate::Container(with_ending(&stem, ending))));
        candidates
    }
}

struct Search<'a> {
    board: &'a Board,
    tried: Vec<Attempt>,
    stopped: bool,
}

impl Search<'_> {
    fn pass_over(&mut self, place: String, reason: Reason) {
        self.tried.push(Attempt { place, reason });
    }

    fn examine(&self, path: &Path) -> Result<Resolution, Reason> {
        let file = Bitstream::open(path).map_err(|error| match error {
            ReadError::Io { .. } if path.symlink_metadata().is_err_and(is_absent) => {
                Reason::Missing
            }
            error => Reason::Unreadable(error),
        })?;
        let (bitstream, verdict) = match file.choose(self.board) {
            Ok((bitstream, verdict)) => (bitstream.clone(), verdict),
            Err(misfit) => {
                (file.stand_in(self.board).ok_or(Reason::Misfit(misfit))?, Verdict::default())
            }
        };
        Ok(Resolution {
            path: bitstream.path().unwrap_or(path).into(),
            bitstream,
            verdict,
            tried: Vec::new(),
        })
    }

    /// A file that the user named: nothing else will do.
    fn only(&mut self, path: &Path, place: String) -> Option<Resolution> {
        self.stopped = true;
        self.examine(path).map_err(|reason| self.pass_over(place, reason)).ok()
    }

    fn file(&mut self, path: &Path) -> Option<Resolution> {
        let reason = match self.examine(path) {
            Ok(found) => return Some(found),
            Err(reason) => reason,
        };
        // Going on past a damaged file would run an older build in its place. An emulator
        // may go on past a bitstream, as that was most likely meant for a board.
        let is_spare = self.board.has_compiler && paths::ending(path) == "aocx";
        self.stopped = match &reason {
            Reason::Unreadable(error) if is_spare => {
                log::warn!("{error}");
                false
            }
            Reason::Unreadable(ReadError::Damaged { .. }) | Reason::Misfit(Misfit::Tie(..)) => true,
            Reason::Unreadable(_) => path.is_file() || (path.is_symlink() && !path.exists()),
            _ => false,
        };
        self.pass_over(path.display().to_string(), reason);
        None
    }

    fn container(&mut self, path: &Path) -> Option<Resolution> {
        if Bitstream::starts_like_container(path) { self.file(path) } else { None }
    }

    fn variants(&mut self, stem: &Path, endings: &[&str]) -> Option<Resolution> {
        let prefix = with_ending(stem.file_name()?.as_ref(), "").into_os_string();
        let is_variant = |name: &OsString| {
            let rest = name.as_encoded_bytes().strip_prefix(prefix.as_encoded_bytes());
            rest.is_some_and(|rest| {
                endings
                    .iter()
                    .any(|end| rest.to_ascii_lowercase().ends_with(format!(".{end}").as_bytes()))
            })
        };
        let listing = fs::read_dir(stem.parent()?).into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = listing
            .filter(|entry| is_variant(&entry.file_name()))
            .map(|entry| entry.path())
            .collect();
        order::sort(&mut paths);
        if paths.is_empty() {
            self.pass_over(format!("{}.*.{}", stem.display(), endings[0]), Reason::Missing);
        }
        // The best comes first.
        let mut fitting: Vec<Resolution> = Vec::new();
        for path in paths {
            match self.examine(&path) {
                Ok(found) => {
                    let at = fitting.partition_point(|it| it.verdict.rank >= found.verdict.rank);
                    fitting.insert(at, found);
                }
                Err(reason) => {
                    if let Reason::Unreadable(error) = &reason {
                        log::warn!("{error}");
                    }
                    self.pass_over(path.display().to_string(), reason);
                }
            }
        }
        let (best, others) = fitting.split_first()?;
        self.stopped = others.first().is_some_and(|next| next.verdict.rank == best.verdict.rank);
        for other in others.iter().rev() {
            self.pass_over(other.path.display().to_string(), Reason::Rivalled(best.path.clone()));
        }
        fitting.into_iter().next().filter(|_| !self.stopped)
    }
}

fn is_explicit(name: &Path) -> bool {
    EXPLICIT_ENDINGS.contains(&&*paths::ending(name))
}

fn place(folder: &Path, file: &Path) -> PathBuf {
    paths::in_either_case(folder.join(file).components().collect())
}

/// A source that is named keeps the spelling of its ending.
fn source_name(name: &Path) -> PathBuf {
    if is_source(name) { name.into() } else { with_ending(name, "cl") }
}

fn is_absent(error: std::io::Error) -> bool {
    matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory)
}

/// `foo` for `foo.cl` or `foo.cpp`. Any other dot is part of the name.
fn stem(name: &Path) -> PathBuf {
    if is_source(name) { name.with_extension("") } else { name.into() }
}

fn with_ending(stem: &Path, ending: &str) -> PathBuf {
    let mut name = stem.as_os_str().to_owned();
    name.extend([".", ending].map(OsString::from));
    name.into()
}

fn compile_command(source: &Path, board: &Board) -> String {
    let quoted = |ending| {
        let path = source.with_extension(ending).display().to_string();
        shlex::try_quote(&path).map_or(path.clone(), Into::into)
    };
    match board.name.split(" : ").next().filter(|_| board.vendor == Vendor::Intel) {
        Some(variant) => {
            let variant = if variant.is_empty() { "BOARD" } else { variant };
            format!("run `aoc -board={variant} {} -o {}`", quoted("cl"), quoted("aocx"))
        }
        None => format!("compile and link it into {} with v++", quoted("xclbin")),
    }
}
