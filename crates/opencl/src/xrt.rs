//! XRT's calls beyond OpenCL: a unit's registers, a buffer's address, and how a command ended.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use libloading::Library;

use super::api::{Handle, Raw};
use super::{CallError, DeviceId, Memory, load_library};

const CL_DEVICE_HANDLE: u32 = 0x1121;
const ERT_CMD_STATE_COMPLETED: c_int = 4;

/// The first of these symbols that the library has.
///
/// # Safety
/// `F` is the type of each.
unsafe fn function<F: Copy>(library: &Library, names: &[&CStr]) -> Result<F, String> {
    // SAFETY: by the caller.
    let found = names.iter().find_map(|name| unsafe { library.get::<F>(*name) }.ok());
    found.map(|symbol| *symbol).ok_or_else(|| format!("this XRT has no {:?}", names[0]))
}

type Close = unsafe extern "C" fn(Handle, *const [u8; 16], u32) -> c_int;

/// A compute unit that is reserved for this process, until this is dropped.
pub struct UnitRegisters {
    device: Raw,
    design: [u8; 16],
    index: u32,
    read: unsafe extern "C" fn(Handle, u32, u32, *mut u32) -> c_int,
    write: unsafe extern "C" fn(Handle, u32, u32, u32) -> c_int,
    close: Close,
}

fn checked(status: c_int) -> io::Result<u32> {
    status.try_into().map_err(|_| io::Error::from_raw_os_error(status.saturating_neg()))
}

impl UnitRegisters {
    /// A context must be open on the device for as long as the result lives.
    ///
    /// XRT 2.25 exports three of these C calls only as the methods behind them, whose first
    /// argument is the same handle. There a refusal to open is a C++ exception, which would end the
    /// process, so `is_free` is asked about the unit's index first.
    pub fn open(
        device: DeviceId,
        back_end: &str,
        (design, name): ([u8; 16], &str),
        is_free: impl FnOnce(u32) -> bool,
    ) -> Result<Self, String> {
        type Index = unsafe extern "C" fn(Handle, *const c_char) -> c_int;
        type Open = unsafe extern "C" fn(Handle, *const [u8; 16], u32, bool) -> c_int;
        // XRT has loaded it already, so its name alone finds it.
        let library = load_library(Path::new(back_end))?;
        let handle = device.value::<usize>(CL_DEVICE_HANDLE).ok_or("XRT gives no device handle")?;
        let (handle, name) = (handle as Handle, CString::new(name).unwrap_or_default());
        // SAFETY: xrt.h and xrt-next.h give the signatures, and the handle is of an open device.
        unsafe {
            let index: Index =
                function(library, &[c"xclIPName2Index", c"_ZN4xocl4shim15xclIPName2IndexEPKc"])?;
            let open: Open =
                function(library, &[c"xclOpenContext", c"_ZNK4xocl4shim14xclOpenContextEPKhjb"])?;
            let close =
                function(library, &[c"xclCloseContext", c"_ZN4xocl4shim15xclCloseContextEPKhj"])?;
            let (read, write) =
                (function(library, &[c"xclRegRead"])?, function(library, &[c"xclRegWrite"])?);
            let index = checked(index(handle, name.as_ptr()))
                .map_err(|cause| format!("the kernel driver does not list it: {cause}"))?;
            if !is_free(index) {
                return Err("it is in use, by this process or another".into());
            }
            checked(open(handle, &design, index, false))
                .map_err(|cause| format!("XRT cannot reserve it: {cause}"))?;
            Ok(Self { device: Raw(handle), design, index, read, write, close })
        }
    }

    pub fn read(&self, offset: u32) -> io::Result<u32> {
        let mut value = 0;
        // SAFETY: the unit is reserved, and XRT checks the offset.
        checked(unsafe { (self.read)(self.device.0, self.index, offset, &mut value) })?;
        Ok(value)
    }

    pub fn write(&self, offset: u32, value: u32) -> io::Result<()> {
        // SAFETY: as above.
        checked(unsafe { (self.write)(self.device.0, self.index, offset, value) }).map(drop)
    }
}

impl Drop for UnitRegisters {
    fn drop(&mut self) {
        // SAFETY: it was opened with the same three.
        unsafe { (self.close)(self.device.0, &self.design, self.index) };
    }
}

impl Memory {
    /// Its address on the card. `None` if the driver has no call that tells.
    pub fn device_address(&self) -> Option<Result<u64, CallError>> {
        type Ask = unsafe extern "C" fn(Handle, Handle, usize, *mut usize) -> c_int;
        let (device, mut address) = (self.context.device, 0);
        let ask = device.platform.extension(c"xclGetMemObjDeviceAddress");
        // SAFETY: cl_ext_xilinx.h gives the signature; a live buffer, and room as stated.
        let status = unsafe {
            let ask = std::mem::transmute::<Handle, Option<Ask>>(ask)?;
            ask(self.raw.0, device.raw.0, size_of_val(&address), &mut address)
        };
        Some(self.context.check("xclGetMemObjDeviceAddress", status).map(|()| address as u64))
    }
}

/// `xrt::run::state`.
type RunState = unsafe extern "C" fn(*const c_void) -> c_int;

static FAILED_COMMANDS: AtomicUsize = AtomicUsize::new(0);

/// How many commands have ended in an error, an abort or a timeout.
pub fn failed_commands() -> usize {
    FAILED_COMMANDS.load(Ordering::Acquire)
}

/// libstdc++'s `std::function`, for a target that is one plain pointer.
#[repr(C)]
struct StdFunction {
    target: RunState,
    rest_of_target: usize,
    manager: Option<unsafe extern "C" fn(*mut usize, *const usize, c_int) -> bool>,
    invoker: unsafe extern "C" fn(*const RunState, *const c_void, *const c_void),
}

/// Has [`failed_commands`] count from now on. It must precede the process's first launch.
///
/// XRT's OpenCL completes a launch's event however its commands have ended. The one way to learn
/// the truth is the callback that XRT offers to its own debugger, which runs just before that.
pub fn watch_commands(library: &Path) {
    const ADD_CALLBACK: &CStr =
        c"_ZN4xocl25add_command_done_callbackESt8functionIFvPKNS_17execution_contextERKN3xrt3runEEE";
    const CLONE: c_int = 2;

    unsafe extern "C" fn manage(to: *mut usize, from: *const usize, what: c_int) -> bool {
        // SAFETY: libstdc++ passes two targets, or for a question about the type a place for its answer.
        unsafe { *to = if what == CLONE { *from } else { 0 } };
        false
    }

    unsafe extern "C" fn done(
        state_of: *const RunState,
        _launch: *const c_void,
        run: *const c_void,
    ) {
        // SAFETY: the target is that of the function below, and XRT passes a live `xrt::run`.
        let state = unsafe { (*state_of)(run) };
        if state > ERT_CMD_STATE_COMPLETED {
            FAILED_COMMANDS.fetch_add(1, Ordering::Release);
            log::warn!(
                "a compute unit's command has failed (ERT state {state}), which XRT's OpenCL reports as complete"
            );
        }
    }

    static WATCHING: OnceLock<Result<(), String>> = OnceLock::new();
    WATCHING.get_or_init(|| {
        // SAFETY: both symbols spell their signatures out. C++ passes a `std::function` by address.
        let watching = load_library(library).and_then(|library| unsafe {
            let add: unsafe extern "C" fn(*mut StdFunction) = function(library, &[ADD_CALLBACK])?;
            let state_of = function(library, &[c"_ZNK3xrt3run5stateEv"])?;
            add(&mut StdFunction {
                target: state_of,
                rest_of_target: 0,
                manager: Some(manage),
                invoker: done,
            });
            Ok(())
        });
        watching.inspect_err(|why| {
            log::warn!("a launch that the card aborts will pass for complete: {why}")
        })
    });
}
