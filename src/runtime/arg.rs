//! What a host can pass to a kernel.

use std::any::{TypeId, type_name};
use std::ops::Range;

use bytemuck::Pod;
use fpgart_bitstream::{ElementType, NumberKind};
use smallvec::SmallVec;

use super::Buffer;
use super::storage::Storage;

pub(super) type ValueBytes = SmallVec<[u8; 16]>;

/// What the checks need to know about a Rust type.
#[derive(Clone, Copy)]
pub(super) struct HostType {
    pub name: &'static str,
    pub size: usize,
    pub element: Option<ElementType>,
}

macro_rules! scalars {
    ($($type:ty: $kind:ident),*) => {
        impl HostType {
            fn of<T: Pod>() -> Self {
                let scalars = [$((TypeId::of::<$type>(), NumberKind::$kind)),*];
                let scalar = scalars.into_iter().find(|(id, _)| *id == TypeId::of::<T>());
                let element = scalar.map(|(_, kind)| ElementType::scalar(kind, size_of::<T>() as u8));
                Self { name: type_name::<T>(), size: size_of::<T>(), element }
            }
        }

        $(impl From<$type> for Arg<'_> {
            #[inline]
            fn from(value: $type) -> Self {
                Self::value(value)
            }
        })*
    };
}

scalars!(
    i8: Signed, i16: Signed, i32: Signed, i64: Signed, isize: Signed,
    u8: Unsigned, u16: Unsigned, u32: Unsigned, u64: Unsigned, usize: Unsigned,
    half::f16: Float, f32: Float, f64: Float
);

/// The bytes of a buffer that an argument stands for.
#[derive(Clone, PartialEq)]
pub(super) enum Reach {
    /// All of them, through a pointer to this one.
    From(usize),
    Only(Range<usize>),
}

pub(super) enum Given<'a> {
    Value(ValueBytes),
    Local { bytes: usize },
    Buffer { storage: &'a Storage, reach: Reach, read_only: bool },
    Null,
    Input(&'a [u8]),
    Output { bytes: &'a mut [u8], is_input_too: bool },
}

impl Given<'_> {
    /// The number of bytes that the kernel can reach.
    pub fn len(&self) -> usize {
        match self {
            Self::Buffer { reach: Reach::Only(range), .. } => range.len(),
            Self::Buffer { storage, .. } => storage.tag.size,
            _ => self.host_bytes().len(),
        }
    }

    /// The data that is still on the host.
    pub fn host_bytes(&self) -> &[u8] {
        match self {
            Self::Value(bytes) => bytes,
            Self::Input(bytes) => bytes,
            Self::Output { bytes, .. } => bytes,
            Self::Local { .. } | Self::Buffer { .. } | Self::Null => &[],
        }
    }
}

/// One argument of a launch. Most convert by themselves:
///
/// | Rust | kernel |
/// |---|---|
/// | `3_u32`, `0.5_f32` | a scalar of that size and kind |
/// | `[f32; 4]` | a vector, `float4` |
/// | `&[T]`, `&Vec<T>` | a pointer; uploaded for this launch |
/// | `&mut [T]`, `&mut Vec<T>` | a pointer; uploaded, and read back by the wait |
/// | `&Buffer<T>`, [`Arg::range`] | a pointer; nothing is transferred |
///
/// Integers may differ in sign from the kernel's type. `u8` data suits a pointer of any type.
///
/// ```
/// use fpgart::Arg;
///
/// let mut sum = [0.0_f32; 2];
/// let args = (&[1.0_f32, 2.0], &[3.0_f32, 4.0], Arg::named("n", 2), Arg::named("sum", Arg::output(&mut sum)));
/// fpgart::load("vadd")?.kernel("vadd")?.run(args)?;
/// assert_eq!(sum, [4.0, 6.0]);
/// # Ok::<(), fpgart::Error>(())
/// ```
pub struct Arg<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) given: Given<'a>,
    pub(super) host_type: HostType,
}

impl<'a> Arg<'a> {
    /// Its bytes, if it is a scalar, a vector or a struct.
    #[inline]
    pub(super) fn value_bytes(&self) -> &[u8] {
        if let Given::Value(bytes) = &self.given { bytes } else { &[] }
    }

    fn of<T: Pod>(given: Given<'a>) -> Self {
        Self { name: None, given, host_type: HostType::of::<T>() }
    }

    fn buffer<T: Pod>(buffer: &'a Buffer<T>, reach: Reach, read_only: bool) -> Self {
        Self::of::<T>(Given::Buffer { storage: &buffer.storage, reach, read_only })
    }

    /// Passes an argument by name. The unnamed ones fill the other places in order.
    pub fn named(name: &'a str, value: impl Into<Self>) -> Self {
        Self { name: Some(name), ..value.into() }
    }

    /// A struct. The kernel may take it by value, or through a pointer that it only reads.
    pub fn value<T: Pod>(value: T) -> Self {
        Self::of::<T>(Given::Value(SmallVec::from_slice(bytemuck::bytes_of(&value))))
    }

    /// A value of any type, as its bytes. Only their number is checked.
    #[inline]
    pub fn bytes(bytes: &[u8]) -> Self {
        let host_type = HostType { name: "raw", size: bytes.len(), element: None };
        Self { name: None, given: Given::Value(SmallVec::from_slice(bytes)), host_type }
    }

    /// Room for `len` elements in each work-group's local memory.
    pub fn local<T: Pod>(len: usize) -> Self {
        Self::of::<T>(Given::Local { bytes: len.saturating_mul(size_of::<T>()) })
    }

    /// A slice that is only read back, which saves its upload. Elements that the kernel does not
    /// write come back with arbitrary values.
    pub fn output<T: Pod>(data: &'a mut [T]) -> Self {
        Self::of::<T>(Given::Output { bytes: bytemuck::cast_slice_mut(data), is_input_too: false })
    }

    /// A buffer that this launch only reads, so that other readers run beside it. A pointer that
    /// the design declares `const` counts as that already.
    pub fn read_only<T: Pod>(buffer: &'a Buffer<T>) -> Self {
        Self::buffer(buffer, Reach::From(0), true)
    }

    /// A pointer to one element of a [shared buffer](crate::Device::shared_buffer).
    pub fn from_element<T: Pod>(buffer: &'a Buffer<T>, index: usize) -> Self {
        Self::buffer(buffer, Reach::From(index.saturating_mul(size_of::<T>())), false)
    }

    /// Some elements of a buffer, which the kernel sees as a buffer of their own. Launches on
    /// ranges that do not overlap do not wait for each other.
    ///
    /// A range must start at a multiple of 4,096 bytes, as those of [`Buffer::split`] do.
    ///
    /// ```
    /// use fpgart::Arg;
    ///
    /// let design = fpgart::load("vadd")?;
    /// let (ones, sum) = (design.device().upload(&[1.0_f32; 5000])?, design.device().buffer::<f32>(5000)?);
    /// for part in sum.split(4) {
    ///     let range = |buffer| Arg::range(buffer, part.clone());
    ///     design.kernel("vadd")?.launch((range(&ones), range(&ones), range(&sum), part.len() as u32))?.detach();
    /// }
    /// assert_eq!(sum.to_vec()?, [2.0; 5000]);
    /// # Ok::<(), fpgart::Error>(())
    /// ```
    pub fn range<T: Pod>(buffer: &'a Buffer<T>, elements: Range<usize>) -> Self {
        let bytes = |index: usize| index.saturating_mul(size_of::<T>());
        Self::buffer(buffer, Reach::Only(bytes(elements.start)..bytes(elements.end)), false)
    }

    /// A null pointer. XRT has none, so there it is an empty buffer.
    pub fn null() -> Self {
        Self::of::<u8>(Given::Null)
    }
}

/// A vector, or a struct whose fields all have one type.
impl<T: Pod, const N: usize> From<[T; N]> for Arg<'_> {
    fn from(lanes: [T; N]) -> Self {
        let mut arg = Self::value(lanes);
        let lanes = u8::try_from(N).ok().filter(|lanes| [2, 3, 4, 8, 16].contains(lanes));
        arg.host_type.element = HostType::of::<T>()
            .element
            .zip(lanes)
            .map(|(scalar, lanes)| ElementType { lanes, ..scalar });
        arg
    }
}

impl<'a, T: Pod> From<&'a Buffer<T>> for Arg<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self::buffer(buffer, Reach::From(0), false)
    }
}

macro_rules! slices {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<'a, T: Pod, $($generics)*> From<&'a $type> for Arg<'a> {
            fn from(data: &'a $type) -> Self {
                Self::of::<T>(Given::Input(bytemuck::cast_slice(&data[..])))
            }
        }

        impl<'a, T: Pod, $($generics)*> From<&'a mut $type> for Arg<'a> {
            fn from(data: &'a mut $type) -> Self {
                Self::of::<T>(Given::Output { bytes: bytemuck::cast_slice_mut(&mut data[..]), is_input_too: true })
            }
        }
    )*};
}

slices!([] [T], [] Vec<T>, [const N: usize] [T; N]);

/// The arguments of a launch: a tuple of up to 16 values that convert into [`Arg`], or a `Vec` or an array of them.
pub trait Args<'a> {
    /// The arguments in order.
    fn into_args(self) -> impl AsMut<[Arg<'a>]>;
}

impl<'a> Args<'a> for Vec<Arg<'a>> {
    fn into_args(self) -> impl AsMut<[Arg<'a>]> {
        self
    }
}

impl<'a, const N: usize> Args<'a> for [Arg<'a>; N] {
    fn into_args(self) -> impl AsMut<[Arg<'a>]> {
        self
    }
}

macro_rules! tuples {
    (@one $($name:ident)*) => {
        impl<'a, $($name: Into<Arg<'a>>),*> Args<'a> for ($($name,)*) {
            #[allow(non_snake_case)]
            fn into_args(self) -> impl AsMut<[Arg<'a>]> {
                let ($($name,)*) = self;
                [$($name.into()),*]
            }
        }
    };
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);
