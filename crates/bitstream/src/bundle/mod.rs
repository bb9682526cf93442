//! Bundles: an uncompressed ZIP of builds for several devices, and a manifest that lists them.

mod pack;

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

pub use pack::{BundleError, Packer, unpack};
use rawzip::{CompressionMethod, ReaderAt, ZipArchive};
use serde::{Deserialize, Serialize};

use super::bytes::Bytes;
use super::file::MAX_ENTRIES;
use super::region::{Damage, Region};
use crate::source::{BuildOptions, Source};

pub(super) const MAGIC: &[u8] = b"PK\x03\x04";
pub(super) const EXTENSION: &str = "fpgart";

const MANIFEST_NAME: &str = "manifest.json";
const VERSION: u32 = 1;
/// A ZIP's end record and its longest comment.
const END_RECORD_SEARCH: u64 = 66_000;

#[derive(Debug, Serialize, Deserialize)]
struct Manifest {
    version: u32,
    builds: Vec<String>,
    source: Option<PackedSource>,
}

#[derive(Debug, Serialize, Deserialize)]
struct PackedSource {
    main: String,
    headers: Vec<String>,
    include_dirs: Vec<PathBuf>,
    defines: Vec<(String, String)>,
}

impl PackedSource {
    fn options(&self) -> BuildOptions {
        let (include_dirs, defines) = (self.include_dirs.clone(), self.defines.clone());
        BuildOptions { include_dirs, defines, ..BuildOptions::default() }
    }
}

pub(super) struct Stored {
    pub range: Range<usize>,
    pub crc32: u32,
}

/// A bundle's directory and manifest.
pub(super) struct Contents {
    files: BTreeMap<String, Stored>,
    manifest: Manifest,
}

impl Contents {
    pub fn read(file: Region<'_>) -> Result<Self, Damage> {
        let files = directory(file)?;
        let stored = files.get(MANIFEST_NAME).ok_or_else(|| {
            Damage::Unsupported(format!(
                "it is a ZIP file with no {MANIFEST_NAME}, so not a bundle"
            ))
        })?;
        let section =
            file.part(MANIFEST_NAME, stored.range.start as u64, stored.range.len() as u64)?;
        let text = section.text()?;
        compare(crc32(0, section.bytes()?), stored.crc32).map_err(|why| section.malformed(why))?;

        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } =
            serde_json::from_str(&text).map_err(|why| section.malformed(why))?;
        if version != VERSION {
            return Err(Damage::Unsupported(format!(
                "it is a bundle of version {version}, and this fpgart reads version {VERSION}"
            )));
        }
        let manifest: Manifest =
            serde_json::from_str(&text).map_err(|why| section.malformed(why))?;
        let contents = Self { files, manifest };
        let mut seen = HashSet::new();
        let repeated = contents.names().find(|name| !seen.insert(*name));
        match repeated {
            Some(name) => Err(section.malformed(format_args!("it lists {name:?} twice"))),
            None => Ok(contents),
        }
    }

    pub fn version(&self) -> u32 {
        self.manifest.version
    }

    /// The entries that a device can load.
    pub fn designs(&self) -> impl Iterator<Item = &str> {
        let source = self.manifest.source.iter().map(|source| &source.main);
        self.manifest.builds.iter().chain(source).map(String::as_str)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        let headers = self.manifest.source.iter().flat_map(|source| &source.headers);
        self.designs().chain(headers.map(String::as_str))
    }

    pub fn get(&self, name: &str) -> Result<&Stored, Damage> {
        self.files.get(name).ok_or_else(|| {
            Damage::Unsupported(format!("its manifest lists {name:?}, which is not in the ZIP"))
        })
    }

    /// The source with its headers, if `name` is the source.
    pub fn source(&self, name: &str, bundle: Region<'_>) -> Result<Option<Source>, Damage> {
        let Some(packed) = self.manifest.source.as_ref().filter(|source| source.main == name)
        else {
            return Ok(None);
        };
        let text = |name: &str| {
            let range = &self.get(name)?.range;
            let file = bundle.part("a source file", range.start as u64, range.len() as u64)?;
            file.limit("bytes", file.len(), fpgart_base::text::MAX_SOURCE_BYTES)?;
            Ok::<_, Damage>(file)
        };
        let mut headers = BTreeMap::new();
        for name in &packed.headers {
            let header = text(name)?;
            let found = crc32(0, header.bytes()?);
            compare(found, self.get(name)?.crc32).map_err(|why| header.malformed(why))?;
            headers.insert(PathBuf::from(name), fpgart_base::text::decode(header.bytes()?));
        }
        Ok(Some(Source::packed(name.into(), text(name)?.bytes()?, headers, packed.options())))
    }
}

impl ReaderAt for Region<'_> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let offset = offset.min(self.len());
        let size = (buffer.len() as u64).min(self.len() - offset);
        let part = self.part("the ZIP", offset, size).and_then(|part| part.bytes());
        buffer[..size as usize]
            .copy_from_slice(part.map_err(|why| io::Error::other(why.to_string()))?);
        Ok(size as usize)
    }
}

fn directory(file: Region<'_>) -> Result<BTreeMap<String, Stored>, Damage> {
    let fault =
        |why| file.malformed(format_args!("its ZIP directory is cut off or damaged ({why})"));
    let locator = ZipArchive::with_max_search_space(END_RECORD_SEARCH);
    let mut buffer = vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
    let archive =
        locator.locate_in_reader(file, &mut buffer, file.len()).map_err(|(_, why)| fault(why))?;
    let mut records = archive.entries(&mut buffer);
    let mut files = BTreeMap::new();
    let mut total_size = 0;
    for count in 1.. {
        let Some(record) = records.next_entry().map_err(fault)? else { break };
        file.limit("entries", count, MAX_ENTRIES)?;
        let name = String::from_utf8_lossy(record.file_path().as_ref()).into_owned();
        if record.is_dir() {
            continue;
        }
        if record.compression_method() != CompressionMethod::STORE {
            return Err(Damage::Unsupported(format!(
                "its entry {name:?} is compressed; make it with `fpgart pack`"
            )));
        }
        let (start, end) =
            archive.get_entry(record.wayfinder()).map_err(fault)?.compressed_data_range();
        let range = file.part("an entry", start, end.saturating_sub(start))?.range();
        total_size += range.len() as u64;
        if total_size > file.len() {
            return Err(file.malformed("its entries overlap"));
        }
        if !is_inside_folder(&name) {
            return Err(file.malformed(format_args!("the entry {name:?} leads out of its folder")));
        }
        files.insert(name, Stored { range, crc32: record.crc32() });
    }
    Ok(files)
}

fn is_inside_folder(name: &str) -> bool {
    !name.is_empty()
        && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

/// Continues a CRC-32, which starts at 0.
///
/// With this as the only caller of crc32fast, the optimiser sees which of its versions is used, and
/// drops the other. That spares a deployed host 9 KB on aarch64.
#[inline(never)]
pub fn crc32(earlier: u32, bytes: &[u8]) -> u32 {
    let mut sum = crc32fast::Hasher::new_with_initial(earlier);
    sum.update(bytes);
    sum.finalize()
}

fn compare(found: u32, stated: u32) -> Result<(), Damage> {
    if found == stated { Ok(()) } else { Err(Damage::Checksum { stated, found }) }
}

pub(super) fn verify(bytes: &Bytes, stated: u32) -> Result<(), Damage> {
    struct Summing(u32);

    impl Write for Summing {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 = crc32(self.0, bytes);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut sum = Summing(0);
    bytes.copy_to(&mut sum)?;
    compare(sum.0, stated)
}
