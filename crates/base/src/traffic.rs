//! What a kernel has moved to and from global memory on the fallback.

use serde::{Deserialize, Serialize};

/// The accesses of one kernel to the buffers that one of its arguments was given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ArgumentTraffic {
    /// The kernel's name.
    pub kernel: String,
    /// The argument's name.
    pub argument: String,
    /// The bytes that its source loads, however often the same ones.
    pub loaded_bytes: u64,
    /// The bytes that its source stores.
    pub stored_bytes: u64,
}
