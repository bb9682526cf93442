//! A function's body for the scheduler, which runs each work-item on a fiber.
//!
//! Calls on channels, on the work-item and of `printf` become calls into `fibers.cl`.
//!
//! Intel promises that in a loop every work-item of a group makes one pass before any makes the
//! next. So items wait for each other at *points*. Each point has a number that rises through its
//! function, and the items at the earliest point go on first. A loop's own point counts as lying
//! at its end, after all that is inside it. A call has a point too, which it hands to the callee.

use std::collections::{BTreeSet, HashMap};

use fpgart_dataflow::layout::Site;

use super::ast::{Kind, Node};
use super::channels::Channels;
use super::checks::{Instrumented, fill_unset};
use super::dialect::is_in;
use super::lax::move_storage;
use super::operation::Call;
use super::signature::{Copy, print};
use super::survey::{BARRIERS, FENCES, Survey, takes_item};
use super::text::Edits;

/// The most points that `FPGART_POINT` tells apart in one function.
const MOST_POINTS: usize = 2047;

/// A function's index, a channel that it names, whether it writes, and the subscripts that are numbers.
pub(super) type Use = (usize, usize, bool, Vec<Option<u64>>);

/// What the bodies add up to.
#[derive(Default)]
pub(super) struct Findings {
    pub sites: Vec<Site>,
    pub uses: BTreeSet<Use>,
    /// The number of variables that have moved to the scheduler's local memory.
    pub locals: usize,
    /// Whether a variable in constant memory has become `static`.
    pub has_statics: bool,
}

/// What is done to the channel that an expression names.
#[derive(Clone, Copy)]
struct Access<'a> {
    by: &'a str,
    reads: bool,
    writes: bool,
    site: usize,
}

struct Body<'a> {
    copy: Copy,
    survey: &'a Survey<'a>,
    channels: &'a Channels<'a>,
    findings: &'a mut Findings,
    function: usize,
    edits: Edits,
    /// The labels so far, each with the number of channel calls before it.
    labels: HashMap<&'a str, usize>,
    channel_calls: usize,
    points: usize,
    /// The points so far at which items wait, with those in the functions that it calls.
    passes: usize,
}

/// `edits` are those of the function's calls.
pub(super) fn definition(
    function: usize,
    survey: &Survey<'_>,
    findings: &mut Findings,
    (mut edits, checks): (Edits, &Instrumented),
) -> String {
    let own = &survey.functions[function];
    let locals = ("fpgart_local(fpgart, ", &mut findings.locals);
    findings.has_statics |=
        move_storage(own.body, &survey.variables, survey.text, locals, &mut edits);
    fill_unset(own, survey, |variable| variable.node.name.clone(), &mut edits);
    Copy::Fiber.definition(function, survey, &edits, checks)
}

/// The edits of a function's calls and loops, for any of its copies.
pub(super) fn calls(
    copy: Copy,
    function: usize,
    survey: &Survey<'_>,
    channels: &Channels<'_>,
    findings: &mut Findings,
) -> Result<Edits, String> {
    let (edits, labels) = Default::default();
    let mut body = Body {
        copy,
        survey,
        channels,
        findings,
        function,
        edits,
        labels,
        channel_calls: 0,
        points: 0,
        passes: 0,
    };
    body.visit(survey.functions[function].body)?;
    Ok(body.edits)
}

impl<'a> Body<'a> {
    fn point(&mut self) -> String {
        self.points += 1;
        format!("FPGART_POINT({})", self.points.min(MOST_POINTS))
    }

    fn pass(&mut self) -> String {
        self.passes += 1;
        format!("fpgart_pass(fpgart, {})", self.point())
    }

    fn site(&mut self, call: &Node) -> usize {
        let place = self.survey.text.place(call.span.start);
        self.findings.sites.push(Site { place, channel: None });
        self.findings.sites.len() - 1
    }

    fn children(&mut self, node: &'a Node) -> Result<(), String> {
        node.children().try_for_each(|child| self.visit(child))
    }

    fn visit(&mut self, node: &'a Node) -> Result<(), String> {
        let text = self.survey.text;
        if let Some(call) = Call::of(node, text) {
            return self.operation(node, &call);
        }
        match node.kind {
            Kind::CallExpr => return self.call(node),
            Kind::IfStmt | Kind::SwitchStmt => return self.branch(node),
            _ if self.survey.repeats(node) && self.ticks_in(node) => return self.repeat(node),
            Kind::LabelStmt => drop(self.labels.insert(&node.label, self.channel_calls)),
            Kind::GotoStmt if self.ticks_in(node) => {
                if let Some(&calls_before) = self.labels.get(&*node.label) {
                    let pass =
                        if calls_before < self.channel_calls { self.pass() } else { String::new() };
                    self.edits.insert(
                        node.span.start,
                        format!("{{ {pass}; fpgart_tick(FPGART_ORIGINAL(fpgart)); "),
                    );
                    self.edits.insert(text.statement_end(&node.span), "}");
                }
            }
            Kind::DeclRefExpr if node.named().is_some_and(|it| self.declaration(it).is_some()) => {
                let what = format!("channel `{}` is used as a value", text.at(&node.span));
                return Err(text.error(node.span.start, what));
            }
            _ => {}
        }
        self.children(node)
    }

    fn ticks_in(&self, node: &Node) -> bool {
        self.copy.is_scheduled() || (self.copy == Copy::ItemLoop && self.survey.may_hang(node))
    }

    /// For a channel at file scope its number, and for one that is a parameter its declaration.
    fn declaration(&self, named: &Node) -> Option<Result<usize, &'a Node>> {
        let mut parameters = self.survey.functions[self.function].node.all(Kind::ParmVarDecl);
        match parameters.find(|parameter| parameter.id == named.id) {
            Some(parameter) => parameter.is_channel(self.survey.text).then_some(Err(parameter)),
            None => self.channels.numbers.get(&*named.id).copied().map(Ok),
        }
    }

    /// Work-items that skip a branch wait for those that make passes in it.
    fn branch(&mut self, node: &'a Node) -> Result<(), String> {
        let (opening, passes) = (self.edits.reserve(node.span.start), self.passes);
        // A chain of `else if` counts as one branch.
        let mut link = node;
        while let (Kind::IfStmt, [condition, then, next]) = (link.kind, &link.inner[..])
            && next.kind == Kind::IfStmt
        {
            self.visit(condition)?;
            self.visit(then)?;
            link = next;
        }
        self.children(link)?;
        if self.passes > passes {
            let closing = format!(" {}; }}", self.pass());
            self.edits.fill(opening, "{ ");
            self.edits.insert(self.survey.text.statement_end(&node.span), closing);
        }
        Ok(())
    }

    /// A loop that uses a channel makes each pass for every work-item before the next pass, unless
    /// it is unrolled in full. A loop that may never end lets other kernels run.
    fn repeat(&mut self, node: &'a Node) -> Result<(), String> {
        let (text, facts) = (self.survey.text, self.survey.facts(node));
        let is_shared = facts.uses_channels && !self.survey.is_unrolled(node);
        if is_shared {
            let entry = if node.kind == Kind::DoStmt { self.pass() } else { String::new() };
            self.edits.insert(node.span.start, format!("{{ {entry}; "));
        }
        let first = text.index(node.span.start);
        let before_condition = match (node.kind, node.inner.last()) {
            (Kind::DoStmt, Some(condition)) => text.index(condition.span.start) - 1,
            (Kind::ForStmt, _) => text.find(first + 2, &[";"]),
            _ => first + 1,
        };
        let condition = self.edits.reserve(text.span(before_condition).end);
        self.children(node)?;
        let mut prefix = if is_shared { self.pass() + ", " } else { String::new() };
        prefix.extend(
            self.survey.is_open(node, &facts).then_some("fpgart_tick(FPGART_ORIGINAL(fpgart)), "),
        );
        prefix.extend((text.word(before_condition + 1) == ";").then_some("1"));
        self.edits.fill(condition, prefix);
        if is_shared {
            let exit = format!(" {}; }}", self.pass());
            self.edits.insert(text.statement_end(&node.span), exit);
        }
        Ok(())
    }

    fn call(&mut self, node: &'a Node) -> Result<(), String> {
        let (survey, text) = (self.survey, self.survey.text);
        let Some(callee) = survey.definition(node).map(|index| &survey.functions[index]) else {
            match survey.built_in(node).unwrap_or_default() {
                "printf" if self.copy != Copy::Unchecked => print(node, &mut self.edits),
                // An item loop has its own way to wait.
                name if is_in(BARRIERS, name) && self.copy != Copy::Fiber => {}
                name if takes_item(name) || (is_in(FENCES, name) && self.copy.is_scheduled()) => {
                    let name = format!("fpgart_{}", name.trim_start_matches("fpgart_"));
                    Copy::call(node, name, "fpgart", text, &mut self.edits);
                }
                _ => {}
            }
            return self.children(node);
        };
        self.passes += usize::from(callee.facts.has_shared_loop);
        self.channel_calls += usize::from(callee.facts.uses_channels);
        let point = if callee.facts.uses_channels { self.point() } else { "0".into() };
        let hidden = if self.copy == Copy::Fiber {
            format!("fpgart, {point} FPGART_MORE_ARGUMENTS")
        } else {
            "fpgart".into()
        };
        Copy::call(node, self.copy.name(callee.node), &hidden, text, &mut self.edits);
        for (parameter, argument) in callee.node.all(Kind::ParmVarDecl).zip(&node.inner[1..]) {
            if parameter.is_channel(text) {
                let (by, site) = (&*callee.node.name, self.site(node));
                let (reads, writes) = (callee.facts.reads, callee.facts.writes);
                self.channel(argument, Access { by, reads, writes, site })?;
            } else {
                self.visit(argument)?;
            }
        }
        Ok(())
    }

    fn operation(&mut self, node: &'a Node, call: &Call<'a>) -> Result<(), String> {
        let (operation, site) = (call.operation, self.site(node));
        let declaration = call.channel.named().and_then(|named| self.declaration(named));
        let is_blocking = |pipe: &Node| pipe.annotation("blocking", self.survey.text).is_some();
        let blocks = matches!(declaration, Some(Err(pipe)) if is_blocking(pipe));
        let suffix = if blocks && operation.name.ends_with("_pipe") { "_block" } else { "" };
        let (channel, name) = (&call.channel.span, operation.name);
        self.channel_calls += 1;
        self.edits
            .replace(node.span.start..channel.start, format!("fpgart_{name}{suffix}({site}, "));
        let (reads, writes) = (operation.writes() == Some(false), operation.writes() == Some(true));
        self.channel(call.channel, Access { by: name, reads, writes, site })?;
        if let Some(value) = call.value {
            self.edits.replace(channel.end..value.span.start, ", ");
            self.visit(value)?;
        }
        self.edits.replace(call.value.map_or(channel.end, |it| it.span.end)..node.span.end, ")");
        Ok(())
    }

    /// An expression whose value is a channel.
    fn channel(&mut self, expression: &'a Node, access: Access<'_>) -> Result<(), String> {
        let (text, whole) = (self.survey.text, expression.bare());
        if let (Kind::ConditionalOperator, [condition, first, second]) =
            (whole.kind, &whole.inner[..])
        {
            self.visit(condition)?;
            return self.channel(first, access).and_then(|()| self.channel(second, access));
        }
        let (mut array, mut subscripts) = (whole, Vec::new());
        while let (Kind::ArraySubscriptExpr, [outer, subscript]) = (array.kind, &array.inner[..]) {
            subscripts.insert(0, subscript);
            array = outer.bare();
        }
        let refuse = |what: String| Err(text.error(array.span.start, what));
        let name = text.at(&array.span);
        let number = match array.named().and_then(|named| self.declaration(named)) {
            Some(Ok(number)) => number,
            Some(Err(_)) => return subscripts.into_iter().try_for_each(|it| self.visit(it)),
            None => {
                return refuse(format!(
                    "{} needs a channel, but `{name}` is a variable here",
                    access.by
                ));
            }
        };
        let channel = &self.channels.all[number];
        if subscripts.len() != channel.bounds.len() {
            let (rank, given) = (channel.bounds.len(), subscripts.len());
            return refuse(format!("channel `{name}` takes {rank} subscripts, not {given}"));
        }
        self.findings.sites[access.site].channel = Some(number);
        let element: Vec<_> = subscripts.iter().map(|subscript| subscript.literal()).collect();
        for (does, writes) in [(access.reads, false), (access.writes, true)] {
            self.findings
                .uses
                .extend(does.then(|| (self.function, number, writes, element.clone())));
        }
        let (mut end, mut glue) = (whole.span.start, self.channels.opening(number));
        for (dimension, subscript) in subscripts.into_iter().enumerate() {
            let stride = channel.stride(dimension + 1);
            self.edits.replace(
                end..subscript.span.start,
                format!("{glue} + {stride} * fpgart_index(FPGART_ORIGINAL(fpgart), ("),
            );
            self.visit(subscript)?;
            (end, glue) =
                (subscript.span.end, format!("), {}, {})", channel.bounds[dimension], access.site));
        }
        self.edits.replace(end..whole.span.end, glue + "))");
        Ok(())
    }
}
