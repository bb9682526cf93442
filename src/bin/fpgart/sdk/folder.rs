//! The folder that passes for an installation of a vendor's tools.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;

use super::Tool;
use crate::exec::library::{self, Spelling};

#[derive(Hash)]
enum Entry {
    File(String),
    Link(PathBuf),
}

/// What the folder is to hold, by path under its root.
#[derive(Default, Hash)]
pub struct Folder(BTreeMap<PathBuf, Entry>);

impl Folder {
    /// It starts with the stand-ins in `bin`.
    pub fn with(tools: &[Tool]) -> Result<Self> {
        let (mut folder, program) = (Self::default(), env::current_exe()?);
        for tool in tools {
            folder.link(Path::new("bin").join(tool.name), &program);
        }
        Ok(folder)
    }

    pub fn file(&mut self, path: impl Into<PathBuf>, text: impl Into<String>) {
        self.0.insert(path.into(), Entry::File(text.into()));
    }

    pub fn link(&mut self, path: impl Into<PathBuf>, target: impl Into<PathBuf>) {
        self.0.insert(path.into(), Entry::Link(target.into()));
    }

    /// Puts the front in a folder, under the name of each vendor's library that hosts are linked to.
    pub fn vendor_libraries(&mut self, path: &str) -> Result<()> {
        let front = library::install()?.join(library::FRONT);
        for name in library::names_of_front() {
            self.link(Path::new(path).join(name), &front);
        }
        Ok(())
    }

    /// Returns the root, whose path ends in `name`. Build systems read the release from that.
    pub fn install(&self, name: &str) -> Result<PathBuf> {
        let mut identity = crc32fast::Hasher::new();
        (self, name).hash(&mut identity);
        let is_whole = |folder: &Path| {
            self.0.keys().all(|path| folder.join(name).join(path).symlink_metadata().is_ok())
        };
        let fill = |draft: &Path, _: &Path| {
            for (path, entry) in &self.0 {
                let path = draft.join(name).join(path);
                fs::create_dir_all(path.parent().unwrap_or(draft))?;
                match entry {
                    Entry::File(text) => fs::write(path, text)?,
                    Entry::Link(target) => symlink(target, path)?,
                }
            }
            Ok(())
        };
        Ok(library::folder_for(identity.finish() as u32, Spelling::Unquoted, is_whole, fill)?
            .join(name))
    }
}
