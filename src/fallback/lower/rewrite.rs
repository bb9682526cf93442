//! Rewriting what stands at file scope.
//!
//! On fibers, a kernel becomes an empty kernel with the author's signature, which is what the host
//! sees, and a plain function with the author's body. `fpgart_main` calls those functions.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::body::{Binding, Body};
use super::channels::{self, Channels};
use super::dialect::is_read_later;
use super::survey::{Survey, is_channel};
use super::syntax::{Declaration, Function, Item, KERNEL, RESTRICT, Types};
use super::tree::{Kind, Node, Output};
use crate::bitstream::ArgKind;
use crate::fallback::layout::Site;

pub(super) struct Rewriter<'a> {
    pub types: Types,
    pub survey: Survey<'a>,
    pub on_fibers: bool,
    /// Whether it has turned out that a local variable cannot be declared by its kernels.
    pub needs_fibers: bool,
    pub channels: Channels<'a>,
    pub sites: Vec<Site>,
    /// A function, a channel that it names, whether it writes, and the subscripts that are numbers.
    pub uses: BTreeSet<(&'a str, usize, bool, Vec<Option<u64>>)>,
    /// For each local variable that has moved, its function.
    pub locals: Vec<&'a str>,
    pub constants: usize,
    takes_item: HashSet<&'a str>,
    /// The functions in which work-items wait for each other.
    pub has_passes: HashSet<&'a str>,
    pub output: Output,
}

impl<'a> Rewriter<'a> {
    pub fn new(items: &[Item<'a>], types: Types, needs_fibers: bool) -> Self {
        let survey = Survey::of(items, &types);
        let on_fibers = items.iter().any(|item| match item {
            Item::Function(function) => {
                function.attribute("autorun").is_some()
                    || function.parameters.iter().any(|nodes| is_channel(nodes, &types))
            }
            Item::Other(nodes) => is_channel(nodes, &types),
        });
        let on_fibers = on_fibers || needs_fibers;
        let takes_item = |name: &&str| match on_fibers {
            true => survey.needs_item(name),
            false => {
                !survey.0[name].is_kernel
                    && survey.reaches(name, |facts| facts.has_locals && !facts.is_kernel)
            }
        };
        let takes_item = survey.0.keys().copied().filter(takes_item).collect();
        Self {
            types,
            survey,
            on_fibers,
            needs_fibers: false,
            takes_item,
            has_passes: HashSet::new(),
            channels: Channels::default(),
            sites: Vec::new(),
            uses: BTreeSet::new(),
            locals: Vec::new(),
            constants: 0,
            output: Output::default(),
        }
    }

    /// Whether the source is more than standard OpenCL C, its attributes and pragmas apart.
    pub fn has_work(&self, items: &[Item<'_>]) -> bool {
        let is_lax = |facts: &super::survey::Facts<'_>| {
            (!facts.is_kernel && (facts.has_locals || facts.has_constants))
                || facts
                    .calls
                    .keys()
                    .any(|&call| call == "get_compute_id" && self.survey.is_work_item_call(call))
        };
        self.on_fibers
            || self.survey.0.values().any(is_lax)
            || items
                .iter()
                .any(|item| matches!(item, Item::Other(nodes) if self.lacks_space(nodes)))
    }

    /// Whether it is a `const` variable at file scope that does not say `constant`.
    fn lacks_space(&self, nodes: &[Node]) -> bool {
        self.types.declaration(nodes).is_some_and(|declaration| {
            declaration.says(&["const"])
                && !declaration.says(&[
                    "typedef",
                    "sampler_t",
                    "constant",
                    "__constant",
                    "global",
                    "__global",
                ])
                && declaration.declarators.iter().all(|declarator| !declarator.is_pointer())
        })
    }

    pub fn takes_item(&self, function: &str) -> bool {
        self.takes_item.contains(function)
    }

    pub fn name_of(&self, function: &str) -> String {
        let is_kernel = self.survey.0.get(function).is_some_and(|facts| facts.is_kernel);
        if self.on_fibers && is_kernel {
            format!("fpgart_kernel_{function}")
        } else {
            function.into()
        }
    }

    pub fn site(&mut self, call: &Node) -> usize {
        self.sites.push(Site { place: call.place.to_string(), channel: None });
        self.sites.len() - 1
    }

    pub fn items<'i>(&mut self, items: &'i [Item<'a>]) -> Result<(), String> {
        // A kernel that declares its callees' local variables needs their types first.
        let mut postponed = Vec::new();
        for item in items {
            match item {
                Item::Function(function) if self.lends_locals(function) => postponed.push(function),
                Item::Function(function) => self.function(function)?,
                Item::Other([nodes @ .., end]) if is_channel(nodes, &self.types) => {
                    let declaration = self.declaration(nodes)?;
                    if !end.is(";") {
                        return Err(end.place.error("expected ';' after the channel"));
                    }
                    self.channels.declare(&declaration, false, &mut self.output)?;
                }
                Item::Other(nodes) => {
                    if self.lacks_space(nodes) {
                        self.output.token(&nodes[0].place, "constant");
                    }
                    self.output.nodes(*nodes);
                }
            }
        }
        postponed.into_iter().try_for_each(|function| self.function(function))
    }

    fn lends_locals(&self, function: &Function<'_>) -> bool {
        let reaches = &self.survey.0[&*function.name.text].reaches;
        !self.on_fibers
            && function.is_kernel()
            && function.body.is_some()
            && reaches.iter().any(|callee| self.takes_item(callee))
    }

    pub fn declaration(&self, nodes: &'a [Node]) -> Result<Declaration<'a>, String> {
        let malformed = || nodes.first().map(|node| node.place.error("expected a type and a name"));
        self.types.declaration(nodes).ok_or_else(|| malformed().unwrap_or_default())
    }

    fn function(&mut self, function: &Function<'a>) -> Result<(), String> {
        if function.parameters.iter().any(|parameter| parameter.is_empty()) {
            return Err(function.name.place.error("a parameter is missing beside a comma"));
        }
        let is_split = self.on_fibers && self.survey.0[&*function.name.text].is_kernel;
        if is_split && function.body.is_some() {
            self.stub(function)?;
        }
        // pocl 7 deletes a call to a function that can be proved never to return.
        let may_stay = self.on_fibers
            && self.survey.0[&*function.name.text].has_open_loop
            && function
                .head
                .iter()
                .rfind(|node| node.is_code())
                .is_some_and(|node| node.is("void"));
        let way_out = (is_split || may_stay).then(|| "if (!fpgart->actor) return;".into());
        let prologue = self.lends_locals(function).then(|| self.lent_locals(function)).or(way_out);
        let mut body = Body {
            loses_storage: self.on_fibers || !function.is_kernel(),
            program: self,
            function: &function.name.text,
            output: Output::default(),
            hoisted: Output::default(),
            scopes: vec![HashMap::new()],
            labels: HashMap::new(),
            channel_calls: 0,
            points: 0,
            passes: 0,
            depth: 0,
        };
        body.signature(function, is_split)?;
        match (function.body, prologue) {
            (None, _) => body.output.code(";"),
            (Some(block), None) => body.block(block)?,
            (Some(block), Some(prologue)) => {
                body.output.code(format_args!("{{ {prologue}"));
                body.statements(&block.inner)?;
                body.output.code("}");
            }
        }
        let Body { hoisted, output, .. } = body;
        self.output.append(hoisted);
        self.output.append(output);
        Ok(())
    }

    fn lent_locals(&self, kernel: &Function<'_>) -> String {
        let reaches = &self.survey.0[&*kernel.name.text].reaches;
        let reached = self.locals.iter().enumerate().filter(|(_, owner)| reaches.contains(*owner));
        let declare = |(n, _)| {
            format!(
                "fpgart_local_{n} fpgart_lent_{n}; fpgart[{n}] = (local void*)&fpgart_lent_{n};"
            )
        };
        format!(
            "local void* fpgart[{}]; {}",
            self.locals.len() + 1,
            reached.map(declare).collect::<String>()
        )
    }

    /// The kernel that the host sees.
    fn stub(&mut self, kernel: &Function<'a>) -> Result<(), String> {
        let mut parameters = Output::default();
        for (position, nodes) in kernel.parameters.iter().enumerate() {
            parameters.text += if position > 0 { "," } else { "" };
            if let Some(object) = nodes.iter().find(|node| ArgKind::is_object_type(&node.text)) {
                return Err(object
                    .place
                    .error("a design with channels cannot take images or samplers"));
            }
            if !is_channel(nodes, &self.types) {
                parameters.nodes(*nodes);
                continue;
            }
            let pipe = self.declaration(nodes)?;
            self.channels.declare(&pipe, true, &mut self.output)?;
            parameters.token(&nodes[0].place, "global void*");
            parameters.nodes(pipe.declarators[0].name());
        }
        if kernel.attribute("autorun").is_some() && !kernel.parameters.is_empty() {
            return Err(kernel.name.place.error("an autorun kernel takes no arguments"));
        }
        let around = kernel.tail.iter().chain(kernel.head).filter(|node| !is_read_later(node));
        self.output.nodes(around.chain([kernel.name]));
        self.output.code("(");
        self.output.append(parameters);
        self.output.code(") {}");
        Ok(())
    }
}

impl<'a> Body<'_, 'a> {
    fn signature(&mut self, function: &Function<'a>, is_split: bool) -> Result<(), String> {
        let is_kept = |node: &&Node| {
            !is_read_later(node)
                && !(is_split && (node.is_any(KERNEL) || node.kind == Kind::Attribute))
        };
        self.output.move_to(&function.head[0].place);
        if is_split {
            self.output.code("__attribute__((noinline))");
        }
        self.output.nodes(function.head.iter().filter(is_kept));
        self.output.token(&function.name.place, &self.program.name_of(self.function));
        let takes_item = self.program.takes_item(self.function);
        self.output.text += match (takes_item, self.program.on_fibers) {
            (true, true) => "(fpgart_item* fpgart, ulong fpgart_caller",
            (true, false) => "(local void** fpgart",
            (false, _) if function.parameters.is_empty() => "(void",
            (false, _) => "(",
        };
        for (position, nodes) in function.parameters.iter().enumerate() {
            self.output.text += if position > 0 || takes_item { "," } else { "" };
            self.parameter(nodes)?;
        }
        self.output.text += ")";
        self.output.nodes(function.tail.iter().filter(is_kept));
        Ok(())
    }

    fn parameter(&mut self, nodes: &'a [Node]) -> Result<(), String> {
        let declaration = self.program.types.declaration(nodes);
        let name = declaration.as_ref().and_then(|found| found.declarators[0].name());
        let binding = if is_channel(nodes, &self.program.types) {
            self.output.nodes(channels::element_type(self.program.declaration(nodes)?.specifiers));
            self.output.code("*");
            self.output.nodes(name);
            Binding::Channel { blocks: nodes.iter().any(|node| node.is_attribute("blocking")) }
        } else {
            // With `restrict`, stores could move past the channel call that publishes them.
            let on_fibers = self.program.on_fibers;
            self.output.nodes(nodes.iter().filter(|node| !(on_fibers && node.is_any(RESTRICT))));
            Binding::Unchanged
        };
        self.scopes[0].extend(name.map(|name| (&*name.text, binding)));
        Ok(())
    }
}
