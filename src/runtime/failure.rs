//! Work that failed on the device.

use std::sync::Arc;

use fpgart_opencl::{CallError, Status};

/// A launch or a transfer that the device reported as failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct Failure(Arc<FailureFacts>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{what} failed on the device with {}{}", cause.status, cause.noted())]
struct FailureFacts {
    what: String,
    cause: CallError,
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
    /// The driver gave some other status.
    Other,
}

impl Failure {
    pub(super) fn new(what: String, cause: CallError) -> Self {
        Self(Arc::new(FailureFacts { what, cause }))
    }

    /// The launch or the transfer that failed first, such as `kernel drain`.
    pub fn command(&self) -> &str {
        &self.0.what
    }

    /// Why it failed.
    pub fn kind(&self) -> FailureKind {
        match self.cause().status {
            // OpenCL carries nothing but a status and a text from a driver to its host.
            Status::DEADLOCK => FailureKind::Deadlock {
                has_full_channel: self.cause().notes.iter().any(|it| it.contains("which is full")),
            },
            Status::KERNEL_FAULT => FailureKind::KernelFault,
            Status::ABORTED => FailureKind::Aborted,
            _ => FailureKind::Other,
        }
    }

    /// The driver's status and what it said.
    pub fn cause(&self) -> &CallError {
        &self.0.cause
    }
}
