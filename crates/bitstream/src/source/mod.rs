//! OpenCL C as text: options, headers, and what can be told without a compiler.

mod flatten;
mod lexer;
mod work_items;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

pub use flatten::TranslationUnit;
use fpgart_base::paths;
use fpgart_base::text::{MAX_SOURCE_BYTES, decode, read_text};
pub use lexer::{Kind as TokenKind, Lexer, Token};
pub use work_items::functions_that_use_ids;

/// The last is that of AnyDSL's compiler.
pub const CPP_ENDINGS: [&str; 4] = ["cpp", "cc", "cxx", "hls"];

pub fn is_cpp(path: &Path) -> bool {
    CPP_ENDINGS.contains(&&*paths::ending(path))
}

pub fn is_source(path: &Path) -> bool {
    paths::ending(path) == "cl" || is_cpp(path)
}

/// Why a source cannot be prepared for the compiler.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SourceError {
    /// A header or a C model cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    Header {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// The headers cannot be copied to the folder for temporary files.
    #[error("cannot copy the headers for the compiler: {cause}; set TMPDIR to a folder with room")]
    Copy {
        /// The system's reason.
        cause: io::Error,
    },
    /// The source is past the limit on size.
    #[error("{} is past the limit of {limit}", path.display())]
    PastLimit {
        /// The file that crossed it.
        path: PathBuf,
        /// The limit.
        limit: String,
    },
    /// A build option is not well formed.
    #[error("bad build option {option:?}: {why}")]
    Option {
        /// The option.
        option: String,
        /// What is wrong with it.
        why: &'static str,
    },
}

/// Has the fallback build kernels with the exact checks.
pub const CHECK_FLAG: &str = "-fpgart-check";
/// Has it allow reads outside buffers.
pub const OVERREAD_FLAG: &str = "-fpgart-allow-overread";
/// Has it build kernels that can be cancelled in any loop.
pub const CANCEL_FLAG: &str = "-fpgart-cancellable";
/// Has it build kernels for a debugger.
pub const DEBUG_FLAG: &str = "-g";
/// The flags that a variable turns on, each after that variable.
pub const SWITCHES: [(&str, &str); 3] = [
    ("FPGART_CHECK", CHECK_FLAG),
    ("FPGART_ALLOW_OVERREAD", OVERREAD_FLAG),
    ("FPGART_DEBUG", DEBUG_FLAG),
];

/// How a source is built.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BuildOptions {
    pub defines: Vec<(String, String)>,
    pub include_dirs: Vec<PathBuf>,
    /// Files that go after the source, with the C models of its RTL functions.
    pub models: Vec<PathBuf>,
    /// Everything else, for the driver.
    pub flags: Vec<String>,
}

impl BuildOptions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds the macros, folders and models that the fallback takes from the environment. pocl reads
    /// its variable too, but only after the fallback's own preprocessor has decided every `#if`.
    pub fn add_environment(&mut self) {
        let mut extra = Self::default();
        // A line that cannot be split is pocl's to refuse.
        let _ = extra.parse(&std::env::var("POCL_EXTRA_BUILD_FLAGS").unwrap_or_default());
        self.defines.splice(..0, extra.defines);
        self.include_dirs.extend(extra.include_dirs);
        let models = std::env::var_os("FPGART_MODELS").unwrap_or_default();
        self.models.extend(std::env::split_paths(&models).filter(|path| path != Path::new("")));
        self.add_switches();
    }

    /// Adds the fallback's own flags that the environment turns on.
    pub fn add_switches(&mut self) {
        let is_on = |(name, _): &(&str, &str)| {
            std::env::var_os(name).is_some_and(|it| !it.is_empty() && it != "0")
        };
        for (_, flag) in SWITCHES.into_iter().filter(is_on) {
            if !self.flags.iter().any(|given| given == flag) {
                self.flags.push(flag.into());
            }
        }
    }

    /// Adds options as a compiler's command line spells them.
    pub fn parse(&mut self, line: &str) -> Result<(), SourceError> {
        let fault = |why| SourceError::Option { option: line.to_owned(), why };
        let mut words = shlex::split(line).ok_or(fault("a quote is not closed"))?.into_iter();
        while let Some(word) = words.next() {
            let Some((flag @ ("-D" | "-I"), attached)) = word.split_at_checked(2) else {
                self.flags.push(word);
                continue;
            };
            let value = if attached.is_empty() { words.next() } else { Some(attached.to_owned()) };
            let value = value.ok_or(fault("a value is missing"))?;
            if flag == "-I" {
                self.include_dirs.push(value.into());
            } else {
                let (name, value) = value.split_once('=').unwrap_or((&value, "1"));
                self.defines.push((name.to_owned(), value.to_owned()));
            }
        }
        Ok(())
    }
}

/// Prints them as a command line.
impl fmt::Display for BuildOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let defines = self.defines.iter().map(|(name, value)| format!("-D{name}={value}"));
        let folders = self.include_dirs.iter().map(|folder| format!("-I{}", folder.display()));
        let models = self.models.iter().map(|model| model.display().to_string());
        let words = defines.chain(folders).chain(self.flags.iter().cloned()).chain(models);
        f.write_str(&Vec::from_iter(words).join(" "))
    }
}

/// A source file, and the way to its headers.
#[derive(Clone, Debug)]
pub struct Source {
    path: PathBuf,
    text: Arc<str>,
    /// `None` if the headers are on disk.
    packed_headers: Option<Arc<BTreeMap<PathBuf, String>>>,
    /// The options that travel with it. The caller's outrank them.
    options: BuildOptions,
}

impl Source {
    pub fn on_disk(path: PathBuf, bytes: &[u8]) -> Self {
        Self {
            path,
            text: decode(bytes).into(),
            packed_headers: None,
            options: BuildOptions::default(),
        }
    }

    pub fn packed(
        path: PathBuf,
        bytes: &[u8],
        headers: BTreeMap<PathBuf, String>,
        options: BuildOptions,
    ) -> Self {
        Self { packed_headers: Some(Arc::new(headers)), options, ..Self::on_disk(path, bytes) }
    }

    /// The path and the text of the `.cfg` file beside a source in HLS C++.
    pub fn connectivity(&self) -> Result<Option<(PathBuf, String)>, SourceError> {
        for ending in ["cfg", "CFG"].into_iter().filter(|_| is_cpp(&self.path)) {
            let path = self.path.with_extension(ending);
            if let Some((_, text)) = self.header(&path)? {
                return Ok(Some((path, text)));
            }
        }
        Ok(None)
    }

    /// The path that tells this header from others, and its text.
    fn header(&self, path: &Path) -> Result<Option<(PathBuf, String)>, SourceError> {
        if let Some(headers) = &self.packed_headers {
            let path = normalize(path);
            return Ok(headers.get(&path).map(|text| (path, text.clone())));
        }
        if !path.exists() || path.is_dir() {
            return Ok(None);
        }
        let found = path.canonicalize().and_then(|identity| Ok((identity, read_text(path)?)));
        found.map(Some).map_err(|cause| SourceError::Header { path: path.into(), cause })
    }
}

/// Resolves `.` and `..` without asking the file system.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => drop(normal.pop()),
            _ => normal.push(part),
        }
    }
    normal
}

/// Runs every scanner over a text that is also its own header, `self.h`.
#[cfg(any(test, fuzzing))]
pub fn scan_with_itself(bytes: &[u8]) {
    let headers = [("self.h".into(), decode(bytes))].into();
    let source = Source::packed("main.cl".into(), bytes, headers, BuildOptions::default());
    if let Ok(unit) = source.flatten(&BuildOptions::default()) {
        let contents = &unit.contents;
        assert!(functions_that_use_ids(contents).iter().all(|name| contents.contains(name)));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const PIECES: [&str; 18] = [
        "#include \"self.h\"",
        "#pragma once",
        "#if X",
        "#endif",
        "#define ",
        "\n",
        "\n",
        "\\",
        "/*",
        "*/",
        "//",
        "\"",
        "'",
        "é",
        "f(",
        "){",
        "}",
        "get_global_id",
    ];

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(2000) })]

        #[test]
        fn any_text_is_scanned_and_one_with_no_header_is_kept(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..24)) {
            let text = pieces.concat();
            scan_with_itself(text.as_bytes());
            if !text.contains("#include") {
                let source = Source::packed("main.cl".into(), text.as_bytes(), BTreeMap::new(), BuildOptions::default());
                prop_assert_eq!(source.flatten(&BuildOptions::default())?.text, format!("#line 1 \"main.cl\"\n{text}\n\n"));
            }
        }
    }
}
