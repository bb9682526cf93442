//! What lowering learns about a dataflow design, for the scheduler.

use std::collections::BTreeSet;

#[derive(Debug, Default)]
pub(super) struct Layout {
    pub channels: Vec<Channel>,
    pub kernels: Vec<Kernel>,
    /// Every call on a channel.
    pub sites: Vec<Site>,
    /// The number of variables in local memory.
    pub locals: usize,
}

/// A channel, or an array of them.
#[derive(Debug, Default)]
pub(super) struct Channel {
    pub name: String,
    pub rank: usize,
    /// The name of the port that is its other end.
    pub port: Option<String>,
    pub ends: Vec<End>,
}

/// A kernel's use of a channel.
#[derive(Debug)]
pub(super) struct End {
    pub kernel: usize,
    pub writes: bool,
    /// The subscripts, where they are plain numbers.
    pub element: Vec<Option<u64>>,
}

#[derive(Debug)]
pub(super) struct Kernel {
    pub name: String,
    pub autorun: bool,
    /// The index of each argument that is a pipe, and its channel.
    pub pipes: Vec<(u32, usize)>,
    /// Whether it may be waiting for memory to change.
    pub is_volatile: bool,
}

#[derive(Debug)]
pub(super) struct Site {
    /// The file and the line.
    pub place: String,
    pub channel: Option<usize>,
}

impl Layout {
    /// What runs here, but what the vendors' compilers refuse.
    pub fn warnings(&self) -> String {
        let mut warnings = String::new();
        for channel in self.channels.iter().filter(|channel| channel.rank == 0) {
            for (writes, verb) in [(true, "written"), (false, "read")] {
                let ends = channel.ends.iter().filter(|end| end.writes == writes);
                let kernels: BTreeSet<&str> =
                    ends.map(|end| &*self.kernels[end.kernel].name).collect();
                if kernels.len() > 1 {
                    let (name, kernels) = (&channel.name, Vec::from_iter(kernels).join(" and "));
                    warnings += &format!(
                        "warning: channel {name} is {verb} by {kernels}; hardware allows one\n"
                    );
                }
            }
        }
        warnings
    }
}
