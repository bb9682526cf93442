//! Clang's preprocessor, with the macros and the header that a vendor's compiler adds.

use std::ffi::OsString;
use std::fs;

use fpgart_base::text::MAX_SOURCE_BYTES;
use fpgart_bitstream::MAX_NESTING;
use fpgart_bitstream::source::{Lexer, TokenKind, TranslationUnit};

use super::{Target, clang};

/// The first is ten times the release, which designs compare with. This is the last one.
const INTEL_MACROS: &str =
    "INTELFPGA_CL=224 ALTERA_CL cl_intel_channels cl_altera_channels cl_intel_fpga_host_pipe";
/// How the flags start that change what the source means to clang.
const LANGUAGE_FLAGS: [&str; 6] = [
    "-cl-std=",
    "-cl-fast-relaxed-math",
    "-cl-finite-math-only",
    "-cl-single-precision-constant",
    "-Werror",
    "-w",
];
/// What comes before this is clang's own header, which pocl has too.
const START: &str = "fpgart_source_starts_here";

/// The flags that both of clang's passes get.
pub(super) fn language_flags(target: &Target<'_>) -> Vec<OsString> {
    let ours = ["cl_khr_fp16", "cl_clang_storage_class_specifiers"];
    let extensions = target.extensions.split_whitespace().chain(ours);
    let extensions: String = extensions.map(|name| format!(",+{name}")).collect();
    let fixed = ["-cl-std=CL1.2".into(), "-Xclang".into(), format!("-cl-ext=-all{extensions}")];
    let is_language = |flag: &&String| LANGUAGE_FLAGS.iter().any(|stem| flag.starts_with(stem));
    let given = target.flags.iter().filter(is_language).cloned();
    fixed.into_iter().chain(given).map(OsString::from).collect()
}

/// Returns the text, with `#line` marks, and the warnings. The error is a build log.
pub(super) fn preprocess(
    unit: &TranslationUnit,
    target: &Target<'_>,
) -> Result<(String, String), String> {
    if nests_too_deep(&unit.contents) {
        return Err(format!("error: brackets nest over {MAX_NESTING} deep\n"));
    }
    let mut flags = language_flags(target);
    // The first error ends it, since a header that includes itself twice would never be done.
    flags.extend(["-E", "-fuse-line-directives", "-Wfatal-errors"].map(OsString::from));
    let macros = vendor_macros(&unit.contents).split(' ');
    let images = target.has_images.then_some("__IMAGE_SUPPORT__");
    let macros = macros.chain(images).chain(["__OPENCL_VERSION__=120"]);
    flags.extend(macros.map(|name| format!("-D{name}").into()));
    let removed = target.flags.iter().filter(|flag| flag.starts_with("-U") && flag.len() > 2);
    flags.extend(removed.map(OsString::from));
    for folder in unit.include_dirs.iter().filter(|_| unit.has_computed_includes) {
        flags.extend(["-I".into(), folder.into()]);
    }
    let intels = unit.contents.contains("ihc_apint.h").then(intel_headers).transpose();
    let intels = intels.map_err(|cause| format!("error: cannot write ihc_apint.h: {cause}\n"))?;
    flags.extend(intels.iter().flat_map(|folder| ["-I".into(), folder.path().into()]));

    let source = format!("{}{START}\n{}", include_str!("dialect.cl"), unit.text);
    let output = clang::run(&flags, &source, MAX_SOURCE_BYTES)?;
    match String::from_utf8_lossy(&output.bytes).split_once(START) {
        Some((_, text)) if !output.has_failed => {
            Ok((text.into(), without_include_stacks(&output.log)))
        }
        _ => Err(without_include_stacks(&output.log)),
    }
}

/// A header that includes itself would fill two hundred lines with them.
fn without_include_stacks(log: &str) -> String {
    log.split_inclusive('\n').filter(|line| !line.starts_with("In file included from ")).collect()
}

/// Nested calls of a macro take memory by the square of their depth, before the parser can refuse them.
fn nests_too_deep(text: &str) -> bool {
    let mut depth = 0_usize;
    Lexer::new(text).any(|token| {
        depth = match (token.kind, token.text) {
            // Both branches of an `#if` may open the same bracket.
            (TokenKind::Directive, _) => 0,
            (_, "(") => depth + 1,
            (_, ")") => depth.saturating_sub(1),
            _ => depth,
        };
        depth > 4 * MAX_NESTING
    })
}

/// Portable designs test for Xilinx first, so the two vendors' macros are never defined together.
fn vendor_macros(source: &str) -> &'static str {
    let (mut knows_xilinx, mut knows_intel) = (false, false);
    for directive in Lexer::new(source).filter(|token| token.kind == TokenKind::Directive) {
        let words: Vec<&str> = directive.words().map(|word| word.text).collect();
        if words.starts_with(&["define", "__xilinx__"]) {
            return "__xilinx__";
        } else if !matches!(words.first(), Some(&("error" | "warning" | "pragma"))) {
            knows_xilinx |= words.contains(&"__xilinx__");
            knows_intel |= words.contains(&"INTELFPGA_CL") || words.contains(&"ALTERA_CL");
        }
    }
    if knows_xilinx && !knows_intel { "__xilinx__" } else { INTEL_MACROS }
}

/// A folder with the one header that comes with Intel's compiler.
fn intel_headers() -> std::io::Result<tempfile::TempDir> {
    let types = (2..=64)
        .map(|n| format!("typedef ap_int<{n}> int{n}_t; typedef ap_uint<{n}> uint{n}_t;\n"));
    let one_bit = "typedef ap_uint<1> uint1_t;
        typedef char int1_t __attribute__((unavailable(\"the fallback has no signed 1-bit type\")));";
    // The mark keeps the folder's random name out of the text, by which pocl finds earlier builds.
    let header =
        format!("#line 1 \"ihc_apint.h\"\n#pragma once\n{}{one_bit}\n", types.collect::<String>());
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("ihc_apint.h"), header).map(|()| folder)
}
