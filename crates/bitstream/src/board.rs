//! What must be known about a device to say whether a file fits it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Target;

/// Whose software drives a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    /// XRT.
    Xilinx,
    /// The Intel (Altera) FPGA SDK for OpenCL, or its emulator.
    Intel,
    /// pocl, on the CPU.
    Fallback,
    /// Any other OpenCL driver.
    #[default]
    Other,
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Xilinx => "xilinx",
            Self::Intel => "intel",
            Self::Fallback => "fallback",
            Self::Other => "other",
        })
    }
}

/// A device as plain data. It can be read back from `fpgart devices --json`.
///
/// A rule whose value is `None` here is not evaluated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Board {
    /// The device's name; empty if it is not known.
    pub name: String,
    /// Whether the name is only a placeholder, because the board could not be opened to ask.
    #[serde(default)]
    pub unopened: bool,
    /// Whose software drives it.
    pub vendor: Vendor,
    /// The kind of bitstream that it runs.
    pub runs: Option<Target>,
    /// Whether it builds OpenCL C.
    #[serde(default)]
    pub has_compiler: bool,
    /// Whether it builds SPIR-V.
    pub reads_spirv: Option<bool>,
    /// `CL_DEVICE_VENDOR`.
    pub manufacturer: Option<String>,
    /// `CL_DEVICE_ADDRESS_BITS`.
    pub address_bits: Option<u32>,
    /// `CL_PLATFORM_VERSION`, which ends in the release of Intel's runtime.
    pub platform_version: Option<String>,
    /// The PCI address, such as `0000:3b:00.1`.
    pub pci_address: Option<String>,
    /// What the driver of a Xilinx PCIe card checks.
    pub shell: Option<Shell>,
    /// Whether Intel's runtime was told not to compare board names.
    #[serde(default)]
    pub ignores_board_name: bool,
    /// Whether it is the virtual card of `fpgart exec`, which computes on the fallback.
    #[serde(skip)]
    #[doc(hidden)]
    pub is_virtual: bool,
}

/// The shell on a Xilinx PCIe card.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shell {
    /// The interfaces that it offers.
    pub interface_uuids: Option<Vec<String>>,
    /// Its timestamp, on the old shells that compare it.
    pub timestamp: Option<u64>,
    /// The major version of the kernel driver.
    pub driver_major: Option<u32>,
}

impl Board {
    /// Any device of a vendor, for resolving a name with no device at hand.
    pub fn any(vendor: Vendor) -> Self {
        let has_compiler = matches!(vendor, Vendor::Fallback | Vendor::Other);
        Self { vendor, has_compiler, ..Self::default() }
    }

    /// Intel's fast emulator.
    pub fn intel_emulator() -> Self {
        Self { runs: Some(Target::Emulation), has_compiler: true, ..Self::any(Vendor::Intel) }
    }
}

impl fmt::Display for Board {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.pci_address, self.name.as_str(), self.vendor) {
            (Some(address), name, _) => write!(f, "card {address} ({name})"),
            (None, "", Vendor::Xilinx) => f.write_str("a Xilinx device"),
            (None, "", Vendor::Intel) if self.has_compiler => f.write_str("Intel's emulator"),
            (None, "", Vendor::Intel) => f.write_str("an Intel board"),
            (None, "", Vendor::Fallback) => f.write_str("the fallback"),
            (None, "", Vendor::Other) => f.write_str("an OpenCL device"),
            (None, name, Vendor::Fallback) => write!(f, "the fallback ({name})"),
            (None, name, _) => write!(f, "device \"{name}\""),
        }
    }
}
