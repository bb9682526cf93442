//! Files of elements: the one way in and the one way out.
//!
//! An [`Input`] is a NumPy file or raw elements, from a file or a pipe. An [`Output`] is either
//! complete, or leaves the earlier file as it was.
//!
//! ```
//! use fpgart::bitstream::ElementType;
//! use fpgart::data::{DataType, Input, Layout, Output};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("ramp.npy");
//! let floats = DataType::from(ElementType::parse("float").unwrap());
//! let mut output = Output::create(&path, Layout::new(floats.clone(), None))?;
//! output.write(bytemuck::cast_slice(&[0.0_f32, 0.5, 1.0]))?;
//! output.finish()?;
//!
//! let mut input = Input::open(&path, floats)?;
//! assert_eq!(input.shape(), Some(&[3][..]));
//! assert_eq!(input.read(2)?, bytemuck::cast_slice::<f32, u8>(&[0.0, 0.5]));
//! # Ok::<(), fpgart::data::DataError>(())
//! ```

pub use fpgart_data::*;
