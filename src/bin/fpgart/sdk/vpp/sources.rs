//! The C++ files of a kernel or of a test bench, each with its own flags.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fpgart::shim::Settings;
use fpgart_bitstream::source::{BuildOptions, TranslationUnit};
use fpgart_hls::{Bench, Object, Rewritten};

use super::options::Options;
use crate::csim::{built, gather};

pub struct Sources {
    units: Vec<TranslationUnit>,
    flags: Vec<String>,
}

/// Flags for g++, with each value joined to its flag, since the build picks flags by their starts.
pub fn parse_flags(line: &str) -> Result<BuildOptions> {
    let is_wrapped = |&(open, close): &(char, char)| {
        line.starts_with(open) && line.ends_with(close) && line.matches('"').count() <= 2
    };
    let is_wrapped = [('"', '"'), ('{', '}')].iter().any(is_wrapped);
    let mut build = BuildOptions::default();
    build.parse(if is_wrapped { line.trim_matches(['"', '{', '}']) } else { line })?;
    let mut words = std::mem::take(&mut build.flags).into_iter();
    while let Some(word) = words.next() {
        match &*word {
            "-L" | "-l" | "-U" => build.flags.extend(words.next().map(|value| word + &value)),
            "-isystem" | "-iquote" => build.include_dirs.extend(words.next().map(Into::into)),
            // Only Windows has that option, and a bench here has a large stack anyway.
            _ if word.starts_with("-Wl,--stack") => {}
            _ if !word.starts_with('-') && [".a", ".so"].iter().any(|it| word.ends_with(it)) => {
                build.flags.push(format!("-Wl,{word}"));
            }
            _ => build.flags.push(word),
        }
    }
    Ok(build)
}

/// `is_simulated` adds the flags that are only for C simulation.
pub fn build_options(options: &Options, file: &Path, is_simulated: bool) -> Result<BuildOptions> {
    let mut build = BuildOptions { include_dirs: options.include.clone(), ..Default::default() };
    let split = |define: &String| {
        define
            .split_once('=')
            .map_or((define.clone(), "1".into()), |(name, value)| (name.into(), value.into()))
    };
    build.defines.extend(options.define.iter().map(split));
    let depth = options.values("hls.syn.dataflow.fifo_depth").last();
    build.defines.extend(depth.map(|depth| ("FPGART_FIFO_DEPTH".into(), depth.into())));
    // Without the macro, AMD's header refuses the DSP blocks that only Versal has.
    let is_versal =
        |part: &str| ["xcvc", "xcve", "xcvh", "xcvm", "xcvp"].iter().any(|it| part.starts_with(it));
    if options.values("part").last().is_some_and(is_versal) {
        build.defines.push(("__DSP58_PRIMARY__".into(), "1".into()));
    }
    let is_bench = options.values("hls.tb.file").any(|it| file == Path::new(it));
    let side = if is_bench { "hls.tb" } else { "hls.syn" };
    let mut lines = Vec::new();
    for kind in ["cflags"].into_iter().chain(is_simulated.then_some("csimflags")) {
        let (of_all, of_one) = (format!("{side}.{kind}"), format!("{side}.file_{kind}"));
        let own = options.values(&of_one).filter_map(|it| it.split_once(','));
        let own = own.filter(|(name, _)| file.ends_with(name.trim_start_matches("./")));
        lines.extend(options.values(&of_all).chain(own.map(|it| it.1)).map(String::from));
    }
    // hlslib passes the compiler's flags this way.
    let properties = options.values("advanced.prop").chain(options.values("xp"));
    let properties = properties.filter_map(|it| Some(it.split_once(".kernel_flags=")?.1));
    lines.extend(properties.chain(options.values("hls.csim.ldflags")).map(String::from));
    lines.extend(Settings::from_environment().map(|it| it.options));
    for line in &lines {
        let own = parse_flags(line)?;
        build.defines.extend(own.defines);
        build.include_dirs.extend(own.include_dirs);
        build.flags.extend(own.flags);
    }
    // Those are the stand-in's own headers, which the compiler has anyway.
    build.include_dirs.retain(|folder| !folder.join("fpgart/engine.h").exists());
    build.add_switches();
    Ok(build)
}

impl Sources {
    /// A file that is named twice counts once.
    pub fn read(
        files: impl Iterator<Item = PathBuf>,
        options: &Options,
        is_simulated: bool,
    ) -> Result<Self> {
        let directives = options.others.iter().filter_map(|(name, words)| {
            fpgart_hls::directive(name.strip_prefix("hls.syn.directive.")?, words)
        });
        let directives = String::from_iter(directives);
        let (mut units, mut flags, mut seen) = (Vec::new(), Vec::new(), Vec::new());
        for file in files {
            let identity = file.canonicalize().unwrap_or(file.clone());
            if seen.contains(&identity) {
                continue;
            }
            seen.push(identity);
            let build = build_options(options, &file, is_simulated)?;
            units.extend(gather([&file], &build)?);
            flags.extend(build.flags);
        }
        units.iter_mut().for_each(|unit| unit.text += &directives);
        Ok(Self { units, flags })
    }

    pub fn kernel(self, name: &str) -> Result<Object> {
        let rewritten = Rewritten::new(&self.units, &self.flags, &[name.into()]);
        built(&format!("kernel {name}"), rewritten.and_then(|it| it.compile()))
    }

    pub fn bench(self) -> Result<Bench> {
        built("the test bench", Bench::build(self.units, &self.flags))
    }
}
