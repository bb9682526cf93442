//! What the fuzz targets share. The writers are the tests' own.

#[path = "../../tests/it/support/aocx.rs"]
pub mod aocx;
#[path = "../../tests/it/support/kernels.rs"]
pub mod kernels;
#[path = "../../tests/it/support/xclbin.rs"]
pub mod xclbin;

use fpgart::bitstream::{Bitstream, Board, Vendor};

/// The sections that the `sections` target fills. Its input's first byte picks one.
pub const XCLBIN_SECTIONS: [u32; 8] = [2, 6, 7, 8, 9, 11, 14, 20];
pub const AOCX_SECTIONS: [&str; 4] =
    ["autodiscovery", "kernel_arg_info.xml", "board_spec.xml", "compilation_env"];

/// Reads a file, and does all with it that needs no device.
pub fn exercise(bytes: Vec<u8>) {
    let Ok(file) = Bitstream::from_bytes(bytes) else { return };
    file.description().kernels.iter().for_each(|kernel| drop(kernel.to_string()));
    for vendor in [Vendor::Xilinx, Vendor::Intel, Vendor::Fallback] {
        drop(file.choose(&Board::any(vendor)));
    }
    drop(file.verify());
}
