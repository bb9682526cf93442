//! A compute unit: one kernel handle, and one queue once it has been launched.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use fpgart_bitstream::{Description, KernelInfo, UnitInfo};
use fpgart_opencl::{CallError, Event, KernelHandle, Program, Queue, WorkSize};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Failure;
use super::networks::Networks;
use super::schedule::Access;
use crate::driver::Quirks;
use crate::trace::Track;

pub(super) type ValueBytes = SmallVec<[u8; 16]>;

/// A checked argument, ready for the driver.
#[derive(PartialEq)]
pub(super) enum Setting {
    Value(ValueBytes),
    Local(usize),
    /// The id of an allocation, which this does not keep alive.
    Memory {
        id: u64,
        offset: usize,
    },
    /// A sub-buffer of that allocation. It lasts for one launch, so it is always set anew.
    Part {
        id: u64,
    },
}

impl Setting {
    fn allocation(&self) -> Option<u64> {
        match *self {
            Self::Memory { id, .. } | Self::Part { id } => Some(id),
            Self::Value(_) | Self::Local(_) => None,
        }
    }
}

struct Handle {
    kernel: KernelHandle,
    /// What it was last given, in the order of the settings.
    remembered: Vec<Option<Setting>>,
}

/// What the units of one load share.
pub(super) struct Fabric {
    pub program: Arc<Program>,
    pub quirks: Quirks,
    /// The failure after which the device may not hold this design.
    pub voided_by: OnceLock<Failure>,
}

pub(super) struct Unit {
    /// The kernel's name, with the unit's if there are several.
    pub label: String,
    pub kernel: Arc<str>,
    /// False only if the bitstream is known to have no profiling counters.
    pub has_counters: bool,
    /// Its row on the timeline.
    pub track: OnceLock<Track>,
    pub autorun: bool,
    /// For each buffer argument's index, the banks that it reaches.
    pub banks: BTreeMap<u32, Vec<u32>>,
    /// Units that run together whatever buffers they use share this number.
    pub network: Option<usize>,
    /// Where that number is only a guess: the kernels that this one has been found to run beside.
    pub partners: Option<Mutex<Vec<Arc<str>>>>,
    pub lane: OnceLock<usize>,
    /// Made on first use, since a driver may refuse it for an autorun kernel.
    handle: Mutex<Option<Handle>>,
    driver_name: String,
    pub fabric: Arc<Fabric>,
}

#[cfg(feature = "fallback")]
impl super::Design {
    /// For the virtual card, which starts kernels in its own order.
    #[doc(hidden)]
    pub fn program(&self) -> &Arc<Program> {
        &self.0.program.fabric.program
    }
}

/// For each kernel, its units. A kernel whose file names none has one.
pub(super) fn units_of(
    design: &Description,
    networks: &Networks,
    fabric: &Arc<Fabric>,
) -> Vec<Vec<Arc<Unit>>> {
    let unit = |kernel: &KernelInfo, unit: Option<&UnitInfo>| {
        let name = &kernel.name;
        let (label, driver_name) = match unit.filter(|_| kernel.units.len() > 1) {
            Some(unit) => {
                (format!("{name} (unit {})", unit.name), format!("{name}:{{{}}}", unit.name))
            }
            None => (name.clone(), name.clone()),
        };
        let of_args = || {
            let placed = kernel.args.iter().filter(|arg| !arg.banks.is_empty());
            placed.map(|arg| (arg.index, arg.banks.clone())).collect()
        };
        Arc::new(Unit {
            label,
            kernel: name.as_str().into(),
            has_counters: design.profiling_counters != Some(false),
            track: OnceLock::new(),
            autorun: kernel.autorun,
            banks: unit.map_or_else(of_args, |unit| unit.banks.clone()),
            network: networks.of(name, unit.map_or("", |unit| &unit.name)),
            partners: networks.is_guess.then(Mutex::default),
            lane: OnceLock::new(),
            handle: Mutex::new(None),
            driver_name,
            fabric: fabric.clone(),
        })
    };
    let units = |kernel: &KernelInfo| match &kernel.units[..] {
        [] => vec![unit(kernel, None)],
        named => named.iter().map(|info| unit(kernel, Some(info))).collect(),
    };
    design.kernels.iter().map(units).collect()
}

impl Unit {
    /// Sets the arguments that have changed, which uses them up, and enqueues the kernel.
    ///
    /// # Safety
    /// Each setting is of its argument's kind. Each one of memory has its access, in order, which
    /// lives until the event ends.
    pub unsafe fn launch(
        self: &Arc<Self>,
        queue: &Queue,
        (settings, accesses): (&mut [(u32, Setting)], &[Access]),
        size: Option<&WorkSize>,
        waits: &[&Event],
    ) -> Result<Event, CallError> {
        let mut slot = self.handle.lock();
        let handle = match &mut *slot {
            Some(handle) => handle,
            empty => {
                let remembered = settings.iter().map(|_| None).collect();
                empty.insert(Handle {
                    kernel: self.fabric.program.kernel(&self.driver_name)?,
                    remembered,
                })
            }
        };
        let mut accesses = accesses.iter();
        for ((index, setting), remembered) in settings.iter_mut().zip(&mut handle.remembered) {
            let access = setting.allocation().and_then(|_| accesses.next());
            let outcome = match (&*setting, access) {
                (Setting::Value(_) | Setting::Local(_) | Setting::Memory { .. }, _)
                    if remembered.as_ref() == Some(setting) =>
                {
                    continue;
                }
                // SAFETY: by the caller.
                (Setting::Value(bytes), _) => unsafe { handle.kernel.set_value(*index, bytes) },
                (Setting::Local(size), _) => handle.kernel.set_local(*index, *size),
                (_, None) => continue,
                (memory, Some(Access { allocation, part, .. })) => {
                    if self.fabric.quirks.retains_args {
                        allocation.note_retained_by(self);
                    }
                    let offset =
                        if let Setting::Memory { offset, .. } = memory { *offset } else { 0 };
                    let sub_buffer = part.as_ref().and_then(|part| part.sub_buffer.as_ref());
                    handle.kernel.set_memory(
                        *index,
                        sub_buffer.unwrap_or(&allocation.memory),
                        offset,
                    )
                }
            };
            if let Err(error) = outcome {
                // On XRT a handle that has refused a buffer refuses every later one.
                *slot = None;
                return Err(error.noting(format!("for argument {index}")));
            }
            *remembered = Some(std::mem::replace(setting, Setting::Local(0)));
        }
        // SAFETY: by the caller; every argument is set to one of the settings.
        unsafe { queue.launch(&handle.kernel, size, waits) }
    }

    /// Makes the driver let go of memory that is being freed.
    pub fn release(&self, allocation: u64) {
        let is_held = |setting: &Setting| setting.allocation() == Some(allocation);
        self.handle.lock().take_if(|handle| handle.remembered.iter().flatten().any(is_held));
    }
}
