//! Makes a script of a page's blocks, and runs it.

use std::env;
use std::fmt::Write;

use super::output;
use super::page::{Block, Page};
use crate::support::aocx::Aocx;
use crate::support::machine::{Ran, build_folder, simulated_board, stacks, xrt};
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, repository, required};

/// The script prints this around the exit status of each step.
const SEPARATOR: char = '\x1e';
/// A page may build a crate.
const SECONDS_PER_PAGE: &str = "900";

struct Step {
    line: usize,
    command: String,
    shown: String,
}

/// Gives the first step that does not do what the page says.
pub fn run(page: &Page) -> Result<(), String> {
    let blocks = page.blocks.iter().filter(|block| block.not_run.is_none());
    let steps: Vec<_> = blocks.flat_map(steps_of).collect();
    if steps.is_empty() {
        return Ok(());
    }
    let Some(machine) = machine() else { return Ok(()) };
    let mut script = include_str!("prelude.sh").to_owned();
    for step in &steps {
        writeln!(script, "{}\nprintf '{SEPARATOR}%d{SEPARATOR}' $?", step.command).unwrap();
    }
    let ran = Ran::of(machine.command_within(SECONDS_PER_PAGE, "bash").args(["-c", &script]));
    let mut parts = ran.stdout.split(SEPARATOR);
    steps.iter().try_for_each(|step| {
        let printed = parts.next().unwrap_or_default();
        let Some(fault) = step.fault(printed, parts.next()) else { return Ok(()) };
        Err(format!("{}:{}: `{}` {fault}:\n{printed}", page.name, step.line, step.command))
    })
}

fn steps_of(block: &Block) -> Vec<Step> {
    let step = |command: String| Step { line: block.line, command, shown: String::new() };
    let mut steps: Vec<_> = block.before.iter().cloned().map(step).collect();
    if let Some(name) = &block.file {
        steps.push(step(format!("cat >{name} <<'END OF FILE'\n{}END OF FILE", block.text)));
    } else if block.language == "sh" {
        let lines = shlex::try_quote(&block.text).unwrap();
        steps.push(step(format!("run_lines {lines}")));
    } else if block.language == "console" {
        assert!(block.text.starts_with("$ "), "a block starts with no command: {}", block.text);
        for (text, line) in block.text.lines().zip(block.line + 1..) {
            match (text.strip_prefix("$ "), steps.last_mut()) {
                (Some(command), _) => steps.push(Step { line, ..step(command.into()) }),
                (_, Some(last)) if last.command.ends_with('\\') => {
                    last.command += &format!("\n{text}")
                }
                (_, last) => writeln!(last.unwrap().shown, "{text}").unwrap(),
            }
        }
    }
    for step in &mut steps {
        block.varies.iter().for_each(|text| step.shown = step.shown.replace(text, "…"));
    }
    steps
}

impl Step {
    fn fault(&self, printed: &str, status: Option<&str>) -> Option<String> {
        let must_fail = self.shown.lines().any(|line| line.starts_with("error"));
        match status {
            None => Some("did not end".into()),
            Some(status) if (status != "0") != must_fail => Some(format!("exits with {status}")),
            _ if self.shown.is_empty() || output::matches(&self.shown, printed) => None,
            _ => Some("prints something else".into()),
        }
    }
}

/// A machine with the fallback, and with what `prelude.sh` needs.
fn machine() -> Option<Machine> {
    let vadd = include_str!("../../../bitstreams/vadd.cl");
    let count = "kernel void count(global uint* out, uint n) { while (n--) out[n] = n; }";
    let counter = Xclbin { user_managed: vec!["count".into()], ..Xclbin::of(count) };
    let built = build_folder().join("..").canonicalize().unwrap();
    let machine = Machine::pocl()
        .file("vadd.xclbin", Xclbin::of(vadd).bytes())
        .file("vadd.aocx", Aocx::of(vadd).bytes())
        .file("counter.xclbin", counter.bytes())
        .set("REPOSITORY", repository())
        .set("BUILT", built)
        .set("SIMULATED_BOARD", simulated_board())
        .set("PYTHON_TOOLS", required(stacks().join("python/bin"))?)
        .set("XRT", xrt()?);
    let for_cargo = ["CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"].into_iter();
    let for_cargo = for_cargo.filter_map(|name| Some((name, env::var_os(name)?)));
    Some(for_cargo.fold(machine, |machine, (name, value)| machine.set(name, value)))
}
