//! Scripts for Vitis HLS. The system's `tclsh` runs them, and their commands become the options
//! that a component's `.cfg` file has for the same purpose.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::sdk::xilinx::RELEASE;

const COMMANDS: &str = include_str!("commands.tcl");
/// The options that take no value.
const SWITCHES: [&str; 18] = [
    "tb",
    "reset",
    "upgrade",
    "appendflags",
    "blackbox",
    "clean",
    "O",
    "setup",
    "profile",
    "off",
    "recursive",
    "region",
    "rewind",
    "register",
    "interrupt",
    "enable_flush",
    "skip_exit_check",
    "disable_start_propagation",
];

/// One command, with its options apart from its other words.
pub struct Call {
    pub name: String,
    options: Vec<(String, String)>,
    words: Vec<String>,
}

impl Call {
    fn new(record: &str) -> Self {
        let mut all = record.split('\x1f').peekable();
        let name = all.next().unwrap_or_default().into();
        let (mut options, mut words) = (Vec::new(), Vec::new());
        while let Some(word) = all.next() {
            let Some(option) = word.strip_prefix('-') else {
                words.push(word.into());
                continue;
            };
            let (option, attached) =
                option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
            let has_words = option.ends_with("flags") || option == "argv";
            let is_value = |next: &&str| has_words || !next.starts_with('-');
            let value = attached
                .or_else(|| all.next_if(|next| !SWITCHES.contains(&option) && is_value(next)));
            options.push((option.into(), value.unwrap_or("true").into()));
        }
        Self { name, options, words }
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().rfind(|it| it.0 == name).map(|it| &*it.1)
    }

    /// Each of its words may be a list.
    fn files(&self) -> impl Iterator<Item = &str> {
        self.words.iter().flat_map(|word| match Path::new(word).exists() {
            true => vec![&**word],
            false => word.split_whitespace().map(|it| it.trim_matches(['{', '}', '"'])).collect(),
        })
    }
}

/// Runs a script, and returns its commands. `stepper` is the program that carries out its steps.
pub fn run(script: &Path, arguments: &[OsString], stepper: Option<&Path>) -> Result<Vec<Call>> {
    let folder = tempfile::tempdir()?;
    let [commands, notes] = ["commands.tcl", "notes"].map(|name| folder.path().join(name));
    fs::write(&commands, COMMANDS).and_then(|()| fs::write(&notes, ""))?;
    let status = Command::new("tclsh")
        .args([&*commands, &notes, stepper.unwrap_or(Path::new("")), script])
        .args(arguments)
        .env("FPGART_RELEASE", RELEASE)
        .status()
        .with_context(|| {
            let advice = "on Debian and Ubuntu, `apt install tcl`";
            format!("{} needs tclsh ({advice}), which cannot be run", script.display())
        })?;
    ensure!(status.success(), "{} has ended with {status}", script.display());
    read_notes(&notes)
}

pub fn read_notes(path: &Path) -> Result<Vec<Call>> {
    Ok(fpgart_base::text::read_text(path)?.split_terminator('\x1e').map(Call::new).collect())
}

/// What the commands of a script have set up by their end.
#[derive(Default)]
pub struct Project {
    pub folder: PathBuf,
    /// The folder of the open solution, inside the project's.
    pub solution: PathBuf,
    /// Those of the project, and those of its open solution.
    files: Vec<(String, String)>,
    settings: Vec<(String, String)>,
}

impl Project {
    pub fn of(calls: &[Call]) -> Self {
        let mut project = Self::default();
        calls.iter().for_each(|call| project.apply(call));
        project
    }

    fn apply(&mut self, call: &Call) {
        let first = call.words.first().map_or("", |it| it);
        let is_new = |old: &Path| old != Path::new(first) || call.option("reset").is_some();
        match &*call.name {
            "open_project" | "open_component" if is_new(&self.folder) => {
                *self = Self { folder: first.into(), solution: "hls".into(), ..Self::default() };
            }
            "open_solution" if is_new(&self.solution) => {
                (self.solution, self.settings) = (first.into(), Vec::new());
            }
            "set_top" => self.files.push(("syn.top".into(), first.into())),
            "add_files" | "add_file" => {
                let side = if call.option("tb").is_some() { "tb" } else { "syn" };
                for file in call.files() {
                    self.files.push((format!("{side}.file"), file.into()));
                    self.files.extend(["cflags", "csimflags"].into_iter().filter_map(|kind| {
                        let flags = call.option(kind)?;
                        Some((format!("{side}.file_{kind}"), format!("{file},{flags}")))
                    }));
                }
            }
            "remove_files" | "remove_file" => {
                self.files.retain(|(_, value)| call.files().all(|file| file != value));
            }
            name if name.starts_with("set_directive_") => {
                let kind = name.trim_start_matches("set_directive_");
                let options = call.options.iter().map(|(key, value)| format!("{key}={value}"));
                let words = Vec::from_iter(call.words.iter().cloned().chain(options));
                self.settings.push((format!("syn.directive.{kind}"), words.join(" ")));
            }
            name if name.starts_with("config_") => {
                let group = name.trim_start_matches("config_");
                let setting =
                    |(key, value): &(_, String)| (format!("syn.{group}.{key}"), value.clone());
                self.settings.extend(call.options.iter().map(setting));
            }
            _ => {}
        }
    }

    /// Under the names that `v++` has for them.
    pub fn options(&self) -> impl Iterator<Item = (String, String)> {
        let all = self.files.iter().chain(&self.settings);
        all.map(|(name, value)| (format!("hls.{name}"), value.clone()))
    }
}
