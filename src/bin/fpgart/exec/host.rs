//! What a host needs, as far as the files on its command line show it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem::find;
use object::{Object, ObjectSection};

use super::library::VENDOR_LIBRARIES;

const NATIVE_LIBRARY: &str = "libxrt_coreutil.so";
/// Parts of the names of XRT's extensions to OpenCL, whether they are linked or looked up.
const EXTENSIONS: [&str; 4] =
    ["xclGetComputeUnitInfo", "xclGetMemObj", "xclGetXrtDevice", "3xrt6opencl"];
/// Only a program with fpgart in it has this text, and it names XRT's extensions without needing them.
const OWN_MARK: &str = "FPGART_DEVICE";

#[derive(Default)]
pub struct Needs {
    /// Such a host goes round the ICD loader, and may have the vendor's folder built into it.
    pub vendor_library: bool,
    /// XRT's native API, from a compiled program and from Python.
    pub native: bool,
    pub pyxrt: bool,
    pub extensions: bool,
    /// The vendor's platform under any of its names.
    pub aliases: bool,
    /// The folder of XRT's libraries, if the host has it built in.
    pub own_xrt: Option<PathBuf>,
}

impl Needs {
    /// The first word may be a wrapper, such as `timeout` or `mpirun`, so each is looked at.
    pub fn of(command_line: &[OsString]) -> Self {
        let mut needs = Self::default();
        for path in command_line.iter().filter_map(|word| file_named(word)) {
            match path.extension().is_some_and(|ending| ending == "py") {
                true => {
                    needs.pyxrt |= fs::read(path).is_ok_and(|text| find(&text, b"pyxrt").is_some())
                }
                false => needs.add_program(&path).unwrap_or_default(),
            }
        }
        needs
    }

    /// `None` if it is no program.
    fn add_program(&mut self, path: &Path) -> Option<()> {
        let file = object::ReadCache::new(File::open(path).ok()?);
        let program = object::File::parse(&file).ok()?;
        let section = |name| program.section_by_name(name)?.data().ok();
        let (linked, constants) = (section(".dynstr")?, section(".rodata").unwrap_or_default());
        let names = || linked.split(|&byte| byte == 0);
        let mentions =
            |text: &str| [linked, constants].iter().any(|all| find(all, text.as_bytes()).is_some());
        self.vendor_library |=
            names().any(|name| VENDOR_LIBRARIES.iter().any(|it| name == it.as_bytes()));
        self.native |= names().any(|name| name.starts_with(NATIVE_LIBRARY.as_bytes()));
        self.extensions |= EXTENSIONS.into_iter().any(mentions) && !mentions(OWN_MARK);
        let home = path.canonicalize().ok()?.parent()?.to_owned();
        let search_paths =
            names().filter(|name| name.starts_with(b"/") || name.starts_with(b"$ORIGIN"));
        let mut folders = search_paths.flat_map(|list| env::split_paths(OsStr::from_bytes(list)));
        let with_xrt = |folder: PathBuf| {
            let folder =
                folder.strip_prefix("$ORIGIN").map_or(folder.clone(), |rest| home.join(rest));
            folder.join(format!("{NATIVE_LIBRARY}.2")).exists().then_some(folder)
        };
        self.own_xrt = self.own_xrt.take().or_else(|| folders.find_map(with_xrt));
        Some(())
    }
}

fn file_named(word: &OsStr) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).map(|folder| folder.join(word));
    let on_path = on_path.filter(|_| !word.as_bytes().contains(&b'/'));
    on_path.chain([word.into()]).find(|path| path.is_file())
}
