//! A launch that is checked once and repeated.

use std::fmt;
use std::sync::Arc;

use super::arg::Given;
use super::binding::{check_one, position_of};
use super::command::{Command, Work};
use super::schedule::Submission;
use super::{Arg, Args, Kernel, Launch, Timing};
use crate::{ArgProblem, Error, Result};

/// A kernel with its arguments, for launching many times. Only its scalar values can change.
///
/// It stays on one compute unit, and keeps its buffers in their banks for as long as it lives.
///
/// ```
/// let design = fpgart::load("vadd")?;
/// let total = design.device().buffer::<f32>(4)?;
/// let mut add = design.kernel("vadd")?.bind((&total, &[1.0_f32; 4], &total, 4_u32))?;
/// for n in 1..=4_u32 {
///     add.set("n", n)?.launch()?.detach();
/// }
/// assert_eq!(total.to_vec()?, [4.0, 3.0, 2.0, 1.0]);
/// # Ok::<(), fpgart::Error>(())
/// ```
pub struct Bound<'a> {
    /// `None` for an autorun kernel.
    command: Option<Arc<Command>>,
    /// In the kernel's order.
    args: Vec<Arg<'a>>,
    kernel: Kernel,
}

impl Kernel {
    /// Checks the arguments and uploads the slices among them, once for any number of launches.
    ///
    /// Outputs must be buffers, since a `&mut` slice belongs to one launch.
    pub fn bind<'a>(&self, args: impl Args<'a>) -> Result<Bound<'a>> {
        let mut given = args.into_args();
        let take = |arg: &mut Arg<'a>| std::mem::replace(arg, Arg::null());
        let mut args = Vec::from_iter(given.as_mut().iter_mut().map(take));
        if args.iter().any(|arg| matches!(arg.given, Given::Output { .. })) {
            let (expected, given) = ("a buffer for each output".into(), "a `&mut` slice".into());
            return Err(self.refusal(ArgProblem::Mismatch { arg: "bind".into(), expected, given }));
        }
        let command = self.prepare(&mut args, &[], &mut Vec::new())?;
        Ok(Bound { command, args, kernel: self.clone() })
    }

    pub(super) fn refusal(&self, problem: ArgProblem) -> Error {
        Error::Argument { signature: self.info().to_string(), problem }
    }
}

impl<'a> Bound<'a> {
    /// Gives a scalar, a vector or a struct a new value for the launches from now on.
    pub fn set(&mut self, name: &str, value: impl Into<Arg<'a>>) -> Result<&mut Self> {
        let position = position_of(self.kernel.info(), name);
        self.set_at(position.map_err(|problem| self.kernel.refusal(problem))?, value)
    }

    /// The same, by the argument's position among those that the host passes, counted from 0.
    #[inline]
    pub fn set_at(&mut self, position: usize, value: impl Into<Arg<'a>>) -> Result<&mut Self> {
        let mut value = value.into();
        let is_alike = |command: &Command| {
            let Work::Launch(call) = &command.work else { return false };
            call.args.get(position).is_some_and(|arg| arg.shape.is_that_of(&value))
        };
        if !self.command.as_deref().is_some_and(is_alike) {
            check_one(self.kernel.info(), self.kernel.design.device(), position, &mut value)
                .map_err(|problem| self.kernel.refusal(problem))?;
        }
        self.args[position] = value;
        Ok(self)
    }

    /// Queues the kernel behind the work that uses its buffers.
    pub fn launch(&self) -> Result<Launch<'static>> {
        let device = self.kernel.design.device();
        let mut submission = self.command.clone().map(Submission::of);
        let (schedule, values) =
            (device.0.scheduler.lock(), |_| self.args.iter().map(Arg::value_bytes));
        Launch::start(device, schedule, submission.as_mut_slice(), values, Vec::new())
    }

    /// Launches it and waits.
    pub fn run(&self) -> Result<Timing> {
        self.launch()?.wait()
    }
}

impl fmt::Debug for Bound<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bound({})", self.kernel.info())
    }
}
