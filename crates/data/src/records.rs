//! A source's structs as NumPy's records, and the other way round.

use std::io;

use fpgart_bitstream::{ElementType, StructInfo, TypeInfo};
use npyz::{DType, Field, TypeChar, TypeStr};

use super::Problem;
use super::npy::{BYTE, both_names, dtype_of, mismatch, number_in};

/// How the elements of a file become those of a kernel. What no move fills is zero.
#[derive(Default)]
pub(super) struct Conversion {
    /// The size of an element in the file.
    pub stride: usize,
    moves: Vec<Move>,
}

struct Move {
    from: usize,
    to: usize,
    len: usize,
}

/// A field with no fields of its own: so many numbers or vectors, or else so many bytes.
#[derive(Clone, Copy)]
struct Leaf {
    number: Option<ElementType>,
    count: usize,
}

impl Leaf {
    /// `None` for a struct, or an array of them.
    fn of(info: &TypeInfo) -> Option<Self> {
        let number = match info.element() {
            TypeInfo::Struct(inner) if !inner.is_union => return None,
            TypeInfo::Number(number) => Some(*number),
            TypeInfo::Enum(inner) => Some(inner.number),
            _ => None,
        };
        Some(Self { number, count: info.size() / number.unwrap_or(BYTE).size().max(1) })
    }

    fn size(self) -> usize {
        self.count * self.number.unwrap_or(BYTE).size()
    }

    /// Without the padding of vectors of three.
    fn used(self) -> usize {
        self.count * used_by(self.number.unwrap_or(BYTE))
    }

    fn check(self, found: ElementType, path: &str) -> Result<(), Problem> {
        match self.number.filter(|wanted| !wanted.has_lanes_like(found)) {
            Some(wanted) => Err(in_field(path, both_names(found), both_names(wanted))),
            None => Ok(()),
        }
    }
}

fn used_by(number: ElementType) -> usize {
    usize::from(number.lane_bytes) * usize::from(number.lanes)
}

fn in_field(path: &str, found: impl ToString, wanted: impl ToString) -> Problem {
    Problem::Field { field: path.into(), found: found.to_string(), wanted: wanted.to_string() }
}

fn size_of(dtype: &DType) -> usize {
    dtype.num_bytes().unwrap_or(0)
}

fn innermost(dtype: &DType) -> &DType {
    if let DType::Array(_, inner) = dtype { innermost(inner) } else { dtype }
}

fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}

fn listed<'a>(names: impl Iterator<Item = &'a String>) -> String {
    format!("the fields {}", Vec::from_iter(names.map(String::as_str)).join(", "))
}

impl Conversion {
    /// For rows of three numbers, which a vector of three holds in the room of four.
    pub fn of_short_rows(vector: ElementType) -> Self {
        let len = used_by(vector);
        Self { stride: len, moves: vec![Move { from: 0, to: 0, len }] }
    }

    /// Whether the file's elements can be used as they are.
    pub fn changes_nothing(&self, size: usize) -> bool {
        self.stride == size && self.moves.iter().all(|it| it.from == it.to)
    }

    /// Converts the whole elements of `from`.
    pub fn apply(&self, from: &[u8], to: &mut Vec<u8>, size: usize) {
        for element in from.chunks_exact(self.stride) {
            let start = to.len();
            to.resize(start + size, 0);
            for &Move { from, to: offset, len } in &self.moves {
                to[start + offset..][..len].copy_from_slice(&element[from..][..len]);
            }
        }
    }

    fn add(&mut self, from: usize, to: usize, len: usize) {
        match self.moves.last_mut() {
            Some(last) if (last.from + last.len, last.to + last.len) == (from, to) => {
                last.len += len;
            }
            _ => self.moves.push(Move { from, to, len }),
        }
    }

    /// For a field that the file has with no padding.
    fn add_leaf(&mut self, from: usize, to: usize, leaf: Leaf) {
        match leaf.number.filter(|number| number.lanes == 3) {
            Some(vector) => (0..leaf.count).for_each(|index| {
                let used = used_by(vector);
                self.add(from + index * used, to + index * vector.size(), used);
            }),
            None => self.add(from, to, leaf.size()),
        }
    }

    /// For a plain array, whose rows have one number for each of the struct's.
    pub fn of_numbers(
        record: &StructInfo,
        plain: &TypeStr,
        shape: &[u64],
    ) -> Result<Option<Self>, Problem> {
        let (found, item) = (number_in(plain)?, plain.num_bytes().unwrap_or(1).max(1));
        let has_rows_of = |bytes: usize| rows(shape, item, bytes).is_some();
        let mut packed = Self::default();
        if let Err(problem) = packed.add_numbers(record, (0, ""), found) {
            // Bytes stand for any type.
            let is_raw = plain.type_char() == TypeChar::Uint && found == BYTE;
            let fits = shape.len() < 2 || has_rows_of(record.size);
            return if is_raw && fits { Ok(None) } else { Err(problem) };
        }
        // A flat array does not show whether it has the padding.
        let is_flat = shape.len() == 1 && packed.stride == record.size;
        let row_bytes = shape.last().and_then(|row| row.checked_mul(item as u64));
        let fits_items = packed.stride.is_multiple_of(found.size());
        match () {
            () if fits_items && (is_flat || has_rows_of(packed.stride)) => Ok(Some(packed)),
            () if shape.len() > 1 && row_bytes == Some(record.size as u64) => Ok(None),
            () => Err(mismatch(
                format!("an array of the shape {shape:?}"),
                format!(
                    "rows of {} numbers for {}",
                    packed.stride / found.size(),
                    listed(record.fields.iter().map(|field| &field.name))
                ),
            )),
        }
    }

    fn add_numbers(
        &mut self,
        record: &StructInfo,
        (to, path): (usize, &str),
        found: ElementType,
    ) -> Result<(), Problem> {
        for field in &record.fields {
            let (to, path) = (to + field.offset, join(path, &field.name));
            if let Some(leaf) = Leaf::of(&field.type_info) {
                leaf.check(found, &path)?;
                self.add_leaf(self.stride, to, leaf);
                self.stride += leaf.used();
            } else if let TypeInfo::Struct(inner) = field.type_info.element() {
                let mut starts = (to..to + field.type_info.size()).step_by(inner.size.max(1));
                starts.try_for_each(|to| self.add_numbers(inner, (to, &path), found))?;
            }
        }
        Ok(())
    }

    pub fn of_records(record: &StructInfo, fields: &[Field]) -> Result<Self, Problem> {
        let stride = fields.iter().map(|field| size_of(&field.dtype)).sum();
        let mut conversion = Self { stride, moves: Vec::new() };
        conversion.add_record(record, fields, (0, 0, ""), true).map(|()| conversion)
    }

    /// `warns` is false for all but the first element of an array.
    fn add_record(
        &mut self,
        record: &StructInfo,
        fields: &[Field],
        (from, to, path): (usize, usize, &str),
        warns: bool,
    ) -> Result<(), Problem> {
        for (wanted, (offset, found)) in record.fields.iter().zip(pair_up(record, fields, path)?) {
            let (from, to, path) = (from + offset, to + wanted.offset, join(path, &wanted.name));
            // NumPy numbers the fields that were given no names.
            let is_numbered =
                found.name.strip_prefix('f').is_some_and(|it| it.parse::<u32>().is_ok());
            if warns && found.name != wanted.name && !is_numbered {
                log::warn!("the array's field {} is taken for {path}, by its position", found.name);
            }
            let (info, size) = (&wanted.type_info, size_of(&found.dtype));
            let unlike = || in_field(&path, describe(&found.dtype), info);
            match (Leaf::of(info), info.element(), innermost(&found.dtype)) {
                (Some(leaf), ..) => {
                    check_numbers(leaf, &found.dtype, &path)?;
                    match size {
                        _ if size == leaf.size() => self.add(from, to, size),
                        _ if size == leaf.used() => self.add_leaf(from, to, leaf),
                        _ => return Err(unlike()),
                    }
                }
                (_, TypeInfo::Struct(inner), one @ DType::Record(fields)) => {
                    let (count, step) = (info.size() / inner.size.max(1), size_of(one));
                    if Some(size) != count.checked_mul(step) {
                        return Err(unlike());
                    }
                    for index in 0..count {
                        let place = (from + index * step, to + index * inner.size, &*path);
                        self.add_record(inner, fields, place, warns && index == 0)?;
                    }
                }
                _ => return Err(unlike()),
            }
        }
        Ok(())
    }
}

/// The dimensions that are left once the last ones have made up an element of so many bytes.
pub(super) fn rows(shape: &[u64], item: usize, bytes: usize) -> Option<&[u64]> {
    let size_from =
        |at: usize| shape[at..].iter().try_fold(item as u64, |all, &n| all.checked_mul(n));
    (0..=shape.len()).rev().find(|&at| size_from(at) == Some(bytes as u64)).map(|at| &shape[..at])
}

/// A vector may also come as a record of its lanes.
fn check_numbers(leaf: Leaf, dtype: &DType, path: &str) -> Result<(), Problem> {
    match innermost(dtype) {
        _ if leaf.number.is_none() => Ok(()),
        DType::Record(lanes) => {
            lanes.iter().try_for_each(|it| check_numbers(leaf, &it.dtype, path))
        }
        DType::Plain(plain) if plain.type_char() == TypeChar::RawData => Ok(()),
        DType::Plain(plain) if plain.type_char() == TypeChar::ByteStr => leaf.check(BYTE, path),
        DType::Plain(plain) => match number_in(plain) {
            Ok(found) => leaf.check(found, path),
            Err(_) => Err(in_field(path, describe(dtype), "numbers")),
        },
        DType::Array(..) => Ok(()),
    }
}

fn describe(dtype: &DType) -> String {
    match dtype {
        DType::Array(count, inner) => format!("{count} of {}", describe(inner)),
        DType::Record(fields) => listed(fields.iter().map(|field| &field.name)),
        DType::Plain(plain) => number_in(plain).map_or(format!("the type {plain}"), both_names),
    }
}

/// For each field of the struct, the file's field and its offset.
///
/// They go by name. If names are missing they go by position, unless a name contradicts that.
fn pair_up<'a>(
    record: &StructInfo,
    fields: &'a [Field],
    path: &str,
) -> Result<Vec<(usize, &'a Field)>, Problem> {
    let placed = fields
        .iter()
        .scan(0, |end, field| Some((std::mem::replace(end, *end + size_of(&field.dtype)), field)));
    let mut given = Vec::from_iter(placed.filter(|(_, field)| !field.name.is_empty()));
    let names = || record.fields.iter().map(|field| &field.name);
    // Hosts often give the struct's padding a name.
    if fields.iter().map(|field| size_of(&field.dtype)).sum::<usize>() == record.size {
        given.retain(|&(start, field)| {
            let end = start + size_of(&field.dtype);
            let overlaps = record.fields.iter().any(|own| {
                let used = match (&own.type_info, own.type_info.size()) {
                    (TypeInfo::Number(number), _) => used_by(*number),
                    (_, size) => size,
                };
                own.offset < end && start < own.offset + used
            });
            overlaps || names().any(|name| *name == field.name)
        });
    }
    let position = |name: &String| given.iter().position(|(_, field)| field.name == *name);
    let by_name: Option<Vec<_>> = names().map(|name| Some(given[position(name)?])).collect();
    let agrees = |(own, name)| position(name).is_none_or(|found| found == own);
    if given.len() == record.fields.len() && (by_name.is_some() || names().enumerate().all(agrees))
    {
        return Ok(by_name.unwrap_or(given));
    }
    let (found, wanted) = (listed(given.iter().map(|it| &it.1.name)), listed(names()));
    Err(if path.is_empty() { mismatch(found, wanted) } else { in_field(path, found, wanted) })
}

/// The type under which NumPy sees the same fields. Padding is a field with no name, as NumPy
/// itself writes it.
pub(super) fn dtype(record: &StructInfo) -> io::Result<DType> {
    let (mut fields, mut end) = (Vec::new(), 0);
    let padding = |bytes: usize| {
        let dtype = format!("|V{bytes}").parse().map(DType::Plain).map_err(io::Error::other);
        (bytes > 0).then(|| dtype.map(|dtype| Field { name: String::new(), dtype })).transpose()
    };
    for field in &record.fields {
        let dtype = match field.type_info {
            TypeInfo::Number(number) => lanes(number, number.lanes)?,
            ref other => element_dtype(other)?,
        };
        fields.extend(padding(field.offset.saturating_sub(end))?);
        end = field.offset + size_of(&dtype);
        fields.push(Field { name: field.name.clone(), dtype });
    }
    fields.extend(padding(record.size.saturating_sub(end))?);
    Ok(DType::Record(fields))
}

fn element_dtype(info: &TypeInfo) -> io::Result<DType> {
    match info {
        TypeInfo::Number(number) => lanes(*number, number.lanes.next_power_of_two()),
        TypeInfo::Enum(inner) => dtype_of(inner.number),
        TypeInfo::Array(inner, len) => Ok(DType::Array(*len as u64, element_dtype(inner)?.into())),
        TypeInfo::Struct(inner) if !inner.is_union => dtype(inner),
        // A NumPy file cannot state fields that overlap.
        bytes => Ok(DType::Array(bytes.size() as u64, dtype_of(BYTE)?.into())),
    }
}

fn lanes(number: ElementType, count: u8) -> io::Result<DType> {
    let lane = dtype_of(number)?;
    Ok(if count == 1 { lane } else { DType::Array(count.into(), lane.into()) })
}
