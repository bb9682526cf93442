//! What a front end tells the engine about a design.

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    pub channels: Vec<Channel>,
    pub kernels: Vec<Kernel>,
    /// Every call on a channel.
    pub sites: Vec<Site>,
    /// The number of variables in local memory.
    pub locals: usize,
}

/// A channel, or an array of them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Channel {
    pub name: String,
    pub rank: usize,
    /// The name of the port that is its other end.
    pub port: Option<String>,
    pub ends: Vec<End>,
}

/// A kernel's use of a channel.
#[derive(Debug, Serialize, Deserialize)]
pub struct End {
    pub kernel: usize,
    pub writes: bool,
    /// The subscripts, where they are plain numbers.
    pub element: Vec<Option<u64>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    pub autorun: bool,
    /// The index of each argument that is a pipe, and its channel.
    pub pipes: Vec<(u32, usize)>,
    /// Whether it may be waiting for memory to change.
    pub is_volatile: bool,
    /// Whether another schedule could change what it does or prints, as it can for one that polls.
    pub depends_on_schedule: bool,
    /// The indices of the arguments that it never writes through.
    pub read_only: Vec<u32>,
    /// Enough for one work-item.
    pub stack_bytes: u64,
    /// Is set if each call of its code runs a whole group. Each work-item then adds this many bytes
    /// to the stack.
    pub item_bytes: Option<u64>,
    /// Whether its groups go to [`Engine::work_on`](crate::Engine::work_on), as it uses no channel.
    pub is_on_threads: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Site {
    /// The file and the line.
    pub place: String,
    pub channel: Option<usize>,
}

impl Layout {
    /// Whether it has channels or autorun kernels, and does not just use fibers.
    pub fn is_dataflow(&self) -> bool {
        !self.channels.is_empty() || self.kernels.iter().any(|kernel| kernel.autorun)
    }
}
