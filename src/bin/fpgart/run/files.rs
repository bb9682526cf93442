//! Arrays in NumPy's `.npy` format, or as raw bytes.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use fpgart::Pod;
use fpgart::bitstream::{ArgInfo, ElementType, NumberKind};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr, WriterBuilder};

const NPY_MAGIC: &[u8] = b"\x93NUMPY";
pub const BYTE: ElementType = ElementType::scalar(NumberKind::Unsigned, 1);

/// How the bytes of an array are saved in a NumPy file.
#[derive(Clone, PartialEq)]
pub struct Layout {
    pub scalar: ElementType,
    pub shape: Vec<u64>,
    /// That of the file of records that it came from.
    header: Option<Vec<u8>>,
}

impl Layout {
    /// Vectors and structs get one more dimension, of lanes or bytes.
    pub fn of(element: Option<ElementType>, element_size: usize, shape: &[usize]) -> Self {
        let scalar = element.map_or(BYTE, |element| ElementType { lanes: 1, ..element });
        let inner = Some(element_size / scalar.size()).filter(|&inner| inner > 1);
        let shape = shape.iter().copied().chain(inner).map(|size| size as u64).collect();
        Self { scalar, shape, header: None }
    }
}

pub fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npy"))
}

/// Refuses the formats that would pass for raw numbers.
pub fn check_ending(path: &Path, arg: &ArgInfo) -> Result<()> {
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_text = ["txt", "csv"].contains(&&*ending) && arg.size.is_some_and(|size| size > 1);
    ensure!(
        ending != "npz" && !is_text,
        "a .{ending} file holds no raw elements; use .npy or .bin"
    );
    Ok(())
}

/// Reads a file for an argument, as little-endian bytes in C order.
pub fn read(path: &Path, arg: &ArgInfo) -> Result<(Vec<u8>, Layout)> {
    check_ending(path, arg)?;
    let content = fs::read(path)?;
    let (bytes, layout) = match content.starts_with(NPY_MAGIC) || is_npy(path) {
        true => read_npy(&content, arg)?,
        false => (content, None),
    };
    let size = arg.size.unwrap_or(1).max(1);
    ensure!(!bytes.is_empty(), "it holds no data");
    ensure!(
        bytes.len().is_multiple_of(size),
        "its {} bytes are not a whole number of {size}-byte elements",
        bytes.len()
    );
    let layout = layout.unwrap_or_else(|| Layout::of(arg.element, size, &[bytes.len() / size]));
    Ok((bytes, layout))
}

fn read_npy(whole: &[u8], arg: &ArgInfo) -> Result<(Vec<u8>, Option<Layout>)> {
    let mut content = whole;
    let header = NpyHeader::from_reader(&mut content).context("it is not an intact .npy file")?;
    let dtype = header.dtype();
    let item_size = dtype.num_bytes().context("it holds Python objects")?;
    let size =
        header.shape().iter().try_fold(item_size as u64, |size, &extent| size.checked_mul(extent));
    let size =
        size.and_then(|size| usize::try_from(size).ok()).context("its shape is too large")?;
    let data = content
        .get(..size)
        .with_context(|| format!("it is truncated: {} of {size} bytes of data", content.len()))?;
    let mut bytes = match header.order() {
        Order::Fortran if size > 0 => to_c_order(data, header.shape(), item_size),
        _ => data.to_vec(),
    };
    let DType::Plain(plain) = &dtype else {
        ensure!(
            arg.size.is_none_or(|size| size == item_size),
            "its records have {item_size} bytes, the kernel's {}",
            arg.size.unwrap_or(0)
        );
        check_fields(&dtype, arg)?;
        let layout = (header.order() == Order::C).then(|| Layout {
            header: Some(whole[..whole.len() - content.len()].into()),
            ..Layout::of(None, item_size, &[size / item_size.max(1)])
        });
        return Ok((bytes, layout));
    };
    let (scalar, parts) = scalar_of(plain, arg)?;
    if plain.endianness() == Endianness::Big {
        bytes.chunks_exact_mut(item_size / parts).for_each(<[u8]>::reverse);
    }
    let mut shape: Vec<u64> = header.shape().to_vec();
    shape.extend((parts == 2).then_some(2));
    // A vector of three has the room of four.
    if let Some(last @ 3) = shape.last_mut().filter(|_| arg.element.is_some_and(|it| it.lanes == 3))
    {
        let padded = |row: &[u8]| [row, &[0; 16][..row.len() / 3]].concat();
        (bytes, *last) = (bytes.chunks(3 * item_size).flat_map(padded).collect(), 4);
    }
    Ok((bytes, Some(Layout { scalar, shape, header: None })))
}

fn check_fields(dtype: &DType, arg: &ArgInfo) -> Result<()> {
    match dtype {
        DType::Record(fields) => {
            fields.iter().try_for_each(|field| check_fields(&field.dtype, arg))
        }
        DType::Array(_, inner) => check_fields(inner, arg),
        DType::Plain(plain) if plain.endianness() == Endianness::Big => {
            bail!("its records have a big-endian field")
        }
        DType::Plain(plain) if arg.element.is_some() && plain.type_char() != TypeChar::RawData => {
            scalar_of(plain, arg).map(drop)
        }
        DType::Plain(_) => Ok(()),
    }
}

/// The numbers of a type that suits the argument, and how many of them make one item.
fn scalar_of(plain: &TypeStr, arg: &ArgInfo) -> Result<(ElementType, usize)> {
    let (kind, parts) = match plain.type_char() {
        TypeChar::Int => (NumberKind::Signed, 1),
        TypeChar::Uint | TypeChar::Bool => (NumberKind::Unsigned, 1),
        TypeChar::Float => (NumberKind::Float, 1),
        TypeChar::Complex => (NumberKind::Float, 2),
        _ => bail!("its type {plain} holds no numbers"),
    };
    let scalar = ElementType::scalar(kind, (plain.num_bytes().unwrap_or(0) / parts) as u8);
    if let Some(wanted) = arg.element.filter(|wanted| !wanted.has_lanes_like(scalar)) {
        bail!(
            "it holds {} ({scalar}), and the kernel takes {} ({wanted})",
            numpy_name(scalar),
            numpy_name(wanted)
        );
    }
    Ok((scalar, parts))
}

fn numpy_name(element: ElementType) -> String {
    let stem = match element.kind {
        NumberKind::Signed => "int",
        NumberKind::Unsigned => "uint",
        NumberKind::Float => "float",
    };
    format!("{stem}{}", u32::from(element.lane_bytes) * 8)
}

fn to_c_order(data: &[u8], shape: &[u64], item_size: usize) -> Vec<u8> {
    let item = |mut rest: u64| {
        let position = shape.iter().rev().fold(0, |position, &extent| {
            let coordinate = rest % extent;
            rest /= extent;
            position * extent + coordinate
        });
        &data[position as usize * item_size..][..item_size]
    };
    (0..shape.iter().product()).flat_map(item).copied().collect()
}

pub fn write(path: &Path, bytes: &[u8], layout: &Layout) -> Result<()> {
    fn as_npy<T: Pod + npyz::AutoSerialize>(
        file: &mut dyn Write,
        bytes: &[u8],
        shape: &[u64],
    ) -> io::Result<()> {
        let mut writer =
            npyz::WriteOptions::new().default_dtype().shape(shape).writer(file).begin_nd()?;
        writer.extend(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>))?;
        writer.finish()
    }
    let write = match numpy_name(layout.scalar).as_str() {
        "int8" => as_npy::<i8>,
        "int16" => as_npy::<i16>,
        "int32" => as_npy::<i32>,
        "int64" => as_npy::<i64>,
        "uint8" => as_npy::<u8>,
        "uint16" => as_npy::<u16>,
        "uint32" => as_npy::<u32>,
        "uint64" => as_npy::<u64>,
        "float16" => as_npy::<half::f16>,
        "float32" => as_npy::<f32>,
        "float64" => as_npy::<f64>,
        other => bail!("{other} cannot be saved"),
    };
    let fill = |file: &mut dyn Write| match &layout.header {
        _ if !is_npy(path) => file.write_all(bytes),
        Some(header) => file.write_all(header).and_then(|()| file.write_all(bytes)),
        None => write(file, bytes, &layout.shape),
    };
    // A pipe or a device cannot be replaced.
    if path.exists() && !path.is_file() {
        return Ok(fill(&mut fs::File::create(path)?)?);
    }
    Ok(crate::atomic::write(path, fill)?)
}
