//! From the host's source and options to a program that pocl has built.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use cl_sys::*;
use fpgart_bitstream::source::{
    BuildOptions, CHECK_FLAG, DEBUG_FLAG, OVERREAD_FLAG, Source, TranslationUnit,
};
use fpgart_bitstream::{KEPT_FLAGS, KEPT_SOURCE_MAGIC, kept_source};
use fpgart_frontend::checks::Level;
use fpgart_frontend::{Lowered, Target, lower};
use fpgart_opencl::api::{Handle, info};

use super::programs::{Build, DataflowProgram};
use super::{bitcode, pocl};
use crate::CacheKey;
use crate::checks::{Checks, Mode};

/// Options of the vendors' compilers and of the fallback's own, which mean nothing to pocl.
const VENDOR_FLAGS: [&str; 9] = [
    "-fpgart-",
    "-U",
    "-fp-relaxed",
    "-fpc",
    "-ffp-",
    "-march=",
    "-board=",
    "-no-interleaving",
    "-cl-uniform-work-group-size",
];

/// `CL_DEVICE_OPENCL_C_FEATURES`, whose answer has a version and a name in each 68 bytes.
const DEVICE_FEATURES: u32 = 0x106f;

/// A status and a log.
pub(super) type Refusal = (i32, String);
/// The device to ask, and those that the host named.
pub(super) type Devices<'a> = (Handle, &'a [Handle]);

pub(super) unsafe fn compile(
    source: &[u8],
    options: String,
    context: Handle,
    devices: Devices<'_>,
) -> (Build, i32) {
    let attempt = || {
        let (unit, flags) = gather(source, &options)?;
        let hls = unsafe { super::hls::build(&unit.text, &flags, context, devices) };
        hls.unwrap_or_else(|| unsafe { build(&unit, &flags, context, devices) })
    };
    let (build, status) =
        attempt().unwrap_or_else(|(status, log)| (Build { log, ..Build::default() }, status));
    (Build { options, ..build }, status)
}

/// No shell stands between a host and its compiler, so `-DSEPARATOR='x'` is a character.
pub(super) fn with_characters_escaped(line: &str) -> String {
    let is_character = |word: &str| matches!(word.as_bytes(), [.., b'=', b'\'', _, b'\'']);
    let escaped =
        |word: &str| if is_character(word) { word.replace('\'', "\\'") } else { word.into() };
    Vec::from_iter(line.split(' ').map(escaped)).join(" ")
}

fn gather(source: &[u8], line: &str) -> Result<(TranslationUnit, BuildOptions), Refusal> {
    let text = String::from_utf8_lossy(source);
    let kept = text.lines().find_map(|line| line.strip_prefix(KEPT_FLAGS)).unwrap_or_default();
    let line = with_characters_escaped(&format!("{line} {kept}"));
    let mut options = BuildOptions::default();
    options.parse(&line).map_err(|error| (CL_INVALID_BUILD_OPTIONS, format!("error: {error}")))?;
    // A kept source has the environment's macros and models in it.
    match text.contains(KEPT_SOURCE_MAGIC) {
        true => options.add_switches(),
        false => options.add_environment(),
    }
    let unit = Source::on_disk("<source>".into(), source).flatten(&options);
    Ok((unit.map_err(|error| (CL_BUILD_PROGRAM_FAILURE, format!("error: {error}")))?, options))
}

pub(super) unsafe fn build(
    unit: &TranslationUnit,
    given: &BuildOptions,
    context: Handle,
    (device, devices): Devices<'_>,
) -> Result<(Build, i32), Refusal> {
    let has = |flag: &str| given.flags.iter().any(|given| given == flag);
    let mode = Mode { is_exact: has(CHECK_FLAG), allows_overread: has(OVERREAD_FLAG) };
    let usual = if has("-fpgart-unchecked") { Level::None } else { Level::Guards };
    let level = if mode.is_exact { Level::Exact } else { usual };
    // This line has what this very code made of the source, which spares clang the next time.
    let kept_lowering = format!("// fpgart {} {level:?} made of it ", crate::host().code_hash);
    let kept = unit.text.lines().find_map(|line| line.strip_prefix(&kept_lowering));
    let kept = kept.and_then(|json| serde_json::from_str::<Lowered>(json).ok());
    let is_kept = kept.is_some();
    let lowered = kept.map_or_else(|| unsafe { lower_for(device, unit, &given.flags, level) }, Ok);
    let lowered = lowered.map_err(|log| (CL_BUILD_PROGRAM_FAILURE, log))?;
    let mut flags = vec!["-cl-kernel-arg-info"];
    let is_vendors = |flag: &&str| VENDOR_FLAGS.iter().any(|stem| flag.starts_with(stem));
    flags.extend(given.flags.iter().map(String::as_str).filter(|flag| !is_vendors(flag)));
    flags.retain(|flag| !flag.starts_with("-cl-std=CL1"));
    // pocl finds an earlier build only by the same flags, and a kept source repeats the host's.
    let mut seen = std::collections::HashSet::new();
    flags.retain(|flag| seen.insert(*flag));
    if !flags.iter().any(|flag| flag.starts_with("-cl-std=")) {
        flags.push(if lowered.has_statics { "-cl-std=CL3.0" } else { "-cl-std=CL1.2" });
    }
    flags.extend(has(DEBUG_FLAG).then_some("-cl-opt-disable"));
    let flags = CString::new(flags.join(" ")).unwrap_or_default();

    let (program, status, log) =
        unsafe { bitcode::build(&lowered.text, &flags, context, (device, devices)) }?;
    let program = Arc::new(program);
    let causes = if status == CL_SUCCESS { "" } else { &lowered.likely_causes };
    let log = format!("{causes}{}{}", lowered.warnings, tidy(&log));
    let kept = (lowered.layout.is_some() && status == CL_SUCCESS).then(|| {
        let flags = given.flags.join(" ").replace(['\n', '\r'], " ");
        let json = serde_json::to_string(&lowered).unwrap_or_default();
        let source = &lowered.preprocessed;
        match unit.text.find(KEPT_SOURCE_MAGIC).filter(|_| is_kept) {
            Some(start) => unit.text[start..].into(),
            None => kept_source(&format!("{KEPT_FLAGS}{flags}\n{kept_lowering}{json}\n{source}")),
        }
    });
    let Lowered { layout, kernels, sites, .. } = lowered;
    let layout = layout.filter(|_| status == CL_SUCCESS);
    let design = layout.map(Arc::new).map(|layout| {
        let checks = Checks::new(sites, layout.clone(), &kernels, mode);
        Arc::new(DataflowProgram::new(layout, checks, program.clone(), device))
    });
    let program = Some(program);
    Ok((Build { program, design, kernels, kept_source: kept, log, ..Build::default() }, status))
}

unsafe fn lower_for(
    device: Handle,
    unit: &TranslationUnit,
    flags: &[String],
    checks: Level,
) -> Result<Lowered, String> {
    let ask = |what| unsafe { info!(pocl(), clGetDeviceInfo(device, what)) };
    let mut extensions = ask(CL_DEVICE_EXTENSIONS).text().unwrap_or_default();
    // A pocl from before OpenCL 3.0 has none.
    let (mut features, mut size) = (vec![0_u8; 256 * 68], 0);
    ask(DEVICE_FEATURES).1(features.len(), features.as_mut_ptr().cast(), &raw mut size);
    features.truncate(size);
    for feature in
        features.chunks_exact(68).filter_map(|it| CStr::from_bytes_until_nul(&it[4..]).ok())
    {
        extensions += &format!(" {}", feature.to_string_lossy());
    }
    let has_images = ask(CL_DEVICE_IMAGE_SUPPORT).value::<u32>().is_ok_and(|it| it != 0);
    let target = Target { flags, extensions: &extensions, has_images, checks };
    let Some(contents) = unit.whole_contents() else { return lower(unit, &target) };
    let maker = format!("clang {:?}", (flags, &extensions, has_images, checks));
    let (key, mut made) = (CacheKey { maker: &maker, contents, flags: &flags.join(" ") }, None);
    let json = (crate::host().cached)(key, &mut || {
        let lowered = made.insert(lower(unit, &target)).as_ref().ok()?;
        serde_json::to_vec(&(lowered, &lowered.preprocessed)).ok()
    });
    let cached = || {
        let (lowered, preprocessed) = serde_json::from_slice(&json?).ok()?;
        Some(Ok(Lowered { preprocessed, ..lowered }))
    };
    made.or_else(cached).unwrap_or_else(|| lower(unit, &target))
}

/// Words pocl's messages as clang's own, and each once, though a function may have several copies.
/// Their columns are those of the lowered text, so they go.
fn tidy(log: &str) -> String {
    let reword = |line: &str| {
        let (level, rest) =
            line.split_once(": ").filter(|it| ["error", "warning"].contains(&it.0))?;
        let (place, message) = rest.split_once(": ")?;
        let (place, column) = place.split(" <Spelling=").next()?.rsplit_once(':')?;
        column.parse::<u32>().ok().map(|_| format!("{place}: {level}: {message}"))
    };
    let mut seen = std::collections::HashSet::new();
    let lines = log.lines().map(|line| reword(line).unwrap_or(line.into()) + "\n");
    lines.filter(|line| seen.insert(line.clone())).collect()
}
