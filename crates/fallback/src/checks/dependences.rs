//! Dependences between the passes of a loop that has `#pragma ivdep`.

use std::collections::HashMap;

use fpgart_frontend::checks::{Site, Space};

/// A pass, counted from 1, and a site in it.
type Touch = (u64, usize);

/// A loop that a work-item is in.
pub(super) struct Loop {
    pub item: u32,
    pub site: usize,
    pub pass: u64,
    /// By address, the last write and the last read.
    touched: HashMap<u64, (Touch, Touch)>,
}

pub(super) struct Dependence {
    pub earlier_site: usize,
    pub distance: u64,
}

impl Loop {
    pub fn new(item: u32, site: usize) -> Self {
        Self { item, site, pass: 0, touched: HashMap::new() }
    }

    /// `changes` is `None` for a read.
    pub fn access(
        &mut self,
        sites: &[Site],
        number: usize,
        address: u64,
        changes: Option<bool>,
    ) -> Option<Dependence> {
        let (promise, site) = (&sites[self.site], &sites[number]);
        // The pragma is about memory, and a private array is usually made of registers.
        let is_meant = if promise.name.is_empty() {
            site.space != Space::Private
        } else {
            promise.name == site.name
        };
        let (write, read) = is_meant.then(|| self.touched.entry(address).or_default())?;
        let (pass, earlier_site) = match changes {
            None => *write,
            // On-chip memory keeps a read before a later write, and may be declared in the loop.
            Some(true) if site.space == Space::Global => *read,
            Some(_) => (0, 0),
        };
        *(if changes.is_some() { write } else { read }) = (self.pass, number);
        let distance = self.pass - pass;
        (pass > 0 && (1..promise.bound).contains(&distance))
            .then_some(Dependence { earlier_site, distance })
    }
}
