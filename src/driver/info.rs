//! A device as plain data.

use std::fmt;
use std::path::PathBuf;

use cl_sys::*;
use fpgart_bitstream::{Board, Vendor};
use fpgart_opencl::DeviceId;
use serde::{Deserialize, Serialize};

const CL_DEVICE_IL_VERSION: u32 = 0x105b;

/// What runs the kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DeviceKind {
    /// An FPGA.
    Fpga,
    /// A vendor's software emulator.
    Emulator,
    /// A vendor's RTL simulator.
    Simulator,
    /// A vendor's make-believe device, which accepts kernels and runs none.
    Noop,
    /// The host's processor.
    Cpu,
    /// A graphics processor.
    Gpu,
    /// Anything else.
    #[default]
    Accelerator,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What is known about a device. A value that the driver does not give is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its name, its vendor, and all that decides which files fit it.
    #[serde(flatten)]
    pub board: Board,
    /// The card's serial number.
    pub serial: Option<String>,
    /// What runs the kernels.
    pub kind: DeviceKind,
    /// Whether it only stands in for a vendor's board.
    pub emulated: bool,
    /// The OpenCL platform's name.
    pub platform: String,
    /// The driver's library.
    pub library: PathBuf,
    /// The driver's version.
    pub driver_version: Option<String>,
    /// Its global memory, in bytes.
    pub memory: Option<u64>,
    /// Its largest buffer, in bytes.
    pub largest_buffer: Option<u64>,
    /// The local memory of a work-group, in bytes.
    pub local_memory: Option<u64>,
    /// Whether it has shared virtual memory.
    pub shared_memory: bool,
    /// Who is using it, if that kept fpgart from opening it to ask for the facts above.
    pub in_use_by: Option<String>,
    /// What it needs before it can load a design.
    pub missing: Option<String>,
}

impl DeviceInfo {
    /// Fills in the answers to the standard queries.
    pub(super) fn query(&mut self, device: DeviceId) {
        let version = device.text(CL_DEVICE_VERSION).unwrap_or_default();
        // An old driver's dispatch table ends before the calls that came with 2.0.
        let has_2_0 = !version.is_empty() && !version.starts_with("OpenCL 1.");
        let board = &mut self.board;
        board.name = device.text(CL_DEVICE_NAME).unwrap_or_default();
        board.manufacturer = device.text(CL_DEVICE_VENDOR);
        board.address_bits = device.value(CL_DEVICE_ADDRESS_BITS);
        board.has_compiler = device.value::<u32>(CL_DEVICE_COMPILER_AVAILABLE).is_some();
        let has_2_1 = has_2_0 && !version.starts_with("OpenCL 2.0");
        board.reads_spirv = Some(has_2_1 && device.text(CL_DEVICE_IL_VERSION).is_some());
        self.kind = match device.value::<u64>(CL_DEVICE_TYPE).unwrap_or(0) {
            bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
            bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
            _ => DeviceKind::Accelerator,
        };
        self.driver_version = device.text(CL_DRIVER_VERSION);
        self.memory = device.value(CL_DEVICE_GLOBAL_MEM_SIZE);
        self.largest_buffer = device.value(CL_DEVICE_MAX_MEM_ALLOC_SIZE);
        self.local_memory = device.value(CL_DEVICE_LOCAL_MEM_SIZE);
        let platform_version = board.platform_version.as_deref().unwrap_or_default();
        // pocl 3 has SVM on a device that it calls 1.2.
        self.shared_memory = (has_2_0 || platform_version.starts_with("OpenCL 3."))
            && device.value::<u64>(CL_DEVICE_SVM_CAPABILITIES).is_some();
    }

    /// Whether it is a card, or what a vendor's board runtime was told to put in a card's place.
    /// While there is one, no other device is chosen unless it is named.
    pub fn counts_as_card(&self) -> bool {
        matches!(self.board.vendor, Vendor::Xilinx | Vendor::Intel) && !self.board.has_compiler
    }

    pub(super) fn set_kind(&mut self, kind: DeviceKind) {
        self.kind = kind;
        self.emulated =
            matches!(kind, DeviceKind::Emulator | DeviceKind::Simulator | DeviceKind::Noop);
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.board.fmt(f)
    }
}
