//! Runs tasks that channels join: every task on fibers, and every channel a ring.
//!
//! The engine knows no language. It is given a [`layout::Layout`] and some [`Code`], and that code
//! calls it through [`HEADER`]. Wherever a result could depend on the schedule, it repeats that
//! exactly. It reports a deadlock only when it has proved one.

#![allow(missing_docs, reason = "only fpgart's own crates use it")]

mod abi;
mod admission;
mod ahead;
mod crash;
mod deadlock;
mod engine;
mod error;
mod fiber;
mod idle;
mod launch;
pub mod layout;
mod mailbox;
mod memory;
mod network;
mod order;
mod parts;
mod port;
mod rounds;
mod runner;
mod schedule;
mod settle;
mod spawn;
mod stopwatch;
mod switch;
mod task;
mod threads;
mod turns;
mod wires;

pub use self::abi::{FIRST_SERVICE, Item, Region, UNSET_BYTE};
pub use self::engine::{Engine, PortEnd, keep_reports, kept_reports};
pub use self::error::{DataflowError, Leftover};
pub use self::fiber::Code;
pub use self::launch::{Argument, Fault, FaultKind, Launch, Range};
pub use self::mailbox::{Hold, Mailbox, Settings};
pub use self::network::{ChannelSize, Grid, LARGEST_GROUP, Network, Observer};
pub use self::port::{Backlog, Link, State};
pub use self::stopwatch::TimeObserver;

/// The text of `dataflow.h`.
pub const HEADER: &str = include_str!("dataflow.h");

/// The `log` target of deadlock reports and kernel faults, which also reach the host as errors.
pub const FAULT_TARGET: &str = "fpgart::fault";
