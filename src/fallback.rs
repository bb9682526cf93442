//! The fallback: FPGA designs on the CPU, through pocl.
//!
//! It builds the vendors' dialects, and runs kernels that channels join as fibers on one thread.
//! [`Design::dataflow`](crate::Design::dataflow) leads to what only it can do.
//!
//! ```
//! use fpgart::DesignSpec;
//!
//! let source = r#"
//!     channel int samples __attribute__((io("adc")));
//!     kernel void total(global int* sum, int n) {
//!         while (n--) *sum += read_channel_intel(samples);
//!     }"#;
//! let design = fpgart::Device::open("fallback")?.load(DesignSpec::source(source))?;
//! let dataflow = design.dataflow().expect("it has a channel");
//! dataflow.port("adc")?.feed(&[1, 2, 3])?;
//! let mut sum = [0];
//! design.kernel("total")?.run((&mut sum, 3))?;
//! assert_eq!((sum[0], dataflow.channels()?[0].moved), (6, 3));
//! # Ok::<(), fpgart::Error>(())
//! ```

pub use fpgart_fallback::{
    ChannelInfo, Dataflow, DataflowError, Finding, Leftover, Port, Review, Severity, channel_table,
};
