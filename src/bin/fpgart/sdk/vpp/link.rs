//! `v++ --link`.

use anyhow::{Result, anyhow, bail, ensure};
use fpgart::bitstream::KernelInfo;
use fpgart_bitstream::xclbin::write::Contents;
use fpgart_hls::{Connectivity, Design, End};

use super::compile::{Compiled, is_source};
use super::memories::Memories;
use super::options::Options;
use crate::sdk::platform::Platform;

/// Returns the xclbin. With sources among its inputs, it compiles them first, as `xocc` did.
pub fn link(options: &Options) -> Result<Vec<u8>> {
    let (sources, files): (Vec<_>, Vec<_>) =
        options.inputs.iter().cloned().partition(|it| is_source(it));
    let compiled = (!sources.is_empty()).then(|| Compiled::of(&sources, options));
    let (mut objects, mut texts, mut others) = (Vec::new(), Vec::new(), Vec::<KernelInfo>::new());
    for compiled in files.iter().map(|path| Compiled::read(path, options)).chain(compiled) {
        match compiled? {
            Compiled::Cpp(object) => objects.push(object),
            Compiled::OpenCl { kernels, text } => {
                others.extend(kernels);
                // One source is often compiled once for each of its kernels.
                texts.extend((!texts.contains(&text)).then_some(text));
            }
            Compiled::Rtl(_) => {}
        }
    }
    let mut connectivity = Connectivity::default();
    options.others.iter().for_each(|(name, value)| _ = connectivity.add(name, value));
    let design = Design::link(objects, (texts.join("\n"), &others), &connectivity)
        .map_err(|why| anyhow!("cannot link: {why}"))?;
    if let Some(end) = design.open_ends().next() {
        bail!(
            "cannot link: the stream {} is connected to nothing; it needs a stream_connect",
            design.name_of(end)
        );
    }
    if texts.len() > 1 {
        let joined = fpgart::DesignSpec::source(&design.opencl);
        let built = fpgart::Device::open(fpgart::bitstream::Vendor::Fallback)?.load(joined);
        built.map_err(|error| {
            anyhow!("cannot link: the fallback builds all the OpenCL C as one source, and {error}")
        })?;
    }

    let mut kernels = design.kernels_on_board();
    let in_cpp = kernels.iter().map(|kernel| kernel.name.clone()).collect();
    kernels.extend(others.into_iter().map(|kernel| design.with_units(kernel)));
    let platform = Platform::named(options.platform.as_deref().unwrap_or_default());
    let mut memories = Memories::of(&platform, design.wiring.banks.iter().map(|it| &*it.1));
    let hooks = options.others.iter().filter_map(|(_, value)| value.rsplit(['=', ',']).next());
    for script in hooks.filter(|it| it.ends_with(".tcl")) {
        memories.resize_plram(&fpgart_base::text::read_text(script.as_ref()).unwrap_or_default());
    }
    for kernel in &mut kernels {
        for unit in &mut kernel.units {
            // XRT's table has room for 63 characters.
            ensure!(
                kernel.name.len() + unit.name.len() < 63,
                "cannot link: the name {}:{} is longer than 63 characters",
                kernel.name,
                unit.name
            );
            for arg in kernel.args.iter().filter(|arg| arg.is_buffer()) {
                let own = design.wiring.banks.iter().filter(|(end, _)| {
                    design.wiring.units[end.unit].name == unit.name && end.arg == arg.index
                });
                unit.banks.insert(arg.index, memories.reached(own.map(|it| &*it.1))?);
            }
        }
    }
    let end = |end: End| (design.wiring.units[end.unit].name.clone(), end.arg);
    let streams =
        design.wiring.streams.iter().map(|stream| [end(stream.from), end(stream.to)]).collect();
    let (banks, groups) = memories.into_rows();
    let source = design.to_text();
    Ok(Contents { platform: platform.name, kernels, in_cpp, banks, groups, streams, source }
        .to_bytes())
}
