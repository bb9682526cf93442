//! A virtual Xilinx card, which plays the kernel driver under the unmodified XRT.
//!
//! A release build of the command carries a copy of this library inside it; see `build.rs`.

fpgart::export_virtual_card!();
