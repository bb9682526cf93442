//! `fpgart power -- COMMAND`.

use std::ffi::{OsString, c_int};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use fpgart::power::{Energy, Sampler};
use fpgart::profile::{BadRows, Profile};
use nix::sys::signal::{SigHandler, Signal, signal};

use crate::output::{Output, exit_now};

extern "C" fn carry_on(_: c_int) {}

pub fn measure(words: &[OsString], samplers: &[Sampler], json: bool) -> Result<()> {
    let mut output = if json { Output::exclusive()? } else { Output::shared()? };
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    // Some boards can be read only by the process that has them open, which its trace then shows.
    let asks_command =
        samplers.is_empty() && env::var_os("FPGART_TRACE").is_none() && has_intel_card();
    let traces = asks_command.then(tempfile::tempdir).transpose()?;
    command.envs(traces.iter().map(|folder| ("FPGART_TRACE", folder.path())));
    // Ctrl-C ends the command, and the figures are still printed. A handler is not inherited.
    // SAFETY: the handler does nothing.
    unsafe { signal(Signal::SIGINT, SigHandler::Handler(carry_on)) }?;

    let regions: Vec<_> = samplers.iter().map(Sampler::region).collect();
    let status = command.status().with_context(|| format!("cannot run {}", words[0].display()))?;
    let ended =
        regions.into_iter().map(|region| region.end().inspect_err(|error| log::warn!("{error}")));
    let mut energies: Vec<Energy> = ended.flatten().collect();
    if let Some(folder) =
        traces.filter(|folder| fs::read_dir(folder).is_ok_and(|mut all| all.next().is_some()))
    {
        let profile = Profile::read([folder.path()], BadRows::Skip);
        energies.extend(
            profile
                .inspect_err(|error| log::warn!("{error}"))
                .into_iter()
                .flat_map(|profile| profile.power),
        );
    }

    if energies.is_empty() {
        log::warn!("power is unavailable: no sensor gave a reading while the command ran");
    }
    if json {
        output.json(&energies)?;
    } else {
        output
            .table("", energies.iter().map(|energy| [energy.board.clone(), energy.to_string()]))?;
    }
    exit_now(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)))
}

fn has_intel_card() -> bool {
    fpgart::cards_on_bus().iter().any(|card| card.vendor == fpgart::bitstream::Vendor::Intel)
}
