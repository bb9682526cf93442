//! The layouts of a source's types, from the debug information that clang makes for it.
//!
//! That has each offset and size as the compiler has chosen it, and is alike for OpenCL C and C++.

mod metadata;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::OsString;

use fpgart_base::text::MAX_SOURCE_BYTES;
use fpgart_bitstream::source::TranslationUnit;
use fpgart_bitstream::{
    ArgInfo, ArgKind, BitField, ElementType, EnumInfo, FieldInfo, KernelInfo, NumberKind,
    StructInfo, TypeInfo,
};

use self::metadata::{Metadata, Node};
use super::text::Edits;
use super::{Target, clang, preprocess};

/// Have clang print the text that [`DebugInfo`] reads.
pub const DEBUG_INFO_FLAGS: [&str; 8] =
    ["-S", "-emit-llvm", "-O0", "-w", "-g", "-fstandalone-debug", "-o", "-"];
/// Starts the name of a pointer to a channel.
const CHANNEL_PREFIX: &str = "fpgart_channel_";
/// A struct that holds two of another, and so on, has twice the fields at each level.
const MOST_PARTS: usize = 1 << 16;
/// Keeps the recursion over a type short, here and wherever one is used.
const MOST_DEPTH: usize = 24;
/// Larger ones are no element of a buffer, and their offsets could overflow.
const MOST_BITS: usize = 1 << 30;
/// AMD's numbers are classes, whose private parts differ between releases.
const AMD_NUMBERS: [(&str, NumberKind); 4] = [
    ("ap_int<", NumberKind::Signed),
    ("ap_uint<", NumberKind::Unsigned),
    ("ap_fixed<", NumberKind::Signed),
    ("ap_ufixed<", NumberKind::Unsigned),
];

/// The text with the debug information of a source in OpenCL C. The error is a build log.
pub fn debug_info(unit: &TranslationUnit, flags: &[String]) -> Result<Vec<u8>, String> {
    let target = Target::of_boards(flags);
    super::with_deep_stack(|| {
        let (parsed, mut edits) = (super::parse(unit, &target)?, Edits::default());
        for body in parsed.declarations.iter().filter_map(|function| function.body()) {
            edits.replace(body.span.clone(), "{}");
        }
        // A channel is only declared, and so has no debug information of its own.
        let channels = parsed.declarations.iter().filter(|it| it.is_channel(&parsed.text));
        let pointer =
            |name| format!("\n__typeof__(&{name}) __constant {CHANNEL_PREFIX}{name} = 0;");
        let names = BTreeSet::from_iter(channels.map(|channel| &channel.name));
        edits.insert(parsed.text.all.len(), String::from_iter(names.into_iter().map(pointer)));
        let mut flags = preprocess::language_flags(&target);
        flags.extend(DEBUG_INFO_FLAGS.map(OsString::from));
        let output = clang::run(&flags, &parsed.text.with(&edits), MAX_SOURCE_BYTES)?;
        if output.has_failed { Err(output.log) } else { Ok(output.bytes) }
    })
}

pub struct DebugInfo<'a> {
    metadata: Metadata<'a>,
    /// How many more parts the type that is being read may have.
    budget: Cell<usize>,
}

impl<'a> DebugInfo<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { metadata: Metadata::new(text), budget: Cell::new(0) }
    }

    /// Gives each argument its [`ArgInfo::type_info`], unless its type is incomplete or past a limit.
    pub fn describe(&self, kernel: &mut KernelInfo) {
        let parameters = |function| {
            let signature = self.metadata.follow(function, "type")?;
            Some(Vec::from_iter(self.metadata.list(signature, "types").skip(1)))
        };
        let is_kernel = |it: &Node<'a>| {
            it.get("unit").is_some() && it.get("declaration").is_none() && it.name() == kernel.name
        };
        let namesakes = self.metadata.all("DISubprogram").filter(is_kernel).filter_map(parameters);
        let overloads = Vec::from_iter(namesakes.filter(|it| it.len() == kernel.args.len()));
        let [parameters] = &overloads[..] else { return };
        for (arg, parameter) in kernel.args.iter_mut().zip(parameters) {
            let found = parameter.and_then(|it| self.of_parameter(arg, it));
            // In C++ the elements of `int a[][4]` count as integers, and in OpenCL C as rows.
            let found = found.and_then(|it| {
                [&it, it.element()]
                    .into_iter()
                    .find(|it| it.size() > 0 && arg.size.is_none_or(|size| size == it.size()))
                    .cloned()
            });
            arg.size = arg.size.or(found.as_ref().map(TypeInfo::size));
            arg.type_info = found.map(Box::new);
        }
    }

    /// The type of a channel's elements.
    pub fn of_channel(&self, name: &str) -> Option<TypeInfo> {
        let name = format!("{CHANNEL_PREFIX}{name}");
        let variable = self.metadata.all("DIGlobalVariable").find(|it| it.name() == name)?;
        let (pointer, _) = self.without_typedefs(self.metadata.follow(variable, "type")?)?;
        Some(self.whole(self.metadata.follow(pointer, "baseType")?)?.element().clone())
    }

    fn of_parameter(&self, arg: &ArgInfo, parameter: Node<'a>) -> Option<TypeInfo> {
        let (bare, _) = self.without_typedefs(parameter)?;
        let is_pointer = matches!(bare.tag(), "pointer_type" | "reference_type");
        let target = if is_pointer { self.metadata.follow(bare, "baseType")? } else { parameter };
        // `hls::stream<T>` and `hls::burst_maxi<T>` stand for elements of `T`.
        if arg.kind == ArgKind::Stream && is_pointer || arg.is_buffer() && !is_pointer {
            let (class, _) = self.without_typedefs(target)?;
            let first = self.metadata.list(class, "templateParams").next()??;
            return self.whole(self.metadata.follow(first, "type")?);
        }
        self.whole(target)
    }

    fn whole(&self, node: Node<'a>) -> Option<TypeInfo> {
        self.budget.set(MOST_PARTS);
        self.read(node, 0)
    }

    /// Also returns the names of those that are not members of a class, outermost first.
    fn without_typedefs(&self, mut node: Node<'a>) -> Option<(Node<'a>, Vec<String>)> {
        let mut names = Vec::new();
        for _ in 0..MOST_PARTS {
            let scope = self.metadata.follow(node, "scope");
            match node.tag() {
                "typedef" if scope.is_none_or(|it| it.kind != "DICompositeType") => {
                    names.push(node.name());
                }
                "typedef" | "const_type" | "volatile_type" | "restrict_type" | "atomic_type" => {}
                _ => return Some((node, names)),
            }
            node = self.metadata.follow(node, "baseType")?;
        }
        None
    }

    fn read(&self, node: Node<'a>, depth: usize) -> Option<TypeInfo> {
        self.budget.set(self.budget.get().checked_sub(1).filter(|_| depth < MOST_DEPTH)?);
        let (node, mut names) = self.without_typedefs(node)?;
        let (name, bits) = (node.name(), node.number("size"));
        if bits > MOST_BITS || node.has_flag("DIFlagFwdDecl") {
            return None;
        }
        names.extend((!name.is_empty()).then(|| name.clone()));
        names.dedup();
        let size = bits.div_ceil(8);
        let base = || self.read(self.metadata.follow(node, "baseType")?, depth + 1);
        let parts = || self.metadata.list(node, "elements").flatten();
        let amds = AMD_NUMBERS.iter().find(|(start, _)| name.starts_with(start));
        Some(match node.tag() {
            _ if node.kind == "DIBasicType" => basic(node, size),
            _ if amds.is_some() => number(amds?.1, size),
            "structure_type" | "class_type" if name == "half" && size == 2 => {
                number(NumberKind::Float, size)
            }
            "structure_type" | "class_type" | "union_type" => {
                let is_union = node.tag() == "union_type";
                let mut fields = self.fields(node, depth)?;
                let is_library = |scope: Node<'a>| {
                    scope.kind == "DINamespace" && ["std", "__1", "hls"].contains(&&*scope.name())
                };
                // `std::array`, `std::complex` and `hls::vector` only wrap their data.
                if matches!(&fields[..], [only] if only.type_info.size() == size)
                    && self.metadata.follow(node, "scope").is_some_and(is_library)
                {
                    return fields.pop().map(|only| only.type_info);
                }
                fields.retain(|field| field.type_info.size() > 0);
                let fits = |it: &FieldInfo| it.offset.saturating_add(it.type_info.size()) <= size;
                let are_apart = |pair: &[FieldInfo]| {
                    pair[0].offset + pair[0].type_info.size() <= pair[1].offset
                };
                // A derived class may put its fields into the padding of a member.
                match fields.iter().all(fits) && (is_union || fields.windows(2).all(are_apart)) {
                    true if !fields.is_empty() => {
                        TypeInfo::Struct(StructInfo { names, size, is_union, fields })
                    }
                    _ => TypeInfo::Bytes(size),
                }
            }
            "array_type" if node.has_flag("DIFlagVector") => {
                let lanes = parts().next()?.number("count");
                match base()? {
                    TypeInfo::Number(lane) if [2, 3, 4, 8, 16].contains(&lanes) => {
                        TypeInfo::Number(ElementType { lanes: lanes as u8, ..lane })
                    }
                    _ => TypeInfo::Bytes(size),
                }
            }
            "array_type" => {
                let bounds = Vec::from_iter(parts().map(|bound| bound.number("count")));
                let bounds = Some(bounds).filter(|it| depth + it.len() < MOST_DEPTH)?;
                bounds.into_iter().rfold(base()?, |inner, len| TypeInfo::Array(inner.into(), len))
            }
            "enumeration_type" => {
                let constant = |it: Node<'a>| Some((it.name(), it.get("value")?.parse().ok()?));
                let values: Vec<(String, i128)> = parts().filter_map(constant).collect();
                let has_sign = values.iter().any(|(_, value)| *value < 0);
                let kind = if has_sign { NumberKind::Signed } else { NumberKind::Unsigned };
                match base().unwrap_or(number(kind, size)) {
                    TypeInfo::Number(number) if !names.is_empty() => {
                        TypeInfo::Enum(EnumInfo { names, number, values })
                    }
                    other => other,
                }
            }
            _ => number(NumberKind::Unsigned, size),
        })
    }

    fn fields(&self, class: Node<'a>, depth: usize) -> Option<Vec<FieldInfo>> {
        let mut fields = Vec::<FieldInfo>::new();
        let is_data = |it: &Node<'a>| {
            matches!(it.tag(), "member" | "inheritance") && !it.has_flag("DIFlagStaticMember")
        };
        for member in self.metadata.list(class, "elements").flatten().filter(is_data) {
            let (name, start) = (member.name(), member.number("offset").min(MOST_BITS));
            let offset = start / 8;
            match self.read(self.metadata.follow(member, "baseType")?, depth + 1)? {
                TypeInfo::Number(number) | TypeInfo::Enum(EnumInfo { number, .. })
                    if member.has_flag("DIFlagBitField") =>
                {
                    let width = member.number("size").min(8 * number.size());
                    add_bit_field(&mut fields, BitField { name, offset: start, width, number });
                }
                _ if member.has_flag("DIFlagBitField") => return None,
                TypeInfo::Struct(inner) if name.is_empty() && !inner.is_union => {
                    let moved = |it: FieldInfo| FieldInfo { offset: offset + it.offset, ..it };
                    fields.extend(inner.fields.into_iter().map(moved));
                }
                // An empty base class takes no room.
                TypeInfo::Bytes(0 | 1) if name.is_empty() => {}
                type_info => {
                    let name = match &type_info {
                        _ if !name.is_empty() => name,
                        TypeInfo::Struct(union) => {
                            Vec::from_iter(union.fields.iter().map(|it| &*it.name)).join("_or_")
                        }
                        _ => "base".into(),
                    };
                    fields.push(FieldInfo { name, offset, type_info });
                }
            }
        }
        fields.sort_by_key(|field| field.offset);
        // A class may hide a field of its base.
        for position in (0..fields.len()).rev() {
            while fields[position + 1..].iter().any(|it| it.name == fields[position].name) {
                fields[position].name.insert_str(0, "base_");
            }
        }
        Some(fields)
    }
}

/// Joins it to the bit-fields right before it. Its offset is still that in the whole struct.
fn add_bit_field(fields: &mut Vec<FieldInfo>, mut new: BitField) {
    let (name, offset, mut run) = match fields.pop() {
        Some(FieldInfo { name, offset, type_info: TypeInfo::BitFields(run, _) }) => {
            (format!("{name}_{}", new.name), offset, run)
        }
        other => {
            fields.extend(other);
            (new.name.clone(), new.offset / 8, Vec::new())
        }
    };
    new.offset = new.offset.saturating_sub(8 * offset);
    let size = (new.offset + new.width).div_ceil(8);
    run.push(new);
    fields.push(FieldInfo { name, offset, type_info: TypeInfo::BitFields(run, size) });
}

fn basic(node: Node<'_>, size: usize) -> TypeInfo {
    match node.get("encoding").unwrap_or_default().trim_start_matches("DW_ATE_") {
        "float" => number(NumberKind::Float, size),
        "complex_float" => TypeInfo::Array(number(NumberKind::Float, size / 2).into(), 2),
        // `char` is signed on the boards, whatever it is on this processor.
        encoding if encoding.starts_with("signed") || node.name() == "char" => {
            number(NumberKind::Signed, size)
        }
        _ => number(NumberKind::Unsigned, size),
    }
}

fn number(kind: NumberKind, size: usize) -> TypeInfo {
    match (kind, size) {
        (NumberKind::Signed | NumberKind::Unsigned, 1) | (_, 2 | 4 | 8) => {
            TypeInfo::Number(ElementType::scalar(kind, size as u8))
        }
        _ => TypeInfo::Bytes(size),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// `#` stands for the number of some node.
    const NODES: [&str; 12] = [
        r#"!DIBasicType(name: "a, \22b\5", size: 32, encoding: DW_ATE_float)"#,
        r#"!DIDerivedType(tag: DW_TAG_typedef, name: "\C3\A9", baseType: !#)"#,
        r#"!DIDerivedType(tag: DW_TAG_member, name: "x", baseType: !#, offset: #2)"#,
        r#"!DIDerivedType(tag: DW_TAG_member, baseType: !#, size: #, offset: #, flags: DIFlagBitField)"#,
        r#"!DIDerivedType(tag: DW_TAG_inheritance, baseType: !#, offset: 18446744073709551615)"#,
        r#"distinct !DICompositeType(tag: DW_TAG_structure_type, size: #28, elements: !#)"#,
        r#"!DICompositeType(tag: DW_TAG_array_type, baseType: !#, elements: !#)"#,
        r#"!DICompositeType(tag: DW_TAG_array_type, baseType: !#, flags: DIFlagVector, elements: !#)"#,
        "!DISubrange(count: #)",
        "!{!#, null, !#}",
        "!{!#}",
        "!(\"é",
    ];

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::with_cases(200) })]

        #[test]
        fn any_graph_of_nodes_gives_no_type_or_one_whose_fields_are_inside_it(
            nodes in prop::collection::vec((prop::sample::select(&NODES[..]), 0..8_u8, 0..8_u8), 8),
        ) {
            let mut text = "!9 = !DIGlobalVariable(name: \"fpgart_channel_c\", type: !8)\n\
                !8 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !0)\n".to_owned();
            for (id, (node, first, other)) in nodes.into_iter().enumerate() {
                let node = node.replacen('#', &first.to_string(), 1).replace('#', &other.to_string());
                text += &format!("!{id} = {node}\n");
            }
            if let Some(TypeInfo::Struct(found)) = DebugInfo::new(&text).of_channel("c") {
                prop_assert!(found.fields.iter().all(|it| it.offset + it.type_info.size() <= found.size));
            }
        }
    }
}
