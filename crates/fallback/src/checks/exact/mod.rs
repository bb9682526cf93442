//! The exact checks. All kernels run on the scheduler's thread, and tell this of every access.

mod memory;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Instant;

use fpgart_dataflow::Item;
use fpgart_frontend::checks::{Request, Site};

use self::memory::Access;
use super::Facts;
use super::actor::Actor;
use super::dependences::Loop;
use super::findings::{Findings, Kind};
use super::origins::{Origin, Origins};
use super::races::{Clock, Launches, Races, join};
use super::traffic::Traffic;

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
    launches: Launches,
    /// What atomic and volatile accesses hand on.
    shared_clock: Clock,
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
    traffic: Traffic,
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
            launches: Launches::default(),
            origins: Origins::default(),
            races: Races::default(),
            variables: BTreeMap::new(),
            channels: HashMap::new(),
            left: BTreeMap::new(),
            strays: HashMap::new(),
            stray_writes: 0,
            copied: Origin::DEFINED,
            findings: Findings::default(),
            traffic: Traffic::new(facts),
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
        let clock = self.launches.begin(ready_at, &mut self.races);
        let position = self.positions[item.kernel_number.get() as usize];
        self.actor(item).begin(position, clock);
        self.stray_writes = 0;
    }

    pub fn end(&mut self, facts: &Facts, item: &Item) -> Result<(), String> {
        let clock = self.actor(item).clock.clone();
        self.launches.end(clock);
        self.traffic.report(facts);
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
