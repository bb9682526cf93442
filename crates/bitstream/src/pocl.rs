//! pocl's program binary. pocl trusts the sizes in it, and crashes on one that is cut short.

use super::region::{Damage, MAX_ROWS, Region};
use super::{Description, Format};

pub(super) const MAGIC: &[u8] = b"poclbin\0";

/// The versions known to have the layout that is walked here.
const KNOWN_VERSIONS: [u32; 4] = [9, 10, 11, 12];
const HEADER_SIZE: u64 = 77;

pub(super) fn read(file: Region<'_>) -> Result<Description, Damage> {
    let header = file.part("pocl's header", 0, HEADER_SIZE)?;
    let (version, kernels, files) = (header.u32(16)?, header.u32(20)?, header.u32(32)?);
    if KNOWN_VERSIONS.contains(&version) {
        header.limit("parts", u64::from(kernels) + u64::from(files), MAX_ROWS)?;
        // Version 10 adds the size of the program's variables.
        let mut offset = HEADER_SIZE + if version >= 10 { 8 } else { 0 };
        for _ in 0..files {
            offset += 8 + file.part("the program's code", offset + 8, file.u64(offset)?)?.len();
        }
        for _ in 0..kernels {
            offset += file.part("a kernel", offset, file.u64(offset)?)?.len();
        }
    }
    Ok(Description { metadata_version: Some(version), ..Description::new(Format::Pocl) })
}
