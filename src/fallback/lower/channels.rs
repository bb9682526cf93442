//! Channel declarations, and expressions that name a channel.
//!
//! Every size is left to the compiler: channel `n` becomes the types `fpgart_element_n` and
//! `fpgart_shape_n`, and `fpgart_first_n`, the number of its first ring.

use super::dialect::is_read_later;
use super::syntax::{CHANNEL, Declaration, Declarator};
use super::tree::{Node, Output};
use crate::fallback::layout;

const NOT_OF_THE_ELEMENT: &[&str] =
    &["extern", "static", "const", "read_only", "write_only", "__read_only", "__write_only"];

pub(super) struct Channel<'a> {
    pub layout: layout::Channel,
    pub depth: Option<&'a Node>,
    /// Intel's pipes are kernel arguments, joined by their names.
    pub is_argument: bool,
}

#[derive(Default)]
pub(super) struct Channels<'a>(pub Vec<Channel<'a>>);

/// The element's type, out of the specifiers of a channel or a pipe.
pub(super) fn element_type(specifiers: &[Node]) -> impl Iterator<Item = &Node> {
    let is_of_element = |node: &&Node| {
        !node.is_any(CHANNEL) && !node.is_any(NOT_OF_THE_ELEMENT) && !is_read_later(node)
    };
    specifiers.iter().filter(is_of_element)
}

impl<'a> Channels<'a> {
    pub fn find(&self, name: &str, is_argument: bool) -> Option<usize> {
        let is_it =
            |known: &Channel<'_>| known.layout.name == name && known.is_argument == is_argument;
        self.0.iter().position(is_it)
    }

    pub fn declare(
        &mut self,
        declaration: &Declaration<'a>,
        is_argument: bool,
        output: &mut Output,
    ) -> Result<(), String> {
        let first = self.0.len();
        for &declarator in &declaration.declarators {
            let Some(name) = declarator.name() else {
                return Err(declaration.specifiers[0].place.error("a channel needs a name"));
            };
            let number = self.find(&name.text, is_argument).unwrap_or(self.0.len());
            if number == self.0.len() {
                // A struct that is defined here must be defined once.
                output.token(&declaration.specifiers[0].place, "typedef");
                match number == first {
                    true => output.nodes(element_type(declaration.specifiers)),
                    false => output.code(format_args!("fpgart_element_{first}")),
                }
                self.add(name, declarator, is_argument, output);
            }
            let channel = &mut self.0[number];
            for attribute in declaration.specifiers.iter().chain(declarator.0) {
                if attribute.is_attribute("depth") || attribute.is_attribute("xcl_reqd_pipe_depth")
                {
                    channel.depth = Some(attribute);
                } else if attribute.is_attribute("io") {
                    let parts = attribute.inner.iter().map(|part| part.text.trim_matches('"'));
                    channel.layout.port = Some(parts.collect());
                }
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        name: &Node,
        declarator: Declarator<'_>,
        is_argument: bool,
        output: &mut Output,
    ) {
        let number = self.0.len();
        output.code(format_args!("fpgart_element_{number}; typedef char fpgart_shape_{number}"));
        output.nodes(declarator.bounds());
        let first = match number.checked_sub(1) {
            Some(last) => format!("fpgart_first_{last} + sizeof(fpgart_shape_{last})"),
            None => "0".into(),
        };
        output.code(format_args!("; enum {{ fpgart_first_{number} = {first} }};"));
        let layout = layout::Channel {
            name: name.text.to_string(),
            rank: declarator.bounds().count(),
            ..layout::Channel::default()
        };
        self.0.push(Channel { layout, depth: None, is_argument });
    }
}

/// The number of rings under a channel's first `subscripts` subscripts.
pub(super) fn stride(channel: usize, subscripts: usize) -> String {
    format!("sizeof((*(fpgart_shape_{channel}*)0){})", "[0]".repeat(subscripts))
}

/// The bound of one dimension.
pub(super) fn bound(channel: usize, dimension: usize) -> String {
    format!("{} / {}", stride(channel, dimension), stride(channel, dimension + 1))
}

/// The start of a channel's value. Its ring's number among the channel's and `))` follow.
pub(super) fn handle_start(channel: usize) -> String {
    format!(
        "((fpgart_element_{channel}*)(size_t)(FPGART_RING(fpgart->rings) + fpgart_first_{channel}"
    )
}

/// The value of a subscript that is just a number.
pub(super) fn literal(subscript: &Node) -> Option<u64> {
    match &subscript.inner[..] {
        [only] if only.is("(") => literal(only),
        [only] if only.is("0") || !only.text.starts_with('0') => only.text.parse().ok(),
        _ => None,
    }
}
