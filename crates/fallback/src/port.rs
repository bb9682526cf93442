//! Feeding and draining a design's I/O channels and host pipes.

use std::any::Any;
use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use fpgart_bitstream::TypeInfo;
use fpgart_data::{DataError, DataType, FileId, Output};
use fpgart_dataflow::{DataflowError, PortEnd, State};

use crate::dataflow::{Dataflow, Result};
use crate::link::FileLink;

/// How often a wait looks whether the design has stopped.
const FAULT_CHECK: Duration = Duration::from_millis(50);

/// The host's end of an I/O channel or a host pipe.
#[derive(Clone)]
pub struct Port {
    dataflow: Dataflow,
    name: String,
    type_info: Option<TypeInfo>,
}

impl Port {
    pub(super) fn new(dataflow: Dataflow, name: &str) -> Result<Self> {
        let port = Self { dataflow, name: name.into(), type_info: None };
        port.end(None).map(|_| port)
    }

    fn end(&self, is_output: Option<bool>) -> Result<PortEnd> {
        let ports = self.dataflow.engine()?.ports.values();
        let ports = ports.filter(|port| is_output.is_none_or(|wanted| wanted == port.is_output));
        ports.clone().find(|port| port.name == self.name).cloned().ok_or_else(|| {
            DataflowError::UnknownPort {
                direction: is_output
                    .map_or("I/O", |is_output| if is_output { "output" } else { "input" }),
                name: self.name.clone(),
                known: ports.map(|port| port.name.clone()).collect(),
            }
        })
    }

    fn type_of(&self, end: &PortEnd) -> DataType {
        self.dataflow.element_type(end.channel).with_fields_of(self.type_info.as_ref())
    }

    fn misfit(&self, end: &PortEnd, given: usize) -> DataflowError {
        DataflowError::Size { port: self.name.clone(), element: self.type_of(end).bytes(), given }
    }

    fn refusal(&self, error: DataError) -> DataflowError {
        DataflowError::File { port: self.name.clone(), why: error.to_string() }
    }

    /// The same port, whose NumPy files are read and written field by field. The type comes from
    /// `Design::port_type`.
    pub fn with_type(self, type_info: Option<&TypeInfo>) -> Self {
        Self { type_info: type_info.cloned(), ..self }
    }

    /// What it carries.
    pub fn data_type(&self) -> DataType {
        self.end(None).map(|end| self.type_of(&end)).unwrap_or_default()
    }

    /// Whether the design writes to it.
    pub fn is_output(&self) -> bool {
        self.end(Some(true)).is_ok()
    }

    /// Queues elements for the design to read. It does not wait.
    pub fn feed<T: Pod>(&self, data: &[T]) -> Result<()> {
        let (end, bytes) = (self.end(Some(false))?, bytemuck::cast_slice::<T, u8>(data));
        if !bytes.len().is_multiple_of(self.type_of(&end).bytes()) {
            return Err(self.misfit(&end, bytes.len()));
        }
        end.backlog.state.lock().bytes.extend(bytes);
        end.backlog.touch();
        Ok(())
    }

    /// Takes all that the design has written so far.
    pub fn drain<T: Pod>(&self) -> Result<Vec<T>> {
        let held = self.end(Some(true))?.backlog.state.lock().bytes.len();
        self.take(held / size_of::<T>().max(1), Duration::ZERO)
    }

    /// Waits until the design has written `count` elements, and takes them. The autorun kernels
    /// run meanwhile, also if nothing has been launched.
    pub fn take<T: Pod>(&self, count: usize, timeout: Duration) -> Result<Vec<T>> {
        let (end, size, start) = (self.end(Some(true))?, size_of::<T>(), Instant::now());
        let element = self.type_of(&end).bytes();
        if size == 0 || !(element.is_multiple_of(size) || size.is_multiple_of(element)) {
            return Err(self.misfit(&end, size));
        }
        let (engine, mut state) = (self.dataflow.engine()?, end.backlog.state.lock());
        while state.bytes.len() / size < count {
            if let Some(fault) = engine.fault() {
                return Err(DataflowError::Stopped(fault.report.to_string()));
            }
            let Some(left) = timeout.checked_sub(start.elapsed()) else {
                let found = state.bytes.len() / size;
                return Err(DataflowError::Timeout {
                    port: self.name.clone(),
                    wanted: count,
                    found,
                    after: timeout,
                });
            };
            engine.change_settings(|settings| settings.takers += 1);
            let is_short = |state: &mut State| state.bytes.len() / size < count;
            end.backlog.changed.wait_while_for(&mut state, is_short, left.min(FAULT_CHECK));
            engine.change_settings(|settings| settings.takers -= 1);
        }
        let mut data = vec![T::zeroed(); count];
        let _ = state.bytes.read_exact(bytemuck::cast_slice_mut(&mut data));
        drop(state);
        end.backlog.touch();
        Ok(data)
    }

    /// Ties it to a file that others use while the design runs, in the formats of `fpgart::data`.
    ///
    /// An input may appear or grow later. An output is replaced at once, and holds all of a
    /// launch's elements when that launch ends.
    pub fn connect(&self, file: impl AsRef<Path>) -> Result<()> {
        let (end, file) = (self.end(None)?, file.as_ref());
        self.refuse_shared(&end, file)?;
        let mut link = FileLink::live(file, self.type_of(&end), &end.backlog);
        if end.is_output {
            link.open_output().map_err(|error| self.refusal(error))?;
        }
        end.backlog.attach(link);
        Ok(())
    }

    /// Feeds it all of a file or a pipe, which is read as an [`Input`](fpgart_data::Input).
    pub fn feed_from(&self, file: impl AsRef<Path>) -> Result<()> {
        let end = self.end(Some(false))?;
        self.refuse_shared(&end, file.as_ref())?;
        let link = FileLink::reading(file.as_ref(), self.type_of(&end), &end.backlog);
        link.map(|link| end.backlog.attach(link)).map_err(|error| self.refusal(error))
    }

    /// Drains it into an output, which [`Self::disconnect`] gives back to be finished.
    pub fn drain_into(&self, output: Output) -> Result<()> {
        let end = self.end(Some(true))?;
        self.refuse_shared(&end, output.path())?;
        let link = FileLink::writing(output, &end.backlog);
        link.map(|link| end.backlog.attach(link)).map_err(|error| self.refusal(error))
    }

    /// Waits until all that the design has written is in its file, and lets go of that file.
    /// Returns the output that [`Self::drain_into`] was given.
    pub fn disconnect(&self) -> Result<Option<Output>> {
        let end = self.end(None)?;
        let mut state = end.backlog.state.lock();
        let Some(link) = state.link.take().filter(|_| end.is_output) else { return Ok(None) };
        let rest = std::mem::take(&mut state.bytes);
        drop(state);
        let Ok(link) = (link as Box<dyn Any>).downcast::<FileLink>() else { return Ok(None) };
        link.close(rest).map_err(|error| self.refusal(error))
    }

    /// Two ports may read one file, but one that writes it must be alone.
    fn refuse_shared(&self, own: &PortEnd, file: &Path) -> Result<()> {
        let Some(identity) = FileId::of(file) else { return Ok(()) };
        let clashes = |other: &&PortEnd| {
            let state = other.backlog.state.lock();
            let theirs = state.link.as_ref().and_then(|link| FileId::of(link.path()));
            other.name != own.name
                && (own.is_output || other.is_output)
                && theirs.as_ref() == Some(&identity)
        };
        match self.dataflow.engine()?.ports.values().find(clashes) {
            Some(other) => Err(DataflowError::File {
                port: self.name.clone(),
                why: format!("{} is also the file of port {}", file.display(), other.name),
            }),
            None => Ok(()),
        }
    }
}
