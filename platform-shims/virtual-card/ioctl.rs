//! The ioctls of `xocl_ioctl.h` and `drm.h`, whose structs keep their names here.

use std::ffi::{CStr, c_int, c_void};
use std::slice;

use fpgart_bitstream::xclbin::LENGTH_OFFSET;
use nix::errno::Errno;

use super::Answer;
use super::driver::Card;
use super::transfer::Direction;

const DRM_COMMAND_BASE: u32 = 0x40;
const DRM_VERSION: u32 = 0;
const DRM_GEM_CLOSE: u32 = 9;
const DRM_PRIME_HANDLE_TO_FD: u32 = 0x2d;
const DRM_PRIME_FD_TO_HANDLE: u32 = 0x2e;
const XOCL_CTX_OP_ALLOC_CTX: u32 = 0;
const XOCL_CTX_OP_FREE_CTX: u32 = 1;
const XOCL_CTX_EXCLUSIVE: u32 = 1;

#[repr(C)]
struct CreateBo {
    size: u64,
    handle: u32,
    flags: u32,
}

#[repr(C)]
struct UserptrBo {
    addr: u64,
    size: u64,
    handle: u32,
    flags: u32,
}

#[repr(C)]
struct MapBo {
    handle: u32,
    pad: u32,
    offset: u64,
}

#[repr(C)]
struct SyncBo {
    handle: u32,
    flags: u32,
    size: u64,
    offset: u64,
    dir: u32,
}

#[repr(C)]
struct InfoBo {
    handle: u32,
    flags: u32,
    size: u64,
    paddr: u64,
}

/// For both `PWRITE_BO` and `PREAD_BO`.
#[repr(C)]
struct AccessBo {
    handle: u32,
    pad: u32,
    offset: u64,
    size: u64,
    data_ptr: u64,
}

#[repr(C)]
struct CopyBo {
    dst_handle: u32,
    src_handle: u32,
    size: u64,
    dst_offset: u64,
    src_offset: u64,
}

#[repr(C)]
struct Axlf {
    xclbin: *const u8,
    ksize: c_int,
    kernels: *const u8,
    kds_cfg: [u32; 2],
    flags: u32,
}

#[repr(C)]
struct Ctx {
    op: u32,
    xclbin_id: [u8; 16],
    cu_index: u32,
    flags: u32,
}

#[repr(C)]
struct CreateHwCtx {
    axlf_ptr: *const Axlf,
    qos: u32,
    hw_context: u32,
}

#[repr(C)]
struct OpenCuCtx {
    hw_context: u32,
    cu_name: [u8; 64],
    flags: u32,
    cu_index: u32,
}

#[repr(C)]
struct CloseCuCtx {
    hw_context: u32,
    cu_index: u32,
}

#[repr(C)]
struct Execbuf {
    ctx_id: u32,
    exec_bo_handle: u32,
    deps: [u32; 8],
}

#[repr(C)]
struct PrimeHandle {
    handle: u32,
    flags: u32,
    fd: c_int,
}

/// XRT's pointer to what it is asking about.
struct Argument(*mut c_void);

impl Argument {
    /// # Safety
    /// The request takes a `T`.
    unsafe fn get<'a, T>(&self) -> Answer<&'a mut T> {
        // SAFETY: by the caller.
        unsafe { self.0.cast::<T>().as_mut() }.ok_or(Errno::EFAULT)
    }
}

/// # Safety
/// `axlf` leads to an xclbin that is as long as it says, as XRT has already taken it to be.
unsafe fn xclbin(axlf: &Axlf) -> &[u8] {
    // SAFETY: by the caller.
    unsafe {
        let length = axlf.xclbin.add(LENGTH_OFFSET).cast::<u64>().read_unaligned();
        slice::from_raw_parts(axlf.xclbin, length as usize)
    }
}

/// `client` is the descriptor.
///
/// XRT 2.15 put five calls into the middle of the list, and so renumbered those after `CTX`. Where
/// a number has had two meanings, the size that the request carries tells them apart.
///
/// # Safety
/// `argument` is what the driver's header gives for `request`, with live pointers in it.
pub(super) unsafe fn answer(
    card: &'static Card,
    client: c_int,
    request: u32,
    argument: *mut c_void,
) -> Answer<c_int> {
    const AXLF: usize = size_of::<Axlf>();
    const COPY_BO: usize = size_of::<CopyBo>();
    const EXECBUF: usize = size_of::<Execbuf>();
    const CREATE_HW_CTX: usize = size_of::<CreateHwCtx>();
    const OPEN_CU_CTX: usize = size_of::<OpenCuCtx>();
    const CLOSE_CU_CTX: usize = size_of::<CloseCuCtx>();
    const DESTROY_HW_CTX: usize = size_of::<u32>();
    let (number, size, argument) =
        (request & 0xff, (request >> 16 & 0x3fff) as usize, Argument(argument));
    // SAFETY: by the caller.
    unsafe {
        match (number.checked_sub(DRM_COMMAND_BASE), size) {
            (None, _) if number == DRM_VERSION => {}
            (None, _) if number == DRM_GEM_CLOSE => card.free(client, *argument.get()?)?,
            (None, _) if number == DRM_PRIME_HANDLE_TO_FD => {
                let prime: &mut PrimeHandle = argument.get()?;
                prime.fd = card.buffer(client, prime.handle)?.export()?;
            }
            (None, _) if number == DRM_PRIME_FD_TO_HANDLE => {
                let prime: &mut PrimeHandle = argument.get()?;
                prime.handle = card.import(client, prime.fd)?;
            }
            (Some(0), _) => {
                let new: &mut CreateBo = argument.get()?;
                new.handle = card.allocate(client, new.size, new.flags, None)?;
            }
            (Some(1), _) => {
                let new: &mut UserptrBo = argument.get()?;
                new.handle = card.allocate(client, new.size, new.flags, Some(new.addr as usize))?;
            }
            (Some(2), _) => {
                let map: &mut MapBo = argument.get()?;
                map.offset = Card::map_offset(map.handle);
            }
            (Some(3), _) => {
                let SyncBo { handle, size, offset, dir, .. } = *argument.get::<SyncBo>()?;
                let direction = if dir == 0 { Direction::ToCard } else { Direction::ToHost };
                card.sync(&*card.buffer(client, handle)?, direction, offset, size)?;
            }
            (Some(4), _) => {
                let info: &mut InfoBo = argument.get()?;
                let buffer = card.buffer(client, info.handle)?;
                (info.flags, info.size, info.paddr) =
                    (buffer.flags, buffer.size as u64, buffer.address());
            }
            (Some(number @ (5 | 6)), _) => {
                let AccessBo { handle, offset, size, data_ptr, .. } =
                    *argument.get::<AccessBo>()?;
                let buffer = card.buffer(client, handle)?;
                let (own, given) = (buffer.host_bytes(offset, size)?, data_ptr as usize as *mut u8);
                let (to, from) = if number == 5 { (own, given) } else { (given, own) };
                to.copy_from(from, size as usize);
            }
            (Some(8), _) => match argument.get::<Ctx>()? {
                &mut Ctx { op: XOCL_CTX_OP_ALLOC_CTX, xclbin_id, cu_index, flags } => {
                    card.open_context(
                        client,
                        Some(xclbin_id),
                        cu_index,
                        flags & XOCL_CTX_EXCLUSIVE != 0,
                    )?;
                }
                Ctx { op: XOCL_CTX_OP_FREE_CTX, cu_index, .. } => {
                    card.close_context(client, *cu_index)?
                }
                Ctx { cu_index, .. } => return card.open_interrupt(*cu_index),
            },
            (Some(9), CREATE_HW_CTX) => {
                let context: &mut CreateHwCtx = argument.get()?;
                card.load(xclbin(&*context.axlf_ptr))?;
                card.open_context(client, None, Card::WHOLE_DESIGN, false)?;
                context.hw_context = 0;
            }
            (Some(10), DESTROY_HW_CTX) => card.close_context(client, Card::WHOLE_DESIGN)?,
            (Some(11), OPEN_CU_CTX) => {
                let open: &mut OpenCuCtx = argument.get()?;
                let name = CStr::from_bytes_until_nul(&open.cu_name).or(Err(Errno::EINVAL))?;
                open.cu_index = card.unit_index(&name.to_string_lossy())?;
                card.open_context(
                    client,
                    None,
                    open.cu_index,
                    open.flags & XOCL_CTX_EXCLUSIVE != 0,
                )?;
            }
            (Some(12), CLOSE_CU_CTX) => {
                card.close_context(client, argument.get::<CloseCuCtx>()?.cu_index)?
            }
            (Some(13 | 17 | 18), EXECBUF) => {
                card.execute(client, argument.get::<Execbuf>()?.exec_bo_handle)?
            }
            (Some(15 | 20), AXLF) => card.load(xclbin(argument.get()?))?,
            (Some(20 | 25), COPY_BO) => {
                let copy: &CopyBo = argument.get()?;
                let (to, from) =
                    (card.buffer(client, copy.dst_handle)?, card.buffer(client, copy.src_handle)?);
                card.copy((&to, copy.dst_offset), (&from, copy.src_offset), copy.size)?;
            }
            _ => {
                log::warn!("the virtual card lacks the ioctl {number:#x}, of {size} bytes");
                return Err(Errno::ENOTTY);
            }
        }
    }
    Ok(0)
}
