//! The stand-ins for `vitis_hls`, `vivado_hls` and `vitis-run`, which run a project's C simulation.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, bail, ensure};
use fpgart::shim::Settings;
use fpgart_base::paths;

use super::compile::{Compiled, is_source, models};
use super::options::Options;
use super::project::Projects;
use super::sources::Sources;
use super::tcl::{self, Call};
use crate::Usage;
use crate::csim::simulate;
use crate::output::Output;
use crate::run::channels::ChannelFlags;
use crate::sdk::xilinx::RELEASE;

pub fn run(line: Vec<OsString>) -> Result<()> {
    let after = |options: &[&str]| {
        let at = line.iter().position(|word| options.iter().any(|option| word == option))?;
        line.get(at + 1).map(Path::new)
    };
    let has = |option: &str| line.iter().any(|word| word == option);
    let bare = || line.iter().map(Path::new).find(|word| paths::ending(word) == "tcl");
    if let Some(notes) = after(&["--step"]) {
        step(&tcl::read_notes(notes)?)
    } else if has("-version") || has("--version") {
        let line = format!("Vitis HLS v{RELEASE} (64-bit), fpgart's stand-in");
        Output::shared()?.line(line)
    } else if has("-r") {
        Output::shared()?.line(env::var("XILINX_HLS").context("XILINX_HLS is not set")?)
    } else if let Some(script) = after(&["-f"]).or_else(bare) {
        run_script(script, &line)
    } else if has("--csim") || has("--cosim") {
        let rest = line.iter().filter(|word| *word != "--csim" && *word != "--cosim");
        let options = Options::read(rest.cloned().collect())?;
        warn_of(has("--cosim").then_some("--cosim").into_iter().chain(options.not_honoured()));
        run_bench(&options, &options.work_dir.clone().unwrap_or_default().join("hls"))
    } else {
        bail!(Usage("this stand-in takes a Tcl script, or --csim with --config FILE".into()))
    }
}

fn warn_of<'a>(names: impl Iterator<Item = &'a str>) {
    let names = Vec::from_iter(BTreeSet::from_iter(names));
    if !names.is_empty() {
        log::warn!("the fallback makes no RTL, and cannot honour {}", names.join(", "));
    }
}

fn run_script(script: &Path, line: &[OsString]) -> Result<()> {
    // Scripts count on `-f` and their own name in `argv`, and on the absence of this word.
    let arguments = Vec::from_iter(line[1..].iter().filter(|word| *word != "-tclargs").cloned());
    let calls = tcl::run(script, &arguments, Some(line[0].as_ref()))?;
    let projects = Projects::of(&calls);
    projects.save()?;
    if let Some(last) = calls.last() {
        env::set_current_dir(&last.folder)?;
    }
    let options = Options::of(projects.options())?;
    let is_left_out = |call: &&Call| {
        call.name.ends_with("_design") && call.name != "csim_design" && !is_for_link(call, &options)
    };
    warn_of(calls.iter().filter(is_left_out).map(|it| &*it.name).chain(options.not_honoured()));
    if !calls.iter().any(|call| is_simulation(call) || is_for_link(call, &options)) {
        log::warn!("{} has run no test bench, so nothing was built or checked", script.display());
    }
    Ok(())
}

fn is_simulation(call: &Call) -> bool {
    ["csim_design", "cosim_design"].contains(&&*call.name) && call.option("setup").is_none()
}

/// Whether it exports a kernel for `v++ --link`.
fn is_for_link(call: &Call, options: &Options) -> bool {
    let file = call.option("xo").or(call.option("output"));
    let format = call.option("format").or(options.values("hls.syn.export.format").last());
    call.name == "export_design"
        && call.option("flow").is_none()
        && (format == Some("xo") || file.is_some_and(|file| file.ends_with(".xo")))
}

/// Carries out the last of a script's commands so far.
fn step(calls: &[Call]) -> Result<()> {
    let Some((call, earlier)) = calls.split_last() else { return Ok(()) };
    let projects = Projects::of(earlier);
    let given = ["argv", "ldflags"]
        .into_iter()
        .filter_map(|name| Some((format!("hls.csim.{name}"), call.option(name)?.into())));
    let options = Options::of(projects.options().chain(given))?;
    let folder = projects.solution_folder();
    // With no RTL, both simulations are the same run.
    let mut in_solution = earlier.iter().rev().take_while(|it| !it.name.starts_with("open_"));
    let is_same =
        |other: &Call| is_simulation(other) && other.option("argv") == call.option("argv");
    let is_repeated = call.name == "cosim_design" && in_solution.any(is_same);
    if is_simulation(call) && !is_repeated {
        run_bench(&options, &folder)
    } else if is_for_link(call, &options) {
        let named = call.option("xo").or(call.option("output"));
        let named = named.or(options.values("hls.syn.export.output").last());
        let path = named.map_or(folder.join("impl/export"), PathBuf::from).with_extension("xo");
        super::write(&path, &Compiled::of(&[], &options)?.to_bytes()?)
    } else {
        Ok(())
    }
}

/// Benches open their data by relative paths, so this runs one in the folder where Vitis would.
fn run_bench(options: &Options, solution: &Path) -> Result<()> {
    let named = |option| options.values(option).map(PathBuf::from);
    let (bench, data): (Vec<_>, Vec<_>) = named("hls.tb.file").partition(|it| is_source(it));
    ensure!(!bench.is_empty(), "the project has no test bench; `add_files -tb FILE` adds one");
    let design = named("hls.syn.file").filter(|it| is_source(it));
    let sources = Sources::read(design.chain(bench).chain(models()), options, true)?;
    let folder = solution.join("csim/build");
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for path in data.iter().filter(|path| path.exists()) {
        copy_into(path, &folder).with_context(|| format!("cannot copy {}", path.display()))?;
    }
    let arguments = options.values("hls.csim.argv").last().unwrap_or_default();
    let arguments = shlex::split(arguments).context("a quote in argv is not closed")?;
    let settings = Settings::from_environment().unwrap_or_default();
    let dataflow = ChannelFlags { channels: settings.reports_channels, ..Default::default() };
    let bench = sources.bench()?;
    env::set_current_dir(&folder)?;
    simulate(&bench, arguments.into_iter().map(Into::into), settings.timeout, &dataflow)
}

fn copy_into(path: &Path, folder: &Path) -> io::Result<()> {
    let Some(target) = path.file_name().map(|name| folder.join(name)) else { return Ok(()) };
    if !path.is_dir() {
        // An earlier copy may be read-only.
        let _ = fs::remove_file(&target);
        return fs::copy(path, target).map(drop);
    }
    // A folder that holds the project would be copied without end.
    if folder.canonicalize()?.starts_with(path.canonicalize()?) {
        return Ok(());
    }
    fs::create_dir_all(&target)?;
    fs::read_dir(path)?.try_for_each(|entry| copy_into(&entry?.path(), &target))
}
