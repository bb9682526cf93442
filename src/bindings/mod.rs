//! Typed hosts: a Rust module with a design's structs, and a method for each of its kernels.
//!
//! `fpgart bindings vadd.cl > src/vadd.rs` writes such a module. With the feature `bindings`, a
//! build script does the same through `generate`. The other items here are what the module uses.
//!
//! ```
//! mod vadd {
//!     include!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/bindings/vadd.rs"));
//! }
//!
//! let mut sum = [0.0; 2];
//! vadd::load()?.vadd(&[1.0, 2.0], &[3.0, 4.0], &mut sum, 2).run()?;
//! assert_eq!(sum, [4.0, 6.0]);
//! # Ok::<(), fpgart::Error>(())
//! ```

mod call;
#[cfg(feature = "bindings")]
mod generate;
mod pointer;
mod signature;

use std::fmt;

pub use call::Call;
#[cfg(feature = "bindings")]
pub use generate::{Bindings, generate};
pub use pointer::{ConstPointer, MutPointer, Pointer};
#[doc(hidden)]
pub use signature::{Parameter, kernel};

use crate::{Pod, Zeroable};

/// The bytes between the fields of a struct, or after them. Comparisons ignore them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct Padding<const BYTES: usize>([u8; BYTES]);

impl<const BYTES: usize> Default for Padding<BYTES> {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl<const BYTES: usize> PartialEq for Padding<BYTES> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<const BYTES: usize> fmt::Debug for Padding<BYTES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("_")
    }
}

/// Reads or makes a member of a union: as many bytes as both types have, and then zeros.
#[doc(hidden)]
pub fn reinterpret<A: Pod, B: Pod>(from: &A) -> B {
    let (mut to, size) = (B::zeroed(), size_of::<A>().min(size_of::<B>()));
    bytemuck::bytes_of_mut(&mut to)[..size].copy_from_slice(&bytemuck::bytes_of(from)[..size]);
    to
}
