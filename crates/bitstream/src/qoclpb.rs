//! ALICE O2's QOCLPB container: one program binary per device, after raw C structs.

use std::ops::Range;

use super::file::MAX_ENTRIES;
use super::region::{Damage, Region};

pub(super) const MAGIC: &[u8] = b"QOCLPB";

const DEVICE_COUNT_AT: u64 = 263;
const FIRST_RECORD_AT: u64 = 267;

pub(super) struct Record {
    pub device_name: String,
    pub device_vendor: String,
    pub address_bits: u32,
    pub binary: Range<usize>,
}

pub(super) fn read(file: Region<'_>) -> Result<Vec<Record>, Damage> {
    let count = file.part("the QOCLPB header", 0, FIRST_RECORD_AT)?.u32(DEVICE_COUNT_AT)?;
    file.limit("devices", count.into(), MAX_ENTRIES)?;
    // Nothing states the writer's word size. The right one makes the records end with the file.
    records(file, count, true).or_else(|damage| records(file, count, false).map_err(|_| damage))
}

fn records(file: Region<'_>, count: u32, is_64_bit: bool) -> Result<Vec<Record>, Damage> {
    let mut offset = FIRST_RECORD_AT;
    let mut records = Vec::new();
    for _ in 0..count {
        let head = file.part("a device record", offset, if is_64_bit { 144 } else { 136 })?;
        let size = if is_64_bit { head.u64(136)? } else { head.u32(132)?.into() };
        let binary = file.part("a device's binary", offset + head.len(), size)?.range();
        offset = binary.end as u64;
        records.push(Record {
            device_name: head.string(0, 64)?,
            device_vendor: head.string(64, 64)?,
            address_bits: head.u32(128)?,
            binary,
        });
    }
    if offset != file.len() {
        let why = format!("its records end at {offset}, but it has {} bytes", file.len());
        return Err(file.malformed(why));
    }
    Ok(records)
}
