//! What the fallback has seen of a channel.

use serde::{Deserialize, Serialize};

/// One channel, or one element of a channel array, since its design was loaded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ChannelReport {
    /// Such as `link[3]`.
    pub name: String,
    /// The kernel that writes it, such as `feed` or `cell[1][2]`, or `host` for a port.
    pub writer: Option<String>,
    /// The kernel that reads it.
    pub reader: Option<String>,
    /// The depth that the source declares, and at least 1.
    pub declared_depth: u64,
    /// Its depth now, which is more if it was deepened.
    pub depth: u64,
    /// The items written.
    pub moved: u64,
    /// The items in it now.
    pub fill: u64,
    /// The most items that it has held.
    pub peak_fill: u64,
    /// The writes that found it full.
    pub write_stalls: u64,
    /// The reads that found it empty.
    pub read_stalls: u64,
}
