//! What a generated method takes for a pointer.

use std::marker::PhantomData;
use std::ops::Range;

use crate::{Arg, Buffer, Pod};

/// What a `const` pointer to `T` takes: a slice, a `Vec`, an array, a [`Buffer`] or a [`Pointer`].
#[diagnostic::on_unimplemented(
    message = "the kernel takes a pointer to `{T}` here, and not `{Self}`",
    note = "pass `&[{T}]` or `&fpgart::Buffer<{T}>`"
)]
pub trait ConstPointer<'a, T>: Into<Arg<'a>> {}

/// What a pointer to `T` takes if the kernel may write through it.
///
/// A shared slice is not among them, since its results would be lost. For a pointer that the
/// kernel only reads but does not declare `const`, use [`Pointer::input`].
#[diagnostic::on_unimplemented(
    message = "the kernel may write elements of `{T}` here, so it cannot take `{Self}`",
    note = "pass `&mut [{T}]` or `&fpgart::Buffer<{T}>`",
    note = "if the kernel only reads it, pass `fpgart::bindings::Pointer::input(slice)`"
)]
pub trait MutPointer<'a, T>: Into<Arg<'a>> {}

macro_rules! pointers {
    ($traits:tt for $([$($generics:tt)*] $type:ty),*) => {
        $(pointers!(@one $traits [$($generics)*] $type);)*
    };
    (@one ($($trait:ident),*) $generics:tt $type:ty) => {$(pointers!(@impl $trait $generics $type);)*};
    (@impl $trait:ident [$($generics:tt)*] $type:ty) => {
        impl<'a, T: Pod, $($generics)*> $trait<'a, T> for $type {}
    };
}

pointers!((ConstPointer) for [] &'a [T], [] &'a Vec<T>, [const N: usize] &'a [T; N]);
pointers!((ConstPointer, MutPointer) for
    [] &'a mut [T], [] &'a mut Vec<T>, [const N: usize] &'a mut [T; N], [] &'a Buffer<T>, [] Pointer<'a, T>
);

/// The other things that a pointer to `T` can stand for. Most are those of [`Arg`], with a type.
pub struct Pointer<'a, T>(Arg<'a>, PhantomData<fn() -> T>);

impl<'a, T: Pod> Pointer<'a, T> {
    /// A slice that is uploaded and not read back.
    pub fn input(data: &'a [T]) -> Self {
        Self::untyped(data)
    }

    /// As [`Arg::output`].
    pub fn output(data: &'a mut [T]) -> Self {
        Self::untyped(Arg::output(data))
    }

    /// As [`Arg::read_only`].
    pub fn read_only(buffer: &'a Buffer<T>) -> Self {
        Self::untyped(Arg::read_only(buffer))
    }

    /// As [`Arg::range`].
    pub fn range(buffer: &'a Buffer<T>, elements: Range<usize>) -> Self {
        Self::untyped(Arg::range(buffer, elements))
    }

    /// As [`Arg::null`].
    pub fn null() -> Self {
        Self::untyped(Arg::null())
    }

    /// Any argument, such as a slice of `f32` for a pointer to `float4`. Only the launch checks it.
    pub fn untyped(arg: impl Into<Arg<'a>>) -> Self {
        Self(arg.into(), PhantomData)
    }
}

impl<'a, T> From<Pointer<'a, T>> for Arg<'a> {
    fn from(pointer: Pointer<'a, T>) -> Self {
        pointer.0
    }
}
