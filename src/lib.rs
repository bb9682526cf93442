//! Deploys OpenCL designs on Xilinx and Intel FPGA boards, or with no board on a CPU fallback.
//!
//! ```
//! let (a, b) = (vec![1.0_f32; 1024], vec![2.0_f32; 1024]);
//! let mut sum = vec![0.0_f32; 1024];
//!
//! // vadd.xclbin, vadd.aocx or vadd.cl, whichever the device at hand takes.
//! let design = fpgart::load("vadd")?;
//! design.kernel("vadd")?.run((&a, &b, &mut sum, 1024_u32))?;
//! assert_eq!(sum[7], 3.0);
//! # Ok::<(), fpgart::Error>(())
//! ```
//!
//! - [`load`] picks a device that the design fits, and [`Device::open`] picks the device first.
//! - A [`Kernel`] checks its [`Arg`]s before a driver sees them.
//! - A [`Buffer`] keeps data on the device. Work is ordered by the buffers that it uses.
//! - A [`Group`] starts kernels together, and a [`Bound`] launch is checked once and repeated.
//! - A [`Pipeline`] streams batches through kernels, on several cards at once.
//! - [`bindings`] gives a design's structs and kernels Rust types, so that the compiler checks them.
//! - [`bitstream`] finds, reads and checks design files with no device at all.
//! - `data` reads and writes NumPy files and raw elements, with the feature of that name.
//!
//! Warnings go to the [`log`] crate. The library prints nothing itself.
//!
//! # A design is trusted code
//!
//! Loading a design is like linking a C library. fpgart checks the arguments of each launch, but it
//! cannot confine what a kernel does with them. On the fallback and in an emulator, kernels run
//! inside your process and can reach all of its memory. On a board they can reach all of the
//! board's memory, and often some of the host's. Load only designs that you would trust as a program.

// The derive macros name this crate, also where it uses them itself.
extern crate self as fpgart;

pub mod bindings;
pub mod bitstream;
#[cfg(feature = "data")]
pub mod data;
mod driver;
mod environment;
mod error;
#[cfg(feature = "fallback")]
pub mod fallback;
#[cfg(all(doctest, feature = "cli"))]
mod manual;
pub mod power;
pub mod profile;
mod runtime;
#[cfg(feature = "fallback")]
#[doc(hidden)]
pub mod shim;
#[allow(missing_docs, reason = "`shim` shows some of its inner items")]
mod trace;

/// A glob of these lets fpgart's own derive macros take the place of bytemuck's.
mod traits {
    pub use bytemuck::{Pod, Zeroable};
}

pub use driver::{
    BusCard, Confirmation, DeviceInfo, DeviceKind, DriverProblem, Listing, Selector, cards_on_bus,
    devices, doctor, selected_devices, skip_driver_trial,
};
pub use error::{Error, Result};
pub use fpgart_base::text::MAX_SOURCE_BYTES;
pub use fpgart_bitstream::source::SourceError;
pub use fpgart_derive::{Pod, Zeroable};
pub use fpgart_opencl::{CallError, Status};
/// The `half` of OpenCL C and of HLS C++.
pub use half::f16;
pub use runtime::{
    Activity, Arg, ArgProblem, Args, Batch, Bound, Buffer, Design, DesignSpec, Device, Extent,
    Failure, FailureKind, Group, Kernel, Launch, Limit, Mapping, Obstacle, PendingRead,
    PendingWrite, Pipeline, RegisterError, RegisterId, Registers, SizeProblem, Stage, Timing,
    Unfinished, load,
};
pub use traits::*;
