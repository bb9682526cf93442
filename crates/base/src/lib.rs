//! What all of fpgart's crates need: paths, text, background jobs, and records that they exchange.

#![allow(missing_docs, reason = "only fpgart's own crates use it")]

pub mod atomic;
pub mod background;
mod channels;
pub mod energy;
pub mod names;
pub mod order;
pub mod paths;
mod running_time;
pub mod sysfs;
pub mod text;
mod traffic;

pub use channels::ChannelReport;
pub use running_time::RunningTime;
pub use traffic::ArgumentTraffic;
