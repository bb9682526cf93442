//! `fpgart sdk`, and the vendors' tools that this program stands in for.

mod aoc;
mod aocl;
mod emconfigutil;
mod folder;
mod intel;
mod intel_files;
mod libtool;
mod platform;
mod platforminfo;
mod vpp;
mod xilinx;

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fpgart::shim::Disguise;

use crate::exec::{self, HostFlags, Needs};
use crate::output::Output;

/// Run a project's own build with stand-ins for a vendor's tools, and its hosts on the fallback
///
/// It exits with the command's own status. With no command it prints the settings, as for
/// `eval "$(fpgart sdk intel)"`.
#[derive(clap::Args)]
pub struct Sdk {
    /// Whose tools, and whose platform the hosts see
    #[arg(value_name = "VENDOR")]
    disguise: Disguise,
    /// Print the settings as NAME=VALUE with no quotes, for a CI job's file of variables
    #[arg(long, conflicts_with_all = ["command", "json"])]
    env_file: bool,
    /// Print the settings as JSON
    #[arg(long, conflicts_with = "command")]
    json: bool,
    /// The command and its arguments, such as `make run`
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    flags: HostFlags,
}

/// A vendor's program. Its stand-in is a link to this one, which goes by the name it is called by.
pub struct Tool {
    name: &'static str,
    /// It takes the whole command line, with the program's name first.
    pub run: fn(Vec<OsString>) -> Result<()>,
}

impl Tool {
    /// The one that this process has been started as.
    pub fn called() -> Option<&'static Self> {
        let program = env::args_os().next()?;
        let name = Path::new(&program).file_name()?;
        xilinx::TOOLS.iter().chain(intel::TOOLS).find(|tool| tool.name == name)
    }
}

impl Sdk {
    pub fn run(self, verbose: u8) -> Result<()> {
        // The hosts are yet to be built, so any of them may need what only the real XRT has.
        let mut needs = Needs { aliases: true, ..Needs::of(&self.command) };
        needs.extensions |= fpgart::shim::xrt_library_folder().is_some();
        let mut command =
            self.flags.command(Some(self.disguise), &self.command, &needs, verbose)?;
        let root = match self.disguise {
            Disguise::Xilinx => xilinx::install(&mut command)?,
            _ => intel::install(&mut command)?,
        };
        command.env("PATH", exec::around(&[root.join("bin").as_ref()], "PATH", None));
        if self.command.is_empty() { self.print(&command) } else { exec::replace_with(command) }
    }

    fn print(&self, command: &Command) -> Result<()> {
        fn text(word: &OsStr) -> Result<&str> {
            word.to_str().with_context(|| format!("{} is not UTF-8", word.display()))
        }
        let mut settings = BTreeMap::new();
        for (name, value) in command.get_envs() {
            settings.insert(text(name)?, value.map(text).transpose()?);
        }
        let mut output = Output::shared()?;
        if self.json {
            return output.json(&settings);
        }
        let line = |(name, value): (&str, Option<&str>)| match value {
            _ if self.env_file => {
                let value = value.unwrap_or_default();
                ensure!(!value.contains(['\n', '\r']), "{name} would have a line break in it");
                Ok(format!("{name}={value}"))
            }
            Some(value) => Ok(format!("export {name}={}", shlex::try_quote(value)?)),
            None => Ok(format!("unset {name}")),
        };
        let lines = settings.into_iter().map(line).collect::<Result<Vec<_>>>()?;
        output.bytes(lines.join("\n").as_bytes())
    }
}

/// The vendors' compilers make the folder of their output.
fn write_output(path: &Path, bytes: &[u8]) -> Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(Path::new("")))
        .and_then(|()| fpgart_base::atomic::write(path, |out| out.write_all(bytes)))
        .with_context(|| format!("cannot write {}", path.display()))
}
