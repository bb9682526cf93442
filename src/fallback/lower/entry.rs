//! `fpgart_main`, through which the scheduler describes a design, finds a buffer's address, and
//! starts a kernel.

use super::channels;
use super::rewrite::Rewriter;
use super::survey::is_channel;
use super::syntax::{Function, Item};
use super::tree::{Node, Output};
use crate::bitstream::ElementType;
use crate::fallback::layout::{End, Kernel, Layout};

impl<'a> Rewriter<'a> {
    /// Ends the program, and returns what the scheduler must know about it.
    pub fn finish(&mut self, items: &[Item<'a>]) -> Result<Layout, String> {
        let functions = || {
            items.iter().filter_map(|item| {
                if let Item::Function(function) = item { Some(function) } else { None }
            })
        };
        let is_kernel = |function: &&Function<'_>| {
            function.body.is_some() && self.survey.0[&*function.name.text].is_kernel
        };
        let definitions: Vec<_> = functions().filter(is_kernel).collect();
        let (mut starts, mut numbers) = (Output::default(), Output::default());
        self.describe_channels(&mut numbers);
        let mut kernels = Vec::new();
        for (number, function) in definitions.into_iter().enumerate() {
            let name = &*function.name.text;
            let attribute = |wanted| {
                let declarations =
                    functions().filter(|other| other.name.text == function.name.text);
                declarations.filter_map(|other| other.attribute(wanted)).next()
            };
            let autorun = attribute("autorun").is_some();
            if autorun {
                three_numbers(attribute("num_compute_units"), &mut numbers);
                three_numbers(attribute("reqd_work_group_size"), &mut numbers);
            }
            starts.code(format_args!("if (fpgart->kernel_number == {number}) {{"));
            let pipes = self.start(function, autorun, number, &mut starts)?;
            starts.code("}");
            for (user, channel, writes, element) in &self.uses {
                if self.survey.0[name].reaches.contains(user) {
                    let end = End { kernel: number, writes: *writes, element: element.clone() };
                    self.channels.0[*channel].layout.ends.push(end);
                }
            }
            let is_volatile = self.survey.reaches(name, |facts| facts.is_volatile);
            kernels.push(Kernel { name: name.into(), autorun, pipes, is_volatile });
        }

        self.output.text += "\n#line 1 \"<fpgart>\"
            kernel void fpgart_main(ulong fpgart_address, global char* fpgart_located) {
            if (fpgart_located) { *FPGART_AT(size_t, fpgart_address) = (size_t)fpgart_located; return; }
            fpgart_item* fpgart = FPGART_AT(fpgart_item, fpgart_address);
            if (fpgart->kernel_number == (ulong)-1) {
            ulong* fpgart_number = FPGART_AT(ulong, fpgart->args);
            *fpgart_number++ = fpgart_here();";
        self.output.append(numbers);
        self.output.code("}");
        self.output.append(starts);
        self.output.code("}\n");

        let channels = self.channels.0.drain(..).map(|mut channel| {
            let has_end = |writes| channel.layout.ends.iter().any(|end| end.writes == writes);
            // A pipe argument with one end in the design has its other in the host.
            if channel.is_argument && has_end(true) != has_end(false) {
                channel.layout.port.get_or_insert(channel.layout.name.clone());
            }
            channel.layout
        });
        let sites = std::mem::take(&mut self.sites);
        Ok(Layout { channels: channels.collect(), kernels, sites, locals: self.locals.len() })
    }

    fn describe_channels(&self, numbers: &mut Output) {
        for (number, channel) in self.channels.0.iter().enumerate() {
            numbers.code(format_args!("*fpgart_number++ = sizeof(fpgart_element_{number});"));
            let probe = match channel.layout.port.is_some() || channel.is_argument {
                true => ElementType::probe(&format!("fpgart_element_{number}")),
                false => "0".into(),
            };
            numbers.code(format_args!("*fpgart_number++ = {probe};"));
            one_number(channel.depth.map(|depth| &depth.inner[..]), numbers);
            for dimension in 0..channel.layout.rank {
                numbers.code(format_args!(
                    "*fpgart_number++ = {};",
                    channels::bound(number, dimension)
                ));
            }
        }
    }

    /// Fetches a kernel's arguments and calls it. Returns its pipe arguments, with their channels.
    fn start(
        &mut self,
        kernel: &Function<'a>,
        autorun: bool,
        number: usize,
        output: &mut Output,
    ) -> Result<Vec<(u32, usize)>, String> {
        let (mut arguments, mut pipes) = (String::from("fpgart, 1UL << 63"), Vec::new());
        for (position, nodes) in kernel.parameters.iter().enumerate() {
            let declaration = self.declaration(nodes)?;
            let declarator = declaration.declarators[0];
            let name = declarator
                .name()
                .ok_or_else(|| nodes[0].place.error("an argument needs a name"))?;
            if let Some(channel) =
                self.channels.find(&name.text, true).filter(|_| is_channel(nodes, &self.types))
            {
                let writes = declaration.says(&["write_only", "__write_only"]);
                self.channels.0[channel].layout.ends.push(End {
                    kernel: number,
                    writes,
                    element: Vec::new(),
                });
                arguments += &format!(", {}))", channels::handle_start(channel));
                pipes.push((position as u32, channel));
                continue;
            }
            // An array is a pointer as an argument, but not as a variable.
            let outermost = declarator
                .bounds()
                .next()
                .filter(|_| !declarator.0.iter().any(|node| node.is("(")));
            let variable = format!("fpgart_argument_{position}");
            let spelling =
                if outermost.is_some() { format!("(*{variable})") } else { variable.clone() };
            for node in nodes
                .iter()
                .filter(|node| !outermost.is_some_and(|bound| std::ptr::eq(bound, *node)))
            {
                output.node(&renamed(node, name, &spelling));
            }
            output.code(format_args!(
                "= *FPGART_AT(__typeof__({variable}), FPGART_AT(ulong, fpgart->args)[{position}]);"
            ));
            arguments += &format!(", {variable}");
        }
        let call = format!("{}({arguments});", self.name_of(&kernel.name.text));
        match autorun {
            true => output.code(format_args!(
                "do {{ {call} fpgart_tick(fpgart); }} while (!fpgart->has_peers);"
            )),
            false => output.code(call),
        }
        Ok(pipes)
    }
}

fn renamed(node: &Node, name: &Node, spelling: &str) -> Node {
    match std::ptr::eq(node, name) {
        true => node.respelt(spelling),
        false => Node {
            inner: node.inner.iter().map(|inner| renamed(inner, name, spelling)).collect(),
            ..node.clone()
        },
    }
}

/// A number that is not given is 1.
fn one_number(expression: Option<&[Node]>, numbers: &mut Output) {
    numbers.code("*fpgart_number++ = (long)(");
    match expression.filter(|nodes| !nodes.is_empty()) {
        Some(nodes) => numbers.nodes(nodes),
        None => numbers.code("1"),
    }
    numbers.code(");");
}

fn three_numbers(attribute: Option<&Node>, numbers: &mut Output) {
    let given = attribute.map(Node::parts).unwrap_or_default();
    (0..3).for_each(|dimension| one_number(given.get(dimension).copied(), numbers));
}
