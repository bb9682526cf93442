//! What a design can fail at, and what it can leave behind.

use std::fmt;
use std::time::Duration;

/// Why a dataflow design cannot do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
pub enum DataflowError {
    /// The design is past a limit, or has stopped with a deadlock or a fault.
    #[error("the design cannot run: {0}")]
    Stopped(String),
    /// The design has no port of that name and direction.
    #[error("the design has no {direction} port \"{name}\"; it has {}", if known.is_empty() { "none".into() } else { known.join(", ") })]
    UnknownPort { direction: &'static str, name: String, known: Vec<String> },
    /// The host's data is not a whole number of the channel's elements.
    #[error("port {port} carries elements of {element} bytes, which {given} bytes do not fit")]
    Size { port: String, element: usize, given: usize },
    /// The design did not write enough in time.
    #[error("port {port} has {found} of {wanted} elements after {after:.1?}")]
    Timeout { port: String, wanted: usize, found: usize, after: Duration },
    /// Autorun kernels go on writing though they take in nothing.
    #[error("the autorun kernels never rest ({}), and are stopped after {items} items for which they used no input", kernels.join(", "))]
    Restless { kernels: Vec<String>, items: u64 },
    /// The design did not go idle in time.
    #[error("the kernels are still at work, or wait for a port's pipe, after {after:.1?}")]
    Busy { after: Duration },
    /// A port's file cannot be used.
    #[error("port {port}: {why}")]
    File { port: String, why: String },
}

/// Elements that nobody had taken when a design finished.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields say what they are")]
pub enum Leftover {
    /// No kernel read these from an input port. A pipe that has not ended may hold more.
    Unread { port: String, elements: u64, may_be_more: bool },
    /// These are in a channel between two kernels.
    Held { channel: String, elements: u64 },
    /// The host has not taken these from an output port that has no file.
    Undrained { port: String, elements: u64 },
}

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unread { port, elements, may_be_more } => {
                let bound = if *may_be_more { "at least " } else { "" };
                write!(f, "port {port} has {bound}{elements} unread elements, which no kernel took")
            }
            Self::Held { channel, elements } => {
                write!(f, "channel {channel} has {elements} unread elements, which no kernel took")
            }
            Self::Undrained { port, elements } => {
                write!(f, "port {port} has no file for the {elements} elements that it was given")
            }
        }
    }
}
