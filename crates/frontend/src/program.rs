//! Decides how each kernel runs, and puts the program for pocl together.

use fpgart_dataflow::layout::Layout;

use super::ast::{Kind, Node};
use super::channels::Channels;
use super::checks::{Checks, Instrumented, fill_unset};
use super::fibers::{self, Findings};
use super::signature::{Copy, make_external, parameter_list};
use super::survey::{Function, Survey};
use super::text::{Edits, Text};
use super::{KernelFacts, Parameter, entry, item_loops};

/// A larger work-item would overflow the stack of one of pocl's threads, in a large group.
const MOST_PRIVATE_BYTES_IN_POCL: u64 = 1024;

/// How a kernel can run. If only the engine runs it, pocl gets an empty one with its signature.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// As it was written, launched by pocl.
    AsWritten,
    /// As a copy, for the engine or for pocl.
    Copied(Copy),
}

pub(super) struct Program {
    pub text: String,
    /// `None` if it needs no engine.
    pub layout: Option<Layout>,
    pub kernels: Vec<KernelFacts>,
    pub has_statics: bool,
    pub warnings: String,
}

/// One way, or two if a launch decides which.
fn modes(index: usize, survey: &Survey<'_>, checks: &Checks, is_dataflow: bool) -> Vec<Mode> {
    let kernel = &survey.functions[index];
    let (facts, others) =
        (&kernel.facts, || kernel.facts.reaches.iter().filter(move |&&it| it != index));
    let calls_kernel = others().any(|&it| survey.functions[it].node.is_kernel());
    let takes_image =
        kernel.node.all(Kind::ParmVarDecl).any(|it| it.type_name.is_image_or_sampler());
    // A single work-item gains nothing from more threads. Among the scheduler's kernels it keeps
    // its turn, and a wait for memory is seen to be one.
    let takes_turns = is_dataflow && (!facts.uses_ids || facts.waits_on_memory);
    let is_autorun = kernel.node.annotation("autorun", survey.text).is_some();
    let has_moved_local = facts.reaches.iter().any(|&it| {
        survey.functions[it].body.any(&|node| survey.built_in(node) == Some("fpgart_local"))
    });
    let can_loop = item_loops::can_run(kernel, survey);
    let needs_fibers = facts.uses_channels || facts.needs_scheduler || is_autorun;
    if !needs_fibers && (takes_image || facts.is_collective) && !has_moved_local {
        match (facts.has_barrier, can_loop) {
            (false, _) => return vec![Mode::AsWritten],
            (true, true) => return vec![Mode::Copied(Copy::Unchecked)],
            (true, false) => {}
        }
    }
    if calls_kernel || is_autorun || checks.is_exact || !can_loop {
        return vec![Mode::Copied(Copy::Fiber)];
    } else if needs_fibers || takes_turns {
        // Work-items that never take turns in a loop run in the same order either way.
        let is_loop = facts.uses_ids && !facts.has_shared_loop;
        return vec![Mode::Copied(if is_loop { Copy::FiberLoop } else { Copy::Fiber })];
    }
    let suits_pocl = !facts.has_barrier
        && !facts.has_locals
        && survey.private_bytes(kernel) <= MOST_PRIVATE_BYTES_IN_POCL
        && !checks.functions[index].needs_engine
        && facts
            .reaches
            .iter()
            .all(|&it| !survey.functions[it].body.any(&|node| survey.may_hang(node)))
        && others().all(|&it| !checks.functions[it].has_checks);
    match (suits_pocl, checks.functions[index].has_checks) {
        (true, false) => vec![Mode::AsWritten],
        (true, true) => vec![Mode::AsWritten, Mode::Copied(Copy::ItemLoop)],
        (false, _) => vec![Mode::Copied(Copy::ItemLoop)],
    }
}

/// `declarations` start at offset `start`. `locals` variables have been moved already.
pub(super) fn lower(
    survey: &Survey<'_>,
    declarations: &[Node],
    (start, locals): (usize, usize),
    checks: &Checks,
) -> Result<Program, String> {
    let (text, functions, mut edits) = (survey.text, &survey.functions, Edits::default());
    let channels = Channels::of(survey, declarations, &mut edits)?;
    let is_autorun = |function: &Function<'_>| function.node.annotation("autorun", text).is_some();
    let is_dataflow = !channels.all.is_empty() || functions.iter().any(is_autorun);
    let kernels = (0..functions.len()).filter(|&index| functions[index].node.is_kernel());
    let kernels =
        Vec::from_iter(kernels.map(|index| (index, modes(index, survey, checks, is_dataflow))));
    // A kernel that pocl runs when its proof holds needs a second copy only for launches at which
    // it holds for some of the groups.
    let proved = |index: usize| {
        let needs_copy = |modes: &[Mode]| match modes {
            [Mode::Copied(copy)] => *copy != Copy::Unchecked,
            _ => modes.len() > 1 && functions[index].facts.uses_ids,
        };
        let is_needed = kernels.iter().any(|it| it.0 == index && needs_copy(&it.1));
        checks.functions[index]
            .proved
            .as_deref()
            .filter(|_| is_needed && !is_autorun(&functions[index]))
    };
    let mut warnings = String::new();
    for (index, modes) in &kernels {
        let Function { node, facts, .. } = &functions[*index];
        if facts.is_collective && modes[..] != [Mode::AsWritten] {
            let what = "the fallback has work-group and sub-group functions only in kernels with no barrier or channel";
            return Err(text.error(node.name_span.start, what));
        }
        if checks.is_exact && modes[..] != [Mode::Copied(Copy::Fiber)] {
            let (place, name) = (text.place(node.name_span.start), &node.name);
            warnings += &format!(
                "{place}: warning: kernel `{name}` is not checked, since it uses images or work-group functions\n"
            );
        }
    }

    let (mut findings, none) =
        (Findings { locals, ..Findings::default() }, Instrumented::default());
    for (index, function) in functions.iter().enumerate() {
        let (node, body, own_checks) =
            (function.node, &function.body.span, &checks.functions[index]);
        let is_reached = |wanted| {
            kernels.iter().any(|(kernel, modes)| {
                modes.contains(&wanted) && functions[*kernel].facts.reaches.contains(&index)
            })
        };
        let mut copies = String::new();
        let all = [Copy::Fiber, Copy::ItemLoop, Copy::FiberLoop, Copy::Unchecked];
        for copy in all.into_iter().filter(|&copy| is_reached(Mode::Copied(copy))) {
            let usual = if copy == Copy::Unchecked { &none } else { own_checks };
            for checks in [usual].into_iter().chain(proved(index)) {
                let calls = fibers::calls(copy, index, survey, &channels, &mut findings)?;
                copies += &match copy {
                    Copy::Fiber => {
                        fibers::definition(index, survey, &mut findings, (calls, checks))
                    }
                    _ => {
                        item_loops::definition(copy, index, survey, &mut findings, (calls, checks))
                    }
                };
            }
        }
        if is_reached(Mode::AsWritten) {
            fill_unset(function, survey, |variable| variable.node.name.clone(), &mut edits);
            edits.add(&own_checks.pragmas);
        } else if !node.is_kernel() {
            edits.replace(node.span.start..body.end, "");
        } else if is_reached(Mode::Copied(Copy::Unchecked)) {
            let prototype = Copy::Unchecked.signature(function, "", text);
            edits.insert(node.span.start, format!("{prototype};{}", text.mark(node.span.start)));
            edits.replace(body.clone(), item_loops::kernel_body(node));
        } else {
            edits.replace(body.clone(), "{}");
        }
        if !copies.is_empty() {
            edits.insert(body.end, copies + "\n");
        }
    }
    for declaration in declarations.iter().filter(|node| node.kind == Kind::FunctionDecl) {
        if declaration.is_kernel() {
            hide_pipes(declaration, text, &mut edits);
        } else if survey.defines(declaration).is_some_and(|index| functions[index].facts.prints) {
            make_external(declaration, text, &mut edits);
        }
    }

    let has = |copy| kernels.iter().any(|(_, modes)| modes.contains(&Mode::Copied(copy)));
    let has_engine =
        is_dataflow || [Copy::Fiber, Copy::ItemLoop, Copy::FiberLoop].into_iter().any(has);
    let mut program = String::new();
    if has_engine || has(Copy::Unchecked) {
        program.extend([fpgart_dataflow::HEADER, include_str!("items.cl"), &checks.macros()]);
        program.extend([include_str!("item_loops.cl"), include_str!("fibers.cl")]);
    }
    program += &text.edited(&(start..text.all.len()), &edits);
    let (has_statics, mut layout) = (findings.has_statics, None);
    if has_engine {
        let for_engine = kernels.iter().filter_map(|(index, modes)| match modes.last()? {
            Mode::Copied(copy) if *copy != Copy::Unchecked => {
                Some((*index, *copy, proved(*index).is_some()))
            }
            _ => None,
        });
        let (main, described) =
            entry::main(&Vec::from_iter(for_engine), survey, channels, findings, checks.is_exact)?;
        program += &main;
        layout = Some(described);
    }
    let parameter = |it: &Node| Parameter {
        name: it.name.clone(),
        is_local: it.type_name.desugared().contains("__local"),
    };
    let facts = |(index, modes): &(usize, Vec<Mode>)| KernelFacts {
        name: functions[*index].node.name.clone(),
        uses_ids: functions[*index].facts.uses_ids,
        arguments: functions[*index].node.all(Kind::ParmVarDecl).map(parameter).collect(),
        proof: checks.functions[*index]
            .proof
            .clone()
            .filter(|_| modes.len() > 1 || proved(*index).is_some()),
        is_in_pocl: modes.contains(&Mode::AsWritten),
    };
    Ok(Program {
        text: program,
        layout,
        kernels: kernels.iter().map(facts).collect(),
        has_statics,
        warnings,
    })
}

/// The host passes a pipe as it does a buffer.
fn hide_pipes(kernel: &Node, text: &Text, edits: &mut Edits) {
    let (parts, _) = text.list(text.index(parameter_list(kernel, text).start) - 1);
    for (parameter, part) in kernel.all(Kind::ParmVarDecl).zip(parts) {
        if parameter.is_channel(text) {
            let span = text.span(part.start).start..text.span(part.end - 1).end;
            edits.replace(span, format!("__global void* {}", parameter.name));
        }
    }
}
