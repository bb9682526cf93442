//! Design files: finding one, reading it, and saying whether it fits a board.
//!
//! Nothing here needs a device or a driver.

mod age;
#[doc(hidden)]
pub mod aocx;
mod board;
mod bundle;
mod bytes;
mod description;
mod element;
mod file;
mod fit;
mod layout;
mod pocl;
mod qoclpb;
mod region;
mod resolution;
mod resolve;
#[doc(hidden)]
pub mod source;
mod stand_in;
mod types;
#[doc(hidden)]
pub mod xclbin;
mod xml;

pub use board::{Board, Shell, Vendor};
#[doc(hidden)]
pub use bundle::crc32;
pub use bundle::{BundleError, Packer, unpack};
#[doc(hidden)]
pub use description::GlobalMemory;
pub use description::{
    ArgInfo, ArgKind, Bank, Clock, Description, Entry, Format, KernelInfo, Register, Stream,
    StreamEnd, Target, UnitInfo,
};
pub use element::{ElementType, NumberKind};
pub use file::{Bitstream, ReadError};
#[doc(hidden)]
pub use file::{KEPT_FLAGS, KEPT_SOURCE_MAGIC, kept_source};
pub use fit::{Check, Misfit, Outcome, Verdict};
#[doc(hidden)]
pub use region::hex;
pub use region::{Damage, MAX_NESTING, MAX_ROWS, MAX_TEXT_BYTES};
pub use resolution::{Attempt, Reason, Resolution, ResolveError};
pub use resolve::Resolver;
pub use stand_in::OtherKernel;
pub use types::{BitField, EnumInfo, FieldInfo, StructInfo, TypeInfo};
