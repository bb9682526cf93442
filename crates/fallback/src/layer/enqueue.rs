//! The calls that launch a kernel, and who runs it: pocl, or the engine.

use std::ptr::null_mut;

use cl_sys::*;
use fpgart_dataflow::{LARGEST_GROUP, Range};
use fpgart_frontend::checks::Launched;
use fpgart_opencl::api::Handle;
use fpgart_opencl::layer::{Command, Table, list};

use super::kernels::{Axis, KernelRecord, Setting, dataflow_kernel};
use super::launch::launch;
use super::{events, pocl};

/// pocl refuses a larger group.
const LARGEST_GROUP_IN_POCL: usize = 4096;

pub(super) fn answer(table: Table) -> Table {
    table.clEnqueueNDRangeKernel(ndrange).clEnqueueTask(task)
}

unsafe extern "system" fn task(
    queue: Handle,
    kernel: Handle,
    count: u32,
    waits: *const Handle,
    event: *mut Handle,
) -> i32 {
    unsafe {
        let command = Command::new("clEnqueueTask", queue, (count, waits), event);
        if (count == 0) != waits.is_null() {
            return CL_INVALID_EVENT_WAIT_LIST;
        }
        let sizes = Sizes { offset: &[], global: &[1], local: &[] };
        enqueue(command, kernel, sizes, |event| {
            pocl().clEnqueueTask(queue, kernel, count, waits, event)
        })
    }
}

unsafe extern "system" fn ndrange(
    queue: Handle,
    kernel: Handle,
    dimensions: u32,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    count: u32,
    waits: *const Handle,
    event: *mut Handle,
) -> i32 {
    unsafe {
        let command = Command::new("clEnqueueNDRangeKernel", queue, (count, waits), event);
        if (count == 0) != waits.is_null() {
            return CL_INVALID_EVENT_WAIT_LIST;
        } else if !(1..=3).contains(&dimensions) {
            return CL_INVALID_WORK_DIMENSION;
        }
        // With no local size, the boards' runtimes take the one that the kernel requires. pocl refuses.
        let required = if local.is_null() { required_size(kernel) } else { None };
        let local = required.as_ref().map_or(local, |sizes| sizes.as_ptr());
        let [offsets, globals, locals] =
            [offset, global, local].map(|sizes| list(sizes, dimensions));
        enqueue(
            command,
            kernel,
            Sizes { offset: offsets, global: globals, local: locals },
            |event| {
                pocl().clEnqueueNDRangeKernel(
                    queue, kernel, dimensions, offset, global, local, count, waits, event,
                )
            },
        )
    }
}

/// Each is empty if the host gives none.
#[derive(Clone, Copy)]
struct Sizes<'a> {
    offset: &'a [usize],
    global: &'a [usize],
    local: &'a [usize],
}

impl Sizes<'_> {
    fn axis(self, axis: usize) -> Axis {
        let of = |sizes: &[usize]| sizes.get(axis).map(|&size| size as u64);
        (of(self.offset).unwrap_or(0), of(self.global).unwrap_or(1), of(self.local))
    }
}

struct Given<'a>(&'a [Option<Setting>], Sizes<'a>);

impl Launched for Given<'_> {
    fn value(&self, index: usize) -> Option<&[u8]> {
        let Some(Setting::Value(bytes)) = self.0.get(index)? else { return None };
        Some(bytes)
    }

    fn buffer_size(&self, index: usize) -> Option<u64> {
        let Some(Setting::Memory(_, size)) = self.0.get(index)? else { return None };
        Some(*size as u64)
    }

    fn axis(&self, axis: usize) -> Axis {
        self.1.axis(axis)
    }
}

/// Whether this launch can do without the checks that its kernel's proof is about.
fn is_proved(kernel: &KernelRecord, sizes: Sizes<'_>) -> bool {
    let Some(proof) = kernel.facts().and_then(|facts| facts.proof.as_ref()) else { return false };
    let (mut settings, axes) = (kernel.settings.lock(), [0, 1, 2].map(|axis| sizes.axis(axis)));
    match settings.verdict {
        Some((last, holds)) if last == axes => holds,
        _ => {
            let holds = proof.holds_for(&Given(&settings.all, sizes));
            settings.verdict = Some((axes, holds));
            holds
        }
    }
}

/// A launch without the groups at both ends of one axis.
struct Inner<'a> {
    given: Given<'a>,
    range: &'a Range,
    axis: usize,
    margin: u64,
}

impl Launched for Inner<'_> {
    fn value(&self, index: usize) -> Option<&[u8]> {
        self.given.value(index)
    }

    fn buffer_size(&self, index: usize) -> Option<u64> {
        self.given.buffer_size(index)
    }

    fn axis(&self, axis: usize) -> (u64, u64, Option<u64>) {
        let Range { offset, groups, local, .. } = self.range;
        (offset[axis], groups[axis] * local[axis], Some(local[axis]))
    }

    fn margin(&self, axis: usize) -> u64 {
        if axis == self.axis { self.margin } else { 0 }
    }
}

/// The groups for which a proof holds that fails for the whole launch. That of a stencil does so
/// only because of the first and the last rows, whose guards the ranges cannot follow.
fn inner_groups(kernel: &KernelRecord, range: &Range) -> (u64, u64) {
    /// In a smaller launch the checks take less time than the search.
    const LEAST_ITEMS: u64 = 1 << 14;
    let search = || {
        let (proof, settings) = (kernel.facts()?.proof.as_ref()?, kernel.settings.lock());
        let axis = range.groups.iter().rposition(|&groups| groups > 1)?;
        let margins = std::iter::successors(Some(1), |margin| Some(8 * margin));
        let given = || Given(&settings.all, Sizes { offset: &[], global: &[], local: &[] });
        let margin = margins
            .take_while(|&margin| margin <= range.groups[axis] / 4)
            .find(|&margin| proof.holds_for(&Inner { given: given(), range, axis, margin }))?;
        let left_out = margin * (range.group_count() / range.groups[axis]);
        Some((left_out, range.group_count() - left_out))
    };
    let items = range.group_count().saturating_mul(range.local.iter().product());
    (items >= LEAST_ITEMS).then(search).flatten().unwrap_or_default()
}

unsafe fn enqueue(
    command: Command<'_>,
    kernel: Handle,
    sizes: Sizes<'_>,
    in_pocl: impl FnOnce(*mut Handle) -> i32,
) -> i32 {
    // A range with no work-item runs no code, so even an empty kernel will do for it.
    let record = dataflow_kernel(kernel).filter(|_| !sizes.global.contains(&0));
    let is_proved = record.as_ref().is_some_and(|record| is_proved(record, sizes));
    let items = sizes.local.iter().fold(1, |items: usize, &size| items.saturating_mul(size));
    let suits_pocl = |record: &KernelRecord| {
        is_proved
            && items <= LARGEST_GROUP_IN_POCL
            && record.facts().is_some_and(|it| it.is_in_pocl)
    };
    let record = record.filter(|record| !suits_pocl(record));
    let Some(record) = record else {
        return unsafe { events::follow(command, |_, event| Ok((in_pocl(event), None))) };
    };
    events::start_tracking();
    unsafe {
        events::follow(command, |earlier, event| {
            let mut range = range(kernel, &record, sizes)?;
            range.proved = if is_proved { (0, u64::MAX) } else { inner_groups(&record, &range) };
            launch(Command { event, ..command }, earlier, &record, range)
        })
    }
}

unsafe fn required_size(kernel: Handle) -> Option<[usize; 3]> {
    unsafe { pocl().required_local_size(kernel, null_mut()) }.ok()?
}

unsafe fn range(
    kernel: Handle,
    record: &KernelRecord,
    Sizes { offset, global, local }: Sizes<'_>,
) -> Result<Range, i32> {
    let padded = |sizes: &[usize], rest: u64| {
        std::array::from_fn::<_, 3, _>(|axis| sizes.get(axis).map_or(rest, |&size| size as u64))
    };
    if global.is_empty() {
        return Err(CL_INVALID_GLOBAL_WORK_SIZE);
    }
    let required = unsafe { required_size(kernel) }.map(|sizes| padded(&sizes, 1));
    let (dimensions, global) = (global.len() as u64, padded(global, 1));
    // Intel's runtime also takes the largest groups that it can. Large arrays need the room more.
    let largest = || {
        let per_item =
            record.dataflow().and_then(|(design, it)| design.layout.kernels[it].item_bytes);
        let mut room = if per_item > Some(4096) { 16 } else { 256 };
        global.map(|size| {
            let fitting =
                (1..=size.min(room)).rev().find(|local| size.is_multiple_of(*local)).unwrap_or(1);
            room = if fitting == size { room / fitting } else { 1 };
            fitting
        })
    };
    let local = if local.is_empty() { required.unwrap_or_else(largest) } else { padded(local, 1) };
    let divides = global.iter().zip(local).all(|(global, local)| global.is_multiple_of(local));
    let items = local.iter().fold(1_u64, |items, &size| items.saturating_mul(size));
    if !divides || items > LARGEST_GROUP || required.is_some_and(|required| required != local) {
        return Err(CL_INVALID_WORK_GROUP_SIZE);
    }
    Ok(Range {
        dimensions,
        local,
        groups: std::array::from_fn(|axis| global[axis] / local[axis]),
        offset: padded(offset, 0),
        proved: (0, 0),
    })
}
