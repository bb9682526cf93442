//! The blocks of shared virtual memory. The checks need their sizes, which pocl does not tell, and
//! hosts for Intel's boards ask for more alignment than pocl gives.

use std::collections::BTreeMap;

use fpgart_dataflow::Region;
use fpgart_opencl::api::{Handle, Raw};
use fpgart_opencl::layer::{Command, Table, list};
use parking_lot::Mutex;

use super::{events, pocl};

/// By their addresses. One that a command frees stays until its memory is given out again.
static SIZES: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
/// For each block that was moved up to be aligned, the one that pocl gave.
static MOVED: Mutex<BTreeMap<Raw, Raw>> = Mutex::new(BTreeMap::new());
/// That of the largest type.
const MOST_ALIGNMENT_IN_POCL: u32 = 128;

pub(super) fn answer(table: Table) -> Table {
    table.clSVMAlloc(allocate).clSVMFree(free).clEnqueueSVMFree(enqueue_free)
}

/// The block that holds an address.
pub(crate) fn shared_allocation(address: u64) -> Option<Region> {
    let sizes = SIZES.lock();
    let (&start, &size) = sizes.range(..=address).next_back()?;
    Some(Region { start, size }).filter(|block| block.holds(address, 0))
}

/// Tells the checks of a block of memory that kernels get by its address.
pub fn note_allocation(start: u64, size: u64) {
    let mut sizes = SIZES.lock();
    while let Some((&freed, _)) = sizes.range(start..start + size).next() {
        sizes.remove(&freed);
    }
    sizes.insert(start, size);
}

/// For a block that is given back.
pub fn forget_allocation(start: u64) {
    SIZES.lock().remove(&start);
}

unsafe extern "system" fn allocate(
    context: Handle,
    flags: u64,
    size: usize,
    alignment: u32,
) -> Handle {
    let is_moved = alignment > MOST_ALIGNMENT_IN_POCL && alignment.is_power_of_two() && size > 0;
    let (slack, alignment) = if is_moved { (alignment as usize, 0) } else { (0, alignment) };
    let mut block =
        unsafe { pocl().clSVMAlloc(context, flags, size.saturating_add(slack), alignment) };
    if block.is_null() {
        return block;
    } else if is_moved {
        let whole = block;
        block = whole.map_addr(|address| address.next_multiple_of(slack));
        MOVED.lock().insert(Raw(block), Raw(whole));
    }
    note_allocation(block.addr() as u64, size as u64);
    block
}

/// The address by which pocl frees a block.
fn give_up(block: Handle) -> Handle {
    MOVED.lock().remove(&Raw(block)).map_or(block, |whole| whole.0)
}

unsafe extern "system" fn free(context: Handle, block: Handle) {
    forget_allocation(block.addr() as u64);
    unsafe { pocl().clSVMFree(context, give_up(block)) }
}

unsafe extern "system" fn enqueue_free(
    queue: Handle,
    block_count: u32,
    blocks: Handle,
    notify: Handle,
    data: Handle,
    count: u32,
    waits: *const Handle,
    event: *mut Handle,
) -> i32 {
    unsafe {
        // A host that gives a function frees the blocks itself.
        let freed = list(blocks.cast::<Handle>(), if notify.is_null() { block_count } else { 0 });
        let mut wholes = Vec::from_iter(freed.iter().copied().map(give_up));
        let blocks = if wholes.is_empty() { blocks } else { wholes.as_mut_ptr().cast() };
        events::follow(
            Command::new("clEnqueueSVMFree", queue, (count, waits), event),
            |_, event| {
                let status = pocl().clEnqueueSVMFree(
                    queue,
                    block_count,
                    blocks,
                    notify,
                    data,
                    count,
                    waits,
                    event,
                );
                Ok((status, None))
            },
        )
    }
}
