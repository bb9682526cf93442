//! Clang's typed tree, read from its JSON dump.

use std::ffi::OsString;

use fpgart_bitstream::ArgKind;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::clang;
use super::text::{Span, Text};

/// The dump takes about a thousand bytes for each token.
const MOST_DUMP_BYTES: usize = 2000 << 20;
/// Each pass recurses once for each level of the tree, and the dump grows with the square of it.
/// So the limit on the dump also keeps the tree shallow enough for this stack.
pub(super) const STACK_BYTES: usize = 128 << 20;

/// Clang's own names, for the nodes that matter here.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
pub(crate) enum Kind {
    AlignedAttr,
    AnnotateAttr,
    ArraySubscriptExpr,
    AttributedStmt,
    BinaryConditionalOperator,
    BinaryOperator,
    BreakStmt,
    CStyleCastExpr,
    CallExpr,
    CaseStmt,
    ChooseExpr,
    CompoundAssignOperator,
    CompoundLiteralExpr,
    CompoundStmt,
    ConditionalOperator,
    ConstantExpr,
    ContinueStmt,
    DeclRefExpr,
    DeclStmt,
    DefaultStmt,
    DoStmt,
    EnumConstantDecl,
    EnumDecl,
    ExtVectorElementExpr,
    FieldDecl,
    ForStmt,
    FunctionDecl,
    GCCAsmStmt,
    GotoStmt,
    IfStmt,
    ImplicitCastExpr,
    InitListExpr,
    IntegerLiteral,
    LabelStmt,
    MemberExpr,
    OpaqueValueExpr,
    OpenCLKernelAttr,
    ParenExpr,
    ParmVarDecl,
    PredefinedExpr,
    RecordDecl,
    RecoveryExpr,
    ReturnStmt,
    StmtExpr,
    SwitchStmt,
    TypedefDecl,
    UnaryExprOrTypeTraitExpr,
    UnaryOperator,
    UnresolvedLookupExpr,
    VarDecl,
    WhileStmt,
    /// Also a part that a `for` leaves out.
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Node {
    pub id: String,
    pub kind: Kind,
    #[serde(rename = "range", deserialize_with = "span_of_range")]
    pub span: Span,
    /// Where a declaration's name stands.
    #[serde(rename = "loc", deserialize_with = "span_of_token")]
    pub name_span: Span,
    pub name: String,
    /// Tells overloads apart, and is the same in all declarations of one function.
    pub mangled_name: String,
    #[serde(rename = "type")]
    pub type_name: Type,
    pub storage_class: String,
    /// The style of a variable's initializer, if it has one.
    pub init: String,
    pub cast_kind: String,
    pub opcode: String,
    /// A literal's, or that of a constant expression.
    pub value: serde_json::Value,
    pub is_invalid: bool,
    pub is_arrow: bool,
    is_implicit: bool,
    pub referenced_decl: Option<Box<Node>>,
    /// The label that a `goto` names, or that a statement has.
    #[serde(rename = "declId", alias = "targetLabelDeclId")]
    pub label: String,
    /// The dump puts an initializer's elements under the other name when some are left out.
    #[serde(alias = "array_filler")]
    pub inner: Vec<Node>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Type {
    pub qual_type: String,
    desugared_qual_type: Option<String>,
}

impl Type {
    pub fn is_image_or_sampler(&self) -> bool {
        self.desugared().split(' ').any(ArgKind::is_object_type)
    }

    /// An array of pointers is none, and a pointer to an array is one.
    pub fn is_pointer(&self) -> bool {
        let after_star = self.desugared().rsplit_once('*').map(|(_, own)| own);
        after_star.is_some_and(|own| !own.split(')').next().unwrap_or_default().contains('['))
    }

    /// The number of lanes, if it is a vector.
    pub fn lanes(&self) -> Option<u32> {
        let (_, rest) = self.desugared().split_once("ext_vector_type(")?;
        rest.split(')').next()?.parse().ok().filter(|_| !self.desugared().contains(['*', '[']))
    }

    /// Without the typedef at its top. One inside an array's type stays.
    pub fn desugared(&self) -> &str {
        self.desugared_qual_type.as_ref().unwrap_or(&self.qual_type)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Location {
    offset: usize,
    tok_len: usize,
    included_from: Option<IgnoredAny>,
    expansion_loc: Option<Box<Location>>,
}

impl Location {
    /// Empty in clang's own header.
    fn span(&self) -> Span {
        match self {
            Self { expansion_loc: Some(outer), .. } => outer.span(),
            Self { included_from: Some(_), .. } => 0..0,
            Self { offset, tok_len, .. } => *offset..offset + tok_len,
        }
    }
}

fn span_of_token<'de, D: serde::Deserializer<'de>>(json: D) -> Result<Span, D::Error> {
    Location::deserialize(json).map(|token| token.span())
}

fn span_of_range<'de, D: serde::Deserializer<'de>>(json: D) -> Result<Span, D::Error> {
    #[derive(Deserialize)]
    struct Range {
        begin: Location,
        end: Location,
    }
    Range::deserialize(json).map(|range| range.begin.span().start..range.end.span().end)
}

/// The declarations at file scope from offset `start` on, and the errors if there are any.
pub(super) fn parse(
    text: &Text,
    start: usize,
    mut flags: Vec<OsString>,
) -> Result<(Vec<Node>, Option<String>), String> {
    // Warnings are left to pocl, which sees the same code.
    let own = ["-fsyntax-only", "-w", "-fno-show-column", "-Xclang", "-ast-dump=json"];
    flags.extend(own.map(OsString::from));
    let output = clang::run(&flags, &text.all, MOST_DUMP_BYTES)?;
    let mut json = serde_json::Deserializer::from_slice(&output.bytes);
    json.disable_recursion_limit();
    let mut declarations = match Node::deserialize(&mut json) {
        Ok(unit) => unit.inner,
        Err(_) if output.has_failed => return Err(output.log),
        Err(cause) => return Err(format!("error: cannot read clang's tree: {cause}\n")),
    };
    declarations.retain(|node| node.span.start >= start && !node.is_implicit);
    Ok((declarations, output.has_failed.then_some(output.log)))
}

impl Node {
    /// Visits it and all below it, parents first.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.children().for_each(|child| child.walk(visit));
    }

    /// An opaque value repeats an expression that stands elsewhere in the tree.
    pub fn children(&self) -> impl Iterator<Item = &Self> {
        self.inner.iter().filter(|child| child.kind != Kind::OpaqueValueExpr)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Self> {
        self.inner.iter().filter(move |child| child.kind == kind)
    }

    /// Without parentheses and implicit conversions.
    pub fn bare(&self) -> &Self {
        match (self.kind, self.inner.first()) {
            (Kind::ParenExpr | Kind::ImplicitCastExpr | Kind::ConstantExpr, Some(inner)) => {
                inner.bare()
            }
            _ => self,
        }
    }

    /// The declaration that an expression just names. Only its id, name and type are filled in.
    pub fn named(&self) -> Option<&Self> {
        self.bare().referenced_decl.as_deref()
    }

    pub fn callee(&self) -> Option<&Self> {
        self.inner.first().filter(|_| self.kind == Kind::CallExpr)?.named()
    }

    /// The value of a number that is not negative.
    pub fn literal(&self) -> Option<u64> {
        let node = Some(self.bare()).filter(|node| node.kind == Kind::IntegerLiteral)?;
        node.value.as_str()?.parse().ok()
    }

    pub fn body(&self) -> Option<&Self> {
        self.all(Kind::CompoundStmt).next().filter(|_| self.kind == Kind::FunctionDecl)
    }

    /// Whether it gives the address of its operand, or of a part of that.
    pub fn takes_address(&self) -> bool {
        (self.opcode == "&" && self.inner.len() == 1) || self.cast_kind == "ArrayToPointerDecay"
    }

    /// What it assigns to, increments or decrements.
    pub fn target(&self) -> Option<&Self> {
        let changes =
            self.kind == Kind::CompoundAssignOperator || ["=", "++", "--"].contains(&&*self.opcode);
        self.inner.first().filter(|_| changes)
    }

    /// Without parentheses.
    pub fn unwrapped(&self) -> &Self {
        self.inner.first().filter(|_| self.kind == Kind::ParenExpr).map_or(self, Self::unwrapped)
    }

    /// Whether it or any node below it passes a test.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }

    /// Whether it or any node below it is of a kind.
    pub fn has(&self, kind: Kind) -> bool {
        self.any(&|node| node.kind == kind)
    }

    pub fn is_kernel(&self) -> bool {
        self.all(Kind::OpenCLKernelAttr).next().is_some()
    }

    pub fn is_loop(&self) -> bool {
        matches!(self.kind, Kind::ForStmt | Kind::WhileStmt | Kind::DoStmt)
    }

    /// The arguments of an attribute that `dialect.rs` has made an annotation.
    pub fn annotation(&self, name: &str, text: &Text) -> Option<&[Self]> {
        let is_it =
            |node: &&Self| text.word(text.index(node.span.start) + 2).trim_matches('"') == name;
        self.all(Kind::AnnotateAttr).filter(is_it).last().map(|node| &node.inner[..])
    }

    pub fn is_channel(&self, text: &Text) -> bool {
        matches!(self.kind, Kind::VarDecl | Kind::ParmVarDecl)
            && self.annotation("channel", text).is_some()
    }
}
