//! Intel's aocx: an ELF file that is either a package of `.acl.*` sections or an emulator binary.

mod autodiscovery;
mod bitcode;
mod emulator;
mod memories;
mod package;
#[cfg(feature = "write")]
pub mod write;

use std::collections::BTreeMap;
use std::mem::offset_of;

pub(super) use autodiscovery::SELF_DESCRIBING;
use object::LittleEndian;
use object::elf::{FileHeader32, FileHeader64, Ident};
use object::read::elf::{FileHeader, SectionHeader};

use super::region::{Damage, Region};
use super::{Description, Format};

pub(super) const MAGIC: &[u8] = b"\x7fELF";

const EI_CLASS: u64 = offset_of!(Ident, class) as u64;
const EI_DATA: u64 = offset_of!(Ident, data) as u64;
const CLASS_32_BIT: u8 = 1;
const LITTLE_ENDIAN: u8 = 1;
/// The section that only the stand-ins of `fpgart sdk` write.
const FALLBACK_MARK: &str = ".acl.fpgart";
const LONGEST_SECTION_NAME: u64 = 64;

/// The sections that Intel's tools name, by name.
struct Sections<'a>(BTreeMap<String, Region<'a>>);

impl<'a> Sections<'a> {
    fn read(file: Region<'a>) -> Result<Self, Damage> {
        match (file.field(EI_CLASS)?, file.field(EI_DATA)?) {
            (CLASS_32_BIT, LITTLE_ENDIAN) => Self::read_as::<FileHeader32<LittleEndian>>(file),
            (_, LITTLE_ENDIAN) => Self::read_as::<FileHeader64<LittleEndian>>(file),
            _ => Ok(Self(BTreeMap::new())),
        }
    }

    /// Takes the headers as they are: the emulator's would fail a strict reader's checks.
    fn read_as<H: FileHeader<Endian = LittleEndian>>(file: Region<'a>) -> Result<Self, Damage> {
        let header: &H = file.get("the ELF header", 0)?;
        let (offset, count) = (header.e_shoff(LittleEndian), header.e_shnum(LittleEndian));
        let mut located = Vec::new();
        for section in
            file.rows::<H::SectionHeader>("the section table", offset.into(), count.into())?
        {
            let (offset, size) = section.file_range(LittleEndian).unwrap_or_default();
            located.push((section.sh_name(LittleEndian), file.part("a section", offset, size)?));
        }
        let mut sections = BTreeMap::new();
        if let Some(&(_, names)) = located.get(usize::from(header.e_shstrndx(LittleEndian).0)) {
            for (name_offset, content) in located {
                let room = names.len().saturating_sub(name_offset.into());
                let name = names.string(name_offset.into(), room.min(LONGEST_SECTION_NAME))?;
                sections.insert(name, content);
            }
        }
        Ok(Self(sections))
    }

    fn get(&self, name: &'static str) -> Option<Region<'a>> {
        self.0.get(name).and_then(|section| section.part(name, 0, section.len()).ok())
    }

    fn has_prefix(&self, prefix: &str) -> bool {
        self.0.keys().any(|name| name.starts_with(prefix))
    }
}

pub(super) fn read(file: Region<'_>) -> Result<Description, Damage> {
    let sections = Sections::read(file)?;
    if sections.has_prefix(".acl.") {
        package::read(&sections)
    } else if sections.has_prefix(".ocl.") {
        emulator::read(&sections)
    } else {
        Ok(Description::new(Format::Binary))
    }
}

/// For the readers of counter dumps.
impl super::Bitstream {
    #[doc(hidden)]
    pub fn counter_map(&self) -> Option<&[u8]> {
        let section = Sections::read(self.region()).ok()?.get(".acl.profiler.xml")?;
        section.bytes().ok().filter(|bytes| !bytes.is_empty())
    }

    /// It takes bytes, since a `.source` file is no design.
    #[doc(hidden)]
    pub fn sources_in(package: &[u8]) -> Vec<(String, &[u8])> {
        embedded_sources(Region::file(package))
    }
}

/// The source files that the compiler embedded, each with its path on the build machine.
pub(super) fn embedded_sources(file: Region<'_>) -> Vec<(String, &[u8])> {
    Sections::read(file).map(|sections| package::sources(&sections)).unwrap_or_default()
}
