//! The values of integer expressions in the typed tree, where they can be told without a run.

use std::collections::HashMap;

use super::probes::enumerator_value;
use crate::ast::{Kind, Node};
use crate::text::Text;

/// A variable's value may name another variable, and that one a third.
const MOST_NAMES: usize = 16;

/// What holds at one place in one copy of a kernel.
#[derive(Default)]
pub(super) struct Bindings<'a> {
    /// By the id of a variable's declaration.
    pub variables: HashMap<&'a str, i64>,
    pub compute_id: Option<[i64; 3]>,
}

pub(super) struct Constants<'a> {
    text: &'a Text,
    enumerators: HashMap<&'a str, i64>,
    /// The initializers of variables that are declared constant.
    initializers: HashMap<&'a str, &'a Node>,
    /// How many expressions change each variable, or take its address.
    changes: HashMap<&'a str, usize>,
}

/// The expression that a variable starts with.
pub(super) fn initializer(variable: &Node) -> Option<&Node> {
    variable.inner.first().filter(|_| variable.kind == Kind::VarDecl && !variable.init.is_empty())
}

/// The variable that an expression changes, or takes the address of.
pub(super) fn changed(node: &Node) -> Option<&str> {
    let opcode = &*node.opcode;
    let assigns = opcode.ends_with('=') && !matches!(opcode, "==" | "!=" | "<=" | ">=");
    let changes = assigns || matches!(opcode, "++" | "--") || node.takes_address();
    Some(&node.inner.first().filter(|_| changes)?.named()?.id)
}

impl<'a> Constants<'a> {
    pub fn of(text: &'a Text, declarations: &'a [Node]) -> Self {
        let (enumerators, initializers, changes) = Default::default();
        let mut constants = Self { text, enumerators, initializers, changes };
        declarations.iter().for_each(|all| all.walk(&mut |node| constants.add(node)));
        constants
    }

    fn add(&mut self, node: &'a Node) {
        let mut next = Some(0);
        for enumerator in node.all(Kind::EnumConstantDecl) {
            let value =
                if enumerator.inner.is_empty() { next } else { enumerator_value(enumerator) };
            self.enumerators.extend(value.map(|value| (&*enumerator.id, value)));
            next = value.and_then(|value| value.checked_add(1));
        }
        let is_const = || node.type_name.desugared().contains("const");
        if let Some(value) = initializer(node).filter(|_| is_const()) {
            self.initializers.insert(&node.id, value);
        }
        if let Some(variable) = changed(node) {
            *self.changes.entry(variable).or_default() += 1;
        }
    }

    pub fn changes(&self, variable: &str) -> usize {
        self.changes.get(variable).copied().unwrap_or(0)
    }

    pub fn value(&self, node: &Node, bindings: &Bindings<'_>) -> Option<i64> {
        self.through_names(node, bindings, MOST_NAMES)
    }

    fn through_names(&self, node: &Node, bindings: &Bindings<'_>, names: usize) -> Option<i64> {
        let of = |operand| self.through_names(operand, bindings, names);
        let value = match (node.kind, &*node.opcode, &node.inner[..]) {
            (Kind::IntegerLiteral, ..) => node.literal()?.try_into().ok()?,
            (Kind::DeclRefExpr, ..) => {
                let id = &*node.named()?.id;
                match bindings.variables.get(id).or(self.enumerators.get(id)) {
                    Some(&value) => value,
                    None => self.through_names(
                        self.initializers.get(id)?,
                        bindings,
                        names.checked_sub(1)?,
                    )?,
                }
            }
            (Kind::CallExpr, _, [_, axis]) if node.callee()?.name == super::COMPUTE_ID => {
                *bindings.compute_id?.get(usize::try_from(of(axis)?).ok()?)?
            }
            (Kind::ConditionalOperator, _, [condition, yes, no]) => {
                of(if of(condition)? != 0 { yes } else { no })?
            }
            (Kind::ParenExpr | Kind::ConstantExpr, _, [inner]) | (_, "+", [inner]) => of(inner)?,
            (_, "", [inner]) => match &*node.cast_kind {
                "IntegralCast" | "LValueToRValue" | "NoOp" => of(inner)?,
                "IntegralToBoolean" => (of(inner)? != 0).into(),
                _ => return None,
            },
            (_, "", []) => {
                ["false", "true"].iter().position(|it| *it == self.text.at(&node.span))? as i64
            }
            (_, "-", [inner]) => of(inner)?.checked_neg()?,
            (_, "~", [inner]) => !of(inner)?,
            (_, "!", [inner]) => (of(inner)? == 0).into(),
            (_, opcode @ ("&&" | "||"), [left, right]) => {
                // Either side can decide it alone.
                let (sides, decisive) =
                    ([left, right].map(|it| Some(of(it)? != 0)), opcode == "||");
                match sides.contains(&Some(decisive)) {
                    true => decisive.into(),
                    false => sides[0].and(sides[1])?.into(),
                }
            }
            (_, opcode, [left, right]) => apply(opcode, of(left)?, of(right)?)?,
            _ => return None,
        };
        fits(value, node).then_some(value)
    }
}

pub(super) fn apply(opcode: &str, left: i64, right: i64) -> Option<i64> {
    let shift = || u32::try_from(right).ok().filter(|&bits| bits < 32);
    match opcode {
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "/" => left.checked_div(right),
        "%" => left.checked_rem(right),
        "<<" => left.checked_mul(1 << shift()?),
        ">>" => Some(left >> shift()?),
        "&" => Some(left & right),
        "|" => Some(left | right),
        "^" => Some(left ^ right),
        "<" => Some((left < right).into()),
        ">" => Some((left > right).into()),
        "<=" => Some((left <= right).into()),
        ">=" => Some((left >= right).into()),
        "==" => Some((left == right).into()),
        "!=" => Some((left != right).into()),
        _ => None,
    }
}

/// A value that its type would wrap counts as not known.
fn fits(value: i64, node: &Node) -> bool {
    let name = node.type_name.desugared();
    let declared = name.split_once("_BitInt(").and_then(|it| it.1.split(')').next()?.parse().ok());
    let sizes = [("char", 8), ("short", 16), ("long", 64)];
    let bits: u32 =
        declared.or(sizes.iter().find(|it| name.contains(it.0)).map(|it| it.1)).unwrap_or(32);
    let (value, half) = (i128::from(value), 1_i128 << (bits.clamp(1, 64) - 1));
    if name.contains("unsigned") { 0..2 * half } else { -half..half }.contains(&value)
}
