//! What an expression reads and writes, and which argument each pointer comes from.

use std::collections::HashMap;

use fpgart_bitstream::ElementType;

use crate::ast::{Kind, Node};
use crate::dialect::is_in;
use crate::operation::Call;
use crate::survey::{Function, Survey};
use crate::text::Text;
use crate::variables::{Space, bounds};

/// The functions that give a second result through their last argument.
const WITH_SECOND_RESULT: &str = "fract frexp lgamma_r modf remquo sincos";

#[derive(Clone, Copy)]
pub(super) enum Root<'a> {
    Variable(&'a Node),
    /// As in `*pointer`, `pointer->member` and `pointer[index]`.
    Pointer {
        pointer: &'a Node,
        index: Option<&'a Node>,
    },
    /// A literal, or the result of a call.
    Temporary(&'a Node),
}

/// An expression that is read or written, taken apart.
pub(super) struct Place<'a> {
    /// All of it but the lanes of a vector, which have no address.
    pub object: &'a Node,
    pub root: Root<'a>,
    /// The indices into arrays, each with its array's bound and name.
    pub subscripts: Vec<(&'a Node, u64, &'a str)>,
    /// The indices into vectors.
    pub lane_indices: Vec<&'a Node>,
    /// For a vector, its number of lanes and a bit for each that is named. That is `None` for all,
    /// and 0 where an index picks one.
    pub lanes: Option<(u32, Option<u16>)>,
    has_member: bool,
    /// Whether `object` is the pointer of `pointer->lanes`.
    is_arrow: bool,
    pub space: Space,
}

/// The two operands of a subscript, which C takes in either order.
fn base_and_index(node: &Node) -> Option<(&Node, &Node)> {
    let (Kind::ArraySubscriptExpr, [first, second]) = (node.kind, &node.inner[..]) else {
        return None;
    };
    Some(if second.type_name.is_pointer() { (second, first) } else { (first, second) })
}

/// The lanes that a name such as `xy`, `s0f` or `odd` picks from some.
fn pick(lanes: &[u32], name: &str) -> Vec<u32> {
    let half = lanes.len().div_ceil(2);
    let positions: Vec<usize> = match name {
        "lo" => (0..half).collect(),
        "hi" => (half..2 * half).collect(),
        "even" | "odd" => (0..half).map(|at| 2 * at + usize::from(name == "odd")).collect(),
        _ => match name.strip_prefix(['s', 'S']) {
            Some(digits) => {
                digits.chars().filter_map(|it| Some(it.to_digit(16)? as usize)).collect()
            }
            None => name.chars().filter_map(|it| "xyzw".find(it).or("rgba".find(it))).collect(),
        },
    };
    positions.into_iter().filter_map(|at| lanes.get(at).copied()).collect()
}

impl<'a> Place<'a> {
    pub fn of(whole: &'a Node, survey: &Survey<'_>) -> Self {
        let (mut object, mut names, mut lane_indices) = (whole.unwrapped(), Vec::new(), Vec::new());
        let mut is_arrow = false;
        loop {
            object = match (object.kind, base_and_index(object), object.inner.first()) {
                (Kind::ExtVectorElementExpr, _, Some(vector)) if !is_arrow => {
                    names.push(survey.text.word(survey.text.index(object.span.end) - 1));
                    is_arrow = vector.type_name.is_pointer();
                    vector.unwrapped()
                }
                (_, Some((vector, index)), _) if !is_arrow && !vector.type_name.is_pointer() => {
                    lane_indices.push(index);
                    vector.unwrapped()
                }
                _ => break,
            };
        }
        let type_name = if is_arrow { pointee(object) } else { object.type_name.desugared() };
        let lane_count = match is_arrow {
            true => type_name.split(' ').find_map(ElementType::parse).map(|it| it.lanes.into()),
            false => object.type_name.lanes(),
        };
        let all = Vec::from_iter(0..lane_count.unwrap_or(0));
        let picked = names.iter().rev().fold(all, |lanes, name| pick(&lanes, name));
        // A typedef may hide the number of lanes, which leaves it as open which are meant.
        let lanes = match lane_indices.is_empty() && !(is_arrow && lane_count.is_none()) {
            true => {
                (!names.is_empty()).then(|| picked.iter().fold(0, |bits, lane| bits | 1 << lane))
            }
            false => Some(0),
        };

        let (mut part, mut subscripts, mut has_member) = (object, Vec::new(), false);
        let root = loop {
            let array = base_and_index(part).map(|(base, index)| (base.unwrapped(), index));
            part = match (part.kind, array, part.inner.first()) {
                _ if is_arrow => break Root::Pointer { pointer: part, index: None },
                (Kind::DeclRefExpr, ..) => break Root::Variable(part),
                (Kind::MemberExpr, _, Some(base)) if !part.is_arrow => {
                    has_member = true;
                    base.unwrapped()
                }
                (Kind::MemberExpr, _, Some(pointer)) => {
                    has_member = true;
                    break Root::Pointer { pointer, index: None };
                }
                (Kind::UnaryOperator, _, Some(pointer)) if part.opcode == "*" => {
                    break Root::Pointer { pointer, index: None };
                }
                (_, Some((pointer, index)), _) => {
                    let array = pointer
                        .inner
                        .first()
                        .filter(|_| pointer.cast_kind == "ArrayToPointerDecay");
                    let bound = array.and_then(|it| *bounds(it.type_name.desugared()).first()?);
                    let Some((array, bound)) = array.zip(bound) else {
                        break Root::Pointer { pointer, index: Some(index) };
                    };
                    subscripts.push((index, bound, last_name(array)));
                    array.unwrapped()
                }
                _ => break Root::Temporary(part),
            };
        };
        // A local variable that `lax.rs` has moved is spelt `(*name)`, and is still one variable.
        let root = match root {
            Root::Pointer { pointer, index: None }
                if !part.is_arrow && survey.is_moved_local(pointer) =>
            {
                Root::Variable(part)
            }
            root => root,
        };
        let space = survey.variables.space_of(type_name);
        Self {
            object,
            root,
            subscripts,
            lane_indices,
            lanes: lane_count.or(is_arrow.then_some(1)).map(|count| (count, lanes)),
            has_member,
            is_arrow,
            space,
        }
    }

    /// What goes before `object` to have a macro check its address. Four brackets go after it.
    pub fn before(&self, opening: &str, packs: bool) -> String {
        let unaligned = if self.has_member && packs { "FPGART_UNALIGNED" } else { "" };
        if self.is_arrow { format!("(({opening}(") } else { format!("(*{unaligned}({opening}&(") }
    }

    /// The variable that a message names.
    pub fn name(&self) -> &'a str {
        let (Root::Variable(node) | Root::Pointer { pointer: node, .. } | Root::Temporary(node)) =
            self.root;
        first_name(node)
    }
}

/// The first variable that an expression names.
pub(super) fn first_name(node: &Node) -> &str {
    let mut name = None;
    node.walk(&mut |part| name = name.or(part.referenced_decl.as_ref().map(|it| &*it.name)));
    name.unwrap_or_default()
}

/// The variable or the member that has an array.
fn last_name(array: &Node) -> &str {
    match (array.bare().kind, base_and_index(array.bare())) {
        (Kind::MemberExpr, _) => &array.bare().name,
        (_, Some((outer, _))) => last_name(outer),
        _ => first_name(array),
    }
}

/// The name of the type that a pointer leads to.
pub(crate) fn pointee(pointer: &Node) -> &str {
    let name = pointer.type_name.desugared();
    name.rsplit_once('*').map_or(name, |(element, _)| element.trim_end_matches(['(', ' ']))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Action {
    #[default]
    Read,
    Write,
    /// As `+=` does.
    Update,
}

/// What a node reads or writes by itself.
pub(super) fn accessed(node: &Node) -> Option<(&Node, Action)> {
    match node.target() {
        Some(target) => {
            Some((target, if node.opcode == "=" { Action::Write } else { Action::Update }))
        }
        None => node
            .inner
            .first()
            .filter(|_| node.cast_kind == "LValueToRValue")
            .map(|it| (it, Action::Read)),
    }
}

/// The divisor of a division of integers.
pub(super) fn divisor(node: &Node) -> Option<&Node> {
    let divisor = node.inner.get(1).filter(|_| is_in("/ % /= %=", &node.opcode))?;
    let is_float = |word: &str| is_in("float double half _Float16", word);
    (!divisor.type_name.desugared().split(' ').any(is_float)).then_some(divisor)
}

/// A pointer through which a built-in function reads or writes.
pub(super) struct Passed<'a> {
    pub pointer: &'a Node,
    pub action: Action,
    /// The number of elements.
    pub count: u32,
    /// For `vload` and `vstore`: the offset, and the number of elements that it counts in.
    pub offset: Option<(&'a Node, u32)>,
}

impl<'a> Passed<'a> {
    pub fn by(call: &'a Node, survey: &Survey<'_>) -> Option<Self> {
        let one = |pointer, action| Self { pointer, action, count: 1, offset: None };
        if let Some(Call { operation, value: Some(value), .. }) = Call::of(call, survey.text) {
            let action = if operation.writes()? { Action::Read } else { Action::Write };
            return (!operation.name.starts_with("write_channel")).then(|| one(value, action));
        }
        let (name, arguments) = (survey.built_in(call)?, call.inner.get(1..)?);
        let vector = [("vload", Action::Read), ("vstore", Action::Write)]
            .into_iter()
            .find(|it| name.starts_with(it.0));
        match (vector, arguments) {
            (Some((_, action)), [.., offset, pointer]) => {
                let count = name.replace(|c: char| !c.is_ascii_digit(), "").parse().unwrap_or(1);
                let stride = if count == 3 && name.contains("a_half") { 4 } else { count };
                Some(Self { pointer, action, count, offset: Some((offset, stride)) })
            }
            (_, [pointer, ..]) if name.starts_with("atom") && pointer.type_name.is_pointer() => {
                Some(one(pointer, Action::Update))
            }
            (_, [.., pointer]) if is_in(WITH_SECOND_RESULT, name) => {
                Some(one(pointer, Action::Write))
            }
            _ => None,
        }
    }
}

/// Whether it copies between global and local memory for a whole group.
pub(super) fn is_group_copy(call: &Node, survey: &Survey<'_>) -> bool {
    survey.built_in(call).is_some_and(|name| name.starts_with("async_work_group"))
}

/// For each pointer variable, the one parameter that all its values come from, if there is one.
pub(super) struct Origins<'a>(HashMap<&'a str, Option<usize>>);

impl<'a> Origins<'a> {
    pub fn of(function: &Function<'a>, survey: &Survey<'_>) -> Self {
        let parameters = function.node.all(Kind::ParmVarDecl).enumerate();
        let mut origins = Self(parameters.map(|(index, it)| (&*it.id, Some(index))).collect());
        // A variable, and what it is set to. With nothing, it can be set through its address.
        let mut assignments: Vec<(&str, Option<&Node>)> = Vec::new();
        function.body.walk(&mut |node| {
            let (variable, value) = match (node.kind, &*node.opcode, &node.inner[..]) {
                (Kind::VarDecl, _, [value, ..]) if !node.init.is_empty() => {
                    (Some(node), Some(value))
                }
                (Kind::BinaryOperator, "=", [left, value]) => (left.named(), Some(value)),
                (Kind::UnaryOperator, "&", [operand]) => (operand.named(), None),
                _ => return,
            };
            assignments
                .extend(variable.filter(|it| it.type_name.is_pointer()).map(|it| (&*it.id, value)));
        });
        // A variable only ever goes from no origin to one, and from one to several.
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &(variable, value) in &assignments {
                let Some(new) = value.map_or(Some(None), |it| origins.so_far(it, survey)) else {
                    continue;
                };
                let merged = new.filter(|_| origins.0.get(variable).is_none_or(|old| *old == new));
                has_changed |= origins.0.insert(variable, merged) != Some(merged);
            }
        }
        origins
    }

    pub fn of_pointer(&self, pointer: &Node, survey: &Survey<'_>) -> Option<usize> {
        self.so_far(pointer, survey).flatten()
    }

    /// `None` for a variable that has not been seen to be set.
    fn so_far(&self, node: &Node, survey: &Survey<'_>) -> Option<Option<usize>> {
        if let Some(operand) = node.inner.first().filter(|_| node.takes_address()) {
            let Root::Pointer { pointer, .. } = Place::of(operand, survey).root else {
                return Some(None);
            };
            return self.so_far(pointer, survey);
        }
        match (node.kind, pointer_operand(node)) {
            (Kind::DeclRefExpr, _) => self.0.get(&*node.named()?.id).copied(),
            (_, Some(operand)) => self.so_far(operand, survey),
            _ => Some(None),
        }
    }
}

/// The pointer that a cast or a sum starts from.
pub(super) fn pointer_operand(node: &Node) -> Option<&Node> {
    let is_cast =
        matches!(node.kind, Kind::ParenExpr | Kind::ImplicitCastExpr | Kind::CStyleCastExpr);
    let leads_on = is_cast || is_in("+ - ++ -- += -=", &node.opcode);
    node.inner.iter().find(|operand| leads_on && operand.type_name.is_pointer())
}

/// Whether the source packs a struct, whose members may then be less aligned than their types.
pub(super) fn packs_structs(text: &Text) -> bool {
    text.all.contains("pack")
}
