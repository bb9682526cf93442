//! What to load, where to look for it, and how to build it.

use std::path::{Path, PathBuf};

use fpgart_bitstream::source::{BuildOptions, CANCEL_FLAG, CHECK_FLAG, OVERREAD_FLAG};
use fpgart_bitstream::{Attempt, Bitstream, Board, Format, Resolver};

use crate::{Error, Result};

#[derive(Clone, Debug)]
enum Origin {
    Name(PathBuf),
    Bytes(&'static [u8]),
    Read(Box<Bitstream>),
}

/// A design to load. A name, a path or the result of `include_bytes!` converts into one.
///
/// With build options, a device that has a compiler builds the source. Any other warns that they
/// have no effect.
///
/// ```
/// use fpgart::DesignSpec;
///
/// let source = "kernel void fill(global int* x) { *x = VALUE; }";
/// let design = fpgart::load(DesignSpec::source(source).define("VALUE", 42))?;
/// let mut x = [0];
/// design.kernel("fill")?.run((&mut x,))?;
/// assert_eq!(x, [42]);
/// # Ok::<(), fpgart::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct DesignSpec {
    origin: Origin,
    resolver: Resolver,
    options: BuildOptions,
    option_lines: Vec<String>,
    pub(super) infers_groups: bool,
    /// Flags that only the fallback takes, and that any other device does without.
    pub(super) lenient_flags: Vec<&'static str>,
}

impl DesignSpec {
    fn with(origin: Origin) -> Self {
        Self {
            origin,
            resolver: Resolver::new(),
            options: BuildOptions::default(),
            option_lines: Vec::new(),
            infers_groups: false,
            lenient_flags: Vec::new(),
        }
    }

    /// A name such as `vadd`, or the path of a bitstream or a bundle.
    pub fn new(name: impl Into<PathBuf>) -> Self {
        Self::with(Origin::Name(name.into()))
    }

    /// OpenCL C.
    pub fn source(text: impl Into<String>) -> Self {
        Bitstream::from_source(text).into()
    }

    /// Adds a folder in which a name is looked up first.
    pub fn search_in(mut self, folder: impl Into<PathBuf>) -> Self {
        self.resolver = self.resolver.search_in(folder);
        self
    }

    /// Takes a bitstream that lies beside the executable, under its name, before one of the
    /// design's name.
    pub fn prefer_executable(mut self) -> Self {
        self.resolver.prefers_executable = true;
        self
    }

    /// Defines a macro, as `-D` does.
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.options.defines.push((name.into(), value.to_string()));
        self
    }

    /// Adds a folder of headers, as `-I` does.
    pub fn include(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.include_dirs.push(folder.into());
        self
    }

    /// Adds a file of OpenCL C that defines functions which the source only declares, such as
    /// those of an RTL library.
    pub fn model(mut self, file: impl Into<PathBuf>) -> Self {
        self.options.models.push(file.into());
        self
    }

    /// Adds options as a command line spells them, such as `-DN=4 -cl-fast-relaxed-math`.
    pub fn options(mut self, line: impl Into<String>) -> Self {
        self.option_lines.push(line.into());
        self
    }

    /// Builds the kernels with the fallback's exact checks, as `FPGART_CHECK=1` does. A launch then
    /// fails if it goes out of bounds, uses a value that was never set, or has a race.
    ///
    /// Such a design loads only on the fallback.
    pub fn check(self) -> Self {
        self.options(CHECK_FLAG)
    }

    /// On the fallback, lets kernels read outside their buffers, as `FPGART_ALLOW_OVERREAD=1` does.
    /// They get junk there, as on a board.
    pub fn allow_overread(mut self) -> Self {
        self.lenient_flags.push(OVERREAD_FLAG);
        self
    }

    /// On the fallback, lets [`Design::cancel`](crate::Design::cancel) stop a kernel in OpenCL C
    /// in any of its loops. Short loops can then take several times as long.
    pub fn cancellable(mut self) -> Self {
        self.lenient_flags.push(CANCEL_FLAG);
        self
    }

    /// For a host that cannot launch [groups](crate::Group): orders kernels by their buffers only
    /// where the source or the xclbin shows that no channel joins them.
    pub fn infer_groups(self) -> Self {
        Self { infers_groups: true, ..self }
    }

    pub(super) fn is_checked(&self) -> bool {
        self.option_lines.iter().any(|line| line == CHECK_FLAG)
    }

    pub(crate) fn build_options(&self) -> Result<BuildOptions> {
        let mut options = self.options.clone();
        self.option_lines.iter().try_for_each(|line| options.parse(line))?;
        Ok(options)
    }

    /// What `board` would be given.
    pub(super) fn choose(&self, board: &Board) -> Result<Bitstream> {
        let options = self.build_options()?;
        let file = self.find(board, &options)?;
        let must_build = board.has_compiler && !options.is_empty() && !takes_options(&file);
        Ok(must_build.then(|| file.own_source()).flatten().unwrap_or(file))
    }

    /// The name or the path that it was given as.
    #[cfg(feature = "bindings")]
    pub(crate) fn name(&self) -> Option<&Path> {
        if let Origin::Name(name) = &self.origin { Some(name) } else { None }
    }

    /// The file that it names, whatever that was built for. Of several, the source comes first.
    #[cfg(feature = "bindings")]
    pub(crate) fn for_any_device(&self) -> Result<Bitstream> {
        use fpgart_bitstream::Vendor;
        let name = match &self.origin {
            Origin::Name(name) => name,
            Origin::Bytes(bytes) => return Ok(Bitstream::from_bytes(*bytes)?),
            Origin::Read(file) => return Ok(Bitstream::clone(file)),
        };
        // A program often has the name of its design, with no ending.
        let is_file = name.extension().is_some() && name.is_file();
        if let Some(path) = is_file.then(|| name.clone()).or_else(|| self.resolver.source_of(name))
        {
            return Ok(Bitstream::open(path)?);
        }
        let resolve = |vendor| self.resolver.resolve(name, &Board::any(vendor));
        let built = [Vendor::Xilinx, Vendor::Intel].into_iter().find_map(|it| resolve(it).ok());
        Ok(built.map_or_else(|| resolve(Vendor::Fallback), Ok)?.bitstream)
    }

    /// Says where the code that is about to run may not be what the user last wrote.
    pub(super) fn warn_of_doubts(&self, file: &Bitstream) -> Result<()> {
        let build = file.original().filter(|_| file.path().is_none()).unwrap_or(file);
        for source in build.changed_sources() {
            log::warn!(
                "{} has changed since {} was built from it",
                source.display(),
                build.origin()
            );
        }
        if takes_options(file) {
            return Ok(());
        }
        let options = self.build_options()?;
        let mut unused = options.clone();
        // Intel's compiler has defined that itself.
        let is_aocx = file.description().format == Format::Aocx;
        unused.defines.retain(|(name, _)| !(is_aocx && name == "INTELFPGA_CL"));
        if !unused.is_empty() {
            log::warn!("{unused} has no effect, since {} is already built", file.origin());
        }
        // A copy of the source is better evidence than a date.
        if file.description().sources.is_empty()
            && let Some(source) = self.named_source().or_else(|| file.source_beside())
            && let Some(newer) = file.newer_file_of(&source, &options)
        {
            log::warn!(
                "{} is newer than {}, which runs as it was built",
                newer.display(),
                file.origin()
            );
        }
        Ok(())
    }

    fn named_source(&self) -> Option<Bitstream> {
        let Origin::Name(name) = &self.origin else { return None };
        Bitstream::open(self.resolver.source_of(name)?).ok()
    }

    fn find(&self, board: &Board, options: &BuildOptions) -> Result<Bitstream> {
        let file = match &self.origin {
            Origin::Name(name) => {
                let found = self.resolver.resolve_to_build(name, board, options)?;
                log::debug!(
                    "{} resolves to {}{}",
                    name.display(),
                    found.bitstream.origin(),
                    Attempt::table(&found.tried)
                );
                return Ok(found.bitstream);
            }
            Origin::Bytes(bytes) => Bitstream::from_bytes(*bytes)?,
            Origin::Read(file) => Bitstream::clone(file),
        };
        for_board(&file, board)
    }
}

fn takes_options(file: &Bitstream) -> bool {
    matches!(file.description().format, Format::Source | Format::Spirv)
}

/// The file itself, its entry that fits, or on the fallback its source.
pub fn for_board(file: &Bitstream, board: &Board) -> Result<Bitstream> {
    match file.choose(board) {
        Ok((chosen, _)) => Ok(chosen.clone()),
        Err(misfit) => file.stand_in(board).ok_or_else(|| Error::Misfit {
            design: file.origin().into(),
            device: board.to_string(),
            misfit: misfit.into(),
        }),
    }
}

macro_rules! from_name {
    ($($type:ty),*) => {$(
        impl From<$type> for DesignSpec {
            fn from(name: $type) -> Self {
                Self::new(name)
            }
        }
    )*};
}

from_name!(&str, String, &String, &Path, PathBuf, &PathBuf);

impl From<Bitstream> for DesignSpec {
    fn from(file: Bitstream) -> Self {
        Self::with(Origin::Read(file.into()))
    }
}

impl From<&'static [u8]> for DesignSpec {
    fn from(bytes: &'static [u8]) -> Self {
        Self::with(Origin::Bytes(bytes))
    }
}

impl<const N: usize> From<&'static [u8; N]> for DesignSpec {
    fn from(bytes: &'static [u8; N]) -> Self {
        bytes.as_slice().into()
    }
}
