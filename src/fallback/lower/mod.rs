//! From the vendors' dialects to OpenCL C that pocl builds.

mod body;
mod channels;
mod dialect;
mod entry;
mod expression;
mod loops;
mod preprocess;
mod rewrite;
mod survey;
mod syntax;
mod tree;

use dialect::Dialect;
use rewrite::Rewriter;
use syntax::Types;

use super::layout::Layout;
use crate::bitstream::HLS_REFUSAL;
use crate::source::Unit;

/// What a source may test that only a C compiler would define.
const STANDARD_MACROS: &str = "__OPENCL_VERSION__=120 CL_VERSION_1_0=100 CL_VERSION_1_1=110 \
    CL_VERSION_1_2=120 CL_VERSION_2_0=200 CL_VERSION_3_0=300 __ENDIAN_LITTLE__=1 CHAR_BIT=8 \
    CHAR_MAX=127 UCHAR_MAX=255 SHRT_MAX=32767 USHRT_MAX=65535 INT_MAX=2147483647 \
    UINT_MAX=0xffffffff LONG_MAX=0x7fffffffffffffffL ULONG_MAX=0xffffffffffffffffUL \
    SCHAR_MAX=127 SCHAR_MIN=(-128) CHAR_MIN=(-128) SHRT_MIN=(-32768) INT_MIN=(-2147483647-1) \
    LONG_MIN=(-0x7fffffffffffffffL-1) FLT_DIG=6 FLT_MANT_DIG=24 FLT_RADIX=2 FLT_MAX_EXP=128 \
    FLT_MIN_EXP=(-125) DBL_DIG=15 DBL_MANT_DIG=53 DBL_MAX_EXP=1024 DBL_MIN_EXP=(-1021)";
/// The same, where the value is left to the compiler.
const OPAQUE_MACROS: &str = "FLT_MAX FLT_MIN FLT_EPSILON DBL_MAX DBL_MIN DBL_EPSILON MAXFLOAT \
    HUGE_VAL HUGE_VALF INFINITY NAN NULL CLK_LOCAL_MEM_FENCE CLK_GLOBAL_MEM_FENCE \
    CLK_CHANNEL_MEM_FENCE";
/// Each is `M_…` and `M_…_F`.
const MATH_CONSTANTS: &str =
    "E LOG2E LOG10E LN2 LN10 PI PI_2 PI_4 1_PI 2_PI 2_SQRTPI SQRT2 SQRT1_2";
const INTEL_MACROS: &str =
    "INTELFPGA_CL ALTERA_CL cl_intel_channels cl_altera_channels cl_intel_fpga_host_pipe";
const HLS_SIGNS: [&str; 7] =
    ["hls_stream.h", "ap_int.h", "ap_fixed.h", "HLS/hls.h", "hls::", "ihc::", "extern \"C\""];
/// Rewriting recurses once for each level of nesting.
const STACK_BYTES: usize = 32 << 20;

pub(super) struct Lowered {
    pub text: String,
    /// Whether it is other than the user's own text.
    pub is_rewritten: bool,
    /// `None` unless the design has channels or autorun kernels.
    pub layout: Option<Layout>,
    /// Whether a large work-group's private memory may outgrow a thread's stack.
    pub has_large_arrays: bool,
    pub warnings: String,
    /// What to add to the log if the build fails.
    pub likely_causes: String,
}

/// What a source is lowered for.
#[derive(Clone, Copy, Default)]
pub(super) struct Target<'a> {
    pub extensions: &'a str,
    /// Whether pocl's threads cannot run it, even if it has no channel.
    pub needs_fibers: bool,
}

/// The error is a build log.
pub(super) fn lower(unit: &Unit, flags: &[String], target: Target<'_>) -> Result<Lowered, String> {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    std::thread::scope(|scope| {
        let work = thread.spawn_scoped(scope, || lower_here(unit, flags, target));
        let outcome =
            work.map_err(|cause| format!("error: cannot start a thread: {cause}"))?.join();
        outcome.unwrap_or_else(|_| Err("error: fpgart has a bug that this source runs into".into()))
    })
}

fn lower_here(unit: &Unit, flags: &[String], target: Target<'_>) -> Result<Lowered, String> {
    let mentions = |words: &[&str]| words.iter().any(|word| unit.text.contains(word));
    let hls_refusal = |is_hls: bool| {
        if is_hls { format!("error: this is {HLS_REFUSAL}\n") } else { String::new() }
    };
    let vendor = vendor_macros(&unit.text, flags);
    let mut lowered = Lowered {
        text: format!("{vendor}{}", unit.text),
        is_rewritten: false,
        layout: None,
        has_large_arrays: false,
        warnings: String::new(),
        likely_causes: hls_refusal(mentions(&HLS_SIGNS)),
    };
    let macros =
        compiler_macros(flags, target.extensions, mentions(&["cl_intel_", "cl_altera_"])) + &vendor;
    let (nodes, warnings) = match preprocess::preprocess(&macros, unit) {
        Ok(preprocessed) => preprocessed,
        Err(log) if mentions(&["channel", "pipe", "ihc_apint"]) => {
            return Err(log + &lowered.likely_causes);
        }
        // Plain OpenCL may rely on pocl's own preprocessor, which reports any real fault.
        Err(_) => return Ok(lowered),
    };
    let mut dialect = Dialect::default();
    let nodes = dialect.translate(nodes);
    lowered.likely_causes = hls_refusal(dialect.is_hls || mentions(&HLS_SIGNS));

    let items = syntax::items(&nodes);
    let mut rewriter = Rewriter::new(&items, Types::of(&nodes), target.needs_fibers);
    lowered.has_large_arrays = survey::has_large_arrays(&nodes, &rewriter.types);
    for (name, call) in rewriter.survey.undefined() {
        lowered.likely_causes += &call.place.error(format!(
            "function `{name}` has no body. If it comes from an RTL library, add the file with its C model\n"
        ));
    }
    if !dialect.is_spoken && !rewriter.has_work(&items) {
        return Ok(lowered);
    }

    let on_fibers = rewriter.on_fibers;
    let likely_causes = &lowered.likely_causes;
    rewriter.items(&items).map_err(|log| format!("{log}\n{likely_causes}"))?;
    if rewriter.needs_fibers {
        return lower_here(unit, flags, Target { needs_fibers: true, ..target });
    }
    let layout = on_fibers.then(|| rewriter.finish(&items)).transpose()?;
    let prelude = [
        "#line 1 \"<fpgart>\"\n#pragma clang diagnostic ignored \"-Wunused-value\"\n",
        "#pragma clang diagnostic ignored \"-Wgnu-folding-constant\"\n",
        "#pragma clang diagnostic ignored \"-Wpsabi\"\n",
        include_str!("dialect.cl"),
        if on_fibers { include_str!("fibers.cl") } else { "#define get_compute_id(d) 0\n" },
        if dialect.computes_with_halves { include_str!("halves.cl") } else { "" },
    ];
    let warnings = warnings + &layout.as_ref().map(Layout::warnings).unwrap_or_default();
    let text = prelude.concat() + &rewriter.output.text + "\n";
    Ok(Lowered { text, is_rewritten: true, layout, warnings, ..lowered })
}

fn defines<'a>(macros: impl Iterator<Item = &'a str>) -> String {
    let define = |text: &str| {
        let (name, value) = text.split_once('=').unwrap_or((text, "1"));
        format!("#define {name} {value}\n")
    };
    macros.map(define).collect()
}

/// Portable designs test for Xilinx first, so the two vendors' macros are never defined together.
fn vendor_macros(source: &str, flags: &[String]) -> String {
    let knows_intel = source.contains("INTELFPGA_CL") || source.contains("ALTERA_CL");
    let is_xilinx =
        source.contains("#define __xilinx__ ") || (source.contains("__xilinx__") && !knows_intel);
    let macros = if is_xilinx { "__xilinx__" } else { INTEL_MACROS };
    defines(
        macros
            .split(' ')
            .filter(|name| !flags.iter().any(|flag| flag.strip_prefix("-U") == Some(name))),
    )
}

fn compiler_macros(flags: &[String], extensions: &str, is_intels: bool) -> String {
    let standard = flags.iter().rev().find_map(|flag| flag.strip_prefix("-cl-std=CL"));
    let version = format!("__OPENCL_C_VERSION__={}0", standard.unwrap_or("1.2").replace('.', ""));
    let is_fast = flags.iter().any(|flag| flag == "-cl-fast-relaxed-math");
    let chosen = [
        Some(&*version),
        is_fast.then_some("__FAST_RELAXED_MATH__"),
        is_intels.then_some("cl_khr_fp16"),
    ];
    let fixed = STANDARD_MACROS.split_whitespace().chain(extensions.split_whitespace());
    let math =
        MATH_CONSTANTS.split(' ').flat_map(|name| [format!("M_{name}"), format!("M_{name}_F")]);
    let opaque = OPAQUE_MACROS.split_whitespace().map(String::from).chain(math);
    let opaque: String = opaque.map(|name| format!("#define {name} {name}\n")).collect();
    defines(fixed.chain(chosen.into_iter().flatten())) + &opaque
}

/// Lowers any bytes, which must end in a program or a message.
#[cfg(any(test, fuzzing))]
pub fn lower_anything(bytes: &[u8]) {
    let unit = Unit { text: crate::source::decode(bytes), ..Unit::default() };
    if let Err(log) = lower_here(&unit, &[], Target::default()) {
        assert!(log.contains("error"), "{log}");
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    const WORDS: &str = "channel pipe int c k kernel void local constant typedef struct const for while do \
        if else goto case : ; ; ; , = * . ap_int < > 1 read_channel_intel write_pipe printf \
        __attribute__((autorun)) __attribute__((depth())) __attribute__ _BitInt";

    fn code() -> impl Strategy<Value = String> {
        let words: Vec<String> = WORDS.split(' ').map(String::from).collect();
        prop::sample::select(words).prop_recursive(3, 40, 8, |inner| {
            (
                prop::sample::select(&["()", "[]", "{}", "  "][..]),
                prop::collection::vec(inner, 0..8),
            )
                .prop_map(|(pair, parts)| {
                    format!("{}{}{}", &pair[..1], parts.join(" "), &pair[1..])
                })
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::with_cases(1500) })]

        #[test]
        fn any_tokens_give_a_program_or_a_message(top in code(), parameters in code(), body in prop::collection::vec(code(), 0..6)) {
            let body = body.join(" ");
            super::lower_anything(format!("channel int c[2]; {top}; kernel void k({parameters}) {{ {body} }}").as_bytes());
            super::lower_anything(format!("channel int c; void f() {{ {body} }} {top}").as_bytes());
        }
    }
}
