//! Attributes and pragmas that no compiler knows, and so ignores, and a type that hosts mistake.

use fpgart_bitstream::Vendor;

use super::finding::MISTAKE;
use super::hints::{Hint, Value};
use super::{Design, intel_hints};
use crate::dialect::{self, ANNOTATED, HINTS, is_in};

const XILINX_ATTRIBUTES: &str = "xcl_array_partition xcl_array_reshape xcl_data_pack xcl_dataflow \
    xcl_dependence xcl_latency xcl_loop_tripcount xcl_max_work_group_size xcl_pipeline_loop \
    xcl_pipeline_workitems xcl_reqd_pipe_depth xcl_zero_global_work_offset";
/// The usual ones among those that clang has, and the one behind Intel's `ihc_apint.h`.
const COMMON_ATTRIBUTES: &str = "aligned always_inline endian ext_vector_type noinline nounroll \
    opencl_unroll_hint overloadable packed reqd_work_group_size unavailable unroll unused \
    vec_type_hint work_group_size_hint ap_int";
/// Those of C compilers, which headers that are shared with a host may have.
const COMMON_PRAGMAS: &str = "OPENCL STDC GCC clang acc omp once pack message warning region \
    endregion float_control unroll nounroll";
const EXTENSIONS: &str = "cl_intel_channels cl_altera_channels cl_intel_fpga_host_pipe \
    cl_intel_arbitrary_precision_integers cl_khr_fp16 cl_khr_fp64";
/// How alike two names must be for one to be taken for a slip of the other, from 0 to 1.
const LIKENESS: f64 = 0.7;

/// The vendor that alone has a hint.
pub(super) fn owner(Hint { written, .. }: &Hint<'_>) -> Option<Vendor> {
    let name = &*written.name;
    match written.is_pragma {
        true if is_in(COMMON_PRAGMAS, name) => None,
        true if name == "HLS" => Some(Vendor::Xilinx),
        true => intel_hints::pragmas().any(|it| it == name).then_some(Vendor::Intel),
        false if is_in(COMMON_ATTRIBUTES, name) => None,
        false if is_in(XILINX_ATTRIBUTES, name) => Some(Vendor::Xilinx),
        false => (is_in(HINTS, name) || is_in(ANNOTATED, name)).then_some(Vendor::Intel),
    }
}

fn attributes() -> impl Iterator<Item = &'static str> {
    [HINTS, ANNOTATED, XILINX_ATTRIBUTES, COMMON_ATTRIBUTES]
        .into_iter()
        .flat_map(str::split_whitespace)
}

/// Whether only clang can tell if there is such an attribute.
pub(super) fn is_strange_attribute(hint: &dialect::Hint) -> bool {
    !hint.is_pragma && !attributes().any(|known| known == hint.name)
}

fn nearest(name: &str, known: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    let likeness = |known: &str| {
        strsim::normalized_damerau_levenshtein(&name.to_lowercase(), &known.to_lowercase())
    };
    let best = known.map(|known| (likeness(known), known)).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|best| best.0 >= LIKENESS).map(|best| best.1)
}

/// Either vendor's hints pass, since portable designs have both.
pub(super) fn check(design: &Design<'_>) {
    check_long_long(design);
    let pragmas = || COMMON_PRAGMAS.split_whitespace().chain(["HLS"]).chain(intel_hints::pragmas());
    for hint in &design.hints {
        let name = &*hint.written.name;
        let (what, meant) = if let Some((extension, _)) = hint.written.extension() {
            // Devices have many more extensions, and all their names start alike.
            let is_near = |known: &&str| strsim::damerau_levenshtein(extension, known) <= 2;
            match EXTENSIONS.split_whitespace().find(is_near) {
                Some(meant)
                    if !is_in(EXTENSIONS, extension) && !extension.starts_with("cl_amd_") =>
                {
                    (format!("extension `{extension}`"), Some(meant))
                }
                _ => continue,
            }
        } else if hint.written.is_pragma
            && !name.is_empty()
            && !pragmas().any(|known| known == name)
        {
            (format!("pragma `{name}`"), nearest(name, pragmas()))
        } else if hint.is_clangs == Value::Number(0) {
            (format!("attribute `{name}`"), nearest(name, attributes()))
        } else {
            continue;
        };
        let advice = meant.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
        design.report_hint(hint, MISTAKE, format!("unknown {what} is ignored{advice}"));
    }
}

fn check_long_long(design: &Design<'_>) {
    let source = &design.parsed.source;
    let is_it = |&token: &usize| [source.word(token), source.word(token + 1)] == ["long"; 2];
    let places = (0..source.tokens.len()).filter(is_it);
    let mut places = places.map(|token| source.place(source.span(token).start));
    // The system's headers declare such types for whoever wants them.
    if let Some(place) = places.find(|place| !place.starts_with("/usr/")) {
        let what = "`long long` has 128 bits here, and 64 on a host; did you mean `long`?";
        design.report(&place, MISTAKE, what);
    }
}
