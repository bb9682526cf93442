//! Work that failed on the device.

use std::sync::Arc;

use fpgart_opencl::{CallError, Status};

use super::unit::Fabric;

/// A launch or a transfer that the device reported as failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct Failure(Arc<FailureFacts>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{what} failed on the device with {}{}", cause.status, cause.noted())]
struct FailureFacts {
    what: String,
    cause: CallError,
    kind: FailureKind,
}

/// Why work failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// On the fallback, kernels wait for each other for good.
    #[non_exhaustive]
    Deadlock {
        /// Whether one of them waits to write to a full channel, so that more depth may help.
        has_full_channel: bool,
    },
    /// On the fallback, a kernel crashed or failed a check.
    KernelFault,
    /// A card ended a command in an error.
    Aborted,
    /// The host has [cancelled](crate::Design::cancel) the design's kernels.
    Cancelled,
    /// The driver gave some other status.
    Other,
}

impl Failure {
    /// `program` is that of a launch, which its driver may know more about than a status tells.
    pub(super) fn new(what: String, cause: CallError, program: Option<&Fabric>) -> Self {
        let kind = match cause.status {
            Status::DEADLOCK => FailureKind::Deadlock {
                has_full_channel: program
                    .is_some_and(|it| (it.quirks.has_full_channel)(&it.program)),
            },
            Status::KERNEL_FAULT => FailureKind::KernelFault,
            Status::ABORTED => FailureKind::Aborted,
            Status::CANCELLED => FailureKind::Cancelled,
            _ => FailureKind::Other,
        };
        Self(Arc::new(FailureFacts { what, cause, kind }))
    }

    /// The launch or the transfer that failed first, such as `kernel drain`.
    pub fn command(&self) -> &str {
        &self.0.what
    }

    /// Why it failed.
    pub fn kind(&self) -> FailureKind {
        self.0.kind
    }

    /// The driver's status and what it said.
    pub fn cause(&self) -> &CallError {
        &self.0.cause
    }
}
