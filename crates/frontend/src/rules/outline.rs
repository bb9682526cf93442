//! A source's kernels and channels, as `inspect` shows them.

use std::collections::BTreeSet;

use fpgart_bitstream::{ArgInfo, ArgKind, KernelInfo};
use serde::Serialize;

use super::Design;
use super::accesses::Reach;
use crate::ast::{Kind, Node};
use crate::dialect::is_in;

/// A channel or a pipe, or an array of them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ChannelInfo {
    /// Its name.
    pub name: String,
    /// The type of its elements.
    #[serde(rename = "type")]
    pub type_name: String,
    /// The bounds of an array, outermost first.
    pub bounds: Vec<u64>,
    /// The depth that it is declared with.
    pub depth: Option<i64>,
    /// The board's port that is its other end.
    pub port: Option<String>,
    /// The kernels that write it.
    pub writers: Vec<String>,
    /// The kernels that read it.
    pub readers: Vec<String>,
}

/// A type as a host would name it: `const __global unsigned int *restrict` is `uint*`.
pub(super) fn plain_type(name: &str) -> String {
    let name = name.split('[').next().unwrap_or(name).replace('*', " * ");
    let qualifiers = "const volatile restrict __private __global __local __constant";
    let words = Vec::from_iter(name.split_whitespace().filter(|word| !is_in(qualifiers, word)));
    words
        .join(" ")
        .replace(" *", "*")
        .replace("unsigned _", "unsigned\t_")
        .replace("unsigned ", "u")
        .replace('\t', " ")
}

fn argument(design: &Design<'_>, index: u32, parameter: &Node) -> ArgInfo {
    let pointee = parameter.type_name.desugared().rsplit_once('*').map(|(pointee, _)| pointee);
    let has = |word| pointee.is_some_and(|pointee| pointee.split(' ').any(|it| it == word));
    let kind = match pointee {
        _ if parameter.is_channel(&design.parsed.text) => ArgKind::Object,
        _ if parameter.type_name.is_image_or_sampler() => ArgKind::Object,
        None => ArgKind::Value,
        Some(_) if has("__local") => ArgKind::Local,
        Some(_) if has("__constant") => ArgKind::Constant,
        Some(_) => ArgKind::Global,
    };
    let pipe = if design.is_pipe(parameter) { "pipe " } else { "" };
    let type_name = format!("{pipe}{}", plain_type(&parameter.type_name.qual_type));
    let mut arg = ArgInfo::new(index, kind).declared(&parameter.name, &type_name);
    arg.read_only |= has("const");
    arg
}

pub(super) fn kernels(design: &Design<'_>) -> Vec<KernelInfo> {
    let mut kernels = Vec::new();
    for (_, function) in design.kernels() {
        let (node, mut kernel) = (function.node, KernelInfo::default());
        let sizes = design.numbers(node, "reqd_work_group_size").unwrap_or_default();
        let sizes = Vec::from_iter(sizes.into_iter().filter_map(|size| usize::try_from(size).ok()));
        kernel.name.clone_from(&node.name);
        kernel.autorun = design.attribute(node, "autorun").is_some();
        kernel.ndrange = function.facts.uses_ids || sizes.iter().any(|&size| size > 1);
        kernel.required_local_size = sizes.try_into().ok();
        let parameters = (0..).zip(node.all(Kind::ParmVarDecl));
        kernel.args = parameters.map(|(index, it)| argument(design, index, it)).collect();
        kernels.push(kernel);
    }
    kernels
}

pub(super) fn channels(design: &Design<'_>) -> Vec<ChannelInfo> {
    let describe = |(number, channel): (usize, &crate::channels::Channel)| {
        let users = |writes| {
            let accesses = design.accesses.iter().filter(|it| {
                it.element.channel == number
                    && it.reach != Reach::Never
                    && it.operation.writes() == Some(writes)
            });
            let kernels = BTreeSet::from_iter(accesses.map(|access| access.kernel));
            kernels.into_iter().map(|it| design.survey.functions[it].node.name.clone()).collect()
        };
        let depth = |node| {
            let depth =
                design.numbers(node, "depth").or(design.numbers(node, "xcl_reqd_pipe_depth"));
            depth?.first().copied()
        };
        ChannelInfo {
            name: channel.layout.name.clone(),
            type_name: design
                .declared(number)
                .take(1)
                .map(|it| plain_type(&it.type_name.qual_type))
                .collect(),
            bounds: channel.bounds.clone(),
            depth: design.declared(number).find_map(depth),
            port: channel.layout.port.clone(),
            writers: users(true),
            readers: users(false),
        }
    };
    design.channels.all.iter().enumerate().map(describe).collect()
}
