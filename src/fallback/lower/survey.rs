//! What each function does, itself or through those that it calls.

use std::collections::{BTreeMap, BTreeSet};

use super::channels::literal;
use super::syntax::{CONSTANT, Declaration, Declarator, Function, Item, LOCAL, Types};
use super::tree::{Node, any, split, walk};

/// Each has a counterpart in `fibers.cl` that takes the work-item first.
const WORK_ITEM_CALLS: &[&str] = &[
    "get_work_dim",
    "get_global_id",
    "get_global_size",
    "get_global_offset",
    "get_local_id",
    "get_local_size",
    "get_enqueued_local_size",
    "get_group_id",
    "get_num_groups",
    "get_global_linear_id",
    "get_local_linear_id",
    "get_compute_id",
    "barrier",
    "work_group_barrier",
    "mem_fence",
    "read_mem_fence",
    "write_mem_fence",
    "async_work_group_copy",
    "async_work_group_strided_copy",
    "wait_group_events",
];

/// A call on a channel or a pipe.
#[derive(Clone, Copy)]
pub(super) struct Operation {
    /// As `fibers.cl` spells it after its prefix.
    pub name: &'static str,
    pub arguments: usize,
}

impl Operation {
    pub fn of(call: &str) -> Option<Self> {
        const CHANNELS: [(&str, usize); 4] = [
            ("read_channel", 1),
            ("read_channel_nb", 2),
            ("write_channel", 2),
            ("write_channel_nb", 2),
        ];
        const PIPES: [(&str, usize); 6] = [
            ("read_pipe", 2),
            ("read_pipe_block", 2),
            ("write_pipe", 2),
            ("write_pipe_block", 2),
            ("get_pipe_num_packets", 1),
            ("get_pipe_max_packets", 1),
        ];
        let (stem, known) = match call.strip_suffix("_intel").or(call.strip_suffix("_altera")) {
            Some(stem) => (stem, &CHANNELS[..]),
            None => (call, &PIPES[..]),
        };
        known
            .iter()
            .find(|(name, _)| *name == stem)
            .map(|&(name, arguments)| Self { name, arguments })
    }

    /// `None` if it only asks about a pipe.
    pub fn writes(self) -> Option<bool> {
        (!self.name.starts_with("get")).then(|| self.name.starts_with("write"))
    }
}

#[derive(Clone, Default)]
pub(super) struct Facts<'a> {
    pub is_kernel: bool,
    pub is_defined: bool,
    /// The user's functions that it reaches, itself included.
    pub reaches: BTreeSet<&'a str>,
    /// Everything that it calls directly, and where it first does.
    pub calls: BTreeMap<&'a str, &'a Node>,
    /// Whether it declares a variable in local memory.
    pub has_locals: bool,
    pub has_constants: bool,
    /// Whether it has a loop that may never end.
    pub has_open_loop: bool,
    /// Whether it may read memory that something else changes while it runs.
    pub is_volatile: bool,
    /// The positions of the parameters that are channels.
    pub channel_parameters: Vec<usize>,
}

pub(super) struct Survey<'a>(pub BTreeMap<&'a str, Facts<'a>>);

impl<'a> Survey<'a> {
    pub fn of(items: &[Item<'a>], types: &Types) -> Self {
        let mut functions: BTreeMap<&str, Facts<'_>> = BTreeMap::new();
        // Any function may use a type that says so.
        let is_volatile = items.iter().any(
            |item| matches!(item, Item::Other(nodes) if any(nodes, &|node| node.is("volatile"))),
        );
        for item in items {
            if let Item::Function(function) = item {
                let facts = functions.entry(&function.name.text).or_default();
                facts.is_volatile |= is_volatile;
                facts.add(function, types);
            }
        }
        let names: Vec<&str> = functions.keys().copied().collect();
        for name in names {
            let (mut reaches, mut pending) = (BTreeSet::new(), vec![name]);
            while let Some(next) = pending.pop() {
                if let Some(facts) = functions.get(next).filter(|_| reaches.insert(next)) {
                    pending.extend(facts.calls.keys());
                }
            }
            functions.entry(name).or_default().reaches = reaches;
        }
        Self(functions)
    }

    /// The facts of a function that the source defines.
    pub fn defined(&self, name: &str) -> Option<&Facts<'a>> {
        self.0.get(name).filter(|facts| facts.is_defined)
    }

    /// Whether `test` holds for the function or for one that it reaches.
    pub fn reaches(&self, name: &str, test: impl Fn(&Facts<'a>) -> bool) -> bool {
        let reached = self.0.get(name).into_iter().flat_map(|facts| &facts.reaches);
        reached.filter_map(|name| self.0.get(name)).any(test)
    }

    /// A built-in operation, unless the source defines a function of that name.
    pub fn operation(&self, call: &str) -> Option<Operation> {
        Operation::of(call).filter(|_| self.defined(call).is_none())
    }

    pub fn is_work_item_call(&self, call: &str) -> bool {
        WORK_ITEM_CALLS.contains(&call) && self.defined(call).is_none()
    }

    /// Whether a call to `name` leads to an operation that `test` picks.
    pub fn leads_to(&self, name: &str, test: impl Fn(Operation) -> bool) -> bool {
        let is_picked = |call: &str| self.operation(call).is_some_and(&test);
        is_picked(name)
            || self.reaches(name, |facts| facts.calls.keys().any(|call| is_picked(call)))
    }

    /// Whether, on fibers, the function needs to know its work-item.
    pub fn needs_item(&self, name: &str) -> bool {
        let is_built_in = |call: &&str| {
            self.is_work_item_call(call) || self.operation(call).is_some() || *call == "printf"
        };
        self.reaches(name, |facts| {
            facts.is_kernel
                || facts.has_locals
                || facts.has_open_loop
                || facts.calls.keys().any(is_built_in)
                || facts.calls.keys().any(|call| {
                    self.0.get(call).is_some_and(|callee| !callee.channel_parameters.is_empty())
                })
        })
    }

    /// The functions that a kernel calls and that have only a prototype, each with a call.
    pub fn undefined(&self) -> BTreeMap<&'a str, &'a Node> {
        let kernels = self.0.values().filter(|facts| facts.is_kernel);
        let reached = kernels.flat_map(|facts| &facts.reaches).filter_map(|name| self.0.get(name));
        let calls = reached.flat_map(|facts| &facts.calls).map(|(name, call)| (*name, *call));
        calls.filter(|(name, _)| self.0.get(name).is_some_and(|facts| !facts.is_defined)).collect()
    }
}

impl<'a> Facts<'a> {
    fn add(&mut self, function: &Function<'a>, types: &Types) {
        self.is_kernel |= function.is_kernel();
        let parameters = function.parameters.iter().enumerate();
        self.channel_parameters =
            parameters.filter(|(_, nodes)| is_channel(nodes, types)).map(|(at, _)| at).collect();
        let Some(body) = function.body else { return };
        self.is_defined = true;
        let is_volatile = |node: &Node| {
            let stem = node.word().and_then(|word| word.split_once('_'));
            node.is("volatile") || matches!(stem, Some(("atom" | "atomic", _)))
        };
        self.is_volatile |= any(&body.inner, &is_volatile)
            || function.parameters.iter().any(|nodes| any(nodes, &is_volatile));
        walk(std::slice::from_ref(body), &mut |node, rest| {
            let next = rest.first();
            if let Some(word) = node.word().filter(|_| next.is_some_and(|next| next.is("("))) {
                self.calls.entry(word).or_insert(node);
            }
            self.has_open_loop |= node.is_any(&["while", "goto"])
                || (node.is("for") && next.is_some_and(has_no_condition))
                || (node.is("for") && self.is_volatile && next.is_some_and(reads_memory));
            if node.is("{") {
                let statements = node.inner.split(|node| node.is_any(&[";", ":"]));
                // A declaration may follow a block, with no semicolon between them.
                let starts = statements.flat_map(|nodes| {
                    let blocks = (0..nodes.len()).filter(|&at| nodes[at].is("{"));
                    blocks.map(|at| &nodes[at + 1..]).chain([nodes]).take(64)
                });
                for declaration in starts.filter_map(|nodes| types.declaration(nodes)) {
                    self.has_locals |= declares_storage(&declaration, LOCAL);
                    self.has_constants |=
                        declares_storage(&declaration, CONSTANT) || declaration.says(&["static"]);
                }
            }
        });
    }
}

pub(super) fn has_no_condition(header: &Node) -> bool {
    split(&header.inner, ";").get(1).is_some_and(|condition| condition.is_empty())
}

/// Whether a `for` loop's condition may.
pub(super) fn reads_memory(header: &Node) -> bool {
    let is_access = |node: &Node| node.is_any(&["[", "*", "->", "("]);
    split(&header.inner, ";").get(1).is_some_and(|condition| any(condition, &is_access))
}

/// Whether any private array may have over a few thousand elements.
pub(super) fn has_large_arrays(nodes: &[Node], types: &Types) -> bool {
    const MOST_ELEMENTS: u64 = 2048;
    let is_large = |declarator: &Declarator<'_>| {
        let mut bounds = declarator.bounds().filter(|bound| !bound.inner.is_empty());
        let elements = bounds.try_fold(1_u64, |all, bound| all.checked_mul(literal(bound)?));
        elements.is_none_or(|elements| elements > MOST_ELEMENTS)
    };
    let statements = nodes.split(|node| node.is(";"));
    let starts =
        statements.flat_map(|all| [all, all.rsplit(|node| node.is("{")).next().unwrap_or(all)]);
    let mut declarations = starts.filter_map(|nodes| types.declaration(nodes));
    declarations
        .any(|one| !one.says(LOCAL) && !one.says(CONSTANT) && one.declarators.iter().any(is_large))
        || nodes.iter().any(|node| node.is("{") && has_large_arrays(&node.inner, types))
}

pub(super) fn declares_storage(declaration: &Declaration<'_>, space: &[&str]) -> bool {
    let is_storage = |declarator: &Declarator<'_>| !declarator.is_pointer();
    declaration.says(space)
        && !declaration.says(&["typedef"])
        && declaration.declarators.iter().any(is_storage)
}

/// Whether a declaration or a parameter is of a channel or a pipe.
pub(super) fn is_channel(nodes: &[Node], types: &Types) -> bool {
    let is_qualifier = |node: &Node| {
        !node.is_code()
            || node.is_any(&["extern", "static", "const", "read_only", "write_only"])
            || node.is_any(&["__read_only", "__write_only", "signed", "unsigned"])
    };
    let start = nodes.iter().take_while(|node| is_qualifier(node)).count();
    nodes.get(start).is_some_and(|node| types.is_channel_keyword(node, &nodes[start + 1..]))
}
