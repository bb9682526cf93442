//! OpenCL C's built-in scalar and vector types, under the names that either vendor gives them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What the bits of a number mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NumberKind {
    /// A signed integer.
    Signed,
    /// An unsigned integer.
    Unsigned,
    /// A floating-point number.
    Float,
}

/// A built-in scalar or vector type, such as `uint` or `float4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ElementType {
    /// What each lane holds.
    pub kind: NumberKind,
    /// The size of one lane.
    pub lane_bytes: u8,
    /// 1 for a scalar.
    pub lanes: u8,
}

use NumberKind::{Float, Signed, Unsigned};

/// Each scalar type's OpenCL name, then its C++ spellings.
const SCALARS: [(NumberKind, u8, &[&str]); 11] = [
    (Signed, 1, &["char", "signed char", "int8_t"]),
    (Unsigned, 1, &["uchar", "unsigned char", "uint8_t"]),
    (Signed, 2, &["short", "short int", "int16_t"]),
    (Unsigned, 2, &["ushort", "unsigned short", "short unsigned int", "uint16_t"]),
    (Signed, 4, &["int", "signed int", "int32_t"]),
    (Unsigned, 4, &["uint", "unsigned", "unsigned int", "uint32_t"]),
    (Signed, 8, &["long", "long int", "long long", "long long int", "int64_t"]),
    (
        Unsigned,
        8,
        &["ulong", "unsigned long", "long unsigned int", "unsigned long long", "uint64_t"],
    ),
    (Float, 2, &["half"]),
    (Float, 4, &["float"]),
    (Float, 8, &["double"]),
];

impl ElementType {
    /// A scalar type.
    pub const fn scalar(kind: NumberKind, lane_bytes: u8) -> Self {
        Self { kind, lane_bytes, lanes: 1 }
    }

    fn all() -> impl Iterator<Item = Self> {
        let vectors = |&(kind, lane_bytes, _): &(_, _, _)| {
            [1, 2, 3, 4, 8, 16].map(|lanes| Self { kind, lane_bytes, lanes })
        };
        SCALARS.iter().flat_map(vectors)
    }

    /// A constant expression of OpenCL C that tells [`Self::from_probe`] which built-in type a
    /// name stands for. No query of a driver sees through a typedef.
    #[doc(hidden)]
    pub fn probe(type_name: &str) -> String {
        let term = |(number, element): (u32, Self)| {
            let term =
                format!(" + {number} * __builtin_types_compatible_p({type_name}, {element})");
            // Types that need an extension would fail the build on a device without it. The
            // fallback has `half` as a macro where pocl lacks it.
            match (element.kind, element.lane_bytes) {
                (Float, 2) => {
                    format!("\n#if defined(cl_khr_fp16) || defined(half)\n{term}\n#endif\n")
                }
                (Float, 8) => format!("\n#ifdef cl_khr_fp64\n{term}\n#endif\n"),
                _ => term,
            }
        };
        format!("0{}", (1..).zip(Self::all()).map(term).collect::<String>())
    }

    #[doc(hidden)]
    pub fn from_probe(value: u64) -> Option<Self> {
        Self::all().nth(usize::try_from(value).ok()?.checked_sub(1)?)
    }

    /// Reads a type's name, looking through qualifiers and one pointer.
    ///
    /// ```
    /// # mod fpgart { pub use fpgart_bitstream as bitstream; }
    /// use fpgart::bitstream::ElementType;
    /// assert_eq!(ElementType::parse("const unsigned int*").unwrap().to_string(), "uint");
    /// assert_eq!(ElementType::parse("float3").unwrap().size(), 16);
    /// assert_eq!(ElementType::parse("ap_uint<512>*"), None);
    /// ```
    pub fn parse(type_name: &str) -> Option<Self> {
        let pointee = type_name.replacen('*', " ", 1);
        let is_qualifier = |word: &str| matches!(word, "const" | "volatile" | "restrict");
        let words: Vec<&str> = pointee.split_whitespace().filter(|w| !is_qualifier(w)).collect();
        let name = words.join(" ");
        let scalar_name = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let lanes = match &name[scalar_name.len()..] {
            "" => 1,
            digits => digits.parse().ok().filter(|lanes| [2, 3, 4, 8, 16].contains(lanes))?,
        };
        let &(kind, lane_bytes, _) = SCALARS.iter().find(|row| row.2.contains(&scalar_name))?;
        Some(Self { kind, lane_bytes, lanes })
    }

    /// Its size in memory, where three lanes take the room of four.
    pub fn size(self) -> usize {
        usize::from(self.lane_bytes) * usize::from(self.lanes).next_power_of_two()
    }

    /// Whether the lanes of both mean the same, signedness apart.
    pub fn has_lanes_like(self, other: Self) -> bool {
        self.lane_bytes == other.lane_bytes && (self.kind == Float) == (other.kind == Float)
    }
}

/// Prints the OpenCL name.
impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = SCALARS.iter().find(|row| (row.0, row.1) == (self.kind, self.lane_bytes));
        f.write_str(row.map_or("?", |row| row.2[0]))?;
        if self.lanes > 1 {
            write!(f, "{}", self.lanes)?;
        }
        Ok(())
    }
}
