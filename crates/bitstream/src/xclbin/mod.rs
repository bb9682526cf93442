//! Xilinx's xclbin: the header and the section directory.

mod device_tree;
mod kernels;
mod layout;
mod tables;
#[cfg(feature = "write")]
pub mod write;

use std::mem::offset_of;

use self::layout::{Axlf, AxlfSectionHeader, XCLBIN_FLAT};
use super::layout::{LE, string};
use super::region::{Damage, MAX_ROWS, Region, hex};
use super::{Description, Format, Target};

pub(super) const MAGIC_STEM: &[u8] = b"xclbin";

/// Where a file states its own length, as a little-endian `u64`.
pub const LENGTH_OFFSET: usize = offset_of!(Axlf, m_header.m_length);

const MAGIC: [u8; 8] = *b"xclbin2\0";
/// Marks a file that fpgart has written. No shell has it, so a real card's driver refuses the file.
const FALLBACK_TIMESTAMP: u64 = u64::from_le_bytes(*b"fpgart\0\0");
const HEADER_SIZE: u64 = size_of::<Axlf>() as u64;

/// A section's kind number and its name in `xclbin.h`.
#[derive(Clone, Copy)]
struct Kind(u32, &'static str);

const BITSTREAM: Kind = Kind(0, "BITSTREAM");
const EMBEDDED_METADATA: Kind = Kind(2, "EMBEDDED_METADATA");
const MEM_TOPOLOGY: Kind = Kind(6, "MEM_TOPOLOGY");
const CONNECTIVITY: Kind = Kind(7, "CONNECTIVITY");
const IP_LAYOUT: Kind = Kind(8, "IP_LAYOUT");
const DEBUG_IP_LAYOUT: Kind = Kind(9, "DEBUG_IP_LAYOUT");
const CLOCK_FREQ_TOPOLOGY: Kind = Kind(11, "CLOCK_FREQ_TOPOLOGY");
const BUILD_METADATA: Kind = Kind(14, "BUILD_METADATA");
#[cfg(feature = "write")]
const USER_METADATA: Kind = Kind(16, "USER_METADATA");
const PDI: Kind = Kind(18, "PDI");
const BITSTREAM_PARTIAL_PDI: Kind = Kind(19, "BITSTREAM_PARTIAL_PDI");
const PARTITION_METADATA: Kind = Kind(20, "PARTITION_METADATA");
const GROUP_TOPOLOGY: Kind = Kind(26, "GROUP_TOPOLOGY");
const GROUP_CONNECTIVITY: Kind = Kind(27, "GROUP_CONNECTIVITY");
const OVERLAY: Kind = Kind(30, "OVERLAY");

struct Sections<'a>(Vec<(u32, Region<'a>)>);

impl<'a> Sections<'a> {
    fn read(file: Region<'a>, start: &Axlf) -> Result<Self, Damage> {
        let count = start.m_header.m_numSections.get(LE).into();
        file.limit("sections", count, MAX_ROWS)?;
        let rows = file.rows("the section table", HEADER_SIZE, count)?;
        let section = |row: &AxlfSectionHeader| {
            let (offset, size) = (row.m_sectionOffset.get(LE), row.m_sectionSize.get(LE));
            Ok((row.m_sectionKind.get(LE), file.part("a section", offset, size)?))
        };
        rows.iter().map(section).collect::<Result<_, _>>().map(Self)
    }

    /// An empty section counts as absent.
    fn get(&self, Kind(number, name): Kind) -> Option<Region<'a>> {
        let (_, section) = self.0.iter().find(|(kind, part)| *kind == number && part.len() > 0)?;
        section.part(name, 0, section.len()).ok()
    }
}

pub(super) fn read(file: Region<'_>) -> Result<Description, Damage> {
    if file.head(8)? != MAGIC {
        let magic = file.string(0, 8)?;
        return Err(Damage::Unsupported(format!(
            "it starts with {magic:?}, but XRT reads only \"xclbin2\"; rebuild it with SDx 2017 or later"
        )));
    }
    let header = file.part("the xclbin header", 0, HEADER_SIZE)?;
    let start: &Axlf = header.get("", 0)?;
    // XRT trusts the stated length, and crashes on a file that is shorter.
    let stated_length = start.m_header.m_length.get(LE);
    file.part("the stated length", 0, stated_length)?;
    if stated_length < HEADER_SIZE {
        return Err(header.malformed(format_args!("it states a length of {stated_length} bytes")));
    }
    let sections = Sections::read(file, start)?;

    let mut design = Description::new(Format::Xclbin);
    read_header(start, &mut design);
    if sections.0.iter().any(|(_, section)| section.range().end as u64 > stated_length) {
        design.notes.push(format!(
            "the header states {stated_length} bytes of {}, which newer XRT rejects",
            file.len()
        ));
    }
    design.has_code =
        [BITSTREAM, PDI, BITSTREAM_PARTIAL_PDI].iter().any(|&kind| sections.get(kind).is_some());
    design.is_flat =
        start.m_header.m_mode.get(LE) == XCLBIN_FLAT && sections.get(OVERLAY).is_none();
    if let Some(xml) = sections.get(EMBEDDED_METADATA) {
        kernels::read(xml, &mut design)?;
    }
    tables::read(&sections, &mut design)?;
    if let Some(tree) = sections.get(PARTITION_METADATA) {
        design.interface_uuids =
            design.optional(device_tree::interface_uuids(tree)).unwrap_or_default();
    }
    if let Some(json) = sections.get(BUILD_METADATA) {
        design.tool_version = design.optional(tool_version(json)).flatten();
    }
    if design.shell_timestamp == Some(FALLBACK_TIMESTAMP) {
        (design.is_for_fallback, design.has_code) = (true, true);
        (design.target, design.shell_timestamp) = (Some(Target::Emulation), None);
    }
    Ok(design)
}

/// The design's text, in an xclbin that fpgart has written.
#[cfg(feature = "write")]
pub(super) fn kept_source(file: Region<'_>) -> Option<String> {
    let text =
        Sections::read(file, file.get("", 0).ok()?).ok()?.get(USER_METADATA)?.bytes().ok()?;
    text.starts_with(super::KEPT_SOURCE_MAGIC.as_bytes())
        .then(|| String::from_utf8_lossy(text).into())
}

fn read_header(Axlf { m_signature_length, m_header: header, .. }: &Axlf, design: &mut Description) {
    design.signed = m_signature_length.get(LE) > 0;
    design.shell_timestamp = Some(header.m_featureRomTimeStamp.get(LE));
    design.metadata_version = Some(header.m_versionMajor.into());
    design.target = match header.m_mode.get(LE) {
        0..=3 => Some(Target::Hardware),
        5 => Some(Target::Emulation),
        4 | 6 => Some(Target::Simulation),
        mode => {
            design.notes.push(format!("the header has the unknown mode {mode}"));
            None
        }
    };
    design.board = Some(string(&header.m_platformVBNV)).filter(|name| !name.is_empty());
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex(&header.uuid[group]));
    design.id = (header.uuid != [0; 16]).then(|| groups.join("-"));
}

fn tool_version(section: Region<'_>) -> Result<Option<String>, Damage> {
    let json: serde_json::Value =
        serde_json::from_str(&section.text()?).map_err(|why| section.malformed(why))?;
    let version = json.pointer("/build_metadata/xclbin/generated_by/version");
    Ok(version.and_then(|version| version.as_str()).map(str::to_owned))
}
