//! Intel's runtime for boards, and its fast emulator.

#[cfg(feature = "fallback")]
pub(super) mod host;
mod load;
mod memory;
pub(super) mod mmd;
pub(super) mod sdk;

use std::path::PathBuf;
use std::sync::Arc;

use fpgart_base::sysfs::{attribute, entries, sysfs};
use fpgart_bitstream::{Bank, Bitstream, Target, Vendor};
use fpgart_opencl::{CallError, Context, DeviceId, Memory, Program, board_thread};

use super::{Confirmation, DeviceInfo, DeviceKind, Driver, PLAIN, Quirks, cards_on_bus, variable};
use crate::Result;

pub(super) const COMPILER_MODES: [&str; 2] =
    ["CL_CONTEXT_COMPILER_MODE_INTELFPGA", "CL_CONTEXT_COMPILER_MODE_ALTERA"];
pub(super) const SIMULATION_SWITCHES: [&str; 2] =
    ["CL_CONTEXT_MPSIM_DEVICE_INTELFPGA", "INTELFPGA_SIM_DEVICE_SPEC_DIR"];
pub(super) const LEGACY_EMULATOR_SWITCHES: [&str; 2] =
    ["CL_CONTEXT_EMULATOR_DEVICE_INTELFPGA", "CL_CONTEXT_EMULATOR_DEVICE_ALTERA"];
pub(super) const OFFLINE_SWITCH: &str = "CL_CONTEXT_OFFLINE_DEVICE_INTELFPGA";
/// The kernel modules whose device files an MMD keeps open.
const BOARD_MODULES: [&str; 4] = ["aclpci", SOC_MODULE, "dfl_afu", "intel_fpga_afu"];
const SOC_MODULE: &str = "aclsoc";
const SIMULATORS: [&str; 2] = ["vsim", "vcs"];

fn is_set(names: &[&str]) -> bool {
    names.iter().any(|name| variable(name).is_some())
}

/// What the environment turns the runtime's devices into.
pub(super) fn mode() -> DeviceKind {
    if is_set(&[OFFLINE_SWITCH]) {
        DeviceKind::Noop
    } else if is_set(&SIMULATION_SWITCHES) {
        DeviceKind::Simulator
    } else {
        DeviceKind::Fpga
    }
}

/// A sign that a program other than this one has a board open.
pub(super) fn outside_user() -> Option<String> {
    user_of(&BOARD_MODULES)
}

/// The same for an SoC's fabric. Its runtime opens the board as it starts, and the kernel driver
/// lets it, which would reset the other program's kernels and take its interrupts.
pub(super) fn fabric_user() -> Option<String> {
    user_of(&[SOC_MODULE])
}

fn user_of(modules: &[&str]) -> Option<String> {
    // Old runtimes keep every board open from their start on.
    let own = || {
        let files = entries("/proc/self/fd", "").into_iter().flat_map(std::fs::read_link);
        let boards = device_files();
        files.filter(|file| boards.contains(file)).count()
    };
    let mut modules = modules.iter().flat_map(|prefix| entries(sysfs().join("module"), prefix));
    let busy = modules.find(|module| {
        let references = attribute(module.join("refcnt")).and_then(|count| count.parse().ok());
        references
            .is_some_and(|count: usize| count > entries(module.join("holders"), "").len() + own())
    });
    let module = busy.filter(|_| mode() == DeviceKind::Fpga)?;
    Some(format!("a program that has the {} driver open", module.file_name()?.display()))
}

/// The files that an MMD opens. A tree that stands in for /sys has its /dev beside it.
pub(super) fn device_files() -> Vec<PathBuf> {
    let dev = sysfs().with_file_name("dev");
    ["acl", "dfl-port.", "intel-fpga-port."]
        .iter()
        .flat_map(|prefix| entries(&dev, prefix))
        .collect()
}

/// The runtime gives no PCI address, but one board can only be the one card.
pub(super) fn only_pci_address() -> Option<String> {
    let mut cards = cards_on_bus().into_iter().filter(|card| card.vendor == Vendor::Intel);
    cards.next().filter(|_| cards.next().is_none())?.pci_address
}

/// The name that the board's library knows it by, which ends the device's name in parentheses.
pub(super) fn card_name(device_name: &str) -> Option<&str> {
    Some(device_name.strip_suffix(')')?.rsplit_once('(')?.1)
}

/// A PAC or an OFS card is named after the number of its port's device file, as in `ofs_ee00001`.
pub(super) fn pci_address(card: &str) -> Option<String> {
    let id = card.strip_prefix("pac_").or(card.strip_prefix("ofs_"))?;
    let id = u32::from_str_radix(id, 16).ok()?;
    let number = format!("{}:{}", id >> 20, id & 0xf_ffff);
    crate::power::pci_address(&sysfs().join("dev/char").join(number))
}

fn missing_simulator() -> Option<String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let has = |program| std::env::split_paths(&path).any(|folder| folder.join(program).is_file());
    (!SIMULATORS.into_iter().any(has))
        .then(|| "simulation needs Questa or ModelSim, but there is no vsim on the PATH".into())
}

pub(super) struct BoardRuntime;

impl Driver for BoardRuntime {
    fn quirks(&self) -> Quirks {
        Quirks {
            needs_flush: false,
            // It has no thread of its own, and moves other work on only when it is called.
            waits_well_from: usize::MAX,
            opening_resets: true,
            holds_one_design: true,
            #[cfg(feature = "fallback")]
            defers_later_loads: true,
            failure_voids_design: true,
            dma_alignment: 64,
            recovery: Some(
                "end this process, as the next one to open the board resets its kernels; failing that, use `aocl program`",
            ),
            ..PLAIN
        }
    }

    fn describe(&self, _device: DeviceId, info: &mut DeviceInfo) {
        let (kind, runs) = match mode() {
            _ if info.board.name.starts_with("EmulatorDevice") => {
                (DeviceKind::Emulator, Target::Emulation)
            }
            DeviceKind::Simulator => (DeviceKind::Simulator, Target::Simulation),
            kind => (kind, Target::Hardware),
        };
        info.set_kind(kind);
        info.missing = missing_simulator().filter(|_| kind == DeviceKind::Simulator);
        info.board.pci_address = card_name(&info.board.name).and_then(pci_address);
        // Each design sizes its own local memory.
        info.local_memory = None;
        (info.board.runs, info.board.has_compiler) = (Some(runs), false);
        info.board.ignores_board_name = is_set(&["ACL_PCIE_PROGRAM_SKIP_BOARDNAME_CHECK"]);
    }

    fn why_no_device(&self) -> Option<String> {
        let cure = "simulation needs the SDK's libaoc_cosim_mmd.so; source init_opencl.sh";
        (mode() == DeviceKind::Simulator).then(|| cure.into())
    }

    fn load(
        &self,
        context: &Arc<Context>,
        info: &DeviceInfo,
        design: &Bitstream,
    ) -> Result<(Arc<Program>, Confirmation)> {
        let _no_readings = super::instruments::PROGRAMMING.read();
        let (program, confirmation) = board_thread::run(|| load::load(context, info, design))?;
        let program = Arc::new(program);
        if design.description().banks.iter().any(|bank| bank.memory.is_some()) {
            memory::remember(&program);
        }
        Ok((program, confirmation))
    }

    fn allocate(
        &self,
        context: &Arc<Context>,
        size: usize,
        bank: Option<&Bank>,
    ) -> Result<Memory, CallError> {
        bank.map_or_else(|| context.buffer(size, 0), |bank| memory::allocate(context, size, bank))
    }
}

pub(super) struct Emulator;

impl Driver for Emulator {
    /// Its threads spin, and would compete with a polling host for the processor.
    fn quirks(&self) -> Quirks {
        Quirks { waits_well_from: 1, ..PLAIN }
    }

    fn describe(&self, _device: DeviceId, info: &mut DeviceInfo) {
        info.set_kind(DeviceKind::Emulator);
        info.board.runs = Some(Target::Emulation);
    }
}
