//! What each function does, itself or through those that it calls.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::ast::{Kind, Node};
use super::dialect::{UNROLLED, is_in};
use super::operation::Call;
use super::text::Text;
use super::variables::{Space, Variables};

const ID_CALLS: &str = "get_global_id get_local_id get_group_id";
/// With those above, each has a counterpart in `items.cl` that takes the work-item first.
const GROUP_CALLS: &str = "get_work_dim get_global_size get_global_offset get_local_size \
    get_num_groups async_work_group_copy async_work_group_strided_copy";
pub(super) const BARRIERS: &str = "barrier wait_group_events";
pub(super) const FENCES: &str = "mem_fence read_mem_fence write_mem_fence";
/// These need the engine.
const ENGINE_CALLS: &str = "fpgart_local fpgart_get_compute_id";
const GLOBAL_FENCE_FLAG: u64 = 2;

/// Whether a built-in function needs to know its work-item.
pub(super) fn takes_item(name: &str) -> bool {
    [ID_CALLS, GROUP_CALLS, BARRIERS, ENGINE_CALLS].iter().any(|list| is_in(list, name))
}

/// What a function or a statement does.
#[derive(Clone, Default)]
pub(super) struct Facts {
    /// The functions that it reaches, as indices into [`Survey::functions`].
    pub reaches: BTreeSet<usize>,
    pub reads: bool,
    pub writes: bool,
    pub uses_channels: bool,
    /// Whether it has a call on a channel that may not wait.
    pub polls: bool,
    /// Whether it has a loop in which work-items take turns on a channel.
    pub has_shared_loop: bool,
    /// Whether it may read memory that something else changes while it runs.
    pub is_volatile: bool,
    /// Whether it has a loop that may wait for such a change.
    pub waits_on_memory: bool,
    pub uses_ids: bool,
    pub has_barrier: bool,
    pub has_locals: bool,
    pub needs_scheduler: bool,
    pub prints: bool,
    /// Whether it calls a function of a whole work-group or sub-group, which only pocl has.
    pub is_collective: bool,
}

impl Facts {
    fn add(&mut self, other: &Self) {
        self.reaches.extend(&other.reaches);
        self.reads |= other.reads;
        self.writes |= other.writes;
        self.uses_channels |= other.uses_channels;
        self.polls |= other.polls;
        self.has_shared_loop |= other.has_shared_loop;
        self.is_volatile |= other.is_volatile;
        self.waits_on_memory |= other.waits_on_memory;
        self.uses_ids |= other.uses_ids;
        self.has_barrier |= other.has_barrier;
        self.has_locals |= other.has_locals;
        self.needs_scheduler |= other.needs_scheduler;
        self.prints |= other.prints;
        self.is_collective |= other.is_collective;
    }

    fn add_built_in(&mut self, name: &str, call: &Node) {
        self.uses_ids |= is_in(ID_CALLS, name);
        self.has_barrier |= is_in(BARRIERS, name);
        self.has_locals |= name == "fpgart_local";
        self.needs_scheduler |= name == "fpgart_get_compute_id";
        self.prints |= name == "printf";
        self.is_collective |= name.starts_with("work_group_") || name.contains("sub_group_");
        self.is_volatile |= name.starts_with("atom_") || name.starts_with("atomic_");
        if is_in(FENCES, name) {
            call.walk(&mut |flag| self.is_volatile |= flag.literal() == Some(GLOBAL_FENCE_FLAG));
        }
    }
}

pub(super) struct Function<'a> {
    pub node: &'a Node,
    pub body: &'a Node,
    pub facts: Facts,
}

pub(super) struct Survey<'a> {
    pub text: &'a Text,
    pub variables: Variables<'a>,
    /// Those that have a body, in the order of the text.
    pub functions: Vec<Function<'a>>,
    /// For the id of each of the source's declarations of a function, its index if it has a body.
    declared: HashMap<&'a str, Option<usize>>,
    moved_locals: HashSet<&'a str>,
    /// Whether the host must be able to cancel a kernel in any loop.
    pub is_cancellable: bool,
}

impl<'a> Survey<'a> {
    /// It refuses recursion, as OpenCL does.
    pub fn of(text: &'a Text, declarations: &'a [Node]) -> Result<Self, String> {
        let define =
            |node: &'a Node| Some(Function { node, body: node.body()?, facts: Facts::default() });
        let functions: Vec<_> = declarations.iter().filter_map(define).collect();
        let indices: HashMap<&str, usize> =
            functions.iter().map(|function| &*function.node.mangled_name).zip(0..).collect();
        let (mut declared, mut moved_locals) = (HashMap::new(), HashSet::new());
        for declaration in declarations {
            declaration.walk(&mut |node| {
                if node.kind == Kind::FunctionDecl {
                    declared.insert(&*node.id, indices.get(&*node.mangled_name).copied());
                }
                let is_storage =
                    |part: &Node| part.callee().is_some_and(|it| it.name == "fpgart_local");
                moved_locals.extend(
                    (node.kind == Kind::VarDecl && node.any(&is_storage)).then_some(&*node.id),
                );
            });
        }
        let mut survey = Self {
            text,
            variables: Variables::of(declarations),
            functions,
            declared,
            moved_locals,
            is_cancellable: false,
        };
        let mut is_done = vec![None; survey.functions.len()];
        (0..is_done.len()).try_for_each(|index| survey.study(index, &mut is_done))?;
        Ok(survey)
    }

    /// Callees first. `is_done` is false for a function while its callees are studied.
    fn study(&mut self, index: usize, is_done: &mut [Option<bool>]) -> Result<(), String> {
        if is_done[index].is_some() {
            return Ok(());
        }
        is_done[index] = Some(false);
        let (node, body) = (self.functions[index].node, self.functions[index].body);
        let mut calls = Vec::new();
        body.walk(&mut |call| calls.extend(self.definition(call).map(|callee| (callee, call))));
        for (callee, call) in calls {
            if is_done[callee] == Some(false) {
                let name = &self.functions[callee].node.name;
                let what = format!("`{name}` is called recursively, which OpenCL C does not allow");
                return Err(self.text.error(call.span.start, what));
            }
            self.study(callee, is_done)?;
        }
        let mut facts = self.facts(body);
        facts.reaches.insert(index);
        facts.uses_channels |= node.inner.iter().any(|parameter| parameter.is_channel(self.text));
        facts.has_locals |=
            self.variables.within(&body.span).iter().any(|it| it.space == Space::Local)
                || node
                    .all(Kind::ParmVarDecl)
                    .any(|it| node.is_kernel() && it.type_name.desugared().contains("__local"));
        (self.functions[index].facts, is_done[index]) = (facts, Some(true));
        Ok(())
    }

    /// The source's own function that a node calls.
    pub fn definition(&self, call: &Node) -> Option<usize> {
        self.defines(call.callee()?)
    }

    /// The source's own function that a declaration is of.
    pub fn defines(&self, declaration: &Node) -> Option<usize> {
        *self.declared.get(&*declaration.id)?
    }

    /// The name of the function that a node calls, unless the source defines it.
    pub fn built_in<'n>(&self, call: &'n Node) -> Option<&'n str> {
        call.callee().filter(|_| self.definition(call).is_none()).map(|callee| &*callee.name)
    }

    pub fn facts(&self, node: &Node) -> Facts {
        let mut facts = Facts::default();
        node.children().for_each(|child| facts.add(&self.facts(child)));
        if let Some(callee) = self.definition(node) {
            facts.add(&self.functions[callee].facts);
        } else if let Some(name) = self.built_in(node) {
            facts.add_built_in(name, node);
        } else if let Some(Call { operation, .. }) = Call::of(node, self.text) {
            facts.uses_channels = true;
            facts.polls |=
                !operation.name.ends_with("_channel") && !operation.name.ends_with("_block");
            facts.reads |= operation.writes() == Some(false);
            facts.writes |= operation.writes() == Some(true);
        } else if node.cast_kind == "LValueToRValue" {
            let read = node.inner.first().map_or("", |operand| operand.type_name.desugared());
            facts.is_volatile |=
                read.rsplit('*').next().is_some_and(|own| own.contains("volatile"));
        } else if self.repeats(node) {
            facts.has_shared_loop |= facts.uses_channels && !self.is_unrolled(node);
            facts.waits_on_memory |= facts.is_volatile && !is_counted(node);
        } else if node.kind == Kind::CompoundStmt && node.has(Kind::GotoStmt) {
            facts.has_shared_loop |= facts.uses_channels;
            facts.waits_on_memory |= facts.is_volatile;
        }
        facts
    }

    /// Whether it names a pointer that `lax.rs` has made of a local variable.
    pub fn is_moved_local(&self, pointer: &Node) -> bool {
        pointer.named().is_some_and(|variable| self.moved_locals.contains(&*variable.id))
    }

    /// `do … while (0)` is no loop, but how a macro makes one statement of several.
    pub fn repeats(&self, node: &Node) -> bool {
        let is_false = |condition: &Node| is_in("0 false", self.text.at(&condition.bare().span));
        node.is_loop() && !(node.kind == Kind::DoStmt && node.inner.last().is_some_and(is_false))
    }

    pub fn is_unrolled(&self, node: &Node) -> bool {
        self.text.at(&(0..node.span.start)).ends_with(UNROLLED)
    }

    /// Whether a loop with these facts may never end.
    pub fn is_open(&self, node: &Node, facts: &Facts) -> bool {
        !is_counted(node) || facts.is_volatile || self.may_hang(node)
    }

    /// Whether it is a loop in which a kernel with no channel must be able to be cancelled. That
    /// keeps a loop from being vectorized, so by default it holds only for the likely ones.
    pub fn may_hang(&self, node: &Node) -> bool {
        let condition = match (node.kind, &node.inner[..]) {
            (Kind::GotoStmt, _) => return true,
            (Kind::WhileStmt, [condition, _])
            | (Kind::DoStmt, [_, condition])
            | (Kind::ForStmt, [_, _, condition, _, _]) => condition,
            _ => return false,
        };
        let is_endless =
            condition.id.is_empty() || is_in("1 true", self.text.at(&condition.bare().span));
        self.repeats(node)
            && (is_endless
                || (self.is_cancellable && !self.is_unrolled(node))
                || (!is_counted(node) && self.facts(node).is_volatile))
    }

    /// The functions that kernels reach and that have only a prototype, each with a call's offset.
    pub fn undefined(&self) -> BTreeMap<&'a str, usize> {
        let kernels = self.functions.iter().filter(|function| function.node.is_kernel());
        let reached: BTreeSet<usize> = kernels.flat_map(|it| &it.facts.reaches).copied().collect();
        let mut undefined = BTreeMap::new();
        for index in reached {
            self.functions[index].body.walk(&mut |call| {
                let has_no_body = |callee: &&Node| self.declared.get(&*callee.id) == Some(&None);
                if let Some(callee) = call.callee().filter(has_no_body) {
                    undefined.entry(&*callee.name).or_insert(call.span.start);
                }
            });
        }
        undefined
    }

    /// No less than the size of all private variables of a function and those that it reaches.
    pub fn private_bytes(&self, function: &Function<'_>) -> u64 {
        let reached = function.facts.reaches.iter().map(|&index| &self.functions[index].node.span);
        let variables = reached.flat_map(|span| self.variables.within(span));
        variables
            .filter(|it| it.space == Space::Private)
            .fold(0, |sum, it| it.bytes.saturating_add(sum))
    }
}

/// Whether it is a `for` with a condition and a step.
fn is_counted(node: &Node) -> bool {
    matches!(&node.inner[..], [_, _, condition, step, _] if !condition.id.is_empty() && !step.id.is_empty())
}
