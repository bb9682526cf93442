//! Xilinx's rules for OpenCL C.

use std::collections::HashSet;

use super::Design;
use super::accesses::Reach;
use super::ends::title;
use super::finding::{
    XILINX_ATTRIBUTES, XILINX_DATAFLOW, XILINX_GROUPS, XILINX_PARTITION, XILINX_PIPES,
};
use super::hints::Value;
use crate::ast::{Kind, Node};
use crate::dialect::is_in;

const DEPTHS: std::ops::RangeInclusive<i64> = 16..=32768;
const LARGEST_GROUP: i64 = 4096;

pub(super) fn check(design: &Design<'_>) {
    design.declarations.iter().for_each(|(node, _)| check_pipe(design, node));
    check_calls(design);
    check_arrays(design);
    for (_, kernel) in design.kernels() {
        let attribute = |name| design.attribute(kernel.node, name);
        if let Some(autorun) = attribute("autorun") {
            let what = "`autorun` is Intel's, so nothing would start this kernel";
            design.report_hint(autorun, XILINX_ATTRIBUTES.as_warning(), what);
        }
        if let Some(dataflow) = attribute("xcl_dataflow").filter(|_| kernel.facts.uses_ids) {
            let what = "a kernel with `xcl_dataflow` cannot ask for its work-item's id";
            design.report_hint(dataflow, XILINX_DATAFLOW.as_warning(), what);
        }
        let sizes = design.numbers(kernel.node, "reqd_work_group_size").unwrap_or_default();
        let items = sizes.into_iter().fold(1, i64::saturating_mul);
        if items > LARGEST_GROUP && attribute("xcl_max_work_group_size").is_none() {
            let what = format!(
                "a group of {items} work-items is over {LARGEST_GROUP}, and needs `xcl_max_work_group_size`"
            );
            design.report_at(kernel.node, XILINX_GROUPS, what);
        }
    }
    design.report_compute_id(None, XILINX_ATTRIBUTES, "`get_compute_id` is Intel's");
}

fn check_pipe(design: &Design<'_>, node: &Node) {
    let name = &node.name;
    let report = |what| design.report_at(node, XILINX_PIPES, what);
    if !design.is_pipe(node) {
        return report(format!("channel {name} is Intel's; Xilinx has `pipe`"));
    } else if node.kind == Kind::ParmVarDecl {
        return report(format!(
            "pipe {name} is a kernel's argument, but must be declared outside all kernels"
        ));
    } else if name.contains(char::is_uppercase) {
        report(format!("pipe {name} must have a name in lower case"));
    }
    let is_valid = |depth: i64| DEPTHS.contains(&depth) && depth.count_ones() == 1;
    match design.attribute(node, "xcl_reqd_pipe_depth").map(|hint| &hint.values[..]) {
        None => report(format!("pipe {name} needs the attribute `xcl_reqd_pipe_depth`")),
        Some(&[Value::Number(depth)]) if is_valid(depth) => {}
        Some(values) => {
            let given =
                values.first().and_then(Value::number).map(|depth| format!(", not {depth}"));
            report(format!(
                "the depth of pipe {name} must be a power of two from {} to {}{}",
                DEPTHS.start(),
                DEPTHS.end(),
                given.unwrap_or_default()
            ));
        }
    }
}

fn check_calls(design: &Design<'_>) {
    let is_on_pipe = |channel| design.declared(channel).any(|node| design.is_pipe(node));
    let accesses = || design.accesses.iter().filter(|it| is_on_pipe(it.element.channel));
    let reads = accesses().filter(|it| it.operation.writes() == Some(false) && it.is_certain());
    let reads: HashSet<_> =
        reads.map(|it| (it.kernel, it.element.channel, &it.element.subscripts)).collect();
    for access in accesses() {
        let (name, element) = (access.operation.name, &access.element);
        let report = |what| design.report_at(access.call, XILINX_PIPES, what);
        if name.contains("channel") {
            report(format!(
                "`{name}_intel` is Intel's; Xilinx has `read_pipe_block` and `write_pipe_block`"
            ));
        } else if is_in("read_pipe write_pipe", name) {
            report(format!("Vitis has no `{name}`, which does not block; it has `{name}_block`"));
        }
        let writes = access.operation.writes() == Some(true) && access.reach != Reach::Never;
        if writes && reads.contains(&(access.kernel, element.channel, &element.subscripts)) {
            let kernel = &design.survey.functions[access.kernel].node.name;
            let pipe = title(design, element);
            report(format!(
                "{kernel} both writes and reads {pipe}, whose ends must be in different kernels"
            ));
        }
    }
}

fn check_arrays(design: &Design<'_>) {
    let is_for_array = |name| is_in("xcl_array_partition xcl_array_reshape", name);
    for hint in design.hints.iter().filter(|hint| is_for_array(&hint.written.name)) {
        let kind = hint.written.arguments.first().map(|kind| kind.trim().trim_matches('"'));
        if let Some(kind) =
            kind.filter(|kind| !is_in("cyclic block complete", &kind.to_lowercase()))
        {
            let what = format!("{} takes cyclic, block or complete, not `{kind}`", hint.title());
            design.report_hint(hint, XILINX_PARTITION, what);
        }
    }
}
