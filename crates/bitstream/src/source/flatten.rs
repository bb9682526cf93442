//! Gathers a source's macros and headers, so that no path or macro has to survive a driver's own
//! splitting of its options.
//!
//! Every header that a directive names is copied once into a temporary folder, whatever branch
//! the directive is in, and the directive is pointed at the copy. Which of them are read, and how
//! often, is left to the compiler's preprocessor. `#line` keeps its messages on the user's files.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::lexer::{Kind, Lexer};
use super::{BuildOptions, MAX_SOURCE_BYTES, Source, SourceError};

/// A source as the compiler gets it.
#[derive(Debug, Default)]
pub struct TranslationUnit {
    /// It names the copies of its headers, which last as long as this does.
    pub text: String,
    /// The macros, and each file's name and text. It is the same whenever they are.
    pub contents: String,
    copies: Copies,
    /// The source's path, then each header's and each model's.
    pub files: Vec<PathBuf>,
    /// How many of those, from the first on, are not on disk.
    pub packed_files: usize,
    /// Whether only the compiler can tell which headers it reads.
    pub has_computed_includes: bool,
    /// Where those headers are looked up.
    pub include_dirs: Vec<PathBuf>,
    /// The quoted headers that were not found, whose branches may be skipped.
    pub unfound: Vec<String>,
    /// Whether a directive is left with which the compiler could read a file.
    pub has_open_includes: bool,
    /// A header that was found by its full path.
    pub absolute_include: Option<String>,
}

impl TranslationUnit {
    /// Without the names of those that come from a bundle or a bitstream.
    pub fn files_on_disk(&self) -> Vec<PathBuf> {
        self.files[self.packed_files..].into()
    }

    /// `None` if the compiler may read a file that they lack.
    pub fn whole_contents(&self) -> Option<&str> {
        (!self.has_computed_includes && !self.has_open_includes).then_some(&self.contents)
    }

    /// The options that are left for the driver.
    pub fn flags(&self, options: &BuildOptions) -> String {
        let folders = self.include_dirs.iter().filter(|_| self.has_computed_includes);
        let folders = folders.map(|folder| match folder.display().to_string() {
            path if path.contains(' ') => format!("-I \"{path}\""),
            path => format!("-I {path}"),
        });
        let flags =
            ["-cl-kernel-arg-info".to_owned()].into_iter().chain(options.flags.iter().cloned());
        flags.chain(folders).collect::<Vec<_>>().join(" ")
    }
}

impl Source {
    pub fn flatten(&self, options: &BuildOptions) -> Result<TranslationUnit, SourceError> {
        let mut unit =
            TranslationUnit { files: vec![self.path.clone()], ..TranslationUnit::default() };
        for (name, value) in self.options.defines.iter().chain(&options.defines) {
            let identifier = name.split('(').next().unwrap_or_default();
            let is_identifier = !identifier.is_empty()
                && identifier.chars().all(|c| c.is_alphanumeric() || c == '_');
            if !is_identifier
                || [name, value]
                    .iter()
                    .any(|text| text.contains(['\n', '\r']) || text.ends_with('\\'))
            {
                let why = "a macro needs an identifier for its name, and a value on one line";
                return Err(SourceError::Option { option: format!("-D{name}={value}"), why });
            }
            unit.text += &format!("#undef {identifier}\n#define {name} {value}\n");
        }
        unit.include_dirs
            .extend(options.include_dirs.iter().chain(&self.options.include_dirs).cloned());
        // Intel's compiler also looks beside the source and in the working directory.
        unit.include_dirs
            .extend([self.path.parent().unwrap_or(Path::new("")).join("."), ".".into()]);
        unit.contents += &unit.text;
        let mut gatherer = Gatherer { source: self, unit, headers: Vec::new() };
        let text = gatherer.redirect(&self.path, &self.text, None)?;
        gatherer.unit.text += &text;
        gatherer.copy_headers(0)?;
        if self.packed_headers.is_some() {
            gatherer.unit.packed_files = gatherer.unit.files.len();
        }
        for path in &options.models {
            let (text, copied) =
                (super::read_text(path).map_err(unreadable(path))?, gatherer.headers.len());
            let text = gatherer.redirect(path, &text, None)?;
            gatherer.unit.text += &text;
            gatherer.unit.files.push(path.clone());
            gatherer.copy_headers(copied)?;
        }
        Ok(gatherer.unit)
    }
}

fn unreadable(path: &Path) -> impl FnOnce(std::io::Error) -> SourceError {
    |cause| SourceError::Header { path: path.into(), cause }
}

/// A private folder with the files `0`, `1` and so on. `TempDir` would take a deployed host past
/// its limit on size.
#[derive(Debug, Default)]
struct Copies {
    folder: Option<PathBuf>,
    count: usize,
}

impl Copies {
    fn path(&mut self, number: usize) -> Result<PathBuf, SourceError> {
        self.count = self.count.max(number + 1);
        let folder = self.folder.take().map_or_else(private_folder, Ok)?;
        Ok(self.folder.insert(folder).join(number.to_string()))
    }
}

/// It never takes a folder that is there already, so its name need not be secret. The clock is in
/// it because some drivers find an earlier build by the main text alone, which names the folder.
fn private_folder() -> Result<PathBuf, SourceError> {
    let mut attempt = UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
    loop {
        let folder = std::env::temp_dir().join(format!("fpgart-{}-{attempt}", std::process::id()));
        match DirBuilder::new().mode(0o700).create(&folder) {
            Ok(()) => return Ok(folder),
            Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => attempt += 1,
            Err(cause) => return Err(SourceError::Copy { cause }),
        }
    }
}

impl Drop for Copies {
    fn drop(&mut self) {
        if let Some(folder) = &self.folder {
            (0..self.count)
                .for_each(|number| drop(fs::remove_file(folder.join(number.to_string()))));
            let _ = fs::remove_dir(folder);
        }
    }
}

struct Header {
    /// The path that tells it from others.
    identity: PathBuf,
    path: PathBuf,
    text: String,
    /// Where an `#include_next` in it starts to look, among the include folders.
    next_folder: Option<usize>,
}

struct Gatherer<'a> {
    source: &'a Source,
    unit: TranslationUnit,
    /// Each has the copy with its index.
    headers: Vec<Header>,
}

impl Gatherer<'_> {
    /// Writes the copies from index `first` on, and those of the headers that they name.
    fn copy_headers(&mut self, first: usize) -> Result<(), SourceError> {
        let mut number = first;
        while let Some(header) = self.headers.get_mut(number) {
            let (path, text) = (header.path.clone(), std::mem::take(&mut header.text));
            let next_folder = header.next_folder;
            let text = self.redirect(&path, &text, next_folder)?;
            fs::write(self.unit.copies.path(number)?, text)
                .map_err(|cause| SourceError::Copy { cause })?;
            number += 1;
        }
        Ok(())
    }

    /// A file's text, with its own name at the top and its includes pointed at the copies.
    fn redirect(
        &mut self,
        path: &Path,
        text: &str,
        next_folder: Option<usize>,
    ) -> Result<String, SourceError> {
        if self.unit.contents.len() + text.len() > MAX_SOURCE_BYTES {
            let limit = format!("{MAX_SOURCE_BYTES} bytes of source with its headers");
            return Err(SourceError::PastLimit { path: path.into(), limit });
        }
        // A compiler skips a NUL, but a driver would take it for the end of the source.
        let text = &text.replace('\0', " ");
        let name = path.display().to_string().replace('\\', "\\\\").replace('"', "\\\"");
        let mut result = format!("#line 1 \"{}\"\n", name.replace(['\n', '\r'], " "));
        self.unit.contents += &format!("{result}{text}\n\n");
        let mut copied = 0;
        for directive in Lexer::new(text).filter(|token| token.kind == Kind::Directive) {
            let (mut words, mut is_first) = (directive.words(), true);
            while let Some(word) = words.next() {
                let is_name = std::mem::take(&mut is_first);
                let operand = match word.text {
                    "include" | "include_next" if is_name => words.next(),
                    "__has_include" | "__has_include_next" => {
                        words.next().filter(|open| open.text == "(").and_then(|_| words.next())
                    }
                    "import" | "embed" if is_name => {
                        self.unit.has_open_includes = true;
                        None
                    }
                    _ => None,
                };
                let Some(operand) = operand else { continue };
                let from = word.text.ends_with("_next").then_some(next_folder.unwrap_or(0));
                let written = &directive.text[operand.offset..];
                if let Some((number, length)) = self.find(path, written, from, is_name)? {
                    result += &text[copied..directive.offset + word.offset];
                    result += word.text.strip_suffix("_next").unwrap_or(word.text);
                    result += &directive.text[word.end()..operand.offset];
                    result += &format!("\"{}\"", self.unit.copies.path(number)?.display());
                    copied = directive.offset + operand.offset + length;
                }
            }
        }
        // Two breaks, since a backslash at the end of the file swallows one.
        Ok(result + &text[copied..] + "\n\n")
    }

    /// The index of the header whose name starts `operand`, and the length of that name as written.
    /// One that is not found is left to the compiler, as its branch may be skipped.
    fn find(
        &mut self,
        from: &Path,
        operand: &str,
        first_folder: Option<usize>,
        is_include: bool,
    ) -> Result<Option<(usize, usize)>, SourceError> {
        let (name, beside) = match (operand.strip_prefix('"'), operand.strip_prefix('<')) {
            (Some(quoted), _) => (quoted.split_once('"'), from.parent()),
            (_, Some(bracketed)) => (bracketed.split_once('>'), None),
            _ => (None, None),
        };
        let Some((written, _)) = name else {
            // The compiler would look beside the copy, and not beside the file.
            let folder = from.parent().unwrap_or(Path::new("")).join(".");
            if !self.unit.include_dirs.iter().any(|known| known.as_os_str() == folder.as_os_str()) {
                self.unit.include_dirs.push(folder);
            }
            self.unit.has_computed_includes = true;
            return Ok(None);
        };
        let name = written.replace('\\', "/");
        let listed = (1..).zip(&self.unit.include_dirs).skip(first_folder.unwrap_or(0));
        let listed = listed.map(|(next, folder)| (Some(next), folder.join(&name)));
        let first =
            beside.filter(|_| first_folder.is_none()).map(|folder| (None, folder.join(&name)));
        for (next_folder, path) in first.into_iter().chain(listed) {
            let Some((identity, text)) = self.source.header(&path)? else { continue };
            let known = self.headers.iter().position(|known| known.identity == identity);
            if first_folder.is_some() && known.is_some_and(|known| self.headers[known].path == from)
            {
                continue;
            }
            let number = known.unwrap_or(self.headers.len());
            if known.is_none() {
                self.unit.files.push(path.clone());
                let path = path.components().collect();
                self.headers.push(Header { identity, path, text, next_folder });
            }
            self.unit.contents += &format!("// {number}\n");
            if Path::new(&name).is_absolute() {
                self.unit.absolute_include = Some(name);
            }
            return Ok(Some((number, written.len() + 2)));
        }
        // The fallback has that header of Intel's built in.
        self.unit.has_open_includes |= name != "ihc_apint.h";
        if beside.is_some() && is_include {
            self.unit.unfound.push(name);
        }
        Ok(None)
    }
}
