//! Making a buffer in one memory of a board, and in one channel of that memory.
//!
//! Left alone, the runtime binds a buffer at its first transfer to the first memory that is large
//! enough, full or not.

use std::sync::{Arc, Weak};

use cl_sys::{CL_INVALID_BUFFER_SIZE, CL_INVALID_VALUE};
use fpgart_bitstream::{Bank, GlobalMemory};
use fpgart_opencl::{CallError, Context, Memory, Program, Status};
use parking_lot::Mutex;

/// `CL_CHANNEL_n_INTELFPGA` is a three-bit number here, counted from 1.
const CHANNEL_SHIFT: u32 = 16;
const CHANNELS: u32 = 7;
const CL_MEM_HETEROGENEOUS_INTELFPGA: u64 = 1 << 19;
const CL_MEM_ALLOC_BUFFER_LOCATION_INTEL: u64 = 0x419e;

/// The loaded designs of boards with several memories, each with its device.
static PROGRAMS: Mutex<Vec<(usize, Weak<Program>)>> = Mutex::new(Vec::new());

/// An old runtime places a buffer only by way of a kernel, so [`allocate`] needs the program.
pub(super) fn remember(program: &Arc<Program>) {
    let (mut programs, device) = (PROGRAMS.lock(), program.context.device.key());
    programs.retain(|(known, _)| *known != device);
    programs.push((device, Arc::downgrade(program)));
}

fn refusal(status: i32, why: String) -> CallError {
    CallError::new("clCreateBuffer", Status(status), vec![why])
}

pub(super) fn allocate(
    context: &Arc<Context>,
    size: usize,
    bank: &Bank,
) -> Result<Memory, CallError> {
    let flags = match bank.channel {
        None => 0,
        Some(channel @ ..CHANNELS) => u64::from(channel + 1) << CHANNEL_SHIFT,
        Some(_) => {
            let why = format!("Intel's runtime can name only a memory's first {CHANNELS} channels");
            return Err(refusal(CL_INVALID_VALUE, why));
        }
    };
    let Some(memory) = &bank.memory else { return context.buffer(size, flags) };
    // The runtime would fail an assertion.
    if size as u64 > memory.room {
        let why = format!("the largest buffer in {} has {} bytes", memory.name, memory.room);
        return Err(refusal(CL_INVALID_BUFFER_SIZE, why));
    }
    let location = [CL_MEM_ALLOC_BUFFER_LOCATION_INTEL, memory.location.into()];
    // Some runtimes have the call but not this property.
    match context.buffer_with_intel_property(size, flags, location) {
        Some(Ok(buffer)) => Ok(buffer),
        _ => by_argument(context, size, flags, memory),
    }
}

/// A buffer that has had no transfer goes to the memory of the argument that it is set as.
/// 17.1 and 18.1 for Arm pay no heed, and copy it there from the default memory at its first launch.
fn by_argument(
    context: &Arc<Context>,
    size: usize,
    flags: u64,
    memory: &GlobalMemory,
) -> Result<Memory, CallError> {
    let is_own = |(device, _): &&(usize, _)| *device == context.device.key();
    let program = PROGRAMS.lock().iter().find(is_own).and_then(|(_, program)| program.upgrade());
    match program.zip(memory.named_by.as_ref()) {
        Some((program, (kernel, index))) => {
            let buffer = context.buffer(size, flags | CL_MEM_HETEROGENEOUS_INTELFPGA)?;
            program.kernel(kernel)?.set_memory(*index, &buffer, 0).map(|()| buffer)
        }
        None if memory.is_default => context.buffer(size, flags),
        None => {
            let why = format!(
                "this runtime reaches {} only through a global argument with that buffer_location, and the design has none",
                memory.name
            );
            Err(refusal(CL_INVALID_VALUE, why))
        }
    }
}
