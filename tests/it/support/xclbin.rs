//! Writes xclbin files that hold metadata, and a source for the virtual card to compute them from.

use std::collections::BTreeMap;

use fpgart::bitstream::ArgKind;

use super::kernels::{Signature, signatures};

pub const HARDWARE: u16 = 1;
pub const HW_EMU: u16 = 4;
pub const SW_EMU: u16 = 5;
const USER_METADATA: u32 = 16;

#[derive(Clone, Debug)]
pub struct Xclbin {
    pub kernels: Vec<Signature>,
    /// By kernel: for each unit, the banks that its buffers reach. The default is one on bank 0.
    pub units: BTreeMap<String, Vec<Vec<u32>>>,
    /// The kernels that no driver starts.
    pub user_managed: Vec<String>,
    pub bank_kib: Vec<u64>,
    pub platform: String,
    pub mode: u16,
    pub major: u8,
    pub uuid: [u8; 16],
    pub timestamp: u64,
    pub interface: Option<String>,
    /// More sections by kind. They replace the usual ones.
    pub sections: BTreeMap<u32, Vec<u8>>,
}

/// `bytes` in a field of `size`.
fn field(bytes: impl AsRef<[u8]>, size: usize) -> Vec<u8> {
    bytes.as_ref().iter().copied().chain(std::iter::repeat(0)).take(size).collect()
}

fn table(head_size: usize, rows: &[Vec<u8>]) -> Vec<u8> {
    [field(rows.len().to_le_bytes(), head_size), rows.concat()].concat()
}

impl Xclbin {
    /// All stream arguments meet in one stream.
    pub fn of(source: &str) -> Self {
        Self {
            kernels: signatures(source),
            units: BTreeMap::new(),
            user_managed: Vec::new(),
            bank_kib: vec![1 << 20; 2],
            platform: "xilinx_u250_gen3x16_xdma_4_1_202210_1".into(),
            mode: HARDWARE,
            major: 2,
            uuid: field(crc32fast::hash(source.as_bytes()).to_le_bytes(), 16).try_into().unwrap(),
            timestamp: 0,
            interface: None,
            sections: BTreeMap::new(),
        }
        .computing(source)
    }

    /// For signatures that are no OpenCL C, or that have no bodies.
    pub fn computing(mut self, source: &str) -> Self {
        let text = format!("// A design for fpgart's fallback.\n{source}");
        self.sections.insert(USER_METADATA, text.into());
        self
    }

    /// As Vitis writes it.
    pub fn without_source(mut self) -> Self {
        self.sections.remove(&USER_METADATA);
        self
    }

    pub fn with_units(mut self, kernel: &str, units: &[&[u32]]) -> Self {
        self.units.insert(kernel.into(), units.iter().map(|banks| banks.to_vec()).collect());
        self
    }

    pub fn needing(self, interface: &str) -> Self {
        Self { interface: Some(interface.into()), ..self }
    }

    fn units_of(&self, kernel: &Signature) -> Vec<(String, Vec<u32>)> {
        let units = self.units.get(&kernel.name).cloned().unwrap_or_else(|| vec![vec![0]]);
        (1..)
            .zip(units)
            .map(|(number, banks)| (format!("{}_{number}", kernel.name), banks))
            .collect()
    }

    pub fn xml(&self) -> String {
        let mut xml = String::from("<project><platform><device name='fpga0'><core>");
        let mut address = 0;
        for kernel in &self.kernels {
            let protocol = match self.user_managed.contains(&kernel.name) {
                true => "user_managed",
                false if kernel.autorun => "ap_ctrl_none",
                false => "ap_ctrl_hs",
            };
            xml += &format!(
                "<kernel name='{}' language='c' workGroupSize='1' hwControlProtocol='{protocol}'>",
                kernel.name
            );
            xml += "<port name='P' mode='master' range='0x1000' dataWidth='32' portType='addressable'/>";
            for (id, param) in kernel.params.iter().enumerate() {
                let kinds = [
                    ArgKind::Value,
                    ArgKind::Global,
                    ArgKind::Constant,
                    ArgKind::Local,
                    ArgKind::Stream,
                ];
                let qualifier = kinds.iter().position(|kind| *kind == param.kind).unwrap();
                let type_name = if param.is_const {
                    param.type_name.replace('*', " const *")
                } else {
                    param.type_name.clone()
                };
                xml += &format!(
                    "<arg name='{}' addressQualifier='{qualifier}' id='{id}' port='P' size='{:#x}' offset='{:#x}' hostOffset='0x0' hostSize='{:#x}' type='{type_name}'/>",
                    param.name,
                    param.size.next_multiple_of(4),
                    16 + 32 * id,
                    param.size,
                );
            }
            let vectors =
                ["global_offset", "local_size", "num_groups", "group_id"].map(|name| [name; 3]);
            let filled_in = vectors.as_flattened().iter().filter(|_| kernel.local_size != [1; 3]);
            for (name, offset) in filled_in.zip((16 + 32 * kernel.params.len()..).step_by(8)) {
                xml += &format!(
                    "<arg name='{name}' addressQualifier='0' id='' port='P' size='0x4' offset='{offset:#x}' hostOffset='0x0' hostSize='0x4' type='uint'/>"
                );
            }
            if let [x @ (1..), y, z] = kernel.local_size {
                xml += &format!("<compileWorkGroupSize x='{x}' y='{y}' z='{z}'/>");
            }
            for (name, _) in self.units_of(kernel) {
                address += 0x10000;
                xml +=
                    &format!("<instance name='{name}'><addrRemap base='{address:#x}'/></instance>");
            }
            xml += "</kernel>";
        }
        xml + "</core></device></platform></project>"
    }

    fn tables(&self) -> [(u32, Vec<u8>); 3] {
        let memory = |kind: u8, kib: u64, base: u64, tag: String| {
            [
                field([kind, 1], 8),
                kib.to_le_bytes().into(),
                base.to_le_bytes().into(),
                field(tag, 16),
            ]
            .concat()
        };
        let mut memories: Vec<_> = (0..)
            .zip(&self.bank_kib)
            .map(|(n, &kib)| memory(1, kib, n << 36, format!("DDR[{n}]")))
            .collect();
        let stream = [memories.len() as u32];
        memories.push(memory(9, 0, 0, "link".into()));
        let (mut layout, mut connections) = (Vec::new(), Vec::new());
        for kernel in &self.kernels {
            for (name, banks) in self.units_of(kernel) {
                let row = layout.len() as u32;
                let has_registers =
                    !kernel.autorun || kernel.params.iter().any(|it| it.kind != ArgKind::Stream);
                let address = if has_registers { u64::from(row + 1) << 16 } else { u64::MAX };
                let protocol =
                    if kernel.autorun || self.user_managed.contains(&kernel.name) { 2 } else { 0 };
                layout.push(
                    [
                        field([1, 0, 0, 0, 0, protocol], 8),
                        address.to_le_bytes().into(),
                        field(format!("{}:{name}", kernel.name), 64),
                    ]
                    .concat(),
                );
                for (index, param) in (0_u32..).zip(&kernel.params) {
                    let reached: &[u32] = match param.kind {
                        ArgKind::Global | ArgKind::Constant => &banks,
                        ArgKind::Stream => &stream,
                        _ => &[],
                    };
                    connections.extend(
                        reached
                            .iter()
                            .map(|&memory| [index, row, memory].map(u32::to_le_bytes).concat()),
                    );
                }
            }
        }
        [(6, table(8, &memories)), (8, table(8, &layout)), (7, table(4, &connections))]
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut sections = BTreeMap::from(self.tables());
        sections.insert(2, self.xml().into_bytes());
        if let Some(interface) = &self.interface {
            sections.extend([(20, device_tree(interface)), (0, b"code".to_vec())]);
        }
        sections.extend(self.sections.clone());
        let mut file = field(b"xclbin2\0\xff\xff\xff\xff", 456 + 40 * sections.len());
        for (row, (kind, content)) in sections.iter().enumerate() {
            let place = [file.len() as u64, content.len() as u64].map(u64::to_le_bytes).concat();
            file[456 + 40 * row..][..40]
                .copy_from_slice(&[field(kind.to_le_bytes(), 24), place].concat());
            file.extend(field(content, content.len().next_multiple_of(8)));
        }
        let length = file.len() as u64;
        let mut put =
            |offset: usize, bytes: &[u8]| file[offset..][..bytes.len()].copy_from_slice(bytes);
        put(304, &length.to_le_bytes());
        put(320, &self.timestamp.to_le_bytes());
        put(330, &[self.major, 13]);
        put(332, &self.mode.to_le_bytes());
        put(352, &field(&self.platform, 63));
        put(416, &self.uuid);
        put(448, &(sections.len() as u32).to_le_bytes());
        file
    }
}

/// `/ { interface_uuid = "decoy"; interfaces { 0 { interface_uuid = …; }; }; };`
pub fn device_tree(interface: &str) -> Vec<u8> {
    let words =
        |words: &[u32]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<u8>>();
    let text = |text: &str| field(text, (text.len() + 1).next_multiple_of(4));
    let node = |name| [words(&[1]), text(name)].concat();
    let property = |value: &str| [words(&[3, value.len() as u32 + 1, 0]), text(value)].concat();
    let structure = [
        node(""),
        property("decoy"),
        node("interfaces"),
        node("0"),
        property(interface),
        words(&[2, 2, 2, 9]),
    ]
    .concat();
    [
        field(words(&[0xd00d_feed, 0, 40, 40 + structure.len() as u32]), 40),
        structure,
        text("interface_uuid"),
    ]
    .concat()
}
