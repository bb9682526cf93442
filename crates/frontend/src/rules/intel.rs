//! Intel's rules for kernels, channels and pipes.

use std::collections::HashMap;

use super::Design;
use super::accesses::Access;
use super::ends::title;
use super::finding::{
    EMULATOR, EMULATOR_ONLY, Finding, INTEL_AUTORUN, INTEL_CHANNELS, INTEL_COMPUTE_ID,
    INTEL_ENABLING, INTEL_PIPES, INTEL_SIMD, INTEL_VECTORS,
};
use crate::ast::{Kind, Node};
use crate::dialect::is_in;
use crate::operation::Operation;
use crate::survey::Function;

pub(super) fn check(design: &Design<'_>) {
    check_spelling(design);
    design.declarations.iter().for_each(|(node, _)| check_declaration(design, node));
    check_calls(design);
    for (index, kernel) in design.kernels() {
        let accesses = Vec::from_iter(design.accesses.iter().filter(|it| it.kernel == index));
        check_sizes(design, kernel.node);
        check_copies(design, kernel, &accesses);
        if design.attribute(kernel.node, "autorun").is_some() {
            check_autorun(design, kernel.node, &accesses);
        }
    }
    // What clang refused until `lax` had repaired it.
    design.findings.borrow_mut().extend(Finding::in_log(&design.parsed.repaired, EMULATOR_ONLY));
}

/// The offset in the source of the first pragma that enables an extension, and what follows `enable`.
fn enabling<'a>(design: &Design<'a>, name: &str) -> Option<(usize, &'a str)> {
    design.hints.iter().find_map(|hint| {
        let (extension, behaviour) = hint.written.extension()?;
        Some((hint.written.offset, behaviour.strip_prefix("enable").filter(|_| extension == name)?))
    })
}

/// The rules about words, which only the text before its respelling has.
fn check_spelling(design: &Design<'_>) {
    let (source, keywords) = (&design.parsed.source, &design.parsed.keywords);
    let place = |token: usize| source.place(source.span(token).start);
    let find = |is_it: &dyn Fn(usize, &str) -> bool| {
        (0..source.tokens.len()).find(|&token| is_it(token, source.word(token)))
    };
    let outdated = find(&|_, word| word.ends_with("_altera") && Operation::called(word).is_some());
    if let Some(token) = outdated {
        let (old, new) = (source.word(token), source.word(token).replace("_altera", "_intel"));
        design.report(&place(token), EMULATOR_ONLY, format!("`{old}` is now `{new}`"));
    }
    let intels = enabling(design, "cl_intel_channels");
    let alteras = enabling(design, "cl_altera_channels");
    if let Some(&first) = keywords.iter().find(|&&token| source.word(token) == "channel") {
        let comes_first = |(offset, _): &(usize, &str)| *offset < source.span(first).start;
        match (intels.filter(comes_first), alteras.filter(comes_first)) {
            (Some((_, "")), _) => {}
            (Some((offset, rest)), _) => {
                let what = format!("`{}` after `enable` voids the pragma", rest.trim());
                design.report(&source.place(offset), EMULATOR_ONLY, what);
            }
            (None, Some((offset, _))) => {
                let what = "`cl_altera_channels` is now `cl_intel_channels`";
                design.report(&source.place(offset), EMULATOR_ONLY, what);
            }
            (None, None) => {
                let what = "a channel needs `#pragma OPENCL EXTENSION cl_intel_channels : enable` before it";
                // Altera's own examples go without one.
                let rule = if outdated.is_some() { EMULATOR_ONLY } else { INTEL_ENABLING };
                design.report(&place(first), rule, what);
            }
        }
    }
    let is_name =
        |token, word: &str| is_in("channel pipe", word) && keywords.binary_search(&token).is_err();
    if let Some(token) = find(&is_name) {
        let rule = if intels.is_some() && source.word(token) == "channel" {
            EMULATOR
        } else {
            EMULATOR_ONLY
        };
        design.report(
            &place(token),
            rule,
            format!("`{}` is a keyword, and cannot be a name", source.word(token)),
        );
    }
}

fn check_declaration(design: &Design<'_>, node: &Node) {
    let name = &node.name;
    let what = match (design.is_pipe(node), node.kind == Kind::ParmVarDecl) {
        (true, false) => {
            format!("pipe {name} is at file scope, as only Xilinx allows; declare a channel")
        }
        (false, true) => {
            format!("channel {name} is a kernel's argument, but must be at file scope")
        }
        _ if !node.init.is_empty() => format!("channel {name} cannot have an initializer"),
        _ if design.attribute(node, "intel_host_accessible").is_some()
            && enabling(design, "cl_intel_fpga_host_pipe").is_none() =>
        {
            format!("pipe {name} needs `#pragma OPENCL EXTENSION cl_intel_fpga_host_pipe : enable`")
        }
        _ => return,
    };
    design.report_at(node, EMULATOR, what);
}

fn check_calls(design: &Design<'_>) {
    let mut sites = HashMap::new();
    for Access { kernel, call, operation, element, .. } in &design.accesses {
        let (name, kernel) = (operation.name, design.survey.functions[*kernel].node);
        let is_it = |it: &&Node| design.channels.numbers.get(&*it.id) == Some(&element.channel);
        let Some(pipe) = kernel.all(Kind::ParmVarDecl).find(is_it).filter(|it| design.is_pipe(it))
        else {
            if name.contains("pipe")
                && !design.declared(element.channel).any(|it| design.is_pipe(it))
            {
                design.report_at(
                    call,
                    EMULATOR,
                    format!("`{name}` takes a pipe, not {}", title(design, element)),
                );
            }
            continue;
        };
        let is_for_writing = pipe.annotation("write_only", &design.parsed.text).is_some();
        if !is_in("read_pipe write_pipe", name) {
            let what = format!("pipe {} takes only `read_pipe` and `write_pipe`", pipe.name);
            design.report_at(call, EMULATOR, what);
        } else if operation.writes() != Some(is_for_writing) {
            let wanted = if is_for_writing { "read_only" } else { "write_only" };
            design.report_at(
                call,
                EMULATOR,
                format!("`{name}` needs pipe {} to be `{wanted}`", pipe.name),
            );
        } else if *sites.entry(&pipe.id).or_insert(call.span.start) != call.span.start {
            let what = format!(
                "pipe {} has a second call in {}, but may have only one",
                pipe.name, kernel.name
            );
            design.report_at(call, INTEL_PIPES, what);
        }
    }
}

fn check_sizes(design: &Design<'_>, kernel: &Node) {
    let numbers = |name| design.numbers(kernel, name);
    let report = |name, rule, what: String| {
        design.attribute(kernel, name).inspect(|hint| design.report_hint(hint, rule, what));
    };
    let (required, most) = (numbers("reqd_work_group_size"), numbers("max_work_group_size"));
    for (name, sizes) in [("reqd_work_group_size", &required), ("max_work_group_size", &most)] {
        let is_group = sizes.as_ref().is_some_and(|it| it.len() == 3 && it != &[1; 3]);
        if is_group && numbers("max_global_work_dim") == Some(vec![0]) {
            report(
                name,
                EMULATOR,
                format!("with `max_global_work_dim(0)`, `{name}` must be 1, 1, 1"),
            );
        }
    }
    if let (Some(required), Some(most @ [_, _, _])) = (&required, most.as_deref())
        && required.iter().zip(most).any(|(required, most)| required > most)
    {
        let what = format!(
            "`reqd_work_group_size` is {required:?}, but `max_work_group_size` is {most:?}"
        );
        report("reqd_work_group_size", EMULATOR, what);
    }
    let Some(&[lanes @ (2..)]) = numbers("num_simd_work_items").as_deref() else { return };
    match required.as_deref() {
        Some([size, ..]) if size % lanes != 0 => {
            let what = format!(
                "`num_simd_work_items({lanes})` must divide the first size of the group, {size}"
            );
            report("num_simd_work_items", INTEL_SIMD, what);
        }
        None => {
            let what = "`num_simd_work_items` needs `reqd_work_group_size`".into();
            report("num_simd_work_items", INTEL_SIMD.as_warning(), what);
        }
        _ => {}
    }
}

/// The rules for kernels that are vectorized or replicated.
fn check_copies(design: &Design<'_>, kernel: &Function<'_>, accesses: &[&Access<'_>]) {
    let (node, name) = (kernel.node, &kernel.node.name);
    let has = |attribute| design.attribute(node, attribute).is_some();
    let is_several =
        |attribute| design.numbers(node, attribute).is_some_and(|it| it.iter().any(|&n| n > 1));
    if let Some(access) = accesses.first() {
        let channel = title(design, &access.element);
        if is_several("num_simd_work_items") {
            let what = format!("{name} has `num_simd_work_items`, and so cannot use {channel}");
            design.report_at(access.call, INTEL_VECTORS, what);
        }
        if is_several("num_compute_units") && !has("autorun") {
            let what =
                format!("each compute unit of {name} would use {channel}; hardware allows one");
            design.report_at(access.call, INTEL_CHANNELS.as_warning(), what);
        }
    }
    let is_single = design.numbers(node, "max_global_work_dim") == Some(vec![0]);
    if !(has("autorun") && is_single && has("num_compute_units")) {
        let what = format!(
            "`get_compute_id` needs {name} to have `autorun`, `max_global_work_dim(0)` and `num_compute_units`"
        );
        design.report_compute_id(Some(kernel), INTEL_COMPUTE_ID, &what);
    }
}

fn check_autorun(design: &Design<'_>, kernel: &Node, accesses: &[&Access<'_>]) {
    let report = |what: &str| {
        design.report_at(kernel, INTEL_AUTORUN, format!("autorun kernel {} {what}", kernel.name))
    };
    if kernel.all(Kind::ParmVarDecl).next().is_some() {
        report("cannot have arguments");
    }
    match design.numbers(kernel, "reqd_work_group_size") {
        Some(sizes) if sizes.iter().any(|size| size.count_ones() != 1) => {
            report("needs each size of its group to be a power of two");
        }
        None if design.numbers(kernel, "max_global_work_dim") != Some(vec![0]) => {
            report("needs `max_global_work_dim(0)` or `reqd_work_group_size`");
        }
        _ => {}
    }
    let is_port = |it: &&&Access<'_>| design.channels.all[it.element.channel].layout.port.is_some();
    if let Some(access) = accesses.iter().find(is_port) {
        let what = format!(
            "autorun kernel {} cannot use I/O {}",
            kernel.name,
            title(design, &access.element)
        );
        design.report_at(access.call, INTEL_AUTORUN, what);
    }
}
