//! The exact checks of one access.

use fpgart_dataflow::{Item, Region};
use fpgart_frontend::checks::{Action, Site, Space};

use super::{Exact, Left};
use crate::checks::actor::Actor;
use crate::checks::findings::Kind;
use crate::checks::origins::Origin;
use crate::checks::races::SYNCHRONIZES;
use crate::checks::{Facts, Stray, is_buffer, stand_in};

/// A launch that leaves its memory this often is taken to have run away.
const MOST_STRAY_WRITES: u64 = 1 << 20;

/// `fpgart_access` in the front end's `tracking.cl`, which explains the fields.
#[repr(C)]
pub(super) struct Access {
    address: u64,
    size: u64,
    start: u64,
    room: u64,
    outside: u64,
    index: i64,
    address_origin: Origin,
    origin: Origin,
    source: u64,
    earlier: u64,
}

impl Access {
    fn sum(&self) -> u64 {
        // SAFETY: the address has been checked, and the kernel is waiting.
        let bytes = unsafe {
            std::slice::from_raw_parts(
                std::ptr::with_exposed_provenance::<u8>(self.address as usize),
                self.size as usize,
            )
        };
        bytes.iter().fold(0, |sum: u64, &byte| {
            (sum.rotate_left(8) ^ u64::from(byte)).wrapping_add(sum >> 59)
        })
    }

    /// The memory that it touches, as starts and sizes: all of it, or some lanes of a vector.
    fn parts(&self, site: &Site) -> impl Iterator<Item = (u64, u64)> + use<> {
        let (address, (size, lanes)) = match site.lanes {
            Some((count, Some(lanes @ 1..))) => {
                (self.address, (self.size / u64::from(count.next_power_of_two()), lanes))
            }
            _ => (self.address, (self.size, 1)),
        };
        (0..16 - lanes.leading_zeros())
            .filter(move |lane| lanes >> lane & 1 == 1)
            .map(move |lane| (address + u64::from(lane) * size, size))
    }
}

impl Exact {
    pub(super) fn declare(&mut self, site: &Site, access: &Access) {
        let &Access { address, size, source, origin, .. } = access;
        match source {
            0 => self.origins.set(address, size, origin),
            _ => self.origins.copy(address, source, size),
        }
        if site.escapes && self.variables.get(&address) != Some(&size) {
            // Those that had the same part of the stack before have ended.
            while let Some((&start, _)) = self
                .variables
                .range(..address + size)
                .next_back()
                .filter(|(start, size)| *start + *size > address)
            {
                self.variables.remove(&start);
            }
            self.variables.insert(address, size);
        }
    }

    /// The memory that an access is in, or else the site and the index that lead out of it.
    #[inline]
    fn bounds(
        &mut self,
        facts: &Facts,
        item: &Item,
        number: usize,
        access: &Access,
    ) -> Result<Region, (usize, i64, bool)> {
        let (site, &Access { address, size, start, room, .. }) = (&facts.sites[number], access);
        if let Some(subscript) = (access.outside as usize).checked_sub(1) {
            let Site { name, bound, .. } = &facts.sites[subscript];
            self.strays
                .entry(subscript)
                .or_insert_with(|| (format!("array `{name}`"), Some(*bound)));
            return Err((subscript, access.index, true));
        }
        let variable = |address| {
            self.variables
                .range(..=address)
                .next_back()
                .map(|(&start, &size)| Region { start, size })
        };
        let stray = match site.space {
            _ if site.is_variable => return Ok(Region { start, size: room }),
            Space::Private => {
                // A pointer may stand at the end of its variable, which can be the start of the next.
                let candidates = [start, start.wrapping_sub(1)]
                    .map(|it| variable(it).filter(|it| it.holds(start, 0)));
                match candidates
                    .into_iter()
                    .flatten()
                    .find(|it| it.holds(address, size))
                    .ok_or(candidates[0])
                {
                    Ok(within) => return Ok(within),
                    Err(None) => return Ok(Region { start, size: 0 }),
                    Err(Some(within)) => Stray { name: site.name.clone(), address, size, within },
                }
            }
            _ => match facts.locate(item, site, start, (address, size)) {
                Ok(within) => return Ok(within),
                Err(stray) => stray,
            },
        };
        let what = format!("{} `{}`", if is_buffer(site) { "buffer" } else { "array" }, stray.name);
        self.strays.insert(
            number,
            (what, (stray.within.start != 0).then(|| stray.within.size / size.max(1))),
        );
        Err((number, stray.index(), !is_buffer(site) || stray.is_in_padding()))
    }

    pub(super) fn outside(&self, site: usize, index: i64) -> String {
        match self.strays.get(&site) {
            Some((what, Some(count))) => {
                format!("outside {what}: index {index}, and it has {count} elements")
            }
            Some((what, None)) => format!("outside all memory, through {what}"),
            None => "out of bounds".into(),
        }
    }

    pub(super) fn load(&mut self, facts: &Facts, item: &Item, number: usize, access: &mut Access) {
        let site = &facts.sites[number];
        let within = match self.bounds(facts, item, number, access) {
            Ok(within) => within,
            Err((at, index, may_be_discarded)) => {
                access.address = stand_in(access.size, false);
                if is_buffer(site) && facts.allows_overread {
                    return;
                } else if may_be_discarded || !access.address_origin.is_defined() {
                    access.origin = access.address_origin.or(Origin::new(at, true, index));
                    return;
                }
                let text = format!("{} reads {}", facts.who(item), self.outside(at, index));
                return self.findings.add(Kind::Outside, &facts.sites, at, || text);
            }
        };
        let read = Origin::new(
            number,
            false,
            (access.address.wrapping_sub(within.start) / access.size.max(1)) as i64,
        );
        access.origin = access.address_origin.or(self.origin_in(site, access).read_as(|| read));
        if matches!(site.space, Space::Private | Space::Local) && access.address_origin.is_defined()
        {
            (access.source, self.copied) = (access.address, read);
        }
        self.touch(facts, item, number, access, None);
    }

    /// A struct or a vector is undefined only if all of it is, since the rest may be all that is used.
    #[inline]
    fn origin_in(&mut self, site: &Site, access: &Access) -> Origin {
        if matches!(site.space, Space::Global | Space::Constant) {
            return self.left.get(&access.address).map_or(Origin::DEFINED, |left| left.origin);
        }
        let is_whole = site.is_struct || matches!(site.lanes, Some((_, None | Some(0))));
        let mut origin = Origin::DEFINED;
        for (address, size) in access.parts(site) {
            match self.origins.first(address, size) {
                (first, are_all) if are_all || (!is_whole && !first.is_defined()) => {
                    origin = origin.or(first)
                }
                _ => return Origin::DEFINED,
            }
        }
        origin
    }

    /// Comes before a write.
    pub(super) fn store(
        &mut self,
        facts: &Facts,
        item: &Item,
        number: usize,
        access: &mut Access,
    ) -> Result<(), String> {
        if !access.address_origin.is_defined() {
            self.used(facts, access.address_origin, number, || {
                (facts.who(item), "used in the address of a write".into())
            });
        }
        match self.bounds(facts, item, number, access) {
            Ok(within) => (access.start, access.earlier) = (within.start, access.sum()),
            Err((at, index, _)) => {
                let text = format!("{} writes {}", facts.who(item), self.outside(at, index));
                self.stray_writes += 1;
                if self.stray_writes > MOST_STRAY_WRITES {
                    return Err(format!(
                        "is stopped after {MOST_STRAY_WRITES} writes out of bounds, the last at {}",
                        facts.sites[at].place
                    ));
                } else if access.address_origin.is_defined() {
                    self.findings.add(Kind::Outside, &facts.sites, at, || text);
                }
                (access.address, access.outside) = (stand_in(access.size, true), 1);
            }
        }
        Ok(())
    }

    /// Comes after it, or with `is_to_come` just before a built-in function makes it.
    pub(super) fn stored(
        &mut self,
        facts: &Facts,
        item: &Item,
        number: usize,
        access: &mut Access,
        is_to_come: bool,
    ) {
        let site = &facts.sites[number];
        if access.outside != 0 {
            return;
        }
        if site.action == Action::Update {
            let index = (access.address.wrapping_sub(access.start) / access.size.max(1)) as i64;
            access.origin = self
                .origin_in(site, access)
                .read_as(|| Origin::new(number, false, index))
                .or(access.origin);
            self.touch(facts, item, number, access, None);
        }
        self.touch(facts, item, number, access, Some(is_to_come || access.sum() != access.earlier));
        if site.space != Space::Global {
            // One lane that an index picks must not make the others undefined.
            let origin = if matches!(site.lanes, Some((_, Some(0)))) {
                Origin::DEFINED
            } else {
                access.origin
            };
            return match access.source {
                0 => access
                    .parts(site)
                    .for_each(|(address, size)| self.origins.set(address, size, origin)),
                source => self.origins.copy(access.address, source, access.size),
            };
        }
        // Unlike a struct, a vector has no padding to excuse an undefined byte.
        let lanes = site.lanes.filter(|_| access.source != 0).map(|(count, _)| u64::from(count));
        let partial = lanes.map(|count| {
            self.origins.first(access.source, access.size / count.next_power_of_two() * count).0
        });
        let origin = access.origin.or(partial.unwrap_or_default().read_as(|| self.copied));
        for (address, size) in access.parts(site) {
            while let Some((&overwritten, _)) = self.left.range(address..address + size).next() {
                self.left.remove(&overwritten);
            }
            if !origin.is_defined() {
                self.left.insert(
                    address,
                    Left { origin, site: number, actor: item.actor.get(), who: facts.who(item) },
                );
            }
        }
    }

    /// Looks for a race and for a dependence. `changes` is `None` for a read.
    #[inline]
    fn touch(
        &mut self,
        facts: &Facts,
        item: &Item,
        number: usize,
        access: &Access,
        changes: Option<bool>,
    ) {
        let (sites, actor) = (&facts.sites, &mut self.actors[item.actor.get() as usize]);
        let (site, verb) = (&sites[number], if changes.is_some() { "writes" } else { "reads" });
        access.parts(site).for_each(|part| self.traffic.count(item, site, part, changes.is_some()));
        let what = || {
            let start = facts
                .locate(item, site, access.start, (access.address, access.size))
                .map_or(access.start, |it| it.start);
            let index =
                access.address.wrapping_sub(if site.is_variable { access.start } else { start })
                    / access.size.max(1);
            format!("{} {verb} `{}` at index {index}", facts.who(item), site.name)
        };
        for open in actor.loops.iter_mut().filter(|it| it.item == Actor::number_of(item)) {
            if let Some(found) = open.access(sites, number, access.address, changes) {
                let (other, passes) = (
                    if changes.is_some() { "read" } else { "wrote" },
                    if found.distance == 1 { "pass" } else { "passes" },
                );
                let (earlier, promise) =
                    (&sites[found.earlier_site].place, &sites[open.site].place);
                self.findings.add(Kind::Dependence, sites, number, || {
                    format!("{}, which it {other} {} {passes} before at {earlier}. The ivdep pragma of the loop at {promise} denies that", what(), found.distance)
                });
            }
        }
        let is_shared = site.space == Space::Global
            || (site.space == Space::Local && item.has_peers.get() != 0);
        if site.synchronizes && is_shared {
            actor.synchronize(item, &mut self.shared_clock, site.orders);
        }
        let Some(now) = actor.now(item, number, site).filter(|_| is_shared) else { return };
        for (address, size) in access.parts(site) {
            let Some((earlier, wrote)) = self.races.access(address, size, &now, changes) else {
                continue;
            };
            self.findings.add(Kind::Race, sites, number, || {
                let other = match earlier.kernel == now.stamp.kernel {
                    true => format!("work-item {}", Actor::ids_of(item, earlier.item)),
                    false => {
                        let kernel =
                            self.positions.iter().position(|&it| it == Some(earlier.kernel));
                        format!("kernel {}", kernel.map_or("", |it| &facts.layout.kernels[it].name))
                    }
                };
                let (verb, place) = (
                    if wrote { "writes" } else { "reads" },
                    &sites[(earlier.site & !SYNCHRONIZES) as usize].place,
                );
                format!("{}, in a race with {other}, which {verb} it at {place}", what())
            });
        }
    }
}
