//! Putting the host's commands on the timeline.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cl_sys::*;
use fpgart::shim::trace::{self, DeviceTrace, Kind, Label, Stamp, Track};
use fpgart_base::background::{Ticker, Turn};
use fpgart_opencl::api::{Raw, info};
use fpgart_opencl::layer::Command;
use fpgart_opencl::{Event, Progress};
use parking_lot::Mutex;

use super::{Handle, below, front, kernels};

const LOCK_PATIENCE: Duration = Duration::from_millis(50);
/// Events are collected whenever the host waits, and after this many commands.
const COLLECT_EVERY: usize = 64;

static TRACER: Mutex<Tracer> = Mutex::new(Tracer {
    devices: BTreeMap::new(),
    rows: BTreeMap::new(),
    queues: BTreeMap::new(),
    kernels: BTreeMap::new(),
    buffers: BTreeMap::new(),
    numbered_buffers: 0,
});

struct Tracer {
    devices: BTreeMap<Raw, DeviceTrace>,
    /// By queue and title.
    rows: BTreeMap<(Raw, Arc<str>), Row>,
    /// Each with its device, and whether it is in order.
    queues: BTreeMap<Raw, (Raw, bool)>,
    kernels: BTreeMap<Raw, Arc<str>>,
    /// OpenCL gives a buffer no name, so each has its number in the order of creation.
    buffers: BTreeMap<Raw, u64>,
    numbered_buffers: u64,
}

struct Row {
    device: Raw,
    track: Track,
    pending: VecDeque<(Event, Label, Stamp)>,
}

/// What a queue needs so that its commands can be timed.
pub(super) fn queue_properties() -> u64 {
    if trace::is_on() { CL_QUEUE_PROFILING_ENABLE } else { 0 }
}

pub(super) unsafe fn queue_made(queue: Handle, context: Handle, device: Handle, properties: u64) {
    static WATCHER: OnceLock<Option<Ticker>> = OnceLock::new();
    if queue.is_null() || !trace::is_on() {
        return;
    }
    let mut tracer = TRACER.lock();
    let super::Offered { id, info, .. } = front().device(device);
    if !tracer.devices.contains_key(&id.raw)
        && let Some(trace) = fpgart::shim::trace_of(*id, info)
    {
        // The sampler asks the board for its power until the process ends.
        unsafe { below().clRetainContext(context) };
        tracer.devices.insert(id.raw, trace);
    }
    tracer
        .queues
        .insert(Raw(queue), (id.raw, properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0));
    drop(tracer);
    let watch = |turn| {
        if let Some(mut tracer) = TRACER.try_lock_for(LOCK_PATIENCE) {
            tracer.collect(Some(turn));
        }
    };
    WATCHER.get_or_init(|| trace::watch(watch));
}

pub(super) fn kernel_made(kernel: Handle) {
    if trace::is_on() {
        TRACER.lock().kernels.remove(&Raw(kernel));
    }
}

pub(super) fn buffer_made(buffer: Handle) -> Handle {
    if !buffer.is_null() && trace::is_on() {
        let tracer = &mut *TRACER.lock();
        tracer.numbered_buffers += 1;
        tracer.buffers.insert(Raw(buffer), tracer.numbered_buffers);
    }
    buffer
}

/// Lets go of the events that have ended. XRT refuses another design while one lives.
pub(super) fn collect() {
    if trace::is_on() {
        TRACER.lock().collect(None);
    }
}

fn kind_of(command: &Command<'_>) -> Option<Kind> {
    let kinds = [
        ("Read", Kind::Read),
        ("Write", Kind::Write),
        ("Fill", Kind::Write),
        ("Copy", Kind::Copy),
        ("Memcpy", Kind::Copy),
        ("Migrate", Kind::Copy),
        ("Unmap", Kind::Unmap),
        ("Map", Kind::Map),
    ];
    let transfer =
        || kinds.into_iter().find(|(word, _)| command.call.contains(word)).map(|(_, kind)| kind);
    command.kernel.map(|_| Kind::Kernel).or_else(transfer)
}

/// What the timeline needs to know of a command before it is enqueued. `None` if it is not shown.
pub(super) fn begin(command: &Command<'_>) -> Option<(Kind, Stamp)> {
    Some((trace::is_on().then(|| kind_of(command))??, Stamp::now()))
}

pub(super) unsafe fn enqueued(command: &Command<'_>, (kind, stamp): (Kind, Stamp), event: Event) {
    let mut tracer = TRACER.lock();
    let name = match command.kernel {
        Some(kernel) => tracer
            .kernels
            .entry(Raw(kernel))
            .or_insert_with(|| unsafe { kernels::name(kernel) }.into())
            .clone(),
        None => tracer.transfer_name(command, kind).into(),
    };
    let size = |&memory: &Handle| {
        unsafe { info!(below(), clGetMemObjectInfo(memory, CL_MEM_SIZE)) }.value::<usize>().ok()
    };
    let bytes = command
        .bytes
        .or_else(|| command.memories.first().and(command.memories.iter().map(size).sum()));
    if let Some(row) = tracer.row(Raw(command.queue), &name, kind) {
        let label = Label { track: row.track, name, kind, bytes: bytes.map(|bytes| bytes as u64) };
        row.pending.push_back((event, label, stamp));
        if command.blocking || row.pending.len() % COLLECT_EVERY == 0 {
            tracer.collect(None);
        }
    }
}

impl Tracer {
    /// Such as `write buffer 2`. A copy goes by its target.
    fn transfer_name(&self, command: &Command<'_>, kind: Kind) -> String {
        let verb = if command.call.contains("Migrate") { "migrate" } else { kind.word() };
        let moved = command.memories.iter().chain(command.buffers.last().map(|(buffer, _)| buffer));
        let numbers = moved.map(|&buffer| Some(self.buffers.get(&Raw(buffer))?.to_string()));
        match numbers.collect::<Option<Vec<_>>>().as_deref() {
            None | Some([]) => verb.into(),
            Some([only]) => format!("{verb} buffer {only}"),
            Some(all) => format!("{verb} buffers {}", all.join(", ")),
        }
    }

    /// Each kernel of a queue has a row. So has each kind of transfer, if they can overlap.
    fn row(&mut self, queue: Raw, name: &Arc<str>, kind: Kind) -> Option<&mut Row> {
        let &(device, is_in_order) = self.queues.get(&queue)?;
        let (trace, number) = (self.devices.get(&device)?, self.rows.len());
        let title = match kind {
            Kind::Kernel => name.clone(),
            _ => if is_in_order { "transfers" } else { kind.word() }.into(),
        };
        Some(self.rows.entry((queue, title)).or_insert_with_key(|(_, title)| Row {
            device,
            track: trace.track(number, title),
            pending: VecDeque::new(),
        }))
    }

    /// Only the watching thread has a turn, in which it also marks what is unfinished.
    fn collect(&mut self, turn: Option<Turn>) {
        for row in self.rows.values_mut() {
            let Some(trace) = self.devices.get_mut(&row.device) else { continue };
            while let Some((event, label, stamp)) = row.pending.front_mut() {
                match event.progress() {
                    Progress::Complete => {
                        trace.completed(label.clone(), stamp, event, event.span())
                    }
                    Progress::Failed(_) => trace.failed(label.clone(), stamp),
                    Progress::Unfinished => {
                        turn.into_iter().for_each(|turn| trace.mark(|| label.clone(), stamp, turn));
                        break;
                    }
                }
                row.pending.pop_front();
            }
        }
    }
}
