//! OpenCL's status codes, by name.

use std::fmt;

/// A status code from a driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub i32);

macro_rules! names {
    ($($name:ident)*) => { &[$((cl_sys::$name, stringify!($name))),*] };
}

const CORE: &[(i32, &str)] = names! {
    CL_SUCCESS CL_DEVICE_NOT_FOUND CL_DEVICE_NOT_AVAILABLE CL_COMPILER_NOT_AVAILABLE
    CL_MEM_OBJECT_ALLOCATION_FAILURE CL_OUT_OF_RESOURCES CL_OUT_OF_HOST_MEMORY
    CL_PROFILING_INFO_NOT_AVAILABLE CL_MEM_COPY_OVERLAP CL_IMAGE_FORMAT_MISMATCH
    CL_IMAGE_FORMAT_NOT_SUPPORTED CL_BUILD_PROGRAM_FAILURE CL_MAP_FAILURE
    CL_MISALIGNED_SUB_BUFFER_OFFSET CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
    CL_COMPILE_PROGRAM_FAILURE CL_LINKER_NOT_AVAILABLE CL_LINK_PROGRAM_FAILURE
    CL_DEVICE_PARTITION_FAILED CL_KERNEL_ARG_INFO_NOT_AVAILABLE CL_INVALID_VALUE
    CL_INVALID_DEVICE_TYPE CL_INVALID_PLATFORM CL_INVALID_DEVICE CL_INVALID_CONTEXT
    CL_INVALID_QUEUE_PROPERTIES CL_INVALID_COMMAND_QUEUE CL_INVALID_HOST_PTR CL_INVALID_MEM_OBJECT
    CL_INVALID_IMAGE_FORMAT_DESCRIPTOR CL_INVALID_IMAGE_SIZE CL_INVALID_SAMPLER CL_INVALID_BINARY
    CL_INVALID_BUILD_OPTIONS CL_INVALID_PROGRAM CL_INVALID_PROGRAM_EXECUTABLE
    CL_INVALID_KERNEL_NAME CL_INVALID_KERNEL_DEFINITION CL_INVALID_KERNEL CL_INVALID_ARG_INDEX
    CL_INVALID_ARG_VALUE CL_INVALID_ARG_SIZE CL_INVALID_KERNEL_ARGS CL_INVALID_WORK_DIMENSION
    CL_INVALID_WORK_GROUP_SIZE CL_INVALID_WORK_ITEM_SIZE CL_INVALID_GLOBAL_OFFSET
    CL_INVALID_EVENT_WAIT_LIST CL_INVALID_EVENT CL_INVALID_OPERATION CL_INVALID_GL_OBJECT
    CL_INVALID_BUFFER_SIZE CL_INVALID_MIP_LEVEL CL_INVALID_GLOBAL_WORK_SIZE CL_INVALID_PROPERTY
    CL_INVALID_IMAGE_DESCRIPTOR CL_INVALID_COMPILER_OPTIONS CL_INVALID_LINKER_OPTIONS
    CL_INVALID_DEVICE_PARTITION_COUNT CL_INVALID_PIPE_SIZE CL_INVALID_DEVICE_QUEUE
};

/// Newer than cl-sys, or from extensions.
const OTHERS: &[(i32, &str)] = &[
    (-71, "CL_INVALID_SPEC_ID"),
    (-72, "CL_MAX_SIZE_RESTRICTION_EXCEEDED"),
    (-1000, "CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR"),
    (-1001, "CL_PLATFORM_NOT_FOUND_KHR"),
    (-1057, "CL_DEVICE_PARTITION_FAILED_EXT"),
    (-1058, "CL_INVALID_PARTITION_COUNT_EXT"),
    (-1059, "CL_INVALID_PARTITION_NAME_EXT"),
    (-1111, "CL_PIPE_FULL"),
    (-1112, "CL_PIPE_EMPTY"),
    (-1121, "CL_CONTEXT_TERMINATED_KHR"),
    (Status::DEADLOCK.0, "FPGART_DEADLOCK"),
    (Status::KERNEL_FAULT.0, "FPGART_KERNEL_FAULT"),
    (Status::ABORTED.0, "FPGART_ABORTED"),
    (Status::CANCELLED.0, "FPGART_CANCELLED"),
];

impl Status {
    /// On the fallback: the kernel can never end.
    pub const DEADLOCK: Self = Self(-9001);
    /// On the fallback: a kernel cannot go on, as after an index outside a channel array.
    pub const KERNEL_FAULT: Self = Self(-9002);
    /// On XRT: the card has failed or aborted a command, for which OpenCL there has no code.
    pub const ABORTED: Self = Self(-9003);
    /// On the fallback: the host has cancelled the design's kernels.
    pub const CANCELLED: Self = Self(-9004);

    /// The name in OpenCL's headers, such as `CL_INVALID_BINARY`.
    pub fn name(self) -> Option<&'static str> {
        CORE.iter().chain(OTHERS).find(|(code, _)| *code == self.0).map(|(_, name)| *name)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name().unwrap_or("a status of the driver's own"), self.0)
    }
}

/// A call that a driver refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{call} failed with {status}{}", self.noted())]
#[non_exhaustive]
pub struct CallError {
    /// The OpenCL function.
    pub call: &'static str,
    /// What it returned.
    pub status: Status,
    /// What the driver told the context's callback, and what the code means on this driver.
    pub notes: Vec<String>,
}

impl CallError {
    #[doc(hidden)]
    pub fn new(call: &'static str, status: Status, notes: Vec<String>) -> Self {
        Self { call, status, notes }
    }

    #[doc(hidden)]
    #[inline]
    pub fn check(call: &'static str, status: i32) -> Result<(), Self> {
        match status {
            cl_sys::CL_SUCCESS => Ok(()),
            _ => Err(Self { call, status: Status(status), notes: Vec::new() }),
        }
    }

    /// The notes, each on a line of its own.
    pub fn noted(&self) -> String {
        self.notes.iter().map(|note| format!("\n  {note}")).collect()
    }

    pub fn noting(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }
}

#[cfg(test)]
mod tests {
    use super::Status;

    #[test]
    fn every_standard_code_has_a_name() {
        for code in (-19..=0).chain(-72..=-30) {
            assert!(Status(code).name().is_some(), "{code}");
        }
        assert_eq!(Status(-42).to_string(), "CL_INVALID_BINARY (-42)");
        assert_eq!(Status(-9999).to_string(), "a status of the driver's own (-9999)");
    }
}
