//! The command line of `v++`, and the configuration files that it names.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser};

use super::project::Projects;
use super::sources::parse_flags;
use super::tcl;
use crate::sdk::xilinx::RELEASE;

/// Options with a value that are about files, speed or reports, and change nothing that a host sees.
const IDLE: [&str; 18] = [
    "part",
    "temp_dir",
    "log_dir",
    "report_dir",
    "report_level",
    "optimize",
    "jobs",
    "messageDb",
    "remote_ip_cache",
    "platform_repo_paths",
    "user_ip_repo_paths",
    "kernel_frequency",
    "freqhz",
    "package.out_dir",
    "hls.jobs",
    "hls.flow_target",
    "hls.clock",
    "hls.package.output.format",
];
/// The families of options that place, route, clock or watch the hardware, of which there is none.
const HARDWARE: [&str; 26] = [
    "advanced",
    "clock",
    "connectivity",
    "debug",
    "hls",
    "linkhook",
    "package",
    "profile",
    "vivado",
    "aie",
    "drc",
    "xp",
    "dk",
    "slr",
    "profile_kernel",
    "trace_memory",
    "max_memory_ports",
    "memory_port_data_width",
    "custom_script",
    "from_step",
    "to_step",
    "reuse_impl",
    "reuse_bit",
    "sys_config",
    "report",
    "interactive",
];
/// Those that take no value on the command line.
const SWITCHES: [&str; 11] = [
    "save-temps",
    "debug",
    "verbose",
    "no_ip_cache",
    "export_script",
    "version_check",
    "package.defer_aie_run",
    "package.enable_aie_debug",
    "package.no_image",
    "package.emu_ps_debug",
    "profile.default_trace",
];
const SHORT_NAMES: [(&str, char); 6] = [
    ("save-temps", 's'),
    ("debug", 'g'),
    ("report_level", 'R'),
    ("optimize", 'O'),
    ("jobs", 'j'),
    ("report", 'r'),
];
/// Those that the stand-in reads, under the names that their families give them.
const READ: [&str; 29] = [
    "nk",
    "sc",
    "sp",
    "connectivity.nk",
    "connectivity.sc",
    "connectivity.stream_connect",
    "connectivity.sp",
    "hls.syn.file",
    "hls.syn.blackbox.file",
    "hls.syn.top",
    "hls.syn.cflags",
    "hls.syn.file_cflags",
    "hls.syn.dataflow.fifo_depth",
    "hls.package.output.file",
    "hls.tb.file",
    "hls.tb.cflags",
    "hls.tb.file_cflags",
    "hls.syn.csimflags",
    "hls.syn.file_csimflags",
    "hls.csim.argv",
    "hls.csim.ldflags",
    "hls.pre_tcl",
    "hls.syn.export.format",
    "hls.syn.export.output",
    "hls.syn.interface.s_axilite_mailbox",
    "hls.syn.interface.s_axilite_auto_restart_counter",
    "hls.tb.file_csimflags",
    "hls.max_memory_ports",
    "hls.package.output.syn",
];

/// fpgart's stand-in: builds kernels for the fallback, and links them into an xclbin that only it runs
#[derive(Parser)]
#[command(name = "v++", version = format!("v{RELEASE} (64-bit), fpgart's stand-in").leak() as &str, args_override_self = true)]
#[command(disable_version_flag = true, group = clap::ArgGroup::new("step").args(["compile", "link", "package"]))]
pub struct Options {
    /// Compile sources into an .xo file
    #[arg(short, long)]
    pub compile: bool,
    /// Link .xo files into an xclbin
    #[arg(short, long)]
    pub link: bool,
    /// Copy an xclbin
    #[arg(short, long)]
    pub package: bool,
    /// The function that is the kernel
    #[arg(short, long)]
    pub kernel: Option<String>,
    /// The file to write
    #[arg(short, long)]
    pub output: Option<PathBuf>,
    /// Any of them gives a file for the fallback
    #[arg(short, long, value_parser = ["sw_emu", "hw_emu", "hw"])]
    pub target: Option<String>,
    /// The platform's name, which decides what memories there are
    #[arg(short = 'f', long, alias = "xdevice")]
    pub platform: Option<String>,
    /// Define a macro
    #[arg(short = 'D', long)]
    pub define: Vec<String>,
    /// Look for headers in this folder
    #[arg(short = 'I', long)]
    pub include: Vec<PathBuf>,
    /// Read more options from a file
    #[arg(long)]
    config: Vec<PathBuf>,
    /// With -c, only hls is known
    #[arg(long, value_parser = ["hls"])]
    mode: Option<String>,
    /// The folder for the .xo file of --mode hls
    #[arg(long = "work_dir")]
    pub work_dir: Option<PathBuf>,
    /// Print the version
    #[arg(short = 'v', long, action = ArgAction::Version)]
    version: (),
    /// Sources, .xo files or an xclbin
    pub inputs: Vec<PathBuf>,
    #[arg(long = "input_files", hide = true)]
    input_files: Vec<PathBuf>,
    /// The other options, as names and values.
    #[arg(skip)]
    pub others: Vec<(String, String)>,
}

fn words(options: impl IntoIterator<Item = (String, String)>) -> Vec<OsString> {
    options.into_iter().map(|(name, value)| format!("--{name}={value}").into()).collect()
}

fn read_config(path: &Path) -> Result<Vec<(String, String)>> {
    let text = fpgart_base::text::read_text(path)
        .with_context(|| format!("cannot read {}", path.display()))?;
    let mut options =
        fpgart_hls::config_options(&text).map_err(|why| anyhow!("{}: {why}", path.display()))?;
    // The files of a component are named from its own folder.
    let beside = |name: &str| path.with_file_name(name).to_string_lossy().into_owned();
    for (name, value) in options.iter_mut().filter(|it| it.0.starts_with("hls.")) {
        if name.ends_with(".file") {
            *value = beside(value);
        } else if name.ends_with("flags") {
            let flags = value.split_once(',').filter(|_| name.contains(".file_"));
            let build = parse_flags(flags.map_or(value, |it| it.1))?;
            for folder in build.include_dirs.iter().filter(|it| it.is_relative()) {
                let flag = format!("-I{}", beside(&folder.to_string_lossy()));
                *value = format!("{value} {}", shlex::try_quote(&flag)?);
            }
        }
    }
    Ok(options)
}

/// The options that add the C model of an RTL black box, from the JSON file that describes it.
fn read_black_box(path: &Path) -> Result<Vec<(String, String)>> {
    let cannot_read = || format!("cannot read the black box {}", path.display());
    let text = fpgart_base::text::read_text(path).with_context(cannot_read)?;
    let description: serde_json::Value = serde_json::from_str(&text).with_context(cannot_read)?;
    let mut options = Vec::new();
    for model in description["c_files"].as_array().into_iter().flatten() {
        let [name, flags] = ["c_file", "cflag"].map(|key| model[key].as_str().unwrap_or_default());
        let file = Some(path.with_file_name(name)).filter(|it| it.exists()).unwrap_or(name.into());
        options.push(("hls.syn.file".into(), file.display().to_string()));
        options.push(("hls.syn.file_cflags".into(), format!("{},{flags}", file.display())));
    }
    Ok(options)
}

impl Options {
    /// It exits with 2 on an option that `v++` does not have.
    pub fn read(line: Vec<OsString>) -> Result<Self> {
        let (given, mut from_files) = (Self::parse_words(&line), Vec::new());
        for path in &given.config {
            from_files.extend(read_config(path)?);
        }
        let scripts =
            from_files.iter().chain(&given.others).filter_map(|(name, value)| match &**name {
                "hls.pre_tcl" => Some(PathBuf::from(value)),
                "xp" | "advanced.prop" => Some(value.split_once("hls_pre_tcl=")?.1.into()),
                _ => None,
            });
        for script in Vec::from_iter(scripts.filter(|_| !given.link && !given.package)) {
            match tcl::run(&script, &[], None) {
                Ok(calls) => from_files.extend(Projects::of(&calls).options()),
                Err(why) => log::warn!("v++ goes on without a script: {why:#}"),
            }
        }
        // The command line comes last, so that it outranks the files.
        let mut options = Self::parse_words(&[&line[..1], &words(from_files), &line[1..]].concat());
        options.inputs.append(&mut options.input_files);
        for path in Vec::from_iter(options.values("hls.syn.blackbox.file").map(PathBuf::from)) {
            options.others.extend(read_black_box(&path)?);
        }
        Ok(options)
    }

    /// For options that come from no command line.
    pub fn of(options: impl IntoIterator<Item = (String, String)>) -> Result<Self> {
        Self::read([vec!["v++".into()], words(options)].concat())
    }

    fn parse_words(words: &[OsString]) -> Self {
        // A family has hundreds of members, so the parser is told of those that are used.
        let given =
            words.iter().filter_map(|word| word.to_str()?.strip_prefix("--")?.split('=').next());
        let members = given.filter(|name| {
            name.split_once('.').is_some_and(|(family, _)| HARDWARE.contains(&family))
        });
        let own = ["package", "connectivity", "hls"];
        let fixed = [&IDLE[..], &HARDWARE, &SWITCHES, &READ]
            .concat()
            .into_iter()
            .filter(|name| !own.contains(name));
        let names = BTreeSet::from_iter(members.chain(fixed).map(|name| &*name.to_owned().leak()));
        let arg = |&name: &&'static str| {
            let short = SHORT_NAMES.iter().find(|(long, _)| *long == name).map(|it| it.1);
            let arg = Arg::new(name).long(name).short(short).hide(true).action(ArgAction::Append);
            match SWITCHES.contains(&name) {
                true => arg.num_args(0..=1).require_equals(true).default_missing_value("1"),
                false => arg.allow_hyphen_values(true),
            }
        };
        let matches = Self::command().args(names.iter().map(arg)).get_matches_from(words);
        let mut options = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        for name in names {
            let values = matches.get_many::<String>(name).into_iter().flatten();
            options.others.extend(values.map(|value| (name.into(), value.clone())));
        }
        options
    }

    pub fn values<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let name = name.to_owned();
        self.others.iter().filter(move |(own, _)| *own == name).map(|(_, value)| &**value)
    }

    /// The options that ask for something which the fallback does not have.
    pub fn not_honoured(&self) -> BTreeSet<&str> {
        let is_read = |(name, value): &&(String, String)| {
            name.starts_with("hls.syn.directive.")
                || [".kernel_flags=", "hls_pre_tcl="].iter().any(|key| value.contains(key))
        };
        let names = self.others.iter().filter(|it| !is_read(it)).map(|(name, _)| &**name);
        names
            .filter(|name| {
                !(IDLE.contains(name) || READ.contains(name) || SWITCHES[..6].contains(name))
            })
            .collect()
    }
}
