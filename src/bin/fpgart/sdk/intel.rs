//! What stands for an installation of Intel's FPGA SDK for OpenCL.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::folder::Folder;
use super::{Tool, aoc, aocl, libtool};
use crate::exec;

/// The SDK's last release.
pub const RELEASE: &str = "22.4.0";
/// The variant that the device's name starts with.
pub const BOARD: &str = "fallback";
pub const HEADERS: &str = "host/include";
pub const LIBRARIES: &str = "host/linux64/lib";

pub const TOOLS: &[Tool] = &[
    Tool { name: "aoc", run: aoc::run },
    Tool { name: "aocl", run: aocl::run },
    Tool { name: "fpga_crossgen", run: libtool::crossgen },
    Tool { name: "fpga_libtool", run: libtool::libtool },
    Tool { name: "arm-linux-gnueabihf-gcc", run: |line| build_for_this_machine("cc", line) },
    Tool { name: "arm-linux-gnueabihf-g++", run: |line| build_for_this_machine("c++", line) },
];

pub const ROOTS: [&str; 2] = ["INTELFPGAOCLSDKROOT", "ALTERAOCLSDKROOT"];

macro_rules! headers {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../../platform-shims/sdk-headers/intel/", $name)))),*]
    };
}

/// Sets the vendor's variables, and returns the root.
pub fn install(command: &mut Command) -> Result<PathBuf> {
    let mut folder = Folder::with(TOOLS)?;
    let headers = headers!(
        "AOCLUtils/aocl_utils.h",
        "AOCLUtils/opencl.h",
        "AOCLUtils/options.h",
        "AOCLUtils/scoped_ptrs.h",
        "CL/cl.h",
        "CL/cl.hpp",
        "CL/cl_ext.h",
        "CL/cl_ext_altera.h",
        "CL/cl_ext_intelfpga.h",
        "CL/opencl.h"
    );
    for (name, text) in headers {
        folder.file(format!("{HEADERS}/{name}"), text);
    }
    for name in ["opencl.cpp", "options.cpp"] {
        let path = format!("examples_aoc/common/src/AOCLUtils/{name}");
        folder.file(path, "// Build files name this file. All its code is in the header.\n");
    }
    folder.file("init_opencl.sh", "# fpgart sdk has made these settings already.\n");
    folder.vendor_libraries(LIBRARIES)?;
    folder.vendor_libraries("host/arm32/lib")?;
    // CMake looks for it nowhere else.
    if let Some(loader) = system_loader() {
        folder.link(format!("{LIBRARIES}/libOpenCL.so"), loader);
    }
    let root = folder.install(&format!("{RELEASE}/hld"))?;
    command.envs(ROOTS.map(|name| (name, &root)));
    Ok(root)
}

/// Projects for Cyclone V SoCs name their cross compiler, and the fallback runs their hosts here.
fn build_for_this_machine(compiler: &str, line: Vec<OsString>) -> Result<()> {
    let is_for_arm = |word: &&OsString| {
        let stems = ["-march=", "-mcpu=", "-mtune=", "-mfpu=", "-mfloat-abi=", "-marm", "-mthumb"];
        stems.iter().any(|stem| word.as_bytes().starts_with(stem.as_bytes()))
    };
    if line.iter().any(|word| word == "-o") && !line.iter().any(|word| word == "-c") {
        log::warn!("this host is built for this machine, and does not run on an Arm board");
    }
    let mut command = Command::new(compiler);
    // A plain `char` has no sign on Arm.
    command.arg("-funsigned-char").args(line[1..].iter().filter(|word| !is_for_arm(word)));
    exec::replace_with(command)
}

/// The ICD loader that `-lOpenCL` finds. A host that is linked to it also runs on a board.
fn system_loader() -> Option<PathBuf> {
    let answer = Command::new("cc").arg("-print-file-name=libOpenCL.so").output().ok()?;
    let path = PathBuf::from(OsStr::from_bytes(answer.stdout.trim_ascii()));
    path.is_absolute().then_some(path)
}
