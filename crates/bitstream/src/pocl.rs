//! pocl's program binary. pocl trusts the sizes in it, and crashes on one that is cut short.

use super::layout::{LE, U32, U64, layouts};
use super::region::{Damage, MAX_ROWS, Region};
use super::{Description, Format};

pub(super) const MAGIC: &[u8] = b"poclbin\0";

/// The versions known to have the layout that is walked here.
const KNOWN_VERSIONS: [u32; 4] = [9, 10, 11, 12];

layouts! {
    /// `pocl_binary`, as `pocl_binary.c` writes it.
    struct Header: 77 bytes {
        pocl_id: [u8; 8],
        device_id: U64,
        version: U32,
        num_kernels: U32,
        flags: U64,
        /// The files that hold the program's code.
        root_entries: U32,
        program_build_hash: [u8; 41],
    }
}

pub(super) fn read(file: Region<'_>) -> Result<Description, Damage> {
    let place = file.part("pocl's header", 0, size_of::<Header>() as u64)?;
    let header: Header = place.field(0)?;
    let [version, kernels, files] =
        [header.version, header.num_kernels, header.root_entries].map(|field| field.get(LE));
    if KNOWN_VERSIONS.contains(&version) {
        place.limit("parts", u64::from(kernels) + u64::from(files), MAX_ROWS)?;
        // Version 10 adds the size of the program's variables.
        let mut offset = place.len() + if version >= 10 { 8 } else { 0 };
        // Each part starts with its size. Only a kernel's counts those eight bytes.
        let size_at = |offset| file.field(offset).map(|size: U64| size.get(LE));
        for _ in 0..files {
            offset += 8 + file.part("the program's code", offset + 8, size_at(offset)?)?.len();
        }
        for _ in 0..kernels {
            offset += file.part("a kernel", offset, size_at(offset)?)?.len();
        }
    }
    Ok(Description { metadata_version: Some(version), ..Description::new(Format::Pocl) })
}
