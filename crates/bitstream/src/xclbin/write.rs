//! Writing an xclbin for the virtual card: the metadata that XRT needs, and the design's source.

use quick_xml::escape::escape;

use super::layout::{
    Axlf, AxlfHeader, AxlfSectionHeader, CONNECTIONS, Connection, IP_KERNEL, IpData, MEMORIES,
    MemData, UNITS,
};
use super::{CONNECTIVITY, EMBEDDED_METADATA, IP_LAYOUT, Kind, MAGIC, MEM_TOPOLOGY, USER_METADATA};
use crate::layout::{I32, LE, U16, U32, U64, string_field, zeroed};
use crate::{ArgKind, KEPT_SOURCE_MAGIC, KernelInfo};

/// Those of a large Alveo card. Each argument reaches all of them.
const BANKS: u32 = 4;
const BANK_BYTES: u64 = 16 << 30;
const MEM_DDR4: u8 = 1;
const XCLBIN_PR: u16 = 1;
/// The words before it are for control and interrupts.
const FIRST_ARGUMENT: usize = 0x10;
/// What XRT tells each work-group of an NDRange, and in how many words.
const GROUP_REGISTERS: [(&str, usize); 5] =
    [("work_dim", 1), ("global_offset", 3), ("local_size", 3), ("num_groups", 3), ("group_id", 3)];

fn address_of(unit: usize) -> u64 {
    (unit as u64 + 1) << 16
}

fn kernel_xml((unit, kernel): (usize, &&KernelInfo)) -> String {
    let name = &kernel.name;
    let mut xml = format!(
        r#"<kernel name="{name}" language="clc" workGroupSize="1" hwControlProtocol="ap_ctrl_hs">"#
    );
    xml += r#"<port name="P" mode="slave" range="0x10000" dataWidth="32" portType="addressable"/>"#;
    let mut offset = FIRST_ARGUMENT;
    let mut row = |name: &str, id: &str, qualifier: u8, size: usize, type_name: &str| {
        let (room, type_name) = (size.next_multiple_of(4), escape(type_name));
        xml += &format!(
            r#"<arg name="{name}" id="{id}" addressQualifier="{qualifier}" port="P" size="{room:#x}" offset="{offset:#x}" hostOffset="0x0" hostSize="{size:#x}" type="{type_name}"/>"#
        );
        offset += room;
    };
    for arg in &kernel.args {
        let (qualifier, size) = match arg.kind {
            ArgKind::Value => (0, arg.size.unwrap_or(4)),
            ArgKind::Constant => (2, 8),
            ArgKind::Local => (3, 8),
            ArgKind::Stream => (4, 8),
            _ => (1, 8),
        };
        // XRT's C API reads a scalar by the name of its type, which must not be a typedef's.
        let type_name = match arg.element.filter(|_| arg.kind == ArgKind::Value) {
            Some(element) => element.to_string(),
            None => arg.type_name.clone().unwrap_or_default(),
        };
        let type_name = if arg.read_only { format!("const {type_name}") } else { type_name };
        row(
            arg.name.as_deref().unwrap_or_default(),
            &arg.index.to_string(),
            qualifier,
            size,
            &type_name,
        );
    }
    for (name, words) in GROUP_REGISTERS.into_iter().filter(|_| kernel.ndrange) {
        (0..words).for_each(|_| row(name, "", 0, 4, "uint"));
    }
    if let Some([x, y, z]) = kernel.required_local_size.or((!kernel.ndrange).then_some([1; 3])) {
        xml += &format!(r#"<compileWorkGroupSize x="{x}" y="{y}" z="{z}"/>"#);
    }
    let address = address_of(unit);
    xml + &format!(
        r#"<instance name="{name}_1"><addrRemap base="{address:#x}"/></instance></kernel>"#
    )
}

/// Each kernel that a host launches gets one unit, with the name that Vitis would give it.
pub fn for_source(kernels: &[KernelInfo], source: &str) -> Vec<u8> {
    let kernels = Vec::from_iter(kernels.iter().filter(|kernel| !kernel.autorun));
    let all = String::from_iter(kernels.iter().enumerate().map(kernel_xml));
    let xml = format!(
        r#"<project><platform><device name="fpga0"><core>{all}</core></device></platform></project>"#
    );
    let bank = |index: u32| MemData {
        m_type: MEM_DDR4,
        m_used: 1,
        m_size: U64::new(LE, BANK_BYTES >> 10),
        m_base_address: U64::new(LE, u64::from(index) * BANK_BYTES),
        m_tag: string_field(&format!("DDR[{index}]")),
        ..zeroed()
    };
    let unit = |(unit, KernelInfo { name, .. }): (usize, &&KernelInfo)| IpData {
        m_type: U32::new(LE, IP_KERNEL),
        m_base_address: U64::new(LE, address_of(unit)),
        m_name: string_field(&format!("{name}:{name}_1")),
        ..zeroed()
    };
    let connections = (0..).zip(&kernels).flat_map(|(unit, kernel)| {
        let pointers = kernel.args.iter().filter(|arg| arg.is_buffer());
        pointers.flat_map(move |arg| {
            (0..BANKS).map(move |bank| Connection {
                arg_index: U32::new(LE, arg.index),
                m_ip_layout_index: U32::new(LE, unit),
                mem_data_index: U32::new(LE, bank),
            })
        })
    });
    container(&[
        (EMBEDDED_METADATA, xml.into()),
        (MEM_TOPOLOGY, MEMORIES.write((0..BANKS).map(bank))),
        (IP_LAYOUT, UNITS.write(kernels.iter().enumerate().map(unit))),
        (CONNECTIVITY, CONNECTIONS.write(connections)),
        (USER_METADATA, format!("{KEPT_SOURCE_MAGIC}{source}").into()),
    ])
}

fn container(sections: &[(Kind, Vec<u8>)]) -> Vec<u8> {
    let first_section = size_of::<Axlf>() + size_of::<AxlfSectionHeader>() * sections.len();
    let (mut directory, mut body) = (Vec::new(), Vec::new());
    for (Kind(number, _), content) in sections {
        directory.push(AxlfSectionHeader {
            m_sectionKind: U32::new(LE, *number),
            m_sectionOffset: U64::new(LE, (first_section + body.len()) as u64),
            m_sectionSize: U64::new(LE, content.len() as u64),
            ..zeroed()
        });
        body.extend(content);
        body.resize(body.len().next_multiple_of(8), 0);
    }
    let digest = <sha2::Sha256 as sha2::Digest>::digest(&body);
    let m_header = AxlfHeader {
        m_length: U64::new(LE, (first_section + body.len()) as u64),
        m_versionMajor: 2,
        m_mode: U16::new(LE, XCLBIN_PR),
        uuid: std::array::from_fn(|index| digest[index]),
        m_numSections: U32::new(LE, sections.len() as u32),
        ..zeroed()
    };
    let start = Axlf { m_magic: MAGIC, m_signature_length: I32::new(LE, -1), m_header, ..zeroed() };
    [object::bytes_of(&start), object::bytes_of_slice(&directory), &body].concat()
}
