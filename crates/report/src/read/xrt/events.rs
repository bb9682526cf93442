//! What the spans of XRT's traces mean, in the old layout and in the new.

use std::collections::VecDeque;

use fpgart_bitstream::MAX_ROWS;

use super::streams::{State, Streams};
use crate::Stalls;
use crate::read::intervals::{Interval, Intervals};
use crate::read::part::{Activity, Lane, Part, Source};
use crate::timeline::Shade;

pub(super) fn is_start(call: &str) -> bool {
    ["xrt::run::start", "xrtRunStart", "xrtKernelRun"].contains(&call)
}

fn is_wait(call: &str) -> bool {
    call.starts_with("xrt::run::wait") || call.starts_with("xrtRunWait")
}

/// `READ_BUFFER`, `LOP_WRITE_BUFFER`, `COPY_BUFFER_P2P` and so on, in capitals.
pub(super) fn transfer_kind(event: &str) -> Option<&'static str> {
    match event.trim_start_matches("LOP_").split_once("_BUFFER")?.0 {
        "READ" => Some("read"),
        "WRITE" => Some("write"),
        "COPY" => Some("copy"),
        _ => None,
    }
}

#[derive(Clone, Copy)]
pub(super) enum Stall {
    Memory,
    Dataflow,
    Pipe,
}

#[derive(Clone)]
pub(super) enum Event {
    /// The kernel's name is empty in a low-overhead trace.
    Launch {
        kernel: String,
    },
    Execution {
        unit: String,
        kernel: String,
    },
    Transfer {
        kind: &'static str,
    },
    Stall {
        unit: String,
        cause: Stall,
    },
    Stream {
        monitor: String,
        state: State,
    },
    /// A burst on a port, or a range that the host has marked.
    Detail {
        row: String,
    },
    Load,
    /// Below OpenCL, the calls that start a run and wait for one.
    Start,
    Wait,
    /// It shows only that the host was running.
    Call,
}

impl Event {
    pub fn of_call(name: &str, source: Source) -> Self {
        match name {
            _ if super::is_load(name) => Self::Load,
            "xclExecBuf" => Self::Start,
            _ if source != Source::NativeTrace => Self::Call,
            // A host that drives a kernel through its registers makes no call when it ends.
            _ if is_start(name) || name.ends_with("::write_register") => Self::Start,
            _ if is_wait(name) => Self::Wait,
            _ => Self::Call,
        }
    }
}

/// Adds complete spans to a part.
#[derive(Default)]
pub(super) struct Recorder {
    streams: Streams,
    /// The starts of the native runs that the host has not waited for.
    starts: VecDeque<u64>,
}

impl Recorder {
    pub fn add(
        &mut self,
        event: &Event,
        span: Interval,
        part: &mut Part,
        all: &mut Intervals,
    ) -> Result<(), String> {
        let launch = |kernel| Lane::new(Activity::Launch, Shade::Kernel, kernel);
        match event {
            Event::Launch { kernel } if kernel.is_empty() => {
                part.add(Lane { row: "kernels", ..launch("") }, span, all)
            }
            Event::Launch { kernel } => part.count(launch(kernel), span, all),
            Event::Execution { unit, kernel } => {
                let lane = Lane { activity: Activity::Execution, row: &**unit, ..launch(kernel) };
                part.count(lane, span, all)
            }
            Event::Transfer { kind } => part.count(Lane::transfer(kind), span, all),
            Event::Stall { unit, cause } => {
                let mut stalls = Stalls::default();
                let (nanos, name) = match cause {
                    Stall::Memory => (&mut stalls.memory_ns, "memory"),
                    Stall::Dataflow => (&mut stalls.dataflow_ns, "dataflow"),
                    Stall::Pipe => (&mut stalls.channel_ns, "stream"),
                };
                *nanos = Some(span.length());
                part.unit(unit, None)?.stalls.add(stalls);
                let row = format!("{name} stall: {unit}");
                part.add(Lane::new(Activity::Detail, Shade::Stall, &row), span, all)
            }
            Event::Stream { monitor, state } => {
                self.streams.add(monitor, *state, span.length())?;
                let (shade, row) = match state {
                    State::Flowing => (Shade::Other, monitor.clone()),
                    State::Full => (Shade::Stall, format!("full: {monitor}")),
                    State::Empty => (Shade::Stall, format!("empty: {monitor}")),
                };
                part.add(Lane::new(Activity::Detail, shade, &row), span, all)
            }
            Event::Detail { row } => {
                part.add(Lane::new(Activity::Detail, Shade::Other, row), span, all)
            }
            Event::Load => part.add(Lane::load(), span, all),
            Event::Start => {
                self.starts.extend((self.starts.len() < MAX_ROWS).then_some(span.start));
                Ok(())
            }
            // The trace does not say which run a call is for. Whichever way they are paired, the
            // time that the pairs cover is the same.
            Event::Wait => {
                let run = Interval::new(self.starts.pop_front().unwrap_or(span.start), span.end);
                part.add(Lane { row: "runs, from start to wait", ..launch("") }, run, all)
            }
            Event::Call => Ok(()),
        }
    }

    pub fn finish(self, part: &mut Part) {
        part.misses_kernels |= !self.starts.is_empty() && !part.has(Activity::Launch);
        self.streams.finish(part);
    }
}
