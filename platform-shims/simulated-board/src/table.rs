//! The dispatch table. The host gets pocl's own objects, with their first word pointed at it.

#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{c_char, c_void};
use std::sync::LazyLock;

use cl_sys::CL_OUT_OF_RESOURCES;
use fpgart_opencl::api::{Api, Callback, EventCallback, NativeKernel, Notify};

use crate::pocl::pocl;
use crate::{Handle, commands, devices, faults, memories, programs, store};

const SLOTS: usize = 256;

/// A table under construction.
pub struct Table(Vec<usize>);

/// The board's behaviour.
static INNER: LazyLock<Api> = LazyLock::new(|| {
    let mut table = Table(vec![0; SLOTS]);
    macro_rules! pass_on {
        ($($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {$(
            unsafe extern "system" fn $name($($arg: $type),*) -> $result {
                unsafe { pocl().$name($($arg),*) }
            }
            table = table.$name($name);
        )*};
    }
    fpgart_opencl::all_calls!(pass_on);
    let parts = [devices::answer_in, programs::answer_in, memories::answer_in, commands::answer_in];
    let table = parts.into_iter().fold(table, |table, answer_in| answer_in(table));
    let mut start = table.0.leak().as_ptr();
    unsafe { Api::of((&raw mut start).cast()) }
});

/// The same with its faults, and with every new object adopted.
static OUTER: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let mut table = Table(vec![0; SLOTS]);
    macro_rules! wrap {
        ($($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {$(
            #[allow(unused_mut)]
            unsafe extern "system" fn $name($($arg: $type),*) -> $result {
                let (call, mut event) = (stringify!($name), std::ptr::null_mut::<Handle>());
                unsafe {
                    if faults::fails(call) {
                        $(if stringify!($arg) == "status" { store(pointer(&$arg), CL_OUT_OF_RESOURCES) })*
                        return Answer::FAILURE;
                    }
                    $(if stringify!($arg) == "event" && call.starts_with("clEnqueue") { event = pointer(&$arg) })*
                    let answer = INNER.$name($($arg),*);
                    if answer.is_success() {
                        faults::count(call, !event.is_null());
                        let made = answer.handle().filter(|_| call.starts_with("clCreate"));
                        made.into_iter().chain(event.as_ref().copied()).for_each(|made| adopt(made));
                    }
                    answer
                }
            }
            table = table.$name($name);
        )*};
    }
    fpgart_opencl::all_calls!(wrap);
    table.0
});

macro_rules! setters {
    ($($slot:literal $name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {
        impl Table {$(
            pub fn $name(mut self, function: unsafe extern "system" fn($($type),*) -> $result) -> Self {
                self.0[$slot] = function as usize;
                self
            }
        )*}
    };
}

fpgart_opencl::all_calls!(setters);

/// Has an ICD loader send the object's calls here.
pub unsafe fn adopt(object: Handle) {
    unsafe { object.cast::<*const usize>().write(OUTER.as_ptr()) };
}

/// A platform or a device, with its number in its second word.
pub fn object(number: usize) -> Handle {
    Box::into_raw(Box::new([OUTER.as_ptr() as usize, number])).cast()
}

trait Answer {
    const FAILURE: Self;

    fn is_success(&self) -> bool;

    fn handle(&self) -> Option<Handle> {
        None
    }
}

impl Answer for i32 {
    const FAILURE: Self = CL_OUT_OF_RESOURCES;

    fn is_success(&self) -> bool {
        *self == 0
    }
}

impl Answer for Handle {
    const FAILURE: Self = std::ptr::null_mut();

    fn is_success(&self) -> bool {
        !self.is_null()
    }

    fn handle(&self) -> Option<Handle> {
        Some(*self)
    }
}

impl Answer for () {
    const FAILURE: Self = ();

    fn is_success(&self) -> bool {
        true
    }
}

/// The arguments that are called `status` and `event` are pointers.
unsafe fn pointer<T, U>(argument: &T) -> *mut U {
    unsafe { std::ptr::from_ref(argument).cast::<*mut U>().read() }
}
