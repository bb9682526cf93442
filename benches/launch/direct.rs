//! The peer: a host that calls the driver itself, with no checks.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each is a plain OpenCL call")]

use std::ffi::{c_char, c_void};
use std::path::Path;
use std::ptr::null_mut;
use std::time::Instant;

use anyhow::{Result, ensure};
use cl_sys::*;

type Handle = *mut c_void;
const NULL: Handle = null_mut();
/// As many as fpgart keeps in flight.
const BATCH: usize = 64;

pub struct Driver {
    platform: Handle,
    is_xrt: bool,
}

/// Calls a slot of the dispatch table. The signature is inferred, so each argument needs its exact type.
macro_rules! call {
    (@any $arg:expr) => { _ };
    ($driver:ident[$slot:ident]($($arg:expr),*) -> $result:ty) => {{
        let table = *$driver.platform.cast::<*const unsafe extern "C" fn($(call!(@any $arg)),*) -> $result>();
        (*table.add(Slot::$slot as usize))($($arg),*)
    }};
}

enum Slot {
    GetDeviceIds = 2,
    CreateContext = 4,
    ReleaseContext = 7,
    CreateQueue = 9,
    ReleaseQueue = 11,
    CreateBuffer = 14,
    ReleaseBuffer = 18,
    CreateFromSource = 26,
    CreateFromBinary = 27,
    ReleaseProgram = 29,
    Build = 30,
    CreateKernel = 34,
    ReleaseKernel = 37,
    SetArg = 38,
    ReleaseEvent = 44,
    GetProfilingInfo = 45,
    Flush = 46,
    Finish = 47,
    EnqueueTask = 60,
}

impl Driver {
    pub fn load(library: &Path, is_xrt: bool) -> Result<Self> {
        type List = unsafe extern "C" fn(u32, *mut Handle, Handle) -> i32;
        let mut platform = NULL;
        unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(library)?));
            let lookup = library.get::<unsafe extern "C" fn(*const c_char) -> List>(
                c"clGetExtensionFunctionAddress",
            )?;
            lookup(c"clIcdGetPlatformIDsKHR".as_ptr())(1, &mut platform, NULL);
        }
        Ok(Self { platform, is_xrt })
    }

    /// Seconds for each launch. With `timed`, it reads every launch's device time, as fpgart does.
    pub fn time(&self, design: &[u8], launches: usize, timed: bool) -> Result<f64> {
        unsafe {
            let mut device = NULL;
            call!(self[GetDeviceIds](self.platform, CL_DEVICE_TYPE_ALL, 1_u32, &raw mut device, NULL) -> i32);
            let context =
                call!(self[CreateContext](NULL, 1_u32, &device, NULL, NULL, NULL) -> Handle);
            let (size, start) = (design.len(), design.as_ptr());
            let program = match self.is_xrt {
                true => {
                    call!(self[CreateFromBinary](context, 1_u32, &device, &size, &start, NULL, NULL) -> Handle)
                }
                false => {
                    call!(self[CreateFromSource](context, 1_u32, &start, &size, NULL) -> Handle)
                }
            };
            ensure!(
                call!(self[Build](program, 1_u32, &device, NULL, NULL, NULL) -> i32) == 0,
                "the build failed"
            );
            let kernel = call!(self[CreateKernel](program, c"add".as_ptr(), NULL) -> Handle);
            let properties = if timed { CL_QUEUE_PROFILING_ENABLE } else { 0 };
            let queue = call!(self[CreateQueue](context, device, properties, NULL) -> Handle);
            let buffers = [(); 3].map(|()| call!(self[CreateBuffer](context, CL_MEM_READ_WRITE, 4_usize, NULL, NULL) -> Handle));
            for (index, buffer) in (0_u32..).zip(&buffers) {
                call!(self[SetArg](kernel, index, size_of::<Handle>(), buffer) -> i32);
            }

            self.batch(queue, kernel, timed)?;
            let start = Instant::now();
            (0..launches / BATCH).try_for_each(|_| self.batch(queue, kernel, timed))?;
            let elapsed = start.elapsed();

            call!(self[ReleaseKernel](kernel) -> i32);
            for buffer in buffers {
                call!(self[ReleaseBuffer](buffer) -> i32);
            }
            call!(self[ReleaseProgram](program) -> i32);
            call!(self[ReleaseQueue](queue) -> i32);
            call!(self[ReleaseContext](context) -> i32);
            Ok(elapsed.as_secs_f64() / launches as f64)
        }
    }

    unsafe fn batch(&self, queue: Handle, kernel: Handle, timed: bool) -> Result<()> {
        let mut events = [NULL; BATCH];
        unsafe {
            for (n, event) in (0_i32..).zip(&mut events) {
                call!(self[SetArg](kernel, 3_u32, 4_usize, &n) -> i32);
                let event = if timed { &raw mut *event } else { null_mut() };
                ensure!(
                    call!(self[EnqueueTask](queue, kernel, 0_u32, NULL, event) -> i32) == 0,
                    "a launch failed"
                );
                if timed && !self.is_xrt {
                    call!(self[Flush](queue) -> i32);
                }
            }
            call!(self[Finish](queue) -> i32);
            for event in events.into_iter().filter(|_| timed) {
                for what in [CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END] {
                    call!(self[GetProfilingInfo](event, what, 8_usize, &mut 0_u64, NULL) -> i32);
                }
                call!(self[ReleaseEvent](event) -> i32);
            }
        }
        Ok(())
    }
}
