//! Arrays in NumPy's `.npy` format, or as raw bytes.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use fpgart::Pod;
use fpgart::bitstream::{ArgInfo, ElementType, NumberKind};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriterBuilder};

const NPY_MAGIC: &[u8] = b"\x93NUMPY";
pub const BYTE: ElementType = ElementType::scalar(NumberKind::Unsigned, 1);

/// How the bytes of an array are saved in a NumPy file.
#[derive(Clone, PartialEq)]
pub struct Layout {
    pub scalar: ElementType,
    pub shape: Vec<u64>,
}

impl Layout {
    /// Vectors and structs get one more dimension, of lanes or bytes.
    pub fn of(element: Option<ElementType>, element_size: usize, shape: &[usize]) -> Self {
        let scalar = element.map_or(BYTE, |element| ElementType { lanes: 1, ..element });
        let inner = Some(element_size / scalar.size()).filter(|&inner| inner > 1);
        Self { scalar, shape: shape.iter().copied().chain(inner).map(|size| size as u64).collect() }
    }
}

pub fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npy"))
}

/// Reads a file for an argument, as little-endian bytes in C order.
pub fn read(path: &Path, arg: &ArgInfo) -> Result<(Vec<u8>, Layout)> {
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

fn read_npy(mut content: &[u8], arg: &ArgInfo) -> Result<(Vec<u8>, Option<Layout>)> {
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
        return Ok((bytes, None));
    };
    let (kind, parts) = match plain.type_char() {
        TypeChar::Int => (NumberKind::Signed, 1),
        TypeChar::Uint | TypeChar::Bool => (NumberKind::Unsigned, 1),
        TypeChar::Float => (NumberKind::Float, 1),
        TypeChar::Complex => (NumberKind::Float, 2),
        _ => bail!("its type {plain} holds no numbers"),
    };
    let scalar = ElementType::scalar(kind, (item_size / parts) as u8);
    if let Some(wanted) = arg.element.filter(|wanted| !wanted.has_lanes_like(scalar)) {
        bail!(
            "it holds {} ({scalar}), and the kernel takes {} ({wanted})",
            numpy_name(scalar),
            numpy_name(wanted)
        );
    }
    if plain.endianness() == Endianness::Big {
        bytes.chunks_exact_mut(item_size / parts).for_each(<[u8]>::reverse);
    }
    let shape = header.shape().iter().copied().chain(Some(2).filter(|_| parts == 2)).collect();
    Ok((bytes, Some(Layout { scalar, shape })))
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
    ) -> Result<()> {
        let mut writer =
            npyz::WriteOptions::new().default_dtype().shape(shape).writer(file).begin_nd()?;
        writer.extend(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>))?;
        Ok(writer.finish()?)
    }
    let write = match numpy_name(layout.scalar).as_str() {
        _ if !is_npy(path) => return Ok(fs::write(path, bytes)?),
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
    let mut file = BufWriter::new(File::create(path)?);
    write(&mut file, bytes, &layout.shape)?;
    Ok(file.flush()?)
}
