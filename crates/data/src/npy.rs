//! NumPy's `.npy` format, and how its arrays become what a kernel takes.

use std::io::{self, Read};
use std::ops::Range;

use fpgart_bitstream::{ElementType, NumberKind};
use npyz::{DType, Endianness, Field, NpyHeader, Order, TypeChar, TypeStr, WriterBuilder};

use super::layout::{Item, Layout};
use super::records::{self, Conversion};
use super::{DataType, Problem};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
pub(super) const BYTE: ElementType = ElementType::scalar(NumberKind::Unsigned, 1);

const LONGEST_HEADER: u64 = 1 << 20;
/// The parser of Python's literals takes twice the time for each level of brackets, and more for
/// braces. These leave room for structs that nest four deep.
const DEEPEST_HEADER: usize = 10;
const MOST_BRACES: usize = 4;
/// Keeps the list of a record's big-endian fields short.
const LARGEST_SWAPPED_ITEM: usize = 1 << 24;

/// What a header says about the data after it.
pub(super) struct Array {
    pub header_bytes: u64,
    pub bytes: u64,
    /// The size of one element in the file.
    pub stride: usize,
    /// In elements, if they line up with the array's rows.
    pub shape: Option<Vec<usize>>,
    /// That of the converted data.
    pub layout: Layout,
    /// The array's shape, if its first index runs fastest.
    pub columns: Option<Vec<u64>>,
    item_size: usize,
    /// The big-endian numbers in each `swap_period` bytes.
    swaps: Vec<Range<usize>>,
    swap_period: usize,
    /// `None` if the elements lie in the file as the kernel takes them.
    conversion: Option<Conversion>,
}

fn damaged(why: impl ToString) -> Problem {
    Problem::Header { why: why.to_string() }
}

/// npyz reads only UTF-8, but before version 3 NumPy writes Latin-1.
fn read_header(file: &mut impl Read) -> Result<(NpyHeader, Vec<u8>), Problem> {
    let mut whole = Vec::new();
    let mut take = |count: u64| {
        let mut bytes = Vec::new();
        match file.take(count).read_to_end(&mut bytes)? as u64 == count {
            true => {
                whole.extend(&bytes);
                Ok(bytes)
            }
            false => Err(damaged("it ends inside its header")),
        }
    };
    let (width, is_latin_1) = match take(8)?.strip_prefix(MAGIC) {
        Some([1, _]) => (2, true),
        Some([2, _]) => (4, true),
        Some([3, _]) => (4, false),
        Some(_) => return Err(damaged("its version is not 1, 2 or 3")),
        None => return Err(damaged("it does not start with NumPy's mark")),
    };
    let length = take(width)?.iter().rfold(0, |length, &byte| length << 8 | u64::from(byte));
    if length > LONGEST_HEADER {
        return Err(damaged(format!("its header has {length} bytes")));
    }
    let bytes = take(length)?;
    let mut text = match is_latin_1 {
        true => encoding_rs::mem::decode_latin1(&bytes).into_owned(),
        false => String::from_utf8(bytes).map_err(damaged)?,
    };
    // Python 2 wrote a shape as `(3L,)`.
    if let Some(shape) = text.rfind("'shape':") {
        text = text[..shape].to_owned() + &text[shape..].replace('L', "");
    }
    let depth = |depth: usize, c| match c {
        '(' | '[' | '{' => Some(depth + 1).filter(|&depth| depth <= DEEPEST_HEADER),
        ')' | ']' | '}' => Some(depth.saturating_sub(1)),
        _ => Some(depth),
    };
    if text.chars().try_fold(0, depth).is_none() || text.matches('{').count() > MOST_BRACES {
        return Err(damaged("its header nests too deep"));
    }
    let utf_8 = [MAGIC, &[3, 0], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
    Ok((NpyHeader::from_reader(&utf_8[..]).map_err(damaged)?, whole))
}

impl Array {
    /// Reads up to the data, and checks that it suits `wanted`.
    pub fn read(file: &mut impl Read, wanted: &DataType) -> Result<Self, Problem> {
        let (header, original) = read_header(file)?;
        let (dtype, mut shape) = (header.dtype(), header.shape().to_vec());
        let item_size = dtype.num_bytes().filter(|&size| size > 0);
        let item_size = item_size.ok_or_else(|| mismatch("Python objects", "numbers"))?;
        let bytes = shape.iter().try_fold(item_size as u64, |size, &n| size.checked_mul(n));
        let bytes = bytes.ok_or_else(|| damaged("its shape is too large"))?;
        let size = wanted.size.unwrap_or(item_size).max(1);

        let mut conversion = match (&wanted.record, &dtype) {
            (Some(record), DType::Record(fields)) => Some(Conversion::of_records(record, fields)?),
            (Some(record), DType::Plain(plain)) if plain.type_char() != TypeChar::RawData => {
                Conversion::of_numbers(record, plain, &shape)?
            }
            _ => None,
        };
        conversion.take_if(|it| it.changes_nothing(size));
        let mut stride = conversion.as_ref().map_or(size, |it| it.stride);

        let mut swaps = Vec::new();
        let mut item = Item::Kept(little_endian(&dtype, 0, wanted, &mut swaps)?);
        let mut swap_period = item_size;
        match &dtype {
            DType::Plain(plain) if plain.type_char() != TypeChar::RawData => {
                swap_period = number_in(plain)?.size();
                swaps.truncate(1);
                // A kernel may store more than 0 and 1.
                if plain.type_char() == TypeChar::Bool && wanted.element.is_some() {
                    item = Item::Number(number_in(plain)?);
                }
                if !swaps.is_empty() && !stride.is_multiple_of(swap_period) {
                    return Err(mismatch(plain, format!("elements of {size} bytes")));
                }
            }
            _ if stride == item_size => {}
            _ => return Err(mismatch(format!("records of {item_size} bytes"), format!("{size}"))),
        }

        let columns = (header.order() == Order::Fortran && shape.len() > 1).then(|| shape.clone());
        if let Some(vector) = wanted.element.filter(|it| it.lanes == 3 && item_size != size) {
            // Twelve numbers in a row could be four vectors, or three with their padding.
            match shape.last_mut().filter(|_| item_size * 4 == size) {
                Some(4) => {}
                Some(last @ 3) => {
                    *last = 4;
                    stride = conversion.insert(Conversion::of_short_rows(vector)).stride;
                }
                _ => {
                    let found = format!("an array of the shape {shape:?}");
                    return Err(mismatch(found, format!("{vector}, which needs rows of 3")));
                }
            }
        }
        let elements = records::rows(header.shape(), item_size, stride);
        let elements: Option<Vec<usize>> =
            elements.and_then(|shape| shape.iter().map(|&n| n.try_into().ok()).collect());
        let is_as_stored =
            item == Item::Kept(dtype) && shape == header.shape() && header.order() == Order::C;
        let header_bytes = original.len() as u64;
        let layout = match conversion.is_some() && wanted.record.is_some() {
            true => Layout::new(wanted.clone(), elements.as_deref()),
            false => Layout {
                data_type: wanted.clone(),
                item,
                shape: Some(shape),
                header: is_as_stored.then_some(original),
            },
        };
        Ok(Self {
            header_bytes,
            bytes,
            stride,
            shape: elements,
            layout,
            columns,
            item_size,
            swaps,
            swap_period,
            conversion,
        })
    }

    /// Reorders all the data of an array that has [`Self::columns`].
    pub fn by_rows(&self, data: &[u8], shape: &[u64]) -> Vec<u8> {
        let mut rows = Vec::with_capacity(data.len());
        let Some((&width, outer)) = shape.split_last().filter(|_| !data.is_empty()) else {
            return data.into();
        };
        // The elements of a row are this far apart.
        let stride = data.len() / width as usize;
        for mut rest in 0..(stride / self.item_size) as u64 {
            let first = outer.iter().rev().fold(0, |position, &extent| {
                let coordinate = rest % extent;
                rest /= extent;
                position * extent + coordinate
            });
            for column in data.chunks_exact(stride) {
                rows.extend(&column[first as usize * self.item_size..][..self.item_size]);
            }
        }
        rows
    }

    /// Lays the whole elements from `start` on out as a kernel takes them.
    pub fn convert(&self, data: &mut Vec<u8>, start: usize) {
        for swap in &self.swaps {
            let items = data[start..].chunks_exact_mut(self.swap_period);
            items.for_each(|item| item[swap.clone()].reverse());
        }
        if let Some(conversion) = &self.conversion {
            conversion.apply(&data.split_off(start), data, self.layout.data_type.bytes());
        }
    }
}

pub(super) fn mismatch(found: impl ToString, wanted: impl ToString) -> Problem {
    Problem::Mismatch { found: found.to_string(), wanted: wanted.to_string() }
}

/// The same type in the kernel's byte order. Each number must suit `wanted`, and `swaps` gets the
/// places of those that are big-endian.
fn little_endian(
    dtype: &DType,
    mut offset: usize,
    wanted: &DataType,
    swaps: &mut Vec<Range<usize>>,
) -> Result<DType, Problem> {
    let size = |dtype: &DType| dtype.num_bytes().unwrap_or(0);
    match dtype {
        DType::Record(fields) => {
            let convert = |field: &Field| {
                let dtype = little_endian(&field.dtype, offset, wanted, swaps)?;
                offset += size(&dtype);
                Ok(Field { name: field.name.clone(), dtype })
            };
            fields.iter().map(convert).collect::<Result<_, _>>().map(DType::Record)
        }
        DType::Array(count, inner) => {
            let mut inner_swaps = Vec::new();
            let converted = little_endian(inner, 0, wanted, &mut inner_swaps)?;
            let end = offset.saturating_add(size(dtype));
            if !inner_swaps.is_empty() && end > LARGEST_SWAPPED_ITEM {
                return Err(damaged("its big-endian records are larger than 16 MiB"));
            }
            for swap in inner_swaps {
                let starts = (offset..end).step_by(size(inner));
                swaps.extend(starts.map(|start| start + swap.start..start + swap.end));
            }
            Ok(DType::Array(*count, converted.into()))
        }
        DType::Plain(plain) => {
            if let Some(wanted) = wanted.element.filter(|_| plain.type_char() != TypeChar::RawData)
                && let found = number_in(plain)?
                && !wanted.has_lanes_like(found)
            {
                return Err(mismatch(both_names(found), both_names(wanted)));
            }
            if plain.endianness() != Endianness::Big {
                return Ok(dtype.clone());
            }
            let width = number_in(plain)?.size();
            swaps.extend((offset..offset + size(dtype)).step_by(width).map(|at| at..at + width));
            plain.to_string().replace('>', "<").parse().map(DType::Plain).map_err(damaged)
        }
    }
}

/// A complex number is two floats.
pub(super) fn number_in(plain: &TypeStr) -> Result<ElementType, Problem> {
    let (kind, parts) = match plain.type_char() {
        TypeChar::Int => (NumberKind::Signed, 1),
        TypeChar::Uint | TypeChar::Bool => (NumberKind::Unsigned, 1),
        TypeChar::Float => (NumberKind::Float, 1),
        TypeChar::Complex => (NumberKind::Float, 2),
        _ => return Err(mismatch(format!("items of the type {plain}"), "numbers")),
    };
    Ok(ElementType::scalar(kind, (plain.num_bytes().unwrap_or(0) / parts) as u8))
}

/// NumPy's name for a kind of number starts with its letter in a header.
fn stem(number: ElementType) -> &'static str {
    match number.kind {
        NumberKind::Signed => "int",
        NumberKind::Unsigned => "uint",
        NumberKind::Float => "float",
    }
}

pub(super) fn both_names(number: ElementType) -> String {
    format!("{}{} ({number})", stem(number), u32::from(number.lane_bytes) * 8)
}

/// That of one lane.
pub(super) fn dtype_of(number: ElementType) -> io::Result<DType> {
    let code = format!("<{:.1}{}", stem(number), number.lane_bytes);
    code.parse().map(DType::Plain).map_err(io::Error::other)
}

/// The header for so many bytes of data. Its length does not depend on their number, so that it
/// can be written again once that is known.
pub(super) fn header(layout: &Layout, bytes: u64) -> io::Result<Vec<u8>> {
    if let Some(kept) = &layout.header {
        return Ok(kept.clone());
    }
    let dtype = match &layout.item {
        Item::Kept(dtype) => dtype.clone(),
        Item::Number(number) => dtype_of(*number)?,
        Item::Record(record) => records::dtype(record)?,
    };
    let write = |bytes| {
        let options = npyz::WriteOptions::new_header_only().dtype(dtype.clone());
        options.shape(&layout.shape_for(bytes)).writer(Vec::new()).write_header_only()
    };
    let (mut header, longest) = (write(bytes)?, write(u64::MAX)?);
    // The mark, the version and the length all come before the first brace.
    let brace = if longest[MAGIC.len()] == 1 { 10 } else { 12 };
    header[..brace].copy_from_slice(&longest[..brace]);
    header.pop();
    header.resize(longest.len() - 1, b' ');
    header.push(b'\n');
    Ok(header)
}
