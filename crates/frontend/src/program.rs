//! Decides how each kernel runs, and puts the program for pocl together.

use fpgart_dataflow::layout::Layout;

use super::ast::{Kind, Node};
use super::channels::Channels;
use super::fibers::{self, Findings};
use super::signature::{Copy, make_external, parameter_list};
use super::survey::{Function, Survey};
use super::text::{Edits, Text};
use super::{KernelFacts, entry, item_loops};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// As it was written, on all of pocl's threads.
    Direct,
    /// On all of pocl's threads, with barriers of our own making.
    ItemLoop,
    /// On the scheduler's one thread. The host sees an empty kernel with the author's signature.
    Fiber,
}

pub(super) struct Program {
    pub text: String,
    /// `None` if it needs no scheduler.
    pub layout: Option<Layout>,
    pub kernels: Vec<KernelFacts>,
    pub has_statics: bool,
}

fn mode(kernel: &Function<'_>, survey: &Survey<'_>, is_dataflow: bool) -> Mode {
    let facts = &kernel.facts;
    let calls_kernel =
        facts.reaches.iter().filter(|&&it| survey.functions[it].node.is_kernel()).count() > 1;
    // A single work-item gains nothing from more threads. Among the scheduler's kernels it keeps
    // its turn, and a wait for memory is seen to be one.
    let takes_turns = is_dataflow && (!facts.uses_ids || facts.waits_on_memory || calls_kernel);
    let is_autorun = kernel.node.annotation("autorun", survey.text).is_some();
    if facts.uses_channels || facts.needs_scheduler || is_autorun || takes_turns {
        Mode::Fiber
    } else if !facts.has_barrier {
        Mode::Direct
    } else if item_loops::can_run(kernel, survey) {
        Mode::ItemLoop
    } else {
        Mode::Fiber
    }
}

/// `declarations` start at offset `start`. `locals` variables have been moved already.
pub(super) fn lower(
    survey: &Survey<'_>,
    declarations: &[Node],
    (start, locals): (usize, usize),
    needs_fibers: bool,
) -> Result<Program, String> {
    let (text, functions, mut edits) = (survey.text, &survey.functions, Edits::default());
    let channels = Channels::of(survey, declarations, &mut edits)?;
    let is_autorun = |function: &Function<'_>| function.node.annotation("autorun", text).is_some();
    let is_dataflow = !channels.all.is_empty() || functions.iter().any(is_autorun);
    let kernels = functions.iter().filter(|function| function.node.is_kernel());
    let choose =
        |kernel| if needs_fibers { Mode::Fiber } else { mode(kernel, survey, is_dataflow) };
    let kernels: Vec<_> = kernels.map(|kernel| (kernel, choose(kernel))).collect();
    if let Some((kernel, _)) =
        kernels.iter().find(|(it, mode)| it.facts.is_collective && *mode != Mode::Direct)
    {
        let what = "the fallback has work-group and sub-group functions only in kernels with no barrier or channel";
        return Err(text.error(kernel.node.name_span.start, what));
    }

    let mut findings = Findings { locals, ..Findings::default() };
    for (index, function) in functions.iter().enumerate() {
        let (node, facts, body) = (function.node, &function.facts, &function.body.span);
        let is_reached = |wanted| {
            kernels
                .iter()
                .any(|(kernel, mode)| *mode == wanted && kernel.facts.reaches.contains(&index))
        };
        let own_mode = kernels.iter().find(|(kernel, _)| kernel.node.id == node.id).map(|it| it.1);
        let mut copies = String::new();
        if is_reached(Mode::Fiber) && Copy::Fiber.is_needed(function) {
            copies += &fibers::definition(index, survey, &channels, &mut findings)?;
        }
        if is_reached(Mode::ItemLoop) && Copy::ItemLoop.is_needed(function) {
            copies += &item_loops::definition(index, survey, &mut findings.has_statics);
        }
        match own_mode {
            Some(Mode::Fiber) => edits.replace(body.clone(), "{}"),
            Some(Mode::ItemLoop) => {
                let prototype = Copy::ItemLoop.signature(function, text);
                edits
                    .insert(node.span.start, format!("{prototype};{}", text.mark(node.span.start)));
                edits.replace(body.clone(), item_loops::kernel_body(node));
            }
            // No kernel that pocl runs as it was written can reach it.
            None if facts.uses_channels || facts.needs_scheduler || facts.has_barrier => {
                edits.replace(node.span.start..body.end, "");
            }
            _ => {}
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

    let has = |wanted| kernels.iter().any(|(_, mode)| *mode == wanted);
    let has_scheduler = is_dataflow || has(Mode::Fiber);
    let mut program = String::new();
    if has_scheduler || has(Mode::ItemLoop) {
        program.extend([fpgart_dataflow::HEADER, include_str!("items.cl")]);
    }
    program.extend(has(Mode::ItemLoop).then_some(include_str!("item_loops.cl")));
    program.extend(has_scheduler.then_some(include_str!("fibers.cl")));
    program += &text.edited(&(start..text.all.len()), &edits);
    let (has_statics, mut layout) = (findings.has_statics, None);
    if has_scheduler {
        let on_fibers = kernels.iter().filter(|(_, mode)| *mode == Mode::Fiber).map(|it| it.0);
        let (main, described) =
            entry::main(&Vec::from_iter(on_fibers), survey, channels, findings)?;
        program += &main;
        layout = Some(described);
    }
    let facts = |&(kernel, _): &(&Function<'_>, Mode)| KernelFacts {
        name: kernel.node.name.clone(),
        uses_ids: kernel.facts.uses_ids,
        private_bytes: survey.private_bytes(kernel),
    };
    Ok(Program { text: program, layout, kernels: kernels.iter().map(facts).collect(), has_statics })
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
