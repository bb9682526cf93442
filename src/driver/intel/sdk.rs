//! Intel's runtime on an image that has no `.icd` file for it, as older SoC images do not.

use std::env;
use std::path::{Path, PathBuf};

use crate::driver::holds_stand_ins;

const LIBRARY: &str = "libalteracl.so";
pub(super) const ROOTS: [&str; 2] = ["INTELFPGAOCLSDKROOT", "ALTERAOCLSDKROOT"];
const HOST_FOLDERS: &[&str] = if cfg!(target_arch = "arm") {
    &["host/arm32/lib", "lib"]
} else if cfg!(target_arch = "aarch64") {
    &["host/linux64/lib", "host/arm64/lib", "host/aarch64/lib", "lib"]
} else {
    &["host/linux64/lib", "lib"]
};

/// The library, and what leads to it.
pub(in crate::driver) fn library() -> Option<(PathBuf, &'static str)> {
    let under_roots = ROOTS.into_iter().flat_map(|name| {
        let root = env::var_os(name).filter(|root| !root.is_empty());
        HOST_FOLDERS
            .iter()
            .filter_map(move |folder| Some((Path::new(root.as_ref()?).join(folder), name)))
    });
    let path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).filter(|folder| folder.is_absolute());
    let system = ["/usr/local/lib", "/usr/lib", "/lib"].map(PathBuf::from);
    let mut folders =
        under_roots.chain(on_path.chain(system).map(|folder| (folder, "the library path")));
    folders.find_map(|(folder, by)| {
        Some((folder.join(LIBRARY), by))
            .filter(|(library, _)| library.is_file() && !holds_stand_ins(&folder))
    })
}
