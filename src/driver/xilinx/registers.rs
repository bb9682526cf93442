//! Reserving a compute unit, so that the host may use its registers.

use fpgart_base::sysfs::sysfs;
use fpgart_bitstream::Description;
use fpgart_opencl::DeviceId;
use fpgart_opencl::xrt::UnitRegisters;

use super::install::back_end;
use crate::driver::DeviceInfo;

/// `unit` is the kernel's and the unit's name, with a colon. The error says why not.
pub(super) fn open(
    device: DeviceId,
    info: &DeviceInfo,
    design: &Description,
    unit: &str,
) -> Result<UnitRegisters, String> {
    let digits = design.id.as_deref().unwrap_or_default().replace('-', "");
    let uuid = u128::from_str_radix(&digits, 16).map_err(|_| "its xclbin has no uuid")?;
    let is_free = |index| {
        let stats =
            super::driver_attribute(&sysfs(), info.board.pci_address.as_deref(), "kds_stat");
        users(&stats.unwrap_or_default(), index).is_none_or(|users| users == 0)
    };
    UnitRegisters::open(device, &back_end()?, (uuid.to_be_bytes(), unit), is_free)
}

/// From the kernel driver's line for the unit, such as `CU[2] usage(7) shared(1) refcnt(1) intr(enable)`.
fn users(stats: &str, index: u32) -> Option<u32> {
    let line =
        stats.lines().find(|line| line.trim_start().starts_with(&format!("CU[{index}] ")))?;
    line.split_once("refcnt(")?.1.split_once(')')?.0.parse().ok()
}
