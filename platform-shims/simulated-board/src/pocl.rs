//! The pocl underneath.

use std::ffi::c_char;
use std::ptr::null_mut;
use std::sync::LazyLock;

use crate::Handle;

/// The dispatch table up to OpenCL 2.1.
const SLOTS: usize = 139;
const ALL_DEVICES: u64 = 0xffff_ffff;

pub struct Pocl {
    pub table: Vec<usize>,
    pub device: usize,
}

pub static POCL: LazyLock<Pocl> = LazyLock::new(|| unsafe {
    type List = unsafe extern "C" fn(u32, *mut Handle, *mut u32) -> i32;
    type Lookup = unsafe extern "C" fn(*const c_char) -> List;
    type Devices = unsafe extern "C" fn(Handle, u64, u32, *mut Handle, *mut u32) -> i32;
    let library =
        Box::leak(Box::new(libloading::Library::new("libpocl.so.2").expect("pocl loads")));
    let lookup = library.get::<Lookup>(c"clGetExtensionFunctionAddress").expect("pocl is an ICD");
    let (mut platform, mut device) = (null_mut(), null_mut());
    lookup(c"clIcdGetPlatformIDsKHR".as_ptr())(1, &mut platform, null_mut());
    let table = std::slice::from_raw_parts(*platform.cast::<*const usize>(), SLOTS).to_vec();
    std::mem::transmute::<usize, Devices>(table[2])(
        platform,
        ALL_DEVICES,
        1,
        &mut device,
        null_mut(),
    );
    Pocl { table, device: device as usize }
});

pub fn device() -> Handle {
    POCL.device as Handle
}

/// Calls a slot of pocl's table. The signature is inferred, so each argument needs its exact type.
macro_rules! pocl {
    (@any $arg:expr) => { _ };
    ($slot:literal($($arg:expr),*) -> $result:ty) => {{
        #[allow(clippy::missing_transmute_annotations)]
        let function: unsafe extern "C" fn($(pocl!(@any $arg)),*) -> $result =
            std::mem::transmute($crate::pocl::POCL.table[$slot]);
        function($($arg),*)
    }};
}

pub(crate) use pocl;
