//! The OpenCL platform that `fpgart exec` gives to an unmodified host.
//!
//! A release build of the command carries a copy of this library inside it; see `build.rs`.

fpgart::export_opencl_front!();
