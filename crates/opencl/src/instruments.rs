//! Calls for the vendors' profilers and sensors.

use std::ffi::{CStr, CString, c_char, c_int};
use std::{mem, ptr};

use cl_sys::{CL_FALSE, CL_INVALID_EVENT, CL_TRUE, cl_bool, cl_int};

use super::api::Handle;
use super::{CallError, Context, DeviceId, Event, Program};

type DumpDevice = unsafe extern "system" fn(
    Handle,
    Handle,
    cl_bool,
    cl_bool,
    cl_bool,
    usize,
    Handle,
    *mut usize,
    *mut cl_int,
) -> cl_int;
type DumpEvent = unsafe extern "system" fn(Handle) -> cl_int;
type BoardLookup = unsafe extern "system" fn(*const c_char, Handle) -> Handle;
type CardInfoCall = unsafe extern "C" fn(*const c_char, c_int, usize, Handle, *mut usize) -> c_int;

impl DeviceId {
    /// Tells it from every other device of this process.
    pub fn key(self) -> usize {
        self.raw.0.addr()
    }

    /// One of Intel's extension functions, under today's name or Altera's; null if there is none.
    fn intel_extension(self, stem: &str) -> Handle {
        let names = ["IntelFPGA", "Altera"].map(|maker| CString::new(format!("{stem}{maker}")));
        let mut addresses = names.iter().flatten().map(|name| self.platform.extension(name));
        addresses.find(|address| !address.is_null()).unwrap_or(ptr::null_mut())
    }
}

/// Intel's calls that add rows to `profile.mon`. Neither hands counters to the host.
#[derive(Clone, Copy)]
pub struct Profiler {
    dump_device: Option<DumpDevice>,
    dump_event: Option<DumpEvent>,
}

impl Profiler {
    /// `None` if the driver has neither call.
    pub fn of(device: DeviceId) -> Option<Self> {
        let [for_device, for_event] =
            ["clGetProfileDataDevice", "clGetProfileInfo"].map(|stem| device.intel_extension(stem));
        // SAFETY: cl_ext_intelfpga.h gives both signatures, and null becomes `None`.
        (!for_device.is_null() || !for_event.is_null()).then(|| unsafe {
            Self {
                dump_device: mem::transmute::<Handle, Option<DumpDevice>>(for_device),
                dump_event: mem::transmute::<Handle, Option<DumpEvent>>(for_event),
            }
        })
    }

    /// Runtimes from before autorun kernels had counters lack the call, and have nothing to dump.
    pub fn dump_autorun(self, program: &Program) -> Result<(), CallError> {
        let Some(dump) = self.dump_device else { return Ok(()) };
        let (context, mut size, mut ignored) = (&program.context, 0, 0);
        let (device, no_value) = (context.device.raw.0, ptr::null_mut());
        // SAFETY: a live program and its device, and no room offered for a value.
        let status = unsafe {
            let program = program.raw.0;
            dump(device, program, CL_TRUE, CL_TRUE, CL_FALSE, 0, no_value, &mut size, &mut ignored)
        };
        context.check("clGetProfileDataDeviceIntelFPGA", status)
    }

    /// Does nothing unless the event's kernel is running.
    pub fn dump_running(self, context: &Context, event: &Event) -> Result<(), CallError> {
        // SAFETY: a live event.
        match self.dump_event.map(|dump| unsafe { dump(event.raw.0) }) {
            None | Some(CL_INVALID_EVENT) => Ok(()),
            Some(status) => context.check("clGetProfileInfoIntelFPGA", status),
        }
    }
}

/// `aocl_mmd_card_info`, in the board library that the runtime has loaded.
#[derive(Clone, Copy)]
pub struct CardInfo(CardInfoCall);

impl CardInfo {
    /// A context must be open on the device. Where there is no such call, the runtime prints a line.
    pub fn of(device: DeviceId) -> Option<Self> {
        let lookup = device.intel_extension("clGetBoardExtensionFunctionAddress");
        // SAFETY: cl_ext_intelfpga.h and the board makers' aocl_mmd.h give the signatures.
        unsafe {
            let lookup = mem::transmute::<Handle, Option<BoardLookup>>(lookup)?;
            let address = lookup(c"aocl_mmd_card_info".as_ptr(), device.raw.0);
            mem::transmute::<Handle, Option<CardInfoCall>>(address).map(Self)
        }
    }

    /// The four bytes of the answer, or the call's status.
    pub fn ask(self, card: &CStr, id: c_int) -> Result<u32, c_int> {
        let (mut value, mut size) = (0_u32, 0);
        // SAFETY: a C string, and room as stated.
        let status = unsafe { self.0(card.as_ptr(), id, 4, (&raw mut value).cast(), &mut size) };
        if status < 0 { Err(status) } else { Ok(value) }
    }
}
