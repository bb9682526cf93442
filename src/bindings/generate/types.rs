//! The Rust types for a design's structs, unions and enums.

use fpgart_bitstream::{BitField, ElementType, EnumInfo, NumberKind, StructInfo, TypeInfo};

use super::names::{Scope, quoted};

/// Names follow the source's style, and a host may use only some of the items.
pub(super) const ALLOW: &str = "#[allow(nonstandard_style, dead_code, missing_docs, clippy::all)]";
const DERIVES: &str = "Clone, Copy, Debug, PartialEq, ::fpgart::Pod, ::fpgart::Zeroable";
const PRIMITIVES: &str = "u8 u16 u32 u64 usize i8 i16 i32 i64 f32 f64 str";

pub(super) struct Types {
    pub code: String,
    pub scope: Scope,
    known: Vec<Known>,
}

/// A type that has been written.
struct Known {
    /// Its own name, its size and its layout, which tell it from others.
    key: (String, usize, Vec<String>),
    /// Each of its names in the source, with that name in Rust. The first is its own.
    names: Vec<(String, String)>,
    align: usize,
}

pub(super) struct RustType {
    pub name: String,
    /// In Rust, which may be less than in the source. Padding fields make up for that.
    align: usize,
}

fn scalar(number: ElementType) -> String {
    match (number.kind, u32::from(number.lane_bytes) * 8) {
        (NumberKind::Float, 16) => "::fpgart::f16".into(),
        (NumberKind::Float, bits) => format!("f{bits}"),
        (NumberKind::Signed, bits) => format!("i{bits}"),
        (NumberKind::Unsigned, bits) => format!("u{bits}"),
    }
}

fn vector(number: ElementType, lanes: u8) -> RustType {
    let name = if lanes == 1 { scalar(number) } else { format!("[{}; {lanes}]", scalar(number)) };
    RustType { name, align: number.lane_bytes.into() }
}

impl Types {
    pub fn new() -> Self {
        Self { code: String::new(), scope: Scope::new(PRIMITIVES), known: Vec::new() }
    }

    /// For a value or a field, with its size. A vector of three is without its padding there.
    pub fn of_value(&mut self, info: &TypeInfo, context: &str) -> (RustType, usize) {
        match *info {
            TypeInfo::Number(number) => {
                (vector(number, number.lanes), usize::from(number.lane_bytes * number.lanes))
            }
            _ => (self.of_element(info, context), info.size()),
        }
    }

    /// For an element of an array or a buffer. `context` is the name for a type that has none.
    pub fn of_element(&mut self, info: &TypeInfo, context: &str) -> RustType {
        match info {
            TypeInfo::Number(number) => vector(*number, number.lanes.next_power_of_two()),
            TypeInfo::Array(element, len) => {
                let RustType { name, align } = self.of_element(element, context);
                RustType { name: format!("[{name}; {len}]"), align }
            }
            TypeInfo::Struct(own) if own.is_union => {
                self.named(info, &own.names, context, |types, name| types.write_union(name, own))
            }
            TypeInfo::Struct(own) => {
                self.named(info, &own.names, context, |types, name| types.write_struct(name, own))
            }
            TypeInfo::Enum(own) => {
                self.named(info, &own.names, context, |types, name| types.write_enum(name, own))
            }
            TypeInfo::BitFields(fields, size) => {
                self.named(info, &[], context, |types, name| types.write_bits(name, fields, *size))
            }
            bytes => RustType { name: format!("[u8; {}]", bytes.size()), align: 1 },
        }
    }

    /// Writes the type and its aliases, unless that has been done. `write` returns the alignment.
    fn named(
        &mut self,
        info: &TypeInfo,
        names: &[String],
        context: &str,
        write: impl FnOnce(&mut Self, &str) -> usize,
    ) -> RustType {
        let own = names.last().map_or(context, String::as_str);
        let key = (own.to_owned(), info.size(), info.layout());
        let position = self.known.iter().position(|known| known.key == key).unwrap_or_else(|| {
            let name = self.scope.add(own);
            let align = write(self, &name);
            self.code += &format!(
                "\nimpl ::core::default::Default for {name} {{\n    fn default() -> Self {{\n        \
                ::fpgart::Zeroable::zeroed()\n    }}\n}}\n"
            );
            self.known.push(Known { key, names: vec![(own.into(), name)], align });
            self.known.len() - 1
        });
        let Known { names: known, align, .. } = &mut self.known[position];
        for alias in names.iter().rev() {
            if known.iter().all(|(name, _)| name != alias) {
                let name = self.scope.add(alias);
                self.code += &format!("\n{ALLOW}\npub type {name} = {};\n", known[0].1);
                known.push((alias.clone(), name));
            }
        }
        let written = known.iter().find(|(name, _)| Some(name) == names.first());
        RustType { name: written.unwrap_or(&known[0]).1.clone(), align: *align }
    }

    fn write_item(&mut self, about: &str, repr: &str, name: &str, fields: &str) {
        self.code += &format!(
            "\n/// {about}\n{ALLOW}\n#[derive({DERIVES})]\n#[repr({repr})]\npub struct {name} {{\n{fields}}}\n"
        );
    }

    fn write_struct(&mut self, name: &str, info: &StructInfo) -> usize {
        let mut scope = Scope::new("");
        let names = Vec::from_iter(info.fields.iter().map(|field| scope.add(&field.name)));
        let (mut lines, mut end, mut align, mut is_packed) = (String::new(), 0, 1, false);
        let mut padding = |from: usize, to: usize| match to - from {
            0 => String::new(),
            bytes => {
                let name = scope.add(&format!("_pad{from}"));
                format!("    pub {name}: ::fpgart::bindings::Padding<{bytes}>,\n")
            }
        };
        for (field, own) in info.fields.iter().zip(names) {
            let (rust, size) = self.of_value(&field.type_info, &inner_name(name, &field.name));
            lines += &padding(end, field.offset);
            lines += &format!("    pub {own}: {},\n", rust.name);
            is_packed |= !field.offset.is_multiple_of(rust.align);
            (end, align) = (field.offset + size, align.max(rust.align));
        }
        lines += &padding(end, info.size);
        is_packed |= !info.size.is_multiple_of(align);
        let about = format!("A struct of {} bytes.", info.size);
        self.write_item(&about, if is_packed { "C, packed" } else { "C" }, name, &lines);
        // A target may lay out the same fields in another way.
        self.code +=
            &format!("const _: () = assert!(::core::mem::size_of::<{name}>() == {});\n", info.size);
        if is_packed { 1 } else { align }
    }

    /// Rust's own unions may have bytes that are not set, and are unsafe to read.
    fn write_union(&mut self, name: &str, info: &StructInfo) -> usize {
        let (mut scope, mut methods) = (Scope::new(""), Vec::new());
        let getters = Vec::from_iter(info.fields.iter().map(|field| scope.add(&field.name)));
        for (field, getter) in info.fields.iter().zip(getters) {
            let rust = self.of_value(&field.type_info, &inner_name(name, &field.name)).0.name;
            let maker = scope.add(&format!("from_{}", field.name));
            methods.push(format!(
                "    pub fn {getter}(&self) -> {rust} {{\n        ::fpgart::bindings::reinterpret(self)\n    }}\n\n    \
                pub fn {maker}(value: {rust}) -> Self {{\n        ::fpgart::bindings::reinterpret(&value)\n    }}\n"
            ));
        }
        let about = "A union. Its methods read each member, and make it from each.";
        self.write_bytes(about, name, info.size, &methods)
    }

    fn write_bits(&mut self, name: &str, fields: &[BitField], size: usize) -> usize {
        let (mut scope, mut methods) = (Scope::new(""), Vec::new());
        let getters = Vec::from_iter(fields.iter().map(|field| scope.add(&field.name)));
        for (BitField { name, offset, width, number }, getter) in fields.iter().zip(getters) {
            let (rust, setter) = (scalar(*number), scope.add(&format!("with_{name}")));
            let (is_signed, bits) =
                (number.kind == NumberKind::Signed, "::fpgart::bitstream::BitField");
            methods.push(format!(
                "    pub fn {getter}(&self) -> {rust} {{\n        {bits}::read(&self.bytes, {offset}, {width}, {is_signed}) as {rust}\n    }}\n\n    \
                pub fn {setter}(mut self, value: {rust}) -> Self {{\n        {bits}::write(&mut self.bytes, {offset}, {width}, value.into());\n        self\n    }}\n"
            ));
        }
        self.write_bytes("Bit-fields. Its methods read and replace each.", name, size, &methods)
    }

    fn write_bytes(&mut self, about: &str, name: &str, size: usize, methods: &[String]) -> usize {
        self.write_item(about, "C", name, &format!("    pub bytes: [u8; {size}],\n"));
        self.code += &format!("\n{ALLOW}\nimpl {name} {{\n{}}}\n", methods.join("\n"));
        1
    }

    /// A kernel may store any number in one, which a Rust enum could not hold.
    fn write_enum(&mut self, name: &str, info: &EnumInfo) -> usize {
        let about = format!("An enum, held in {}.", quoted(info.number));
        let field = format!("    pub value: {},\n", scalar(info.number));
        self.write_item(&about, "transparent", name, &field);
        let (mut scope, unused) = (Scope::new(""), 128 - u32::from(info.number.lane_bytes) * 8);
        let constant = |(own, value): &(String, i128)| {
            // Clang's C has each constant as an `int`, whatever the enum is held in.
            let value = match info.number.kind {
                NumberKind::Signed => value << unused >> unused,
                _ => ((value << unused) as u128 >> unused) as i128,
            };
            format!("    pub const {}: Self = Self {{ value: {value} }};\n", scope.add(own))
        };
        let constants = String::from_iter(info.values.iter().map(constant));
        self.code += &format!("\n{ALLOW}\nimpl {name} {{\n{constants}}}\n");
        info.number.size()
    }
}

fn inner_name(outer: &str, field: &str) -> String {
    format!("{}_{field}", outer.trim_start_matches("r#"))
}
