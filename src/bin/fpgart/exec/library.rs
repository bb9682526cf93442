//! The folder through which a host's loader finds the front's library and the virtual card's.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};

pub const FRONT: &str = "libfpgart_opencl.so";
pub const CARD: &str = "libfpgart_card.so";
/// The inner folder in which the front also has the vendors' names.
pub const STAND_INS: &str = "stand-ins";

/// Empty in a debug build of a clone, which has the libraries in `examples`.
static EMBEDDED: [(&str, &[u8]); 2] = [
    (FRONT, include_bytes!(concat!(env!("OUT_DIR"), "/fpgart_opencl"))),
    (CARD, include_bytes!(concat!(env!("OUT_DIR"), "/fpgart_card"))),
];
pub const VENDOR_LIBRARIES: [&str; 4] =
    ["libxilinxopencl.so", "libxilinxopencl.so.2", "libalteracl.so", "libintelocl_emu.so"];
/// Intel's makefiles link these too, though a host calls nothing in them.
const COMPANIONS: [&str; 4] = [
    "libacl_emulator_kernel_rt.so",
    "libalterahalmmd.so",
    "libalterammdpcie.so",
    "libintel_soc32_mmd.so",
];

/// What a folder's path may have in it.
#[derive(Clone, Copy)]
pub enum Spelling {
    /// Anything that a list of folders can hold.
    Listed,
    /// Only what needs no quotes, which Makefiles do not put around it.
    Unquoted,
}

/// The front's own name, and the vendors' names that it also goes by.
pub fn names_of_front() -> impl Iterator<Item = &'static str> {
    [FRONT].into_iter().chain(VENDOR_LIBRARIES).chain(COMPANIONS)
}

fn beside_command(name: &str) -> Result<PathBuf> {
    let command = env::current_exe()?;
    let places = ["examples/", "../lib/fpgart/"]
        .map(|inner| command.with_file_name(format!("{inner}{name}")));
    places.into_iter().find(|place| place.is_file()).with_context(|| {
        format!("this build has no {name}; build with --release, or with --examples")
    })
}

/// It holds code that will run, so it is the user's alone.
fn private_folder(spelling: Spelling) -> Result<PathBuf> {
    let user = nix::unistd::getuid().as_raw();
    let is_refused = |c: char| match spelling {
        Spelling::Listed => c == ':',
        Spelling::Unquoted => !c.is_alphanumeric() && !"/._-+@".contains(c),
    };
    let claim = |folder: PathBuf| {
        let folder = std::path::absolute(folder)?;
        if let Some(refused) = folder.to_string_lossy().chars().find(|&c| is_refused(c)) {
            bail!("{} has {refused:?} in it; set FPGART_CACHE_DIR", folder.display());
        }
        fpgart_base::paths::private_folder(&folder)?;
        Ok(folder)
    };
    let cache = fpgart::shim::cache_folder().and_then(|cache| claim(cache.join("exec")).ok());
    cache.map_or_else(|| claim(env::temp_dir().join(format!("fpgart-{user}"))), Ok)
}

/// A folder that is named after what it holds, and so is filled only once.
pub fn folder_for(
    identity: u32,
    spelling: Spelling,
    is_whole: impl Fn(&Path) -> bool,
    fill: impl FnOnce(&Path, &Path) -> Result<()>,
) -> Result<PathBuf> {
    let parent = private_folder(spelling).context("there is no place for fpgart's libraries")?;
    let folder = parent.join(format!("{identity:08x}"));
    let make = || {
        let draft = tempfile::tempdir_in(&parent)?;
        fill(draft.path(), &folder)?;
        if !is_whole(&folder) {
            let _ = fs::remove_dir_all(&folder);
        }
        // Another process may get there first.
        let renamed = fs::rename(draft.path(), &folder);
        anyhow::Ok(renamed.or_else(|cause| if is_whole(&folder) { Ok(()) } else { Err(cause) })?)
    };
    if !is_whole(&folder) {
        make().with_context(|| format!("cannot write {}", folder.display()))?;
    }
    Ok(folder)
}

fn write_icd(file: PathBuf, library: &Path) -> Result<()> {
    Ok(fs::write(file, [library.as_os_str().as_encoded_bytes(), b"\n"].concat())?)
}

/// It has both libraries, and the front's `.icd` file.
pub fn install() -> Result<PathBuf> {
    let mut identity = crc32fast::Hasher::new();
    identity.update(env!("FPGART_LIBRARIES_HASH").as_bytes());
    let mut external = Vec::new();
    for (name, code) in EMBEDDED {
        let path = code.is_empty().then(|| beside_command(name)).transpose()?;
        path.iter().for_each(|path| identity.update(path.as_os_str().as_encoded_bytes()));
        external.push(path);
    }
    let is_whole = |folder: &Path| {
        EMBEDDED.iter().all(|(name, code)| {
            folder
                .join(name)
                .metadata()
                .is_ok_and(|file| code.is_empty() || file.len() == code.len() as u64)
        })
    };
    folder_for(identity.finalize(), Spelling::Listed, is_whole, |draft, folder| {
        fs::create_dir(draft.join(STAND_INS))?;
        for ((name, code), path) in EMBEDDED.iter().zip(external) {
            match path {
                Some(path) => symlink(path, draft.join(name))?,
                None => fs::write(draft.join(name), code)?,
            }
            symlink(Path::new("..").join(name), draft.join(STAND_INS).join(name))?;
        }
        for name in names_of_front().skip(1) {
            symlink(Path::new("..").join(FRONT), draft.join(STAND_INS).join(name))?;
        }
        write_icd(draft.join("fpgart.icd"), &folder.join(FRONT))
    })
}

/// It has an `.icd` file for the XRT in `libraries`, and can be that XRT's `XILINX_XRT`.
pub fn xrt_root(libraries: &Path) -> Result<PathBuf> {
    let identity = crc32fast::hash(libraries.as_os_str().as_encoded_bytes());
    folder_for(
        identity,
        Spelling::Listed,
        |folder| folder.join("xilinx.icd").exists(),
        |draft, _| {
            symlink(libraries, draft.join("lib"))?;
            write_icd(draft.join("xilinx.icd"), &libraries.join("libxilinxopencl.so.2"))
        },
    )
}
