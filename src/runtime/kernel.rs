//! A kernel, and getting one launch of it ready.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::arg::Given;
use super::binding::bind;
use super::extent::work_size;
use super::launch::Readback;
use super::placement::Need;
use super::storage::{Site, Storage};
use super::unit::{Setting, Unit};
use super::{Args, Design, Extent, Launch, Timing};
use crate::bitstream::{ArgInfo, Bank, KernelInfo};
use crate::opencl::WorkSize;
use crate::{Error, Result};

/// A kernel of a loaded design. It is cheap to clone, and any thread may launch it.
///
/// Without a [global size](Self::global_size), a launch is one work-item. Launching an autorun
/// kernel does nothing: it is running already.
#[derive(Clone)]
pub struct Kernel {
    pub(super) design: Design,
    index: usize,
    unit: Option<usize>,
    global: Option<Extent>,
    local: Option<Extent>,
}

/// A launch that has passed every check, with its data on the device.
pub(super) struct Ready {
    pub unit: Arc<Unit>,
    pub settings: SmallVec<[(u32, Setting); 8]>,
    pub size: Option<WorkSize>,
}

impl Kernel {
    pub(super) fn new(design: Design, index: usize) -> Self {
        Self { design, index, unit: None, global: None, local: None }
    }

    /// The design that it is part of.
    pub fn design(&self) -> &Design {
        &self.design
    }

    /// Its signature and compute units.
    pub fn info(&self) -> &KernelInfo {
        &self.design.description().kernels[self.index]
    }

    /// The same kernel, launched over this many work-items.
    pub fn global_size(&self, size: impl Into<Extent>) -> Self {
        Self { global: Some(size.into()), ..self.clone() }
    }

    /// The same kernel, with work-groups of this size. The default is the size that it was built
    /// for, or else the driver's choice.
    pub fn local_size(&self, size: impl Into<Extent>) -> Self {
        Self { local: Some(size.into()), ..self.clone() }
    }

    /// The same kernel, always on one compute unit. The default is the least busy unit that
    /// reaches the launch's buffers.
    ///
    /// Where the design names no units, as on the fallback, any name stands for the only one.
    pub fn on_unit(&self, name: &str) -> Result<Self> {
        let KernelInfo { name: kernel, units, .. } = self.info();
        match units.iter().position(|unit| unit.name == name) {
            None if !units.is_empty() => Err(Error::UnknownUnit {
                kernel: kernel.clone(),
                name: name.into(),
                known: units.iter().map(|unit| unit.name.clone()).collect(),
            }),
            unit => Ok(Self { unit, ..self.clone() }),
        }
    }

    /// Launches it and waits.
    pub fn run<'a>(&self, args: impl Args<'a>) -> Result<Timing> {
        self.launch(args)?.wait()
    }

    /// Uploads the slices among `args`, and queues the kernel behind the work that uses its buffers.
    pub fn launch<'a>(&self, args: impl Args<'a>) -> Result<Launch<'a>> {
        let mut readbacks = Vec::new();
        let ready = self.prepare(args, &[], &mut readbacks)?;
        Launch::start(self.design.device(), ready.as_slice(), readbacks)
    }

    /// `None` for an autorun kernel.
    pub(super) fn prepare<'a>(
        &self,
        args: impl Args<'a>,
        grouped: &[Arc<Unit>],
        readbacks: &mut Vec<Readback<'a>>,
    ) -> Result<Option<Ready>> {
        let (info, design) = (self.info(), &self.design.0);
        let bound = bind(info, &design.device, args.into_args())
            .map_err(|problem| Error::Argument { signature: info.to_string(), problem })?;
        if info.autorun {
            return Ok(None);
        }
        let size = work_size(info, self.global.as_ref(), self.local.as_ref())
            .map_err(|problem| Error::WorkSize { kernel: info.name.clone(), problem })?;

        let mut needs: SmallVec<[Need<'_>; 8]> = SmallVec::new();
        let mut placed: SmallVec<[_; 8]> = SmallVec::new();
        for (arg, given) in bound.iter().filter(|(arg, _)| arg.is_buffer()) {
            let (size, buffer, allocation) = match given {
                Given::Buffer { storage, .. } => {
                    (storage.tag.size, Some(&*storage.tag), storage.allocation()?)
                }
                other => (other.host_bytes().len(), None, None),
            };
            needs.push(Need {
                arg,
                size,
                buffer,
                bank: allocation.as_ref().and_then(|placed| placed.charge.bank),
            });
            placed.push(allocation);
        }
        let units = &design.units[self.index];
        let (unit, plan) =
            design.place(self.unit.map_or(units, |unit| &units[unit..=unit]), &needs, grouped)?;
        drop(needs);

        let mut sites = plan.into_iter().zip(placed);
        let mut settings = SmallVec::new();
        for (arg, given) in bound {
            let (bank, placed) =
                if arg.is_buffer() { sites.next().unwrap_or_default() } else { (None, None) };
            let bank = || bank.and_then(|bank| self.design.description().bank(bank));
            let setting = match given {
                Given::Value(bytes) if !arg.is_buffer() => Setting::Value(bytes),
                Given::Local { bytes } => Setting::Local(bytes),
                Given::Buffer { storage, read_only } => Setting::Memory {
                    allocation: placed.map_or_else(|| storage.move_to_device(bank()), Ok)?,
                    writes: !read_only && !arg.read_only,
                },
                slice => self.lend(arg, slice, bank(), readbacks)?,
            };
            settings.push((arg.index, setting));
        }
        Ok(Some(Ready { unit: unit.clone(), settings, size }))
    }

    /// Gives host data a buffer for the length of one launch.
    fn lend<'a>(
        &self,
        arg: &ArgInfo,
        given: Given<'a>,
        bank: Option<&Bank>,
        readbacks: &mut Vec<Readback<'a>>,
    ) -> Result<Setting> {
        let data = given.host_bytes();
        let storage = Storage::new(
            self.design.device(),
            data.len() as u128,
            Site::Bank(bank),
            arg.name.clone(),
        )?;
        if !matches!(given, Given::Output { is_input_too: false, .. }) {
            storage.write(0, data)?;
        }
        let allocation = storage.move_to_device(bank)?;
        if let Given::Output { bytes, .. } = given
            && !arg.read_only
        {
            readbacks.push((storage, bytes));
        }
        Ok(Setting::Memory { allocation, writes: !arg.read_only })
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({})", self.info())
    }
}
