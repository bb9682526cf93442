//! The source that is built in place of a vendor's bitstream.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fpgart_base::paths;

use super::{ArgInfo, Bitstream, Board, Format, KernelInfo, Vendor, aocx};
use crate::source::{self, BuildOptions, Source};

/// A bitstream's kernel, and what a source has under its name.
#[doc(hidden)]
pub struct OtherKernel {
    pub bitstream: String,
    pub built: String,
    pub found: String,
}

impl Bitstream {
    /// On the fallback: the source that is embedded in it, or else the one that lies beside it.
    #[doc(hidden)]
    pub fn stand_in(&self, board: &Board) -> Option<Self> {
        let format = self.description().format;
        if board.vendor != Vendor::Fallback || !matches!(format, Format::Xclbin | Format::Aocx) {
            return None;
        }
        let source = self.own_source()?;
        if !self.description().is_for_fallback {
            log::warn!("the fallback runs {} in place of {}", source.origin(), self.origin());
        }
        Some(source)
    }

    /// The source that is packed with it or embedded in it, or else the one that lies beside it.
    #[doc(hidden)]
    pub fn own_source(&self) -> Option<Self> {
        #[cfg(feature = "write")]
        if self.description().is_for_fallback && self.description().format == Format::Xclbin {
            return self.kept_source();
        }
        let packed = self.packed_with.as_deref().cloned();
        let source = packed.or_else(|| self.embedded_source()).or_else(|| self.source_beside())?;
        Some(source.in_place_of(self))
    }

    /// The design that an xclbin holds as text.
    #[cfg(feature = "write")]
    #[doc(hidden)]
    pub fn kept_source(&self) -> Option<Self> {
        let text = crate::xclbin::kept_source(self.region())?;
        let source = Source::on_disk("<source>".into(), text.as_bytes());
        Some(Self::of_source(source, text.into(), self.origin().into()).in_place_of(self))
    }

    /// This source, as one that is built in place of a bitstream.
    #[doc(hidden)]
    pub fn in_place_of(mut self, original: &Self) -> Self {
        self.stands_for = Some(Arc::new(original.clone()));
        self
    }

    /// The bitstream in whose place this source is built.
    #[doc(hidden)]
    pub fn original(&self) -> Option<&Self> {
        self.stands_for.as_deref()
    }

    /// Holds the kernels of a stand-in against the bitstream's, as [`KernelInfo::keep_those_of`] does.
    #[doc(hidden)]
    pub fn match_original(&self, built: &mut Vec<KernelInfo>) -> Result<(), OtherKernel> {
        match self.original().filter(|it| !it.description().kernels.is_empty()) {
            Some(it) => KernelInfo::keep_those_of(it.origin(), &it.description().kernels, built),
            None => Ok(()),
        }
    }

    /// The source files that the compiler embedded, each with its path on the build machine.
    #[doc(hidden)]
    pub fn embedded_files(&self) -> Vec<(String, &[u8])> {
        aocx::embedded_sources(self.region())
    }

    /// The files that no other includes, in order, with the rest as their headers.
    #[doc(hidden)]
    pub fn embedded_source(&self) -> Option<Self> {
        if self.description().sources.is_empty() {
            return None;
        }
        let decoded = |(path, bytes): (String, &[u8])| {
            let text = fpgart_base::text::decode(bytes).trim_end_matches('\0').to_owned();
            (source::normalize(Path::new(&path.replace('\\', "/"))), text)
        };
        let files: Vec<(PathBuf, String)> =
            self.embedded_files().into_iter().map(decoded).collect();
        // The fallback looks for the flags of such a source in its own text, and not in a header.
        #[cfg(feature = "write")]
        if let ([(path, text)], true) = (&files[..], self.description().is_for_fallback) {
            let source = Source::packed(
                path.clone(),
                text.as_bytes(),
                BTreeMap::new(),
                BuildOptions::default(),
            );
            return Some(Self::of_source(source, text.clone().into(), self.origin().into()));
        }
        let name =
            |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_included = |path: &Path| {
            let name = name(path);
            let lines = files.iter().flat_map(|(_, text)| text.lines());
            lines.map(str::trim_start).any(|line| {
                line.starts_with('#') && line.contains("include") && line.contains(&name)
            })
        };
        let is_main = |path: &&PathBuf| paths::ending(path) == "cl" && !is_included(path);
        let mains: Vec<&PathBuf> = files.iter().map(|(path, _)| path).filter(is_main).collect();
        let origin = format!("{}, embedded in {}", name(mains.first()?), self.origin());
        let text: String =
            mains.iter().map(|path| format!("#include \"{}\"\n", path.display())).collect();
        let include_dirs =
            files.iter().filter_map(|(path, _)| Some(path.parent()?.into())).collect();
        let options = BuildOptions { include_dirs, ..BuildOptions::default() };
        let mut headers = BTreeMap::new();
        headers.extend(files.iter().cloned());
        Some(Self::of_source(
            Source::packed("<embedded>".into(), text.as_bytes(), headers, options),
            text.into(),
            origin,
        ))
    }

    /// `foo.cl` for `foo.aocx` or `foo.u250.xclbin`, or a file with the name of one of its kernels.
    /// For an xclbin it may also be such a `.cpp` file.
    #[doc(hidden)]
    pub fn source_beside(&self) -> Option<Self> {
        let path = self.path()?;
        let name = path.file_name()?.to_string_lossy();
        let stems = name.rmatch_indices('.').map(|(dot, _)| &name[..dot]);
        let kernels = self
            .description()
            .kernels
            .iter()
            .map(|kernel| &*kernel.name)
            .filter(|name| !name.contains('/'));
        let open = |stem: &str, ending: &str| {
            Self::open(paths::in_either_case(path.with_file_name(format!("{stem}.{ending}")))).ok()
        };
        // A host often has the same name, and then it has a `main`.
        let is_design = |file: &Self| {
            let text = fpgart_base::text::decode(file.bytes());
            self.description().format == Format::Xclbin
                && source::Lexer::new(&text).all(|it| it.text != "main")
        };
        let mut stems = stems.chain(kernels);
        let opencl = stems.clone().find_map(|stem| open(stem, "cl"));
        opencl.or_else(|| stems.find_map(|stem| open(stem, "cpp").filter(is_design)))
    }
}

impl KernelInfo {
    /// Refuses the kernels of a source unless they are a bitstream's. Any others are left out, as
    /// an xclbin is often linked from only some of a source's kernels.
    #[doc(hidden)]
    pub fn keep_those_of(
        bitstream: &str,
        stated: &[Self],
        built: &mut Vec<Self>,
    ) -> Result<(), OtherKernel> {
        // Compilers rename the copies of an autorun kernel.
        for ours in stated.iter().filter(|kernel| !kernel.autorun) {
            let theirs = built.iter().find(|kernel| kernel.name == ours.name);
            if !theirs.is_some_and(|theirs| ours.takes_the_same(theirs)) {
                return Err(OtherKernel {
                    bitstream: bitstream.into(),
                    built: ours.to_string(),
                    found: theirs.map_or("no such kernel".into(), Self::to_string),
                });
            }
        }
        built.retain(|it| it.autorun || stated.iter().any(|ours| ours.name == it.name));
        Ok(())
    }

    /// Whether a host could pass both kernels the same. What only one of them states does not count.
    #[doc(hidden)]
    pub fn takes_the_same(&self, other: &Self) -> bool {
        fn agree<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
            one.zip(other).is_none_or(|(one, other)| one == other)
        }
        let [ours, theirs] = [self, other]
            .map(|kernel| Vec::from_iter(kernel.args.iter().filter(|arg| arg.is_passed())));
        let matches = |(position, (our, their)): (usize, (&&ArgInfo, &&ArgInfo))| {
            let namesake = |of: &ArgInfo, among: &[&ArgInfo]| {
                let name = of.name.as_ref()?;
                let exact = among.iter().position(|it| it.name == of.name);
                exact.or_else(|| among.iter().position(|it| it.answers_to(name)))
            };
            (our.kind == their.kind || (our.is_buffer() && their.is_buffer()))
                && agree(our.size, their.size)
                && agree(our.element, their.element)
                && agree(namesake(their, &ours).or(namesake(our, &theirs)), Some(position))
        };
        ours.len() == theirs.len() && ours.iter().zip(&theirs).enumerate().all(matches)
    }
}
