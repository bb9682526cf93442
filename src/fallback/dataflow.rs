//! Steering and observing a design with channels.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytemuck::Pod;

use super::engine::PortEnd;
use super::layer::{Design, design_of};
use crate::opencl::Program;
use crate::profile::ChannelReport;

/// Why a dataflow design cannot do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
pub enum DataflowError {
    /// The design is past a limit, or has stopped with a deadlock or a fault.
    #[error("the design cannot run: {0}")]
    Stopped(String),
    /// The design has no port of that name and direction.
    #[error("the design has no {direction} port \"{name}\"; it has {}", if known.is_empty() { "none".into() } else { known.join(", ") })]
    UnknownPort { direction: &'static str, name: String, known: Vec<String> },
    /// The host's data is not a whole number of the channel's elements.
    #[error("port {port} carries elements of {element} bytes, which {given} bytes do not fit")]
    Size { port: String, element: usize, given: usize },
    /// The design did not write enough in time.
    #[error("port {port} has {found} of {wanted} elements after {after:.1?}")]
    Timeout { port: String, wanted: usize, found: usize, after: Duration },
}

type Result<T> = std::result::Result<T, DataflowError>;

/// A design with channels or autorun kernels, on the fallback.
///
/// ```
/// use fpgart::DesignSpec;
///
/// let source = r#"
///     channel int samples __attribute__((io("adc")));
///     kernel void total(global int* sum, int n) {
///         while (n--) *sum += read_channel_intel(samples);
///     }"#;
/// let design = fpgart::Device::open("fallback")?.load(DesignSpec::source(source))?;
/// let dataflow = design.dataflow().expect("it has a channel");
/// dataflow.port("adc")?.feed(&[1, 2, 3])?;
/// let mut sum = [0];
/// design.kernel("total")?.run((&mut sum, 3))?;
/// assert_eq!((sum[0], dataflow.channels()?[0].moved), (6, 3));
/// # Ok::<(), fpgart::Error>(())
/// ```
#[derive(Clone)]
pub struct Dataflow(Arc<Design>);

impl Dataflow {
    pub(crate) fn of(program: &Program) -> Option<Self> {
        design_of(program.raw.0).map(Self)
    }

    /// For each kernel by name, the indices of the arguments that are pipes.
    pub(crate) fn pipes(&self) -> impl Iterator<Item = (&str, u32)> {
        self.0
            .layout
            .kernels
            .iter()
            .flat_map(|kernel| kernel.pipes.iter().map(|pipe| (&*kernel.name, pipe.0)))
    }

    fn engine(&self) -> Result<&super::engine::Engine> {
        self.0.engine().map_err(DataflowError::Stopped)
    }

    /// Varies the schedule from here on. A result that changes with the seed depends on timing.
    /// The default is `FPGART_SEED`.
    pub fn set_seed(&self, seed: u64) -> Result<()> {
        self.engine().map(|engine| engine.change_settings(|settings| settings.seed = Some(seed)))
    }

    /// Lets a full channel grow whenever it would deadlock the design. [`Self::channels`] then has
    /// the depths that were needed. The default is `FPGART_DEEPEN`.
    pub fn deepen(&self) -> Result<()> {
        self.engine().map(|engine| engine.change_settings(|settings| settings.deepens = true))
    }

    /// Promises that the host launches and feeds nothing more, so that a wait for it is a deadlock.
    pub fn seal(&self) -> Result<()> {
        self.engine().map(|engine| engine.change_settings(|settings| settings.is_sealed = true))
    }

    /// What each channel has carried since the design was loaded.
    pub fn channels(&self) -> Result<Vec<ChannelReport>> {
        Ok(self.engine()?.report())
    }

    /// The host's end of an I/O channel, by the name in its `io` attribute, or of a host pipe, by
    /// the name of its argument.
    pub fn port(&self, name: &str) -> Result<Port> {
        let port = Port { dataflow: self.clone(), name: name.into() };
        port.end(None).map(|_| port)
    }
}

/// The host's end of an I/O channel or a host pipe.
#[derive(Clone)]
pub struct Port {
    dataflow: Dataflow,
    name: String,
}

impl Port {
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

    fn misfit(&self, end: &PortEnd, given: usize) -> DataflowError {
        DataflowError::Size { port: self.name.clone(), element: end.element, given }
    }

    /// Whether the design writes to it.
    pub fn is_output(&self) -> bool {
        self.end(Some(true)).is_ok()
    }

    /// Queues elements for the design to read. It does not wait.
    pub fn feed<T: Pod>(&self, data: &[T]) -> Result<()> {
        let (end, bytes) = (self.end(Some(false))?, bytemuck::cast_slice::<T, u8>(data));
        if !bytes.len().is_multiple_of(end.element) {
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

    /// Waits until the design has written `count` elements, and takes them.
    pub fn take<T: Pod>(&self, count: usize, timeout: Duration) -> Result<Vec<T>> {
        let (end, size, start) = (self.end(Some(true))?, size_of::<T>(), Instant::now());
        if size == 0 || !(end.element.is_multiple_of(size) || size.is_multiple_of(end.element)) {
            return Err(self.misfit(&end, size));
        }
        let mut state = end.backlog.state.lock();
        while state.bytes.len() / size < count {
            if let Some(fault) = self.dataflow.engine()?.fault() {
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
            end.backlog.changed.wait_for(&mut state, left.min(Duration::from_millis(50)));
        }
        let mut data = vec![T::zeroed(); count];
        let _ = state.bytes.read_exact(bytemuck::cast_slice_mut(&mut data));
        drop(state);
        end.backlog.touch();
        Ok(data)
    }

    /// Feeds it from a file of raw elements, or drains it into one, which is then replaced.
    pub fn connect(&self, file: impl AsRef<Path>) -> Result<()> {
        let end = self.end(None)?;
        end.backlog.attach(file.as_ref());
        end.backlog.touch();
        Ok(())
    }
}
