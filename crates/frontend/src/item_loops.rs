//! Kernels of which one call runs a whole group, with barriers of our own making,
//! since pocl's pass for them miscompiles some.
//!
//! The kernel's copy runs the body for each item in turn, in rounds. An item that comes to a barrier
//! saves its variables and a *resume point*, and leaves. In the next round it jumps back to that
//! point and restores them. A function that waits inside another leaves the same way, and so does
//! each of its callers, which call it again in the next round.
//!
//! All items use the same variables in turn, so a pointer to one stays valid across a barrier.
//! No function is active twice, so each saved variable has one fixed place in its item's area.

use std::collections::{BTreeSet, HashMap};

use super::ast::{Kind, Node};
use super::checks::{Instrumented, fill_unset};
use super::dialect::is_in;
use super::fibers::Findings;
use super::lax::move_storage;
use super::signature::{Copy, first_statement};
use super::survey::{Function, Survey};
use super::text::{Edits, Span};
use super::variables::{Space, Variable};

/// The room for a resume point.
const POINT_BYTES: u64 = 4;
/// That of any OpenCL type, and of each item's area if a variable lives there.
const ALIGNMENT: u64 = 128;
/// A larger variable lives in the area, and is never copied.
const MOST_COPIED_BYTES: u64 = 256;
/// Far more than any stack, and small enough to add up.
const MOST_BYTES: u64 = 1 << 40;

/// Whether every wait in a kernel stands where it can be left and resumed.
pub(super) fn can_run(kernel: &Function<'_>, survey: &Survey<'_>) -> bool {
    let mut reached = kernel.facts.reaches.iter().map(|&index| &survey.functions[index]);
    reached.all(|function| {
        // A compound literal has no name by which to save it.
        let mut points_to_literal = false;
        function.body.walk(&mut |node| {
            let mut operand = node.inner.first().filter(|_| node.takes_address()).map(Node::bare);
            while let Some(member) = operand.filter(|it| it.kind == Kind::MemberExpr) {
                operand = member.inner.first().map(Node::bare);
            }
            points_to_literal |= operand.is_some_and(|it| it.kind == Kind::CompoundLiteralExpr);
        });
        !(points_to_literal && kernel.facts.has_barrier)
            && (std::ptr::eq(function, kernel) || !function.node.is_kernel())
            && waits(function.body, survey, &mut Vec::new())
    })
}

/// A call that may wait, and the statement that starts with it.
struct Wait<'a> {
    statement: &'a Node,
    call: &'a Node,
}

/// Gathers the waits in a statement. Returns whether all can be resumed.
fn waits<'a>(statement: &'a Node, survey: &Survey<'_>, found: &mut Vec<Wait<'a>>) -> bool {
    // The expressions that run once at its start, those that do not, and its statements.
    let parts = &statement.inner[..];
    let (first, others, statements) = match (statement.kind, parts.len()) {
        (Kind::CompoundStmt | Kind::LabelStmt | Kind::DefaultStmt | Kind::AttributedStmt, _) => {
            (None, &[][..], parts)
        }
        (Kind::IfStmt | Kind::SwitchStmt, 1..) => (parts.first(), &[][..], &parts[1..]),
        (Kind::DoStmt, 1..) => (None, &parts[1..], &parts[..1]),
        (Kind::ForStmt | Kind::WhileStmt | Kind::CaseStmt, length @ 1..) => {
            (None, &parts[..length - 1], &parts[length - 1..])
        }
        (Kind::DeclStmt, 2..) => (parts.first(), &parts[1..], &[][..]),
        _ => (Some(statement), &[][..], &[][..]),
    };
    if let Some(first) = first.filter(|first| survey.facts(first).has_barrier) {
        let Some(call) = sole_wait(first, survey) else { return false };
        found.push(Wait { statement, call });
    }
    others.iter().all(|other| !survey.facts(other).has_barrier)
        && statements.iter().all(|inner| waits(inner, survey, found))
}

/// The one call that waits in an expression, if it may be made first, and again in each round.
fn sole_wait<'a>(node: &'a Node, survey: &Survey<'_>) -> Option<&'a Node> {
    let waiting: Vec<_> = node.children().filter(|child| survey.facts(child).has_barrier).collect();
    let is_ordered = is_in("&& || ,", &node.opcode)
        || matches!(
            node.kind,
            Kind::ConditionalOperator | Kind::BinaryConditionalOperator | Kind::StmtExpr
        );
    match waiting[..] {
        [] if survey.built_in(node).is_some() => Some(node),
        [] => node.inner.iter().all(|argument| is_pure(argument, survey)).then_some(node),
        [only] if !is_ordered && !calls_wait(node, survey) => sole_wait(only, survey),
        _ => None,
    }
}

fn calls_wait(node: &Node, survey: &Survey<'_>) -> bool {
    survey.definition(node).is_some_and(|callee| survey.functions[callee].facts.has_barrier)
}

fn is_pure(node: &Node, survey: &Survey<'_>) -> bool {
    let is_query = survey.built_in(node).is_some_and(|name| name.starts_with("get_"));
    !(node.target().is_some()
        || node.kind == Kind::ChooseExpr
        || (node.kind == Kind::CallExpr && !is_query))
        && node.children().all(|child| is_pure(child, survey))
}

/// A private variable, with its place in an item's area.
struct Slot<'a> {
    variable: &'a Variable<'a>,
    name: String,
    offset: u64,
    /// Whether it has become a pointer to that place.
    is_moved: bool,
}

impl Slot<'_> {
    fn spelling(&self) -> String {
        if self.is_moved { format!("(*{})", self.name) } else { self.name.clone() }
    }
}

/// The variables of a function that may have to be saved, and the offset after them.
fn slots<'a>(function: &Function<'_>, survey: &'a Survey<'_>, start: u64) -> (Vec<Slot<'a>>, u64) {
    let (mut slots, mut offset) = (Vec::<Slot<'_>>::new(), start + POINT_BYTES);
    // A kernel's argument is the same for all items, unless it is changed or has its address taken.
    let mut changed = BTreeSet::new();
    function.body.walk(&mut |parent| {
        let used = parent.children().filter(|_| parent.cast_kind != "LValueToRValue");
        changed.extend(used.filter_map(|it| Some(&*it.referenced_decl.as_ref()?.id)));
    });
    // A jump could pass the place where a pointer to the area is set.
    let jumps = function.body.has(Kind::GotoStmt) || function.body.has(Kind::SwitchStmt);
    for variable in survey.variables.within(&function.node.span) {
        let node = variable.node;
        let is_argument = node.kind == Kind::ParmVarDecl && function.node.is_kernel();
        let is_shared = is_argument && !changed.contains(&*node.id);
        let is_object = node.type_name.is_image_or_sampler();
        // With no barrier, an item's own variables are done with before the next item starts.
        let is_shared = is_shared || (!is_argument && !function.facts.has_barrier);
        if variable.space != Space::Private || is_shared || is_object || node.name.is_empty() {
            continue;
        }
        // A variable that hides another gets a new name, so that both can be saved.
        let hides = |outer: &Slot<'_>| {
            outer.variable.node.name == node.name
                && outer.variable.scope.contains(&variable.scope.start)
        };
        let name = match slots.iter().any(hides) {
            true => format!("{}_fpgart_{}", node.name, variable.scope.start),
            false => node.name.clone(),
        };
        let is_large = variable.bytes > MOST_COPIED_BYTES;
        let is_moved = is_large && !jumps && variable.statement.is_some() && node.init.is_empty();
        offset = offset.next_multiple_of(if is_moved { ALIGNMENT } else { 1 });
        slots.push(Slot { variable, name, offset, is_moved });
        offset += variable.bytes.min(MOST_BYTES);
    }
    (
        slots,
        offset.next_multiple_of(if offset > MOST_COPIED_BYTES { ALIGNMENT } else { POINT_BYTES }),
    )
}

/// Where a function's part of an item's area starts. Kernels are never active together, so each
/// has its part after those of all plain functions.
fn area_start(index: usize, survey: &Survey<'_>) -> u64 {
    let end = if survey.functions[index].node.is_kernel() { survey.functions.len() } else { index };
    let earlier =
        survey.functions[..end].iter().filter(|it| it.facts.has_barrier && !it.node.is_kernel());
    earlier.fold(0, |start, function| slots(function, survey, start).1)
}

/// What pocl runs in place of a kernel's own body.
pub(super) fn kernel_body(kernel: &Node) -> String {
    let arguments: String =
        kernel.all(Kind::ParmVarDecl).map(|it| format!(", {}", it.name)).collect();
    format!("{{ FPGART_FIRST_ITEM {}(&fpgart_own{arguments}); }}", Copy::Unchecked.name(kernel))
}

/// The stack that each of a kernel's work-items takes.
pub(super) fn bytes_for_each_item(kernel: usize, survey: &Survey<'_>) -> u64 {
    slots(&survey.functions[kernel], survey, area_start(kernel, survey)).1
}

/// `calls` has the edits of the function's calls.
pub(super) fn definition(
    copy: Copy,
    index: usize,
    survey: &Survey<'_>,
    findings: &mut Findings,
    (calls, checks): (Edits, &Instrumented),
) -> String {
    copy.definition(index, survey, &body(copy, index, survey, findings, (calls, checks)), checks)
}

fn body(
    copy: Copy,
    index: usize,
    survey: &Survey<'_>,
    findings: &mut Findings,
    (mut edits, checks): (Edits, &Instrumented),
) -> Edits {
    let (text, function) = (survey.text, &survey.functions[index]);
    if !function.facts.has_barrier && !function.node.is_kernel() {
        fill_unset(function, survey, |variable| variable.node.name.clone(), &mut edits);
        return edits;
    }
    let (prologue, point) =
        (edits.reserve(first_statement(function.body, text)), area_start(index, survey));
    let (slots, bytes) = slots(function, survey, point);
    for slot @ Slot { variable, offset, is_moved, .. } in &slots {
        if slot.spelling() != variable.node.name {
            let mentions = survey.variables.mentions(variable, text);
            mentions.into_iter().for_each(|mention| edits.replace(mention, slot.spelling()));
        }
        if *is_moved {
            edits.insert(variable.declarator_end(text), format!(" = FPGART_IN_AREA({offset})"));
        }
    }
    let spelling = |variable: &Variable<'_>| {
        let slot = slots.iter().find(|slot| slot.variable.node.id == variable.node.id);
        slot.map_or(variable.node.name.clone(), Slot::spelling)
    };
    fill_unset(function, survey, spelling, &mut edits);

    let is_kernel = function.node.is_kernel();
    let leave = match function.node.type_name.qual_type.split('(').next().unwrap_or_default().trim()
    {
        _ if is_kernel => "goto fpgart_next_item;".into(),
        "void" => "return;".into(),
        result => format!("FPGART_RETURN_ANY({result})"),
    };
    let (mut found, liveness) = (Vec::new(), Liveness::of(function.body));
    waits(function.body, survey, &mut found);
    // Closing braces come first, since the next statement may start where one ends.
    let is_wrapped = |statement: &Node| statement.kind != Kind::DeclStmt;
    for Wait { statement, .. } in found.iter().filter(|wait| is_wrapped(wait.statement)) {
        edits.insert(text.statement_end(&statement.span), "}");
    }
    // A call that waits is copied below, so all that is in it has been edited by now.
    let mut locals = 0;
    let local = match copy {
        Copy::Unchecked => ("FPGART_GROUP_LOCAL(", &mut locals),
        _ => ("fpgart_local(fpgart, ", &mut findings.locals),
    };
    findings.has_statics |= move_storage(function.body, &survey.variables, text, local, &mut edits);
    for (number, Wait { statement, call }) in (1..).zip(&found) {
        let live =
            slots.iter().filter(|slot| liveness.is_live(slot.variable, statement.span.start));
        let suspend = format!(
            "{}FPGART_RESUME_POINT({point}) = {number}; {leave}",
            transfers("SAVE", live.clone())
        );
        let resume = format!("fpgart_resume_{number}: {}", transfers("RESTORE", live));
        let mut in_call = edits.replacements();
        in_call.add(&checks.edits.strictly_inside(&call.span));
        let again = survey.definition(call).map(|_| text.edited(&call.span, &in_call));
        let has_result = call.type_name.desugared() != "void";
        let result = if has_result { format!("fpgart_result_{number}") } else { "(void)0".into() };
        let keep = if has_result { format!("__auto_type {result} = ") } else { String::new() };
        let wait = match again {
            None => format!("FPGART_WAITS(true) {suspend} {resume}FPGART_WAITS(false) "),
            Some(call) => format!(
                "if (0) {{ {resume}; }} {keep}{call}; if (fpgart->is_waiting) {{ {suspend} }} "
            ),
        };
        // A declaration stands in a block already, and one of its own would end its scope.
        edits.insert(
            statement.span.start,
            format!("{} {wait}", if is_wrapped(statement) { "{" } else { ";" }),
        );
        edits.replace(call.span.clone(), result);
    }
    // A sampler cannot be saved, and a jump would skip its initializer.
    for variable in survey.variables.within(&function.body.span) {
        let is_sampler = variable.node.type_name.desugared().ends_with("sampler_t");
        if let Some(statement) =
            variable.statement.filter(|_| is_sampler && variable.space == Space::Private)
        {
            findings.has_statics = true;
            edits.insert(
                statement.span.start,
                if variable.is_const { "static " } else { "static const " },
            );
        }
    }

    let cases: String =
        (1..=found.len()).map(|n| format!("case {n}: goto fpgart_resume_{n}; ")).collect();
    let dispatch =
        format!("if (fpgart->is_waiting) switch (FPGART_RESUME_POINT({point})) {{ {cases}");
    if !is_kernel {
        edits.fill(prologue, format!("{dispatch}default: __builtin_unreachable(); }} "));
        return edits;
    }

    function.body.walk(&mut |node| {
        if node.kind == Kind::ReturnStmt {
            // It may return a call of a function that has no result.
            let semicolon = text.span(text.index(node.span.end));
            edits.replace(text.span(text.index(node.span.start)), "{ ");
            edits.replace(semicolon, "; goto fpgart_next_item; }");
        }
    });
    let arguments = slots.iter().filter(|slot| slot.variable.node.kind == Kind::ParmVarDecl);
    let each = |how: &str| -> String {
        arguments.clone().map(|it| format!("FPGART_{how}({}) ", it.name)).collect()
    };
    let (keep, reset) = (each("KEEP_ARGUMENT"), each("RESET_ARGUMENT"));
    if !function.facts.has_barrier {
        edits.fill(
            prologue,
            format!("FPGART_GROUP_START(0, {locals}) {keep}FPGART_EACH_ITEM {{ {{ {reset}"),
        );
        edits.insert(function.body.span.end - 1, " } fpgart_next_item:; } ");
        return edits;
    }
    let start = format!("FPGART_GROUP_START({bytes}, {locals}) {keep}FPGART_ITEM_START ");
    edits.fill(prologue, format!("{start}{dispatch}default: FPGART_ITEM_HAS_ENDED }} {reset}"));
    edits.insert(function.body.span.end - 1, format!(" FPGART_ITEM_END({point}) "));
    edits
}

/// The code that saves or restores some variables.
fn transfers<'a>(how: &str, slots: impl Iterator<Item = &'a Slot<'a>>) -> String {
    let one = |Slot { variable, name, offset, is_moved }: &Slot<'_>| {
        let moved = if *is_moved { "_MOVED" } else { "" };
        format!("FPGART_{how}{moved}({name}, {offset}, {}) ", variable.bytes)
    };
    slots.map(one).collect()
}

/// Tells which variables may be read after a wait, and so must be saved.
#[derive(Default)]
struct Liveness<'a> {
    /// For each variable's id, where it is last used. That is nowhere near if its address is taken.
    last_uses: HashMap<&'a str, usize>,
    /// Each loop, with its body.
    loops: Vec<(&'a Span, &'a Span)>,
    has_goto: bool,
}

impl<'a> Liveness<'a> {
    fn of(body: &'a Node) -> Self {
        let mut liveness = Self { has_goto: body.has(Kind::GotoStmt), ..Self::default() };
        body.walk(&mut |node| {
            let mut note = |part: &'a Node, offset: usize| {
                if let Some(variable) = &part.referenced_decl {
                    let last = liveness.last_uses.entry(&variable.id).or_default();
                    *last = offset.max(*last);
                }
            };
            note(node, node.span.start);
            if node.takes_address() {
                node.walk(&mut |part| note(part, usize::MAX));
            }
            let repeated =
                if node.kind == Kind::DoStmt { node.inner.first() } else { node.inner.last() };
            liveness
                .loops
                .extend(repeated.filter(|_| node.is_loop()).map(|it| (&node.span, &it.span)));
        });
        liveness
    }

    fn is_live(&self, variable: &Variable<'_>, wait: usize) -> bool {
        // What runs later starts at the wait, or at a loop around it that the variable outlasts.
        let outlasts = |(_, body): &&(&Span, &Span)| {
            body.contains(&wait) && !body.contains(&variable.scope.start)
        };
        let later = self.loops.iter().find(outlasts).map_or(wait, |(whole, _)| whole.start);
        let last_use = self.last_uses.get(&*variable.node.id);
        variable.scope.contains(&wait)
            && last_use.is_some_and(|&last| self.has_goto || last >= later)
    }
}
