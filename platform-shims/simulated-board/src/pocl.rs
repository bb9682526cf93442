//! The pocl underneath.

use std::ffi::c_char;
use std::ptr::null_mut;
use std::sync::LazyLock;

use cl_sys::CL_DEVICE_TYPE_ALL;
use fpgart_opencl::api::Api;

use crate::Handle;

/// Its dispatch table and its device.
static POCL: LazyLock<(Api, usize)> = LazyLock::new(|| unsafe {
    type List = unsafe extern "C" fn(u32, *mut Handle, *mut u32) -> i32;
    type Lookup = unsafe extern "C" fn(*const c_char) -> List;
    let library =
        Box::leak(Box::new(libloading::Library::new("libpocl.so.2").expect("pocl loads")));
    let lookup = library.get::<Lookup>(c"clGetExtensionFunctionAddress").expect("pocl is an ICD");
    let (mut platform, mut device) = (null_mut(), null_mut());
    lookup(c"clIcdGetPlatformIDsKHR".as_ptr())(1, &mut platform, null_mut());
    let api = Api::of(platform);
    api.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &mut device, null_mut());
    (api, device as usize)
});

pub fn pocl() -> Api {
    POCL.0
}

pub fn device() -> Handle {
    POCL.1 as Handle
}
