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
//! - A [`Group`] starts kernels together.
//! - A [`Pipeline`] streams batches through a kernel, on several cards at once.
//! - [`bitstream`] finds, reads and checks design files with no device at all.
//! - `data` reads and writes NumPy files and raw elements, with the feature of that name.
//!
//! Warnings go to the [`log`] crate. The library prints nothing itself.

mod atomic;
pub mod bitstream;
#[cfg(feature = "shims")]
#[doc(hidden)]
pub mod card;
#[cfg(feature = "data")]
pub mod data;
mod environment;
mod error;
#[macro_use]
mod opencl;
mod driver;
#[cfg(feature = "fallback")]
pub mod fallback;
#[cfg(feature = "shims")]
#[doc(hidden)]
pub mod front;
#[cfg(feature = "fallback")]
mod frontend;
mod order;
mod paths;
pub mod power;
pub mod profile;
mod runtime;
mod source;

pub use bytemuck::{Pod, Zeroable};
pub use driver::{
    BusCard, Confirmation, DeviceInfo, DeviceKind, DriverProblem, Listing, Selector, cards_on_bus,
    devices, doctor, selected_devices, skip_driver_trial,
};
pub use error::{Error, Result};
pub use opencl::{CallError, Status};
pub use runtime::{
    Activity, Arg, ArgProblem, Args, Batch, Buffer, Design, DesignSpec, Device, Extent, Failure,
    Group, Kernel, Launch, Mapping, Pipeline, RegisterError, RegisterId, Registers, Timing,
    Unfinished, load,
};
#[cfg(fuzzing)]
#[doc(hidden)]
pub use source::scan_with_itself as fuzz_source;
pub use source::{MAX_SOURCE_BYTES, SourceError};
