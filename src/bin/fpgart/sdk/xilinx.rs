//! What stands for an installation of Vitis.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use fpgart_hls::Header;

use super::folder::Folder;
use super::{Tool, emconfigutil, platform, platforminfo, vpp};
use crate::exec;

/// The last release before software emulation was deprecated.
pub const RELEASE: &str = "2024.1";

pub const TOOLS: &[Tool] = &[
    Tool { name: "emconfigutil", run: emconfigutil::run },
    Tool { name: "platforminfo", run: platforminfo::run },
    Tool { name: "sdx_analyze", run: no_report },
    Tool { name: "v++", run: vpp::run },
    Tool { name: "vitis-run", run: vpp::vitis_hls::run },
    Tool { name: "vitis_hls", run: vpp::vitis_hls::run },
    Tool { name: "vivado_hls", run: vpp::vitis_hls::run },
    Tool { name: "vivado", run: vpp::vivado::run },
    Tool { name: "xocc", run: vpp::run },
    Tool { name: "xcpp", run: host_compiler },
];

const ROOTS: [&str; 5] =
    ["XILINX_VITIS", "XILINX_VIVADO", "XILINX_HLS", "XILINX_SDX", "XILINX_SDACCEL"];
const XRT_NAMES: [&str; 5] = ["xrt", "libxrt", "libxilinx", "libxdp", "libxma"];
const PLATFORMS: &str = "PLATFORM_REPO_PATHS";
/// Hosts are linked to AMD's model of floating point, which the headers here never call. These are
/// scripts for the linker. Wherever g++ is installed, so are the two libraries that the model needs.
const NO_LIBRARY: &str = "/* empty */\n";
const COMPILERS_LIBRARIES: [(&str, &str); 2] =
    [("libgmp.so", "INPUT(-l:libgmp.so.10)\n"), ("libmpfr.so", "INPUT(-l:libmpfr.so.6)\n")];
const EXTENSIONS: &str =
    include_str!("../../../../platform-shims/sdk-headers/xilinx/CL/cl_ext_xilinx.h");
const STANDARD_EXTENSIONS: &str =
    include_str!("../../../../platform-shims/sdk-headers/xilinx/CL/cl_ext.h");

/// Sets the vendor's variables, and returns the root.
pub fn install(command: &mut Command) -> Result<PathBuf> {
    let mut folder = Folder::with(TOOLS)?;
    let libraries = fpgart::shim::xrt_library_folder().and_then(|it| it.canonicalize().ok());
    match &libraries {
        // Makefiles put it first in the search, where the system's libraries would hide their own.
        Some(system) if system.join("libc.so.6").exists() => {
            for name in fs::read_dir(system)?.flatten().map(|entry| entry.file_name()) {
                if XRT_NAMES.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                    folder.link(Path::new("xrt/lib").join(&name), system.join(&name));
                }
            }
        }
        Some(libraries) => folder.link("xrt/lib", libraries),
        None => folder.vendor_libraries("xrt/lib")?,
    }
    match libraries.as_deref().and_then(xrt_headers) {
        Some(headers) => folder.link("xrt/include", headers),
        None => {
            folder.file("xrt/include/CL/cl_ext_xilinx.h", EXTENSIONS);
            folder.file("xrt/include/CL/cl_ext.h", STANDARD_EXTENSIONS);
        }
    }
    for (name, header) in fpgart_hls::headers().map_err(anyhow::Error::msg)? {
        match header {
            Header::Text(text) => folder.file(Path::new("include").join(name), text),
            Header::Link(target) => folder.link(Path::new("include").join(name), target),
        }
    }
    // SDAccel had its runtime inside it.
    folder.link("runtime/include/1_2", "../../xrt/include");
    folder.link("runtime/lib/x86_64", "../../xrt/lib");
    for script in ["settings64.sh", "xrt/setup.sh"] {
        folder.file(script, "# fpgart sdk has set the variables already.\n");
    }
    for (tools, version) in [("fpo_v7_0", "v7_0"), ("fpo_v7_1", "v7_1")] {
        let model = format!("libIp_floating_point_{version}_bitacc_cmodel.so");
        for (name, script) in [(&*model, NO_LIBRARY)].into_iter().chain(COMPILERS_LIBRARIES) {
            folder.file(format!("lnx64/tools/{tools}/{name}"), script);
        }
    }
    let words = command.get_args().map(Into::into);
    for name in platform::installed(words) {
        folder.file(format!("platforms/{name}/{name}.xpfm"), "<!-- Only its name is read. -->\n");
    }
    let root = folder.install(&format!("Vitis/{RELEASE}"))?;
    if env::var_os(PLATFORMS).is_none() {
        command.env(PLATFORMS, root.join("platforms"));
    }
    command.envs(ROOTS.map(|name| (name, &root))).env("XILINX_XRT", root.join("xrt"));
    Ok(root)
}

/// What AMD's packages have as `include`. Debian's have it one level down, and the libraries too.
fn xrt_headers(libraries: &Path) -> Option<PathBuf> {
    let roots = libraries.ancestors().skip(1).take(2);
    let mut folders =
        roots.flat_map(|root| ["include", "include/xrt"].map(|inner| root.join(inner)));
    folders.find(|folder| folder.join("CL/cl_ext_xilinx.h").exists())
}

/// SDAccel's Makefiles build hosts with its own copy of g++.
fn host_compiler(line: Vec<OsString>) -> Result<()> {
    let mut compiler = Command::new("c++");
    compiler.args(&line[1..]);
    exec::replace_with(compiler)
}

/// SDAccel's Makefiles turn a profile into a page after each run, and fail if they cannot.
fn no_report(_: Vec<OsString>) -> Result<()> {
    log::warn!("sdx_analyze has made no report, since the fallback has no hardware to profile");
    Ok(())
}
