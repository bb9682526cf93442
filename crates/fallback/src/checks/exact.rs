//! The exact checks. All kernels run on the scheduler's thread, and tell this of every access.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Instant;

use fpgart_dataflow::{Item, Region};
use fpgart_frontend::checks::{Action, Request, Site, Space};

use super::actor::Actor;
use super::dependences::Loop;
use super::findings::{Findings, Kind};
use super::origins::{Origin, Origins};
use super::races::{Clock, Races, SYNCHRONIZES, join};
use super::{Facts, Stray, is_buffer, stand_in};

/// A launch that leaves its memory this often is taken to have run away.
const MOST_STRAY_WRITES: u64 = 1 << 20;

/// `fpgart_access` in the front end's `tracking.cl`, which explains the fields.
#[repr(C)]
struct Access {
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

/// An undefined value in a buffer. It is a finding unless the launch overwrites it.
struct Left {
    origin: Origin,
    site: usize,
    actor: u64,
    who: String,
}

pub(super) struct Exact {
    actors: Vec<Actor>,
    /// For each of the layout's kernels that the host launches, its position in a clock.
    positions: Vec<Option<u16>>,
    /// The launches that have ended, each with the clock of all up to it.
    ended: Vec<(Instant, Clock)>,
    /// What atomic and volatile accesses hand on.
    shared_clock: Clock,
    running: usize,
    origins: Origins,
    races: Races,
    /// The sizes of the private variables that pointers can lead to, by their addresses.
    variables: BTreeMap<u64, u64>,
    /// By the address of a ring, what goes along with each of its elements.
    channels: HashMap<u64, VecDeque<(Origin, Clock)>>,
    left: BTreeMap<u64, Left>,
    /// For each site that has read out of bounds, what it last said.
    strays: HashMap<usize, (String, Option<u64>)>,
    stray_writes: u64,
    /// The origin that the bytes of the latest copy get if they were never set.
    copied: Origin,
    findings: Findings,
}

impl Exact {
    pub fn new(facts: &Facts) -> Self {
        let mut numbers = 0..u16::MAX;
        let positions = Vec::from_iter(
            facts.layout.kernels.iter().map(|it| (!it.autorun).then(|| numbers.next())?),
        );
        Self {
            actors: Vec::new(),
            shared_clock: Clock::from_elem(0, numbers.start.into()),
            positions,
            ended: Vec::new(),
            running: 0,
            origins: Origins::default(),
            races: Races::default(),
            variables: BTreeMap::new(),
            channels: HashMap::new(),
            left: BTreeMap::new(),
            strays: HashMap::new(),
            stray_writes: 0,
            copied: Origin::DEFINED,
            findings: Findings::default(),
        }
    }

    fn actor(&mut self, item: &Item) -> &mut Actor {
        let number = item.actor.get() as usize;
        if self.actors.len() <= number {
            self.actors.resize_with(number + 1, || Actor::new(self.shared_clock.len()));
        }
        &mut self.actors[number]
    }

    pub fn begin(&mut self, item: &Item, ready_at: Instant) {
        let before = self.ended.partition_point(|(at, _)| *at <= ready_at);
        if self.running == 0 && before == self.ended.len() {
            self.races = Races::default();
        }
        let clock = before.checked_sub(1).map(|last| self.ended[last].1.clone());
        let position = self.positions[item.kernel_number.get() as usize];
        self.actor(item).begin(position, clock);
        (self.running, self.stray_writes) = (self.running + 1, 0);
    }

    pub fn end(&mut self, facts: &Facts, item: &Item) -> Result<(), String> {
        let mut clock = self.actor(item).clock.clone();
        self.ended.last().into_iter().for_each(|(_, earlier)| join(&mut clock, earlier));
        self.ended.push((Instant::now(), clock));
        self.running -= 1;
        let (own, others) = std::mem::take(&mut self.left)
            .into_iter()
            .partition(|it| it.1.actor == item.actor.get());
        self.left = others;
        for Left { origin, site, who, .. } in BTreeMap::into_values(own) {
            self.used(facts, origin, site, || {
                (who, format!("left in buffer `{}`", facts.sites[site].name))
            });
        }
        self.findings.verdict()
    }

    /// # Safety
    /// The item has just made the request.
    pub unsafe fn serve(
        &mut self,
        facts: &Facts,
        request: Request,
        item: &Item,
    ) -> Result<u64, String> {
        let (number, subject) = (item.site.get() as usize, item.subject.get());
        // SAFETY: with the requests that use this, the subject is an access of the waiting kernel's.
        let access =
            || unsafe { &mut *std::ptr::with_exposed_provenance_mut::<Access>(subject as usize) };
        self.actor(item);
        let actor = &mut self.actors[item.actor.get() as usize];
        let arguments = &facts.arguments[item.kernel_number.get() as usize];
        let is_local = |region: usize| arguments.get(region).is_none_or(|it| it.is_local);
        // SAFETY: the item is waiting.
        for region in actor.new_local_memory(item, unsafe { item.regions() }, is_local) {
            self.origins.set(region.start, region.size, Origin::NEVER_SET);
        }
        match request {
            Request::Load => self.load(facts, item, number, access()),
            Request::Store => self.store(facts, item, number, access())?,
            Request::Stored => self.stored(facts, item, number, access(), false),
            Request::Passed => {
                self.store(facts, item, number, access())?;
                self.stored(facts, item, number, access(), true);
            }
            Request::Declare => self.declare(&facts.sites[number], access()),
            Request::Use => {
                let what = format!("used as {}", facts.sites[number].name);
                self.used(facts, Origin(item.extra[0].get()), number, || (facts.who(item), what));
            }
            Request::Arrive => return Ok(actor.arrive(item, number)),
            Request::Depart => {
                if let Some((site, what)) = actor.depart(item, subject, &facts.sites) {
                    self.findings.add(Kind::Barrier, &facts.sites, site, || {
                        format!("in kernel {}, {what}", facts.kernel(item))
                    });
                }
            }
            Request::Send => {
                let elements = self.channels.entry(subject).or_default();
                // No kernel takes what goes to a port. Beside the ring, each end can hold an element.
                if elements.len() as u64 > item.extra[1].get() + 2 {
                    elements.pop_front();
                }
                elements.push_back((Origin(item.extra[0].get()), actor.release()));
            }
            Request::Unsend => drop(self.channels.get_mut(&subject).and_then(VecDeque::pop_back)),
            Request::Receive => {
                let element = self.channels.get_mut(&subject).and_then(VecDeque::pop_front);
                element.iter().for_each(|(_, clock)| join(&mut actor.clock, clock));
                return Ok(element.map_or(0, |(origin, _)| origin.0));
            }
            Request::EnterLoop => actor.loops.push(Loop::new(Actor::number_of(item), number)),
            Request::NextPass | Request::LeaveLoop => {
                actor.step_loop(item, (request == Request::NextPass).then_some(number))
            }
            Request::Stray | Request::DivideByZero => {}
        }
        Ok(0)
    }

    fn declare(&mut self, site: &Site, access: &Access) {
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

    fn outside(&self, site: usize, index: i64) -> String {
        match self.strays.get(&site) {
            Some((what, Some(count))) => {
                format!("outside {what}: index {index}, and it has {count} elements")
            }
            Some((what, None)) => format!("outside all memory, through {what}"),
            None => "out of bounds".into(),
        }
    }

    fn load(&mut self, facts: &Facts, item: &Item, number: usize, access: &mut Access) {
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
    fn store(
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
    fn stored(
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

    /// Reports the read that an undefined value comes from. `words` gives who has used it, and how.
    fn used(
        &mut self,
        facts: &Facts,
        origin: Origin,
        user: usize,
        words: impl FnOnce() -> (String, String),
    ) {
        let ((site, is_outside, index), (who, how)) = (origin.parts(), words());
        let Site { name, is_indexed, .. } = &facts.sites[site];
        let (kind, what) = match is_outside {
            true => (Kind::Outside, format!("from {}", self.outside(site, index))),
            false if !is_indexed => (Kind::NeverSet, format!("of `{name}`, which was never set")),
            false => (Kind::NeverSet, format!("of `{name}` at index {index}, which was never set")),
        };
        self.findings.add(kind, &facts.sites, site, || {
            format!(
                "{who} depends on a read {what}. The value is {how} at {}",
                facts.sites[user].place
            )
        });
    }
}
