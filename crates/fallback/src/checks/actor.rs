//! What the exact checks know of one running kernel.

use fpgart_dataflow::{Item, Region};
use fpgart_frontend::checks::{Site, Space};

use super::dependences::Loop;
use super::races::{Clock, Now, SYNCHRONIZES, Stamp, join, release};

#[derive(Default)]
pub(super) struct Actor {
    pub clock: Clock,
    /// Its own in that clock. An autorun kernel has none, as it has no buffers.
    position: Option<u16>,
    /// Its tick before this launch.
    launched_at: u32,
    /// For each work-item of the group that has taken a lock or seen a flag, the tick by then.
    acquired: Vec<u32>,
    /// The group that is running, and how many of its regions have been seen.
    group: Option<[u64; 3]>,
    known_regions: usize,
    phase: u64,
    /// The work-items that wait at a barrier, each with its site.
    arrivals: Vec<(u32, usize)>,
    pub loops: Vec<Loop>,
}

fn three(words: &[std::cell::Cell<u64>; 3]) -> [u64; 3] {
    words.each_ref().map(|word| word.get())
}

fn flat([x, y, z]: [u64; 3], [width, height, _]: [u64; 3]) -> u64 {
    (z * height + y) * width + x
}

fn coordinates(flat: u64, [width, height, _]: [u64; 3]) -> [u64; 3] {
    [flat % width, flat / width % height, flat / width / height]
}

fn group_size(item: &Item) -> u64 {
    three(&item.local_size).iter().product()
}

fn local_number(item: &Item) -> u64 {
    flat(three(&item.local_id), three(&item.local_size))
}

impl Actor {
    pub fn new(kernels: usize) -> Self {
        Self { clock: Clock::from_elem(0, kernels), ..Self::default() }
    }

    /// The running work-item's number, which goes through one group after another.
    #[inline]
    pub fn number_of(item: &Item) -> u32 {
        (flat(three(&item.group_id), three(&item.groups)) * group_size(item) + local_number(item))
            as u32
    }

    /// The global ids of the work-item with a number, as text.
    pub fn ids_of(item: &Item, number: u32) -> String {
        let (number, size, local_size) =
            (u64::from(number), group_size(item), three(&item.local_size));
        let (group, local) = (
            coordinates(number / size, three(&item.groups)),
            coordinates(number % size, local_size),
        );
        let id = |axis: usize| {
            (item.offset[axis].get() + group[axis] * local_size[axis] + local[axis]).to_string()
        };
        match item.dimensions.get() as usize {
            ..=1 => id(0),
            dimensions => format!("({})", Vec::from_iter((0..dimensions).map(id)).join(", ")),
        }
    }

    /// `earlier` is the clock of the launches that this one comes after.
    pub fn begin(&mut self, position: Option<u16>, earlier: Option<Clock>) {
        let mut clock = std::mem::take(&mut self.clock);
        earlier.iter().for_each(|earlier| join(&mut clock, earlier));
        let launched_at = position.map_or(0, |own| clock[usize::from(own)]);
        *self = Self { clock, position, launched_at, ..Self::default() };
        self.release();
    }

    /// The regions of local memory that nothing has set yet, and that have not been given before.
    #[inline]
    pub fn new_local_memory<'a>(
        &mut self,
        item: &Item,
        regions: &'a [Region],
        is_local: impl Fn(usize) -> bool + 'a,
    ) -> impl Iterator<Item = &'a Region> + 'a {
        let group = Some(three(&item.group_id));
        if self.group != group {
            (self.group, self.known_regions) = (group, 0);
            self.acquired.clear();
        }
        let first = std::mem::replace(&mut self.known_regions, regions.len());
        (first..regions.len()).filter(move |&it| is_local(it)).map(|it| &regions[it])
    }

    pub fn release(&mut self) -> Clock {
        release(&mut self.clock, self.position)
    }

    pub fn synchronize(&mut self, item: &Item, shared: &mut Clock, orders_items: bool) {
        join(&mut self.clock, shared);
        *shared = self.release();
        if let Some(own) = self.position.filter(|_| orders_items) {
            self.acquired.resize(group_size(item) as usize, 0);
            self.acquired[local_number(item) as usize] = shared[usize::from(own)];
        }
    }

    #[inline]
    pub fn now(&self, item: &Item, number: usize, site: &Site) -> Option<Now<'_>> {
        let (kernel, own, local) = (self.position?, Self::number_of(item), local_number(item));
        let (tick, first) = (self.clock[usize::from(kernel)], own.wrapping_sub(local as u32));
        let flag = if site.synchronizes { SYNCHRONIZES } else { 0 };
        Some(Now {
            stamp: Stamp {
                tick,
                item: own,
                phase: self.phase as u16,
                kernel,
                site: number as u32 | flag,
            },
            clock: &self.clock,
            ordered_until: self
                .acquired
                .get(local as usize)
                .map_or(self.launched_at, |&it| it.max(self.launched_at)),
            group: first..first.saturating_add(group_size(item) as u32),
            is_local: site.space == Space::Local,
        })
    }

    /// Returns the phase that the barrier ends.
    pub fn arrive(&mut self, item: &Item, site: usize) -> u64 {
        self.arrivals.push((Self::number_of(item), site));
        self.phase
    }

    /// All the work-items that will come to a barrier have done so when the first goes on. Returns
    /// its site and what is wrong, if some are elsewhere.
    pub fn depart(&mut self, item: &Item, phase: u64, sites: &[Site]) -> Option<(usize, String)> {
        if phase != self.phase {
            return None;
        }
        self.phase += 1;
        let (arrivals, size) = (std::mem::take(&mut self.arrivals), group_size(item) as u32);
        let &(first, site) = arrivals.first()?;
        let instead = match arrivals.iter().find(|other| other.1 != site) {
            Some(&(other, site)) => {
                format!("{} waits at {}", Self::ids_of(item, other), sites[site].place)
            }
            None if arrivals.len() < size as usize => {
                let mut group = (first / size * size..).take(size as usize);
                let absent = group.find(|&number| arrivals.iter().all(|it| it.0 != number))?;
                format!("{} has ended", Self::ids_of(item, absent))
            }
            None => return None,
        };
        let here = arrivals.iter().filter(|it| it.1 == site).count();
        Some((
            site,
            format!(
                "only {here} of a group's {size} work-items reach this barrier: work-item {} does, and work-item {instead}",
                Self::ids_of(item, first)
            ),
        ))
    }

    /// Starts the next pass of the running work-item's loop at a site, or leaves its innermost loop.
    pub fn step_loop(&mut self, item: &Item, site: Option<usize>) {
        let is_it = |open: &Loop| {
            open.item == Self::number_of(item) && site.is_none_or(|site| site == open.site)
        };
        match (self.loops.iter().rposition(is_it), site) {
            (Some(position), Some(_)) => self.loops[position].pass += 1,
            (Some(position), None) => drop(self.loops.remove(position)),
            (None, _) => {}
        }
    }
}
