//! More platforms with the same device, under Intel's other names.
//!
//! Intel's SDK has its emulator on a platform of its own, and once had Altera's name. Hosts look for
//! the one that they were written for. Some ask their user to choose if there are several, so a
//! host is offered only the names that it has in its program, its arguments or its environment.

use std::fs::{self, File};
use std::sync::LazyLock;

use cl_sys::CL_CONTEXT_PLATFORM;
use fpgart_opencl::api::Api;
use memchr::memmem;

use super::{Disguise, Handle, front, table};

const CL_CONTEXT_COMPILER_MODE_INTELFPGA: isize = 0x40F0;

/// What a host that looks for each has in it.
const SOUGHT: [(Disguise, &[&str]); 3] = [
    (Disguise::Intel, &["\0Intel\0", "\0Intel(R) FPGA\0", "Intel(R) FPGA SDK"]),
    (Disguise::IntelEmulator, &["FPGA Emulation"]),
    (Disguise::Altera, &["\0Altera\0", "Altera SDK"]),
];

/// A handle of a platform. An ICD loader finds the dispatch table in its first word.
#[repr(C)]
struct Alias {
    table: Api,
    disguise: Disguise,
}

fn all() -> &'static [Alias] {
    static ALL: LazyLock<Vec<Alias>> = LazyLock::new(|| {
        let (is_offered, own) = (front().settings.offers_aliases, front().settings.disguise);
        if !is_offered || !matches!(own, Some(Disguise::Intel | Disguise::Altera)) {
            return Vec::new();
        }
        // SAFETY: the file of a running program cannot be written.
        let program =
            File::open("/proc/self/exe").and_then(|file| unsafe { memmap2::Mmap::map(&file) });
        let [arguments, variables] = ["cmdline", "environ"]
            .map(|name| fs::read(format!("/proc/self/{name}")).unwrap_or_default());
        let places = [program.as_deref().unwrap_or_default(), &arguments, &variables];
        let is_there =
            |text: &&str| places.iter().any(|it| memmem::find(it, text.as_bytes()).is_some());
        let sought = SOUGHT
            .into_iter()
            .filter(|(name, texts)| Some(*name) != own && texts.iter().any(is_there));
        sought.map(|(disguise, _)| Alias { table: table(), disguise }).collect()
    });
    &ALL
}

fn handle(alias: &Alias) -> Handle {
    std::ptr::from_ref(alias).cast_mut().cast()
}

pub(super) fn handles() -> impl Iterator<Item = Handle> {
    all().iter().map(handle)
}

/// `None` for any other platform.
pub(super) fn disguise_of(platform: Handle) -> Option<Disguise> {
    all().iter().find(|alias| handle(alias) == platform).map(|alias| alias.disguise)
}

/// A context's properties, with the driver's own platform in place of an alias, and without those
/// that mean nothing to it. `None` if they can stay as they are.
///
/// # Safety
/// They are null, or pairs that a zero ends.
pub(super) unsafe fn for_driver(properties: *const isize) -> Option<Vec<isize>> {
    let (mut copy, mut next, mut differs) = (Vec::new(), properties, false);
    while !next.is_null() && unsafe { *next } != 0 {
        let [name, value] = unsafe { *next.cast::<[isize; 2]>() };
        next = next.wrapping_add(2);
        let is_alias =
            name == CL_CONTEXT_PLATFORM as isize && disguise_of(value as Handle).is_some();
        // It tells Intel's runtime whether to program the board.
        let is_idle = name == CL_CONTEXT_COMPILER_MODE_INTELFPGA && front().is_fallback();
        if !is_idle {
            copy.extend([name, if is_alias { front().platform.raw.0 as isize } else { value }]);
        }
        differs |= is_alias || is_idle;
    }
    copy.push(0);
    differs.then_some(copy)
}
