//! ALICE O2's QOCLPB container: one program binary per device, after raw C structs.

use std::ops::Range;

use super::file::MAX_ENTRIES;
use super::layout::{LE, U32, U64, layouts, string};
use super::region::{Damage, Region};

pub(super) const MAGIC: &[u8] = b"QOCLPB";

layouts! {
    /// The magic number, and `_makefiles_opencl_platform_info`.
    struct Header: 267 bytes {
        magic: [u8; 7],
        platform_profile: [u8; 64],
        platform_version: [u8; 64],
        platform_name: [u8; 64],
        platform_vendor: [u8; 64],
        count: U32,
    }

    /// `_makefiles_opencl_device_info`, up to the field whose size is the writer's word size.
    struct DeviceInfo: 132 bytes {
        device_name: [u8; 64],
        device_vendor: [u8; 64],
        nbits: U32,
    }

    struct DeviceInfo32: 136 bytes {
        start: DeviceInfo,
        binary_size: U32,
    }

    struct DeviceInfo64: 144 bytes {
        start: DeviceInfo,
        padding: [u8; 4],
        binary_size: U64,
    }
}

pub(super) struct Record {
    pub device_name: String,
    pub device_vendor: String,
    pub address_bits: u32,
    pub binary: Range<usize>,
}

pub(super) fn read(file: Region<'_>) -> Result<Vec<Record>, Damage> {
    let count = file.get::<Header>("the QOCLPB header", 0)?.count.get(LE);
    file.limit("devices", count.into(), MAX_ENTRIES)?;
    // Nothing states the writer's word size. The right one makes the records end with the file.
    records(file, count, true).or_else(|damage| records(file, count, false).map_err(|_| damage))
}

fn records(file: Region<'_>, count: u32, is_64_bit: bool) -> Result<Vec<Record>, Damage> {
    let mut offset = size_of::<Header>() as u64;
    let mut records = Vec::new();
    for _ in 0..count {
        let (device, size, length) = if is_64_bit {
            let info: &DeviceInfo64 = file.get("a device record", offset)?;
            (&info.start, info.binary_size.get(LE), size_of_val(info))
        } else {
            let info: &DeviceInfo32 = file.get("a device record", offset)?;
            (&info.start, info.binary_size.get(LE).into(), size_of_val(info))
        };
        let binary = file.part("a device's binary", offset + length as u64, size)?.range();
        offset = binary.end as u64;
        records.push(Record {
            device_name: string(&device.device_name),
            device_vendor: string(&device.device_vendor),
            address_bits: device.nbits.get(LE),
            binary,
        });
    }
    if offset != file.len() {
        let why = format!("its records end at {offset}, but it has {} bytes", file.len());
        return Err(file.malformed(why));
    }
    Ok(records)
}
