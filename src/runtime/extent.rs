//! The global and local size of a launch.

use std::fmt;

use fpgart_bitstream::KernelInfo;
use fpgart_opencl::WorkSize;
use smallvec::SmallVec;

/// A size in one to three dimensions. It converts from `1024`, `[640, 480]` or a slice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extent(SmallVec<[usize; 3]>);

/// How the sizes of a launch do not suit its kernel. Its text goes after the kernel's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
pub enum SizeProblem {
    /// The kernel is known to need a global size.
    #[error("is an NDRange kernel, so it needs a global size")]
    NoGlobal,
    /// A local size means nothing by itself.
    #[error("has a local size but no global size")]
    OnlyLocal,
    /// No kernel could take this size.
    #[error(
        "cannot take the {} size [{size}]: it needs one to three sizes above 0, with a product that fits a word",
        if *is_local { "local" } else { "global" }
    )]
    Invalid { size: Extent, is_local: bool },
    /// The kernel requires another local size.
    #[error("was built for a local size of {required}, not {given}")]
    NotRequired { required: Extent, given: Extent },
    /// The work-items do not fill whole groups.
    #[error("has a local size of {local}, which does not divide the global size {global}")]
    Indivisible { global: Extent, local: Extent },
}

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
    /// One size for each dimension.
    pub fn sizes(&self) -> &[usize] {
        &self.0
    }

    fn padded(&self, is_local: bool) -> Result<[usize; 3], SizeProblem> {
        let items = self.0.iter().try_fold(1_usize, |items, &size| items.checked_mul(size));
        if !(1..=3).contains(&self.0.len()) || items.is_none_or(|items| items == 0) {
            return Err(SizeProblem::Invalid { size: self.clone(), is_local });
        }
        Ok(std::array::from_fn(|dimension| self.0.get(dimension).copied().unwrap_or(1)))
    }
}

/// `None` is a single work-item.
pub(super) fn work_size(
    kernel: &KernelInfo,
    Sizes { global, local }: &Sizes,
) -> Result<Option<WorkSize>, SizeProblem> {
    let local = local.as_ref();
    let Some(extent) = global else {
        return match (kernel.ndrange, local) {
            (false, None) => Ok(None),
            (true, _) => Err(SizeProblem::NoGlobal),
            (false, Some(_)) => Err(SizeProblem::OnlyLocal),
        };
    };
    let global = extent.padded(false)?;
    let given = local.map(|local| local.padded(true)).transpose()?;
    if let (Some(local), Some(required)) = (local, kernel.required_local_size)
        && given != Some(required)
    {
        return Err(SizeProblem::NotRequired { required: required.into(), given: local.clone() });
    }
    // XRT does not take the required size for its default.
    let local = given.or(kernel.required_local_size);
    if let Some(local) = local
        && global.iter().zip(local).any(|(global, local)| !global.is_multiple_of(local))
    {
        return Err(SizeProblem::Indivisible { global: extent.clone(), local: local.into() });
    }
    Ok((extent.0[..] != [1]).then_some(WorkSize {
        dimensions: extent.0.len() as u32,
        global,
        local,
        offset: 0,
    }))
}
