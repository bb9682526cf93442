//! The disk cache of source builds. Any trouble with it costs only a rebuild.
//!
//! An entry is a CRC-32 of the rest, one line of JSON, and a binary.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, io};

use fpgart_base::atomic;
use fpgart_bitstream::source::TranslationUnit;
use fpgart_bitstream::{KernelInfo, hex};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::DeviceInfo;

const ENDING: &str = "fpgart-build";
const LARGEST_TOTAL_BYTES: u64 = 1 << 30;
/// How the variables start through which drivers take compiler settings.
const COMPILER_VARIABLES: [&str; 7] =
    ["POCL_", "CL_CONFIG_", "VOLCANO_", "OPENCL_PROGRAM_", "AMD_OCL_", "IGC_", "RUSTICL_"];
/// How the flags start with which a compiler reads a file that the source does not name.
const READING_FLAGS: [&str; 8] =
    ["-include", "--include", "-imacros", "--imacros", "-Wp,", "-Xclang", "--config", "@"];

/// What the driver cannot tell again about a program that it gets as a binary.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub kernels: Vec<KernelInfo>,
    pub log: String,
}

pub(crate) struct CacheEntry(PathBuf);

/// `None` if the cache is switched off, or there is no home folder.
pub fn cache_folder() -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    match env::var_os("FPGART_CACHE_DIR") {
        Some(folder) => (!folder.is_empty()).then(|| folder.into()),
        None => Some(
            absolute("XDG_CACHE_HOME")
                .or_else(|| Some(absolute("HOME")?.join(".cache")))?
                .join("fpgart"),
        ),
    }
}

impl CacheEntry {
    /// For a device's build of a source.
    pub fn new(device: &DeviceInfo, unit: &TranslationUnit, flags: &str) -> Option<Self> {
        let DeviceInfo { board, platform, driver_version, library, .. } = device;
        let maker = (&board.name, platform, &board.platform_version, driver_version, library);
        Self::made_by(&format!("{maker:?}"), unit.whole_contents()?, flags)
    }

    /// For what `maker` makes of a source, whose `contents` include all its headers. `None` also
    /// if a flag has the compiler read a file, since that could change with no change to the key.
    pub fn made_by(maker: &str, contents: &str, flags: &str) -> Option<Self> {
        let is_setting = |name: &str| {
            COMPILER_VARIABLES.iter().any(|prefix| name.starts_with(prefix))
                && name != "POCL_CACHE_DIR"
        };
        let mut settings: Vec<_> =
            env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_setting)).collect();
        settings.sort();
        let reads_a_file = |line: &str| {
            line.split_whitespace().any(|word| READING_FLAGS.iter().any(|it| word.starts_with(it)))
        };
        if reads_a_file(flags)
            || settings.iter().any(|(_, value)| reads_a_file(&value.to_string_lossy()))
        {
            return None;
        }
        let circumstances = format!("{:?}", (env!("FPGART_CODE_HASH"), maker, settings, flags));
        let key = Sha256::new().chain_update(circumstances).chain_update(contents).finalize();
        Some(Self(cache_folder()?.join(hex(&key)).with_extension(ENDING)))
    }

    pub fn read<R: DeserializeOwned>(&self) -> Option<(R, Vec<u8>)> {
        let bytes = fs::read(&self.0).ok()?;
        let (sum, content) = bytes.split_first_chunk()?;
        if u32::from_le_bytes(*sum) != crc32fast::hash(content) {
            log::warn!("{} is damaged, so the source is built again", self.0.display());
            return None;
        }
        // Pruning spares what was used last.
        let _ = File::open(&self.0).and_then(|file| file.set_modified(SystemTime::now()));
        let (json, binary) = content.split_at(content.iter().position(|&byte| byte == b'\n')? + 1);
        Some((serde_json::from_slice(json).ok()?, binary.to_vec()))
    }

    pub fn write(&self, record: &impl Serialize, binary: &[u8]) {
        if let Err(cause) = self.try_write(record, binary) {
            log::info!("cannot cache the build in {}: {cause}", self.0.display());
        }
    }

    fn try_write(&self, record: &impl Serialize, binary: &[u8]) -> io::Result<()> {
        let folder = self.0.parent().unwrap_or(Path::new("."));
        // Entries are code that will run, so the folder is the user's alone.
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let content = [&serde_json::to_vec(record)?, b"\n".as_slice(), binary].concat();
        atomic::write(&self.0, |file| {
            file.write_all(&crc32fast::hash(&content).to_le_bytes())?;
            file.write_all(&content)
        })?;
        prune(folder, LARGEST_TOTAL_BYTES)
    }
}

fn prune(folder: &Path, room: u64) -> io::Result<()> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let facts = |path: PathBuf| {
        path.metadata().and_then(|file| Ok((file.modified()?, file.len(), path))).ok()
    };
    let mut entries: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|end| end == ENDING))
        .filter_map(facts)
        .collect();
    entries.sort();
    let mut kept = 0;
    for (_, size, path) in entries.into_iter().rev() {
        kept += size;
        if kept > room {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn pruning_removes_the_oldest_entries_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let names = ["notes.txt", "old.fpgart-build", "newer.fpgart-build", "newest.fpgart-build"];
        for (age, name) in (1..).zip(names) {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(100).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(age)).unwrap();
        }
        prune(folder.path(), 250).unwrap();
        assert_eq!(names.map(|name| folder.path().join(name).exists()), [true, false, true, true]);
    }
}
