//! The types of a source, as its compiler lays them out.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::ElementType;

/// The layout of a value, or of an element of a buffer. Only a source states it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TypeInfo {
    /// A scalar or a vector. `bool` is a `uchar`, and a small `ap_int` or `ap_fixed` is its bits.
    Number(ElementType),
    /// An array, with the type and the number of its elements.
    Array(Box<TypeInfo>, usize),
    /// A struct or a union.
    Struct(StructInfo),
    /// An enum.
    Enum(EnumInfo),
    /// Bit-fields that follow each other in C++, with the number of bytes that they touch.
    BitFields(Vec<BitField>, usize),
    /// So many bytes with no parts of their own, such as an `ap_uint<512>`.
    Bytes(usize),
}

/// A struct or a union.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StructInfo {
    /// The typedefs that lead to it, and last its own name. An anonymous one has none.
    pub names: Vec<String>,
    /// Its size in bytes, with all padding.
    pub size: usize,
    /// Whether its fields overlap.
    pub is_union: bool,
    /// In the order of their offsets. Those of a base class or an anonymous struct are among them.
    pub fields: Vec<FieldInfo>,
}

/// A field of a struct.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldInfo {
    /// Its name.
    pub name: String,
    /// Its offset in bytes.
    pub offset: usize,
    /// Its type.
    pub type_info: TypeInfo,
}

/// A bit-field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BitField {
    /// Its name.
    pub name: String,
    /// Its lowest bit, counted from the lowest of the first byte.
    pub offset: usize,
    /// Its number of bits, which is at most that of its type.
    pub width: usize,
    /// The integer type that it is declared with.
    pub number: ElementType,
}

impl BitField {
    /// Reads so many bits from that offset on. Bits past the end of `bytes` are 0.
    #[doc(hidden)]
    pub fn read(bytes: &[u8], offset: usize, width: usize, is_signed: bool) -> i128 {
        let bit =
            |at: usize| i128::from(bytes.get(at / 8).is_some_and(|it| it >> (at % 8) & 1 != 0));
        let sign = if is_signed && width > 0 { -bit(offset + width - 1) } else { 0 };
        (offset..offset + width).rfold(sign, |value, at| value << 1 | bit(at))
    }

    /// Writes the lowest bits of `value` there.
    #[doc(hidden)]
    pub fn write(bytes: &mut [u8], offset: usize, width: usize, mut value: i128) {
        for at in offset..offset + width {
            if let Some(byte) = bytes.get_mut(at / 8) {
                *byte = *byte & !(1 << (at % 8)) | (value as u8 & 1) << (at % 8);
            }
            value >>= 1;
        }
    }
}

/// An enum.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EnumInfo {
    /// The typedefs that lead to it, and last its own name. An anonymous one has none.
    pub names: Vec<String>,
    /// The integer type that holds it.
    pub number: ElementType,
    /// Its constants.
    pub values: Vec<(String, i128)>,
}

impl TypeInfo {
    /// Its size in bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Number(number) | Self::Enum(EnumInfo { number, .. }) => number.size(),
            Self::Array(element, len) => element.size().saturating_mul(*len),
            Self::Struct(StructInfo { size, .. })
            | Self::BitFields(_, size)
            | Self::Bytes(size) => *size,
        }
    }

    /// The type of the innermost elements of an array, or else itself.
    pub fn element(&self) -> &Self {
        match self {
            Self::Array(element, _) => element.element(),
            other => other,
        }
    }

    /// One line for each field and each constant of an enum, such as `float at.x at byte 4`. Two
    /// types with the same lines and the same size have the same layout, whatever their names.
    pub fn layout(&self) -> Vec<String> {
        let mut lines = Vec::new();
        self.add_layout("", 0, &mut lines);
        lines
    }

    fn add_layout(&self, path: &str, offset: usize, lines: &mut Vec<String>) {
        let mut add = |what: &dyn fmt::Display| {
            lines.extend((!path.is_empty()).then(|| format!("{what} {path} at byte {offset}")));
        };
        match self {
            Self::Number(_) | Self::Bytes(_) => add(self),
            Self::BitFields(fields, _) => lines.extend(fields.iter().map(|field| {
                let BitField { name, offset: bit, width, number } = field;
                format!("{number} {name} : {width} at bit {}", 8 * offset + bit)
            })),
            Self::Enum(EnumInfo { number, values, .. }) => {
                add(number);
                lines.extend(values.iter().map(|(name, value)| format!("{name} = {value}")));
            }
            Self::Array(element, len) => {
                if let Self::Struct(StructInfo { size, .. }) = **element {
                    add(&format_args!("{len} structs of {size} bytes in"));
                }
                element.add_layout(&format!("{path}[{len}]"), offset, lines);
            }
            Self::Struct(StructInfo { fields, .. }) => {
                let dot = if path.is_empty() { "" } else { "." };
                for FieldInfo { name, offset: own, type_info } in fields {
                    type_info.add_layout(&format!("{path}{dot}{name}"), offset + own, lines);
                }
            }
        }
    }
}

/// Prints a name for messages, such as `float4`, `Point` or `int[3][2]`.
impl fmt::Display for TypeInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element() {
            Self::Number(number) => number.fmt(f)?,
            Self::Struct(StructInfo { names, .. }) | Self::Enum(EnumInfo { names, .. }) => {
                f.write_str(names.first().map_or("(anonymous)", String::as_str))?;
            }
            bytes => write!(f, "<{} bytes>", bytes.size())?,
        }
        let mut rest = self;
        while let Self::Array(element, len) = rest {
            write!(f, "[{len}]")?;
            rest = element;
        }
        Ok(())
    }
}
