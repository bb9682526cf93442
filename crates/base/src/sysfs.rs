//! Reading Linux's files about devices.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::order;

pub fn sysfs() -> PathBuf {
    env::var_os("FPGART_SYSFS").map_or_else(|| "/sys".into(), PathBuf::from)
}

pub fn attribute(path: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().to_owned())
}

/// The entries of a folder whose names start with `prefix`, in order.
pub fn entries(folder: impl AsRef<Path>, prefix: &str) -> Vec<PathBuf> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let matching =
        listing.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
    let mut paths: Vec<PathBuf> = matching.map(|entry| entry.path()).collect();
    order::sort(&mut paths);
    paths
}
