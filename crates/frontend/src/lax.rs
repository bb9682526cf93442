//! Variables and calls that the vendors' compilers take and clang refuses.
//!
//! Clang leaves each in its tree, marked as invalid, and drops the expressions that use such a
//! variable. So the text is repaired and parsed again.

use std::collections::BTreeSet;

use super::ast::{Kind, Node};
use super::dialect::is_in;
use super::text::{Edits, Span, Text};
use super::variables::{Space, Variable, Variables};

/// The built-ins that also take integers, for which no type of real number is the evident one.
const FOR_INTEGERS: &str = "abs abs_diff add_sat all any bitselect clamp clz hadd mad24 mad_hi \
    mad_sat max min mul24 mul_hi nan popcount rhadd rotate select sub_sat upsample";
const NUMBERS: &str = "bool char short int long signed unsigned half float double";

/// No edit means that the errors are the user's. `locals` counts the variables that have moved.
pub(super) fn repairs(text: &Text, declarations: &[Node], locals: &mut usize) -> Edits {
    let (variables, mut edits) = (Variables::of(declarations), Edits::default());
    let lacks_space = |node: &&Node| {
        let variable = variables.within(&node.name_span).first().filter(|_| node.is_invalid);
        node.kind == Kind::VarDecl
            && variable.is_some_and(|it| it.is_const && it.space == Space::Private)
    };
    let mut starts: Vec<_> =
        declarations.iter().filter(lacks_space).map(|it| it.span.start).collect();
    starts.dedup();
    for start in starts {
        let specifiers = text.index(start)..text.find(text.index(start), &["=", ";"]);
        if !specifiers.into_iter().any(|index| ["*", "__constant"].contains(&text.word(index))) {
            edits.insert(start, "__constant ");
        }
    }
    // Other declarations may be invalid only because they use those.
    if !edits.is_empty() {
        return edits;
    }

    let refused = variables.within(&(0..usize::MAX)).iter().filter(|it| it.node.is_invalid);
    let mut repaired = None;
    for (variable, statement) in refused.filter_map(|it| Some((it, it.statement?))) {
        let is_static = variable.node.storage_class == "static";
        if variable.space == Space::Local {
            move_local(variable, &variables, text, ("fpgart_local(", locals), &mut edits);
        } else if repaired.replace(&statement.id) == Some(&statement.id) {
            continue;
        } else if variable.space == Space::Constant && !is_static {
            edits.insert(statement.span.start, "static ");
        } else if variable.space == Space::Private && is_static && variable.is_const {
            static_constants(statement, &variables, text, &mut edits);
        }
    }
    if edits.is_empty() {
        promote_arguments(declarations, &mut edits);
    }
    edits
}

/// Altera's math functions are built as C's `tgmath.h` is. So they take integers, as in
/// `pow(2, n)`, or a `float` beside a `double`, and C computes such a call in `double`.
fn promote_arguments(declarations: &[Node], edits: &mut Edits) {
    let is_number = |node: &Node| {
        let qualifiers = "const volatile __private __local __global __constant";
        let mut words = node.type_name.desugared().split(' ');
        words.all(|word| is_in(NUMBERS, word) || is_in(qualifiers, word))
    };
    let is_own = |name: &str| declarations.iter().any(|declared| declared.name == name);
    let mut promote = |node: &Node| {
        if let (Kind::RecoveryExpr, [callee, arguments @ ..]) = (node.kind, &node.inner[..])
            && callee.kind == Kind::UnresolvedLookupExpr
            && !is_in(FOR_INTEGERS, &callee.name)
            && !callee.name.starts_with("convert_")
            && !is_own(&callee.name)
            && arguments.iter().all(is_number)
        {
            for argument in arguments.iter().filter(|it| it.type_name.desugared() != "double") {
                edits.insert(argument.span.start, "(double)(");
                edits.insert(argument.span.end, ")");
            }
        }
    };
    declarations.iter().for_each(|declaration| declaration.walk(&mut promote));
}

/// Turns a variable in local memory into a pointer to storage that a call gives. `opening` starts
/// that call, and the variable's number and size end it.
fn move_local(
    variable: &Variable<'_>,
    variables: &Variables<'_>,
    text: &Text,
    (opening, locals): (&str, &mut usize),
    edits: &mut Edits,
) {
    let name = &variable.node.name;
    for mention in variables.mentions(variable, text) {
        edits.replace(mention, format!("(*{name})"));
    }
    let storage = format!(" = (__local void*){opening}{locals}, sizeof *{name})");
    edits.insert(variable.declarator_end(text), storage);
    *locals += 1;
    if let Some(statement) = variable.statement {
        drop_static(statement, text, edits);
    }
}

/// A copy of a kernel is a plain function, so its local and constant variables must move as well.
/// Returns whether one has become `static`.
pub(super) fn move_storage(
    body: &Node,
    variables: &Variables<'_>,
    text: &Text,
    (opening, locals): (&str, &mut usize),
    edits: &mut Edits,
) -> bool {
    let mut statics = BTreeSet::new();
    for variable in variables.within(&body.span) {
        if variable.space == Space::Local {
            move_local(variable, variables, text, (opening, locals), edits);
        } else if variable.space == Space::Constant && variable.node.storage_class.is_empty() {
            statics.extend(variable.statement.map(|statement| statement.span.start));
        }
    }
    statics.iter().for_each(|&start| edits.insert(start, "static "));
    !statics.is_empty()
}

fn drop_static(statement: &Node, text: &Text, edits: &mut Edits) {
    let keyword = text.find(text.index(statement.span.start), &["static", ";"]);
    if text.word(keyword) == "static" {
        edits.replace(text.span(keyword), "");
    }
}

/// A `static const` in a function must outlive the call, which in OpenCL only constant memory
/// does, and yet ordinary pointers must be able to point to it. So the statement is made twice:
/// in private memory for the types, and in constant memory for the storage. A number whose address
/// is never taken needs only the first, and so can still be an array's bound.
fn static_constants(statement: &Node, variables: &Variables<'_>, text: &Text, edits: &mut Edits) {
    let (mut stored, mut is_needed) = (Edits::default(), false);
    drop_static(statement, text, edits);
    for variable in variables.within(&statement.span) {
        let (at, mentions) = (variable.scope.start, variables.mentions(variable, text));
        stored.replace(variable.node.name_span.clone(), format!("fpgart_static_{at}"));
        let is_addressed = |mention: &Span| {
            let index = text.index(mention.start);
            let is_unary = is_in("return = ( , ? : {", text.word(index - 2))
                || [text.word(index - 3), text.word(index - 2)] == ["*", ")"];
            (text.word(index - 1) == "&" && is_unary) || is_in("[ .", text.word(index + 1))
        };
        if variable.node.type_name.desugared().ends_with(']') || mentions.iter().any(is_addressed) {
            is_needed = true;
            let name = &variable.node.name;
            for mention in mentions.into_iter().filter(|it| it.start >= statement.span.end) {
                edits.replace(
                    mention,
                    format!("(*(__typeof__({name})*)(size_t)&fpgart_static_{at})"),
                );
            }
        }
    }
    if is_needed {
        let copy = text.edited(&statement.span, &stored);
        edits.insert(statement.span.end, format!(" __constant {copy}"));
    }
}
