//! What the structs of file layouts are made of. [`Region`](super::region::Region) reads them.

use object::LittleEndian;
pub(super) use object::Pod;

pub(super) type U16 = object::U16<LittleEndian>;
pub(super) type U32 = object::U32<LittleEndian>;
pub(super) type U64 = object::U64<LittleEndian>;
pub(super) type I32 = object::I32<LittleEndian>;
pub(super) const LE: LittleEndian = LittleEndian;

/// Declares structs as they lie in a file, each with the size that its specification gives it.
/// No field needs alignment, so padding must be written as a field.
macro_rules! layouts {
    ($($(#[$doc:meta])* struct $name:ident: $size:literal bytes {
        $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[repr(C)]
        #[allow(non_snake_case, reason = "fields have the specification's names")]
        pub(super) struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        const _: () = assert!(size_of::<$name>() == $size && align_of::<$name>() == 1);

        // SAFETY: each field is plain data, and an alignment of 1 leaves no gap between them.
        unsafe impl $crate::layout::Pod for $name where $($type: $crate::layout::Pod,)* {}
    )*};
}
pub(super) use layouts;

/// The string in a field of fixed size, up to its first NUL.
pub(super) fn string(field: &[u8]) -> String {
    String::from_utf8_lossy(field.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// The field for a string, which is cut short if that leaves no room for its NUL.
#[cfg(feature = "write")]
pub(super) fn string_field<const N: usize>(text: &str) -> [u8; N] {
    let (mut field, length) = ([0; N], text.len().min(N - 1));
    field[..length].copy_from_slice(&text.as_bytes()[..length]);
    field
}

#[cfg(feature = "write")]
pub(super) fn zeroed<T: Pod>() -> T {
    // SAFETY: any bytes are a valid `Pod`.
    unsafe { std::mem::zeroed() }
}
