//! Which driver libraries are registered, by the ICD loaders' rules.

use std::path::{Path, PathBuf};
use std::{env, fs};

use fpgart_base::{order, text};

/// Under `fpgart exec` the loader's variables lead to fpgart, and the user's are kept under a prefix.
fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(format!("FPGART_{name}"))
        .or_else(|| env::var_os(name))
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

fn system_folder() -> PathBuf {
    variable("OPENCL_VENDOR_PATH").unwrap_or_else(|| "/etc/OpenCL/vendors".into())
}

/// The folder, `.icd` file or library that drivers are taken from.
pub fn icd_folder() -> PathBuf {
    variable("OCL_ICD_VENDORS").unwrap_or_else(system_folder)
}

/// Each library, or why a file names none, with what registers it.
pub fn registered_libraries() -> Vec<(Result<PathBuf, String>, String)> {
    let listed = variable("OCL_ICD_FILENAMES").unwrap_or_default();
    let listed = env::split_paths(&listed).filter(|library| library != Path::new(""));
    let mut libraries: Vec<_> =
        listed.map(|library| (Ok(library), "OCL_ICD_FILENAMES".into())).collect();
    let place = icd_folder();
    if place.is_dir() {
        libraries.extend(libraries_in(&place));
    } else if place.extension().is_some_and(|ending| ending == "icd") {
        let file = Some(system_folder().join(&place)).filter(|file| file.exists()).unwrap_or(place);
        libraries.push(library_in(&file));
    } else if place.to_string_lossy().contains(".so") {
        libraries.push((Ok(place), "OCL_ICD_VENDORS".into()));
    }
    libraries
}

fn libraries_in(folder: &Path) -> Vec<(Result<PathBuf, String>, String)> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<PathBuf> =
        listing.filter(|file| file.extension().is_some_and(|ending| ending == "icd")).collect();
    order::sort(&mut files);
    files.iter().map(|file| library_in(file)).collect()
}

fn library_in(file: &Path) -> (Result<PathBuf, String>, String) {
    let library = match text::read_text(file).as_deref().map(|text| text.trim().lines().next()) {
        Ok(Some(library)) => Ok(library.trim().into()),
        Ok(None) => Err("names no library".into()),
        Err(cause) => Err(format!("cannot be read: {cause}")),
    };
    (library, file.display().to_string())
}
