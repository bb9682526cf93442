//! Rewriting a function's statements: its scopes, its branches and its declarations.

use std::collections::HashMap;

use super::rewrite::Rewriter;
use super::survey::declares_storage;
use super::syntax::{CONSTANT, Declaration, Declarator, LOCAL};
use super::tree::{Kind, Node, Output, any};
use crate::bitstream::MAX_NESTING;

/// What a name stands for in a scope.
#[derive(Clone)]
pub(super) enum Binding {
    Unchanged,
    Replaced(String),
    /// A parameter that is a channel, or a pipe on which every call waits or not.
    Channel {
        blocks: bool,
    },
}

pub(super) struct Body<'r, 'a> {
    pub program: &'r mut Rewriter<'a>,
    pub function: &'a str,
    pub output: Output,
    /// What must stand before the function.
    pub hoisted: Output,
    pub scopes: Vec<HashMap<&'a str, Binding>>,
    /// Whether its local and constant variables must go elsewhere, since it is no kernel.
    pub loses_storage: bool,
    /// Each with the number of channel calls before it.
    pub labels: HashMap<&'a str, usize>,
    pub channel_calls: usize,
    /// See `loops.rs`. The passes include those in the functions that it calls.
    pub points: usize,
    pub passes: usize,
    pub depth: usize,
}

impl<'a> Body<'_, 'a> {
    pub fn binding(&self, name: &str) -> Option<&Binding> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name))
    }

    fn bind(&mut self, name: &'a Node, binding: Binding) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.insert(&name.text, binding);
        }
    }

    pub fn block(&mut self, block: &'a Node) -> Result<(), String> {
        self.output.token(&block.place, "{");
        self.statements(&block.inner)?;
        self.output.text += "}";
        Ok(())
    }

    pub fn statements(&mut self, mut nodes: &'a [Node]) -> Result<(), String> {
        self.scopes.push(HashMap::new());
        while !nodes.is_empty() {
            nodes = self.statement(nodes)?;
        }
        self.scopes.pop();
        Ok(())
    }

    /// Rewrites the first statement, and returns what follows it.
    pub fn statement(&mut self, nodes: &'a [Node]) -> Result<&'a [Node], String> {
        let Some(first) = nodes.first() else { return Ok(nodes) };
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(first.place.error(format!("statements nest over {MAX_NESTING} deep")));
        }
        let nodes = self.labels(nodes)?;
        let rest = match nodes {
            [pragma, rest @ ..] if pragma.unrolling().is_some() => self.repeat(rest, Some(pragma)),
            [block, rest @ ..] if block.is("{") => self.block(block).map(|()| rest),
            [word, header, ..] if word.is_any(&["if", "switch"]) && header.is("(") => {
                self.rejoining(nodes)
            }
            [word, header, ..] if word.is_any(&["for", "while"]) && header.is("(") => {
                self.repeat(nodes, None)
            }
            [word, ..] if word.is("do") => self.repeat(nodes, None),
            _ => {
                let end = nodes.iter().position(|node| node.is(";")).unwrap_or(nodes.len());
                let (statement, rest) = nodes.split_at(nodes.len().min(end + 1));
                self.simple(statement).map(|()| rest)
            }
        };
        self.depth -= 1;
        rest
    }

    /// Copies the labels and pragmas that start a statement.
    fn labels(&mut self, mut nodes: &'a [Node]) -> Result<&'a [Node], String> {
        loop {
            let length = match nodes {
                [first, ..] if first.kind == Kind::Pragma && first.unrolling().is_none() => 1,
                [first, ..] if first.is("case") => {
                    nodes.iter().position(|node| node.is(":")).map_or(nodes.len(), |end| end + 1)
                }
                [label, colon, ..] if label.kind == Kind::Word && colon.is(":") => {
                    self.labels.insert(&label.text, self.channel_calls);
                    2
                }
                _ => return Ok(nodes),
            };
            // Code of ours may come between a loop and its hint.
            let is_hint = |word: &Node| word.is_any(&["nounroll", "clang"]);
            if !(self.program.on_fibers && nodes[0].inner.first().is_some_and(is_hint)) {
                self.output.nodes(&nodes[..length]);
            }
            nodes = &nodes[length..];
        }
    }

    /// Work-items that skip a branch wait for those that make passes in it.
    fn rejoining(&mut self, nodes: &'a [Node]) -> Result<&'a [Node], String> {
        let passes = self.passes;
        self.output.code("{");
        let rest = self.branch(nodes)?;
        let pass = if self.passes > passes { self.pass() } else { String::new() };
        self.output.code(format_args!("{pass}; }}"));
        Ok(rest)
    }

    /// A chain of `else if` is a loop here, so that its length is not limited.
    fn branch(&mut self, mut nodes: &'a [Node]) -> Result<&'a [Node], String> {
        loop {
            self.expression(&nodes[..2])?;
            match self.statement(&nodes[2..])? {
                [word, rest @ ..] if word.is("else") && nodes[0].is("if") => {
                    self.output.node(word);
                    match rest {
                        [word, header, ..] if word.is("if") && header.is("(") => nodes = rest,
                        _ => return self.statement(rest),
                    }
                }
                rest => return Ok(rest),
            }
        }
    }

    /// A declaration, a jump or an expression, with its semicolon.
    pub fn simple(&mut self, nodes: &'a [Node]) -> Result<(), String> {
        let (code, end) = nodes
            .split_at(nodes.len() - usize::from(nodes.last().is_some_and(|node| node.is(";"))));
        match (code, self.program.types.declaration(code)) {
            ([word, label], _) if word.is("goto") => {
                let calls_before = self.labels.get(&*label.text).filter(|_| self.program.on_fibers);
                let is_loop = calls_before.is_some();
                if let Some(&calls) = calls_before {
                    let pass = if calls < self.channel_calls { self.pass() } else { String::new() };
                    self.output.code(format_args!("{{ {pass}; fpgart_tick(fpgart);"));
                }
                self.output.nodes(nodes);
                self.output.text += if is_loop { "}" } else { "" };
                return Ok(());
            }
            // Its function has gained parameters.
            ([.., name, list], Some(_))
                if list.is("(")
                    && self.program.takes_item(&name.text)
                    && !code.iter().any(|node| node.is("=")) => {}
            (_, Some(declaration)) => self.declaration(&declaration)?,
            (_, None) => self.expression(code)?,
        }
        self.output.nodes(end);
        Ok(())
    }

    fn declaration(&mut self, declaration: &Declaration<'a>) -> Result<(), String> {
        let is_local = declares_storage(declaration, LOCAL);
        if self.loses_storage && (is_local || declares_storage(declaration, CONSTANT)) {
            for &declarator in &declaration.declarators {
                match declarator.name().filter(|_| !declarator.is_pointer()) {
                    Some(name) if is_local => self.local(declaration, declarator, name)?,
                    Some(_) if self.needs_block(declaration, declarator) => {
                        self.private_constant(declaration, declarator)?
                    }
                    Some(name) => self.constant(declaration, declarator, name)?,
                    None => self.variables(declaration, &[declarator])?,
                }
                self.output.code(";");
            }
            return Ok(());
        }
        self.variables(declaration, &declaration.declarators)
    }

    /// Whether it uses a name that is not known outside its function.
    fn needs_block(&self, declaration: &Declaration<'a>, declarator: Declarator<'a>) -> bool {
        let is_inner = |node: &Node| {
            matches!(node.word().and_then(|word| self.binding(word)), Some(Binding::Unchanged))
                && declarator.name().is_none_or(|own| own.text != node.text)
        };
        any(declaration.specifiers, &is_inner) || any(declarator.0, &is_inner)
    }

    fn private_constant(
        &mut self,
        declaration: &Declaration<'a>,
        declarator: Declarator<'a>,
    ) -> Result<(), String> {
        let is_dropped = |node: &Node| node.is_any(CONSTANT) || node.is_any(&["static", "const"]);
        self.output.token(&declaration.specifiers[0].place, "const");
        self.output.nodes(declaration.specifiers.iter().filter(|node| !is_dropped(node)));
        declarator.name().inspect(|name| self.bind(name, Binding::Unchanged));
        self.expression(declarator.0)
    }

    fn variables(
        &mut self,
        declaration: &Declaration<'a>,
        names: &[Declarator<'a>],
    ) -> Result<(), String> {
        // OpenCL 1.2 has no static variables. One that never changes does as well without.
        let is_needless = |node: &Node| {
            node.is("static") && declaration.says(&["const", "constant", "__constant"])
        };
        for node in declaration.specifiers.iter().filter(|node| !is_needless(node)) {
            // The operand of `typeof` may name a variable that has moved.
            match node.is("(") {
                true => self.expression(std::slice::from_ref(node))?,
                false => self.output.node(node),
            }
        }
        if declaration.says(&["enum"]) {
            let lists = declaration.specifiers.iter().filter(|node| node.is("{"));
            let members = lists.flat_map(Node::parts).filter_map(<[_]>::first);
            members.for_each(|name| self.bind(name, Binding::Unchanged));
        }
        for (position, declarator) in names.iter().enumerate() {
            self.output.text += if position > 0 { "," } else { "" };
            declarator.name().inspect(|name| self.bind(name, Binding::Unchanged));
            self.expression(declarator.0)?;
        }
        Ok(())
    }

    /// Writes a declaration under a new name, and returns that name.
    fn renamed(
        &mut self,
        declaration: &Declaration<'a>,
        declarator: Declarator<'a>,
        name: &'a Node,
        new: &str,
    ) -> Result<(), String> {
        self.output.nodes(declaration.specifiers.iter().filter(|node| !node.is("static")));
        self.bind(name, Binding::Replaced(new.into()));
        self.expression(declarator.0)?;
        self.output.code(";");
        Ok(())
    }

    fn hoisting(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<(), String> {
        std::mem::swap(&mut self.output, &mut self.hoisted);
        let outcome = write(self);
        std::mem::swap(&mut self.output, &mut self.hoisted);
        outcome
    }

    fn constant(
        &mut self,
        declaration: &Declaration<'a>,
        declarator: Declarator<'a>,
        name: &'a Node,
    ) -> Result<(), String> {
        self.program.constants += 1;
        let new = format!("fpgart_constant_{}_{}", self.program.constants, name.text);
        self.hoisting(|body| body.renamed(declaration, declarator, name, &new))
    }

    /// On fibers the scheduler has the storage. Otherwise each kernel that gets here declares it.
    fn local(
        &mut self,
        declaration: &Declaration<'a>,
        declarator: Declarator<'a>,
        name: &'a Node,
    ) -> Result<(), String> {
        let number = self.program.locals.len();
        self.program.locals.push(self.function);
        let shape = format!("fpgart_local_{number}");
        let define = |body: &mut Self| {
            body.output.token(&declaration.specifiers[0].place, "typedef");
            body.renamed(declaration, declarator, name, &shape)
        };
        let address = if self.program.on_fibers {
            define(self)?;
            format!("fpgart_local(fpgart, {number}, sizeof({shape}))")
        } else {
            self.program.needs_fibers |= self.needs_block(declaration, declarator);
            self.hoisting(define)?;
            format!("fpgart[{number}]")
        };
        self.output.code(format_args!("{shape}* fpgart_at_{number} = ({shape}*){address}"));
        self.bind(name, Binding::Replaced(format!("(*fpgart_at_{number})")));
        Ok(())
    }
}
