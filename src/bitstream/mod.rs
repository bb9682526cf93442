//! Design files: finding one, reading it, and saying whether it fits a board.
//!
//! Nothing here needs a device or a driver.
//!
//! ```no_run
//! use fpgart::bitstream::{Board, Resolver, Vendor};
//!
//! let found = Resolver::new().resolve("vadd", &Board::any(Vendor::Xilinx))?;
//! for kernel in &found.bitstream.description().kernels {
//!     println!("{kernel}");
//! }
//! # Ok::<(), fpgart::Error>(())
//! ```

mod age;
mod aocx;
mod board;
mod bundle;
mod bytes;
mod description;
mod element;
mod file;
mod fit;
mod pocl;
mod qoclpb;
mod region;
mod resolve;
mod stand_in;
pub(crate) mod xclbin;
mod xml;

pub(crate) const HLS_REFUSAL: &str =
    "HLS C++, which only the vendor's tools can build; the fallback takes OpenCL C";

pub use board::{Board, Shell, Vendor};
pub use bundle::{BundleError, Packer, unpack};
pub(crate) use description::GlobalMemory;
pub use description::{
    ArgInfo, ArgKind, Bank, Clock, Description, Entry, Format, KernelInfo, Register, Stream,
    StreamEnd, Target, UnitInfo,
};
pub use element::{ElementType, NumberKind};
#[cfg(feature = "fallback")]
pub(crate) use file::KEPT_SOURCE_MAGIC;
pub use file::{Bitstream, ReadError};
pub use fit::{Check, Misfit, Outcome, Verdict};
#[cfg(feature = "cache")]
pub(crate) use region::hex;
pub use region::{Damage, MAX_NESTING, MAX_ROWS, MAX_TEXT_BYTES};
pub use resolve::{Attempt, Reason, Resolution, ResolveError, Resolver};
