//! Files of elements: the one way in and the one way out.
//!
//! An [`Input`] is a NumPy file or raw elements, from a file or a pipe. An [`Output`] is either
//! complete, or leaves the earlier file as it was.

mod input;
mod layout;
mod npy;
mod output;
mod recognise;
mod records;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub use fpgart_base::paths::FileId;
use fpgart_bitstream::{ArgInfo, ElementType, StructInfo, TypeInfo};
pub use input::Input;
pub use layout::Layout;
pub use output::Output;

/// What is known of the elements that an argument or a port carries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DataType {
    /// Their type, unless it is a struct or the design does not state it.
    pub element: Option<ElementType>,
    /// The size of one in bytes, where the design states it.
    pub size: Option<usize>,
    /// The fields of a struct, where a source gives them.
    pub record: Option<Arc<StructInfo>>,
}

impl DataType {
    /// Elements of an unknown size are counted as bytes.
    pub fn bytes(&self) -> usize {
        self.size.unwrap_or(1).max(1)
    }

    /// Adds the fields, if that type is a struct of this size.
    pub fn with_fields_of(self, info: Option<&TypeInfo>) -> Self {
        match info {
            Some(TypeInfo::Struct(own)) if !own.is_union && self.size == Some(own.size) => {
                Self { record: Some(own.clone().into()), ..self }
            }
            _ => self,
        }
    }
}

impl From<ElementType> for DataType {
    fn from(element: ElementType) -> Self {
        Self { element: Some(element), size: Some(element.size()), record: None }
    }
}

impl From<&ArgInfo> for DataType {
    fn from(arg: &ArgInfo) -> Self {
        Self { element: arg.element, size: arg.size, record: None }
            .with_fields_of(arg.type_info.as_deref())
    }
}

/// Why a file of elements cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
pub enum DataError {
    /// An input cannot be used.
    #[error("cannot read {}: {problem}", path.display())]
    Read { path: PathBuf, problem: Problem },
    /// An output cannot be made or completed.
    #[error("cannot write {}: {problem}", path.display())]
    Write { path: PathBuf, problem: Problem },
}

/// What is wrong with a file of elements.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields are")]
pub enum Problem {
    /// The operating system refused, or the file changed while it was read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The name or the content is that of another format, such as text.
    #[error("{format} holds no raw elements; use a .npy file, or raw bytes in a .bin file")]
    Foreign { format: String },
    /// A NumPy file's header cannot be understood.
    #[error("it is not an intact .npy file: {why}")]
    Header { why: String },
    /// There is less data than a NumPy file's header states.
    #[error("it is truncated: {found} of {stated} bytes of data")]
    Truncated { found: u64, stated: u64 },
    /// There is more data than a NumPy file's header states.
    #[error("it goes on after the {stated} bytes of its array; a .npy file holds one array")]
    Overlong { stated: u64 },
    /// The data ends in the middle of an element.
    #[error(
        "it ends in the middle of an element: its {bytes} bytes are not a whole number of {element}-byte elements"
    )]
    PartialElement { bytes: u64, element: usize },
    /// A NumPy file holds something else than the design takes.
    #[error("it holds {found}, and the kernel takes {wanted}")]
    Mismatch { found: String, wanted: String },
    /// The same for one field of a struct.
    #[error("it holds {found} for the field {field}, and the kernel takes {wanted}")]
    Field { field: String, found: String, wanted: String },
}
