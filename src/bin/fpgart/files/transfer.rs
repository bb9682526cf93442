//! The text that stands for a buffer on a command line.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use fpgart::bitstream::ElementType;
use fpgart::data::{DataType, Input};

use crate::run::literal;

pub enum Transfer<'a> {
    /// `in.npy`
    Input(&'a Path),
    /// `out.npy:1024` or `out.npy:32x32:float`
    Output { path: &'a Path, shape: Vec<usize>, element: Option<ElementType> },
    /// `in.npy:out.npy`
    Update { from: &'a Path, to: &'a Path },
}

/// What a buffer holds before the kernels run.
pub enum Start {
    Bytes(Rc<Vec<u8>>),
    /// A large file that is still to be read, and the size of its data on the device.
    File(Box<Input>, usize),
    /// So many bytes.
    Zeros(usize),
}

impl<'a> Transfer<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let Some((rest, last)) = text.rsplit_once(':').filter(|_| !Path::new(text).exists()) else {
            return Ok(Self::Input(text.as_ref()));
        };
        if let Some(shape) = literal::dimensions(last) {
            return Ok(Self::Output { path: rest.as_ref(), shape, element: None });
        }
        match rest
            .rsplit_once(':')
            .and_then(|(path, shape)| Some((path, literal::dimensions(shape)?)))
        {
            Some((path, shape)) => {
                let element = ElementType::parse(last)
                    .with_context(|| format!("{last:?} is not an OpenCL type"))?;
                Ok(Self::Output { path: path.as_ref(), shape, element: Some(element) })
            }
            None if last.is_empty() || last.replace(',', "").parse::<f64>().is_ok() => {
                bail!("{last:?} is not a number of elements")
            }
            None => Ok(Self::Update { from: rest.as_ref(), to: last.as_ref() }),
        }
    }

    /// The type of an output's elements, from its own text or else from the design.
    pub fn data_type(&self, declared: DataType) -> Result<DataType> {
        let Self::Output { path, ref shape, element } = *self else { return Ok(declared) };
        if let Some((given, declared)) = element.zip(declared.element) {
            ensure!(given.has_lanes_like(declared), "the kernel writes {declared}, not {given}");
        }
        let data_type = element.map_or(declared, DataType::from);
        ensure!(
            data_type.size.is_some(),
            "the design does not give its type; add one, as in {}:{}:float",
            path.display(),
            Vec::from_iter(shape.iter().map(usize::to_string)).join("x")
        );
        Ok(data_type)
    }
}

pub fn bytes_in(shape: &[usize], element_size: usize) -> Option<usize> {
    shape.iter().try_fold(element_size, |bytes, &extent| bytes.checked_mul(extent))
}
