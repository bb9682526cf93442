//! Channel declarations.
//!
//! Channel `n` becomes the type `fpgart_element_n`. At run time a channel is the address of its
//! ring, with the type of a pointer to its element. The rings of all channels are one array.

use std::collections::HashMap;

use fpgart_dataflow::layout;

use super::ast::{Kind, Node};
use super::dialect::CHANNEL_STORAGE;
use super::survey::Survey;
use super::text::{Edits, Span};
use super::variables::bounds;

pub(super) struct Channel {
    pub layout: layout::Channel,
    pub bounds: Vec<u64>,
    pub depth: String,
    /// No less than the size of an element.
    pub element_bytes: u64,
    first_ring: u64,
    /// Intel's pipes are kernel arguments, joined by their names.
    pub is_argument: bool,
}

#[derive(Default)]
pub(super) struct Channels<'a> {
    pub all: Vec<Channel>,
    /// By the id of each declaration.
    pub numbers: HashMap<&'a str, usize>,
}

impl<'a> Channels<'a> {
    /// Finds the channels, and turns their declarations into those of types.
    pub fn of(
        survey: &Survey<'a>,
        declarations: &'a [Node],
        edits: &mut Edits,
    ) -> Result<Self, String> {
        let (text, mut channels) = (survey.text, Self::default());
        let variables: Vec<_> = declarations.iter().filter(|node| node.is_channel(text)).collect();
        for &node in &variables {
            let (start, at) = (node.span.start, node.name_span.start);
            let storage =
                text.at(&(start..at)).find(CHANNEL_STORAGE).map_or(start, |skip| start + skip);
            edits.replace(storage..storage + CHANNEL_STORAGE.len(), "typedef");
            edits.replace(node.name_span.clone(), format!("fpgart_channel_{at}"));
            // Clang completes each declaration's bounds with those of the earlier ones.
            let last = variables.iter().rfind(|other| other.name == node.name).unwrap_or(&node);
            let Some(bounds) =
                bounds(&last.type_name.qual_type).into_iter().collect::<Option<Vec<_>>>()
            else {
                let what = format!("no declaration gives the bounds of channel `{}`", node.name);
                return Err(text.error(at, what));
            };
            let element =
                format!("(*(__private fpgart_channel_{at}*)0){}", "[0]".repeat(bounds.len()));
            if let Some(number) = channels.declare(node, bounds, survey) {
                let end = text.span(text.find(text.index(start), &[";"])).end;
                edits.insert(
                    end,
                    format!(" typedef __typeof__({element}) fpgart_element_{number};"),
                );
            }
        }
        for kernel in survey.functions.iter().filter(|function| function.node.is_kernel()) {
            for pipe in kernel.node.all(Kind::ParmVarDecl).filter(|node| node.is_channel(text)) {
                if let Some(number) = channels.declare(pipe, Vec::new(), survey) {
                    let element = text.at(&(pipe.span.start..pipe.name_span.start));
                    edits.insert(
                        kernel.node.span.start,
                        format!("typedef {element} fpgart_element_{number}; "),
                    );
                }
            }
        }
        Ok(channels)
    }

    /// Returns the channel's number if it is new.
    fn declare(&mut self, node: &'a Node, bounds: Vec<u64>, survey: &Survey<'_>) -> Option<usize> {
        let (text, is_argument) = (survey.text, node.kind == Kind::ParmVarDecl);
        let is_it =
            |known: &Channel| known.layout.name == node.name && known.is_argument == is_argument;
        let known = self.all.iter().position(is_it);
        let number = known.unwrap_or(self.all.len());
        if known.is_none() {
            let bytes = survey.variables.within(&node.name_span).first().map_or(0, |it| it.bytes);
            let layout = layout::Channel {
                name: node.name.clone(),
                rank: bounds.len(),
                ..Default::default()
            };
            let rings = |last: &Channel| last.first_ring.saturating_add(last.stride(0));
            let first_ring = self.all.last().map_or(0, rings);
            let depth = "1".into();
            self.all.push(Channel {
                layout,
                bounds,
                depth,
                element_bytes: bytes,
                first_ring,
                is_argument,
            });
        }
        self.numbers.insert(&node.id, number);
        let channel = &mut self.all[number];
        let argument =
            |name| -> Option<&Span> { Some(&node.annotation(name, text)?.first()?.span) };
        if let Some(depth) = argument("depth").or(argument("xcl_reqd_pipe_depth")) {
            channel.depth = text.at(depth).into();
        }
        if let Some(port) = argument("io") {
            let parts = text.indices(port).map(|index| text.word(index).trim_matches('"'));
            channel.layout.port = Some(parts.collect());
        }
        known.is_none().then_some(number)
    }

    /// The start of a channel's value. The number of a ring among the channel's may follow,
    /// and then `))`.
    pub fn opening(&self, number: usize) -> String {
        let first = self.all[number].first_ring;
        format!("((fpgart_element_{number}*)(size_t)(FPGART_RING(fpgart->rings) + {first}")
    }
}

impl Channel {
    /// The number of rings under the first `subscripts` subscripts.
    pub fn stride(&self, subscripts: usize) -> u64 {
        self.bounds[subscripts..].iter().fold(1, |rings, &bound| rings.saturating_mul(bound))
    }
}
