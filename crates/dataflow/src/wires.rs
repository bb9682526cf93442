//! The scheduler's side of the rings: their storage, their sleepers and their ports.

use std::io::Read;
use std::sync::Arc;

use crate::abi::{Block, Ring};
use crate::network::{ChannelSize, LARGEST_RING_BYTES, Network};
use crate::port::Backlog;

pub(crate) struct Wire {
    slots: Block,
    pub element: usize,
    /// The tasks that it may wake.
    pub sleepers: Vec<u32>,
    pub port: Option<Attached>,
}

pub(crate) struct Attached {
    pub backlog: Arc<Backlog>,
    /// Whether the design writes it.
    pub is_output: bool,
    /// The bytes that must be in its file before the launches that have ended are announced.
    pub owed: u64,
}

impl Wire {
    pub fn all(network: &Network) -> Result<Vec<Self>, String> {
        let wire = |(number, ring): (usize, &Ring)| Self::new(ring, network.size_of(number));
        network.rings.iter().enumerate().map(wire).collect()
    }

    pub fn new(ring: &Ring, size: &ChannelSize) -> Result<Self, String> {
        let element = size.element as usize;
        let mut wire = Self { slots: Block::new(0)?, element, sleepers: Vec::new(), port: None };
        wire.set_depth(ring, size.depth).map(|()| wire)
    }

    fn slot(&mut self, mask: u64, count: u64) -> &mut [u8] {
        let element = self.element;
        &mut self.slots.bytes()[(count & mask) as usize * element..][..element]
    }

    pub fn largest_depth(&self) -> u64 {
        (LARGEST_RING_BYTES / self.element.max(1) as u64).min(1 << 24)
    }

    pub fn can_deepen(&self, ring: &Ring) -> bool {
        ring.depth.get() < self.largest_depth()
    }

    pub fn set_depth(&mut self, ring: &Ring, depth: u64) -> Result<(), String> {
        let (old_mask, mask) = (ring.mask.get(), depth.next_power_of_two() - 1);
        if mask != old_mask || ring.slots.get() == 0 {
            let mut slots = Block::new((mask + 1) * self.element as u64)?;
            for count in ring.read().get()..ring.written().get() {
                let to =
                    &mut slots.bytes()[(count & mask) as usize * self.element..][..self.element];
                to.copy_from_slice(self.slot(old_mask, count));
            }
            ring.slots.set(slots.start);
            ring.mask.set(mask);
            self.slots = slots;
        }
        ring.depth.set(depth);
        Ok(())
    }

    /// Moves what can be moved between the ring and its port. Returns whether anything was.
    pub fn serve(&mut self, ring: &Ring) -> Result<bool, String> {
        let Some(Attached { backlog, is_output, .. }) = &self.port else { return Ok(false) };
        let (backlog, is_output, before) = (backlog.clone(), *is_output, ring.fill());
        let mut state = backlog.state.lock();
        if is_output {
            while ring.fill() > 0 && state.bytes.len() < backlog.capacity {
                state.bytes.extend(&*self.slot(ring.mask.get(), ring.read().get()));
                ring.read().set(ring.read().get() + 1);
            }
            state.spill(false)?;
            backlog.changed.notify_all();
        } else {
            state.refill((ring.depth.get() - before) as usize * self.element)?;
            while ring.fill() < ring.depth.get() && state.bytes.len() >= self.element {
                let _ = state.bytes.read_exact(self.slot(ring.mask.get(), ring.written().get()));
                ring.written().set(ring.written().get() + 1);
            }
            ring.note_peak();
        }
        ring.watch();
        Ok(ring.fill() != before)
    }
}
