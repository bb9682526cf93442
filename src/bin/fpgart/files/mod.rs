//! The files of one command. Every input and output goes through [`Files`], which sees to it that
//! no output is one of the others, and that data has standard output to itself.
//!
//! A command makes its `Files` before it loads a design, [protects](Files::protect) that design,
//! opens its [buffers](Files::buffer), asks where its [report](Files::report) goes, runs, writes
//! its outputs and calls [`finish`].

mod pipes;
mod signals;
mod transfer;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use fpgart::bitstream::Bitstream;
use fpgart::data::{self, DataType, FileId, Input, Layout};
use fpgart::{Design, DesignSpec};
use pipes::pipe;
pub use pipes::{content_of_pipe, input_path, output_path, seekable};
pub use transfer::{Start, Transfer, bytes_in};

use crate::Usage;
use crate::output::Output;

/// A header that a macro names is in no design's list of files, so these are kept by their names.
const CODE_ENDINGS: [&str; 11] =
    ["cl", "h", "hpp", "c", "cpp", "inc", "xclbin", "awsxclbin", "aocx", "spv", "fpgart"];

/// Larger data moves between a file and a buffer in parts of this size, since the first use of new
/// memory costs several copies.
pub const PART_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Design,
    Input,
    Output,
    /// The output of `x=FILE:FILE`, which is meant to replace an input.
    Update,
}

/// A link is not followed, as it may lead to standard input, which may have been read in part.
fn is_large_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() > PART_BYTES as u64)
}

/// All the elements of a file, and the layout in which to save them again.
#[derive(Clone)]
pub struct Array {
    pub bytes: Rc<Vec<u8>>,
    pub layout: Layout,
}

pub struct Files {
    /// Drivers print to standard error until it is known that no data goes here.
    stdout: Output,
    prints_json: bool,
    has_data_on_stdout: bool,
    named: Vec<(FileId, PathBuf, Role)>,
    /// The pipes that are taken, and what came from those that were read whole.
    pipes: Vec<(FileId, Option<(DataType, Array)>)>,
}

impl Files {
    pub fn new(prints_json: bool) -> Result<Self> {
        let (stdout, named, pipes) = (Output::exclusive()?, Vec::new(), Vec::new());
        Ok(Self { stdout, prints_json, has_data_on_stdout: false, named, pipes })
    }

    fn register(&mut self, path: &Path, role: Role) -> Result<()> {
        let Some(identity) = FileId::of(path) else { return Ok(()) };
        let writes = |role| matches!(role, Role::Output | Role::Update);
        for (_, other, other_role) in self.named.iter().filter(|(known, ..)| *known == identity) {
            let mut both = [(path, role), (other.as_path(), *other_role)];
            both.sort_by_key(|&(_, role)| !writes(role));
            let [(output, first), (victim, second)] =
                both.map(|(path, role)| (path.display(), role));
            match (first, second) {
                (Role::Design | Role::Input, _) | (Role::Update, Role::Input) => {}
                (_, Role::Input) => bail!("the output {output} would overwrite the input {victim}"),
                (_, Role::Design) => {
                    bail!("the output {output} would overwrite {victim}, of the design")
                }
                _ => bail!("the outputs {victim} and {output} go to the same file"),
            }
        }
        self.named.push((identity, path.into(), role));
        Ok(())
    }

    /// Keeps every output off the design's bitstream, source, headers and models.
    pub fn protect(&mut self, design: &Design) -> Result<()> {
        design.files().iter().try_for_each(|path| self.register(path, Role::Design))
    }

    /// Notes an input that the caller reads bit by bit. Returns the path to open.
    pub fn claim<'a>(&mut self, path: &'a Path) -> Result<&'a Path> {
        let path = input_path(path);
        self.register(path, Role::Input)?;
        if let Some(pipe) = pipe(path) {
            let is_free = self.pipes.iter().all(|(taken, _)| *taken != pipe);
            ensure!(is_free, "{} can be read only once, and is named twice", path.display());
            self.pipes.push((pipe, None));
        }
        Ok(path)
    }

    /// Reads all of an input. Several arguments of one type may name the same pipe.
    pub fn read(&mut self, path: &Path, data_type: DataType) -> Result<Array> {
        let pipe = pipe(path);
        let kept = self.pipes.iter().find(|(taken, _)| Some(taken) == pipe.as_ref());
        if let Some((_, Some((kept_type, array)))) = kept
            && *kept_type == data_type
        {
            return Ok(array.clone());
        }
        let mut input = Input::open(self.claim(path)?, data_type.clone())?;
        let array = Array { bytes: input.read_all()?.into(), layout: input.layout() };
        ensure!(!array.bytes.is_empty(), "it holds no data");
        if let Some((_, kept)) = self.pipes.last_mut().filter(|_| pipe.is_some()) {
            *kept = Some((data_type, array.clone()));
        }
        Ok(array)
    }

    /// Checks that an output can be written. What is there stays until [`finish`].
    pub fn create(&mut self, path: &Path, layout: Layout) -> Result<data::Output> {
        self.create_as(path, layout, Role::Output)
    }

    fn create_as(&mut self, path: &Path, layout: Layout, role: Role) -> Result<data::Output> {
        // For this moment, `/dev/stdout` must mean what the user meant by it.
        self.stdout.share()?;
        let path = output_path(path);
        let output =
            self.register(path, role).and_then(|()| Ok(data::Output::create(path, layout)?));
        Output::exclusive()?;
        let output = output?;
        let is_code = |real: PathBuf| {
            let ending = real.extension().unwrap_or_default();
            CODE_ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known))
        };
        ensure!(
            !(output.replaces_a_file() && path.canonicalize().is_ok_and(is_code)),
            "the output {} would overwrite a source or a bitstream",
            path.display()
        );
        self.has_data_on_stdout |= output.is_stdout();
        ensure!(
            !(self.has_data_on_stdout && self.prints_json),
            Usage("standard output cannot take both data and --json".into())
        );
        Ok(output)
    }

    /// What a buffer starts with, and the output for its result if it has one.
    pub fn buffer(
        &mut self,
        transfer: &Transfer<'_>,
        data_type: DataType,
    ) -> Result<(Start, Option<data::Output>)> {
        match *transfer {
            Transfer::Input(path) if is_large_file(input_path(path)) => {
                let (element, input) =
                    (data_type.bytes(), Input::open(self.claim(path)?, data_type)?);
                let count = input.remaining().and_then(|count| usize::try_from(count).ok());
                let size = count.and_then(|count| bytes_in(&[count], element));
                let size = size.context("it is too large")?;
                ensure!(size > 0, "it holds no data");
                Ok((Start::File(Box::new(input), size), None))
            }
            Transfer::Input(path) => Ok((Start::Bytes(self.read(path, data_type)?.bytes), None)),
            Transfer::Output { path, ref shape, .. } => {
                let data_type = transfer.data_type(data_type)?;
                let size = bytes_in(shape, data_type.bytes()).context("the size is too large")?;
                let output = self.create(path, Layout::new(data_type, Some(shape)))?;
                Ok((Start::Zeros(size), Some(output)))
            }
            Transfer::Update { from, to } => {
                let Array { bytes, layout } = self.read(from, data_type)?;
                let is_in_place = FileId::of(input_path(from)) == FileId::of(to);
                let role = if is_in_place { Role::Update } else { Role::Output };
                Ok((Start::Bytes(bytes), Some(self.create_as(to, layout, role)?)))
            }
        }
    }

    /// Where the command's own lines go, once all its outputs are known. Unless standard output is
    /// taken, kernels may print there from now on.
    pub fn report(self) -> Result<Output> {
        if self.has_data_on_stdout {
            // That leads to standard error now.
            return Output::shared();
        } else if !self.prints_json {
            self.stdout.share()?;
        }
        Ok(self.stdout)
    }
}

/// The design that a command line names, which may come through a pipe.
pub fn design_named(name: &Path) -> Result<DesignSpec> {
    Ok(match content_of_pipe(name)? {
        Some(bytes) => Bitstream::from_bytes(bytes)?.into(),
        None => DesignSpec::new(name),
    })
}

/// Fills an output on its own thread.
pub type Filling<'a> = Box<dyn FnOnce() -> Result<data::Output> + Send + 'a>;

/// Fills the outputs side by side, since the reader of several pipes picks the order. Files are
/// replaced only once all are complete.
pub fn finish<'a>(outputs: impl IntoIterator<Item = Filling<'a>>) -> Result<()> {
    let complete = |fill: Filling<'_>| {
        let mut output = fill()?;
        output.complete()?;
        // To drop a pipe is to tell its reader that it has ended.
        anyhow::Ok(Some(output).filter(data::Output::replaces_a_file))
    };
    let completed: Result<Vec<_>> = std::thread::scope(|scope| {
        let threads =
            Vec::from_iter(outputs.into_iter().map(|fill| scope.spawn(|| complete(fill))));
        let join = |thread: std::thread::ScopedJoinHandle<'_, _>| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        threads.into_iter().map(join).collect()
    });
    let mut files = completed?.into_iter().flatten();
    signals::held_during(|| files.try_for_each(data::Output::finish))??;
    Ok(())
}
