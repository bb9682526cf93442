//! Programming a board, and finding out whether that worked.

use std::sync::Arc;

use cl_sys::CL_DEVICE_BUILT_IN_KERNELS;
use fpgart_bitstream::Bitstream;
use fpgart_opencl::{CallError, Context, Program};

use super::{COMPILER_MODES, LEGACY_EMULATOR_SWITCHES, OFFLINE_SWITCH, SIMULATION_SWITCHES};
use crate::driver::{Confirmation, DeviceInfo, variable};
use crate::{Error, Result};

pub(super) fn load(
    context: &Arc<Context>,
    info: &DeviceInfo,
    design: &Bitstream,
) -> Result<(Program, Confirmation)> {
    let failed = |error| Error::loading(design)(with_switches(error));
    let create =
        || Program::from_binary(context, design.bytes()).and_then(Program::built).map_err(failed);
    let kernels = design.description().kernels.iter().filter(|kernel| !kernel.autorun);
    let wanted: Vec<String> = kernels.map(|kernel| kernel.name.clone()).collect();
    let has_all = |held: &[String]| wanted.iter().all(|name| held.contains(name));
    let wrong = |held| Error::WrongDesign {
        design: design.origin().into(),
        wanted: kernel_list(&wanted),
        held,
    };
    let unconfirmed = |program, why: &str| Ok((program, Confirmation::Unconfirmed(why.into())));

    let had_all = has_all(&kernels_on_board(context));
    let program = create()?;
    if COMPILER_MODES.iter().any(|name| variable(name).as_deref() == Some("3")) {
        return match program.kernel_names() {
            Ok(held) if !has_all(&held) => {
                Err(wrong(format!("{}, and compiler mode 3 loads nothing", kernel_list(&held))))
            }
            _ => unconfirmed(program, "compiler mode 3 runs whatever the board holds"),
        };
    }
    if info.emulated || variable("AOCL_EAGERLY_LOAD_FIRST_BINARY").as_deref() == Some("0") {
        let program = if info.emulated { program } else { program.programming_at_launch() };
        return unconfirmed(program, "the device is programmed at the first launch");
    }
    // The call above reports success even if programming fails. The board's kernel names tell.
    let held = kernels_on_board(context);
    if held.is_empty() && !Program::has_programming_call(context) {
        // 17.1 and 18.1 compare no builds either, so a second program would program it again.
        return unconfirmed(program, "this runtime does not say which kernels the board holds");
    }
    if has_all(&held) && !had_all {
        return Ok((program, Confirmation::Confirmed));
    }
    if has_all(&held) {
        // They do not tell two builds apart. The runtime takes the board to hold the program
        // that it last tried, but for a successor it compares the board's own hash at launch.
        let successor = create()?.programming_at_launch();
        drop(program);
        return unconfirmed(
            successor,
            "the board already had kernels of these names; its build is compared at the first launch",
        );
    }
    drop(program);
    match Program::from_binary_programming(context, design.bytes()) {
        Some(program) => {
            Ok((program.and_then(Program::built).map_err(failed)?, Confirmation::Confirmed))
        }
        None => Err(wrong(kernel_list(&held))),
    }
}

fn kernels_on_board(context: &Context) -> Vec<String> {
    let names = context.device.text(CL_DEVICE_BUILT_IN_KERNELS);
    names.iter().flat_map(|names| names.split(';')).map(str::to_owned).collect()
}

fn kernel_list(names: &[String]) -> String {
    if names.is_empty() { "no kernels".into() } else { format!("the kernels {}", names.join(", ")) }
}

/// A variable left over from an emulation run is a common cause of a refusal.
fn with_switches(error: CallError) -> CallError {
    let names = COMPILER_MODES
        .iter()
        .chain(&SIMULATION_SWITCHES)
        .chain(&LEGACY_EMULATOR_SWITCHES)
        .chain([&OFFLINE_SWITCH]);
    names
        .filter_map(|name| Some(format!("{name}={} is set", variable(name)?)))
        .fold(error, CallError::noting)
}
