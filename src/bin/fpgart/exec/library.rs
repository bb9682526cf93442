//! The folder through which a host's loader finds the front's library.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};

pub const NAME: &str = "libfpgart_opencl.so";
/// The inner folder in which the library also has the vendors' names.
pub const STAND_INS: &str = "stand-ins";

/// Empty in a debug build of the workspace, which has the library beside the command.
const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/front.so"));
const VENDOR_LIBRARIES: [&str; 4] =
    ["libxilinxopencl.so", "libxilinxopencl.so.2", "libalteracl.so", "libintelocl_emu.so"];
/// Intel's makefiles link these too, though a host calls nothing in them.
const COMPANIONS: [&str; 4] = [
    "libacl_emulator_kernel_rt.so",
    "libalterahalmmd.so",
    "libalterammdpcie.so",
    "libintel_soc32_mmd.so",
];

fn beside_command() -> Result<PathBuf> {
    let command = env::current_exe()?;
    let places = ["deps/", "", "../lib/fpgart/"]
        .map(|inner| command.with_file_name(format!("{inner}{NAME}")));
    places.into_iter().find(|place| place.is_file()).with_context(|| {
        format!("this build has no {NAME}; build with --release, or with --workspace")
    })
}

/// It holds code that will run, so it is the user's alone.
fn private_folder() -> Result<PathBuf> {
    let user = nix::unistd::getuid().as_raw();
    let claim = |folder: PathBuf| {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let facts = folder.symlink_metadata()?;
        ensure!(
            facts.uid() == user && facts.mode() & 0o022 == 0,
            "{} is open to others",
            folder.display()
        );
        ensure!(!folder.to_string_lossy().contains(':'), "{} has a colon", folder.display());
        Ok(std::path::absolute(folder)?)
    };
    let cache = fpgart::front::cache_folder().and_then(|cache| claim(cache.join("exec")).ok());
    cache.map_or_else(|| claim(env::temp_dir().join(format!("fpgart-{user}"))), Ok)
}

pub fn install() -> Result<PathBuf> {
    let external = EMBEDDED.is_empty().then(beside_command).transpose()?;
    let identity = external.as_ref().map_or(EMBEDDED, |path| path.as_os_str().as_encoded_bytes());
    let parent = private_folder().context("there is no place for the OpenCL library")?;
    let folder = parent.join(format!("{:08x}", crc32fast::hash(identity)));
    let is_whole = || {
        folder
            .join(NAME)
            .metadata()
            .is_ok_and(|file| external.is_some() || file.len() == EMBEDDED.len() as u64)
    };
    if is_whole() {
        return Ok(folder);
    }
    let fill = || {
        let draft = tempfile::tempdir_in(&parent)?;
        let inside = |name: &str| draft.path().join(name);
        match &external {
            Some(path) => symlink(path, inside(NAME))?,
            None => fs::write(inside(NAME), EMBEDDED)?,
        }
        fs::write(
            inside("fpgart.icd"),
            [folder.join(NAME).as_os_str().as_encoded_bytes(), b"\n"].concat(),
        )?;
        fs::create_dir(inside(STAND_INS))?;
        for name in VENDOR_LIBRARIES.iter().chain(&COMPANIONS).chain([&NAME]) {
            symlink(Path::new("..").join(NAME), inside(STAND_INS).join(name))?;
        }
        if !is_whole() {
            let _ = fs::remove_dir_all(&folder);
        }
        // Another process may get there first.
        fs::rename(draft.path(), &folder)
            .or_else(|cause| if is_whole() { Ok(()) } else { Err(cause) })
    };
    fill().with_context(|| format!("cannot write {}", folder.display()))?;
    Ok(folder)
}

/// Such a host goes round the ICD loader, and may have the vendor's folder built into it.
pub fn is_linked_to_vendor(host: &OsStr) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path)
        .map(|folder| folder.join(host))
        .filter(|_| !host.as_encoded_bytes().contains(&b'/'));
    let names_one = || {
        let file = File::open(on_path.chain([host.into()]).find(|path| path.is_file())?).ok()?;
        let file = object::ReadCache::new(file);
        let names = object::File::parse(&file).ok()?.section_by_name(".dynstr")?.data().ok()?;
        Some(
            names
                .split(|&byte| byte == 0)
                .any(|name| VENDOR_LIBRARIES.iter().any(|known| name == known.as_bytes())),
        )
    };
    names_one().unwrap_or(false)
}
