//! Races on the buffers of an HLS design. Its kernels make their other checks themselves.

mod order;

use std::collections::{HashMap, VecDeque};
use std::ffi::{CStr, c_char};
use std::sync::Arc;
use std::time::Instant;

use fpgart_dataflow::layout::Layout;
use fpgart_dataflow::{Code, Item, Region};
use fpgart_frontend::checks::Site;
use fpgart_hls::Event;
use parking_lot::Mutex;

use self::order::Order;
use super::findings::{Findings, Kind, note_finding};
use super::races::{Launches, Now, Races, SYNCHRONIZES, Stamp, join};

/// A statement may name all its operands before it reads the first.
const MOST_NAMES: usize = 16;

/// Bytes of a buffer, as a line of the source names them.
#[derive(Clone, Copy)]
struct Name {
    bytes: Region,
    site: u32,
    is_volatile: bool,
}

/// One of the engine's tasks, and where it is in the source.
#[derive(Default)]
struct Task {
    actor: Option<usize>,
    /// The latest is first.
    names: VecDeque<Name>,
    /// That of its latest event that had one, as the code gives it.
    place: usize,
}

/// A write that is a race if it changes the bytes, which shows only at the next event.
struct Suspect {
    start: u64,
    earlier_bytes: Vec<u8>,
    site: u32,
    text: String,
}

#[derive(Default)]
struct Tracker {
    /// By the engine's numbers.
    tasks: Vec<Task>,
    order: Order,
    launches: Launches,
    races: Races,
    /// One with no name is only the last place that was passed before an access.
    sites: Vec<Site>,
    /// By the code's place and the address of the variable's name.
    site_numbers: HashMap<(usize, usize), u32>,
    suspect: Option<Suspect>,
    findings: Findings,
}

/// The code of a design, under the exact checks.
pub(crate) struct RaceChecked {
    code: Arc<dyn Code>,
    layout: Arc<Layout>,
    tracker: Mutex<Tracker>,
}

/// # Safety
/// They are in a buffer of a launch that has not ended, and no kernel runs while the slice lives.
unsafe fn bytes_at<'a>(start: u64, size: usize) -> &'a [u8] {
    // SAFETY: by the caller.
    unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(start as usize), size) }
}

fn whereabouts(site: &Site) -> String {
    format!("{} {}", if site.name.is_empty() { "after" } else { "at" }, site.place)
}

impl Tracker {
    fn task(&mut self, item: &Item) -> &mut Task {
        let number = item.actor.get() as usize;
        if self.tasks.len() <= number {
            self.tasks.resize_with(number + 1, Task::default);
        }
        &mut self.tasks[number]
    }

    /// A task that has not entered a job is a kernel.
    fn actor(&mut self, layout: &Layout, item: &Item) -> usize {
        self.task(item).actor.unwrap_or_else(|| {
            // The upper half is the code's own.
            let kernel = &layout.kernels[item.kernel_number.get() as u32 as usize];
            let actor = self.order.add(kernel.name.clone());
            *self.task(item).actor.insert(actor)
        })
    }

    fn site(&mut self, code: &dyn Code, place: usize, variable: Option<&CStr>) -> u32 {
        let key = (place, variable.map_or(0, |it| it.as_ptr().addr()));
        *self.site_numbers.entry(key).or_insert_with(|| {
            // SAFETY: the code has passed it with a request.
            let place = (place != 0).then(|| unsafe { code.place(place) }).flatten();
            let name = variable.map(CStr::to_string_lossy).unwrap_or_default().into();
            self.sites.push(Site { place: place.unwrap_or_default(), name, ..Site::default() });
            self.sites.len() as u32 - 1
        })
    }

    fn judge_suspect(&mut self) {
        let Some(Suspect { start, earlier_bytes, site, text }) = self.suspect.take() else {
            return;
        };
        // SAFETY: the end of a launch comes here too.
        if unsafe { bytes_at(start, earlier_bytes.len()) } != earlier_bytes {
            self.findings.add(Kind::Race, &self.sites, site as usize, || text);
        }
    }

    fn access(
        &mut self,
        code: &dyn Code,
        (item, actor): (&Item, usize),
        bytes: Region,
        writes: bool,
        buffer: u64,
    ) {
        let Task { names, place, .. } = self.task(item);
        let (name, place) =
            (names.iter().find(|it| it.bytes.holds(bytes.start, 1)).copied(), *place);
        let site = name.map_or_else(|| self.site(code, place, None), |name| name.site);
        let Some(kernel) = self.order.position(actor) else { return };
        let Order { actors, positions, .. } = &self.order;
        let actor = &actors[actor];
        let flag = if name.is_some_and(|it| it.is_volatile) { SYNCHRONIZES } else { 0 };
        let tick = actor.clock[usize::from(kernel)];
        let stamp = Stamp { tick, kernel, site: site | flag, ..Stamp::default() };
        let now =
            Now { stamp, clock: &actor.clock, ordered_until: 0, group: 0..1, is_local: false };
        let found = self.races.access(bytes.start, bytes.size, &now, writes.then_some(true));
        let Some((earlier, wrote)) =
            found.filter(|_| self.findings.is_new(Kind::Race, site as usize))
        else {
            return;
        };
        let (own, offset) = (&self.sites[site as usize], bytes.start - buffer);
        let what = match name {
            // A `memcpy` names only its first byte.
            Some(name)
                if name.bytes.size > 1
                    && (name.bytes.size == bytes.size || offset % name.bytes.size == 0) =>
            {
                format!("`{}` at index {}", own.name, offset / name.bytes.size)
            }
            Some(_) => format!("`{}` at byte {offset}", own.name),
            None => format!("byte {offset} of a buffer after this line"),
        };
        let [verb, their_verb] = [writes, wrote].map(|it| if it { "writes" } else { "reads" });
        let text = format!(
            "kernel {} {verb} {what}, in a race with kernel {}, which {their_verb} it {}",
            actor.name,
            actors[positions[usize::from(earlier.kernel)]].name,
            whereabouts(&self.sites[(earlier.site & !SYNCHRONIZES) as usize])
        );
        if writes {
            // SAFETY: the kernel is waiting, and is about to write them.
            let earlier_bytes = unsafe { bytes_at(bytes.start, bytes.size as usize) }.to_vec();
            self.suspect = Some(Suspect { start: bytes.start, earlier_bytes, site, text });
        } else {
            self.findings.add(Kind::Race, &self.sites, site as usize, || text);
        }
    }

    fn serve(
        &mut self,
        RaceChecked { code, layout, .. }: &RaceChecked,
        item: &Item,
        event: Event<'_>,
    ) {
        self.judge_suspect();
        if let Event::Enter { job } = event {
            *self.task(item) = Task { actor: self.order.enter(job), ..Task::default() };
        }
        let (actor, place) = (self.actor(layout, item), item.site.get() as usize);
        if place != 0 {
            self.task(item).place = place;
        }
        match event {
            Event::Fault => note_finding(),
            Event::Access { bytes, writes, buffer } => {
                self.access(&**code, (item, actor), bytes, writes, buffer)
            }
            Event::Name { bytes, variable, is_volatile } => {
                if is_volatile {
                    self.order.synchronize(actor);
                }
                let site = self.site(&**code, place, Some(variable));
                let names = &mut self.task(item).names;
                names.truncate(MOST_NAMES - 1);
                names.push_front(Name { bytes, site, is_volatile });
            }
            Event::Send { ring, fill } => self.order.send(actor, ring, fill),
            Event::Receive { ring } => self.order.receive(actor, ring),
            Event::Peek { ring, fill } => self.order.peek(actor, ring, fill),
            Event::Free { ring } => self.order.free(ring),
            Event::Start { job, name } => self.order.start(actor, job, &name.to_string_lossy()),
            Event::End { job } => self.order.end(job),
            Event::Acquire { job } => self.order.acquire(actor, job),
            Event::Enter { .. } | Event::Launch => {}
        }
    }
}

impl RaceChecked {
    pub fn around(code: Arc<dyn Code>, layout: Arc<Layout>) -> Arc<dyn Code> {
        Arc::new(Self { code, layout, tracker: Mutex::default() })
    }
}

impl Code for RaceChecked {
    unsafe fn run(&self, item: *const Item) {
        // SAFETY: by the caller.
        unsafe { self.code.run(item) }
    }

    unsafe fn print(&self, format: *const c_char, values: &[Vec<u8>]) {
        // SAFETY: by the caller.
        unsafe { self.code.print(format, values) }
    }

    unsafe fn place(&self, site: usize) -> Option<String> {
        // SAFETY: by the caller.
        unsafe { self.code.place(site) }
    }

    unsafe fn serve(&self, item: &Item) -> Result<(), String> {
        // SAFETY: by the caller, and the code has the libraries.
        let event = unsafe { Event::of(item) }.ok_or("it has made an unknown request")?;
        self.tracker.lock().serve(self, item, event);
        Ok(())
    }

    fn begin(&self, item: &Item, ready_at: Instant) {
        let tracker = &mut *self.tracker.lock();
        let actor = tracker.actor(&self.layout, item);
        let earlier = tracker.launches.begin(ready_at, &mut tracker.races);
        earlier.iter().for_each(|earlier| join(&mut tracker.order.actors[actor].clock, earlier));
        tracker.task(item).names.clear();
        // Its buffer may be gone.
        tracker.suspect.take_if(|_| tracker.launches.running == 1);
    }

    fn end(&self, item: &Item) -> Result<(), String> {
        let tracker = &mut *self.tracker.lock();
        tracker.judge_suspect();
        let actor = tracker.actor(&self.layout, item);
        tracker.launches.end(tracker.order.actors[actor].release());
        tracker.findings.verdict()
    }
}
