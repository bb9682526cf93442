//! The way out.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use fpgart_base::atomic::{self, Sink};
use fpgart_base::paths;

use super::{DataError, Layout, Problem, npy, recognise};

/// Elements on their way into a file or a pipe: a NumPy file if its name ends in `.npy`, and
/// otherwise raw.
///
/// A file is replaced only by [`Self::finish`], and keeps its mode. Until then the new content has
/// no name, so neither an error nor a signal leaves anything behind.
pub struct Output {
    path: PathBuf,
    sink: Sink,
    layout: Layout,
    header: Header,
    /// The bytes of data so far.
    written: u64,
    is_stdout: bool,
}

/// What is still to be done about a NumPy file's header.
enum Header {
    Nothing,
    /// It goes before the first data.
    Due,
    /// It is in the file, and is to be written again with the number of elements.
    Provisional,
    /// A pipe cannot go back to it, so the data waits in this file until all is known.
    Awaited(File),
}

impl Output {
    /// Checks that the file can be written. Nothing that is there changes yet.
    pub fn create(path: impl AsRef<Path>, layout: Layout) -> Result<Self, DataError> {
        let path = path.as_ref();
        let named = recognise::check_name(path, &layout.data_type);
        named.map_err(|problem| DataError::Write { path: path.into(), problem })?;
        Self::under_any_name(path, layout)
    }

    /// For a file whose name may be a port's, and so promises no format.
    #[doc(hidden)]
    pub fn under_any_name(path: &Path, layout: Layout) -> Result<Self, DataError> {
        let create = || {
            let mut sink = Sink::new(path)?;
            let header = match &sink {
                _ if paths::ending(path) != "npy" => Header::Nothing,
                _ if layout.shape.is_some() => Header::Due,
                Sink::Draft { .. } => {
                    sink.write_all(&npy::header(&layout, 0)?).map(|()| Header::Provisional)?
                }
                _ => Header::Awaited(tempfile::tempfile()?),
            };
            let is_stdout = atomic::is_stdout(path);
            Ok(Self { path: path.into(), sink, layout, header, written: 0, is_stdout })
        };
        create().map_err(|problem| DataError::Write { path: path.into(), problem })
    }

    /// The file, as it was named.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it is this process's standard output, under any name.
    pub fn is_stdout(&self) -> bool {
        self.is_stdout
    }

    /// Adds elements. It waits for a pipe's reader.
    pub fn write(&mut self, data: &[u8]) -> Result<(), DataError> {
        self.attempt(|output| {
            if let Header::Due = output.header {
                output.sink.write_all(&npy::header(&output.layout, 0)?)?;
                output.header = Header::Nothing;
            }
            output.written += data.len() as u64;
            match &mut output.header {
                Header::Awaited(waiting) => Ok(waiting.write_all(data)?),
                _ => Ok(output.sink.write_all(data)?),
            }
        })
    }

    /// Does all of [`Self::finish`] that takes time or room. Of several outputs, complete each
    /// before finishing any, so that a failure leaves all the earlier files.
    pub fn complete(&mut self) -> Result<(), DataError> {
        self.write(&[])?;
        self.attempt(|output| {
            match (output.written, output.layout.bytes()) {
                (found, Some(stated)) if found < stated => {
                    Err(Problem::Truncated { found, stated })
                }
                (found, Some(stated)) if found > stated => Err(Problem::Overlong { stated }),
                _ => output.restate_header(),
            }?;
            if let Header::Awaited(mut waiting) =
                std::mem::replace(&mut output.header, Header::Nothing)
            {
                output.sink.write_all(&npy::header(&output.layout, output.written)?)?;
                waiting.rewind()?;
                io::copy(&mut waiting, &mut output.sink)?;
            }
            Ok(output.sink.flush()?)
        })
    }

    /// Whether it is a file that [`Self::finish`] replaces, and not a pipe or a device.
    pub fn replaces_a_file(&self) -> bool {
        matches!(self.sink, Sink::Draft { .. })
    }

    /// Puts the file in the place of the earlier one, or ends the pipe.
    pub fn finish(mut self) -> Result<(), DataError> {
        self.complete()?;
        self.publish()
    }

    /// Shows the elements so far under the file's name, for a reader that does not await the end.
    #[doc(hidden)]
    pub fn publish(&mut self) -> Result<(), DataError> {
        self.attempt(|output| {
            output.restate_header()?;
            Ok(output.sink.commit()?)
        })
    }

    fn restate_header(&mut self) -> Result<(), Problem> {
        if let Header::Provisional = self.header {
            self.sink.file()?.write_all_at(&npy::header(&self.layout, self.written)?, 0)?;
        }
        Ok(())
    }

    fn attempt(
        &mut self,
        step: impl FnOnce(&mut Self) -> Result<(), Problem>,
    ) -> Result<(), DataError> {
        step(self).map_err(|problem| DataError::Write { path: self.path.clone(), problem })
    }
}
