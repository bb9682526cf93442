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

pub use fpgart_bitstream::{
    ArgInfo, ArgKind, Attempt, Bank, BitField, Bitstream, Board, BundleError, Check, Clock, Damage,
    Description, ElementType, Entry, EnumInfo, FieldInfo, Format, KernelInfo, MAX_NESTING,
    MAX_ROWS, MAX_TEXT_BYTES, Misfit, NumberKind, Outcome, Packer, ReadError, Reason, Register,
    Resolution, ResolveError, Resolver, Shell, Stream, StreamEnd, StructInfo, Target, TypeInfo,
    UnitInfo, Vendor, Verdict, unpack,
};
