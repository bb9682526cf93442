//! A kernel, and getting one launch of it ready.

use std::sync::Arc;
use std::{fmt, mem};

use fpgart_bitstream::{ArgInfo, Bank, Description, KernelInfo};
use parking_lot::MutexGuard;
use smallvec::SmallVec;

use super::allocation::Allocation;
use super::arg::{Given, Reach};
use super::binding::{bind, declared};
use super::command::{Access, Accesses, Command, Part, Work};
use super::extent::{Sizes, work_size};
use super::launch::Readback;
use super::placement::{Need, Plan};
use super::repeat::{Call, CheckedArg, Shape};
use super::schedule::Submission;
use super::storage::{Site, Storage};
use super::unit::{Setting, Unit};
use super::{Arg, Args, Design, Extent, Launch, Timing};
use crate::{ArgProblem, Error, Result};

/// A kernel of a loaded design. It is cheap to clone, and any thread may launch it.
///
/// Without a [global size](Self::global_size), a launch is one work-item. Launching an autorun
/// kernel does nothing: it is running already. One that takes arguments, and a user-managed one,
/// are steered through their [registers](Self::registers).
#[derive(Clone)]
pub struct Kernel {
    pub(super) design: Design,
    index: usize,
    pub(super) unit: Option<usize>,
    sizes: Sizes,
}

impl Kernel {
    pub(super) fn new(design: Design, index: usize) -> Self {
        Self { design, index, unit: None, sizes: Sizes::default() }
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
        let mut kernel = self.clone();
        kernel.sizes.global = Some(size.into());
        kernel
    }

    /// The same kernel, with work-groups of this size. The default is the size that it was built
    /// for, or else the driver's choice.
    pub fn local_size(&self, size: impl Into<Extent>) -> Self {
        let mut kernel = self.clone();
        kernel.sizes.local = Some(size.into());
        kernel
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
        self.launch_with(args.into_args().as_mut())
    }

    fn launch_with<'a>(&self, args: &mut [Arg<'a>]) -> Result<Launch<'a>> {
        let (device, mut readbacks) = (self.design.device(), Vec::new());
        let mut schedule = device.0.scheduler.lock();
        // With several units to choose from, the least busy one is another each time.
        let repeated = match self.units() {
            [only] => schedule.repeated_by(only, args, &self.sizes),
            _ => None,
        };
        let command = match repeated {
            None => {
                MutexGuard::unlocked(&mut schedule, || self.prepare(args, &[], &mut readbacks))?
            }
            repeated => repeated,
        };
        let mut submission = command.map(Submission::of);
        let values = |_| args.iter().map(Arg::value_bytes);
        Launch::start(device, schedule, submission.as_mut_slice(), values, readbacks)
    }

    /// The compute units that a launch may take.
    fn units(&self) -> &[Arc<Unit>] {
        let units = &self.design.0.units[self.index];
        self.unit.map_or(&units[..], |unit| &units[unit..=unit])
    }

    /// Checks the arguments, puts them in the kernel's order, and brings their data to the device.
    /// `None` for an autorun kernel.
    pub(super) fn prepare<'a>(
        &self,
        args: &mut [Arg<'a>],
        grouped: &[Submission],
        readbacks: &mut Vec<Readback<'a>>,
    ) -> Result<Option<Arc<Command>>> {
        let (info, design) = (self.info(), &self.design.0);
        if info.is_steered_by_registers() {
            return Err(Error::NotLaunchable { kernel: info.to_string() });
        }
        bind(info, &design.device, args).map_err(|problem| self.refusal(problem))?;
        if info.autorun {
            return Ok(None);
        }
        let size = work_size(info, &self.sizes)
            .map_err(|problem| Error::WorkSize { kernel: info.name.clone(), problem })?;

        let (unit, plan, _held) = match self.units() {
            [only] if only.banks.is_empty() => (only, Plan::new(), Held::new()),
            units => {
                let pointers = declared(info).zip(&*args).filter(|(arg, _)| arg.is_buffer());
                self.place(units, &SmallVec::<[_; 8]>::from_iter(pointers), grouped)?
            }
        };

        let mut banks = plan.iter();
        let (mut checked, mut accesses) = (Vec::with_capacity(args.len()), Accesses::new());
        for (arg, given) in declared(info).zip(args) {
            let shape = Shape::of(given, arg.is_buffer());
            let setting = match &mut given.given {
                Given::Value(_) if !arg.is_buffer() => Setting::Value,
                Given::Local { bytes } => Setting::Local(*bytes),
                // To a driver it is a size with no value, as local memory is.
                Given::Null if !design.device.0.quirks.needs_bank => {
                    banks.next();
                    Setting::Local(size_of::<usize>())
                }
                pointer => {
                    let bank = banks.next().and_then(|&bank| self.design.description().bank(bank?));
                    let (access, offset) = match pointer {
                        Given::Buffer { storage, reach, read_only } => {
                            let writes = !*read_only && !arg.read_only;
                            narrow(Access::whole(storage.move_to_device(bank)?, writes), reach)?
                        }
                        slice => (self.lend(arg, slice, bank, readbacks)?, 0),
                    };
                    let id = access.allocation.id;
                    let is_part =
                        access.part.as_ref().is_some_and(|part| part.sub_buffer.is_some());
                    accesses.push(access);
                    if is_part { Setting::Part { id } } else { Setting::Memory { id, offset } }
                }
            };
            checked.push(CheckedArg { index: arg.index, setting, shape });
        }
        let work = Work::Launch(Call::new(unit.clone(), checked, size, self.sizes.clone()));
        Ok(Some(Arc::new(Command { work, accesses })))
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
        // A kernel may write through a `const` pointer by a cast.
        if let Given::Output { bytes, .. } = given {
            readbacks.push((storage, mem::take(bytes)));
        }
        Ok(Access::whole(allocation, !arg.read_only))
    }

    /// Puts a buffer where one argument of its unit needs it.
    pub(super) fn place_for(&self, info: &ArgInfo, buffer: &Arg<'_>) -> Result<Arc<Allocation>> {
        let unit = self.unit.unwrap_or(0);
        let units = &self.design.0.units[self.index][unit..=unit];
        let problem = match &buffer.given {
            Given::Buffer { storage, .. } if storage.device.is(self.design.device()) => {
                let _held = self.place(units, &[(info, buffer)], &[])?;
                return storage.move_to_device(None);
            }
            _ => ArgProblem::Mismatch {
                arg: info.to_string(),
                expected: format!("a buffer on {}", self.design.device().info()),
                given: "one on another device".into(),
            },
        };
        Err(self.refusal(problem))
    }

    /// Chooses the unit, and moves the buffers that are in other banks than it needs.
    fn place<'u>(
        &self,
        units: &'u [Arc<Unit>],
        pointers: &[(&ArgInfo, &Arg<'_>)],
        grouped: &[Submission],
    ) -> Result<(&'u Arc<Unit>, Plan, Held)> {
        let description = self.design.description();
        let taken: Vec<_> = grouped.iter().filter_map(|it| it.command.unit().cloned()).collect();
        // Another thread may move a buffer away again. Nothing is held during a move, since two
        // threads could each hold what the other has to move.
        loop {
            let needs: SmallVec<[_; 8]> =
                pointers.iter().map(|(info, arg)| need(description, info, arg, grouped)).collect();
            let (unit, plan) = self.design.0.place(units, &needs, &taken)?;
            let (mut held, mut misplaced) = (Held::new(), None);
            for ((_, arg), bank) in pointers.iter().zip(&plan) {
                if let (Given::Buffer { storage, .. }, Some(bank)) =
                    (&arg.given, bank.and_then(|bank| description.bank(bank)))
                {
                    let allocation = storage.move_to_device(Some(bank))?;
                    if allocation.charge.bank != Some(bank.index) {
                        misplaced = Some((storage, bank));
                    }
                    held.push(allocation);
                }
            }
            let Some((storage, bank)) = misplaced else { return Ok((unit, plan, held)) };
            drop(held);
            storage.move_to_bank(bank)?;
        }
    }
}

/// Keeps buffers in their banks for as long as it lives.
type Held = SmallVec<[Arc<Allocation>; 8]>;

/// Limits an access to what the argument stands for. Also returns the offset of the kernel's pointer.
fn narrow(mut access: Access, reach: &Reach) -> Result<(Access, usize)> {
    let (memory, tag) = (&access.allocation.memory, &access.allocation.tag);
    let bytes = match reach {
        Reach::From(offset) => return Ok((access, *offset)),
        Reach::Only(bytes) => bytes.clone(),
    };
    let sub_buffer = (!memory.is_shared).then(|| memory.part(bytes.clone())).transpose();
    let sub_buffer = sub_buffer.map_err(Error::during(format_args!("take a range of {tag}")))?;
    let offset = bytes.start;
    access.part = Some(Box::new(Part { bytes, sub_buffer }));
    Ok((access, offset))
}

fn need<'a>(
    design: &Description,
    arg: &'a ArgInfo,
    Arg { given, .. }: &'a Arg<'_>,
    grouped: &[Submission],
) -> Need<'a> {
    let Given::Buffer { storage, .. } = given else {
        let size = given.host_bytes().len();
        return Need { arg, size, buffer: None, bank: None, fixed_by: None };
    };
    let tag = &storage.tag;
    let chosen = storage.fixed_in.lock().as_ref().and_then(|name| {
        design.banks.iter().find(|bank| bank.used && bank.name == *name).map(|bank| bank.index)
    });
    let mut earlier = grouped.iter().flat_map(|it| &it.command.accesses);
    let fixed_by = match chosen {
        Some(_) => Some("where the host has put it"),
        None => earlier
            .any(|access| Arc::ptr_eq(&access.allocation.tag, tag))
            .then_some("where an earlier launch of the group needs it"),
    };
    Need {
        arg,
        size: tag.size,
        buffer: Some(tag),
        bank: chosen.or_else(|| storage.bank()),
        fixed_by,
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({})", self.info())
    }
}
