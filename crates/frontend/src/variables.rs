//! Each variable's address space, size and scope, and the tokens that name it.

use std::collections::HashMap;

use fpgart_bitstream::ElementType;

use super::ast::{Kind, Node};
use super::dialect::is_in;
use super::text::{Span, Text};

/// That of `double16`, which is also the largest alignment.
const LARGEST_BUILT_IN: u64 = 128;

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Space {
    #[default]
    Private,
    Local,
    Constant,
    Global,
}

/// What a type's name, as clang prints it, says about an object of that type.
#[derive(Clone, Default)]
struct Shape {
    space: Option<Space>,
    is_const: bool,
    /// No less than its size. With a `tag`, the number of those structs.
    bytes: u64,
    /// No less than its alignment. With a `tag`, that of the struct counts too.
    alignment: u64,
    /// A struct that may be completed later.
    tag: Option<String>,
}

pub(super) struct Variable<'a> {
    pub node: &'a Node,
    /// `None` for a parameter, and at file scope.
    pub statement: Option<&'a Node>,
    pub space: Space,
    pub is_const: bool,
    /// No less than its size. The dump has no layouts, so a union or a packed struct gets too much.
    pub bytes: u64,
    /// From its name to the end of its block.
    pub scope: Span,
}

impl Variable<'_> {
    /// Where an initializer would go.
    pub fn declarator_end(&self, text: &Text) -> usize {
        let mut end = text.find(text.index(self.node.name_span.end), &[",", ";"]);
        // The name may stand in parentheses.
        while text.word(end) == ")" {
            end = text.find(end + 1, &[",", ";"]);
        }
        text.span(end).start
    }
}

#[derive(Default)]
pub(super) struct Variables<'a> {
    /// In the order of the text.
    all: Vec<Variable<'a>>,
    /// The scopes of all that can hide a variable, by name.
    scopes: HashMap<&'a str, Vec<Span>>,
    /// Where fields and labels are declared, which have names of their own.
    other_names: Vec<usize>,
    /// The typedefs, and the structs by "struct NAME", that are in scope while the tree is read.
    types: Vec<(String, Shape)>,
    last_record: Shape,
}

impl<'a> Variables<'a> {
    pub fn of(declarations: &'a [Node]) -> Self {
        let mut variables = Self::default();
        declarations.iter().for_each(|node| variables.read(node, None, usize::MAX));
        variables.all.sort_by_key(|variable| variable.scope.start);
        variables.other_names.sort_unstable();
        variables
    }

    /// Those that are declared in a part of the text.
    pub fn within(&self, span: &Span) -> &[Variable<'a>] {
        let from = |offset| self.all.partition_point(|variable| variable.scope.start < offset);
        &self.all[from(span.start)..from(span.end.max(span.start))]
    }

    /// No less than the size of a type that is known at file scope, by its name.
    pub fn bytes_of(&self, type_name: &str) -> u64 {
        self.bytes(&self.shape(type_name))
    }

    /// The address space of an object of a type, by its name.
    pub fn space_of(&self, type_name: &str) -> Space {
        self.shape(type_name).space.unwrap_or_default()
    }

    /// Every token that names the variable, its declaration's included.
    ///
    /// The tree would miss those inside types, as in `int copy[sizeof table]`, and all those of a
    /// variable that clang has refused. So it gives the scopes, and the tokens give the names.
    pub fn mentions(&self, variable: &Variable<'_>, text: &Text) -> Vec<Span> {
        let (name, scope) = (&*variable.node.name, &variable.scope);
        let rivals = self.scopes.get(name).into_iter().flatten();
        let inner: Vec<_> = rivals.filter(|rival| rival.start > scope.start).collect();
        let is_mention = |&index: &usize| {
            let (start, before) = (text.span(index).start, text.span(index.saturating_sub(1)));
            let earlier = &text.all[..before.end];
            (!earlier.ends_with("->") || earlier.ends_with("-->"))
                && !is_in(". struct union enum goto", text.at(&before))
                && self.other_names.binary_search(&start).is_err()
                && !inner.iter().any(|hidden| hidden.contains(&start))
        };
        let named = text.indices(scope).filter(|&index| text.word(index) == name);
        named.filter(is_mention).map(|index| text.span(index)).collect()
    }

    fn read(&mut self, node: &'a Node, statement: Option<&'a Node>, block_end: usize) {
        let opens_block =
            node.is_loop() || matches!(node.kind, Kind::CompoundStmt | Kind::FunctionDecl);
        let (known_types, inner_end) =
            (self.types.len(), if opens_block { node.span.end } else { block_end });
        if node.kind == Kind::RecordDecl && !node.name.is_empty() {
            self.types.push((format!("struct {}", node.name), Shape::default()));
        }
        for child in node.children() {
            self.read(child, Some(node).filter(|it| it.kind == Kind::DeclStmt), inner_end);
        }
        if opens_block {
            self.types.truncate(known_types);
        }
        let scope = node.name_span.start..block_end;
        match node.kind {
            Kind::VarDecl | Kind::ParmVarDecl => {
                let shape = self.shape(node.type_name.desugared());
                let (space, bytes) = (shape.space.unwrap_or_default(), self.bytes(&shape));
                let (is_const, scope) = (shape.is_const, scope.clone());
                self.all.push(Variable { node, statement, space, is_const, bytes, scope });
            }
            Kind::TypedefDecl => {
                let shape = self.shape(&node.type_name.qual_type);
                let alignment = shape.alignment.max(stated_alignment(node));
                self.types.push((node.name.clone(), Shape { alignment, ..shape }));
            }
            Kind::RecordDecl => return self.record(node),
            Kind::FieldDecl => return self.other_names.push(node.name_span.start),
            Kind::LabelStmt => return self.other_names.push(node.span.start),
            Kind::EnumConstantDecl | Kind::FunctionDecl => {}
            _ => return,
        }
        self.scopes.entry(&node.name).or_default().push(scope);
    }

    fn record(&mut self, node: &Node) {
        let (mut bytes, mut alignment) = (0_u64, stated_alignment(node));
        for child in &node.inner {
            match child.kind {
                // A field whose type has no name follows that type's definition.
                Kind::RecordDecl => self.record(child),
                Kind::FieldDecl => {
                    let shape = self.shape(child.type_name.desugared());
                    // The name of a typedef, which may state an alignment, is lost in desugaring.
                    let own = [&shape, &self.shape(&child.type_name.qual_type)]
                        .map(|it| self.alignment(it));
                    let own = own[0].max(own[1]).max(stated_alignment(child));
                    bytes = padded(bytes, own).saturating_add(self.bytes(&shape));
                    alignment = alignment.max(own);
                }
                _ => {}
            }
        }
        self.last_record = Shape { bytes: padded(bytes, alignment), alignment, ..Shape::default() };
        if bytes > 0 {
            self.types.push((format!("struct {}", node.name), self.last_record.clone()));
        }
    }

    fn known(&self, name: &str) -> Option<&Shape> {
        self.types.iter().rfind(|(known, _)| known == name).map(|(_, shape)| shape)
    }

    fn bytes(&self, shape: &Shape) -> u64 {
        let record = shape.tag.as_ref().and_then(|tag| self.known(tag));
        shape.bytes.saturating_mul(record.map_or(1, |record| record.bytes))
    }

    fn alignment(&self, shape: &Shape) -> u64 {
        let record = shape.tag.as_ref().and_then(|tag| self.known(tag));
        shape.alignment.max(record.map_or(1, |record| record.alignment))
    }

    fn shape(&self, name: &str) -> Shape {
        // A type with no name is printed with its file's, which may hold any character.
        let name = match name.find("(unnamed").or(name.find("(anonymous")).zip(name.rfind(':')) {
            Some((start, column)) => {
                format!(
                    "{}?{}",
                    &name[..start],
                    name[column..].split_once(')').unwrap_or_default().1
                )
            }
            None => name.into(),
        };
        // A vector's lanes count as one more bound.
        let (name, lanes) = match name.split_once(" __attribute__((ext_vector_type(") {
            Some((lane, rest)) => {
                let (lanes, rest) = rest.split_once(")))").unwrap_or_default();
                let lanes = lanes.parse().map_or(LARGEST_BUILT_IN, u64::next_power_of_two);
                (format!("{lane}{rest}[{lanes}]"), lanes)
            }
            None => (name, 1),
        };
        // Only what follows the last star is about the object itself: `int (*__local[2])[4]`.
        let (is_pointer, own) = match name.rsplit_once('*') {
            Some((_, own)) => (true, own.split(')').next().unwrap_or_default()),
            None => (false, &*name),
        };
        let words: Vec<&str> =
            own.split('[').next().unwrap_or_default().split_whitespace().collect();
        let is_record = |word: &&str| is_in("struct union", word);
        let mut shape = match words.iter().position(is_record) {
            _ if is_pointer => Shape { bytes: 8, alignment: 8, ..Shape::default() },
            Some(keyword) => match format!("struct {}", words.get(keyword + 1).unwrap_or(&"?")) {
                tag if self.known(&tag).is_some() => {
                    Shape { bytes: 1, tag: Some(tag), ..Shape::default() }
                }
                _ => self.last_record.clone(),
            },
            None => words.iter().find_map(|word| self.known(word)).cloned().unwrap_or_else(|| {
                let element = words.last().and_then(|word| ElementType::parse(word));
                let bytes = element.map_or(LARGEST_BUILT_IN, |element| element.size() as u64);
                Shape { bytes, alignment: bytes.next_power_of_two(), ..Shape::default() }
            }),
        };
        for word in words {
            match word {
                "__local" => shape.space = Some(Space::Local),
                "__constant" => shape.space = Some(Space::Constant),
                "__global" => shape.space = Some(Space::Global),
                "const" => shape.is_const = true,
                _ => {}
            }
        }
        let bounds = bounds(own).into_iter().flatten();
        shape.alignment = shape.alignment.saturating_mul(lanes);
        Shape { bytes: bounds.fold(shape.bytes, u64::saturating_mul), ..shape }
    }
}

fn padded(bytes: u64, alignment: u64) -> u64 {
    bytes.checked_next_multiple_of(alignment.max(1)).unwrap_or(u64::MAX)
}

/// That of a declaration's `aligned` attribute, or 1.
fn stated_alignment(declaration: &Node) -> u64 {
    let of = |attribute: &Node| {
        let stated = attribute.inner.first().and_then(|it| it.value.as_str()?.parse().ok());
        stated.unwrap_or(LARGEST_BUILT_IN)
    };
    declaration.all(Kind::AlignedAttr).map(of).fold(1, u64::max)
}

/// Those at the end of a type's name, outermost first. `None` is one that is left out.
pub(super) fn bounds(mut name: &str) -> Vec<Option<u64>> {
    let mut bounds = Vec::new();
    while let Some((rest, bound)) = name.strip_suffix(']').and_then(|open| open.rsplit_once('[')) {
        bounds.insert(0, bound.parse().ok());
        name = rest;
    }
    bounds
}
