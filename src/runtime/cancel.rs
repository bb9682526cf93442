//! Ending a design's kernels before they are done.

use std::time::Duration;

use fpgart_opencl::{CallError, Status};

use super::schedule::Schedule;
use super::wait::Deadline;
use super::{Design, Failure};
use crate::{Error, Result};

/// A kernel that can be stopped does so within a fraction of this.
const PATIENCE: Duration = Duration::from_secs(5);

impl Design {
    /// On the fallback, stops all its kernels and waits until they have ended. Any thread may call it.
    ///
    /// Unfinished launches fail with [`FailureKind::Cancelled`](crate::FailureKind), and the buffers that they write
    /// hold no valid data. The device stays usable. To launch again, load the design again.
    ///
    /// A kernel stops where it uses a channel, waits for memory to change, or has a loop with no
    /// condition. [`DesignSpec::cancellable`](crate::DesignSpec::cancellable) adds all other loops
    /// of OpenCL C. If one has not stopped after five seconds, this gives [`Error::Timeout`].
    ///
    /// No other driver can stop a kernel. There it gives [`Error::CannotCancel`], which says how to
    /// recover the card, and changes nothing.
    ///
    /// ```
    /// use fpgart::{DesignSpec, Device, Error, FailureKind};
    ///
    /// let source = "kernel void hang(volatile global int* flag) { while (!*flag); }";
    /// let design = Device::open("fallback")?.load(DesignSpec::source(source))?;
    /// let launch = design.kernel("hang")?.launch((&[0],))?;
    /// design.cancel()?;
    /// assert!(matches!(launch.wait(), Err(Error::Failed(it)) if it.kind() == FailureKind::Cancelled));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cancel(&self) -> Result<()> {
        let (state, fabric) = (&self.device().0, &self.0.program.fabric);
        let Some(cancel) = state.quirks.cancel else {
            let device = self.device().info().to_string();
            return Err(Error::CannotCancel { device, recovery: state.quirks.recovery });
        };
        // What has ended by now keeps its results.
        drop(state.scheduler.poll());
        let cause = CallError::new("cancel", Status::CANCELLED, Vec::new());
        let failure = Failure::new("the design's work".into(), cause, None);
        fabric.voided_by.get_or_init(|| failure);
        cancel(&fabric.program);
        let have_ended =
            |schedule: &Schedule| self.0.units.iter().flatten().all(|it| schedule.load_of(it) == 0);
        state.wait_until(Deadline::after(Some(PATIENCE)), &"the cancelled kernels", have_ended)
    }
}
