//! Writes Intel's packages. The simulated board runs the source embedded in them.

use std::collections::BTreeMap;

use fpgart::bitstream::ArgKind;

use super::kernels::{Param, Signature, signatures};

#[derive(Clone, Debug)]
pub struct Aocx {
    /// Names lack their `.acl.` prefix.
    pub sections: BTreeMap<String, Vec<u8>>,
}

/// A length, then the tokens.
fn record(tokens: String) -> String {
    format!("{} {tokens}", tokens.split_whitespace().count())
}

fn space(param: &Param) -> usize {
    [ArgKind::Value, ArgKind::Local, ArgKind::Global, ArgKind::Constant]
        .iter()
        .position(|kind| *kind == param.kind)
        .unwrap()
}

/// The size of each of a board's [`Memories`].
pub const MEMORY_BYTES: usize = 1 << 20;

pub struct Memories {
    /// Their names and numbers of channels.
    pub listed: &'static [(&'static str, usize)],
    pub default: &'static str,
    /// A kernel, an argument, and its `buffer_location`.
    pub locations: &'static [(&'static str, usize, &'static str)],
}

impl Memories {
    const PLAIN: Self = Self { listed: &[("DDR", 2)], default: "DDR", locations: &[] };

    /// The runtime's order, which is also that of their addresses here.
    fn default_first(&self) -> Vec<(&'static str, usize)> {
        let mut memories = self.listed.to_vec();
        memories.sort_by_key(|(name, _)| *name != self.default);
        memories
    }

    /// Where each channel starts, and its size.
    fn channels(&self, memory: &str) -> Vec<(usize, usize)> {
        let order = self.default_first();
        let position = order.iter().position(|(name, _)| *name == memory).unwrap();
        let (count, start) = (order[position].1, position * MEMORY_BYTES);
        (0..count).map(|n| (start + n * MEMORY_BYTES / count, MEMORY_BYTES / count)).collect()
    }

    fn location(&self, kernel: &str, index: usize) -> Option<&'static str> {
        self.locations.iter().find(|row| (row.0, row.1) == (kernel, index)).map(|row| row.2)
    }
}

/// Each version 23 record ends in `extra`, as a newer compiler's would.
pub fn autodiscovery(version: u32, kernels: &[Signature], extra: &str) -> String {
    autodiscovery_for(version, kernels, extra, &Memories::PLAIN)
}

fn autodiscovery_for(
    version: u32,
    kernels: &[Signature],
    extra: &str,
    memories: &Memories,
) -> String {
    let arg = |kernel: &str, (index, param): (usize, &Param)| {
        let head =
            format!("{} {} {}", space(param), u8::from(param.kind != ArgKind::Value), param.size);
        let local = if param.kind == ArgKind::Local { "5 1024" } else { "" };
        match version {
            23 => record(format!(
                "{head} 1024 {} {local} {} {} {} 0 {extra}",
                record(memories.location(kernel, index).unwrap_or_default().into()),
                u8::from(param.is_const),
                param.name,
                param.type_name
            )),
            _ => format!("{head} {local}"),
        }
    };
    let kernel = |kernel: &Signature| {
        let args = format!(
            "{} {}",
            kernel.params.len(),
            kernel
                .params
                .iter()
                .enumerate()
                .map(|param| arg(&kernel.name, param))
                .collect::<Vec<_>>()
                .join(" ")
        );
        let (name, [x, y, z]) = (&kernel.name, kernel.local_size);
        match version {
            13 => format!("{name} 0 128 0 0 1 1 0 {args} 0 0 {x} {y} {z} 256"),
            14 => format!("{name} 0 128 0 0 1 1 0 {args} 0 0 {x} {y} {z} 256 3"),
            19 => format!("{name} 0 128 1 0 0 1 0 1 0 {args} 0 0 {x} {y} {z} 1 256 3 1"),
            _ => record(format!(
                "{name} 0 128 1 0 0 1 0 1 0 {args} 0 2 0 2 {x} {y} {z} 1 256 3 1 {extra}"
            )),
        }
    };
    // Their number, the tokens that only several have, and their ranges.
    let channels = |memory, if_several, width| {
        let channels = memories.channels(memory);
        let ranges = channels.iter().map(|(start, size)| format!(" {start} {}", start + size));
        let config = if channels.len() > 1 { if_several } else { "" };
        format!("{} {config} {width}{}", channels.len(), ranges.collect::<String>())
    };
    let memory = |(name, _)| record(format!("{name} 2 {} 0 - 0 -", channels(name, "24 1", "2")));
    let head = match version {
        13 | 14 => format!("board 0 0 {} 0", channels(memories.default, "24", "")),
        19 => "hash board 0 0 0 0".into(),
        _ => {
            let all: Vec<String> = memories.default_first().into_iter().map(memory).collect();
            record(format!("hash board 0 {} {} 0 0 1 {extra}", all.len(), all.join(" ")))
        }
    };
    let launchable: Vec<String> =
        kernels.iter().filter(|kernel| !kernel.autorun).map(kernel).collect();
    format!("{version} {head} {} {} ", launchable.len(), launchable.join(" "))
}

fn arg_info(kernels: &[Signature]) -> String {
    let mut xml = String::from("<board>");
    for kernel in kernels {
        xml += &format!("<kernel name='{}'>", kernel.name);
        for param in &kernel.params {
            let Param { name, type_name, is_const, .. } = param;
            xml += &format!(
                "<argument name='{name}' type_name='{type_name}' opencl_access_type='{}' type_qualifier='{}'/>",
                space(param),
                u8::from(*is_const)
            );
        }
        xml += "</kernel>";
    }
    xml + "</board>"
}

/// Counts for each cycle. Memory moves twice the bytes that the kernel uses, in bursts of 4.
fn access_rates(kind: &str, stall: f64) -> Vec<(&'static str, f64)> {
    let busy = 1.0 - stall;
    match kind {
        "channel read" => vec![("chread_ivalid", busy), ("chread_fifo_stall", stall)],
        "channel write" => vec![("chwrite_ivalid", busy), ("chwrite_fifo_stall", stall)],
        _ => vec![
            ("bandwidth", 8.0 * busy),
            ("ivalid", busy),
            ("readwritecount", busy / 16.0),
            ("burstcount", busy / 4.0),
            ("memorystalls", stall),
        ],
    }
}

impl Aocx {
    /// A hardware build for the simulated board's default variant.
    pub fn of(source: &str) -> Self {
        Self::of_kernels(&signatures(source), 23)
            .with("rand_hash", format!("{:040x}", crc32fast::hash(source.as_bytes())))
            .with("file.0", "C:\\work\\device\\design.cl")
            .with("source.0", source)
    }

    pub fn of_kernels(kernels: &[Signature], version: u32) -> Self {
        Self { sections: BTreeMap::new() }
            .with("board", "sim_a10")
            .with("version", "2024.2.1")
            .with("fpga.bin", "code")
            .with("autodiscovery", autodiscovery(version, kernels, ""))
            .with("kernel_arg_info.xml", arg_info(kernels))
            .with("board_spec.xml", "<board><global_mem><interface size='0x1000000'/><interface size='0x1000000'/></global_mem></board>")
    }

    /// Makes it a build for a board with these memories.
    pub fn with_memories(self, version: u32, memories: &Memories) -> Self {
        let kernels = signatures(&String::from_utf8_lossy(&self.sections["source.0"]));
        let (mut spec, mut twin, mut simulated) = <(String, String, String)>::default();
        for (name, _) in memories.listed {
            let default = if *name == memories.default { "default='1'" } else { "" };
            spec += &format!("<global_mem name='{name}' {default}>");
            for (start, size) in memories.channels(name) {
                spec += &format!("<interface address='{start:#x}' size='{size:#x}'/>");
            }
            spec += "</global_mem>";
        }
        for (name, channels) in memories.default_first() {
            simulated += &format!("memory {name} {MEMORY_BYTES} {channels}\n");
        }
        for Signature { name, params, .. } in &kernels {
            twin += &format!("<kernel name='{name}'>");
            for index in 0..params.len() {
                let Some(memory) = memories.location(name, index) else {
                    twin += "<argument/>";
                    continue;
                };
                twin += &format!("<argument><buffer_location name='{memory}'/></argument>");
                simulated += &format!("location {name} {index} {memory}\n");
            }
            twin += "</kernel>";
        }
        let file = self
            .with("autodiscovery", autodiscovery_for(version, &kernels, "", memories))
            .with("board_spec.xml", format!("<board>{spec}</board>"))
            .with("sim_memories", simulated);
        if version < 23 {
            file.with("autodiscovery.xml", format!("<board>{twin}</board>"))
        } else {
            file
        }
    }

    pub fn with(mut self, section: &str, content: impl AsRef<[u8]>) -> Self {
        self.sections.insert(section.into(), content.as_ref().into());
        self
    }

    /// Builds in counters for the lines of the source that end in a comment such as
    /// `// global read, stalls 60%`. The simulated board counts at the rates that this states.
    pub fn profiled(self) -> Self {
        let source = String::from_utf8_lossy(&self.sections["source.0"]).into_owned();
        let mut kernels = signatures(&source).into_iter();
        let (mut kernel, mut instances, mut connections) = (None, String::new(), String::new());
        for (number, line) in (1..).zip(source.lines()) {
            let remark =
                line.split_once("// ").and_then(|(_, remark)| remark.split_once(", stalls "));
            let (attribute, rates) = if line.contains("kernel void ") {
                kernel = kernels.next();
                (String::new(), vec![("clock_kernel_function", 1.0)])
            } else if let Some((kind, percent)) = remark {
                let stall = percent.trim_end_matches('%').parse::<f64>().unwrap() / 100.0;
                let attribute = format!("__{};STREAMING;MEMORY;32;256;", kind.replace(' ', ";"));
                (attribute, access_rates(kind, stall))
            } else {
                continue;
            };
            let Signature { name, autorun, .. } = kernel.as_ref().unwrap();
            instances += &format!(
                r#"<MODULEINST name="at{number}" function="{name}" attribute="{attribute}" isAutorun="{autorun}"><DEBUG file="C:\work\device\design.cl" line="{number}" column="5"/></MODULEINST>"#
            );
            let mark = if *autorun { r#"sim_autorun="1""# } else { "" };
            for (tag, rate) in rates {
                connections += &format!(
                    r#"<CONNECTION moduleinst="at{number}" function="{name}" compute_unit="0" port_tag="{tag}" sim_rate="{rate}" {mark}/>"#
                );
            }
        }
        let words = String::from_utf8_lossy(&self.sections["autodiscovery"])
            .replace(" 0 128 1 0 0 1 0 1 0 ", " 0 128 1 0 0 1 0 1 1 ")
            .replace(" 0 128 0 0 1 1 0 ", " 0 128 0 0 1 1 1 ");
        self.with("profiler.xml", format!("<PROFILER>{instances}{connections}</PROFILER>"))
            .with("autodiscovery", words)
            .with("quartus_report", "Actual clock freq: 250\n")
    }

    pub fn without(mut self, section: &str) -> Self {
        self.sections.remove(section);
        self
    }

    /// A 32-bit ELF file: the header, the sections, their names, and the table of sections.
    pub fn bytes(&self) -> Vec<u8> {
        let mut file = b"\x7fELF\x01\x01\x01".to_vec();
        file.resize(52, 0);
        let (mut names, mut rows) = (vec![0], vec![[0_u32; 10]]);
        for (name, content) in &self.sections {
            rows.push(
                [names.len(), 1, 0, 0, file.len(), content.len(), 0, 0, 1, 0]
                    .map(|word| word as u32),
            );
            names.extend(format!(".acl.{name}\0").bytes());
            file.extend(content);
        }
        rows.push([0, 3, 0, 0, file.len(), names.len(), 0, 0, 1, 0].map(|word| word as u32));
        file.extend(names);
        let (table, count) = (file.len() as u32, rows.len() as u16);
        file.extend(rows.as_flattened().iter().flat_map(|word| word.to_le_bytes()));
        file[18..24].copy_from_slice(&[62, 0, 1, 0, 0, 0]);
        file[32..36].copy_from_slice(&table.to_le_bytes());
        file[40..52]
            .copy_from_slice(&[52, 0, 0, 40, count, count - 1].map(u16::to_le_bytes).concat());
        file
    }
}
