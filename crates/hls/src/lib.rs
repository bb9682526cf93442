//! From Vitis HLS C++ to code for the engine.
//!
//! Clang preprocesses the source with fpgart's own `hls_stream.h` and its kin. `tokens`, `syntax`
//! and `program` read the result, and `effects` works out what each function does to its arguments.
//! `regions`, `streams`, `statics` and `bounds` then add calls into the headers in `include/fpgart`, and clang
//! builds a shared library. `connectivity` and `design` link such objects into compute units.

#![allow(missing_docs, reason = "only fpgart's own crates use it")]

mod bench;
mod bounds;
mod code;
mod compile;
mod connectivity;
mod design;
mod directives;
mod effects;
mod events;
mod headers;
mod kernels;
mod loops;
mod overloads;
mod plain_c;
mod pointers;
mod program;
mod regions;
mod simulated;
mod statics;
mod steps;
mod streams;
mod syntax;
mod threads;
mod tokens;
mod unset;
mod uses;

pub use self::bench::Bench;
pub use self::compile::{Object, Rewritten};
pub use self::connectivity::{Connectivity, End, Stream, Unit, Wiring, config_options};
pub use self::design::{Design, flatten, translate};
pub use self::directives::directive;
pub use self::events::Event;
pub use self::headers::{Header, advice_on_headers, amd_folder, headers};
pub use self::kernels::Kernel;
