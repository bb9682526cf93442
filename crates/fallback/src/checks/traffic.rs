//! The bytes that kernels load and store through each argument. The exact checks see every access.

use std::sync::atomic::{AtomicU64, Ordering};

use fpgart_base::ArgumentTraffic;
use fpgart_dataflow::Item;
use fpgart_frontend::checks::Site;

use super::{Facts, is_buffer};

pub(super) struct Traffic {
    /// Tells this program's reports from those of the process's other programs.
    program: u64,
    /// For each kernel and each of its arguments, the bytes loaded and stored.
    bytes: Vec<Vec<[u64; 2]>>,
}

impl Traffic {
    pub fn new(facts: &Facts) -> Self {
        static PROGRAMS: AtomicU64 = AtomicU64::new(0);
        let bytes = facts.arguments.iter().map(|all| vec![[0; 2]; all.len()]).collect();
        Self { program: PROGRAMS.fetch_add(1, Ordering::Relaxed), bytes }
    }

    /// Counts an access that is in bounds. One to a table of the program's is to no argument.
    #[inline]
    pub fn count(&mut self, item: &Item, site: &Site, (address, size): (u64, u64), stores: bool) {
        if !is_buffer(site) {
            return;
        }
        // SAFETY: the item is waiting for the answer to its request.
        let holder = || unsafe { item.regions() }.iter().position(|it| it.holds(address, size));
        let arguments = &mut self.bytes[item.kernel_number.get() as usize];
        if let Some(bytes) = site.argument.or_else(holder).and_then(|it| arguments.get_mut(it)) {
            bytes[usize::from(stores)] += size;
        }
    }

    pub fn report(&self, facts: &Facts) {
        (crate::host().traffic)(self.program, &|| {
            let mut all = Vec::new();
            for (number, kernel) in facts.layout.kernels.iter().enumerate() {
                let arguments = facts.arguments[number].iter().zip(&self.bytes[number]);
                for (argument, &bytes) in arguments.filter(|it| *it.1 != [0; 2]) {
                    let mut one = ArgumentTraffic::default();
                    (one.kernel, one.argument) = (kernel.name.clone(), argument.name.clone());
                    [one.loaded_bytes, one.stored_bytes] = bytes;
                    all.push(one);
                }
            }
            all
        });
    }
}
