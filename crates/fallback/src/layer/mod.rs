//! The fallback as an OpenCL dispatch table over pocl's. Its handles are pocl's own.
//!
//! Each `unsafe` function here has the contract of the OpenCL call that it stands for.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on what the host vouched for")]

mod bitcode;
mod compile;
mod enqueue;
mod events;
mod hls;
mod kernels;
mod launch;
mod linking;
mod pipes;
mod programs;
mod shared_memory;
mod user_events;

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Once, OnceLock};

use fpgart_opencl::api::{Api, Handle};
use fpgart_opencl::layer::{Command, Layer, Table};
use nix::libc;
use parking_lot::Mutex;

pub(super) use self::hls::split_name;
pub(super) use self::programs::{DataflowProgram, build_of};
pub(crate) use self::shared_memory::shared_allocation;
pub use self::shared_memory::{forget_allocation, note_allocation};

static POCL: OnceLock<Api> = OnceLock::new();

/// Its table is handed out only after `POCL` is set.
#[inline]
fn pocl() -> Api {
    // `wait` makes a call even when it is set.
    *POCL.get().unwrap_or_else(|| POCL.wait())
}

struct Fallback;

impl Layer for Fallback {
    fn below() -> Api {
        pocl()
    }

    unsafe fn command(command: Command<'_>, enqueue: impl FnOnce(*mut Handle) -> i32) -> i32 {
        unsafe { events::follow(command, |_, event| Ok((enqueue(event), None))) }
    }
}

/// `None` for a second pocl in one process.
pub(super) fn over(api: Api) -> Option<Api> {
    static TABLE: OnceLock<Api> = OnceLock::new();
    let table = || {
        let table = Table::over::<Fallback>().clGetDeviceIDs(list_devices);
        let parts = [
            programs::answer,
            kernels::answer,
            enqueue::answer,
            events::answer,
            linking::answer,
            pipes::answer,
            shared_memory::answer,
            user_events::answer,
        ];
        parts.into_iter().fold(table, |table, answer| answer(table)).finish()
    };
    (POCL.get_or_init(|| api).0 == api.0).then(|| *TABLE.get_or_init(table))
}

/// pocl starts its device here, and sets a handler that skips every division by zero in the whole
/// process. Kernels check their own divisions, and the host's must trap as they would without it.
unsafe extern "system" fn list_devices(
    platform: Handle,
    kind: u64,
    room: u32,
    devices: *mut Handle,
    count: *mut u32,
) -> i32 {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| unsafe {
        let mut hosts: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGFPE, null(), &mut hosts);
        pocl().clGetDeviceIDs(platform, cl_sys::CL_DEVICE_TYPE_ALL, 0, null_mut(), &mut 0);
        libc::sigaction(libc::SIGFPE, &hosts, null_mut());
    });
    unsafe { pocl().clGetDeviceIDs(platform, kind, room, devices, count) }
}

/// Hashes the address of one of pocl's objects, which no host can choose.
#[derive(Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn finish(&self) -> u64 {
        // The low bits pick the bucket, and those of an aligned address are all zero.
        self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| hash.rotate_left(8) ^ u64::from(byte));
    }

    fn write_usize(&mut self, address: usize) {
        self.0 = address as u64;
    }
}

type ByAddress<T> = HashMap<usize, T, BuildHasherDefault<AddressHasher>>;

/// What is kept beside some of pocl's objects, for as long as the host holds them.
pub(crate) struct Registry<T>(Mutex<ByAddress<(usize, Arc<T>)>>);

impl<T> Registry<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(HashMap::with_hasher(BuildHasherDefault::new())))
    }

    pub fn add(&self, handle: Handle, record: Arc<T>) {
        let _stale = self.0.lock().insert(handle.addr(), (1, record));
    }

    pub fn get(&self, handle: Handle) -> Option<Arc<T>> {
        self.0.lock().get(&handle.addr()).map(|(_, record)| record.clone())
    }

    pub fn retain(&self, handle: Handle) {
        self.0.lock().entry(handle.addr()).and_modify(|(references, _)| *references += 1);
    }

    /// Returns the record after the last reference, so that it is dropped outside the lock.
    pub fn release(&self, handle: Handle) -> Option<Arc<T>> {
        let mut records = self.0.lock();
        let (references, _) = records.get_mut(&handle.addr())?;
        *references -= 1;
        if *references == 0 {
            records.remove(&handle.addr()).map(|(_, record)| record)
        } else {
            None
        }
    }
}

/// Defines a retain and a release call that keep a registry in step.
macro_rules! counted {
    ($registry:ident, $retain:ident, $release:ident) => {
        unsafe extern "system" fn retain(handle: Handle) -> i32 {
            $registry.retain(handle);
            unsafe { pocl().$retain(handle) }
        }

        unsafe extern "system" fn release(handle: Handle) -> i32 {
            let _record = $registry.release(handle);
            unsafe { pocl().$release(handle) }
        }
    };
}

use counted;
