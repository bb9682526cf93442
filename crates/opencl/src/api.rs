//! Calls through a driver's ICD dispatch table.

#![allow(missing_docs, reason = "OpenCL specifies these")]

use std::ffi::{c_char, c_void};
use std::ptr;

use bytemuck::Pod;
use cl_sys::{CL_INVALID_OPERATION, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, cl_int};

use super::CallError;

/// A longer answer to a query is not believed.
const MOST_TEXT_BYTES: usize = 16 << 20;

pub type Handle = *mut c_void;
pub type Notify = extern "C" fn(*const c_char, *const c_void, usize, *mut c_void);
/// Takes an object and the host's data.
pub type Callback = unsafe extern "system" fn(Handle, Handle);
pub type EventCallback = unsafe extern "system" fn(Handle, i32, Handle);
pub type NativeKernel = unsafe extern "system" fn(Handle);

/// A driver's dispatch table.
///
/// Entries are read when they are called, since an old driver's table ends before the new ones.
#[derive(Clone, Copy, Debug)]
pub struct Api(pub *const *const c_void);

// SAFETY: the table is constant, its library is never unloaded, and OpenCL calls are thread-safe,
// except on one kernel handle, which needs `&mut`.
unsafe impl Send for Api {}
// SAFETY: as above.
unsafe impl Sync for Api {}

/// An object that a driver handed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Raw(pub Handle);

// SAFETY: OpenCL objects belong to no thread.
unsafe impl Send for Raw {}
// SAFETY: as above.
unsafe impl Sync for Raw {}

/// What a call gives when the driver has no such function.
pub trait Absent {
    const ABSENT: Self;
}

impl Absent for cl_int {
    const ABSENT: Self = CL_INVALID_OPERATION;
}

impl Absent for Handle {
    const ABSENT: Self = ptr::null_mut();
}

impl Absent for () {
    const ABSENT: Self = ();
}

macro_rules! entries {
    ($($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(dead_code, non_snake_case, clippy::too_many_arguments)]
        impl Api {$(
            /// # Safety
            /// The arguments are as OpenCL specifies, and the driver's version has this call.
            #[inline]
            pub unsafe fn $name(self, $($arg: $type),*) -> $result {
                type Entry = Option<unsafe extern "system" fn($($type),*) -> $result>;
                // SAFETY: cl_icd.h fixes the slot and the signature; the caller vouches for the rest.
                unsafe {
                    match *self.0.add($slot).cast::<Entry>() {
                        Some(function) => function($($arg),*),
                        None => Absent::ABSENT,
                    }
                }
            }
        )*}
    };
}

all_calls!(entries);

/// A `clGet…Info` call, given without its last three arguments. It is `unsafe` as that call is.
#[macro_export]
macro_rules! info {
    ($api:expr, $call:ident($($arg:expr),*)) => {
        $crate::api::Info(stringify!($call), move |room, value, size_out| {
            $api.$call($($arg,)* room, value, size_out)
        })
    };
}

pub use info;

impl Api {
    /// # Safety
    /// `platform` came from `clIcdGetPlatformIDsKHR`, so it starts with its table's address.
    pub unsafe fn of(platform: Handle) -> Self {
        // SAFETY: by the caller.
        Self(unsafe { *platform.cast() })
    }

    /// A kernel's `reqd_work_group_size`.
    ///
    /// # Safety
    /// The handles are as `clGetKernelWorkGroupInfo` takes them.
    pub unsafe fn required_local_size(
        self,
        kernel: Handle,
        device: Handle,
    ) -> Result<Option<[usize; 3]>, CallError> {
        let what = CL_KERNEL_COMPILE_WORK_GROUP_SIZE;
        // SAFETY: by the caller.
        let sizes = unsafe { info!(self, clGetKernelWorkGroupInfo(kernel, device, what)) };
        sizes.value().map(|sizes: [usize; 3]| (!sizes.contains(&0)).then_some(sizes))
    }
}

/// What [`info!`] makes: a call's name, and the call.
pub struct Info<Q: Fn(usize, Handle, *mut usize) -> cl_int>(pub &'static str, pub Q);

impl<Q: Query> Info<Q> {
    pub fn value<T: Pod>(self) -> Result<T, CallError> {
        let (Self(call, query), mut value) = (self, T::zeroed());
        CallError::check(call, query(size_of::<T>(), (&raw mut value).cast(), ptr::null_mut()))?;
        Ok(value)
    }

    pub fn text(self) -> Result<String, CallError> {
        let (Self(call, query), mut size) = (self, 0);
        CallError::check(call, query(0, ptr::null_mut(), &mut size))?;
        let mut bytes = vec![0_u8; size.min(MOST_TEXT_BYTES) + 1];
        CallError::check(call, query(bytes.len(), bytes.as_mut_ptr().cast(), ptr::null_mut()))?;
        let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(text).trim().to_owned())
    }
}

/// The tail of every `clGet…Info` call: the room, the value, and where the size goes.
pub trait Query: Fn(usize, Handle, *mut usize) -> cl_int {}

impl<F: Fn(usize, Handle, *mut usize) -> cl_int> Query for F {}

/// A list as OpenCL takes it: its count, and a pointer that is null if it is empty.
pub fn raw_list<T>(items: &[T]) -> (u32, *const T) {
    (items.len() as u32, if items.is_empty() { ptr::null() } else { items.as_ptr() })
}
