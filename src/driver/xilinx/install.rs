//! Where XRT is installed, and what in the environment keeps it from starting.

use std::env;
use std::path::{Path, PathBuf};

use fpgart_base::sysfs::{attribute, entries};
use fpgart_bitstream::Vendor;

use crate::driver::{cards_on_bus, holds_stand_ins, variable};

const OPENCL_LIBRARIES: [&str; 2] = ["libxilinxopencl.so.2", "libxilinxopencl.so"];
/// Those of AMD's packages, and of Debian's and PetaLinux's.
const USUAL_ROOTS: [&str; 2] = ["/opt/xilinx/xrt", "/usr"];
/// From this release on, XRT finds its own libraries with no `XILINX_XRT`.
const FINDS_ITSELF_FROM: u32 = 20;

/// The OpenCL library of the XRT that `XILINX_XRT` names, since not every XRT registers its own.
pub(in crate::driver) fn library_under_root() -> Option<(PathBuf, &'static str)> {
    Some((library_in(Path::new(&env::var_os("XILINX_XRT")?))?, "XILINX_XRT"))
}

/// The same for a card's XRT that no variable names. Debian's packages have no `.icd` file.
pub(in crate::driver) fn library_in_system() -> Option<(PathBuf, &'static str)> {
    let has_card = cards_on_bus().iter().any(|card| card.vendor == Vendor::Xilinx);
    Some((has_card.then(unnamed_library)??, "the library path"))
}

/// The folder that holds XRT's libraries, whether or not there is a card.
pub fn library_folder() -> Option<PathBuf> {
    let library = library_under_root().map(|(library, _)| library).or_else(unnamed_library)?;
    Some(library.parent()?.into())
}

/// The stand-in of `fpgart exec` has XRT's name too, but none of its other libraries beside it.
fn unnamed_library() -> Option<PathBuf> {
    let path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let on_path = env::split_paths(&path)
        .filter(|folder| folder.is_absolute() && folder.join("libxrt_coreutil.so.2").exists());
    let usual = USUAL_ROOTS.iter().flat_map(|root| library_folders(Path::new(root)));
    on_path.chain(usual).find_map(|folder| library_among(&folder))
}

fn library_in(root: &Path) -> Option<PathBuf> {
    library_folders(root).iter().find_map(|folder| library_among(folder))
}

fn library_among(folder: &Path) -> Option<PathBuf> {
    let mut libraries = OPENCL_LIBRARIES.iter().map(|name| folder.join(name));
    libraries.find(|library| library.exists() && !holds_stand_ins(folder))
}

/// Debian keeps libraries in a folder such as `lib/x86_64-linux-gnu`.
fn library_folders(root: &Path) -> Vec<PathBuf> {
    let by_triplet = entries(root.join("lib"), &format!("{}-linux-", env::consts::ARCH));
    [root.join("lib"), root.join("lib64")].into_iter().chain(by_triplet).collect()
}

/// Whether the XRT in this folder needs `XILINX_XRT`, with its libraries in `lib` under that.
pub fn needs_root(folder: &Path) -> bool {
    library_among(folder).and_then(|library| minor_release(&library)) < Some(FINDS_ITSELF_FROM)
}

/// The 13 of `libxilinxopencl.so.2.13.0`, which the library is a link to.
pub(super) fn minor_release(library: &Path) -> Option<u32> {
    let file = library.canonicalize().ok()?;
    file.file_name()?.to_str()?.split_once(".so.2.")?.1.split('.').next()?.parse().ok()
}

pub(in crate::driver) fn emulation_mode() -> Option<String> {
    variable("XCL_EMULATION_MODE")
}

/// The name that `emconfigutil` has given the devices, and how many there are.
#[cfg(feature = "fallback")]
pub fn emulated_devices() -> Option<(String, usize)> {
    let config: serde_json::Value = serde_json::from_str(&attribute(&emulation_config()?)?).ok()?;
    let text = |path: &str| config.pointer("/Platform/Boards/0")?.pointer(path)?.as_str();
    let count = text("/NumBoards").and_then(|count| count.parse().ok());
    Some((text("/Devices/0/Name")?.into(), count.unwrap_or(1)))
}

pub(in crate::driver) fn emulation_config() -> Option<PathBuf> {
    let beside_executable = || Some(env::current_exe().ok()?.parent()?.to_owned());
    let folder = env::var_os("EMCONFIG_PATH").map(PathBuf::from).or_else(beside_executable)?;
    Some(folder.join("emconfig.json")).filter(|file| file.exists())
}

/// Without these, XRT exits the process or hangs when it is given a design.
pub(super) fn missing_tools(mode: &str, tools: &[(&str, &str)]) -> Option<String> {
    let is_installed = |name| variable(name).is_some_and(|folder| Path::new(&folder).is_dir());
    let (name, tool) = tools.iter().find(|(name, _)| !is_installed(name))?;
    Some(format!("{mode} needs {tool}, but {name} names no folder; source its settings64.sh"))
}

/// The library through which XRT reaches the device. The error is the mode that has none.
pub(super) fn back_end() -> Result<String, String> {
    let name = match emulation_mode().as_deref() {
        None => "core",
        Some("sw_emu") => "swemu",
        Some("hw_emu") => "hwemu",
        Some("noop") => "noop",
        Some(mode) => return Err(mode.into()),
    };
    Ok(format!("libxrt_{name}.so.2"))
}

pub(super) fn environment_fault() -> Option<String> {
    let back_end = match back_end() {
        Ok(library) => library,
        Err(mode) => {
            return Some(format!(
                "XCL_EMULATION_MODE is {mode:?}; set it to sw_emu or hw_emu, or unset it for a card"
            ));
        }
    };
    missing_back_end(variable("XILINX_XRT"), library_folder(), &back_end).or_else(|| {
        let config = emulation_config().filter(|_| back_end.contains("emu"))?;
        let fault = serde_json::from_str::<serde_json::Value>(&attribute(&config)?).err()?;
        Some(format!("{} is not JSON ({fault}); make it again with emconfigutil", config.display()))
    })
}

/// `folder` is where XRT's OpenCL library is.
fn missing_back_end(
    root: Option<String>,
    folder: Option<PathBuf>,
    back_end: &str,
) -> Option<String> {
    if let Some(folder) = folder.filter(|folder| !needs_root(folder)) {
        let file = folder.join(back_end);
        return (!file.exists()).then(|| {
            format!("there is no {}; install the package of XRT that has it", file.display())
        });
    }
    let Some(root) = root else {
        return Some(
            "XILINX_XRT is not set; source XRT's setup.sh, and use `sudo -E` to keep it".into(),
        );
    };
    // These releases look nowhere else, wherever their packages put the libraries.
    (!Path::new(&root).join("lib").join(back_end).exists()).then(|| {
        format!(
            "there is no {root}/lib/{back_end}; point XILINX_XRT at the folder whose lib/ holds it"
        )
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn installed(folder: &str, release: &str) -> (tempfile::TempDir, PathBuf) {
        let root = tempfile::tempdir().unwrap();
        let (folder, real) = (root.path().join(folder), format!("libxilinxopencl.so.{release}"));
        fs::create_dir_all(&folder).unwrap();
        for name in [&real, "libxrt_core.so.2"] {
            fs::write(folder.join(name), "").unwrap();
        }
        std::os::unix::fs::symlink(real, folder.join(OPENCL_LIBRARIES[0])).unwrap();
        (root, folder)
    }

    #[test]
    fn a_recent_xrt_needs_no_variable_and_may_lie_in_a_folder_of_debians() {
        let (root, folder) = installed(&format!("lib/{}-linux-gnu", env::consts::ARCH), "2.25.00");
        assert_eq!(library_in(root.path()), Some(folder.join(OPENCL_LIBRARIES[0])));
        assert_eq!(missing_back_end(None, Some(folder.clone()), "libxrt_core.so.2"), None);
        let fault = missing_back_end(None, Some(folder), "libxrt_swemu.so.2").unwrap();
        assert!(fault.contains("libxrt_swemu.so.2; install"), "{fault}");
    }

    #[test]
    fn an_older_xrt_looks_only_in_lib() {
        let (root, folder) = installed("lib64", "2.13.0");
        let fault =
            |root| missing_back_end(root, Some(folder.clone()), "libxrt_core.so.2").unwrap();
        assert!(fault(None).contains("XILINX_XRT is not set"));
        assert!(fault(Some(root.path().display().to_string())).contains("/lib/libxrt_core.so.2"));
    }
}
