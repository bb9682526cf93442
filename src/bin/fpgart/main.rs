//! The `fpgart` command.

mod bindings;
mod bundle;
mod check;
mod csim;
mod devices;
mod doctor;
mod exec;
mod files;
mod inspect;
mod output;
mod power;
mod profile;
mod resolve;
mod run;
mod sdk;
mod selftest;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use log::LevelFilter;

/// Deploy OpenCL designs on Xilinx and Intel FPGA boards, or on a CPU fallback.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// Say what is loaded where; twice, also every place tried
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Devices(devices::Devices),
    Resolve(resolve::Resolve),
    Run(run::Run),
    Stream(run::stream::Stream),
    Registers(run::registers::Registers),
    Exec(exec::Exec),
    Sdk(sdk::Sdk),
    Csim(csim::Csim),
    Inspect(inspect::Inspect),
    Check(check::Check),
    Bindings(bindings::Bindings),
    Pack(bundle::Pack),
    Unpack(bundle::Unpack),
    Doctor(doctor::Doctor),
    Selftest(selftest::Selftest),
    Profile(profile::Profile),
    Power(power::Power),
    /// Print the completions for a shell, or the man page
    Generate {
        /// `man`, or a shell such as bash, zsh or fish
        what: String,
    },
}

/// A command line that clap accepts but that makes no sense. It exits with 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

fn main() -> ExitCode {
    let outcome = match sdk::Tool::called() {
        Some(tool) => {
            start_logging(0);
            (tool.run)(std::env::args_os().collect())
        }
        None => run(Cli::parse()),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    output::to_stderr(&format!("error: {error:#}"));
    if let Some(hint) = hint(&error) {
        output::to_stderr(&format!("hint: {hint}"));
    }
    output::exit_now(if error.is::<Usage>() { 2 } else { 1 })
}

fn run(cli: Cli) -> anyhow::Result<()> {
    start_logging(cli.verbose);
    match cli.command {
        Command::Devices(command) => command.run(),
        Command::Resolve(command) => command.run(cli.verbose > 0),
        Command::Run(command) => command.run(),
        Command::Stream(command) => command.run(),
        Command::Registers(command) => command.run(),
        Command::Selftest(command) => command.run(),
        Command::Generate { what } => generate(&what),
        Command::Exec(command) => command.run(cli.verbose),
        Command::Sdk(command) => command.run(cli.verbose),
        Command::Csim(command) => command.run(),
        Command::Inspect(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Bindings(command) => command.run(),
        Command::Pack(command) => command.run(),
        Command::Unpack(command) => command.run(),
        Command::Doctor(command) => command.run(),
        Command::Profile(command) => command.run(),
        Command::Power(command) => command.run(),
    }
}

fn generate(what: &str) -> anyhow::Result<()> {
    let (mut command, mut text) = (Cli::command(), Vec::new());
    match what.parse::<clap_complete::Shell>() {
        Ok(shell) => clap_complete::generate(shell, &mut command, "fpgart", &mut text),
        Err(_) if what == "man" => {
            clap_mangen::Man::new(command.clone()).render(&mut text)?;
            for subcommand in command.get_subcommands() {
                let page = clap_mangen::Man::new(
                    subcommand.clone().bin_name(format!("fpgart {}", subcommand.get_name())),
                );
                let mut own = Vec::new();
                page.render_synopsis_section(&mut own)?;
                page.render_description_section(&mut own)?;
                page.render_options_section(&mut own)?;
                let own = String::from_utf8_lossy(&own).replace(".SH ", ".SS ");
                write!(text, ".SH \"FPGART {}\"\n{own}", subcommand.get_name().to_uppercase())?;
            }
        }
        Err(_) => anyhow::bail!(Usage(format!("{what} is neither `man` nor a shell"))),
    }
    output::Output::shared()?.bytes(&text)
}

fn start_logging(verbose: u8) {
    let level = [LevelFilter::Warn, LevelFilter::Info].get(usize::from(verbose)).copied();
    env_logger::Builder::new()
        .filter_level(level.unwrap_or(LevelFilter::Debug))
        .parse_default_env()
        .format(|out, record| {
            let level = if record.level() == log::Level::Warn {
                "warning".into()
            } else {
                record.level().as_str().to_lowercase()
            };
            writeln!(out, "{level}: {}", output::printable(&record.args().to_string()))
        })
        .init();
}

fn hint(error: &anyhow::Error) -> Option<&'static str> {
    match error.downcast_ref()? {
        fpgart::Error::WorkSize { .. } => Some("sizes are given with --global and --local"),
        fpgart::Error::NotLaunchable { .. } => Some("`fpgart registers` reads and writes them"),
        fpgart::Error::Failed(failure) => match failure.kind() {
            fpgart::FailureKind::Deadlock { has_full_channel, .. } => {
                has_full_channel.then_some("--deepen finds the depths that this input needs")
            }
            _ => fpgart::shim::hint_for(&failure.to_string()),
        },
        fpgart::Error::Build { log, .. } if log.contains("C model") => {
            Some("a C model is added with --model FILE")
        }
        fpgart::Error::UnknownKernel { name, .. }
            if name.contains('.') || name.starts_with(|c: char| c.is_ascii_digit()) =>
        {
            Some("arguments are given as NAME=VALUE")
        }
        fpgart::Error::NoDevice { .. }
        | fpgart::Error::BrokenStack { .. }
        | fpgart::Error::NotReady { .. } => Some("`fpgart doctor` examines the machine"),
        _ => None,
    }
}
