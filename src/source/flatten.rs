//! Puts a source's macros and headers into its text.
//!
//! The result is the build cache's key, and no path or macro has to survive a driver's own
//! splitting of its options. `#line` keeps the compiler's messages pointing at the user's files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::lexer::{Kind, Lexer, Token};
use super::{BuildOptions, MAX_SOURCE_BYTES, Source, SourceError};

const DEEPEST_INCLUDE: usize = 200;
const MOST_INCLUDES: usize = 100_000;

/// A source as the compiler gets it.
#[derive(Debug, Default)]
pub(crate) struct Unit {
    pub text: String,
    /// The source's path, then each header's and each model's.
    pub files: Vec<PathBuf>,
    /// How many of those, from the first on, are not on disk.
    pub packed_files: usize,
    /// Whether only the compiler can tell which headers it reads.
    pub has_computed_includes: bool,
    /// Where those headers are looked up.
    pub include_dirs: Vec<PathBuf>,
    /// The quoted headers that were not found, whose branches may be skipped.
    pub unfound: BTreeSet<String>,
    /// Whether a directive is left with which the compiler could read a file.
    pub has_open_includes: bool,
    /// A header that was found by its full path.
    pub absolute_include: Option<String>,
}

impl Unit {
    /// Without the names of those that come from a bundle or a bitstream.
    pub fn files_on_disk(&self) -> Vec<PathBuf> {
        self.files[self.packed_files..].into()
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
    pub fn flatten(&self, options: &BuildOptions) -> Result<Unit, SourceError> {
        let mut unit = Unit { files: vec![self.path.clone()], ..Unit::default() };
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
        let identities = vec![self.path.canonicalize().unwrap_or_default()];
        let mut flattener =
            Flattener { source: self, unit, identities, open: vec![0], includes: 0 };
        flattener.add(&self.path, &self.text, None)?;
        if self.packed_headers.is_some() {
            flattener.unit.packed_files = flattener.unit.files.len();
        }
        for path in &options.models {
            let text = super::read_text(path);
            flattener.add(
                path,
                &text.map_err(|cause| SourceError::Header { path: path.clone(), cause })?,
                None,
            )?;
            flattener.unit.files.push(path.clone());
            flattener.identities.push(path.canonicalize().unwrap_or_default());
        }
        Ok(flattener.unit)
    }
}

struct Header {
    /// In `identities`.
    position: usize,
    path: PathBuf,
    text: String,
    next_folder: Option<usize>,
}

struct Flattener<'a> {
    source: &'a Source,
    unit: Unit,
    /// One for each of `unit.files`.
    identities: Vec<PathBuf>,
    /// The files that are being included, as positions in `identities`.
    open: Vec<usize>,
    includes: usize,
}

impl Flattener<'_> {
    /// `next_folder` is where an `#include_next` in the text starts to look.
    fn add(
        &mut self,
        path: &Path,
        text: &str,
        next_folder: Option<usize>,
    ) -> Result<(), SourceError> {
        self.check_limits(path, text)?;
        let directives = || Lexer::new(text).filter(|token| token.kind == Kind::Directive);
        let is_once =
            |directive: &Token<'_>| directive.words().map(|word| word.text).eq(["pragma", "once"]);
        let has_guard = directives().any(|directive| is_once(&directive));
        if has_guard {
            let guard = format!("FPGART_ONCE_{}", self.open.last().unwrap_or(&0));
            self.unit.text += &format!("#ifndef {guard}\n#define {guard}\n");
        }
        self.mark(1, path);
        let (mut copied, mut line) = (0, 1);
        let mut has_inlined = false;
        for directive in directives() {
            let name = directive.words().next().map_or("", |word| word.text);
            self.unit.has_computed_includes |= directive.text.contains("__has_include");
            let header = match name {
                "include" => self.find(path, &directive, None)?,
                "include_next" => self.find(path, &directive, next_folder)?,
                _ => None,
            };
            // The fallback has that header of Intel's built in.
            self.unit.has_open_includes |= header.is_none()
                && matches!(name, "include" | "include_next" | "import" | "embed")
                && !directive.text.contains("ihc_apint.h");
            // A `#line` in a skipped branch is skipped with it, so it is repeated after the branch.
            let ends_branch = has_inlined && matches!(name, "else" | "elif" | "endif");
            if header.is_none() && !ends_branch && !is_once(&directive) {
                continue;
            }
            self.unit.text +=
                &text[copied..if ends_branch { directive.end() } else { directive.offset }];
            self.unit.text.push('\n');
            if let Some(Header { position, path, text, next_folder }) = header {
                has_inlined = true;
                // A header that includes itself is relying on its guard.
                if !self.open.contains(&position) {
                    self.open.push(position);
                    self.add(&path, &text, next_folder)?;
                    self.open.pop();
                }
            }
            let next_line = (directive.end() + 1).min(text.len());
            line += text[copied..next_line].matches('\n').count();
            copied = next_line;
            self.mark(line, path);
        }
        self.unit.text += &text[copied..];
        // Two breaks, since a backslash at the end of the file swallows one.
        self.unit.text += if has_guard { "\n\n#endif\n" } else { "\n\n" };
        Ok(())
    }

    fn check_limits(&mut self, path: &Path, text: &str) -> Result<(), SourceError> {
        self.includes += 1;
        let limit = if self.unit.text.len() + text.len() > MAX_SOURCE_BYTES {
            format!("{MAX_SOURCE_BYTES} bytes of source with its headers")
        } else if self.open.len() > DEEPEST_INCLUDE {
            format!("{DEEPEST_INCLUDE} nested includes")
        } else if self.includes > MOST_INCLUDES {
            format!("{MOST_INCLUDES} includes")
        } else {
            return Ok(());
        };
        Err(SourceError::PastLimit { path: path.into(), limit })
    }

    fn mark(&mut self, line: usize, path: &Path) {
        let name = path
            .display()
            .to_string()
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace(['\n', '\r'], " ");
        self.unit.text += &format!("#line {line} \"{name}\"\n");
    }

    /// A header that is not found is left to the compiler, as its branch may be skipped.
    fn find(
        &mut self,
        from: &Path,
        include: &Token<'_>,
        first_folder: Option<usize>,
    ) -> Result<Option<Header>, SourceError> {
        let operand = include.words().nth(1).map_or("", |word| &include.text[word.offset..]);
        let (name, beside) = match (operand.strip_prefix('"'), operand.strip_prefix('<')) {
            (Some(quoted), _) => (quoted.split('"').next(), from.parent()),
            (_, Some(bracketed)) => (bracketed.split('>').next(), None),
            _ => (None, None),
        };
        let Some(name) = name.map(|name| name.replace('\\', "/")) else {
            self.unit.has_computed_includes = true;
            return Ok(None);
        };
        let is_next = include.words().next().is_some_and(|word| word.text == "include_next");
        let listed = (1..).zip(&self.unit.include_dirs).skip(first_folder.unwrap_or(0));
        let listed = listed.map(|(next, folder)| (Some(next), folder.join(&name)));
        let first = beside.filter(|_| !is_next).map(|folder| (None, folder.join(&name)));
        for (next_folder, path) in first.into_iter().chain(listed).collect::<Vec<_>>() {
            let Some((identity, text)) = self.source.header(&path)? else { continue };
            let known = self.identities.iter().position(|known| *known == identity);
            if is_next && known == self.open.last().copied() {
                continue;
            }
            let position = known.unwrap_or_else(|| {
                self.identities.push(identity);
                self.unit.files.push(path.clone());
                self.identities.len() - 1
            });
            if Path::new(&name).is_absolute() {
                self.unit.absolute_include = Some(name);
            }
            return Ok(Some(Header {
                position,
                path: path.components().collect(),
                text,
                next_folder,
            }));
        }
        self.unit.unfound.extend(beside.and(Some(name)));
        Ok(None)
    }
}
