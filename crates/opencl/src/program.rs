//! Programs and their kernel handles.

use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;
use cl_sys::*;

use super::api::{Handle, Info, Query, Raw, info};
use super::{CallError, Context, Memory, Queue};

const PROGRAMMING_CALL: &CStr = c"clCreateProgramWithBinaryAndProgramDeviceIntelFPGA";

type CreateWithBinary = unsafe extern "system" fn(
    Handle,
    u32,
    *const Handle,
    *const usize,
    *const *const u8,
    *mut cl_int,
    *mut cl_int,
) -> Handle;

#[derive(Debug)]
pub struct Program {
    pub context: Arc<Context>,
    pub raw: Raw,
    /// Whether its next launch may program an Intel board.
    programs_at_launch: AtomicBool,
}

/// A NUL would end the text for the driver in any case.
fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

impl Program {
    /// It takes over one reference to `raw`.
    fn new(context: &Arc<Context>, raw: Raw) -> Self {
        Self { context: context.clone(), raw, programs_at_launch: false.into() }
    }

    /// Has its first launch made on the [board thread](super::board_thread).
    pub fn programming_at_launch(self) -> Self {
        self.programs_at_launch.store(true, Ordering::Relaxed);
        self
    }

    /// A further reference, for a host to release.
    pub fn retained(&self) -> Handle {
        // SAFETY: a live program.
        unsafe { self.context.api().clRetainProgram(self.raw.0) };
        self.raw.0
    }

    pub fn from_source(context: &Arc<Context>, text: &str) -> Result<Self, CallError> {
        // SAFETY: one text, with its length.
        let raw = context.create("clCreateProgramWithSource", |status| unsafe {
            context.api().clCreateProgramWithSource(
                context.raw.0,
                1,
                &text.as_ptr(),
                &text.len(),
                status,
            )
        })?;
        Ok(Self::new(context, raw))
    }

    /// The device must report that it reads SPIR-V.
    pub fn from_spirv(context: &Arc<Context>, code: &[u8]) -> Result<Self, CallError> {
        // SAFETY: a device that reads SPIR-V has OpenCL 2.1's calls.
        let raw = context.create("clCreateProgramWithIL", |status| unsafe {
            context.api().clCreateProgramWithIL(context.raw.0, code.as_ptr(), code.len(), status)
        })?;
        Ok(Self::new(context, raw))
    }

    pub fn from_binary(context: &Arc<Context>, binary: &[u8]) -> Result<Self, CallError> {
        // SAFETY: `with_binary` passes one device and one binary.
        Self::with_binary(
            context,
            "clCreateProgramWithBinary",
            binary,
            |device, size, start, status| unsafe {
                let mut ignored = 0;
                context.api().clCreateProgramWithBinary(
                    context.raw.0,
                    1,
                    device,
                    size,
                    start,
                    &mut ignored,
                    status,
                )
            },
        )
    }

    pub fn has_programming_call(context: &Context) -> bool {
        !context.device.platform.extension(PROGRAMMING_CALL).is_null()
    }

    /// Intel's call that reports a failure to program the board. `None` if it is absent.
    ///
    /// It is a last resort, since it programs the board twice: at once, and in a command that it
    /// leaves queued.
    pub fn from_binary_programming(
        context: &Arc<Context>,
        binary: &[u8],
    ) -> Option<Result<Self, CallError>> {
        let address = context.device.platform.extension(PROGRAMMING_CALL);
        // SAFETY: cl_ext_intelfpga.h gives it the signature of clCreateProgramWithBinary.
        let create = unsafe { std::mem::transmute::<Handle, Option<CreateWithBinary>>(address) }?;
        let call = PROGRAMMING_CALL.to_str().ok()?;
        // SAFETY: `with_binary` passes one device and one binary.
        let program =
            Self::with_binary(context, call, binary, |device, size, start, status| unsafe {
                let mut ignored = 0;
                let program = create(context.raw.0, 1, device, size, start, &mut ignored, status);
                // The queued command releases the program without having retained it.
                if !program.is_null() {
                    context.api().clRetainProgram(program);
                }
                program
            });
        // A wait runs that command here and now. A build before it would program a third time.
        let finished = Queue::new(context).map(|queue| queue.finish());
        Some(program.and_then(|program| finished.map(|()| program)))
    }

    fn with_binary(
        context: &Arc<Context>,
        call: &'static str,
        binary: &[u8],
        create: impl FnOnce(*const Handle, *const usize, *const *const u8, *mut cl_int) -> Handle,
    ) -> Result<Self, CallError> {
        // Drivers read their structs in place, and `include_bytes!` promises no alignment.
        let aligned: Vec<u64>;
        let mut start = binary.as_ptr();
        if !start.cast::<u64>().is_aligned() {
            aligned = bytemuck::pod_collect_to_vec(binary);
            start = aligned.as_ptr().cast();
        }
        let raw = context
            .create(call, |status| create(&context.device.raw.0, &binary.len(), &start, status))?;
        Ok(Self::new(context, raw))
    }

    pub fn build(&self, options: &str) -> Result<(), CallError> {
        let (context, options, null) = (&self.context, c_string(options), ptr::null_mut());
        // SAFETY: a live program, its one device, and no callback.
        context.check("clBuildProgram", unsafe {
            context.api().clBuildProgram(
                self.raw.0,
                1,
                &context.device.raw.0,
                options.as_ptr(),
                None,
                null,
            )
        })
    }

    /// Builds a binary, which takes no options.
    pub fn built(self) -> Result<Self, CallError> {
        self.build("").map(|()| self)
    }

    pub fn build_log(&self) -> String {
        let (api, device) = (self.context.api(), self.context.device.raw);
        // SAFETY: a live program.
        let log = unsafe {
            info!(api, clGetProgramBuildInfo(self.raw.0, device.0, CL_PROGRAM_BUILD_LOG))
        }
        .text();
        log.unwrap_or_default()
    }

    fn query(&self, what: u32) -> Info<impl Query> {
        // SAFETY: a live program.
        unsafe { info!(self.context.api(), clGetProgramInfo(self.raw.0, what)) }
    }

    pub fn kernel_names(&self) -> Result<Vec<String>, CallError> {
        let names = self.query(CL_PROGRAM_KERNEL_NAMES).text();
        let names = names.map_err(|error| self.context.explain(error))?;
        Ok(names.split(';').filter(|name| !name.is_empty()).map(str::to_owned).collect())
    }

    pub fn binary(&self) -> Result<Vec<u8>, CallError> {
        let size: usize = self.query(CL_PROGRAM_BINARY_SIZES).value()?;
        let mut binary = vec![0_u8; size];
        let mut start = binary.as_mut_ptr();
        let status = self.query(CL_PROGRAM_BINARIES).1(
            size_of_val(&start),
            (&raw mut start).cast(),
            ptr::null_mut(),
        );
        self.context.check("clGetProgramInfo", status).map(|()| binary)
    }

    pub fn kernel(self: &Arc<Self>, name: &str) -> Result<KernelHandle, CallError> {
        let name = c_string(name);
        // SAFETY: a live program and a C string.
        let raw = self.context.create("clCreateKernel", |status| unsafe {
            self.context.api().clCreateKernel(self.raw.0, name.as_ptr(), status)
        })?;
        Ok(KernelHandle { program: self.clone(), raw })
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: this is its own reference, and every kernel handle holds this program.
        unsafe { self.context.api().clReleaseProgram(self.raw.0) };
    }
}

#[derive(Debug)]
pub struct KernelHandle {
    program: Arc<Program>,
    pub(super) raw: Raw,
}

impl KernelHandle {
    #[inline]
    fn context(&self) -> &Context {
        &self.program.context
    }

    /// True once, for the launch that may program an Intel board.
    #[inline]
    pub(super) fn takes_first_launch(&self) -> bool {
        let flag = &self.program.programs_at_launch;
        flag.load(Ordering::Relaxed) && flag.swap(false, Ordering::Relaxed)
    }

    /// # Safety
    /// The argument is not a pointer: a driver would follow these bytes as a handle.
    #[inline]
    pub unsafe fn set_value(&mut self, index: u32, bytes: &[u8]) -> Result<(), CallError> {
        // SAFETY: by the caller.
        unsafe { self.set(index, bytes.len(), bytes.as_ptr().cast()) }
    }

    pub fn set_local(&mut self, index: u32, size: usize) -> Result<(), CallError> {
        // SAFETY: no value is passed.
        unsafe { self.set(index, size, ptr::null()) }
    }

    /// Only shared memory takes an offset.
    pub fn set_memory(
        &mut self,
        index: u32,
        memory: &Memory,
        offset: usize,
    ) -> Result<(), CallError> {
        // SAFETY: live memory, of a kind that this device made.
        unsafe {
            if !memory.is_shared {
                return self.set(index, size_of::<Handle>(), (&raw const memory.raw.0).cast());
            }
            let status = self.context().api().clSetKernelArgSVMPointer(
                self.raw.0,
                index,
                memory.at(offset).cast(),
            );
            self.context().check("clSetKernelArgSVMPointer", status)
        }
    }

    /// # Safety
    /// The device runs kernels on the host, and the memory lives for as long as they use it.
    pub unsafe fn set_host_pointer(
        &mut self,
        index: u32,
        pointer: Handle,
    ) -> Result<(), CallError> {
        // SAFETY: by the caller.
        let status =
            unsafe { self.context().api().clSetKernelArgSVMPointer(self.raw.0, index, pointer) };
        self.context().check("clSetKernelArgSVMPointer", status)
    }

    #[inline]
    unsafe fn set(
        &mut self,
        index: u32,
        size: usize,
        value: *const c_void,
    ) -> Result<(), CallError> {
        // SAFETY: `&mut` keeps other threads off the handle; the caller vouches for the value.
        let status = unsafe { self.context().api().clSetKernelArg(self.raw.0, index, size, value) };
        self.context().check("clSetKernelArg", status)
    }

    fn query(&self, what: u32) -> Info<impl Query> {
        // SAFETY: a live kernel.
        unsafe { info!(self.context().api(), clGetKernelInfo(self.raw.0, what)) }
    }

    fn arg_query(&self, index: u32, what: u32) -> Info<impl Query> {
        // SAFETY: a live kernel of a driver that lists kernel names, which came with this call in 1.2.
        unsafe { info!(self.context().api(), clGetKernelArgInfo(self.raw.0, index, what)) }
    }

    /// An answer that may be missing. What the driver says about a refusal goes with it.
    fn optional<T>(&self, answer: Result<T, CallError>) -> Option<T> {
        answer.map_err(|error| self.context().explain(error)).ok()
    }

    pub fn arg_count(&self) -> Result<u32, CallError> {
        self.query(CL_KERNEL_NUM_ARGS).value()
    }

    pub fn attributes(&self) -> String {
        self.optional(self.query(CL_KERNEL_ATTRIBUTES).text()).unwrap_or_default()
    }

    pub fn arg_text(&self, index: u32, what: u32) -> String {
        self.optional(self.arg_query(index, what).text()).unwrap_or_default()
    }

    pub fn arg_value<T: Pod>(&self, index: u32, what: u32) -> Option<T> {
        self.optional(self.arg_query(index, what).value())
    }

    pub fn required_local_size(&self) -> Option<[usize; 3]> {
        let (api, device) = (self.context().api(), self.context().device.raw.0);
        // SAFETY: a live kernel and its device.
        self.optional(unsafe { api.required_local_size(self.raw.0, device) })?
    }
}

impl Drop for KernelHandle {
    fn drop(&mut self) {
        // SAFETY: this is the one reference; the driver holds its own for launches in flight.
        unsafe { self.context().api().clReleaseKernel(self.raw.0) };
    }
}
