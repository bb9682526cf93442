//! The global and local size of a launch.

use std::fmt;

use fpgart_bitstream::KernelInfo;
use fpgart_opencl::WorkSize;
use smallvec::SmallVec;

/// A size in one to three dimensions. It converts from `1024`, `[640, 480]` or a slice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extent(SmallVec<[usize; 3]>);

/// The sizes that the host has given for a launch.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Sizes {
    pub global: Option<Extent>,
    pub local: Option<Extent>,
}

impl From<usize> for Extent {
    fn from(size: usize) -> Self {
        [size].into()
    }
}

impl<const N: usize> From<[usize; N]> for Extent {
    fn from(sizes: [usize; N]) -> Self {
        sizes.as_slice().into()
    }
}

impl From<&[usize]> for Extent {
    fn from(sizes: &[usize]) -> Self {
        Self(sizes.into())
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(usize::to_string).collect::<Vec<_>>().join("x"))
    }
}

impl Extent {
    fn padded(&self, what: &str) -> Result<[usize; 3], String> {
        let items = self.0.iter().try_fold(1_usize, |items, &size| items.checked_mul(size));
        if !(1..=3).contains(&self.0.len()) || items.is_none_or(|items| items == 0) {
            return Err(format!(
                "cannot take the {what} size [{self}]: it needs one to three sizes above 0, with a product that fits a word"
            ));
        }
        Ok(std::array::from_fn(|dimension| self.0.get(dimension).copied().unwrap_or(1)))
    }
}

/// `None` is a single work-item. The error goes after the kernel's name.
pub(super) fn work_size(
    kernel: &KernelInfo,
    Sizes { global, local }: &Sizes,
) -> Result<Option<WorkSize>, String> {
    let local = local.as_ref();
    let Some(extent) = global else {
        return match (kernel.ndrange, local) {
            (false, None) => Ok(None),
            (true, _) => Err("is an NDRange kernel, so it needs a global size".into()),
            (false, Some(_)) => Err("has a local size but no global size".into()),
        };
    };
    let global = extent.padded("global")?;
    let given = local.map(|local| local.padded("local")).transpose()?;
    if let (Some(local), Some(required)) = (local, kernel.required_local_size)
        && given != Some(required)
    {
        return Err(format!(
            "was built for a local size of {}, not {local}",
            Extent::from(required)
        ));
    }
    // XRT does not take the required size for its default.
    let local = given.or(kernel.required_local_size);
    if let Some(local) = local
        && global.iter().zip(local).any(|(global, local)| !global.is_multiple_of(local))
    {
        return Err(format!(
            "has a local size of {}, which does not divide the global size {extent}",
            Extent::from(local)
        ));
    }
    Ok((extent.0[..] != [1]).then_some(WorkSize {
        dimensions: extent.0.len() as u32,
        global,
        local,
        offset: 0,
    }))
}
