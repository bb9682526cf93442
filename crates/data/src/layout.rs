//! The type and the shape that a NumPy file states.

use std::sync::Arc;

use fpgart_bitstream::{ElementType, StructInfo};
use npyz::DType;

use super::DataType;
use super::npy::BYTE;

/// How the elements of an [`Output`](super::Output) are described, if it is a NumPy file.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub(super) data_type: DataType,
    pub(super) item: Item,
    /// In items. `None` is as many elements as are written.
    pub(super) shape: Option<Vec<u64>>,
    /// That of the file that the data came from, if it still describes them.
    pub(super) header: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Item {
    Number(ElementType),
    Record(Arc<StructInfo>),
    /// The type of the NumPy file that the data came from.
    Kept(DType),
}

impl Layout {
    /// For elements in some shape or, with none, for as many as are written.
    ///
    /// A struct is saved as a record. Vectors, and structs whose fields are not known, get one more
    /// dimension, of lanes or of bytes.
    pub fn new(data_type: DataType, shape: Option<&[usize]>) -> Self {
        let lane = data_type.element.map_or(BYTE, |element| ElementType { lanes: 1, ..element });
        let item = data_type.record.clone().map_or(Item::Number(lane), Item::Record);
        let layout = Self { data_type, item, shape: None, header: None };
        let shape = shape.map(|shape| layout.with_lanes(shape.iter().map(|&extent| extent as u64)));
        Self { shape, ..layout }
    }

    fn with_lanes(&self, elements: impl IntoIterator<Item = u64>) -> Vec<u64> {
        let lanes = self.data_type.bytes() / self.item.size();
        elements.into_iter().chain((lanes > 1).then_some(lanes as u64)).collect()
    }

    /// The shape to state once so many bytes are written.
    pub(super) fn shape_for(&self, bytes: u64) -> Vec<u64> {
        let flat = || self.with_lanes([bytes / self.data_type.bytes() as u64]);
        self.shape.clone().unwrap_or_else(flat)
    }

    /// The size of the data, if the shape is known.
    pub(super) fn bytes(&self) -> Option<u64> {
        let extents = self.shape.as_ref()?.iter();
        Some(extents.fold(self.item.size() as u64, |size, &extent| size.saturating_mul(extent)))
    }
}

impl Item {
    pub fn size(&self) -> usize {
        match self {
            Self::Number(number) => number.size().max(1),
            Self::Record(record) => record.size.max(1),
            Self::Kept(dtype) => dtype.num_bytes().unwrap_or(1).max(1),
        }
    }
}
