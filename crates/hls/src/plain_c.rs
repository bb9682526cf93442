//! Files in C. The rewrite and the checks need C++, so such a file is built as that if it can be.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use fpgart_base::paths;
use fpgart_base::text::MAX_SOURCE_BYTES;
use fpgart_bitstream::source::TranslationUnit;
use fpgart_frontend::run_clang;

const PATIENCE: Duration = Duration::from_secs(600);
/// Without the macro, C++ has overloads that compute `exp(float)` in `float`, and `abs` of a fraction.
const AS_CPP: &str =
    "#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS\n#define restrict __restrict\nextern \"C\" {\n";
const END: &str = "\n} // extern \"C\"\n";
/// Vitis has a gcc for which old habits are only warnings.
const AS_C: [&str; 11] = [
    "-xc",
    "-c",
    "-O2",
    "-fPIC",
    "-fcommon",
    "-fwrapv",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-Wno-everything",
    "-Dmain=fpgart_main_in_c",
    "-",
];
/// C may declare `main` with no parameters, and calling it with some does no harm.
const MAIN: &str = "extern \"C\" int fpgart_main_in_c(int, char**);
    int main(int count, char** words) { return fpgart_main_in_c(count, words); }\n";

fn is_c(unit: &TranslationUnit) -> bool {
    unit.files.first().is_some_and(|path| paths::ending(path) == "c")
}

/// Gives a file in C the linkage and the library of C, which other files and its results count on.
pub(crate) fn keep_meaning_of_c(unit: &mut TranslationUnit) {
    if is_c(unit) {
        unit.text = format!("{AS_CPP}{}{END}", unit.text);
    }
}

fn compiles(flags: &[&str], more: &[OsString], source: &str) -> bool {
    let flags = Vec::from_iter(flags.iter().map(OsString::from).chain(more.iter().cloned()));
    run_clang(&flags, source, MAX_SOURCE_BYTES, PATIENCE).is_ok_and(|it| !it.has_failed)
}

/// Compiles each file that is valid only as C into `folder`, and leaves in its place at most a
/// `main` that calls its own. Returns the flags that link them, and the warnings.
pub(crate) fn compile_apart(units: &mut [TranslationUnit], folder: &Path) -> (Vec<String>, String) {
    let (mut flags, mut warnings) = (Vec::new(), String::new());
    for (number, unit) in units.iter_mut().enumerate() {
        let Some((source, _)) = unit.text.strip_prefix(AS_CPP).and_then(|it| it.rsplit_once(END))
        else {
            continue;
        };
        let check = ["-xc++", "-std=gnu++14", "-fsyntax-only", "-w", "-Wno-c++11-narrowing", "-"];
        // A region has to be rewritten, so what is wrong with its file is left to the usual build.
        if [&unit.text, &unit.contents].into_iter().any(|it| has_region(it))
            || compiles(&check, &[], &unit.text)
        {
            continue;
        }
        let object = folder.join(format!("{number}.o"));
        // It may be C++ after all, with headers that only the usual build has.
        if !compiles(&AS_C, &["-o".into(), object.clone().into()], source) {
            continue;
        }
        let bytes = std::fs::read(&object).unwrap_or_default();
        unit.text = if defines_main(&bytes) { MAIN.into() } else { String::new() };
        flags.push(format!("-Wl,{}", object.display()));
        warnings += &format!(
            "warning: {} is not valid C++, so it is built as C, with no checks\n",
            unit.files[0].display()
        );
    }
    (flags, warnings)
}

fn has_region(text: &str) -> bool {
    let mut lines = text.lines().map(str::to_lowercase);
    lines.any(|line| line.contains("pragma") && line.contains("dataflow"))
}

fn defines_main(object: &[u8]) -> bool {
    use object::{Object, ObjectSymbol};
    object::File::parse(object).is_ok_and(|file| {
        file.symbols().any(|it| it.is_definition() && it.name() == Ok("fpgart_main_in_c"))
    })
}
