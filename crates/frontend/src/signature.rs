//! Copies of functions that take their work-item as a first argument.
//!
//! A function that kernels of several kinds call has one copy for each kind, under its own name.

use std::collections::BTreeSet;

use super::ast::{Kind, Node};
use super::checks::Instrumented;
use super::dialect::{UNROLLED, is_in};
use super::survey::{Function, Survey};
use super::text::{Edits, Span, Text};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Copy {
    /// One work-item at each call.
    Fiber,
    /// A whole group at each call, on any thread.
    ItemLoop,
    /// A whole group at each call, on a fiber of the scheduler's.
    FiberLoop,
    /// An item loop that pocl launches, and that so has no engine to call.
    Unchecked,
}

impl Copy {
    pub fn name(self, function: &Node) -> String {
        format!(
            "fpgart_{}_{}",
            ["fiber", "loop", "fiber_loop", "unchecked"][self as usize],
            function.name
        )
    }

    /// Whether it takes turns with other kernels.
    pub fn is_scheduled(self) -> bool {
        matches!(self, Self::Fiber | Self::FiberLoop)
    }

    /// Makes a call of a copy, with `hidden` before its arguments.
    pub fn call(call: &Node, name: String, hidden: &str, text: &Text, edits: &mut Edits) {
        let Some((callee, arguments)) = call.inner.split_first() else { return };
        let comma = if arguments.is_empty() { "" } else { ", " };
        let open = text.span(text.index(callee.span.end)).end;
        edits.replace(callee.span.start..open, format!("{name}({hidden}{comma}"));
    }

    /// The copy's text up to its body.
    pub fn signature(self, function: &Function<'_>, suffix: &str, text: &Text) -> String {
        let (node, mut edits) = (function.node, Edits::default());
        let (list, has_parameters) =
            (parameter_list(node, text), node.all(Kind::ParmVarDecl).count() > 0);
        let hidden = match self {
            Self::Fiber => {
                "__private fpgart_item* fpgart, ulong fpgart_caller FPGART_MORE_PARAMETERS"
            }
            _ => "__private fpgart_item* fpgart",
        };
        match has_parameters {
            true => edits.insert(list.start, format!("{hidden}, ")),
            false => edits.replace(list.clone(), hidden),
        }
        for channel in node.all(Kind::ParmVarDecl).filter(|parameter| parameter.is_channel(text)) {
            edits.insert(channel.name_span.start, "__private* ");
        }
        // With `restrict`, stores could move past the channel call that publishes them, or past
        // the barrier after which another work-item reads them.
        let is_restrict = |&index: &usize| text.word(index).trim_matches('_') == "restrict";
        for index in text.indices(&list).filter(is_restrict) {
            edits.replace(text.span(index), "");
        }
        if node.is_kernel() {
            let (name, parameters) = (self.name(node) + suffix, text.edited(&list, &edits));
            return format!(
                "__attribute__((noinline)) void {name}({}{parameters})",
                text.mark(list.start)
            );
        }
        edits.replace(node.name_span.clone(), self.name(node));
        make_external(node, text, &mut edits);
        let (start, linkage) =
            (node.span.start, if self == Self::Unchecked { "" } else { "static" });
        format!("{linkage}{}", text.mark(start))
            + &text.edited(&(start..function.body.span.start), &edits)
    }

    /// Those of the copies that a function calls and that are defined after it.
    fn prototypes(self, index: usize, survey: &Survey<'_>) -> String {
        let mut later = BTreeSet::new();
        let body = survey.functions[index].body;
        body.walk(&mut |call| later.extend(survey.definition(call).filter(|&it| it > index)));
        let later = later.into_iter().map(|callee| &survey.functions[callee]);
        later.map(|it| self.signature(it, "", survey.text) + ";").collect()
    }

    /// The whole copy, with the edits of its body.
    pub fn definition(
        self,
        index: usize,
        survey: &Survey<'_>,
        own: &Edits,
        checks: &Instrumented,
    ) -> String {
        let (text, function, mut edits) = (survey.text, &survey.functions[index], Edits::default());
        // In this order, a check is the innermost of all that starts where it does.
        edits.insert(first_statement(function.body, text), &checks.prologue);
        // pocl 7 deletes a call to a function that can be proved never to return.
        if self != Self::Unchecked && function.node.type_name.desugared().starts_with("void (") {
            edits.insert(first_statement(function.body, text), "if (!fpgart->actor) return; ");
        }
        edits.add(own);
        edits.add(&checks.edits);
        function.body.walk(&mut |node| {
            if node.kind == Kind::PredefinedExpr {
                edits.replace(node.span.clone(), format!("\"{}\"", function.node.name));
            }
        });
        let prototypes = self.prototypes(index, survey);
        let body = &function.body.span;
        // Inlined, a function that waits has its variables at one address each time it goes on.
        let waits = self != Self::Fiber && function.facts.has_barrier;
        let is_inlined = (waits || checks.wants_inlining) && !function.node.is_kernel();
        let inline = if is_inlined { " __attribute__((always_inline))" } else { "" };
        let (signature, mark) =
            (self.signature(function, checks.suffix, text), text.mark(body.start));
        format!("{prototypes}{inline} {signature}{mark}{}", text.edited(body, &edits))
    }
}

/// The optimizer gives a static function a calling convention of its own. pocl 3 copies each
/// function that prints, forgets that convention, and then drops the call as undefined.
pub(super) fn make_external(function: &Node, text: &Text, edits: &mut Edits) {
    let specifiers = text.indices(&(function.span.start..function.name_span.start));
    for index in
        specifiers.filter(|&it| is_in("static inline extern", text.word(it).trim_matches('_')))
    {
        edits.replace(text.span(index), "");
    }
}

/// What stands between the parentheses of a function's definition.
pub(super) fn parameter_list(function: &Node, text: &Text) -> Span {
    let after_name = text.index(function.name_span.end)..text.tokens.len();
    let open = after_name.into_iter().find(|&index| text.word(index) == "(").unwrap_or_default();
    text.span(open).end..text.span(text.find(open + 1, &[])).start
}

/// Where code may go first in a block. Pragmas that must open the block stay before it.
pub(super) fn first_statement(block: &Node, text: &Text) -> usize {
    let first = text.span(text.index(block.span.start) + 1).start;
    // A loop's mark must stay right before it.
    text.all[..first].strip_suffix(UNROLLED).map_or(first, str::len)
}

/// Makes a call of `printf` one of the engine's. pocl's own works only in a kernel that pocl has
/// launched, and shows nothing until that ends.
pub(super) fn print(node: &Node, edits: &mut Edits) {
    let (mut end, mut glue) = (node.span.start, "({ __auto_type fpgart_format = ((");
    for argument in &node.inner[1..] {
        edits.replace(end..argument.span.start, glue);
        (end, glue) = (argument.span.end, ")); fpgart_print_value((");
    }
    let values = node.inner.len().saturating_sub(2);
    edits.replace(end..node.span.end, format!(")); fpgart_print({values}, fpgart_format); }})"));
}
