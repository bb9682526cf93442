//! Scripts for Vitis HLS. The system's `tclsh` runs them, and notes their commands.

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
    /// The script's working directory at the time.
    pub folder: PathBuf,
    pub options: Vec<(String, String)>,
    pub words: Vec<String>,
}

impl Call {
    fn new(record: &str) -> Self {
        let mut all = record.split('\x1f').peekable();
        let folder = all.next().unwrap_or_default().into();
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
        Self { name, folder, options, words }
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().rfind(|it| it.0 == name).map(|it| &*it.1)
    }

    /// Each of its words may be a list.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.words.iter().flat_map(|word| match self.folder.join(word).exists() {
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
