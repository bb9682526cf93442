//! Makes the Rust samples of the README and the manual doctests.

#[doc = include_str!("../README.md")]
mod readme {}

#[doc = include_str!("../docs/running.md")]
mod running {}

#[doc = include_str!("../docs/finding-designs.md")]
mod finding_designs {}

#[doc = include_str!("../docs/power.md")]
mod power {}

#[doc = include_str!("../docs/bindings.md")]
mod bindings {}
