//! A design's compute units, the streams between them and their banks, as `v++ --link` is told them.

use std::collections::BTreeSet;

use fpgart_bitstream::{ArgInfo, ArgKind, Description, KernelInfo};
use serde::{Deserialize, Serialize};

/// XRT has a mask of this many.
const MOST_UNITS: usize = 128;
const DEFAULT_DEPTH: u64 = 2;
const KEYS: [&str; 8] = ["nk", "sc", "stream_connect", "sp", "slr", "region", "connect", "noc"];

/// The options of a `.cfg` file, in order, each under its name on the command line, such as
/// `connectivity.nk`.
pub fn config_options(text: &str) -> Result<Vec<(String, String)>, String> {
    let lines =
        Vec::from_iter(text.lines().map(|line| line.split('#').next().unwrap_or(line).trim()));
    // The parser would join such a line to the next.
    let is_bare =
        |line: &&&str| !line.is_empty() && !line.starts_with(['[', ';']) && !line.contains('=');
    if let Some(line) = lines.iter().find(is_bare) {
        return Err(format!("the line {line:?} is neither [SECTION] nor KEY=VALUE"));
    }
    let plain =
        ini::ParseOption { enabled_quote: false, enabled_escape: false, ..Default::default() };
    let file =
        ini::Ini::load_from_str_opt(&lines.join("\n"), plain).map_err(|why| why.to_string())?;
    let options = file.iter().flat_map(|(section, keys)| {
        let prefix = section.map_or(String::new(), |name| name.to_lowercase() + ".");
        keys.iter().map(move |(key, value)| (prefix.clone() + key, value.into()))
    });
    let options: Vec<(String, String)> = options.collect();
    let mut keys = options.iter().filter_map(|it| it.0.strip_prefix("connectivity."));
    match keys.find(|key| !KEYS.contains(&key.split('.').next().unwrap_or(key))) {
        Some(key) => Err(format!("[connectivity] has no key {key}, only: {}", KEYS.join(", "))),
        None => Ok(options),
    }
}

/// The values of the options, as they were given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Connectivity {
    units: Vec<String>,
    streams: Vec<String>,
    banks: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    pub kernel: String,
    pub name: String,
}

/// An argument of a compute unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct End {
    pub unit: usize,
    pub arg: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stream {
    pub from: End,
    pub to: End,
    pub depth: u64,
}

/// What the options mean for some kernels.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wiring {
    pub units: Vec<Unit>,
    pub streams: Vec<Stream>,
    /// Each with a memory as the options name it, such as `HBM[0:3]`.
    pub banks: Vec<(End, String)>,
}

impl Connectivity {
    /// Returns whether the option is one of those that it keeps.
    pub fn add(&mut self, option: &str, value: &str) -> bool {
        let list = match option.strip_prefix("connectivity.").unwrap_or(option) {
            "nk" => &mut self.units,
            "sc" | "stream_connect" => &mut self.streams,
            "sp" => &mut self.banks,
            _ => return false,
        };
        list.push(value.split_whitespace().collect());
        true
    }

    /// That of a vendor's xclbin, which has neither the depths nor the directions of its streams.
    pub fn of(xclbin: &Description, kernels: &[crate::Kernel]) -> Self {
        let units = xclbin.kernels.iter().filter(|kernel| !kernel.units.is_empty()).map(|kernel| {
            let names = Vec::from_iter(kernel.units.iter().map(|unit| &*unit.name));
            format!("{}:{}:{}", kernel.name, names.len(), names.join("."))
        });
        let streams = xclbin.streams.iter().filter_map(|stream| {
            let ends = stream.ends.iter().filter_map(|end| {
                let kernel = kernels.iter().find(|it| it.info.name == end.kernel)?;
                let (arg, pushes) =
                    kernel.info.args.iter().zip(&kernel.pushes).nth(end.arg as usize)?;
                Some((
                    pushes.map_or(0, |it| if it { -1 } else { 1 }),
                    format!("{}.{}", end.unit, arg.name.as_ref()?),
                ))
            });
            let ends = Vec::from_iter(BTreeSet::from_iter(ends).into_iter().map(|(_, name)| name));
            (ends.len() == 2).then(|| ends.join(":"))
        });
        Self { units: units.collect(), streams: streams.collect(), banks: Vec::new() }
    }

    /// The kernels that it gives units.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.units.iter().filter_map(|value| value.split(':').next())
    }

    /// `bundles` says which arguments an older name such as `m_axi_gmem` stands for.
    pub fn wire(
        &self,
        kernels: &[KernelInfo],
        bundles: impl Fn(&str, &str) -> Vec<u32>,
    ) -> Result<Wiring, String> {
        let mut wiring = Wiring { units: self.name_units(kernels)?, ..Wiring::default() };
        let mut taken = BTreeSet::new();
        for value in &self.streams {
            let stream = wiring
                .stream(value, kernels)
                .map_err(|why| format!("stream_connect={value}: {why}"))?;
            if !(taken.insert(stream.from) && taken.insert(stream.to)) {
                return Err(format!(
                    "stream_connect={value}: one of its ends is connected already"
                ));
            }
            wiring.streams.push(stream);
        }
        for value in &self.banks {
            let (port, memory) = value
                .split_once(':')
                .ok_or_else(|| format!("sp={value}: expected UNIT.ARGUMENT:MEMORY"))?;
            let ends = match wiring.end(port, kernels) {
                Ok((end, arg)) if arg.is_buffer() => vec![end],
                Ok((_, arg)) => return Err(format!("sp={value}: `{arg}` is not a pointer")),
                Err(why) => {
                    let (unit, name) = port.split_once('.').unwrap_or_default();
                    let unit = wiring.units.iter().position(|it| it.name == unit);
                    let args = unit.map(|unit| {
                        bundles(&wiring.units[unit].kernel, name)
                            .into_iter()
                            .map(move |arg| End { unit, arg })
                    });
                    Some(Vec::from_iter(args.into_iter().flatten()))
                        .filter(|it| !it.is_empty())
                        .ok_or(format!("sp={value}: {why}"))?
                }
            };
            wiring.banks.extend(ends.into_iter().map(|end| (end, memory.into())));
        }
        Ok(wiring)
    }

    fn name_units(&self, kernels: &[KernelInfo]) -> Result<Vec<Unit>, String> {
        if let Some(name) = self.kernels().find(|name| kernels.iter().all(|it| it.name != *name)) {
            let known = Vec::from_iter(kernels.iter().map(|it| it.name.clone()));
            return Err(format!(
                "nk names the kernel {name}, but there are only: {}",
                fpgart_base::text::list(&known)
            ));
        }
        let mut units: Vec<Unit> = Vec::new();
        for kernel in kernels.iter().map(|it| &it.name) {
            let value = self.units.iter().rfind(|value| value.split(':').next() == Some(kernel));
            let mut parts = value.iter().flat_map(|value| value.splitn(3, ':')).skip(1);
            let wrong = |why: &str| format!("nk={}: {why}", value.unwrap_or(kernel));
            let count = parts
                .next()
                .map_or(Ok(1), str::parse::<usize>)
                .ok()
                .filter(|it| (1..=MOST_UNITS).contains(it));
            let count =
                count.ok_or_else(|| wrong("expected KERNEL:COUNT, with a count from 1 to 128"))?;
            let mut names = Vec::from_iter(
                parts
                    .flat_map(|it| it.split(['.', ',']))
                    .filter(|it| !it.is_empty())
                    .map(String::from),
            );
            if names.is_empty() {
                names.extend((1..=count).map(|number| format!("{kernel}_{number}")));
            } else if names.len() != count {
                return Err(wrong(&format!("it has {} names for {count} units", names.len())));
            }
            for name in names {
                if !name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
                    || units.iter().any(|it| it.name == name)
                {
                    return Err(wrong(&format!("the name {name} is taken, or is no identifier")));
                }
                units.push(Unit { kernel: kernel.clone(), name });
            }
        }
        match units.len() {
            ..=MOST_UNITS => Ok(units),
            count => {
                Err(format!("the design has {count} compute units, and XRT takes {MOST_UNITS}"))
            }
        }
    }
}

impl Wiring {
    fn stream(&self, value: &str, kernels: &[KernelInfo]) -> Result<Stream, String> {
        let (from, to, depth) = match value.split(':').collect::<Vec<_>>()[..] {
            [from, to] => (from, to, DEFAULT_DEPTH),
            [from, to, depth] => {
                (from, to, depth.parse().map_err(|_| format!("{depth} is not a depth"))?)
            }
            _ => return Err("expected UNIT.OUTPUT:UNIT.INPUT, and then perhaps :DEPTH".into()),
        };
        let [(from, output), (to, input)] = [self.end(from, kernels)?, self.end(to, kernels)?];
        match [output, input].into_iter().find(|arg| arg.kind != ArgKind::Stream) {
            Some(arg) => Err(format!("`{arg}` is not an hls::stream")),
            None if output.size != input.size => Err(format!(
                "`{output}` and `{input}` have elements of different sizes, and the fallback converts no widths"
            )),
            None => Ok(Stream { from, to, depth: depth.max(DEFAULT_DEPTH) }),
        }
    }

    fn end<'k>(&self, port: &str, kernels: &'k [KernelInfo]) -> Result<(End, &'k ArgInfo), String> {
        let (unit, name) =
            port.split_once('.').ok_or_else(|| format!("{port} is not UNIT.ARGUMENT"))?;
        let list = |names: Vec<String>| fpgart_base::text::list(&names);
        let position = self.units.iter().position(|it| it.name == unit).ok_or_else(|| {
            format!(
                "there is no compute unit {unit}, only: {}",
                list(self.units.iter().map(|it| it.name.clone()).collect())
            )
        })?;
        let args = kernels
            .iter()
            .filter(|it| it.name == self.units[position].kernel)
            .flat_map(|it| &it.args);
        // HLS adds `_r` to a name that Verilog or VHDL has reserved, and `_V` to those of its own types.
        let spellings = [name, name.trim_end_matches("_r"), name.trim_end_matches("_V")];
        let found = spellings
            .iter()
            .find_map(|name| args.clone().find(|arg| arg.name.as_deref() == Some(name)));
        let known = || list(args.clone().filter_map(|arg| arg.name.clone()).collect());
        let arg =
            found.ok_or_else(|| format!("{unit} has no argument {name}, only: {}", known()))?;
        Ok((End { unit: position, arg: arg.index }, arg))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const PIECES: [&str; 18] = [
        "[connectivity]\n",
        "\nnk=k:",
        "\nsc=",
        "\nsp=",
        "k_1.s",
        "k_2.t",
        "k_1.p",
        ":",
        ":",
        ".",
        "2",
        "999999999999999999999",
        "#",
        "\r\n",
        "é",
        "[",
        "=",
        " ",
    ];

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Config::with_cases(3000) })]

        #[test]
        fn any_file_gives_ends_that_exist_or_a_message(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..14)) {
            let mut kernel = KernelInfo::default();
            kernel.name = "k".into();
            let args = [("s", ArgKind::Stream), ("t", ArgKind::Stream), ("p", ArgKind::Global)];
            kernel.args = (0..).zip(args).map(|(index, (name, kind))| ArgInfo::new(index, kind).declared(name, "")).collect();
            let mut connectivity = Connectivity::default();
            for (option, value) in config_options(&pieces.concat()).unwrap_or_default() {
                connectivity.add(&option, &value);
            }
            if let Ok(wiring) = connectivity.wire(&[kernel], |_, _| Vec::new()) {
                let ends = wiring.streams.iter().flat_map(|it| [it.from, it.to]).chain(wiring.banks.iter().map(|it| it.0));
                prop_assert!(ends.into_iter().all(|end| end.unit < wiring.units.len() && end.arg < 3));
            }
        }
    }
}
