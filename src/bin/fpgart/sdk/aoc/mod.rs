//! The stand-in for `aoc`. It checks and links the sources, and leaves the rest to the fallback.

mod options;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use fpgart::bitstream::Vendor;
use fpgart::fallback::Severity;
use fpgart::shim::{self, Disguise, Settings};
use fpgart_base::paths;
use fpgart_bitstream::aocx::write::{self, Design};
use fpgart_bitstream::source::{BuildOptions, Source, TranslationUnit};
use fpgart_bitstream::{KEPT_FLAGS, kept_source};

use self::options::{Options, Question, Stage};
use super::intel::{BOARD, RELEASE};
use super::intel_files::{pack_component, read_source, save, sources_in};
use crate::Usage;
use crate::check::print_findings;
use crate::output::Output;

const HELP: &str = "fpgart's stand-in for aoc. Its files run only on the fallback.

Usage: aoc [OPTIONS] FILE.cl|FILE.aoco|FILE.aocr...

It honours -o, -c, -rtl, -shared, -D, -U, -I, -L, -l, -board, -cl-*, -W, -Werror, -version and
-list-boards. It names any other option, and goes on without it.";

/// A board rounds a product before it adds to it, and hosts compare with that bit for bit. pocl
/// would fuse the two on a CPU that can.
const ROUNDING: &str = "#pragma OPENCL FP_CONTRACT OFF\n";

pub fn run(line: Vec<OsString>) -> Result<()> {
    let words = line.into_iter().skip(1).map(OsString::into_string).collect::<Result<Vec<_>, _>>();
    let words = words.map_err(|word| Usage(format!("aoc: {} is not UTF-8", word.display())))?;
    let mut options = Options::parse(words.into_iter())?;
    if let Some(question) = &options.question {
        // Makefiles cut the release and the first board out of the second line.
        return Output::shared()?.line(match question {
            Question::Version => {
                format!("fpgart's stand-in for aoc\nVersion {RELEASE} Build 0 Pro Edition")
            }
            Question::Boards => format!("Board list:\n  {BOARD}"),
            Question::Help => HELP.into(),
        });
    }
    let Some(last) = options.inputs.last().cloned() else {
        bail!(Usage("aoc: no .cl, .aoco or .aocr file is given".into()));
    };
    if !options.not_honoured.is_empty() {
        let words = options.not_honoured.join(" ");
        let advice =
            if words.contains("channel-depth") { "; see `fpgart sdk --deepen`" } else { "" };
        log::warn!("aoc cannot honour {words}{advice}");
    }
    let settings = Settings::from_environment().unwrap_or_default();
    options.build = build_options(&options, &settings)?;
    match (options.stage, &options.output) {
        (_, output) if paths::ending(&last) == "xml" && options.inputs.len() == 1 => {
            pack_component(&last, &[], output.as_deref())
        }
        (Stage::Compile, None) => {
            options.inputs.chunks(1).try_for_each(|one| build(one, &one[0], &options, &settings))
        }
        _ => build(&options.inputs, &last, &options, &settings),
    }
}

/// Those of the command line, of Intel's compiler itself, and of `fpgart sdk`.
fn build_options(options: &Options, settings: &Settings) -> Result<BuildOptions> {
    let mut build = options.build.clone();
    let board = identifier(options.board.as_deref().unwrap_or(BOARD));
    build.defines.extend(["AOCL", "ACL"].map(|stem| (format!("{stem}_BOARD_{board}"), "1".into())));
    build.parse(shim::vendor_macro(Some(Vendor::Intel)))?;
    build.parse(&settings.options)?;
    Ok(build)
}

fn identifier(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// With no `-o`, the file is in the working folder and is named after an input.
fn output_path(options: &Options, namesake: &Path) -> Result<PathBuf> {
    let ending = options.stage.ending();
    let Some(given) = &options.output else {
        let stem = namesake.file_stem().unwrap_or_default().to_string_lossy();
        return Ok(format!("{}.{ending}", identifier(&stem)).into());
    };
    match &*paths::ending(given) {
        found if found == ending => Ok(given.clone()),
        // That ending alone asks for the stage.
        "aocr" if options.stage == Stage::Finish => Ok(given.clone()),
        "aoco" | "aocr" | "aocx" => {
            bail!(Usage(format!("aoc: {} must end in .{ending}", given.display())))
        }
        _ => Ok(format!("{}.{ending}", given.display()).into()),
    }
}

fn find_library(name: &Path, options: &Options) -> Result<PathBuf> {
    let folders = options.library_dirs.iter().map(PathBuf::as_path).chain([Path::new(".")]);
    let names = [name.into(), name.with_extension("aoclib")];
    let mut places = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    places
        .find(|place| place.is_file())
        .with_context(|| format!("cannot find the library {}", name.display()))
}

/// One for each source, whether it is a file or lies in one.
fn units(inputs: &[PathBuf], options: &Options) -> Result<Vec<TranslationUnit>> {
    let mut paths = inputs.to_vec();
    if options.stage != Stage::Compile {
        let mut environment = BuildOptions::default();
        environment.add_environment();
        for library in &options.libraries {
            paths.push(find_library(library, options)?);
        }
        paths.extend(environment.models);
    }
    let mut units = Vec::new();
    for path in paths {
        let sources = match paths::ending(&path).starts_with("aoc") {
            true => Vec::from_iter(
                sources_in(&path)?
                    .into_iter()
                    .map(|(name, text)| (path.with_file_name(name), text)),
            ),
            false => vec![(path.clone(), read_source(&path)?)],
        };
        ensure!(
            !sources.is_empty() || !inputs.contains(&path),
            "{} has no source for the fallback; build it again from its .cl file",
            path.display()
        );
        for (name, text) in sources {
            units.push(Source::on_disk(name, text.as_bytes()).flatten(&options.build)?);
        }
    }
    Ok(units)
}

/// Build files copy these. Each says that it has no figures, and a real one is left as it is.
fn write_project_folder(folder: &Path) -> Result<()> {
    const NOTE: &[u8] = b"fpgart's stand-in for aoc has synthesised nothing, and has no figures.\n";
    // A host may have the design's name.
    if folder.is_file() {
        return Ok(());
    }
    let log = format!("{}.log", folder.file_name().unwrap_or_default().display());
    let names = ["reports/report.html", "acl_quartus_report.txt", "quartus_sh_compile.log", &log];
    let mut missing = names.into_iter().map(|name| folder.join(name)).filter(|it| !it.exists());
    missing.try_for_each(|path| super::write_output(&path, NOTE))
}

fn build(
    inputs: &[PathBuf],
    namesake: &Path,
    options: &Options,
    settings: &Settings,
) -> Result<()> {
    let output = output_path(options, namesake)?;
    let names = Vec::from_iter(inputs.iter().map(|input| input.display().to_string())).join(", ");
    let is_whole = options.stage != Stage::Compile;
    let linked = shim::link(&units(inputs, options)?, &options.build.flags, is_whole);
    let (text, mut review) = linked.map_err(|log| anyhow!("cannot build {names}\n{log}"))?;

    if options.hides_warnings {
        review.findings.retain(|finding| finding.severity == Severity::Error);
    }
    // The rules are those of Intel's last release, and nothing is known of Altera's.
    if settings.disguise == Some(Disguise::Altera) && !text.is_empty() {
        review.findings.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
    }
    print_findings(&review, Vendor::Intel, &names)?;
    ensure!(
        review.findings.is_empty() || !options.fails_on_warnings,
        "-Werror refuses those warnings"
    );
    if is_whole {
        ensure!(!review.kernels.is_empty(), "there is no kernel in {names}");
        ensure!(
            review.undefined.is_empty(),
            "no source and no library has a body for {}. If it is RTL, give its C model to `fpgart sdk --model`",
            review.undefined.join(", ")
        );
    }

    let is_finished = paths::ending(&output) == Stage::Finish.ending();
    let (flags, rounding) =
        (options.build.flags.join(" "), if is_finished { ROUNDING } else { "" });
    let source = kept_source(&format!("{KEPT_FLAGS}{flags}\n{rounding}{text}"));
    let design = Design {
        source: &source,
        kernels: &review.kernels,
        board: options.board.as_deref(),
        is_finished,
    };
    save(&output, &write::design(&design)?)?;
    if is_whole && !options.is_for_emulator {
        write_project_folder(&output.with_extension(""))?;
    }
    if is_finished && !options.is_for_emulator {
        log::warn!("{} runs only on fpgart's fallback, and on no board", output.display());
    }
    Ok(())
}
