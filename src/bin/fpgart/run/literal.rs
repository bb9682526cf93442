//! Numbers as they are typed.

use anyhow::{Context, Result, ensure};
use fpgart::bitstream::{ArgInfo, ElementType, NumberKind};

/// Sizes such as `1024`, `640,480` or `32x32`.
pub fn dimensions(text: &str) -> Option<Vec<usize>> {
    match integer(text).filter(|_| text.starts_with("0x")) {
        Some(hexadecimal) => Some(vec![hexadecimal.try_into().ok()?]),
        // In `1,024` the comma is more likely to mark the thousands.
        None if text.contains(",0") => None,
        None => text.split([',', 'x']).map(|size| integer(size)?.try_into().ok()).collect(),
    }
}

pub fn integer(text: &str) -> Option<i128> {
    let text = text.trim().replace('_', "");
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => i128::from_str_radix(digits, 16).ok(),
        None if text == "true" || text == "false" => Some((text == "true").into()),
        None => text.parse().ok(),
    }
}

/// The bytes of a scalar or a vector, in the argument's type.
pub fn value(arg: &ArgInfo, text: &str) -> Result<Vec<u8>> {
    let element = arg
        .element
        .or_else(|| guess_type(arg.size, text))
        .context("it needs a file that holds the value")?;
    typed(element, text)
}

/// The bytes of a number of which only the size is known.
pub fn untyped(size: u32, text: &str) -> Result<Vec<u8>> {
    typed(guess_type(Some(size as usize), text).context("it is not a number of that size")?, text)
}

pub fn typed(element: ElementType, text: &str) -> Result<Vec<u8>> {
    let lanes: Vec<&str> = text.split(',').collect();
    ensure!(
        lanes.len() == usize::from(element.lanes),
        "{element} takes {} numbers, not {}",
        element.lanes,
        lanes.len()
    );
    let scalar = ElementType { lanes: 1, ..element };
    let mut bytes = Vec::new();
    for text in lanes {
        bytes.extend(
            lane(scalar, text.trim())
                .with_context(|| format!("{text:?} is not a value of {scalar}"))?,
        );
    }
    bytes.resize(element.size(), 0);
    Ok(bytes)
}

/// Old Intel files and RTL kernels state only a size. Then the way the number is written decides.
fn guess_type(size: Option<usize>, text: &str) -> Option<ElementType> {
    let kind = match integer(text) {
        Some(..0) => NumberKind::Signed,
        Some(_) => NumberKind::Unsigned,
        None => text.parse::<f64>().map(|_| NumberKind::Float).ok()?,
    };
    let size = size.unwrap_or(4);
    [1, 2, 4, 8].contains(&size).then(|| ElementType::scalar(kind, size as u8))
}

fn lane(scalar: ElementType, text: &str) -> Option<Vec<u8>> {
    let (size, bits) = (usize::from(scalar.lane_bytes), u32::from(scalar.lane_bytes) * 8);
    let range = match scalar.kind {
        NumberKind::Signed => -(1 << (bits - 1))..1 << (bits - 1),
        NumberKind::Unsigned => 0..1 << bits,
        NumberKind::Float => return float(size, text),
    };
    integer(text)
        .filter(|number| range.contains(number))
        .map(|number| number.to_le_bytes()[..size].to_vec())
}

fn float(size: usize, text: &str) -> Option<Vec<u8>> {
    let text = if text.parse::<f64>().is_ok() { text } else { text.strip_suffix('f')? };
    let (wide, single) = (text.parse::<f64>().ok()?, text.parse::<f32>().ok()?);
    let half = half::f16::from_f64(wide);
    let (bytes, is_finite) = match size {
        2 => (half.to_le_bytes().to_vec(), half.is_finite()),
        4 => (single.to_le_bytes().to_vec(), single.is_finite()),
        8 => (wide.to_le_bytes().to_vec(), wide.is_finite()),
        _ => return None,
    };
    // `inf` and `nan` are spelt out; a number that is too large is not.
    (is_finite == text.contains(|c: char| c.is_ascii_digit())).then_some(bytes)
}
