//! Loading a design onto a device.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use fpgart_base::order;
use fpgart_bitstream::{Bitstream, Description, ResolveError, Vendor};

use super::compile::Built;
use super::device::first_success;
use super::load::Loader;
use super::networks::Networks;
use super::unit::{self, Fabric, Unit};
use super::{DesignSpec, Device, Kernel};
use crate::driver::{self, Claim, Confirmation, Found};
use crate::{Error, Result, Selector};

/// Loads a design on a card that it fits or, with no card, on the fallback.
///
/// `FPGART_DEVICE` narrows the choice. To choose in code, see [`Device::open`] and
/// [`DesignSpec::load_on`].
pub fn load(spec: impl Into<DesignSpec>) -> Result<Design> {
    spec.into().load_on(Selector::Auto)
}

impl DesignSpec {
    /// Loads the design on the first of the selected devices that it fits.
    pub fn load_on(&self, selector: impl Into<Selector>) -> Result<Design> {
        first_success(self.candidates(selector.into())?.map(|found| self.try_on(found)))?
    }

    /// Loads the design on every selected card that it fits and that is free, or with no card on
    /// the devices of one driver. A rank of an MPI or Slurm job gets only its own.
    pub fn load_on_all(&self, selector: impl Into<Selector>) -> Result<Vec<Design>> {
        let mut candidates = self.candidates(selector.into())?;
        let mut designs =
            vec![first_success(candidates.by_ref().map(|found| self.try_on(found)))??];
        let first = designs[0].device().info().clone();
        let is_peer = |found: &&Found| {
            let info = found.info();
            !driver::is_one_of_several()
                && (info.library == first.library
                    || (info.counts_as_card() && first.counts_as_card()))
        };
        for found in candidates.take_while(is_peer) {
            match self.try_on(found) {
                Ok(settled) => designs.push(settled?),
                Err(error) => log::warn!("a device is left out: {error}"),
            }
        }
        Ok(designs)
    }

    fn candidates(
        &self,
        selector: Selector,
    ) -> Result<impl Iterator<Item = &'static Found> + use<>> {
        let is_open = selector == Selector::Auto && self.is_checked();
        let selector = if is_open { Selector::Vendor(Vendor::Fallback) } else { selector };
        driver::candidates_for(selector, &|found| self.choose(&found.info().board).is_ok())
    }

    /// The outer error is one that another device may not have.
    fn try_on(&self, found: &'static Found) -> Result<Result<Design>> {
        let device = Device::open_found(found)?;
        match self.choose(&device.info().board).and_then(|file| device.load_file(&file, self)) {
            Err(error) if another_device_may_serve(&error, &device) => Err(error),
            settled => Ok(settled),
        }
    }
}

/// A build error or a damaged file is the user's answer, and no reason to try elsewhere.
fn another_device_may_serve(error: &Error, device: &Device) -> bool {
    match error {
        Error::Resolve(error) => ResolveError::depends_on_device(error),
        Error::Misfit { .. } | Error::Occupied { .. } | Error::InUse { .. } => true,
        // A card refuses a design while another process holds a different one.
        Error::Driver { .. } => device.0.quirks.holds_one_design,
        _ => false,
    }
}

/// A design that is loaded on a device. Clones share it.
#[derive(Clone)]
pub struct Design(pub(super) Arc<Loaded>);

pub(super) struct Loaded {
    /// For each kernel of the description, its compute units.
    pub units: Vec<Vec<Arc<Unit>>>,
    pub program: Arc<Programmed>,
    pub device: Device,
}

/// What a load leaves in the driver.
pub(super) struct Programmed {
    pub fabric: Arc<Fabric>,
    pub description: Description,
    #[cfg(feature = "fallback")]
    pub declared: super::declared::LazyDeclared,
    networks: Networks,
    origin: String,
    files: Vec<PathBuf>,
    confirmation: Confirmation,
    build_log: String,
    from_cache: bool,
}

/// Why a device cannot give up the design that it holds.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
pub enum Obstacle {
    /// The host still has that design, or one of its kernels.
    #[error("drop that design and its kernels first")]
    InUse,
    /// A buffer in one of its banks is mapped.
    #[error("{buffer} is mapped")]
    Mapped { buffer: String },
    /// The driver remembers that design's compute units in the wrong order.
    #[error(
        "XRT 2.13 would start another unit in its place; close the device first, with all its buffers, or use XRT 2.14 or later"
    )]
    StaleUnits,
}

/// The design on a device that holds only one. It stays until another takes its place.
pub(super) struct Resident {
    pub program: Arc<Programmed>,
    identity: String,
    handles: Weak<Loaded>,
    /// Keeps other processes from loading another.
    _claim: Claim,
}

impl Device {
    /// Finds the design's file for this device, checks it, and loads it.
    ///
    /// A card holds one design at a time. To load another, first drop the old [`Design`] and its
    /// kernels; buffers keep their contents.
    pub fn load(&self, spec: impl Into<DesignSpec>) -> Result<Design> {
        let spec = spec.into();
        self.load_file(&spec.choose(&self.info().board)?, &spec)
    }

    fn load_file(&self, file: &Bitstream, spec: &DesignSpec) -> Result<Design> {
        self.loader().check(file)?;
        spec.warn_of_doubts(file)?;
        match self.0.quirks.holds_one_design {
            true => self.replace_resident(file, spec),
            false => Ok(self.design_for(self.program(file, spec)?)),
        }
    }

    fn loader(&self) -> Loader<'_> {
        Loader { context: &self.0.context, info: self.info(), driver: self.0.driver() }
    }

    fn replace_resident(&self, file: &Bitstream, spec: &DesignSpec) -> Result<Design> {
        let identity = file.identity();
        let mut resident = self.0.resident.lock();
        let (program, _claim) = match &*resident {
            Some(held)
                if held.identity == identity && held.program.fabric.voided_by.get().is_none() =>
            {
                match held.handles.upgrade() {
                    Some(loaded) => return Ok(Design(loaded)),
                    None => (held.program.clone(), Claim::share(self.info(), &identity)?),
                }
            }
            held => {
                if let Some(held) = held {
                    self.vacate(held, file)?;
                }
                *resident = None;
                let claim = Claim::share(self.info(), &identity)?;
                (self.program(file, spec)?, claim)
            }
        };
        let design = self.design_for(program.clone());
        *resident =
            Some(Resident { program, identity, handles: Arc::downgrade(&design.0), _claim });
        Ok(design)
    }

    /// XRT refuses another design while any kernel, event or buffer of the old one lives.
    fn vacate(&self, held: &Resident, wanted: &Bitstream) -> Result<()> {
        let occupied = |obstacle| Error::Occupied {
            wanted: wanted.origin().into(),
            held: held.program.origin.clone(),
            obstacle,
        };
        if held.handles.strong_count() > 0 {
            return Err(occupied(Obstacle::InUse));
        }
        self.0.wait_until_idle(self.0.deadline())?;
        let buffers: Vec<_> = self.0.banked.lock().iter().filter_map(Weak::upgrade).collect();
        for buffer in buffers {
            if !buffer.move_to_host()? {
                return Err(occupied(Obstacle::Mapped { buffer: buffer.tag.to_string() }));
            }
        }
        Ok(())
    }

    fn program(&self, file: &Bitstream, spec: &DesignSpec) -> Result<Arc<Programmed>> {
        let mut options = spec.build_options()?;
        options.flags.extend(spec.lenient_flags.iter().map(|&flag| flag.into()));
        let (Built { program, kernels, log, from_cache, mut files }, confirmation) =
            self.loader().load(file, &options)?;
        files.extend(file.files());
        files.retain(|path| path.is_file());
        order::sort(&mut files);
        files.dedup();
        let mut description = file.description().clone();
        description.kernels = kernels;
        let networks = match spec.infers_groups {
            true => Networks::inferred(&description, &program, file, &options),
            false => Networks::listed(&description),
        };
        let origin = file.origin().into();
        let fabric =
            Arc::new(Fabric { program, quirks: self.0.quirks, voided_by: OnceLock::new() });
        Ok(Arc::new(Programmed {
            fabric,
            description,
            #[cfg(feature = "fallback")]
            declared: super::declared::LazyDeclared::new(file, &options),
            networks,
            origin,
            files,
            confirmation,
            build_log: log,
            from_cache,
        }))
    }

    fn design_for(&self, program: Arc<Programmed>) -> Design {
        let units = unit::units_of(&program.description, &program.networks, &program.fabric);
        self.0.scheduler.enrol(units.iter().flatten());
        Design(Arc::new(Loaded { units, program, device: self.clone() }))
    }
}

impl Design {
    /// A kernel, by name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let kernels = &self.description().kernels;
        match kernels.iter().position(|kernel| kernel.name == name) {
            Some(index) => Ok(Kernel::new(self.clone(), index)),
            None => Err(Error::UnknownKernel {
                design: self.origin().into(),
                name: name.into(),
                known: kernels.iter().map(|kernel| kernel.name.clone()).collect(),
            }),
        }
    }

    /// The device that it is on.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Its kernels, banks and other facts.
    pub fn description(&self) -> &Description {
        &self.0.program.description
    }

    /// The file that it was loaded from, for messages.
    pub fn origin(&self) -> &str {
        &self.0.program.origin
    }

    /// The files that were read for it: a bitstream, a bundle, a source, headers and models.
    pub fn files(&self) -> &[PathBuf] {
        &self.0.program.files
    }

    /// Whether the driver vouches that the device holds it.
    pub fn confirmation(&self) -> &Confirmation {
        &self.0.program.confirmation
    }

    /// What the compiler said; empty unless it was built from source.
    pub fn build_log(&self) -> &str {
        &self.0.program.build_log
    }

    /// Whether an earlier build of the same source was reused.
    pub fn is_from_cache(&self) -> bool {
        self.0.program.from_cache
    }

    /// On the fallback, the channels and ports of a design that has channels or autorun kernels.
    #[cfg(feature = "fallback")]
    pub fn dataflow(&self) -> Option<crate::fallback::Dataflow> {
        crate::fallback::Dataflow::of(&self.0.program.fabric.program)
    }

    /// The driver's binary: an `.aocx` on Intel's emulator, a `.bin` on the fallback.
    pub fn binary(&self) -> Result<Vec<u8>> {
        self.0.program.fabric.program.binary().map_err(Error::during("get the program's binary"))
    }
}

impl fmt::Debug for Design {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Design({} on {})", self.origin(), self.device().info())
    }
}
