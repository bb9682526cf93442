//! From C++ to a shared library, in two steps, so that a cache can lie between them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::time::Duration;

use fpgart_base::text::MAX_SOURCE_BYTES;
use fpgart_bitstream::source::{CHECK_FLAG, DEBUG_FLAG, TranslationUnit};
use fpgart_frontend::{find_clang, run_clang};
use serde::{Deserialize, Serialize};

use crate::bounds::Bounds;
use crate::design::interface;
use crate::effects::Effects;
use crate::kernels::{self, Kernel};
use crate::program::Program;
use crate::tokens::{Edits, Tokens};
use crate::{headers, regions, statics, streams, threads, unset};

/// A large network of hls4ml's takes minutes.
const PATIENCE: Duration = Duration::from_secs(1800);
/// Vitis has C++14, in which these are extensions. The last two let old designs through, as it does.
const LANGUAGE_FLAGS: [&str; 8] = [
    "--driver-mode=g++",
    "-std=gnu++14",
    "-faligned-allocation",
    "-fPIC",
    "-O2",
    "-w",
    "-Wno-c++11-narrowing",
    "-Wno-reserved-user-defined-literal",
];
const CODE_FLAGS: [&str; 14] = [
    // `loops.rs` counts on these.
    "-mllvm",
    "-enable-nontrivial-unswitch",
    "-mllvm",
    "-unswitch-threshold=200",
    // `bounds.h` has the handler.
    "-fsanitize=integer-divide-by-zero",
    "-fno-sanitize-link-runtime",
    // Each compute unit loads a copy of the library, and no static variable may be shared.
    "-fvisibility=hidden",
    // A guard would be a lock that one fiber holds while another of the same thread wants it.
    "-fno-threadsafe-statics",
    // Hardware wraps round, fuses nothing, and lets any pointer read any bytes.
    "-fwrapv",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    // A function that lacks its `return` must not run on into the next.
    "-fno-strict-return",
    "-ffunction-sections",
    // A buffer need only be aligned as the board needs it, which is less than `hls::vector` states.
    "-fmax-type-align=16",
];
/// The flags of a build that mean something to a C++ compiler.
/// fpgart's headers need C++14, so an earlier standard is left out.
const PASSED_FLAGS: [&str; 7] =
    ["-U", "-std=c++17", "-std=gnu++17", "-std=c++1z", "-std=gnu++1z", "-std=c++2", "-std=gnu++2"];
/// Those that give a test bench its libraries.
const LINK_FLAGS: [&str; 3] = ["-l", "-L", "-Wl,"];
/// What two of fpgart's own flags stand for.
const SWITCHES: [(&str, &str); 3] =
    [(DEBUG_FLAG, "-g"), (DEBUG_FLAG, "-O0"), (CHECK_FLAG, "-ftrivial-auto-var-init=pattern")];
/// `shadow.h` explains the sanitizer, which clang has only for x86-64. A vector's load may cover
/// elements that the source does not read, and would seem to race.
const TRACKING_FLAGS: [&str; 4] =
    [TRACKING_MACRO, "-fsanitize=kernel-memory", "-fno-vectorize", "-fno-slp-vectorize"];
const CAN_TRACK: bool = cfg!(target_arch = "x86_64");
const TRACKING_MACRO: &str = "-DFPGART_TRACKS";

/// Sources whose regions have been made concurrent, with all their headers in them.
#[derive(Serialize, Deserialize)]
pub struct Rewritten {
    /// Only so that a cache tells one from another.
    compiler: String,
    flags: Vec<String>,
    files: Vec<String>,
    pub(crate) kernels: Vec<Kernel>,
    warnings: String,
}

/// What `v++ -c` makes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Object {
    pub kernels: Vec<Kernel>,
    #[serde(with = "crate::design::as_base64")]
    pub(crate) library: Vec<u8>,
    /// `make` keeps an `.xo` file when fpgart is upgraded.
    pub(crate) interface: String,
    /// Whether it was built to find races and values that were never set.
    #[serde(default)]
    pub(crate) tracks: bool,
}

fn clang(flags: impl IntoIterator<Item = OsString>, source: &str) -> Result<Vec<u8>, String> {
    let flags = Vec::from_iter(LANGUAGE_FLAGS.map(OsString::from).into_iter().chain(flags));
    let output = run_clang(&flags, source, MAX_SOURCE_BYTES, PATIENCE)?;
    if output.has_failed { Err(output.log) } else { Ok(output.bytes) }
}

fn cannot_write(cause: std::io::Error) -> String {
    format!("error: cannot write the compiler's files: {cause}; set TMPDIR to a folder with room\n")
}

impl Rewritten {
    /// `kernels` names the functions to export: `main` for a test bench, or none to have them found.
    /// The error is a build log.
    pub fn new(
        units: &[TranslationUnit],
        flags: &[String],
        kernels: &[String],
    ) -> Result<Self, String> {
        let is_exact = flags.iter().any(|it| it == CHECK_FLAG);
        let is_passed = |flag: &&String| {
            PASSED_FLAGS.iter().chain(&LINK_FLAGS).any(|stem| flag.starts_with(stem))
        };
        let switches = SWITCHES
            .iter()
            .filter(|it| flags.iter().any(|flag| flag == it.0))
            .map(|it| it.1.into());
        let mut flags = Vec::from_iter(flags.iter().filter(is_passed).cloned().chain(switches));
        flags
            .extend(TRACKING_FLAGS.into_iter().filter(|_| is_exact && CAN_TRACK).map(String::from));
        flags.push(
            if kernels == ["main"] { "-DFPGART_BENCH" } else { "-fno-c++-static-destructors" }
                .into(),
        );
        let files: Vec<Tokens> =
            units.iter().map(|unit| preprocess(unit, &flags)).collect::<Result<_, _>>()?;
        let (files, kernels, warnings) = rewrite(&files, kernels, is_exact).map_err(|own| {
            files
                .iter()
                .find_map(|file| syntax_errors(&file.edited(&Edits::default()), &flags))
                .unwrap_or(own)
        })?;
        let stamp = |path: std::path::PathBuf| {
            format!(
                "{} {:?}",
                path.display(),
                fs::metadata(&path).and_then(|it| it.modified()).ok()
            )
        };
        Ok(Self {
            compiler: find_clang().map(stamp).unwrap_or_default(),
            flags,
            files,
            kernels,
            warnings,
        })
    }

    /// Also returns the warnings. The error is a build log.
    pub fn compile(&self) -> Result<(Object, String), String> {
        let folder = tempfile::tempdir().map_err(cannot_write)?;
        let (library, mut objects) = (folder.path().join("design.so"), Vec::<OsString>::new());
        for (number, file) in self.files.iter().enumerate() {
            let mut flags = Vec::from_iter(CODE_FLAGS.map(OsString::from));
            flags.extend(cfg!(target_arch = "x86_64").then(|| "-fstack-clash-protection".into()));
            // The last run links too.
            if number + 1 < self.files.len() {
                objects.push(folder.path().join(format!("{number}.o")).into());
                flags.extend(["-c".into(), "-o".into(), objects[number].clone()]);
            } else {
                flags.extend(
                    ["-shared", "-pthread", "-Wl,-z,defs,--gc-sections", "-o"].map(OsString::from),
                );
                flags.extend([library.clone().into()].into_iter().chain(objects.clone()));
            }
            flags.extend(["-xc++-cpp-output", "-"].map(OsString::from));
            // A library has to come after the code that uses it.
            flags.extend(self.flags.iter().map(OsString::from));
            clang(flags, file)
                .map_err(|log| self.warnings.clone() + &explain_link(&log).unwrap_or(log))?;
        }
        let library = fs::read(library).map_err(cannot_write)?;
        let (mut kernels, mut warnings) = (self.kernels.clone(), self.warnings.clone());
        for kernel in kernels.iter_mut().filter(|kernel| kernel.info.name != "main") {
            warnings += &kernel.measure(&library)?;
        }
        let tracks = self.flags.iter().any(|flag| flag == TRACKING_MACRO);
        Ok((Object { kernels, library, interface: interface(), tracks }, warnings))
    }

    /// Runs clang over the first file with more flags, and returns what it prints. The error is a build log.
    pub fn run_clang(&self, more: &[&str]) -> Result<Vec<u8>, String> {
        let flags = self.flags.iter().map(String::as_str).chain(more.iter().copied());
        let first = self.files.first().map_or("", String::as_str);
        clang(flags.chain(["-xc++-cpp-output", "-"]).map(OsString::from), first)
    }
}

/// What is not understood is most often a slip, which clang explains better.
fn syntax_errors(preprocessed: &str, flags: &[String]) -> Option<String> {
    let flags = flags.iter().map(String::as_str).chain(["-fsyntax-only", "-xc++-cpp-output", "-"]);
    clang(flags.map(OsString::from), preprocessed).err()
}

fn explain_link(log: &str) -> Option<String> {
    let missing =
        log.lines().filter_map(|line| line.split_once("undefined reference to ")).map(|it| it.1);
    let advice = "If it is in another file or in RTL, add the file with its source or its C model";
    let lines = BTreeSet::from_iter(missing)
        .into_iter()
        .map(|name| format!("error: {name} has no definition. {advice}\n"));
    Some(String::from_iter(lines)).filter(|text| !text.is_empty())
}

fn preprocess(unit: &TranslationUnit, own_flags: &[String]) -> Result<Tokens, String> {
    let folder = tempfile::Builder::new().prefix("fpgart-hls-").tempdir().map_err(cannot_write)?;
    let all = headers::headers().map_err(|why| format!("error: {why}\n"))?;
    headers::write(folder.path(), all).map_err(cannot_write)?;
    // The first error ends it, since a header that includes itself twice would never be done.
    let mut flags = Vec::from_iter(
        ["-E", "-dD", "-Wfatal-errors", "-DHLS_NO_XIL_FPO_LIB", "-isystem"].map(OsString::from),
    );
    flags.push(folder.path().into());
    for dir in unit.include_dirs.iter().filter(|_| unit.has_computed_includes) {
        flags.extend(["-I".into(), dir.into()]);
    }
    flags.extend(own_flags.iter().map(OsString::from).chain(["-xc++".into(), "-".into()]));
    // The macros of the build come after the engine's header, which they could break. One is meant for it.
    let depth = unit
        .text
        .lines()
        .find(|line| line.starts_with("#define FPGART_FIFO_DEPTH "))
        .unwrap_or_default();
    let source = format!("{depth}\n#include <fpgart/kernel.h>\n{}", unit.text);
    let own = format!("{}/", folder.path().display());
    let tidy = |log: String| {
        log.split_inclusive('\n')
            .filter(|it| !it.starts_with("In file included from "))
            .collect::<String>()
            .replace(&own, "")
    };
    let output = clang(flags, &source).map_err(tidy)?;
    // The names of temporary files would make each text a new one to the cache.
    let headers = folder.path().file_name().unwrap_or_default().to_string_lossy() + "/";
    let copies = format!("/fpgart-{}-", std::process::id());
    let rename = |file: &str| match file.split_once(&*headers) {
        Some((_, inner)) => format!("\"{inner}"),
        None if file.contains(&copies) => "\"<header>\"".into(),
        None => file.into(),
    };
    let output = String::from_utf8_lossy(&output);
    Tokens::new(&output, rename).map_err(|own| syntax_errors(&output, own_flags).map_or(own, tidy))
}

/// Returns the text of each file, the kernels and the warnings.
fn rewrite(
    files: &[Tokens],
    names: &[String],
    is_exact: bool,
) -> Result<(Vec<String>, Vec<Kernel>, String), String> {
    let program = Program::of(files);
    let effects = Effects::new(&program);
    let (tops, regions) = (kernels::choose(&effects, names)?, regions::find(&effects));
    let kernels = Vec::from_iter(tops.iter().map(|function| Kernel::declared(&effects, function)));
    let bounds = Bounds::new(&effects, &tops, is_exact);
    let (mut texts, mut warnings) = (Vec::new(), String::new());
    for tokens in files {
        let mut edits = Edits::default();
        threads::rewrite(files, tokens, &mut edits)?;
        let own =
            program.functions.iter().enumerate().filter(|(_, it)| std::ptr::eq(it.tokens, tokens));
        for (position, function) in
            own.clone().filter(|(_, it)| !tokens.has(&it.head, &["constexpr"]))
        {
            let blocks =
                BTreeSet::from_iter(regions.range((position, 0)..(position + 1, 0)).map(|it| it.1));
            blocks
                .iter()
                .for_each(|&block| regions::rewrite(&effects, (position, block), &mut edits));
            statics::rewrite(&effects, function, !blocks.is_empty(), &mut edits);
            warnings += &streams::rewrite(&program, function, &blocks, &mut edits);
            if is_exact && CAN_TRACK {
                unset::rewrite(function, &mut edits);
            }
            bounds.rewrite(function, &mut edits);
        }
        for pragma in tokens.pragmas.iter().filter(|it| it.name == "dataflow") {
            let block = tokens.block_of(pragma).unwrap_or(usize::MAX);
            if !own.clone().any(|(_, function)| function.code.contains(&block)) {
                return Err(tokens.message(
                    pragma.place,
                    "error: this DATAFLOW pragma is in no function that is understood",
                ));
            }
        }
        let own_tops =
            tops.iter().zip(&kernels).filter(|(top, _)| std::ptr::eq(top.tokens, tokens));
        let entries = own_tops.map(|(top, kernel)| kernels::entry(top, kernel));
        texts.push(tokens.edited(&edits) + &String::from_iter(entries));
    }
    Ok((texts, kernels, warnings))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const WORDS: &str = "int T x s f k hls::stream<int> static thread_local const auto struct template operator \
        namespace extern if else for do try return break goto ; ; ; , = * & . -> :: : < > >> << ++ ? ... 1 \"é\" \
        (x) (s,x) () [x] [] {} {f(x,s);} {T\tx;} .read() \
        \n#pragma\tHLS\tdataflow\n \n#pragma\tHLS\tunroll\n \n#pragma\tHLS\tstream\tvariable=s\tdepth=\n \
        \n#pragma\tHLS\tSTREAM\tdepth=N\tvariable=\n \n#define\tN\tN\n \n#\t7\t\"\n ( }";

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Config::with_cases(3000) })]

        #[test]
        fn any_tokens_give_text_or_a_message(words in prop::collection::vec(prop::sample::select(Vec::from_iter(WORDS.split(' '))), 0..20)) {
            let words = words.join(" ").replace('\t', " ");
            let in_region = format!("void f(int* x, T& s) {{ {words} }} void k(int x, T& s) {{\n#pragma HLS dataflow\n{words}\n}}");
            for source in [words, in_region] {
                let outcome = Tokens::new(&format!("# 1 \"k.cpp\"\n{source}"), |file| file.into()).and_then(|tokens| rewrite(&[tokens], &[], true));
                prop_assert!(outcome.err().is_none_or(|log| log.contains("error: ")));
            }
        }
    }
}
