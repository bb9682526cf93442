//! The file at the host's end of a port.
//!
//! The scheduler reads a regular file itself, so that a run repeats. Pipes and outputs get a
//! thread each, so that a slow partner stalls only the kernels that wait for it.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fpgart_data::{DataError, DataType, Input, Layout, Output};
use fpgart_dataflow::{Backlog, Link};

/// An output is handed to its thread in pieces of at least this size.
const CHUNK_BYTES: usize = 1 << 16;
/// How often a FIFO that has no writer is tried again.
const RETRY: Duration = Duration::from_millis(20);

type Result<T, E = DataError> = std::result::Result<T, E>;

pub(crate) struct FileLink {
    path: PathBuf,
    data_type: DataType,
    is_live: bool,
    end: End,
    backlog: Weak<Backlog>,
}

enum End {
    Unopened,
    File(Box<Input>),
    /// An empty chunk is the end of the input.
    Pipe {
        chunks: Receiver<Result<Vec<u8>>>,
        has_ended: bool,
    },
    Drain(Drain),
}

struct Drain {
    chunks: Sender<VecDeque<u8>>,
    receipts: Receiver<Result<(), String>>,
    /// It gives back an output that is still to be finished. It ends at the first error and gives
    /// that too, since the scheduler may read the receipt after the host has stopped listening.
    thread: JoinHandle<Result<Option<Output>>>,
    /// The bytes that the thread was given, and those that it has written.
    sent: u64,
    written: u64,
}

impl FileLink {
    /// It is opened when a kernel first needs it.
    pub fn live(path: &Path, data_type: DataType, backlog: &Arc<Backlog>) -> Self {
        let (path, backlog) = (path.into(), Arc::downgrade(backlog));
        Self { path, data_type, is_live: true, end: End::Unopened, backlog }
    }

    pub fn reading(path: &Path, data_type: DataType, backlog: &Arc<Backlog>) -> Result<Self> {
        let mut link = Self { is_live: false, ..Self::live(path, data_type, backlog) };
        link.open_input().map(|()| link)
    }

    pub fn writing(output: Output, backlog: &Arc<Backlog>) -> Result<Self> {
        let link = Self::live(output.path(), DataType::default(), backlog);
        let mut link = Self { is_live: false, ..link };
        link.start_drain(output).map(|()| link)
    }

    fn open_input(&mut self) -> Result<()> {
        let (path, data_type, is_live) = (self.path.clone(), self.data_type.clone(), self.is_live);
        let is_pipe = path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir());
        let open = move || match is_live {
            true => Input::follow(&path, data_type),
            false => Input::open(&path, data_type),
        };
        if !is_pipe {
            self.end = End::File(open()?.into());
            return Ok(());
        }
        let ((sender, chunks), backlog) = (mpsc::sync_channel(4), self.backlog.clone());
        let send = move |chunk| {
            sender.send(chunk).is_ok() && backlog.upgrade().inspect(|it| it.touch()).is_some()
        };
        let pump = move || {
            let Ok(mut input) = open().map_err(|error| send(Err(error))) else { return };
            loop {
                let chunk = input.read_some();
                let has_ended = !chunk.as_ref().is_ok_and(|chunk| !chunk.is_empty());
                if !send(chunk) || (has_ended && !is_live) {
                    return;
                } else if has_ended {
                    thread::sleep(RETRY);
                }
            }
        };
        let refused = |cause: std::io::Error| DataError::Read {
            path: self.path.clone(),
            problem: cause.into(),
        };
        thread::Builder::new().name("fpgart-port".into()).spawn(pump).map_err(refused)?;
        self.end = End::Pipe { chunks, has_ended: false };
        Ok(())
    }

    /// Replaces a live output's file with an empty one.
    pub fn open_output(&mut self) -> Result<()> {
        let mut output =
            Output::under_any_name(&self.path, Layout::new(self.data_type.clone(), None))?;
        output.publish()?;
        self.start_drain(output)
    }

    fn start_drain(&mut self, mut output: Output) -> Result<()> {
        let ((chunks, inbox), (outbox, receipts)) = (mpsc::channel(), mpsc::channel());
        let (backlog, is_live) = (self.backlog.clone(), self.is_live);
        let pump = move || {
            for chunk in inbox {
                let written = output.write(&Vec::from(chunk));
                let written =
                    written.and_then(|()| if is_live { output.publish() } else { Ok(()) });
                let _ = outbox.send(written.as_ref().copied().map_err(DataError::to_string));
                backlog.upgrade().inspect(|backlog| backlog.touch());
                written?;
            }
            if is_live { output.finish().map(|()| None) } else { Ok(Some(output)) }
        };
        let refused = |cause: std::io::Error| DataError::Write {
            path: self.path.clone(),
            problem: cause.into(),
        };
        let thread =
            thread::Builder::new().name("fpgart-port".into()).spawn(pump).map_err(refused)?;
        self.end = End::Drain(Drain { chunks, receipts, thread, sent: 0, written: 0 });
        Ok(())
    }

    fn read_on(&mut self, bytes: &mut VecDeque<u8>, wanted: usize) -> Result<()> {
        while bytes.len() < wanted {
            let chunk = match &mut self.end {
                // A file's format shows only once something is in it.
                End::Unopened
                    if self.path.metadata().is_ok_and(|file| !file.is_file() || file.len() > 0) =>
                {
                    self.open_input()?;
                    continue;
                }
                End::File(input) => input.read(CHUNK_BYTES.div_ceil(self.data_type.bytes()))?,
                End::Pipe { chunks, has_ended } => match chunks.try_recv() {
                    Ok(chunk) => chunk.inspect(|chunk| *has_ended = chunk.is_empty())?,
                    Err(_) => break,
                },
                _ => break,
            };
            if chunk.is_empty() {
                break;
            }
            bytes.extend(chunk);
        }
        Ok(())
    }

    /// Writes `rest` too, and returns the output if it is still to be finished.
    pub fn close(self, rest: VecDeque<u8>) -> Result<Option<Output>> {
        let End::Drain(Drain { chunks, thread, .. }) = self.end else { return Ok(None) };
        let _ = chunks.send(rest);
        drop(chunks);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Link for FileLink {
    fn path(&self) -> &Path {
        &self.path
    }

    fn is_live(&self) -> bool {
        self.is_live
    }

    fn refill(&mut self, bytes: &mut VecDeque<u8>, wanted: usize) -> Result<(), String> {
        self.read_on(bytes, wanted).map_err(|error| error.to_string())
    }

    fn spill(&mut self, bytes: &mut VecDeque<u8>, all: bool) -> Result<(), String> {
        if !all && bytes.len() < CHUNK_BYTES {
            return Ok(());
        }
        if matches!(self.end, End::Unopened) && !bytes.is_empty() {
            self.open_output().map_err(|error| error.to_string())?;
        }
        let End::Drain(drain) = &mut self.end else { return Ok(()) };
        if drain.written < drain.sent {
            match drain.receipts.try_recv() {
                Err(TryRecvError::Empty) => return Ok(()),
                receipt => receipt.unwrap_or(Ok(()))?,
            }
            drain.written = drain.sent;
        }
        if !bytes.is_empty() {
            drain.sent += bytes.len() as u64;
            let _ = drain.chunks.send(std::mem::take(bytes));
        }
        Ok(())
    }

    fn progress(&self) -> (u64, u64) {
        match &self.end {
            End::Drain(drain) => (drain.sent, drain.written),
            _ => (0, 0),
        }
    }

    fn is_flowing(&self) -> bool {
        matches!(self.end, End::Pipe { has_ended: false, .. } | End::Drain(_))
    }

    fn remaining(&self) -> Option<u64> {
        match &self.end {
            End::File(input) => input.remaining(),
            End::Pipe { has_ended: false, .. } => None,
            _ => Some(0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_is_kept_for_the_end_though_the_scheduler_has_seen_it() {
        let backlog = Arc::new(Backlog::new(1, Weak::new()));
        let bytes = DataType { size: Some(1), ..DataType::default() };
        let output = Output::create("/dev/full", Layout::new(bytes, None)).unwrap();
        let (mut link, mut held) = (FileLink::writing(output, &backlog).unwrap(), [7].into());
        while link.spill(&mut held, true).is_ok() {
            thread::yield_now();
        }
        let error = link.close(VecDeque::new()).err().unwrap();
        assert!(error.to_string().contains("cannot write /dev/full"), "{error}");
    }
}
