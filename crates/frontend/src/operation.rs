//! The calls on channels and pipes.
//!
//! Their types depend on the channel's, and C has no such functions. A macro would hide where its
//! arguments stand. So a call is shown to clang as a `__builtin_choose_expr`, whose condition names
//! the operation, whose first branch has the result's type, and which keeps both in the tree:
//!
//! ```text
//! read_channel_intel(c)          __builtin_choose_expr(fpgart_read_channel, ((void)0, (c)), (0))
//! write_channel_nb_intel(c, x)   __builtin_choose_expr(fpgart_write_channel_nb, ((void)(c), (bool)0), ((void)0, (x)))
//! ```
//!
//! The commas make values of the operands, so that the tree shows them as read.

use super::ast::{Kind, Node};
use super::text::{Edits, Text};

const OPENING: &str = "__builtin_choose_expr(fpgart_";

#[derive(Clone, Copy)]
pub(super) struct Operation {
    /// As `fibers.cl` spells it after its prefix.
    pub name: &'static str,
    arguments: usize,
    /// `None` for the channel's element.
    result: Option<&'static str>,
}

const fn operation(name: &'static str, arguments: usize, result: &'static str) -> Operation {
    Operation { name, arguments, result: if result.is_empty() { None } else { Some(result) } }
}

const OPERATIONS: [Operation; 10] = [
    operation("read_channel", 1, ""),
    operation("read_channel_nb", 2, ""),
    operation("write_channel", 2, "void"),
    operation("write_channel_nb", 2, "bool"),
    operation("read_pipe", 2, "int"),
    operation("read_pipe_block", 2, "int"),
    operation("write_pipe", 2, "int"),
    operation("write_pipe_block", 2, "int"),
    operation("get_pipe_num_packets", 1, "uint"),
    operation("get_pipe_max_packets", 1, "uint"),
];

/// One call, with its operands in their parentheses.
pub(super) struct Call<'a> {
    pub operation: Operation,
    pub channel: &'a Node,
    pub value: Option<&'a Node>,
}

impl Operation {
    /// What declares the conditions.
    pub fn declarations() -> String {
        let names = OPERATIONS.map(|operation| format!("fpgart_{} = 1", operation.name));
        format!("enum {{ {} }};\n", names.join(", "))
    }

    /// By the name that a vendor gives it.
    pub fn called(name: &str) -> Option<Self> {
        let stem = name.strip_suffix("_intel").or(name.strip_suffix("_altera"));
        let is_it = |known: &Self| {
            known.name == stem.unwrap_or(name) && known.name.contains("channel") == stem.is_some()
        };
        OPERATIONS.into_iter().find(is_it)
    }

    /// `None` if it only asks about a pipe.
    pub fn writes(self) -> Option<bool> {
        (!self.name.starts_with("get")).then(|| self.name.starts_with("write"))
    }

    /// Respells the call whose name is the token `callee`.
    pub fn respell(self, text: &Text, callee: usize, edits: &mut Edits) -> Result<(), String> {
        let ((arguments, close), start) = (text.list(callee + 1), text.span(callee).start);
        if arguments.len() != self.arguments {
            let (name, expected, given) = (text.word(callee), self.arguments, arguments.len());
            return Err(
                text.error(start, format!("{name} takes {expected} arguments, not {given}"))
            );
        }
        let (before, after) = match self.result {
            None => ("((void)0, (", "))".into()),
            Some(result) => ("((void)(", format!("), ({result})0)")),
        };
        edits
            .replace(start..text.span(callee + 1).end, format!("{OPENING}{}, {before}", self.name));
        match self.arguments {
            1 => edits.replace(text.span(close), format!("{after}, (0))")),
            _ => {
                edits.replace(text.span(arguments[0].end), format!("{after}, ((void)0, ("));
                edits.replace(text.span(close), ")))");
            }
        }
        Ok(())
    }
}

impl<'a> Call<'a> {
    pub fn of(node: &'a Node, text: &Text) -> Option<Self> {
        let (Kind::ChooseExpr, [_, first, value]) = (node.kind, &node.inner[..]) else {
            return None;
        };
        let name = text.at(&node.span).strip_prefix(OPENING)?.split(',').next()?;
        let operation = OPERATIONS.into_iter().find(|known| known.name == name)?;
        let [left, right] = &first.bare().inner[..] else { return None };
        let channel = if operation.result.is_none() { right } else { left.inner.first()? };
        Some(Self {
            operation,
            channel,
            value: value.bare().inner.get(1).filter(|_| operation.arguments == 2),
        })
    }
}
