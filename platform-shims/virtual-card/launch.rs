//! Turning the registers of a compute unit into a launch on the fallback.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use fpgart_bitstream::{ArgInfo, ArgKind, Description, KernelInfo, Register};
use fpgart_opencl::{CallError, Event, KernelHandle, Program, Queue, WorkSize};
use parking_lot::Mutex;

use super::buffer::Buffer;
use super::memory::{AddressSpace, Pages};
use super::syncs::Use;

/// XRT passes no size for local memory, and allows this much.
const LOCAL_BYTES: usize = 16 << 10;
/// What an argument that was never set can reach with no harm.
const SPARE_BYTES: usize = 256 << 20;

/// XRT starts an NDRange one work-group at a time, with the group's place in the registers. Each
/// is a launch of one group here, whose global offset is the address of a [`Group`].
pub(super) const GROUP_PRELUDE: &str = "\
size_t fpgart_group(uint field, uint axis, size_t beyond) {
    return axis < 3 ? ((global const ulong*)get_global_offset(0))[3 * field + axis] : beyond;
}
size_t fpgart_global_id(uint axis) {
    return fpgart_group(0, axis, 0) + fpgart_group(1, axis, 0) * get_local_size(axis) + get_local_id(axis);
}
size_t fpgart_global_size(uint axis) { return fpgart_group(2, axis, 1) * get_local_size(axis); }
#undef get_global_offset
#define get_global_offset(axis) fpgart_group(0, axis, 0)
#undef get_group_id
#define get_group_id(axis) fpgart_group(1, axis, 0)
#undef get_num_groups
#define get_num_groups(axis) fpgart_group(2, axis, 1)
#undef get_global_id
#define get_global_id(axis) fpgart_global_id(axis)
#undef get_global_size
#define get_global_size(axis) fpgart_global_size(axis)
";

/// The global offset, the group's id, and the number of groups.
type Group = [[u64; 3]; 3];

/// A kernel of the xclbin, and the kernel of the source that computes it.
pub(super) struct Kernel {
    pub info: KernelInfo,
    /// Whether the source's kernel starts by itself.
    pub is_autorun: bool,
    params: Vec<Param>,
    /// Whether the source was built after [`GROUP_PRELUDE`].
    needs_group: bool,
    required_local_size: [usize; 3],
}

struct Param {
    /// Its index in the xclbin, which counts streams that the source may not have as arguments.
    index: u32,
    source: ArgInfo,
    name: String,
    /// Some bytes of the value, and the offset of the register that has them.
    parts: Vec<(Range<usize>, usize)>,
    size: usize,
    /// Whether the source refers to a value that the unit keeps in its registers.
    is_register: bool,
}

enum Value {
    Bytes(Vec<u8>),
    /// What such a reference leads to.
    Register(Pages),
    Local,
    /// With the offset in the buffer.
    Pointer(Arc<Buffer>, usize),
    Unset,
}

/// It holds all that the kernel uses.
pub(super) struct Launch {
    pub kernel: Arc<Kernel>,
    values: Vec<Value>,
    size: Option<WorkSize>,
    _group: Option<Box<Group>>,
}

fn from_host(kernel: &KernelInfo) -> impl Iterator<Item = &ArgInfo> {
    kernel.args.iter().filter(|arg| arg.kind != ArgKind::Stream)
}

/// Vitis keeps what a C++ reference leads to in registers, unless a pragma puts it in memory.
fn is_reference(arg: &ArgInfo) -> bool {
    arg.is_buffer() && arg.type_name.as_ref().is_some_and(|name| name.ends_with('&'))
}

impl Kernel {
    pub fn runs_by_groups(info: &KernelInfo) -> bool {
        info.registers
            .iter()
            .any(|it| it.arg.is_none() && ["group_id", "global_id"].contains(&&*it.name))
    }

    pub fn new(
        info: &KernelInfo,
        design: &Description,
        origin: &str,
        needs_group: bool,
    ) -> Result<Self, String> {
        let source = design
            .kernel(&info.name)
            .ok_or_else(|| format!("{origin} has no kernel {}", info.name))?;
        let agrees = |(ours, theirs): (&ArgInfo, &ArgInfo)| match ours.kind {
            ArgKind::Value => {
                (theirs.kind == ArgKind::Value || is_reference(theirs))
                    && ours.size.zip(theirs.size).is_none_or(|(a, b)| a == b)
            }
            kind => kind == theirs.kind || (ours.is_buffer() && theirs.is_buffer()),
        };
        let pairs = || from_host(info).zip(from_host(source));
        if from_host(info).count() != from_host(source).count() || !pairs().all(agrees) {
            return Err(format!("the xclbin has {info}, but {origin} has {source}"));
        }
        let param = |(arg, source): (&ArgInfo, &ArgInfo)| {
            let size = if arg.is_buffer() {
                size_of::<u64>()
            } else {
                source.size.or(arg.size).unwrap_or(0)
            };
            let part = |register: &Register| {
                let start = (register.offset_in_arg as usize).min(size);
                (
                    start..size.min(start.saturating_add(register.size as usize)),
                    register.offset as usize,
                )
            };
            let registers =
                info.registers.iter().filter(|register| register.arg == Some(arg.index));
            let name = arg.name.as_ref().or(source.name.as_ref()).map_or("?", |name| name);
            Param {
                index: arg.index,
                source: source.clone(),
                name: format!("argument `{name}` of kernel {}", info.name),
                parts: registers.map(part).collect(),
                size,
                is_register: !arg.is_buffer() && source.is_buffer(),
            }
        };
        Ok(Self {
            info: info.clone(),
            is_autorun: source.autorun,
            params: pairs().map(param).collect(),
            needs_group,
            required_local_size: source
                .required_local_size
                .or(info.required_local_size)
                .unwrap_or([1; 3]),
        })
    }

    /// The error says which address leads nowhere.
    pub fn launch(
        self: &Arc<Self>,
        registers: &[u8],
        space: &Mutex<AddressSpace>,
    ) -> Result<Launch, String> {
        let value = |param: &Param| {
            let mut bytes = vec![0; param.size];
            for (range, offset) in &param.parts {
                read(registers, *offset, &mut bytes[range.clone()]);
            }
            if param.is_register {
                let pages = Pages::private(bytes.len().max(1)).map_err(|why| why.to_string())?;
                // SAFETY: the pages are new, and have room for the bytes.
                unsafe { pages.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
                return Ok(Value::Register(pages));
            } else if !param.source.is_buffer() {
                return Ok(if param.source.kind == ArgKind::Local {
                    Value::Local
                } else {
                    Value::Bytes(bytes)
                });
            }
            let address = u64::from_le_bytes(bytes.try_into().unwrap_or_default());
            let found = space.lock().find(address);
            match found {
                Some((buffer, offset)) => Ok(Value::Pointer(buffer, offset)),
                None if address == 0 => Ok(Value::Unset),
                None => Err(format!(
                    "{} has the address {address:#x}, which is in no buffer",
                    param.name
                )),
            }
        };
        let values = self.params.iter().map(value).collect::<Result<_, _>>()?;
        let local = self.vector(registers, "local_size").filter(|size| !size.contains(&0));
        let local = local.map_or(self.required_local_size, |size| size.map(|size| size as usize));
        let group = self.needs_group.then(|| Box::new(self.group(registers, local)));
        let offset =
            group.as_deref().map_or(0, |group| std::ptr::from_ref(group).expose_provenance());
        let least = 3 - local.iter().rev().take(2).take_while(|&&size| size == 1).count() as u32;
        let dimensions =
            self.vector(registers, "work_dim").map_or(least, |it| (it[0] as u32).clamp(least, 3));
        let size = WorkSize { dimensions, global: local, local: Some(local), offset };
        let size = (local != [1; 3] || group.is_some()).then_some(size);
        Ok(Launch { kernel: self.clone(), values, size, _group: group })
    }

    /// The registers that XRT fills in share a name, and come in the order of their axes.
    fn vector(&self, registers: &[u8], name: &str) -> Option<[u64; 3]> {
        let mut axes =
            self.info.registers.iter().filter(|it| it.arg.is_none() && it.name == name).peekable();
        axes.peek()?;
        Some(std::array::from_fn(|_| {
            let mut bytes = [0; 8];
            if let Some(register) = axes.next() {
                read(
                    registers,
                    register.offset as usize,
                    &mut bytes[..8.min(register.size as usize)],
                );
            }
            u64::from_le_bytes(bytes)
        }))
    }

    /// A kernel has only the registers that it needs, so a field may have to be derived.
    fn group(&self, registers: &[u8], local: [usize; 3]) -> Group {
        let vector = |name| self.vector(registers, name);
        let offset = vector("global_offset").unwrap_or_default();
        let in_groups = |items: [u64; 3], from: [u64; 3]| {
            std::array::from_fn(|axis| items[axis].saturating_sub(from[axis]) / local[axis] as u64)
        };
        let id = vector("group_id").or_else(|| Some(in_groups(vector("global_id")?, offset)));
        let count =
            vector("num_groups").or_else(|| Some(in_groups(vector("global_size")?, [0; 3])));
        [offset, id.unwrap_or_default(), count.unwrap_or([1; 3])]
    }
}

/// What lies beyond the registers that were given is 0.
fn read(registers: &[u8], offset: usize, value: &mut [u8]) {
    let given = registers.get(offset..).unwrap_or_default();
    value.iter_mut().zip(given).for_each(|(byte, given)| *byte = *given);
}

impl Launch {
    pub fn uses(&self) -> impl Iterator<Item = Use<'_>> {
        self.kernel.params.iter().zip(&self.values).filter_map(|(param, value)| {
            let Value::Pointer(buffer, offset) = value else { return None };
            Some(Use {
                buffer,
                name: &param.name,
                index: param.index,
                address: buffer.address() + *offset as u64,
                is_const: param.source.read_only,
                // A struct may have padding, which the kernel never writes.
                has_words: param.source.element.is_some_and(|it| it.size() >= 4),
            })
        })
    }

    /// What the kernel has left in its registers, as offsets and bytes. It must not be running.
    pub fn results(&self) -> Vec<(usize, Vec<u8>)> {
        let mut all = Vec::new();
        for (param, value) in self.kernel.params.iter().zip(&self.values) {
            let Value::Register(pages) = value else { continue };
            // SAFETY: the pages were made for this many bytes.
            let bytes = unsafe { std::slice::from_raw_parts(pages.start(), param.size) };
            all.extend(param.parts.iter().map(|(range, at)| (*at, bytes[range.clone()].into())));
        }
        all
    }

    /// Names the first pointer that the host has never set.
    pub fn unset(&self) -> Option<String> {
        let mut values = self.kernel.params.iter().zip(&self.values);
        let (param, _) = values.find(|(_, value)| matches!(value, Value::Unset))?;
        Some(format!("{} was never set", param.name))
    }
}

/// What runs one unit's launches. Each unit has its own, so that units run at the same time.
pub(super) struct Runner {
    handle: KernelHandle,
    queue: Queue,
}

impl Runner {
    pub fn new(program: &Arc<Program>, kernel: &str) -> Result<Self, CallError> {
        Ok(Self { handle: program.kernel(kernel)?, queue: Queue::new(&program.context)? })
    }

    /// # Safety
    /// The launch is of this runner's kernel, and lives until the event ends.
    pub unsafe fn start(&mut self, launch: &Launch) -> Result<Event, CallError> {
        static SPARE: LazyLock<Option<Pages>> = LazyLock::new(|| Pages::private(SPARE_BYTES).ok());
        let pointer = |start: Option<*mut u8>| start.unwrap_or_default().cast();
        for (param, value) in launch.kernel.params.iter().zip(&launch.values) {
            let index = param.source.index;
            // SAFETY: each value is of the kind that the source declares. The fallback runs kernels
            // in this process, and the launch holds its buffers.
            unsafe {
                match value {
                    Value::Bytes(bytes) => self.handle.set_value(index, bytes),
                    Value::Register(pages) => {
                        self.handle.set_host_pointer(index, pages.start().cast())
                    }
                    Value::Local => self.handle.set_local(index, LOCAL_BYTES),
                    Value::Pointer(buffer, offset) => {
                        let start = buffer.on_card().ok().map(|start| start.add(*offset));
                        self.handle.set_host_pointer(index, pointer(start))
                    }
                    Value::Unset => self
                        .handle
                        .set_host_pointer(index, pointer(SPARE.as_ref().map(Pages::start))),
                }
            }?;
        }
        // SAFETY: by the caller.
        unsafe { self.queue.launch(&self.handle, launch.size.as_ref(), &[]) }
    }
}
