//! `fpgart_main`, through which the fallback learns a design's sizes and the engine starts a kernel,
//! and `fpgart_arrive`, which tells the fallback of a launch's turn and its buffers' addresses.

use std::fmt::Write;

use fpgart_bitstream::ElementType;
use fpgart_dataflow::layout::{End, Kernel, Layout};

use super::ast::{Kind, Node};
use super::channels::Channels;
use super::checks::{PROVED, pointee};
use super::fibers::Findings;
use super::signature::Copy;
use super::survey::Survey;
use super::text::{Edits, Text};
use super::variables::{Space, Variable};
use super::{MOST_BUFFERS, item_loops};

/// What a work-item's stack has beyond its variables: for pocl's library and the scheduler's calls.
const BASE_STACK_BYTES: u64 = 256 << 10;
/// The compiler makes copies of a variable that is passed, returned or sent through a channel.
const COPIES_OF_A_VARIABLE: u64 = 4;
/// For values that have no variable. The widest takes 128 bytes, and at least 4 characters.
const STACK_BYTES_FOR_EACH_CHARACTER: u64 = 32;

/// The kernel's text, and what the scheduler must know. `kernels` are those that it runs,
/// each with whether it has a second copy, for the groups for which its proof holds.
pub(super) fn main(
    kernels: &[(usize, Copy, bool)],
    survey: &Survey<'_>,
    mut channels: Channels<'_>,
    findings: Findings,
    is_exact: bool,
) -> Result<(String, Layout), String> {
    let is_shared = |it: &Variable<'_>| {
        it.node.kind == Kind::VarDecl
            && it.space == Space::Global
            && !it.is_const
            && !it.node.is_channel(survey.text)
    };
    // The exact checks keep one record for all kernels.
    let shares_state = is_exact || survey.variables.within(&(0..usize::MAX)).iter().any(is_shared);
    let is_read_only = |(_, parameter): &(u32, &Node)| {
        pointee(parameter).split(' ').any(|word| ["const", "__constant"].contains(&word))
    };
    let (text, mut numbers, mut starts) = (survey.text, describe(&channels), String::new());
    let mut described = Vec::new();
    for (number, &(index, copy, has_proved_copy)) in kernels.iter().enumerate() {
        let kernel = &survey.functions[index];
        let (node, facts) = (kernel.node, &kernel.facts);
        let autorun = node.annotation("autorun", text).is_some();
        for attribute in
            ["num_compute_units", "reqd_work_group_size"].into_iter().filter(|_| autorun)
        {
            let given = node.annotation(attribute, text).unwrap_or_default();
            numbers
                .extend((0..3).map(|at| given.get(at).map_or("1", |it| text.at(&it.span)).into()));
        }
        let mut pipes = Vec::new();
        let (mut fetch, mut arguments) = (
            String::new(),
            String::from(if copy == Copy::Fiber {
                "fpgart, 1UL << 63 FPGART_NO_MORE_ARGUMENTS"
            } else {
                "fpgart"
            }),
        );
        for (position, parameter) in (0..).zip(node.all(Kind::ParmVarDecl)) {
            refuse_argument(parameter, node, autorun, text)?;
            if let Some(&channel) = channels.numbers.get(&*parameter.id) {
                let writes = parameter.annotation("write_only", text).is_some();
                channels.all[channel].layout.ends.push(End {
                    kernel: number,
                    writes,
                    element: Vec::new(),
                });
                let _ = write!(arguments, ", {}))", channels.opening(channel));
                pipes.push((position, channel));
            } else {
                fetch += &fetch_argument(parameter, position, text);
                let _ = write!(arguments, ", fpgart_argument_{position}");
            }
        }
        let mut call = format!("{}({arguments});", copy.name(node));
        if has_proved_copy {
            let name = copy.name(node) + PROVED;
            call = format!("if (fpgart->is_proved) {name}({arguments}); else {call}");
        }
        if autorun {
            call = format!("do {{ {call} fpgart_tick(fpgart); }} while (!fpgart->has_peers);");
        }
        let _ = writeln!(starts, "if (fpgart->kernel_number == {number}) {{ {fetch} {call} }}");

        let mut bytes = survey.private_bytes(kernel);
        for (_, channel, writes, element) in
            findings.uses.iter().filter(|it| facts.reaches.contains(&it.0))
        {
            let channel = &mut channels.all[*channel];
            channel.layout.ends.push(End {
                kernel: number,
                writes: *writes,
                element: element.clone(),
            });
            bytes = bytes.saturating_add(channel.element_bytes / channel.stride(0).max(1));
        }
        let characters: usize =
            facts.reaches.iter().map(|&it| survey.functions[it].body.span.len()).sum();
        let stack_bytes = (BASE_STACK_BYTES + STACK_BYTES_FOR_EACH_CHARACTER * characters as u64)
            .saturating_add(bytes.saturating_mul(COPIES_OF_A_VARIABLE));
        let (name, is_volatile) = (node.name.clone(), facts.is_volatile);
        let item_bytes =
            (copy != Copy::Fiber).then(|| item_loops::bytes_for_each_item(index, survey));
        described.push(Kernel {
            name,
            autorun,
            pipes,
            is_volatile,
            depends_on_schedule: copy.is_scheduled()
                && (facts.polls || is_volatile || facts.prints || shares_state),
            read_only: (0..)
                .zip(node.all(Kind::ParmVarDecl))
                .filter(is_read_only)
                .map(|it| it.0)
                .collect(),
            stack_bytes,
            item_bytes,
            is_on_threads: !copy.is_scheduled(),
        });
    }

    let numbers: String =
        numbers.iter().map(|it| format!("*fpgart_number++ = (long)({it});\n")).collect();
    let buffers = 0..MOST_BUFFERS;
    let parameters =
        String::from_iter(buffers.clone().map(|n| format!(", global char* fpgart_buffer_{n}")));
    let starts_of_buffers =
        String::from_iter(buffers.map(|n| format!("(size_t)fpgart_buffer_{n}, ")));
    // The two are apart because pocl 7 inlines all kernels into `fpgart_main`. A call from there
    // would come after their variables on the stack of pocl's thread, which may be too small, and
    // pocl 7 makes the call twice if any of them has a loop with no end.
    let main = format!(
        "\n#line 1 \"<fpgart>\"
        kernel void fpgart_arrive(ulong fpgart_address, ulong fpgart_callback{parameters}) {{
        ulong fpgart_starts[] = {{ {starts_of_buffers} }};
        fpgart_call_back(fpgart_callback, fpgart_address, fpgart_starts);
        }}
        kernel void fpgart_main(ulong fpgart_address) {{
        __private fpgart_item* fpgart = FPGART_AT(__private fpgart_item, fpgart_address);
        if (fpgart->kernel_number == (ulong)-1) {{
        ulong* fpgart_number = FPGART_AT(ulong, fpgart->args);
        *fpgart_number++ = fpgart_here();
        {numbers}}}\n{starts}}}\n"
    );
    let channels = channels.all.into_iter().map(|mut channel| {
        let has_end = |writes| channel.layout.ends.iter().any(|end| end.writes == writes);
        // A pipe argument with one end in the design has its other in the host.
        if channel.is_argument && has_end(true) != has_end(false) {
            channel.layout.port.get_or_insert(channel.layout.name.clone());
        }
        channel.layout
    });
    let Findings { sites, locals, .. } = findings;
    Ok((main, Layout { channels: channels.collect(), kernels: described, sites, locals }))
}

/// The expressions that tell the scheduler each channel's sizes. They are pocl's to work out,
/// since it lays the elements out.
fn describe(channels: &Channels<'_>) -> Vec<String> {
    let mut numbers = Vec::new();
    for (number, channel) in channels.all.iter().enumerate() {
        let element = format!("fpgart_element_{number}");
        let may_be_port = channel.layout.port.is_some() || channel.is_argument;
        let probe = if may_be_port { ElementType::probe(&element) } else { "0".into() };
        numbers.extend([format!("sizeof({element})"), probe, channel.depth.clone()]);
        numbers.extend(channel.bounds.iter().map(u64::to_string));
    }
    numbers
}

fn refuse_argument(
    parameter: &Node,
    kernel: &Node,
    autorun: bool,
    text: &Text,
) -> Result<(), String> {
    if autorun {
        Err(text.error(kernel.name_span.start, "an autorun kernel takes no arguments"))
    } else if parameter.type_name.is_image_or_sampler() {
        let what = format!(
            "kernel `{}` runs on fibers, so it cannot take images or samplers",
            kernel.name
        );
        Err(text.error(parameter.span.start, what))
    } else {
        Ok(())
    }
}

/// Declares a variable as the parameter is declared, and reads the argument into it.
fn fetch_argument(parameter: &Node, position: u32, text: &Text) -> String {
    let (variable, mut edits) = (format!("fpgart_argument_{position}"), Edits::default());
    let (name, next) = (parameter.name_span.clone(), text.index(parameter.name_span.end));
    // An array is a pointer as an argument, but not as a variable.
    match text.word(next) {
        "[" => edits
            .replace(name.start..text.span(text.find(next + 1, &[])).end, format!("(*{variable})")),
        _ => edits.replace(name, &variable),
    }
    let (declaration, mark) =
        (text.edited(&parameter.span, &edits), text.mark(parameter.span.start));
    let address = format!("FPGART_AT(ulong, fpgart->args)[{position}]");
    format!("{mark}{declaration} = *FPGART_AT(__typeof__({variable}), {address});")
}
