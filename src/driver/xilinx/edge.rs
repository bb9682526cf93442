//! Zynq and Kria, where a load programs the fabric only if XRT is told to.

use std::env;
use std::path::PathBuf;

use fpgart_base::sysfs::attribute;
use fpgart_bitstream::{Description, Vendor};

use crate::driver::{cards_on_bus, variable};
use crate::environment::set_default;

/// XRT takes a boolean key of `xrt.ini` from a variable of this name too.
const FLAT_SWITCH: &str = "Runtime.enable_flat";

/// Has XRT program the fabric from a flat xclbin, unless the user has said otherwise.
///
/// XRT reads the key once, as it starts, so this cannot wait for the file. The kernel driver skips
/// the programming for a file that holds no bitstream.
pub(super) fn enable_flat_loads() {
    let is_fabric =
        |card: &crate::BusCard| card.vendor == Vendor::Xilinx && card.pci_address.is_none();
    if cards_on_bus().iter().any(is_fabric) && flat_setting().is_none() {
        set_default(FLAT_SWITCH, "true");
    }
}

/// What the environment or `xrt.ini` says.
fn flat_setting() -> Option<bool> {
    let in_file = || {
        let places = [
            variable("XRT_INI_PATH").map(PathBuf::from),
            env::current_exe().ok().map(|exe| exe.with_file_name("xrt.ini")),
            Some("xrt.ini".into()),
        ];
        let settings = places.into_iter().flatten().find_map(attribute)?;
        let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
        let (_, value) = pairs.find(|(key, _)| key.trim() == "enable_flat")?;
        Some(["true", "1"].contains(&value.trim()))
    };
    variable(FLAT_SWITCH).map(|value| value == "true").or_else(in_file)
}

/// Why a load may have left the fabric as it was. The driver lists the file's uuid all the same.
pub(super) fn untouched_fabric(file: &Description, origin: &str) -> Option<String> {
    // That is how a Kria is meant to be used, after `xmutil loadapp`.
    if !file.has_code {
        return Some("the file has only metadata, for a fabric that is programmed already".into());
    }
    (file.is_flat && flat_setting() != Some(true)).then(|| {
        let why = format!(
            "enable_flat is off in XRT's settings, so loading {origin} did not program the fabric, \
            and its kernels hang unless that holds them already"
        );
        log::warn!("{why}");
        why
    })
}
