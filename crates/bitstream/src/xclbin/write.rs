//! Writing an xclbin that runs on the fallback: the metadata that XRT needs, and the design as text.

use quick_xml::escape::escape;

use super::layout::{
    AP_CTRL_NONE, Axlf, AxlfHeader, AxlfSectionHeader, CONNECTIONS, Connection, IP_CONTROL_SHIFT,
    IP_KERNEL, IpData, MEMORIES, MemData, NO_REGISTERS, UNITS,
};
use super::{
    BUILD_METADATA, CONNECTIVITY, EMBEDDED_METADATA, FALLBACK_TIMESTAMP, GROUP_CONNECTIVITY,
    GROUP_TOPOLOGY, IP_LAYOUT, Kind, MAGIC, MEM_TOPOLOGY, USER_METADATA,
};
use crate::layout::{I32, LE, U16, U32, U64, string_field, zeroed};
use crate::{ArgKind, KEPT_SOURCE_MAGIC, KernelInfo, UnitInfo};

const MEM_DDR4: u8 = 1;
const MEM_STREAMING_CONNECTION: u8 = 9;
const XCLBIN_PR: u16 = 1;
/// The words before it are for control and interrupts.
const FIRST_ARGUMENT: usize = 0x10;
/// The registers that follow those, for the count of restarts and for the mailbox.
const RESTART_BYTES: usize = 0x10;
/// What XRT tells each work-group of an NDRange, and in how many words.
const GROUP_REGISTERS: [(&str, usize); 5] =
    [("work_dim", 1), ("global_offset", 3), ("local_size", 3), ("num_groups", 3), ("group_id", 3)];

pub struct Memory {
    pub name: String,
    pub address: u64,
    pub size: u64,
}

#[derive(Default)]
pub struct Contents {
    pub platform: String,
    /// The banks of their units are positions in `banks` and then in `groups`.
    pub kernels: Vec<KernelInfo>,
    /// The names of the kernels that are in C++.
    pub in_cpp: Vec<String>,
    pub banks: Vec<Memory>,
    /// Runs of banks, over which one buffer can lie.
    pub groups: Vec<Memory>,
    /// The two ends of each, as the name of a unit and the index of an argument.
    pub streams: Vec<[(String, u32); 2]>,
    /// What the fallback builds.
    pub source: String,
}

impl Contents {
    /// For a source alone: a kernel has one unit unless it names some, and each argument reaches
    /// all four banks of a large Alveo card.
    pub fn of_source(kernels: &[KernelInfo], source: String) -> Self {
        let (count, size) = (4, 16 << 30);
        let bank = |index| Memory {
            name: format!("DDR[{index}]"),
            address: u64::from(index) * size,
            size,
        };
        let mut kernels = Vec::from_iter(kernels.iter().filter(|kernel| !kernel.autorun).cloned());
        let in_cpp =
            kernels.iter().filter(|it| !it.units.is_empty()).map(|it| it.name.clone()).collect();
        for KernelInfo { name, args, units, .. } in &mut kernels {
            if units.is_empty() {
                units.push(UnitInfo { name: format!("{name}_1"), ..UnitInfo::default() });
            }
            let pointers = args
                .iter()
                .filter(|arg| arg.is_buffer())
                .map(|arg| (arg.index, Vec::from_iter(0..count)));
            units.iter_mut().for_each(|unit| unit.banks.extend(pointers.clone()));
        }
        Self { kernels, in_cpp, banks: (0..count).map(bank).collect(), source, ..Self::default() }
    }

    /// Each with its position among all, and the address of its registers.
    fn units(&self) -> impl Iterator<Item = (u32, &KernelInfo, &UnitInfo, u64)> {
        let all = self
            .kernels
            .iter()
            .flat_map(|kernel| kernel.units.iter().map(move |unit| (kernel, unit)));
        (0..).zip(all).map(|(index, (kernel, unit))| {
            let has_registers = !kernel.autorun || kernel.is_steered_by_registers();
            (
                index,
                kernel,
                unit,
                if has_registers { u64::from(index + 1) << 16 } else { NO_REGISTERS },
            )
        })
    }

    fn kernel_xml(&self, kernel: &KernelInfo) -> String {
        let (name, is_cpp) = (&kernel.name, self.in_cpp.contains(&kernel.name));
        let language = if is_cpp { "c" } else { "clc" };
        let protocol = if kernel.autorun { "ap_ctrl_none" } else { "ap_ctrl_hs" };
        let mailbox = if kernel.has_mailbox { "both" } else { "none" };
        let restarts = u8::from(kernel.counts_restarts);
        let mut xml = format!(
            r#"<kernel name="{name}" language="{language}" workGroupSize="1" hwControlProtocol="{protocol}" mailbox="{mailbox}" countedAutoRestart="{restarts}">"#
        );
        xml += r#"<port name="P" mode="slave" range="0x10000" dataWidth="32" portType="addressable"/>"#;
        let is_extended = kernel.has_mailbox || kernel.counts_restarts;
        let mut next = FIRST_ARGUMENT + if is_extended { RESTART_BYTES } else { 0 };
        let mut row = |name: &str, id: &str, qualifier: u8, size: usize, type_name: &str| {
            let (room, type_name) = (size.next_multiple_of(4), escape(type_name));
            let offset = if qualifier == 4 { 0 } else { next };
            xml += &format!(
                r#"<arg name="{name}" id="{id}" addressQualifier="{qualifier}" port="P" size="{room:#x}" offset="{offset:#x}" hostOffset="0x0" hostSize="{size:#x}" type="{type_name}"/>"#
            );
            // HLS leaves a word after each, and hosts that write registers have its offsets built in.
            next = next.max(offset + room + if is_cpp { 4 } else { 0 });
        };
        for arg in &kernel.args {
            let (qualifier, size) = match arg.kind {
                ArgKind::Value => (0, arg.size.unwrap_or(4)),
                ArgKind::Constant => (2, 8),
                ArgKind::Local => (3, 8),
                ArgKind::Stream => (4, 8),
                _ => (1, 8),
            };
            // XRT's C API reads a scalar by the name of its type, which must not be a typedef's. In
            // C++ a typedef may even have the name of an OpenCL vector.
            let type_name = match (arg.kind, arg.element) {
                (ArgKind::Value, Some(element)) => element.to_string(),
                (ArgKind::Global, element) if is_cpp => {
                    element.map_or("void*".into(), |it| format!("{it}*"))
                }
                _ => arg.type_name.clone().unwrap_or_default(),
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
        if let Some([x, y, z]) = kernel.required_local_size.or((!kernel.ndrange).then_some([1; 3]))
        {
            xml += &format!(r#"<compileWorkGroupSize x="{x}" y="{y}" z="{z}"/>"#);
        }
        for (.., UnitInfo { name, .. }, address) in self.units().filter(|it| it.1.name == *name) {
            xml +=
                &format!(r#"<instance name="{name}"><addrRemap base="{address:#x}"/></instance>"#);
        }
        xml + "</kernel>"
    }

    /// The rows are the banks, the streams and then the groups, so that the first table is the
    /// start of the second.
    fn connections(&self) -> Vec<Connection> {
        let (banks, streams) = (self.banks.len() as u32, self.streams.len() as u32);
        let mut all = Vec::new();
        for (index, _, unit, _) in self.units() {
            let memories = unit.banks.iter().flat_map(|(&arg, all)| {
                all.iter().map(move |&it| (arg, it + if it < banks { 0 } else { streams }))
            });
            let ends = (banks..).zip(&self.streams).flat_map(|(row, ends)| {
                ends.iter().filter(|end| end.0 == unit.name).map(move |end| (end.1, row))
            });
            all.extend(memories.chain(ends).map(|(arg, row)| Connection {
                arg_index: U32::new(LE, arg),
                m_ip_layout_index: U32::new(LE, index),
                mem_data_index: U32::new(LE, row),
            }));
        }
        all
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let all = String::from_iter(self.kernels.iter().map(|kernel| self.kernel_xml(kernel)));
        let xml = format!(
            r#"<project><platform><device name="fpga0"><core>{all}</core></device></platform></project>"#
        );
        let connections = self.connections();
        let memory = |Memory { name, address, size }: &Memory| MemData {
            m_type: MEM_DDR4,
            m_size: U64::new(LE, size >> 10),
            m_base_address: U64::new(LE, *address),
            m_tag: string_field(name),
            ..zeroed()
        };
        let stream = |number| MemData {
            m_type: MEM_STREAMING_CONNECTION,
            m_tag: string_field(&format!("dc_{number}")),
            ..zeroed()
        };
        let rows = self.banks.iter().map(memory).chain((0..self.streams.len()).map(stream));
        let mut rows = Vec::from_iter(rows.chain(self.groups.iter().map(memory)));
        connections.iter().for_each(|it| rows[it.mem_data_index.get(LE) as usize].m_used = 1);
        let unit = |(_, kernel, unit, address): (_, &KernelInfo, &UnitInfo, _)| IpData {
            m_type: U32::new(LE, IP_KERNEL),
            properties: U32::new(
                LE,
                if kernel.autorun { u32::from(AP_CTRL_NONE) << IP_CONTROL_SHIFT } else { 0 },
            ),
            m_base_address: U64::new(LE, address),
            m_name: string_field(&format!("{}:{}", kernel.name, unit.name)),
        };
        let plain = rows.len() - self.groups.len();
        let is_plain = |it: &Connection| (it.mem_data_index.get(LE) as usize) < plain;
        let source = self.source.strip_prefix(KEPT_SOURCE_MAGIC).unwrap_or(&self.source);
        let mut sections = vec![
            (EMBEDDED_METADATA, xml.into()),
            (MEM_TOPOLOGY, MEMORIES.write(rows[..plain].iter().copied())),
            (IP_LAYOUT, UNITS.write(self.units().map(unit))),
            (CONNECTIVITY, CONNECTIONS.write(connections.iter().copied().filter(is_plain))),
            // XRT's profiler complains of a file that seems older than 2019.2.
            (BUILD_METADATA, br#"{"build_metadata":{"xclbin":{"generated_by":{"name":"fpgart","version":"2024.1"}}}}"#.into()),
            (USER_METADATA, format!("{KEPT_SOURCE_MAGIC}{source}").into()),
        ];
        if !self.groups.is_empty() {
            sections.extend([
                (GROUP_TOPOLOGY, MEMORIES.write(rows)),
                (GROUP_CONNECTIVITY, CONNECTIONS.write(connections)),
            ]);
        }
        container(&self.platform, &sections)
    }
}

fn container(platform: &str, sections: &[(Kind, Vec<u8>)]) -> Vec<u8> {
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
        m_featureRomTimeStamp: U64::new(LE, FALLBACK_TIMESTAMP),
        m_platformVBNV: string_field(platform),
        m_versionMajor: 2,
        m_mode: U16::new(LE, XCLBIN_PR),
        uuid: std::array::from_fn(|index| digest[index]),
        m_numSections: U32::new(LE, sections.len() as u32),
        ..zeroed()
    };
    let start = Axlf { m_magic: MAGIC, m_signature_length: I32::new(LE, -1), m_header, ..zeroed() };
    [object::bytes_of(&start), object::bytes_of_slice(&directory), &body].concat()
}
