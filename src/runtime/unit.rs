//! A compute unit: one kernel handle, and one queue once it has been launched.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use fpgart_bitstream::{Description, KernelInfo, UnitInfo};
use fpgart_opencl::{CallError, Event, KernelHandle, Program, Queue};
use parking_lot::Mutex;

use super::Failure;
use super::arg::ValueBytes;
use super::command::Access;
use super::networks::Networks;
use super::repeat::{Call, CheckedArg};
use crate::driver::Quirks;
use crate::trace::Track;

/// A checked argument, ready for the driver.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Setting {
    /// Each launch brings its own bytes.
    Value,
    Local(usize),
    /// The id of an allocation, which this does not keep alive.
    Memory {
        id: u64,
        offset: usize,
    },
    /// A sub-buffer of that allocation. It lasts as long as its command, so the next one sets it anew.
    Part {
        id: u64,
    },
}

impl Setting {
    fn allocation(&self) -> Option<u64> {
        match *self {
            Self::Memory { id, .. } | Self::Part { id } => Some(id),
            Self::Value | Self::Local(_) => None,
        }
    }
}

struct Handle {
    kernel: KernelHandle,
    /// The call whose settings it has.
    call: Option<u64>,
    /// What it was last given for each argument, with the bytes of a value.
    remembered: Vec<(Option<Setting>, ValueBytes)>,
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

impl Call {
    /// Sets the arguments that have changed, and enqueues the kernel. `values` has an entry for
    /// each argument, of which only those of [`Setting::Value`] are read.
    ///
    /// # Safety
    /// Each setting is of its argument's kind. Each one of memory has its access, in order, which
    /// lives until the event ends.
    #[inline]
    pub unsafe fn launch<'v>(
        &self,
        queue: &Queue,
        (values, accesses): (impl Iterator<Item = &'v [u8]>, &[Access]),
        waits: &[&Event],
    ) -> Result<Event, CallError> {
        let mut slot = self.unit.handle.lock();
        let handle = match &mut *slot {
            Some(handle) if handle.call == Some(self.id) => handle,
            other => self.set_all_but_values(other, accesses)?,
        };
        for ((arg, (_, last)), bytes) in self.args.iter().zip(&mut handle.remembered).zip(values) {
            if matches!(arg.setting, Setting::Value) && replace_bytes(last, bytes) {
                // SAFETY: by the caller.
                if let Err(error) = unsafe { handle.kernel.set_value(arg.index, bytes) } {
                    *slot = None;
                    return Err(error.noting(format!("for argument {}", arg.index)));
                }
            }
        }
        // SAFETY: by the caller; every argument is set to one of the settings.
        unsafe { queue.launch(&handle.kernel, self.size.as_ref(), waits) }
    }

    /// After an error the handle is gone, since on XRT one that has refused a buffer refuses
    /// every later one.
    fn set_all_but_values<'h>(
        &self,
        slot: &'h mut Option<Handle>,
        accesses: &[Access],
    ) -> Result<&'h mut Handle, CallError> {
        let unit = &self.unit;
        let mut handle = match slot.take() {
            Some(handle) => handle,
            None => Handle {
                kernel: unit.fabric.program.kernel(&unit.driver_name)?,
                call: None,
                remembered: self.args.iter().map(|_| Default::default()).collect(),
            },
        };
        let mut accesses = accesses.iter();
        for (&CheckedArg { index, setting, .. }, (last, _)) in
            self.args.iter().zip(&mut handle.remembered)
        {
            let access = setting.allocation().and_then(|_| accesses.next());
            let outcome = match (setting, access) {
                (Setting::Local(_) | Setting::Memory { .. }, _) if *last == Some(setting) => {
                    continue;
                }
                (Setting::Local(size), _) => handle.kernel.set_local(index, size),
                (_, None) => continue,
                (memory, Some(Access { allocation, part, .. })) => {
                    if unit.fabric.quirks.retains_args {
                        allocation.note_retained_by(unit);
                    }
                    let offset =
                        if let Setting::Memory { offset, .. } = memory { offset } else { 0 };
                    let sub_buffer = part.as_ref().and_then(|part| part.sub_buffer.as_ref());
                    handle.kernel.set_memory(
                        index,
                        sub_buffer.unwrap_or(&allocation.memory),
                        offset,
                    )
                }
            };
            outcome.map_err(|error| error.noting(format!("for argument {index}")))?;
            *last = Some(setting);
        }
        handle.call = Some(self.id);
        Ok(slot.insert(handle))
    }
}

/// Returns whether they differed. The commonest size is spared the calls of `memcmp` and `memcpy`.
#[inline]
fn replace_bytes(last: &mut ValueBytes, new: &[u8]) -> bool {
    if let (Ok(last), Ok(new)) = (<&mut [u8; 4]>::try_from(&mut **last), <[u8; 4]>::try_from(new)) {
        return std::mem::replace(last, new) != new;
    }
    let differs = **last != *new;
    if differs {
        *last = ValueBytes::from_slice(new);
    }
    differs
}

impl Unit {
    /// Makes the driver let go of memory that is being freed.
    pub fn release(&self, allocation: u64) {
        let is_held = |(setting, _): &(Option<Setting>, _)| {
            setting.is_some_and(|setting| setting.allocation() == Some(allocation))
        };
        self.handle.lock().take_if(|handle| handle.remembered.iter().any(is_held));
    }
}
