//! `.acl.autodiscovery`: the kernel interface, as a string of tokens.

use super::memories::Wiring;
use crate::{ArgInfo, ArgKind, KernelInfo};

/// The first version in which every record states its length, and the only one that today's runtime reads.
pub(crate) const SELF_DESCRIBING: u32 = 23;

const SPACE_LOCAL: u64 = 1;
const CATEGORY_SAMPLER: u64 = 2;
const QUALIFIER_CONST: u64 = 1;
const QUALIFIER_PIPE: u64 = 8;

#[derive(Debug, Default)]
pub(super) struct Interface {
    /// The kernels that a host launches.
    pub kernels: Vec<KernelInfo>,
    pub has_counters: bool,
    pub wiring: Wiring,
}

/// The fields that came between versions 14 and 19.
#[derive(Clone, Copy)]
struct Layout {
    has_hash: bool,
    /// The tokens between a kernel's name and its number of lanes.
    leading: u64,
    /// Whether its largest work-group is a list of sizes.
    lists_group: bool,
    has_offset_flag: bool,
}

impl Layout {
    const OLD: Self =
        Self { has_hash: false, leading: 5, lists_group: false, has_offset_flag: false };
    const NEW: Self = Self { has_hash: true, leading: 7, lists_group: true, has_offset_flag: true };

    /// Each choice of those fields.
    fn all() -> impl Iterator<Item = Self> {
        (0..24).map(|choice| Self {
            has_hash: choice & 1 != 0,
            lists_group: choice & 2 != 0,
            has_offset_flag: choice & 4 != 0,
            leading: 5 + choice / 8,
        })
    }
}

pub(super) fn version(text: &str) -> Option<u32> {
    text.split_whitespace().next()?.parse().ok()
}

/// Returns `None` for a version or layout that is not known.
pub(super) fn parse(text: &str, is_emulated: bool) -> Option<Interface> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let version = version(text)?;
    let read = |layout| read(Tokens(words.get(1..)?), version, layout, is_emulated);
    match version {
        13 | 14 => read(Layout::OLD),
        19 | SELF_DESCRIBING => read(Layout::NEW),
        // Which of these brought which field is not published; SDK 18.0 writes 17. A reading
        // counts if it uses up every token, and no other that does gives other kernels.
        15..=18 => {
            let mut readings = Layout::all().filter_map(read);
            readings.next().filter(|first| readings.all(|other| other.kernels == first.kernels))
        }
        _ => None,
    }
}

fn read(
    mut tokens: Tokens<'_>,
    version: u32,
    layout: Layout,
    is_emulated: bool,
) -> Option<Interface> {
    let mut interface = Interface::default();
    let wiring = &mut interface.wiring;
    let has_arg_names = match version {
        SELF_DESCRIBING => read_head(tokens.record()?, wiring)?,
        _ => skip_old_head(&mut tokens, layout).map(|()| false)?,
    };
    for _ in 0..tokens.number()? {
        let tokens = if version == SELF_DESCRIBING { &mut tokens.record()? } else { &mut tokens };
        let (mut kernel, counters) = read_kernel(tokens, version, layout, has_arg_names, wiring)?;
        // The old emulator states no work-group size, even for a single work-item kernel.
        kernel.ndrange &= !is_emulated || kernel.required_local_size.is_some();
        interface.kernels.push(kernel);
        interface.has_counters |= counters > 0;
    }
    // With no lengths to go by, leftover tokens mean that the layout was misread.
    (version == SELF_DESCRIBING || tokens.0.is_empty()).then_some(interface)
}

pub(super) fn arg(index: u32, space: u64, category: u64, size: Option<usize>) -> ArgInfo {
    let kind = match space {
        _ if category == CATEGORY_SAMPLER => ArgKind::Object,
        0 => ArgKind::Value,
        SPACE_LOCAL => ArgKind::Local,
        2 => ArgKind::Global,
        3 => ArgKind::Constant,
        _ => ArgKind::Object,
    };
    ArgInfo { size: size.filter(|_| kind == ArgKind::Value), ..ArgInfo::new(index, kind) }
}

pub(super) fn qualify(arg: &mut ArgInfo, qualifier: u64) {
    arg.read_only |= arg.is_buffer() && qualifier & QUALIFIER_CONST != 0;
    if qualifier & QUALIFIER_PIPE != 0 {
        arg.kind = ArgKind::Object;
    }
}

struct Tokens<'a>(&'a [&'a str]);

impl<'a> Tokens<'a> {
    fn take(&mut self, count: u64) -> Option<Self> {
        self.0.split_off(..usize::try_from(count).ok()?).map(Self)
    }

    fn word(&mut self) -> Option<&'a str> {
        self.0.split_off_first().copied()
    }

    fn number(&mut self) -> Option<u64> {
        self.word()?.parse().ok()
    }

    fn flag(&mut self) -> Option<bool> {
        self.number().filter(|&number| number < 2).map(|number| number == 1)
    }

    /// A length and that many tokens. What a reader leaves of them is skipped.
    fn record(&mut self) -> Option<Self> {
        let length = self.number()?;
        self.take(length)
    }

    /// A count and that many groups, whose width follows the count unless it is given here.
    fn skip_groups(&mut self, width: Option<u64>) -> Option<()> {
        let count = self.number()?;
        let width = width.or_else(|| self.number())?;
        self.take(count.checked_mul(width)?).map(drop)
    }
}

fn skip_old_head(tokens: &mut Tokens<'_>, layout: Layout) -> Option<()> {
    // The hash, the board, and two flags.
    tokens.take(1 + u64::from(layout.has_hash))?;
    let _flags = (tokens.flag()?, tokens.flag()?);
    // Several channels have the address of their configuration, and each has its range.
    let channels = tokens.number()?;
    tokens.take(channels.checked_mul(2)?.checked_add((channels > 1).into())?)?;
    tokens.number().map(drop)
}

/// Returns whether arguments carry their names.
fn read_head(mut head: Tokens<'_>, wiring: &mut Wiring) -> Option<bool> {
    head.take(3)?;
    for position in 0..u32::try_from(head.number()?).ok()? {
        let mut memory = head.record()?;
        let name = memory.word().unwrap_or_default().to_owned();
        wiring.memories.push((name, memory_id(memory).unwrap_or(position)));
    }
    Some(head.skip_groups(None).is_some() && head.number() == Some(1))
}

/// Where memories have ids, the runtime goes by those and not by their order.
fn memory_id(mut memory: Tokens<'_>) -> Option<u32> {
    let (_kind, channels) = (memory.number()?, memory.number()?);
    memory.take(if channels > 1 { 2 } else { 0 })?;
    let width = memory.number()?;
    // The ranges, the kinds of allocation, and the primary interface.
    memory.take(channels.checked_mul(width)?.checked_add(2)?)?;
    let _reachable = memory.record()?;
    memory.number()?.try_into().ok()
}

/// Returns the kernel and the number of its profiling counters.
fn read_kernel(
    tokens: &mut Tokens<'_>,
    version: u32,
    layout: Layout,
    has_names: bool,
    wiring: &mut Wiring,
) -> Option<(KernelInfo, u64)> {
    let name = tokens.word()?.to_owned();
    let leading = tokens.take(layout.leading)?;
    let ignores_its_id = layout.leading == Layout::NEW.leading && leading.0.last() == Some(&"1");
    let (_lanes, counters) = (tokens.number().filter(|&lanes| lanes > 0)?, tokens.number()?);
    let (mut args, mut locations) = (Vec::new(), Vec::new());
    for index in 0..u32::try_from(tokens.number()?).ok()? {
        let (arg, memory) = match version {
            SELF_DESCRIBING => read_arg(index, tokens.record()?, has_names)?,
            _ => (read_old_arg(index, tokens)?, None),
        };
        locations.push(memory.map(str::to_owned));
        args.push(arg);
    }
    wiring.locations.insert(name.clone(), locations);
    let group_width = (version != SELF_DESCRIBING).then_some(2);
    tokens.skip_groups(group_width)?; // printf formats
    tokens.skip_groups(group_width)?; // local memories
    let mut size = || usize::try_from(tokens.number()?).ok();
    let required = [size()?, size()?, size()?];
    let largest_group = if layout.lists_group { tokens.record()? } else { tokens.take(1)? };
    let dimensions = if version >= 14 { tokens.number()? } else { 3 };
    if version != SELF_DESCRIBING
        && (dimensions > 3 || (layout.has_offset_flag && tokens.flag().is_none()))
    {
        return None;
    }
    // The compiler gives every single work-item kernel a group of one.
    let is_single = required == [1; 3] || largest_group.0 == ["1"] || dimensions == 0;
    let kernel = KernelInfo {
        name,
        args,
        ndrange: !is_single && !ignores_its_id,
        required_local_size: Some(required).filter(|size| !size.contains(&0)),
        ..KernelInfo::default()
    };
    Some((kernel, counters))
}

fn read_arg_kind(index: u32, tokens: &mut Tokens<'_>) -> Option<ArgInfo> {
    let (space, category, size) = (tokens.number()?, tokens.number()?, tokens.number()?);
    Some(arg(index, space, category, size.try_into().ok()))
}

/// A local pointer is followed by its memory's number and size.
fn read_old_arg(index: u32, tokens: &mut Tokens<'_>) -> Option<ArgInfo> {
    // Anything but a value of some size, a pointer or a sampler shows that the layout is another.
    match tokens.0 {
        ["0", "0", size, ..] if *size != "0" => {}
        ["0" | "1" | "2" | "3", "0" | "1" | "2", "4" | "8", ..] => {}
        _ => return None,
    }
    let arg = read_arg_kind(index, tokens)?;
    tokens.take(if arg.kind == ArgKind::Local { 2 } else { 0 }).map(|_| arg)
}

/// Returns the argument and its `buffer_location`. Of several, the runtime takes the last.
fn read_arg<'a>(
    index: u32,
    mut tokens: Tokens<'a>,
    has_names: bool,
) -> Option<(ArgInfo, Option<&'a str>)> {
    let mut arg = read_arg_kind(index, &mut tokens)?;
    let _alignment = tokens.number()?;
    let memory = tokens.record()?.0.last().copied();
    if arg.kind == ArgKind::Local {
        tokens.take(2)?;
    }
    let qualifier = tokens.number()?;
    if qualifier == QUALIFIER_PIPE && tokens.number()? == 1 {
        let _channel = tokens.word()?;
    }
    if has_names {
        let (name, type_name) = (tokens.word()?, tokens.word()?);
        arg = arg.declared(name, if type_name == "0" { "" } else { type_name });
    }
    qualify(&mut arg, qualifier);
    Some((arg, memory))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_memory_goes_by_its_id_or_else_by_its_position() {
        let numbers = |first: &str, second: &str| {
            let ddr = format!("14 DDR 2 2 24 1 2 0 8 8 16 0 - 0 {first}");
            let hbm = format!("11 HBM 2 1 2 16 32 0 - 1 DDR {second}");
            let text = format!("23 31 hash board 0 2 {ddr} {hbm} 0");
            super::parse(&text, false).unwrap().wiring.memories
        };
        assert_eq!(numbers("-", "-"), [("DDR".into(), 0), ("HBM".into(), 1)]);
        assert_eq!(numbers("5", "3"), [("DDR".into(), 5), ("HBM".into(), 3)]);
    }
}
