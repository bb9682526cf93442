//! The structs of XRT's `xclbin.h`, with its names for their fields.

use std::marker::PhantomData;

use crate::layout::{I32, Pod, U16, U32, U64, layouts};
use crate::region::{Damage, Region};

layouts! {
    /// The start of the file. The section headers follow it.
    struct Axlf: 456 bytes {
        m_magic: [u8; 8],
        /// -1 in a file that is not signed.
        m_signature_length: I32,
        reserved: [u8; 28],
        m_keyBlock: [u8; 256],
        m_uniqueId: U64,
        m_header: AxlfHeader,
    }

    struct AxlfHeader: 152 bytes {
        /// That of the whole file.
        m_length: U64,
        m_timeStamp: U64,
        m_featureRomTimeStamp: U64,
        m_versionPatch: U16,
        m_versionMajor: u8,
        m_versionMinor: u8,
        m_mode: U16,
        m_actionMask: U16,
        m_interface_uuid: [u8; 16],
        m_platformVBNV: [u8; 64],
        uuid: [u8; 16],
        m_debug_bin: [u8; 16],
        m_numSections: U32,
        padding: [u8; 4],
    }

    struct AxlfSectionHeader: 40 bytes {
        m_sectionKind: U32,
        m_sectionName: [u8; 16],
        padding: [u8; 4],
        m_sectionOffset: U64,
        m_sectionSize: U64,
    }

    /// A bank or a stream.
    struct MemData: 40 bytes {
        m_type: u8,
        m_used: u8,
        padding: [u8; 6],
        /// In KiB. A stream has its `route_id` here.
        m_size: U64,
        /// A stream has its `flow_id` here.
        m_base_address: U64,
        m_tag: [u8; 16],
    }

    struct IpData: 80 bytes {
        m_type: U32,
        /// A compute unit's control protocol is in the second byte.
        properties: U32,
        m_base_address: U64,
        /// `KERNEL:UNIT` for a compute unit.
        m_name: [u8; 64],
    }

    struct Connection: 12 bytes {
        arg_index: U32,
        m_ip_layout_index: U32,
        mem_data_index: U32,
    }

    struct ClockFreq: 136 bytes {
        m_freq_Mhz: U16,
        m_type: u8,
        m_unused: [u8; 5],
        m_name: [u8; 128],
    }

    struct DebugIpData: 144 bytes {
        m_type: u8,
        m_index_lowbyte: u8,
        m_properties: u8,
        m_major: u8,
        m_minor: u8,
        m_index_highbyte: u8,
        m_reserved: [u8; 2],
        m_base_address: U64,
        m_name: [u8; 128],
    }
}

pub(super) const XCLBIN_FLAT: u16 = 0;
pub(super) const AP_CTRL_NONE: u8 = 2;
pub(super) const NO_REGISTERS: u64 = u64::MAX;
pub(super) const IP_KERNEL: u32 = 1;
pub(super) const IP_CONTROL_SHIFT: u32 = 8;

/// A section that holds `m_count` and then that many rows.
pub(super) struct Table<Row> {
    name: &'static str,
    count_size: usize,
    /// C pads the count to the alignment that it gives the rows.
    first_row: usize,
    row: PhantomData<Row>,
}

pub(super) const MEMORIES: Table<MemData> = Table::new::<U32>("the memories", 8);
pub(super) const UNITS: Table<IpData> = Table::new::<U32>("the units", 8);
pub(super) const CONNECTIONS: Table<Connection> = Table::new::<U32>("the connections", 4);
pub(super) const CLOCKS: Table<ClockFreq> = Table::new::<U16>("the clocks", 2);
pub(super) const MONITORS: Table<DebugIpData> = Table::new::<U16>("the monitors", 8);

impl<Row: Pod> Table<Row> {
    const fn new<Count>(name: &'static str, first_row: usize) -> Self {
        Self { name, count_size: size_of::<Count>(), first_row, row: PhantomData }
    }

    pub fn read<'a>(&self, section: Region<'a>) -> Result<&'a [Row], Damage> {
        let mut count = [0; 8];
        let stated = section.part("a field", 0, self.count_size as u64)?;
        count[..self.count_size].copy_from_slice(stated.bytes()?);
        section.rows(self.name, self.first_row as u64, u64::from_le_bytes(count))
    }

    #[cfg(feature = "write")]
    pub fn write(&self, rows: impl IntoIterator<Item = Row>) -> Vec<u8> {
        let rows = Vec::from_iter(rows);
        let count = (rows.len() as u64).to_le_bytes();
        [&count[..self.first_row], object::bytes_of_slice(&rows)].concat()
    }
}
