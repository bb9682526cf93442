//! The host's end of an I/O channel or a host pipe.

use std::any::Any;
use std::collections::VecDeque;
use std::path::Path;
use std::sync::Weak;

use parking_lot::{Condvar, Mutex};

use crate::Mailbox;

/// A file that feeds or drains a port. The scheduler's thread calls it, so no method waits.
pub trait Link: Any + Send {
    fn path(&self) -> &Path;

    /// Whether others use the file while the design runs: an input may appear or grow, and an
    /// output shows each launch's elements when that launch ends.
    fn is_live(&self) -> bool;

    /// Whether more may come or go though the host does nothing.
    fn is_flowing(&self) -> bool;

    /// Adds to `bytes` until it has `wanted`, or no more is at hand.
    fn refill(&mut self, bytes: &mut VecDeque<u8>, wanted: usize) -> Result<(), String>;

    /// Takes `bytes` if it is free to. Unless `all` is set, it may wait for more to gather.
    fn spill(&mut self, bytes: &mut VecDeque<u8>, all: bool) -> Result<(), String>;

    /// The bytes that an output has been given, and those of them that are written.
    fn progress(&self) -> (u64, u64);

    /// The elements that an input still holds, unless only its end will tell.
    fn remaining(&self) -> Option<u64>;
}

/// Bytes on their way into a design, or out of it.
pub struct Backlog {
    pub state: Mutex<State>,
    pub changed: Condvar,
    /// A kernel that writes stalls at this many bytes.
    pub capacity: usize,
    pub mailbox: Mutex<Weak<Mailbox>>,
}

#[derive(Default)]
pub struct State {
    pub bytes: VecDeque<u8>,
    /// The file that feeds or drains it.
    pub link: Option<Box<dyn Link>>,
}

impl Backlog {
    pub fn new(capacity: usize, mailbox: Weak<Mailbox>) -> Self {
        Self { state: Mutex::default(), changed: Condvar::new(), capacity, mailbox: mailbox.into() }
    }

    /// Has the scheduler look at it again.
    pub fn touch(&self) {
        self.mailbox.lock().upgrade().inspect(|mailbox| mailbox.ring());
    }

    pub fn attach(&self, link: impl Link) {
        self.state.lock().link = Some(Box::new(link));
        self.touch();
    }
}

impl State {
    /// Reads on, if there is a file.
    pub fn refill(&mut self, wanted: usize) -> Result<(), String> {
        let Self { bytes, link: Some(link) } = self else { return Ok(()) };
        link.refill(bytes, wanted)
    }

    /// Writes on, if there is a file. Unless `all` is set, it waits for a whole chunk.
    pub fn spill(&mut self, all: bool) -> Result<(), String> {
        let Self { bytes, link: Some(link) } = self else { return Ok(()) };
        link.spill(bytes, all)
    }

    /// Whether more may come or go though the host does nothing.
    pub fn is_flowing(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.is_flowing())
    }
}
