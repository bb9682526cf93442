//! From the vendors' dialects of OpenCL C to a program that pocl builds.
//!
//! Clang preprocesses the source. `dialect` respells what only a vendor's compiler can parse, and
//! clang then gives the typed tree. `survey` reads from it what each function does, and `program`
//! edits the text where the tree points. No edit moves a line, so messages name the user's own.

#![allow(missing_docs, reason = "only fpgart's own crates use it")]

mod ast;
mod channels;
pub mod checks;
mod clang;
mod dialect;
mod entry;
mod fibers;
mod item_loops;
mod lax;
mod link;
mod operation;
mod preprocess;
mod program;
mod rules;
mod signature;
mod survey;
mod text;
mod types;
mod variables;

use fpgart_bitstream::Vendor;
use fpgart_bitstream::source::{CANCEL_FLAG, TranslationUnit};
use fpgart_dataflow::UNSET_BYTE;
use fpgart_dataflow::layout::Layout;
use serde::{Deserialize, Serialize};

pub use self::clang::{INSTALL_CLANG, find_clang, run_clang};
pub use self::link::link;
use self::operation::Operation;
pub use self::rules::{ChannelInfo, Finding, Review, Severity};
use self::survey::Survey;
use self::text::Text;
pub use self::types::{DEBUG_INFO_FLAGS, DebugInfo, debug_info};

/// The number of buffers that `fpgart_arrive` takes. A launch with more runs it several times.
pub const MOST_BUFFERS: usize = 8;
/// Each round of repairs can bring statements back into the tree that need another.
const MOST_REPAIRS: usize = 16;
/// What clang must know before the source, and pocl must not see.
const FOR_CLANG: &str = "#pragma OPENCL EXTENSION cl_clang_storage_class_specifiers : enable
    size_t fpgart_local(int, size_t);
    size_t fpgart_get_compute_id(uint);\n";

/// What a source is lowered for.
#[derive(Clone, Copy, Default)]
pub struct Target<'a> {
    /// The host's build options, without `-D` and `-I`.
    pub flags: &'a [String],
    /// The device's extensions and features, with spaces between them.
    pub extensions: &'a str,
    pub has_images: bool,
    pub checks: checks::Level,
}

#[derive(Serialize, Deserialize)]
pub struct Lowered {
    /// The source as it was written, but with no macros and no headers.
    #[serde(skip)]
    pub preprocessed: String,
    pub text: String,
    /// Whether it needs OpenCL C 3.0, in which a function may have a `static constant` variable.
    pub has_statics: bool,
    /// `None` if pocl runs all its kernels as they are.
    pub layout: Option<Layout>,
    pub kernels: Vec<KernelFacts>,
    pub sites: Vec<checks::Site>,
    pub warnings: String,
    /// What to add to the log if the build fails.
    pub likely_causes: String,
}

/// What no driver tells about a kernel.
#[derive(Clone, Serialize, Deserialize)]
pub struct KernelFacts {
    pub name: String,
    /// Whether it asks which work-item or work-group it is.
    pub uses_ids: bool,
    pub arguments: Vec<Parameter>,
    /// When a launch can take a copy with fewer checks.
    pub proof: Option<checks::Proof>,
    /// Whether that copy is the kernel as it was written, for pocl to launch.
    pub is_in_pocl: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    /// Whether it points to local memory.
    pub is_local: bool,
}

/// A source with its typed tree.
struct Parsed {
    /// As the preprocessor has left it.
    source: Text,
    hints: Vec<dialect::Hint>,
    /// The tokens of `source` at which `channel` or `pipe` starts a declaration.
    keywords: Vec<usize>,
    /// What clang has read. The user's part of it is from offset `start` on.
    text: Text,
    start: usize,
    declarations: Vec<ast::Node>,
    /// How many variables `lax` has moved, and clang's errors before any of its repairs.
    locals: usize,
    repaired: String,
    halves: bool,
    warnings: String,
}

/// The error is a build log.
pub fn lower(unit: &TranslationUnit, target: &Target<'_>) -> Result<Lowered, String> {
    with_deep_stack(|| lower_here(unit, target))
}

/// What a vendor's compiler would say. With no `vendor`, it is the one whose dialect the source is
/// in. The error is a log that says why clang could not be asked, or that this is no OpenCL C.
pub fn review(
    unit: &TranslationUnit,
    flags: &[String],
    vendor: Option<Vendor>,
) -> Result<Review, String> {
    let target = Target::of_boards(flags);
    let review = || {
        let parsed = parse(unit, &target)?;
        let survey = Survey::of(&parsed.text, &parsed.declarations)?;
        Ok(rules::review((unit, &target), &parsed, &survey, vendor)?.0)
    };
    with_deep_stack(review).or_else(Review::of_log)
}

/// The source with no macros and no headers left. The error is a build log.
pub fn preprocessed(unit: &TranslationUnit, flags: &[String]) -> Result<String, String> {
    let (text, _) = preprocess::preprocess(unit, &Target::of_boards(flags))?;
    Ok(Text::new(text).without_idle_marks())
}

impl<'a> Target<'a> {
    /// For a source that is only read. It has all that a board may have.
    fn of_boards(flags: &'a [String]) -> Self {
        let extensions = "cl_khr_fp64 cl_khr_byte_addressable_store cl_khr_3d_image_writes \
            cl_khr_global_int32_base_atomics cl_khr_global_int32_extended_atomics \
            cl_khr_local_int32_base_atomics cl_khr_local_int32_extended_atomics \
            cl_khr_int64_base_atomics cl_khr_int64_extended_atomics";
        Self { flags, extensions, has_images: true, ..Self::default() }
    }
}

fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T, String> + Send) -> Result<T, String> {
    let thread = std::thread::Builder::new().stack_size(ast::STACK_BYTES);
    let outcome = std::thread::scope(|scope| {
        let work = thread.spawn_scoped(scope, work);
        let outcome =
            work.map_err(|cause| format!("error: cannot start a thread: {cause}"))?.join();
        outcome.unwrap_or_else(|_| Err("error: fpgart has a bug that this source runs into".into()))
    });
    outcome.map_err(|log| {
        let lacks = |header| log.contains(&format!("'{header}' file not found"));
        let is_hls = ["hls_stream.h", "ap_int.h", "ap_fixed.h", "HLS/hls.h"].into_iter().any(lacks);
        if is_hls { hls_refusal() + &log } else { log }
    })
}

fn hls_refusal() -> String {
    "error: this is HLS C++. The fallback builds that for Vitis, from a file that ends in .cpp\n"
        .into()
}

fn parse(unit: &TranslationUnit, target: &Target<'_>) -> Result<Parsed, String> {
    let (preprocessed, warnings) = preprocess::preprocess(unit, target)?;
    let source = Text::new(Text::new(preprocessed).without_idle_marks());
    let translation = dialect::translate(&source)?;
    let halves = translation.computes_with_halves;
    let enable = if halves { "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n" } else { "" };
    let for_clang = format!("{enable}{FOR_CLANG}{}", Operation::declarations());
    let (start, mut locals) = (for_clang.len(), 0);
    let mut text = Text::new(for_clang + &translation.text);
    let (mut rounds, mut repaired) = (0..MOST_REPAIRS, String::new());
    let declarations = loop {
        let (declarations, errors) = ast::parse(&text, start, preprocess::language_flags(target))?;
        let Some(errors) = errors else { break declarations };
        let repairs = lax::repairs(&text, &declarations, &mut locals);
        if repairs.is_empty() || rounds.next().is_none() {
            let refusal = if is_c_plus_plus(&source) { hls_refusal() } else { String::new() };
            return Err(refusal + &warnings + &errors);
        }
        text = Text::new(text.with(&repairs));
        if repaired.is_empty() {
            repaired = errors;
        }
    };
    let dialect::Translation { hints, keywords, emulators_errors, .. } = translation;
    repaired += &emulators_errors;
    Ok(Parsed {
        source,
        hints,
        keywords,
        text,
        start,
        declarations,
        locals,
        repaired,
        halves,
        warnings,
    })
}

fn lower_here(unit: &TranslationUnit, target: &Target<'_>) -> Result<Lowered, String> {
    let parsed = parse(unit, target)?;
    let Parsed { ref source, ref text, ref declarations, start, locals, halves, .. } = parsed;
    let mut survey = Survey::of(text, declarations)?;
    survey.is_cancellable = target.flags.iter().any(|flag| flag == CANCEL_FLAG);
    let warnings = parsed.warnings.clone() + &rules::warnings((unit, target), &parsed, &survey)?;
    let checks = checks::Checks::of(&survey, declarations, source, target.checks);
    let program = program::lower(&survey, declarations, (start, locals), &checks)?;
    let is_static =
        |it: &variables::Variable<'_>| it.statement.is_some() && it.node.storage_class == "static";
    let has_statics =
        program.has_statics || survey.variables.within(&(0..usize::MAX)).iter().any(is_static);
    let no_body = |(name, call)| {
        let advice = "If it comes from an RTL library, add the file with its C model";
        text.error(call, format!("function `{name}` has no body. {advice}"))
    };
    let halves = if halves { include_str!("halves.cl") } else { "" };
    Ok(Lowered {
        text: format!(
            "#define FPGART_UNSET_BYTE {UNSET_BYTE}\n{}{halves}{}",
            include_str!("prelude.cl"),
            program.text
        ),
        has_statics,
        warnings: warnings + &program.warnings,
        layout: program.layout,
        kernels: program.kernels,
        sites: checks.sites,
        likely_causes: survey.undefined().into_iter().map(no_body).collect(),
        preprocessed: source.all.clone(),
    })
}

fn is_c_plus_plus(source: &Text) -> bool {
    (0..source.tokens.len()).any(|index| {
        matches!(
            [source.word(index), source.word(index + 1)],
            [":", ":"] | ["extern", "\"C\""] | ["template", "<"]
        )
    })
}

/// Runs the passes that see text before clang has checked it, which must end in text or a message.
#[cfg(any(test, fuzzing))]
pub fn respell_anything(bytes: &[u8]) {
    let source = Text::new(Text::new(fpgart_base::text::decode(bytes)).without_idle_marks());
    if let Err(log) = dialect::translate(&source) {
        assert!(log.contains("error"), "{log}");
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    const WORDS: &str = "channel pipe int c k kernel void size_t typedef struct const for ; ; , = * . \
        ap_int < > 1 1.5h é read_channel_intel write_pipe work_group_barrier ( ) (( )) [ ] { } \
        __attribute__((autorun)) __attribute__((depth())) __attribute__ __attribute__(( __ap_int \
        \n#pragma\tunroll\n \n#line\t7\t\"\\303\\251\"\n \n#line\t1\t\"a\" \"";

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::with_cases(3000) })]

        #[test]
        fn any_tokens_give_text_or_a_message(words in prop::collection::vec(prop::sample::select(Vec::from_iter(WORDS.split(' '))), 0..16)) {
            super::respell_anything(words.join(" ").as_bytes());
            super::respell_anything(format!("channel int c[2]; kernel void k({}", words.join(" ")).as_bytes());
        }
    }
}
