//! A design as the engine takes it: a kernel for each compute unit, and the code behind those.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};
use std::io::Write;
use std::sync::Arc;

use fpgart_bitstream::ArgInfo;
use fpgart_bitstream::source::{CHECK_FLAG, DEBUG_FLAG, OVERREAD_FLAG};
use fpgart_dataflow::layout::{self, Layout};
use fpgart_dataflow::{ChannelSize, Code, Engine, Grid, Item, Network, Observer};
use libloading::Library;
use object::{Object, ObjectSymbol};
use tempfile::TempPath;

use crate::{Design, End};

/// Local arrays stand for the memory of the largest FPGA. A stack takes only what it uses.
const STACK_BYTES: u64 = if usize::BITS == 64 { 128 << 20 } else { 4 << 20 };
/// `engine.h` has these bits of a `kernel_number` for its own use.
const IS_JOB: u64 = 1 << 32;
/// `site.h` has the line from this bit on.
const LINE_SHIFT: u32 = 48;
/// The bits of `mode` in `item.h`.
const IS_AUTORUN: u32 = 1;
const SWITCHES: [(&str, u32); 2] = [(CHECK_FLAG, 2), (OVERREAD_FLAG, 4)];
const PORT_DEPTH: u64 = 2;

/// A stream between units, or one that is left open and so is a port.
struct Link {
    /// Each with whether it writes. The direction of an open one may not be known.
    ends: Vec<(End, Option<bool>)>,
    depth: u64,
}

impl Design {
    fn links(&self) -> Vec<Link> {
        let joined = self.wiring.streams.iter().map(|it| Link {
            ends: vec![(it.from, Some(true)), (it.to, Some(false))],
            depth: it.depth,
        });
        joined
            .chain(
                self.open_ends()
                    .map(|end| Link { ends: vec![(end, self.pushes(end))], depth: PORT_DEPTH }),
            )
            .collect()
    }

    fn arg(&self, end: End) -> Option<&ArgInfo> {
        self.kernel_of(end.unit)?.info.args.get(end.arg as usize)
    }

    /// For each channel of the layout, an argument that has its elements.
    pub fn elements(&self) -> Vec<&ArgInfo> {
        self.links().iter().filter_map(|link| self.arg(link.ends[0].0)).collect()
    }

    /// A kernel's only unit has the kernel's name there, and each of several has `KERNEL:UNIT`.
    pub fn layout(&self) -> Layout {
        let (links, units) = (self.links(), Vec::from_iter(self.units()));
        let number_of = |end: End| units.iter().position(|it| it.0 == end.unit).unwrap_or_default();
        let name_of = |end: End| self.arg(end).and_then(|arg| arg.name.clone()).unwrap_or_default();
        let channel = |link: &Link| {
            let first = link.ends[0].0;
            let ends = link.ends.iter().filter_map(|&(end, writes)| {
                Some(layout::End { kernel: number_of(end), writes: writes?, element: Vec::new() })
            });
            let is_unique =
                self.open_ends().filter(|&it| name_of(it) == name_of(first)).count() == 1;
            let port = (link.ends.len() == 1)
                .then(|| if is_unique { name_of(first) } else { self.name_of(first) });
            layout::Channel {
                name: self.name_of(first),
                port,
                ends: ends.collect(),
                ..Default::default()
            }
        };
        let kernel = |&(unit, object, kernel): &(usize, &crate::Object, &crate::Kernel)| {
            let is_alone =
                units.iter().filter(|it| it.2.info.name == kernel.info.name).count() == 1;
            let name = kernel.info.name.clone();
            let own = links
                .iter()
                .enumerate()
                .flat_map(|(channel, link)| link.ends.iter().map(move |it| (it.0, channel)));
            layout::Kernel {
                name: if is_alone {
                    name
                } else {
                    format!("{name}:{}", self.wiring.units[unit].name)
                },
                autorun: kernel.is_autorun(),
                pipes: own
                    .filter(|(end, _)| end.unit == unit)
                    .map(|(end, channel)| (end.arg, channel))
                    .collect(),
                depends_on_schedule: depends_on_schedule(&object.library),
                read_only: kernel
                    .info
                    .args
                    .iter()
                    .filter(|it| it.read_only)
                    .map(|it| it.index)
                    .collect(),
                stack_bytes: STACK_BYTES,
                ..Default::default()
            }
        };
        Layout {
            channels: links.iter().map(channel).collect(),
            kernels: units.iter().map(kernel).collect(),
            ..Layout::default()
        }
    }

    fn warn_of_untracked_kernels(&self) {
        let untracked = self.units().filter(|it| !it.1.tracks).map(|it| &*it.2.info.name);
        let names = Vec::from_iter(BTreeSet::from_iter(untracked)).join(", ");
        let why = match cfg!(target_arch = "x86_64") {
            true => "it was built without them; delete its .xo and .xclbin files",
            false => "that needs an x86-64 processor",
        };
        if !names.is_empty() {
            log::warn!("the exact checks find no races and no unset values in {names}: {why}");
        }
    }

    /// `layout` is that of [`Self::layout`], and `flags` are those of the build. Under the exact
    /// checks, `check_races` gets the code and returns one that also serves its [`Event`](crate::Event)s.
    pub fn start(
        &self,
        layout: Arc<Layout>,
        flags: &[String],
        observer: Observer,
        check_races: impl FnOnce(Arc<dyn Code>) -> Arc<dyn Code>,
    ) -> Result<Engine, String> {
        let has = |wanted: &str| flags.iter().any(|flag| flag == wanted);
        let mode: u32 = SWITCHES.iter().filter(|it| has(it.0)).map(|it| it.1).sum();
        let size = |link: &Link| {
            let element = self.arg(link.ends[0].0).and_then(|arg| arg.size).unwrap_or(1) as u64;
            ChannelSize { element, depth: link.depth, bounds: Vec::new() }
        };
        let load = |((_, object, kernel), described): (
            (_, &crate::Object, &crate::Kernel),
            &layout::Kernel,
        )| {
            let mut rings = vec![0; kernel.info.args.len()];
            described.pipes.iter().for_each(|&(arg, channel)| rings[arg as usize] = channel as u64);
            let (library, enter, file) = load_copy(&object.library, &kernel.info.name)
                .map_err(|cause| format!("cannot load the code of {}: {cause}", described.name))?;
            Ok(LoadedUnit {
                enter,
                rings,
                mode: mode | if described.autorun { IS_AUTORUN } else { 0 },
                _library: library,
                _file: has(DEBUG_FLAG).then_some(file),
            })
        };
        let code =
            Units(self.units().zip(&layout.kernels).map(load).collect::<Result<_, String>>()?);
        let grids = vec![Grid { copies: [1; 3], local_size: [1; 3] }; layout.kernels.len()];
        let network =
            Network::new(layout, self.links().iter().map(size).collect(), &grids, observer)?;
        if !has(CHECK_FLAG) {
            return Engine::start(network, Arc::new(code));
        }
        self.warn_of_untracked_kernels();
        let engine = Engine::start(network, check_races(Arc::new(code)))?;
        // The first finding must be the same in every run.
        engine.change_settings(|settings| settings.threads = Some(1));
        Ok(engine)
    }
}

/// Whether a library polls a stream, or uses state of the C library that all units have in common.
fn depends_on_schedule(library: &[u8]) -> bool {
    const SIGNS: [&str; 7] =
        ["fpgart_polls", "printf", "puts", "putchar", "_ZSt4cout", "rand", "random"];
    object::File::parse(library).map_or(true, |file| {
        file.dynamic_symbols().any(|symbol| symbol.name().is_ok_and(|name| SIGNS.contains(&name)))
    })
}

/// What `kernels.rs` exports for each kernel.
type Enter = unsafe extern "C" fn(*const Item, *const u64, u32);

/// Each copy has a file of its own, or the loader would hand out the same one, with its statics.
fn load_copy(
    bytes: &[u8],
    kernel: &str,
) -> Result<(Library, Enter, TempPath), Box<dyn std::error::Error>> {
    let mut file = tempfile::Builder::new().prefix("fpgart-unit-").suffix(".so").tempfile()?;
    file.write_all(bytes)?;
    // SAFETY: the library is the user's design, which is trusted as any kernel on the CPU is, and
    // the function is one that was generated with this signature.
    unsafe {
        let library = Library::new(file.path())?;
        let enter = *library.get::<Enter>(format!("fpgart_enter_{kernel}"))?;
        Ok((library, enter, file.into_temp_path()))
    }
}

struct LoadedUnit {
    enter: Enter,
    /// For each argument that is a stream, the number of its ring.
    rings: Vec<u64>,
    mode: u32,
    _library: Library,
    /// A debugger reads it again and again.
    _file: Option<TempPath>,
}

struct Units(Vec<LoadedUnit>);

impl Code for Units {
    unsafe fn run(&self, item: *const Item) {
        // SAFETY: the caller vouches for the item, whose arguments are those of the unit's kernel.
        unsafe {
            let unit = &self.0[((*item).kernel_number.get() & !IS_JOB) as usize];
            (unit.enter)(item, unit.rings.as_ptr(), unit.mode);
        }
    }

    /// C++ calls the C library itself, and never makes this request.
    unsafe fn print(&self, _: *const c_char, _: &[Vec<u8>]) {}

    /// An event needs no answer.
    unsafe fn serve(&self, _: &Item) -> Result<(), String> {
        Ok(())
    }

    unsafe fn place(&self, site: usize) -> Option<String> {
        let (file, line) = (site as u64 & ((1 << LINE_SHIFT) - 1), site as u64 >> LINE_SHIFT);
        // SAFETY: the site has the address of a literal in one of these libraries.
        let file = unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(file as usize)) };
        let line = if line > 0 { format!(":{line}") } else { String::new() };
        Some(format!("{}{line}", file.to_string_lossy()))
    }
}
