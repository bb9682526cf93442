//! A driver library's platforms and devices. They live as long as the process.

use std::ffi::{CStr, c_char};
use std::path::Path;
use std::ptr;

use bytemuck::Pod;
use cl_sys::{CL_DEVICE_NOT_FOUND, CL_DEVICE_TYPE_ALL, cl_int};
use libloading::Library;

use super::CallError;
use super::api::{Api, Handle, Info, Query, Raw, info};

pub const DOES_NOT_LOAD: &str = "does not load";
const PLATFORM_NOT_FOUND: cl_int = -1001;

type Lookup = unsafe extern "system" fn(*const c_char) -> Handle;
type LookupForPlatform = unsafe extern "system" fn(Handle, *const c_char) -> Handle;
type ListPlatforms = unsafe extern "system" fn(u32, *mut Handle, *mut u32) -> cl_int;

#[derive(Clone, Copy, Debug)]
pub struct Platform {
    pub api: Api,
    pub raw: Raw,
    library: &'static Library,
}

#[derive(Clone, Copy, Debug)]
pub struct DeviceId {
    pub platform: Platform,
    pub raw: Raw,
}

/// Loads a vendor's library. It is never unloaded: its threads and exit handlers outlive any handle.
pub fn load_library(path: &Path) -> Result<&'static Library, String> {
    // SAFETY: the machine's owner registered this library as part of an OpenCL driver.
    let library = unsafe { Library::new(path) }.map_err(|error| load_failure(&error))?;
    Ok(Box::leak(Box::new(library)))
}

pub fn load_failure(error: &libloading::Error) -> String {
    format!("{DOES_NOT_LOAD}: {}", std::error::Error::source(error).unwrap_or(error))
}

pub fn load_platforms(path: &Path) -> Result<Vec<Platform>, String> {
    let library = load_library(path)?;
    let name = c"clIcdGetPlatformIDsKHR";
    // SAFETY: cl_khr_icd gives this function's name and signature.
    let list = unsafe {
        let exported = || library.get::<ListPlatforms>(name).ok().map(|function| *function);
        std::mem::transmute::<Handle, Option<ListPlatforms>>(look_up(library, name))
            .or_else(exported)
    };
    let list = list.ok_or("is not an OpenCL driver: it has no clIcdGetPlatformIDsKHR")?;
    // SAFETY: `enumerate` passes an array with the room that it states.
    let platforms =
        enumerate("clGetPlatformIDs", |room, all, count| unsafe { list(room, all, count) });
    let platforms = platforms.map_err(|error| format!("lists no platform: {error}"))?;
    // SAFETY: each came from clIcdGetPlatformIDsKHR.
    let platform = |raw: Raw| Platform { api: unsafe { Api::of(raw.0) }, raw, library };
    Ok(platforms.into_iter().map(platform).collect())
}

fn look_up(library: &Library, name: &CStr) -> Handle {
    // SAFETY: OpenCL gives this function's name and signature.
    unsafe {
        let lookup = library.get::<Lookup>(c"clGetExtensionFunctionAddress");
        lookup.map_or(ptr::null_mut(), |lookup| lookup(name.as_ptr()))
    }
}

/// Counts first, since XRT writes past an array that is too short.
fn enumerate(
    call: &'static str,
    list: impl Fn(u32, *mut Handle, *mut u32) -> cl_int,
) -> Result<Vec<Raw>, CallError> {
    let mut count = 0;
    match list(0, ptr::null_mut(), &mut count) {
        CL_DEVICE_NOT_FOUND | PLATFORM_NOT_FOUND => return Ok(Vec::new()),
        status => CallError::check(call, status)?,
    }
    let mut all = vec![ptr::null_mut(); count as usize];
    if count > 0 {
        CallError::check(call, list(count, all.as_mut_ptr(), ptr::null_mut()))?;
    }
    Ok(all.into_iter().filter(|handle| !handle.is_null()).map(Raw).collect())
}

impl Platform {
    pub fn text(self, what: u32) -> Result<String, CallError> {
        // SAFETY: a live platform, and room as stated.
        unsafe { info!(self.api, clGetPlatformInfo(self.raw.0, what)) }.text()
    }

    pub fn devices(self) -> Result<Vec<DeviceId>, CallError> {
        // SAFETY: a live platform, and room as stated.
        let devices = enumerate("clGetDeviceIDs", |room, all, count| unsafe {
            self.api.clGetDeviceIDs(self.raw.0, CL_DEVICE_TYPE_ALL, room, all, count)
        })?;
        Ok(devices.into_iter().map(|raw| DeviceId { platform: self, raw }).collect())
    }

    /// A vendor's extension function; null if there is none.
    pub fn extension(self, name: &CStr) -> Handle {
        // SAFETY: OpenCL gives this function's name and signature. Drivers before 1.2 lack it.
        let address = unsafe {
            let lookup =
                self.library.get::<LookupForPlatform>(c"clGetExtensionFunctionAddressForPlatform");
            lookup.map_or(ptr::null_mut(), |lookup| lookup(self.raw.0, name.as_ptr()))
        };
        if address.is_null() { look_up(self.library, name) } else { address }
    }
}

impl DeviceId {
    fn info(self, what: u32) -> Info<impl Query> {
        // SAFETY: a live device.
        unsafe { info!(self.platform.api, clGetDeviceInfo(self.raw.0, what)) }
    }

    /// `None` if the driver has no answer, or an empty one.
    pub fn text(self, what: u32) -> Option<String> {
        self.info(what).text().ok().filter(|text| !text.is_empty())
    }

    /// `None` if the driver has no answer, or answers 0 in place of one.
    pub fn value<T: Pod + PartialEq>(self, what: u32) -> Option<T> {
        self.info(what).value().ok().filter(|value| *value != T::zeroed())
    }
}
