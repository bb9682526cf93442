//! Awaiting launches and transfers. The waiting is done on a pool of threads, so any runtime serves.

use std::pin::Pin;

use blocking::unblock;
use bytemuck::Pod;

use super::{Buffer, Launch, Timing};
use crate::Result;

/// The same as [`Launch::wait`], without holding up a thread of the runtime.
///
/// ```
/// # futures_lite::future::block_on(async {
/// let design = fpgart::load("vadd")?;
/// let (input, mut sum) = (design.device().buffer::<f32>(4)?, [0.0_f32; 4]);
/// input.write_async(0, vec![1.0; 4]).await?;
/// design.kernel("vadd")?.launch((&input, &input, &mut sum, 4))?.await?;
/// assert_eq!((sum, input.read_async(0..1).await?), ([2.0; 4], vec![1.0]));
/// # Ok::<(), fpgart::Error>(()) }).unwrap();
/// ```
impl<'a> IntoFuture for Launch<'a> {
    type Output = Result<Timing>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<Timing>> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        let (kernels, readbacks) = self.without_slices();
        Box::pin(async move {
            let timing = unblock(|| kernels.wait()).await?;
            // The pool's thread may outlive the future, so it never holds the slice.
            for (storage, slice) in readbacks {
                let mut bytes = vec![0; slice.len()];
                slice.copy_from_slice(
                    &unblock(move || storage.read(0, &mut bytes).map(|_| bytes)).await?,
                );
            }
            Ok(timing)
        })
    }
}

impl<T: Pod + Send> Buffer<T> {
    /// [`Self::write_at`], awaited. It takes its place in the order of work only as it runs, so await
    /// it before a launch that needs the data.
    pub async fn write_async(
        &self,
        start: usize,
        data: impl AsRef<[T]> + Send + 'static,
    ) -> Result<Timing> {
        let buffer = self.share();
        unblock(move || buffer.write_at(start, data.as_ref())).await
    }

    /// [`Self::read_at`], awaited.
    pub async fn read_async(&self, range: std::ops::Range<usize>) -> Result<Vec<T>> {
        let buffer = self.share();
        unblock(move || buffer.read_range(range)).await
    }
}
