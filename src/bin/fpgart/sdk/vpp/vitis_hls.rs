//! The stand-ins for `vitis_hls`, `vivado_hls` and `vitis-run`, which run a project's C simulation.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result, bail, ensure};
use fpgart::shim::Settings;
use fpgart_base::paths;
use fpgart_hls::Bench;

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
    if let [_, option, notes, arguments @ ..] = &line[..]
        && option == "--bench"
    {
        let (calls, here) = (tcl::read_notes(notes.as_ref())?, env::current_dir()?);
        env::set_current_dir(calls.last().map_or(&here, |call| &call.folder))?;
        run_bench(build_bench(&options_after(&calls)?)?, &here, arguments.into())
    } else if let Some(notes) = after(&["--step"]) {
        step(notes)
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
        let folder =
            bench_folder(&options, &options.work_dir.clone().unwrap_or_default().join("hls"))?;
        run_bench(build_bench(&options)?, &folder, bench_arguments(&options)?)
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
        log::warn!("{} has run no test bench, so it has checked no result", script.display());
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

/// Those for the last of some commands.
fn options_after(calls: &[Call]) -> Result<Options> {
    let given = ["argv", "ldflags"]
        .into_iter()
        .filter_map(|name| Some((format!("hls.csim.{name}"), calls.last()?.option(name)?.into())));
    Options::of(Projects::of(calls).options().chain(given))
}

/// Carries out the last of a script's commands so far.
fn step(notes: &Path) -> Result<()> {
    let calls = tcl::read_notes(notes)?;
    let Some((call, earlier)) = calls.split_last() else { return Ok(()) };
    let (options, solution) = (options_after(&calls)?, Projects::of(&calls).solution_folder());
    // With no RTL, both simulations are the same run.
    let mut in_solution = earlier.iter().rev().take_while(|it| !it.name.starts_with("open_"));
    let is_same =
        |other: &Call| is_simulation(other) && other.option("argv") == call.option("argv");
    let is_repeated = call.name == "cosim_design" && in_solution.any(is_same);
    if call.name == "csim_design" || (is_simulation(call) && !is_repeated) {
        let (bench, folder) = (build_bench(&options)?, bench_folder(&options, &solution)?);
        write_program(notes, &folder)?;
        if is_simulation(call) {
            return run_bench(bench, &folder, bench_arguments(&options)?);
        }
    } else if is_for_link(call, &options) {
        let named = call.option("xo").or(call.option("output"));
        let named = named.or(options.values("hls.syn.export.output").last());
        let path = named.map_or(solution.join("impl/export"), PathBuf::from).with_extension("xo");
        return super::write(&path, &Compiled::of(&[], &options)?.to_bytes()?);
    }
    Ok(())
}

/// Projects run `csim.exe` themselves. A bench needs the engine, so that is a script which calls this tool.
fn write_program(notes: &Path, folder: &Path) -> Result<()> {
    let [program, kept] = ["csim.exe", "csim.notes"].map(|name| folder.join(name));
    let tool = Path::new(&env::var_os("XILINX_HLS").context("XILINX_HLS is not set")?)
        .join("bin/vitis_hls");
    let words = [tool.to_string_lossy(), "--bench".into(), kept.to_string_lossy()];
    let script =
        format!("#!/bin/sh\nexec {} \"$@\"\n", shlex::try_join(words.iter().map(|it| &**it))?);
    fs::copy(notes, &kept)
        .and_then(|_| fs::write(&program, script))
        .and_then(|()| fs::set_permissions(&program, fs::Permissions::from_mode(0o755)))
        .with_context(|| format!("cannot write {}", program.display()))
}

fn build_bench(options: &Options) -> Result<Bench> {
    let named = |option| options.values(option).map(PathBuf::from).filter(|it| is_source(it));
    let has_bench = named("hls.tb.file").next().is_some();
    ensure!(has_bench, "the project has no test bench; `add_files -tb FILE` adds one");
    let files = named("hls.syn.file").chain(named("hls.tb.file")).chain(models());
    Sources::read(files, options, true)?.bench()
}

/// Benches open their data by relative paths, so this fills the folder where Vitis would run one.
fn bench_folder(options: &Options, solution: &Path) -> Result<PathBuf> {
    let folder = solution.join("csim/build");
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for path in
        options.values("hls.tb.file").map(Path::new).filter(|it| it.exists() && !is_source(it))
    {
        copy_into(path, &folder).with_context(|| format!("cannot copy {}", path.display()))?;
    }
    Ok(folder)
}

fn bench_arguments(options: &Options) -> Result<Vec<OsString>> {
    let line = options.values("hls.csim.argv").last().unwrap_or_default();
    let words = shlex::split(line).context("a quote in argv is not closed")?;
    Ok(words.into_iter().map(Into::into).collect())
}

fn run_bench(bench: Bench, folder: &Path, arguments: Vec<OsString>) -> Result<()> {
    let settings = Settings::from_environment().unwrap_or_default();
    let dataflow = ChannelFlags { channels: settings.reports_channels, ..Default::default() };
    env::set_current_dir(folder)?;
    simulate(&bench, arguments, settings.timeout, &dataflow)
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
