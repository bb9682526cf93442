//! The host's end of an I/O channel or a host pipe.

use std::collections::VecDeque;
use std::sync::Weak;

use parking_lot::{Condvar, Mutex};

use super::Mailbox;
use super::link::Link;

/// Bytes on their way into a design, or out of it.
pub(crate) struct Backlog {
    pub state: Mutex<State>,
    pub changed: Condvar,
    /// A kernel that writes stalls at this many bytes.
    pub capacity: usize,
    pub mailbox: Mutex<Weak<Mailbox>>,
}

#[derive(Default)]
pub(crate) struct State {
    pub bytes: VecDeque<u8>,
    /// The file that feeds or drains it.
    pub link: Option<Link>,
}

impl Backlog {
    pub fn new(capacity: usize, mailbox: Weak<Mailbox>) -> Self {
        Self { state: Mutex::default(), changed: Condvar::new(), capacity, mailbox: mailbox.into() }
    }

    /// Has the scheduler look at it again.
    pub fn touch(&self) {
        self.mailbox.lock().upgrade().inspect(|mailbox| mailbox.ring());
    }

    pub fn attach(&self, link: Link) {
        self.state.lock().link = Some(link);
        self.touch();
    }
}

impl State {
    /// Reads on, if there is a file.
    pub fn refill(&mut self, wanted: usize) -> Result<(), String> {
        let Self { bytes, link: Some(link) } = self else { return Ok(()) };
        link.refill(bytes, wanted).map_err(|error| error.to_string())
    }

    /// Writes on, if there is a file. Unless `all` is set, it waits for a whole chunk.
    pub fn spill(&mut self, all: bool) -> Result<(), String> {
        let Self { bytes, link: Some(link) } = self else { return Ok(()) };
        link.spill(bytes, all).map_err(|error| error.to_string())
    }

    /// Whether more may come or go though the host does nothing.
    pub fn is_flowing(&self) -> bool {
        self.link.as_ref().is_some_and(Link::is_flowing)
    }
}
