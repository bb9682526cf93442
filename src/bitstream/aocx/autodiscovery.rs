//! `.acl.autodiscovery`: the kernel interface, as a string of tokens.

use crate::bitstream::{ArgInfo, ArgKind, KernelInfo};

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
}

pub(super) fn version(text: &str) -> Option<u32> {
    text.split_whitespace().next()?.parse().ok()
}

/// Returns `None` for a version or layout that is not known.
pub(super) fn parse(text: &str, is_emulated: bool) -> Option<Interface> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let mut tokens = Tokens(words.get(1..)?);
    let version = version(text)?;
    let mut interface = Interface::default();
    let has_arg_names = match version {
        13 | 14 | 19 => skip_old_head(&mut tokens, version).map(|()| false)?,
        SELF_DESCRIBING => read_head(tokens.record()?)?,
        _ => return None,
    };
    for _ in 0..tokens.number()? {
        let (mut kernel, counters) = match version {
            SELF_DESCRIBING => read_kernel(&mut tokens.record()?, version, has_arg_names)?,
            _ => read_kernel(&mut tokens, version, false)?,
        };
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

fn skip_old_head(tokens: &mut Tokens<'_>, version: u32) -> Option<()> {
    tokens.take(if version == 19 { 4 } else { 3 })?;
    tokens.skip_groups(Some(2))?;
    tokens.number().map(drop)
}

/// Returns whether arguments carry their names.
fn read_head(mut head: Tokens<'_>) -> Option<bool> {
    head.take(3)?;
    for _ in 0..head.number()? {
        head.record()?;
    }
    Some(head.skip_groups(None).is_some() && head.number() == Some(1))
}

/// Returns the kernel and the number of its profiling counters.
fn read_kernel(
    tokens: &mut Tokens<'_>,
    version: u32,
    has_names: bool,
) -> Option<(KernelInfo, u64)> {
    let name = tokens.word()?.to_owned();
    tokens.take(if version >= 19 { 6 } else { 5 })?;
    let ignores_its_id = version >= 19 && tokens.number()? == 1;
    let (_lanes, counters) = (tokens.number()?, tokens.number()?);
    let mut args = Vec::new();
    for index in 0..u32::try_from(tokens.number()?).ok()? {
        args.push(match version {
            SELF_DESCRIBING => read_arg(index, tokens.record()?, has_names)?,
            _ => read_arg_kind(index, tokens)?,
        });
    }
    let group_width = (version != SELF_DESCRIBING).then_some(2);
    tokens.skip_groups(group_width)?; // printf formats
    tokens.skip_groups(group_width)?; // local memories
    let mut size = || usize::try_from(tokens.number()?).ok();
    let required = [size()?, size()?, size()?];
    let largest_group = if version >= 19 { tokens.record()? } else { tokens.take(1)? };
    let dimensions = if version >= 14 { tokens.number()? } else { 3 };
    if version == 19 {
        tokens.number()?;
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

fn read_arg(index: u32, mut tokens: Tokens<'_>, has_names: bool) -> Option<ArgInfo> {
    let mut arg = read_arg_kind(index, &mut tokens)?;
    let _alignment = tokens.number()?;
    let _memory_names = tokens.record()?;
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
    Some(arg)
}
