//! Giving the engine a launch, which takes its place in pocl's queue as a run of `fpgart_arrive`.
//!
//! That run calls back with the buffers' addresses, once the commands before it have ended. For a
//! kernel on threads, pocl runs it on each of its own, and those do the work. For a kernel on
//! fibers it is the *gate* that lets the scheduler start, and a second command waits for the end.
//! Once the addresses of its buffers are known, a native kernel is the gate, at a third of the cost.

use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cl_sys::*;
use fpgart_dataflow::{Argument, FAULT_TARGET, Item, Launch, Range, Region};
use fpgart_frontend::MOST_BUFFERS;
use fpgart_opencl::Status;
use fpgart_opencl::api::{Handle, NativeKernel, Raw, info, raw_list};
use fpgart_opencl::layer::Command;
use smallvec::SmallVec;

use super::events::{self, Held, Started, Waits};
use super::kernels::{KernelRecord, Setting};
use super::programs::{ArriveRun, DataflowProgram};
use super::{Registry, pipes, pocl, shared_allocation};

/// Each with the place for its address.
type Buffers = SmallVec<[(Raw, Arc<AtomicUsize>); 4]>;

/// The place for a buffer's address. It has 0 until a launch has arrived with that buffer.
unsafe fn start_of(buffer: Handle) -> Arc<AtomicUsize> {
    static STARTS: Registry<AtomicUsize> = Registry::new();
    unsafe extern "system" fn forget(buffer: Handle, _: Handle) {
        STARTS.release(buffer);
    }
    STARTS.get(buffer).unwrap_or_else(|| {
        let start = Arc::<AtomicUsize>::default();
        if unsafe { pocl().clSetMemObjectDestructorCallback(buffer, Some(forget), null_mut()) }
            == CL_SUCCESS
        {
            STARTS.add(buffer, start.clone());
        }
        start
    })
}

/// What a run of `fpgart_arrive` calls back with. The last of its threads frees it.
struct Arrival {
    starts: Vec<Arc<AtomicUsize>>,
    /// `None` in a run that only finds addresses, for a launch with many buffers.
    launch: Option<(Arc<Launch>, Arc<DataflowProgram>)>,
    threads_left: AtomicUsize,
}

unsafe extern "C" fn arrive(item: &Item) {
    let arrival = std::ptr::with_exposed_provenance_mut::<Arrival>(item.subject.get() as usize);
    let addresses = std::ptr::with_exposed_provenance::<u64>(item.args.get() as usize);
    let Arrival { starts, launch, threads_left } = unsafe { &*arrival };
    for (position, start) in starts.iter().enumerate() {
        start.store(unsafe { *addresses.add(position) } as usize, Ordering::Release);
    }
    match launch {
        Some((launch, design)) if launch.is_on_threads => {
            design.engine().into_iter().for_each(|it| it.work_on(launch))
        }
        Some((launch, _)) => launch.open_gate(),
        None => {}
    }
    if threads_left.fetch_sub(1, Ordering::AcqRel) == 1 {
        let Arrival { launch, .. } = *unsafe { Box::from_raw(arrival) };
        launch.iter().filter(|it| it.0.is_on_threads).for_each(|it| it.0.end(Ok(())));
    }
}

/// Enqueues the runs of `fpgart_arrive` that a launch needs. The event is the last one's.
unsafe fn enqueue_arrival(
    (launch, design): (&Arc<Launch>, &Arc<DataflowProgram>),
    buffers: &Buffers,
    threads: usize,
    command: Command<'_>,
) -> Result<(), i32> {
    let run = |buffers: &[(Raw, Arc<AtomicUsize>)], launch, copies, waits: &[Handle], event| {
        let (handles, starts): (Vec<_>, _) = buffers.iter().cloned().unzip();
        let arrival = Box::into_raw(Box::new(Arrival {
            starts,
            launch,
            threads_left: AtomicUsize::new(copies),
        }));
        let run = ArriveRun {
            subject: arrival.expose_provenance() as u64,
            callback: arrive,
            buffers: &handles,
            copies,
        };
        checked(unsafe { design.enqueue_arrive(command.queue, run, waits, event) })
            .inspect_err(|_| drop(unsafe { Box::from_raw(arrival) }))
    };
    let (own, others) = buffers.split_at(buffers.len().min(MOST_BUFFERS));
    let mut located = Vec::new();
    for some in others.chunks(MOST_BUFFERS) {
        let mut event = null_mut();
        run(some, None, 1, command.waits, &raw mut event)?;
        located.push(Held(Raw(event)));
    }
    let waits =
        Vec::from_iter(command.waits.iter().copied().chain(located.iter().map(|it| it.0.0)));
    run(own, Some((launch.clone(), design.clone())), threads, &waits, command.event)
}

/// Returns the event of the command that opens a launch's gate.
unsafe fn enqueue_gate(
    (launch, design): (&Arc<Launch>, &Arc<DataflowProgram>),
    buffers: &Buffers,
    command: Command<'_>,
) -> Result<Held, i32> {
    unsafe extern "system" fn open(launch: Handle) {
        unsafe { Arc::from_raw(launch.cast::<*const Launch>().read_unaligned()) }.open_gate();
    }
    let mut gate = null_mut();
    let event = &raw mut gate;
    unsafe {
        if buffers.iter().any(|(_, start)| start.load(Ordering::Acquire) == 0) {
            enqueue_arrival((launch, design), buffers, 1, Command { event, ..command })?;
        } else {
            let launch = Arc::into_raw(launch.clone());
            enqueue_native(command.queue, (open, launch), command.waits, event)
                .inspect_err(|_| drop(Arc::from_raw(launch)))?;
        }
    }
    Ok(Held(Raw(gate)))
}

/// A command that only waits.
unsafe fn enqueue_nothing(queue: Handle, waits: &[Handle], event: *mut Handle) -> Result<(), i32> {
    extern "system" fn nothing(_: Handle) {}
    unsafe { enqueue_native(queue, (nothing, null()), waits, event) }
}

/// The function is given the address of a copy of the pointer.
unsafe fn enqueue_native(
    queue: Handle,
    (function, mut launch): (NativeKernel, *const Launch),
    waits: &[Handle],
    event: *mut Handle,
) -> Result<(), i32> {
    let (count, waits) = raw_list(waits);
    let (size, data) = (size_of_val(&launch), (&raw mut launch).cast());
    checked(unsafe {
        pocl().clEnqueueNativeKernel(
            queue,
            Some(function),
            data,
            size,
            0,
            null(),
            null(),
            count,
            waits,
            event,
        )
    })
}

unsafe fn arguments(kernel: &KernelRecord) -> Result<(Vec<Argument>, Buffers), i32> {
    let (mut arguments, mut buffers) = (Vec::new(), Buffers::new());
    for (index, setting) in (0..).zip(&kernel.settings.lock().all) {
        arguments.push(match *setting {
            Some(Setting::Memory(pipe, _)) if kernel.is_pipe(index) => {
                Argument::Pipe(pipes::backlog_of(pipe.0))
            }
            _ if kernel.is_pipe(index) => Argument::Pipe(None),
            None => return Err(CL_INVALID_KERNEL_ARGS),
            Some(Setting::Value(ref bytes)) => Argument::Value(bytes.to_vec()),
            Some(Setting::Local(size)) => Argument::Local(size),
            Some(Setting::Memory(memory, _)) if memory.0.is_null() => {
                Argument::Pointer(0, Region::default())
            }
            Some(Setting::Memory(memory, size)) => {
                let position = buffers.iter().position(|(known, _)| *known == memory);
                let position = position.unwrap_or_else(|| {
                    buffers.push((memory, unsafe { start_of(memory.0) }));
                    buffers.len() - 1
                });
                Argument::Buffer { start: buffers[position].1.clone(), size }
            }
            // The host's own memory has no size that anyone knows.
            Some(Setting::Shared(address)) => {
                let all =
                    Region { start: 0, size: if address == 0 { 0 } else { usize::MAX as u64 } };
                Argument::Pointer(address, shared_allocation(address as u64).unwrap_or(all))
            }
        });
    }
    Ok((arguments, buffers))
}

fn checked(status: i32) -> Result<(), i32> {
    if status == CL_SUCCESS { Ok(()) } else { Err(status) }
}

pub(super) unsafe fn launch(
    command: Command<'_>,
    earlier: &Waits,
    kernel: &KernelRecord,
    range: Range,
) -> Result<(i32, Option<Started>), i32> {
    let (api, queue) = (pocl(), command.queue);
    let (design, number) = kernel.dataflow().ok_or(CL_INVALID_KERNEL)?;
    unsafe {
        // It is running already, and a second copy would take its items.
        if design.layout.kernels[number].autorun {
            enqueue_nothing(queue, command.waits, command.event)?;
            return Ok((CL_SUCCESS, None));
        }
        let context = info!(api, clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT)).value::<usize>();
        let context = context.map_err(|error| error.status.0)? as Handle;
        if context != design.context() {
            return Err(CL_INVALID_CONTEXT);
        }
        let engine = design.engine().map_err(|why| {
            log::info!(target: FAULT_TARGET, "{why}");
            events::tell(context, &why);
            Status::KERNEL_FAULT.0
        })?;
        let (arguments, buffers) = arguments(kernel)?;
        let after = &earlier.launches;
        let make =
            |unit| Launch::new(engine, (unit, range, arguments), earlier.lane, after.clone());
        let launch = match &design.hls {
            Some(hls) => hls.launch_on(&kernel.units, after, make),
            None => make(number),
        };

        if launch.is_on_threads {
            let threads =
                design.threads().min(usize::try_from(range.group_count()).unwrap_or(usize::MAX));
            enqueue_arrival((&launch, design), &buffers, threads, command)?;
            return Ok((CL_SUCCESS, Some(Started { launch, gate: None })));
        }

        let gate = Arc::new(enqueue_gate((&launch, design), &buffers, command)?);
        let mut status = CL_SUCCESS;
        let done = Held(Raw(api.clCreateUserEvent(context, &mut status)));
        checked(status)?;
        enqueue_nothing(queue, &[gate.0.0, done.0.0], command.event)?;

        for (memory, _) in &buffers {
            api.clRetainMemObject(memory.0);
        }
        let design = design.clone();
        // A failed event would fail pocl's later commands in ways of its own, so this always succeeds.
        *launch.on_end.lock() = Some(Box::new(move || {
            let (done, _design) = (done, design);
            for (memory, _) in buffers {
                pocl().clReleaseMemObject(memory.0);
            }
            pocl().clSetUserEventStatus(done.0.0, CL_COMPLETE);
        }));
        let watched = gate.clone();
        let status =
            move || events::event_info::<i32>(watched.0.0, CL_EVENT_COMMAND_EXECUTION_STATUS);
        *launch.has_lost_gate.lock() = Some(Box::new(move || status() < 0));
        engine.submit(launch.clone());
        Ok((CL_SUCCESS, Some(Started { launch, gate: Some(gate) })))
    }
}
