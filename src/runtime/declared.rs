//! What only a source tells about a design: the fields of its structs.
//!
//! It takes more runs of clang, so it is worked out only when something asks for it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;

use fpgart_bitstream::source::{BuildOptions, DEBUG_FLAG, Source, TranslationUnit};
use fpgart_bitstream::{
    ArgInfo, ArgKind, Bitstream, Description, Format, KernelInfo, TypeInfo, Vendor,
};
use fpgart_fallback::{DEBUG_INFO_FLAGS, DebugInfo};
use fpgart_hls::Rewritten;
use serde::{Deserialize, Serialize};

use super::cache::CacheEntry;
use super::review::vendor_macro;
use super::{Design, Kernel};
use crate::{Error, Result};

/// A source's kernels, whose arguments have their [`ArgInfo::type_info`].
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Declared {
    pub kernels: Vec<KernelInfo>,
    /// What the I/O channels carry, by the names of their ports.
    pub ports: BTreeMap<String, TypeInfo>,
    /// The source and its headers.
    #[serde(skip)]
    #[cfg_attr(not(feature = "bindings"), expect(dead_code, reason = "only the generator asks"))]
    pub files: Vec<PathBuf>,
}

/// A source, with all that is needed to read it later.
pub(crate) struct Declaration {
    source: Source,
    is_cpp: bool,
    origin: String,
    options: BuildOptions,
    /// The bitstream that it is said to be the source of, and that one's kernels.
    built: Option<(String, Vec<KernelInfo>)>,
}

impl Declaration {
    /// The file itself if it is a source, or else the source in it or beside it.
    pub fn of(file: &Bitstream, options: &BuildOptions) -> Option<Self> {
        let (build, mut options) = (file.original().unwrap_or(file), options.clone());
        let description = build.description();
        let source = match description.format {
            // What the stand-in for `v++` keeps of C++ is compiled already.
            Format::Xclbin if description.is_for_fallback => build
                .source_beside()
                .filter(|it| it.description().is_cpp)
                .or_else(|| build.own_source()),
            _ if file.description().format == Format::Source => Some(file.clone()),
            _ => {
                let vendor = match description.format {
                    Format::Xclbin => Vendor::Xilinx,
                    Format::Aocx => Vendor::Intel,
                    _ => return None,
                };
                options.parse(vendor_macro(Some(vendor))).ok()?;
                build.own_source()
            }
        }?;
        options.add_environment();
        let built = (!description.kernels.is_empty())
            .then(|| (build.origin().into(), description.kernels.clone()));
        let (is_cpp, origin) = (source.description().is_cpp, source.origin().into());
        Some(Self { source: source.source(), is_cpp, origin, options, built })
    }

    /// For a loaded design, the result is cached as that device's builds are.
    pub fn read(&self, loaded: Option<&Design>) -> Result<Declared> {
        let unit = self.source.flatten(&self.options)?;
        let names =
            Vec::from_iter(self.built.iter().flat_map(|it| &it.1).map(|it| it.name.clone()));
        let key = format!("types of {names:?} {}", unit.flags(&self.options));
        let cache = loaded.and_then(|it| CacheEntry::new(it.device().info(), &unit, &key));
        let files = unit.files_on_disk();
        let mut declared: Declared = match cache.as_ref().and_then(CacheEntry::read) {
            Some((declared, _)) => declared,
            None => {
                let read = match self.is_cpp {
                    true => self.cpp(unit, &names, loaded.map(Design::description)),
                    false => self.opencl(&unit),
                };
                let declared =
                    read.map_err(|log| Error::Review { design: self.origin.clone(), log })?;
                cache.inspect(|cache| cache.write(&declared, &[]));
                declared
            }
        };
        if let Some((bitstream, built)) = &self.built {
            KernelInfo::keep_those_of(bitstream, built, &mut declared.kernels)
                .map_err(Error::other_source(&self.origin))?;
        }
        Ok(Declared { files, ..declared })
    }

    /// The error is a build log.
    fn opencl(&self, unit: &TranslationUnit) -> Result<Declared, String> {
        let review = fpgart_fallback::review(unit, &self.options.flags, None)?;
        // For a source that does not compile, this has the log.
        let text = fpgart_fallback::debug_info(unit, &self.options.flags)?;
        if review.kernels.is_empty() && review.has_errors() {
            return Err(review.findings.iter().map(|finding| format!("{finding}\n")).collect());
        }
        let text = String::from_utf8_lossy(&text);
        let (types, mut kernels) = (DebugInfo::new(&text), review.kernels);
        for kernel in &mut kernels {
            let is_pipe = |arg: &&mut ArgInfo| {
                arg.type_name.as_ref().is_some_and(|name| name.starts_with("pipe "))
            };
            kernel.args.iter_mut().filter(is_pipe).for_each(|arg| arg.kind = ArgKind::Stream);
            types.describe(kernel);
            // The review does not see through a typedef.
            for arg in &mut kernel.args {
                if let Some(TypeInfo::Number(number)) = arg.type_info.as_deref() {
                    arg.element = Some(*number);
                }
            }
        }
        let ports = review.channels.into_iter();
        let ports = ports.filter_map(|it| Some((it.port?, types.of_channel(&it.name)?))).collect();
        Ok(Declared { kernels, ports, files: Vec::new() })
    }

    fn cpp(
        &self,
        unit: TranslationUnit,
        names: &[String],
        loaded: Option<&Description>,
    ) -> Result<Declared, String> {
        // The library is built only for its signatures, and that is quickest with no optimisation.
        let flags = [&self.options.flags[..], &[DEBUG_FLAG.into()]].concat();
        let rewritten = Rewritten::new(&[unit], &flags, names)?;
        let mut kernels = match loaded.filter(|design| design.format == Format::Source) {
            Some(design) => design.kernels.clone(),
            None => rewritten.compile()?.0.kernels.into_iter().map(|it| it.info).collect(),
        };
        if kernels.iter().any(lacks_types) {
            let text = rewritten.run_clang(&DEBUG_INFO_FLAGS)?;
            let text = String::from_utf8_lossy(&text);
            let types = DebugInfo::new(&text);
            kernels.iter_mut().for_each(|kernel| types.describe(kernel));
        }
        Ok(Declared { kernels, ..Declared::default() })
    }
}

/// Whether an argument may be a struct or an enum.
fn lacks_types(kernel: &KernelInfo) -> bool {
    !kernel.args.iter().all(ArgInfo::is_plain)
}

/// The source of a loaded design, and what it declares once that has been asked for.
pub(super) struct LazyDeclared(Option<Declaration>, OnceLock<Declared>);

impl LazyDeclared {
    pub fn new(file: &Bitstream, options: &BuildOptions) -> Self {
        Self(Declaration::of(file, options), OnceLock::new())
    }
}

impl Design {
    /// It is empty if there is no source, or none that can be read.
    fn declared(&self) -> &Declared {
        let LazyDeclared(source, declared) = &self.0.program.declared;
        declared.get_or_init(|| {
            let read = source.as_ref().map(|source| source.read(Some(self)));
            let report = |error: &Error| {
                // A host with a board needs no clang, and may have none.
                let has_clang = fpgart_fallback::find_clang().is_some();
                let level = if has_clang { log::Level::Warn } else { log::Level::Info };
                let start = Vec::from_iter(error.to_string().lines().take(2).map(String::from));
                log::log!(level, "structs are checked only by their size: {}", start.join(": "));
            };
            read.and_then(|read| read.inspect_err(report).ok()).unwrap_or_default()
        })
    }

    /// The layout of what a port on the fallback carries, if that is no plain number.
    pub fn port_type(&self, port: &str) -> Option<&TypeInfo> {
        let Declared { kernels, ports, .. } = self.declared();
        // A stream in HLS C++ is also known as `unit.argument`.
        let (unit, name) = port.rsplit_once('.').map_or((None, port), |it| (Some(it.0), it.1));
        let has_unit = |kernel: &&KernelInfo| {
            let units =
                self.description().kernel(&kernel.name).into_iter().flat_map(|it| &it.units);
            unit.is_none_or(|unit| unit == kernel.name || units.clone().any(|it| it.name == unit))
        };
        let mut args = kernels.iter().filter(has_unit).flat_map(|kernel| &kernel.args);
        let is_port = |arg: &&ArgInfo| arg.kind == ArgKind::Stream && arg.answers_to(name);
        ports.get(port).or_else(|| args.find(is_port)?.type_info.as_deref())
    }
}

impl Kernel {
    /// Like [`Self::info`], with the [`type_info`](ArgInfo::type_info) of each struct and enum.
    ///
    /// The first call for a design runs clang over its source, unless the result is in the cache.
    /// For a bitstream that is the source in it or beside it. With no source, nothing is added.
    pub fn info_with_types(&self) -> KernelInfo {
        let mut info = self.info().clone();
        let declared = lacks_types(&info).then(|| self.design.declared());
        let is_source = self.design.description().format == Format::Source;
        let mut kernels = declared.iter().flat_map(|declared| &declared.kernels);
        if let Some(source) = kernels.find(|it| it.name == info.name && it.takes_the_same(&info)) {
            let own = info.args.iter_mut().filter(|arg| arg.is_passed());
            for (arg, source) in own.zip(source.args.iter().filter(|arg| arg.is_passed())) {
                let inner = source.type_info.as_deref().map(TypeInfo::element);
                // A bitstream may have been built with other macros, so its numbers stay open.
                if is_source || matches!(inner, Some(TypeInfo::Struct(_) | TypeInfo::Enum(_))) {
                    arg.type_info.clone_from(&source.type_info);
                    (arg.size, arg.element) =
                        (arg.size.or(source.size), arg.element.or(source.element));
                }
            }
        }
        info
    }
}
