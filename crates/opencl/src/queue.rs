//! Command queues and events. No call here blocks, apart from a finish, and a flush on some drivers.

use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::{Duration, Instant};

use cl_sys::*;

use super::api::{Api, Handle, Raw, info, raw_list};
use super::{CallError, Context, KernelHandle, Memory, Status, board_thread};

/// How long a design's first launch may wait for its transfers, on the board thread.
const START_PATIENCE: Duration = Duration::from_secs(5);

/// The extent of an NDRange launch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorkSize {
    pub dimensions: u32,
    pub global: [usize; 3],
    pub local: Option<[usize; 3]>,
    /// The global offset in the first dimension.
    pub offset: usize,
}

/// An in-order queue that times its commands.
#[derive(Debug)]
pub struct Queue {
    context: Arc<Context>,
    raw: Raw,
}

impl Queue {
    pub fn new(context: &Arc<Context>) -> Result<Self, CallError> {
        // SAFETY: a live context and its device.
        let raw = context.create("clCreateCommandQueue", |status| unsafe {
            context.api().clCreateCommandQueue(
                context.raw.0,
                context.device.raw.0,
                CL_QUEUE_PROFILING_ENABLE,
                status,
            )
        })?;
        Ok(Self { context: context.clone(), raw })
    }

    pub fn flush(&self) -> Result<(), CallError> {
        // SAFETY: a live queue.
        self.context.check("clFlush", unsafe { self.context.api().clFlush(self.raw.0) })
    }

    /// Blocks until all its commands have ended, however that may be.
    pub fn finish(&self) {
        // SAFETY: a live queue.
        unsafe { self.context.api().clFinish(self.raw.0) };
    }

    #[inline]
    fn enqueue(
        &self,
        call: &'static str,
        waits: &[&Event],
        enqueue: impl FnOnce(Api, u32, *const Handle, *mut Handle) -> cl_int,
    ) -> Result<Event, CallError> {
        let waits = match waits {
            [] => Vec::new(),
            waits => Vec::from_iter(waits.iter().map(|event| event.raw.0)),
        };
        let (count, list) = raw_list(&waits);
        let (api, mut event) = (self.context.api(), ptr::null_mut());
        self.context.check(call, enqueue(api, count, list, &mut event))?;
        Ok(Event { api, raw: Raw(event) })
    }

    /// With no size, one work-item.
    ///
    /// # Safety
    /// The memory set as the kernel's arguments lives until the event ends.
    #[inline]
    pub unsafe fn launch(
        &self,
        kernel: &KernelHandle,
        size: Option<&WorkSize>,
        waits: &[&Event],
    ) -> Result<Event, CallError> {
        if kernel.takes_first_launch() {
            // SAFETY: by the caller.
            let launch = || unsafe { self.launch(kernel, size, waits) };
            return board_thread::run(|| launch().inspect(Event::wait_for_start));
        }
        let (queue, kernel) = (self.raw.0, kernel.raw.0);
        let Some(WorkSize { dimensions, global, local, offset }) = size else {
            // SAFETY: by the caller.
            return self.enqueue("clEnqueueTask", waits, |api, count, waits, event| unsafe {
                api.clEnqueueTask(queue, kernel, count, waits, event)
            });
        };
        let local = local.as_ref().map_or(ptr::null(), |local| local.as_ptr());
        let offsets = [*offset, 0, 0];
        let offsets = if *offset == 0 { ptr::null() } else { offsets.as_ptr() };
        // SAFETY: by the caller; each array holds three sizes.
        self.enqueue("clEnqueueNDRangeKernel", waits, |api, count, waits, event| unsafe {
            api.clEnqueueNDRangeKernel(
                queue,
                kernel,
                *dimensions,
                offsets,
                global.as_ptr(),
                local,
                count,
                waits,
                event,
            )
        })
    }

    /// # Safety
    /// The range is inside `memory`. It and `host` live, and `host` is unchanged, until the event ends.
    pub unsafe fn write(
        &self,
        memory: &Memory,
        offset: usize,
        host: *const [u8],
        waits: &[&Event],
    ) -> Result<Event, CallError> {
        // SAFETY: by the caller.
        self.enqueue("clEnqueueWriteBuffer", waits, |api, count, waits, event| unsafe {
            let (queue, size, host) = (self.raw.0, host.len(), host.cast());
            match memory.is_shared {
                true => api.clEnqueueSVMMemcpy(
                    queue,
                    CL_FALSE,
                    memory.at(offset),
                    host,
                    size,
                    count,
                    waits,
                    event,
                ),
                false => api.clEnqueueWriteBuffer(
                    queue,
                    memory.raw.0,
                    CL_FALSE,
                    offset,
                    size,
                    host,
                    count,
                    waits,
                    event,
                ),
            }
        })
    }

    /// # Safety
    /// The range is inside `memory`. It and `host` live, and `host` is unused, until the event ends.
    pub unsafe fn read(
        &self,
        memory: &Memory,
        offset: usize,
        host: *mut [u8],
        waits: &[&Event],
    ) -> Result<Event, CallError> {
        // SAFETY: by the caller.
        self.enqueue("clEnqueueReadBuffer", waits, |api, count, waits, event| unsafe {
            let (queue, size, host) = (self.raw.0, host.len(), host.cast());
            match memory.is_shared {
                true => api.clEnqueueSVMMemcpy(
                    queue,
                    CL_FALSE,
                    host,
                    memory.at(offset),
                    size,
                    count,
                    waits,
                    event,
                ),
                false => api.clEnqueueReadBuffer(
                    queue,
                    memory.raw.0,
                    CL_FALSE,
                    offset,
                    size,
                    host,
                    count,
                    waits,
                    event,
                ),
            }
        })
    }

    /// # Safety
    /// Both are buffer objects that hold their ranges, and live until the event ends.
    pub unsafe fn copy(
        &self,
        (from, from_offset): (&Memory, usize),
        (to, to_offset): (&Memory, usize),
        size: usize,
        waits: &[&Event],
    ) -> Result<Event, CallError> {
        // SAFETY: by the caller.
        self.enqueue("clEnqueueCopyBuffer", waits, |api, count, waits, event| unsafe {
            api.clEnqueueCopyBuffer(
                self.raw.0,
                from.raw.0,
                to.raw.0,
                from_offset,
                to_offset,
                size,
                count,
                waits,
                event,
            )
        })
    }

    /// Brings a new buffer to the device, with no transfer and no defined content.
    ///
    /// # Safety
    /// `memory` is a buffer object that lives until the event ends.
    pub unsafe fn migrate_undefined(&self, memory: &Memory) -> Result<Event, CallError> {
        let (queue, flags) = (self.raw.0, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED);
        // SAFETY: by the caller.
        self.enqueue("clEnqueueMigrateMemObjects", &[], |api, count, waits, event| unsafe {
            api.clEnqueueMigrateMemObjects(queue, 1, &memory.raw.0, flags, count, waits, event)
        })
    }

    /// # Safety
    /// The driver has OpenCL 1.2, and `memory` is a buffer object that lives until the event ends.
    pub unsafe fn zero(&self, memory: &Memory, waits: &[&Event]) -> Result<Event, CallError> {
        // The pattern must divide the size, and drivers are quicker with a wide one.
        let (zeros, width) = ([0_u8; 128], 1 << memory.size.trailing_zeros().min(7));
        let (queue, pattern) = (self.raw.0, zeros.as_ptr().cast_mut().cast());
        // SAFETY: by the caller; the driver copies the pattern within the call.
        self.enqueue("clEnqueueFillBuffer", waits, |api, count, waits, event| unsafe {
            let (raw, size) = (memory.raw.0, memory.size);
            api.clEnqueueFillBuffer(queue, raw, pattern, width, 0, size, count, waits, event)
        })
    }

    /// Maps all of `memory`. The address may be used once the event has completed.
    ///
    /// # Safety
    /// `memory` lives until the event ends.
    pub unsafe fn map(
        &self,
        memory: &Memory,
        waits: &[&Event],
    ) -> Result<(Event, NonNull<u8>), CallError> {
        let (queue, flags, mut address) = (self.raw.0, CL_MAP_READ | CL_MAP_WRITE, memory.raw.0);
        // SAFETY: by the caller.
        let event =
            self.enqueue("clEnqueueMapBuffer", waits, |api, count, waits, event| unsafe {
                if memory.is_shared {
                    return api.clEnqueueSVMMap(
                        queue,
                        CL_FALSE,
                        flags,
                        address,
                        memory.size,
                        count,
                        waits,
                        event,
                    );
                }
                let mut status = CL_INVALID_OPERATION;
                address = api.clEnqueueMapBuffer(
                    queue,
                    address,
                    CL_FALSE,
                    flags,
                    0,
                    memory.size,
                    count,
                    waits,
                    event,
                    &mut status,
                );
                status
            })?;
        let failure = || CallError {
            call: "clEnqueueMapBuffer",
            status: Status(CL_MAP_FAILURE),
            notes: vec![],
        };
        Ok((event, NonNull::new(address.cast()).ok_or_else(failure)?))
    }

    /// # Safety
    /// `address` came from mapping `memory` and is not used again. `memory` lives until the event ends.
    pub unsafe fn unmap(
        &self,
        memory: &Memory,
        address: *mut u8,
        waits: &[&Event],
    ) -> Result<Event, CallError> {
        // SAFETY: by the caller.
        self.enqueue("clEnqueueUnmapMemObject", waits, |api, count, waits, event| unsafe {
            match memory.is_shared {
                true => api.clEnqueueSVMUnmap(self.raw.0, memory.raw.0, count, waits, event),
                false => api.clEnqueueUnmapMemObject(
                    self.raw.0,
                    memory.raw.0,
                    address.cast(),
                    count,
                    waits,
                    event,
                ),
            }
        })
    }
}

impl Memory {
    pub(super) fn at(&self, offset: usize) -> *mut u8 {
        self.raw.0.cast::<u8>().wrapping_add(offset)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: this is the one reference.
        unsafe { self.context.api().clReleaseCommandQueue(self.raw.0) };
    }
}

/// How far a command has got.
pub enum Progress {
    Unfinished,
    Complete,
    Failed(Status),
}

/// It must be dropped before its queue.
#[derive(Debug)]
pub struct Event {
    api: Api,
    pub(super) raw: Raw,
}

impl Event {
    /// # Safety
    /// The caller gives up one reference to an event of this driver.
    pub unsafe fn adopt(api: Api, event: Handle) -> Self {
        Self { api, raw: Raw(event) }
    }

    /// On Intel's boards, asking is also what moves waiting commands on.
    #[inline]
    fn status(&self) -> Result<cl_int, CallError> {
        // SAFETY: a live event, and room as stated.
        unsafe { info!(self.api, clGetEventInfo(self.raw.0, CL_EVENT_COMMAND_EXECUTION_STATUS)) }
            .value()
    }

    /// An Intel board is programmed in whichever call finds the launch ready to start.
    fn wait_for_start(&self) {
        let start = Instant::now();
        while self.status().is_ok_and(|status| status > CL_RUNNING)
            && start.elapsed() < START_PATIENCE
        {
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    #[inline]
    pub fn progress(&self) -> Progress {
        match self.status() {
            Ok(CL_COMPLETE) => Progress::Complete,
            Ok(1..) => Progress::Unfinished,
            Ok(status) => Progress::Failed(Status(status)),
            Err(error) => Progress::Failed(error.status),
        }
    }

    /// When a complete command started and ended, in nanoseconds on the device's clock.
    #[inline]
    pub fn span(&self) -> Option<(u64, u64)> {
        let (start, end) =
            (self.time(CL_PROFILING_COMMAND_START)?, self.time(CL_PROFILING_COMMAND_END)?);
        (start <= end).then_some((start, end))
    }

    /// When the driver was given a complete command, on the same clock.
    pub fn queued(&self) -> Option<u64> {
        self.time(CL_PROFILING_COMMAND_QUEUED)
    }

    #[inline]
    fn time(&self, what: u32) -> Option<u64> {
        // SAFETY: a live event, and room as stated.
        let time = unsafe { info!(self.api, clGetEventProfilingInfo(self.raw.0, what)) }.value();
        time.ok().filter(|&time| time > 0)
    }
}

impl Drop for Event {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is the one reference.
        unsafe { self.api.clReleaseEvent(self.raw.0) };
    }
}
