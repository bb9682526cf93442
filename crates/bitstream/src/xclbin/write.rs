//! Writing an xclbin for the virtual card: the metadata that XRT needs, and the design's source.

use quick_xml::escape::escape;

use super::{
    CONNECTIVITY, EMBEDDED_METADATA, HEADER_SIZE, IP_LAYOUT, Kind, MEM_TOPOLOGY,
    SECTION_HEADER_SIZE, USER_METADATA,
};
use crate::{ArgKind, KEPT_SOURCE_MAGIC, KernelInfo};

/// Those of a large Alveo card. Each argument reaches all of them.
const BANKS: u32 = 4;
const BANK_BYTES: u64 = 16 << 30;
const MEM_DDR4: u8 = 1;
const IP_KERNEL: u8 = 1;
const XCLBIN_PR: u16 = 1;
/// The words before it are for control and interrupts.
const FIRST_ARGUMENT: usize = 0x10;
/// What XRT tells each work-group of an NDRange, and in how many words.
const GROUP_REGISTERS: [(&str, usize); 5] =
    [("work_dim", 1), ("global_offset", 3), ("local_size", 3), ("num_groups", 3), ("group_id", 3)];

/// `bytes`, cut or padded to `size`.
fn field(bytes: impl AsRef<[u8]>, size: usize) -> Vec<u8> {
    bytes.as_ref().iter().copied().chain(std::iter::repeat(0)).take(size).collect()
}

fn table(head_size: usize, rows: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    let rows: Vec<_> = rows.collect();
    [field((rows.len() as u32).to_le_bytes(), head_size), rows.concat()].concat()
}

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
    let bank = |index: u32| {
        let [kib, base] = [BANK_BYTES >> 10, u64::from(index) * BANK_BYTES].map(u64::to_le_bytes);
        [field([MEM_DDR4, 1], 8), kib.into(), base.into(), field(format!("DDR[{index}]"), 16)]
            .concat()
    };
    let unit = |(unit, KernelInfo { name, .. }): (usize, &&KernelInfo)| {
        [
            field([IP_KERNEL], 8),
            address_of(unit).to_le_bytes().into(),
            field(format!("{name}:{name}_1"), 64),
        ]
        .concat()
    };
    let connections = (0..).zip(&kernels).flat_map(|(unit, kernel)| {
        let pointers = kernel.args.iter().filter(|arg| arg.is_buffer());
        pointers.flat_map(move |arg| {
            (0..BANKS).map(move |bank| [arg.index, unit, bank].map(u32::to_le_bytes).concat())
        })
    });
    container(&[
        (EMBEDDED_METADATA, xml.into()),
        (MEM_TOPOLOGY, table(8, (0..BANKS).map(bank))),
        (IP_LAYOUT, table(8, kernels.iter().enumerate().map(unit))),
        (CONNECTIVITY, table(4, connections)),
        (USER_METADATA, format!("{KEPT_SOURCE_MAGIC}{source}").into()),
    ])
}

fn container(sections: &[(Kind, Vec<u8>)]) -> Vec<u8> {
    let mut start = HEADER_SIZE + SECTION_HEADER_SIZE * sections.len() as u64;
    let (mut directory, mut body) = (Vec::new(), Vec::new());
    for (Kind(number, _), content) in sections {
        let (size, room) = (content.len() as u64, content.len().next_multiple_of(8));
        directory.extend(
            [
                field(number.to_le_bytes(), 24),
                start.to_le_bytes().into(),
                size.to_le_bytes().into(),
            ]
            .concat(),
        );
        body.extend(field(content, room));
        start += room as u64;
    }
    // The signature's length is -1 in a file that has none.
    let mut header = field(b"xclbin2\0\xff\xff\xff\xff", HEADER_SIZE as usize);
    let mut put =
        |offset: usize, bytes: &[u8]| header[offset..][..bytes.len()].copy_from_slice(bytes);
    put(304, &start.to_le_bytes());
    put(330, &[2]);
    put(332, &XCLBIN_PR.to_le_bytes());
    put(416, &<sha2::Sha256 as sha2::Digest>::digest(&body)[..16]);
    put(448, &(sections.len() as u32).to_le_bytes());
    [header, directory, body].concat()
}
