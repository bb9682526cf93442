//! The board maker's library. A board has a sensor if its folder has the file `watts-N`.

use std::ffi::{CStr, c_char};
use std::ptr::null;
use std::sync::LazyLock;
use std::{env, fs};

use libloading::os::unix::Library;

use crate::{Handle, board, devices, store};

const TEMPERATURE: i32 = 5;
const POWER: i32 = 9;

/// Whether the host has linked an MMD, or an `.fcd` file names one. It is only looked for.
pub static IS_FOUND: LazyLock<bool> = LazyLock::new(|| {
    let is_mmd =
        |library: &Library| unsafe { library.get::<fn()>(c"aocl_mmd_get_offline_info") }.is_ok();
    let registered = || {
        let files =
            env::var_os("ACL_BOARD_VENDOR_PATH").into_iter().flat_map(fs::read_dir).flatten();
        let lines: String = files.flat_map(|file| fs::read_to_string(file?.path())).collect();
        let libraries: Vec<_> =
            lines.lines().flat_map(|name| unsafe { Library::new(name) }).collect();
        libraries.leak().iter().any(is_mmd)
    };
    is_mmd(&Library::this()) || registered()
});

/// `clGetBoardExtensionFunctionAddressIntelFPGA`
pub unsafe extern "C" fn look_up(name: *const c_char, device: Handle) -> *const () {
    board::log("mmd lookup");
    if unsafe { CStr::from_ptr(name) } == c"aocl_mmd_card_info"
        && board::sensor("watts", devices::number_of(device)).is_some()
    {
        return card_info as _;
    }
    println!("simulated board: the board's library has no such function");
    null()
}

/// `aocl_mmd_card_info`
unsafe extern "C" fn card_info(
    card: *const c_char,
    what: i32,
    _room: usize,
    value: *mut f32,
    size: *mut usize,
) -> i32 {
    let name = unsafe { CStr::from_ptr(card) }.to_string_lossy();
    let Some(board) = name.strip_prefix("aclsim").and_then(|number| number.parse().ok()) else {
        return -1;
    };
    devices::open_unless_open(board);
    let reading = match what {
        POWER => board::sensor("watts", board),
        TEMPERATURE => board::sensor("celsius", board),
        _ => None,
    };
    let Some(reading) = reading else { return -1 };
    unsafe {
        store(value, reading);
        store(size, size_of::<f32>());
    }
    0
}
