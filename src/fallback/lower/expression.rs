//! Rewriting expressions: calls, channels and the names that have moved.

use super::body::{Binding, Body};
use super::channels;
use super::survey::Operation;
use super::tree::{Kind, Node};

/// What is done to the channels that an expression names.
#[derive(Clone, Copy)]
struct Access {
    reads: bool,
    writes: bool,
    site: usize,
}

impl<'a> Body<'_, 'a> {
    pub fn expression(&mut self, nodes: &'a [Node]) -> Result<(), String> {
        self.terms(nodes, None)
    }

    /// With an `access`, the expression's value is a channel.
    fn terms(&mut self, mut nodes: &'a [Node], access: Option<Access>) -> Result<(), String> {
        while let [node, rest @ ..] = nodes {
            nodes = rest;
            match (node.word(), rest) {
                (None, [member, rest @ ..]) if node.is_any(&[".", "->"]) => {
                    self.output.nodes([node, member]);
                    nodes = rest;
                }
                (Some("struct" | "union" | "enum"), [tag, rest @ ..]) => {
                    self.output.nodes([node, tag]);
                    nodes = rest;
                }
                (Some("__func__"), _) => {
                    self.output.token(&node.place, &format!("{:?}", self.function))
                }
                (Some(name), [list, rest @ ..]) if list.is("(") && self.binding(name).is_none() => {
                    self.call(node, list)?;
                    nodes = rest;
                }
                (Some(name), _) => match (
                    self.binding(name).cloned(),
                    access.and_then(|access| {
                        Some((self.program.channels.find(name, false)?, access))
                    }),
                ) {
                    (Some(Binding::Replaced(new)), _) => self.output.token(&node.place, &new),
                    (None, Some((channel, access))) => {
                        nodes = self.channel(node, channel, rest, access)?;
                    }
                    _ => self.output.node(node),
                },
                (None, _) if node.kind == Kind::Group => self.group(node, access)?,
                (None, _) => self.output.node(node),
            }
        }
        Ok(())
    }

    fn group(&mut self, group: &'a Node, access: Option<Access>) -> Result<(), String> {
        self.output.token(&group.place, &group.text);
        match &group.inner[..] {
            [block] if group.is("(") && block.is("{") => self.block(block)?,
            inner => self.terms(inner, access.filter(|_| group.is("(")))?,
        }
        self.output.text += group.closing_bracket();
        Ok(())
    }

    fn call(&mut self, callee: &'a Node, list: &'a Node) -> Result<(), String> {
        let (name, arguments) = (&*callee.text, list.parts());
        if self.program.has_passes.contains(name) {
            self.passes += 1;
            self.program.has_passes.insert(self.function);
        }
        let (survey, on_fibers) = (&self.program.survey, self.program.on_fibers);
        self.channel_calls += usize::from(survey.leads_to(name, |_| true));
        if let Some(operation) = survey.operation(name).filter(|_| on_fibers) {
            return self.operation(callee, operation, &arguments);
        }
        if let [format, values @ ..] = &arguments[..]
            && on_fibers
            && name == "printf"
            && survey.defined(name).is_none()
        {
            return self.print(callee, format, values);
        }
        let is_built_in = on_fibers && survey.is_work_item_call(name);
        let takes_item = is_built_in || self.program.takes_item(name);
        let channels = survey.0.get(name).map(|facts| facts.channel_parameters.clone());
        let does = |writes| survey.leads_to(name, |operation| operation.writes() == Some(writes));
        let uses = channels.filter(|all| !all.is_empty()).map(|all| (all, does(false), does(true)));

        let new_name =
            if is_built_in { format!("fpgart_{name}") } else { self.program.name_of(name) };
        self.output.token(&callee.place, &new_name);
        self.output.token(&list.place, if takes_item { "(fpgart" } else { "(" });
        if takes_item && on_fibers && !is_built_in {
            let point = self.point();
            self.output.code(format_args!(", {point}"));
        }
        for (position, argument) in arguments.into_iter().enumerate() {
            self.output.text += if position > 0 || takes_item { "," } else { "" };
            let access = uses.as_ref().filter(|(all, ..)| all.contains(&position));
            let access = access.map(|&(_, reads, writes)| Access {
                reads,
                writes,
                site: self.program.site(callee),
            });
            self.terms(argument, access)?;
        }
        self.output.text += ")";
        Ok(())
    }

    fn operation(
        &mut self,
        callee: &Node,
        operation: Operation,
        arguments: &[&'a [Node]],
    ) -> Result<(), String> {
        if arguments.len() != operation.arguments {
            let (name, expected, given) = (&callee.text, operation.arguments, arguments.len());
            return Err(callee
                .place
                .error(format!("{name} takes {expected} arguments, not {given}")));
        }
        let binding = match arguments[0] {
            [name, ..]
                if name.kind == Kind::Word && arguments[0][1..].iter().all(|node| node.is("[")) =>
            {
                match (self.binding(&name.text), self.program.channels.find(&name.text, false)) {
                    (Some(channel @ Binding::Channel { .. }), _) => Some(channel),
                    (None, Some(_)) => None,
                    (found, _) => {
                        let why = if found.is_some() { "a variable here" } else { "not declared" };
                        let what = format!(
                            "{} needs a channel, but `{}` is {why}",
                            callee.text, name.text
                        );
                        return Err(name.place.error(what));
                    }
                }
            }
            _ => None,
        };
        let blocks = matches!(binding, Some(Binding::Channel { blocks: true }))
            && operation.name.ends_with("_pipe");
        let (site, writes) = (self.program.site(callee), operation.writes());
        let mut access =
            Some(Access { reads: writes == Some(false), writes: writes == Some(true), site });
        let suffix = if blocks { "_block" } else { "" };
        self.output.token(&callee.place, &format!("fpgart_{}{suffix}({site}", operation.name));
        for argument in arguments {
            self.output.text += ",(";
            self.terms(argument, access.take())?;
            self.output.text += ")";
        }
        self.output.text += ")";
        Ok(())
    }

    /// Writes a channel with its subscripts, and returns what follows them.
    fn channel(
        &mut self,
        name: &Node,
        channel: usize,
        rest: &'a [Node],
        access: Access,
    ) -> Result<&'a [Node], String> {
        let (subscripts, rest) = rest.split_at(rest.iter().take_while(|node| node.is("[")).count());
        let rank = self.program.channels.0[channel].layout.rank;
        if subscripts.len() != rank {
            let what = format!(
                "channel `{}` takes {rank} subscripts, not {}",
                name.text,
                subscripts.len()
            );
            return Err(name.place.error(what));
        }
        self.program.sites[access.site].channel = Some(channel);
        let element: Vec<_> = subscripts.iter().map(channels::literal).collect();
        for (_, writes) in
            [(access.reads, false), (access.writes, true)].into_iter().filter(|(does, _)| *does)
        {
            self.program.uses.insert((self.function, channel, writes, element.clone()));
        }
        self.output.token(&name.place, &channels::handle_start(channel));
        for (dimension, subscript) in subscripts.iter().enumerate() {
            self.output.code(format_args!(
                "+ {} * fpgart_index(fpgart, (",
                channels::stride(channel, dimension + 1)
            ));
            self.expression(&subscript.inner)?;
            self.output.code(format_args!(
                "), {}, {})",
                channels::bound(channel, dimension),
                access.site
            ));
        }
        self.output.text += "))";
        Ok(rest)
    }

    /// pocl's own `printf` shows nothing until its kernel ends, which an autorun kernel never does.
    fn print(
        &mut self,
        callee: &Node,
        format: &'a [Node],
        values: &[&'a [Node]],
    ) -> Result<(), String> {
        self.output.token(&callee.place, "({");
        let print = format!("print({}, ", values.len());
        for (call, argument) in
            values.iter().map(|value| ("print_value(", *value)).chain([(&*print, format)])
        {
            self.output.code(format_args!("fpgart_{call}("));
            self.expression(argument)?;
            self.output.text += "));";
        }
        self.output.text += "})";
        Ok(())
    }
}
