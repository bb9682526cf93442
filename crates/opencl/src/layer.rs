//! A dispatch table that passes calls on to another, and answers some of them itself.

#![allow(non_snake_case, non_upper_case_globals, clippy::too_many_arguments)]

use std::ffi::{CStr, c_char, c_void};
use std::{ptr, slice};

use cl_sys::{CL_INVALID_VALUE, CL_SUCCESS};

use super::api::{Api, Callback, EventCallback, Handle, NativeKernel, Notify};

/// The slots of OpenCL 3.0, and room for later ones.
const SLOTS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Fence {
    Marker,
    Barrier,
}

/// What every `clEnqueue…` call has in common.
#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub call: &'static str,
    pub queue: Handle,
    pub waits: &'a [Handle],
    /// Where the host wants the event; null if it wants none.
    pub event: *mut Handle,
    pub blocking: bool,
    pub bytes: Option<usize>,
    pub kernel: Option<Handle>,
    /// The buffers that it moves whole.
    pub memories: &'a [Handle],
    /// The buffers of which it reads or writes a part, each with the offset of that part.
    pub buffers: &'a [(Handle, usize)],
    pub fence: Option<Fence>,
}

impl Command<'_> {
    /// # Safety
    /// The wait list is as OpenCL specifies.
    #[inline]
    pub unsafe fn new(
        call: &'static str,
        queue: Handle,
        (count, waits): (u32, *const Handle),
        event: *mut Handle,
    ) -> Self {
        // SAFETY: by the caller.
        let waits = unsafe { list(waits, count) };
        Self {
            call,
            queue,
            waits,
            event,
            blocking: false,
            bytes: None,
            kernel: None,
            memories: &[],
            buffers: &[],
            fence: None,
        }
    }
}

pub trait Layer {
    fn below() -> Api;

    /// Sees every command. `enqueue` passes it on, and takes the place for its event.
    ///
    /// # Safety
    /// The command's handles and pointers are as OpenCL specifies.
    unsafe fn command(command: Command<'_>, enqueue: impl FnOnce(*mut Handle) -> i32) -> i32;
}

/// A table under construction. Each of its fields can be given another function.
pub struct Table(Vec<usize>);

macro_rules! setters {
    ($($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(dead_code, reason = "no layer answers every call")]
        impl Table {$(
            pub fn $name(mut self, function: unsafe extern "system" fn($($type),*) -> $result) -> Self {
                self.0[$slot] = function as usize;
                self
            }
        )*}
    };
}

all_calls!(setters);

impl Table {
    /// Passes every call on to the layer below.
    pub fn over<L: Layer>() -> Self {
        let mut table = Self(vec![0; SLOTS]);
        macro_rules! plain {
            ($($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {$(
                unsafe extern "system" fn $name<L: Layer>($($arg: $type),*) -> $result {
                    // SAFETY: the host vouches for its arguments.
                    unsafe { L::below().$name($($arg),*) }
                }
                table = table.$name($name::<L>);
            )*};
        }
        macro_rules! commands {
            ($($slot:literal $name:ident($($arg:ident: $type:ty),*) { $($fact:tt: $value:expr),* };)*) => {$(
                unsafe extern "system" fn $name<L: Layer>(
                    queue: Handle, $($arg: $type,)* count: u32, waits: *const Handle, event: *mut Handle,
                ) -> i32 {
                    // SAFETY: the host vouches for its arguments.
                    unsafe {
                        let plain = Command::new(stringify!($name), queue, (count, waits), event);
                        L::command(Command { $($fact: $value,)* ..plain }, |event| {
                            L::below().$name(queue, $($arg,)* count, waits, event)
                        })
                    }
                }
                table = table.$name($name::<L>);
            )*};
        }
        macro_rules! mappings {
            ($($slot:literal $name:ident($($arg:ident: $type:ty),*) { $($fact:tt: $value:expr),* };)*) => {$(
                unsafe extern "system" fn $name<L: Layer>(
                    queue: Handle, $($arg: $type,)* count: u32, waits: *const Handle, event: *mut Handle,
                    status: *mut i32,
                ) -> Handle {
                    let mut address = ptr::null_mut();
                    // SAFETY: the host vouches for its arguments.
                    unsafe {
                        let plain = Command::new(stringify!($name), queue, (count, waits), event);
                        let outcome = L::command(Command { $($fact: $value,)* ..plain }, |event| {
                            let mut status = CL_SUCCESS;
                            address = L::below().$name(queue, $($arg,)* count, waits, event, &mut status);
                            status
                        });
                        store(status, outcome);
                        if outcome == CL_SUCCESS { address } else { ptr::null_mut() }
                    }
                }
                table = table.$name($name::<L>);
            )*};
        }
        plain_calls!(plain);
        command_calls!(commands);
        mapping_calls!(mappings);
        table
    }

    pub fn finish(self) -> Api {
        Api(self.0.leak().as_ptr().cast())
    }
}

/// Writes an optional result.
///
/// # Safety
/// `target` is null or can be written.
pub unsafe fn store<T>(target: *mut T, value: T) {
    if !target.is_null() {
        // SAFETY: by the caller.
        unsafe { target.write_unaligned(value) };
    }
}

/// The null that a failed `clCreate…` call returns.
///
/// # Safety
/// As for [`store`].
pub unsafe fn refuse(status: *mut i32, code: i32) -> Handle {
    // SAFETY: by the caller.
    unsafe { store(status, code) };
    ptr::null_mut()
}

/// # Safety
/// `start` is null, or has `count` items.
pub unsafe fn list<'a, T>(start: *const T, count: u32) -> &'a [T] {
    // SAFETY: by the caller.
    if start.is_null() { &[] } else { unsafe { slice::from_raw_parts(start, count as usize) } }
}

/// # Safety
/// `start` is null or a C string.
pub unsafe fn text(start: *const c_char) -> String {
    // SAFETY: by the caller.
    let string = (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) });
    string.unwrap_or_default().to_string_lossy().into_owned()
}

/// Where the answer of a `clGet…Info` call goes.
#[derive(Clone, Copy)]
pub struct Reply(usize, Handle, *mut usize);

impl Reply {
    /// # Safety
    /// The three are as OpenCL specifies, for as long as the reply lives.
    pub unsafe fn new(room: usize, value: Handle, size_out: *mut usize) -> Self {
        Self(room, value, size_out)
    }

    pub fn bytes(self, answer: &[u8]) -> i32 {
        let Self(room, value, size_out) = self;
        if !value.is_null() && room < answer.len() {
            return CL_INVALID_VALUE;
        }
        // SAFETY: by the caller of `new`; the room is checked.
        unsafe {
            store(size_out, answer.len());
            if !value.is_null() {
                value.cast::<u8>().copy_from(answer.as_ptr(), answer.len());
            }
        }
        CL_SUCCESS
    }

    pub fn value<T: bytemuck::Pod>(self, answer: T) -> i32 {
        self.bytes(bytemuck::bytes_of(&answer))
    }

    pub fn text(self, answer: &str) -> i32 {
        self.bytes(&[answer.as_bytes(), &[0]].concat())
    }
}
