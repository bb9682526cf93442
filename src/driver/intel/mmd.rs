//! The board maker's library, or MMD, through which Intel's runtime reaches a board.
//!
//! The runtime takes an MMD that the host has linked, or else those that `.fcd` files name.

use std::ffi::{CStr, c_int, c_void};
use std::path::{Path, PathBuf};
use std::{env, fs, ptr};

use fpgart_base::text::read_text;
use fpgart_opencl::load_failure;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use nix::libc::RTLD_NOLOAD;
use quick_xml::Reader;
use quick_xml::events::Event;

use super::sdk::ROOTS;
use crate::driver::variable;

pub(in crate::driver) const FCD_FOLDER: &str = "/opt/Intel/OpenCL/Boards";
const OLD_FCD_FOLDER: &str = "/opt/Intel/OpenCL_boards";
const PACKAGE_ROOT: &str = "AOCL_BOARD_PACKAGE_ROOT";
/// What `board_env.xml` may call this host.
const PLATFORMS: &[&str] =
    if cfg!(target_arch = "arm") { &["arm32"] } else { &["linux64", "arm64", "aarch64"] };
const AOCL_MMD_BOARD_NAMES: c_int = 2;
/// A little more than the runtime itself has room for.
const BOARD_NAMES_BYTES: usize = 4096;

type OfflineInfo = unsafe extern "C" fn(c_int, usize, *mut c_void, *mut usize) -> c_int;

/// In the runtime's order, which is the folders' own.
pub(in crate::driver) fn fcd_files() -> Vec<PathBuf> {
    let folder = env::var_os("ACL_BOARD_VENDOR_PATH").unwrap_or(FCD_FOLDER.into());
    let listed = [OLD_FCD_FOLDER.into(), folder].into_iter().flat_map(fs::read_dir).flatten();
    let files = listed.flatten().map(|entry| entry.path());
    files.filter(|file| file.extension().is_some_and(|ending| ending == "fcd")).collect()
}

/// One on each line, with those that others need first.
pub(in crate::driver) fn libraries_in(fcd: &Path) -> Vec<PathBuf> {
    let text = read_text(fcd).unwrap_or_default();
    text.lines().map(str::trim).filter(|line| !line.is_empty()).map(PathBuf::from).collect()
}

/// The `board_env.xml` of the board package that the environment names.
pub(in crate::driver) fn board_env() -> Option<PathBuf> {
    Some(Path::new(&package_root()?).join("board_env.xml"))
}

fn sdk_root() -> String {
    ROOTS.into_iter().find_map(variable).unwrap_or_default()
}

fn package_root() -> Option<String> {
    Some(variable(PACKAGE_ROOT).filter(|root| !root.is_empty())?.replace("%a", &sdk_root()))
}

/// Loads what a host would have been linked to, as on an SoC image, which has no `.fcd` file.
/// It must come before the runtime, whose weak symbols are bound when it loads.
pub(in crate::driver) fn link() -> Result<(), String> {
    let Some(file) = board_env() else { return Ok(()) };
    // A linked MMD would hide every registered one.
    if offline_info(&Library::this()).is_some() || !fcd_files().is_empty() {
        return Ok(());
    }
    let about = |fault| format!("{} (from {PACKAGE_ROOT}) {fault}", file.display());
    let text = read_text(&file).map_err(|cause| about(format!("cannot be read: {cause}")))?;
    let words = link_words(&text).map_err(|cause| about(format!("is not XML: {cause}")))?;
    let (sdk, package) = (sdk_root(), package_root().unwrap_or_default());
    let expand = |word: &str| PathBuf::from(word.replace("%a", &sdk).replace("%b", &package));
    let options = |flag| words.iter().filter_map(move |word| word.strip_prefix(flag));
    let mut fault = None;
    // A link line puts a library ahead of those that it needs.
    for name in options("-l").rev() {
        let name = PathBuf::from(format!("lib{name}.so"));
        let found = options("-L").map(|folder| expand(folder).join(&name)).find(|at| at.exists());
        let library = found.as_ref().unwrap_or(&name);
        // SAFETY: the machine's owner named this board package.
        match unsafe { Library::open(Some(library), RTLD_LAZY | RTLD_GLOBAL) } {
            Ok(loaded) => std::mem::forget(loaded),
            // `-lstdc++` and its like have no such file on an image, and need none.
            Err(error) => {
                fault = Some(format!("names {}, which {}", library.display(), load_failure(&error)))
            }
        }
    }
    match offline_info(&Library::this()) {
        Some(_) => Ok(()),
        None => Err(about(fault.unwrap_or(format!("names no board library for {}", PLATFORMS[0])))),
    }
}

/// The words of this host's `linkflags` and `linklibs`.
fn link_words(board_env: &str) -> quick_xml::Result<Vec<String>> {
    let mut reader = Reader::from_str(board_env);
    let (mut words, mut is_ours) = (Vec::new(), false);
    loop {
        match reader.read_event()? {
            Event::Start(tag) if tag.name().0 == "platform" => {
                let name = tag.try_get_attribute("name")?;
                is_ours = name.is_some_and(|name| PLATFORMS.contains(&&*name.value));
            }
            Event::Start(tag) if is_ours && matches!(tag.name().0, "linkflags" | "linklibs") => {
                words.extend(shlex::Shlex::new(&reader.read_text(tag.name())?));
            }
            Event::Eof => return Ok(words),
            _ => {}
        }
    }
}

fn offline_info(library: &Library) -> Option<OfflineInfo> {
    // SAFETY: aocl_mmd.h gives the signature, and the runtime never unloads an MMD.
    unsafe { library.get(c"aocl_mmd_get_offline_info").ok().map(|function| *function) }
}

/// The names of the boards, such as `acl0`, in the order of the runtime's devices. The runtime must
/// have listed those. No board is opened.
pub(in crate::driver) fn card_names() -> Vec<String> {
    let registered = || {
        let libraries = fcd_files().into_iter().flat_map(|fcd| libraries_in(&fcd));
        // SAFETY: it opens only a library that is loaded already.
        let loaded = |path| unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_NOLOAD) }.ok();
        libraries.filter_map(|path: PathBuf| offline_info(&loaded(path)?)).collect()
    };
    let calls: Vec<_> = offline_info(&Library::this()).map_or_else(registered, |call| vec![call]);
    let mut names = Vec::new();
    for call in calls {
        let mut list = vec![0_u8; BOARD_NAMES_BYTES + 1];
        let start = list.as_mut_ptr().cast();
        // SAFETY: room as stated, and this call may be made at any time.
        unsafe { call(AOCL_MMD_BOARD_NAMES, BOARD_NAMES_BYTES, start, ptr::null_mut()) };
        let list = CStr::from_bytes_until_nul(&list).unwrap_or_default().to_string_lossy();
        names.extend(list.split(';').filter(|name| !name.is_empty()).map(str::to_owned));
    }
    names
}
