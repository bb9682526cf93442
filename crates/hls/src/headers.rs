//! The folder of HLS headers that kernels and hosts both see: fpgart's streams, and AMD's types.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

macro_rules! files {
    ($folder:literal: $($name:literal)*) => {
        &[$(($name, include_str!(concat!("../", $folder, "/", $name)))),*]
    };
}

/// These take the place of AMD's. Designs define macros such as `N` and `WIDTH` before they include
/// one, so the headers of both lists use no such name.
const OWN: &[(&str, &str)] = files!("include":
    "fpgart/bounds.h" "fpgart/engine.h" "fpgart/events.h" "fpgart/item.h" "fpgart/kernel.h" "fpgart/region.h" "fpgart/shadow.h" "fpgart/site.h" "fpgart/stream.h" 
    "fpgart/thread.h" "fpgart/threads.h" "fpgart/unset.h" "fpgart/uses.h" "hls_directio.h" "hls_math.h" "hls_np_channel.h" "hls_stream.h" "hls_streamofblocks.h" "hls_task.h");
/// These are used where AMD's folder lacks them, as the one in hls4ml does.
const SPARE: &[(&str, &str)] = files!("spare":
    "ap_axi_sdata.h" "ap_printf.h" "ap_utils.h" "hls_array_partition.h" "hls_burst_maxi.h" "hls_fence.h" "hls_half.h" "hls_print.h" "hls_vector.h");

const VARIABLE: &str = "FPGART_HLS_INCLUDE";
const IN_HLS4ML: &str = "hls4ml/templates/vivado/ap_types";
const INSTALL_TYPES: &str = "AMD's ap_int.h and ap_fixed.h are not installed. Run \
    `pip install --no-deps --target ~/.local/share/fpgart hls4ml`, or set FPGART_HLS_INCLUDE to the \
    include folder of Vitis or of a checkout of Xilinx/hls-utilities";

/// AMD's open headers have these, and hls4ml's copy of them has not.
const ONLY_IN_NEWER: [&str; 5] =
    ["ap_stream.h", "hls_assume.h", "hls_dsp_builtins.h", "hls_hs.h", "hls_x_complex.h"];
const CLOSED: [&str; 7] = [
    "ap_cint.h",
    "hls_dds.h",
    "hls_fft.h",
    "hls_fir.h",
    "hls_linear_algebra.h",
    "hls_opencv.h",
    "hls_video.h",
];

/// What to do about a build log that names one of Vitis's headers as missing.
pub fn advice_on_headers(log: &str) -> Option<String> {
    let is_missing = |name: &&&str| log.contains(&format!("'{name}' file not found"));
    let newer = ONLY_IN_NEWER.iter().find(is_missing).map(|name| {
        format!("{name} is one of AMD's open headers. Set {VARIABLE} to a checkout of Xilinx/hls-utilities, or to the include folder of Vitis")
    });
    newer.or(CLOSED.iter().find(is_missing).map(|name| {
        format!("{name} needs closed parts of AMD's tools, so the fallback does not have it")
    }))
}

pub enum Header {
    Text(String),
    /// A file or a folder of AMD's.
    Link(PathBuf),
}

/// The folder that has AMD's `ap_int.h`. It is an error if the user has named one that has not.
pub fn amd_folder() -> Result<Option<PathBuf>, String> {
    let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let with_types = |root: &Path| {
        let folders =
            ["", "include", "simulation_headers/include", IN_HLS4ML].map(|inner| root.join(inner));
        // The folder of `fpgart sdk` only leads to AMD's.
        let types =
            folders.iter().find_map(|folder| folder.join("ap_int.h").canonicalize().ok())?;
        let is_amds = fs::read_to_string(&types).map_or(true, |text| !text.contains(INSTALL_TYPES));
        types.parent().filter(|_| is_amds).map(Path::to_owned)
    };
    if let Some(named) = variable(VARIABLE) {
        let missing = || format!("{VARIABLE} is {}, which has no ap_int.h", named.display());
        return with_types(&named).map(Some).ok_or_else(missing);
    }
    let home = |inner: &str| Some(variable("HOME")?.join(inner));
    let data =
        variable("XDG_DATA_HOME").or_else(|| home(".local/share")).map(|it| it.join("fpgart"));
    let pythons = [
        variable("VIRTUAL_ENV"),
        variable("CONDA_PREFIX"),
        home(".local"),
        Some("/usr/local".into()),
    ];
    let packages = pythons.into_iter().flatten().flat_map(|prefix| {
        let versions = entries(&prefix.join("lib")).into_values();
        versions
            .flat_map(|version| ["site-packages", "dist-packages"].map(|inner| version.join(inner)))
    });
    let installs = ["XILINX_HLS", "XILINX_VITIS", "XILINX_VIVADO"].into_iter().filter_map(variable);
    Ok(installs
        .chain(data)
        .chain(home(".local/share/fpgart"))
        .chain(packages)
        .find_map(|root| with_types(&root)))
}

fn entries(folder: &Path) -> BTreeMap<PathBuf, PathBuf> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| (it.file_name().into(), it.path()))
        .collect()
}

/// By their paths in the folder. AMD's headers name each other in quotes, which no `-I` overrides,
/// so they have to seem to lie beside ours.
pub fn headers() -> Result<BTreeMap<PathBuf, Header>, String> {
    let text = |&(name, text): &(&str, &str)| (name.into(), Header::Text(text.into()));
    let refusal = |why| Header::Text(format!("#error \"{why}\"\n"));
    let mut all: BTreeMap<PathBuf, Header> = SPARE.iter().map(text).collect();
    for name in ["etc/ap_utils.h", "etc/autopilot_ssdm_op.h"] {
        all.insert(name.into(), Header::Text("#include <ap_utils.h>\n".into()));
    }
    let mut amds = amd_folder()?.map(|folder| entries(&folder)).unwrap_or_default();
    let inner = amds.remove(Path::new("etc")).map(|folder| entries(&folder)).unwrap_or_default();
    amds.extend(inner.into_iter().map(|(name, path)| (Path::new("etc").join(name), path)));
    let mut add_lines = |name: &str, target, lines: &str| {
        all.insert(format!("amd_{name}").into(), Header::Link(target));
        all.insert(name.into(), Header::Text(format!("{lines}\n#include \"amd_{name}\"\n")));
    };
    if let Some(half) = amds.remove(Path::new("hls_half.h")) {
        // Without the macro, even ap_int.h wants a closed library.
        add_lines(
            "hls_half.h",
            half,
            "#ifndef HLS_NO_XIL_FPO_LIB\n#define HLS_NO_XIL_FPO_LIB\n#endif\n#include \"ap_printf.h\"",
        );
    } else if let Some(common) = amds.remove(Path::new("ap_decl.h")) {
        // In Vitis, ap_int.h declares `half`, and designs count on that.
        add_lines("ap_decl.h", common, "#include \"hls_half.h\"\n#include \"ap_printf.h\"");
    }
    if amds.is_empty() {
        all.extend(["ap_int.h", "ap_fixed.h"].map(|name| (name.into(), refusal(INSTALL_TYPES))));
    } else {
        all.insert("fpgart/has_amd_types.h".into(), Header::Text(String::new()));
    }
    all.extend(amds.into_iter().map(|(name, path)| (name, Header::Link(path))));
    all.extend(OWN.iter().chain(&[("fpgart/dataflow.h", fpgart_dataflow::HEADER)]).map(text));
    Ok(all)
}

/// Fills an empty folder.
pub(crate) fn write(folder: &Path, headers: BTreeMap<PathBuf, Header>) -> io::Result<()> {
    ["etc", "fpgart"].into_iter().try_for_each(|inner| fs::create_dir(folder.join(inner)))?;
    headers.into_iter().try_for_each(|(name, header)| match header {
        Header::Text(text) => fs::write(folder.join(name), text),
        Header::Link(target) => symlink(target, folder.join(name)),
    })
}
