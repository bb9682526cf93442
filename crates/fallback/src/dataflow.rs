//! Steering and observing a design with channels.

use std::sync::Arc;
use std::time::Duration;

use fpgart_base::ChannelReport;
use fpgart_dataflow::{DataflowError, Engine, Hold, Leftover};
use fpgart_opencl::Program;

use super::Port;
use super::layer::{DataflowProgram, build_of};

pub(super) type Result<T> = std::result::Result<T, DataflowError>;

/// A design with channels or autorun kernels, on the fallback.
#[derive(Clone)]
pub struct Dataflow(Arc<DataflowProgram>);

impl Dataflow {
    #[doc(hidden)]
    pub fn of(program: &Program) -> Option<Self> {
        let build = build_of(program.raw.0)?;
        let design = build.hls.clone().or(build.design.clone())?;
        (design.layout.is_dataflow() || design.hls.is_some()).then_some(Self(design))
    }

    /// For each kernel by name, the indices of the arguments that are pipes.
    #[doc(hidden)]
    pub fn pipes(&self) -> impl Iterator<Item = (&str, u32)> {
        self.0
            .layout
            .kernels
            .iter()
            .flat_map(|kernel| kernel.pipes.iter().map(|pipe| (&*kernel.name, pipe.0)))
    }

    /// `None` if the design cannot run, which its launches then report.
    #[doc(hidden)]
    pub fn hold(&self) -> Option<Hold> {
        Some(self.engine().ok()?.hold())
    }

    pub(super) fn engine(&self) -> Result<&Engine> {
        self.0.engine().map_err(DataflowError::Stopped)
    }

    pub(super) fn element_type(&self, channel: usize) -> fpgart_data::DataType {
        self.0.simulation().map(|it| it.element_types[channel].clone()).unwrap_or_default()
    }

    /// Varies the schedule from here on. A result that changes with the seed depends on timing.
    /// The default is `FPGART_SEED`.
    pub fn set_seed(&self, seed: u64) -> Result<()> {
        self.engine().map(|engine| engine.change_settings(|settings| settings.seed = Some(seed)))
    }

    /// Limits the threads that run kernels with channels. With one, the peaks and the stalls in
    /// [`Self::channels`] repeat from run to run. The default is `FPGART_THREADS`, or else one for
    /// each core.
    pub fn set_threads(&self, threads: usize) -> Result<()> {
        self.engine()
            .map(|engine| engine.change_settings(|settings| settings.threads = Some(threads)))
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
