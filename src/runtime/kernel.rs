//! A kernel, and getting one launch of it ready.

use std::sync::Arc;
use std::{fmt, mem};

use smallvec::SmallVec;

use super::arg::Given;
use super::binding::{bind, declared};
use super::extent::work_size;
use super::launch::Readback;
use super::placement::{Need, Plan};
use super::schedule::{Access, Accesses, Blocker};
use super::storage::{Site, Storage};
use super::unit::{Setting, Unit};
use super::{Arg, Args, Design, Extent, Launch, Timing};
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
    /// One for each setting of memory, in the same order.
    pub accesses: Accesses,
    /// Known only once the schedule is locked.
    pub blockers: Vec<Blocker>,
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
        let mut ready = self.prepare(args.into_args().as_mut(), &[], &mut readbacks)?;
        Launch::start(self.design.device(), ready.as_mut_slice(), readbacks)
    }

    /// `None` for an autorun kernel.
    pub(super) fn prepare<'a>(
        &self,
        args: &mut [Arg<'a>],
        grouped: &[Arc<Unit>],
        readbacks: &mut Vec<Readback<'a>>,
    ) -> Result<Option<Ready>> {
        let (info, design) = (self.info(), &self.design.0);
        bind(info, &design.device, args)
            .map_err(|problem| Error::Argument { signature: info.to_string(), problem })?;
        if info.autorun {
            return Ok(None);
        }
        let size = work_size(info, self.global.as_ref(), self.local.as_ref())
            .map_err(|problem| Error::WorkSize { kernel: info.name.clone(), problem })?;

        let units = &design.units[self.index];
        let (unit, plan) = match self.unit.map_or(&units[..], |unit| &units[unit..=unit]) {
            [only] if only.banks.is_empty() => (only, Plan::new()),
            units => design.place(units, &needs(info, args), grouped)?,
        };

        let mut banks = plan.iter();
        let (mut settings, mut accesses) = (SmallVec::new(), Accesses::new());
        for (arg, Arg { given, .. }) in declared(info).zip(args) {
            let setting = match given {
                Given::Value(bytes) if !arg.is_buffer() => Setting::Value(mem::take(bytes)),
                Given::Local { bytes } => Setting::Local(*bytes),
                // To a driver it is a size with no value, as local memory is.
                Given::Null if !design.device.0.habits.needs_bank => {
                    banks.next();
                    Setting::Local(size_of::<usize>())
                }
                pointer => {
                    let offset =
                        if let Given::Buffer { offset, .. } = pointer { *offset } else { 0 };
                    let bank = banks.next().and_then(|&bank| self.design.description().bank(bank?));
                    let access = match pointer {
                        Given::Buffer { storage, read_only, .. } => Access {
                            allocation: storage.move_to_device(bank)?,
                            writes: !*read_only && !arg.read_only,
                        },
                        slice => self.lend(arg, slice, bank, readbacks)?,
                    };
                    let id = access.allocation.id;
                    accesses.push(access);
                    Setting::Memory { id, offset }
                }
            };
            settings.push((arg.index, setting));
        }
        Ok(Some(Ready { unit: unit.clone(), settings, accesses, blockers: Vec::new(), size }))
    }

    /// Gives host data a buffer for the length of one launch.
    fn lend<'a>(
        &self,
        arg: &ArgInfo,
        given: &mut Given<'a>,
        bank: Option<&Bank>,
        readbacks: &mut Vec<Readback<'a>>,
    ) -> Result<Access> {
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
            readbacks.push((storage, mem::take(bytes)));
        }
        Ok(Access { allocation, writes: !arg.read_only })
    }
}

fn needs<'a>(kernel: &'a KernelInfo, args: &'a [Arg<'_>]) -> SmallVec<[Need<'a>; 8]> {
    let mut needs = SmallVec::new();
    for (arg, Arg { given, .. }) in declared(kernel).zip(args).filter(|(arg, _)| arg.is_buffer()) {
        needs.push(match given {
            Given::Buffer { storage, .. } => {
                let (tag, bank) = (&*storage.tag, storage.bank());
                Need { arg, size: tag.size, buffer: Some(tag), bank }
            }
            slice => Need { arg, size: slice.host_bytes().len(), buffer: None, bank: None },
        });
    }
    needs
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({})", self.info())
    }
}
