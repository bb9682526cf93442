//! The threads of a pipeline: one for each batch in flight, which take the batches in turn.

use std::cell::Cell;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{Builder, Scope};

use parking_lot::{Condvar, Mutex};

use crate::{Error, Result};

thread_local! {
    /// Whether this thread's transfers are meant to overlap those of other threads.
    pub(super) static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Lets the batches of one unit start in order, since its kernel may keep state between them.
#[derive(Default)]
pub(super) struct Turnstile {
    next: Mutex<usize>,
    moved: Condvar,
}

/// A batch's place in that order. Dropping it passes the turn on, even after an error or a panic.
pub(super) struct Turn<'a> {
    pub turnstile: &'a Turnstile,
    pub number: usize,
}

impl Turn<'_> {
    pub fn wait(&self) {
        let Turnstile { next, moved } = self.turnstile;
        moved.wait_while(&mut next.lock(), |next| *next != self.number);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.wait();
        *self.turnstile.next.lock() += 1;
        self.turnstile.moved.notify_all();
    }
}

/// Takes a batch's index, its worker's state and the batch.
pub(super) type Work<'a, B, S> = &'a (dyn Fn(usize, &mut S, B) -> Result<()> + Sync);

/// The end at which batches go in. Dropping it lets the workers finish and end.
pub(super) struct Feed<'scope, 'env, B, S> {
    scope: &'scope Scope<'scope, 'env>,
    work: Work<'scope, B, S>,
    workers: Vec<SyncSender<(usize, S, B)>>,
    /// For the workers that have not been started yet.
    replies: std::vec::IntoIter<SyncSender<Result<S>>>,
    pub count: usize,
}

/// The end at which each batch's state comes out, in the order of the batches.
pub(super) struct Results<S> {
    workers: Vec<Receiver<Result<S>>>,
    count: usize,
}

/// Room for `width` batches. No worker may be given a batch before its last one has come out.
pub(super) fn workers<'scope, 'env, B, S>(
    scope: &'scope Scope<'scope, 'env>,
    width: usize,
    work: Work<'scope, B, S>,
) -> (Feed<'scope, 'env, B, S>, Results<S>) {
    let (replies, workers): (Vec<_>, _) = (0..width).map(|_| sync_channel(1)).unzip();
    let feed = Feed { scope, work, workers: Vec::new(), replies: replies.into_iter(), count: 0 };
    (feed, Results { workers, count: 0 })
}

impl<'scope, B: Send + 'scope, S: Send + 'scope> Feed<'scope, '_, B, S> {
    /// Whether the next batch goes to a new worker, and so needs a new state.
    pub fn is_filling(&self) -> bool {
        self.replies.len() > 0
    }

    pub fn push(&mut self, state: S, batch: B) -> Result<()> {
        if let Some(reply) = self.replies.next() {
            let ((worker, orders), work) = (sync_channel(1), self.work);
            let serve = move || {
                IS_WORKER.set(true);
                for (index, mut state, batch) in orders {
                    let _ = reply.send(work(index, &mut state, batch).map(|()| state));
                }
            };
            Builder::new().spawn_scoped(self.scope, serve).map_err(Error::Thread)?;
            self.workers.push(worker);
        }
        // A worker is gone only after a panic, which the scope passes on.
        let _ = self.workers[self.count % self.workers.len()].send((self.count, state, batch));
        self.count += 1;
        Ok(())
    }
}

impl<S> Results<S> {
    /// `None` if no more will come or, unless it `waits`, if the next is not ready.
    pub fn next(&mut self, waits: bool) -> Option<Result<S>> {
        let worker = &self.workers[self.count % self.workers.len()];
        let result = if waits { worker.recv().ok() } else { worker.try_recv().ok() }?;
        self.count += 1;
        Some(result)
    }
}
