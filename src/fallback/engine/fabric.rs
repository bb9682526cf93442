//! A design's channels and autorun copies, once the compiler has worked out their sizes.

use std::sync::Arc;

use super::abi::{Ring, address};
use crate::bitstream::ElementType;
use crate::fallback::layout::{Channel, Layout};
use crate::profile::{ChannelReport, timeline};

const MOST_RINGS: u64 = 1 << 20;
const MOST_COPIES: u64 = 1 << 14;
pub(crate) const LARGEST_GROUP: u64 = 1 << 20;
/// The most that one channel holds, as declared or deepened.
pub(super) const LARGEST_RING_BYTES: u64 = 1 << 30;

pub(super) struct Sizes {
    pub element: u64,
    /// That of a port, unless it is a struct.
    pub element_type: Option<ElementType>,
    pub depth: u64,
    bounds: Vec<u64>,
    pub first_ring: usize,
}

/// A kernel that the host launches, or one copy of an autorun kernel.
pub(super) struct Actor {
    pub kernel: usize,
    pub name: String,
    pub compute_id: [u64; 3],
    pub local_size: [u64; 3],
}

pub(super) struct Fabric {
    pub layout: Arc<Layout>,
    /// For each channel.
    pub sizes: Vec<Sizes>,
    pub rings: Box<[Ring]>,
    pub actors: Vec<Actor>,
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

impl Fabric {
    /// How many numbers `fpgart_main` writes after its address.
    pub fn numbers_in(layout: &Layout) -> usize {
        layout.channels.iter().map(|channel| 3 + channel.rank).sum::<usize>()
            + 6 * layout.kernels.len()
    }

    pub fn new(layout: Arc<Layout>, numbers: &[u64]) -> Result<Self, String> {
        let mut numbers = numbers.iter().copied();
        let mut next = || numbers.next().unwrap_or(1);
        let (mut sizes, mut rings) = (Vec::new(), 0_u64);
        for Channel { name, rank, .. } in &layout.channels {
            let (element, element_type) = (next(), ElementType::from_probe(next()));
            let depth = next().max(1);
            if depth.saturating_mul(element.max(1)) > LARGEST_RING_BYTES {
                let depth = depth as i64;
                return Err(format!(
                    "channel {name} has a depth of {depth}; it can hold up to 1 GiB"
                ));
            }
            let bounds: Vec<u64> = (0..*rank).map(|_| next()).collect();
            let first_ring = rings as usize;
            rings = rings.saturating_add(product(&bounds));
            if rings > MOST_RINGS {
                return Err(format!("with {name} the design has over {MOST_RINGS} channels"));
            }
            sizes.push(Sizes { element, element_type, depth, bounds, first_ring });
        }
        let mut actors = Vec::new();
        for (kernel, info) in layout.kernels.iter().enumerate() {
            let mut three = || if info.autorun { [next(), next(), next()] } else { [1; 3] };
            let (grid, local_size) = (three(), three());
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
                Actor { kernel, name, compute_id: [id[0], id[1], id[2]], local_size }
            }));
        }
        let rings = (0..rings).map(|_| Ring::default()).collect();
        Ok(Self { layout, sizes, rings, actors })
    }

    pub fn ring_at(&self, ring: u64) -> usize {
        (ring - address(self.rings.as_ptr())) as usize / size_of::<Ring>()
    }

    pub fn channel_of(&self, ring: usize) -> usize {
        self.sizes.partition_point(|sizes| sizes.first_ring <= ring) - 1
    }

    pub fn coordinates_of(&self, ring: usize) -> Vec<u64> {
        let sizes = &self.sizes[self.channel_of(ring)];
        coordinates((ring - sizes.first_ring) as u64, &sizes.bounds)
    }

    pub fn name_of(&self, ring: usize) -> String {
        subscripted(&self.layout.channels[self.channel_of(ring)].name, &self.coordinates_of(ring))
    }

    /// `None` unless the ring has its other end in the host.
    pub fn port_name(&self, ring: usize) -> Option<String> {
        let port = self.layout.channels[self.channel_of(ring)].port.as_ref()?;
        Some(subscripted(port, &self.coordinates_of(ring)))
    }

    pub fn actors_of(&self, kernel: usize) -> std::ops::Range<usize> {
        let from = |kernel| self.actors.partition_point(|actor| actor.kernel < kernel);
        from(kernel)..from(kernel + 1)
    }

    /// The actors that may use one end of a ring.
    ///
    /// Hardware has one. So once an actor has used it, others that compute its index do not count.
    pub fn users(&self, ring: usize, writes: bool) -> Vec<usize> {
        let last = if writes { &self.rings[ring].writer } else { &self.rings[ring].reader };
        let last = last.get().checked_sub(1).map(|actor| actor as usize);
        let (coordinates, mut users) = (self.coordinates_of(ring), Vec::from_iter(last));
        for end in self.layout.channels[self.channel_of(ring)]
            .ends
            .iter()
            .filter(|end| end.writes == writes)
        {
            let may_be = end
                .element
                .iter()
                .zip(&coordinates)
                .all(|(own, &it)| own.is_none_or(|own| own == it));
            if may_be && (last.is_none() || !end.element.contains(&None)) {
                users.extend(self.actors_of(end.kernel));
            }
        }
        users.sort_unstable();
        users.dedup();
        users
    }

    /// Puts the report on the timeline, under the names of the design's first kernels.
    pub fn record(&self) {
        if timeline::is_on() {
            let kernels = self.layout.kernels.iter().take(4).map(|kernel| &*kernel.name);
            timeline::record_channels(&Vec::from_iter(kernels).join(", "), &self.report());
        }
    }

    pub fn report(&self) -> Vec<ChannelReport> {
        let report = |(number, ring): (usize, &Ring)| {
            let channel = self.channel_of(number);
            let user = |writes| match self.users(number, writes)[..] {
                [] => self.layout.channels[channel].port.as_ref().map(|_| "host".into()),
                [only] => Some(self.actors[only].name.clone()),
                _ => None,
            };
            ChannelReport {
                name: self.name_of(number),
                writer: user(true),
                reader: user(false),
                declared_depth: self.sizes[channel].depth,
                depth: ring.depth.get().max(self.sizes[channel].depth),
                moved: ring.written.get(),
                fill: ring.fill(),
                peak_fill: ring.peak.get(),
                write_stalls: ring.write_stalls.get(),
                read_stalls: ring.read_stalls.get(),
            }
        };
        self.rings.iter().enumerate().map(report).collect()
    }
}
