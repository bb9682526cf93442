//! How long the fallback has run a kernel.

use serde::{Deserialize, Serialize};

/// One kernel since its design was loaded, without the time in which it waited.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunningTime {
    pub name: String,
    pub autorun: bool,
    pub copies: u64,
    /// The launches that have ended, and the shortest and the longest of those.
    pub launches: u64,
    pub min_ns: Option<u64>,
    pub max_ns: Option<u64>,
    /// That of all its copies together, with any launch that has not ended.
    pub total_ns: u64,
}
