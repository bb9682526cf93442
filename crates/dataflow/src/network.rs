//! A design's channels and actors: those that it declares, and then those that its tasks make.

use std::ops::{Index, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fpgart_base::ChannelReport;
use parking_lot::Mutex;

use crate::abi::{Counter, Ring, address};
use crate::layout::{End, Layout};
use crate::{Leftover, TimeObserver};

const MOST_RINGS: u64 = 1 << 20;
const MOST_COPIES: u64 = 1 << 14;
const MOST_LEFTOVERS_SHOWN: usize = 8;
pub const LARGEST_GROUP: u64 = 1 << 20;
/// The most that one channel holds, as declared or deepened.
pub(crate) const LARGEST_RING_BYTES: u64 = 1 << 30;

/// Is given a name for a design, and a way to get its report, which can be long.
type ChannelObserver = fn(&str, &dyn Fn() -> Vec<ChannelReport>);

/// Who is shown what the engine has seen of a design.
#[derive(Clone, Copy)]
pub struct Observer {
    pub channels: ChannelObserver,
    /// Says who wants the kernels timed, if anyone does.
    pub times: fn() -> Option<TimeObserver>,
}

impl Observer {
    pub const NONE: Self = Self { channels: |_, _| {}, times: || None };
}

#[derive(PartialEq)]
pub struct ChannelSize {
    /// In bytes.
    pub element: u64,
    pub depth: u64,
    /// Those of an array of channels.
    pub bounds: Vec<u64>,
}

impl ChannelSize {
    /// A ring holds at least one element.
    pub(crate) fn checked(self, name: &str) -> Result<Self, String> {
        let depth = self.depth.max(1);
        match depth.saturating_mul(self.element.max(1)) {
            ..=LARGEST_RING_BYTES => Ok(Self { depth, ..self }),
            _ => Err(format!(
                "channel {name} has a depth of {}; it can hold up to 1 GiB",
                depth as i64
            )),
        }
    }
}

/// How an autorun kernel is replicated. A kernel that the host launches has ones.
#[derive(Clone, Copy)]
pub struct Grid {
    pub copies: [u64; 3],
    pub local_size: [u64; 3],
}

/// What runs one task at a time: a kernel that the host launches, one copy of an autorun kernel,
/// or a task that one of those starts.
pub(crate) struct Actor {
    /// For a task that another starts, this is its parent's.
    pub kernel: usize,
    pub parent: Option<usize>,
    pub name: String,
    pub compute_id: [u64; 3],
    pub local_size: [u64; 3],
}

/// Code has their addresses and any thread may read them for a report, so none ever moves.
pub(crate) struct Rings {
    declared: Box<[Ring]>,
    made: boxcar::Vec<MadeChannel>,
}

struct MadeChannel {
    ring: Ring,
    name: String,
    size: ChannelSize,
    /// The depth that the code has asked for since.
    restated_depth: Counter,
    /// That of the task that made it.
    kernel: usize,
}

impl Rings {
    pub fn len(&self) -> usize {
        self.declared.len() + self.made.count()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Ring> {
        self.declared.iter().chain(self.made.iter().map(|(_, made)| &made.ring))
    }

    /// Code finds a declared ring by its number, from this.
    pub fn first_address(&self) -> u64 {
        address(self.declared.as_ptr())
    }

    fn made(&self, ring: usize) -> &MadeChannel {
        &self.made[ring - self.declared.len()]
    }
}

impl Index<usize> for Rings {
    type Output = Ring;

    #[inline(always)]
    fn index(&self, ring: usize) -> &Ring {
        self.declared.get(ring).unwrap_or_else(|| &self.made(ring).ring)
    }
}

pub struct Network {
    pub(crate) layout: Arc<Layout>,
    /// For each declared channel.
    sizes: Vec<ChannelSize>,
    pub(crate) first_rings: Vec<usize>,
    pub(crate) rings: Rings,
    pub(crate) actors: boxcar::Vec<Actor>,
    /// For each kernel, and then for the actors that are made.
    first_actors: Vec<usize>,
    pub(crate) observer: Observer,
    /// The rings that held items when the last launch ended, unless the host has been told.
    pub(crate) unread: Mutex<Vec<Leftover>>,
    /// Whether the environment lets channels grow, and the host has not asked for their depths.
    pub(crate) hides_depths: AtomicBool,
}

/// The coordinates of position `flat` in an array, the last running fastest.
fn coordinates(mut flat: u64, bounds: &[u64]) -> Vec<u64> {
    let mut coordinates = bounds.to_vec();
    for coordinate in coordinates.iter_mut().rev() {
        (*coordinate, flat) = (flat % *coordinate, flat / *coordinate);
    }
    coordinates
}

fn subscripted(name: &str, coordinates: &[u64]) -> String {
    coordinates.iter().fold(name.into(), |name, coordinate| format!("{name}[{coordinate}]"))
}

fn product(numbers: &[u64]) -> u64 {
    numbers.iter().fold(1, |product, &number| product.saturating_mul(number))
}

fn numbered_ring(number: usize) -> Ring {
    let ring = Ring::default();
    ring.number.set(number as u64);
    ring
}

impl Network {
    /// There is a size for each of the layout's channels, and a grid for each of its kernels.
    pub fn new(
        layout: Arc<Layout>,
        sizes: Vec<ChannelSize>,
        grids: &[Grid],
        observer: Observer,
    ) -> Result<Self, String> {
        let named = || layout.channels.iter().map(|channel| &channel.name);
        let sizes: Vec<_> = sizes
            .into_iter()
            .zip(named())
            .map(|(size, name)| size.checked(name))
            .collect::<Result<_, _>>()?;
        let (mut first_rings, mut rings) = (Vec::new(), 0_u64);
        for (size, name) in sizes.iter().zip(named()) {
            first_rings.push(rings as usize);
            rings = rings.saturating_add(product(&size.bounds));
            if rings > MOST_RINGS {
                return Err(format!("with {name} the design has over {MOST_RINGS} channels"));
            }
        }
        let (mut actors, mut first_actors) = (boxcar::Vec::new(), vec![0]);
        for (kernel, (info, &Grid { copies: grid, local_size })) in
            layout.kernels.iter().zip(grids).enumerate()
        {
            let copies = product(&grid);
            if !(1..=MOST_COPIES).contains(&copies) {
                return Err(format!("kernel {} needs 1 to {MOST_COPIES} compute units", info.name));
            }
            if !(1..=LARGEST_GROUP).contains(&product(&local_size)) {
                let name = &info.name;
                return Err(format!("kernel {name} needs a group of 1 to {LARGEST_GROUP} items"));
            }
            let rank = grid.iter().rposition(|&bound| bound > 1).map_or(0, |last| last + 1);
            actors.extend((0..copies).map(|copy| {
                let id = coordinates(copy, &grid);
                let name = subscripted(&info.name, &id[..rank]);
                Actor { kernel, parent: None, name, compute_id: [id[0], id[1], id[2]], local_size }
            }));
            first_actors.push(actors.count());
        }
        let rings = Rings {
            declared: (0..rings as usize).map(numbered_ring).collect(),
            made: boxcar::Vec::new(),
        };
        Ok(Self {
            layout,
            sizes,
            first_rings,
            rings,
            actors,
            first_actors,
            observer,
            unread: Mutex::default(),
            hides_depths: AtomicBool::default(),
        })
    }

    pub(crate) fn add_channel(
        &self,
        maker: usize,
        name: String,
        size: ChannelSize,
    ) -> Result<usize, String> {
        let (number, kernel) = (self.rings.len(), self.actors[maker].kernel);
        if number as u64 >= MOST_RINGS {
            return Err(format!("with {name} the design has over {MOST_RINGS} channels"));
        }
        let (ring, restated_depth) = (numbered_ring(number), Counter::default());
        self.rings.made.push(MadeChannel { ring, name, size, restated_depth, kernel });
        Ok(number)
    }

    /// What the code asks for counts as declared, and not as deepened.
    pub(crate) fn restate_depth(&self, ring: usize, depth: u64) {
        if self.channel_of(ring).is_none() {
            self.rings.made(ring).restated_depth.set(depth);
        }
    }

    fn declared_depth(&self, ring: usize) -> u64 {
        let restated =
            self.channel_of(ring).is_none().then(|| self.rings.made(ring).restated_depth.get());
        self.size_of(ring).depth.max(restated.unwrap_or(0))
    }

    pub(crate) fn add_actor(&self, parent: usize, name: String) -> Result<usize, String> {
        if self.made_actors().len() as u64 >= MOST_COPIES {
            return Err(format!("with {name} the design has started over {MOST_COPIES} tasks"));
        }
        let Actor { kernel, compute_id, .. } = self.actors[parent];
        Ok(self.actors.push(Actor {
            kernel,
            parent: Some(parent),
            name,
            compute_id,
            local_size: [1; 3],
        }))
    }

    /// The number of the ring at an address that the code has passed.
    pub(crate) fn ring_at(&self, ring: u64) -> usize {
        // SAFETY: the code has its rings from this network, and is trusted as a C library is.
        unsafe { Ring::at(ring) }.number.get() as usize
    }

    /// Its channel's position in the layout. A ring that was made at run time has none.
    pub(crate) fn channel_of(&self, ring: usize) -> Option<usize> {
        (ring < self.rings.declared.len())
            .then(|| self.first_rings.partition_point(|&first| first <= ring) - 1)
    }

    pub(crate) fn size_of(&self, ring: usize) -> &ChannelSize {
        self.channel_of(ring)
            .map_or_else(|| &self.rings.made(ring).size, |channel| &self.sizes[channel])
    }

    fn coordinates_of(&self, ring: usize, channel: usize) -> Vec<u64> {
        coordinates((ring - self.first_rings[channel]) as u64, &self.sizes[channel].bounds)
    }

    pub(crate) fn name_of(&self, ring: usize) -> String {
        match self.channel_of(ring) {
            Some(channel) => subscripted(
                &self.layout.channels[channel].name,
                &self.coordinates_of(ring, channel),
            ),
            None => self.rings.made(ring).name.clone(),
        }
    }

    /// `None` unless the ring has its other end in the host.
    pub(crate) fn port_name(&self, ring: usize) -> Option<String> {
        let channel = self.channel_of(ring)?;
        Some(subscripted(
            self.layout.channels[channel].port.as_ref()?,
            &self.coordinates_of(ring, channel),
        ))
    }

    /// Without the tasks that they start.
    pub(crate) fn actors_of(&self, kernel: usize) -> Range<usize> {
        self.first_actors[kernel]..self.first_actors[kernel + 1]
    }

    pub(crate) fn made_actors(&self) -> Range<usize> {
        self.first_actors[self.layout.kernels.len()]..self.actors.count()
    }

    pub(crate) fn last_user(&self, ring: usize, writes: bool) -> Option<usize> {
        self.rings[ring].end(writes).actor()
    }

    /// The actors that may use one end of a ring.
    ///
    /// Hardware has one. So once an actor has used it, others that compute its index do not count.
    pub(crate) fn users(&self, ring: usize, writes: bool) -> Vec<usize> {
        let last = self.last_user(ring, writes);
        let kernels = match self.channel_of(ring) {
            None => vec![self.rings.made(ring).kernel],
            Some(channel) => {
                let coordinates = self.coordinates_of(ring, channel);
                let may_be = |end: &&End| {
                    end.writes == writes
                        && end
                            .element
                            .iter()
                            .zip(&coordinates)
                            .all(|(own, &it)| own.is_none_or(|own| own == it))
                        && (last.is_none() || !end.element.contains(&None))
                };
                self.layout.channels[channel]
                    .ends
                    .iter()
                    .filter(may_be)
                    .map(|end| end.kernel)
                    .collect()
            }
        };
        // A task can hand any of its channels to one that it starts.
        let started =
            self.made_actors().filter(|&actor| kernels.contains(&self.actors[actor].kernel));
        let declared = kernels.iter().flat_map(|&kernel| self.actors_of(kernel));
        let mut users = Vec::from_iter(declared.chain(started).chain(last));
        users.sort_unstable();
        users.dedup();
        users
    }

    /// Logs what a host that ends would otherwise never hear of.
    pub(crate) fn warn_at_end(&self) {
        if self.hides_depths.swap(false, Ordering::Relaxed) {
            for ChannelReport { name, depth, declared_depth, .. } in self.report() {
                if depth > declared_depth {
                    log::warn!(
                        "channel {name} deadlocks at its depth of {declared_depth}, and was deepened to {depth}"
                    );
                }
            }
        }
        let unread = std::mem::take(&mut *self.unread.lock());
        unread.iter().take(MOST_LEFTOVERS_SHOWN).for_each(|leftover| log::warn!("{leftover}"));
        if let Some(more @ 1..) = unread.len().checked_sub(MOST_LEFTOVERS_SHOWN) {
            log::warn!("{more} more channels have unread elements");
        }
    }

    /// Shows the observer the report, under the names of the design's first kernels.
    pub(crate) fn record(&self) {
        let kernels = self.layout.kernels.iter().take(4).map(|kernel| &*kernel.name);
        if self.rings.len() > 0 {
            (self.observer.channels)(&Vec::from_iter(kernels).join(", "), &|| self.report());
        }
    }

    pub(crate) fn report(&self) -> Vec<ChannelReport> {
        let report = |(number, ring): (usize, &Ring)| {
            let user =
                |writes| match (&self.users(number, writes)[..], self.last_user(number, writes)) {
                    ([], _) => self.port_name(number).map(|_| "host".into()),
                    (&[only], _) => Some(self.actors[only].name.clone()),
                    (all, Some(last))
                        if all.iter().any(|&user| self.actors[user].parent.is_some()) =>
                    {
                        Some(self.actors[last].name.clone())
                    }
                    _ => None,
                };
            let mut report = ChannelReport::default();
            (report.name, report.writer, report.reader) =
                (self.name_of(number), user(true), user(false));
            report.declared_depth = self.declared_depth(number);
            report.depth = ring.depth.get().max(report.declared_depth);
            (report.moved, report.fill, report.peak_fill) =
                (ring.written().get(), ring.fill(), ring.peak.get());
            (report.write_stalls, report.read_stalls) =
                (ring.end(true).stalls.get(), ring.end(false).stalls.get());
            report
        };
        self.rings.iter().enumerate().map(report).collect()
    }
}
