//! Loops, and the points at which the work-items of a group wait for each other.
//!
//! Each such point has a number that rises through its function, and the items at the earliest
//! point go on first. A loop's own point counts as lying at its end, after all that is inside it.

use std::collections::HashMap;

use super::body::Body;
use super::survey::{has_no_condition, reads_memory};
use super::tree::{Kind, Node, any, walk};
use crate::bitstream::MAX_NESTING;

/// The most points that `FPGART_POINT` tells apart in one function.
const MOST_POINTS: usize = 2047;
/// The most that a loop, a jump, a branch or a call adds.
const POINTS_PER_WORD: usize = 3;

impl<'a> Body<'_, 'a> {
    /// The next point, as an expression.
    pub fn point(&mut self) -> String {
        self.points += 1;
        format!("FPGART_POINT({})", self.points.min(MOST_POINTS))
    }

    pub fn pass(&mut self) -> String {
        self.passes += 1;
        self.program.has_passes.insert(self.function);
        format!("fpgart_pass(fpgart, {})", self.point())
    }

    fn most_points_in(&self, nodes: &[Node]) -> usize {
        let mut words = 0;
        walk(nodes, &mut |node, _| {
            let is_call = node.word().is_some_and(|word| self.program.takes_item(word));
            words += usize::from(is_call || node.is_any(&["for", "while", "goto", "if", "switch"]));
        });
        POINTS_PER_WORD * words
    }

    fn uses_channels(&self, nodes: &[Node]) -> bool {
        let survey = &self.program.survey;
        any(nodes, &|node| node.word().is_some_and(|word| survey.leads_to(word, |_| true)))
    }

    /// A loop that uses a channel makes each pass for every work-item before the next pass, unless
    /// it is unrolled in full. A loop that may never end lets other kernels run.
    pub fn repeat(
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
        // Unrolling in full, or with channels, would only make the build slow. A name here is no
        // macro any more.
        if !self.program.on_fibers
            && !is_gone
            && count.is_some_and(|count| !any(count, &|node| node.word().is_some()))
        {
            self.output.nodes(pragma);
        }
        let whole = &nodes[..statement_length(nodes, self.depth)];
        let is_scheduled = self.program.on_fibers && !runs_once(whole);
        let is_shared = is_scheduled && !is_gone && self.uses_channels(whole);
        let is_open = !nodes[0].is("for")
            || has_no_condition(&nodes[1])
            || (self.program.survey.0[self.function].is_volatile && reads_memory(&nodes[1]));
        let (mut prefix, mut last_point) = (String::new(), 0);
        if is_shared {
            let entry = if nodes[0].is("do") { self.pass() } else { String::new() };
            self.output.code(format_args!("{{ {entry};"));
            let first_point = self.points;
            self.points += self.most_points_in(whole).saturating_sub(POINTS_PER_WORD);
            prefix = self.pass() + ", ";
            last_point = std::mem::replace(&mut self.points, first_point);
        }
        prefix.extend((is_open && is_scheduled).then_some("fpgart_tick(fpgart), "));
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
            self.points = last_point;
            let exit = self.pass();
            self.output.code(format_args!("{exit}; }}"));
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

/// `do … while (0)` is how a macro makes one statement of several.
fn runs_once(statement: &[Node]) -> bool {
    fn is_false(nodes: &[Node]) -> bool {
        matches!(nodes, [only] if only.is_any(&["0", "false"]) || (only.is("(") && is_false(&only.inner)))
    }
    matches!(statement, [word, .., condition, _] if word.is("do") && is_false(&condition.inner))
}
