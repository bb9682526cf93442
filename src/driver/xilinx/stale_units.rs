//! XRT 2.13's memory of units that are gone.
//!
//! For as long as a device is open, it keeps the index that each unit's name first had. If a later
//! design has that name at another index, its launches go to whichever unit is now at the old one.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use fpgart_base::sysfs::sysfs;
use fpgart_opencl::Context;
use parking_lot::Mutex;

use super::{driver_attribute, install};
use crate::driver::DeviceInfo;

const FLAWED_RELEASE: u32 = 13;

type Indices = BTreeMap<String, u32>;

/// Runs after a load. Names a unit that XRT would now mistake for another.
pub(super) fn misplaced_unit(context: &Arc<Context>, info: &DeviceInfo) -> Option<String> {
    static SEEN: Mutex<Vec<(Weak<Context>, Indices)>> = Mutex::new(Vec::new());
    let library = Some(&info.library).filter(|library| library.exists()).cloned();
    let library = library.or_else(|| Some(install::library_folder()?.join(&info.library)))?;
    if install::minor_release(&library) != Some(FLAWED_RELEASE) {
        return None;
    }
    let listing = driver_attribute(&sysfs(), info.board.pci_address.as_deref(), "kds_custat_raw")?;
    let mut seen = SEEN.lock();
    seen.retain(|(context, _)| context.strong_count() > 0);
    let position = seen.iter().position(|(known, _)| known.as_ptr() == Arc::as_ptr(context));
    let position = position.unwrap_or_else(|| {
        seen.push((Arc::downgrade(context), Indices::new()));
        seen.len() - 1
    });
    let mut misplaced = None;
    // A line ends in the index, the name, the address, the status and the number of uses.
    for line in listing.lines() {
        if let [.., index, name, _, _, _] = Vec::from_iter(line.split(','))[..]
            && let Ok(index) = index.parse()
            && *seen[position].1.entry(name.into()).or_insert(index) != index
        {
            misplaced = Some(name.to_owned());
        }
    }
    misplaced
}
