//! Awaiting launches and transfers. The waiting is done on other threads, so any runtime serves.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use std::time::Instant;

use blocking::unblock;
use bytemuck::Pod;
use parking_lot::Mutex;

use super::wait::Deadline;
use super::{Buffer, Launch, Timing};
use crate::Result;

/// The launches that are being awaited on one device. One thread waits for all of them, and it
/// runs for as long as this is `Some`.
#[derive(Default)]
pub(super) struct Awaited(Mutex<Option<Vec<Waiter>>>);

struct Waiter {
    launch: Launch<'static>,
    deadline: Deadline,
    /// Gone if the future has been dropped.
    reply: Weak<Mutex<Reply>>,
}

#[derive(Default)]
struct Reply {
    outcome: Option<Result<Timing>>,
    waker: Option<Waker>,
}

impl Waiter {
    fn is_due(&self, now: Instant) -> bool {
        self.launch.is_over() || self.deadline.has_passed(now) || self.reply.strong_count() == 0
    }

    fn answer(self) {
        let Self { mut launch, deadline, reply } = self;
        let Some(reply) = reply.upgrade() else { return };
        let outcome = launch.wait_by(deadline);
        // The host may exit once it has its answer, so this thread must not be left to close the device.
        drop(launch);
        let mut reply = reply.lock();
        reply.outcome = Some(outcome);
        let waker = reply.waker.take();
        drop(reply);
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Awaited {
    async fn wait_for(launch: Launch<'static>) -> Result<Timing> {
        let (awaited, deadline) = (launch.device.0.awaited.clone(), launch.device.0.deadline());
        let reply = Arc::<Mutex<Reply>>::default();
        let waiter = Waiter { launch, deadline, reply: Arc::downgrade(&reply) };
        let start_thread = || {
            let awaited = awaited.clone();
            unblock(move || awaited.serve()).detach();
            Vec::new()
        };
        awaited.0.lock().get_or_insert_with(start_thread).push(waiter);
        poll_fn(|context| {
            let mut reply = reply.lock();
            reply.waker = Some(context.waker().clone());
            reply.outcome.take().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    fn serve(&self) {
        loop {
            let mut waiters = self.0.lock();
            let Some(device) = waiters.iter().flatten().next().map(|it| it.launch.device.clone())
            else {
                return *waiters = None;
            };
            drop(waiters);
            let any_is_due = |_: &_| {
                let now = Instant::now();
                self.0.lock().iter().flatten().any(|waiter| waiter.is_due(now))
            };
            // With no deadline it cannot fail.
            let _ = device.0.wait_until(Deadline::after(None), &"an awaited launch", any_is_due);
            drop(device);
            let (now, mut due) = (Instant::now(), Vec::new());
            if let Some(waiters) = &mut *self.0.lock() {
                due.extend(waiters.extract_if(.., |waiter| waiter.is_due(now)));
            }
            due.into_iter().for_each(Waiter::answer);
        }
    }
}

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
            let timing = Awaited::wait_for(kernels).await?;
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
