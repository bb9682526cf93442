//! Rewriting a function's statements: its scopes, its loops and its declarations.

use std::collections::{HashMap, HashSet};

use super::rewrite::Rewriter;
use super::survey::{declares_storage, has_no_condition};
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
    pub labels: HashSet<&'a str>,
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
    fn statement(&mut self, nodes: &'a [Node]) -> Result<&'a [Node], String> {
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
                self.branch(nodes)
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
                    self.labels.insert(&label.text);
                    2
                }
                _ => return Ok(nodes),
            };
            self.output.nodes(&nodes[..length]);
            nodes = &nodes[length..];
        }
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

    fn uses_channels(&self, nodes: &[Node]) -> bool {
        let survey = &self.program.survey;
        any(nodes, &|node| node.word().is_some_and(|word| survey.leads_to(word, |_| true)))
    }

    /// A loop that uses a channel makes each pass for every work-item before the next pass, unless
    /// it is unrolled in full. A loop that may never end lets other kernels run.
    fn repeat(
        &mut self,
        nodes: &'a [Node],
        pragma: Option<&'a Node>,
    ) -> Result<&'a [Node], String> {
        if nodes.len() < 2 {
            self.output.nodes(nodes);
            return Ok(&[]);
        }
        let count = pragma
            .and_then(Node::unrolling)
            .filter(|count| !matches!(count, [zero] if zero.is("0")));
        let is_gone = count.is_some_and(<[_]>::is_empty);
        // With channels, unrolling would only make the build slow. A name here is no macro any more.
        if !self.program.on_fibers
            && count.is_some_and(|count| !any(count, &|node| node.word().is_some()))
        {
            self.output.nodes(pragma);
        }
        let length = statement_length(nodes, self.depth);
        let is_shared = self.program.on_fibers && !is_gone && self.uses_channels(&nodes[..length]);
        let is_open = !nodes[0].is("for") || has_no_condition(&nodes[1]);
        let mut prefix = String::new();
        prefix.extend(is_shared.then_some("fpgart_pass(fpgart), "));
        prefix.extend((is_open && self.program.on_fibers).then_some("fpgart_tick(fpgart), "));
        if is_shared {
            self.output.code(if nodes[0].is("do") { "{ fpgart_pass(fpgart);" } else { "{" });
        }
        self.scopes.push(HashMap::new());
        self.output.node(&nodes[0]);
        let rest = if nodes[0].is("do") {
            match self.statement(&nodes[1..])? {
                [word, header, end, rest @ ..] if word.is("while") && header.is("(") => {
                    self.output.node(word);
                    self.header(header, &prefix)?;
                    self.output.node(end);
                    rest
                }
                rest => rest,
            }
        } else {
            self.header(&nodes[1], &prefix)?;
            self.statement(&nodes[2..])?
        };
        self.scopes.pop();
        if is_shared {
            self.output.code("fpgart_pass(fpgart); }");
        }
        Ok(rest)
    }

    fn header(&mut self, header: &'a Node, prefix: &str) -> Result<(), String> {
        self.output.token(&header.place, "(");
        let mut condition = &header.inner[..];
        if let Some(end) = condition.iter().position(|node| node.is(";")) {
            self.simple(&condition[..=end])?;
            condition = &condition[end + 1..];
        }
        self.output.text += prefix;
        if !prefix.is_empty() && has_no_condition(header) {
            self.output.code("1");
        }
        self.expression(condition)?;
        self.output.text += ")";
        Ok(())
    }

    /// A declaration, a jump or an expression, with its semicolon.
    fn simple(&mut self, nodes: &'a [Node]) -> Result<(), String> {
        let (code, end) = nodes
            .split_at(nodes.len() - usize::from(nodes.last().is_some_and(|node| node.is(";"))));
        match (code, self.program.types.declaration(code)) {
            ([word, label], _) if word.is("goto") => {
                let is_loop = self.program.on_fibers && self.labels.contains(&*label.text);
                if is_loop {
                    self.output.code("{ fpgart_pass(fpgart); fpgart_tick(fpgart);");
                }
                self.output.nodes(nodes);
                self.output.text += if is_loop { "}" } else { "" };
                return Ok(());
            }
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
                    Some(name) => self.constant(declaration, declarator, name)?,
                    None => self.variables(declaration, &[declarator])?,
                }
                self.output.code(";");
            }
            return Ok(());
        }
        self.variables(declaration, &declaration.declarators)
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
        self.output.nodes(declaration.specifiers.iter().filter(|node| !is_needless(node)));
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
            self.hoisting(define)?;
            format!("fpgart[{number}]")
        };
        self.output.code(format_args!("{shape}* fpgart_at_{number} = ({shape}*){address}"));
        self.bind(name, Binding::Replaced(format!("(*fpgart_at_{number})")));
        Ok(())
    }
}

/// The number of nodes in the first statement.
fn statement_length(nodes: &[Node], depth: usize) -> usize {
    let then = |start: usize| start + statement_length(&nodes[start..], depth + 1);
    let to_semicolon = |start: usize| {
        nodes[start..]
            .iter()
            .position(|node| node.is(";"))
            .map_or(nodes.len(), |end| start + end + 1)
    };
    match nodes {
        _ if depth > MAX_NESTING => nodes.len(),
        [block, ..] if block.is("{") => 1,
        [first, ..] if first.kind == Kind::Pragma => then(1),
        [word, ..] if word.is("do") => to_semicolon(then(1)),
        [word, _, ..] if word.is("if") => match then(2) {
            end if nodes.get(end).is_some_and(|next| next.is("else")) => then(end + 1),
            end => end,
        },
        [word, next, ..] if word.is_any(&["for", "while", "switch"]) || next.is(":") => then(2),
        _ => to_semicolon(0),
    }
}
