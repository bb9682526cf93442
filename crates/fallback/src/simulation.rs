//! Starting the engine on the code that pocl has compiled.

use std::env;
use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use fpgart_bitstream::ElementType;
use fpgart_data::DataType;
use fpgart_dataflow::layout::Layout;
use fpgart_dataflow::{ChannelSize, Code, Engine, Grid, Item, Network};
use libloading::os::unix::{Library, RTLD_LAZY};
use nix::libc;

use crate::checks::{Checks, RaceChecked};
use crate::link::FileLink;
use crate::{host, printf};

/// The `kernel_number` at which `fpgart_main` writes the design's sizes to `args`.
const DESCRIBE: u64 = u64::MAX;

pub(crate) struct Simulation {
    pub engine: Engine,
    /// For each channel. Only those that can be ports state more than a size.
    pub element_types: Vec<DataType>,
}

impl Simulation {
    /// `run_main` has pocl run `fpgart_main` once, with the argument given.
    pub fn start(
        layout: Arc<Layout>,
        checks: Arc<Checks>,
        run_main: impl FnOnce(u64) -> Result<(), String>,
    ) -> Result<Self, String> {
        let for_channels: usize = layout.channels.iter().map(|channel| 3 + channel.rank).sum();
        let (mut numbers, item) =
            (vec![0_u64; 1 + for_channels + 6 * layout.kernels.len()], Item::default());
        item.kernel_number.set(DESCRIBE);
        item.args.set(numbers.as_mut_ptr().expose_provenance() as u64);
        run_main((&raw const item).expose_provenance() as u64)?;

        // The front end's `entry.rs` writes them in this order.
        let mut numbers = numbers.into_iter();
        let mut next = || numbers.next().unwrap_or(1);
        let code = PoclCode::find(next(), checks)?;
        let (mut element_types, mut sizes) = (Vec::new(), Vec::new());
        for channel in &layout.channels {
            let (element, kind, depth) = (next(), ElementType::from_probe(next()), next());
            element_types.push(DataType {
                element: kind,
                size: Some(element as usize),
                record: None,
            });
            sizes.push(ChannelSize {
                element,
                depth,
                bounds: (0..channel.rank).map(|_| next()).collect(),
            });
        }
        let grids = layout.kernels.iter().map(|kernel| {
            let mut three = || if kernel.autorun { [next(), next(), next()] } else { [1; 3] };
            Grid { copies: three(), local_size: three() }
        });
        let grids = Vec::from_iter(grids);
        let network = Network::new(layout, sizes, &grids, host().observer)?;
        let simulation = Self { engine: Engine::start(network, Arc::new(code))?, element_types };
        simulation.link_ports_to_folder();
        Ok(simulation)
    }

    pub fn of_hls(
        design: &fpgart_hls::Design,
        layout: Arc<Layout>,
        flags: &[String],
    ) -> Result<Self, String> {
        let types = design.elements().into_iter().map(|it| DataType {
            element: it.element,
            size: it.size,
            record: None,
        });
        let engine = design.start(layout.clone(), flags, host().observer, |code| {
            RaceChecked::around(code, layout)
        })?;
        let simulation = Self { engine, element_types: types.collect() };
        simulation.link_ports_to_folder();
        Ok(simulation)
    }

    fn link_ports_to_folder(&self) {
        let Some(folder) = env::var_os("FPGART_PORTS").filter(|folder| !folder.is_empty()) else {
            return;
        };
        for port in self.engine.ports.values() {
            // A name from the source must not lead out of the folder.
            let path = Path::new(&folder).join(port.name.replace('/', "_"));
            port.backlog.attach(FileLink::live(
                &path,
                self.element_types[port.channel].clone(),
                &port.backlog,
            ));
        }
    }
}

/// pocl's function for one work-group: the arguments, the launch's context and the group's id.
type WorkGroup = unsafe extern "C" fn(*const *const u64, *const c_void, usize, usize, usize);

/// The library that pocl has made of `fpgart_main`. This keeps it loaded when pocl lets go of it.
struct PoclCode {
    main: WorkGroup,
    checks: Arc<Checks>,
    _library: Library,
}

impl PoclCode {
    /// `inside` is an address in the library.
    fn find(inside: u64, checks: Arc<Checks>) -> Result<Self, String> {
        let mut found = MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: dladdr fills in the struct. The library is loaded, so opening it runs no code.
        // pocl's CPU devices call the symbol with this signature.
        unsafe {
            if libc::dladdr(std::ptr::with_exposed_provenance(inside as usize), found.as_mut_ptr())
                == 0
            {
                return Err("this pocl does not load its kernels as libraries".into());
            }
            let path = CStr::from_ptr(found.assume_init().dli_fname);
            let path: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(path.to_bytes());
            let library = Library::open(Some(path), RTLD_LAZY | libc::RTLD_NOLOAD);
            let library = library.map_err(|cause| cause.to_string())?;
            let main = library.get::<WorkGroup>(c"_pocl_kernel_fpgart_main_workgroup");
            Ok(Self { main: *main.map_err(|cause| cause.to_string())?, checks, _library: library })
        }
    }
}

impl Code for PoclCode {
    unsafe fn run(&self, item: *const Item) {
        /// The code asks pocl nothing, so its context may be blank.
        static CONTEXT: [u64; 64] = [0; 64];
        let address = item.expose_provenance() as u64;
        let arguments = [&raw const address];
        // SAFETY: these are the arguments of `fpgart_main`, and the caller vouches for the item.
        unsafe { (self.main)(arguments.as_ptr(), CONTEXT.as_ptr().cast(), 0, 0, 0) };
    }

    unsafe fn print(&self, format: *const c_char, values: &[Vec<u8>]) {
        // SAFETY: by the caller.
        unsafe { printf::print(format, values) };
    }

    unsafe fn serve(&self, item: &Item) -> Result<(), String> {
        // SAFETY: by the caller.
        unsafe { self.checks.serve(item) }
    }

    fn begin(&self, item: &Item, ready_at: Instant) {
        self.checks.begin(item, ready_at);
    }

    fn end(&self, item: &Item) -> Result<(), String> {
        self.checks.end(item)
    }
}
