//! Steering and observing a design with channels.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Port;
use super::layer::{Design, build_of};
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
    /// Autorun kernels go on writing though they take in nothing.
    #[error("the autorun kernels never rest ({}), and are stopped after {items} items for which they used no input", kernels.join(", "))]
    Restless { kernels: Vec<String>, items: u64 },
    /// The design did not go idle in time.
    #[error("the kernels are still at work, or wait for a port's pipe, after {after:.1?}")]
    Busy { after: Duration },
    /// A port's file cannot be used.
    #[error("port {port}: {why}")]
    File { port: String, why: String },
}

/// Elements that nobody had taken when a design [finished](Dataflow::finish).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields say what they are")]
pub enum Leftover {
    /// No kernel read these from an input port. A pipe that has not ended may hold more.
    Unread { port: String, elements: u64, may_be_more: bool },
    /// These are in a channel that an input port leads to.
    Held { channel: String, elements: u64 },
    /// The host has not taken these from an output port that has no file.
    Undrained { port: String, elements: u64 },
}

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unread { port, elements, may_be_more } => {
                let bound = if *may_be_more { "at least " } else { "" };
                write!(f, "port {port} has {bound}{elements} unread elements, which no kernel took")
            }
            Self::Held { channel, elements } => {
                write!(f, "channel {channel} has {elements} unread elements, which no kernel took")
            }
            Self::Undrained { port, elements } => {
                write!(f, "port {port} has no file for the {elements} elements that it was given")
            }
        }
    }
}

pub(super) type Result<T> = std::result::Result<T, DataflowError>;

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
        let design = build_of(program.raw.0)?.design.clone()?;
        design.layout.is_dataflow().then_some(Self(design))
    }

    /// For each kernel by name, the indices of the arguments that are pipes.
    pub(crate) fn pipes(&self) -> impl Iterator<Item = (&str, u32)> {
        self.0
            .layout
            .kernels
            .iter()
            .flat_map(|kernel| kernel.pipes.iter().map(|pipe| (&*kernel.name, pipe.0)))
    }

    /// `None` if the design cannot run, which its launches then report.
    pub(crate) fn hold(&self) -> Option<super::engine::Hold> {
        Some(self.engine().ok()?.hold())
    }

    pub(super) fn engine(&self) -> Result<&super::engine::Engine> {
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

    /// [Seals](Self::seal) the design, and waits until its launches have ended and the autorun
    /// kernels that are joined to a port have gone idle. It starts them if no launch has.
    ///
    /// It returns what was left over, and gives [`DataflowError::Restless`] for a generator.
    pub fn finish(&self, timeout: Option<Duration>) -> Result<Vec<Leftover>> {
        self.engine()?.finish(timeout)
    }

    /// The host's end of an I/O channel, by the name in its `io` attribute, or of a host pipe, by
    /// the name of its argument.
    pub fn port(&self, name: &str) -> Result<Port> {
        Port::new(self.clone(), name)
    }
}
