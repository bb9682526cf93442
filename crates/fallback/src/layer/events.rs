//! Which dataflow launches each command depends on.
//!
//! That tells the scheduler what the host is waiting for and which launch is behind which, and it
//! passes a launch's failure on to the calls that wait for it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use cl_sys::*;
use fpgart_dataflow::{Fault, FaultKind, Launch};
use fpgart_opencl::Status;
use fpgart_opencl::api::{EventCallback, Handle, Notify, Raw, info};
use fpgart_opencl::layer::{Command, Fence, Reply, Table, list};
use parking_lot::{Mutex, ReentrantMutex};
use smallvec::SmallVec;

use super::{Registry, pocl, user_events};

type Launches = Vec<Arc<Launch>>;

/// Until the engine is given a launch, commands go straight to pocl.
static HAS_LAUNCHES: AtomicBool = AtomicBool::new(false);
static EVENTS: Registry<Tracked> = Registry::new();
/// Only queues with launches that have not ended, or whose failure the host has not heard of.
static QUEUES: Mutex<BTreeMap<Raw, Queue>> = Mutex::new(BTreeMap::new());
static CALLBACKS: Mutex<BTreeMap<Raw, (Notify, Raw)>> = Mutex::new(BTreeMap::new());

pub(super) fn start_tracking() {
    HAS_LAUNCHES.store(true, Ordering::Relaxed);
}

fn is_tracking() -> bool {
    HAS_LAUNCHES.load(Ordering::Relaxed)
}

/// A reference to one of pocl's events.
pub(super) struct Held(pub Raw);

impl Drop for Held {
    fn drop(&mut self) {
        unsafe { user_events::release(self.0.0) };
    }
}

pub(super) struct Started {
    pub launch: Arc<Launch>,
    /// For a launch on fibers, the command whose times up to the start are the launch's.
    pub gate: Option<Arc<Held>>,
}

struct Tracked {
    after: Launches,
    own: Option<Started>,
    command_type: Option<u32>,
}

#[derive(Default)]
struct Queue {
    /// What every later command waits for.
    before_all: Launches,
    /// In an out-of-order queue, what only a marker or a barrier waits for.
    others: Launches,
}

/// What a new command comes after.
pub(super) struct Waits {
    pub launches: Launches,
    pub lane: usize,
}

fn add(launches: &mut Launches, more: &[Arc<Launch>]) {
    /// Up to this many, a search is quicker than making a set.
    const FEW: usize = 32;
    let unsettled = more.iter().filter(|launch| !matches!(launch.outcome.get(), Some(Ok(()))));
    if more.len() > FEW {
        let mut known = BTreeSet::from_iter(launches.iter().map(Arc::as_ptr));
        launches.extend(unsettled.filter(|launch| known.insert(Arc::as_ptr(launch))).cloned());
        return;
    }
    for launch in unsettled {
        if !launches.iter().any(|known| Arc::ptr_eq(known, launch)) {
            launches.push(launch.clone());
        }
    }
}

fn launches_behind(events: &[Handle]) -> Launches {
    let (mut all, mut launches) = (SmallVec::<[_; 8]>::new(), Launches::new());
    for tracked in events.iter().filter_map(|&event| EVENTS.get(event)) {
        all.extend(tracked.after.iter().cloned());
    }
    add(&mut launches, &all);
    launches
}

fn matters(launch: &Arc<Launch>) -> bool {
    match launch.outcome.get() {
        None => true,
        Some(outcome) => outcome.is_err() && !launch.is_reported.load(Ordering::Relaxed),
    }
}

impl Queue {
    /// `others` can be very long, so unless it is about to be read it is pruned only when full.
    fn prune(&mut self, reads_others: bool) {
        self.before_all.retain(matters);
        if reads_others || self.others.len() == self.others.capacity() {
            self.others.retain(matters);
            self.others.reserve(self.others.len());
        }
    }
}

fn prune(queues: &mut BTreeMap<Raw, Queue>, wanted: Handle, reads_others: bool) {
    queues.retain(|handle, queue| {
        queue.prune(reads_others && handle.0 == wanted);
        !queue.before_all.is_empty() || !queue.others.is_empty()
    });
}

unsafe fn queue_info<T: bytemuck::Pod>(queue: Handle, what: u32) -> T {
    let answer = unsafe { info!(pocl(), clGetCommandQueueInfo(queue, what)) }.value();
    answer.unwrap_or(T::zeroed())
}

/// Passes a command on through `enqueue`, which returns its status and the launch that it made.
pub(super) unsafe fn follow(
    command: Command<'_>,
    enqueue: impl FnOnce(&Waits, *mut Handle) -> Result<(i32, Option<Started>), i32>,
) -> i32 {
    if unsafe { user_events::any_has_failed(command.waits) } {
        return CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    }
    let mut own = null_mut();
    let needs_own = command.event.is_null() && user_events::may_fail();
    let event = if needs_own { &raw mut own } else { command.event };
    let status = unsafe { track(Command { event, ..command }, enqueue) };
    if !own.is_null() {
        unsafe { release(own) };
    }
    status
}

unsafe fn track(
    command: Command<'_>,
    enqueue: impl FnOnce(&Waits, *mut Handle) -> Result<(i32, Option<Started>), i32>,
) -> i32 {
    if !is_tracking() {
        static NONE: Waits = Waits { launches: Vec::new(), lane: 0 };
        return enqueue(&NONE, command.event).map_or_else(|status| status, |(status, _)| status);
    }
    // The scheduler and pocl must see the launches of several threads in one order.
    static ORDER: ReentrantMutex<()> = ReentrantMutex::new(());
    let _in_order = (!command.blocking).then(|| ORDER.lock());
    static LANES: AtomicUsize = AtomicUsize::new(0);
    let properties: u64 = unsafe { queue_info(command.queue, CL_QUEUE_PROPERTIES) };
    let is_in_order = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0;
    // Odd numbers are no queue's address.
    let lane = if is_in_order {
        command.queue.addr()
    } else {
        2 * LANES.fetch_add(1, Ordering::Relaxed) + 1
    };
    let mut waits = Waits { launches: launches_behind(command.waits), lane };
    let mut queues = QUEUES.lock();
    let follows_all = command.fence.is_some() && command.waits.is_empty();
    prune(&mut queues, command.queue, follows_all);
    if let Some(queue) = queues.get(&Raw(command.queue)) {
        add(&mut waits.launches, &queue.before_all);
        if follows_all {
            add(&mut waits.launches, &queue.others);
        }
    }
    drop(queues);

    waits.launches.iter().filter(|_| command.blocking).for_each(Launch::await_it);
    let own = match enqueue(&waits, command.event) {
        Ok((CL_SUCCESS, own)) => own,
        Ok((status, _)) | Err(status) => return status,
    };
    let after = own.as_ref().map_or(waits.launches, |own| vec![own.launch.clone()]);
    if after.is_empty() {
        return CL_SUCCESS;
    }
    let mut queues = QUEUES.lock();
    let queue = queues.entry(Raw(command.queue)).or_default();
    match is_in_order || command.fence == Some(Fence::Barrier) {
        true if is_in_order && own.is_some() => queue.before_all.clone_from(&after),
        true => add(&mut queue.before_all, &after),
        false => queue.others.extend(after.iter().cloned()),
    }
    drop(queues);
    let status = if command.blocking {
        unsafe { verdict(&after, queue_info::<usize>(command.queue, CL_QUEUE_CONTEXT) as Handle) }
    } else {
        CL_SUCCESS
    };
    if !command.event.is_null() {
        let kind = if command.call == "clEnqueueTask" {
            CL_COMMAND_TASK
        } else {
            CL_COMMAND_NDRANGE_KERNEL
        };
        let command_type = own.is_some().then_some(kind);
        EVENTS.add(unsafe { *command.event }, Arc::new(Tracked { after, own, command_type }));
    }
    status
}

/// Gives a message to the context's callback.
pub(super) fn tell(context: Handle, message: &str) {
    let callback = CALLBACKS.lock().get(&Raw(context)).copied();
    if let Some(((notify, data), message)) = callback.zip(CString::new(message).ok()) {
        notify(message.as_ptr(), null(), 0, data.0);
    }
}

fn status_of(fault: &Fault) -> i32 {
    match fault.kind {
        FaultKind::Deadlock { .. } => Status::DEADLOCK.0,
        FaultKind::Kernel => Status::KERNEL_FAULT.0,
    }
}

fn report(launches: &[Arc<Launch>], context: Handle) -> Option<&Fault> {
    let fault = launches.iter().find_map(|launch| launch.fault())?;
    launches
        .iter()
        .for_each(|launch| launch.is_reported.store(launch.fault().is_some(), Ordering::Relaxed));
    tell(context, &fault.report);
    Some(fault)
}

/// The status of a wait for launches that have ended.
fn verdict(launches: &[Arc<Launch>], context: Handle) -> i32 {
    report(launches, context).map_or(CL_SUCCESS, |_| CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
}

pub(super) fn answer(table: Table) -> Table {
    table
        .clCreateContext(create_context)
        .clCreateContextFromType(create_context_from_type)
        .clRetainEvent(retain)
        .clReleaseEvent(release)
        .clWaitForEvents(wait)
        .clFinish(finish)
        .clGetEventInfo(info)
        .clGetEventProfilingInfo(profiling_info)
        .clSetEventCallback(set_callback)
        .clEnqueueMarker(marker)
        .clEnqueueBarrier(barrier)
        .clEnqueueWaitForEvents(barrier_for)
}

/// A new context at an old one's address replaces its entry, which bounds their number.
fn remember(context: Handle, notify: Option<Notify>, data: Handle) -> Handle {
    match notify {
        Some(notify) => CALLBACKS.lock().insert(Raw(context), (notify, Raw(data))),
        None => CALLBACKS.lock().remove(&Raw(context)),
    };
    context
}

unsafe extern "system" fn create_context(
    properties: *const isize,
    count: u32,
    devices: *const Handle,
    notify: Option<Notify>,
    data: Handle,
    status: *mut i32,
) -> Handle {
    remember(
        unsafe { pocl().clCreateContext(properties, count, devices, notify, data, status) },
        notify,
        data,
    )
}

unsafe extern "system" fn create_context_from_type(
    properties: *const isize,
    kind: u64,
    notify: Option<Notify>,
    data: Handle,
    status: *mut i32,
) -> Handle {
    remember(
        unsafe { pocl().clCreateContextFromType(properties, kind, notify, data, status) },
        notify,
        data,
    )
}

fn tracked(event: Handle) -> Option<Arc<Tracked>> {
    is_tracking().then(|| EVENTS.get(event))?
}

unsafe extern "system" fn retain(event: Handle) -> i32 {
    if is_tracking() {
        EVENTS.retain(event);
    }
    unsafe { pocl().clRetainEvent(event) }
}

unsafe extern "system" fn release(event: Handle) -> i32 {
    let _record = is_tracking().then(|| EVENTS.release(event));
    unsafe { user_events::release(event) }
}

pub(super) unsafe fn event_info<T: bytemuck::Pod>(event: Handle, what: u32) -> T {
    let answer = unsafe { info!(pocl(), clGetEventInfo(event, what)) }.value();
    answer.unwrap_or(T::zeroed())
}

unsafe fn context_of(event: Handle) -> Handle {
    unsafe { event_info::<usize>(event, CL_EVENT_CONTEXT) as Handle }
}

unsafe extern "system" fn wait(count: u32, events: *const Handle) -> i32 {
    unsafe {
        let launches =
            if is_tracking() { launches_behind(list(events, count)) } else { Launches::new() };
        launches.iter().for_each(Launch::await_it);
        match pocl().clWaitForEvents(count, events) {
            CL_SUCCESS if !launches.is_empty() => verdict(&launches, context_of(*events)),
            status => status,
        }
    }
}

unsafe extern "system" fn finish(queue: Handle) -> i32 {
    let mut launches = Launches::new();
    if let Some(queue) = is_tracking().then(|| QUEUES.lock()).as_mut().and_then(|queues| {
        prune(queues, queue, true);
        queues.get(&Raw(queue))
    }) {
        launches = [&queue.before_all[..], &queue.others].concat();
    }
    launches.iter().for_each(Launch::await_it);
    unsafe {
        match pocl().clFinish(queue) {
            CL_SUCCESS if !launches.is_empty() => {
                verdict(&launches, queue_info::<usize>(queue, CL_QUEUE_CONTEXT) as Handle)
            }
            status => status,
        }
    }
}

unsafe extern "system" fn info(
    event: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size_out: *mut usize,
) -> i32 {
    unsafe {
        let reply = Reply::new(room, value, size_out);
        match (what, tracked(event).as_deref()) {
            (CL_EVENT_COMMAND_TYPE, Some(Tracked { command_type: Some(kind), .. })) => {
                reply.value(*kind)
            }
            (CL_EVENT_COMMAND_EXECUTION_STATUS, Some(tracked)) => {
                tracked.after.iter().for_each(Launch::await_it);
                let has_started = tracked
                    .own
                    .as_ref()
                    .is_some_and(|own| own.launch.has_started.load(Ordering::Relaxed));
                reply.value(match event_info(event, what) {
                    CL_COMPLETE => {
                        report(&tracked.after, context_of(event)).map_or(CL_COMPLETE, status_of)
                    }
                    1.. if has_started => CL_RUNNING,
                    status => status,
                })
            }
            _ => pocl().clGetEventInfo(event, what, room, value, size_out),
        }
    }
}

unsafe fn has_times(event: Handle) -> bool {
    let queue = unsafe { event_info::<usize>(event, CL_EVENT_COMMAND_QUEUE) } as Handle;
    unsafe { queue_info::<u64>(queue, CL_QUEUE_PROPERTIES) & CL_QUEUE_PROFILING_ENABLE != 0 }
}

unsafe extern "system" fn profiling_info(
    event: Handle,
    what: u32,
    room: usize,
    value: Handle,
    size_out: *mut usize,
) -> i32 {
    // Hosts wait for the last kernel of a pipeline and then ask for the times of all. On a board
    // the others have ended by then, and here their events may lag by a turn of some thread.
    const GRACE: Duration = Duration::from_millis(250);
    unsafe {
        let ask = || pocl().clGetEventProfilingInfo(event, what, room, value, size_out);
        let (mut status, tracked, asked) = (ask(), tracked(event), Instant::now());
        let own = tracked.as_ref().and_then(|tracked| tracked.own.as_ref());
        while status == CL_PROFILING_INFO_NOT_AVAILABLE
            && own.is_some_and(|own| own.launch.has_started.load(Ordering::Relaxed))
            && event_info::<i32>(event, CL_EVENT_COMMAND_EXECUTION_STATUS) >= CL_COMPLETE
            && has_times(event)
            && asked.elapsed() < GRACE
        {
            std::thread::sleep(GRACE / 1000);
            status = ask();
        }
        match own.and_then(|own| own.gate.as_ref()) {
            Some(gate) if status == CL_SUCCESS && what < CL_PROFILING_COMMAND_END => {
                pocl().clGetEventProfilingInfo(gate.0.0, what, room, value, size_out)
            }
            _ => status,
        }
    }
}

unsafe extern "system" fn set_callback(
    event: Handle,
    state: i32,
    notify: Option<EventCallback>,
    data: Handle,
) -> i32 {
    type Wrapped = (EventCallback, Handle, Arc<Tracked>);
    unsafe extern "system" fn relay(event: Handle, state: i32, wrapped: Handle) {
        unsafe {
            let (notify, data, tracked) = *Box::from_raw(wrapped.cast::<Wrapped>());
            let fault = tracked.after.iter().find_map(|launch| launch.fault());
            notify(event, fault.map_or(state, status_of), data);
        }
    }
    unsafe {
        let Some((callback, tracked)) = notify.zip(tracked(event)).filter(|_| state == CL_COMPLETE)
        else {
            return pocl().clSetEventCallback(event, state, notify, data);
        };
        tracked.after.iter().for_each(Launch::await_it);
        let wrapped: Box<Wrapped> = Box::new((callback, data, tracked));
        pocl().clSetEventCallback(event, state, Some(relay), Box::into_raw(wrapped).cast())
    }
}

// OpenCL 1.1's fences, in terms of those of 1.2.

unsafe fn fence(
    queue: Handle,
    fence: Fence,
    waits: (u32, *const Handle),
    event: *mut Handle,
) -> i32 {
    unsafe {
        let command = Command { fence: Some(fence), ..Command::new("", queue, waits, event) };
        follow(command, |_, event| match fence {
            Fence::Marker => {
                Ok((pocl().clEnqueueMarkerWithWaitList(queue, waits.0, waits.1, event), None))
            }
            Fence::Barrier => {
                Ok((pocl().clEnqueueBarrierWithWaitList(queue, waits.0, waits.1, event), None))
            }
        })
    }
}

unsafe extern "system" fn marker(queue: Handle, event: *mut Handle) -> i32 {
    unsafe { fence(queue, Fence::Marker, (0, null()), event) }
}

unsafe extern "system" fn barrier(queue: Handle) -> i32 {
    unsafe { fence(queue, Fence::Barrier, (0, null()), null_mut()) }
}

unsafe extern "system" fn barrier_for(queue: Handle, count: u32, events: *const Handle) -> i32 {
    unsafe { fence(queue, Fence::Barrier, (count, events), null_mut()) }
}
