//! A context and its memory.

use std::collections::VecDeque;
use std::ffi::{CStr, c_char, c_void};
use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cl_sys::{CL_CONTEXT_PLATFORM, CL_INVALID_OPERATION, CL_MEM_READ_WRITE, cl_int};
use parking_lot::Mutex;

use super::api::{Api, Handle, Raw};
use super::{CallError, DeviceId};

const KEPT_MESSAGES: usize = 16;

/// What drivers told their callbacks, by context number. It is not in the context, because a
/// driver may call back after the context's release.
static MESSAGES: Mutex<VecDeque<(usize, String)>> = Mutex::new(VecDeque::new());

extern "C" fn remember(message: *const c_char, _: *const c_void, _: usize, number: *mut c_void) {
    if message.is_null() {
        return;
    }
    // SAFETY: OpenCL passes a C string.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    let mut messages = MESSAGES.lock();
    if messages.len() == KEPT_MESSAGES {
        messages.pop_front();
    }
    messages.push_back((number.addr(), message.trim().replace('\n', "\n  ")));
}

fn with_messages(number: usize, mut error: CallError) -> CallError {
    MESSAGES.lock().retain(|(owner, message)| {
        let note = format!("the driver says: {message}");
        if *owner == number && !error.notes.contains(&note) {
            error.notes.push(note);
        }
        *owner != number
    });
    error
}

/// Runs a call that returns an object and stores its status.
fn create(call: &'static str, make: impl FnOnce(*mut cl_int) -> Handle) -> Result<Raw, CallError> {
    let mut status = CL_INVALID_OPERATION;
    let handle = make(&mut status);
    if handle.is_null() && status == 0 {
        status = CL_INVALID_OPERATION;
    }
    CallError::check(call, status).map(|()| Raw(handle))
}

#[derive(Debug)]
pub struct Context {
    pub device: DeviceId,
    pub(super) raw: Raw,
    number: usize,
}

/// The number of a context that a host made, and releases itself.
const BORROWED: usize = 0;

impl Context {
    pub fn new(device: DeviceId) -> Result<Arc<Self>, CallError> {
        static CONTEXTS: AtomicUsize = AtomicUsize::new(1);
        let number = CONTEXTS.fetch_add(1, Ordering::Relaxed);
        let properties = [CL_CONTEXT_PLATFORM as isize, device.platform.raw.0 as isize, 0];
        let data = ptr::without_provenance_mut(number);
        // SAFETY: one live device, a terminated list, and a callback that is valid for ever.
        let raw = create("clCreateContext", |status| unsafe {
            device.platform.api.clCreateContext(
                properties.as_ptr(),
                1,
                &device.raw.0,
                Some(remember),
                data,
                status,
            )
        });
        Ok(Arc::new(Self {
            device,
            raw: raw.map_err(|error| with_messages(number, error))?,
            number,
        }))
    }

    /// # Safety
    /// `raw` is a context of this device, and lives whenever the result is used.
    pub unsafe fn borrowed(device: DeviceId, raw: Raw) -> Arc<Self> {
        Arc::new(Self { device, raw, number: BORROWED })
    }

    /// For a host's context that has no callback of its own, which takes a null as its data.
    pub const CALLBACK_FOR_HOSTS: super::api::Notify = remember;

    /// Adds what drivers have told [`Self::CALLBACK_FOR_HOSTS`].
    pub fn explain_to_host(error: CallError) -> CallError {
        with_messages(BORROWED, error)
    }

    #[inline]
    pub(super) fn api(&self) -> Api {
        self.device.platform.api
    }

    /// Adds what the driver said about the failure, which on Intel boards is the whole reason.
    pub fn explain(&self, error: CallError) -> CallError {
        with_messages(self.number, error)
    }

    #[inline]
    pub(super) fn check(&self, call: &'static str, status: cl_int) -> Result<(), CallError> {
        CallError::check(call, status).map_err(|error| self.explain(error))
    }

    pub(super) fn create(
        &self,
        call: &'static str,
        make: impl FnOnce(*mut cl_int) -> Handle,
    ) -> Result<Raw, CallError> {
        create(call, make).map_err(|error| self.explain(error))
    }

    /// `flags` holds no bit that needs a host pointer.
    pub fn buffer(self: &Arc<Self>, size: usize, flags: u64) -> Result<Memory, CallError> {
        // SAFETY: no host pointer is passed.
        unsafe { self.buffer_with(size, flags, ptr::null_mut()) }
    }

    /// # Safety
    /// `host` is what `flags` tell the driver to expect.
    pub unsafe fn buffer_with(
        self: &Arc<Self>,
        size: usize,
        flags: u64,
        host: Handle,
    ) -> Result<Memory, CallError> {
        // SAFETY: by the caller.
        let raw = self.create("clCreateBuffer", |status| unsafe {
            self.api().clCreateBuffer(self.raw.0, CL_MEM_READ_WRITE | flags, size, host, status)
        })?;
        Ok(Memory { context: self.clone(), raw, size, is_shared: false })
    }

    /// `None` if the driver lacks Intel's call. Neither `flags` nor `property` needs a pointer.
    pub fn buffer_with_intel_property(
        self: &Arc<Self>,
        size: usize,
        flags: u64,
        [name, value]: [u64; 2],
    ) -> Option<Result<Memory, CallError>> {
        type Create = unsafe extern "system" fn(
            Handle,
            *const u64,
            u64,
            usize,
            Handle,
            *mut cl_int,
        ) -> Handle;
        let address = self.device.platform.extension(c"clCreateBufferWithPropertiesINTEL");
        // SAFETY: cl_ext.h gives the signature.
        let create = unsafe { std::mem::transmute::<Handle, Option<Create>>(address) }?;
        let (list, flags) = ([name, value, 0], CL_MEM_READ_WRITE | flags);
        // SAFETY: a terminated list, and no host pointer.
        let raw = self.create("clCreateBufferWithPropertiesINTEL", |status| unsafe {
            create(self.raw.0, list.as_ptr(), flags, size, ptr::null_mut(), status)
        });
        Some(raw.map(|raw| Memory { context: self.clone(), raw, size, is_shared: false }))
    }

    /// Coarse-grained shared virtual memory. The device must report that it has it.
    pub fn shared_memory(self: &Arc<Self>, size: usize) -> Result<Memory, CallError> {
        // SAFETY: a device with SVM has OpenCL 2.0's calls.
        let raw = self.create("clSVMAlloc", |status| unsafe {
            let address = self.api().clSVMAlloc(self.raw.0, CL_MEM_READ_WRITE, size, 0);
            *status = if address.is_null() { cl_sys::CL_MEM_OBJECT_ALLOCATION_FAILURE } else { 0 };
            address
        })?;
        Ok(Memory { context: self.clone(), raw, size, is_shared: true })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.number != BORROWED {
            // SAFETY: this is the one reference, and every object made from it holds this context.
            unsafe { self.api().clReleaseContext(self.raw.0) };
        }
    }
}

/// A buffer object or a block of shared virtual memory. It must outlive the commands that use it.
#[derive(Debug)]
pub struct Memory {
    pub(super) context: Arc<Context>,
    pub(super) raw: Raw,
    pub size: usize,
    pub is_shared: bool,
}

impl Memory {
    /// A sub-buffer. The range is inside this buffer object, and aligned as the device demands.
    pub fn part(&self, bytes: Range<usize>) -> Result<Self, CallError> {
        let (context, mut region) = (&self.context, [bytes.start, bytes.len()]);
        // SAFETY: a live buffer, and the two words of a `cl_buffer_region`.
        let raw = context.create("clCreateSubBuffer", |status| unsafe {
            let (kind, region) = (cl_sys::CL_BUFFER_CREATE_TYPE_REGION, region.as_mut_ptr().cast());
            context.api().clCreateSubBuffer(self.raw.0, CL_MEM_READ_WRITE, kind, region, status)
        })?;
        Ok(Self { context: context.clone(), raw, size: bytes.len(), is_shared: false })
    }

    /// The address that the host and kernels share.
    pub fn shared_address(&self) -> Option<usize> {
        self.is_shared.then_some(self.raw.0 as usize)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let api = self.context.api();
        // SAFETY: this is the one reference, and no command uses it any more.
        unsafe {
            match self.is_shared {
                true => api.clSVMFree(self.context.raw.0, self.raw.0),
                false => drop(api.clReleaseMemObject(self.raw.0)),
            }
        }
    }
}
