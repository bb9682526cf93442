//! All that differs between XRT, Intel's stacks and any other OpenCL, behind [`Driver`].

mod bus;
mod claim;
mod discovery;
pub mod doctor;
mod info;
pub(crate) mod instruments;
mod intel;
#[cfg(feature = "fallback")]
mod pocl;
mod rank;
mod select;
mod xilinx;

use std::sync::Arc;

pub use bus::{BusCard, cards_on_bus};
pub use claim::Claim;
pub(crate) use discovery::Found;
pub use discovery::{DriverProblem, Listing, devices, skip_driver_trial};
use fpgart_bitstream::source::{BuildOptions, Source, TranslationUnit};
use fpgart_bitstream::{Bank, Bitstream, Description, KernelInfo, Vendor};
use fpgart_opencl::xrt::UnitRegisters;
use fpgart_opencl::{CallError, Context, DeviceId, Memory, Program};
pub use info::{DeviceInfo, DeviceKind};
pub(crate) use select::candidates_for;
pub use select::{Selector, candidates, is_one_of_several, selected_devices};
#[cfg(feature = "fallback")]
pub use xilinx::{
    emulated_devices as xrt_emulated_devices, library_folder as xrt_library_folder,
    needs_root as xrt_needs_root,
};

use crate::{Error, Result};

/// The ways in which a driver departs from plain OpenCL.
#[derive(Clone, Copy, Debug)]
pub struct Quirks {
    /// Work starts only after a flush. The FPGA runtimes need none, and theirs block.
    pub needs_flush: bool,
    /// From this many commands in a queue on, the driver's own wait is quicker than polling.
    pub waits_well_from: usize,
    /// Opening the device resets its kernels, whoever is using them.
    pub opening_resets: bool,
    /// The device holds one design at a time.
    pub holds_one_design: bool,
    /// A second program is loaded only at its first launch, for as long as the first one lives.
    #[cfg(feature = "fallback")]
    pub defers_later_loads: bool,
    /// A buffer must be made in a bank of the design that is loaded, and goes with that design.
    pub needs_bank: bool,
    /// A kernel handle keeps the buffers that were last set on it allocated.
    pub retains_args: bool,
    /// The device copies between its own buffers.
    pub copies: bool,
    /// A launch may have failed to program the device, and later ones would run the old design.
    pub failure_voids_design: bool,
    /// A source that is built in place of a bitstream must have that bitstream's kernels.
    pub refuses_other_source: bool,
    /// It takes the flags of fpgart's own checks.
    pub has_checks: bool,
    /// Transfers lose DMA unless the host address and the offset are multiples of this.
    pub dma_alignment: usize,
    /// Counts the launches in this process that have failed, though their events say complete.
    pub hidden_failures: fn() -> usize,
    /// What frees the device from a kernel that never ends, if that takes more than to exit.
    pub recovery: Option<&'static str>,
    /// Stops a program's kernels.
    pub cancel: Option<fn(&Program)>,
    /// Whether a program that is deadlocked has a kernel that waits to write to a full channel.
    pub has_full_channel: fn(&Program) -> bool,
}

const PLAIN: Quirks = Quirks {
    needs_flush: true,
    waits_well_from: 8,
    opening_resets: false,
    holds_one_design: false,
    #[cfg(feature = "fallback")]
    defers_later_loads: false,
    needs_bank: false,
    retains_args: false,
    copies: true,
    failure_voids_design: false,
    refuses_other_source: false,
    has_checks: false,
    dma_alignment: 1,
    hidden_failures: || 0,
    recovery: None,
    cancel: None,
    has_full_channel: |_| false,
};

/// Whether the device is known to hold the design that was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Confirmation {
    /// The driver reports that it does.
    Confirmed,
    /// The driver cannot tell, for this reason.
    Unconfirmed(String),
}

/// One vendor's software. The defaults are plain OpenCL.
pub trait Driver: Sync {
    /// How it departs from plain OpenCL.
    fn quirks(&self) -> Quirks {
        PLAIN
    }

    /// Runs before the driver's library is loaded.
    fn prepare(&self) {}

    /// Corrects and completes what the standard queries gave.
    fn describe(&self, _device: DeviceId, _info: &mut DeviceInfo) {}

    /// What in the environment is known to stop this driver from starting.
    fn environment_fault(&self) -> Option<String> {
        None
    }

    /// What is missing, if the environment asks for a device and the driver offers none.
    fn why_no_device(&self) -> Option<String> {
        None
    }

    /// Loads a binary that has passed the fit rules.
    fn load(
        &self,
        context: &Arc<Context>,
        _info: &DeviceInfo,
        design: &Bitstream,
    ) -> Result<(Arc<Program>, Confirmation)> {
        let program = Program::from_binary(context, design.bytes()).and_then(Program::built);
        Ok((program.map_err(Error::loading(design))?.into(), Confirmation::Confirmed))
    }

    /// For a source that is not OpenCL C, a text that the driver builds, and the files behind it.
    fn translate(
        &self,
        _file: &Bitstream,
        _options: &BuildOptions,
    ) -> Result<Option<(Source, Vec<std::path::PathBuf>)>> {
        Ok(None)
    }

    /// The source as the compiler will read it, if the driver adds to what it is given.
    fn extend_source(
        &self,
        _source: &Source,
        _options: &BuildOptions,
    ) -> Result<Option<TranslationUnit>> {
        Ok(None)
    }

    /// Adds what the standard queries cannot tell about the kernels of a source.
    fn complete(&self, _program: &Program, _kernels: &mut [KernelInfo]) {}

    /// Until the result is dropped, keeps back launches that are free to start, so that they
    /// start together. Only a scheduler of fpgart's own can do that.
    fn hold_launches(&self, _program: &Program) -> Option<Box<dyn Send>> {
        None
    }

    /// Makes a buffer, in a bank if one is given.
    fn allocate(
        &self,
        context: &Arc<Context>,
        size: usize,
        _bank: Option<&Bank>,
    ) -> Result<Memory, CallError> {
        context.buffer(size, 0)
    }

    /// Reserves a compute unit, named as `kernel:unit`, for the host. The error says why not.
    fn registers(
        &self,
        _device: DeviceId,
        _info: &DeviceInfo,
        _design: &Description,
        _unit: &str,
    ) -> Result<UnitRegisters, String> {
        Err("only a Xilinx card has registers".into())
    }
}

/// A kind of driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    Xrt,
    IntelBoard,
    Pocl,
    IntelEmulator,
    Other,
}

struct Plain;

impl Driver for Plain {}

impl Family {
    /// A guess that saves loading a driver that is not wanted.
    fn of_library(file_name: &str) -> Option<Self> {
        let known = [
            ("libxilinxopencl", Self::Xrt),
            ("libalteracl", Self::IntelBoard),
            ("libintelocl_emu", Self::IntelEmulator),
            ("libpocl", Self::Pocl),
        ];
        known.into_iter().find(|(stem, _)| file_name.starts_with(stem)).map(|(_, family)| family)
    }

    /// "Intel" alone would also match Intel's CPU and GPU drivers, and miss Altera's.
    fn of_platform(name: &str) -> Self {
        let known = [
            ("Xilinx", Self::Xrt),
            ("FPGA Emulation Platform", Self::IntelEmulator),
            ("FPGA SDK for OpenCL", Self::IntelBoard),
            ("Altera SDK for OpenCL", Self::IntelBoard),
            ("Portable Computing Language", Self::Pocl),
        ];
        known
            .into_iter()
            .find(|(words, _)| name.contains(words))
            .map_or(Self::Other, |(_, family)| family)
    }

    fn vendor(self) -> Vendor {
        match self {
            Self::Xrt => Vendor::Xilinx,
            Self::IntelBoard | Self::IntelEmulator => Vendor::Intel,
            Self::Pocl => Vendor::Fallback,
            Self::Other => Vendor::Other,
        }
    }

    fn driver(self) -> &'static dyn Driver {
        match self {
            Self::Xrt => &xilinx::Xrt,
            Self::IntelBoard => &intel::BoardRuntime,
            Self::IntelEmulator => &intel::Emulator,
            #[cfg(feature = "fallback")]
            Self::Pocl => &pocl::Fallback,
            _ => &Plain,
        }
    }
}

/// An environment variable's value, if it is set.
fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// Under `fpgart exec` and `fpgart sdk`, some folders have the front under the vendors' names.
fn holds_stand_ins(folder: &std::path::Path) -> bool {
    folder.join("libfpgart_opencl.so").exists()
}

#[cfg(test)]
mod tests {
    use super::Family;

    #[test]
    fn platforms_are_known_by_all_their_names() {
        for (name, family) in [
            ("Intel(R) FPGA SDK for OpenCL(TM)", Family::IntelBoard),
            ("Altera SDK for OpenCL", Family::IntelBoard),
            ("Intel(R) FPGA Emulation Platform for OpenCL(TM)", Family::IntelEmulator),
            ("Intel(R) OpenCL", Family::Other),
            ("Intel(R) OpenCL HD Graphics", Family::Other),
            ("Xilinx", Family::Xrt),
        ] {
            assert_eq!(Family::of_platform(name), family, "{name}");
        }
    }
}
