//! The sizes of the blocks of shared virtual memory, which the checks need and pocl does not tell.

use std::collections::BTreeMap;

use fpgart_dataflow::Region;
use fpgart_opencl::api::Handle;
use fpgart_opencl::layer::Table;
use parking_lot::Mutex;

use super::pocl;

/// By their addresses. One that a command frees stays until its memory is given out again.
static SIZES: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

pub(super) fn answer(table: Table) -> Table {
    table.clSVMAlloc(allocate).clSVMFree(free)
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
    let block = unsafe { pocl().clSVMAlloc(context, flags, size, alignment) };
    if !block.is_null() {
        note_allocation(block.addr() as u64, size as u64);
    }
    block
}

unsafe extern "system" fn free(context: Handle, block: Handle) {
    forget_allocation(block.addr() as u64);
    unsafe { pocl().clSVMFree(context, block) }
}
