//! A whole design, and the text as which it travels: through OpenCL, in the cache and in an xclbin.

use fpgart_bitstream::source::{BuildOptions, Source, SourceError, TranslationUnit};
use fpgart_bitstream::{ArgKind, Description, KEPT_SOURCE_MAGIC, KernelInfo, UnitInfo};
use serde::{Deserialize, Serialize};

use crate::connectivity::{Connectivity, End, Wiring, config_options};
use crate::{Kernel, Object, Rewritten};

/// Starts the line that has a [`Stage`] as JSON. To everything else it is a comment.
const MARK: &str = "// fpgart's HLS design ";

#[derive(Serialize, Deserialize)]
enum Stage {
    Rewritten(Rewritten, Connectivity),
    Linked(Design),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Design {
    pub(crate) objects: Vec<Object>,
    /// It may have units of the kernels in `opencl` too.
    pub wiring: Wiring,
    /// The source of kernels in OpenCL C that are linked with the others.
    pub opencl: String,
}

/// The engine's header is compiled into the libraries, so they suit only an engine with the same.
pub(crate) fn interface() -> String {
    format!(
        "{} {:08x}",
        std::env::consts::ARCH,
        crc32fast::hash(fpgart_dataflow::HEADER.as_bytes())
    )
}

fn text_of(stage: &Stage) -> String {
    format!(
        "{KEPT_SOURCE_MAGIC}{MARK}{} {}\n",
        interface(),
        serde_json::to_string(stage).unwrap_or_default()
    )
}

/// The text that the fallback builds for a C++ source, and the files that were read for it.
///
/// The units and streams are those of `xclbin`, or else those of the `.cfg` file beside the source.
/// The error is a build log.
pub fn translate(
    source: &Source,
    options: &BuildOptions,
    xclbin: Option<&Description>,
) -> Result<(String, Vec<std::path::PathBuf>), String> {
    let error = |why: &dyn std::fmt::Display| format!("error: {why}\n");
    let unit = flatten(source, options).map_err(|why| error(&why))?;
    let (mut files, mut connectivity) = (unit.files_on_disk(), Connectivity::default());
    let names = Vec::from_iter(xclbin.iter().flat_map(|it| &it.kernels).map(|it| it.name.clone()));
    let rewritten = Rewritten::new(&[unit], &options.flags, &names)?;
    if let Some(xclbin) = xclbin.filter(|_| !names.is_empty()) {
        connectivity = Connectivity::of(xclbin, &rewritten.kernels);
    } else if let Some((path, text)) = source.connectivity().map_err(|why| error(&why))? {
        let all = config_options(&text)
            .map_err(|why| error(&format_args!("{}: {why}", path.display())))?;
        for (option, value) in all {
            connectivity.add(&option, &value);
        }
        files.push(path);
    }
    Ok((text_of(&Stage::Rewritten(rewritten, connectivity)), files))
}

/// A source with its headers, as the build takes it.
pub fn flatten(source: &Source, options: &BuildOptions) -> Result<TranslationUnit, SourceError> {
    let mut unit = source.flatten(options)?;
    crate::plain_c::keep_meaning_of_c(&mut unit);
    crate::simulated::mark(&mut unit);
    Ok(unit)
}

impl Design {
    /// `others` are the kernels of `opencl`.
    pub fn link(
        objects: Vec<Object>,
        (opencl, others): (String, &[KernelInfo]),
        connectivity: &Connectivity,
    ) -> Result<Self, String> {
        let stale = objects.iter().filter(|object| object.interface != interface());
        if let Some(kernel) = stale.flat_map(|object| &object.kernels).next() {
            let name = &kernel.info.name;
            return Err(format!(
                "kernel {name} was compiled by another release of fpgart, or for another processor; compile it again"
            ));
        }
        let own = || objects.iter().flat_map(|object| &object.kernels);
        let kernels =
            Vec::from_iter(own().map(|kernel| kernel.info.clone()).chain(others.iter().cloned()));
        let bundles = |kernel: &str, port: &str| {
            let stated = own().find(|it| it.info.name == kernel).map(|it| it.in_bundle(port));
            let args = kernels.iter().filter(|it| it.name == kernel).flat_map(|it| &it.args);
            let mut pointers = args.filter(|arg| arg.is_buffer()).map(|arg| arg.index);
            // With no pragma, all pointers share one port, or else a setting has given each its own.
            match (stated, port.to_lowercase().strip_prefix("m_axi_gmem")) {
                (Some(stated), _) if !stated.is_empty() => stated,
                (None, Some("")) => pointers.collect(),
                (_, number) => Vec::from_iter(number.and_then(|it| pointers.nth(it.parse().ok()?))),
            }
        };
        let design = Self { wiring: connectivity.wire(&kernels, bundles)?, objects, opencl };
        for (end, writes) in
            design.wiring.streams.iter().flat_map(|it| [(it.from, true), (it.to, false)])
        {
            if design.pushes(end) == Some(!writes) {
                let (verb, side) = if writes { ("reads", "first") } else { ("writes", "second") };
                return Err(format!(
                    "{} is the {side} end of a stream_connect, but its kernel {verb} it",
                    design.name_of(end)
                ));
            }
        }
        Ok(design)
    }

    /// `None` if the text is OpenCL C. Otherwise the design with its warnings, or a build log.
    pub fn build(text: &str) -> Option<Result<(Self, String), String>> {
        let line = text.lines().find_map(|line| line.strip_prefix(MARK))?;
        let Some(json) = line.strip_prefix(&interface()) else {
            return Some(Err("error: it was built by another release of fpgart, or for another processor; build it again\n".into()));
        };
        Some(match serde_json::from_str(json) {
            Ok(Stage::Linked(design)) if design.is_whole() => Ok((design, String::new())),
            Ok(Stage::Rewritten(rewritten, connectivity)) => {
                rewritten.compile().and_then(|(object, warnings)| {
                    let design = Self::link(vec![object], (String::new(), &[]), &connectivity);
                    Ok((design.map_err(|why| format!("{warnings}error: {why}\n"))?, warnings))
                })
            }
            _ => Err("error: the design is damaged, or from another release of fpgart\n".into()),
        })
    }

    fn is_whole(&self) -> bool {
        let mut ends = self.wiring.streams.iter().flat_map(|it| [it.from, it.to]);
        ends.all(|end| self.stream_ends().any(|it| it == end))
    }

    pub fn to_text(&self) -> String {
        if self.objects.is_empty() {
            self.opencl.clone()
        } else {
            text_of(&Stage::Linked(self.clone()))
        }
    }

    /// The units of C++ kernels, each with its position in the wiring.
    pub(crate) fn units(&self) -> impl Iterator<Item = (usize, &Object, &Kernel)> {
        self.wiring.units.iter().enumerate().filter_map(|(position, unit)| {
            let mut all = self
                .objects
                .iter()
                .flat_map(|object| object.kernels.iter().map(move |it| (position, object, it)));
            all.find(|(.., kernel)| kernel.info.name == unit.kernel)
        })
    }

    pub(crate) fn kernel_of(&self, unit: usize) -> Option<&Kernel> {
        self.units().find(|it| it.0 == unit).map(|it| it.2)
    }

    pub(crate) fn pushes(&self, end: End) -> Option<bool> {
        *self.kernel_of(end.unit)?.pushes.get(end.arg as usize)?
    }

    /// As a connectivity file has it.
    pub fn name_of(&self, end: End) -> String {
        let arg = self
            .kernel_of(end.unit)
            .and_then(|kernel| kernel.info.args.get(end.arg as usize)?.name.as_deref());
        format!("{}.{}", self.wiring.units[end.unit].name, arg.unwrap_or_default())
    }

    fn stream_ends(&self) -> impl Iterator<Item = End> {
        self.units().flat_map(|(unit, _, kernel)| {
            let streams = kernel.info.args.iter().filter(|arg| arg.kind == ArgKind::Stream);
            streams.map(move |arg| End { unit, arg: arg.index })
        })
    }

    /// The stream arguments that are connected to nothing.
    pub fn open_ends(&self) -> impl Iterator<Item = End> {
        self.stream_ends()
            .filter(|end| self.wiring.streams.iter().all(|it| it.from != *end && it.to != *end))
    }

    /// The C++ kernels with their units, as the fallback takes them.
    pub fn kernels(&self) -> Vec<KernelInfo> {
        let all = self.objects.iter().flat_map(|object| &object.kernels);
        all.map(|kernel| self.with_units(kernel.info.clone())).collect()
    }

    /// The same, as the board has them.
    pub fn kernels_on_board(&self) -> Vec<KernelInfo> {
        let all = self.objects.iter().flat_map(|object| &object.kernels);
        all.map(|kernel| self.with_units(kernel.on_board())).collect()
    }

    pub fn with_units(&self, mut kernel: KernelInfo) -> KernelInfo {
        let own = self.wiring.units.iter().filter(|unit| unit.kernel == kernel.name);
        let info = |unit: &crate::Unit| {
            let mut info = UnitInfo::default();
            info.name.clone_from(&unit.name);
            info
        };
        kernel.units = own.map(info).collect();
        kernel
    }
}

pub(crate) mod as_base64 {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(
            &BASE64_STANDARD.encode([&crc32fast::hash(bytes).to_le_bytes(), bytes].concat()),
        )
    }

    /// It is code that will run, so it has a checksum.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        let all = BASE64_STANDARD.decode(String::deserialize(deserializer)?).unwrap_or_default();
        let intact = all
            .split_first_chunk()
            .filter(|(sum, rest)| **sum == crc32fast::hash(rest).to_le_bytes());
        intact
            .map(|(_, rest)| rest.into())
            .ok_or_else(|| serde::de::Error::custom("the library is damaged"))
    }
}
